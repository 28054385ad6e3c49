"""Transactions on a database server, where writes run side by side and each question costs a round trip.

The engine is written as if writes were serial. That holds for all that it can observe, because whatever one
change may touch (a tree, a run, a branch) lies in one conversation, and a transaction holds that conversation's
lock from its start. One that finds out late which lock it needs starts again, holding it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import StoreUnavailable
from ..core.tenants import SEPARATOR
from . import statements
from .chain import Signer
from .change import Transaction

_MAX_CONFLICTS = 5


class Restart(BaseException):
    """The transaction is rolled back and run again. It passes through any `except Exception`."""


class WrongGuess(Restart):
    pass


class Conflict(Restart):
    """A unique key that another transaction took first, or a deadlock."""


class SharedConnection(ABC):
    """Holds statements back until an answer is needed, so an error may come from an earlier one."""

    flush_on_commit = announce_on_commit = False

    @abstractmethod
    def execute(self, statement: str, parameters: Any, /) -> Iterable[tuple[Any, ...]]: ...

    @abstractmethod
    def lock(self, name: str, may_wait: bool) -> None:
        """Holds the lock until the transaction ends. If it is taken and one may not wait, that is a `WrongGuess`."""

    @abstractmethod
    def try_locks(self, names: list[str]) -> set[str]:
        """Takes those that are free."""

    @abstractmethod
    def assume(self, query: str, parameters: dict[str, Any], finds_rows: bool) -> None:
        """Makes the transaction fail with `WrongGuess` unless the query turns out as said."""


class SharedStore(ABC):
    """What a store on a server has besides the methods of every `Store`."""

    @abstractmethod
    def now(self) -> float:
        """The server's time, so that all machines agree on leases and deadlines."""

    @abstractmethod
    def end_stalled_transactions(self) -> None:
        """Frees the locks of processes that froze or vanished in the middle of one, a lease ago or more."""

    @abstractmethod
    def listen(self, wake: Callable[[], None]) -> None:
        """From now on, calls `wake` when another process announces a commit."""


@dataclass
class Lessons:
    """What the earlier tries at a transaction found out."""

    locks: set[str] = field(default_factory=set)
    may_guess: bool = True
    conflicts: int = 0

    def learn(self, restart: Restart) -> None:
        self.may_guess &= not isinstance(restart, WrongGuess)
        self.conflicts += isinstance(restart, Conflict)
        if self.conflicts > _MAX_CONFLICTS:
            raise StoreUnavailable(f"The change conflicts with others again and again ({restart}). Try again.")


class SharedTransaction(Transaction):
    def __init__(
        self,
        connection: SharedConnection,
        now: float,
        source: str,
        signer: Signer,
        new_id: Callable[[], str],
        lessons: Lessons,
        may_wait: bool,
    ) -> None:
        def new_private_id() -> str:
            self._private.add(fresh := new_id())
            return fresh

        super().__init__(connection, now, source, signer, new_private_id)
        self._connection = connection
        self._lessons = lessons
        self._may_wait = may_wait
        self._private: set[str] = set()
        """Nobody else knows an id that was made here, so it needs no lock."""
        self._held: set[str] = set()
        self._begun = False
        self._execute = self._note_and_execute
        self._take(lessons.locks)

    def _note_and_execute(self, statement: str, parameters: Any, /) -> Iterable[tuple[Any, ...]]:
        self._begun = True
        return self._connection.execute(statement, parameters)

    def lock(self, *names: str) -> None:
        missing = set(names) - self._held - self._private
        if missing := {each for each in missing if each.partition(SEPARATOR)[2] not in self._private}:
            self._lessons.locks |= missing
            if self._begun or self._held:
                raise Restart
            self._take(missing)

    def _take(self, names: set[str]) -> None:
        for name in sorted(names):  # One order for all, so that none waits in a circle.
            self._connection.lock(name, self._may_wait)
        self._held |= names

    def try_locks(self, names: list[str]) -> set[str]:
        self._held |= self._connection.try_locks(names) if names else set()
        return self._held.intersection(names)

    def exists(self, query: str, guess: bool | None, /, **parameters: Any) -> bool:
        if guess is None or not self._lessons.may_guess:
            return super().exists(query, guess, **parameters)
        self._begun = True
        self._connection.assume(statements.named(query), parameters, guess)
        return guess

    def close(self) -> None:
        super().close()
        self._connection.flush_on_commit |= self.will_flush
        self._connection.announce_on_commit |= any(change.concerns_workers for change in self.changes.values())
