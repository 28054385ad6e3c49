"""Whether an execution that lost its worker may go on without a person."""

from typing import NamedTuple

from .records import Execution


class Proposal(NamedTuple):
    """Recorded when the execution is interrupted, and checked when a worker could resume it."""

    execution_id: str
    checkpoint: int
    command_id: str
    deadline: float | None


def propose(execution: Execution, seq: int, last_activity: float, window_seconds: float) -> Proposal | None:
    """The intent to resume after the interruption at `seq`, or None where resuming is switched off."""
    if window_seconds == 0:
        return None
    deadline = None if window_seconds < 0 else last_activity + window_seconds
    return Proposal(execution.id, execution.checkpoint, f"resume-{execution.id}-{seq}", deadline)


def within_window(last_activity: float | None, window_seconds: float, now: float) -> bool:
    """With no `last_activity`, the activity is still going on."""
    return window_seconds < 0 or last_activity is None or now <= last_activity + window_seconds


def objection(proposal: Proposal, execution: Execution, now: float, max_recoveries: int) -> str | None:
    """The reason why the execution must stay paused, if there is one."""
    if proposal.execution_id != execution.id or proposal.checkpoint > execution.checkpoint:
        return "bad_proposal"
    if execution.recoveries > max_recoveries:
        return "recovery_limit"
    if proposal.deadline is not None and now > proposal.deadline:
        return "resume_window"
    return None
