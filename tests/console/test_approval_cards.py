"""Approving in the inbox. The shop's ledger says what really happened."""

from playwright.sync_api import expect
from support.browser import assert_accessible, intercept
from support.cards import button, card, cut_off, expect_receipt, field, posts, press
from support.database import Database
from support.waiting import until

SECOND_PERSON = """
    [[rule]]
    name = "four-eyes"
    decision = "ask"
    when = 'capability.name == "refund"'
    self_approval = false
    message = "Refunds need a second person."
"""


def test_an_edit_is_shown_refused_and_corrected_and_a_grant_covers_what_it_says(desk, browser, shop):
    wait = desk.open().start("refunds", order="A1", amounts=[500, 20, 51])
    page = browser.open("/inbox")
    sent, shown = posts(page), card(page, wait)
    for fact in ("Allow refund?", "Returns money to the card", "High risk", "marked high risk", '"A1"', "500"):
        expect(shown).to_contain_text(fact)
    expect(page).to_have_title("(1) Inbox · Interlock")
    expect(shown.get_by_role("link", name="refunds")).to_have_attribute("href", f"/executions/{wait['execution_id']}")

    button(shown, "Edit arguments").click()
    field(shown, "cents").fill("5.5")
    button(shown, "Approve").click()
    expect(shown.get_by_role("alert")).to_have_text("Enter a whole number.")
    field(shown, "cents").fill("0")
    button(shown, "Approve with changes").click()
    expect(shown.get_by_role("alert")).to_contain_text("The changed arguments were refused.")
    expect(field(shown, "cents")).to_have_value("0")
    field(shown, "cents").fill("13")  # Only the worker's own validator knows better.
    button(shown, "Approve with changes").click()
    expect_receipt(shown, "Changes refused")

    shown = card(page, again := desk.next_wait(wait))
    expect(shown).to_contain_text("thirteen is unlucky")
    expect(field(shown, "cents")).to_have_value("13")
    field(shown, "cents").fill("50")
    button(shown, "Comment").click()
    field(shown, "Comment").fill("Only the shipping.")
    button(shown, "Allow later calls").click()
    button(shown, "args.cents <= 50").click()
    shown.get_by_role("combobox", name="For").select_option(label="1h")
    page.reload()
    expect(shown.get_by_role("deletion")).to_have_text("500")
    expect(shown.get_by_role("insertion")).to_have_text("50")
    assert_accessible(page)
    assert ([each["arguments"] for each in sent], shop.names) == ([{"cents": 0}, {"cents": 13}], [])
    press(shown, "Approve with changes, and grant")
    expect_receipt(shown, "Approved with changes")
    for fact in ("Only the shipping.", "This execution · args.cents <= 50 · until", "Succeeded"):
        expect(shown).to_contain_text(fact)
    terms = {"scope": "execution", "when": "args.cents <= 50", "expires_in": 3600, "comment": "Only the shipping."}
    assert sent[2] == {"arguments": {"cents": 50}, "command_id": sent[2]["command_id"], **terms}

    beyond = card(page, desk.next_wait(again))
    expect(beyond).to_contain_text("it holds only when `args.cents <= 50`")
    button(beyond, "Edit arguments").click()
    field(beyond, "cents").fill("1")
    press(beyond, "Reject")
    expect_receipt(beyond, "Rejected")
    desk.ended(wait, "failed")
    assert shop.names == ["A1:50", "A1:20"]
    expect(page).to_have_title("Inbox · Interlock")
    page.reload()
    expect_receipt(shown, "Approved with changes")
    button(page, "Clear settled").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


def test_an_edit_changes_only_what_was_typed_and_no_field_hides_a_character(desk, browser):
    wait = desk.open().start("letter", body="Dear you,\r\nPay 5.\r\n", tag="pay\u200bee\U000e0041")
    page = browser.open("/inbox")
    shown = card(page, wait)
    expect(shown.get_by_role("definition").last).to_have_text("2.0")
    button(shown, "Edit arguments").click()
    expect(field(shown, "street")).to_have_value("Storgata")
    expect(shown.get_by_role("insertion")).to_have_count(0)
    expect(field(shown, "tags")).to_have_value('[\n  "pay\\u200bee\\udb40\\udc41"\n]')
    for name, old, new in [("body", "5", "4"), ("extra", '"copies": 1', '"copies": 2')]:
        field(shown, name).fill(field(shown, name).input_value().replace(old, new))
    for view in ("Edit as JSON", "Edit as fields"):
        button(shown, view).click()
        page.reload()
        expect(shown.get_by_role("insertion")).to_have_count(2)
    press(shown, "Approve with changes")
    extra = {"rate": 1.0, "huge": 1e16, "copies": 2}
    called = ["Dear you,\r\nPay 4.\r\n", {"street": "Storgata"}, ["pay\u200bee\U000e0041"], extra, 2.0]
    assert desk.ended(wait)["result"] == repr(called)


