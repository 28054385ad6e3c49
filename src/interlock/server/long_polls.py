"""Requests that mostly wait have threads of their own, so that they take none from the others."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from ..runtime import Runtime
from .problems import Refusal
from .service import Service

T = TypeVar("T")

THREADS, POLLS_A_CALLER = 64, 8


class LongPolls:
    """Used only on the event loop."""

    def __init__(self) -> None:
        self._threads = CapacityLimiter(THREADS)
        self._open = Counter[object]()

    async def run(self, runtime: Runtime, poll: Callable[[], T]) -> T:
        caller = (runtime.caller, runtime._parts.access.is_owner)
        if self._open[caller] >= POLLS_A_CALLER:
            raise Refusal(
                429, "too_many_requests", f"You are waiting for {POLLS_A_CALLER} pictures already. Close a live view."
            )
        self._open[caller] += 1
        try:
            return await to_thread.run_sync(poll, limiter=self._threads)
        finally:
            self._open -= Counter([caller])


@functools.cache
def long_polls(service: Service) -> LongPolls:
    return LongPolls()
