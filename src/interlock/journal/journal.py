"""The journal: transactions over a store."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from ..core.errors import StoreError
from ..core.transitions import TERMINAL
from ..extras import importing
from ..settings import Settings
from . import keys
from .chain import Signer
from .change import Change, Transaction
from .groups import Groups, Signal, Write
from .reader import Reader
from .shared import Restart, SharedConnection, SharedTransaction
from .sqlite.store import SqliteStore
from .store import FORKED, Connection, Store

T = TypeVar("T")

Follower = Callable[[Change], object]


def open_store(settings: Settings) -> Store:
    if "://" not in settings.db:
        return SqliteStore(Path(settings.db).expanduser(), settings.store_timeout_seconds, keys.path_for(settings))
    with importing_postgres(settings):
        from .postgres.store import PostgresStore
    return PostgresStore(settings)


def importing_postgres(settings: Settings) -> contextlib.AbstractContextManager[None]:
    if (scheme := settings.db.partition("://")[0]) not in ("postgresql", "postgres"):
        raise StoreError(f"A {scheme}:// store is not supported. Give --db a file's path or a postgresql:// address.")
    return importing("postgres", "PostgreSQL", StoreError)


class Journal:
    def __init__(
        self, store: Store, now: Callable[[], float], new_id: Callable[[], str], signal: Callable[[], Signal]
    ) -> None:
        self.store = store
        self.signer = Signer(store.key)
        self.listeners: list[Callable[[], None]] = []
        """Called after each commit in this process that may end someone's wait."""
        self.workers: list[Callable[[], None]] = []
        """Called too, if it may give a worker something to do."""
        self.followers: dict[str, list[Follower]] = {}
        self.spectators: list[Callable[[Transaction], None]] = []
        """Are given each transaction of this process once it is committed. They must neither block nor raise."""
        self._following = threading.Lock()
        self._pid = os.getpid()
        self._now = now
        self._new_id = new_id
        self._groups = Groups(self._commit_group, self._flush_group, signal)

    def read(
        self, work: Callable[[Reader], T], *, flush_if: Callable[[T], object] | None = None, aside: bool = False
    ) -> T:
        self._refuse_if_forked()
        with self.store.turn(write=False, aside=aside):
            connection = self.store.begin(write=False, aside=aside)
            try:
                result = work(Reader(connection, self._now(), self.store.is_dead))
                flush = flush_if is not None and bool(flush_if(result))
            except BaseException as error:
                self.store.rollback(connection, error)
                raise
            if isinstance(connection, SharedConnection):
                connection.flush_on_commit = flush  # Another one could be to a server that has restarted since.
            mark = self.store.commit(connection)
        if flush:
            self.store.flush(mark if isinstance(connection, SharedConnection) else None)
        return result

    def show(self, work: Callable[[Reader], T]) -> T:
        """A read for people. What it saw is flushed, so a power cut cannot take it back."""
        return self.read(work, flush_if=lambda _: True, aside=True)

    def write(
        self,
        work: Callable[[Transaction], T],
        source: str,
        *,
        flush: bool = False,
        notify: bool = True,
        grouped: bool = False,
    ) -> T:
        """Runs `work` as one transaction, more than once if need be.

        Pass `flush` where the outside world will hear of the change. `grouped` work may run on another thread.
        """
        self._refuse_if_forked()
        write = Write(work, source, flush)
        # Only the main thread is ever interrupted, and a group must not lose its leader.
        done = grouped and threading.current_thread() is not threading.main_thread() and self._groups.join(write)
        while not done:
            try:
                with self.store.turn(write=True):
                    self._commit(self._run([write], may_wait=True), [write])
                done = True
            except Restart as restart:
                write.lessons.learn(restart)
        tx = write.tx
        for spectator in tuple(self.spectators) if self.spectators else ():
            spectator(tx)
        if len(tx.changes) > (0 if notify else 1):
            self.notify()
        for execution_id, change in tx.changes.items() if self.followers else ():
            for follower in tuple(self.followers.get(execution_id, ())) if change.is_news else ():
                follower(change)
        if flush:
            self.store.flush(tx.mark)
        result: T = write.result
        return result

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._pid

    def _refuse_if_forked(self) -> None:
        if self.is_forked:  # It would share its parent's connections, and pass for its parent's worker.
            raise StoreError(FORKED)

    def _run(self, writes: list[Write], *, may_wait: bool) -> Connection:
        connection = self.store.begin(write=True)
        try:
            for write in writes:
                tx: Transaction
                arguments = (self._now(), write.source, self.signer, self._new_id)
                if isinstance(connection, SharedConnection):
                    connection.flush_on_commit |= write.flush
                    tx = SharedTransaction(connection, *arguments, write.lessons, may_wait)
                else:
                    tx = Transaction(connection, *arguments)
                tx.will_flush, tx.is_dead = write.flush, self.store.is_dead
                tx.follows_others = write is not writes[0]
                write.tx, write.result = tx, write.work(tx)
                if self.followers:  # Whoever waits for an end is about to show it.
                    for execution_id, change in tx.changes.items():
                        tx.will_flush |= change.execution.status in TERMINAL and execution_id in self.followers
                tx.close()
        except BaseException as error:
            self.store.rollback(connection, error)
            raise
        return connection

    def _commit(self, connection: Connection, writes: list[Write]) -> None:
        mark = self.store.commit(connection)
        for write in writes:
            write.tx.mark = mark

    def _commit_group(self, writes: list[Write]) -> bool:
        """Whatever stops one write, each tries again on its own, and so meets only its own errors and locks."""
        connection = None
        try:
            with self.store.turn(write=True):
                self._commit(connection := self._run(writes, may_wait=False), writes)
        except Restart as restart:
            if len(writes) == 1:
                writes[0].lessons.learn(restart)
            return False
        except Exception as error:
            may_have_committed = connection is not None and isinstance(error, StoreError)
            if may_have_committed or len(writes) == 1:
                raise
            return False
        return True

    def _flush_group(self, writes: list[Write]) -> None:
        if any(write.tx.will_flush for write in writes):
            with contextlib.suppress(StoreError):  # Each that needs the flush asks again, and hears of a failure then.
                self.store.flush(writes[0].tx.mark)

    @contextlib.contextmanager
    def listening(self, listener: Callable[[], None]) -> Iterator[None]:
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    @contextlib.contextmanager
    def following(self, execution_id: str, follower: Follower) -> Iterator[None]:
        """Like a listener, for the news of one execution."""
        with self._following:
            self.followers.setdefault(execution_id, []).append(follower)
        try:
            yield
        finally:
            with self._following:
                self.followers[execution_id].remove(follower)
                if not self.followers[execution_id]:
                    del self.followers[execution_id]

    def notify(self, *, workers: bool = True) -> None:
        for listener in (*self.listeners, *(self.workers if workers else ())):
            listener()
