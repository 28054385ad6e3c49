"""The one thread that reads for all followers. While there is none it does not exist, and commits pay nothing."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable

from ...core.errors import InterlockError, StoreError, StoreUnavailable
from ...core.failures import for_log
from ...core.records import Effect, Execution
from ...engine.flights import Flight
from ...journal.change import Transaction
from ...journal.reader import Reader
from ...journal.shared import SharedStore
from ..parts import Parts
from .follower import Batch, Follower, Look, Notice
from .heads import Heads
from .recent import Recent

_LOOK_SECONDS = 0.05
"""What is committed within this long of a look is told together."""
_OUTAGE_SECONDS = 0.25
_SWEEP_SECONDS = 0.09
_SWEEP_SHARE = 0.1
"""A sweep reads every unfinished execution, so with very many it is done less often."""
_TIDY_SECONDS = 10.0
"""A sweep also forgets the executions that have ended, so one is due even if no other process writes."""
_SECONDS_PER_TELLING = 0.005
"""News goes to everyone, so the more there are to tell, the longer the pause before the next."""


class Feed:
    """`on_ready` is given the followers that have something to `take`, on the feed's thread."""

    def __init__(self, parts: Parts, on_ready: Callable[[list[Follower]], None]) -> None:
        self._parts, self._journal = parts, parts.journal
        self._on_ready = on_ready
        self._heads, self._recent = Heads(), Recent()
        self._followers: set[Follower] = set()
        self._lock = threading.Lock()
        self._running = False
        self._wanted = threading.Event()
        self._committed: dict[object, Execution] = {}
        """The rows that this process has written since the last look. A step replaces only the step before it."""
        self._missed: set[Follower] = set()
        """Those that a look passed over, because they had not taken their batch."""
        self._tenants: set[str] = set()
        self._store_changes: int | None = None
        self._must_sweep = True
        self._may_sweep_at = self._swept_at = self._news_due_at = -math.inf
        self._news_held = False

    def add(self, follower: Follower) -> None:
        with self._lock:
            self._followers.add(follower)
            if not self._running:
                threading.Thread(target=self._run, name="interlock-feed", daemon=True).start()
                self._running = True
        self._wanted.set()

    def remove(self, follower: Follower) -> None:
        with self._lock:
            self._followers.discard(follower)
            self._missed.discard(follower)

    def take(self, follower: Follower) -> tuple[list[Notice], bool]:
        """Its notices, and whether they are the last."""
        with self._lock:
            notices, follower.waiting = follower.waiting, []
            if follower.behind or follower in self._missed:
                self._missed.discard(follower)
                self._wanted.set()
            return notices, follower.ended

    def _hear_commit(self, tx: Transaction) -> None:
        for change in tx.changes.values():
            row = change.execution
            self._committed[row.id, row.version, row.worker_id] = row
        if not self._wanted.is_set():
            self._wanted.set()

    def _hear_text(self, effect: Effect, text: str) -> None:
        if effect.kind == "model" and not self._wanted.is_set():
            self._wanted.set()

    def _run(self) -> None:
        watchers = self._parts.worker.watchers if self._parts.worker else []
        self._journal.spectators.append(self._hear_commit)
        watchers.append(self._hear_text)
        self._must_sweep = True  # For what happened while nobody followed.
        while True:
            with self._lock:
                if not (followers := list(self._followers)):
                    self._journal.spectators.remove(self._hear_commit)
                    watchers.remove(self._hear_text)
                    self._running = False
                    return
            try:
                self._cycle(followers)
            except Exception as error:
                self._must_sweep = True
                if not isinstance(error, StoreUnavailable):
                    self._give_up(followers, error)
                time.sleep(_OUTAGE_SECONDS)

    def _cycle(self, followers: list[Follower]) -> None:
        began, store = time.monotonic(), self._journal.store
        changes = store.changes()
        # PostgreSQL announces only the commits that concern workers.
        others_wrote = isinstance(store, SharedStore) or changes != self._store_changes
        wanted = self._wanted.is_set()
        untidy = wanted and began > self._swept_at + _TIDY_SECONDS
        sweep = self._must_sweep or ((others_wrote or untidy) and began >= self._may_sweep_at)
        now = self._parts.host.now()
        overdue = (self._news_held and began >= self._news_due_at) or any(
            now >= each.expires_at or (began >= each.due_at and not each.waiting) for each in followers
        )
        if not (wanted or sweep or overdue):
            self._wanted.wait(_LOOK_SECONDS)
            return
        self._wanted.clear()
        self._look(sweep)
        if sweep:
            self._store_changes, self._must_sweep = changes, False
        time.sleep(max(0.0, began + _LOOK_SECONDS - time.monotonic()))

    def _look(self, sweep: bool) -> None:
        with self._lock:
            ready = [each for each in self._followers if not each.waiting and not each.ended]
            self._missed = self._followers.difference(ready)
        self._tenants.update(each.access.caller.tenant for each in ready)
        # Before the read begins, so that it sees these commits.
        committed = [self._committed.popitem()[1] for _ in range(len(self._committed))]
        self._recent.tick()
        self._recent.note(self._heads.hear(committed))
        replies = self._replies()

        def work(reader: Reader) -> tuple[Look, dict[Follower, Batch]]:
            self._catch_up(reader, sweep)
            look = Look(reader, self._recent, replies, time.monotonic() >= self._news_due_at)
            return look, {follower: batch for follower in ready if (batch := _next_batch(follower, look))}

        look, batches = self._journal.read(work, flush_if=lambda found: found[0].must_flush)
        if look.news_is_due and look.news_told:
            self._news_due_at = time.monotonic() + look.news_told * _SECONDS_PER_TELLING
        self._news_held = not look.news_is_due
        self._deliver(batches)

    def _catch_up(self, reader: Reader, sweep: bool) -> None:
        if sweep:
            self._swept_at = time.monotonic()
            self._recent.note(self._heads.sweep(reader))
            took = time.monotonic() - self._swept_at
            self._may_sweep_at = self._swept_at + max(_SWEEP_SECONDS, took / _SWEEP_SHARE)
        for tenant in self._tenants:
            self._recent.read_log(reader, tenant)

    def _replies(self) -> dict[str, list[Flight]]:
        found = defaultdict(list)
        for attempt in tuple(self._parts.worker.attempts.values()) if self._parts.worker else ():
            for flight in tuple(attempt.scheduler.flights):
                if flight.streamed and flight.effect.kind == "model":
                    found[attempt.execution.conversation_id].append(flight)
        return found

    def _deliver(self, batches: dict[Follower, Batch]) -> None:
        with self._lock:
            for follower, batch in batches.items():
                batch.advance()
                follower.waiting = [*follower.waiting, *batch.notices]
        if told := [follower for follower in batches if follower.waiting or follower.ended]:
            self._on_ready(told)

    def _give_up(self, followers: list[Follower], error: Exception) -> None:
        """Their cursors hold, so they lose nothing by coming back."""
        if not isinstance(error, StoreError):
            logging.getLogger("interlock").error("Following changes broke down.\n%s", for_log(error))
        self._deliver({follower: Batch([], follower.end) for follower in followers})


def _next_batch(follower: Follower, look: Look) -> Batch | None:
    try:
        return follower.next_batch(look)
    except StoreError:
        raise
    except InterlockError as error:
        look.must_flush = True
        return follower.refusal(error)
