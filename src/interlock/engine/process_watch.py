"""Keeping the journal and this machine's supervisors in step: stops go out, and exits come in."""

import functools
import time
from collections.abc import Callable, Iterable

from ..core.processes import Process
from ..core.records import Conversation
from ..journal.journal import Journal
from ..journal.reader import Reader
from ..machine.folders import Folders
from ..machine.supervised import Supervised
from .process_changes import record_exit

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.05
_WATCH_SECONDS = 0.1
STOP_SECONDS = 10.0
"""Longer than a supervisor takes to end a tree that ignores it."""


class ProcessWatch:
    def __init__(self, journal: Journal, folders: Folders, source: str) -> None:
        self._journal, self._folders, self._source = journal, folders, source
        self._look_at = 0.0

    def is_time_to_look(self) -> bool:
        """By the real clock, on which processes run, also where a test has stopped the runtime's."""
        if (now := time.monotonic()) < self._look_at:
            return False
        self._look_at = now + _WATCH_SECONDS
        return True

    def supervised(self, reader: Reader, process: Process) -> Supervised:
        return Supervised(self._folders.of(reader.get(Conversation, process.conversation_id)), process.id)

    def local(self, query: str = "processes_running", **where: object) -> list[tuple[Process, Supervised]]:
        def find(reader: Reader) -> list[tuple[Process, Supervised]]:
            return [(each, self.supervised(reader, each)) for each in reader.all(Process, query, **where)]

        return [pair for pair in self._journal.read(find) if pair[1].is_here] if self._folders.in_use else []

    def sync(self, running: Iterable[tuple[Process, Supervised]]) -> None:
        for process, supervised in running:
            if ending := supervised.exit():
                self._journal.write(functools.partial(record_exit, seen=process, ending=ending), self._source)
            elif process.stopping:
                supervised.stop()

    def enforce_stops(self, conversation_id: str) -> None:
        """Ends the processes on this machine that are to stop, and waits for that."""
        found = self.local("processes_running_in_conversation", conversation=conversation_id)
        self.sync(stopping := [pair for pair in found if pair[0].stopping])
        poll(lambda: all(supervised.exit() for _, supervised in stopping), STOP_SECONDS)
        self.sync(stopping)


def poll(done: Callable[[], object], timeout: float) -> bool:
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE_SECONDS
    while not done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    return True
