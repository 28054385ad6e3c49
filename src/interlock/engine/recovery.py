"""Executions that lost their attempt: first made to tell the truth, then resumed if that is allowed."""

from collections.abc import Callable, Mapping

from ..core import resumption, verdicts
from ..core.errors import NotSent
from ..core.failures import describe
from ..core.processes import Process, Update
from ..core.records import Caller, Doubt, Effect, Event, Execution, Lease, Passage
from ..core.transitions import TERMINAL
from ..core.values import load
from ..journal.change import Change, Transaction
from ..journal.reader import listed
from ..settings import Settings
from . import commands, effect_changes, lifecycle
from .orders import Order

EndedAt = Callable[[Effect], float | None]
"""When the call of a dispatched effect was known to have stopped, if it is."""


def record_death(tx: Transaction, worker_id: str) -> None:
    """The process of a worker or a gateway is gone, and with it every call that it was carrying."""
    tx.lock(worker_id)
    doubts = tx.all(Doubt, "doubts_running_in", worker=worker_id)
    passages = tx.all(Passage, "passages_open_in", gateway=worker_id)
    effects = [tx.effect(doubt.effect_id) for doubt in doubts]
    passing = [tx.effect(passage.effect_id) for passage in passages]
    tx.lock(*(tx.get(Execution, effect.execution_id).conversation_id for effect in effects + passing))
    if (lease := tx.get(Lease, worker_id)).ended_at is None:
        tx.update(lease, ended_at=tx.now)
    for doubt, effect in zip(doubts, effects, strict=True):
        effect_changes.record_late(tx.change(effect.execution_id), effect, doubt.dispatch, worker_id, "dead")
    for passage, effect in zip(passages, passing, strict=True):
        effect_changes.end_passage(tx.change(effect.execution_id), effect, passage, "dead", None, heard=True)


def interrupt(
    change: Change,
    settings: Settings,
    reason: str,
    ended_at: EndedAt | None,
    streamed: Mapping[str, str] | None = None,
    unsent: tuple[str, int] | None = None,
) -> None:
    """Takes the execution from its attempt. Whatever was in flight has no confirmed outcome."""
    tx, execution, by_owner = change.tx, change.execution, change.attempt_id is not None
    if not _end_attempt(change, reason, ended_at, streamed, unsent):
        return
    if execution.pending in ("pause", "stepped"):
        lifecycle.pause(change, "step" if execution.pending == "stepped" else "requested")
    else:
        change.update(recoveries=change.execution.recoveries + (not by_owner))
        _propose(
            change,
            settings,
            "shutdown" if by_owner else "interrupted",
            tx.now if by_owner else execution.updated_at,
        )


def _end_attempt(
    change: Change,
    reason: str,
    ended_at: EndedAt | None = None,
    streamed: Mapping[str, str] | None = None,
    unsent: tuple[str, int] | None = None,
) -> bool:
    """Returns whether the execution is left running, for the caller to pause."""
    tx, execution = change.tx, change.execution
    by_owner, cancelling = change.attempt_id is not None, execution.pending == "cancel"
    if not (by_owner and cancelling):
        change.emit("system_interrupted", execution.attempt_id, reason=reason)
    if execution.status not in ("running", "cancelling"):
        lifecycle.end_inspection(change, checks_before=0 if by_owner else tx.now)
        return False
    if not by_owner:  # The time without a worker was not active time.
        change.update(status_at=tx.now - max(0.0, execution.updated_at - execution.status_at))
    ending = verdicts.CANCELLED if by_owner and cancelling else verdicts.INTERRUPTED
    for effect in tx.all(Effect, "effects_in_flight", execution=execution.id):
        if (effect.id, effect.dispatches) == unsent:
            failure = describe(NotSent(f"The store did not confirm the dispatch, so {effect.name}() was not called."))
            effect_changes.record_ending(change, effect, verdicts.WITHHELD, failure, ended_at=tx.now)
        else:
            why = "the execution was cancelled" if ending is verdicts.CANCELLED else "its worker stopped"
            error = InterruptedError(f"{effect.name}() was under way when {why}.")
            failure = describe(error, partial=(streamed or {}).get(effect.id, ""))
            effect_changes.record_ending(change, effect, ending, failure, ended_at=ended_at and ended_at(effect))
    if cancelling:
        lifecycle.end_cancelled(change)
    return not cancelling


def _propose(change: Change, settings: Settings, reason: str, last_activity: float) -> None:
    proposal = resumption.propose(change.execution, change.seq, last_activity, settings.auto_resume_window_seconds)
    if proposal is None:
        lifecycle.pause(change, "auto_resume_off")
        return
    seq = change.emit(
        "resume_proposed",
        checkpoint=proposal.checkpoint,
        command=proposal.command_id,
        deadline=proposal.deadline,
    )
    lifecycle.pause(change, reason, resume_seq=seq)


def resume(change: Change, settings: Settings) -> None:
    """Checks the saved proposal, and carries it out with an ordinary command."""
    tx, execution = change.tx, change.execution
    if execution.resume_seq is None:
        return
    event = tx.get(Event, execution.id, execution.resume_seq)
    saved = load(event.data)
    proposal = resumption.Proposal(event.execution_id, saved["checkpoint"], saved["command"], saved["deadline"])
    if proposal.deadline is not None and _has_recent_update(tx, execution):
        proposal = proposal._replace(deadline=None)
    if objection := resumption.objection(proposal, execution, tx.now, settings.max_recoveries):
        lifecycle.pause(change, objection)
    else:
        caller = Caller(execution.principal, "recovery", execution.tenant)
        commands.execute(tx, Order("continue", execution.id, caller, command_id=proposal.command_id))


def _has_recent_update(tx: Transaction, execution: Execution) -> bool:
    """A worker's update counts as activity of the conversation that asked for it, under the window of that time."""
    return any(
        update.window_seconds > 0
        and resumption.within_window(tx.get(Process, update.id).ended_at, update.window_seconds, tx.now)
        for update in tx.all(Update, "updates_of_conversation", conversation=execution.conversation_id)
    )


def pause_restored(tx: Transaction, conversation_ids: list[str], explanation: str) -> list[str]:
    """Leaves all that is unfinished in these conversations to a person. Returns what it paused."""
    tx.lock(*conversation_ids)
    executions = tx.all(Execution, "executions_to_pause", ids=listed(conversation_ids))
    changes = [tx.change(execution.id, execution) for execution in executions]
    # First, because one that was being cancelled ends now, which wakes its parent and the turns behind it.
    for change in changes:
        if change.execution.attempt_id:
            _end_attempt(change, "restored")
    unfinished = [change for change in changes if change.execution.status not in TERMINAL]
    for change in unfinished:
        lifecycle.pause(change, "restored", explanation)
    return [change.execution.id for change in unfinished]
