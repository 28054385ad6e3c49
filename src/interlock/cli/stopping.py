"""A worker in the foreground. The first Ctrl-C or SIGTERM lets running calls finish, and a second stops at once."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from ..core.errors import StoreUnavailable
from ..runtime import Runtime
from .screen import Screen

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_OUTAGE_PAUSE_SECONDS = 0.2


class Stop:
    def __init__(self) -> None:
        self.signals: list[int] = []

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
        self._down = False

    @contextlib.contextmanager
    def endured(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable as error:
            if not self._down:
                self._screen.line((f"Waiting for the store. {error}", "yellow"))
            self._down = True
            time.sleep(_OUTAGE_PAUSE_SECONDS)
        else:
            if self._down:
                self._screen.line(("The store is back.", "dim"))
            self._down = False


@contextlib.contextmanager
def working(runtime: Runtime, screen: Screen, **options: Any) -> Iterator[Stop]:
    """Runs a worker for the length of the block, then drains it and closes the runtime."""
    stop = Stop()
    earlier = [signal.signal(number, lambda number, _: stop.signals.append(number)) for number in _SIGNALS]
    worker = runtime.work(**options)
    try:
        yield stop
    finally:
        (closing := threading.Thread(target=runtime.close)).start()
        closing.join(0.2)
        if closing.is_alive() and worker.attempts:
            grace = runtime.settings.grace_seconds
            screen.line(
                (f"Stopping. Running calls get {grace:g} seconds to finish; Ctrl-C again cuts them off.", "dim")
            )
        while closing.is_alive():
            if len(stop.signals) > 1:
                worker.stop(0)
            closing.join(0.05)
        for number, handler in zip(_SIGNALS, earlier, strict=True):
            signal.signal(number, handler)
