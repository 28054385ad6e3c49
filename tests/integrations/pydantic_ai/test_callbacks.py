"""The functions that Pydantic AI runs between a model and a tool."""

import asyncio
import json

import pytest
from integrations.kits import Script, call
from integrations.pydantic_ai.building import READS, REFUND, agent_of, approved, over_the_network
from pydantic_ai import ExternalToolset, FunctionToolset, ToolDefinition, ToolDenied
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, ProcessHistory
from support import shop as shop_client
from support.executions import PATIENCE

from interlock import step
from interlock.integrations.pydantic_ai import protect

pytestmark = pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")


def test_instructions_and_other_callbacks_may_use_the_network_and_do_not_run_again_on_a_replay(runtime, refund, shop):
    script, ran, sent = Script(REFUND, "Done."), [], []

    class Spy(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            [tool] = request_context.model_request_parameters.function_tools
            sent.append((ctx.messages[0].parts[0].content, ctx.messages[-1].instructions, tool.description))
            return request_context

    async def noted(what):
        await over_the_network(shop)
        ran.append(what)
        return f"{what} {ran.count(what)}"

    async def prepare(ctx, definition):
        definition.description = await noted("prepare")
        return definition

    async def check(ctx, order_id, cents):
        await noted("check")

    agent = agent_of(script, capabilities=[Spy()])
    agent.tool_plain(prepare=prepare, args_validator=check)(refund)
    agent.system_prompt(lambda: noted("system"))
    agent.instructions(lambda ctx: noted("instructions"))
    assert approved(runtime, runtime.start(protect(agent), "Go")).result(PATIENCE) == "Done."
    first, second = (("system 1", f"instructions {number}", f"prepare {number}") for number in (1, 2))
    assert (sent, ran.count("check")) == ([first, first, second], 1)


def test_a_later_turn_has_the_system_prompt_too(runtime):
    openings = []

    class Spy(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            openings.append([part.content for part in request_context.messages[0].parts])
            return response

    program = protect(agent_of(Script("Hello."), system_prompt="Be kind.", capabilities=[Spy()]))
    for text in ("Hi", "Again"):
        runtime.conversation("c").send(program, text).result(PATIENCE)
    assert openings == [["Be kind.", "Hi"]] * 2


def test_a_conversation_can_start_from_the_messages_of_an_unprotected_run(runtime, refund, shop):
    agent = agent_of(script := Script(REFUND, "Refunded.", "Bye."), tools=[refund])
    history = asyncio.run(agent.run("Refund A1")).all_messages()
    assert runtime.start(protect(agent), "Thanks", history=history).result(PATIENCE) == "Bye."
    assert (script.told("user"), script.told("tool"), shop.names) == (
        ["Refund A1", "Thanks"],
        ["receipt-1"],
        ["A1:100"],
    )


def test_a_hook_is_reported_and_can_do_its_io_in_a_step(runtime, refund, shop):
    @step
    async def log(length: int) -> str:
        return shop_client.pay(shop.url, length)

    async def logged(messages):
        await log(len(messages))
        return messages

    agent = agent_of(Script(REFUND, "Done."), tools=[refund], capabilities=[ProcessHistory(logged)])
    program = protect(agent)
    assert list(program.unprotected) == ["hooks of ProcessHistory"]
    assert approved(runtime, runtime.start(program, "Go")).result(PATIENCE) == "Done."
    assert list(map(str, shop.names)) == ["1", "A1:100", "3"]


def test_the_agents_own_handler_of_deferred_calls_answers_first_and_once(runtime, refund, shop):
    def handler(ctx, requests):
        calls = {each.tool_call_id: shop_client.pay(shop.url, each.tool_name) for each in requests.calls}
        approvals = {each.tool_call_id: ToolDenied("Not today.") for each in requests.approvals}
        return requests.build_results(calls=calls, approvals=approvals)

    careful = FunctionToolset([refund], requires_approval=True).prefixed("large")
    script = Script([call("print"), call("large_refund", order_id="A2")], REFUND, "Done.")
    toolsets = [ExternalToolset([ToolDefinition(name="print")]), careful]
    agent = agent_of(script, tools=[refund], toolsets=toolsets, capabilities=[HandleDeferredToolCalls(handler)])
    assert approved(runtime, runtime.start(protect(agent), "Go")).result(PATIENCE) == "Done."
    assert (shop.names, script.told("tool")) == (["print", "A1:100"], ["receipt-1", "Not today.", "receipt-2"])


def test_a_result_that_a_hook_redacted_stays_so_in_later_turns(runtime):
    class Redact(AbstractCapability):
        async def after_tool_execute(self, ctx, *, result, **call):
            del result["key"]
            return result

    def settings() -> dict:
        return {"key": "123", "region": "eu"}

    script, conversation = Script(call("settings"), "Read.", "Bye."), runtime.conversation()
    agent = protect(agent_of(script, tools=[settings], capabilities=[Redact()]), tools={"settings": READS})
    assert [conversation.send(agent, text).result(PATIENCE) for text in ("Go", "Thanks")] == ["Read.", "Bye."]
    assert [json.loads(*script.told("tool", number)) for number in (1, 2)] == [{"region": "eu"}] * 2
