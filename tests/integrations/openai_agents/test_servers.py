"""The OpenAI Agents SDK with its real clients: OpenAI's, against a loopback server, and those for MCP."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agents import Agent, Runner, function_tool
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from integrations.kits import Script, call
from integrations.kits.openai_agents import Model
from support.executions import PATIENCE, only_wait, reaches, states
from support.mcp import MockServer

from interlock import Runtime, UsageError
from interlock.integrations.openai_agents import Terms, protect

THOUGHT = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "opaque"}
LOOK = {"type": "function_call", "id": "f", "call_id": "c", "name": "look", "arguments": "{}"}
DONE = {
    "type": "message",
    "id": "m",
    "role": "assistant",
    "status": "completed",
    "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
}


@pytest.fixture
def openai(monkeypatch):
    """Its `replies` are statuses or lists of items. The last repeats."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
            details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
            usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100, **details}
            body = json.dumps({"id": "resp", "status": "completed", "output": reply, "usage": usage}).encode()
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        yield server
        server.shutdown()


@function_tool
def look() -> str:
    """Look."""
    return "seen"


@pytest.mark.parametrize("model", [None, "gpt-5", "openai/gpt-5"])
def test_openai_gets_the_requests_that_it_would_get_without_interlock(runtime, openai, model):
    agent = Agent("support", instructions="Be kind.", model=model, tools=[look])
    openai.replies = [[THOUGHT, LOOK], [DONE]] * 2
    Runner.run_sync(agent, "Go")
    support, conversation = protect(agent, tools={"look": Terms(operation="query")}), runtime.conversation()
    assert conversation.send(support, "Go").result(PATIENCE) == "Done."
    assert openai.requests[2:] == openai.requests[:2]
    conversation.send(support, "Again").result(PATIENCE)
    assert openai.requests[4]["input"] == [*openai.requests[1]["input"], DONE, {"role": "user", "content": "Again"}]


def test_only_interlock_retries_a_request_and_a_reply_has_its_price(runtime, openai):
    openai.replies = [503, [DONE]]
    snapshot = (handle := runtime.start(protect(Agent("support", model="gpt-5")), "Go")).result(
        PATIENCE
    ) and handle.snapshot()
    assert ([each.dispatches for each in snapshot.effects], len(openai.requests)) == ([2], 2)
    assert snapshot.budget.used["tokens"] == 1100 and snapshot.budget.used["cost"] > 0


def test_without_a_key_it_pauses_until_there_is_one(runtime, openai, monkeypatch):
    openai.replies = [[DONE]]
    monkeypatch.delenv("OPENAI_API_KEY")
    handle = runtime.start(protect(Agent("support")), "Go")
    assert "OPENAI_API_KEY" in reaches(handle, "paused").pause_detail
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    handle.resume()
    assert handle.result(PATIENCE) == "Done."


def client_of(mock, **options):
    if mock.transport == "http":
        return MCPServerStreamableHttp({"url": mock.url}, client_session_timeout_seconds=PATIENCE, **options)
    params = {"command": mock.command[0], "args": mock.command[1:]}
    return MCPServerStdio(params, client_session_timeout_seconds=PATIENCE, **options)


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("asks", ["by the server", "by the agent"])
def test_an_mcp_tool_is_approved_and_called_once_across_a_restart(tmp_path, shop, transport, asks):
    script = Script(call("find_order", order_id="A1"), call("refund", order_id="A1"), "Done.")
    with MockServer(tmp_path, shop, transport) as mock:
        server = client_of(mock, require_approval={"find_order": "always"} if asks == "by the server" else None)
        config = {} if asks == "by the server" else {"tool_needs_approval": True}
        agent = Agent("support", model=Model(script), mcp_servers=[server], mcp_config=config)
        support = protect(agent, tools={"find_order": Terms(operation="query")})
        with Runtime() as runtime:
            runtime.approve(only_wait(handle := runtime.start(support, "Go"), "approval").id)
            wait = only_wait(handle, "approval")
        with Runtime() as runtime:
            runtime.approve(wait.id)
            assert runtime.handle(handle.id).result(PATIENCE) == "Done."
    assert (mock.calls, shop.names, script.told("tool")[1]) == (["find_order", "refund"], ["A1"], "receipt-1")


def test_a_server_that_dies_after_a_write_leaves_an_unknown_and_is_started_again(runtime, tmp_path, shop):
    mock = MockServer(tmp_path, shop)
    script = Script(call("refund_and_die", order_id="A1"), call("fail"), call("find_order", order_id="A1"), "Done.")
    reads = dict.fromkeys(["fail", "find_order"], Terms(operation="query"))
    handle = runtime.start(
        protect(Agent("support", model=Model(script), mcp_servers=[client_of(mock)]), tools=reads), "Go"
    )
    runtime.approve(only_wait(handle, "approval").id)
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "applied", result="receipt-1")
    assert (handle.result(PATIENCE), shop.names, len(mock.pids)) == ("Done.", ["A1"], 2)
    assert ("fail", "failed") in states(handle) and "4200" in script.told("tool")[2]


def test_a_server_that_will_not_start_is_named(runtime):
    server = MCPServerStdio({"command": "no-such-program"}, name="crm")
    state = runtime.start(protect(Agent("support", model=Model(None), mcp_servers=[server]), retries=0), "Go").wait(
        PATIENCE
    )
    assert state.status == "failed" and "The MCP server crm could not be reached" in str(state.error)


def test_a_server_that_retries_or_is_connected_is_refused(tmp_path):
    retrying, connected = client_of(MockServer(tmp_path), max_retry_attempts=2), client_of(MockServer(tmp_path))
    connected.session = object()
    for server, message in ((retrying, "would repeat a write"), (connected, "is connected already")):
        with pytest.raises(UsageError, match=message):
            protect(Agent("support", mcp_servers=[server]))
