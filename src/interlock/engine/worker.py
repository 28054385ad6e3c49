"""A worker: holds a lease, recovers what others dropped, claims what is due, and runs attempts."""

import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from ..core.errors import StoreError, StoreUnavailable
from ..core.processes import Process
from ..core.records import Effect, Execution
from ..core.retention import ERASED
from ..core.transitions import TERMINAL
from ..core.values import dump
from ..governance.policy_file import in_force
from ..journal.change import Change, Transaction
from ..journal.journal import Journal
from ..journal.shared import SharedStore
from ..machine.folders import Folders
from ..machine.supervised import Supervised
from ..settings import Settings
from . import effect_changes, lifecycle, recovery, revisions
from .attempt import Attempt
from .claims import Claims
from .flights import Flight
from .host import Host
from .leases import Leases
from .pins import Pins
from .process_watch import ProcessWatch
from .programs import Program, registry
from .providers import Provider, Routing
from .updates import Updates

_log = logging.getLogger("interlock")
_ATTEMPTS_PER_CYCLE = 16
"""Telling attempts reads the row of each, so a worker with many does it only every few cycles."""

Watcher = Callable[[Effect, str], None]
"""Gets the text that running calls stream."""
Spawn = Callable[[Callable[[], None]], None]
Observer = Callable[[Execution], None]
"""Gets an execution as an attempt left it. It is called under the attempt's lock, so it must be quick."""


