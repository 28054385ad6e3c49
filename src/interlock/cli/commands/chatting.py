"""Commands that take part in an agent's conversation."""

from typing import Annotated, Any

from typer import Argument, Option

from ...agents import Agent
from ...core.errors import UsageError
from ...runtime.conversations import Conversation as Talk
from ...settings import load_settings
from .. import lookups
from ..chat import Chat, tool_arguments
from ..foreground import enqueued, see_through
from ..invocation import Invocation
from ..loading import load_program, split_target
from .options import Conversation, Detach, Key, Target


def _load_agent(cli: Invocation, target: str) -> Agent[Any]:
    cli.reports_outcome = True
    cli.advice.app = split_target(target)[0]
    if not isinstance(agent := load_program(target), Agent):
        raise UsageError(f"{target} is a workflow, not an agent. Start it with `interlock run {target}`.")
    return agent


def chat(
    cli: Invocation,
    target: Target,
    conversation: Annotated[str | None, Option(metavar="C", help="Default: the agent's latest chat.")] = None,
    new: Annotated[bool, Option("--new", help="Start a new conversation.")] = False,
) -> int:
    """Talk to an agent. It picks up where it was, and what you type while it works steers it."""
    if new and conversation is not None:
        raise UsageError("Give --new or --conversation, not both. A conversation with a new name is created.")
    agent = _load_agent(cli, target)
    with cli.runtime(create=True) as runtime:
        if conversation is None:
            conversation = (not new and lookups.latest_chat(runtime, agent)) or f"chat-{runtime.host.new_id()[:8]}"
        return Chat(cli, runtime, agent, Talk(runtime, conversation)).hold()


def call(
    cli: Invocation,
    target: Target,
    tool: Annotated[str, Argument(metavar="TOOL", help="One of the agent's tools.")],
    arguments: Annotated[
        list[str] | None, Argument(metavar="[ARG]...", help="In order, or as --name VALUE. Read by annotation.")
    ] = None,
    conversation: Conversation = None,
    key: Key = None,
    detach: Detach = False,
) -> int:
    """Call an agent's tool yourself. It passes the gate, and the conversation's later turns see it."""
    agent = _load_agent(cli, target)
    plain = tool_arguments(agent, tool, arguments or (), load_settings().limits)
    with cli.runtime(create=True) as runtime:
        handle = runtime.options(key=key, conversation=conversation).start(agent.forced_call, tool, plain)
        return enqueued(cli, handle) if detach else see_through(cli, runtime, handle.id)
