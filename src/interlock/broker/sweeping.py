"""Closing the tabs of executions that ended where no worker of this machine saw it, as by a cancel during a wait."""

import contextlib
import os
import threading

from ..core.errors import InterlockError
from ..core.records import Execution
from ..journal.journal import Journal
from ..machine.folders import Folders
from .place import Place

_EVERY_SECONDS = 2.0


class Sweeper:
    """A worker's chore. It asks the broker from another thread, since a busy one must not delay leases."""

    def __init__(self, journal: Journal, folders: Folders) -> None:
        self._journal, self._folders = journal, folders
        self._socket = Place.under(folders.shared).socket
        self._due = 0.0
        self._thread: threading.Thread | None = None

    def has_work(self) -> bool:
        return False

    def attend(self, now: float) -> None:
        if now >= self._due and not (self._thread and self._thread.is_alive()):
            self._due = now + _EVERY_SECONDS
            if os.access(self._socket, os.F_OK):
                self._thread = threading.Thread(target=self._sweep, name="interlock-tabs", daemon=True)
                self._thread.start()

    def close(self) -> None:
        if self._thread:
            self._thread.join(_EVERY_SECONDS)

    def _sweep(self) -> None:
        from .endings import Endings  # A worker without a browser need not load its client.
        from .messages import BrowserState

        endings = Endings(self._folders)
        with contextlib.suppress(InterlockError):  # The broker or the store is away. The next sweep tries again.
            states = endings.link.call("states", list[BrowserState])
            ids = {tab.execution_id for state in states for tab in state.tabs}
            found = self._journal.read(lambda reader: [reader.lookup(Execution, each) for each in ids], aside=True)
            for execution in filter(None, found):
                endings(execution)
