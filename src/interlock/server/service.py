"""What all requests share."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

from ..core.errors import NotFound, StoreError
from ..core.records import Lease
from ..core.text import shorten, suggestion
from ..engine.programs import Program
from ..runtime import Runtime
from .long_polls import LongPolls
from .long_work import LongWork
from .oidc import Provider
from .rates import Rates

T = TypeVar("T")

SOURCE = "http"
"""Rules can read a call's source, so no client chooses its own."""
THREADS_A_CALLER = 10
"""Of the 40 that answer requests."""


class Service:
    def __init__(self, runtime: Runtime, programs: Mapping[str, Program[..., Any]]) -> None:
        self.runtime = runtime
        """The owner's. A route acts through its caller's, and never through this one."""
        self.parts = runtime._parts
        self.programs = programs
        """Those that clients may start, by their names in the application."""
        self.rates = Rates(runtime.settings.max_requests_per_second)
        self.provider = Provider(runtime.settings, self.parts.journal.signer) if runtime.settings.oidc else None
        self.stopping = threading.Event()
        self.long_work, self.long_polls = LongWork(), LongPolls()
        self._turns: weakref.WeakValueDictionary[object, asyncio.Semaphore] = weakref.WeakValueDictionary()

    async def in_turn(self, caller: object, work: Callable[[], T]) -> T:
        """On a thread. One caller's slow requests leave threads to the others."""
        async with self._turns.setdefault(caller, asyncio.Semaphore(THREADS_A_CALLER)):
            return await run_in_threadpool(work)

    def owner_has_signed_in(self) -> bool:
        return bool(self.parts.journal.read(lambda reader: reader.rows("owner_has_signed_in")))

    def is_ready(self) -> bool:
        try:
            self.parts.journal.read(lambda reader: reader.lookup(Lease, ""))
        except StoreError:
            return False
        worker = self.parts.worker
        return not (self.stopping.is_set() or worker is None or worker.error)

    def program(self, name: str) -> Program[..., Any]:
        """By its name in the application, or by its durable name."""
        found = self.programs.get(name) or next((each for each in self.programs.values() if each.name == name), None)
        if found is None:
            served = f"It serves {', '.join(self.programs)}." if self.programs else "It was started without any."
            raise NotFound(
                f"This server has no workflow or agent {shorten(name, 80)!r}.{suggestion(name, self.programs)} {served}"
            )
        return found
