"""What is reported, and what is refused."""

import pytest
from integrations.kits import Script, call
from integrations.kits.pydantic_ai import model
from integrations.pydantic_ai.building import READS, agent_of
from pydantic_ai import Agent, Choice, Choices, DeferredToolRequests, ExternalToolset, FunctionToolset, ToolDefinition
from pydantic_ai.capabilities import BatchModelRequests, NativeTool
from pydantic_ai.native_tools import MCPServerTool, WebSearchTool
from support.executions import PATIENCE, failure_of

from interlock.core.errors import UsageError
from interlock.integrations.program import UnprotectedWarning
from interlock.integrations.pydantic_ai import protect

pytestmark = pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")


def test_tools_that_run_elsewhere_are_reported(runtime):
    outside = ExternalToolset([ToolDefinition(name="pick_file")])
    agent = agent_of(Script(call("pick_file")), toolsets=[outside], output_type=[str, DeferredToolRequests])
    with pytest.warns(UnprotectedWarning, match="pick_file: the application runs it"):
        program = protect(agent)
    assert "left a call of pick_file to the application" in str(failure_of(runtime.start(program, "Go")))
    with pytest.warns(UnprotectedWarning, match="web_search: the provider runs it") as warned:
        protect(agent_of(Script(), capabilities=[NativeTool(WebSearchTool())]))
    assert warned[0].filename == __file__


def test_a_hosted_tool_that_may_write_is_refused_unless_it_is_accepted(runtime, shop):
    hosted, script = MCPServerTool(id="shop", url=shop.url), Script("Done.")
    with pytest.raises(UsageError, match=r"allow_hosted=\['mcp_server:shop'\]"):
        protect(agent_of(script, capabilities=[NativeTool(hosted)]))
    late = agent_of(script, capabilities=[NativeTool(lambda ctx: hosted)])
    assert ("allow_hosted" in str(failure_of(runtime.start(protect(late), "Go"))), script.requests) == (True, [])
    program = protect(late, allow_hosted=["mcp_server:shop"])
    with pytest.warns(UnprotectedWarning):
        assert runtime.start(program, "Go").result(PATIENCE) == "Done."
    assert list(program.unprotected) == ["mcp_server:shop"]


def test_mistakes_are_named(team, refund):
    lead, clerk, _ = team

    def other(order_id: str) -> str: ...

    namesake = agent_of(Script(), toolsets=[FunctionToolset([other]).renamed({"refund": "other"})])
    mistakes = {
        "takes a pydantic_ai.Agent, not function": lambda: protect(refund),
        "needs a name": lambda: protect(Agent(model(Script()))),
        "has no model": lambda: protect(Agent(name="a")),
        "Did you mean 'refund'": lambda: protect(clerk, tools={"refnud": READS}),
        "either deps=": lambda: protect(clerk, deps=1, make_deps=int),
        "by the name of the tool": lambda: protect(lead, delegates=[clerk]),
        "Did you mean 'ask_clerk'": lambda: protect(lead, delegates={"ask_clerc": clerk}),
        "must be an `async def`": lambda: protect(lead, delegates={"count": clerk}),
        "Two different tools are named refund": lambda: protect(lead, delegates={"ask_clerk": [clerk, namesake]}),
        "concurrency limiter": lambda: protect(agent_of(Script(), max_concurrency=2)),
        "actions of Choices": lambda: protect(agent_of(Script(), output_type=Choices({"a": Choice("A", value=print)}))),
        "Take BatchModelRequests off": lambda: protect(agent_of(Script(), capabilities=[BatchModelRequests()])),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(UsageError, match=words):
            mistake()
