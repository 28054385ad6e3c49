"""One folder that paths cannot leave.

A path is resolved and checked, and then opened one name at a time without following any link. So a link that a running
command puts in place after the check makes the call fail, and leads nowhere.
"""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from ..core.errors import NotPerformed
from ..core.text import shorten, storable

_DEEPEST = 100
"""A walk takes a descriptor and a frame for each level."""


class WorkspaceError(NotPerformed):
    """A path leaves the workspace, or is not what the call needs. Nothing was changed."""

    code = "workspace"


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def locate(self, path: str) -> PurePath:
        """Where the path leads, from the root."""
        with _explained(path):
            if "\0" in path:
                raise OSError(errno.EINVAL, "It holds a NUL character")
            found = Path(os.path.realpath(self.root / path))
        if not found.is_relative_to(self.root):
            through = " through a symbolic link" * Path(os.path.normpath(self.root / path)).is_relative_to(self.root)
            raise WorkspaceError(f"{_quoted(path)} leads out of the workspace{through}. Give a path inside it.")
        return found.relative_to(self.root)

    def open(self, path: str) -> BinaryIO:
        """A regular file, to read."""
        place = self.locate(path)
        with _explained(path), self._folder(place.parent) as folder:
            return open_regular(place.name or ".", folder)

    @contextlib.contextmanager
    def writing(self, path: str, *, replace: bool = True) -> Iterator[BinaryIO]:
        """The file appears whole and on disk at the end of the block, or not at all. Its folders are made.

        Without `replace`, a name that is taken raises `FileExistsError`.
        """
        place, draft = self.locate(path), f".draft-{secrets.token_hex(8)}"
        with contextlib.ExitStack() as cleanup:
            with _explained(path):
                if path.endswith("/") or not place.name:
                    raise OSError(errno.EISDIR, "Is a directory")
                folder = cleanup.enter_context(self._folder(place.parent, make=True))
                made = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
                cleanup.callback(_discard, draft, folder)
                with os.fdopen(made, "wb") as file:
                    with contextlib.suppress(FileNotFoundError):
                        if replace and stat.S_ISREG(mode := os.lstat(place.name, dir_fd=folder).st_mode):
                            os.fchmod(made, mode & 0o777)
                    yield file
                    file.flush()
                    os.fsync(made)
                if replace:
                    os.replace(draft, place.name, src_dir_fd=folder, dst_dir_fd=folder)
            if not replace:
                os.link(draft, place.name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
            os.fsync(folder)

    def walk(self, path: str) -> Iterator[tuple[PurePath, list[str], list[str], int]]:
        """Like `os.fwalk`, in the order of names. It follows no link below `path`."""
        place = self.locate(path)
        with _explained(path), self._folder(place) as top:
            for below, folders, files, folder in os.fwalk(dir_fd=top):
                folders.sort()
                yield place / below, folders, sorted(files), folder
                if below.count("/") >= _DEEPEST:
                    folders.clear()

    @contextlib.contextmanager
    def _folder(self, place: PurePath, *, make: bool = False) -> Iterator[int]:
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in place.parts:
                if make:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(folder)
                folder = inner
            yield folder
        finally:
            os.close(folder)


def open_regular(name: str, folder: int) -> BinaryIO:
    """It does not block, as opening a named pipe would."""
    opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(mode := os.fstat(opened).st_mode):
        os.close(opened)
        raise OSError(errno.EINVAL, "Is a directory" if stat.S_ISDIR(mode) else "Not a regular file")
    return os.fdopen(opened, "rb")


def _discard(draft: str, folder: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise WorkspaceError(f"{_quoted(path)}: {getattr(error, 'strerror', None) or error}.") from None


def _quoted(path: str) -> str:
    return repr(shorten(storable(path), 200))
