"""An application whose agent has the built-in tools. A message is a tool's name and its arguments as JSON."""

import json

from interlock import Agent, File, capability, current, receive, tools, workflow
from interlock.core.attachments import Attachment
from support.models import Strict, call, prompts

__all__ = ["helper", "serve", "serve_and_wait"]


@capability(operation="query")
def photograph(png: str) -> Attachment:
    """Returns a picture."""
    return current().attach(File("shot.png", bytes.fromhex(png)))


def reply(messages):
    if messages[-1].parts[-1].part_kind == "tool-return":
        return "That is done."
    name, _, arguments = prompts(messages)[-1].partition(" ")
    return call(name, **json.loads(arguments))


helper = Agent("helper", model=Strict(reply), capabilities=[tools.run_command, photograph])


@workflow
def serve(commands: list[str]) -> None:
    for command in commands:
        tools.run_command(command, background=True)
    receive("done")


@workflow
def serve_and_wait(command: str) -> int | None:
    return tools.wait_for_process(tools.run_command(command, background=True).id).exit_code
