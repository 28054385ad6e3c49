"""Pages stay fresh by one stream for each tab, and outlast its breaks."""

import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import intercept

APP = """
    import asyncio, time
    from pathlib import Path
    from interlock import Agent, ask, step, workflow
    from support.models import Scripted

    def gate(name):
        async def stall():
            while not Path(name).exists():
                await asyncio.sleep(0.01)
        return stall

    writer = Agent("writer", model=Scripted("The first reply.", ["Alpha ", gate("b"), "beta ", gate("c"), "gamma."]))

    @workflow
    def asking(question: str) -> str:
        return ask(question)

    @step(operation="query")
    def early() -> bool:
        time.sleep(0.01)
        return Path("late").exists()

    @step(operation="query")
    def late() -> bool:
        time.sleep(0.01)
        return Path("stop").exists()

    @workflow
    def busy() -> None:
        while not early():
            pass
        while not late():
            pass
"""

NOTE_DISTURBANCES = """() => {
  window.disturbances = [];
  new MutationObserver(() => {
    const errorsAndSkeletons = document.querySelectorAll("[role=alert], [role=status][aria-busy]");
    for (const each of errorsAndSkeletons) disturbances.push(each.outerHTML);
    if (!document.body.textContent.includes("The first reply.")) disturbances.push("The content went away.");
  }).observe(document, { childList: true, subtree: true, attributes: true });
}"""

SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.fixture
def api(server):
    server.cli.write("app.py", APP)
    return server.start("app.py").api


def shows_connection(page, word):
    expect(page.get_by_role("banner").get_by_text(word, exact=True)).to_be_visible()


def is_stream(request):
    return "/api/v1/changes" in request.url


def test_a_page_keeps_its_content_through_a_kill_in_mid_reply_and_shows_nothing_twice(server, api, browser):
    api.reaches(api.start("writer", {"prompt": "One."}, conversation="chat"), "completed")
    page = browser.open("/conversations/chat")
    messages = page.get_by_role("log")
    expect(messages).to_contain_text("The first reply.")
    second = api.start("writer", {"prompt": "Two."}, conversation="chat")
    expect(messages).to_contain_text("Alpha")
    page.reload()
    expect(messages).to_contain_text("Alpha")
    Path("b").touch()
    expect(messages).to_contain_text("Alpha beta")
    page.evaluate(NOTE_DISTURBANCES)

    server.kill()
    shows_connection(page, "Reconnecting")
    expect(messages).to_contain_text("Alpha beta")
    server.cli.run("run", "app.py:asking", "Asked while it was down?", "--conversation", "chat", "--detach")
    api = server.restart().api
    shows_connection(page, "Live")
    Path("c").touch()
    api.reaches(second, "completed")
    expect(messages).to_contain_text("Alpha beta gamma.")
    expect(page.get_by_role("button", name="Submit")).to_have_count(1)
    for once in ("One.", "The first reply.", "Two.", "Alpha"):
        assert messages.inner_text().count(once) == 1, messages.inner_text()
    assert page.evaluate("disturbances") == []


def test_a_cursor_that_the_server_cannot_resume_from_shows_no_error_and_misses_nothing(api, browser):
    api.reaches(api.start("writer", {"prompt": "One."}, conversation="chat"), "completed")
    page = browser.open("/conversations/chat")
    expect(page.get_by_role("log")).to_contain_text("The first reply.")
    shows_connection(page, "Live")
    page.evaluate(NOTE_DISTURBANCES)
    with page.expect_event("requestfailed", is_stream):
        page.evaluate(SET_HIDDEN, True)
    api.reaches(api.start("asking", {"question": "Asked meanwhile?"}, conversation="chat"), "waiting")
    intercept(
        page, "**/changes?*", lambda route: route.continue_(url=re.sub("cursor=[^&]+", "cursor=0", route.request.url))
    )
    page.evaluate(SET_HIDDEN, False)
    expect(page.get_by_role("button", name="Submit")).to_have_count(1)
    assert page.evaluate("disturbances") == []


def test_a_connection_that_falls_silent_is_noticed_and_made_again(server, api, browser):
    page = browser.open("/inbox")
    page.clock.install()
    page.reload()
    shows_connection(page, "Live")
    server.process.send_signal(signal.SIGSTOP)
    page.clock.fast_forward(26_000)
    shows_connection(page, "Reconnecting")
    server.process.send_signal(signal.SIGCONT)
    shows_connection(page, "Live")
    api.start("asking", {"question": "Still there?"})
    expect(page.get_by_role("main")).to_contain_text("Still there?")


def test_a_hidden_tab_resumes_and_more_tabs_than_a_browser_has_connections_stay_fresh(api, browser):
    first = browser.open("/inbox")
    shows_connection(first, "Live")
    with first.expect_event("requestfailed", is_stream):
        first.evaluate(SET_HIDDEN, True)
    api.start("asking", {"question": "Asked meanwhile?"})
    tabs = [first, *(browser.tab(first, "/inbox") for _ in range(6))]
    for tab in tabs[1:]:
        expect(tab.get_by_role("main")).to_contain_text("Asked meanwhile?")
        shows_connection(tab, "Live")
    expect(first.get_by_role("main")).not_to_contain_text("Asked meanwhile?")
    with first.expect_request(is_stream) as resumed:
        first.evaluate(SET_HIDDEN, False)
    assert "cursor=" in resumed.value.url
    expect(first.get_by_role("main")).to_contain_text("Asked meanwhile?")
    api.start("asking", {"question": "Seen by all?"})
    for tab in tabs:
        expect(tab.get_by_role("main")).to_contain_text("Seen by all?")


def test_a_busy_execution_neither_cancels_nor_piles_up_the_reads_of_its_page(api, browser):
    started = api.start("busy")
    page = browser.open(f"/executions/{started['id']}")
    page.get_by_role("option").first.wait_for()
    shows_connection(page, "Live")
    held, cancelled = [], []
    page.on("requestfailed", lambda request: is_stream(request) or cancelled.append(request.url))
    with page.expect_request("**/timeline?*"):
        intercept(page, "**/timeline?*", lambda route: held.append(route))
    for _ in range(5):  # The snapshot is read again and again while the timeline's one read hangs.
        page.wait_for_event("response", lambda response: "effects=false" in response.url)
    assert len(held) == 1
    Path("late").touch()
    page.unroute("**/timeline?*")
    page.get_by_role("searchbox").or_(page.get_by_role("textbox")).fill("late")
    expect(page.get_by_role("option", name="late").first).to_be_visible()
    Path("stop").touch()
    expect(page.get_by_role("status", name="Status")).to_contain_text("Completed")
    assert cancelled == []
