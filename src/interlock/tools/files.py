"""Files in the conversation's workspace."""

import contextlib
import os
import stat
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO, Literal

import regex

from ..core.contracts import Applied, NotApplied
from ..core.scrubbing import Scrubber
from ..core.text import shorten, storable
from ..engine.decorators import capability
from ..machine.workspace import Workspace, WorkspaceError, open_regular
from .patterns import compiled_expression, path_matches
from .surroundings import Surroundings

PROVIDER = "workspace"

Kind = Literal["file", "folder", "link", "other"]

_MAX_FILE_BYTES = 32 * 1024 * 1024
_MAX_READ_CHARACTERS = 50_000
_MAX_LISTED = 10_000
_MAX_LINE_SHOWN = 300
_SEARCH_SECONDS = 20.0
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_PASSED_OVER = frozenset({".git", ".hg", ".venv", "__pycache__", "node_modules"})

_locks: "weakref.WeakValueDictionary[PurePath, threading.Lock]" = weakref.WeakValueDictionary()
_locking = threading.Lock()


@dataclass(frozen=True)
class FileText:
    path: str
    text: str
    first_line: int
    total_lines: int
    note: str | None = None


@dataclass(frozen=True)
class Entry:
    path: str
    kind: Kind
    size_bytes: int


@dataclass(frozen=True)
class Entries:
    entries: list[Entry]
    note: str | None = None


@dataclass(frozen=True)
class Match:
    path: str
    line: int
    text: str


@dataclass(frozen=True)
class Matches:
    matches: list[Match]
    note: str | None = None


@capability(operation="query", provider=PROVIDER)
def read_file(path: str, first_line: int = 1, max_lines: int = 2000) -> FileText:
    """Reads a text file in the workspace. Of a long one it gives a part, and says where to go on."""
    if first_line < 1 or max_lines < 1:
        raise WorkspaceError("first_line and max_lines count from 1.")
    here = Surroundings()
    lines = _lines(_text_of(here.workspace, path).removeprefix("\ufeff"))
    taken, room, note = list[str](), _MAX_READ_CHARACTERS, ""
    for line in lines[first_line - 1 : first_line - 1 + max_lines]:
        if len(line) > room and taken:
            break
        if len(line) > room:
            line = here.flight.scrubber.text(line)  # A secret that is cut in two would not be found.
        if len(line) > room:
            note = f"Line {first_line} is cut after {room:,} of its {len(line):,} characters. "
        taken.append(line[:room])
        room -= len(taken[-1])
    if (following := first_line + len(taken)) <= len(lines):
        note += f"The file goes on at first_line={following}."
    return FileText(path, "".join(taken), first_line, len(lines), note.strip() or None)


@capability(idempotency="natural", provider=PROVIDER)
def write_file(path: str, content: str) -> str:
    """Creates or replaces a text file in the workspace, and any folders on its way."""
    workspace = Surroundings().workspace
    with _alone_at(workspace, path), workspace.writing(path) as file:
        return f"Wrote {file.write(content.encode()):,} bytes to {path}."


@capability(provider=PROVIDER, settle=0)
def edit_file(path: str, old: str, new: str, everywhere: bool = False) -> str:
    """Replaces the text `old` in a file. It must occur exactly once, unless you set `everywhere`."""
    workspace = Surroundings().workspace
    if not old:
        raise WorkspaceError("`old` is empty. Give the text to replace, or use write_file.")
    with _alone_at(workspace, path):
        text = _text_of(workspace, path)
        old, new = _with_line_ends_of(text, old), _with_line_ends_of(text, new)
        if not (count := text.count(old)):
            raise WorkspaceError(f"{path!r} does not hold that text. Read the file, and copy the text exactly.")
        if count > 1 and not everywhere:
            raise WorkspaceError(f"{path!r} holds that text {count} times. Give more of it, or set everywhere.")
        if len(text) + count * (len(new) - len(old)) > _MAX_FILE_BYTES:
            raise WorkspaceError(f"{path!r} would grow past {_MAX_FILE_BYTES:,} bytes.")
        with workspace.writing(path) as file:
            file.write(text.replace(old, new).encode())
    return f"Edited {path}."


@edit_file.reconciler
def _find_edit(path: str, old: str, new: str, everywhere: bool) -> Applied[str] | NotApplied | None:
    """A file is replaced whole, so only one of the two texts can be new in it. Where both are there, it cannot tell."""
    text = _text_of(Surroundings().workspace, path)
    has_old, has_new = (_with_line_ends_of(text, each) in text for each in (old, new))
    if has_old == has_new:
        return None
    return NotApplied("The file does not hold the new text.") if has_old else Applied(f"Edited {path}.")


