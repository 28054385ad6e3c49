"""Following one execution's events to its end."""

import math

from ...core.notices import ExecutionState, Resync
from ...core.records import Execution
from ...core.transitions import TERMINAL
from ...evidence import timeline
from ...evidence.snapshots import needs_person
from ...governance.access import Access
from ...journal.reader import Reader
from ..resting import Rest
from .follower import Batch, Follower, Look, Notice

_EVENTS_PER_BATCH = 250


class ExecutionFollower(Follower):
    """Its cursor is a sequence number, which holds in any process."""

    def __init__(self, access: Access, reader: Reader, execution_id: str, cursor: str | None) -> None:
        super().__init__(access)
        execution = access.find(reader, Execution, execution_id)
        self._id, self._conversation_id = execution.id, execution.conversation_id
        seq = str(execution.head_seq) if cursor == "now" else cursor or "0"
        self._seq = int(seq) if seq.isdecimal() and len(seq) < 20 else -1
        self._looked_at = -1
        self._state: ExecutionState | None = None
        self._rest = Rest()

    def _check(self, reader: Reader) -> None:
        self.access.find(reader, Execution, self._id)

    def _next_batch(self, look: Look) -> Batch | None:
        owes_state = self.due_at < math.inf and self._rest.is_over
        if not (self.behind or owes_state or look.recent.changed_at(self._conversation_id) > self._looked_at):
            return None
        reader = look.reader
        execution = look.once(("execution", self._id), lambda: reader.get(Execution, self._id))
        lost = not 0 <= self._seq <= execution.head_seq
        after = 0 if lost else self._seq
        events = look.once(("events", self._id, after), lambda: _events(reader, execution, after))
        notices = [Notice("resync", Resync(), "0")] * lost + events
        seq = events[-1].value.seq if events else after
        behind = len(events) == _EVENTS_PER_BATCH
        ended = not behind and execution.status in TERMINAL
        state, rest = self._state, self._rest
        if looks := ended or (not behind and rest.is_over):
            state, rest = look.once(("state", self._id), lambda: _state(reader, execution))
        if state != self._state:
            notices.append(Notice("end" if ended else "state", state, str(seq)))
        look.must_flush |= bool(notices)

        def advance() -> None:
            self._seq, self._state, self._looked_at = seq, state, look.recent.now
            self.behind, self.ended = behind, ended
            self._rest, self.due_at = rest, math.inf if looks or behind else rest.until

        return Batch(notices, advance)


def _events(reader: Reader, execution: Execution, after: int) -> list[Notice]:
    found = timeline.events(reader, execution, after, _EVENTS_PER_BATCH)
    return [Notice("event", event, str(event.seq)) for event in found]


def _state(reader: Reader, execution: Execution) -> tuple[ExecutionState, Rest]:
    """Whether it needs a person depends on its whole tree."""
    with (rest := Rest()).measured():
        waits_for_person = needs_person(reader, execution)
    return ExecutionState(execution.status, execution.reason, waits_for_person, execution.version), rest
