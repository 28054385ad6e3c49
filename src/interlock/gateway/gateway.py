"""The gateway in this process: its own checks, and the one loop on which its connections live."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from ..core.records import DEFAULT_TENANT
from ..core.text import suggestion
from ..core.values import Limits
from .link import LATE_REPLY, Bearer, Description, Json, Lost, Peer, Refused, Unreachable
from .pending import Outbox
from .routes import Route, Routes, in_use
from .server_lists import Unusable
from .upstream import Upstream

T = TypeVar("T")

_PASSED = frozenset(
    (
        *(f"resources/{each}" for each in ("list", "templates/list", "read", "subscribe", "unsubscribe")),
        *("prompts/list", "prompts/get", "completion/complete", "logging/setLevel", "ping"),
        "notifications/roots/list_changed",
    )
)
_CLOSE_SECONDS = 10.0


class Gateway:
    """Its connections live on `loop`, or on a thread of its own. A call that is awaited there changes no thread."""

    def __init__(
        self,
        routes: Routes,
        *,
        max_reply_bytes: int = Limits().max_value_bytes,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self._routes, self._limit = routes, max_reply_bytes
        self._loop = loop
        self._thread: threading.Thread | None = None
        self._upstreams: dict[tuple[str, str, str], Upstream] = {}
        self._visits: set[asyncio.Task[Any]] = set()
        self._lock = threading.Lock()
        self._closed = False

    async def routes(self, bearer: Bearer) -> list[str]:
        return list(in_use(self._routes))

    async def describe(self, route: str, bearer: Bearer) -> Description:
        upstream = self._upstream(route, bearer)
        return upstream.known() or await self._at_home(lambda _: upstream.describe(), None)

    def known(self, route: str, bearer: Bearer) -> Description | None:
        try:
            return self._upstream(route, bearer).known()
        except Refused:
            return None

    async def call(
        self, route: str, tool: str, arguments: Json, bearer: Bearer, peer: Peer, *, pin: str, meta: Json
    ) -> Json:
        upstream = self._upstream(route, bearer)
        if not bearer.effect_id:
            raise Refused(
                f"{route}.{tool} was not called: a tool is called only for an authorized effect.", "no_effect"
            )
        if not upstream.route.allows(tool):
            hint = (
                suggestion(tool, filter(upstream.route.allows, upstream.route.tools or ())) or f" See routes.{route}."
            )
            raise Refused(f"{tool!r} is not on the allow-list of the route {route!r}.{hint}", "tool_not_allowed")
        reply = concurrent.futures.Future[Json]()

        async def send(peer: Peer) -> Json:
            reply.set_result(await upstream.call(tool, arguments, peer, pin, meta))
            return reply.result()

        try:
            return await self._at_home(send, peer)
        except asyncio.CancelledError:  # The reply may cross the cancellation between the two loops.
            here = asyncio.get_running_loop()
            reply.add_done_callback(lambda _: _soon(here, Outbox(peer).put, LATE_REPLY, reply.result()))
            raise

    async def request(self, route: str, method: str, params: Json, bearer: Bearer, peer: Peer) -> Json:
        upstream = self._upstream(route, bearer, plugins=False)
        if method not in _PASSED:
            raise Refused(f"The gateway does not pass {method[:80]!r} on to the route {route!r}.", "method_not_allowed")
        return await self._at_home(lambda peer: upstream.request(method, params, peer), peer)

    async def listen(self, route: str, bearer: Bearer, peer: Peer) -> None:
        await self._at_home(self._upstream(route, bearer, plugins=False).listen, peer)

    def _upstream(self, name: str, bearer: Bearer, *, plugins: bool = True) -> Upstream:
        route = self._routes.get(name)
        if route is None:
            hint = suggestion(name, self._routes) or f" Add [routes.{name}] to the gateway's interlock.toml."
            raise Refused(f"There is no route {name!r}.{hint}", "unknown_route")
        if bearer.scope != f"route:{name}" and not (plugins and bearer.scope.startswith("plugin:")):
            raise Refused(f"The scope {bearer.scope!r} does not cover this use of the route {name!r}.", "wrong_scope")
        if isinstance(route, Unusable):
            raise route.refusal(name)
        key = (name, bearer.tenant, bearer.principal)
        if not (upstream := self._upstreams.get(key)):
            upstream = Upstream(name, route, _account(name, route, bearer), self._limit)
            upstream = self._upstreams.setdefault(key, upstream)
        return upstream

    async def _at_home(self, work: Callable[[Any], Coroutine[Any, Any, T]], peer: Peer | None) -> T:
        here = asyncio.get_running_loop()
        with self._lock:
            if self._closed or (self._loop and self._loop.is_closed()):
                raise Unreachable("The gateway has been closed, so nothing was sent.")
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, name="interlock-gateway", daemon=True)
                self._thread.start()
            if here is not self._loop:
                visit = _on(self._loop, self._visit(work, peer and _PeerElsewhere(peer, here)))
        return await (work(peer) if here is self._loop else visit)

    async def _visit(self, work: Callable[[Any], Coroutine[Any, Any, T]], peer: Peer | None) -> T:
        task = asyncio.current_task()
        assert task
        self._visits.add(task)
        try:
            return await work(peer)
        except asyncio.CancelledError:
            if self._closed:
                raise Lost("The gateway was closed.") from None
            raise
        finally:
            self._visits.discard(task)

    async def aclose(self) -> None:
        """On the loop that it was given."""
        self._closed = True
        await asyncio.gather(*(upstream.close() for upstream in tuple(self._upstreams.values())))
        for task in self._visits:
            task.cancel()
        await asyncio.gather(*self._visits, return_exceptions=True)

    def close(self) -> None:
        with self._lock:
            was_closed, self._closed = self._closed, True
        loop = self._loop
        if not loop:
            return
        if not was_closed and (self._thread or loop.is_running()):
            with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError, TimeoutError):
                closing = asyncio.run_coroutine_threadsafe(self.aclose(), loop)
                if asyncio._get_running_loop() is loop:
                    return
                closing.result(_CLOSE_SECONDS)
        if (thread := self._thread) and not was_closed:
            loop.call_soon_threadsafe(loop.stop)
            thread.join(_CLOSE_SECONDS)
            if not thread.is_alive():
                loop.close()
        for upstream in tuple(self._upstreams.values()):
            upstream.kill()


def _account(name: str, route: Route, bearer: Bearer) -> str:
    """A tenant never gets the organization's own account, nor its connection."""
    own, accounts = bearer.tenant == DEFAULT_TENANT, route.accounts or {}
    if own and route.accounts is None:
        return ""
    key = bearer.principal if own else f"{bearer.tenant}/{bearer.principal}"
    if key not in accounts and (shared := f"{bearer.tenant}/*") in accounts:
        return shared
    if key not in accounts:
        raise Refused(
            f'{key} has no account on the route {name!r}. Add [routes.{name}.accounts."{key}"].', "no_account"
        )
    return key


