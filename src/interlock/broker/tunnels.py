"""A SOCKS5 proxy on loopback, through which all connections of one conversation's pages go.

It resolves names itself and connects to the very address that it checked. So the boundary also holds for what no
debugging event shows, such as workers and WebSockets, and for a name whose answer changes.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Coroutine
from typing import Any

from ..core.origins import IPAddress, Origin, canonical_host
from .boundary import Boundary
from .errors import OffLimits
from .resending import DAMAGED_RECORD, OpenWrites

_GRANTED = bytes([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
_TLS_HANDSHAKE = 0x16
_WRITES = (b"POST ", b"PUT ", b"PATCH ", b"DELETE ")
UNANSWERED = "The site closed the connection without an answer. The request may or may not have taken effect."
STAND_IN = "No Answer From The Site"
"""The status text by which the proxy's own answer is told from a site's."""
_BAD_GATEWAY = f"HTTP/1.1 502 {STAND_IN}\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n{UNANSWERED}".encode()
_GOODBYE_SECONDS = 0.5
_CHUNK = 256 * 1024
_CONNECT_SECONDS = 10
_MAX_FAILURES = 64

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Tunnels:
    def __init__(self, boundary: Boundary, on_blocked: Callable[[OffLimits], None]) -> None:
        self.boundary = boundary
        self.failures: dict[Origin, str] = {}
        """Why recent connections failed. Chromium sees only that they closed."""
        self.writes = OpenWrites()
        self._on_blocked = on_blocked
        self._server: asyncio.Server | None = None
        self._open: set[asyncio.StreamWriter] = set()

    async def address(self) -> str:
        self._server = self._server or await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def change_boundary(self, boundary: Boundary) -> None:
        self.boundary = boundary
        self._cut()

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._cut()

    def _cut(self) -> None:
        for writer in self._open:
            writer.transport.abort()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.add(writer)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                host, port = await _destination(reader, writer)
            # Granted at once, as only the first bytes tell the scheme. Nothing is connected to before that.
            writer.write(_GRANTED)
            if first := await reader.read(_CHUNK):
                origin = Origin("https" if first[0] == _TLS_HANDSHAKE else "http", host, port)
                near, far = (reader, writer), await self._connect(origin)
                if origin.scheme == "http":
                    await _relay_plain(first, near, far)
                else:
                    await _relay_tls(first, near, far, origin, self.writes)
        except OffLimits as refusal:
            self._on_blocked(refusal)
        except (OSError, EOFError, ValueError, asyncio.CancelledError):
            pass
        finally:
            self._open.discard(writer)
            writer.close()

    async def _connect(self, origin: Origin) -> Streams:
        self.failures.pop(origin, None)
        try:
            self.boundary.check_name(origin)
            return await _first_that_answers(await self.boundary.addresses(origin), origin.port)
        except (OSError, OffLimits) as error:
            if len(self.failures) >= _MAX_FAILURES:
                self.failures.clear()
            self.failures[origin] = _explained(error) if isinstance(error, OSError) else "it is off limits"
            raise


async def _relay_plain(first: bytes, near: Streams, far: Streams) -> None:
    """Chromium sends any request again if a kept connection closes without an answer. So a write is given one."""
    write_is_unanswered = False

    def sending(chunk: bytes) -> None:
        nonlocal write_is_unanswered
        write_is_unanswered |= chunk.startswith(_WRITES)

    async def carry_answers() -> None:
        nonlocal write_is_unanswered
        with contextlib.closing(near[1]):
            with contextlib.suppress(OSError):
                while chunk := await far[0].read(_CHUNK):
                    write_is_unanswered = False
                    near[1].write(chunk)
                    await near[1].drain()
            if write_is_unanswered:
                near[1].write(_BAD_GATEWAY)

    await _relay(first, near, far, sending, carry_answers())


async def _relay_tls(first: bytes, near: Streams, far: Streams, origin: Origin, writes: OpenWrites) -> None:
    connection = object()

    async def carry_answers() -> None:
        held = b""
        with contextlib.closing(near[1]):
            with contextlib.suppress(OSError):
                while True:
                    try:  # Two bytes of data look like a goodbye too, but no close follows them.
                        async with asyncio.timeout(_GOODBYE_SECONDS if held else None) as patience:
                            if not (chunk := await far[0].read(_CHUNK)):
                                break
                    except TimeoutError:
                        if not patience.expired():
                            raise
                        chunk = b""
                    chunk, held = held + chunk, writes.goodbye_in(connection, chunk)
                    near[1].write(chunk.removesuffix(held))
                    await near[1].drain()
            near[1].write(DAMAGED_RECORD if await writes.cuts_off(connection) else held)

    await _relay(first, near, far, lambda _: writes.sent_on(connection, origin), carry_answers())


async def _relay(
    first: bytes, near: Streams, far: Streams, sending: Callable[[bytes], None], answering: Coroutine[Any, Any, None]
) -> None:
    answers, chunk = asyncio.create_task(answering), first
    try:
        while chunk:
            sending(chunk)
            if not far[1].is_closing():
                far[1].write(chunk)
                with contextlib.suppress(OSError):  # The other direction finds out too, and ends the tunnel.
                    await far[1].drain()
            chunk = await near[0].read(_CHUNK)
    finally:
        answers.cancel()
        far[1].close()


async def _destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    version, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(b"\5\0")
    if version != 5 or await reader.readexactly(4) != b"\5\1\0\3":  # Chromium sends even an address as a name.
        raise ValueError("not a request to connect to a name")
    [length] = await reader.readexactly(1)
    host = canonical_host((await reader.readexactly(length)).decode())
    return host, int.from_bytes(await reader.readexactly(2))


async def _first_that_answers(addresses: list[IPAddress], port: int) -> Streams:
    """Each gets a head start on the next, since a network often drops one family of addresses silently."""
    waiting, running = list(addresses), set[asyncio.Task[Streams]]()
    failure: BaseException = TimeoutError()
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            while waiting or running:
                if waiting:
                    running.add(asyncio.create_task(asyncio.open_connection(str(waiting.pop(0)), port)))
                done, running = await asyncio.wait(running, timeout=0.25, return_when=asyncio.FIRST_COMPLETED)
                if connected := [task.result() for task in done if not task.exception()]:
                    for _, spare in connected[1:]:
                        spare.close()
                    return connected[0]
                failure = next((error for task in done if (error := task.exception())), failure)
    finally:
        for task in running:
            task.cancel()
    raise failure


def _explained(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return "its name was not found"
    return os.strerror(error.errno).lower() if error.errno else "it did not answer"
