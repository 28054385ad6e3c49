"""One Chromium process, and the debugging pipe that only the broker holds. It exits when that pipe closes."""

import asyncio
import contextlib
import fcntl
import itertools
import json
import logging
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ..core.failures import for_log
from ..core.text import shorten, visible
from .allow_list import Actor, admit
from .errors import BrowserUnavailable

Json = dict[str, Any]
Listener = Callable[[str, Json, str | None], None]

_log = logging.getLogger("interlock")
_START_SECONDS = 60
_CLOSE_SECONDS = 2
_FEATURES_OFF = """
    AutofillServerCommunication BackForwardCache DialMediaRouteProvider HttpsUpgrades HttpsFirstBalancedModeAutoEnable
    MediaRouter OptimizationHints PaintHolding Prerender2 Translate
    PreloadTopChromeWebUI WebUIOmniboxAimPopup WebUIOmniboxFullPopup WebUIOmniboxPopup
"""
_FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--no-startup-window", "--no-first-run", "--site-per-process"),
    *("--disable-gpu", "--disable-extensions", "--disable-default-apps", "--disable-breakpad", "--mute-audio"),
    *("--disable-component-extensions-with-background-pages", "--password-store=basic", "--use-mock-keychain"),
    *("--disable-background-timer-throttling", "--disable-renderer-backgrounding", "--disable-smooth-scrolling"),
    *("--disable-backgrounding-occluded-windows", "--force-device-scale-factor=1", "--log-level=3"),
    *("--deny-permission-prompts", "--disable-blink-features=FileSystemAccessLocal,GetDisplayMedia"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"),
    # Pages have their conversation's proxy. Nothing else can find an address, and nothing goes around it by UDP.
    *("--proxy-server=socks5://nowhere.invalid:1", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *("--disable-quic", "--webrtc-ip-handling-policy=disable_non_proxied_udp"),
    f"--disable-features={','.join(_FEATURES_OFF.split())}",
)


class CommandFailed(Exception):
    """Chromium's own error reply."""


class Gone(Exception):
    """The page crashed or closed, or Chromium ended, before it answered."""


class Chromium:
    def __init__(self, on_event: Listener, on_exit: Callable[[], None]) -> None:
        self.alive = False
        self._on_event, self._on_exit = on_event, on_exit
        self._numbers = itertools.count(1)
        self._pending: dict[int, tuple[str | None, asyncio.Future[Json]]] = {}
        self._unread = bytearray()
        self._last_words = b""
        self._ended = asyncio.Event()

    async def start(self, executable: str, scratch: Path) -> None:
        loop = asyncio.get_running_loop()
        (its_input, commands), (self._replies, its_output), (self._errors, its_errors) = (os.pipe() for _ in range(3))
        # Above the numbers that they get in the child, so that placing one overwrites no other.
        given = [_moved_up(each) for each in (its_errors, its_input, its_output)]
        as_root = ["--no-sandbox"] * (os.geteuid() == 0)  # It refuses to start otherwise.
        places = dict.fromkeys(("TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), str(scratch))
        try:
            self._pid = os.posix_spawn(
                executable,
                [executable, *_FLAGS, *as_root, f"--user-data-dir={scratch / 'profile'}"],
                {**os.environ, **places},
                file_actions=[(os.POSIX_SPAWN_DUP2, each, number) for number, each in enumerate(given, 2)],
                setpgroup=0,
            )
        except OSError as error:
            for each in (commands, self._replies, self._errors):
                os.close(each)
            raise _does_not_start(executable, error.strerror or "") from None
        finally:
            for each in given:
                os.close(each)
        self._commands, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(commands, "wb", 0))
        self.alive = True
        loop.add_reader(self._errors, self._read_errors)
        loop.add_reader(self._replies, self._read)
        try:
            await asyncio.wait_for(self.send("Browser.getVersion"), _START_SECONDS)
        except (Gone, TimeoutError):
            self._end()
            said = self._last_words.decode(errors="replace").strip().rpartition("\n")[2]
            raise _does_not_start(executable, said or "it did not answer") from None

    def send(
        self, method: str, parameters: Json | None = None, session: str | None = None, actor: Actor | None = None
    ) -> "asyncio.Future[Json]":
        """The one way to Chromium. Commands leave in the order of these calls, whenever they are awaited."""
        admit(method, parameters or {}, actor)
        if not self.alive:
            raise Gone("the browser ended")
        message = {"id": (number := next(self._numbers)), "method": method, "params": parameters or {}}
        self._commands.write(json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0")
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        reply.add_done_callback(lambda done: done.cancelled() or done.exception())  # Not every reply is awaited.
        self._pending[number] = (session, reply)
        return reply

    def abandon(self, session: str | None, why: str) -> None:
        """After a crash, Chromium holds replies back, and may later report a success that never was."""
        for number in [number for number, (owner, _) in self._pending.items() if session in (None, owner)]:
            if not (reply := self._pending.pop(number)[1]).done():
                reply.set_exception(Gone(why))

    async def close(self) -> None:
        if self.alive:
            self.send("Browser.close")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _CLOSE_SECONDS)
            self._end()

    def _end(self) -> None:
        if not self.alive:
            return
        self.alive = False
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)  # It is not reaped yet, so the number is still its own.
        os.waitpid(self._pid, 0)
        os.set_blocking(self._errors, False)
        with contextlib.suppress(BlockingIOError):
            self._read_errors()
        for each in (self._replies, self._errors):
            asyncio.get_running_loop().remove_reader(each)
            os.close(each)
        self._commands.close()
        self.abandon(None, "the browser ended")
        self._ended.set()
        self._on_exit()

    def _read_errors(self) -> None:
        """Kept only to explain a failed start, since a page's console may end up here."""
        if chunk := os.read(self._errors, 65536):
            self._last_words = (self._last_words + chunk)[-1000:]
        else:
            asyncio.get_running_loop().remove_reader(self._errors)

    def _read(self) -> None:
        if not (chunk := os.read(self._replies, 1 << 20)):
            self._end()
            return
        self._unread += chunk
        if b"\0" in chunk:
            *whole, self._unread = self._unread.split(b"\0")
            for message in whole:
                try:
                    self._deliver(_decoded(message))
                except Gone:
                    pass
                except Exception as error:
                    _log.error("A message from the browser was not handled. %s", for_log(error))

    def _deliver(self, message: Json) -> None:
        if "id" not in message:
            self._on_event(message["method"], message.get("params", {}), message.get("sessionId"))
        elif (waiting := self._pending.pop(message["id"], None)) and not waiting[1].done():
            if "error" in message:
                waiting[1].set_exception(CommandFailed(message["error"]["message"]))
            else:
                waiting[1].set_result(message["result"])


def _decoded(message: bytearray) -> Any:
    try:
        return msgspec.json.decode(message)
    except (msgspec.DecodeError, UnicodeError):  # A page's text may hold half of a surrogate pair.
        return json.loads(message.decode(errors="replace"))


def _moved_up(descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10)
    os.close(descriptor)
    return moved


def _does_not_start(executable: str, why: str) -> BrowserUnavailable:
    return BrowserUnavailable(
        f"The browser {executable} does not start: {shorten(visible(why), 400)}. Install a current Chromium or Chrome, "
        "or name another with the `browser` setting."
    )
