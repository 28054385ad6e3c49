"""A protected agent's own MCPToolset, against a server in a process of its own."""

import sys
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from integrations.kits import Script, call
from integrations.kits.pydantic_ai import model
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from support.waiting import until

from interlock.integrations import UnprotectedWarning
from interlock.integrations.pydantic_ai import Terms, protect

PATIENCE = 150
SERVER = """
import os, sys
from pathlib import Path
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from support import shop

with Path("starts").open("a") as starts:
    print(os.getpid(), file=starts)
server = MCPServer("shop")

@server.tool()
def process() -> int:
    return os.getpid()

@server.tool()
def refund(order_id: str) -> str:
    receipt = shop.pay(sys.argv[1], order_id)
    if order_id == "fatal":
        os._exit(1)
    if order_id == "jammed":
        raise ToolError("The printer is jammed.")
    return receipt

server.run()
"""


def agent_with(script, *command, **options):
    environment = {"PYTHONPATH": str(Path(__file__).parents[2])}
    transport = StdioTransport(command[0], list(command[1:]), env=environment, keep_alive=False, log_file=Path("log"))
    return Agent(model(script), name="support", toolsets=[MCPToolset(transport, init_timeout=PATIENCE, **options)])


def test_one_session_serves_an_attempt_and_a_server_that_dies_in_a_write_leaves_it_unknown(runtime, shop):
    script = Script(call("process"), call("process"), call("refund", order_id="fatal"), "Done.")
    agent = agent_with(script, sys.executable, "-c", SERVER, shop.url)
    handle = runtime.start(protect(agent, tools={"process": Terms(operation="query")}), "Go")
    [asking] = handle.wait(PATIENCE).waits
    [first] = Path("starts").read_text().split()
    assert (script.told("tool"), shop.names) == ([first, first], [])
    until(lambda: not Path("/proc", first).exists())
    runtime.approve(asking.id)
    [unknown] = handle.wait(PATIENCE).waits
    assert (unknown.kind, shop.names, len(script.requests)) == ("reconciliation", ["fatal"], 3)


def test_an_error_of_the_server_is_an_answer_and_the_same_write_is_then_held(runtime, shop):
    script = Script(call("refund", order_id="jammed"))
    handle = runtime.start(protect(agent_with(script, sys.executable, "-c", SERVER, shop.url)), "Go")
    runtime.approve(handle.wait(PATIENCE).waits[0].id)
    [held] = handle.wait(PATIENCE).waits
    assert (held.reason, shop.names) == ("likely_duplicate", ["jammed"])
    assert "The printer is jammed." in script.told("tool")[0]


def test_a_hook_around_the_servers_calls_is_reported():
    async def hook(ctx, call_tool, name, arguments):
        return await call_tool(name, arguments)

    with pytest.warns(UnprotectedWarning, match="process_tool_call of shop: it runs inside the approved call"):
        protect(agent_with(Script(), "./shop", id="shop", process_tool_call=hook))


def test_a_server_that_will_not_start_fails_the_turn_before_the_model_is_asked(runtime):
    script = Script("Done.")
    state = runtime.start(protect(agent_with(script, "./no-such-server"), retries=0), "Go").wait(PATIENCE)
    assert (state.status, state.reason, script.requests) == ("failed", "not_sent", [])
