"""An execution's changes of status, from its claim to its end, inside a transaction."""

import socket
from typing import Any

from ..core.errors import ExecutionFailed
from ..core.failures import Failure, decode_failure, describe
from ..core.records import FOR_PEOPLE, Cause, Effect, Execution, Status, Wait
from ..core.text import storable
from ..core.transitions import TERMINAL
from ..core.values import dump
from ..journal.change import Change
from ..journal.reader import Reader
from . import effect_changes
from .observations import observe, observe_end
from .wait_changes import accepted_commands, conclude_command, open_waits, schedule_checks, settle_wait

HOST = storable(socket.gethostname())
_REASONS = (*FOR_PEOPLE, "retry", "child", "process", "signal", "timer")
"""Of several things that an execution waits for, the first of these is its reason."""


def claim(change: Change, worker_id: str, attempt_id: str) -> None:
    execution = change.execution
    change.attempt_id = attempt_id
    inspecting = execution.status == "paused" or execution.status in TERMINAL
    timed = execution.status == "waiting"
    change.update(attempt_id=change.attempt_id, worker_id=worker_id, generation=execution.generation + 1, wake_at=None)
    if execution.provider is None or execution.handed_until:
        change.update(provider=execution.provider or "local", handed_for=None, handed_until=None)
    elsewhere: dict[str, Any] = {} if change.execution.provider == "local" else {"provider": execution.provider}
    change.emit(
        "attempt_started",
        cause="recovery" if inspecting else "timer" if timed else execution.cause,
        cause_id=None if inspecting or timed else execution.cause_id,
        generation=execution.generation + 1,
        checkpoint=execution.checkpoint,
        worker=worker_id,
        host=HOST,
        inspecting=inspecting,
        **elsewhere,
    )
    if not inspecting:
        change.move("running")


def release(change: Change) -> None:
    """Ends the attempt of a running execution. Its live questions end with it."""
    if change.execution.status in ("running", "cancelling"):
        for wait in open_waits(change):
            if wait.attempt_id:
                settle_wait(change, wait, "closed")
        change.update(attempt_id=None, worker_id=None)


def wait(change: Change, wake_at: float | None) -> None:
    release(change)
    waits = open_waits(change)
    kinds: set[str] = {each.kind for each in waits}
    if wake_at is not None and any(effect.retry_at for effect in _unsettled(change)):
        kinds.add("retry")
    # A worker that is shutting down runs no check, and leaves it due for the next one.
    dues = [wake_at, *(each.due_at for each in waits if each.automatic)]
    wake_at = min((due for due in dues if due is not None), default=None)
    if reason := next((kind for kind in _REASONS if kind in kinds), None):
        change.move("waiting", reason, wake_at=wake_at)
    else:
        pause(
            change,
            "deadlock",
            "The workflow waits for something that nothing will provide, such as a future, an event or a "
            "thread of its own. Wait only for steps, timers, questions, signals and children.",
        )


def requeue(change: Change) -> None:
    release(change)
    change.move("queued", wake_at=change.tx.now, cause="recovery", cause_id=None)


def enqueue(change: Change, status: Status, cause: Cause) -> None:
    """Makes a paused execution claimable, or puts it behind the turn that its branch is busy with."""
    behind = blocking_turn(change.tx, change.execution.follows_id)
    wake_at = None if behind else change.tx.now
    change.move(
        "queued" if behind else status,
        "behind" if behind else None,
        wake_at=wake_at,
        cause=cause,
        cause_id=None,
    )
    for effect in _unsettled(change):
        if (effect.state, effect.reason) == ("not_started", "paused"):
            change.emit("effect_planned", effect.id, name=effect.name)
            change.put_effect(effect, state="planned", reason=None)


def blocking_turn(reader: Reader, follows_id: str | None) -> Execution | None:
    """The unfinished turn before this one. A turn that was cancelled in the queue is looked past."""
    while follows_id:
        turn = reader.get(Execution, follows_id)
        if turn.status not in TERMINAL:
            return turn
        follows_id = turn.follows_id if turn.generation == 0 else None
    return None