def test_a_hung_request_and_a_server_error_are_unknown_and_a_hung_read_is_made_again(desk, browser, shop):
    hung = desk.open().start("refunds", order="hung", amounts=[5])
    page = browser.open("/inbox")
    page.clock.install()
    page.reload()
    sent, shown, held = posts(page), card(page, hung), []
    intercept(page, "**/approve", lambda route: held.append(route), times=1)
    press(shown, "Approve")
    until(lambda: page.evaluate("true") and held)
    page.clock.fast_forward(31_000)
    expect(shown.get_by_role("alert")).to_contain_text("Delivery unknown")
    expect(button(shown, "Give up")).to_have_count(0)
    intercept(page, "**/approve", lambda route: route.fulfill(status=500, json={"code": "internal"}), times=1)
    press(shown, "Retry sending")
    expect(shown.get_by_role("alert")).to_contain_text("Delivery unknown")
    press(shown, "Give up")
    press(shown, "Reject")
    expect_receipt(shown, "Rejected")
    assert (sent[0], len(sent), shop.names) == (sent[1], 3, [])

    held.clear()
    intercept(page, "**/api/v1/inbox?*", lambda route: route.fallback() if held else held.append(route))
    later = desk.start("refunds", order="later", amounts=[5])
    until(lambda: page.evaluate("true") and held)
    page.clock.fast_forward(61_000)
    expect(card(page, later)).to_contain_text("Allow refund?")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_lost_answer_is_retried_as_it_was_and_the_loser_of_a_race_is_told_what_stands(desk, browser, shop):
    desk.open()
    lost, unheard, raced = (desk.start("refunds", order=order, amounts=[5]) for order in ("lost", "unheard", "raced"))
    page = browser.open("/inbox")
    cut_off(page)
    sent, held = posts(page), []

    # The request never arrives, and the page is reloaded while it waits for the reply.
    shown = card(page, lost)
    intercept(page, "**/approve", lambda route: held.append(route), times=1)
    button(shown, "Approve").click()
    expect(shown.get_by_role("status")).to_have_text("Approve · Sending…")
    until(lambda: page.evaluate("true") and held)
    page.reload()
    expect(shown.get_by_role("alert")).to_contain_text("Approve · Delivery unknown")
    for other in ("Approve", "Reject", "Edit arguments"):
        expect(button(shown, other)).to_be_disabled()
    assert shop.names == []
    button(shown, "Retry sending").click()
    expect_receipt(shown, "Approved")
    desk.ended(lost)

    # The request arrives, and its reply is dropped. So are reads, or the page would find out by itself.
    shown = card(page, unheard)
    intercept(page, "**/api/v1/inbox?*", lambda route: route.abort())
    intercept(page, "**/approve", lambda route: route.fetch() and route.abort(), times=1)
    press(shown, "Approve")
    expect(shown.get_by_role("alert")).to_contain_text("Delivery unknown")
    desk.ended(unheard)
    button(shown, "Retry sending").click()
    expect(shown.get_by_role("status")).to_contain_text("Applied")
    page.unroute("**/api/v1/inbox?*")
    expect_receipt(shown, "Approved")
    assert (sent[0], sent[2], len(sent)) == (sent[1], sent[3], 4)
    assert desk.api.read(f"/waits/{unheard['id']}")["settlement"]["command_id"] == sent[2]["command_id"]

    # Both tabs send before either answer arrives.
    other, watcher = browser.tab(page, "/inbox"), browser.tab(page, "/inbox")
    expect(card(watcher, raced)).to_contain_text("Allow refund?")
    held.clear()
    intercept(page, "**/approve", lambda route: held.append(route))
    press(card(page, raced), "Approve")
    until(lambda: page.evaluate("true") and held)
    press(card(other, raced), "Reject")
    expect_receipt(card(other, raced), "Rejected")
    held[0].continue_()
    for each in (page, watcher):
        expect_receipt(card(each, raced), "Rejected")
    expect(card(page, raced)).to_contain_text("What you sent (Approve) did not count. Another answer came first")
    expect(card(other, raced)).not_to_contain_text("did not count")
    desk.ended(raced, "failed")
    assert shop.names == ["lost:5", "unheard:5"]


