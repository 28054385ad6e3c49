"""Fork and retry: a new execution of the same run, which takes over the outcomes up to a checkpoint."""

from typing import Any

from ..core.errors import CommandRejected, UsageError
from ..core.records import Budget, Caller, Command, Effect, Execution, Inheritance, Twin
from ..core.values import load
from ..evidence.checkpoints import Cut, checkpoint_before, cut_at, retry_checkpoint
from ..evidence.effects import effect_view
from ..evidence.revisions import obstacle_to_code
from ..evidence.usage import MEASURES
from ..governance import tenants
from ..journal.change import Change, Transaction
from ..journal.reader import Reader
from . import budgets, lifecycle
from .births import create
from .orders import Handling, Order
from .wait_changes import conclude_command


def fork(handling: Handling, execution: Execution) -> Command:
    tx, payload = handling.change.tx, handling.order.payload
    return _branch(
        handling, execution, fork_checkpoint(tx, execution, payload.get("before"), payload.get("checkpoint"))
    )


def fork_checkpoint(tx: Reader, execution: Execution, before: str | None, checkpoint: int | None) -> int:
    if before is not None and checkpoint is not None:
        raise UsageError("A fork starts before an effect or at a checkpoint. Give one of the two.")
    if before is not None:
        return checkpoint_before(tx, execution, tx.find(Effect, before))
    if checkpoint is None:
        return execution.head_seq
    if not isinstance(checkpoint, int) or not 1 <= checkpoint <= execution.head_seq:
        raise CommandRejected(
            "bad_checkpoint",
            f"Execution {execution.id} has no checkpoint {checkpoint}. Its checkpoints are 1 to {execution.head_seq}.",
        )
    return checkpoint


def retry(handling: Handling, execution: Execution) -> Command:
    return _branch(handling, execution, retry_checkpoint(handling.change.tx, execution))


def _branch(handling: Handling, origin: Execution, checkpoint: int) -> Command:
    tx, order = handling.change.tx, handling.order
    code = order.payload.get("code")
    if code not in (None, "keep", "latest"):
        raise UsageError(f"The choice of code is keep or latest, not {code!r}.")
    tenants.admit_one(tx, origin.tenant)
    cut = cut_at(tx, origin, checkpoint)
    if obstacle := obstacle_to_code(tx, origin, code):
        raise CommandRejected("missing_code", obstacle)
    _check_writes(tx, cut, order.payload.get("acknowledge", False))

    fields: dict[str, Any] = {"key_seed": origin.key_seed} if order.kind == "retry" else {}
    if origin.parent_id:
        fields |= {"parent_id": origin.parent_id, "root_id": origin.root_id, "depth": origin.depth}
    if origin.message_id:
        fields |= {"message_id": origin.message_id, "reply_id": tx.new_id(), "follows_id": origin.follows_id}
    change = create(
        tx,
        origin,
        tx.content(origin.id, 1),
        Caller(order.caller.principal, order.caller.source, origin.tenant),
        conversation_id=origin.conversation_id,
        run_id=origin.run_id,
        origin_id=origin.id,
        queue=origin.queue,
        priority=origin.priority,
        revision=origin.revision,
        code=code or origin.code,
        budgeted=origin.budgeted,
        **fields,
    )
    new_id = change.execution.id
    change.emit("execution_branched", origin.id, kind=order.kind, checkpoint=checkpoint, command=handling.command_id)
    for turn, (subject_id, abandoned) in enumerate(cut.kept, -len(cut.kept)):
        tx.insert(Inheritance(new_id, subject_id, turn, abandoned))
    for write in cut.at_risk:
        tx.insert(Twin(new_id, write.id))
    if order.kind == "retry":
        _carry_steers(origin, change, cut)
    if not origin.parent_id and (budget := tx.lookup(Budget, origin.id)):
        budgets.save_limits(tx, new_id, {name: getattr(budget, name) for name in MEASURES})
    if origin.kind == "agent" and origin.message_id:
        lifecycle.pause(change, "forked")  # So that a person can steer it before the model is called.
    return conclude_command(handling.change, handling.accept(new_id))


def _carry_steers(origin: Execution, change: Change, cut: Cut) -> None:
    """A retry gets the steers that were still queued, and those that went with the work that it does again."""
    tx, kept = change.tx, {subject_id for subject_id, _ in cut.kept}
    for steer in tx.all(Command, "commands_of_execution", execution=origin.id):
        if steer.kind == "steer" and steer.target not in kept:
            caller = Caller(steer.principal, steer.source, origin.tenant)
            order = Order("steer", change.execution.id, caller, load(tx.content(origin.id, steer.accepted_seq)))
            Handling(order, change, tx.new_id(), steer.digest).accept()


def _check_writes(tx: Transaction, cut: Cut, acknowledged: bool | list[str]) -> None:
    if cut.unsettled:
        raise CommandRejected(
            "unsettled_write",
            f"The outcome of {_list(cut.unsettled)} is not known, and it lies after the checkpoint. Wait for "
            "it, or settle it with `interlock resolve EFFECT --applied` or `--not-applied`.",
            writes=[effect_view(tx, effect) for effect in cut.unsettled],
        )
    accepted = {each.id for each in cut.at_risk} if acknowledged is True else set(acknowledged or ())
    if missing := [each for each in cut.at_risk if each.id not in accepted]:
        raise CommandRejected(
            "writes_at_risk",
            f"These writes came after the checkpoint and could happen again: {_list(missing)}. Acknowledge "
            "them (--yes) to go ahead.",
            writes=[effect_view(tx, effect) for effect in cut.at_risk],
        )


def _list(effects: list[Effect]) -> str:
    more = f" and {len(effects) - 10} more" if len(effects) > 10 else ""
    return ", ".join(f"{effect.name} (effect {effect.id})" for effect in effects[:10]) + more
