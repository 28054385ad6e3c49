"""One principal's use of one route: it connects when needed, keeps the tools' definitions fresh, and reconnects."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from ..core.text import suggestion
from .addresses import address_of
from .connection import Connection
from .definitions import Definition
from .link import BadReply, Description, Json, Lost, Peer, ProtocolError, Unreachable
from .pending import Outbox
from .routes import Account, Route

_log = logging.getLogger("interlock")
_LISTS = ("tools", "prompts", "resources")
_OF_THE_HANDSHAKE_ERA = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_MAX_PAGES = 1000
_LEAST_PATIENCE = 10.0
_MAX_BACKOFF = 30.0
_SHARE_TO_LEAVE = 0.8
"""Of a call's timeout. If the caller's own deadline came first, it could not know that nothing was sent."""
_LEAST_TO_LEAVE = 1.5


class Upstream:
    def __init__(self, name: str, route: Route, account: str, limit: int) -> None:
        self.name, self.route, self._account = name, route, account
        self._limit = route.max_reply_bytes or limit
        self.definitions: dict[str, Definition] = {}
        self._description: Description | None = None
        self._connection: Connection | None = None
        self._unclosed: set[Connection] = set()
        self._listed_at = -math.inf
        self._changes = 0
        self._used_at = 0.0
        self._idling: asyncio.TimerHandle | None = None
        self._refreshing: asyncio.Task[None] | None = None
        self._subscribing: asyncio.Task[None] | None = None
        self._acknowledged = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._listeners: set[Outbox] = set()
        self._subscriptions: Counter[str] = Counter()
        self._log_level: str | None = None
        self._probe = True
        self._closed = False
        self._turn = asyncio.Lock() if route.one_at_a_time else contextlib.nullcontext()

    def known(self) -> Description | None:
        """The description, if it is fresh. Any thread may ask."""
        return self._description if time.monotonic() - self._listed_at < self.route.recheck else None

    async def describe(self) -> Description:
        self._used_at = now = time.monotonic()
        if self._connection and self._connection.lost.done():
            self._listed_at = -math.inf
        for _ in range(2):  # A listing that was under way may have begun too early.
            if now - self._listed_at > self.route.recheck:
                await asyncio.shield(self._refresh())
        assert self._description
        return self._description

    async def call(self, tool: str, arguments: Json, peer: Peer, pin: str, meta: Json) -> Json:
        seconds = self.route.timeout_of(tool)
        async with self._ready(max(seconds * _SHARE_TO_LEAVE, _LEAST_TO_LEAVE)) as leave_by:
            assert self._connection
            definition = Definition.among(self.definitions, self.name, tool)
            definition.check(self.name, pin, arguments)
            params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
            schema = definition.tool.get("inputSchema")
            result = await self._connection.request(
                "tools/call", params, peer, seconds=seconds, schema=schema, leave_by=leave_by
            )
        content = result.setdefault("content", [])
        if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
            raise BadReply(f"The MCP server {self.name!r} sent a result whose content is not a list of blocks.")
        return result

    @contextlib.asynccontextmanager
    async def _ready(self, seconds: float) -> AsyncIterator[float | None]:
        """Waits for the turn and for fresh definitions. Gives the loop's time at which the seconds are over."""
        async with contextlib.AsyncExitStack() as turn:
            what = "was busy with another call (the route has one_at_a_time)"
            try:
                async with asyncio.timeout(seconds) as patience:
                    await turn.enter_async_context(self._turn)
                    what = "was not ready"
                    await self.describe()
            except TimeoutError:
                raise Unreachable(
                    f"The MCP server {self.name!r} {what} for {seconds:g} seconds, so nothing was sent."
                ) from None
            yield patience.when()

    async def request(self, method: str, params: Json, peer: Peer) -> Json:
        async with self._ready(self.route.start_timeout + self.route.timeout):
            return await self._request(method, params, peer)

    async def _request(self, method: str, params: Json, peer: Peer) -> Json:
        connection = self._connection
        assert connection
        uri, result = str(params.get("uri")), {}
        if method == "notifications/roots/list_changed":
            if self.route.roots and not connection.modern:
                connection.notify(method)
            return {}
        if method == "resources/unsubscribe" and self._subscriptions[uri] > 1:
            self._subscriptions[uri] -= 1  # Another client of this principal still wants it.
            return {}
        if not (connection.modern and method in _OF_THE_HANDSHAKE_ERA):
            result = await connection.request(method, params, peer, seconds=self.route.timeout)
        if method == "logging/setLevel":
            self._log_level = connection.log_level = params.get("level")
        elif method in ("resources/subscribe", "resources/unsubscribe"):
            self._subscriptions += Counter({uri: 1 if method == "resources/subscribe" else -1})
            if connection.modern:
                await self._subscribe(connection)
        return result

    async def listen(self, peer: Peer) -> None:
        self._listeners.add(outbox := Outbox(peer))
        pause = 0.5
        try:
            while not self._closed:
                began = time.monotonic()
                with contextlib.suppress(Unreachable):
                    await self.describe()
                    assert self._connection
                    await asyncio.shield(self._connection.lost)
                pause = 0.5 if time.monotonic() - began > _MAX_BACKOFF else min(pause * 2, _MAX_BACKOFF)
                await asyncio.sleep(pause)
        finally:
            self._listeners.discard(outbox)
            outbox.close()

    # For the connection.

    def hear(self, method: str, params: Json) -> None:
        if method == "notifications/subscriptions/acknowledged":
            self._acknowledged.set()
            return
        if method == "notifications/tools/list_changed":
            self._outdate()
        for outbox in self._listeners:
            outbox.put(method, params)

    def sole_listener(self) -> Peer | None:
        return next(iter(self._listeners)).peer if len(self._listeners) == 1 else None

    def suspect(self) -> None:
        self._outdate()
        if not self._closed:
            self._refresh()

    # Connecting.

    def _outdate(self) -> None:
        self._listed_at = -math.inf
        self._changes += 1

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody may be left to hear it.
        return task

    def _refresh(self) -> asyncio.Task[None]:
        """One task for all who wait, which goes on if they give up."""
        if self._closed:
            raise Unreachable(f"The gateway has been closed, so nothing was sent to {self.name!r}.")
        if not self._refreshing or self._refreshing.done():
            self._refreshing = self._spawn(self._renew())
        return self._refreshing

    async def _renew(self) -> None:
        try:
            if (connection := self._connection) and not connection.lost.done():
                try:
                    return await self._list(connection)
                except (Lost, Unreachable, ProtocolError) as error:
                    is_alive = isinstance(error, ProtocolError) and self.route.command
                    if (is_alive or connection.busy) and not connection.lost.done():
                        raise  # A restart would put its calls in doubt.
                    connection.lose("stopped answering.")
            await self._connect()
        except (Lost, BadReply, ProtocolError) as error:
            raise Unreachable(f"{error} No call was sent.") from None
        except asyncio.CancelledError:
            raise Unreachable(f"The gateway has been closed, so nothing was sent to {self.name!r}.") from None

    async def _connect(self, may_retry: bool = True) -> None:
        address = address_of(self.name, self.route, (self.route.accounts or {}).get(self._account, Account()))
        connection = Connection(self.name, self.route, address, self._limit, self)
        self._unclosed.add(connection)
        connection.lost.add_done_callback(lambda _: self._retire(connection))
        try:
            async with asyncio.timeout(self.route.start_timeout):
                await connection.open(probe=self._probe)
                await self._restore(connection)
                await self._list(connection)
        except TimeoutError:
            self._probe = not self._probe  # Some servers hang if the first request is not `initialize`.
            connection.lose(f"did not start within {self.route.start_timeout:g} seconds (the route's start_timeout).")
            raise Unreachable(connection.lost.result()) from None
        except (Lost, Unreachable):
            await connection.transport.flush()
            if address.url or not connection.lost.done():
                raise
            if may_retry and self._probe and not connection.info and not connection.capabilities:
                self._probe = False  # And some exit.
                return await self._connect(may_retry=False)
            self._probe = True
            raise Unreachable(f"{connection.lost.result()} It did not start, so check the route's command.") from None
        finally:
            if connection is not self._connection:
                connection.lose("could not be used.")
        self._used_at = time.monotonic()
        self._close_if_idle(connection)
        return None

    def _close_if_idle(self, connection: Connection) -> None:
        if connection.callers or self._listeners:
            self._used_at = time.monotonic()
        left = self._used_at + self.route.idle_timeout - time.monotonic()
        if left <= 0:
            self._outdate()
            connection.lose("was idle.")
        elif not connection.lost.done():
            self._idling = asyncio.get_running_loop().call_later(left, self._close_if_idle, connection)

    async def _restore(self, connection: Connection) -> None:
        connection.log_level = self._log_level
        if connection.modern:
            return await self._subscribe(connection)
        with contextlib.suppress(ProtocolError):
            if self._log_level:
                await connection.request("logging/setLevel", {"level": self._log_level})
            for uri in tuple(self._subscriptions):
                await connection.request("resources/subscribe", {"uri": uri})
        return None

    async def _subscribe(self, connection: Connection) -> None:
        """In the stateless era a server tells of changes only on a request that stays open."""
        wanted: Json = {
            f"{kind}ListChanged": True for kind in _LISTS if connection.capabilities.get(kind, {}).get("listChanged")
        }
        if self._subscriptions:
            wanted["resourceSubscriptions"] = list(self._subscriptions)
        acknowledged = self._acknowledged = asyncio.Event()

        async def stay_subscribed() -> None:
            while not connection.lost.done():
                try:
                    await connection.request("subscriptions/listen", {"notifications": wanted})
                except ProtocolError:
                    return
                except Unreachable:
                    if not connection.busy:
                        connection.lose("can no longer be reached.")
                except (Lost, BadReply):
                    self._outdate()
                finally:
                    acknowledged.set()
                await asyncio.sleep(1)

        earlier, self._subscribing = self._subscribing, self._spawn(stay_subscribed()) if wanted else None
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LEAST_PATIENCE if wanted else 0):
                    await acknowledged.wait()
        finally:
            if earlier:
                earlier.cancel()

    async def _list(self, connection: Connection) -> None:
        changes, began = self._changes, time.monotonic()
        patience = min(self.route.start_timeout, max(self.route.timeout, _LEAST_PATIENCE))
        earlier, size = self.definitions, 0
        params: Json = {}
        definitions: dict[str, Definition] = {}
        unmatched = set(self.route.exclude)
        for _ in range(_MAX_PAGES):
            try:
                page = await connection.request("tools/list", params, seconds=patience)
            except ProtocolError:
                if "tools" in connection.capabilities:
                    raise
                page = {"tools": []}
            if not isinstance(listed := page.get("tools"), list):
                raise BadReply(f"{connection.server} sent a list of tools that is malformed.")
            for tool in listed:
                if not (isinstance(tool, dict) and isinstance(name := tool.get("name"), str)):
                    continue
                unmatched.discard(name)
                if self.route.allows(name):
                    definitions[name] = Definition.of(tool, earlier.get(name))
                    size += len(definitions[name].text)
            if size > self._limit or not page.get("nextCursor"):
                break
            params = {"cursor": page["nextCursor"]}
        if page.get("nextCursor") or size > self._limit:
            raise BadReply(f"{connection.server} lists more than {_MAX_PAGES} pages or {self._limit:,} bytes of tools.")
        self.definitions = definitions
        changed = list(self.definitions.values()) != list(earlier.values())
        if changed:
            self._warn_of_missing_tools(unmatched)
        if changed or connection is not self._connection:
            if changed and self._description:
                for outbox in self._listeners:
                    outbox.put("notifications/tools/list_changed", {})
            listing = [definition.tool for definition in self.definitions.values()]
            self._description = Description(
                connection.info,
                connection.capabilities,
                connection.instructions,
                listing,
                self.route.terms,
                self._account.rpartition("/")[2].removesuffix("*"),  # Pins are kept for each tenant anyway.
            )
        self._connection = connection
        if changes == self._changes and not connection.lost.done():
            self._listed_at = began

    def _warn_of_missing_tools(self, unmatched_exclusions: set[str]) -> None:
        """A misspelt name would leave its tool without the terms that were meant for it, or on offer."""
        named = filter(self.route.allows, dict.fromkeys([*self.route.contracts, *(self.route.tools or ())]))
        for tool in (*named, *sorted(unmatched_exclusions)):
            if tool not in self.definitions:
                hint = suggestion(tool, self.definitions)
                _log.warning("routes.%s names the tool %r, which its server does not have.%s", self.name, tool, hint)

    def _retire(self, connection: Connection) -> None:
        async def close() -> None:
            try:
                await connection.transport.close()
            finally:
                self._unclosed.discard(connection)

        if connection is self._connection:
            self._listed_at = -math.inf
            if self._idling:
                self._idling.cancel()
        self._spawn(close())

    async def close(self) -> None:
        self._closed = True
        for task in filter(None, (self._refreshing, self._subscribing)):
            task.cancel()
        for connection in self._unclosed:
            connection.lose("was disconnected, because the gateway was closed.")
        await asyncio.sleep(0)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def kill(self) -> None:
        self._closed = True
        for connection in tuple(self._unclosed):
            connection.transport.kill()