def test_neither_a_shifting_list_nor_a_stray_key_approves_anything(desk, browser, shop):
    desk.open()
    first, second = (desk.start("refunds", order=order, amounts=[5]) for order in "AB")
    page = browser.open("/inbox")
    sent = posts(page)
    expect(button(card(page, second), "Approve")).to_be_enabled()
    for key in ("j", "j", "k", "j", "Enter", "a", "y", "Control+Enter"):
        page.keyboard.press(key)
    expect(page.locator(f'[data-wait="{second["id"]}"]')).to_be_focused()

    # The click lands in the very moment in which the card above shrinks to its receipt.
    button(card(page, second), "Approve").evaluate("""approve => {
        const before = approve.getBoundingClientRect().top;
        new MutationObserver((_, observer) => {
            if (before - approve.getBoundingClientRect().top < 30) return;
            observer.disconnect();
            approve.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
        }).observe(document.body, { childList: true, subtree: true });
    }""")
    desk.api.do(f"/waits/{first['id']}/reject")
    expect(card(page, second).get_by_role("status")).to_contain_text("had just moved, so nothing was sent")
    assert sent == []
    button(card(page, second), "Approve").dblclick()
    desk.ended(second)
    assert (len(sent), shop.names) == (1, ["B:5"])


def test_an_expired_wait_takes_no_answer_and_never_looks_approved(desk, browser, shop):
    overdue = desk.open().start("refunds", order="A1", amounts=[5])
    page = browser.open("/inbox")
    cut_off(page)
    expect(button(card(page, overdue), "Approve")).to_be_enabled()
    intercept(page, "**/api/v1/inbox?*", lambda route: route.abort())
    with Database() as database:  # Its deadline passes, unknown to the page.
        database.execute("update waits set due_at = opened_at")
    press(card(page, overdue), "Approve")
    expect(card(page, overdue).get_by_role("alert")).to_contain_text("It has expired, so this does not count.")
    page.unroute("**/api/v1/inbox?*")
    expect_receipt(card(page, overdue), "Expired")
    expect(card(page, overdue)).to_contain_text("What you sent (Approve) did not count.")

    execution = desk.api.reaches(desk.api.start("hurry"), "failed")
    events = desk.api.read(f"/executions/{execution['id']}/events")["items"]
    [expired] = [{"id": event["subject_id"]} for event in events if event["type"] == "wait_opened"]
    page.goto(f"/inbox?wait={expired['id']}")
    expect_receipt(card(page, expired), "Expired")
    expect(card(page, expired)).to_contain_text("the call was not made")
    expect(page.get_by_role("main")).not_to_contain_text("Approve")
    assert shop.names == []


def test_each_person_is_offered_only_what_they_may_do(desk, server, browser, shop):
    server.cli.write("policy.toml", SECOND_PERSON)
    wait = desk.open(INTERLOCK_POLICY="policy.toml").start("refunds", order="A1", amounts=[777])
    starter = browser.open("/inbox")
    reader = browser.open("/inbox", token=server.token("read", all_conversations=True))
    for page in (starter, reader):
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        expect(card(page.get_by_role("region", name="Waiting for someone else"), wait)).to_be_visible()
        expect(page).to_have_title("Inbox · Interlock")
    expect(card(starter, wait)).to_contain_text("The rule “four-eyes” wants someone else to approve")
    expect(card(starter, wait).get_by_role("button")).to_have_text(["", "Comment", "Reject"])
    expect(card(reader, wait)).to_contain_text("It waits for someone with the approve permission.")
    expect(card(reader, wait)).to_contain_text("withheld from you")
    expect(card(reader, wait).get_by_role("button")).to_have_count(1)
    expect(card(reader, wait)).not_to_contain_text("777")

    approver = browser.open("/inbox", token=server.token("approve", name="approver", all_conversations=True))
    for fact in ("777", "Refunds need a second person.", "The rule “four-eyes” asks for approval."):
        expect(card(approver, wait)).to_contain_text(fact)
    button(card(approver, wait), "Approve").click()
    for page in (approver, starter, reader):
        expect_receipt(card(page, wait), "Approved")
        expect(card(page, wait)).to_contain_text("by approver")
    desk.ended(wait)
    assert shop.names == ["A1:777"]
