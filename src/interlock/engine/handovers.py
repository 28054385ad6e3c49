"""The journal's side of a provider elsewhere: handing it what is due, and claiming what it then delivers.

A handover is only a hint with an expiry. One that is repeated finds nothing to claim, and a lost one is made again.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..core.records import DEFAULT_TENANT, Execution, ProviderName
from ..journal.change import Change, Transaction
from ..journal.reader import Reader
from .claims import Claims

if TYPE_CHECKING:
    from .attempt import Attempt
    from .worker import Worker

_WINDOW = 64
"""The most that wait at the provider, which would serve a longer line by age alone, and not fairly."""
_LONGEST_PATIENCE_SECONDS = 10.0
_LOOK_SECONDS, _BUSY_LOOK_SECONDS = 0.5, 0.05
_NO_ROOM_SECONDS = 0.5


class Handovers(Claims):
    def __init__(self, worker: "Worker", provider: ProviderName, send: Callable[[str], None]) -> None:
        super().__init__(worker, worker.claims.conversation, provider)
        self._send = send
        self._patience = min(worker.settings.lease_seconds, _LONGEST_PATIENCE_SECONDS)
        self._outstanding = 0

    def take(self) -> list[Execution]:
        worker = self._worker
        self._outstanding = worker.journal.read(self._count_outstanding)
        for execution in super().take():
            self._send(execution.id)
        # Neither an expiry nor another worker's claim wakes this one.
        self.next_due = min(
            self.next_due, worker.host.now() + (_BUSY_LOOK_SECONDS if self.held_back else _LOOK_SECONDS)
        )
        return []

    def _count_outstanding(self, db: Reader) -> int:
        """Those whose tenant or queue is full may wait there for long, and must not keep all others out."""
        handed = db.rows("handovers_outstanding", **self._where(db))
        room, shares = (self._room_in_queues(db), self._room_of_tenants(db)) if handed else ({}, {})
        return sum(count for tenant, queue, count in handed if min(room.get(queue, 1), shares.get(tenant, 1)) > 0)

    def _room(self) -> int:
        return _WINDOW - self._outstanding

    def _take_on(self, change: Change) -> None:
        self._cover(change)

    def _cover(self, change: Change) -> None:
        """The provider has it in hand, so it is not handed over again until that has taken too long."""
        due = change.execution.wake_at or 0.0
        change.update(provider=self._provider, handed_for=due, handed_until=max(due, change.tx.now) + self._patience)

    def claim(self, execution_id: str) -> "Attempt | None":
        """None unless it is due, and this worker may run it."""
        return self._worker.begin_claimed(functools.partial(self._claimable, execution_id))

    def _claimable(self, execution_id: str, tx: Transaction) -> Change | None:
        if (known := tx.lookup(Execution, execution_id)) is None:
            return None
        is_limited = known.queue in self._worker.settings.queues or known.tenant != DEFAULT_TENANT
        tx.lock(known.conversation_id, *["queues"] * is_limited)
        if (found := tx.first(Execution, "execution_due", id=execution_id, **self._where(tx))) is None:
            return None
        room = min(self._room_in_queues(tx).get(found.queue, 1), self._room_of_tenants(tx).get(found.tenant, 1))
        return tx.change(found.id, found) if room > 0 else None

    def seconds_to_next(self, execution_id: str) -> float | None:
        """When the provider is to deliver it again. None if it is running, has ended, or waits for something else."""

        def due(reader: Reader) -> Execution | None:
            found = reader.lookup(Execution, execution_id)
            waits = found and found.wake_at is not None and not found.attempt_id and found.provider == self._provider
            return found if waits else None

        def cover(tx: Transaction) -> float | None:
            if found := due(tx):
                self._cover(tx.change(found.id, found))
            return (found.wake_at or 0) - tx.now if found else None

        journal = self._worker.journal
        left = journal.write(cover, "worker", notify=False) if journal.read(due) else None
        return left if left is None or left > 0 else _NO_ROOM_SECONDS
