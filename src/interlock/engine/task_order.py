"""asyncio keeps tasks in sets, whose order follows memory addresses. In a workflow it has to be repeatable."""

import asyncio
import itertools
import zlib
from collections.abc import Iterable
from typing import Any


class OrderedLoop(asyncio.AbstractEventLoop):
    """Its futures and tasks hash by their number, so the sets of `asyncio.wait` iterate alike on replay."""

    def __init__(self, run_id: str) -> None:
        self.numbers = itertools.count(zlib.crc32(run_id.encode()))  # Apart from other runs' in asyncio's own sets.
        # `as_completed` starts coroutines in the order of `set(...)`, and their hashes are not ours to choose.
        # Shadowing the name reaches the function however it was imported, and other loops get the real thing.
        vars(asyncio.tasks)["set"] = _set_in_given_order


class _Numbered:
    def __init__(self, *args: Any, loop: OrderedLoop, **options: Any) -> None:
        self._number = next(loop.numbers)
        super().__init__(*args, loop=loop, **options)  # type: ignore[call-arg]

    def __hash__(self) -> int:
        return self._number


class Future(_Numbered, asyncio.Future[Any]):
    pass


class Task(_Numbered, asyncio.Task[Any]):
    pass


def _set_in_given_order(items: Iterable[Any] = ()) -> Iterable[Any]:
    if not isinstance(asyncio._get_running_loop(), OrderedLoop):
        return set(items)
    ordered = dict.fromkeys(items)
    return set(ordered) if all(map(asyncio.isfuture, ordered)) else ordered
