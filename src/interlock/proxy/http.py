"""Clients over streamable HTTP: `/mcp` serves all routes, and `/mcp/ROUTE` one."""

import asyncio
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator

import msgspec
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.errors import BadToken, InterlockError, StoreError
from ..core.problems import problem_of
from ..core.text import shorten
from ..governance.access import Access
from ..journal.reader import Reader
from ..runtime import Runtime
from ..server.guards import Guards
from ..server.listening import Address, answering, closed_to_pages
from ..server.problems import Refusal, respond
from ..server.rates import Rates
from .calls import Calls
from .exchanges import Exchange
from .front import EXCHANGE, Front
from .sessions import Sessions, holder_of

PATH = "/mcp"
SOURCE = "mcp"
_POLL_SECONDS = 0.2
_RECHECK_SECONDS = 1.0
"""How long a stream may outlast its token."""


@contextlib.contextmanager
def serving(calls: Calls, address: Address) -> Iterator[None]:
    """Answers on a thread of its own for the length of the block."""
    endpoint = Endpoint(calls)
    with (
        closed_to_pages(calls.runtime, address),
        answering(Guards(endpoint, calls.runtime.settings, [address.url]), address),
    ):
        try:
            yield
        finally:
            endpoint.stopping.set()


class Endpoint:
    """An ASGI application that belongs behind `Guards`."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._settings = calls, calls.runtime.settings
        self._front = Front(calls)
        self.stopping = self._front.stopping
        self._sessions = Sessions(self._front, self._settings.max_streams)
        self._rates = Rates(self._settings.max_requests_per_second)
        self._held = Counter[object]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            caller = await self._sign_in(request)
        except InterlockError as error:
            return await respond(problem_of(error))(scope, receive, send)
        routes, body = self._routes_at(scope["path"]), await request.body()
        version = request.headers.get(MCP_PROTOCOL_VERSION_HEADER)
        with self._room(caller, body):
            if version is None or version in HANDSHAKE_PROTOCOL_VERSIONS:
                return await self._in_session(request, body, caller, routes, send)
            watched = _Watched(Exchange(self._front.client(caller, routes), caller), request, body, send)
            return await watched.run(self._stateless, self.stopping)

    async def _sign_in(self, request: Request) -> Runtime:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        try:
            if scheme.lower() != "bearer" or not token.strip():
                raise BadToken(
                    "Send a token as `Authorization: Bearer TOKEN`. `interlock tokens create NAME` makes one."
                )
            caller = await asyncio.to_thread(self._calls.runtime.acting_as, token.strip(), source=SOURCE)
        except BadToken:
            self._rates.charge(request.client and request.client.host)
            raise
        self._rates.charge(holder_of(caller))
        return caller

    def _routes_at(self, path: str) -> tuple[str, ...]:
        routes, path = self._calls.routes, path.removesuffix("/")
        if path == PATH:
            return routes
        if path.startswith(f"{PATH}/") and (route := path.removeprefix(f"{PATH}/")) in routes:
            return (route,)
        raise Refusal(404, "no_route", f"There is nothing at {shorten(path, 120)!r}. Use {PATH}, or {PATH}/ROUTE.")

    @contextlib.contextmanager
    def _room(self, caller: Runtime, body: bytes) -> Iterator[None]:
        """Answers and cancellations always pass, since they are what makes room."""
        holder, limit = None if caller._parts.access.is_owner else caller.caller, self._settings.max_streams
        is_full = self._held.total() >= limit or (holder and self._held[holder] >= limit / 2)
        if is_full and (not body or ((sent := _envelope(body)) and sent.method and sent.id is not None)):
            raise Refusal(
                429,
                "too_many_streams",
                f"This server keeps at most {limit} MCP requests open, and half of them for one principal. Nothing "
                "was done. Wait for one, or raise max_streams.",
            )
        self._held[holder] += 1
        try:
            yield
        finally:
            self._held[holder] -= 1

    async def _in_session(
        self, request: Request, body: bytes, caller: Runtime, routes: tuple[str, ...], send: Send
    ) -> None:
        if known := request.headers.get(MCP_SESSION_ID_HEADER):
            session = self._sessions.find(known, caller, routes)
        elif (envelope := _envelope(body)) and envelope.method == "initialize":
            session = await self._sessions.open(caller, routes)
        else:
            raise Refusal(400, "invalid_request", "Begin with `initialize`, and send its Mcp-Session-Id from then on.")
        session.client.caller = caller
        watched = _Watched(Exchange(session.client, caller), request, body, send)
        session.requests += 1
        try:
            await watched.run(session.transport.handle_request, self.stopping)
        finally:
            session.requests -= 1
            if not known and watched.status != 200:
                await session.transport.terminate()

    async def _stateless(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The SDK serves that era only through a manager, which keeps nothing from one such request to the next."""
        manager = StreamableHTTPSessionManager(
            self._front.server, stateless=True, max_request_body_size=self._settings.max_request_bytes
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)


