"""A worker: holds a lease, recovers what others dropped, claims what is due, and runs attempts."""

import logging
import math
import os
from collections import deque
from collections.abc import Callable
from typing import Any

from ..core.errors import StoreError, StoreUnavailable
from ..core.failures import describe
from ..core.records import Effect, Execution, Lease
from ..core.transitions import TERMINAL
from ..core.values import dump
from ..journal.change import Transaction
from ..journal.journal import Journal
from ..journal.reader import Reader
from ..settings import Settings
from . import effect_changes, lifecycle, recovery, revisions
from .attempt import Attempt
from .flights import Flight
from .host import Host
from .programs import Program, registry

_log = logging.getLogger("interlock")
_PATROL_SECONDS = 0.25
_CLAIM_BATCH = 64
_SUSPECT_AFTER = 2
"""Executions that lost this many workers in a row run one at a time, so that a death is blamed on its cause."""
_TRIAL_SECONDS = 3.0
"""The longest that one of them keeps the others waiting, since its call may be slow or may ask a person."""

Watcher = Callable[[Effect, str], None]
"""Gets the text that running calls stream."""
Observer = Callable[[Execution], None]
"""Gets an execution as an attempt left it. It is called under the attempt's lock, so it must be quick."""


class Worker:
    """One supervising thread does all of this. Attempts have threads of their own."""

    def __init__(
        self,
        journal: Journal,
        host: Host,
        settings: Settings,
        *,
        conversation: str | None = None,
        programs: dict[str, Program[..., Any]] = registry,
    ) -> None:
        self.id = host.new_id()
        self.journal = journal
        self.host = host
        self.settings = settings
        self.programs = programs
        self.watchers: list[Watcher] = []
        self.observers: list[Observer] = []
        self.attempts: dict[str, Attempt] = {}
        self.error: StoreError | None = None
        """Why the worker gave up, if it did."""
        self.stopped = False
        self.on_exit: Callable[[], None] = lambda: None
        self._conversation = conversation
        self._pinned: dict[str, Program[..., Any]] = {}
        self._unsent: dict[str, tuple[str, int]] = {}
        self._strays: set[Flight] = set()
        self._late: deque[Flight] = deque()
        self._signal = host.signal()
        self._done = host.signal()
        self._stop_by: float | None = None
        self._stale = True
        self._seen: tuple[int, int] | None = None
        self._renew_at = self._patrol_at = self._lease_ends_at = self._trust_leases_at = 0.0
        self._next_due = math.inf

    def start(self) -> None:
        self.journal.store.announce(self.id)
        self._renew()
        self.journal.listeners.append(self.wake)
        self.host.spawn(self._supervise, "worker")

    def wake(self) -> None:
        self._stale = True
        self._signal.set()

    def stop(self, grace_seconds: float) -> None:
        """Admits nothing more, lets running calls finish for a while, and hands the rest to the next worker."""
        self._stop_by = min(self._stop_by or math.inf, self.host.now() + grace_seconds)
        self.wake()
        while not self.stopped:
            if self.host.now() >= self._stop_by:
                self._evict()  # The supervisor itself may be waiting for the store, on an attempt's behalf.
            self._done.wait(self.host.poll_seconds)

    def idle(self) -> bool:
        """Whether nothing that this worker could run can progress without a person."""
        if self.error:
            raise self.error
        if self.attempts or self._late:
            return False
        return not self.journal.read(lambda db: db.value("executions_can_progress", now=db.now, **self._runnable()))

    # For attempts.

    def pin(self, execution_id: str, program: Program[..., Any]) -> None:
        """Remembers which of several programs of one name an execution was started with."""
        if not program.unique or self.programs.get(program.name) is not program:
            self._pinned[execution_id] = program

    def program_for(self, execution: Execution) -> Program[..., Any] | None:
        return self._pinned.get(execution.id) or self.programs.get(execution.program)

    def stream(self, effect: Effect, text: str) -> None:
        for watcher in tuple(self.watchers):
            watcher(effect, text)

    def attempt_ended(self, attempt: Attempt) -> None:
        if attempt.execution.status in TERMINAL:
            self._pinned.pop(attempt.execution.id, None)
        if attempt.unsent:
            self._unsent[attempt.id] = attempt.unsent
        try:
            for observer in tuple(self.observers):
                observer(attempt.execution)
        finally:
            del self.attempts[attempt.id]
            self.journal.notify()

    def adopt_stray(self, flight: Flight) -> None:
        if flight.write_result is not None:
            self._strays.add(flight)

    def landed_late(self, flight: Flight) -> None:
        if flight.write_result is not None:
            self._late.append(flight)
            self.wake()

    # The supervising thread.

    def _supervise(self) -> None:
        try:
            while self._stop_by is None or self.attempts or self._late:
                self._cycle()
                if self._stop_by is not None and not self.attempts and self.host.now() >= self._stop_by:
                    break
            # A write that is still running here keeps the worker alive in the eyes of others.
            while self._strays:
                self._report_stopped()
                self._cycle()
            self.journal.write(lambda tx: recovery.record_death(tx, self.id), "worker", flush=True)
            self.journal.store.withdraw(self.id)
        except StoreError as error:
            self.error = error
            self._evict()
            self._tick()
        except BaseException as error:
            self.error = StoreError(f"The worker broke down: {error!r}. Start it again.")
            raise
        finally:
            self.journal.listeners.remove(self.wake)
            self.on_exit()
            self._report_stopped()

    def _report_stopped(self) -> None:
        self.stopped = True
        self._done.set()

    def _cycle(self) -> None:
        try:
            self._work()
        except StoreUnavailable as error:
            _log.debug("%s", error)
            self._stale = True
        self._signal.wait(max(0.001, min(self.host.poll_seconds, self._next_due - self.host.now())))

    def _work(self) -> None:
        now = self.host.now()
        if self._stop_by is not None:
            for attempt in tuple(self.attempts.values()):
                attempt.draining = True
            if now >= self._stop_by:
                self._evict()
        try:
            self._look_around(now)
        finally:
            self._tick()

    def _tick(self) -> None:
        for attempt in tuple(self.attempts.values()):
            attempt.scheduler.tick()

    def _look_around(self, now: float) -> None:
        if now >= self._renew_at:
            self._renew()
        while self._late:
            self.journal.write(lambda tx: self._keep_late(tx, self._late[0]), "worker", flush=True)
            self._strays.discard(self._late.popleft())
        if now >= self._patrol_at:
            self._patrol()
            self._patrol_at = now + _PATROL_SECONDS
        seen = (self.journal.store.changes(), len(self.programs))
        if self._stale or seen != self._seen or now >= self._next_due:
            self._stale, self._seen = False, seen
            self._tell_attempts()
            if self._stop_by is None:
                self._admit()

    def _evict(self) -> None:
        for attempt in tuple(self.attempts.values()):
            attempt.evicted = True

    def _renew(self) -> None:
        seconds = self.settings.lease_seconds

        def renew(tx: Transaction) -> float:
            tx.insert(lease := Lease(self.id, os.getpid(), tx.now + seconds), if_absent=True)
            tx.update(lease, expires_at=lease.expires_at)
            return tx.now

        now = self.journal.write(renew, "worker", notify=False)
        if 0 < self._lease_ends_at < now:  # The store may have been down for everyone. Let the others renew too.
            self._trust_leases_at = now + seconds / 2
        self._renew_at, self._lease_ends_at = now + seconds / 3, now + seconds

    def _keep_late(self, tx: Transaction, flight: Flight) -> None:
        effect = tx.lookup(Effect, flight.effect.execution_id, flight.effect.position)
        if effect is None or effect.id != flight.effect.id or flight.write_result is None:
            return
        try:
            if flight.error is not None:
                raise flight.error
            state, body = "succeeded", flight.write_result.round_trip(flight.result, self.settings.limits)[0]
        except BaseException as error:
            state, body = "failed", dump(describe(error))
        change = tx.change(effect.execution_id)
        effect_changes.record_late(change, effect, flight.effect.dispatches, self.id, state, body)

    def _patrol(self) -> None:
        """Takes executions from workers that are dead, or whose lease has run out."""
        journal = self.journal
        for lease in journal.read(lambda db: db.all(Lease, "leases_held", worker=self.id)):
            if journal.store.is_dead(lease.id):
                journal.write(lambda tx: recovery.record_death(tx, lease.id), "recovery", flush=True)  # noqa: B023
                journal.store.withdraw(lease.id)

        def lost(db: Reader) -> list[Execution]:
            now = db.now if db.now >= self._trust_leases_at else 0.0
            return db.all(Execution, "executions_past_lease", worker=self.id, now=now)

        def take_over(tx: Transaction) -> None:
            for execution in lost(tx):
                ended_at = tx.get(Lease, execution.worker_id).ended_at
                reason = "lease_expired" if ended_at is None else "worker_died"
                recovery.interrupt(tx.change(execution.id), self.settings, reason, lambda _: ended_at)  # noqa: B023

        if journal.read(lost):
            journal.write(take_over, "recovery")

    def _tell_attempts(self) -> None:
        """Attempts hear of what others wrote. Executions whose attempt broke down here are let go."""
        owned = self.journal.read(lambda db: db.rows("executions_owned", worker=self.id))
        heads = {attempt_id: head for _, head, attempt_id in owned}
        for attempt in tuple(self.attempts.values()):
            if heads.get(attempt.id) != attempt.execution.head_seq:
                attempt.behind = True
        for execution_id, _, attempt_id in owned:
            if attempt_id not in self.attempts:
                self.journal.write(lambda tx: self._let_go(tx, execution_id, attempt_id), "recovery")  # noqa: B023
                self._unsent.pop(attempt_id, None)

    def _let_go(self, tx: Transaction, execution_id: str, attempt_id: str) -> None:
        change = tx.change(execution_id)
        if change.execution.attempt_id == attempt_id:
            running = {flight.effect.id for flight in tuple(self._strays)}
            recovery.interrupt(
                change,
                self.settings,
                "attempt_lost",
                lambda each: None if each.id in running else tx.now,
                unsent=self._unsent.get(attempt_id),
            )

    def _runnable(self) -> dict[str, Any]:
        return {
            "programs": dump(list(self.programs)).decode(),
            "modules": dump(revisions.loaded_modules(self.programs)).decode(),
            "conversation": self._conversation,
        }

    def _admit(self) -> None:
        runnable = self._runnable()

        def look(db: Reader) -> bool:
            self._next_due = db.value("executions_next_due", now=db.now) or math.inf
            return bool(db.rows("executions_to_resume", **runnable) or self._claimable(db, runnable, 1))

        def claim(tx: Transaction) -> None:
            for execution in tx.all(Execution, "executions_to_resume", **runnable):
                recovery.resume(change := tx.change(execution.id, execution), self.settings)
                change.close()
            for execution in self._claimable(tx, runnable, _CLAIM_BATCH):
                lifecycle.claim(change := tx.change(execution.id, execution), self.id)
                claimed.append(change)

        claimed: list[Any] = []
        if self.journal.read(look):
            self.journal.write(claim, "worker")
        for change in claimed:
            attempt = Attempt(self, change.execution)
            self.attempts[attempt.id] = attempt
            self.host.spawn(attempt.run, "attempt")

    def _claimable(self, db: Reader, runnable: dict[str, Any], most: int) -> list[Execution]:
        most = min(most, self.settings.concurrency - len(self.attempts))
        if most <= 0:
            return []
        room = dict(self.settings.queues)
        for queue, load in db.rows("queue_loads") if room else ():
            if queue in room:
                room[queue] -= load
        full = dump([queue for queue, free in room.items() if free <= 0]).decode()
        admitted = []
        on_trial = any(
            attempt.execution.recoveries >= _SUSPECT_AFTER and db.now - attempt.started_at < _TRIAL_SECONDS
            for attempt in tuple(self.attempts.values())
        )
        if on_trial:  # Its progress, which ends the trial, wakes nobody.
            self._next_due = min(self._next_due, db.now + _PATROL_SECONDS)
        where = {"now": db.now, "full_queues": full, "max_recoveries": _SUSPECT_AFTER - 1 if on_trial else None}
        for execution in db.all(Execution, "executions_due", limit=most, **where, **runnable):
            if execution.recoveries >= _SUSPECT_AFTER:
                if on_trial:
                    continue
                on_trial = True
            if room.get(execution.queue, 1) > 0:
                admitted.append(execution)
            if execution.queue in room:
                room[execution.queue] -= 1
        return admitted
