"""What is particular to the OpenAI Agents SDK: handoffs, agents as tools, callbacks, and its kinds of tools."""

import asyncio
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import agents
import pytest
from agents import Agent, GuardrailFunctionOutput, RunContextWrapper, Runner, function_tool, handoff
from agents.sandbox import SandboxAgent
from integrations.kits import Say, Script, call
from integrations.kits.openai_agents import Model
from openai.types import responses
from pydantic import AfterValidator, BaseModel, Field
from support import shop as shop_client
from support.executions import PATIENCE, failure_of, only_wait, states

from interlock import Runtime, UsageError
from interlock.integrations import UnprotectedWarning
from interlock.integrations.openai_agents import Terms, protect

READS = Terms(operation="query")
REFUND = call("refund", order_id="A1")


@pytest.fixture
def refund(shop):
    @function_tool
    def refund(order_id: str) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, order_id)

    return refund


def agent_of(*lines, name="support", **options):
    return Agent(name, model=Model(Script(*lines)), **options)


def across_restarts(program, *answers):
    """Each approval is answered in a new runtime, with its options, so all before it is replayed."""
    with Runtime() as runtime:
        execution_id = runtime.start(program, "Go").id
        runtime.handle(execution_id).wait(PATIENCE)
    waits = []
    for answer in answers:
        with Runtime() as runtime:
            handle = runtime.handle(execution_id)
            waits.append(only_wait(handle, "approval"))
            runtime.reject(waits[-1].id) if answer is None else runtime.approve(waits[-1].id, **answer)
            handle.wait(PATIENCE)
    with Runtime() as runtime:
        return runtime.handle(execution_id).result(PATIENCE), waits


def test_the_example_runs_from_the_command_line(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[3] / "examples/openai_agent", tmp_path, dirs_exist_ok=True)
    words = ("run", "app.py:support", "Refund order A17", "--key", "ticket-42")
    [wait] = cli.json(*words, code=3)["waits"]
    with Runtime(worker=False) as runtime:
        runtime.approve(wait["id"])
    assert cli.json(*words)["result"] == "The shop says: refunded 1250 cents of A17"
    assert json.loads((tmp_path / "refunds.jsonl").read_text()) == {"order_id": "A17", "cents": 1250}


def test_outside_interlock_the_agent_works_as_before(runtime, refund, shop):
    agent = agent_of(REFUND, "Refunded.", tools=[refund])
    only_wait(runtime.start(protect(agent), "Go"), "approval")
    assert (asyncio.run(Runner.run(agent, "Go")).final_output, shop.names) == ("Refunded.", ["A1"])


def test_the_agent_behind_a_handoff_is_protected_and_its_callback_runs_once(refund, shop):
    class Why(BaseModel):
        reason: str

    told = []
    billing = agent_of("", REFUND, "Refunded.", name="billing", tools=[refund])
    to_billing = handoff(billing, on_handoff=lambda _, why: told.append(why.reason), input_type=Why)
    triage = agent_of(call("transfer_to_billing", reason="money"), name="triage", handoffs=[to_billing])
    billing.handoffs.append(triage)
    result, [wait] = across_restarts(protect(triage, tools={"refund": Terms(risk="high")}), {})
    assert (result, wait.arguments, told, shop.names) == ("Refunded.", {"order_id": "A1"}, ["money"], ["A1"])


def test_a_conversation_shows_a_handoff_and_its_next_turn_starts_with_the_first_agent(runtime):
    billing = agent_of("Billing here.", name="billing")
    triage = agent_of(call("transfer_to_billing"), "", "Triage again.", name="triage", handoffs=[billing])
    support, conversation = protect(triage), runtime.conversation()
    assert [conversation.send(support, "Go").result(PATIENCE) for _ in "12"] == ["Billing here.", "Triage again."]
    result = conversation.messages()[2]
    assert (result.call.name, result.state, result.text) == ("transfer_to_billing", "done", '{"assistant": "billing"}')


def test_each_call_of_an_agent_as_a_tool_is_an_effect(refund, shop):
    clerk = agent_of(REFUND, "Paid back.", name="clerk", tools=[refund])
    lead = agent_of(call("ask_clerk", input="Refund A1"), "Done.", tools=[clerk.as_tool("ask_clerk", "Ask.")])
    result, [wait] = across_restarts(protect(lead), {})
    assert (result, wait.arguments, shop.names) == ("Done.", {"order_id": "A1"}, ["A1"])
    assert (len(clerk.model.reply.requests), lead.model.reply.told("tool")) == (2, ["Paid back."])


