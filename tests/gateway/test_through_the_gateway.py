"""Executions whose remote calls go over HTTP to a gateway: questions, progress, control and withdrawn access."""

import contextlib
import socket

import pytest
from support.desktop import Desktop, said
from support.executions import PATIENCE, Latch, events, failure_of, only_wait, reaches, states
from support.gateway import gateway_thread
from support.mcp import KINDS, MockServer
from support.waiting import until

from interlock import Denied, Reported, Runtime, call_tool, workflow
from interlock.gateway import http_link

on_both_stores = pytest.mark.store("sqlite", "postgres")


@workflow
def calling(tool: str, arguments: dict) -> str:
    return call_tool(f"shop.{tool}", **arguments).text


@pytest.fixture
def mock(request, tmp_path, shop):
    with MockServer(tmp_path, shop, *getattr(request, "param", ())) as mock:
        yield mock


@pytest.fixture
def linked(mock):
    """Starts a gateway whose route `shop` has the given terms. Returns it, and a runtime that has no routes."""
    with contextlib.ExitStack() as stack:

        def start(**terms):
            gateway = stack.enter_context(gateway_thread({"shop": mock.route(trust_annotations=True, **terms)}))
            return gateway, stack.enter_context(Runtime(gateway=gateway.url, grace_seconds=0.2))

        yield start


def approved(runtime, tool, **arguments):
    handle = runtime.start(calling, tool, arguments)
    runtime.approve(only_wait(handle, "approval").id)
    return handle


def question_in(runtime):
    return until(lambda: [wait for wait in runtime.inbox() if wait.kind == "question"])[0]


def age_tokens(gateway):
    """All that it has issued so far expire."""
    minter = gateway.service.tokens
    minter.now = lambda before=minter.now: before() + minter.seconds + 1


def clerk_of(runtime):
    runtime.principals.create("clerk", allow=["read", "control"], entitle=["route:shop"])
    return runtime.acting_as(runtime.principals.create_token("clerk").token)


@on_both_stores
def test_an_approval_that_outlasts_any_token_sends_the_edited_call_with_a_new_one(linked, mock, shop):
    gateway, runtime = linked()
    handle = runtime.start(calling, "refund", {"order_id": "A1"})
    wait = only_wait(handle, "approval")
    age_tokens(gateway)
    runtime.approve(wait.id, arguments={"order_id": "B2", "cents": 5})
    assert (handle.result(PATIENCE), shop.names) == ("receipt-1", ["B2"])
    assert events(handle, "late_outcome") == []


@pytest.mark.parametrize("mock", KINDS, indirect=True, ids="-".join)
def test_a_question_is_answered_after_its_token_has_expired(linked, mock, shop):
    gateway, runtime = linked()
    handle = approved(runtime, "ask", order_id="A1")
    question = question_in(runtime)
    assert (question.prompt, shop.names) == ("shop.ask asks: Which colour?", [])
    age_tokens(gateway)
    runtime.answer(question.id, {"colour": "red"})
    assert ('"colour": "red"' in handle.result(PATIENCE), shop.names) == (True, ["A1"])


def test_progress_reaches_watchers(linked):
    _, runtime = linked()
    shown = []
    runtime._parts.worker.stream = lambda effect, text: shown.append(text)
    assert runtime.start(calling, "progress", {"steps": 2}).result(PATIENCE) == "done"
    assert shown == ["1/2 step 1\n", "2/2 step 2\n"]


def test_access_that_is_withdrawn_during_an_approval_sends_nothing(linked, mock):
    _, runtime = linked()
    handle = runtime.handle(clerk_of(runtime).start(calling, "refund", {"order_id": "A1"}).id)
    wait = only_wait(handle, "approval")
    runtime.principals.change("clerk", withdraw=["route:shop"])
    runtime.approve(wait.id)
    error = failure_of(handle)
    assert (type(error), "route:shop" in str(error), mock.calls) == (Denied, True, [])


def test_access_that_is_withdrawn_during_a_question_lets_no_answer_through(linked, mock, shop):
    _, runtime = linked()
    handle = runtime.handle(clerk_of(runtime).start(calling, "ask", {"order_id": "A1"}).id)
    runtime.approve(only_wait(handle, "approval").id)
    question = question_in(runtime)
    runtime.principals.change("clerk", withdraw=["route:shop"])
    runtime.answer(question.id, {"colour": "red"})
    [wait] = until(lambda: [wait for wait in runtime.inbox() if wait.kind == "reconciliation"])
    assert ("not entitled" in wait.error, shop.names) == (True, [])


@on_both_stores
def test_a_cancel_reaches_the_server_and_leaves_the_write_unknown(linked, mock):
    gateway, runtime = linked()
    handle = approved(runtime, "hang")
    until(lambda: mock.calls)
    handle.cancel()
    until(lambda: mock.received("cancelled"))
    reaches(handle, "cancelled")
    assert states(handle) == [("shop.hang", "unknown")]
    until(lambda: not gateway.service.carried)


@on_both_stores
def test_a_reply_after_a_cancel_is_evidence_and_revives_nothing(linked, mock, shop):
    shop.after_write = latch = Latch()
    gateway, runtime = linked()
    handle = approved(runtime, "refund", order_id="A1")
    latch.reached()
    handle.cancel()
    reaches(handle, "cancelled")
    until(lambda: mock.received("notifications/cancelled") and not gateway.service.carried)
    latch.open()
    assert "receipt-1" in str(until(lambda: runtime.inbox()[0].late_result))
    assert (handle.snapshot().status, states(handle), shop.names) == ("cancelled", [("shop.refund", "unknown")], ["A1"])


