"""One who follows, and what all share in one look at the store."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ...core.errors import InterlockError
from ...core.problems import problem_of
from ...core.values import dump
from ...engine.flights import Flight
from ...governance.access import Access
from ...journal.reader import Reader
from .recent import Recent

T = TypeVar("T")


@dataclass(frozen=True)
class Notice:
    kind: str
    value: Any
    cursor: str | None = None

    @functools.cached_property
    def json(self) -> bytes:
        """Made once for all who get this notice."""
        return dump(self.value)


class Batch(NamedTuple):
    notices: list[Notice]
    advance: Callable[[], None]
    """Moves the follower past them. Not called if the look fails, so that the next one finds them again."""


@dataclass
class Look:
    reader: Reader
    recent: Recent
    replies: dict[str, list[Flight]]
    """The model calls that are writing, by conversation."""
    news_is_due: bool
    """Whether it is time to tell of conversations that were not named."""
    news_told: int = 0
    must_flush: bool = False
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """For what is the same for many followers."""
        if key not in self._shared:
            self._shared[key] = work()
        shared: T = self._shared[key]
        return shared


class Follower(ABC):
    """It holds one batch at most, and gets the next when that is taken. So a slow one costs no memory."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.waiting: list[Notice] = []
        self.ended = False
        """Nothing follows what is waiting."""
        self.behind = True
        """There may be more to tell, even if nothing changes."""
        self.expires_at = math.inf
        self.due_at = math.inf
        """When to tell what it has put off, on the monotonic clock."""
        self._checked_at = -1

    def next_batch(self, look: Look) -> Batch | None:
        if self._checked_at < look.recent.log_at or look.reader.now >= self.expires_at:
            self.expires_at = self.access.good_until(look.reader)
            self._check(look.reader)
            self._checked_at = look.recent.now
        return self._next_batch(look)

    def refusal(self, error: InterlockError) -> Batch:
        return Batch([Notice("problem", problem_of(error))], self.end)

    def end(self) -> None:
        self.ended = True

    @abstractmethod
    def _check(self, reader: Reader) -> None:
        """Raises unless the caller may still follow."""

    @abstractmethod
    def _next_batch(self, look: Look) -> Batch | None: ...