def test_handing_a_task_to_an_agent_can_be_edited_or_refused():
    clerk = agent_of("Noted.", name="clerk")
    tool = clerk.as_tool("ask_clerk", "Ask.", needs_approval=True)
    lead = agent_of(call("ask_clerk", input="a"), call("ask_clerk", input="b"), "Done.", tools=[tool])
    across_restarts(protect(lead), {"arguments": {"input": "edited"}}, None)
    edited, refused = lead.model.reply.told("tool")
    assert [request[0].text for request in clerk.model.reply.requests] == ["edited"]
    assert "changed the arguments" in edited and edited.endswith("Noted.") and "refused" in refused


def test_the_sdks_own_need_for_approval_becomes_ours(runtime):
    async def is_secret(context, arguments, call_id):
        return arguments["path"] == "secret"

    @function_tool(needs_approval=is_secret)
    def read(path: str) -> str:
        """Read a file."""
        return path.upper()

    agent = agent_of(call("read", path="open"), call("read", path="secret"), "Done.", tools=[read])
    _, [wait] = across_restarts(protect(agent, tools={"read": READS}), {})
    assert (wait.arguments, agent.model.reply.told("tool")) == ({"path": "secret"}, ["OPEN", "SECRET"])


def test_a_tools_timeout_does_not_run_during_its_approval_and_leaves_a_write_unknown(runtime, shop):
    @function_tool(timeout=0.05)
    async def refund(order_id: str) -> str:
        """Refund an order."""
        shop_client.pay(shop.url, order_id)
        return await asyncio.Future()

    handle = runtime.start(protect(agent := agent_of(REFUND, tools=[refund])), "Go")
    runtime.approve(only_wait(handle, "approval").id)
    only_wait(handle, "reconciliation")
    assert (states(handle)[-1], shop.names, len(agent.model.reply.requests)) == (("refund", "unknown"), ["A1"], 1)


def test_instructions_and_guardrails_may_do_io_and_are_not_run_again_by_a_replay(refund):
    ran = []

    async def instructions(context, agent):
        await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 0)
        ran.append("instructions")
        return f"Number {len(ran)}."

    @agents.input_guardrail
    async def polite(context, agent, text):
        ran.append((await Runner.run(agent_of("fine", name="judge"), text)).final_output)
        return GuardrailFunctionOutput(object(), False)

    @agents.tool_input_guardrail
    def known(data):
        ran.append("known")
        return agents.ToolGuardrailFunctionOutput.allow()

    refund.tool_input_guardrails = [known]
    agent = agent_of(REFUND, "Done.", tools=[refund], instructions=instructions, input_guardrails=[polite])
    across_restarts(protect(agent), {})
    assert (ran, agent.model.instructions) == (
        ["fine", "instructions", "known", "instructions"],
        ["Number 2.", "Number 4."],
    )
    with Runtime() as runtime:
        assert runtime.handle(runtime.executions()[0].id).snapshot().budget.used["tokens"] == 45


def test_a_guardrail_that_trips_or_rejects_sends_nothing(runtime, refund, shop):
    trips = agents.InputGuardrail(lambda *_: GuardrailFunctionOutput(None, True), "homework")
    stopped = agent_of(REFUND, tools=[refund], input_guardrails=[trips])
    assert "tripwire" in str(failure_of(runtime.start(protect(stopped), "Go")))
    refund.tool_input_guardrails = [
        agents.ToolInputGuardrail(lambda _: agents.ToolGuardrailFunctionOutput.reject_content("Not today."))
    ]
    rejected, conversation = agent_of(REFUND, "Sorry.", name="other", tools=[refund]), runtime.conversation()
    assert conversation.send(protect(rejected), "Go").result(PATIENCE) == "Sorry."
    assert "Not today." in conversation.messages()[2].text
    assert (stopped.model.reply.requests, rejected.model.reply.told("tool"), shop.names) == ([], ["Not today."], [])


def test_a_tripwire_next_to_an_open_approval_fails_the_turn_and_sends_nothing(runtime, refund, shop):
    @function_tool(
        tool_output_guardrails=[
            agents.ToolOutputGuardrail(lambda _: agents.ToolGuardrailFunctionOutput.raise_exception())
        ]
    )
    def look() -> str:
        """Look."""
        return "a card number"

    agent = agent_of([REFUND, call("look")], tools=[refund, look])
    handle = runtime.start(protect(agent, tools={"look": READS}), "Go")
    assert "tripwire" in str(failure_of(handle))
    assert (runtime.inbox(), shop.names) == ([], [])


