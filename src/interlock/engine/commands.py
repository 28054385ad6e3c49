"""The one command service. Every way in builds an `Order` and submits it here."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core import transitions
from ..core.errors import CommandRejected, NotFound, UsageError
from ..core.processes import Process
from ..core.records import Caller, Command, Effect, Execution, Wait
from ..core.text import suggestion
from ..core.values import canonical
from ..evidence.absences import refuse_if_erased, refuse_if_spent
from ..evidence.snapshots import commands_for
from ..journal.change import Transaction
from ..journal.journal import Journal
from ..journal.reader import Reader
from . import answers, budgets, controls, forks, process_changes
from .orders import Handling, Order, Receipt

_Handler = Callable[[Handling, Any], Command]

_HANDLERS: dict[str, tuple[type[Execution | Wait | Effect | Process], _Handler]] = {
    "approve": (Wait, answers.approve),
    "reject": (Wait, answers.reject),
    "answer": (Wait, answers.answer),
    "resolve": (Effect, answers.resolve),
    "pause": (Execution, controls.pause),
    "continue": (Execution, controls.resume),
    "step": (Execution, controls.step),
    "cancel": (Execution, controls.cancel),
    "steer": (Execution, controls.steer),
    "signal": (Execution, controls.signal),
    "code": (Execution, controls.choose_code),
    "move": (Execution, controls.move),
    "budget": (Execution, budgets.set_limits),
    "fork": (Execution, forks.fork),
    "retry": (Execution, forks.retry),
    "stop": (Process, process_changes.stop),
}
_MAX_ID_LENGTH = 200


def submit(journal: Journal, order: Order) -> Receipt:
    """Saves the command and returns its receipt, or raises `CommandRejected` and changes nothing."""
    try:
        return journal.write(lambda tx: execute(tx, order), order.caller.source, flush=True)
    except CommandRejected:
        journal.store.flush()  # A refusal tells of what stands, such as a winning answer that is not flushed yet.
        raise


def execute(tx: Transaction, order: Order) -> Receipt:
    if order.kind not in _HANDLERS:
        raise UsageError(f"There is no command {order.kind!r}.{suggestion(order.kind, _HANDLERS)}")
    record_type, handler = _HANDLERS[order.kind]
    subject, order = _authorized(tx, order, record_type)
    change = tx.change(subject.id if isinstance(subject, Execution) else subject.execution_id)
    execution = change.execution
    if order.access and order.access.scope(tx)["tenant"] is None and execution.tenant != order.caller.tenant:
        order = replace(order, caller=Caller(order.caller.principal, order.caller.source, execution.tenant))
    if execution.tenant != order.caller.tenant:
        raise NotFound(f"No {record_type.__name__.lower()} has an id that starts with {order.target!r}.")

    digest = tx.signer.digest(order.kind, subject.id, canonical(order.payload))
    if earlier := _earlier(tx, order, digest):
        return receipt_of(tx, earlier)
    if order.expected_version is not None and order.expected_version != execution.version:
        raise CommandRejected(
            "stale_version",
            f"Execution {execution.id} is at version {execution.version}, not {order.expected_version}. "
            "Look at it again before you decide.",
        )
    if record_type is Execution:
        _check_possible(tx, execution, order.kind)
    handling = Handling(order, change, order.command_id or tx.new_id(), digest)
    command = handler(handling, subject)
    return receipt_of(tx, tx.get(Command, execution.tenant, command.id), handling.warning)


def receipt_of(reader: Reader, command: Command, warning: str | None = None) -> Receipt:
    """That of a cancel lists the processes that go on."""
    below = process_changes.running_below(reader, command.execution_id) if command.kind == "cancel" else []
    if going_on := [each.id for each in below if not each.stopping]:
        warning = f"Still running in the background: {', '.join(going_on)}. `interlock stop {going_on[0]}` ends one."
    execution_id = command.made_id or command.execution_id
    return Receipt(command.id, command.kind, command.state, execution_id, command.code, warning, tuple(going_on))


def _authorized(tx: Transaction, order: Order, record_type: Any) -> tuple[Any, Order]:
    """What the order is about, if its caller may give it."""
    access = order.access
    if access is None or access.is_owner:
        return tx.find(record_type, order.target), order
    order = replace(order, payload=access.narrowed(order.kind, order.payload))
    if record_type is Wait:
        wait = access.find(tx, Wait, order.target)
        if not (access.may(tx, "approve") or (wait.kind == "question" and access.may_settle(tx, wait.kind))):
            raise access.lacking("approve")
        return wait, order
    subject = access.find(tx, record_type, order.target, "approve" if record_type is Effect else "control")
    if order.kind == "fork" and (before := order.payload.get("before")) is not None:
        order = replace(order, payload=order.payload | {"before": access.find(tx, Effect, before).id})
    return subject, order


def _earlier(tx: Transaction, order: Order, digest: str) -> Command | None:
    if order.command_id is None:
        return None
    if not 0 < len(order.command_id) <= _MAX_ID_LENGTH or not order.command_id.isprintable():
        raise UsageError(f"A command id is 1 to {_MAX_ID_LENGTH} printable characters.")
    if order.access and re.fullmatch(r"resume-[0-9a-f]{20}-\d+", order.command_id):  # Taking it would block a recovery.
        raise UsageError(f"The command id {order.command_id!r} has the form of the runtime's own. Use another.")
    earlier = tx.lookup(Command, tenant := order.caller.tenant, order.command_id)
    spent = not earlier and tx.exists("id_is_spent", False, tenant=tenant, id=order.command_id)
    if spent and (order.access is None or order.access.is_owner):  # That refusal names the pruned execution.
        refuse_if_spent(tx, tenant, order.command_id, f"the command id {order.command_id!r}")
    if spent or (earlier and earlier.digest != digest):
        raise CommandRejected(
            "command_id_reused",
            f"The command id {order.command_id!r} belongs to another command. Use a new id.",
        )
    return earlier


def _check_possible(tx: Transaction, execution: Execution, kind: str) -> None:
    possible = commands_for(tx, execution)
    # An unsettled write bars only some checkpoints, so a fork or retry gives that refusal itself.
    if kind in possible or (kind in ("fork", "retry") and kind in transitions.COMMANDS[execution.status]):
        return
    refuse_if_erased(tx, execution.conversation_id)
    state = "already pausing" if execution.pending == "pause" else execution.status
    why = f"is {state}, so `{kind}` is not possible now"
    if transitions.is_deaf_to(execution, kind):
        why = f"is {'an agent' if execution.kind == 'agent' else 'a single call'}, which reads no {kind}"
    raise CommandRejected(
        "not_possible", f"Execution {execution.id} {why}. Possible: {', '.join(possible) or 'nothing'}."
    )
