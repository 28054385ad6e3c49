"""`runtime.processes`: the commands that executions have started, their output, and their stop."""

import sys
from typing import Annotated, Unpack

from msgspec import Meta

from ..core.errors import CommandRejected, UsageError
from ..core.paging import Listing, cut, place_of
from ..core.processes import Process, ProcessState
from ..core.records import Execution
from ..engine.orders import Receipt
from ..engine.process_watch import ProcessWatch
from ..engine.supply import vault
from ..evidence.absences import refuse_if_erased
from ..evidence.processes import OutputView, ProcessView, process_view
from ..journal.reader import Reader, listed
from ..machine.supervised import Supervised
from .controlling import Guards
from .parts import Parts
from .reading import askable, one_more
from .withholding import shown_to

MAX_READ_BYTES = 1 << 20
MIN_READ_BYTES = 4
"""The longest character."""
_Id = Annotated[str, Meta(pattern=r"^\w*$")]


class Processes:
    """A process's command and output are content. Its output is only on the machine that ran it."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access
        self._watch: ProcessWatch = parts.process_watch

    def all(
        self,
        *,
        execution: str | None = None,
        conversation: str | None = None,
        state: ProcessState | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Listing[ProcessView]:
        """The newest first. Those of an `execution` include its descendants'."""

        def page(reader: Reader) -> Listing[ProcessView]:
            self._access.require(reader, "read")
            at, last = place_of(cursor, tuple[float, _Id]) if cursor else (sys.float_info.max, "")
            where = {"at": at, "id": last, "state": askable(state), "limit": one_more(limit)}
            within, family = askable(self._access.whole_id(conversation)), list[str]()
            if execution is not None:
                top = self._access.find(reader, Execution, execution)
                family = [top.id, *(each.id for each in reader.all(Execution, "executions_below", id=top.id))]
                within = top.conversation_id if within is None else within
            query = "processes_newest"
            if within is not None:
                query = "processes_newest_of_conversation"
                where |= {"conversation": within, "everyone": not family, "ids": listed(family)}
            rows = reader.all(Process, query, **where, **self._access.scope(reader))
            found = cut(rows, limit, lambda each: (each.started_at, each.id))
            return Listing([self._view(reader, each) for each in found], found.next)

        self._parts.note_exits()
        return self._journal.show(page)

    def get(self, process_id: str) -> ProcessView:
        self._parts.note_exits()
        return self._journal.show(lambda reader: self._view(reader, self._access.find(reader, Process, process_id)))

    def output(self, process_id: str, *, start: int | None = None, limit: int = 65_536) -> OutputView:
        """At most `limit` bytes from `start`, or from the oldest that is kept. Without `start`, the newest."""
        if not MIN_READ_BYTES <= limit <= MAX_READ_BYTES or (start or 0) < 0:
            raise UsageError(f"Read {MIN_READ_BYTES} to {MAX_READ_BYTES:,} bytes at a time, from byte 0 or later.")

        def find(reader: Reader) -> tuple[Process, Supervised]:
            process = self._access.find(reader, Process, process_id, "content")
            refuse_if_erased(reader, process.conversation_id)
            return process, self._watch.supervised(reader, process)

        process, supervised = self._journal.read(find)
        if not supervised.is_here:
            raise CommandRejected(
                "other_machine", f"The output of process {process.id} is not on this machine. It ran on {process.host}."
            )
        state: ProcessState = "exited" if supervised.exit() else "running"
        vault.read_declared(self._parts.settings.secrets_dir)
        return OutputView(*supervised.read(start, limit, vault.scrubber), state)

    def stop(self, process_id: str, *, lost: bool = False, **guards: Unpack[Guards]) -> Receipt:
        """Ends the process with all that it has started. The receipt is applied once it has exited.

        `lost` is for a machine that is gone for good. It records the process as exited, and stops nothing.
        """

        def runs_here(reader: Reader) -> bool:
            process = self._access.find(reader, Process, process_id, "control")
            return self._watch.supervised(reader, process).is_here

        if lost and self._journal.read(runs_here):
            raise CommandRejected("not_possible", "That process is on this machine, so it is not lost. Just stop it.")
        return self._parts.command("stop", process_id, {"lost": True} if lost else {}, **guards)

    def _view(self, reader: Reader, process: Process) -> ProcessView:
        return shown_to(self._access, reader, process_view(reader, process, self._watch.supervised(reader, process)))
