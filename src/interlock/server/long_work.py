"""Work that reads much of the store takes turns, so that it leaves threads for everything else."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from .problems import Refusal

T = TypeVar("T")

THREADS, THREADS_A_CALLER, REQUESTS_A_CALLER = 6, 2, 12


@dataclass
class _Share:
    threads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(THREADS_A_CALLER))
    requests: int = 0


class LongWork:
    """Used only on the event loop. A request that waits for its turn holds no thread."""

    def __init__(self) -> None:
        self._threads = asyncio.Semaphore(THREADS)
        self._shares: dict[object, _Share] = {}

    async def run(self, caller: object, work: Callable[[], T]) -> T:
        with self.admitted(caller) as share:
            return await self.run_admitted(share, work)

    async def run_admitted(self, share: _Share, work: Callable[[], T]) -> T:
        async with share.threads, self._threads:
            return await run_in_threadpool(work)

    @contextlib.contextmanager
    def admitted(self, caller: object) -> Iterator[_Share]:
        """Counts as one of the caller's requests for the length of the block."""
        share = self._shares.setdefault(caller, _Share())
        if share.requests >= REQUESTS_A_CALLER:
            raise Refusal(
                429,
                "too_many_requests",
                f"{REQUESTS_A_CALLER} reports, dry runs or audits of yours are under way. Nothing was done. Ask again "
                "when one has ended.",
            )
        share.requests += 1
        try:
            yield share
        finally:
            share.requests -= 1
            if not share.requests:
                del self._shares[caller]