class Chore(Protocol):
    """What a higher layer has the supervising thread do. It must be quick."""

    def attend(self, now: float) -> None: ...
    def has_work(self) -> bool: ...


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
        in_force(settings.policy)  # One with a mistake refuses to start.
        self.id = host.new_id()
        self.journal = journal
        self.host = host
        self.settings = settings
        self.programs = programs
        self.folders = Folders(settings, journal.signer)
        self.watchers: list[Watcher] = []
        self.observers: list[Observer] = []
        self.attempts: dict[str, Attempt] = {}
        self.error: StoreError | None = None
        """Why the worker gave up, if it did."""
        self.stopped = False
        self.on_exit: Callable[[], None] = lambda: None
        self.closers: list[Callable[[], None]] = []
        """For what lives as long as the worker does."""
        self.chores: list[Chore] = []
        self.routing = Routing()
        self.claims = Claims(self, conversation)
        """A proxy puts its own in place of these."""
        self.remote_providers: list[Provider] = []
        self.processes = ProcessWatch(journal, self.folders, "worker")
        self.updates = Updates(self)
        self._running_here: list[tuple[Process, Supervised]] | None = None
        """None once the store has changed."""
        self._leases = Leases(self.id, journal, settings)
        self._quiet_until = 0.0
        self._arriving: set[str] = set()
        """Attempts that a start may have claimed, and has not begun yet."""
        self._pinned = Pins()
        self._unsent: dict[str, tuple[str, int]] = {}
        self._strays: set[Flight] = set()
        self._late: deque[Flight] = deque()
        self._signal = host.signal()
        self._done = host.signal()
        self._stop_by: float | None = None
        self._stale = True
        self._untold = 0
        """The cycles for which attempts may have had news that they were not told."""
        self._seen: tuple[int, int] | None = None

    def start(self) -> None:
        revisions.announce(self.journal, self.programs)
        self._leases.begin()
        if isinstance(self.journal.store, SharedStore):
            self.journal.store.listen(self.journal.notify)
        self.journal.workers.append(self.wake)
        self.host.spawn(self._supervise, "worker")

    def wake(self) -> None:
        self._stale = True
        self._signal.set()

    def stop(self, grace_seconds: float) -> None:
        """Admits nothing more, lets running calls finish for a while, and hands the rest to the next worker."""
        self._stop_by = min(self._stop_by or math.inf, self.host.now() + grace_seconds)
        for provider in self.providers:
            provider.drain()
        self.wake()
        while not self.stopped:
            if self.host.now() >= self._stop_by:
                self._evict()  # The supervisor itself may be waiting for the store, on an attempt's behalf.
            self._done.wait(self.host.poll_seconds)

    def idle(self) -> bool:
        """Whether nothing that this worker could run can progress without a person."""
        if self.error:
            raise self.error
        if any(chore.has_work() for chore in self.chores):  # First, since a chore that is done leaves an execution.
            return False
        if self.attempts or self._late or self.updates.is_pending():
            return False
        return not self.journal.read(
            lambda db: db.value("executions_can_progress", now=db.now, **self.claims.runnable())
        )

    def start_here(
        self,
        admit: Callable[[Transaction], str],
        input_body: bytes,
        source: str,
        *,
        flush: bool = True,
        spawn: Spawn | None = None,
    ) -> str:
        """Saves a start. If there is room it is claimed in the same transaction, which spares a look and a commit.

        A caller that has a thread to spare for the attempt takes it with `spawn`.
        """
        attempt_ids: list[str] = []

        def admit_and_claim(tx: Transaction) -> tuple[str, Change | None]:
            change = tx.changes.get(execution_id := admit(tx))
            attempt_ids.append(attempt_id := tx.new_id())
            self._arriving.add(attempt_id)  # Before the look at `_stop_by`, so that the worker cannot end in between.
            if not change or self._stop_by is not None or self.error or not self.claims.may_take_at_once(change):
                return execution_id, None
            tx.source = "worker"
            lifecycle.claim(change, self.id, attempt_id)
            return execution_id, change

        begun: Attempt | None = None
        try:
            execution_id, claimed = self.journal.write(admit_and_claim, source, flush=flush, notify=False)
            if claimed:
                begun = self._begin(claimed.execution, input_body, spawn)
            return execution_id
        finally:
            self._arriving.difference_update(attempt_ids)
            # The supervisor passes over an arrival, and counts it as load. If that mattered, it must look again.
            if begun is None or begun.id not in self.attempts or self.claims.found_no_room:
                self.journal.notify()

    def begin_claimed(self, find: Callable[[Transaction], Change | None]) -> Attempt | None:
        """Claims the execution that a provider has brought, if `find` says that it may run and there is room."""
        self._arriving.add(attempt_id := self.host.new_id())

        def claim(tx: Transaction) -> Change | None:
            has_room = self._stop_by is None and not self.error and self.load <= self.settings.concurrency
            if change := find(tx) if has_room else None:
                lifecycle.claim(change, self.id, attempt_id)
            return change

        try:
            change = self.journal.write(claim, "worker", notify=False)
            return self._begin(change.execution) if change else None
        finally:
            self._arriving.discard(attempt_id)
            if attempt_id not in self.attempts:  # A claim that could not be confirmed must be let go.
                self.wake()

    def _begin(self, execution: Execution, input_body: bytes | None = None, spawn: Spawn | None = None) -> Attempt:
        attempt = Attempt(self, execution, input_body)
        self.attempts[attempt.id] = attempt
        self.claims.pace.note_start(execution.tenant, attempt.started_at)
        try:
            spawn(attempt.run) if spawn else self.host.spawn(attempt.run, "attempt")
        except RuntimeError as error:  # No thread is to be had.
            attempt.drop(error)
        return attempt

    # For attempts.

    def pin(self, execution_id: str, program: Program[..., Any]) -> None:
        """Remembers which of several programs of one name an execution was started with."""
        if not program.unique or self.programs.get(program.name) is not program or len(program.namesakes()) > 1:
            self._pinned[execution_id] = program

    def pinned(self, execution: Execution) -> Program[..., Any] | None:
        return self._pinned.get(execution.id)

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
            left = attempt.execution
            to_follow_up = left.attempt_id or left.wake_at is not None or left.resume_seq or self._stop_by is not None
            self.journal.notify(workers=bool(to_follow_up or self.claims.held_back))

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
            while self._stop_by is None or self.load or self._late:
                self._cycle()
                if self._stop_by is not None and not self.load and self.host.now() >= self._stop_by:
                    break
            # A write that is still running here keeps the worker alive in the eyes of others.
            while self._strays:
                self._report_stopped()
                self._cycle()
            self._leases.end()
        except StoreError as error:
            self.error = error
            self._evict()
            self._tick()
        except BaseException as error:
            self.error = StoreError(f"The worker broke down: {error!r}. Start it again.")
            raise
        finally:
            self.journal.workers.remove(self.wake)
            while self.closers:
                self.closers.pop()()
            self.on_exit()
            self._report_stopped()

    @property
    def load(self) -> int:
        return len(self._arriving) + len(self.attempts)  # In this order, in which an attempt passes through them.

    @property
    def providers(self) -> tuple[Provider, ...]:
        return (self.claims, *self.remote_providers)

    @property
    def _next_due(self) -> float:
        return min(provider.next_due for provider in self.providers)

    def _report_stopped(self) -> None:
        self.stopped = True
        self._done.set()

    def report_outage(self, error: StoreUnavailable) -> None:
        """Once a minute, or a worker on a full disk would look merely idle."""
        if (now := time.monotonic()) >= self._quiet_until:  # Only the log depends on it.
            self._quiet_until = now + 60
            _log.warning("%s The worker keeps trying.", error)

    def _cycle(self) -> None:
        try:
            self._work()
        except StoreUnavailable as error:
            self.report_outage(error)
            self._stale = True
            self._signal.wait(self.host.poll_seconds)
        else:
            until_due = 0.0 if self._untold else self._next_due - self.host.now()
            rest = self.host.poll_seconds * (1 if self.attempts else 2)  # Waking up is all that an idle worker costs.
            self._signal.wait(max(0.001, min(rest, until_due)))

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
        self._leases.renew_if_due(now)
        while self._late:
            self.journal.write(lambda tx: self._keep_late(tx, self._late[0]), "worker", flush=True)
            self._strays.discard(self._late.popleft())
        self._leases.patrol_if_due(now)
        self._pinned.prune_if_due(self.journal, now)
        for chore in self.chores if self._stop_by is None else ():
            chore.attend(now)
        seen = (self.journal.store.changes(), len(self.programs))
        if self._stale or seen != self._seen or now >= self._next_due:
            self._stale, self._seen = False, seen
            self._untold, self._running_here = self._untold or 1, None
            for provider in self.providers:
                provider.next_due = math.inf
                for execution in provider.take() if self._stop_by is None else ():
                    self._begin(execution)
        if self.processes.is_time_to_look():
            with contextlib.suppress(OSError):  # Out of descriptors or of disk, say. The next look makes up for it.
                self._watch_processes()
        if self._untold * _ATTEMPTS_PER_CYCLE > len(self.attempts):
            self._tell_attempts()
            self._untold = 0
        elif self._untold:
            self._untold += 1

    def _watch_processes(self) -> None:
        if self._running_here is None:
            self.updates.attend()
            self._running_here = self.processes.local()
        self.processes.sync(self._running_here)

    def _evict(self) -> None:
        for attempt in tuple(self.attempts.values()):
            attempt.evicted = True

    def _keep_late(self, tx: Transaction, flight: Flight) -> None:
        effect = tx.lookup(Effect, flight.effect.execution_id, flight.effect.position)
        pruned = tx.lookup(Execution, flight.effect.execution_id) is None  # Its effects outlast it for a moment.
        if pruned or effect is None or effect.id != flight.effect.id or flight.write_result is None:
            return
        try:
            if flight.error is not None:
                raise flight.error
            state, body = "succeeded", flight.stored(flight.write_result, flight.result)[0]
        except BaseException as error:
            state, body = "failed", dump(flight.failure(error))
        change = tx.change(effect.execution_id)
        if tx.rows("conversation_is_erased", conversation=change.execution.conversation_id):
            body = ERASED
        effect_changes.record_late(change, effect, flight.effect.dispatches, self.id, state, body)

    def _tell_attempts(self) -> None:
        """Attempts hear of what others wrote. Executions whose attempt broke down here are let go."""
        before = [(attempt, attempt.execution.head_seq) for attempt in tuple(self.attempts.values())]
        owned = self.journal.read(lambda db: db.rows("executions_owned", worker=self.id))
        heads = {attempt_id: (head, own_head) for _, head, attempt_id, own_head in owned}
        for attempt, known in before:
            head, own_head = heads.get(attempt.id, (0, 0))
            if head != own_head or own_head < known:  # Written by another, or the store has lost a commit.
                attempt.behind = True
        for execution_id, _, attempt_id, _ in owned:
            if attempt_id not in self._arriving and attempt_id not in self.attempts:
                self.journal.write(lambda tx: self._let_go(tx, execution_id, attempt_id), "recovery")  # noqa: B023
                self._unsent.pop(attempt_id, None)

    def _let_go(self, tx: Transaction, execution_id: str, attempt_id: str) -> None:
        if tx.lookup(Execution, execution_id) is None:  # A store that restarts may lose a child that it had shown.
            return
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
