"""What stands in the way of erasing or pruning."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from ...core.processes import Process
from ...core.records import Effect, Execution
from ...core.transitions import TERMINAL
from ...journal.reader import Reader, listed

Reason = Literal[
    "unfinished",
    "live_fork",
    "unknown_write",
    "recent",
    "later_turn",
    "holds_repeats",
    "live_grant",
    "broken_chain",
    "live_process",
]


class Hold(msgspec.Struct, frozen=True):
    reason: Reason
    execution_id: str
    explanation: str


def needs(reader: Reader, executions: list[Execution]) -> Iterator[Hold]:
    """Why any of these still needs its records, however old they are."""
    for write in reader.all(Effect, "writes_in_doubt", ids=listed(each.id for each in executions)):
        yield Hold(
            "unknown_write",
            write.execution_id,
            f"The outcome of {write.name} is unknown{', and was abandoned' * bool(write.abandoned)}. "
            f"`interlock resolve {write.id}` settles it, with --applied or --not-applied.",
        )
    for process in reader.all(Process, "processes_running_in", ids=listed(each.id for each in executions)):
        yield Hold(
            "live_process",
            process.execution_id,
            f"Process {process.id} is running. Let it finish, or end it with `interlock stop {process.id}`.",
        )
    for execution in executions:
        name = f"{execution.id} ({execution.program})"
        if execution.status not in TERMINAL:
            who = f"The fork or retry {name} of {execution.origin_id}" if execution.origin_id else f"Execution {name}"
            yield Hold(
                "live_fork" if execution.origin_id else "unfinished",
                execution.id,
                f"{who} is {execution.status}. Let it finish, or end it with `interlock cancel {execution.id}`.",
            )
        elif execution.attempt_id:
            yield Hold("unfinished", execution.id, f"A worker is checking the writes of {name}. Let it finish.")
