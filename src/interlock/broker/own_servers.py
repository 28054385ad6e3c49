"""The servers that Interlock runs for this store, which no page may reach."""

import contextlib
import os
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..core.errors import UsageError
from ..machine.folders import private_folder
from .place import open_private

if sys.platform != "win32":
    import fcntl


class OwnServer(msgspec.Struct, frozen=True):
    port: int
    url: str


@contextlib.contextmanager
def recorded(shared: Path, port: int, url: str) -> Iterator[None]:
    """The record counts for as long as this process holds its lock, so a killed server leaves none in force."""
    if sys.platform == "win32":  # It has no browser tools.
        yield
        return
    with contextlib.ExitStack() as cleanup:
        try:
            draft = private_folder(shared / "servers") / secrets.token_hex(8)
            cleanup.callback(os.close, held := open_private(draft))
            fcntl.flock(held, fcntl.LOCK_EX)
            os.write(held, msgspec.json.encode(OwnServer(port, url)))
            cleanup.callback(draft.rename(draft.with_suffix(".json")).unlink, missing_ok=True)
        except OSError as error:
            raise UsageError(
                f"The server's address cannot be recorded in {shared}: {error.strerror}. That keeps agents' pages away "
                "from it. Make the folder writable, or name another with the `files_dir` setting."
            ) from None
        yield


def running(shared: Path) -> list[OwnServer]:
    found = []
    for path in (shared / "servers").glob("*.json"):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                found.append(msgspec.json.decode(file.read(), type=OwnServer))
            else:
                path.unlink()
    return found
