"""Calling the broker of a store, from any thread."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

import msgspec

from ..machine.folders import private_folder
from .errors import BY_CODE, BrowserLost, BrowserRefused, BrowserUnavailable, NoBroker
from .messages import LENGTH, MAX_REQUEST_BYTES, VERSION, Reply, Request
from .place import Card, Place, open_private

if sys.platform != "win32":
    import fcntl

_PATIENCE_SECONDS = 290.0
_START_SECONDS = 60.0
_MAX_KEPT = 8
_VARIABLES = ("PATH", "HOME", "LANG", "LANGUAGE", "LC_ALL", "TZ", "TMPDIR", "FONTCONFIG_PATH", "LD_LIBRARY_PATH")
"""All that the broker and Chromium get of a worker's environment, which holds its secrets."""


class _Connection:
    def __init__(self, place: Place) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(5)
        with place.socket_address() as address:
            self.socket.connect(address)
        self.token = msgspec.json.decode(place.card.read_bytes(), type=Card).token

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):
            self.socket.close()

    def receive(self, size: int) -> bytearray:
        received = bytearray()
        while len(received) < size:
            if not (chunk := self.socket.recv(min(size - len(received), 1 << 20))):
                raise EOFError
            received += chunk
        return received


class Link:
    """It keeps its connections, and makes another when all are in use."""

    def __init__(self, shared: Path) -> None:
        self.shared = shared
        self.place = Place.under(shared)
        self._idle: deque[_Connection] = deque(maxlen=_MAX_KEPT)

    def call(self, operation: str, returns: Any = Any, /, **arguments: Any) -> Any:
        """Raises `NoBroker` if none took the call, and `BrowserLost` if one did and gave no answer."""
        connection = self._send(operation, arguments, _PATIENCE_SECONDS)
        try:
            [length] = LENGTH.unpack(connection.receive(LENGTH.size))
            reply = msgspec.msgpack.decode(bytes(connection.receive(length)), type=Reply)
        except (OSError, EOFError):
            raise BrowserLost(
                "The browser's broker ended before it answered, so the call may or may not have taken effect."
            ) from None
        if reply.code != NoBroker.code:
            self._idle.append(connection)
        if reply.code:
            raise BY_CODE.get(reply.code, BrowserLost)(reply.message)
        return msgspec.convert(reply.result, returns)

    def tell(self, operation: str, /, **arguments: Any) -> None:
        """Waits for no answer. The broker acts on it even if this process exits at once."""
        with contextlib.suppress(NoBroker):
            self._send(operation, arguments, 1.0)

    def start(self) -> None:
        """Starts a broker, unless one is running."""
        check_platform()
        try:
            private_folder(self.place.folder)
            with os.fdopen(open_private(self.place.starting), "wb") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                if not self._connect():
                    self._launch()
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BrowserUnavailable(
                f"The browser's broker cannot be started in {self.place.folder}: "
                f"{getattr(error, 'strerror', None) or 'it took too long'}. Check that folder, and try again."
            ) from None

    def wait_until_ended(self, pid: int, seconds: float) -> bool:
        """By its lock, which it holds until Chromium is gone, since the number alone could be another's by now."""
        deadline = time.monotonic() + seconds
        with contextlib.suppress(FileNotFoundError), self.place.running.open("rb") as lock:
            while self.pid() in (pid, None):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    return True
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.02)
        return True

    def pid(self) -> int | None:
        """Of the latest broker, which may have been killed."""
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self.place.card.read_bytes(), type=Card).pid
        return None

    def _launch(self) -> None:
        environment = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        package_parent = str(Path(__file__).parents[2])
        paths = [str(Path(each).absolute()) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
        if paths:  # An application's own modules may be there too, and must not stand in for ours.
            environment["PYTHONPATH"] = os.pathsep.join([package_parent, *paths])
        with os.fdopen(open_private(self.place.log, os.O_TRUNC | os.O_APPEND), "wb") as log:
            launched = subprocess.run(
                [sys.executable, "-P", "-m", "interlock.broker", str(self.shared)],
                cwd="/",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
                timeout=_START_SECONDS,
                check=False,
            )
        if launched.returncode:
            said = self.place.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise BrowserUnavailable(f"The browser's broker did not start: {said}. See {self.place.log}.")

    def _connect(self) -> _Connection | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if sys.platform != "win32" and self.place.socket.exists():
                return _Connection(self.place)
        return None

    def _send(self, operation: str, arguments: dict[str, Any], seconds: float) -> _Connection:
        """A request that was not written whole was not acted on, so it can go to the next connection."""
        while True:
            try:
                connection, kept = self._idle.pop(), True
            except IndexError:
                if not (fresh := self._connect()):
                    break
                connection, kept = fresh, False
            try:
                body = msgspec.msgpack.encode(Request(VERSION, connection.token, operation, arguments))
            except (UnicodeError, OverflowError):
                raise BrowserRefused("That holds a character or a number that a browser cannot be given.") from None
            if len(body) > MAX_REQUEST_BYTES:
                raise BrowserRefused(f"A call to the browser takes at most {MAX_REQUEST_BYTES:,} bytes. Send less.")
            with contextlib.suppress(OSError):
                connection.socket.settimeout(seconds)
                connection.socket.sendall(LENGTH.pack(len(body)) + body)
                return connection
            if not kept:
                break
        raise NoBroker("No browser is running for this store on this machine.")


def check_platform() -> None:
    if sys.platform == "win32":
        raise BrowserUnavailable("The browser tools are not supported on Windows. Run the worker on Linux, or in WSL.")
