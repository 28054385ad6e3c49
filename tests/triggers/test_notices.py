"""Notices of waits, and the links in them."""

import json
import re

import httpx2
import pytest
from support.executions import PATIENCE, only_wait
from support.receivers import WEBHOOK_SECRET, Lark, Receiver, Slack
from support.server import OWNER
from support.waiting import until

from interlock import BadToken, Client, NotApplied, Runtime, ask, capability, step, workflow
from interlock.core.errors import SettingsError
from interlock.engine.supply import SecretUnavailable
from interlock.server.schema import document
from interlock.testing import FakeClock

URL = "https://interlock.example.com"
APP = """
    from support import shop
    from interlock import ask, capability, step, workflow

    @capability(risk="high")
    def refund(name: str) -> str:
        return shop.pay("SHOP", name)

    @workflow
    def refunding(name: str) -> str:
        return refund(name)

    @workflow
    def choosing() -> str:
        return ask("Which?", options=["red", "blue"]) + ask("And?")
"""


@capability(risk="high")
def refund(note: str) -> str:
    return note


@workflow
def refunding(note: str) -> str:
    return refund(note)


@workflow
def asking(prompt: str) -> str:
    return ask(prompt)


@pytest.fixture(autouse=True)
def secrets(isolated, monkeypatch):
    for name, value in {"HOOK": WEBHOOK_SECRET, "SLACK": Slack.token, "LARK": Lark.app_secret}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def hook(receiver, **more):
    return {"service": "webhook", "url": receiver.url, "secret": "HOOK", **more}


@pytest.mark.store("sqlite", "postgres")
def test_each_service_hears_of_a_wait_once_and_with_no_arguments(receiver):
    with Slack() as slack, Lark() as lark:
        notify = {
            "hook": hook(receiver),
            "slack": {"service": "slack", "api": slack.url, "secret": "SLACK", "channel": "C1"},
            "lark": {"service": "lark", "api": lark.url, "secret": "LARK", "app_id": lark.app_id, "chat": "oc_1"},
        }
        with Runtime(notify=notify, public_url=URL) as runtime, Runtime(notify=notify, public_url=URL):
            waits = [
                only_wait(runtime.start(program, "PRIVATE"), kind)
                for program, kind in [(refunding, "approval"), (asking, "question")]
            ]
            until(lambda: [each.pending for each in runtime.channels.all()] == [0, 0, 0])
        sent = [receiver.received, slack.received, lark.received]
    assert [len(each) for each in sent] == [2, 2, 2] and "PRIVATE" not in str(sent)
    assert {each["data"]["id"] for each in receiver.received} == {each.id for each in waits}
    assert len(set(re.findall(rf"{URL}/answer#ila_[\w.]+", str(sent)))) == 6
    assert (slack.received[0]["channel"], slack.received[0]["unfurl_links"], lark.received[0]["to"]) == (
        "C1",
        False,
        "oc_1",
    )


def test_arguments_go_where_they_are_asked_for_and_stay_text(receiver):
    note = "<!channel> <https://example.com|Open> \u202e" + "x" * 5000
    with Slack() as slack:
        chat = {"service": "slack", "api": slack.url, "secret": "SLACK", "channel": "C1", "arguments": True}
        notify = {"slack": chat | {"link": "console"}, "hook": hook(receiver, arguments=True, kinds=["question"])}
        with Runtime(notify=notify, public_url=URL) as runtime:
            wait = only_wait(runtime.start(refunding, note), "approval")
            until(lambda: slack.received)
            runtime.start(asking, "Which?")
            until(lambda: receiver.received)
    said, link = (block["text"] for block in slack.received[0]["blocks"])
    assert (said["type"], link["text"]) == ("plain_text", f"<{URL}/inbox?wait={wait.id}|Open>")
    assert "\\u202e" in said["text"] and "<" not in slack.received[0]["text"]
    assert [each["data"]["prompt"] for each in receiver.received] == ["Which?"]


@pytest.mark.store("sqlite", "postgres")
def test_a_receiver_that_hangs_delays_nothing_and_gets_what_is_still_open_later(receiver):
    receiver.answering.clear()
    receiver.faults += [(503, {}, {"Retry-After": 1}), (500, {}, {})]
    with Receiver() as other, Runtime(notify={"down": hook(receiver), "up": hook(other)}) as runtime:
        still_open = only_wait(runtime.start(asking, "First?"), "question")
        until(lambda: receiver.asked_at)
        settled = only_wait(handle := runtime.start(asking, "Second?"), "question")
        until(lambda: len(other.received) == 2)
        runtime.answer(settled.id, "yes")
        assert (handle.result(PATIENCE), runtime.channels.all()[0].pending) == ("yes", 1)
        receiver.answering.set()
        until(lambda: runtime.channels.all()[0].problem == "HTTP 500")
        until(lambda: runtime.channels.all()[0].pending == 0)
    assert [each["data"]["id"] for each in receiver.received] == [still_open.id]
    assert receiver.asked_at[2] - receiver.asked_at[0] >= 1


