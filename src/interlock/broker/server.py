"""The broker's socket, and how long the broker lives."""

import asyncio
import contextlib
import inspect
import logging
import secrets
import signal
import socket
import time
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec

from ..core.errors import InterlockError
from ..core.failures import for_log
from .browser import Browser
from .errors import BadCredential, BrowserLost, BrowserUnavailable, MethodRefused, NoBroker
from .for_agents import ForAgents
from .for_people import ForPeople
from .messages import LENGTH, MAX_REQUEST_BYTES, VERSION, Reply, Request

_log = logging.getLogger("interlock")
_SWEEP_SECONDS = 0.25
_LINGER_SECONDS = 2.0
"""So that one workflow after another does not start Chromium each time."""
_FIRST_CALL_SECONDS = 10.0


class Server:
    def __init__(self, browser: Browser, token: str) -> None:
        self._browser, self._token = browser, token
        self._stop = asyncio.Event()
        self._needed_until = time.monotonic() + _FIRST_CALL_SECONDS
        self._operations: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = {
            name: (method, get_type_hints(method))
            for desk in (ForAgents(browser), ForPeople(browser))
            for name, method in inspect.getmembers(desk, inspect.iscoroutinefunction)
            if not name.startswith("_")
        }

    async def run(self, listener: socket.socket, has_its_place: Callable[[], bool]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        server = await asyncio.start_unix_server(self._serve, sock=listener)
        try:
            while not self._stop.is_set() and has_its_place():
                self._note_need()
                self._browser.sweep()
                if time.monotonic() > self._needed_until:
                    break
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), _SWEEP_SECONDS)
        finally:
            self._stop.set()
            server.close()
            await self._browser.close()

    def _note_need(self) -> None:
        if self._browser.contexts:
            self._needed_until = time.monotonic() + _LINGER_SECONDS

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A call goes on when its caller dies, so that its outcome is known to whoever asks next."""
        endings = (EOFError, OSError, msgspec.DecodeError, asyncio.CancelledError)
        with contextlib.suppress(*endings), contextlib.closing(writer):
            while (length := LENGTH.unpack(await reader.readexactly(LENGTH.size))[0]) <= MAX_REQUEST_BYTES:
                reply = await self._answer(msgspec.msgpack.decode(await reader.readexactly(length), type=Request))
                writer.write(LENGTH.pack(len(body := msgspec.msgpack.encode(reply))) + body)
                await writer.drain()

    async def _answer(self, request: Request) -> Reply:
        try:
            return Reply(await self._perform(request))
        except InterlockError as error:
            return Reply(code=error.code, message=str(error))
        except Exception as error:
            _log.error("%s failed. %s", request.operation, for_log(error))
            where = self._browser.place.log
            return Reply(code=BrowserLost.code, message=f"The broker failed with {type(error).__name__}. See {where}.")
        finally:
            self._note_need()

    async def _perform(self, request: Request) -> Any:
        if not secrets.compare_digest(request.token.encode(), self._token.encode()):
            raise BadCredential("The broker's token is refused: each start of a broker makes a new one.")
        if request.operation == "shut_down":
            return self._stop.set()
        if self._stop.is_set():
            raise NoBroker("The browser's broker is shutting down.")
        if request.version != VERSION:
            raise BrowserUnavailable(
                f"The browser's broker speaks version {VERSION} of its protocol, and this Interlock version "
                f"{request.version}. It ends when its conversations are idle. To end it now, and lose their tabs, send "
                f"SIGTERM to the process that {self._browser.place.card} names."
            )
        if request.operation not in self._operations:
            raise MethodRefused(f"{request.operation[:60]!r} is refused: the broker has no such operation.")
        method, types = self._operations[request.operation]
        try:
            arguments = {name: msgspec.convert(value, types[name]) for name, value in request.arguments.items()}
            work = method(**arguments)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise MethodRefused(f"{request.operation} is refused, as its arguments do not fit: {error}.") from None
        return await work
