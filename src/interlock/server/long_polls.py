"""Requests that mostly wait have threads of their own, so that they take none from the others."""

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from .problems import Refusal

T = TypeVar("T")

THREADS, POLLS_A_CALLER = 64, 8


class LongPolls:
    """Used only on the event loop."""

    def __init__(self) -> None:
        self._threads = CapacityLimiter(THREADS)
        self._open = Counter[object]()

    async def run(self, caller: object, poll: Callable[[], T]) -> T:
        if self._open[caller] >= POLLS_A_CALLER:
            raise Refusal(
                429, "too_many_requests", f"You are waiting for {POLLS_A_CALLER} pictures already. Close a live view."
            )
        self._open[caller] += 1
        try:
            return await to_thread.run_sync(poll, limiter=self._threads)
        finally:
            self._open -= Counter([caller])
