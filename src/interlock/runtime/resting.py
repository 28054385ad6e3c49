"""Reading a whole tree at each of its changes takes quadratic time, so those who watch one rest between reads."""

import contextlib
import math
import time
from collections.abc import Iterator

_REST_PER_SECOND_OF_WORK = 9
_MAX_SECONDS = 1.0


class Rest:
    """Keeps a repeated read to a tenth of the time, unless that would leave over a second between two."""

    def __init__(self) -> None:
        self.until = -math.inf

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self.until

    @contextlib.contextmanager
    def measured(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.until = time.monotonic() + min(_REST_PER_SECOND_OF_WORK * (time.thread_time() - began), _MAX_SECONDS)
