"""A recording that is running: pictures with their secrets blacked out, and a log that holds nothing that was typed."""

import asyncio
import contextlib
import fcntl
import secrets
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from ..machine.folders import private_folder
from . import recordings
from .chromium import CommandFailed, Gone
from .errors import BrowserRefused
from .messages import Recording
from .pictures import concealed_picture

if TYPE_CHECKING:
    from .contexts import Context

_FRAME_SECONDS = 0.5
_PICTURE_SECONDS = 5

Ending = Literal["stopped", "full", "closed", "interrupted"]


class Recorder:
    def __init__(self, context: "Context", person: str) -> None:
        self.about = Recording(secrets.token_hex(8), person, time.time())
        self._context = context
        self._folder = private_folder(Path(context.home.folder) / recordings.FOLDER / self.about.id)
        self._log = (self._folder / recordings.LOG).open("wb", buffering=0)
        fcntl.flock(self._log, fcntl.LOCK_EX)  # It tells a running recording from one that was interrupted.
        (self._folder / recordings.ABOUT).write_bytes(msgspec.json.encode(self.about))
        self._last = b""
        self._ending: Ending | None = None
        self._wake = asyncio.Event()
        self._task = context.browser.spawn(self._run())

    def log(self, event: str, details: dict[str, str]) -> None:
        if self.about.ended_at:
            return
        clean = {name: self._context.concealment.clean(text, 600) for name, text in details.items()}
        self._write({"event": event, **clean})

    async def stop(self, because: Ending) -> Recording:
        self._end(because)
        await asyncio.wait([self._task])
        return self.about

    def _end(self, because: Ending) -> None:
        self._ending = self._ending or because
        self._wake.set()

    async def _run(self) -> None:
        try:
            while not self._ending:
                began = time.monotonic()
                await self._take_frame()
                with contextlib.suppress(TimeoutError):  # A heavy page must have time left for the agent.
                    await asyncio.wait_for(self._wake.wait(), max(_FRAME_SECONDS, time.monotonic() - began))
            if self._ending == "stopped":
                await self._take_frame()
            self.about = msgspec.structs.replace(self.about, ended_at=time.time(), ended_because=self._ending)
            self.about = await asyncio.to_thread(recordings.pack, self._folder, self.about)
        finally:
            self._context.recorder = None
            self._log.close()

    async def _take_frame(self) -> None:
        if not (tab := self._context.shown) or tab.crashed or tab.seat.dialog:
            return
        try:
            frame = await asyncio.wait_for(concealed_picture(tab, "jpeg"), _PICTURE_SECONDS)
        except (BrowserRefused, CommandFailed, Gone, TimeoutError):
            return
        if frame != self._last and self._has_room_for(len(frame)):
            self._last, name = frame, f"{self.about.frames + 1:06}.jpg"
            try:
                (self._folder / name).write_bytes(frame)
            except OSError:
                self._end("interrupted")
            else:
                self.about = msgspec.structs.replace(self.about, frames=self.about.frames + 1)
                self._write({"event": "frame", "tab": tab.id, "file": f"frames/{name}"})

    def _write(self, entry: dict[str, Any]) -> None:
        if self._has_room_for(len(line := msgspec.json.encode({"at": round(time.time(), 3), **entry}) + b"\n")):
            try:
                self._log.write(line)
            except OSError:
                self._end("interrupted")

    def _has_room_for(self, size: int) -> bool:
        if (total := self.about.size_bytes + size) > self._context.terms.max_recording_bytes:
            self._end("full")
            return False
        self.about = msgspec.structs.replace(self.about, size_bytes=total)
        return True
