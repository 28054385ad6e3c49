"""A supervised process, as others find it: through its supervisor's folder, and never by a process id."""

import codecs
import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ..core.scrubbing import Scrubber
from ..journal.keys import sync_folder
from .folders import private_folder

_REST_OF_CHARACTER = re.compile(rb"[\x80-\xbf]{1,3}")


class Launch(msgspec.Struct, frozen=True):
    argv: list[str]
    cwd: str
    env: dict[str, str]
    cap: int
    timeout: float | None = None
    wrapped: bool = False
    """The program is a sandbox, which runs the command."""


class Exit(msgspec.Struct, frozen=True):
    reason: Literal["finished", "timeout", "stopped", "lost", "not_started"]
    code: int | None = None
    at: float | None = None
    total: int = 0
    left: int = 0
    """The processes that were still running when the command had finished, and were ended then."""


class Excerpt(NamedTuple):
    """Places count the bytes that the command has printed."""

    text: str = ""
    start: int = 0
    end: int = 0
    total: int = 0
    dropped: int = 0


class Supervised:
    def __init__(self, conversation_folder: Path, process_id: str) -> None:
        self.folder = conversation_folder / "processes" / process_id

    @property
    def is_here(self) -> bool:
        return os.access(self.folder / "lock", os.R_OK)

    @contextlib.contextmanager
    def reserved(self) -> Iterator[int]:
        """It counts as running from here on, until both this block and any supervisor started in it have ended."""
        import fcntl

        private_folder(self.folder / "output")
        lock = os.open(self.folder / "lock", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for folder in (self.folder, *self.folder.parents[:4]):
                sync_folder(folder)
            yield lock
        finally:
            os.close(lock)

    def start(self, lock: int, launch: Launch) -> str:
        """Returns what the supervisor said, if it could not begin."""
        import json  # Unlike msgspec, it carries the undecodable bytes that paths and variables may hold.

        script = Path(__file__).with_name("supervisor.py")
        done = subprocess.run(
            [sys.executable, "-S", "-P", script, self.folder, str(lock)],
            input=json.dumps(msgspec.structs.asdict(launch)).encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",
            env={"PYTHONPATH": os.pathsep.join(_libraries())},
            pass_fds=[lock],
            start_new_session=True,
        )
        return done.stderr.decode(errors="replace").strip().rpartition("\n")[2]

    def stop(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self.folder / "stop").touch(0o600)

    @property
    def has_started(self) -> bool:
        return (self.folder / "started").exists()

    @property
    def pid(self) -> int | None:
        """The supervisor's, only to show."""
        with contextlib.suppress(FileNotFoundError):
            return msgspec.json.decode((self.folder / "started").read_bytes(), type=dict[str, int])["pid"]
        return None

    def exit(self) -> Exit | None:
        """None while it runs, or if it is not here."""
        try:
            alive = self._is_locked()
        except FileNotFoundError:
            return None
        try:
            return msgspec.json.decode((self.folder / "exit").read_bytes(), type=Exit)
        except FileNotFoundError:
            return None if alive else Exit("lost" if self.has_started else "not_started")

    def _is_locked(self) -> bool:
        import fcntl

        with (self.folder / "lock").open("rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def read(self, start: int | None, limit: int, scrubber: Scrubber) -> Excerpt:
        """From `start`, or from the oldest byte that is kept. With None, the newest bytes."""
        ending, secrets = self.exit(), [each.encode() for each in scrubber.spellings]
        margin = max(map(len, secrets), default=0)
        with contextlib.ExitStack() as opened:
            segments: list[tuple[int, int]] = []
            while not segments and (firsts := self._segment_starts()):
                with contextlib.suppress(FileNotFoundError):  # The supervisor drops the oldest meanwhile.
                    for first in firsts:
                        segments.insert(0, (first, os.open(self.folder / "output" / str(first), os.O_RDONLY)))
                        opened.callback(os.close, segments[0][1])
            total = segments[-1][0] + os.fstat(segments[-1][1]).st_size if segments else ending.total if ending else 0
            dropped = segments[0][0] if segments else total
            begin = min(total, max(dropped, total - limit if start is None else start))
            end = min(total, begin + limit)
            low, high, data = max(dropped, begin - margin), min(total, end + margin), bytearray()
            for first, file in segments:
                if first <= (at := low + len(data)) < high:
                    data += os.pread(file, high - at, at - first)
        if start is None and begin and (broken := _REST_OF_CHARACTER.match(data, begin - low)):
            begin += len(broken[0])
        data = _cut_out(data, begin - low, end - low, secrets)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(data, final=ending is not None and end == total)
        return Excerpt(scrubber.text(text), begin, begin + len(data) - len(decoder.getstate()[0]), total, dropped)

    def _segment_starts(self) -> list[int]:
        """The newest first."""
        try:
            names = [each.name for each in (self.folder / "output").iterdir()]
        except FileNotFoundError:
            return []
        # NFS renames a file that is dropped while somebody reads it.
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)


def _cut_out(data: bytearray, begin: int, end: int, secrets: list[bytes]) -> bytearray:
    """A secret that a cut goes through is overwritten, since no scrubber would know the part."""
    masked = data.copy()
    for secret in secrets:
        for cut in (begin, end):
            if (at := data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)) >= 0:
                masked[at : at + len(secret)] = b"X" * len(secret)
    return masked[begin:end]


def _libraries() -> list[str]:
    """Where psutil is, and not the application's folder, whose files could stand in for the standard library's."""
    from importlib.util import find_spec

    found = find_spec("psutil")
    return [str(Path(found.origin).parent.parent)] if found and found.origin else []
