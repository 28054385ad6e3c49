"""Middleware that decides, retries, summarizes or redacts."""

import asyncio

import pytest
from integrations.kits import Script, call
from integrations.kits.langchain import Model
from integrations.langchain.building import READS, REFUND, agent_of, approving
from langchain.agents import middleware as stock
from langchain_core.decisions import BaseDecisionModel
from langchain_core.decisions.types import ClassifierResponse
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from support.executions import PATIENCE, only_wait, states

from interlock.integrations.langchain import protect
from interlock.testing import TemporaryRuntime

pytestmark = pytest.mark.filterwarnings("error::interlock.integrations.program.UnprotectedWarning")


@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_a_routing_decision_is_made_once(runtime, refund):
    class Fickle(BaseDecisionModel):
        _provider = "scripted"

        def _classify(self, state, questions):
            answer = {"type": "choice", "choice": routes.pop(), "probabilities": {}, "confidence": 1}
            usage = {"input_tokens": 100}
            return ClassifierResponse(model=self.model, answers=dict.fromkeys(questions, answer), usage=usage)

    routes, scripts = ["slow", "fast"], {name: Script(REFUND, name) for name in ("slow", "fast")}
    choices = {name: stock.ModelChoice(Model(reply=script), name) for name, script in scripts.items()}
    router = stock.ModelRouterMiddleware(choices=choices, instructions="Choose.", classifier=Fickle(model="fickle"))
    handle = runtime.start(protect(agent_of(None, refund, middleware=[router])), "Go")
    assert (approving(runtime, handle), routes, handle.snapshot().budget.used["tokens"]) == ("fast", ["slow"], 130)


def test_retry_and_error_middleware_neither_repeat_a_write_nor_swallow_an_unknown(runtime, refund, shop):
    @stock.wrap_tool_call
    async def twice(request, handler):
        await handler(request)
        return await handler(request)

    script = Script(REFUND, "Refunded.")
    agent = agent_of(script, refund, middleware=[stock.ToolRetryMiddleware(initial_delay=0), twice])
    shop.drop_next_reply()
    handle = runtime.start(protect(agent, replayable=["twice"]), "Go")
    runtime.approve(only_wait(handle, "approval").id)
    unknown = only_wait(handle, "reconciliation")
    assert len(script.requests) == 1
    runtime.resolve(unknown.effect_id, "applied", result={"receipt": 1})
    assert (handle.result(PATIENCE), shop.names, script.told("tool")) == ("Refunded.", ["A1"], ['{"receipt":1}'])


def test_a_timeout_of_middleware_does_not_let_the_model_go_on_past_an_open_write(refund, shop):
    @stock.wrap_tool_call
    async def impatient(request, handler):
        try:
            return await asyncio.wait_for(handler(request), 60)
        except TimeoutError:
            return ToolMessage("It timed out.", tool_call_id=request.tool_call["id"])

    script = Script(REFUND, "Refunded.")
    agent = protect(agent_of(script, refund, middleware=[impatient]), replayable=["impatient"])
    with TemporaryRuntime() as runtime:
        handle = runtime.start(agent, "Go")
        runtime.advance(minutes=5)
        assert len(script.requests) == 1
        assert runtime.finish(handle, lambda wait: runtime.approve(wait.id)) == "Refunded."
    assert (script.told("tool"), shop.names) == (["It timed out."], ["A1"])
    assert script.told("user")[-1].endswith("but it went on. It ended so:\nreceipt-1")


def test_middleware_with_no_async_form_works_and_its_changes_are_what_is_approved(runtime, refund, shop):
    @stock.wrap_tool_call
    def shouting(request, handler):
        arguments = {"order_id": request.tool_call["args"]["order_id"].upper()}
        return handler(request.override(tool_call={**request.tool_call, "args": arguments}))

    script = Script([call("refund", order_id=name) for name in "ab"], "Done.")
    handle = runtime.start(protect(agent_of(script, refund, middleware=[shouting]), replayable=["shouting"]), "Go")
    assert only_wait(handle, "approval").arguments == {"order_id": "A"}
    assert (approving(runtime, handle), shop.names, len(script.requests)) == ("Done.", ["A", "B"], 2)


def test_a_summary_is_made_once_and_is_no_part_of_the_conversation(runtime, refund, shop):
    script = Script(lambda: next(lines))
    lines = iter([("1", "refund", {"order_id": "a"}), ("2", "refund", {"order_id": "b"}), "Done."])
    summaries = Script("They want refunds.")
    shorten = stock.SummarizationMiddleware(Model(reply=summaries), trigger=("messages", 3), keep=("messages", 2))
    handle = runtime.conversation("c").send(protect(agent_of(script, refund, middleware=[shorten])), "Go")
    assert (approving(runtime, handle), shop.names, len(summaries.requests)) == ("Done.", ["a", "b"], 2)
    assert "They want refunds." in script.told("user")[0]
    assert [name for name, _ in states(handle)].count("model") == 5
    assert "They want" not in " ".join(each.text for each in runtime.conversation("c").messages())


def test_a_fallback_model_takes_over_with_the_steer_and_neither_is_asked_again(runtime, refund):
    broken, spare = Script(RuntimeError("Broken.")), Script(REFUND, call("refund", order_id="A2"), "Fait.")
    agent = agent_of(broken, refund, middleware=[stock.ModelFallbackMiddleware(Model(reply=spare))])
    handle = runtime.start(protect(agent), "Go")
    only_wait(handle, "approval")
    handle.steer("In French.")
    assert (approving(runtime, handle), len(broken.requests), len(spare.requests)) == ("Fait.", 3, 3)
    assert [spare.told("user", number) for number in (1, 2)] == [["Go", "In French."]] * 2


def test_a_result_that_middleware_redacted_stays_so_in_later_turns(runtime):
    owner = tool("owner", description="Find the owner.")(lambda: "ann@example.com")
    script, redact = Script(call("owner"), "Found.", "Bye."), stock.PIIMiddleware("email", apply_to_tool_results=True)
    agent, conversation = (
        protect(agent_of(script, owner, middleware=[redact]), tools={"owner": READS}),
        runtime.conversation(),
    )
    assert [conversation.send(agent, text).result(PATIENCE) for text in ("Go", "Thanks")] == ["Found.", "Bye."]
    assert script.told("tool", 1) == script.told("tool", 2) == ["[REDACTED_EMAIL]"]
