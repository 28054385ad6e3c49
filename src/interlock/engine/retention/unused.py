"""Contracts, revisions and leases that nothing refers to any more."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ...core.revisions import Latest
from ...journal.change import Transaction
from ...journal.journal import Journal
from ...journal.reader import Reader, listed

_PAGE = 500
_SLACK_SECONDS = 600
"""A transaction's time is that of its beginning, and it may wait for locks before it commits."""
_LEASE_SECONDS = 86400
"""For this long a lease stays in any case, since other workers may still be looking at it."""


class Search(NamedTuple):
    found: set[str]
    began_at: float
    starting: set[tuple[str, ...]]
    """Transactions that may have seen one of them as the latest revision, and so rely on it without storing it."""


def documents(journal: Journal, going: Collection[str]) -> Search:
    """Those that only the executions in `going` refer to.

    No index leads from a document to its users, since every step would pay for it. So all of them are read.
    """
    found, began_at = journal.read(lambda reader: ({each for (each,) in reader.rows("document_ids")}, reader.now))
    found -= journal.read(partial(_used, []))
    starting = set(journal.read(lambda reader: reader.rows("transactions_reading_revisions")))
    for page in _pages(journal, "execution_ids_after"):
        if not found:
            break
        found -= journal.read(partial(_used, [each for each in page if each not in going]))
    return Search(found, began_at, starting)


def delete_documents(search: Search, tx: Transaction) -> set[str]:
    """Spares those that have found a use since the search began, and all while that cannot be told yet."""
    if search.starting.intersection(tx.rows("transactions_reading_revisions")):
        return set()
    tx.rows("lock_documents")  # PostgreSQL locks a table only in a transaction that a read has opened.
    changed = tx.rows("executions_changed_since", since=search.began_at - _SLACK_SECONDS)
    found = search.found - _used((each for (each,) in changed), tx)
    tx.rows("prune_documents", ids=listed(found))
    return found


def _used(execution_ids: Iterable[str], reader: Reader) -> set[str | None]:
    latest = {each.revision for each in reader.all(Latest, "revisions_latest")}
    return latest | {each for (each,) in reader.rows("documents_of_executions", ids=listed(execution_ids))}


def leases(journal: Journal, cutoff: float) -> Iterator[tuple[list[str], Callable[[Transaction], object]]]:
    """Each page, and what deletes it."""
    cutoff = min(cutoff, journal.read(lambda reader: reader.now) - _LEASE_SECONDS)
    for page in _pages(journal, "leases_unused", cutoff=cutoff):
        yield page, lambda tx: tx.rows("prune_leases", ids=listed(page), cutoff=cutoff)  # noqa: B023


def _pages(journal: Journal, query: str, **parameters: float) -> Iterator[list[str]]:
    last = ""
    while rows := journal.read(lambda reader: reader.rows(query, id=last, limit=_PAGE, **parameters)):  # noqa: B023
        yield [each for (each,) in rows]
        last = rows[-1][0]
