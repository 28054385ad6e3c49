"""The conversation screen."""

import base64
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from support import chat_app
from support.browser import PHONE, assert_accessible, intercept

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@pytest.fixture
def api(server, shop):
    Path("app.py").write_text(Path(chat_app.__file__).read_text())
    return server.start("app.py", SHOP=shop.url).api


def say(api, conversation, prompt, **more):
    return api.do(f"/conversations/{quote(conversation, safe='')}/messages", agent="support", prompt=prompt, **more)


def box(page):
    return page.get_by_role("textbox", name="Message")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def write(page, words, action="Send"):
    box(page).fill(words)
    expect(button(page, action)).to_be_enabled()
    box(page).press("Enter")
    expect(box(page)).to_have_value("")


def attach(page, name, data):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach images, PDFs or text").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})
    expect(
        page.get_by_role("group", name="Composer").get_by_role("button", name=re.compile("^Remove")).last
    ).to_be_visible()


def log(page):
    return page.get_by_role("log")


def cards(page):
    return page.get_by_role("region", name="Waiting for a decision").get_by_role("article")


def decide(card, action):
    """By key, since a card ignores a click for a moment after it has moved."""
    button(card, action).press("Enter")


def turns(api, conversation):
    return [entry["execution"] for entry in api.read(f"/conversations/{conversation}")["entries"]]


def watch_for_errors(page):
    """Counts an alert, however briefly it is shown."""
    page.evaluate(
        """() => {
            window.alerts = [];
            const note = () => document.querySelectorAll("[role=alert]").forEach(it => alerts.push(it.textContent));
            new MutationObserver(note).observe(document.body, {childList: true, subtree: true});
        }"""
    )


def test_cards_that_arrive_take_nothing_from_the_composer_and_outlast_a_reload(api, browser, shop):
    api.reaches(say(api, "c", "Hello"), "completed")
    page = browser.open("/conversations/c")
    attach(page, "notes.txt", b"Lamp arrived broken")
    button(page, "Start a workflow or call a tool").click()
    page.get_by_role("textbox", name=re.compile("order", re.I)).fill("B2")
    box(page).click()
    page.keyboard.type("Half a ")
    say(api, "c", "Refund A1")
    api.start("ship", {"order": "A1"}, conversation="c")
    expect(cards(page)).to_have_count(2)
    page.keyboard.type("thought")
    expect(box(page)).to_be_focused()
    expect(box(page)).to_have_value("Half a thought")
    expect(button(page, "Remove notes.txt")).to_be_visible()
    expect(page.get_by_role("textbox", name=re.compile("order", re.I))).to_have_value("B2")
    expect(button(page, "Queue")).to_be_in_viewport()
    assert_accessible(page)

    page.reload()
    other = browser.tab(page, "/conversations/c")
    for tab in (page, other):
        expect(cards(tab)).to_have_count(2)
    expect(box(page)).to_have_value("Half a thought")
    button(page, "Close").click()
    write(page, "Yes, approved", "Queue")
    expect(log(other).get_by_role("article", name="Turn of support").last).to_contain_text("Queued")
    # Neither the queued turn nor the workflow's question passes for this approval.
    expect(log(other).get_by_text("Waiting for approval")).to_have_count(1)
    expect(other.get_by_role("group", name="Call of refund")).to_contain_text("Waiting for approval")
    expect(cards(other)).to_have_count(2)
    assert shop.names == []

    page.bring_to_front()
    decide(cards(page).filter(has_text="Allow refund?"), "Approve")
    other.reload()
    for tab in (page, other):
        expect(log(tab).get_by_role("article", name=re.compile("^Approved"))).to_be_visible()
        expect(log(tab).get_by_text("You said: Yes, approved")).to_be_visible()
        expect(log(tab).get_by_text("Waiting for approval")).to_have_count(0)
        expect(cards(tab)).to_have_count(1)
    cards(other).get_by_role("textbox").fill("the office")
    other.bring_to_front()
    decide(cards(other), "Submit")
    run = log(page).get_by_role("article", name="Workflow ship")
    expect(run).to_contain_text("A1 goes by post to the office")
    expect(run.get_by_role("article", name=re.compile("^Answered"))).to_be_visible()
    assert shop.names == ["A1"]


