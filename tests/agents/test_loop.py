import json
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import jsonschema
import pytest
from pydantic import Field
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from support.models import Call, Queued, Scripted, Strict, call, prompts, results, thinking
from support.shop import pay

from interlock import Agent, NotPerformed, Reported, capability
from interlock.testing import TemporaryRuntime


def test_an_agent_calls_tools_and_answers(runtime, shop, find_order, refund):
    model = Scripted(["Looking.", call("find_order", order_id="A1")], call("refund", order_id="A1"), ["Re", "funded."])
    agent = Agent("support", model=model, instructions="Help.", capabilities=[find_order, refund])
    conversation, chunks = runtime.conversation(), []
    with conversation.watch(chunks.append):
        handle = conversation.send(agent, "Refund A1")
        [wait] = handle.wait().waits
        assert (wait.kind, wait.arguments, shop.names) == ("approval", {"order_id": "A1"}, [])
        runtime.approve(wait.id)
        assert handle.result(30) == "Refunded."
    assert shop.names == ["A1"]
    assert [chunk.text for chunk in chunks] == ["Looking.", "Re", "funded."]
    assert results(model.requests[-1]) == ['{"id":"A1","cents":500}', "receipt-1"]
    assert len(model.requests) == 3
    assert {info.instructions for info in model.offered} == {"Help."}
    assert [effect.name for effect in handle.snapshot().effects] == ["model", "find_order", "model", "refund", "model"]


def test_one_turns_approvals_open_together_and_each_runs_alone(runtime, shop, refund):
    model = Scripted([call("refund", order_id=name) for name in "abc"], "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund all")
    waits = {wait.arguments["order_id"]: wait.id for wait in handle.wait().waits}
    assert list(waits) == ["a", "b", "c"]
    runtime.approve(waits["c"])
    assert len(handle.wait().waits) == 2
    assert shop.names == ["c"]
    runtime.reject(waits["b"], "Too old.")
    runtime.approve(waits["a"])
    assert handle.result(30) == "Done."
    first, second, third = results(model.requests[-1])
    assert (first, third) == ("receipt-2", "receipt-1")
    assert "refused" in second and "Too old." in second


def test_queries_of_one_reply_run_side_by_side(runtime):
    both = threading.Barrier(2, timeout=30)

    @capability(operation="query")
    def meet(who: str) -> str:
        both.wait()
        return who

    model = Scripted([call("meet", who="a"), call("meet", who="b")], "Met.")
    assert runtime.start(Agent("host", model=model, capabilities=[meet]), "Meet").result(60) == "Met."
    assert results(model.requests[-1]) == ["a", "b"]


