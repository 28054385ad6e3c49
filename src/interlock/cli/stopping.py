"""A worker in the foreground. The first Ctrl-C or SIGTERM lets running calls finish, and a second stops at once."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..core.errors import ServerUnavailable, StoreUnavailable
from ..engine.worker import Worker
from ..runtime import Runtime
from .invocation import Backend
from .progress import Feed
from .screen import Screen

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_OUTAGE_PAUSE_SECONDS = 0.2
_QUIET_SECONDS = 2


class Stop:
    def __init__(self) -> None:
        self.signals: list[int] = []
        self.has_news: Callable[[], bool] = lambda: True
        """Whether anything may have changed since it was last asked."""
        self.worker: Worker | None = None

    def check_worker(self) -> None:
        if self.worker and self.worker.error:
            raise self.worker.error

    @property
    def requested(self) -> bool:
        return bool(self.signals)

    @property
    def exit_code(self) -> int:
        return 128 + self.signals[0]


class Outage:
    """A worker waits out a store that is down, so whatever watches the worker must too."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._down: str | None = None

    @contextlib.contextmanager
    def endured(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable as error:
            if not self._down:
                self._down = "server" if isinstance(error, ServerUnavailable) else "store"
                self._screen.line((f"Waiting for the {self._down}. {error}", "yellow"))
            time.sleep(_OUTAGE_PAUSE_SECONDS)
        else:
            if self._down:
                self._screen.line((f"The {self._down} is back.", "dim"))
            self._down = None


@contextlib.contextmanager
def attending(runtime: Backend, screen: Screen, conversation_id: str, feed: Feed | None) -> Iterator[Stop]:
    """Works on one conversation for the length of the block or, where a server does that, listens to it."""
    if isinstance(runtime, Runtime):
        with working(runtime, screen, conversation=conversation_id, watcher=feed and feed.hear) as stop:
            yield stop
        return
    from ..client.streams import changes

    server, looked_at = runtime.connection, time.monotonic()
    with stoppable() as stop, changes(server, conversation_id, feed.hear_from_server if feed else None) as stream:

        def has_news() -> bool:
            nonlocal looked_at
            if due := stream.news.is_set() or time.monotonic() > looked_at + _QUIET_SECONDS:
                stream.news.clear()
                looked_at = time.monotonic()
            return due

        stop.has_news, keep_trying = has_news, server.keep_trying
        server.keep_trying = lambda error: not stop.requested and keep_trying(error)
        stream.tried.wait(_QUIET_SECONDS)
        yield stop


@contextlib.contextmanager
def stoppable() -> Iterator[Stop]:
    stop = Stop()
    earlier = [signal.signal(number, lambda number, _: stop.signals.append(number)) for number in _SIGNALS]
    try:
        yield stop
    finally:
        for number, handler in zip(_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)


@contextlib.contextmanager
def working(runtime: Runtime, screen: Screen, **options: Any) -> Iterator[Stop]:
    """Runs a worker for the length of the block, then drains it and closes the runtime."""
    with stoppable() as stop:
        stop.worker = worker = runtime.work(**options)
        try:
            yield stop
        finally:
            _drain(runtime, worker, screen, stop)


def _drain(runtime: Runtime, worker: Worker, screen: Screen, stop: Stop) -> None:
    (closing := threading.Thread(target=runtime.close)).start()
    closing.join(0.2)
    if closing.is_alive() and worker.attempts:
        grace = runtime.settings.grace_seconds
        screen.line((f"Stopping. Running calls get {grace:g} seconds to finish; Ctrl-C again cuts them off.", "dim"))
    while closing.is_alive():
        if len(stop.signals) > 1:
            worker.stop(0)
        closing.join(0.05)