def test_a_reply_outlasts_a_killed_server_a_steer_and_a_stop(server, api, browser):
    page = browser.open("/conversations/new")
    write(page, "Stall first")
    expect(log(page).get_by_text("One two three", exact=True)).to_be_visible()
    expect(box(page)).to_be_focused()
    conversation = page.url.rpartition("/")[2]
    [before] = turns(api, conversation)
    watch_for_errors(page)
    server.kill()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    expect(log(page).get_by_text("One two three", exact=True)).to_be_visible()
    Path("first").touch()
    api = server.restart().api
    expect(log(page).get_by_text("One two")).to_have_text(["One two three four five."])
    expect(page.get_by_role("group", name="Current turn")).to_have_count(0)
    assert [(each["id"], each["reply_id"]) for each in turns(api, conversation)] == [(before["id"], before["reply_id"])]
    assert page.evaluate("alerts") == []

    write(page, "Stall second")
    expect(log(page).get_by_text("One two three", exact=True)).to_be_visible()
    page.get_by_text("This turn", exact=True).click()
    write(page, "Be brief", "Steer")
    expect(log(page).get_by_text("Steer received, not applied")).to_be_visible()
    button(page, "Pause").click()
    expect(page.get_by_text("Pause accepted")).to_be_visible()
    Path("second").touch()
    button(page, "Continue").click()
    expect(log(page).get_by_text("Steer applied")).to_be_visible()
    expect(log(page).get_by_text("Be brief")).to_have_text(["Be brief", "You said: Be brief"])

    write(page, "Stall never")
    expect(log(page).get_by_text("One two three", exact=True)).to_be_visible()
    page.get_by_text("Next turn", exact=True).click()
    write(page, "Never mind", "Queue")
    button(page, "Withdraw").click()
    expect(log(page).get_by_text("No model saw this")).to_be_visible()
    button(page, "Stop").click()
    expect(log(page).get_by_text("Cancelled")).to_have_count(2)
    page.reload()
    last = log(page).get_by_role("article").filter(has_text="Stall never")
    expect(last.get_by_text("One two three", exact=True)).to_be_visible()
    expect(last.get_by_text("Interrupted")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("^(Stop|Pause|Continue)$"))).to_have_count(0)


def test_a_message_is_sent_once_and_a_refused_one_comes_back(api, browser):
    page = browser.open("/conversations/new")
    box(page).click()
    page.evaluate("addEventListener('keydown', (event) => { window.pressed = [event.key, event.isComposing] })")
    keys = page.context.new_cdp_session(page)
    keys.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    keys.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    keys.send("Input.insertText", {"text": "你好"})
    expect(box(page)).to_have_value("你好")
    assert (page.evaluate("pressed"), api.read("/executions")["items"]) == (["Enter", True], [])

    intercept(page, "**/messages", lambda route: (route.fetch(), route.abort()), times=1)
    box(page).press("Enter")
    expect(page.get_by_text("Delivery unknown")).to_be_visible()
    page.reload()
    button(page, "Retry sending").click()
    expect(log(page).get_by_text("You said: 你好")).to_be_visible()
    assert len(api.read("/executions")["items"]) == 1

    attach(page, "sheet.xlsx", b"PK\x03\x04\0\0")
    box(page).fill("Two files")
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("sheet.xlsx")
    expect(box(page)).to_have_value("Two files")
    button(page, "Remove sheet.xlsx").click()
    attach(page, "lamp.png", PIXEL)
    button(page, "Send").click()
    expect(log(page).get_by_text("I see 1 image.")).to_be_visible()
    expect(log(page).get_by_role("img", name="lamp.png")).to_have_js_property("naturalWidth", 1)
    expect(page.get_by_role("alert")).to_have_count(0)
    assert len(api.read("/executions")["items"]) == 2

    page.get_by_role("link", name="New conversation").click()
    expect(page.get_by_text("Start a conversation")).to_be_visible()
    expect(log(page)).to_have_count(0)
    offered = page.get_by_role("list", name="Agents and workflows").get_by_role("button")
    expect(offered).to_have_text([re.compile(each) for each in ("^support", "^ship.*Send a repl", "^take_stock")])
    assert_accessible(page)
    offered.first.click()
    expect(box(page)).to_be_focused()
    offered.last.focus()
    for _ in range(3):  # A held key.
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(button(page, "Start")).to_be_focused()
    button(page, "Start").dispatch_event("click", {"detail": 2})
    offered.nth(1).click()
    expect(page.get_by_role("textbox", name=re.compile("order", re.I))).to_be_focused()
    page.keyboard.type("C3")
    page.get_by_text("courier").click()
    button(page, "Start").click()
    expect(log(page).get_by_role("article", name="Workflow ship")).to_contain_text("needs an answer")
    [question] = api.waits()
    assert page.url.endswith(question["conversation_id"])
    assert len(api.read("/executions")["items"]) == 3
    assert api.read(f"/executions/{question['execution_id']}")["input"] == {"order": "C3", "carrier": "courier"}


