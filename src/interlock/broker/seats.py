"""One execution's share of its conversation's browser: its tabs, its credential and its recent writes."""

import asyncio
import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .errors import BadCredential, NoPage
from .messages import Credential, Dialog, Lease, Recollection, WriteId
from .tabs import Tab

if TYPE_CHECKING:
    from .contexts import Context

_MAX_WRITES = 256
_MAX_NOTES = 8


@dataclass
class Write:
    planned_seq: int
    outcome: Recollection = field(default_factory=lambda: Recollection("unknown"))
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Seat:
    def __init__(self, context: "Context", lease: Lease) -> None:
        self.context = context
        self.execution_id = lease.execution_id
        self.credential = Credential(context.home.key, lease.execution_id, lease.generation, secrets.token_hex(16))
        self.workers = {lease.worker_id}
        self.tabs: list[Tab] = []
        self.current: Tab | None = None
        self.ended = False
        self.acted_at = 0.0
        self.turn = asyncio.Lock()
        """Its calls take turns, in the order of their arrival."""
        self.writes: dict[tuple[str, int], Write] = {}
        self.remembers_after = lease.seq
        """Every write that was planned after this event, and has come here, is in `writes`."""
        self._notes: dict[str, None] = {}
        self._dropped_notes = 0

    def renew(self, lease: Lease) -> Credential:
        if lease.generation < self.credential.generation:
            raise _superseded()
        if lease.generation > self.credential.generation:
            key = self.context.home.key
            self.credential = Credential(key, self.execution_id, lease.generation, secrets.token_hex(16))
        self.workers.add(lease.worker_id)
        return self.credential

    def check(self, given: Credential) -> None:
        if given.generation < self.credential.generation:
            raise _superseded()
        same = secrets.compare_digest(given.secret.encode(), self.credential.secret.encode())
        if not same or given.generation != self.credential.generation:
            raise BadCredential("That page credential is refused: it was given to another caller.")

    @property
    def tab(self) -> Tab:
        if self.current is None:
            raise NoPage
        return self.current

    @property
    def dialog(self) -> Dialog | None:
        """Tabs may share a process, in which a dialog of any of them stops all."""
        return next((tab.dialog for tab in self.tabs if tab.dialog), None)

    def tab_named(self, tab_id: str) -> Tab:
        for tab in self.tabs:
            if tab.id == tab_id:
                return tab
        raise NoPage(f"This execution has no tab {tab_id[:20]!r}. browser_tabs lists its own.")

    def take_over(self, predecessor: "Seat") -> None:
        self.tabs, self.current, predecessor.tabs, predecessor.current = predecessor.tabs, predecessor.current, [], None
        self._notes = predecessor._notes
        for tab in self.tabs:
            tab.seat = self

    def remove(self, tab: Tab) -> None:
        self.tabs.remove(tab)
        if self.current is tab:
            self.current = self.tabs[-1] if self.tabs else None
            if self.current:
                self.current.forget_snapshot(f"the tab {tab.id} closed")

    def remember(self, write: WriteId) -> Write:
        if len(self.writes) >= _MAX_WRITES:
            forgotten = self.writes.pop(next(iter(self.writes)))
            self.remembers_after = max(self.remembers_after, forgotten.planned_seq)
        self.writes[write.effect_id, write.dispatch] = record = Write(write.planned_seq)
        return record

    def note(self, news: str) -> None:
        """For the next result."""
        if len(self._notes) < _MAX_NOTES or news in self._notes:
            self._notes[news] = None
        else:
            self._dropped_notes += 1

    def withdraw_note(self, news: str) -> None:
        self._notes.pop(news, None)

    def take_notes(self) -> list[str]:
        more = [f"{self._dropped_notes} more notices are left out."] * bool(self._dropped_notes)
        notes, self._notes, self._dropped_notes = [*self._notes, *more], {}, 0
        return notes


def _superseded() -> BadCredential:
    return BadCredential("That page credential is refused: a later attempt of the execution has the page now.")