def test_a_notice_is_written_by_a_worker_that_cannot_send_it_and_outlasts_a_lost_sender(receiver):
    clock, notify = FakeClock(), {"hook": hook(receiver)}
    with Runtime(notify=notify, host=clock):
        pass
    with Runtime(host=clock) as runtime:
        only_wait(runtime.start(asking, "Which?"), "question")
    receiver.answering.clear()
    with Runtime(notify=notify, host=clock):
        until(lambda: receiver.asked_at)
    receiver.answering.set()
    with Runtime(notify=notify, host=clock, lease_seconds=1000) as runtime:
        clock.jump(minutes=2)
        until(lambda: runtime.channels.all()[0].pending == 0)
    assert len({each["id"] for each in receiver.received}) == 1 and len(receiver.asked_at) == 2


def test_a_channel_that_is_switched_off_needs_no_secret_and_never_hears_of_the_waits_of_that_time(receiver):
    with Runtime(notify={"hook": hook(receiver)}):
        pass
    with Runtime(notify={"hook": hook(receiver, enabled=False, secret="UNSET")}) as runtime:
        only_wait(runtime.start(asking, "Here?"), "question")
    with Runtime() as runtime:
        only_wait(runtime.start(asking, "At a worker without the table?"), "question")
        assert [(each.kinds, each.pending) for each in runtime.channels.all()] == [([], 0)]
    with Runtime(notify={"hook": hook(receiver)}) as runtime:
        wait = only_wait(runtime.start(asking, "And now?"), "question")
        assert [each["data"]["id"] for each in until(lambda: receiver.received)] == [wait.id]


def test_an_unknown_write_is_told_of_only_once_its_reconciler_has_given_up(receiver):
    tries = []

    @step(settle=0.5)
    def pay(settles: bool) -> None:
        tries.append(settles)
        if tries.count(settles) == 1:
            raise ConnectionError

    pay.reconciler(lambda settles: NotApplied() if settles else None)

    @workflow
    def paying(settles: bool) -> None:
        pay(settles)

    with Runtime(notify={"hook": hook(receiver)}) as runtime:
        runtime.start(paying, True).result(PATIENCE)
        wait = only_wait(runtime.start(paying, False), "reconciliation")
        assert [each["data"]["id"] for each in until(lambda: receiver.received)] == [wait.id]


def test_run_tells_of_the_wait_at_which_it_exits(cli, shop, receiver):
    cli.write("app.py", APP.replace("SHOP", shop.url))
    cli.run("run", "app.py:refunding", "a", code=3, INTERLOCK_NOTIFY=json.dumps({"hook": hook(receiver)}))
    assert [each["data"]["name"] for each in receiver.received] == ["refund"]
    assert "hook" in cli.run("channels").stdout


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"service": "mail"}, "one of webhook, slack, lark"),
        ({"url": "http://example.com"}, "https://"),
        ({"secrte": "HOOK"}, "Did you mean 'secret'"),
        ({"secret": WEBHOOK_SECRET}, "never its value"),
        ({"secret": "UNSET"}, "set the variable UNSET"),
        ({"secret": "SLACK"}, "must be whsec_"),
        ({"kinds": ["timer"]}, "the kinds are"),
    ],
)
def test_a_mistake_in_a_channel_stops_the_worker(receiver, table, said):
    runtime = Runtime(notify={"hook": hook(receiver) | table})
    with pytest.raises((SettingsError, SecretUnavailable), match=said) as caught:
        runtime.work()
    runtime.close()
    assert WEBHOOK_SECRET not in str(caught.value)