def busy_turn(reader: Reader, last_id: str | None) -> Execution | None:
    """The first unfinished turn of the branch that ends here."""
    busy = blocking_turn(reader, last_id)
    while busy and (ahead := blocking_turn(reader, busy.follows_id)):
        busy = ahead
    return busy


def pause(change: Change, reason: str, explanation: str | None = None, *, resume_seq: int | None = None) -> None:
    release(change)
    for effect in _unsettled(change):
        if effect.state == "planned":
            effect_changes.withhold(change, effect, "paused")
    body = dump(Failure(reason, explanation)) if explanation else None
    pending = change.execution.pending if resume_seq else None
    change.move("paused", reason, body, pending=pending, resume_seq=resume_seq)
    if explanation or reason in ("interrupted", "recovery_limit"):
        observe(change, reason)
    if not resume_seq:
        for command in accepted_commands(change, "pause", "step"):
            overtaken = command.kind == "step" and reason != "step"
            conclude_command(change, command, "paused_first" if overtaken else None)
    if reason == "mismatch":
        _drop_checks(change, change.tx.now)
    schedule_checks(change)


def end(change: Change, status: Status, reason: str | None, body: bytes | None) -> None:
    """Nothing of the execution may be in flight."""
    tx, execution = change.tx, change.execution
    if tx.exists("execution_loose_ends", None if execution.parent_id else False, execution=execution.id):
        _end_with_loose_ends(change, status, reason, body)
    else:
        let_go = {"attempt_id": None, "worker_id": None} if execution.status in ("running", "cancelling") else {}
        change.move(status, reason, body, pending=None, wake_at=None, **let_go)
    if status == "failed":
        observe_end(change, decode_failure(body or b""))
    if execution.message_id:
        change.close()  # The turns behind it read its row.
        _start_followers(change, execution.id)


def _end_with_loose_ends(change: Change, status: Status, reason: str | None, body: bytes | None) -> None:
    tx, execution = change.tx, change.execution
    release(change)
    for effect in _unsettled(change):
        effect_changes.give_up(change, effect, "cancelled")
    for each in open_waits(change):
        if each.kind != "reconciliation":
            settle_wait(change, each, "closed")
    change.move(status, reason, body, pending=None)
    for command in accepted_commands(change, "pause", "step", "cancel"):
        done = command.kind == "cancel" or (command.kind == "step" and execution.pending == "stepped")
        conclude_command(change, command, None if done else "cancelled" if status == "cancelled" else "ended_first")
    schedule_checks(change)
    for each in tx.all(Wait, "waits_open_for", target=execution.id):
        settle_wait(tx.change(each.execution_id), each, "answered")


def _start_followers(change: Change, turn_id: str) -> None:
    tx = change.tx
    for follower in tx.all(Execution, "executions_following", id=turn_id):
        if follower.status in TERMINAL and follower.generation == 0:
            _start_followers(change, follower.id)
        elif follower.reason == "behind" and not blocking_turn(tx, follower.follows_id):
            tx.change(follower.id).move("queued", wake_at=tx.now)


def cancel(change: Change) -> None:
    """Ends the execution now or, if an attempt runs it, as soon as that confirms or is fenced."""
    status = change.execution.status
    if status == "running":
        change.move("cancelling", pending="cancel")
    elif status != "cancelling" and status not in TERMINAL:
        end_cancelled(change)


def end_cancelled(change: Change) -> None:
    cancelled = ExecutionFailed(f"Execution {change.execution.id} was cancelled.")
    end(change, "cancelled", "requested", dump(describe(cancelled)))


def end_inspection(change: Change, checks_before: float) -> None:
    _drop_checks(change, checks_before)
    change.emit("inspection_ended")
    change.update(attempt_id=None, worker_id=None)
    schedule_checks(change)


def _drop_checks(change: Change, due_by: float) -> None:
    """A check whose call the replay could not reach is left to a person, or it would be tried for ever."""
    for each in open_waits(change):
        if each.automatic and each.due_at is not None and each.due_at <= due_by:
            effect_changes.record_check(change, each, "unreachable", None, None)


def _unsettled(change: Change) -> list[Effect]:
    return change.tx.all(Effect, "effects_unsettled", execution=change.execution.id)
