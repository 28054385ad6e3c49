"""Commands for the browsers that agents have open, and their recordings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from typer import Argument, Option

from ...core.errors import NotFound
from ...core.text import counted, shorten
from .. import views
from ..invocation import Invocation
from ..screen import Part, table, text
from .options import Group

if TYPE_CHECKING:
    from ...broker.messages import Recording

Of = Annotated[str, Argument(metavar="CONVERSATION", help="The whole id of a conversation.")]


def list_(cli: Invocation) -> None:
    """List the conversations that have a browser open on this machine, or on the server's."""
    found = cli.listed(lambda runtime: runtime.browser.all())
    rows: list[list[Part]] = [
        [
            each.conversation_id,
            (each.control.person, "yellow") if each.control else "agent",
            ("yes", "red") if each.recording else "no",
            str(len(each.tabs)),
            views.ago(each.used_at or 0),
            shorten(next((tab.url for tab in each.tabs if tab.current), "-"), 70),
        ]
        for each in found
    ]
    header = ["CONVERSATION", "CONTROL", "RECORDING", "TABS", "USED", "ADDRESS"]
    cli.report(found, lambda: table(rows, header) if rows else [text("No browser is open.")])


def close(cli: Invocation, conversation: Of) -> None:
    """Close a conversation's browser. Its tabs and its sign-ins are lost."""
    with cli.runtime() as runtime:
        closed = runtime.browser.close(conversation)
    said = f"Closed the browser of {conversation}." if closed else f"{conversation} has no browser open."
    cli.report({"closed": closed}, lambda: [text(said)])


def start(cli: Invocation, conversation: Of) -> None:
    """Start recording a conversation's browser. Secret fields are blacked out, and nothing typed is logged."""
    with cli.runtime() as runtime:
        started = runtime.browser.start_recording(conversation)
    cli.report(started, lambda: [text(f"Recording {started.id} is running, started by {started.started_by}.")])


def stop(cli: Invocation, conversation: Of) -> None:
    """Stop the running recording."""
    with cli.runtime() as runtime:
        done = runtime.browser.stop_recording(conversation)
    size = f"{counted(done.frames, 'picture')}, {decimal(done.size_bytes)}"
    cli.report(done, lambda: [text(f"Recording {done.id} has stopped: {size}.")])


def recordings(cli: Invocation, conversation: Of) -> None:
    """List a conversation's recordings, the oldest first."""
    with cli.runtime() as runtime:
        found = runtime.browser.recordings(conversation)
    rows: list[list[Part]] = [
        [
            each.id,
            each.ended_because or "running",
            views.ago(each.started_at),
            each.started_by,
            *((str(each.frames), decimal(each.size_bytes)) if each.ended_at else ("-", "-")),
        ]
        for each in found
    ]
    header = ["ID", "STATE", "STARTED", "BY", "PICTURES", "SIZE"]
    cli.report(found, lambda: table(rows, header) if rows else [text("No recordings.")])


def save(
    cli: Invocation,
    conversation: Of,
    file: Annotated[Path, Argument(metavar="FILE", help="A new ZIP file.")],
    recording: Annotated[
        str | None, Option(metavar="ID", help="Its id, or a unique prefix. By default, the latest that has ended.")
    ] = None,
) -> None:
    """Save a recording: its pictures, and its log."""
    with cli.runtime() as runtime:
        chosen = _chosen(runtime.browser.recordings(conversation), recording)
        path = runtime.browser.save_recording(conversation, chosen.id, file)
    cli.report({"id": chosen.id, "path": str(path)}, lambda: [text(f"Saved recording {chosen.id} to {path}.")])


def _chosen(every: "list[Recording]", prefix: str | None) -> "Recording":
    found = [each for each in every if each.ended_at and each.id.startswith(prefix or "")]
    if not found or (prefix and len(found) > 1):
        problem = "Several recordings have that prefix" if found else "There is no such recording that has ended"
        raise NotFound(f"{problem}. `interlock browser recording list CONVERSATION` lists them.")
    return found[-1]


_RECORDING = Group(
    "recording", "Record a conversation's browser.", {"start": start, "stop": stop, "list": recordings, "save": save}
)
GROUP = Group(
    "browser",
    "See, close and record the browsers of agents. Alone, it lists them.",
    {"list": list_, "close": close, "recording": _RECORDING},
    list_,
)