def _on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """Runs it on another loop. Unlike the standard library's way, a cancellation keeps its message."""
    here = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = here.create_future()
    tasks: list[asyncio.Task[T]] = []

    def begin() -> None:
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(lambda task: task.cancelled() or task.exception())  # `here` may have closed.
        tasks[0].add_done_callback(lambda task: _soon(here, finish, task))

    def finish(task: asyncio.Task[T]) -> None:
        if task.cancelled():
            outcome.cancel()
        elif (error := task.exception()) and not outcome.done():
            outcome.set_exception(error)
        elif not outcome.done():
            outcome.set_result(task.result())

    def pass_on_cancellation(_: object) -> None:
        try:
            outcome.exception()
        except asyncio.CancelledError as cancelled:
            why = cancelled.args[:1]
            _soon(loop, lambda: tasks[0].cancel(*why))

    loop.call_soon_threadsafe(begin)
    outcome.add_done_callback(pass_on_cancellation)
    return outcome


def _soon(loop: asyncio.AbstractEventLoop, call: Callable[..., object], *arguments: object) -> None:
    with contextlib.suppress(RuntimeError):  # It has been closed, so nobody waits there.
        loop.call_soon_threadsafe(call, *arguments)


class _PeerElsewhere:
    """A peer is called on the loop of its request."""

    def __init__(self, peer: Peer, loop: asyncio.AbstractEventLoop) -> None:
        self._peer, self._loop = peer, loop

    @property
    def answers(self) -> Json:
        return self._peer.answers

    async def notify(self, method: str, params: Json) -> None:
        await _on(self._loop, self._peer.notify(method, params))

    async def ask(self, method: str, params: Json) -> Json:
        return await _on(self._loop, self._peer.ask(method, params))
