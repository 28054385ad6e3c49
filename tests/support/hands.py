"""Calling the built-in tools, and looking at the processes and files that they leave."""

import contextlib
import secrets
from pathlib import Path

import psutil

from interlock import ExecutionFailed, tools, workflow
from interlock.core.records import Conversation
from support.executions import PATIENCE
from support.waiting import until

ALLOW_ALL = '[[rule]]\nname = "all"\ndecision = "allow"\nwhen = "true"\n'


@workflow
def use(tool: str, arguments: dict) -> dict | list | str:
    import msgspec

    return msgspec.to_builtins(getattr(tools, tool)(**arguments))


def start(runtime, tool, conversation="work", /, **arguments):
    return runtime.options(conversation=conversation).start(use, tool, arguments)


def call(runtime, tool, conversation="work", /, **arguments):
    """The tool's result as JSON data. It raises what the tool raised."""
    try:
        return start(runtime, tool, conversation, **arguments).result(PATIENCE)
    except ExecutionFailed as failed:
        raise failed.__cause__ from None


def workspace_of(runtime, conversation="work"):
    return runtime._parts.folders.workspace(
        runtime._parts.journal.read(lambda db: db.get(Conversation, conversation))
    ).root


def sleeper():
    """A command that no other process on this machine has."""
    return f"sleep 600.{secrets.randbelow(10**9)}"


def running(command):
    """The processes of one `sleeper`."""
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if each.info["cmdline"] == command.split()]


def supervisors(folder):
    """Those whose folder lies under this one."""
    lines = {each: each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])}
    return [
        process
        for process, words in lines.items()
        if len(words) == 6 and words[3].endswith("supervisor.py") and Path(words[4]).is_relative_to(folder)
    ]


def stop_all_under(folder):
    for supervisor in supervisors(folder):
        with contextlib.suppress(psutil.Error, OSError):
            (Path(supervisor.cmdline()[4]) / "stop").touch()
    until(lambda: not supervisors(folder))
