"""The Activity screen. The server runs in this process, so that a test can hold a reply or a step still."""

import re
import threading
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, Browser, assert_accessible, intercept
from support.executions import PATIENCE, Latch, only_wait, reaches
from support.models import Queued, Scripted, call, until_set
from support.server import served
from support.shop import pay

from interlock import Agent, ask, capability, sleep, spawn, step, workflow
from interlock.evidence import activity

ATTENTION, PROGRESS, HISTORY = "Needs attention", "In progress", "History"
MARKUP = '<img src="/x" onerror="window.ran = true"><script>window.ran = true</script> \u202eevil'


@pytest.fixture
def visit(chromium, runtime):
    """Opens a page as the owner or, with permissions, as someone who has only those."""
    with served(runtime) as api:
        url, owner = str(api.base_url).partition("/api")[0], api.headers["Authorization"].split()[1]

        def visit(path="/", allow=None, **options):
            if allow:
                runtime.principals.create(name := "-".join(allow), allow=allow, all_conversations=True)
            return browser.open(path, token=runtime.principals.create_token(name).token if allow else owner, **options)

        with Browser(chromium, SimpleNamespace(url=url)) as browser:
            yield visit


def rows(page, group=None, text=None):
    within = page.get_by_role("region", name=group) if group else page.get_by_role("main")
    return within.get_by_role("listitem").filter(has_text=text)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def done(handle):
    assert handle.wait(PATIENCE).ended
    return handle


def test_a_row_is_a_branch_and_what_cannot_be_linked_is_apart(runtime, visit):
    page = visit()
    expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    expect(page.get_by_role("link", name="Start a conversation")).to_have_attribute("href", "/conversations/new")
    assert_accessible(page)

    agent = Agent("support", model=Queued("One.", "Two.", "Three.", ValueError("No more.")), retries=0)
    chat = runtime.conversation("case")
    first = done(chat.send(agent, "My teapot broke"))
    second = done(chat.send(agent, "go on"))
    expect(rows(page, HISTORY)).to_have_text([re.compile("Completed.*My teapot broke.*2 turns.*Latest: go on")])

    other = done(chat.send(agent, "or else", after=first.id))
    expect(rows(page)).to_have_text([re.compile(f"My teapot broke.*2 turns.*{each}") for each in ("or else", "go on")])

    chat.send(agent, "and then?", after=second.id).wait(PATIENCE)
    expect(rows(page)).to_have_text([re.compile("Failed.*3 turns.*and then"), re.compile("Completed.*or else")])
    expect(button(page, "History 2")).to_be_visible()

    stray = done(runtime.options(conversation="case").start(workflow(lambda: None, name="stray")))
    apart = page.get_by_role("list", name="Not linked to a branch")
    expect(apart.get_by_role("listitem")).to_have_text([re.compile("stray")])
    expect(page.get_by_role("list", name=HISTORY).get_by_role("listitem")).to_have_count(2)
    expect(apart.get_by_role("link", name="stray")).to_have_attribute("href", f"/executions/{stray.id}")

    row = rows(page, text="or else")
    expect(row.get_by_role("link", name="Open the execution")).to_have_attribute("href", f"/executions/{other.id}")
    row.click()
    expect(page).to_have_url(re.compile(rf"/conversations/case\?turn={other.id}$"))
    expect(page.get_by_text("Three.")).to_be_visible()


