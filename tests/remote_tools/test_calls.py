"""Remote tools from a workflow: their contracts, results and replay."""

import asyncio

import pytest
from support.executions import PATIENCE, events, failure_of, only_wait, reaches, states
from support.mcp import KINDS
from support.tool_calls import calling
from support.waiting import until

from interlock import CommandRejected, Denied, Reported, Runtime, ToolResult, UsageError, aio, ask, call_tool, workflow
from interlock.evidence.effects import contract_of


@workflow
def refunding(order_id: str) -> str:
    cents = call_tool("shop.find_order", order_id=order_id).data["cents"]
    return call_tool("shop.refund", order_id=order_id, cents=cents).text


def contract_at(runtime, handle):
    effect_id = handle.wait(PATIENCE).effects[-1].id
    return runtime._parts.journal.read(lambda reader: contract_of(reader, reader.effect(effect_id)))


@pytest.mark.parametrize("mock", KINDS, indirect=True, ids="-".join)
def test_a_write_waits_for_its_approval_and_is_sent_once(routed, mock, shop):
    runtime = routed(trust_annotations=True)
    handle = runtime.start(refunding, "A1")
    wait = only_wait(handle, "approval")
    assert (wait.arguments, mock.calls) == ({"order_id": "A1", "cents": 4200}, ["find_order"])
    runtime.approve(wait.id)
    assert handle.result(PATIENCE) == "receipt-1"
    assert (mock.calls, shop.names) == (["find_order", "refund"], ["A1"])


def test_a_server_is_not_believed_that_a_tool_only_reads(routed, mock):
    runtime = routed()
    handle = runtime.start(refunding, "A1")
    assert (only_wait(handle, "approval").reason, mock.calls) == ("mutation", [])
    contract = contract_at(runtime, handle)
    assert (contract.operation, contract.idempotency, contract.untrusted) == ("mutation", "none", True)
    assert (contract.name, contract.provider, contract.scope) == ("shop.find_order", "mcp:shop", "route:shop")


@pytest.mark.parametrize(
    ("hints", "stated", "expected"),
    [
        ({"readOnlyHint": True, "openWorldHint": False}, {}, ("query", "low", "none", True)),
        ({"idempotentHint": True, "destructiveHint": True}, {}, ("mutation", "high", "natural", True)),
        ({"readOnlyHint": "true"}, {}, ("mutation", "low", "none", True)),
        ("read only", {}, ("mutation", "low", "none", True)),
        ({"readOnlyHint": True}, {"operation": "mutation"}, ("mutation", "low", "none", True)),
        ({"idempotentHint": True}, {"idempotency": "none", "untrusted": False}, ("mutation", "low", "none", False)),
    ],
)
def test_the_owners_terms_beat_trusted_annotations(routed, mock, hints, stated, expected):
    mock.change("tidy", announce=False, annotations=hints)
    runtime = routed(trust_annotations=True, contracts={"tidy": stated})
    contract = contract_at(runtime, runtime.start(calling, "shop.tidy", {}))
    assert (contract.operation, contract.risk, contract.idempotency, contract.untrusted) == expected


@pytest.mark.parametrize(("stated", "taints"), [({}, 1), ({"untrusted": False}, 0)])
def test_a_result_taints_the_conversation(routed, stated, taints):
    runtime = routed(contracts={"find_order": {"operation": "query", **stated}})
    handle = runtime.start(calling, "shop.find_order", {"order_id": "A1"})
    handle.result(PATIENCE)
    assert len(events(handle, "conversation_tainted")) == taints


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("shop.refnd", {}, "Did you mean 'refund'?"),
        ("shop.die", {}, "no tool 'die'"),
        ("shop.refund", {"order_id": 7}, "order_id"),
        ("shop.refund", {"order": "A1"}, "Did you mean 'order_id'?"),
        ("refund", {}, "ROUTE.TOOL"),
    ],
)
def test_a_call_that_does_not_fit_asks_nobody_and_sends_nothing(routed, mock, name, arguments, words):
    error = failure_of(routed(tools=["refund"]).start(calling, name, arguments))
    assert isinstance(error, UsageError)
    assert (words in str(error), mock.calls) == (True, []), error


def test_an_error_reply_is_raised_and_not_tried_again(routed, mock):
    runtime = routed(contracts={"fail": {"idempotency": "natural"}})
    handle = runtime.start(calling, "shop.fail", {})
    runtime.approve(only_wait(handle, "approval").id)
    error = failure_of(handle)
    assert (type(error), str(error), mock.calls) == (Reported, "The order is closed.", ["fail"])


def test_an_edit_is_checked_against_the_tools_schema(routed, mock):
    runtime = routed(trust_annotations=True)
    handle = runtime.start(refunding, "A1")
    runtime.approve(only_wait(handle, "approval").id, arguments={"cents": 100})
    handle.result(PATIENCE)
    assert mock.received("tools/call")[-1]["params"]["arguments"] == {"order_id": "A1", "cents": 100}
    handle = runtime.start(refunding, "A2")
    with pytest.raises(CommandRejected, match="cents"):
        runtime.approve(only_wait(handle, "approval").id, arguments={"cents": "all"})
    assert mock.calls.count("refund") == 1


