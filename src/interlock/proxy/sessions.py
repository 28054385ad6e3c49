"""The sessions that clients of the handshake era hold over HTTP.

The SDK's manager has one limit for all principals, and does not tell when a session ends.
"""

import asyncio
import secrets

from mcp.server.runner import serve_loop
from mcp.server.streamable_http import StreamableHTTPServerTransport

from ..runtime import Runtime
from ..server.problems import Refusal
from .front import Client, Front

IDLE_SECONDS = 30 * 60


class Session:
    def __init__(self, front: Front, client: Client) -> None:
        self.id, self.client = secrets.token_hex(16), client
        self.transport = StreamableHTTPServerTransport(self.id, idle_timeout=IDLE_SECONDS)
        self.requests = 0
        """Those that are open now."""
        self.ready = asyncio.Event()
        self.task = asyncio.create_task(self._run(front))

    async def _run(self, front: Front) -> None:
        try:
            async with self.transport.connect() as (incoming, outgoing):
                self.ready.set()
                assert self.transport.idle_scope
                with self.transport.idle_scope:
                    await serve_loop(front.server, incoming, outgoing, lifespan_state={}, session_id=self.id)
        finally:
            self.client.close()


class Sessions:
    def __init__(self, front: Front, limit: int) -> None:
        self._front, self._limit = front, limit
        self._open: dict[str, Session] = {}
        """The least recently used comes first."""
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, caller: Runtime, routes: tuple[str, ...]) -> Session:
        """Many clients never end their sessions, so at the limit a principal's longest idle one makes room."""
        own = [each for each in self._open.values() if holder_of(each.client.caller) == holder_of(caller)]
        idle = None
        if len(self._open) >= self._limit or (not caller._parts.access.is_owner and len(own) >= self._limit / 2):
            if not (idle := next((each for each in own if not each.requests), None)):
                raise Refusal(
                    429,
                    "too_many_streams",
                    f"This server keeps at most {self._limit} MCP sessions, and half of them for one principal. End "
                    "one, or raise max_streams.",
                )
            del self._open[idle.id]
        session = Session(self._front, self._front.client(caller, routes))
        self._open[session.id] = session
        self._tasks.add(session.task)
        session.task.add_done_callback(self._tasks.discard)
        session.task.add_done_callback(lambda _: self._open.pop(session.id, None))
        session.requests += 1
        try:
            if idle:
                await idle.transport.terminate()
            await session.ready.wait()
        finally:
            session.requests -= 1
        return session

    def find(self, session_id: str, caller: Runtime, routes: tuple[str, ...]) -> Session:
        """To anyone else, and under any other path, a session does not exist."""
        client = self._open[session_id].client if session_id in self._open else None
        if not client or holder_of(client.caller) != holder_of(caller) or client.offer.names.routes != routes:
            raise Refusal(404, "not_found", "There is no such MCP session. Send `initialize` to begin a new one.")
        self._open[session_id] = self._open.pop(session_id)
        return self._open[session_id]


def holder_of(caller: Runtime) -> object:
    """Who a client's sessions and requests count for. A principal may have the owner's name."""
    return caller.caller, caller._parts.access.is_owner
