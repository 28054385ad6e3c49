"""Downloads arrive in a private folder, and go to the workspace once they are whole."""

import asyncio
import contextlib
import itertools
import re
import secrets
import shutil
import time
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Literal

from ..core.text import counted
from ..machine.workspace import Workspace, WorkspaceError
from .chromium import Gone, Json
from .concealment import quoted
from .messages import DownloadInfo

if TYPE_CHECKING:
    from .contexts import Context
    from .seats import Seat

FOLDER = "downloads"
_MAX_LISTED = 100
_MAX_RUNNING = 16


@dataclass
class Download:
    name: str
    seat: "Seat"
    size_bytes: int = 0
    state: Literal["running", "complete", "incomplete"] = "running"
    path: str | None = None
    problem: str | None = None

    @property
    def info(self) -> DownloadInfo:
        return DownloadInfo(self.name, self.size_bytes, self.state, self.path, self.problem)

    def __str__(self) -> str:
        size = counted(self.size_bytes, "byte")
        if self.state == "complete":
            return f"The download {quoted(self.name)} is complete: {size}, in the workspace as {self.path}"
        if self.state == "incomplete":
            return f"The download {quoted(self.name)} is incomplete after {size}, and was not kept: {self.problem}."
        return f"The download {quoted(self.name)} has begun. browser_downloads waits for it."


class Downloads:
    def __init__(self, context: "Context") -> None:
        self.staging = context.browser.scratch / f"downloads-{secrets.token_hex(8)}"
        self.all: dict[str, Download] = {}
        self.begun_at = 0.0
        self._context = context
        self._unasked, self._counted_since = 0, 0.0
        """A page that is left open must not fill the disk."""
        self._saving: dict[str, asyncio.Task[None]] = {}

    def __contains__(self, guid: str) -> bool:
        return guid in self.all

    @property
    def running(self) -> list[Download]:
        return [each for each in self.all.values() if each.state == "running"]

    def begin(self, guid: str, suggested: str, seat: "Seat") -> None:
        if guid in self.all:  # Chromium tries again by itself when a connection breaks.
            return
        self.begun_at = time.monotonic()
        self._unasked = 1 + self._unasked * (self._counted_since == self._context.used_at)
        self._counted_since = self._context.used_at
        if len(self.all) >= _MAX_LISTED:
            del self.all[next(key for key, each in self.all.items() if each.state != "running")]
        self.all[guid] = download = Download(safe_name(self._context.concealment.scrub(suggested)), seat)
        if len(self.running) > _MAX_RUNNING:
            self._cancel(guid, f"{_MAX_RUNNING} others were running")
        elif self._unasked > _MAX_RUNNING:
            self._cancel(guid, f"the page had begun {_MAX_RUNNING} others since the browser was last used")
        else:
            seat.note(str(download))
            self._context.changes.announce()

    def advance(self, event: Json) -> None:
        download, limit = self.all[guid := event["guid"]], self._context.terms.max_download_bytes
        if download.state != "running":
            (self.staging / guid).unlink(missing_ok=True)
            return
        download.size_bytes = max(download.size_bytes, int(event["receivedBytes"]))
        if max(download.size_bytes, event["totalBytes"]) > limit:
            self._cancel(guid, f"it is larger than {limit:,} bytes, the limit that browser_max_download_bytes sets")
        elif event["state"] == "canceled":
            self._end(guid, "it was cut off")
        elif event["state"] == "completed" and guid not in self._saving:
            self._saving[guid] = self._context.browser.spawn(self._save(guid))

    def break_off(self, why: str) -> None:
        for guid, download in self.all.items():
            if download.state == "running" and guid not in self._saving:
                self._end(guid, why)

    async def close(self) -> None:
        self.break_off("the browser was closed")
        if self._saving:
            await asyncio.wait(self._saving.values())
        shutil.rmtree(self.staging, ignore_errors=True)

    def _cancel(self, guid: str, why: str) -> None:
        if chromium := self._context.browser.chromium:
            with contextlib.suppress(Gone):
                chromium.send("Browser.cancelDownload", {"guid": guid, "browserContextId": self._context.id})
        self._end(guid, why)

    async def _save(self, guid: str) -> None:
        download, workspace = self.all[guid], Workspace(Path(self._context.home.workspace))
        try:
            download.path, download.size_bytes = await asyncio.to_thread(
                _copy_in, self.staging / guid, workspace, download.name
            )
        except (OSError, WorkspaceError) as error:
            self._end(guid, f"it could not be saved ({getattr(error, 'strerror', None) or error})")
        else:
            self._end(guid, None)
        finally:
            del self._saving[guid]

    def _end(self, guid: str, problem: str | None) -> None:
        download = self.all[guid]
        download.seat.withdraw_note(str(download))
        download.state, download.problem = "incomplete" if problem else "complete", problem
        (self.staging / guid).unlink(missing_ok=True)
        download.seat.note(str(download))
        self._context.log("download", name=download.name, state=download.state)
        self._context.changes.announce()


def safe_name(suggested: str) -> str:
    """One that is not hidden, leads nowhere, and needs no quoting in a shell."""
    name = PurePath(re.sub(r"[^\w.-]+", "_", suggested).strip("._-") or "download")
    stem = name.stem.encode()[:120].decode(errors="ignore")
    return stem + name.suffix[:16]


def _copy_in(source: Path, workspace: Workspace, name: str) -> tuple[str, int]:
    stem, suffix = PurePath(name).stem, PurePath(name).suffix
    paths = (f"{FOLDER}/{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    while True:
        taken = workspace.root / (path := next(paths))
        if taken.is_symlink() or taken.exists():
            continue
        with contextlib.suppress(FileExistsError):
            with source.open("rb") as arrived, workspace.writing(path, replace=False) as saved:
                shutil.copyfileobj(arrived, saved)
            return path, source.stat().st_size
