"""A clock that a test can move."""

import math
import threading
import time
from datetime import datetime, timedelta

from ..core.errors import UsageError
from ..engine.host import Host
from ..engine.wait_path import Duration


class FakeClock(Host):
    """The time as a runtime sees it. `time.time()` and `time.sleep()` are left alone.

    Between jumps it runs at the speed of the real clock, so that a short backoff passes by itself, unless it
    is `frozen`. Several runtimes may share one, as `Runtime(host=clock)`.
    """

    poll_seconds = 0.005
    linger_seconds = 0.0  # Every timer is then in the store, where the next one can be looked up.

    def __init__(self, start: datetime | None = None, *, frozen: bool = False) -> None:
        super().__init__()
        self._speed = 0 if frozen else 1
        # A whole second, so that sums of round durations are exact.
        self._reading = (start.timestamp() if start else float(int(time.time())), time.monotonic())
        self._moving = threading.Lock()

    def now(self) -> float:
        """Seconds since the epoch."""
        reading, taken_at = self._reading
        return reading + self._speed * (time.monotonic() - taken_at)

    def jump(self, duration: Duration = 0, **units: float) -> None:
        """Moves the time in one leap and returns at once, whatever is running. `units` are those of `timedelta`."""
        self.jump_to(self.now() + span(duration, units))

    def jump_to(self, moment: float) -> None:
        """A moment that has passed changes nothing."""
        with self._moving:
            if moment > self.now():
                self._reading = (moment, time.monotonic())


def span(duration: Duration, units: dict[str, float]) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    seconds += timedelta(**units).total_seconds()
    if not 0 <= seconds < math.inf:
        raise UsageError(f"The clock cannot move by {seconds} seconds. Give a finite duration that is not negative.")
    return seconds
