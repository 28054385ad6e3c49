"""Sharing a worker's room among tenants. No I/O."""

import heapq
from collections import deque
from collections.abc import Collection, Iterator, Mapping

from ..core.records import Execution

_RESERVED_SHARE = 8
_BACKLOG_AFTER_SECONDS = 0.25
_COURTESY_SECONDS = 10.0
PACE_SECONDS = 0.01
"""A tenant that is paced begins an attempt when its last one has ended, or has run this long."""


def ceiling(concurrency: int) -> int:
    """How much of one worker a tenant may hold. The rest is free for another to start at once."""
    return concurrency - (concurrency > 1) * max(1, concurrency // _RESERVED_SHARE)


def in_turns(due: Mapping[str, list[Execution]], running: Mapping[str, int]) -> Iterator[Execution]:
    """Each tenant's in their own order, and always from the tenant that then runs the fewest.

    So a priority counts only within its tenant.
    """
    lines = {tenant: deque(line) for tenant, line in due.items() if line}
    turns = sorted((running.get(tenant, 0), line[0].wake_at, tenant) for tenant, line in lines.items())
    while turns:
        count, _, tenant = heapq.heappop(turns)
        yield lines[tenant].popleft()
        if lines[tenant]:
            heapq.heappush(turns, (count + 1, lines[tenant][0].wake_at, tenant))


class Pace:
    """Says whose backlog must go one start at a time.

    Room alone protects nobody: a backlog of quick jobs fills the interpreter and the line for the store, and another
    tenant's start then waits at every turn. Batches are faster, so they stop only while somebody is there to gain.
    """

    def __init__(self) -> None:
        self._waiting_since: dict[str, float] = {}
        self._prompt_start_at: dict[str, float] = {}

    def note_waiting(self, tenants: Collection[str], now: float) -> None:
        self._waiting_since = {tenant: self._waiting_since.get(tenant, now) for tenant in tenants}

    def note_start(self, tenant: str, now: float) -> None:
        if tenant not in self._backlogs(now):
            self._prompt_start_at[tenant] = now

    def paced(self, now: float) -> set[str]:
        backlogs = self._backlogs(now)
        starts = self._prompt_start_at.copy().items() if backlogs else ()
        is_wanted = any(now - at < _COURTESY_SECONDS for tenant, at in starts if tenant not in backlogs)
        return backlogs if is_wanted else set()

    def _backlogs(self, now: float) -> set[str]:
        return {tenant for tenant, since in self._waiting_since.items() if now - since >= _BACKLOG_AFTER_SECONDS}
