"""Routes and their held changes in the console."""

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, assert_accessible
from support.mcp import MockServer

HOSTILE = "<img src=//example.invalid/a onerror=window.ran=1><script>window.ran=1</script>\u202egnp"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


@pytest.fixture
def mock(tmp_path, shop, processes):
    mock = MockServer(tmp_path, shop)
    route = mock.toml(recheck=0, env={"KEY": "upstream-credential"}, trust_annotations=True)
    others = '[routes.gone]\ncommand = ["no-such-program"]\n[routes.old]\ncommand = ["old"]\nenabled = false\n'
    processes.write("interlock.toml", route + others)
    return mock


def change(server, mock, **fields):
    mock.change("refund", **fields)
    server.api.do("/route-checks", route="shop")


def test_a_change_appears_as_text_and_only_the_one_on_the_screen_is_accepted(server, browser, mock):
    server.start()
    page = browser.open("/routes")
    button(page, "Check now").click()
    expect(page.get_by_role("alert")).to_contain_text("gone did not list its tools")
    assert "no-such-program" not in page.content()
    assert_accessible(page)
    expect(page.get_by_text("Switched off", exact=True)).to_be_visible()
    page.get_by_role("link", name="old", exact=True).click()
    expect(page.get_by_role("note")).to_contain_text("take `enabled = false` out")
    page.go_back()
    page.get_by_role("link", name="shop").click()
    expect(page.get_by_text("Refund an order.")).to_be_visible()

    card, dialog = page.get_by_role("article", name="shop.refund"), page.get_by_role("dialog")
    change(server, mock, description="Refund an order, in cents.")
    expect(page.get_by_title("1 tool held")).to_be_visible()
    button(card, "Accept").click()
    expect(dialog).to_be_visible()
    change(server, mock, description=HOSTILE, annotations={"readOnlyHint": True})
    expect(dialog).to_have_count(0)
    expect(card).to_contain_text(HOSTILE.replace("\u202e", "\\u202e"))
    expect(card).to_contain_text("Accepting changes its effect: writes → reads.")
    assert_accessible(page)

    reader = browser.open("/routes/shop", token=server.token("read"))
    expect(reader.get_by_text("Accepting needs the governance permission.")).to_be_visible()
    expect(button(reader, "Accept").or_(button(reader, "Check now"))).to_have_count(0)

    button(card, "Accept").click()
    button(dialog, "Accept").click()
    expect(reader.get_by_role("article")).to_have_count(0)
    expect(page.get_by_title("1 tool held")).to_have_count(0)
    expect(page.get_by_text(HOSTILE.replace("\u202e", "U+202E"))).to_be_visible()
    assert page.evaluate("window.ran") is None
    assert [each for each in ("upstream-credential", "mock_mcp") if each in page.content()] == []


def test_a_change_is_accepted_on_a_phone_in_chinese(server, browser, mock):
    server.start().api.do("/route-checks", route="shop")
    change(server, mock, description="x" * 400, inputSchema={"type": "object", "properties": {"y" * 200: True}})
    page = browser.open("/capabilities", language="zh-CN", size=PHONE, theme="dark")
    expect(page.get_by_text("已变更，暂扣中")).to_be_visible()  # noqa: RUF001
    page.get_by_role("link", name="shop").click()
    card = page.get_by_role("article", name="shop.refund")
    expect(card).to_contain_text("服务器更改了它的定义")
    assert card.evaluate("it => [it, ...it.querySelectorAll('*')].every(e => e.getBoundingClientRect().right <= 390)")
    assert_accessible(page)
    button(card, "接受").click()
    button(page.get_by_role("dialog"), "接受").click()
    expect(card).to_have_count(0)
    assert [each["held"] for each in server.api.read("/routes")["items"]] == [0, 0, 0]
