"""Which executions a worker takes next: what it has the code for, by tenant, queue, priority and age."""

import math
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.records import DEFAULT_TENANT, Execution, ProviderName
from ..core.tenants import Tenant
from ..journal.change import Change, Transaction
from ..journal.reader import Reader, listed
from . import lifecycle, recovery, revisions
from .fairness import PACE_SECONDS, Pace, ceiling, in_turns

if TYPE_CHECKING:
    from .worker import Worker

_BATCH = 64
_SUSPECT_AFTER = 2
"""Executions that lost this many workers in a row run one at a time, so that a death is blamed on its cause."""
_TRIAL_SECONDS = 3.0
"""The longest that one of them keeps the others waiting, since its call may be slow or may ask a person."""
_LOOK_AGAIN_SECONDS = 0.05


class Lane(NamedTuple):
    tenant: str
    queue: str
    priority: int


class Work(NamedTuple):
    """What one look at the store found."""

    lanes: list[Lane]
    """Those with an execution that could be claimed."""
    to_resume: bool
    next_due: float
    waiting: frozenset[str] | None = None
    """The tenants that have something due, room or not. None if there was no room to look."""

    def __bool__(self) -> bool:
        return bool(self.lanes or self.to_resume)


class Claims:
    """The local provider: each worker claims for itself."""

    def __init__(self, worker: "Worker", conversation: str | None, provider: ProviderName = "local") -> None:
        self._provider = provider
        self.next_due = math.inf
        """When to look again, even if nothing is committed."""
        self._was_full = False
        self._is_shared = False
        self._waiting = frozenset[str]()
        self._worker = worker
        self.pace = Pace()
        self.conversation = conversation

    def runnable(self) -> dict[str, Any]:
        programs = self._worker.programs
        return {
            "programs": listed(programs),
            "modules": listed(revisions.loaded_modules(programs)),
            "conversation": self.conversation,
            "has_temporal": bool(self._worker.remote_providers),
        }

    @property
    def found_no_room(self) -> bool:
        """Whether the last look may have left something for lack of room."""
        return self._was_full

    @property
    def held_back(self) -> bool:
        """Whether the end of an attempt may make room for an execution that is due."""
        return self._was_full or bool(self._worker.settings.queues)

    def may_take_at_once(self, change: Change) -> bool:
        """For an execution that has just been created. It may not pass others that wait for room."""
        execution = change.execution
        others_wait = bool(self._waiting) and execution.tenant not in self._waiting
        return (
            (execution.head_seq, execution.status, execution.reason) == (0, "queued", None)
            and self.conversation in (None, execution.conversation_id)
            and self._worker.routing.of(execution) == "local"
            and execution.queue not in self._worker.settings.queues
            and (not self._was_full or (others_wait and self._is_light(execution.tenant)))
            and self._room() >= 0
            and self._fits_tenant(change)
        )

    def _is_light(self, tenant: str) -> bool:
        """Whether it holds less of this worker than each tenant that waits."""
        held = self._held()
        return all(held[tenant] < held[other] for other in self._waiting)

    def _fits_tenant(self, change: Change) -> bool:
        """Quotas are counted only by a claim. Below half of the worker, no tenant can be at its ceiling."""
        tenant, worker = change.execution.tenant, self._worker
        if tenant != DEFAULT_TENANT and change.tx.get(Tenant, tenant).max_running is not None:
            return False
        # Tenants may have been made since the last look, so the reserved room is never taken without one.
        is_alone = tenant == DEFAULT_TENANT and not self._is_shared
        return (
            (is_alone and worker.load <= ceiling(worker.settings.concurrency))
            or 2 * worker.load <= worker.settings.concurrency
            or self._room_of_tenants(change.tx).get(tenant, 1) > 0
        )

    def look(self, db: Reader) -> Work:
        """A read, so that an idle worker takes no lock."""
        return self._look(db, self._room() > 0)

    def _look(self, db: Reader, has_room: bool) -> Work:
        where = self._where(db)
        [(next_due, to_resume, any_due)] = db.rows("executions_outlook", **where)
        next_due = next_due or math.inf
        if where["max_recoveries"] is not None:  # The progress that ends a trial wakes nobody.
            next_due = min(next_due, db.now + _LOOK_AGAIN_SECONDS)
        lanes = [Lane(*row) for row in db.rows("lanes_due", **where)] if any_due and has_room else []
        room, shares = (self._room_in_queues(db), self._room_of_tenants(db)) if lanes else ({}, {})
        lanes = [lane for lane in lanes if room.get(lane.queue, 1) > 0]
        waiting = frozenset(lane.tenant for lane in lanes) if has_room else None
        next_due = min([next_due, *self._turns_ahead(db).values()])  # A turn that comes wakes nobody either.
        return Work([lane for lane in lanes if shares.get(lane.tenant, 1) > 0], bool(to_resume), next_due, waiting)

    def take(self) -> list[Execution]:
        journal = self._worker.journal
        self._was_full = True  # Until the look is over, so that room that is made meanwhile is not missed.
        room = self._room()
        work = journal.read(lambda db: self._look(db, room > 0))  # Counted once, as a start may change it meanwhile.
        self._was_full, self._waiting = room <= 0 or bool(work.waiting), work.waiting or frozenset()
        self.next_due = work.next_due
        if work.waiting is not None:
            self.pace.note_waiting(work.waiting, now := self._worker.host.now())
            if self.pace.paced(now) & {lane.tenant for lane in work.lanes}:
                self.next_due = min(self.next_due, now + PACE_SECONDS)
        if work:
            # Whatever another worker held at this moment may still be there afterwards.
            self.next_due = min(self.next_due, self._worker.host.now() + _LOOK_AGAIN_SECONDS)
        if work.to_resume:
            journal.write(self._resume, "worker")
        if not work.lanes:
            return []
        changes = journal.write(lambda tx: self._claim(tx, work.lanes), "worker", notify=False)
        return [change.execution for change in changes]

    def _resume(self, tx: Transaction) -> None:
        interrupted = tx.all(Execution, "executions_to_resume", limit=_BATCH, **self.runnable())
        _each_free(tx, interrupted, lambda change: recovery.resume(change, self._worker.settings))

    def _claim(self, tx: Transaction, lanes: list[Lane]) -> list[Change]:
        tenants = dict.fromkeys(lane.tenant for lane in lanes)
        if self._worker.settings.queues or tenants.keys() != {DEFAULT_TENANT}:
            tx.lock("queues")
        most, room = min(_BATCH, max(0, self._room())), self._room_in_queues(tx)
        if not most:  # A start has taken the room since the look.
            return []
        shares, due = self._room_of_tenants(tx), list[Execution]()
        lines = {
            tenant: self._due(
                tx, [each for each in lanes if each.tenant == tenant], min(most, shares.get(tenant, most)), room
            )
            for tenant in tenants
        }
        for execution in in_turns(lines, dict(tx.rows("tenant_loads")) if len(lines) > 1 else {}):
            if room.get(execution.queue, 1) > 0:
                due.append(execution)
                room |= {execution.queue: room[execution.queue] - 1} if execution.queue in room else {}
        for suspect in [execution for execution in due if execution.recoveries >= _SUSPECT_AFTER][1:]:
            due.remove(suspect)
        return _each_free(tx, due[:most], self._take_on)

    def _take_on(self, change: Change) -> None:
        lifecycle.claim(change, self._worker.id, change.tx.new_id())

    def drain(self) -> None:
        """It takes only when it is asked to."""

    def _due(self, tx: Transaction, lanes: list[Lane], most: int, room_in_queues: dict[str, int]) -> list[Execution]:
        """One tenant's, by priority and age."""
        where, room, due = self._where(tx), dict(room_in_queues), list[Execution]()
        for lane in lanes if most > 0 else ():
            if len(due) >= most and due[-1].priority > lane.priority:
                break
            limit = max(0, min(most, room.get(lane.queue, most)))
            found = tx.all(Execution, "executions_due", limit=limit, **lane._asdict(), **where)
            due += found
            if lane.queue in room:
                room[lane.queue] -= len(found)
        return sorted(due, key=lambda execution: (-execution.priority, execution.wake_at))[:most]

    def _room_of_tenants(self, db: Reader) -> dict[str, int]:
        """Empty where the organization has the store to itself."""
        if not (quotas := dict(db.rows("tenant_quotas"))):
            return {}
        self._is_shared = True
        held, most = self._held(), ceiling(self._worker.settings.concurrency)
        loads = dict(db.rows("tenant_loads")) if any(quotas.values()) else {}
        room = {
            tenant: min(most - held[tenant], most if quota is None else quota - loads.get(tenant, 0))
            for tenant, quota in (quotas | {DEFAULT_TENANT: None}).items()
        }
        turns_ahead = self._turns_ahead(db)
        for tenant in self.pace.paced(db.now) & room.keys():
            room[tenant] = min(room[tenant], 0 if tenant in turns_ahead else 1)
        return room

    def _turns_ahead(self, db: Reader) -> dict[str, float]:
        """The paced tenants that must wait, and until when. By the reader's clock, however long its look takes."""
        turns = {tenant: self._next_turn(tenant) for tenant in self.pace.paced(db.now)}
        # A turn further off than that comes of a clock that was set back.
        return {tenant: turn for tenant, turn in turns.items() if 0 < turn - db.now <= 2 * PACE_SECONDS}

    def _next_turn(self, tenant: str) -> float:
        own = (each for each in tuple(self._worker.attempts.values()) if each.execution.tenant == tenant)
        return max((each.started_at for each in own), default=-math.inf) + PACE_SECONDS

    def _held(self) -> Counter[str]:
        return Counter(attempt.execution.tenant for attempt in tuple(self._worker.attempts.values()))

    def _where(self, db: Reader) -> dict[str, Any]:
        on_trial = any(
            attempt.execution.recoveries >= _SUSPECT_AFTER and db.now - attempt.started_at < _TRIAL_SECONDS
            for attempt in tuple(self._worker.attempts.values())
        )
        limits = {"now": db.now, "max_recoveries": _SUSPECT_AFTER - 1 if on_trial else None}
        return limits | self.runnable() | self._worker.routing.parameters(self._provider)

    def _room(self) -> int:
        return self._worker.settings.concurrency - self._worker.load

    def _room_in_queues(self, db: Reader) -> dict[str, int]:
        limits = self._worker.settings.queues
        loads = dict(db.rows("queue_loads")) if limits else {}
        return {queue: limit - loads.get(queue, 0) for queue, limit in limits.items()}


def _each_free(tx: Transaction, executions: list[Execution], work: Callable[[Change], None]) -> list[Change]:
    """Leaves out those whose conversation another transaction is changing, so that workers never wait in line."""
    free = tx.try_locks([execution.conversation_id for execution in executions])
    changes = [tx.change(execution.id, execution) for execution in executions if execution.conversation_id in free]
    for change in changes:
        work(change)
    return changes
