"""Reads the database after every commit, with SQL of its own, and tells the checkers what is new."""

import json
from typing import NamedTuple

ENDED = ("completed", "failed", "cancelled")
_DETAILS = ("kind", "status", "state", "verdict", "cause", "reason")


class Row(NamedTuple):
    id: str
    status: str
    reason: str | None
    head: int
    parent_id: str | None
    origin_id: str | None
    worker_id: str | None
    wake_at: float | None


class Event(NamedTuple):
    execution_id: str
    seq: int
    at: float
    type: str
    attempt_id: str | None
    source: str
    subject_id: str | None
    data: dict


class Witness:
    def __init__(self, simulation):
        self.executions = {}
        self.events = []
        """In the order of their commits, less those that a power cut took."""
        self.misinformed = set()
        """Attempts that may remember a commit which the store has lost. Until they notice, their code runs on."""
        self._simulation = simulation
        self._disk = simulation.disk

    def _rows(self):
        columns = "id, status, reason, head_seq, parent_id, origin_id, worker_id, wake_at"
        return {row[0]: Row(*row) for row in self._disk.rows(f"select {columns} from executions order by rowid")}

    def committed(self):
        """True if the commit had events."""
        simulation, known = self._simulation, len(self.events)
        before, self.executions = self.executions, self._rows()
        changed = [(before.get(row.id), row) for row in self.executions.values() if row != before.get(row.id)]
        for old, row in changed:
            for *fields, data in self._disk.rows(
                "select execution_id, seq, at, type, attempt_id, source, subject_id, data from events "
                "where execution_id = ? and seq > ? order by seq",
                row.id,
                old.head if old else 0,
            ):
                self.events.append(event := Event(*fields, json.loads(data)))
                label = " ".join([event.type, *(str(event.data[key]) for key in _DETAILS if event.data.get(key))])
                more = [event.subject_id and event.subject_id[:6], event.data.get("name"), event.data.get("command")]
                simulation.note(label, " ".join([f"[{row.id[:6]}.{event.seq}]", *filter(None, more)]))
                simulation.safety.recorded(event)
        for old, row in changed:
            simulation.safety.moved(old, row)
            simulation.liveness.moved(row)
        return len(self.events) > known

    def reread(self):
        self.executions = rows = self._rows()
        kept = [each for each in self.events if each.execution_id in rows and each.seq <= rows[each.execution_id].head]
        shaken = {event.execution_id for event in self.events[len(kept) :]}
        self.misinformed |= {event.attempt_id for event in self.events if event.execution_id in shaken}
        self.events = kept

    def dispatch_of(self, call):
        for event in self.events:
            if (event.subject_id, event.type) == (call.effect_id, "effect_dispatched") and (
                event.data["dispatch"] == call.dispatch
            ):
                return event
        return None

    def dispatched_at(self, call):
        event = self.dispatch_of(call)
        return event.at if event else 0.0

    def origins(self, execution_id):
        """The execution, and those that it was forked or retried from."""
        line = [execution_id]
        while origin_id := self.executions[line[-1]].origin_id:
            line.append(origin_id)
        return line
