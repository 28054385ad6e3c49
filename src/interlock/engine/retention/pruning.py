"""Pruning, in small transactions beside running workers.

One transaction turns a lot's executions into tombstones, and from then on nothing can reach their events, content
and effects. Those are swept up in slices, by this prune or, if it is interrupted, by the next.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from ...core.processes import Process
from ...core.records import Caller, Conversation, Execution
from ...core.retention import Leftover, SpentId, Tombstone, key_id
from ...governance import log
from ...journal.change import Transaction
from ...journal.journal import Journal
from ...journal.reader import listed
from ...machine.folders import Folders, remove_tree
from ...machine.supervised import Supervised
from . import tables, unused
from .choosing import Lot, lots_of, old_lots
from .holds import Hold, Reason

T = TypeVar("T")

_EXECUTIONS_PER_TRANSACTION = 100
_EVENTS_PER_TRANSACTION = 2000
_HOLDS_LISTED = 100
_GAP_SECONDS = 0.002
"""On SQLite, long enough for a waiting writer to get its turn."""


class Pruning(msgspec.Struct):
    """What was pruned or, in a preview, would be."""

    preview: bool
    cutoff: float
    executions: int = 0
    events: int = 0
    by_program: dict[str, int] = {}
    kept: dict[Reason, int] = {}
    """The executions that are old enough and must stay, by the reason."""
    holds: list[Hold] = []
    """What keeps the oldest of them."""
    documents: int = 0
    leases: int = 0
    freed_bytes: int = 0
    """By how much a SQLite store's file has shrunk."""


class Pruner:
    def __init__(self, journal: Journal, folders: Folders, caller: Caller, cutoff: float) -> None:
        self._folders = folders
        self._journal = journal
        self._caller = caller
        self._cutoff = cutoff

    def run(self, *, preview: bool, on_progress: Callable[[int], None]) -> Pruning:
        report = Pruning(preview, self._cutoff)
        programs, kept, going = Counter[str](), Counter[Reason](), set[str]()
        if not preview:
            sweep(self._journal, self._caller)
        for page in old_lots(self._journal, self._caller.tenant, self._cutoff):
            for lot in page if preview else self._prune(page):
                if lot.hold:
                    kept[lot.hold.reason] += sum(each.status_at < self._cutoff for each in lot.members)
                    report.holds += [lot.hold] * (len(report.holds) < _HOLDS_LISTED)
                    continue
                programs.update(each.program for each in lot.members)
                report.events += sum(each.head_seq for each in lot.members)
                going.update(each.id for each in lot.members if preview)
            on_progress(programs.total())
        report.executions, report.by_program, report.kept = programs.total(), dict(programs.most_common()), dict(kept)
        search = unused.documents(self._journal, going)
        if (documents := search.found) and not preview:
            documents = self._write(partial(unused.delete_documents, search))
        report.documents = len(documents)
        for leases, delete in unused.leases(self._journal, self._cutoff):
            report.leases += len(leases)
            if not preview:
                self._write(delete)
        return report

    def _prune(self, page: list[Lot]) -> Iterator[Lot]:
        yield from (lot for lot in page if lot.hold)
        for batch in _batches([lot for lot in page if not lot.hold]):
            lots, files = self._write(partial(self._bury, [lot.first for lot in batch]))
            if files := [each for each in files if each.exists()]:
                self._journal.store.flush()
            for folder in files:
                remove_tree(folder)
            yield from lots
            sweep(self._journal, self._caller)

    def _bury(self, firsts: list[Execution], tx: Transaction) -> tuple[list[Lot], list[Path]]:
        """Also returns the folders that go with them, if they are on this machine."""
        conversations = {each.conversation_id for each in firsts}
        tx.lock(*conversations)
        log.lock(tx, self._caller.tenant)
        lots = lots_of(tx, firsts, self._cutoff)  # Again, since a command or a turn may have come meanwhile.
        if not (going := [member for lot in lots if not lot.hold for member in lot.members]):
            return lots, []
        ids = listed(each.id for each in going)
        log.record(tx, self._caller, "executions_pruned", None, executions=len(going), cutoff=self._cutoff)
        # Whoever records the death of such a worker reads its doubts before it locks their conversations.
        tx.lock(*(worker for (worker,) in tx.rows("workers_with_doubts", ids=ids)))
        for execution in going:
            _leave_tombstone(tx, execution)
        touched = {each.conversation_id for each in going} if self._folders.in_use else ()
        homes = {each: self._folders.of(tx.get(Conversation, each)) for each in touched}
        processes = tx.all(Process, "processes_of_executions", ids=ids) if homes else []
        for query in tables.pruning("execution"):
            tx.rows(query, ids=ids)
        emptied = [each for (each,) in tx.rows("conversations_emptied", ids=listed(conversations))]
        for query in tables.pruning("conversation"):
            tx.rows(query, ids=listed(emptied))
        outputs = [Supervised(homes[each.conversation_id], each.id).folder for each in processes]
        return lots, outputs + [homes[each] for each in emptied if homes]

    def _write(self, work: Callable[[Transaction], T]) -> T:
        return _write_in_turn(self._journal, self._caller, work)


def sweep(journal: Journal, caller: Caller) -> None:
    """Deletes what pruned executions have left."""
    while _write_in_turn(journal, caller, _sweep_some):
        pass


def _write_in_turn(journal: Journal, caller: Caller, work: Callable[[Transaction], T]) -> T:
    time.sleep(_GAP_SECONDS)
    return journal.write(work, caller.source, notify=False)


def _batches(lots: list[Lot]) -> Iterator[list[Lot]]:
    batch, size = [], 0
    for lot in lots:
        batch.append(lot)
        if (size := size + len(lot.members)) >= _EXECUTIONS_PER_TRANSACTION or lot is lots[-1]:
            yield batch
            batch, size = [], 0


def _leave_tombstone(tx: Transaction, execution: Execution) -> None:
    tombstone = Tombstone(
        execution.id,
        execution.tenant,
        execution.run_id,
        execution.conversation_id,
        execution.program,
        execution.status,
        execution.head_seq,
        execution.head_mac,
        float(tx.now),
    )
    tx.insert(msgspec.structs.replace(tombstone, mac=tx.signer.digest(*tombstone.signed)))
    tx.insert(Leftover(execution.id, execution.head_seq))
    if execution.start_key:
        spent = key_id(tx.signer.digest(execution.tenant, execution.start_key))
        tx.insert(SpentId(execution.tenant, spent, execution.id))


def _sweep_some(tx: Transaction) -> bool:
    """Returns whether there may be more."""
    tx.lock("leftovers to sweep")
    room = _EVENTS_PER_TRANSACTION
    leftovers = tx.all(Leftover, "leftovers_first", limit=2 * _EXECUTIONS_PER_TRANSACTION)
    for leftover in leftovers:
        taken = min(room, leftover.seq)
        # An execution has fewer effects than events, so they are gone by the time that its events are.
        for query in tables.pruning("events"):
            tx.rows(query, execution=leftover.id, seq=leftover.seq - taken, limit=taken)
        if taken < leftover.seq:
            tx.update(leftover, seq=leftover.seq - taken)
            return True
        tx.rows("sweep_leftover", execution=leftover.id)
        room -= taken
    return len(leftovers) == 2 * _EXECUTIONS_PER_TRANSACTION
