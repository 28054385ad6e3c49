"""An execution as people see it: where it stands, why, and what can be done."""

from typing import Any, Literal, cast

import msgspec

from ..core import transitions
from ..core.failures import Failure, decode_failure
from ..core.records import FOR_PEOPLE, PROXIED, Command, Effect, Execution, Lease, ReceiptState, Status, Wait
from ..core.retention import ERASED_VALUE, Erasure
from ..core.transitions import TERMINAL
from ..core.values import load
from ..journal.reader import Reader
from .checkpoints import cut_at, retry_checkpoint, retry_of
from .effects import EffectView, effect_view, effects_of
from .revisions import code_difference, not_retained
from .usage import BudgetView, tree_budget
from .waits import WaitView, wait_view

CommandKind = Literal[
    "pause", "continue", "step", "cancel", "steer", "signal", "code", "budget", "fork", "retry", "move"
]

_CONTINUE = "`interlock continue {id}` resumes it."
_WORKER_GONE = (
    "Its worker has died or gone silent, so a write that is shown as dispatched may or may not have happened. "
    "`interlock worker APP.py` recovers it."
)
_EXPLANATIONS = {
    "behind": "It waits for the turn before it in its branch.",
    "approval": "A call needs approval. `interlock inbox` shows it.",
    "question": "It has a question. `interlock inbox` shows it.",
    "takeover": "A person has to do something. `interlock inbox` shows what.",
    "reconciliation": "The outcome of a write is unknown. `interlock inbox` shows what is known.",
    "budget": "Its budget is spent. `interlock budget {id}` shows and raises it.",
    "timer": "It is asleep.",
    "retry": "A call failed, and is tried again shortly.",
    "child": "It waits for a child.",
    "process": "It waits for a process to exit. `interlock ps` lists them.",
    "signal": "It waits for a signal. `interlock signal {id} NAME VALUE` sends one.",
    "requested": f"A person paused it. {_CONTINUE}",
    "step": f"It paused after one effect. `interlock step {{id}}` does another, and {_CONTINUE}",
    "forked": f"A new reply starts paused, so that it can be steered first. {_CONTINUE}",
    "interrupted": "Its worker stopped. The next worker that has its code resumes it.",
    "shutdown": "Its worker shut down. The next worker that has its code resumes it.",
    "auto_resume_off": f"Its worker stopped, and auto_resume_window_seconds is 0. {_CONTINUE}",
    "resume_window": f"Its worker stopped, and no other came within auto_resume_window_seconds. {_CONTINUE}",
    "recovery_limit": (
        "Its worker died again and again with no progress in between, so it is no longer retried. One of its "
        f"steps may be killing the worker. Once that is fixed, {_CONTINUE}"
    ),
    "restored": (
        "If none of them was made, `interlock continue {id}` resumes it, and `interlock step {id}` does one effect. "
        "Both would repeat a write that was made, so then end it with `interlock cancel {id}`."
    ),
    "bad_proposal": f"The plan to resume it does not fit its journal. {_CONTINUE}",
    "mismatch": (
        "Nothing new was run. Make the code repeatable, add a migration, or go back to its own code with "
        f"`interlock code {{id}} keep`. Then {_CONTINUE}"
    ),
    "missing_code": f"Nothing new was run. Restore what is missing, or choose other code. Then {_CONTINUE}",
    "bad_model": f"Correct the model, and take that code with `interlock code {{id}} latest`. Then {_CONTINUE}",
    "route_unavailable": f"Mend the route or its server, which `interlock routes check` tries. Then {_CONTINUE}",
    "code_changed": "Nothing new was run. `interlock continue {id}` accepts this change, and resumes it.",
}


class CommandView(msgspec.Struct, frozen=True):
    command_id: str
    kind: str
    state: ReceiptState
    code: str | None
    principal: str
    source: str
    at: float
    payload: dict[str, Any]
    made_id: str | None = None
    """The execution that a fork or retry made."""


