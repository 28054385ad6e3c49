"""The journal's rows. Fields are in the order of their table's columns.

None of these holds content. Prompts, arguments, results and answers are the bodies of events, and a field
that ends in `_seq` names the event that carries one.
"""

from typing import ClassVar, Literal

from msgspec import Struct

Status = Literal[
    "queued", "running", "recovering", "waiting", "paused", "cancelling", "completed", "failed", "cancelled"
]
EffectState = Literal["planned", "dispatched", "succeeded", "failed", "not_started", "unknown"]
Cause = Literal["initial", "continue", "answer", "timer", "recovery"]
OperationClass = Literal["query", "mutation"]
EffectKind = Literal["step", "capability", "model", "child", "helper"]
WaitKind = Literal[
    "approval", "question", "reconciliation", "budget", "takeover", "timer", "child", "signal", "steer", "process"
]
WaitState = Literal["open", "answered", "rejected", "expired", "closed"]
Verdict = Literal["allow", "ask", "takeover", "deny"]
ProviderName = Literal["local", "temporal"]
ReceiptState = Literal["accepted", "applied", "rejected"]

DEFAULT_TENANT = "default"
PROXIED = "mcp@"
"""How the module of an MCP client's call begins. No file has such a name."""
FOR_PEOPLE: tuple[WaitKind, ...] = ("reconciliation", "approval", "takeover", "question", "budget")
"""The waits that only a person can settle, the most pressing first."""


class Record(Struct, frozen=True, gc=False):
    table: ClassVar[str]
    key: ClassVar[tuple[str, ...]] = ("id",)
    """The first fields."""


class Caller(Struct, frozen=True):
    """Who asks for a change, and by which way in."""

    principal: str
    source: str
    tenant: str = DEFAULT_TENANT


class Conversation(Record, frozen=True):
    table = "conversations"

    id: str
    tenant: str
    principal: str
    created_at: float


class Execution(Record, frozen=True):
    table = "executions"

    id: str
    tenant: str
    principal: str
    source: str
    conversation_id: str
    run_id: str
    root_id: str
    program: str
    module: str
    kind: Literal["workflow", "agent", "call"]
    input_digest: str
    key_seed: str
    """Idempotency keys derive from this. A retry inherits it; a fork does not."""
    created_at: float
    updated_at: float
    status_at: float
    start_key: str | None = None
    parent_id: str | None = None
    depth: int = 0
    origin_id: str | None = None
    """The execution that this one was forked or retried from."""
    follows_id: str | None = None
    """The turn before this one in the conversation's graph of messages."""
    message_id: str | None = None
    reply_id: str | None = None
    queue: str = "default"
    priority: int = 0
    revision: str | None = None
    variant: str | None = None
    """Tells its program from others of the same name."""
    code: Literal["keep", "latest"] | None = None
    status: Status = "queued"
    reason: str | None = None
    detail_seq: int | None = None
    """The result, the failure, or the explanation of a pause."""
    version: int = 1
    pending: Literal["pause", "step", "stepped", "cancel"] | None = None
    resume_seq: int | None = None
    """Set while the execution is paused with the intent to resume."""
    wake_at: float | None = None
    """From when a worker may claim it."""
    cause: Cause = "initial"
    cause_id: str | None = None
    generation: int = 0
    attempt_id: str | None = None
    worker_id: str | None = None
    attempt_seq: int = 0
    """The head as the owner's last transaction left it."""
    head_seq: int = 0
    head_mac: bytes = b""
    checkpoint: int = 0
    recoveries: int = 0
    """Interruptions since the checkpoint last moved."""
    budgeted: bool = False
    used_effects: int = 0
    used_tokens: int = 0
    used_cost: float = 0.0
    used_active_seconds: float = 0.0
    used_waiting_seconds: float = 0.0
    provider: ProviderName | None = None
    """Set once one has had it."""
    handed_for: float | None = None
    handed_until: float | None = None
    """Its provider was told of that `wake_at`, and is told again if it has brought no attempt by this time."""


class Event(Record, frozen=True):
    table = "events"
    key = ("execution_id", "seq")

    execution_id: str
    seq: int
    at: float
    type: str
    attempt_id: str | None
    source: str
    subject_id: str | None
    data: str
    mac: bytes


class Content(Record, frozen=True):
    table = "contents"
    key = ("execution_id", "seq")

    execution_id: str
    seq: int
    body: bytes


class Document(Record, frozen=True):
    """A contract or a revision, stored once under its digest."""

    table = "documents"

    id: str
    body: bytes


