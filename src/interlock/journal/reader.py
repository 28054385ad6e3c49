"""Reading records inside one transaction."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ..core.errors import NotFound
from ..core.records import Document, Effect, Execution, Record
from ..core.retention import ERASED, Erased, Erasure, Pruned, Tombstone
from ..core.text import shorten, visible
from ..core.values import dump
from . import statements
from .store import Connection

R = TypeVar("R", bound=Record)

_LISTED_BY = {
    "grants": "interlock grants",
    "observations": "interlock failures",
    "rulings": "interlock failures rulings",
    "tokens": "interlock tokens",
    "executions": "interlock ls",
    "waits": "interlock inbox",
    "processes": "interlock ps",
    "effects": "interlock show ID",
}
_UNGUESSABLE = 8
"""Whoever has this much of a pruned execution's id may learn that it was pruned."""


def listed(ids: Iterable[str]) -> str:
    """The `:ids` of a query."""
    return dump(list(ids)).decode()


class Reader:
    def __init__(self, connection: Connection, now: float, is_dead: Callable[[str], bool] = lambda _: False) -> None:
        self._execute = connection.execute
        self.is_dead = is_dead
        """Whether a worker is known to be dead, although that is not on record yet."""
        self.now = now

    def rows(self, query: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return list(self._execute(statements.named(query), parameters))

    def value(self, query: str, /, **parameters: Any) -> Any:
        rows = self.rows(query, **parameters)
        return rows[0][0] if rows else None

    def all(self, record: type[R], query: str, /, **parameters: Any) -> list[R]:
        return [record(*row) for row in self._execute(statements.named(query), parameters)]

    def first(self, record: type[R], query: str, /, **parameters: Any) -> R | None:
        found = self.all(record, query, **parameters)
        return found[0] if found else None

    def lookup(self, record: type[R], *key: Any) -> R | None:
        found = [record(*row) for row in self._execute(statements.select(record), key)]
        return found[0] if found else None

    def get(self, record: type[R], *key: Any) -> R:
        """A record that another one refers to."""
        found = self.lookup(record, *key)
        if found is None:
            self._refuse_pruned(record, key[0])
            raise NotFound(f"The store has no {record.__name__.lower()} {key[0]}.")
        return found

    def find(self, record: type[R], prefix: str, among: str | None = None, /, **parameters: Any) -> R:
        """The one record whose id starts with what a person typed. `among` is a query from `:low` to `:high`."""
        noun = "failure" if record.table == "observations" else record.__name__.lower()
        prefix = visible(prefix.strip()).lower()
        if among:
            rows = self.rows(among, low=prefix, high=prefix + "~", **parameters)
        else:
            rows = list(self._execute(statements.select_by_prefix(record), (prefix, prefix + "~")))
        found: list[Any] = [record(*row) for row in rows if prefix]
        if not found:
            self._refuse_pruned(record, prefix, parameters.get("tenant"))
            raise NotFound(
                f"No {noun} has an id that starts with {shorten(prefix, 60)!r}. "
                f"`{_LISTED_BY[record.table]}` lists the ids."
            )
        if len(found) > 1:
            error = NotFound(
                f"{prefix!r} is ambiguous: it starts the ids of several {noun}{'es' if noun.endswith('s') else 's'} "
                f"({', '.join(each.id for each in found)}). Type more of it."
            )
            error.code = "ambiguous_id"
            raise error
        only: R = found[0]
        return only

    def _refuse_pruned(self, record: type[Record], prefix: str, tenant: str | None = None) -> None:
        if record is Execution and len(prefix) >= _UNGUESSABLE:
            for tombstone in self.all(Tombstone, "tombstones_by_prefix", low=prefix, high=prefix + "~"):
                if tenant in (None, tombstone.tenant):
                    raise Pruned(tombstone.notice)

    def effect(self, effect_id: str) -> Effect:
        return self.all(Effect, "effect_by_id", id=effect_id)[0]

    def content(self, execution_id: str, seq: int | None) -> bytes:
        """The body of an event; JSON's null where there is none. Raises `Erased` if it was."""
        if (body := self.kept_content(execution_id, seq)) is None:
            raise Erased(self.get(Erasure, self.get(Execution, execution_id).conversation_id).notice)
        return body

    def kept_content(self, execution_id: str, seq: int | None) -> bytes | None:
        """Like `content`, but None if it was erased."""
        body = self.value("content", execution=execution_id, seq=seq)
        return None if body == ERASED else body or b"null"

    def document(self, digest: str) -> bytes:
        return self.get(Document, digest).body