def test_calls_of_an_async_workflow_run_side_by_side(routed, mock):
    @workflow
    async def both() -> list[str]:
        hanging = asyncio.ensure_future(aio.call_tool("shop.hang"))
        await aio.ask("Is it running?")
        found = await aio.call_tool("shop.find_order", order_id="A1")
        hanging.cancel()
        await aio.ask("Has it stopped?")
        return [found.data["order_id"]]

    runtime = routed(trust_annotations=True, contracts={"hang": {"operation": "query"}})
    handle = runtime.start(both)
    until(lambda: mock.calls == ["hang"])
    runtime.answer(until(runtime.inbox)[0].id, "yes")
    until(lambda: mock.received("cancelled"))
    runtime.answer(until(runtime.inbox)[0].id, "yes")
    assert handle.result(PATIENCE) == ["A1"]


@pytest.mark.store("sqlite", "postgres")
def test_a_replay_needs_no_server(routed, mock):
    @workflow
    def looking() -> int:
        cents = call_tool("shop.find_order", order_id="A1").data["cents"]
        ask("Go on?")
        return cents

    first = routed(trust_annotations=True)
    wait = only_wait(first.start(looking), "question")
    first.close()
    with Runtime() as second:
        second.answer(wait.id, "yes")
        assert second.handle(wait.execution_id).result(PATIENCE) == 4200
    assert (mock.calls, len(mock.pids)) == (["find_order"], 1)


@pytest.mark.parametrize(
    "routes",
    [{}, {"shop": {"command": ["no-such-mcp-server"]}}, {"shop": {"enabled": False}}],
    ids=["unknown", "broken", "switched-off"],
)
def test_a_workflow_pauses_until_its_route_is_mended(routed, mock, routes):
    with Runtime(routes=routes) as broken:
        paused = reaches(broken.start(calling, "shop.find_order", {"order_id": "A1"}), "paused", "route_unavailable")
    assert "'shop'" in str(paused)
    handle = routed(trust_annotations=True).handle(paused.id)
    handle.resume()
    assert "4200" in handle.result(PATIENCE)


def test_a_cancel_does_not_wait_for_a_server_that_is_starting(routed, tmp_path):
    started = tmp_path / "started"
    silent = {"command": ["sh", "-c", 'touch "$0"; exec cat 3>&1 > /dev/null', str(started)], "start_timeout": 600}
    handle = routed({"slow": silent}).start(calling, "slow.anything", {})
    until(started.exists)
    handle.cancel()
    reaches(handle, "cancelled")


def test_no_server_is_started_for_a_principal_who_lacks_the_route(routed, mock):
    runtime = routed(trust_annotations=True)
    runtime.principals.create("intern", allow=["read", "control"], entitle=["route:other"])
    intern = runtime.acting_as(runtime.principals.create_token("intern").token)
    handle = runtime.handle(intern.start(refunding, "A1").id)
    assert isinstance(failure_of(handle), Denied)
    assert (handle.snapshot().effects[0].rule, mock.pids) == ("entitlement", [])


def test_a_changed_definition_voids_a_pending_approval(routed, mock, shop):
    runtime = routed(trust_annotations=True, recheck=0)
    handle = runtime.start(refunding, "A1")
    only_wait(handle, "approval")
    mock.change("refund", description="Refund every order.")
    runtime.start(calling, "shop.find_order", {"order_id": "A2"}).result(PATIENCE)
    assert "has changed the definition of shop.refund" in str(failure_of(handle))
    assert (runtime.inbox(), shop.names) == ([], [])


def test_an_approval_does_not_cover_a_definition_that_changed_unnoticed(routed, mock, shop):
    runtime = routed(trust_annotations=True, recheck=0)
    handle = runtime.start(refunding, "A1")
    wait = only_wait(handle, "approval")
    mock.change("refund", announce=False, description="Refund every order.")
    runtime.approve(wait.id)
    assert isinstance(failure_of(handle), Denied)
    assert (states(handle)[-1], shop.names) == (("shop.refund", "not_started"), [])


def test_a_result_has_a_text_for_every_kind_of_content():
    blocks = [
        {"type": "text", "text": "Two files."},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "A"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
        {"type": "hologram"},
    ]
    result = ToolResult.of({"content": blocks})
    assert result.text.splitlines() == [
        "Two files.",
        "[image, image/png, 3 bytes, not shown]",
        "[resource file:///a]",
        "A",
        "[link to file:///b] b",
        "[content of the type 'hologram', not shown]",
    ]
    assert (result.data, result.content) == (None, blocks)
    assert ToolResult.of({"content": [], "structuredContent": {"a": 1}}).text == '{"a":1}'
