"""The screen of one execution. Writes are judged by the shop's count."""

import re
import time

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, assert_accessible, intercept
from support.executions import Latch

from interlock import Runtime
from interlock.core.records import Execution

APP = """
    from interlock import UnknownOutcome, ask, capability, receive, spawn, steers, step, workflow
    from support.payments import pay, pay_unreconciled

    @workflow
    def payroll(url: str, names: list[str], checked: bool = True) -> list[str]:
        return [(pay if checked else pay_unreconciled)(url, name) for name in names]

    @workflow
    def guided(url: str) -> list[str]:
        for name in "abc":
            pay(url, name)
        return [receive("go"), *steers()]

    @workflow
    def shipping(url: str) -> str:
        pay(url, "deposit")
        raise ValueError("no carrier")

    @workflow
    def greeting(url: str) -> str:
        pay(url, "first")
        receive("go")
        return pay(url, "old")

    @workflow
    def careless(url: str) -> None:
        try:
            pay_unreconciled(url, "lost")
        except UnknownOutcome:
            pass

    @capability(risk="high")
    def echo(text: str) -> str:
        return text

    @workflow
    def shout(text: str) -> None:
        raise ValueError(text)

    @workflow
    def quoting(text: str) -> None:
        echo(text)
        spawn(shout, text).result()

    @step(operation="query")
    def count(number: int) -> int:
        return number

    @workflow
    def counting(url: str, upto: int) -> None:
        pay(url, "start")
        for number in range(upto):
            count(number)
        ask("More?")
        count(-1)
"""
HOSTILE = "<img src=//example.invalid/x onerror=alert(1)><script>alert(2)</script>\u202egnp.exe"
BUTTONS = {"Choose code": "code", "Change budget": "budget"}


@pytest.fixture
def app(server):
    server.cli.write("app.py", APP)
    return server.start("app.py")


def show(browser, execution, query="", **options):
    page = browser.open(f"/executions/{execution['id']}{query}", **options)
    expect(page.get_by_role("tablist")).to_be_visible()
    return page


def status(page):
    return page.get_by_role("status", name="Status")


def rows(page, name=None):
    return page.get_by_role("listbox", name="Timeline").get_by_role("option", name=name and re.compile(name))


def bar(page):
    return page.get_by_role("group", name="Commands")


def offered(page):
    names = [name for name in bar(page).get_by_role("button").all_inner_texts() if name != "More"]
    if (more := bar(page).get_by_role("button", name="More")).count():
        more.click()
        expect(page.get_by_role("menuitem").first).to_be_visible()
        names += page.get_by_role("menuitem").all_inner_texts()
        page.keyboard.press("Escape")
        expect(page.get_by_role("menu")).to_be_hidden()
    return {BUTTONS.get(name, name.lower()) for name in names}


def choose(page, name):
    if name in ("Steer", "Signal", *BUTTONS):
        bar(page).get_by_role("button", name="More").click()
        page.get_by_role("menuitem", name=name).click()
    else:
        bar(page).get_by_role("button", name=name).click()
    return page.get_by_role("dialog")


def submit(dialog, name):
    dialog.get_by_role("button", name=name, exact=True).click()
    expect(dialog).to_be_hidden()


def receipt(page, command):
    return page.get_by_role("status").filter(has_text=re.compile(f"^{command}(Accepted|Applied)$"))


def settle_as_happened(page, result):
    card = page.get_by_role("article", name=re.compile("Unknown write"))
    card.get_by_role("radio", name=re.compile("It happened")).check()
    card.get_by_role("textbox").first.fill(result)
    card.get_by_role("button", name="Confirm that it happened").click()


