"""Commands that take part in an agent's conversation."""

import contextlib
import secrets
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ...agents import Agent
from ...core.errors import NotFound, UsageError
from ...engine.admission import Input, prepare_input
from ...engine.programs import Program
from ...runtime.conversations import as_own_agent
from ...settings import load_settings
from ..arguments import as_spelt
from ..assistant import Model, Workspace, choose_workspace, ready_assistant
from ..chat import Chat, Partner, tool_arguments
from ..foreground import minding_key, take_up
from ..invocation import Invocation
from ..loading import load_program, split_target
from ..served import served_program, tool_parameters
from .options import Arguments, Conversation, Detach, Key, Target

if TYPE_CHECKING:
    from ...runtime.catalog import ProgramView


def _load_agent(cli: Invocation, target: str) -> Program[..., Any]:
    cli.advice.app = split_target(target)[0]
    if (agent := load_program(target)).kind != "agent":
        raise _no_agent(target)
    return agent


def _with_tools(agent: Program[..., Any]) -> Agent[Any]:
    return as_own_agent(agent, "calls its tools only itself")


def _served_agent(cli: Invocation, target: str) -> "ProgramView":
    if (agent := served_program(cli.client, target)).kind != "agent":
        raise _no_agent(target)
    return agent


def _no_agent(target: str) -> UsageError:
    return UsageError(f"{target} is a workflow, not an agent. Start it with `interlock run {target}`.")


def _partner(cli: Invocation, target: str | None, model: str | None) -> Partner:
    if cli.server and target:
        served = _served_agent(cli, target)
        tools = [each.name for each in served.tools]
        return Partner(
            served.name, served.program, tools, lambda tool, words: tool_parameters(served, tool).read(words)
        )
    agent = ready_assistant(cli, model or "", can_restart=False) if target is None else _load_agent(cli, target)
    limits = load_settings().limits
    tools = list(agent.tools) if isinstance(agent, Agent) else []
    return Partner(
        agent, agent.name, tools, lambda tool, words: tool_arguments(_with_tools(agent), tool, words, limits)
    )


def chat(
    cli: Invocation,
    target: Annotated[
        str | None, Argument(metavar="[APP.py:NAME]", help="An agent in a file. With a server, its name alone.")
    ] = None,
    model: Model = None,
    workspace: Workspace = None,
    conversation: Annotated[str | None, Option(metavar="C", help="Default: the agent's latest chat.")] = None,
    new: Annotated[bool, Option("--new", help="Start a new conversation.")] = False,
) -> int:
    """Talk to an agent. It picks up where it was, and what you type while it works steers it."""
    if new and conversation is not None:
        raise UsageError("Give --new or --conversation, not both. A conversation with a new name is created.")
    cli.reports_outcome = True
    if (target is None) == (model is None):
        raise UsageError("Name an agent, as in app.py:support, or else a model for the ready assistant with --model.")
    if cli.server and (model or workspace):
        raise UsageError("A server has its own model and workspace. `interlock chat assistant` talks to its assistant.")
    choose_workspace(workspace)
    agent = _partner(cli, target, model)
    with cli.runtime(create=True) as runtime:
        if conversation is None:
            conversation = (not new and runtime.lookups.latest_chat(agent.program)) or f"chat-{secrets.token_hex(4)}"
        return Chat(cli, runtime, agent, conversation).hold()


def call(
    cli: Invocation,
    target: Target,
    tool: Annotated[str, Argument(metavar="TOOL", help="One of the agent's tools.")],
    arguments: Arguments = None,
    conversation: Conversation = None,
    key: Key = None,
    detach: Detach = False,
) -> int:
    """Call an agent's tool yourself. It passes the gate, and the conversation's later turns see it."""
    cli.reports_outcome = True
    if cli.server:
        client = cli.client
        with minding_key(cli, key):
            served = _served_agent(cli, target)
            plain = tool_parameters(served, tool).read(arguments or ())
        if conversation is None and key:  # Sent again, it must name the conversation that it began.
            with contextlib.suppress(NotFound):
                conversation = client.handle(client.lookups.by_key(key).id).snapshot(brief=True).conversation_id
        started = client.conversation(conversation).call(served.name, tool, plain, key=key)
        return take_up(cli, client, started.id, detach=detach)
    with minding_key(cli, key):
        agent = _with_tools(_load_agent(cli, target))
        prepared = _forced_input(agent, tool, arguments or [])
    with cli.local_runtime(create=True) as runtime:
        handle = runtime.options(key=key, conversation=conversation).start_prepared(agent.forced_call, prepared)
        return take_up(cli, runtime, handle.id, detach=detach)


def _forced_input(agent: Agent[Any], tool: str, words: list[str]) -> Input:
    """To the errand the tool's arguments are plain data, so only the tool's signature knows their defaults."""
    limits = load_settings().limits
    plain = tool_arguments(agent, tool, words, limits)
    signature = agent.tools[tool].operation.signature
    spelt = {name: each for name, each in signature.named(*as_spelt(signature, words)).items() if name in plain}
    given = {"tool": tool, "arguments": signature.given(signature.from_plain(plain), plain, spelt)}
    return prepare_input(agent.forced_call, (tool, plain), {}, limits, keyed=False)._replace(given=given)