class Effect(Record, frozen=True):
    table = "effects"
    key = ("execution_id", "position")

    execution_id: str
    position: str
    id: str
    name: str
    kind: EffectKind
    operation: OperationClass
    contract_id: str
    fingerprint: str
    """A keyed digest of the name and the arguments."""
    revision: str | None = None
    state: EffectState = "planned"
    reason: str | None = None
    planned_seq: int = 0
    report_seq: int | None = None
    """The latest result or error."""
    outcome_seq: int | None = None
    """Set once the caller's outcome is fixed. Until then a failed or unknown effect may be sent again."""
    dispatches: int = 0
    failures: int = 0
    doubtful: bool = False
    """Some dispatch may have happened."""
    abandoned: bool = False
    unheard: bool = False
    """The caller never learns how this write ended: it stopped waiting, or the write was abandoned."""
    first_dispatched_at: float | None = None
    retry_at: float | None = None
    updated_at: float = 0.0
    verdict: Verdict | None = None
    rule: str | None = None
    """What the gate last decided, and by which rule."""
    edit_seq: int | None = None
    """The arguments as a person changed them. `fingerprint` is then of these."""
    asked_fingerprint: str | None = None
    """After an edit, the fingerprint of the program's own call, which a replay makes again."""

    @property
    def arguments_seq(self) -> int:
        """The arguments that are really sent."""
        return self.edit_seq or self.planned_seq


class Doubt(Record, frozen=True):
    """One dispatch of a mutation whose outcome was not confirmed."""

    table = "doubts"
    key = ("effect_id", "dispatch")

    effect_id: str
    dispatch: int
    worker_id: str
    ended_at: float | None = None
    """When the call was known to have stopped running in its worker."""
    late_result_seq: int | None = None


class Passage(Record, frozen=True):
    """One dispatch that a gateway process took on. Its key is what keeps that from happening twice."""

    table = "passages"
    key = ("effect_id", "dispatch")

    effect_id: str
    dispatch: int
    gateway_id: str
    """Its lease."""
    ended_at: float | None = None
    """When the gateway was known to be dead, or done with the call."""
    late_result_seq: int | None = None


class Wait(Record, frozen=True):
    table = "waits"

    id: str
    execution_id: str
    position: str
    kind: WaitKind
    digest: str
    """What the answer is bound to: the contract and arguments, or the question."""
    opened_seq: int
    opened_at: float
    effect_id: str | None = None
    target: str | None = None
    """The child, the process, or the signal's digest."""
    reason: str | None = None
    attempt_id: str | None = None
    """Set on a live question, which lasts no longer than this attempt."""
    due_at: float | None = None
    """The deadline; for a reconciliation, the next check."""
    automatic: bool = False
    """A check that may settle it without a person is scheduled."""
    state: WaitState = "open"
    report_seq: int | None = None
    """What the latest check found."""
    settled_seq: int | None = None
    settled_at: float | None = None
    settled_by: str | None = None
    command_id: str | None = None


class Twin(Record, frozen=True):
    """A write that a person was shown, or acknowledged, before allowing an identical one."""

    table = "twins"
    key = ("holder_id", "effect_id")

    holder_id: str
    """The approval, or the fork or retry."""
    effect_id: str


class Inheritance(Record, frozen=True):
    """An outcome that a fork or retry takes over by reference."""

    table = "inheritances"
    key = ("execution_id", "subject_id")

    execution_id: str
    subject_id: str
    turn: int
    """Its place in the order of delivery. Negative, so that it precedes the execution's own outcomes."""
    abandoned: bool = False


class Command(Record, frozen=True):
    table = "commands"
    key = ("tenant", "id")

    tenant: str
    id: str
    execution_id: str
    kind: str
    digest: str
    principal: str
    source: str
    accepted_seq: int
    accepted_at: float
    state: ReceiptState = "accepted"
    code: str | None = None
    target: str | None = None
    """The wait, the effect, the process, the signal's digest, or the execution that a fork or retry made."""

    @property
    def made_id(self) -> str | None:
        return self.target if self.kind in ("fork", "retry") else None


class Budget(Record, frozen=True):
    """Limits for a whole tree of executions. None is unlimited."""

    table = "budgets"

    id: str
    tokens: int | None = None
    cost: float | None = None
    effects: int | None = None
    active_seconds: float | None = None
    waiting_seconds: float | None = None


class OwedReply(Record, frozen=True):
    """An MCP client's call whose last word has not reached it."""

    table = "owed_replies"
    key = ("execution_id",)

    execution_id: str
    asker: str
    fingerprint: str


class Lease(Record, frozen=True):
    """A worker's hold on all of its attempts."""

    table = "leases"

    id: str
    pid: int
    expires_at: float
    ended_at: float | None = None
    """When the worker's process was known to be dead. An expired lease does not show that."""
