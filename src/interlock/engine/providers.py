"""Providers decide which worker runs an attempt, and when. Whether it may run is decided by the journal alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from ..core.records import Execution, ProviderName
from ..journal.reader import listed


class Provider(Protocol):
    next_due: float
    """When to ask it again, even if nothing is committed."""

    def take(self) -> list[Execution]:
        """Sees to what is due. Returns the executions that it has claimed for this worker."""

    def drain(self) -> None:
        """The worker takes nothing more."""


class Routing(NamedTuple):
    """Where a new execution goes. It stays with the provider that first had it, until a person moves it."""

    usual: ProviderName = "local"
    by_queue: Mapping[str, ProviderName] = {}

    def of(self, execution: Execution) -> ProviderName:
        return execution.provider or self.by_queue.get(execution.queue, self.usual)

    def parameters(self, provider: ProviderName) -> dict[str, Any]:
        """Those of `{provided}`."""
        unusual = [queue for queue, each in self.by_queue.items() if each != self.usual]
        return {"provider": provider, "unusual_queues": listed(unusual), "is_usual": provider == self.usual}
