"""When a schedule fires. No I/O."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from ..core.errors import UsageError
from ..core.text import suggestion

Missed = Literal["latest", "skip", "all"]
Overlap = Literal["skip", "wait", "allow"]

LATE_SECONDS = 60.0
"""A time counts as missed once it is this long past."""
MOST_CAUGHT_UP = 1000
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class Step(NamedTuple):
    fires_for: float | None
    skipped: int
    next_at: float | None


class Timing(Struct, frozen=True):
    cron: str
    zone: str
    missed: Missed
    overlap: Overlap

    def check(self, name: str, now: float) -> None:
        from cronsim import CronSimError

        try:
            ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            hint = suggestion(self.zone, available_timezones()) or " Give a name such as 'Europe/Berlin'."
            raise UsageError(f"The schedule {name} has the unknown time zone {self.zone!r}.{hint}") from None
        try:
            problem = None if self.after(now) else "It never comes"
        except CronSimError as error:
            problem = str(error)
        if problem:
            raise UsageError(
                f"The schedule {name} has the bad cron line {self.cron!r}: {problem}. The fields are minute, hour, day "
                "of the month, month and day of the week, as in '30 2 * * MON-FRI'."
            )
        if (self.missed, self.overlap) == ("all", "skip"):
            raise UsageError(f"The schedule {name} would skip the runs that it catches up. Set overlap='wait'.")

    def after(self, moment: float) -> float | None:
        return next(self._times(moment), None)

    def step(self, due_at: float, now: float, *, busy: bool) -> Step:
        """What to do at `now` about the times from `due_at` on. `busy` says that the last run has not ended."""
        if busy and self.overlap == "wait":
            return Step(None, 0, due_at)
        newest = itertools.takewhile(lambda each: each > due_at, self._times(now + 1, reverse=True))
        passed = [each for each in itertools.islice(newest, MOST_CAUGHT_UP + 1) if each <= now]
        passed = [*passed, due_at][:MOST_CAUGHT_UP]
        if self.missed == "all":
            return Step(passed[-1], 0, self.after(passed[-1]))
        is_skipped = (busy and self.overlap == "skip") or (self.missed == "skip" and now - passed[0] > LATE_SECONDS)
        return Step(None if is_skipped else passed[0], len(passed) - (not is_skipped), self.after(now))

    def _times(self, start: float, *, reverse: bool = False) -> Iterator[float]:
        """Begun in an hour that comes twice, cronsim can give a time on the wrong side of the start."""
        from cronsim import CronSim

        line, begun = _SHORTHANDS.get(self.cron.strip(), self.cron), datetime.fromtimestamp(start, ZoneInfo(self.zone))
        times = (each.timestamp() for each in CronSim(line, begun, reverse=reverse))
        return (each for each in times if (each < start if reverse else each > start))
