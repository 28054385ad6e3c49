"""Agents that run within another agent's turn."""

import asyncio

import pytest
from integrations.kits import Say, Script, call
from integrations.kits.pydantic_ai import model
from integrations.pydantic_ai.building import READS, REFUND, agent_of, approved
from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai.capabilities import ProcessHistory
from support.executions import PATIENCE, failure_of, only_wait

from interlock.core.errors import UsageError
from interlock.integrations.program import UnprotectedWarning
from interlock.integrations.pydantic_ai import Terms, protect

pytestmark = pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")


def test_each_call_of_a_delegate_is_an_effect(runtime, team, shop):
    lead, clerk, scripts = team
    program = protect(lead, delegates={"ask_clerk": clerk}, tools={"refund": Terms(risk="high"), "count": READS})
    handle = runtime.conversation("c").send(program, "Go")
    assert (only_wait(handle, "approval").risk, program.unprotected) == ("high", {})
    assert (approved(runtime, handle).result(PATIENCE), shop.names) == ("Settled.", ["A1:100"])
    assert ([len(each.requests) for each in scripts], scripts[0].told("tool")) == ([3, 2], ["Refunded.", "4"])
    assert [each.text for each in runtime.conversation("c").messages() if each.text] == [
        "Go",
        "Refunded.",
        "4",
        "Settled.",
    ]
    assert (asyncio.run(clerk.run("Outside")).output, len(shop.names)) == ("Refunded.", 2)


def test_an_output_function_can_hand_the_turn_to_a_delegate(runtime, team, shop):
    _, clerk, _ = team

    async def hand_off(task: str) -> str:
        return (await clerk.run(task)).output

    router = agent_of(Script(Say(output={"task": "Refund A1"})), output_type=hand_off)
    handle = runtime.start(protect(router, delegates={"hand_off": clerk}), "Go")
    assert (approved(runtime, handle).result(PATIENCE), shop.names) == ("Refunded.", ["A1:100"])


def test_the_handing_over_can_be_made_to_ask_too(runtime, team):
    lead, clerk, scripts = team
    program = protect(lead, delegates={"ask_clerk": clerk}, tools={"ask_clerk": Terms(), "count": READS})
    handle = approved(runtime, runtime.start(program, "Go"), arguments={"task": "Refund less"})
    assert approved(runtime, handle).result(PATIENCE) == "Settled."
    assert scripts[1].told("user") == ["Refund less"] and "A person changed" in scripts[0].told("tool")[0]


def test_an_agent_inside_an_ordinary_tool_is_one_write_which_is_reported_and_whose_usage_counts(runtime, team, shop):
    lead, _, scripts = team
    with pytest.warns(UnprotectedWarning, match="tools of clerk: they run inside ask_clerk"):
        program = protect(lead)
    handle = runtime.start(program, "Go")
    assert approved(runtime, approved(runtime, handle)).result(PATIENCE) == "Settled."
    assert (shop.names, len(scripts[1].requests), scripts[0].told("tool")) == (["A1:100"], 2, ["Refunded.", "4"])
    assert handle.snapshot().budget.used["tokens"] == 5 * 15
    with pytest.raises(UsageError, match="let it be repeated, and with it the tools of clerk"):
        protect(lead, tools={"ask_clerk": READS})


@pytest.mark.parametrize("how", ["not named", "hook", "output function", "toolset", "itself"])
def test_any_agent_that_the_turns_own_code_runs_passes_the_gate_and_is_replayed(how, runtime, refund, shop):
    inner = Script(Say(output={"order_id": "A1"}) if how == "output function" else REFUND, "Refunded.")
    clerk = agent_of(inner, name="clerk", tools=[refund] if how in ("not named", "hook") else [])
    given = {"output function": {"output_type": refund}, "toolset": {"toolsets": [FunctionToolset([refund])]}}

    async def ask_clerk(ctx: RunContext) -> str:
        if how == "itself":
            return (await ctx.agent.run("Refund", model=model(inner), toolsets=[FunctionToolset([refund])])).output
        return (await clerk.run("Refund", **given.get(how, {}))).output

    async def first_ask(ctx: RunContext, messages):
        if len(messages) == 1:
            await ask_clerk(ctx)
        return messages

    def close() -> None: ...

    script = Script(*[call("ask_clerk")] * (how != "hook"), call("close"), "Settled.")
    lead = agent_of(script, tools=[ask_clerk, close], capabilities=[ProcessHistory(first_ask)] * (how == "hook"))
    handle = runtime.conversation("c").send(protect(lead, delegates={"ask_clerk": []}), "Go")
    assert (only_wait(handle, "approval").arguments, shop.names) == ({"order_id": "A1", "cents": 100}, [])
    assert (approved(runtime, approved(runtime, handle)).result(PATIENCE), shop.names) == ("Settled.", ["A1:100"])
    assert len(inner.requests) == (1 if how == "output function" else 2)
    said = [each.text for each in runtime.conversation("c").messages() if each.role == "assistant" and each.text]
    assert said == ["Settled."]


def test_a_tool_of_an_agent_that_turns_up_late_does_not_get_the_terms_of_its_namesake(runtime, refund, shop):
    clerk = agent_of(Script(REFUND, "Refunded."), name="clerk", tools=[refund])
    lead = agent_of(Script(call("ask_clerk"), "Settled."))

    @lead.tool_plain
    async def ask_clerk() -> str:
        return (await clerk.run("Refund")).output

    @lead.tool_plain(name="refund")
    def find_refund(order_id: str) -> None: ...

    handle = runtime.start(protect(lead, delegates={"ask_clerk": []}, tools={"refund": READS}), "Go")
    assert ("Two different tools are named refund" in str(failure_of(handle)), shop.names) == (True, [])


def test_an_agent_that_a_tool_finds_in_its_deps_is_reported_when_it_runs(trusting, team):
    async def ask_clerk(ctx: RunContext) -> str:
        return (await ctx.deps.run("Refund")).output

    program = protect(agent_of(Script(call("ask_clerk"), "Settled."), tools=[ask_clerk]), deps=team[1])
    assert program.unprotected == {}
    assert trusting.start(program, "Go").result(PATIENCE) == "Settled."
    assert "they run inside ask_clerk" in program.unprotected["tools of clerk"]
