"""A forgotten `await` would skip a payment and still let the workflow complete, so it is an error."""

import inspect
from collections.abc import Coroutine
from typing import Any

from ..core.errors import UsageError

_Call = Coroutine[Any, Any, Any]


class Unawaited:
    def __init__(self) -> None:
        self._calls: list[tuple[str, _Call]] = []
        self._prune_at = 64

    def watch(self, name: str, call: _Call) -> _Call:
        if len(self._calls) >= self._prune_at:
            self._calls = self._not_begun()
            self._prune_at = 2 * len(self._calls) + 64
        self._calls.append((name, call))
        return call

    def check(self) -> None:
        for name, _ in self._not_begun():
            raise UsageError(
                f"{name}() is async and was never awaited, so it did not run. Await it, in an `async def` workflow."
            )

    def close(self) -> None:
        """Parking leaves calls that were about to be awaited. Python need not warn of those."""
        for _, call in self._not_begun():
            call.close()
        self._calls.clear()

    def _not_begun(self) -> list[tuple[str, _Call]]:
        return [each for each in self._calls if inspect.getcoroutinestate(each[1]) == inspect.CORO_CREATED]
