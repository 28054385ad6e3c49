"""The inbox as a whole, and its unknown writes."""

from pathlib import Path

from playwright.sync_api import expect
from support.browser import PHONE, assert_accessible
from support.cards import button, card, expect_receipt, field, press

MARKUP = '<img src="/x" onerror="window.ran = true"><script>window.ran = true</script> ![x](/y) \u202eevil'


def test_each_way_of_settling_an_unknown_write_does_what_its_card_says(desk, browser, shop):
    desk.open()

    def unknown(program, **arguments):
        shop.drop_next_reply()
        return desk.start(program, **arguments)

    happened, checked = unknown("payment", name="happened"), unknown("payment", name="checked", how="checked")
    abandoned = unknown("stubborn_payment", name="abandoned")
    shop.before_write = lambda payment: 1 / 0
    missed = desk.start("payment", name="missed")
    shop.before_write = lambda payment: None
    late = desk.start("payment", name="late", how="slow")
    Path("slow-pay-may-end").touch()
    page = browser.open("/inbox")

    shown = card(page, happened)
    for fact in ("Did pay happen?", "sent once", "RemoteDisconnected", "no reconciler", "may be in flight until"):
        expect(shown).to_contain_text(fact)
    expect(button(shown, "Check again")).to_have_count(0)
    expect(button(shown, "Confirm")).to_be_disabled()
    shown.get_by_role("radio", name="It happened").check()
    field(shown, "Result").fill("receipt-1")
    field(shown, "Evidence").fill("Line 1 of the statement.")
    press(shown, "Confirm that it happened")
    expect_receipt(shown, "It happened")
    expect(shown).to_contain_text("Line 1 of the statement.")
    assert desk.ended(happened)["result"] == "receipt-1"

    shown = card(page, checked)
    expect(shown).to_contain_text("The reconciler cannot tell.")
    Path("ledger-is-up").touch()
    press(shown, "Check again")
    expect_receipt(shown, "It happened")
    expect(shown).to_contain_text("found by its reconciler")
    assert desk.ended(checked)["result"] == "receipt-2"

    card(page, abandoned).get_by_role("radio", name="Abandon").check()
    press(card(page, abandoned), "Abandon the write")
    expect_receipt(card(page, abandoned), "Abandoned")
    repeat = card(page, desk.next_wait(abandoned))
    for fact in ("Allow pay again?", "Likely duplicate."):
        expect(repeat).to_contain_text(fact)
    expect(button(repeat, "Allow later calls")).to_have_count(0)
    press(repeat, "Reject")
    desk.ended(abandoned, "failed")

    shown = card(page, late)
    expect(shown).to_contain_text("so it did happen")
    shown.get_by_role("radio", name="It did not happen").check()
    expect(shown).to_contain_text("Sending it again would repeat it.")
    shown.get_by_role("radio", name="It happened").check()
    expect(field(shown, "Result")).to_have_value("receipt-4")
    press(shown, "Confirm that it happened")
    assert desk.ended(late)["result"] == "receipt-4"

    shown = card(page, missed)
    shown.get_by_role("radio", name="It did not happen").check()
    expect(button(shown, "Confirm that it did not")).to_be_disabled()
    shown.get_by_role("checkbox", name="I accept that it could happen twice").check()
    assert_accessible(page)
    press(shown, "Confirm that it did not")
    expect_receipt(shown, "It did not happen")
    expect(shown.get_by_role("alert")).to_contain_text("may still be in flight")
    desk.ended(missed)
    assert shop.names == ["happened", "checked", "abandoned", "late", "missed"]


def test_every_card_keeps_text_inert_and_fits_a_phone_in_both_themes_and_languages(desk, browser, shop):
    desk.open()
    memo = f"{MARKUP} {'long' * 600} end"
    wire = desk.start("mailed_wire", account=2**63 + 1, memo=memo)
    question = desk.start("asked_payment", prompt=MARKUP, options=[MARKUP, "x" * 200], multiple=True)
    shop.drop_next_reply()
    desk.start("payment", name=MARKUP)
    for program in ("shipping", "credit", "signing"):
        desk.start(program)
    desk.start("payroll", names=["a"], budget={"effects": 0})

    def check(page):
        expect(page.get_by_role("article")).to_have_count(7)
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.evaluate("[window.ran ?? false, document.querySelector('main :is(img, script)')]") == [False, None]
        assert "\u202e" not in page.get_by_role("main").inner_text()

    chinese = browser.open("/inbox", size=PHONE, language="zh-CN", theme="dark")
    button(card(chinese, wire), "允许后续调用").click()
    check(chinese)
    page = browser.open("/inbox", size=PHONE)
    shown = card(page, wire)
    for fact in (
        str(2**63 + 1),
        memo.replace("\u202e", "U+202E"),
        "Secret handle BANK_LOGIN",
        "content from read_mail",
    ):
        expect(shown).to_contain_text(fact)
    check(page)
    button(shown, "Edit arguments").click()
    expect(field(shown, "login")).to_have_count(0)
    field(shown, "cents").fill("50")
    button(shown, "Comment").click()
    field(shown, "Comment").fill(MARKUP)
    press(shown, "Approve with changes")
    desk.ended(wire)
    assert shop.names[1:] == [f"{2**63 + 1}:{memo}:50"]
    card(page, question).get_by_role("checkbox").first.check()
    press(card(page, question), "Submit")
    expect_receipt(card(page, question), "Answered")
    expect(card(chinese, question)).to_contain_text("已答复")
    check(page)
    check(chinese)


def test_the_inbox_is_paged_oldest_first_and_filtered_by_kind(desk, browser):
    desk.open()
    for number in range(26):
        desk.api.start("asked_payment", {"prompt": f"Question {number}?"})
    questions = desk.api.waits(26)
    approval = desk.start("refunds", order="A1", amounts=[5])
    page = browser.open("/inbox")
    titles = page.get_by_role("heading", level=3)
    expect(titles).to_have_text([wait["prompt"] for wait in questions[:25]])
    expect(page.get_by_role("link", name="Inbox 27")).to_be_visible()
    button(page, "Show newer ones").click()
    expect(titles).to_have_count(27)
    page.get_by_role("link", name="Approvals 1").click()
    expect(titles).to_have_text(["Allow refund?"])
    page.get_by_role("link", name="Budgets").click()
    expect(page.get_by_text("Nothing of this kind waits for you")).to_be_visible()
    page.goto(f"/inbox?wait={approval['id']}")
    expect(titles).to_have_text(["Allow refund?"])
    page.goto("/inbox?wait=none")
    expect(page.get_by_text("This does not exist, or you have no access to it.")).to_be_visible()
