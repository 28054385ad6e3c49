"""Operating-system commands that executions own. Fields are in the order of their table's columns."""

from typing import Literal

from .records import Record

ProcessKind = Literal["foreground", "background", "update"]
ProcessState = Literal["running", "exited"]
Sandbox = Literal["bubblewrap", "none"]
StopReason = Literal["stopped", "cancelled"]
ExitReason = Literal["finished", "timeout", "stopped", "cancelled", "lost"]
"""`lost`: its supervisor or its machine went down, so nobody knows its exit status."""


class Process(Record, frozen=True):
    """It holds no process id: a number that is saved may come to belong to any other process."""

    table = "processes"

    id: str
    execution_id: str
    conversation_id: str
    effect_id: str
    kind: ProcessKind
    host: str
    sandbox: Sandbox
    network: bool
    command_seq: int
    started_at: float
    state: ProcessState = "running"
    stopping: StopReason | None = None
    reason: ExitReason | None = None
    exit_code: int | None = None
    ended_at: float | None = None


class Update(Record, frozen=True):
    """A process that updates a worker, whose conversation is told the result."""

    table = "updates"

    id: str
    contracts: str
    """A JSON object with a digest of each tool that the asking agent had before."""
    window_seconds: float
    """`auto_resume_window_seconds` when it began."""
    reported: bool = False
