"""The loop of the workload `browser`, which is the same for every contender."""

import time
from collections.abc import Callable
from statistics import median
from typing import TypeVar

Seen = TypeVar("Seen")

WARM_UP = 3


def timed(
    clicks: int, snapshot: Callable[[], Seen], click: Callable[[Seen], object], text_of: Callable[[Seen], str]
) -> tuple[float, Seen]:
    """The median milliseconds of a snapshot and a click, and the last snapshot."""
    times = []
    for number in range(WARM_UP + clicks + 1):
        started = time.perf_counter()
        click(seen := snapshot())
        times.append(time.perf_counter() - started)
        if f"Clicked {number} times" not in text_of(seen):
            raise AssertionError(f"Snapshot {number} does not show the clicks before it: {text_of(seen)[:300]}")
    return 1000 * median(times[WARM_UP:-1]), seen  # The last only proves the one before it.
