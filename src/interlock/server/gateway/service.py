"""What a gateway process holds: its lease, its connections, and the requests that it is carrying."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any, Self

from ...core.errors import StoreError, StoreUnavailable
from ...core.records import Lease
from ...engine.leases import Leases
from ...gateway.gateway import Gateway
from ...gateway.link import Lost
from ...gateway.routes import Routes
from ...gateway.tokens import Tokens
from ...runtime.parts import Parts
from ..problems import Refusal
from ..rates import Rates
from .carrying import Carried

_POLL_SECONDS = 0.02
_FINISH_SECONDS = 5.0
"""What requests that were cut off get to say so."""


class GatewayService:
    """Its lease is how workers learn that it has died, and with it the calls that it carried."""

    def __init__(self, parts: Parts, routes: Routes) -> None:
        self.parts, self.routes, self.settings = parts, routes, parts.settings
        self.id = parts.host.new_id()
        self.tokens = Tokens(self.settings.gateway_token_seconds)
        self.rates = Rates(self.settings.max_requests_per_second)
        self.gateway = Gateway(routes, max_reply_bytes=self.settings.max_value_bytes)
        self.carried: dict[str, Carried] = {}
        """By their tokens' ids."""
        self.stopping = threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._leases = Leases(self.id, parts.journal, self.settings)

    def __enter__(self) -> Self:
        self._leases.begin()
        self._leases.bury_the_dead(0.0)  # Workers on other machines cannot see that its predecessor here is dead.
        return self

    def __exit__(self, *exception: object) -> None:
        self.gateway.close()
        with contextlib.suppress(StoreUnavailable):  # Then whoever finds it dead records that.
            self._leases.end()

    def keep_lease(self) -> None:
        self._leases.renew_if_due(self.parts.host.now())

    def is_ready(self) -> bool:
        try:
            self.parts.journal.read(lambda reader: reader.lookup(Lease, self.id))
        except StoreError:
            return False
        return not self.stopping.is_set()

    def check_room(self) -> None:
        if self.stopping.is_set():
            raise Refusal(503, "not_ready", "It is stopping.")
        if len(self.carried) >= self.settings.max_streams:
            detail = f"It is carrying {self.settings.max_streams} requests already. Ask later, or raise max_streams."
            raise Refusal(429, "too_many_requests", detail)

    def take_on(self, carried: Carried) -> None:
        self._loop = asyncio.get_running_loop()
        self.carried[carried.claims.jti] = carried

    def carry(self, carried: Carried, work: Callable[[], Awaitable[Any]]) -> None:
        self._tasks.add(task := asyncio.create_task(carried.run(work)))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self.carried.pop(carried.claims.jti))

    def drain(self, seconds: float, hurry: Callable[[], bool] = lambda: False) -> None:
        """From another thread. It takes nothing more on, and cuts off whatever has not finished in that time."""
        self.stopping.set()
        self._cut(everything=False)
        self._wait(seconds, hurry)
        self._cut(everything=True)
        self._wait(_FINISH_SECONDS, lambda: False)

    def _cut(self, *, everything: bool) -> None:
        def cut() -> None:
            for carried in self.carried.values():
                if everything or carried.endless:
                    carried.cut(Lost("The gateway was stopped before the reply came."))
                if everything and carried.passage:
                    carried.passage.hurry()

        if self._loop:
            self._loop.call_soon_threadsafe(cut)

    def _wait(self, seconds: float, hurry: Callable[[], bool]) -> None:
        deadline = time.monotonic() + seconds
        while self.carried and time.monotonic() < deadline and not hurry():
            time.sleep(_POLL_SECONDS)
