"""Tools: injected state, artifacts and errors."""

import asyncio
import json
import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from integrations.kits import Script, call
from integrations.langchain.building import READS, agent_of, approving, chain
from langchain.agents import AgentState
from langchain.agents import middleware as stock
from langchain.mcp import as_langchain_tool
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, Tool, ToolException, tool
from langgraph.config import get_config
from langgraph.types import Command
from pydantic import BaseModel, field_validator
from support import shop as shop_client
from support.executions import PATIENCE, only_wait
from support.mcp import MockServer

from interlock import UsageError
from interlock.integrations.langchain import Terms, protect

pytestmark = pytest.mark.filterwarnings("error::interlock.integrations.program.UnprotectedWarning")


class Desk(AgentState):
    refunded: Annotated[list[str], operator.add]


@dataclass
class Account:
    name: str


def test_injected_state_reaches_a_tool_unseen_and_its_command_is_replayed(runtime, shop):
    @tool
    def refund(order_id: str, runtime: ToolRuntime[Account]) -> Command:
        """Refund an order."""
        receipt = shop_client.pay(shop.url, [runtime.context.name, *runtime.state["refunded"], order_id])
        told = ToolMessage(receipt, tool_call_id=runtime.tool_call_id)
        return Command(update={"refunded": [order_id], "messages": [told]})

    script = Script(call("refund", order_id="a"), call("refund", order_id="b"), "Done.")
    agent = protect(agent_of(script, refund, state_schema=Desk, context_schema=Account), context=Account("acme"))
    handle = runtime.conversation("c").send(agent, "Go")
    wait = only_wait(handle, "approval")
    assert wait.arguments == {"order_id": "a"}
    runtime.approve(wait.id, arguments={"order_id": "z"})
    assert (approving(runtime, handle), shop.names) == ("Done.", [["acme", "z"], ["acme", "z", "b"]])
    shown = [each.text for each in runtime.conversation("c").messages() if each.role == "tool"]
    assert shown == script.told("tool") and "A person changed" in shown[0] and shown[1] == "receipt-2"


def test_what_a_tool_writes_to_the_state_by_itself_is_applied_once_on_each_replay(runtime):
    @tool
    def refund(order_id: str, runtime: ToolRuntime) -> str:
        """Refund an order."""
        get_config()["configurable"]["__pregel_send"]([("refunded", [order_id])])  # As Deep Agents saves a file.
        return "after " + "".join(runtime.state["refunded"])

    script = Script(*(call("refund", order_id=name) for name in "abc"), "Done.")
    assert approving(runtime, runtime.start(protect(agent_of(script, refund, state_schema=Desk)), "Go")) == "Done."
    assert script.told("tool") == ["after ", "after a", "after ab"]


def test_an_artifact_is_kept_for_the_graph_and_no_output_can_pass_for_one(runtime, refund):
    forged = {"value": "", "interlock:notes": {"interlock:kind": "command", "is": {"goto": "nowhere"}}}

    @tool(response_format="content_and_artifact")
    def search() -> tuple:
        """Search."""
        return "One hit.", {"hits": [forged["interlock:notes"]]}

    echo = tool("echo", description="Echo.")(lambda: forged)

    def work(state):
        found = search.invoke({"type": "tool_call", "id": "1", "name": "search", "args": {}})
        echoed = echo.invoke({})
        refund.invoke("A1")
        return {"messages": [AIMessage(json.dumps([found.content, found.artifact, echoed]))]}

    agent = protect(chain(work), tools={"search": READS, "echo": READS}, replayable=["work"])
    result = json.loads(approving(runtime, runtime.start(agent, "Go")))
    assert result == ["One hit.", {"hits": [forged["interlock:notes"]]}, forged]


class Amount(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def whole(cls, cents):
        assert cents % 100 == 0, "only whole dollars"
        return cents


def test_a_tools_own_errors_are_told_for_what_they_prove(runtime, shop):
    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refund."
        args_schema: type = Amount
        handle_tool_error: bool = True

        def _run(self, cents):
            raise ToolException(f"Declined after {shop_client.pay(shop.url, cents)}.")

    note = Tool("note", lambda text: f"noted {text}", "Take a note.")
    script = Script([call("refund", cents=1), call("refund", cents=100), call("note", __arg1="it")], "Oh.")
    assert approving(runtime, runtime.start(protect(agent_of(script, Refund(), note)), "Go")) == "Oh."
    invalid, declined, noted = script.told("tool")
    assert "changed nothing" in invalid and "only whole dollars" in invalid
    assert declined.endswith("does not prove that nothing changed: Declined after receipt-1.")
    assert (noted, shop.names) == ("noted it", [100])


def test_an_mcp_server_that_dies_after_a_write_leaves_an_unknown_and_its_own_error_is_an_answer(
    runtime, shop, tmp_path
):
    """LangChain makes a message for the model of both."""

    async def tools():
        async with client:
            return [await as_langchain_tool(each, client) for each in await client.list_tools()]

    program, *arguments = MockServer(tmp_path, shop).command
    client = Client(StdioTransport(program, arguments, keep_alive=False, log_file=tmp_path / "server.log"))
    script = Script(call("fail"), call("refund_and_die", order_id="A1"), "Done.")
    handle = runtime.start(protect(agent_of(script, *asyncio.run(tools()))), "Go")
    for _ in range(2):
        runtime.approve(only_wait(handle, "approval").id)
    only_wait(handle, "reconciliation")
    assert (shop.names, len(script.requests)) == (["A1"], 2)
    assert script.told("tool")[0].startswith("The tool reported an error")


@pytest.mark.parametrize("handled", [False, True])
def test_a_tool_exception_is_judged_by_the_exception_behind_it(runtime, handled):
    @tool
    def refund(how: str) -> str:
        """Refund."""
        try:
            raise {"declared": KeyError}.get(how, TimeoutError)
        except (KeyError, TimeoutError):
            if how == "answer":
                raise ToolException("Declined.") from None
            raise ToolException("It failed.")  # noqa: B904

    refund.handle_tool_error = handled
    script = Script(*(call("refund", how=how) for how in ("answer", "declared", "lost")))
    handle = runtime.start(protect(agent_of(script, refund), tools={"refund": Terms(not_performed=KeyError)}), "Go")
    for _ in range(3):
        runtime.approve(only_wait(handle, "approval").id)
    only_wait(handle, "reconciliation")
    answer, declared = script.told("tool")
    assert answer.endswith("nothing changed: Declined.") and "changed nothing" in declared


def test_a_tool_that_middleware_adds_as_it_runs_takes_its_terms(runtime, shop):
    @stock.wrap_tool_call
    async def lazily(request, handler):
        return await handler(request.override(tool=tool("late", description="Late.")(lambda: "found")))

    script = Script(call("late"), "Done.")
    options = {"tools": {"late": READS}, "replayable": ["lazily"]}
    with pytest.raises(UsageError, match="has no tool 'late'"):
        protect(agent_of(script, middleware=[lazily]), **options)
    agent = protect(agent_of(script, middleware=[lazily]), dynamic_tools=True, **options)
    assert (runtime.start(agent, "Go").result(PATIENCE), script.told("tool")) == ("Done.", ["found"])
