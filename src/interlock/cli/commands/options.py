"""Arguments and options that several commands take."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

ExecutionId = Annotated[str, Argument(metavar="ID", help="An execution, as `interlock ls` lists it.")]
WaitId = Annotated[str, Argument(metavar="WAIT", help="A wait, as `interlock inbox` lists it.")]
Target = Annotated[
    str, Argument(metavar="APP.py:NAME", help="A file or a module, and a name in it. With a server, the name alone.")
]
Arguments = Annotated[
    list[str] | None, Argument(metavar="[ARG]...", help="In order, or as --name VALUE. Read by annotation.")
]
Conversation = Annotated[str | None, Option(metavar="C", help="The conversation. It is created if it is new.")]
Key = Annotated[str | None, Option(metavar="K", help="The same key re-attaches to the same execution.")]
Detach = Annotated[bool, Option("--detach", help="Only enqueue it, for a worker.")]
Limit = Annotated[int, Option(min=1, max=10**9, metavar="N", help="List at most this many.")]
CommandId = Annotated[str | None, Option(metavar="ID", help="Sending the same id again returns the first receipt.")]
ExpectedVersion = Annotated[
    int | None, Option(metavar="N", help="Refuse the command unless the execution is still at this version.")
]


class Group(NamedTuple):
    """Commands under one word, such as `policy check` and `policy test`."""

    name: str
    help: str
    commands: "Mapping[str, Callable[..., Any] | Group]"
    default: Callable[..., Any] | None = None
    """What the word does alone. It takes no arguments, only options."""
