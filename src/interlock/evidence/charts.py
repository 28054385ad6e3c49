"""An execution in time. Each `seq` is that of the event with which the entry begins, so it orders them all."""

from typing import Literal

from msgspec import Struct

from ..core.processes import ExitReason, ProcessKind
from ..core.records import Cause, EffectKind, EffectState, OperationClass, ReceiptState, Status, WaitKind, WaitState

AttemptEnding = Literal["waiting", "paused", "queued", "completed", "failed", "cancelled", "checked", "interrupted"]
Interruption = Literal["worker_died", "lease_expired", "shutdown", "restored"]
NoteType = Literal[
    "execution_created",
    "execution_branched",
    "revision_adopted",
    "code_accepted",
    "packages_changed",
    "conversation_tainted",
    "update_reported",
]


class TimelineAttempt(Struct):
    id: str
    seq: int
    number: int
    cause: Cause
    worker_id: str
    host: str | None
    inspecting: bool
    """It ran only to check unknown writes."""
    started_at: float
    ended_at: float | None = None
    """After a crash, when its worker was last heard from."""
    ending: AttemptEnding | None = None
    interruption: Interruption | None = None
    interrupted_seq: int | None = None
    interrupted_at: float | None = None
    """When the interruption was noticed."""


class TimelineDispatch(Struct, omit_defaults=True, gc=False):
    at: float
    state: EffectState
    """As the dispatch ended, whatever was found out later."""
    ended_at: float | None = None
    reason: str | None = None


class TimelineFinding(Struct, gc=False):
    """What was learnt about a write after it had become unknown."""

    at: float
    type: Literal["checked", "late", "resolved"]
    verdict: str
    """For `resolved`: applied, not_applied or abandon. For `late`: how the call ended after it was given up."""
    by: str | None
    """Who resolved it: a principal, or `reconciler`."""


class TimelineEffect(Struct, omit_defaults=True):
    id: str
    seq: int
    """Negative for an inherited one."""
    name: str
    kind: EffectKind
    operation: OperationClass
    state: EffectState
    at: float | None = None
    """When it was planned. An inherited one has no times."""
    reason: str | None = None
    abandoned: bool = False
    edited: bool = False
    excerpt: str | None = None
    """How the JSON of its arguments begins, for a caller with `content`."""
    child_id: str | None = None
    dispatches: list[TimelineDispatch] = []
    findings: list[TimelineFinding] = []


class TimelineWait(Struct):
    id: str
    seq: int
    kind: WaitKind
    state: WaitState
    effect_id: str | None
    child_id: str | None
    opened_at: float
    due_at: float | None
    settled_at: float | None
    settled_by: str | None


class TimelineCommand(Struct):
    id: str
    seq: int
    kind: str
    state: ReceiptState
    code: str | None
    principal: str
    source: str
    made_id: str | None
    """The execution that a fork or retry made."""
    accepted_at: float
    concluded_at: float | None
    """When it was applied or rejected."""


class TimelineProcess(Struct):
    id: str
    seq: int
    kind: ProcessKind
    effect_id: str
    started_at: float
    stopping_at: float | None = None
    """When it was told to stop."""
    ended_at: float | None = None
    """When its exit was recorded."""
    reason: ExitReason | Literal["not_started"] | None = None
    exit_code: int | None = None


class TimelineStop(Struct):
    """A pause, or the end."""

    seq: int
    status: Status
    reason: str | None
    at: float
    until: float | None = None


class TimelineNote(Struct):
    seq: int
    type: NoteType
    at: float


class TimelineChild(Struct):
    id: str
    program: str
    status: Status
    reason: str | None
    created_at: float
    ended_at: float | None


class Timeline(Struct, frozen=True):
    """An entry replaces the earlier one of its list that has its `seq`."""

    execution_id: str
    now: float
    cursor: str
    """Pass this for what is new or has changed."""
    whole: bool
    """It starts from the beginning, so drop what you hold. A restore from a backup makes a cursor do that too."""
    more: bool
    """The limit cut it short. Ask again at once."""
    attempts: list[TimelineAttempt]
    effects: list[TimelineEffect]
    waits: list[TimelineWait]
    commands: list[TimelineCommand]
    processes: list[TimelineProcess]
    stops: list[TimelineStop]
    notes: list[TimelineNote]
    children: list[TimelineChild] | None
    """All of them, or null if none has changed."""
