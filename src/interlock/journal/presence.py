"""Proof, on one machine, that a worker's process is dead.

Each worker locks a file, and the system drops the lock when the process dies. Unlike a process id, this
holds across containers and reboots, and a frozen process still counts as alive. SQLite takes the lock,
because it does so on every platform and also between two runtimes in one process.
"""

import contextlib
from pathlib import Path

import apsw


class Presence:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, apsw.Connection] = {}

    def announce(self, worker_id: str) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._folder / worker_id).touch(0o600)
        self._held[worker_id] = self._lock(worker_id)

    def withdraw(self, worker_id: str) -> None:
        if held := self._held.pop(worker_id, None):
            held.close()
        with contextlib.suppress(OSError):
            (self._folder / worker_id).unlink()

    def is_dead(self, worker_id: str) -> bool:
        try:
            self._lock(worker_id).close()
        except apsw.Error:  # Locked, or the file is gone, which proves nothing.
            return False
        return True

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()

    def _lock(self, worker_id: str) -> apsw.Connection:
        connection = apsw.Connection(str(self._folder / worker_id), flags=apsw.SQLITE_OPEN_READWRITE)
        try:
            connection.execute("pragma journal_mode = off").fetchall()
            connection.execute("begin exclusive")
        except apsw.Error:
            connection.close()
            raise
        return connection
