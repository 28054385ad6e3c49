"""The record of changes that belong to no execution: who changed the rules, and when. It holds no content."""

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from ..core.identity import LogEntry
from ..core.records import Caller
from ..core.values import dump
from ..journal.chain import Signer
from ..journal.change import Transaction
from ..journal.reader import Reader

Fact = str | float | Sequence[str] | None
"""An id, a name, a state or a number. Never a prompt, an argument, a result or a person's free text."""


def record(tx: Transaction, caller: Caller, type: str, subject: str | None, /, **fields: Fact) -> LogEntry:
    """Appends an entry in the transaction that makes the change."""
    lock(tx, caller.tenant)
    last = head(tx, caller.tenant)
    seq, data = last.seq + 1 if last else 1, dump(fields).decode()
    entry = LogEntry(caller.tenant, seq, tx.now, type, caller.principal, caller.source, subject, data, b"")
    tx.insert(entry := replace(entry, mac=link(tx.signer, last.mac if last else b"", entry)))
    return entry


def within(tenant: str, caller: Caller) -> Caller:
    """The owner acts in every tenant. The entry belongs in the log of the one whose record it changes."""
    return replace(caller, tenant=tenant)


def lock(tx: Transaction, tenant: str) -> None:
    """Keeps out the tenant's other changes of governance. Taken first, it spares the transaction a second try."""
    tx.lock(lock_name(tenant))


def lock_name(tenant: str) -> str:
    return f"governance of {tenant}"


def head(reader: Reader, tenant: str) -> LogEntry | None:
    return reader.first(LogEntry, "governance_log_head", tenant=tenant)


def page(reader: Reader, tenant: str, after: int = 0, limit: int = 1000) -> list[LogEntry]:
    """The entries that follow the one numbered `after`, in order."""
    return reader.all(LogEntry, "governance_log_after", tenant=tenant, seq=after, limit=limit)


def link(signer: Signer, previous: bytes, entry: LogEntry) -> bytes:
    """Signs all of an entry's fields and the link before it."""
    tenant, seq, at, *rest, _ = astuple(entry)
    return bytes.fromhex(signer.digest("governance log", previous, dump((tenant, seq, float(at), *rest))))
