"""One connection in libpq's pipeline mode: prepared statements go out together, and come back in one round trip."""

import itertools
import selectors
from collections.abc import Callable, Iterable
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from ..shared import Conflict, SharedConnection, WrongGuess
from .dialect import translate

_LOCK = "select pg_advisory_xact_lock(hashtextextended(current_schema || ' ' || ?, 0))"
_TRY_LOCKS = (
    "select name from unnest(string_to_array(?, e'\\n')) as name "
    "where pg_try_advisory_xact_lock(hashtextextended(current_schema || ' ' || name, 0))"
)
_RESTARTS = {"IL001": WrongGuess, "23505": Conflict, "40P01": Conflict}
_BINARY = 1
_FAILED, _SYNC, _ROWS = pq.ExecStatus.FATAL_ERROR, pq.ExecStatus.PIPELINE_SYNC, pq.ExecStatus.TUPLES_OK


class Pipeline(SharedConnection):
    def __init__(self, connection: "psycopg.Connection[Any]", timeout_seconds: float) -> None:
        self.writing = False
        self._connection = connection
        self._pg = connection.pgconn
        self._timeout_seconds = timeout_seconds
        self._loader = Transformer(connection)
        self._prepared: dict[str, tuple[bytes, tuple[str, ...]]] = {}
        self._unconfirmed: list[str] = []
        self._numbers = itertools.count()
        self._unanswered = 0
        self._selector = selectors.DefaultSelector()
        self._socket = self._pg.socket
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._pg.enter_pipeline_mode()

    def execute(self, statement: str, parameters: Any, /) -> Iterable[tuple[Any, ...]]:
        self.send(statement, parameters)
        return self._rows(self.sync()) if statement.startswith(("select", "with")) else ()

    def lock(self, name: str) -> None:
        self.send(_LOCK, (name,))

    def try_locks(self, names: list[str]) -> set[str]:
        return {name for (name,) in self.execute(_TRY_LOCKS, ("\n".join(names),))}

    def assume(self, query: str, parameters: dict[str, Any], finds_rows: bool) -> None:
        self.send(f"select wrong_guess() where {'not ' * finds_rows}exists ({query})", parameters)

    def send(self, statement: str, parameters: Any = ()) -> None:
        if (prepared := self._prepared.get(statement)) is None:
            sql, names = translate(statement)
            prepared = self._prepared[statement] = (b"s%d" % next(self._numbers), names)
            self._unconfirmed.append(statement)
            self._pg.send_prepare(prepared[0], sql)
        values = [parameters[name] for name in prepared[1]] if isinstance(parameters, dict) else parameters
        self._pg.send_query_prepared(
            prepared[0],
            [_ENCODERS[type(value)](value) for value in values],
            param_formats=[type(value) in (str, bytes) for value in values],  # Binary, so nothing is escaped.
            result_format=_BINARY,
        )

    def post(self) -> None:
        """Sends what was held back, and leaves its answers for later."""
        self._pg.pipeline_sync()
        self._unanswered += 1
        while self._pg.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            try:
                self._wait()
            finally:
                self._selector.modify(self._socket, selectors.EVENT_READ)

    def sync(self) -> "pq.abc.PGresult | None":
        """Waits for all answers. Returns the last one with rows, or raises for the first that failed."""
        self.post()
        return self.drain()

    def drain(self) -> "pq.abc.PGresult | None":
        pg, last, failure = self._pg, None, None
        while self._unanswered:
            while pg.is_busy():
                self._wait()
            result = pg.get_result()
            if result is None:
                if pg.status == pq.ConnStatus.BAD:
                    raise psycopg.OperationalError(pg.get_error_message())
            elif (status := result.status) == _SYNC:
                self._unanswered -= 1
            elif status == _ROWS:
                last = result
            elif status == _FAILED:
                failure = failure or psycopg.errors.error_from_result(result)
        unconfirmed, self._unconfirmed = self._unconfirmed, []
        if failure is None:
            return last
        for statement in unconfirmed:  # The server skips all that follows an error.
            del self._prepared[statement]
        raise _RESTARTS[failure.sqlstate](str(failure)) if failure.sqlstate in _RESTARTS else failure

    def check(self) -> None:
        """Raises if the server has ended this idle connection, as a restart does."""
        self.drain()
        if self._selector.select(0):
            self.sync()

    def _wait(self) -> None:
        if not self._selector.select(self._timeout_seconds):
            raise psycopg.OperationalError(f"no answer within {self._timeout_seconds:g} seconds")
        self._pg.consume_input()

    def _rows(self, result: "pq.abc.PGresult | None") -> list[tuple[Any, ...]]:
        if result is None or not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        rows: list[tuple[Any, ...]] = self._loader.load_rows(0, result.ntuples, tuple)
        # SQLite leaves its own `rowid` out of `select *`. Here it is an ordinary last column.
        return [row[:-1] for row in rows] if result.fname(result.nfields - 1) == b"rowid" else rows

    def close(self) -> None:
        self._selector.close()
        self._connection.close()


_ENCODERS: dict[type, Callable[[Any], bytes | None]] = {
    str: str.encode,
    bytes: lambda value: value,
    int: lambda value: b"%d" % value,
    bool: lambda value: b"%d" % value,
    float: lambda value: b"%r" % value,
    type(None): lambda value: None,
}
