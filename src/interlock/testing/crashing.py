"""A runtime whose worker crashes at chosen commits, and is replaced."""

import math
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple

from ..core.errors import StoreError
from ..core.records import Event
from ..core.transitions import TERMINAL
from ..core.values import load
from ..engine.host import Host
from ..engine.pins import Pins
from ..engine.worker import Worker
from ..journal.journal import Journal
from .clock import FakeClock
from .faults import Commit, Crashed, Side, WatchedStore
from .temporary import Stuck, TemporaryRuntime


class Point(NamedTuple):
    """Commits are counted from 1, and anew after each crash."""

    side: Side
    commit: int

    def __str__(self) -> str:
        return f"{self.side} {self.commit}"


class Crash(NamedTuple):
    point: Point
    records: str
    """The events of the commit."""

    def __str__(self) -> str:
        return f"{self.point.side} commit {self.point.commit}: {self.records}"


class _Process(Host):
    """One worker's threads and tasks, so that the next starts only once none of them can act."""

    def __init__(self, clock: FakeClock) -> None:
        self.step_loop = clock.step_loop
        self.poll_seconds, self.linger_seconds = clock.poll_seconds, clock.linger_seconds
        self.running: set[object] = set()
        self._clock = clock

    def now(self) -> float:
        return self._clock.now()

    def spawn(self, work: Callable[[], None], name: str) -> None:
        def counted() -> None:
            try:
                work()
            finally:
                self.running.discard(counted)

        self.running.add(counted)
        super().spawn(counted, name)

    def submit(self, work: Callable[[], Coroutine[Any, Any, None]]) -> Callable[[], None]:
        async def counted() -> None:
            try:
                await work()
            finally:
                self.running.discard(counted)

        self.running.add(counted)
        return super().submit(counted)


class _Worker(Worker):
    """Its crash is no error to those who wait for a result."""

    _error: StoreError | None = None

    @property
    def error(self) -> StoreError | None:
        return self._error

    @error.setter
    def error(self, error: StoreError | None) -> None:
        self._error = None if isinstance(error, Crashed) else error


class CrashingRuntime(TemporaryRuntime):
    """What a scenario of `crash_at_every_point` gets. The test is a client, and outlives the crashes.

    `wait()` and `result()` skip time, and raise `Stuck` where they would block for ever.
    """

    def __init__(self, points: Sequence[Point], **options: Any) -> None:
        super().__init__(**options)
        self.crashes: list[Crash] = []
        """Those that have happened so far."""
        self.commits: list[str] = []
        """What was committed and where the worker crashed, in order."""
        self.recovery_commits = 0
        """From the latest crash, up to the commit with which the work went on."""
        self._points = list(points)
        self._count = 0
        self._recovering = self._closing = False
        self._names: dict[str | None, str] = {}
        self._pinned = Pins()
        self._turn = threading.Lock()
        self._dead: set[str] = set()
        self._shared = self._parts.journal.store
        self._restarts: list[threading.Thread] = []
        self._broken: BaseException | None = None
        self._parts.journal.store = self._view()
        self._parts.block_until = self._skip_until  # type: ignore[method-assign]

    def stop_crashing(self) -> None:
        """Later commits are not crash points. Call it before checks that start work of their own."""
        with self._turn:
            self._points.clear()
            self._recovering = False

    def work(self, **options: Any) -> Worker:
        return self._parts.worker or self._start_worker()

    def close(self, grace_seconds: float | None = None) -> None:
        with self._turn:
            self._closing = True
        for restart in self._restarts:
            restart.join()
        super().close(grace_seconds)
        self._shared.close()

    def _skip_until(
        self, done: Callable[[], bool], timeout: float | None, state: Callable[[], str], about: str | None = None
    ) -> None:
        due = self._settle()
        while not done():
            if due == math.inf:
                raise Stuck(f"{state()}\nTime will not change that. Settle its waits, as with finish(handle, on_wait).")
            due = self._skip_to(due)

    def until_idle(self, timeout: float | None = None) -> None:
        self._skip_until(lambda: self.work().idle(), timeout, lambda: "The worker is still busy.")

    def _due_if_at_rest(self) -> float | None:
        if self._broken:
            raise self._broken
        restarts = len(self._restarts)
        if any(restart.is_alive() for restart in self._restarts):
            return None
        due = super()._due_if_at_rest()
        with self._turn:  # A commit that was just read may yet be followed by its crash.
            return due if len(self._restarts) == restarts else None

    def _view(self) -> WatchedStore:
        return WatchedStore(self._shared, self._watch, self._turn, self._dead)

    def _start_worker(self) -> Worker:
        process, store = _Process(self.clock), self._view()
        journal = Journal(store, self.clock.now, self.clock.new_id, self.clock.signal)
        journal.listeners, journal.workers = self._parts.journal.listeners, self._parts.journal.workers
        worker = _Worker(journal, process, self.settings)
        worker._pinned = self._pinned
        with self._turn:
            self._parts.worker, self._process, self._store = worker, process, store
        worker.start()
        return worker

    def _watch(self, side: Side, commit: Commit) -> None:
        if self._closing:
            return
        if side == "before":
            self._count += 1
            self.recovery_commits += self._recovering
            self._recovering = self._recovering and not any(map(_goes_on, commit.events))
        records = commit.describe(self._names)
        if side == "after":
            self.commits.append(f"{self._count:4} {records}")
        # A client's commit may come while there is no worker to crash.
        point = self._points[0] if self._points and not self._store.crashed else None
        if point and point.side == side and self._count >= point.commit:
            self._crash(Crash(self._points.pop(0), records))

    def _crash(self, crash: Crash) -> None:
        self._store.crashed = True
        self.crashes.append(crash)
        self.commits.append(f"  -- crash {crash}")
        self._count = self.recovery_commits = 0
        self._recovering = True
        restart = threading.Thread(target=self._restart, args=(self.work(), self._process), daemon=True)
        restart.start()
        self._restarts.append(restart)

    def _restart(self, old: Worker, process: _Process) -> None:
        try:
            deadline = time.monotonic() + self.patience
            old.wake()
            while process.running:
                if time.monotonic() > deadline:
                    raise TimeoutError(
                        f"The crashed worker's code is still running after {self.patience:g} seconds. A thread "
                        "cannot be killed, so each step of a scenario has to return by itself."
                    )
                for attempt in tuple(old.attempts.values()):
                    attempt.evicted = True
                    attempt.scheduler.tick()
                time.sleep(0.0005)
            self._dead.add(old.id)
            self._start_worker()
        except Crashed:
            pass  # The next crash has come already, and has its own restart.
        except BaseException as error:
            self._broken = error


def _goes_on(event: Event) -> bool:
    """Whether recovery is over: the program has sent a call, come to a wait of its own, or ended."""
    data = load(event.data)
    waits = data.get("status") == "waiting" and data["reason"] != "reconciliation"
    return waits or event.type == "effect_dispatched" or data.get("status") in TERMINAL