def test_a_start_is_made_once_and_no_message_is_lost_to_a_server_error_or_a_reload(api, browser):
    page = browser.open("/conversations/new")
    button(page, "Start a workflow or call a tool").click()
    page.get_by_role("textbox", name=re.compile("order", re.I)).fill("C3")
    intercept(page, "**/executions", lambda route: (route.fetch(), route.fulfill(status=500)), times=1)
    button(page, "Start").dblclick()
    expect(page.get_by_text("Delivery unknown")).to_be_visible()
    page.reload()
    button(page, "Retry sending").click()
    expect(log(page).get_by_role("article", name="Workflow ship")).to_be_visible()
    assert len(api.read("/executions")["items"]) == 1

    # It is too large for the tab's storage, so a reload would lose it.
    intercept(page, "**/messages", lambda route: route.fulfill(status=500))
    attach(page, "long.txt", b"a" * 4_000_000)
    write(page, "Read this")
    expect(page.get_by_text("Delivery unknown")).to_be_visible()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    button(page, "Give up").click()
    expect(box(page)).to_have_value("Read this")
    expect(button(page, "Remove long.txt")).to_be_visible()


def test_calls_show_their_true_states_and_branches_can_be_made_and_switched(api, browser, shop):
    page = browser.open("/conversations/new")
    button(page, "Start a workflow or call a tool").click()
    page.get_by_role("combobox", name="Workflow or tool").select_option(label="refund")
    page.get_by_role("textbox", name=re.compile("order", re.I)).fill("A1")
    button(page, "Call").click()
    decide(cards(page), "Reject")
    refunds = page.get_by_role("group", name="Call of refund")
    expect(refunds).to_contain_text("Refused")
    write(page, "Guess it")
    expect(page.get_by_role("group", name="Call of no_such_thing")).to_contain_text("Not started")
    expect(page.get_by_role("group", name="Current turn")).to_have_count(0)
    write(page, "My password is hunter2")
    expect(log(page).get_by_text("Blocked by a guard", exact=True)).to_be_visible()
    shop.drop_next_reply()
    write(page, "Refund B2")
    decide(cards(page), "Approve")
    expect(refunds.last).to_contain_text("Outcome unknown")
    expect(cards(page)).to_contain_text("Did refund happen?")
    [wait] = api.waits()
    api.do(f"/effects/{wait['effect_id']}/resolve", verdict="applied", result="receipt-1")
    expect(log(page).get_by_text("The tool said: receipt-1")).to_be_visible()
    expect(refunds.last.get_by_role("link")).to_have_attribute(
        "href", re.compile(f"/executions/{wait['execution_id']}")
    )

    button(log(page).get_by_role("article", name="Turn of support").last, "Reply again from here").click()
    expect(page.get_by_role("dialog")).to_contain_text("B2")
    button(page, "Go ahead").click()
    expect(log(page).get_by_text("Branch 2 of 2")).to_be_visible()
    expect(log(page).get_by_text("The tool said: receipt-1")).to_have_count(0)
    button(page, "Stop").click()
    button(page, "Previous branch").click()
    expect(log(page).get_by_text("The tool said: receipt-1")).to_be_visible()
    write(page, "Thanks")
    expect(log(page).get_by_text("You said: Thanks")).to_be_visible()
    expect(log(page).get_by_text("Branch 1 of 2")).to_be_visible()

    button(page, "Write another message from here").first.click()
    write(page, "Another way")
    expect(log(page).get_by_text("You said: Another way")).to_be_visible()
    expect(log(page).get_by_text("Guess it")).to_have_count(0)
    button(page, "More").click()
    page.get_by_role("menuitem", name="Summarize for the model").click()
    log(page).get_by_text(re.compile("^\\s*Summary")).click()
    expect(log(page).get_by_text("A short summary.")).to_be_visible()
    button(page, "More").click()
    page.get_by_role("menuitem", name="All branches").click()
    expect(page.get_by_role("dialog").get_by_role("button", name=re.compile("^Branch"))).to_have_count(3)
    assert_accessible(page)
    assert shop.names == ["B2"]


