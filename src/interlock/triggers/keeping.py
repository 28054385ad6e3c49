"""A worker's part in triggers: it puts them in the store, and fires the schedules that are due."""

from ..core.errors import StoreError
from ..core.triggers import TriggerState
from ..engine.worker import Worker
from ..journal.reader import Reader
from .schedule import Schedule
from .timing import Step
from .trigger import Trigger, declared

_LOOK_SECONDS = 0.25
_RETRY_SECONDS = 30.0


class Timekeeper:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._announced: set[Trigger] = set()
        self._look_at = 0.0
        self._failed_at: dict[str, float] = {}

    def announce(self) -> None:
        for trigger in [each for each in tuple(declared.values()) if each not in self._announced]:
            self._worker.journal.write(trigger.announce, trigger.kind, flush=True)
            self._announced.add(trigger)

    def attend(self, now: float) -> None:
        if now < self._look_at or not declared:
            return
        self.announce()
        journal, self._look_at = self._worker.journal, now + _LOOK_SECONDS
        for schedule, step in journal.read(self._due):
            self._look_at = now
            try:
                schedule.fire(journal, step, self._worker.settings.limits)
            except StoreError:
                raise
            except Exception as error:  # The time stays owed.
                self._failed_at[schedule.name] = now
                schedule.note_problem(journal, error)

    def has_work(self) -> bool:
        self._look_at = 0.0
        return bool(declared and self._worker.journal.read(self._due))

    def _due(self, reader: Reader) -> list[tuple[Schedule, Step]]:
        return [
            (schedule, step)
            for state in reader.all(TriggerState, "schedules_due", now=reader.now)
            if isinstance(schedule := declared.get(state.name), Schedule)
            and schedule.tenant == state.tenant
            and reader.now - self._failed_at.get(state.name, 0.0) >= _RETRY_SECONDS
            and (step := schedule.due(reader, state))
        ]
