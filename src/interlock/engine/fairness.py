"""Sharing a worker's room among tenants. No I/O."""

import heapq
from collections import deque
from collections.abc import Iterator, Mapping

from ..core.records import Execution

_RESERVED_SHARE = 8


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