def test_rows_move_between_the_groups_without_a_reload(runtime, visit):
    @capability(risk="high")
    def refund() -> str:
        """Refunds."""
        return "ok"

    page, latch = visit(), Latch()
    agent = Agent("support", model=Scripted(call("refund"), "Refunded."), capabilities=[refund])
    chat = runtime.conversation()
    approval = only_wait(chat.send(agent, "Refund my kettle"), "approval")
    chat.send(agent, "Hello?")
    row = rows(page, ATTENTION, "Refund my kettle")
    expect(row).to_contain_text(re.compile(r"Needs approval.*refund.*Latest: Hello\?"))
    expect(row.get_by_role("link", name="Review")).to_have_attribute("href", f"/inbox?wait={approval.id}")
    runtime.approve(approval.id)
    expect(rows(page, HISTORY, "Refund my kettle")).to_contain_text("Completed")

    child = workflow(lambda: ask("Which?"), name="child")
    runtime.start(workflow(lambda: spawn(child).result(), name="parent"))
    expect(rows(page, ATTENTION)).to_have_text([re.compile("Needs an answer.*parent.*1 child")])
    expect(page.get_by_text("Nothing is in progress.")).to_be_visible()
    runtime.answer(runtime.inbox()[0].id, "This.")

    held = step(lambda: latch(), name="held", operation="query")
    slow = runtime.start(workflow(lambda: [held(), sleep(86_400)], name="slow"))
    latch.reached()
    expect(rows(page, PROGRESS)).to_have_text([re.compile("Running.*slow")])
    button(rows(page, PROGRESS), "Pause").click()
    expect(rows(page, PROGRESS).get_by_role("status")).to_contain_text("Accepted")
    expect(button(rows(page, PROGRESS), "Pause")).to_have_count(0)
    latch.open()
    expect(rows(page, ATTENTION)).to_have_text([re.compile("Paused.*slow")])
    expect(page.get_by_text("Accepted")).to_have_count(0)
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        assert_accessible(page)
    button(rows(page, ATTENTION), "Continue").click()
    expect(rows(page, PROGRESS)).to_have_text([re.compile("Waiting for a timer.*slow")])
    assert [each.kind for each in slow.snapshot().receipts] == ["pause", "continue"]


def test_an_incomplete_response_is_no_success_and_an_unknown_write_is_never_history(runtime, visit, shop):
    page, streaming = visit(), threading.Event()
    agent = Agent("support", model=Scripted(["Thr", streaming.set, until_set(threading.Event())]))
    turn = runtime.conversation().send(agent, "Tell me more")
    assert streaming.wait(PATIENCE)
    button(rows(page, PROGRESS), "Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text("Tell me more")
    button(page, "Cancel it").click()
    reaches(turn, "cancelled")
    row = rows(page, HISTORY, "Tell me more")
    expect(row).to_contain_text("Ended, response record incomplete")
    expect(row).not_to_contain_text("Completed")
    expect(row.get_by_role("button")).to_have_count(0)

    sleeper = workflow(lambda: sleep(86_400), name="sleeper")
    parent = done(runtime.start(workflow(lambda: spawn(sleeper) and None, name="parent")))
    row = rows(page, PROGRESS, "parent")
    expect(row).to_contain_text("A child is running")
    expect(row.get_by_role("button")).to_have_count(1)
    button(row, "Cancel").click()
    button(page, "Cancel it").click()
    reaches(runtime.handle(parent.snapshot().children[0]), "cancelled")
    expect(rows(page, HISTORY, "parent")).to_be_visible()
    expect(button(page, "Cancel")).to_have_count(0)

    send = step(lambda: pay(shop.url, "a"), name="send")
    shop.drop_next_reply()
    doubt = only_wait(paying := runtime.start(workflow(lambda: send(), name="paying")), "reconciliation")
    runtime.resolve(doubt.effect_id, "abandon")
    reaches(paying, "failed")
    expect(rows(page, ATTENTION)).to_have_text([re.compile("Unknown write.*paying.*send.*Failed")])
    settle = rows(page, ATTENTION).get_by_role("link", name="Settle")
    expect(settle).to_have_attribute("href", f"/executions/{paying.id}?effect={doubt.effect_id}")
    expect(rows(page, HISTORY, "paying")).to_have_count(0)
    assert shop.names == ["a"]


def test_search_filters_more_rows_and_the_keyboard(runtime, visit, monkeypatch):
    @workflow(name="invoice")
    def invoice(customer: str) -> None:
        if customer == "bakery":
            raise ValueError("No address.")

    oldest = done(runtime.options(key="first-of-all").start(invoice, "bakery"))
    for handle in [runtime.start(invoice, f"shop {number}") for number in range(60)]:
        done(handle)
    newest = done(runtime.start(workflow(lambda: None, name="report")))
    page = visit()
    expect(rows(page)).to_have_count(20)
    expect(button(page, "History 62")).to_be_visible()
    button(page, "Show more").click()
    expect(rows(page)).to_have_count(62)

    monkeypatch.setattr(activity, "MAX_LEADS", 5)  # With the 50 of a first try, that is short of the oldest.
    page.keyboard.press("/")
    page.keyboard.type("bakery")
    expect(page).to_have_url(re.compile(r"\?search=bakery$"))
    expect(page.get_by_text("Searched back to")).to_be_visible()
    expect(rows(page)).to_have_count(0)
    button(page, "Search further back").click()
    expect(rows(page)).to_have_text([re.compile("Failed.*bakery.*ValueError: No address.")])
    monkeypatch.setattr(activity, "MAX_LEADS", 100)
    for typed in ("first-of", oldest.id[:8]):
        page.goto(f"/?search={typed}")
        expect(rows(page)).to_have_text([re.compile("bakery")])
    page.get_by_role("searchbox").fill("nothing like it")
    button(page, "Clear the search and filters").click()
    expect(page.get_by_role("searchbox")).to_have_value("")

    page.get_by_label("Status").select_option("Failed")
    page.get_by_label("Period").select_option("Last hour")
    expect(rows(page)).to_have_count(1)
    page.reload()
    expect(rows(page)).to_have_text([re.compile("bakery")])
    expect(page.get_by_label("Status")).to_have_value("failed")
    button(page, "Clear").click()
    expect(rows(page)).to_have_count(20)
    page.get_by_placeholder("Program", exact=True).click()
    page.get_by_role("option", name="report").click()
    expect(rows(page)).to_have_text([re.compile("report")])
    page.get_by_placeholder("Started by").fill("nobody")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"\?program=report&principal=nobody$"))
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    page.goto("/?group=history&status=nonsense")
    expect(rows(page)).to_have_count(20)
    expect(page.get_by_role("region", name=ATTENTION)).to_have_count(0)
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(f"/executions/{newest.id}$"))