class _Watched:
    """Stands between the SDK and the connection, to see whether the reply left and to end the response early."""

    def __init__(self, exchange: Exchange, request: Request, body: bytes, send: Send) -> None:
        self.status: int | None = None
        self._exchange, self._request, self._outer_send = exchange, request, send
        self._unread: bytes | None = body
        self._gone = asyncio.Event()
        self._complete = False
        self._ending: Refusal | None = None

    async def run(self, app: ASGIApp, stopping: threading.Event) -> None:
        watchers = [asyncio.create_task(self._watch_client()), asyncio.create_task(self._watch_server(stopping))]
        try:
            await app({**self._request.scope, EXCHANGE: self._exchange}, self._receive, self._send)
        finally:
            for task in watchers:
                task.cancel()
            self._exchange.hang_up()
        if self._ending and self.status is None:
            raise self._ending
        if self._ending and not self._complete:
            await self._outer_send({"type": "http.response.body"})

    async def _receive(self) -> Message:
        if (body := self._unread) is not None:
            self._unread = None
            return {"type": "http.request", "body": body}
        await self._gone.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        body = message.get("body", b"")
        is_reply = self._exchange.on_written and (sent := _envelope(body[body.find(b"{") :])) and not sent.method
        if is_reply:
            await asyncio.sleep(0)  # The server drops what is sent to a client that has gone, and says nothing.
        if self._gone.is_set():
            return
        self.status = message.get("status", self.status)
        self._complete = message["type"] == "http.response.body" and not message.get("more_body")
        await self._outer_send(message)
        if is_reply:
            self._exchange.written()
        elif self._complete:
            self._exchange.client.retire(self._exchange)

    def _end(self, why: Refusal | None = None) -> None:
        if not self._complete:
            self._ending = why
            self._exchange.hang_up()
            self._gone.set()

    async def _watch_client(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._end()

    async def _watch_server(self, stopping: threading.Event) -> None:
        parts, checked = self._exchange.caller._parts, time.monotonic()
        while not stopping.is_set():
            await asyncio.sleep(_POLL_SECONDS)
            if parts.access.token_id and time.monotonic() - checked >= _RECHECK_SECONDS:
                try:
                    await asyncio.to_thread(parts.journal.read, lambda reader: _check_token(parts.access, reader))
                except BadToken as error:
                    return self._end(Refusal(401, error.code, str(error)))
                except StoreError:
                    pass  # Nothing is passed on either while entitlements cannot be read.
                checked = time.monotonic()
        return self._end(Refusal(503, "stopping", "The server is stopping. A tool call that it has accepted goes on."))


def _check_token(access: Access, reader: Reader) -> None:
    access.good_until(reader)
    access.permissions(reader)  # Raises for a disabled principal.


class _Envelope(msgspec.Struct):
    method: str | None = None
    id: int | str | None = None


def _envelope(data: bytes) -> _Envelope | None:
    try:
        return msgspec.json.decode(data, type=_Envelope)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
