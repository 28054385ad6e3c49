"""Reading a whole tree at each of its changes takes quadratic time, so those who watch one rest between reads."""

import contextlib
import math
import time
from collections.abc import Iterator

_REST_PER_SECOND_OF_WORK = 9


class Pace:
    """Keeps a repeated read to a tenth of the time."""

    def __init__(self) -> None:
        self.due_at = -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.due_at

    @contextlib.contextmanager
    def measured(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.due_at = time.monotonic() + _REST_PER_SECOND_OF_WORK * (time.thread_time() - began)