class Snapshot(msgspec.Struct, frozen=True):
    id: str
    program: str
    kind: str
    status: Status
    reason: str | None
    explanation: str | None
    """Why it stands where it does, and what to do next."""
    needs_person: bool
    """It cannot go on, or a running step asks, until a person acts."""
    version: int
    checkpoint: int
    result: Any
    error: str | None
    commands: list[CommandKind]
    """The commands that are possible now."""
    waits: list[WaitView]
    """The open waits of the execution, and those of its descendants that are for people."""
    key: str | None
    conversation_id: str
    run_id: str
    parent_id: str | None
    origin_id: str | None
    follows_id: str | None
    message_id: str | None
    reply_id: str | None
    principal: str
    source: str
    queue: str
    revision: str | None
    created_at: float
    updated_at: float
    children: list[str]
    erased: bool = False
    """Its conversation's content was erased. The explanation says by whom."""
    pausing: bool = False
    """It pauses once its running calls have finished."""
    pause_detail: str | None = None
    """What a pause found, such as how a replay differs. The explanation begins with it."""
    code: Literal["keep", "latest"] | None = None
    """The choice of code that was made for it, where the setting does not decide."""
    # A list of snapshots leaves out the rest.
    input: dict[str, Any] = {}
    traceback: str | None = None
    effects: list[EffectView] = []
    receipts: list[CommandView] = []
    budget: BudgetView | None = None
    code_difference: str | None = None
    not_retained: list[str] = []
    """The parts of its code that the journal could not keep."""

    @property
    def ended(self) -> bool:
        return self.status in TERMINAL


def snapshot(reader: Reader, execution: Execution, *, brief: bool = False, effects: bool = True) -> Snapshot:
    below = reader.all(Execution, "executions_below", id=execution.id)
    # Only an execution that has ended is erased, and each of those has a detail.
    detail = reader.kept_content(execution.id, execution.detail_seq)
    erasure = None if detail else reader.get(Erasure, execution.conversation_id)
    failure = decode_failure(detail) if detail and execution.detail_seq and execution.status != "completed" else None
    waits = _open_waits(reader, execution)
    waits += reader.all(Wait, "waits_for_people_below", id=execution.id) if below else []
    whole: dict[str, Any] = {}
    orphaned = execution.status in ("running", "cancelling") and is_gone(reader, execution.worker_id)
    if not brief:
        whole = {
            "input": {} if erasure else load(reader.content(execution.id, 1)),
            "traceback": failure.traceback or None if failure else None,
            "effects": [effect_view(reader, effect) for effect in effects_of(reader, execution)] if effects else [],
            "receipts": [
                _command_view(reader, each)
                for each in reader.all(Command, "commands_of_execution", execution=execution.id)
            ],
            "not_retained": not_retained(reader, execution),
            "code_difference": code_difference(reader, execution),
            "budget": tree_budget(reader, execution.root_id),
        }
    explanation = (
        erasure.notice if erasure else _WORKER_GONE if orphaned else _explain(reader, execution, below, failure)
    )
    return Snapshot(
        id=execution.id,
        program=execution.program,
        kind=execution.kind,
        status=execution.status,
        reason="worker_gone" if orphaned else execution.reason,
        explanation=explanation,
        needs_person=needs_person(reader, execution),
        version=execution.version,
        checkpoint=execution.checkpoint,
        result=load(detail or ERASED_VALUE) if execution.status == "completed" else None,
        error=str(failure or load(ERASED_VALUE)) if execution.status == "failed" else None,
        commands=[] if erasure else cast(list[CommandKind], commands_for(reader, execution, below)),
        waits=[wait_view(reader, wait) for wait in waits],
        key=execution.start_key,
        conversation_id=execution.conversation_id,
        run_id=execution.run_id,
        parent_id=execution.parent_id,
        origin_id=execution.origin_id,
        follows_id=execution.follows_id,
        message_id=execution.message_id,
        reply_id=execution.reply_id,
        principal=execution.principal,
        source=execution.source,
        queue=execution.queue,
        revision=execution.revision,
        created_at=execution.created_at,
        updated_at=max(execution.updated_at, execution.status_at),
        children=[member.id for member in below if member.parent_id == execution.id],
        erased=erasure is not None,
        pausing=execution.status == "running" and execution.pending == "pause",
        pause_detail=failure.message or None if failure and execution.status == "paused" else None,
        code=execution.code,
        **whole,
    )


def is_gone(reader: Reader, worker_id: str | None) -> bool:
    lease = reader.get(Lease, worker_id)
    return lease.ended_at is not None or lease.expires_at < reader.now or reader.is_dead(lease.id)


