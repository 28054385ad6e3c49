"""A command on its way into the journal, and the receipt for it."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from ..core.records import Caller, Command, ReceiptState
from ..core.values import dump
from ..governance.access import Access
from ..journal.change import Change


@dataclass(frozen=True)
class Order:
    """A command that has not been saved yet."""

    kind: str
    target: str
    """The id, or a unique prefix of it, of an execution, a wait, an effect or a process."""
    caller: Caller
    payload: dict[str, Any] = field(default_factory=dict)
    """JSON data."""
    command_id: str | None = None
    expected_version: int | None = None
    access: Access | None = None
    """What the caller may do. None for the runtime's own commands, and for those of a start that was checked."""


class Receipt(msgspec.Struct, frozen=True):
    command_id: str
    kind: str
    state: ReceiptState
    execution_id: str
    """For a fork or a retry, the new execution."""
    code: str | None = None
    warning: str | None = None
    processes: tuple[str, ...] = ()
    """For a cancel, the background processes that are still running."""


@dataclass
class Handling:
    """An order being carried out. A handler raises to refuse it, or else calls `accept` once."""

    order: Order
    change: Change
    command_id: str
    digest: str
    warning: str | None = None

    def accept(self, target: str | None = None) -> Command:
        order, change = self.order, self.change
        body = dump(order.payload) if order.payload else None
        seq = change.emit(
            "command_accepted",
            None,
            body,
            command=self.command_id,
            kind=order.kind,
            principal=order.caller.principal,
        )
        command = Command(
            change.execution.tenant,
            self.command_id,
            change.execution.id,
            order.kind,
            self.digest,
            order.caller.principal,
            order.caller.source,
            seq,
            change.tx.now,
            target=target,
        )
        change.tx.insert(command)
        return command
