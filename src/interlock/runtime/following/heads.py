"""Finding out which executions have changed.

The store has no order of all commits: keeping one would cost every step, and PostgreSQL's would have gaps that fill
later. So this compares states, which no order of commits can deceive. An execution that can still change is read in
every sweep, and once more after it has ceased to be one. One that began and ended between two sweeps was ended by a
transaction that began after the first of them, so the time of its status finds it.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ...core.records import Execution
from ...journal.reader import Reader, listed

_CLOCK_SLACK_SECONDS = 1.0
_MAX_ENDED = 20_000


class Head(NamedTuple):
    conversation_id: str
    seq: int
    news: tuple[int, int]
    """Differs after any change but a step."""


class Heads:
    def __init__(self) -> None:
        self._known: dict[str, Head] = {}
        self._swept_at: float | None = None

    def hear(self, rows: Iterable[Execution]) -> dict[str, bool]:
        """Of rows that this process has committed: their conversations, and whether more than steps have changed."""
        return self._take((row.id, _head_of(row)) for row in sorted(rows, key=lambda row: row.head_seq))

    def sweep(self, reader: Reader) -> dict[str, bool] | None:
        """Like `hear`, for any process. None the first time, or if too much has happened to tell."""
        since = min(self._swept_at or reader.now, reader.now) - _CLOCK_SLACK_SECONDS
        window = {"since": since, "limit": _MAX_ENDED}
        complete = self._swept_at is not None and reader.value("count_of_status_changes", **window) < _MAX_ENDED
        moving = _read(reader, "heads_in_motion", **window)
        at_rest = _among(reader, self._known.keys() - moving.keys())
        changed = self._take((moving | at_rest).items())
        for gone in self._known.keys() - moving.keys() - at_rest.keys():  # Pruned, or lost by a store that restarted.
            changed[self._known[gone].conversation_id] = True
        self._known, self._swept_at = moving, reader.now
        return changed if complete else None

    def _take(self, heads: Iterable[tuple[str, Head]]) -> dict[str, bool]:
        changed: dict[str, bool] = {}
        for execution_id, head in heads:
            if (before := self._known.get(execution_id)) != head:
                is_news = before is None or before.news != head.news
                changed[head.conversation_id] = is_news or changed.get(head.conversation_id, False)
                self._known[execution_id] = head
        return changed


def _head_of(row: Execution) -> Head:
    """As the query `head_of_execution` gives it."""
    return Head(row.conversation_id, row.head_seq, (row.version, 0 if row.worker_id else row.head_seq))


def _among(reader: Reader, execution_ids: Collection[str]) -> dict[str, Head]:
    return _read(reader, "heads_among", executions=listed(execution_ids)) if execution_ids else {}


def _read(reader: Reader, query: str, **parameters: object) -> dict[str, Head]:
    return {row[0]: Head(row[1], row[2], row[3:]) for row in reader.rows(query, **parameters)}