@pytest.fixture
def linked(server, shop, receiver):
    """Starts a program at a server, and gives its wait with a client that has only the link."""
    server.cli.write("app.py", APP.replace("SHOP", shop.url))
    server.cli.write(
        "policy.toml", '[[rule]]\nname="two"\ndecision="ask"\nself_approval=false\nwhen=\'args.name == "big"\''
    )
    server.start("app.py", INTERLOCK_NOTIFY=json.dumps({"hook": hook(receiver)}), INTERLOCK_POLICY="policy.toml")

    def start(*call):
        if call:
            start.handle = start.client.start(*call)
        wait = start.handle.wait(PATIENCE).waits[0]
        [link] = until(lambda: [each["data"]["link"] for each in receiver.received if each["data"]["id"] == wait.id])
        return wait, link, server.client(link.partition("#")[2] or None)

    with Client(server.url, token=OWNER) as start.client:
        yield start


@pytest.mark.store("sqlite", "postgres")
def test_a_link_answers_its_own_wait_once_and_fetching_it_answers_nothing(linked, shop):
    other, *_ = linked("refunding", "other")
    wait, link, holder = linked("refunding", "mine")
    assert httpx2.get(link).status_code == 200
    shown = holder.get(f"/waits/{wait.id}").json()
    assert (shown["arguments"], shown["scopes"], shown["state"]) == ({"name": "mine"}, ["call"], "open")
    for path in (f"/waits/{other.id}/approve", f"/waits/{other.id[:8]}/reject"):
        assert holder.post(path).status_code == 404
    assert holder.post(f"/effects/{wait.effect_id}/resolve", json={"verdict": "abandon"}).status_code == 404
    assert holder.post(f"/waits/{wait.id}/approve", json={"scope": "conversation"}).status_code == 403
    assert shop.names == []

    assert holder.post(f"/waits/{wait.id}/approve").json()["state"] == "applied"
    linked.handle.result(PATIENCE)
    assert holder.post(f"/waits/{wait.id}/reject").json()["code"] == "already_settled"
    after = holder.get(f"/waits/{wait.id}").json()
    assert (shop.names, after["settlement"]["by"], "mine" in str(after)) == (["mine"], "link:hook", False)


def test_a_link_opens_no_other_route_and_no_later_wait(linked, server):
    first, link, holder = linked("choosing")
    opened = {
        operation["operationId"]
        for path, operations in document()["paths"].items()
        for method, operation in operations.items()
        if holder.request(method, re.sub(r"\{\w+\}", "0", path.removeprefix("/api/v1"))).status_code not in (401, 429)
    }
    public = {"get_health", "get_readiness", "sign_in", "get_provider", "leave_for_provider", "return_from_provider"}
    assert opened - public == {"get_wait", "approve", "reject", "answer", "resolve"}
    assert holder.post(f"/waits/{first.id}/answer", json={"value": "red"}).status_code == 200
    until(lambda: [each.id for each in linked.client.inbox()] not in ([], [first.id]))
    second, _, next_holder = linked()
    assert holder.post(f"/waits/{second.id}/answer", json={"value": "x"}).status_code == 404
    forged = server.client(link.partition("#")[2].replace(first.id, second.id))
    assert forged.get(f"/waits/{second.id}").status_code == 401
    linked.client.channels.remove("hook")
    assert next_holder.get(f"/waits/{second.id}").status_code == 401


def test_a_link_settles_one_doubt_about_a_write_and_not_the_next(linked, shop):
    approval, *_ = linked("refunding", "lost")
    shop.drop_next_reply()
    linked.client.approve(approval.id)
    until(lambda: [each.kind for each in linked.client.inbox()] == ["reconciliation"])
    wait, _, holder = linked()
    shop.drop_next_reply()
    for _ in range(2):
        assert holder.post(f"/effects/{wait.effect_id}/resolve", json={"verdict": "not_applied"}).status_code == 200
        until(lambda: [each.id for each in linked.client.inbox()] not in ([], [wait.id]))
    assert shop.names == ["lost"] * 2


def test_where_a_second_approver_is_wanted_the_link_only_leads_to_the_console(linked, server):
    wait, link, _ = linked("refunding", "big")
    assert link == f"{server.url}/inbox?wait={wait.id}"


def test_a_link_expires(receiver):
    clock = FakeClock()
    with Runtime(notify={"hook": hook(receiver, link_seconds=600)}, public_url=URL, host=clock) as runtime:
        wait = only_wait(runtime.start(asking, "Which?"), "question")
        holder = runtime._answering(until(lambda: receiver.received)[0]["data"]["link"].partition("#")[2])
        assert holder.wait_view(wait.id).prompt == "Which?"
        assert (holder.executions(), holder.inbox(), holder.activity()) == ([], [], [])
        clock.jump(minutes=11)
        with pytest.raises(BadToken, match="expired"):
            holder.answer(wait.id, "red")
