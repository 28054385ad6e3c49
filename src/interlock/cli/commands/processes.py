"""The commands that executions have started: listing them, reading them and stopping them."""

import time
from collections.abc import Iterator
from typing import Annotated

from rich.text import Text
from typer import Argument, Option

from ...core.errors import UsageError
from ...core.text import shorten
from ...evidence.processes import OutputView, ProcessView
from ...runtime.processes import MAX_READ_BYTES
from .. import views
from ..invocation import Backend, Exit, Invocation
from ..screen import Part, table, text
from .options import CommandId, Limit
from .reading import Within

ProcessId = Annotated[str, Argument(metavar="PROCESS", help="A process's id, or a unique prefix of it.")]

_POLL_SECONDS = 0.2
_MOST_RUNNING = 100_000


def ps(
    cli: Invocation,
    running: Annotated[bool, Option("--running", help="Leave out those that have exited.")] = False,
    conversation: Within = None,
    limit: Limit = 100,
) -> None:
    """List processes: all that are running, then the newest that have exited."""
    found = list[ProcessView]()
    if cli.has_store:
        with cli.runtime() as runtime:
            found += runtime.processes.all(conversation=conversation, state="running", limit=_MOST_RUNNING)
            exited = [] if running else runtime.processes.all(conversation=conversation, state="exited", limit=limit)
        found = list({each.id: each for each in (*found, *exited)}.values())
    rows: list[list[Part]] = [
        [
            each.id,
            views.process_state(each),
            views.ago(each.started_at),
            each.execution_id,
            views.confinement(each),
            shorten(each.command, 60),
        ]
        for each in found
    ]
    header = ["ID", "STATE", "STARTED", "EXECUTION", "SANDBOX", "COMMAND"]
    cli.report(found, lambda: table(rows, header) if rows else [text("No processes.")])


def logs(
    cli: Invocation,
    process: ProcessId,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until it exits.")] = False,
    tail: Annotated[
        int | None, Option(min=4, max=MAX_READ_BYTES, metavar="BYTES", help="Only the newest output.")
    ] = None,
) -> None:
    """Print what a process has printed, as far as that is kept."""
    if follow and cli.json:
        raise UsageError("--json prints one value, so it cannot follow. Leave one of them out.")
    with cli.runtime() as runtime:
        pieces = _pieces(runtime, process, tail, follow)
        if cli.json:
            read = list(pieces)
            kept = next(n for n in reversed(range(len(read))) if not n or read[n].start != read[n - 1].end)
            whole, last = "".join(each.text for each in read[kept:]), read[-1]
            cli.emit(OutputView(whole, read[kept].start, last.end, last.total_bytes, last.dropped_bytes, last.state))
            return
        reached = 0
        for number, piece in enumerate(pieces):
            if piece.start > reached and (number or piece.start == piece.dropped_bytes):
                cli.err.line((f"[{piece.start - reached:,} bytes were dropped here, past max_output_bytes]", "yellow"))
            cli.out.write(piece.text)
            reached = piece.end


def _pieces(runtime: Backend, process: str, tail: int | None, follow: bool) -> Iterator[OutputView]:
    read = runtime.processes.output
    yield (piece := read(process, start=None if tail else 0, limit=tail or MAX_READ_BYTES))
    goal = piece.total_bytes
    while (piece.text and piece.end < goal) or (follow and (piece.state == "running" or piece.text)):
        if not piece.text:
            time.sleep(_POLL_SECONDS)
        yield (piece := read(process, start=piece.end, limit=MAX_READ_BYTES))


def stop(
    cli: Invocation,
    process: ProcessId,
    lost: Annotated[bool, Option("--lost", help="Its machine is gone for good. Only record it as exited.")] = False,
    command_id: CommandId = None,
) -> Exit:
    """End a process, with all that it has started."""
    with cli.runtime() as runtime:
        receipt = runtime.processes.stop(process, lost=lost, command_id=command_id)

        def lines() -> Iterator[Text]:
            stopped = runtime.processes.get(process)
            yield text(("stop", "bold"), f" {receipt.state}", (f"  command {receipt.command_id}", "dim"))
            yield text(f"Process {stopped.id}: ", views.process_state(stopped), ".")
            if stopped.state == "running" and not stopped.here:
                advice = f"If that is gone for good, `interlock stop {stopped.id} --lost` records it as exited."
                yield text(f"A worker on {stopped.host} ends it. {cli.advice.within(advice)}")

        cli.report(receipt, lines)
    return Exit.OK