def test_two_conversations_side_by_side_keep_to_themselves_and_so_do_their_errors(server, api, browser):
    left_id = "team/a%2Fb ?"
    for name in (left_id, "new"):
        api.reaches(say(api, name, f"Hello {name}"), "completed")
    page = browser.open(f"/conversations/{quote(left_id, safe='')}", theme="dark")
    button(page, "Open another beside it").click()
    page.get_by_role("dialog").get_by_role("button", name=re.compile("^new")).click()
    left, right = (page.get_by_role("region", name=f"Conversation {name}") for name in (left_id, "new"))
    box(right).fill("A draft on the right")
    write(left, "Stall left")
    say(api, "new", "Refund B2")
    expect(log(left).get_by_text("One two three")).to_be_visible()
    page.reload()
    expect(log(left).get_by_text("One two three")).to_be_visible()
    expect(cards(right)).to_have_count(1)
    expect(cards(left)).to_have_count(0)
    expect(log(right).get_by_text("One two")).to_have_count(0)
    expect(box(left)).to_have_value("")
    assert_accessible(page)
    button(left, "Stop").click()
    expect(log(left).get_by_text("Interrupted")).to_be_visible()
    button(left, "Close this conversation").click()
    page.reload()
    expect(cards(right)).to_have_count(1)
    expect(box(right)).to_have_value("A draft on the right")

    guest = browser.open("/conversations/%6Eew", token=server.token("read", name="auditor"))
    missing = guest.get_by_text("This does not exist, or you have no access to it.")
    expect(missing).to_be_visible()
    guest.get_by_role("link", name="New conversation").click()
    expect(guest.get_by_text("Writing here needs the control permission.")).to_be_visible()
    expect(missing).to_have_count(0)
    button(page, "Sharing").click()
    page.get_by_role("textbox", name="Name of a principal").fill("auditor")
    button(page, "Share").click()
    expect(button(page, "Remove auditor")).to_be_visible()
    guest.go_back()
    expect(log(guest).get_by_text("Withheld").first).to_be_visible()
    expect(guest.get_by_role("main")).not_to_contain_text("B2")
    expect(button(guest, "Stop")).to_have_count(0)
    button(page, "Remove auditor").click()
    expect(button(page, "Remove auditor")).to_have_count(0)
    guest.reload()
    expect(missing).to_be_visible()


def test_it_opens_at_the_end_and_follows_new_text_only_from_there(api, browser):
    for number in range(21):
        say(api, "long", f"Number {number}.")
    say(api, "long", "Lines go")
    page = browser.open("/conversations/long", size=PHONE)
    expect(log(page).get_by_text("Line 39")).to_be_in_viewport()
    expect(log(page).get_by_text("Number 1.")).to_have_count(0)
    button(page, "Show earlier messages").click()
    expect(log(page).get_by_text("You said: Number 0.")).to_be_attached()
    reading = log(page).get_by_text("You said: Number 2.")
    expect(reading).to_be_in_viewport()
    Path("go").touch()
    expect(log(page).get_by_text("End", exact=True)).to_be_attached()
    expect(reading).to_be_in_viewport()
    button(page, "Jump to latest").click()
    expect(log(page).get_by_text("End", exact=True)).to_be_in_viewport()
    say(api, "long", "One more")
    expect(log(page).get_by_text("You said: One more")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_markup_in_messages_arguments_results_and_file_names_stays_inert(server, api, browser):
    markup = "<img src=x onerror=broken()><script>broken()</script>"
    links = f"![pic]({server.url}/pixel.png) [run](javascript:broken()) \u202egpj.exe"
    drawing = b'<svg xmlns="http://www.w3.org/2000/svg" onload="broken()"/>'
    file = {"name": f"{markup}\u202egnp.svg", "data": base64.b64encode(drawing).decode()}
    say(api, "c", f"{markup}\n\n{links}", attachments=[file])
    api.reaches(say(api, "c", f"Find {markup} {links}"), "completed")
    page = browser.open("/inbox")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto("/conversations/c")
    call = page.get_by_role("group", name="Call of find_order")
    call.get_by_role("button").first.click()
    expect(call.get_by_text(markup)).to_have_count(2)
    expect(log(page).get_by_text(f"You said: {markup}")).to_be_visible()
    expect(page.get_by_role("main").locator("img, script, iframe, a[href^=javascript]")).to_have_count(0)
    assert "\u202e" not in page.content()
    with page.expect_download() as download:
        page.get_by_role("button", name=re.compile("^Download")).click()
    assert Path(download.value.path()).read_bytes() == drawing
    assert download.value.suggested_filename.endswith("[U+202E]gnp.svg")
    assert [url for url in fetched if url.endswith(("/pixel.png", "/x"))] == []

    say(api, "c", "Nested\n\n" + ">" * 5000 + " deep\U000e0041")
    expect(log(page).get_by_text(re.compile("^You said: Nested\\s+>+ deepU\\+E0041$"))).to_be_visible()
    expect(box(page)).to_be_visible()

    api.do("/retention/erase", conversations=["c"], preview=False)
    expect(page.get_by_text("This conversation's content was erased.")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("broken")