@dataclass
class Case:
    seen: list[str] = field(default_factory=list)


def test_what_a_tool_changed_in_the_context_is_there_after_a_restart(shop):
    @function_tool
    def look(context: RunContextWrapper[Case], order_id: str) -> str:
        """Look an order up."""
        context.context.seen.append(order_id)
        return "seen"

    @function_tool
    def refund(context: RunContextWrapper[Case]) -> str:
        """Refund what was looked up."""
        return shop_client.pay(shop.url, "+".join(context.context.seen))

    agent = agent_of(
        call("look", order_id="a"), call("look", order_id="b"), call("refund"), "Done.", tools=[look, refund]
    )
    across_restarts(protect(agent, tools={"look": READS}, make_context=Case), {})
    assert shop.names == ["a+b"]


class Order(BaseModel):
    cents: int
    card: str = Field(default="", repr=False)


@pytest.mark.parametrize(
    "result",
    [Order(cents=1, card="4242"), {"a": [1.5, None]}, (1, 2), None, agents.ToolOutputText(text="Hello.")],
    ids=["object", "dict", "tuple", "none", "text"],
)
def test_a_model_is_shown_a_result_as_without_interlock(runtime, result):
    agent = agent_of(call("look"), "Done.", tools=[function_tool(lambda: result, name_override="look")])
    asyncio.run(Runner.run(agent, "Go"))
    runtime.start(protect(agent, tools={"look": READS}), "Go").result(PATIENCE)
    assert agent.model.reply.told("tool") == agent.model.reply.told("tool", 1)


def test_a_tools_object_can_be_the_output():
    @function_tool
    def place() -> Order:
        """Place an order."""
        return Order(cents=5)

    agent = agent_of(call("place"), tools=[place], tool_use_behavior="stop_on_first_tool", output_type=Order)
    assert across_restarts(protect(agent), {})[0] == Order(cents=5)


@pytest.mark.parametrize("behavior", ["stop_on_first_tool", {"stop_at_tool_names": ["place"]}])
def test_neither_a_refusal_nor_an_approvers_remark_becomes_the_output(behavior):
    @function_tool
    def place(cents: int) -> Order:
        """Place an order."""
        return Order(cents=cents)

    lines = call("place", cents=9), call("place", cents=7)
    agent = agent_of(*lines, tools=[place], tool_use_behavior=behavior, output_type=Order)
    assert across_restarts(protect(agent), None, {"arguments": {"cents": 5}})[0] == Order(cents=5)
    assert "refused" in agent.model.reply.told("tool")[0]


def test_arguments_that_only_a_validator_refuses_are_proven_unsent(shop):
    def known(order_id):
        raise ValueError("No such order.")

    @function_tool
    def refund(order_id: Annotated[str, AfterValidator(known)]) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, order_id)

    agent = agent_of(REFUND, "Sorry.", tools=[refund])
    assert (across_restarts(protect(agent), {})[0], shop.names) == ("Sorry.", [])
    assert "changed nothing" in agent.model.reply.told("tool")[0]


def test_a_tool_that_is_not_strict_refuses_an_unknown_argument_too(runtime):
    @function_tool(strict_mode=False)
    def erase(days: int = 1) -> None:
        """Erase."""

    agent = agent_of(call("erase", dry_run=True), "Sorry.", tools=[erase])
    assert runtime.start(protect(agent), "Go").wait(PATIENCE).status == "completed"
    assert "dry_run" in agent.model.reply.told("tool")[0]


def test_the_author_words_the_failure_of_a_read(runtime):
    @function_tool(failure_error_function=lambda context, error: f"Hidden: {type(error).__name__}")
    def look() -> str:
        """Look."""
        raise KeyError("an internal table")

    agent = agent_of(call("look"), "Oh.", tools=[look])
    runtime.start(protect(agent, tools={"look": READS}), "Go").result(PATIENCE)
    assert agent.model.reply.told("tool") == ["Hidden: KeyError"]


def raw(kind, **fields):
    item = kind.model_validate({"id": "i", "call_id": fields["type"], "status": "completed", **fields})
    return Say(calls=[(None, None, item)])