@pytest.mark.parametrize("expired", [False, True])
def test_the_refusal_of_a_request_that_was_delivered_twice_is_no_proof(linked, shop, monkeypatch, expired):
    gateway, runtime = linked()
    post = http_link.HttpLink._post

    async def post_twice(link, http, path, *rest):
        if path.endswith("/call"):  # As a proxy does that loses the first reply and tries again.
            await post(link, http, path, *rest)
            if expired:
                age_tokens(gateway)
        return await post(link, http, path, *rest)

    monkeypatch.setattr(http_link.HttpLink, "_post", post_twice)
    handle = approved(runtime, "refund", order_id="A1")
    until(lambda: states(handle) == [("shop.refund", "unknown")])
    assert shop.names == ["A1"]


def test_a_pause_lets_the_call_finish_and_sends_no_other(linked, mock, shop):
    @workflow
    def twice() -> list[str]:
        return [call_tool("shop.refund", order_id=each).text for each in ("A1", "B2")]

    shop.before_write = latch = Latch()
    _, runtime = linked()
    handle = runtime.start(twice)
    runtime.approve(only_wait(handle, "approval").id, scope="conversation")
    latch.reached()
    handle.pause()
    latch.open()
    reaches(handle, "paused")
    assert (states(handle)[0], shop.names) == (("shop.refund", "succeeded"), ["A1"])
    handle.resume()
    assert handle.result(PATIENCE) == ["receipt-1", "receipt-2"]


def test_a_worker_that_stops_during_a_write_does_not_send_it_again(linked, mock, shop):
    shop.before_write = latch = Latch()
    gateway, first = linked()
    execution_id = approved(first, "refund", order_id="A1").id
    latch.reached()
    first.close()
    latch.open()
    with Runtime(gateway=gateway.url) as second:
        [wait] = until(second.inbox)
        assert (wait.kind, wait.execution_id) == ("reconciliation", execution_id)
        until(lambda: shop.names)
        until(lambda: second.inbox()[0].doubt.returned_late)
    assert (shop.names, mock.calls) == (["A1"], ["refund"])


def test_a_question_is_closed_with_the_reason_when_the_gateway_stops(linked, shop):
    gateway, runtime = linked()
    handle = approved(runtime, "ask", order_id="A1")
    question_in(runtime)
    gateway.service.drain(0)
    until(lambda: [wait.kind for wait in runtime.inbox()] == ["reconciliation"])
    assert "The gateway was stopped" in handle.snapshot().effects[0].error
    assert shop.names == []


def test_an_error_reply_is_no_unknown_and_each_call_that_left_is_in_the_ledger(linked):
    _, runtime = linked()
    assert type(failure_of(approved(runtime, "fail"))) is Reported
    failure_of(runtime.start(calling, "find_order", {"order_id": 7}))
    only_wait(approved(runtime, "die"), "reconciliation")
    assert {row.group["tool"]: row.calls for row in runtime.evidence.usage("tool").rows} == {"fail": 1, "die": 1}
    assert runtime.evidence.usage().total.calls == 0


@pytest.mark.parametrize("there", ["nothing", "another server"])
def test_a_workflow_pauses_until_its_gateway_is_there(mock, there, monkeypatch):
    monkeypatch.setattr(http_link, "_RESTART_SECONDS", 0.1)
    with socket.socket() as unlistening, MockServer(mock.folder, None, "http") as other:
        unlistening.bind(("127.0.0.1", 0))
        port = unlistening.getsockname()[1]
        url = f"http://127.0.0.1:{port}" if there == "nothing" else other.url.removesuffix("/mcp")
        with Runtime(gateway=url, routes={"shop": mock.route()}) as runtime:
            paused = reaches(runtime.start(calling, "find_order", {"order_id": "A1"}), "paused", "route_unavailable")
    assert (url in str(paused), "`gateway` setting" in str(paused), mock.pids) == (True, True, [])
    with (
        gateway_thread({"shop": mock.route(trust_annotations=True)}) as gateway,
        Runtime(gateway=gateway.url) as runtime,
    ):
        (handle := runtime.handle(paused.id)).resume()
        assert "4200" in handle.result(PATIENCE)


def test_a_workflow_pauses_until_its_workers_login_is_mended(linked, mock):
    gateway, first = linked()
    first.close()
    with Runtime(gateway=gateway.url, gateway_token="ilk_" + "0" * 40) as runtime:
        paused = reaches(runtime.start(calling, "find_order", {"order_id": "A1"}), "paused", "route_unavailable")
    assert ("gateway_token" in str(paused), mock.pids) == (True, [])


def test_an_mcp_client_reaches_tools_resources_and_notices_through_the_gateway(processes, mock, shop):
    with (
        gateway_thread({"shop": mock.route(trust_annotations=True)}) as gateway,
        Runtime(worker=False) as owner,
        Desktop(processes, "--name", "shop", asks=True, INTERLOCK_GATEWAY=gateway.url) as client,
    ):
        assert "refund" in [tool["name"] for tool in client.reply(client.request("tools/list"))["tools"]]
        assert "30 days" in str(client.reply(client.request("resources/read", uri="mock://terms")))
        assert said(client.call("progress")) == "done"
        asking = client.begin("ask", order_id="A1")
        owner.approve(until(owner.inbox)[0].id)
        client.send(
            id=client.told("elicitation/create")["id"], result={"action": "accept", "content": {"colour": "red"}}
        )
        until(lambda: shop.names == ["A1"])
        client.reply(asking)
        until(lambda: any(each.endless for each in tuple(gateway.service.carried.values())))
        mock.announce("notifications/resources/list_changed")
        client.told("notifications/resources/list_changed")
