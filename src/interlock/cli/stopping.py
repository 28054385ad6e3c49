"""Ctrl-C and SIGTERM: the first lets running calls finish, and a second stops at once."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from ..runtime import Runtime
from .screen import Screen

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stop:
    def __init__(self) -> None:
        self.signals: list[int] = []

    @property
    def requested(self) -> bool:
        return bool(self.signals)

    @property
    def exit_code(self) -> int:
        return 128 + self.signals[0]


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
