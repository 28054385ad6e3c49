"""Processes as people see them."""

from msgspec import Struct

from ..core.processes import ExitReason, Process, ProcessKind, ProcessState, Sandbox
from ..core.retention import ERASED_VALUE
from ..core.values import load
from ..journal.reader import Reader
from ..machine.supervised import Supervised


class ProcessView(Struct, frozen=True):
    id: str
    state: ProcessState
    execution_id: str
    conversation_id: str
    effect_id: str
    kind: ProcessKind
    command: str
    sandbox: Sandbox
    network: bool
    host: str
    here: bool
    """Its output is on the machine that answers."""
    pid: int | None
    """Its supervisor's, while it runs here."""
    started_at: float
    stopping: bool
    reason: ExitReason | None
    exit_code: int | None
    """128 plus the signal's number, if a signal ended it."""
    ended_at: float | None


class OutputView(Struct, frozen=True):
    """Both of a process's streams, as it printed them. Places count bytes from its first."""

    text: str
    start: int
    end: int
    """Where to read on from."""
    total_bytes: int
    dropped_bytes: int
    """The oldest, which the cap has pushed out."""
    state: ProcessState
    """As it was before the text was read, so that nothing follows the end of one that has exited."""


def process_view(reader: Reader, process: Process, supervised: Supervised) -> ProcessView:
    running = process.state == "running"
    return ProcessView(
        id=process.id,
        state=process.state,
        execution_id=process.execution_id,
        conversation_id=process.conversation_id,
        effect_id=process.effect_id,
        kind=process.kind,
        command=load(reader.kept_content(process.execution_id, process.command_seq) or ERASED_VALUE),
        sandbox=process.sandbox,
        network=bool(process.network),
        host=process.host,
        here=supervised.is_here,
        pid=supervised.pid if running else None,
        started_at=process.started_at,
        stopping=running and process.stopping is not None,
        reason=process.reason,
        exit_code=process.exit_code,
        ended_at=process.ended_at,
    )
