"""Processes in the conversation, on an execution's page and from Activity."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import hands_app
from support.browser import PHONE, assert_accessible
from support.hands import ALLOW_ALL, running, sleeper, stop_all_under
from support.waiting import until


@pytest.fixture
def api(server, tmp_path):
    Path("app.py").write_text(Path(hands_app.__file__).read_text())
    Path("policy.toml").write_text(ALLOW_ALL)
    yield server.start("app.py", INTERLOCK_POLICY="policy.toml", INTERLOCK_MAX_OUTPUT_BYTES="400000").api
    stop_all_under(tmp_path)


def use(api, tool, **arguments):
    return api.do("/conversations/c/messages", agent="helper", prompt=f"{tool} {json.dumps(arguments)}")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(within, command=""):
    return within.get_by_role("article", name=re.compile("^(Process|进程) ")).filter(has_text=command)


def output(within):
    return within.get_by_role("group", name="Output")


def once(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def release(name):
    [workspace] = Path(".interlock/conversations").glob("*/workspace")
    (workspace / name).touch()


def test_output_arrives_live_as_harmless_text_and_the_result_stays(api, browser):
    tricks = r"\033[31mred\033[0m <img src=x>\nsecret\rcover\033[2K\033]0;title\007\342\200\256end\n"
    use(api, "run_command", command=f"printf '{tricks}'; {once('go')}; seq 5000; exit 3")
    page = browser.open("/conversations/c")
    printed = "red <img src=x>\nsecret\ncover[U+001B]]0;title[U+0007][U+202E]end\n"
    until(lambda: output(page).text_content() == printed)
    for fact in ("Running", "Sandboxed", "No network"):
        expect(card(page).get_by_text(fact, exact=True)).to_be_visible()
    assert_accessible(page)

    release("go")
    expect(card(page)).to_contain_text("Exit code 3")
    expect(output(page)).to_contain_text("4999\n5000")
    assert output(page).text_content() == printed + "".join(f"{number}\n" for number in range(1, 5001))
    assert output(page).evaluate("it => it.scrollHeight - it.scrollTop - it.clientHeight") < 2
    expect(button(page, "Stop process")).to_have_count(0)

    page.reload()
    call = page.get_by_role("group", name=re.compile("run_command"))
    expect(call).to_contain_text("Exit code 3")
    call.get_by_role("button", name=re.compile("run_command")).click()
    expect(output(call)).to_contain_text("4999\n5000")


def test_a_flood_is_bounded_and_says_what_is_missing(api, browser):
    use(api, "run_command", command=f"echo ready; {once('go')}; seq 300000; {sleeper()}")
    page = browser.open("/conversations/c")
    expect(output(page)).to_have_text("ready")
    release("go")
    expect(output(page)).to_contain_text("299999\n300000")
    assert len(shown := output(page).text_content()) <= 100_000
    assert "".join(f"{number}\n" for number in range(1, 300001)).endswith(shown)
    expect(card(page)).to_contain_text(re.compile(r"The first 1\.\d+ ?MB were dropped"))
    expect(card(page)).to_contain_text(re.compile(r"before this are not shown. “interlock logs \w+”"))


def test_a_background_process_outlasts_its_turn_and_is_stopped_from_activity(api, browser):
    api.reaches(use(api, "run_command", command=f"echo up; {(nap := sleeper())}", background=True), "completed")
    talk = browser.open("/conversations/c", size=PHONE, theme="dark")
    expect(talk.get_by_text("1 process is running in the background")).to_be_visible()
    assert talk.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert_accessible(talk)

    page = browser.open("/")
    button(page.get_by_role("listitem").filter(has_text="A process is running"), "Processes").click()
    dialog = page.get_by_role("dialog")
    expect(output(dialog)).to_have_text("up")
    assert_accessible(page)
    assert until(lambda: running(nap))
    button(dialog, "Stop process").click()
    expect(card(dialog)).to_contain_text("Stopped")
    expect(card(dialog).get_by_role("status")).to_contain_text("Applied")
    assert not running(nap)
    expect(page.get_by_text("A process is running")).to_have_count(0)
    expect(talk.get_by_text("1 process is running in the background")).to_have_count(0)


def test_a_cancel_lists_the_processes_that_go_on_or_stops_them_too(api, browser):
    first, second, third = sleeper(), sleeper(), sleeper()
    left = api.reaches(api.start("serve", {"commands": [first, second]}), "waiting")
    page = browser.open(f"/executions/{left['id']}")
    expect(card(page.get_by_role("region", name="Processes"))).to_have_count(2)
    button(page, "Cancel").click()
    expect(page.get_by_role("checkbox", name="Also stop its 2 background processes")).not_to_be_checked()
    page.get_by_role("dialog").locator("[type=submit]").click()
    receipt = page.get_by_role("region", name="Left running")
    expect(receipt).to_contain_text("2 processes go on in the background.")
    assert_accessible(page)
    button(card(receipt, first), "Stop process").click()
    expect(receipt).to_contain_text("1 process goes on in the background.")
    assert not running(first) and running(second)

    stopped = api.reaches(api.start("serve", {"commands": [third]}, conversation="c"), "waiting")
    page.goto("/conversations/c")
    expect(page.get_by_text("1 process is running in the background")).to_be_visible()
    button(page, "Stop").click()
    page.get_by_role("checkbox", name="Also stop its background process").check()
    button(page.get_by_role("dialog"), "Stop").click()
    api.reaches(stopped, "cancelled")
    until(lambda: not running(third))
    assert running(second)


def test_the_timeline_follows_a_process_its_wait_and_its_stop(api, browser, cli):
    started = api.reaches(api.start("serve_and_wait", {"command": f"echo up; {sleeper()}"}), "waiting")
    [process] = api.read("/processes")["items"]
    page = browser.open(f"/executions/{started['id']}")
    expect(page.get_by_text("It waits for a process to exit.")).to_be_visible()
    rows = page.get_by_role("tabpanel").get_by_role("option")
    row = rows.filter(has_text=f"Process {process['id'][:8]}")
    expect(row).to_contain_text("Running")
    api.do(f"/processes/{process['id']}/stop")
    expect(row).to_contain_text("Stopped")
    expect(rows.filter(has_text="Wait for process")).to_contain_text("Over")
    expect(rows.filter(has_text="Stop process")).to_contain_text("Applied")
    page.reload()
    row.click()
    expect(output(page)).to_have_text("up")
    assert_accessible(page)


def test_a_reader_sees_neither_command_nor_output_and_gets_no_stop(api, browser, server):
    started = api.reaches(api.start("serve", {"commands": [f"echo PRIVATE; {sleeper()}"]}), "waiting")
    token = server.token("read", all_conversations=True)
    page = browser.open(f"/executions/{started['id']}", token=token, language="zh-CN", size=PHONE)
    expect(card(page)).to_contain_text("运行中")
    expect(button(page, "停止进程")).to_have_count(0)
    assert "PRIVATE" not in page.content()
    assert_accessible(page)


def test_a_picture_that_a_tool_returns_is_shown_without_opening_the_call(api, browser):
    png = browser.open("/", size={"width": 320, "height": 200}).screenshot()
    api.reaches(use(api, "photograph", png=png.hex()), "completed")
    picture = browser.open("/conversations/c").get_by_role("img", name="shot.png")
    until(lambda: picture.evaluate("it => it.naturalWidth") == 320)
