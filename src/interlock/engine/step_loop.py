"""The one event loop on which the bodies of `async def` calls run.

It is shared, because clients and pools that an application makes once belong to a single loop.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Coroutine
from typing import Any

busy_threads: contextvars.ContextVar[set[object] | None] = contextvars.ContextVar("threads", default=None)
"""The executor jobs of the current call. Cancelling the call does not stop them, so its write may go on."""

_own_loop: asyncio.AbstractEventLoop | None = None
_own_loop_lock = threading.Lock()


def _process_loop() -> asyncio.AbstractEventLoop:
    """One for the process, since an application's clients outlive any one runtime."""
    global _own_loop
    with _own_loop_lock:
        if _own_loop is None:
            _own_loop = asyncio.new_event_loop()
            _count_threads(_own_loop)
            threading.Thread(target=_keep_running, args=(_own_loop,), name="interlock-steps", daemon=True).start()
        return _own_loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these escape from any task.
            loop.run_forever()


class StepLoop:
    def __init__(self) -> None:
        self.borrowed: asyncio.AbstractEventLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def adopt(self, loop: asyncio.AbstractEventLoop) -> None:
        self.borrowed = loop
        _count_threads(loop)

    def submit(self, work: Callable[[], Coroutine[Any, Any, None]]) -> Callable[[], None]:
        loop = self.borrowed or _process_loop()
        started: list[asyncio.Task[None]] = []

        def start() -> None:
            started.append(task := loop.create_task(work()))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        def cancel() -> None:
            # Two hops, so that the task has taken its first step and can notice.
            with contextlib.suppress(RuntimeError):  # The loop is closed, and the task has gone with it.
                loop.call_soon_threadsafe(lambda: loop.call_soon(started[0].cancel))

        loop.call_soon_threadsafe(start, context=contextvars.Context())
        return cancel

    def close(self) -> None:
        self.borrowed = None


def _count_threads(loop: Any) -> None:
    if "run_in_executor" in vars(loop):
        return
    run_in_executor = loop.run_in_executor

    def counting(executor: Any, job: Callable[..., Any], *args: Any) -> Any:
        jobs = busy_threads.get()
        if jobs is None:
            return run_in_executor(executor, job, *args)
        if executor is not None:
            jobs.add(future := executor.submit(job, *args))
            future.add_done_callback(jobs.discard)
            return asyncio.wrap_future(future, loop=loop)

        def counted() -> Any:
            jobs.add(counted)
            try:
                return job(*args)
            finally:
                jobs.discard(counted)

        return run_in_executor(None, counted)

    loop.run_in_executor = counting
