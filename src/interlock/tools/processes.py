"""Starting, awaiting and reading a managed process, from inside an effect."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from ..core.errors import NotFound, NotPerformed, NotSent, StoreUnavailable
from ..core.processes import ExitReason, Process, ProcessKind, ProcessState, Sandbox
from ..core.text import shorten
from ..core.values import load
from ..engine import process_changes
from ..engine.process_watch import STOP_SECONDS, poll
from ..journal.change import Change
from ..journal.reader import Reader
from ..machine import sandbox
from ..machine.folders import remove_tree
from ..machine.supervised import Excerpt, Launch, Supervised
from .surroundings import Surroundings

PROVIDER = "process"
SHOWN_BYTES = 30_000


@dataclass(frozen=True)
class ProcessResult:
    id: str
    state: ProcessState
    exit_code: int | None
    """128 plus the signal's number, if a signal ended it."""
    reason: ExitReason | None
    output: str
    """Both streams, from the byte `start` up to `end`."""
    start: int
    end: int
    total_bytes: int
    dropped_bytes: int
    """The oldest, which the cap has pushed out."""
    sandbox: Sandbox
    network: bool
    note: str | None = None


def find_in(reader: Reader, conversation_id: str, prefix: str) -> Process:
    return reader.find(Process, prefix, "processes_of_conversation_by_prefix", conversation=conversation_id)


class Managing(Surroundings):
    def find(self, process_id: str) -> Process:
        """One of this conversation's, as it stands now."""
        try:
            return self._current(self.attempt.read(lambda db: find_in(db, self.execution.conversation_id, process_id)))
        except NotFound:
            raise NotPerformed(
                f"This conversation has no process {shorten(process_id, 60)!r}. list_processes gives the ids."
            ) from None

    def newest(self, limit: int) -> list[tuple[Process, str]]:
        """Each with the start of its command."""
        within = {"conversation": self.execution.conversation_id}
        page = {"at": sys.float_info.max, "id": "", "limit": limit, "state": "exited", "everyone": True, "ids": "[]"}

        def read(db: Reader) -> list[tuple[Process, str]]:
            found = db.all(Process, "processes_running_in_conversation", **within)
            found += db.all(Process, "processes_newest_of_conversation", tenant=None, member=None, **page, **within)
            return [(each, shorten(load(db.content(each.execution_id, each.command_seq)), 200)) for each in found]

        return self.attempt.read(read)

    def earlier(self) -> Process | None:
        """The process that an earlier dispatch of this effect has started, unless a person has ruled that out."""
        if (process := self.attempt.read(self._of_this_effect)) is None:
            return None
        self._await_start(process)
        try:
            return self._current(process)
        except NotFound:
            return None

    def _of_this_effect(self, reader: Reader) -> Process | None:
        return reader.first(Process, "process_of_effect", execution=self.execution.id, effect=self.flight.effect.id)

    def start(
        self,
        command: str,
        launch: Launch,
        *,
        kind: ProcessKind,
        network: bool,
        also: Callable[[Change, Process], None] = lambda change, process: None,
    ) -> Process:
        attempt, supervised = self.attempt, Supervised(self.folder, process_id := self.attempt.host.new_id())
        terms = {"kind": kind, "sandbox": "bubblewrap" if launch.wrapped else "none", "network": network}

        def record(change: Change) -> Process:
            if change.execution.pending == "cancel":
                raise NotSent("The execution was cancelled before the command was started.")
            running = change.tx.all(Process, "processes_running_in_conversation", conversation=self.conversation.id)
            if len(running) >= self.settings.max_processes:
                raise NotPerformed(
                    f"The command was not run: this conversation has {len(running)} running processes (max_processes). "
                    "Stop one first."
                )
            process = process_changes.record_start(change, process_id, self.flight.effect.id, command, **terms)
            also(change, process)
            return process

        recorded, problem = None, ""
        try:
            with supervised.reserved() as lock:
                recorded = attempt.commit_from_call(record)
                attempt.worker.wake()  # From here on it watches for the exit.
                attempt.journal.store.flush(attempt.mark)
                problem = supervised.start(lock, launch)
        except OSError as error:
            problem = str(error)
        except NotPerformed:
            remove_tree(supervised.folder)
            raise
        try:
            if recorded:
                self._await_start(recorded)
                return self._current(recorded)
        except NotFound:
            remove_tree(supervised.folder)
        raise NotPerformed(f"The command could not be started. {problem}".strip())

    def _await_start(self, process: Process) -> None:
        supervised = Supervised(self.folder, process.id)
        poll(lambda: supervised.has_started or supervised.exit() or not supervised.is_here, STOP_SECONDS)

    def await_exit(self, process: Process, timeout: float) -> Process:
        """It leaves the process running if the call is given up, for a worker that stops or for a cancel to decide."""
        supervised = Supervised(self.folder, process.id)
        if process.stopping:
            supervised.stop()

        def has_exited() -> bool:
            if self.flight.forsaken:
                raise InterruptedError(f"Nobody waits for process {process.id} any more.")
            return bool(supervised.exit()) if supervised.is_here else self._current(process).state == "exited"

        poll(has_exited, timeout)
        return self._current(process)

    def _current(self, process: Process) -> Process:
        """Raises `NotFound` for one that turns out never to have started."""
        pair = (process, Supervised(self.folder, process.id))
        while process.state == "running":
            try:
                self.attempt.worker.processes.sync([pair])
                break
            except StoreUnavailable:
                self.attempt.read(lambda reader: reader.now)  # This waits for the store.
        return self.attempt.read(lambda reader: reader.get(Process, process.id))

    def result(self, process: Process, start: int | None = None, limit: int = SHOWN_BYTES) -> ProcessResult:
        supervised = Supervised(self.folder, process.id)
        excerpt = supervised.read(start, limit, self.flight.scrubber)
        note = " ".join(self._notes(process, supervised, excerpt, start or 0)) or None
        return ProcessResult(
            id=process.id,
            state=process.state,
            exit_code=process.exit_code,
            reason=process.reason,
            output=excerpt.text,
            start=excerpt.start,
            end=excerpt.end,
            total_bytes=excerpt.total,
            dropped_bytes=excerpt.dropped,
            sandbox=process.sandbox,
            network=bool(process.network),
            note=note,
        )

    def _notes(self, process: Process, supervised: Supervised, excerpt: Excerpt, asked_from: int) -> list[str]:
        ending, notes = supervised.exit(), []
        if not supervised.is_here:
            notes.append(f"Its output is on {process.host}, and not on this machine.")
        if excerpt.dropped > asked_from:
            notes.append(f"The first {excerpt.dropped:,} bytes of its output were dropped (max_output_bytes).")
        if excerpt.start > max(excerpt.dropped, asked_from) or excerpt.end < excerpt.total:
            notes.append("This is a part of its output. read_output gives the rest.")
        if process.reason == "timeout":
            notes.append("It was ended at its timeout, and may be half done.")
        if ending and ending.left:
            notes.append(f"Processes that it left running, and that were ended with it: {ending.left}.")
        if process.sandbox == "none" and process.kind != "update" and self.settings.sandbox != "off":
            notes.append(f"It ran with no sandbox. {sandbox.why_none(self.settings) or ''}".strip())
        return notes
