"""The screen of triggers, and the page of an answer link."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, assert_accessible
from support.receivers import WEBHOOK_SECRET, Receiver
from support.waiting import until

APP = """
    from support import shop
    from interlock import Secret, ask, capability, workflow
    from interlock.triggers import Schedule, Webhook

    @capability(risk="high")
    def refund(name: str) -> str:
        return shop.pay("SHOP", name)

    @workflow
    def refunding(name: str) -> str:
        return refund(name) + ask("Which colour?", options=["red", "blue"])

    Schedule("leap-day", refunding, cron="0 2 29 2 *", zone="Asia/Shanghai", arguments={"name": "all"})
    Webhook("orders", refunding, secret=Secret("HOOK"))
"""


@pytest.fixture
def receiver(server, shop):
    with Receiver() as receiver:
        server.cli.write("app.py", APP.replace("SHOP", shop.url))
        notify = {"approvers": {"service": "webhook", "url": receiver.url, "secret": "HOOK"}}
        server.start("app.py", HOOK=WEBHOOK_SECRET, INTERLOCK_NOTIFY=json.dumps(notify))
        yield receiver


def link_of(receiver, number):
    until(lambda: len(receiver.received) > number)
    return receiver.received[number]["data"]["link"]


def test_a_link_is_answered_on_a_phone_with_no_sign_in_and_opening_it_answers_nothing(server, browser, receiver, shop):
    started = server.api.post("/executions", json={"program": "refunding", "arguments": {"name": "<b>kettle"}}).json()
    page = browser.open(link_of(receiver, 0), token=None, size=PHONE)
    expect(page.get_by_text("<b>kettle")).to_be_visible()
    assert_accessible(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.reload()
    expect(approve := page.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    assert shop.names == []
    approve.click()
    expect(page.get_by_text("link:approvers")).to_be_visible()
    expect(approve).to_have_count(0)

    page.goto(link_of(receiver, 1))
    page.get_by_role("radio", name="blue").check()
    page.get_by_role("button", name="Submit").click()
    until(lambda: server.api.get(f"/executions/{started['id']}").json()["result"] == "receipt-1blue")
    assert "ila_" not in page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")


def test_a_broken_link_says_so_and_signs_nobody_out(server, browser, receiver):
    server.api.post("/executions", json={"program": "refunding", "arguments": {"name": "a"}})
    page = browser.open(link_of(receiver, 0)[:-1])
    expect(page.get_by_role("alert")).to_contain_text("expired, or is not whole")
    page.get_by_role("link", name="Open in the console").click()
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()


def test_triggers_are_listed_and_paused_by_whoever_governs(server, browser, receiver):
    page = browser.open("/triggers")
    expect(page.get_by_text("0 2 29 2 * (Asia/Shanghai)")).to_be_visible()
    expect(page.get_by_role("list", name="Notifications")).to_contain_text("approvers")
    page.get_by_role("button", name="Pause leap-day").click()
    expect(page.get_by_role("button", name="Resume leap-day")).to_be_visible()
    assert [each["paused"] for each in server.cli.json("triggers")] == ["requested", None]
    assert_accessible(page)

    reader = browser.open("/triggers", token=server.token("read"), language="zh-CN", size=PHONE)
    expect(reader.get_by_text("已暂停")).to_be_visible()
    expect(reader.get_by_role("button", name="恢复")).to_have_count(0)
    server.cli.run("triggers", "resume", "leap-day")
    expect(reader.get_by_text("已暂停")).to_have_count(0)
