"""The journal: transactions over a store."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..core.errors import StoreError
from ..settings import Settings
from .chain import Signer
from .change import Transaction
from .reader import Reader
from .sqlite import SqliteStore
from .store import Store

T = TypeVar("T")


def open_store(settings: Settings) -> Store:
    if "://" in settings.db:
        scheme = settings.db.partition("://")[0]
        raise StoreError(f"A {scheme}:// store is not supported. Give --db the path of a SQLite file.")
    return SqliteStore(Path(settings.db).expanduser(), settings.store_timeout_seconds)


class Journal:
    def __init__(self, store: Store, now: Callable[[], float], new_id: Callable[[], str]) -> None:
        self.store = store
        self.signer = Signer(store.key)
        self.listeners: list[Callable[[], None]] = []
        """Called after each commit in this process that may give someone else something to do."""
        self._now = now
        self._new_id = new_id

    def read(self, work: Callable[[Reader], T]) -> T:
        connection = self.store.begin(write=False)
        try:
            result = work(Reader(connection, self._now()))
        except BaseException as error:
            self.store.rollback(connection, error)
            raise
        self.store.commit(connection)
        return result

    def show(self, work: Callable[[Reader], T]) -> T:
        """A read for people. What it saw is flushed, so a power cut cannot take it back."""
        result = self.read(work)
        self.store.flush()
        return result

    def write(self, work: Callable[[Transaction], T], source: str, *, flush: bool = False, notify: bool = True) -> T:
        """Runs `work` as one transaction. Pass `flush` where the outside world will hear of the change."""
        connection = self.store.begin(write=True)
        try:
            tx = Transaction(connection, self._now(), source, self.signer, self._new_id)
            result = work(tx)
            for change in tx.changes.values():
                change.close()
        except BaseException as error:
            self.store.rollback(connection, error)
            raise
        tx.mark = self.store.commit(connection)
        if notify or len(tx.changes) > 1:
            self.notify()
        if flush:
            self.store.flush(tx.mark)
        return result

    def notify(self) -> None:
        for listener in tuple(self.listeners):
            listener()
