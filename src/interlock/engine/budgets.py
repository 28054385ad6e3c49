"""Limits on what a whole tree of executions may consume."""

from typing import Any

import msgspec

from ..core.errors import UsageError
from ..core.questions import Request
from ..core.records import Budget, Command, Effect, Execution
from ..core.text import suggestion
from ..core.transitions import TERMINAL
from ..evidence.usage import MEASURES, tree_budget
from ..journal.change import Change, Transaction
from .history import BUDGET_POSITION
from .orders import Handling
from .wait_changes import conclude_command, open_wait, open_wait_at, settle_wait


def checked_limits(limits: dict[str, Any]) -> dict[str, Any]:
    for name, value in limits.items():
        if name not in MEASURES:
            raise UsageError(f"A budget has no {name!r}.{suggestion(name, MEASURES)} It limits {', '.join(MEASURES)}.")
        if value is not None and not (isinstance(value, int | float) and 0 <= value < 2**63):
            raise UsageError(f"The budget's {name} cannot be {value!r}. Give a number from 0, or none for no limit.")
    try:
        msgspec.convert({"id": "", **limits}, Budget)
    except msgspec.ValidationError as error:
        raise UsageError(f"The budget does not fit: {error}.") from None
    return limits


def save_limits(tx: Transaction, root_id: str, limits: dict[str, Any]) -> None:
    tx.insert(Budget(root_id), if_absent=True)
    if limits:
        tx.update(Budget(root_id), **limits)


def stop_if_spent(change: Change, effect: Effect) -> bool:
    """Opens the execution's budget wait if its tree has reached a limit."""
    budget = tree_budget(change.tx, change.execution.root_id)
    # An effect is counted at its first dispatch, so another one needs no room among the effects.
    if not (spent := [name for name in budget.spent if name != "effects" or not effect.dispatches]):
        return False
    facts = ", ".join(f"{name} {budget.used[name]:g} of {budget.limits[name]:g}" for name in spent)
    open_wait(change, BUDGET_POSITION, "budget", "", Request(f"The budget is spent: {facts}."), reason=spent[0])
    return True


def set_limits(handling: Handling, execution: Execution) -> Command:
    tx = handling.change.tx
    save_limits(tx, execution.root_id, checked_limits(handling.order.payload))
    command = handling.accept()
    if spent := tree_budget(tx, execution.root_id).spent:
        handling.warning = f"The budget for {' and '.join(spent)} is still spent."
    for member in tx.all(Execution, "executions_of_tree", root=execution.root_id):
        if member.status in TERMINAL:
            continue
        change = tx.change(member.id)
        change.emit("budget_changed", command=command.id)
        change.control(budgeted=True)
        if not spent and (wait := open_wait_at(change, BUDGET_POSITION)):
            settle_wait(change, wait, "answered", by=command.principal, command_id=command.id)
    return conclude_command(handling.change, command)