def test_a_tool_is_described_by_its_signature_and_gets_typed_arguments(runtime):
    @dataclass
    class Line:
        price: Decimal

    @capability(operation="query", name="cart.total")
    async def total(lines: list[Line], day: date, note: Annotated[str, Field(description="Shown.")] = "") -> Decimal:
        """Adds lines up.

        Prices are in euros.
        """
        return sum(line.price for line in lines) + day.day

    model = Scripted(call("cart_total", lines=[{"price": "1.10"}, {"price": "2.20"}], day="2026-12-03"), "Done.")
    runtime.start(Agent("shop", model=model, capabilities=[total]), "Add").result(30)
    [tool] = model.offered[0].function_tools
    schema = tool.parameters_json_schema
    assert tool.description == "Adds lines up.\n\nPrices are in euros."
    assert (schema["required"], schema["properties"]["note"]["description"]) == (["lines", "day"], "Shown.")
    assert schema["properties"]["lines"]["items"] == {"$ref": "#/$defs/Line"} and "Line" in schema["$defs"]
    assert results(model.requests[-1]) == ["6.30"]


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (call("refund", order_id=7), "order_id"),
        (call("refund"), "missing a required argument"),
        (call("refund", order="A1"), "Did you mean 'order_id'"),
        (Call("refund", '{"order_id": "A'), "one JSON object"),
        (Call("refund", '["A1"]'), "one JSON object"),
        (Call("refund", '{"order_id": "\\ud800"}'), "one JSON object"),
        (Call("refund", '{"order_id": ' + "[" * 300 + "]" * 300 + "}"), "order_id"),
        (Call("refund", '{"order_id": ' + "[" * 100_000), "one JSON object"),
        (call("refnd", order_id="A1"), "Did you mean 'refund'"),
        (call("rm -rf é"), "The tools are: refund"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_call_that_cannot_be_made_is_recorded_and_the_model_is_told(runtime, shop, refund, mistake, told):
    model = Scripted(mistake, "Sorry.")
    handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund")
    assert handle.wait(30).result == "Sorry."
    [result] = results(model.requests[-1])
    assert "not started" in result and told in result
    recorded = handle.snapshot().effects[1]
    assert (recorded.reason, recorded.dispatches, shop.names) == ("invalid_arguments", 0, [])


def test_each_way_in_which_a_call_fails_is_told_truthfully(runtime):
    @capability(operation="query")
    def read() -> str:
        raise KeyError("no such row")

    @capability
    def declined() -> None:
        raise NotPerformed("The card was declined.")

    @capability
    def remote() -> None:
        raise Reported("Disk full.")

    @capability(operation="query", audience="app")
    def button() -> None:
        raise AssertionError("An agent may not call this.")

    model = Scripted([call("read"), call("declined"), call("remote"), call("button")], "Hm.")
    handle = runtime.start(Agent("support", model=model, capabilities=[read, declined, remote, button]), "Go")
    for wait in handle.wait(30).waits:
        runtime.approve(wait.id)
    handle.result(30)
    read, declined, remote, button = results(model.requests[-1])
    assert "changed nothing" in read and "no such row" in read
    assert "changed nothing" in declined and "card was declined" in declined
    assert "does not prove that nothing changed" in remote and "Disk full." in remote
    assert "refused" in button and "'audience'" in button
    assert [tool.name for tool in model.offered[0].function_tools] == ["read", "declined", "remote"]


def test_an_expired_approval_is_neither_done_nor_refused_and_can_be_asked_again(shop):
    @capability(approval_timeout=60)
    def refund() -> str:
        return pay(shop.url, "A1")

    model = Scripted(call("refund"), call("refund"), "Done.")
    with TemporaryRuntime() as runtime:
        handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund")
        runtime.advance(61)
        [told] = results(model.requests[-1])
        assert "not started" in told and "refused" not in told and shop.names == []
        assert runtime.finish(handle, lambda wait: runtime.approve(wait.id)) == "Done."
    assert shop.names == ["A1"]


def test_a_call_id_that_is_used_twice_does_not_poison_the_history(runtime, find_order):
    twice = [Call("find_order", f'{{"order_id": "{name}"}}', "same") for name in "ab"]
    model = Scripted(twice, twice[0], "Done.")
    assert runtime.start(Agent("support", model=model, capabilities=[find_order]), "Go").result(30) == "Done."
    assert [json.loads(result)["id"] for result in results(model.requests[-1])] == ["a", "b", "a"]


@pytest.mark.parametrize("odd", ["", thinking("Hm."), "a lone \ud800 surrogate", "nul \0"], ids=ascii)
def test_an_odd_reply_does_not_poison_the_history(runtime, odd):
    agent, conversation = Agent("support", model=Queued(odd, "Fine.")), runtime.conversation()
    conversation.send(agent, "Hello").result(30)
    assert conversation.send(agent, "Hello?").result(30) == "Fine."


def test_a_model_that_cannot_stream_works_and_its_length_limit_is_respected(runtime):
    @capability(operation="query")
    def search(text: str = "everything") -> str:
        raise AssertionError("The model had not finished writing this call.")

    def respond(messages, info):
        part = TextPart(results(messages)[0]) if results(messages) else ToolCallPart("search", "")
        return ModelResponse([part], finish_reason="length")

    conversation, chunks = runtime.conversation(), []
    with conversation.watch(chunks.append):
        told = conversation.send(Agent("a", model=FunctionModel(respond), capabilities=[search]), "Go").result(30)
    assert "not started" in told and "length limit" in told
    assert [chunk.text for chunk in chunks] == [told]
    assert conversation.messages()[-1].state == "truncated"


def test_a_reply_that_the_provider_filters_is_recorded_as_an_error_and_its_call_is_not_made(runtime, find_order):
    def respond(messages, info):
        return ModelResponse([ToolCallPart("find_order", {"order_id": "A1"})], finish_reason="content_filter")

    conversation = runtime.conversation()
    handle = conversation.send(Agent("a", model=FunctionModel(respond), capabilities=[find_order]), "Go")
    state, reply = handle.wait(30), conversation.messages()[-1]
    assert (state.reason, [each.name for each in state.effects]) == ("model_error", ["model"])
    assert reply.state == "failed" and "refused to reply" in reply.error


def test_a_fallback_model_is_tried_within_one_dispatch(runtime):
    def down(messages):
        raise ModelHTTPError(503, "first")

    handle = runtime.start(Agent("a", model=FallbackModel(Strict(down), Scripted("Second."))), "Go")
    assert (handle.result(30), handle.snapshot().effects[0].dispatches) == ("Second.", 1)
    assert (
        runtime.start(Agent("b", model=FallbackModel(Strict(down), Strict(down)), retries=0), "Go").wait(30).reason
        == "model_error"
    )


def test_at_the_iteration_limit_it_fails_and_keeps_its_text_and_effects(runtime, find_order):
    model = Scripted(["Once more.", call("find_order", order_id="A1")])
    conversation = runtime.conversation()
    state = conversation.send(Agent("support", model=model, capabilities=[find_order]), "Go").wait(120)
    assert (state.status, state.reason, len(model.requests)) == ("failed", "iteration_limit", 100)
    assert [effect.state for effect in state.effects] == ["succeeded"] * 200
    assert [message.text for message in conversation.messages()].count("Once more.") == 100
    assert conversation.send(Agent("support", model=Scripted("Stopping.")), "Stop").result(30) == "Stopping."


@dataclass
class Node:
    name: str
    below: "list[Node]"


@pytest.mark.parametrize(
    ("output", "arguments", "expected"),
    [
        (Node, {"name": "a", "below": [{"name": "b", "below": []}]}, Node("a", [Node("b", [])])),
        (list[Node], {"value": [{"name": "a", "below": []}]}, [Node("a", [])]),
        (dict[str, date], {"value": {"due": "2026-12-01"}}, {"due": date(2026, 12, 1)}),
        (int | None, {"value": None}, None),
        (bool, {"value": False}, False),
    ],
)
def test_typed_output(runtime, output, arguments, expected):
    model = Scripted(call("final_result", **arguments))
    assert runtime.start(Agent("typed", model=model, output=output), "Go").result(30) == expected
    [tool] = model.offered[0].output_tools
    jsonschema.validate(arguments, tool.parameters_json_schema)
    assert tool.parameters_json_schema["type"] == "object" and not model.offered[0].allow_text_output


def test_the_model_is_corrected_until_its_output_fits(runtime, find_order):
    early = [call("find_order", order_id="A1"), call("final_result", value=1)]
    model = Scripted("Five.", early, call("final_result", value="five"), call("final_result", value=5))
    assert runtime.start(Agent("typed", model=model, output=int, capabilities=[find_order]), "Go").result(30) == 5
    _, too_early, ill_typed = results(model.requests[-1])
    assert "alone" in too_early and "integer" in ill_typed
    assert prompts(model.requests[-1]) == ["Go", "Give your answer by calling final_result."]


def test_three_bad_outputs_fail_the_turn_and_a_retry_asks_again(runtime):
    model = Queued("One.", "Two.", "Three.", call("final_result", value=4))
    failed = runtime.start(Agent("typed", model=model, output=int), "Go")
    assert (failed.wait(30).reason, len(model.requests)) == ("invalid_output", 3)
    again = runtime.handle(failed.retry().execution_id)
    again.resume()
    assert again.result(30) == 4


def test_a_watcher_that_raises_does_not_fail_the_reply(runtime, caplog):
    conversation = runtime.conversation()
    with conversation.watch(lambda chunk: 1 / 0):
        assert conversation.send(Agent("a", model=Scripted("Fine.")), "Go").result(30) == "Fine."
    assert "ZeroDivisionError" in caplog.text
