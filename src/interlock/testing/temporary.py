"""A runtime for one test."""

import math
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ..core.processes import Process
from ..core.records import FOR_PEOPLE, Lease, Wait
from ..engine.attempt import Attempt
from ..engine.wait_path import Duration
from ..engine.worker import Worker
from ..evidence.waits import WaitView
from ..journal.reader import Reader
from ..runtime import Handle, Runtime
from ..runtime.parts import Parts
from .clock import FakeClock, span

T = TypeVar("T")

_DEFAULTS: dict[str, Any] = {"grace_seconds": 0, "lease_seconds": 1e9, "token": False}
"""No jump of the clock outlasts a lease, and a token of the user's is one for another store."""


class Stuck(AssertionError):
    """An execution cannot go on, and the test has nothing more to give it."""


_ALONE: dict[str, Any] = {"provider": "local", "providers": {}, "notify": {}}
"""Whatever the settings say, a test reaches no Temporal server and notifies nobody."""


class TemporaryRuntime(Runtime):
    """A `Runtime` on a store of its own, which is deleted when it closes, and on a fake clock.

    `patience` is how many real seconds its own methods wait for running code. Other keywords are `Runtime`'s.
    """

    def __init__(self, *, clock: FakeClock | None = None, patience: float = 60.0, **options: Any) -> None:
        self.clock = clock or FakeClock()
        self.patience = patience
        self._folder = tempfile.TemporaryDirectory(prefix="interlock-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name, "interlock.db")
        """The store, for a second runtime or the command line."""
        try:
            super().__init__(
                self.path, host=self.clock, **{**_DEFAULTS, **_ALONE, "files_dir": self._folder.name, **options}
            )
        except BaseException:
            self._folder.cleanup()
            raise

    def close(self, grace_seconds: float | None = None) -> None:
        super().close(grace_seconds)
        self._folder.cleanup()

    def settle(self) -> None:
        """Waits until nothing more happens unless time passes or a person acts."""
        self._settle()

    def advance(self, duration: Duration = 0, **units: float) -> None:
        """Lets time pass: each timer, deadline and check fires at its own moment, and its work is done.

        `units` are those of `timedelta`, as in `advance(days=7)`.
        """
        seconds = span(duration, units)
        due = self._settle()
        end = self.clock.now() + seconds
        while due < end:
            due = self._skip_to(due)
        self._skip_to(end)

    def finish(self, handle: Handle[T], on_wait: Callable[[WaitView], object] | None = None) -> T:
        """Sees an execution to its end, skipping time, and returns its result as `handle.result()` does.

        `on_wait` plays the person: it gets each wait that needs one, and settles it with the runtime's
        methods. A wait that it leaves open expires if it has a deadline, and otherwise raises `Stuck`.
        """
        shown: set[str] = set()
        while True:
            due = self._settle()
            state = handle.snapshot()
            if state.ended:
                return handle.result()
            new = [wait for wait in state.waits if wait.kind in FOR_PEOPLE and not wait.automatic]
            if on_wait and (new := [wait for wait in new if wait.id not in shown]):
                shown.add(new[0].id)
                on_wait(new[0])
            elif due < math.inf:
                self._skip_to(due)
            else:
                waits = "".join(f"\n  {wait.kind}: {wait.prompt}" for wait in state.waits)
                raise Stuck(
                    f"{state.program} is {state.status} ({state.reason}), and time will not change that. "
                    f"{state.explanation}{waits}"
                    + ("\nSettle that in the `on_wait` function of finish()." if new or shown else "")
                )

    def _skip_to(self, moment: float) -> float:
        self.clock.jump_to(moment)
        self._parts.journal.notify()
        return self._settle()

    def _settle(self) -> float:
        """Returns when the next thing falls due."""
        due: float | None = None

        def at_rest() -> bool:
            nonlocal due
            due = self._due_if_at_rest()
            return due is not None

        Parts.block_until(self._parts, at_rest, self.patience, self._what_runs)
        assert due is not None
        return due

    def _due_if_at_rest(self) -> float | None:
        worker = self.work()
        if worker.error:
            raise worker.error
        # The store and the worker's memory are read at different moments, so a change in between voids the look.
        changed = threading.Event()
        with self._parts.journal.listening(changed.set):
            due = self._parts.journal.read(lambda db: _due_if_at_rest(db, worker))
        return None if changed.is_set() else due

    def _what_runs(self) -> str:
        flights = [flight for each in tuple(self.work().attempts.values()) for flight in tuple(each.scheduler.flights)]
        running = {f"{flight.effect.name}()" for flight in flights}
        running |= {f"Process {each.id}" for each in self._parts.journal.read(_awaited)}
        names = ", ".join(sorted(running)) or "The program's own code"
        return f"{names} is still running. To move the time past a running call, use runtime.clock.jump()."


def _due_if_at_rest(db: Reader, worker: Worker) -> float | None:
    attempts, work = dict(worker.attempts), worker.claims.look(db)
    owned = {attempt_id: head for _, head, attempt_id, _ in db.rows("executions_owned", worker=worker.id)}
    if owned != {each.id: each.execution.head_seq for each in attempts.values()} or worker._late:
        return None
    if not all(_only_asks(db, attempt) for attempt in attempts.values()):
        return None
    if any(worker.journal.store.is_dead(lease.id) for lease in db.all(Lease, "leases_held", worker=worker.id)):
        return None
    if db.rows("executions_past_lease", worker=worker.id, now=0) or work or _awaited(db):
        return None
    due: float = min([work.next_due, *(attempt.scheduler.next_due for attempt in attempts.values())])
    return due if due > db.now and attempts == worker.attempts else None


def _awaited(db: Reader) -> list[Process]:
    """They take real time, like running calls."""
    return db.all(Process, "processes_awaited", now=db.now)


def _only_asks(db: Reader, attempt: Attempt) -> bool:
    """Whether all that keeps the attempt alive is running calls that wait for a person's answer."""
    scheduler = attempt.scheduler
    if not scheduler.lock.acquire(False):
        return False
    try:
        asked = sum(wait.attempt_id is not None for wait in db.all(Wait, "waits_open", execution=attempt.execution.id))
        questions = [len(flight.questions) for flight in scheduler.flights]
        moving = scheduler._active or scheduler._outcomes or scheduler._runnable or scheduler._woken
        return bool(asked and all(questions) and sum(questions) == asked and not moving)
    finally:
        scheduler.lock.release()
