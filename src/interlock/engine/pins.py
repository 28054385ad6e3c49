"""The programs that this process started executions with, where a name does not identify one."""

from typing import Any

from ..core.records import Execution
from ..core.transitions import TERMINAL
from ..journal.journal import Journal
from .programs import Program

_PRUNE_SECONDS = 1.0
_PRUNE_BATCH = 64
_UNBORN_SECONDS = 600.0
"""A pin is made before its transaction commits, and that may never happen."""


class Pins(dict[str, Program[..., Any]]):
    """By execution id."""

    def __init__(self) -> None:
        self._prune_at = 0.0
        self._to_check: list[str] = []
        self._missed_at: dict[str, float] = {}

    def prune_if_due(self, journal: Journal, now: float) -> None:
        """Forgets a few of the executions that ended while they waited, or on another worker."""
        if not self or now < self._prune_at:
            return
        self._prune_at = now + _PRUNE_SECONDS
        self._missed_at = {key: at for key, at in self._missed_at.items() if key in self}
        waiting = self._to_check or list(self)
        batch, self._to_check = waiting[:_PRUNE_BATCH], waiting[_PRUNE_BATCH:]
        for key, execution in journal.read(lambda db: [(each, db.lookup(Execution, each)) for each in batch]):
            missed_at = self._missed_at.pop(key, now)
            if execution is None and now - missed_at < _UNBORN_SECONDS and key in self:
                self._missed_at[key] = missed_at
            elif execution is None or execution.status in TERMINAL:
                self.pop(key, None)
