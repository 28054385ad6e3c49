"""Toolsets, and the tools and operations that capabilities bring."""

import pytest
from integrations.kits import Script, call
from integrations.pydantic_ai.building import REFUND, agent_of, approved, over_the_network
from pydantic_ai import FunctionToolset, WrapperToolset
from pydantic_ai.capabilities import AbstractCapability, durable_operation
from pydantic_ai.toolsets import CombinedToolset
from support import shop as shop_client
from support.executions import PATIENCE, failure_of, only_wait, states

from interlock.integrations.pydantic_ai import Terms, protect

pytestmark = pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")


class Audited(WrapperToolset):
    """It has a tool of its own, and writes a line for each call."""

    lines = None

    async def call_tool(self, name, tool_args, ctx, tool):
        self.lines.append(name)
        return await super().call_tool(name, tool_args, ctx, tool)


@pytest.mark.parametrize("kind", ["prefixed", "renamed", "dynamic", "own class", "opted out"])
def test_a_toolset_needs_no_id_and_terms_go_by_the_name_that_the_model_sees(kind, runtime, refund, shop):
    name, lines = {"prefixed": "shop_refund", "renamed": "repay"}.get(kind, "refund"), []
    script = Script(call(name, order_id="A1"), call(name, order_id="A2"), "Done.")
    functions = FunctionToolset([refund], durable=False if kind == "opted out" else None)
    (audited := Audited(functions)).lines = lines
    toolsets = {
        "prefixed": [CombinedToolset([functions]).prefixed("shop")],
        "renamed": [functions.renamed({"repay": "refund"})],
        "own class": [audited],
        "opted out": [functions],
    }
    agent = agent_of(script, toolsets=toolsets.get(kind))
    if kind == "dynamic":

        @agent.toolset
        async def for_this_customer(ctx):
            await over_the_network(shop)
            return functions

    handle = runtime.start(protect(agent, tools={name: Terms(risk="high")}), "Go")
    assert only_wait(handle, "approval").risk == "high"
    assert approved(runtime, approved(runtime, handle), arguments={"cents": 7}).result(PATIENCE) == "Done."
    assert (shop.names, lines) == (["A1:100", "A2:7"], ["refund"] * 2 * (kind == "own class"))


def test_a_tool_that_a_capability_slips_in_past_the_gate_is_not_run(trusting, refund, shop):
    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset([refund])])

    handle = trusting.start(protect(agent_of(Script(REFUND), capabilities=[Adding()])), "Go")
    assert ("refund was not run" in str(failure_of(handle)), shop.names) == (True, [])


def test_a_deferred_tool_is_found_by_pydantic_ais_own_search_and_then_asks(runtime, refund, shop):
    script = Script(call("search_tools", queries=["refund"]), REFUND, "Done.")
    handle = runtime.start(protect(agent_of(script, toolsets=[FunctionToolset([refund]).defer_loading()])), "Go")
    assert (approved(runtime, handle).result(PATIENCE), shop.names) == ("Done.", ["A1:100"])


def test_a_capabilitys_own_operation_is_taken_for_a_write(runtime, shop):
    class Billing(AbstractCapability):
        id = "billing"

        async def before_run(self, ctx):
            await self.charge()

        @durable_operation("charge")
        async def charge(self) -> str:
            return shop_client.pay(shop.url, "run")

    shop.drop_next_reply()
    handle = runtime.start(protect(agent_of(Script("Done."), capabilities=[Billing()])), "Go")
    only_wait(handle, "reconciliation")
    assert (states(handle), shop.names) == ([("billing.charge", "unknown")], ["run"])