def _explain(reader: Reader, execution: Execution, below: list[Execution], failure: Failure | None) -> str | None:
    match execution.status:
        case "completed" | "running":
            return "It pauses once its running calls have finished." if execution.pending == "pause" else None
        case "failed":
            return _explain_failure(reader, execution, below)
        case "cancelled":
            return "It was cancelled. That undid nothing."
        case "cancelling":
            return "It is cancelled once its worker confirms, or is found to be gone."
    if execution.reason is None and execution.module.startswith(PROXIED):
        return "It waits for the `interlock mcp` that took the call. If that has stopped, start its client again."
    if execution.reason is None and execution.provider == "temporal":
        return (
            "It waits for Temporal to bring it to a worker that has its code. If Temporal is gone, "
            f"`interlock move {execution.id}` gives it to the local workers."
        )
    if execution.reason is None:
        return "It waits for a worker that has its code. If none runs, `interlock worker APP.py` starts one."
    advice = _EXPLANATIONS.get(execution.reason, f"Once that is fixed, {_CONTINUE}").format(id=execution.id)
    return f"{failure.message}\n{advice}" if failure and failure.message else advice


def _command_view(reader: Reader, command: Command) -> CommandView:
    payload = load(reader.kept_content(command.execution_id, command.accepted_seq) or b"null") or {}
    return CommandView(
        command.id,
        command.kind,
        command.state,
        command.code,
        command.principal,
        command.source,
        command.accepted_at,
        payload,
        command.made_id,
    )


def _open_waits(reader: Reader, execution: Execution) -> list[Wait]:
    return reader.all(Wait, "waits_open", execution=execution.id)


def commands_for(reader: Reader, execution: Execution, below: list[Execution] | None = None) -> list[str]:
    below = reader.all(Execution, "executions_below", id=execution.id) if below is None else below
    live = any(member.status not in TERMINAL and member.status != "cancelling" for member in below)
    commands = transitions.possible_commands(execution, live_descendants=live)
    # A fork from where it stands keeps every outcome, that of an abandoned write too.
    if "fork" in commands and any(not write.outcome_seq for write in _open_writes(reader, execution)):
        commands.remove("fork")
    if "retry" in commands and _barring_retry(reader, execution, below):
        commands.remove("retry")
    return commands


def _open_writes(reader: Reader, execution: Execution) -> list[Effect]:
    effects = reader.all(Effect, "effects_unsettled", execution=execution.id)
    return [each for each in effects if each.operation == "mutation" and each.state in ("unknown", "dispatched")]


def _barring_retry(reader: Reader, execution: Execution, below: list[Execution]) -> list[Effect]:
    # A retry may go back among inherited effects, whose writes are the origin's.
    if execution.origin_id or any(_open_writes(reader, member) for member in (execution, *below)):
        return cut_at(reader, execution, retry_checkpoint(reader, execution)).unsettled
    return []


def _explain_failure(reader: Reader, execution: Execution, below: list[Execution]) -> str:
    if retry := retry_of(reader, execution.id):
        return f"It failed, and was retried. `interlock show {retry}` shows the retry."
    if barring := _barring_retry(reader, execution, below):
        return (
            f"It failed. A retry could repeat {barring[0].name}, whose outcome is unknown, so first settle that with "
            f"`interlock resolve {barring[0].id} --applied` or `--not-applied`."
        )
    return (
        f"It failed. `interlock retry {execution.id}` tries again from just before the failure, and with "
        "`--code latest` it takes a fix."
    )


def needs_person(reader: Reader, execution: Execution) -> bool:
    if execution.status in TERMINAL:
        return False
    while execution.follows_id and (execution.reason == "behind" or execution.status in TERMINAL):
        execution = reader.get(Execution, execution.follows_id)
    below = (
        [] if execution.status == "paused" else reader.all(Execution, "executions_unfinished_below", id=execution.id)
    )
    family, waits = [execution, *below], [wait for wait in _open_waits(reader, execution) if wait.kind in FOR_PEOPLE]
    if unfinished := {member.id for member in below}:
        theirs = reader.all(Wait, "waits_for_people_below", id=execution.id)
        waits += [wait for wait in theirs if wait.execution_id in unfinished]
    if any(wait.attempt_id for wait in waits):
        return True
    moving = any(wait.automatic for wait in waits) or any(
        member.attempt_id or member.resume_seq or (member.wake_at is not None and member.wake_at <= reader.now)
        for member in family
    )
    return not moving and (bool(waits) or any(member.status == "paused" for member in family))