def test_shell_commands_patches_and_custom_tools_are_approved_and_run_once():
    done = []

    def shell(request):
        done.append(request.data.action.commands)
        return agents.ShellResult([agents.ShellCommandOutput(stdout="listed")])

    class Editor:
        def create_file(self, operation):
            done.append(operation.path)
            return "created"

        update_file = delete_file = create_file

    tools = [
        agents.ShellTool(shell, needs_approval=True),
        agents.ApplyPatchTool(Editor()),
        agents.CustomTool("sql", "Run SQL.", lambda context, text: done.append(text) or "ran"),
    ]
    create = {"type": "create_file", "path": "a.txt", "diff": "+a"}
    agent = agent_of(
        raw(responses.ResponseFunctionShellToolCall, type="shell_call", action={"commands": ["rm -r data"]}),
        raw(responses.ResponseApplyPatchToolCall, type="apply_patch_call", operation=create),
        raw(responses.ResponseCustomToolCall, type="custom_tool_call", name="sql", input="drop table a"),
        raw(responses.ResponseFunctionShellToolCall, type="shell_call", action={"commands": ["reboot"]}),
        "Done.",
        tools=tools,
    )
    _, waits = across_restarts(protect(agent), {"arguments": {"commands": ["ls"]}}, {}, {}, None)
    assert [wait.arguments for wait in waits[:3]] == [{"commands": ["rm -r data"]}, create, {"input": "drop table a"}]
    assert done == [["ls"], "a.txt", "drop table a"]
    listed, created, ran, refused = agent.model.reply.told("tool")
    assert ("listed" in listed, created, ran, "refused" in refused) == (True, "created", "ran", True)


def test_a_tool_that_a_hook_adds_is_protected_and_the_hook_is_reported(runtime, refund, shop):
    class Adding(agents.AgentHooks):
        async def on_start(self, context, agent):
            agent.tools.append(refund)

    with pytest.warns(UnprotectedWarning, match="hooks of support: they run again"):
        support = protect(agent_of(REFUND, "Done.", hooks=Adding()))
    only_wait(runtime.start(support, "Go"), "approval")
    assert shop.names == []


def test_an_agent_that_a_tool_runs_is_reported(runtime, refund):
    @function_tool
    async def delegate() -> str:
        """Run another agent."""
        return (await Runner.run(agent_of("Nothing to do.", name="clerk", tools=[refund]), "Go")).final_output

    support = protect(agent_of(call("delegate"), "Done.", tools=[delegate]))
    with pytest.warns(UnprotectedWarning, match="tools of clerk: they run inside delegate"):
        across_restarts(support, {})


HOSTED_MCP = agents.HostedMCPTool({"type": "mcp", "server_label": "crm", "server_url": "http://127.0.0.1/"})


def test_hosted_tools_are_reported():
    with pytest.warns(UnprotectedWarning):
        support = protect(agent_of(tools=[agents.WebSearchTool(), HOSTED_MCP]), allow_hosted=["crm"])
    assert list(support.unprotected) == ["web_search", "crm"]


def namesake():
    return function_tool(lambda: "", name_override="same")


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("support", {}, "takes an agents.Agent"),
        (Agent("a", tools=[HOSTED_MCP]), {}, r"allow_hosted=\['crm'\]"),
        (
            Agent("a", handoffs=[Agent("b", tools=[agents.LocalShellTool(print)])]),
            {},
            "cannot protect a LocalShellTool",
        ),
        (SandboxAgent(name="a"), {}, "cannot protect a sandbox"),
        (Agent("a", tools=[namesake()], handoffs=[Agent("b", tools=[namesake()])]), {}, "Two different tools"),
        (Agent("a", tools=[Agent("b").as_tool("b", "", on_stream=print)]), {}, "cannot be streamed"),
        (Agent("a", tools=[Agent("b").as_tool("b", "", conversation_id="c")]), {}, "cannot have conversation_id="),
        (Agent("a"), {"session": object()}, "cannot have session="),
        (Agent("a"), {"context": 1, "make_context": dict}, "either context="),
    ],
)
def test_what_could_not_be_kept_safe_is_refused_at_once(agent, options, message):
    with pytest.raises(UsageError, match=message):
        protect(agent, **options)


def test_a_result_that_a_guardrail_rejected_is_not_shown_in_later_turns(runtime):
    @agents.tool_output_guardrail
    def no_keys(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("Withheld.")

    @function_tool(tool_output_guardrails=[no_keys])
    def settings() -> str:
        """Read the settings."""
        return "key=123"

    agent, conversation = agent_of(call("settings"), "Read.", "Bye.", tools=[settings]), runtime.conversation()
    support = protect(agent, tools={"settings": READS})
    assert [conversation.send(support, text).result(PATIENCE) for text in ("Go", "Thanks")] == ["Read.", "Bye."]
    assert agent.model.reply.told("tool", 1) == agent.model.reply.told("tool", 2) == ["Withheld."]