def test_text_stays_inert_and_a_reader_without_content_gets_none(runtime, visit):
    def fail(text: str) -> None:
        raise ValueError(text)

    done(runtime.conversation().send(Agent("support", model=Scripted("Fine.")), f"confidential {MARKUP}"))
    done(runtime.start(workflow(fail, name="<b>failing</b>"), f"confidential {MARKUP}"))
    only_wait(runtime.start(workflow(lambda: ask("Well?"), name="asking")), "question")

    page = visit(size=PHONE, language="zh-CN", theme="dark")
    expect(rows(page, "历史", re.compile(r"<script>.*U\+202E"))).to_have_count(2)
    expect(page.get_by_role("main").locator("img, script, b")).to_have_count(0)
    assert page.evaluate("[window.ran, document.documentElement.scrollWidth <= innerWidth]") == [None, True]
    assert_accessible(page)

    page = visit(allow=["read"])
    expect(rows(page)).to_have_text([re.compile(each) for each in ("asking", "failing", "support")])
    expect(page.get_by_text("withheld and not searched")).to_be_visible()
    assert "confidential" not in page.content()
    expect(rows(page).get_by_role("button")).to_have_count(0)
    expect(rows(page).get_by_role("link", name="Answer")).to_have_count(0)
    page.get_by_role("searchbox").fill("confidential")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_the_page_stays_while_its_only_row_has_left_one_group_and_not_yet_reached_the_next(runtime, visit):
    question = only_wait(handle := runtime.start(workflow(lambda: ask("Well?"), name="asking")), "question")
    page = visit()
    expect(rows(page, ATTENTION)).to_have_count(1)
    page.get_by_role("searchbox").focus()
    history, held = re.compile("group=history"), []
    intercept(page, history, lambda route: held.append(route))
    runtime.answer(question.id, "Yes.")
    done(handle)
    expect(page.get_by_role("main")).to_contain_text(re.compile(r"Nothing needs attention\..*Nothing is in progress\."))
    page.unroute(history)
    expect(rows(page, HISTORY)).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_be_focused()