def test_only_possible_commands_are_offered_and_accepted_shows_apart_from_applied(app, browser, shop):
    shop.before_write = held = Latch()
    started = app.api.start("guided", {"url": shop.url})
    path = f"/executions/{started['id']}"
    held.reached()
    page = show(browser, {"id": started["id"][:8]})
    assert offered(page) == set(app.api.read(path)["commands"]) >= {"pause"}

    version = app.api.read(path)["version"]
    with page.expect_request("**/pause") as sent:
        choose(page, "Pause")
    assert sent.value.post_data_json["expected_version"] == version
    expect(receipt(page, "Pause")).to_contain_text("Accepted")
    expect(rows(page, "^Pause .*Accepted")).to_be_visible()
    expect(page.get_by_role("note")).to_contain_text("It pauses once its running calls have finished.")
    expect(status(page)).to_have_text("Running")
    assert "pause" not in offered(page)
    assert app.api.read(f"/commands/{sent.value.post_data_json['command_id']}")["state"] == "accepted"
    held.open()
    expect(receipt(page, "Pause")).to_contain_text("Applied")
    expect(status(page)).to_have_text("Paused · on request")
    assert (offered(page), shop.names) == (set(app.api.read(path)["commands"]), ["a"])

    choose(page, "Step")
    expect(status(page)).to_have_text("Paused · after one step")
    assert shop.names == ["a", "b"]

    intercept(page, "**/steer", lambda route: (route.fetch(), route.abort()), times=1)
    dialog = choose(page, "Steer")
    dialog.get_by_role("textbox").fill("Hurry.")
    submit(dialog, "Send")  # Its reply is lost, and the snapshot shows that it arrived.
    expect(receipt(page, "Steer")).to_contain_text("Accepted")

    dialog = choose(page, "Change budget")
    dialog.get_by_label("Effects").fill("2")
    assert_accessible(page)
    submit(dialog, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The budget for effects is still spent.")
    page.get_by_role("tab", name="Usage").click()
    expect(page.get_by_role("listitem").filter(has_text="Effects")).to_contain_text("2of 2 Spent")
    dialog = choose(page, "Change budget")
    dialog.get_by_label("Effects").fill("")
    submit(dialog, "Save")
    expect(page.get_by_role("listitem").filter(has_text="Effects")).to_contain_text("No limit")

    choose(page, "Continue")
    expect(status(page)).to_have_text("Waiting · for a signal")
    dialog = choose(page, "Signal")
    expect(dialog.get_by_label("Name")).to_have_value("go")
    dialog.get_by_label("Value").fill("now")
    dialog.get_by_role("button", name="Send").click()
    expect(dialog).to_contain_text("This is not JSON.")
    dialog.get_by_label("Value").fill('"now"')
    submit(dialog, "Send")
    expect(page.get_by_role("region", name="Result")).to_have_text('["now","Hurry."]')
    page.get_by_role("tab", name="Receipts").click()
    expect(page.get_by_role("row").filter(has_text="Steer")).to_contain_text("Applied")
    assert (offered(page), shop.names) == ({"fork"}, ["a", "b", "c"])
    assert_accessible(page)


def test_a_kill_in_the_middle_of_a_write_and_the_recovery_appear_on_the_open_page(app, browser, shop):
    held = Latch()
    shop.after_write = lambda payment: payment["name"] == "b" and held()
    started = app.api.start("payroll", {"url": shop.url, "names": ["a", "b", "c"], "checked": False})
    held.reached()
    page = show(browser, started)
    expect(rows(page, '"b".*Dispatched')).to_be_visible()
    app.kill()
    held.open()
    app.restart()

    expect(rows(page, '"b".*Unknown · interrupted')).to_be_visible()
    expect(rows(page, "Attempt 2 Recovery Stopped to wait")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert_accessible(page)
    settle_as_happened(page, "receipt-2")
    expect(status(page)).to_have_text("Completed")
    assert shop.names == ["a", "b", "c"]

    owner = app.api.read("/me")["name"]
    page.get_by_text("Trouble").click()
    story = ["Attempt 1.*Interrupted", '"b".*Unknown → it happened', "The worker died", f"Settled by {owner}"]
    expect(rows(page)).to_have_text([re.compile(each) for each in (*story, "Attempt 2.*Recovery")])
    rows(page, "it happened").click()
    details = page.get_by_role("complementary", name="Details")
    expect(details).to_contain_text(f"Settled by {owner}: it happened")
    expect(details).to_contain_text("It happened, and would happen again.")
    assert_accessible(page)

    effect = app.api.read(f"/executions/{started['id']}")["effects"][1]
    assert page.url.endswith(f"?effect={effect['id']}")
    phone = show(browser, started, f"?effect={effect['id'][:8]}", language="zh-CN", theme="dark", size=PHONE)
    expect(phone.get_by_role("dialog")).to_contain_text(f"其结果一度未知，{owner} 裁定为已发生。")  # noqa: RUF001
    assert_accessible(phone)
    phone.keyboard.press("Escape")
    expect(phone.get_by_role("dialog")).to_be_hidden()
    for tab in phone.get_by_role("tab").all():
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")
        expect(phone.get_by_role("status", name="加载中")).to_have_count(0)
        assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert_accessible(phone)


def test_after_a_kill_with_a_pause_or_a_cancel_pending_every_offered_action_works(app, browser, shop):
    shop.after_write = held = Latch()
    paused = app.api.start("payroll", {"url": shop.url, "names": ["p1", "p2", "p3"]})
    cancelled = app.api.start("payroll", {"url": shop.url, "names": ["c1", "c2"], "checked": False})
    held.reached(2)
    page = show(browser, paused)
    other = browser.tab(page, f"/executions/{cancelled['id']}")
    dialog = choose(other, "Cancel")
    expect(dialog).to_contain_text("Cancelling undoes nothing.")
    page.bring_to_front()
    choose(page, "Pause")
    expect(receipt(page, "Pause")).to_contain_text("Accepted")
    # A live worker would confirm a cancel at once, so this one is saved while there is none.
    app.kill()
    app.cli.run("cancel", cancelled["id"])
    assert app.cli.json("show", cancelled["id"])["status"] == "cancelling"
    held.open()
    app.restart()

    expect(receipt(page, "Pause")).to_contain_text("Applied")
    expect(rows(page, "Settled by its reconciler")).to_be_visible()
    expect(rows(page, "Only to check unknown writes Checked")).to_be_visible()
    expect(status(page)).to_have_text("Paused · on request")
    expect(page.get_by_role("article")).to_have_count(0)
    assert offered(page) == {"continue", "step", "steer", "signal", "code", "budget", "fork", "cancel"}
    for name, field, typed, button, state in (
        ("Steer", "Instruction", "Go on.", "Send", "Accepted"),
        ("Signal", "Name", "go", "Send", "Accepted"),
        ("Change budget", "Effects", "50", "Save", "Applied"),
    ):
        choose(page, name).get_by_label(field, exact=True).fill(typed)
        submit(page.get_by_role("dialog"), button)
        expect(receipt(page, name)).to_contain_text(state)
        expect(rows(page, f"^{name}")).to_be_visible()
    choose(page, "Choose code").get_by_label("Its original code").check()
    submit(page.get_by_role("dialog"), "Choose")
    expect(page.get_by_role("tab", name="Receipts")).to_contain_text("5")
    choose(page, "Step")
    expect(status(page)).to_have_text("Paused · after one step")
    choose(page, "Continue")
    expect(status(page)).to_have_text("Completed")
    submit(choose(page, "Fork"), "Create the fork")
    expect(rows(page, "Inherited")).to_have_count(3)
    expect(status(page)).to_have_text("Completed")

    other.bring_to_front()
    expect(status(other)).to_contain_text("Cancelled")
    expect(dialog.get_by_role("button", name="Cancel the execution")).to_be_disabled()
    submit(dialog, "Back")
    expect(other.get_by_role("note", name="Where it stands")).to_contain_text("settle that first")
    assert offered(other) == set()
    settle_as_happened(other, "found")
    expect(bar(other).get_by_role("button")).to_have_text(["Fork", "Retry"])
    submit(choose(other, "Retry"), "Start the retry")
    expect(status(other)).to_have_text("Completed")
    assert sorted(shop.names) == ["c1", "c2", "p1", "p2", "p3"]


def test_a_fork_repeats_only_writes_that_were_acknowledged_by_name(app, browser, shop):
    started = app.api.start("guided", {"url": shop.url}, budget={"effects": 2})
    app.api.waits()
    page = show(browser, started)
    rows(page, '"b"').click()
    page.get_by_role("button", name="Fork from before this").click()
    dialog = page.get_by_role("dialog")
    writes, create = dialog.get_by_role("listitem"), dialog.get_by_role("button", name="Create the fork")
    expect(writes).to_have_text([re.compile('name: "b"')])
    expect(create).to_be_disabled()
    writes.get_by_role("checkbox").check()
    expect(create).to_be_enabled()
    assert_accessible(page)

    app.api.do(f"/executions/{started['id']}/budget", limits={"effects": None})
    expect(status(page)).to_have_text("Waiting · for a signal")
    expect(writes).to_have_count(2)
    expect(create).to_be_disabled()
    writes.last.get_by_role("checkbox").check()
    with page.expect_request("**/fork") as sent:
        submit(dialog, "Create the fork")
    effects = app.api.read(f"/executions/{started['id']}")["effects"]
    assert sent.value.post_data_json["acknowledge"] == [each["id"] for each in effects[1:]]
    expect(rows(page, '"a".*Inherited')).to_be_visible()
    expect(status(page)).to_have_text("Waiting · for a signal")
    assert shop.names == ["a", "b", "c", "b", "c"]
    submit(choose(page, "Cancel"), "Cancel the execution")
    expect(status(page)).to_contain_text("Cancelled")
    page.get_by_role("link", name=started["id"][:8]).click()
    expect(page.get_by_role("term").filter(has_text="Forks")).to_be_visible()

    shop.drop_next_reply()
    careless = app.api.start("careless", {"url": shop.url})
    app.api.do(f"/effects/{app.api.waits()[0]['effect_id']}/resolve", verdict="abandon")
    page.goto(f"/executions/{app.api.reaches(careless, 'completed')['id']}")
    choose(page, "Fork").get_by_label("From").select_option("The start")
    expect(dialog.get_by_role("list", name="Settle these first")).to_contain_text("pay_unreconciled")
    expect(create).to_be_disabled()
    assert_accessible(page)
    assert shop.names.count("lost") == 1


def test_changed_code_shows_as_a_difference_and_a_retry_or_a_choice_takes_it(app, browser, shop):
    failed, waiting = (app.api.start(name, {"url": shop.url}) for name in ("shipping", "greeting"))
    app.api.reaches(failed, "failed")
    app.api.reaches(waiting, "waiting")
    page = show(browser, failed)
    page.get_by_text("Traceback", exact=True).click()
    expect(page.get_by_role("region", name="Error")).to_contain_text(re.compile(r"no carrier.*app\.py", re.S))
    mended = APP.replace('raise ValueError("no carrier")', 'return pay(url, "balance")').replace('"old"', '"new"')
    app.cli.write("app.py", mended)
    app.restart()

    expect(page.get_by_role("tab", name="Code")).to_contain_text("Changed")
    dialog = choose(page, "Retry")
    expect(dialog).to_contain_text("No write lies after that point")
    dialog.get_by_label("Code").select_option("The latest code")
    submit(dialog, "Start the retry")
    expect(status(page)).to_have_text("Completed")

    page.goto(f"/executions/{waiting['id']}")
    page.get_by_role("link", name="See the difference").click()
    expect(page.get_by_role("deletion")).to_have_text("-    return pay(url, 'old')")
    expect(page.get_by_role("insertion")).to_have_text("+    return pay(url, 'new')")
    assert_accessible(page)
    choose(page, "Choose code").get_by_label("The latest code").check()
    submit(dialog, "Choose")
    expect(receipt(page, "Choose code")).to_contain_text("Applied")
    app.api.do(f"/executions/{waiting['id']}/signal", name="go")
    expect(status(page)).to_have_text("Completed")
    assert sorted(shop.names) == ["balance", "deposit", "first", "new"]


def test_content_stays_inert_and_a_mere_reader_gets_neither_content_nor_commands(app, browser):
    started = app.api.start("quoting", {"text": f"asked {HOSTILE}"}, key=HOSTILE[:-8])
    (wait,) = app.api.waits()
    app.api.do(f"/executions/{started['id']}/steer", text=HOSTILE)
    app.api.do(f"/waits/{wait['id']}/approve", arguments={"text": HOSTILE})
    app.api.reaches(started, "failed")
    page = show(browser, started, f"?effect={wait['effect_id']}")
    page.on("dialog", lambda alert: browser.faults.append(alert.message))

    def assert_inert(within):
        expect(within).to_contain_text("<script>alert(2)</script>U+202Egnp.exe")
        assert "\u202e" not in page.content()
        assert page.get_by_role("main").locator("img, script").count() == 0

    details = page.get_by_role("complementary", name="Details")
    expect(details).to_contain_text(re.compile('as a person edited them.*"<img.*as they were asked for.*"asked', re.S))
    expect(details).to_contain_text(re.compile("Verdict.*Ask.*Rule.*high_risk"))
    expect(rows(page, r"^echo.*\[U\+202E\]")).to_be_visible()
    assert_inert(details)
    page.get_by_role("tab", name="Receipts").click()
    assert_inert(page.get_by_role("table"))
    page.get_by_role("tab", name="Timeline").click()
    rows(page, "Child · Failed").click()
    page.get_by_role("link", name="Open the child").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("app:shout")
    assert_inert(page.get_by_role("region", name="Error"))

    reader = show(browser, started, f"?effect={wait['effect_id']}", token=app.token("read", all_conversations=True))
    details = reader.get_by_role("complementary", name="Details")
    expect(details).to_contain_text("The explanation needs the diagnostics permission.")
    expect(details.get_by_text("Withheld").first).to_be_visible()
    expect(details.get_by_role("button", name="Fork from before this")).to_have_count(0)
    expect(reader.get_by_role("note", name="Where it stands")).to_contain_text("Someone with the control permission")
    assert offered(reader) == set()
    assert_accessible(reader)
    for tab in reader.get_by_role("tab").all():
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")
        assert "gnp.exe" not in reader.content()
    expect(reader.get_by_role("row").filter(has_text="effect_edited")).to_be_visible()
    expect(reader.get_by_role("alert")).to_have_count(0)
    stranger = browser.open(f"/executions/{started['id']}", token=app.token("read"))
    expect(stranger.get_by_role("note")).to_contain_text("This does not exist, or you have no access to it.")


def test_a_long_timeline_draws_few_rows_follows_by_parts_and_folds_a_long_wait(app, browser, shop):
    started = app.api.start("counting", {"url": shop.url, "upto": 500})
    (question,) = app.api.waits()
    page = show(browser, started)
    expect(page.get_by_text("501 effects")).to_be_visible()
    assert 10 < rows(page).count() < 60

    def attempt_width():
        return rows(page, "Attempt 1").locator("[data-shape=span]").bounding_box()["width"]

    before = attempt_width()
    page.clock.set_fixed_time(time.time() + 3.5 * 86_400)
    expect(page.get_by_title(re.compile("Nothing ran for 3d"))).to_be_visible()
    assert attempt_width() > before / 2

    timeline = page.get_by_role("listbox", name="Timeline")
    for key in ("End", "ArrowUp", "Enter"):
        timeline.press(key)
    expect(page.get_by_role("complementary", name="Details")).to_contain_text("number: 499")
    expect(timeline.get_by_role("option", selected=True)).to_be_in_viewport()
    timeline.press("Escape")
    expect(page.get_by_role("complementary", name="Details")).to_be_hidden()
    timeline.press("/")
    page.keyboard.type("number: -")
    expect(page.get_by_text("No row matches")).to_be_visible()

    parts = []
    page.on("response", lambda response: "/timeline" in response.url and parts.append(response))
    app.api.do(f"/waits/{question['id']}/answer", value="yes")
    expect(rows(page)).to_have_text([re.compile("number: -1.*Succeeded")])
    assert {effect["excerpt"] for part in parts for effect in part.json()["effects"]} == {'{"number":-1}'}

    page.get_by_role("tab", name="Events").click()
    page.get_by_role("button", name="Later events").click()
    expect(page.get_by_role("cell").first).to_have_text("101")

    held = []
    for path in ("**/api/v1/me", "**/api/v1/executions/*"):
        intercept(page, path, lambda route: held.append(route))
    with page.expect_response("**/timeline"):  # It waits for no other read.
        page.reload()
    page.unroute_all(behavior="ignoreErrors")


def test_an_execution_that_temporal_has_is_moved_to_the_local_workers(server, browser, shop):
    server.cli.write("app.py", APP)
    execution = server.cli.json("run", "app.py:payroll", shop.url, '["a"]', "--detach")
    with Runtime(worker=False) as runtime:
        runtime._parts.journal.write(
            lambda tx: tx.update(tx.get(Execution, execution["id"]), provider="temporal"), "test"
        )
    server.start("app.py")
    page = show(browser, execution)
    bar(page).get_by_role("button", name="More").click()
    page.get_by_role("menuitem", name="Move").click()
    expect(dialog := page.get_by_role("dialog", name="Move it off Temporal?")).to_contain_text("cannot be moved back")
    assert shop.names == []
    dialog.get_by_role("button", name="Move").click()
    expect(status(page)).to_contain_text("Completed")
    assert shop.names == ["a"]
