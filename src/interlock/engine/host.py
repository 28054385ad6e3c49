"""Time, ids and threads. The engine gets them nowhere else, so a test can replace them."""

import asyncio
import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from .step_loop import StepLoop


class Lock(Protocol):
    def acquire(self, blocking: bool = True, /) -> bool: ...
    def release(self) -> None: ...
    def __enter__(self) -> object: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...


class Signal:
    """Wakes one thread. A wake-up that comes before the wait is kept."""

    def __init__(self) -> None:
        self._tokens: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        if self._tokens.empty():
            self._tokens.put(None)

    def wait(self, timeout: float | None = None) -> None:
        with contextlib.suppress(queue.Empty):
            self._tokens.get(timeout=timeout)


class Host:
    poll_seconds = 0.025
    """How often a worker looks for the commits of other processes."""
    linger_seconds = 1.0
    """An attempt sits out a timer this short, which is cheaper than a replay."""
    patience_seconds = 1.0
    """How long one branch's code may block, on a lock for instance, before another gets a turn."""

    def __init__(self) -> None:
        self.step_loop = StepLoop()
        self.clock: Callable[[], float] = time.time

    def now(self) -> float:
        return self.clock()

    def new_id(self) -> str:
        return os.urandom(10).hex()

    def lock(self) -> Lock:
        return threading.Lock()

    def signal(self) -> Signal:
        return Signal()

    def spawn(self, work: Callable[[], None], name: str) -> None:
        threading.Thread(target=work, name=f"interlock-{name}", daemon=True).start()

    def submit(self, work: Callable[[], Coroutine[Any, Any, None]]) -> Callable[[], None]:
        """Runs an async call's body. Returns a function that cancels it, once it has begun."""
        return self.step_loop.submit(work)

    def borrow_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        self.step_loop.adopt(loop)

    def close(self) -> None:
        self.step_loop.close()