@capability(operation="query", provider=PROVIDER)
def list_files(path: str = ".", pattern: str | None = None, limit: int = 500) -> Entries:
    """Lists a folder of the workspace. With a `pattern` such as *.py, it finds files at any depth below it."""
    found = list[Entry]()
    for place, name, folder in _walk(Surroundings().workspace, path, pattern, deep=pattern is not None):
        if len(found) >= min(limit, _MAX_LISTED):
            return Entries(found, "There are more. Name a folder or a pattern, or raise the limit.")
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(name, dir_fd=folder)
            kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
            found.append(Entry(storable(str(place)), kind, status.st_size if kind == "file" else 0))
    return Entries(found)


@capability(operation="query", provider=PROVIDER)
def search_files(expression: str, path: str = ".", pattern: str = "*", limit: int = 100) -> Matches:
    """Finds the lines that match a regular expression, in a file or in the text files below a folder.

    `pattern`, such as *.py, picks the files. Start the expression with (?i) to ignore case.
    """
    here, compiled = Surroundings(), compiled_expression(expression)
    found, too_large, deadline = list[Match](), 0, time.monotonic() + _SEARCH_SECONDS
    try:
        for place, file in _files(here.workspace, path, pattern):
            if time.monotonic() >= deadline:
                raise TimeoutError
            data = file.read(_MAX_FILE_BYTES + 1)
            too_large += len(data) > _MAX_FILE_BYTES
            for number, line in enumerate(() if b"\0" in data else _lines(data.decode("utf-8-sig", "replace")), 1):
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                if hit := compiled.search(line := line.rstrip("\r\n"), timeout=left):
                    if len(found) >= min(limit, _MAX_LISTED):
                        return Matches(found, "There are more. Narrow the search, or raise the limit.")
                    found.append(Match(storable(str(place)), number, _around(line, hit.start(), here.flight.scrubber)))
    except TimeoutError:
        return Matches(found, f"The search was given up after {_SEARCH_SECONDS:g} seconds. Narrow or simplify it.")
    note = f"Files that were searched only in their first {_MAX_FILE_BYTES:,} bytes: {too_large}."
    return Matches(found, note if too_large else None)


def _around(line: str, at: int, scrubber: Scrubber) -> str:
    """It is scrubbed first, since a secret that is cut in two would not be found."""
    if len(clean := scrubber.text(line)) <= _MAX_LINE_SHOWN:
        return clean
    return shorten(clean[max(0, len(scrubber.text(line[:at])) - _MAX_LINE_SHOWN // 2) :], _MAX_LINE_SHOWN)


def _files(workspace: Workspace, path: str, pattern: str) -> Iterator[tuple[PurePath, BinaryIO]]:
    if not (workspace.root / (place := workspace.locate(path))).is_dir():
        with workspace.open(path) as file:
            yield place, file
        return
    for place, name, folder in _walk(workspace, path, pattern, deep=True):
        try:
            file = open_regular(name, folder)
        except OSError:  # A link, a pipe, or a file that is gone.
            continue
        with file:
            yield place, file


def _walk(workspace: Workspace, path: str, pattern: str | None, *, deep: bool) -> Iterator[tuple[PurePath, str, int]]:
    top = workspace.locate(path)
    for here, folders, files, folder in workspace.walk(path):
        below = here.relative_to(top).parts
        for name in files if deep else [*folders, *files]:
            if path_matches((*below, name), pattern or "*"):
                yield here / name, name, folder
        folders[:] = [each for each in folders if deep and each not in _PASSED_OVER]


def _text_of(workspace: Workspace, path: str) -> str:
    with workspace.open(path) as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise WorkspaceError(f"{path!r} is larger than {_MAX_FILE_BYTES:,} bytes. Use a command for it.")
    with contextlib.suppress(UnicodeError):
        if b"\0" not in data:
            return data.decode()
    raise WorkspaceError(f"{path!r} is not text in UTF-8. Use a command to look at it or to convert it.")


def _lines(text: str) -> list[str]:
    """As editors and grep count them. `splitlines` also breaks at a form feed and the like."""
    return regex.findall(r"[^\n]*\n|[^\n]+", text)


def _with_line_ends_of(text: str, part: str) -> str:
    """A model writes \\n, also for a file that was saved on Windows."""
    return regex.sub(r"\r?\n", "\r\n", part) if 0 < text.count("\n") == text.count("\r\n") else part


def _alone_at(workspace: Workspace, path: str) -> threading.Lock:
    """A model often edits one file several times in one turn, and those calls run side by side."""
    with _locking:
        return _locks.setdefault(workspace.root / workspace.locate(path), threading.Lock())


CAPABILITIES = (read_file, write_file, edit_file, list_files, search_files)
