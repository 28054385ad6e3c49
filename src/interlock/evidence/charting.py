"""Folds an execution's events into its timeline. From a cursor, it reads little more than the events since."""

from typing import Annotated, Any, NamedTuple, get_args

from msgspec import Meta

from ..core.paging import cursor_at, place_of
from ..core.records import Command, Event, Execution, Wait
from ..core.retention import ERASED
from ..core.transitions import TERMINAL
from ..core.values import load
from ..journal.reader import Reader, listed
from .charts import (
    NoteType,
    Timeline,
    TimelineAttempt,
    TimelineChild,
    TimelineCommand,
    TimelineDispatch,
    TimelineEffect,
    TimelineFinding,
    TimelineNote,
    TimelineProcess,
    TimelineStop,
    TimelineWait,
)

Place = Annotated[int, Meta(gt=-(2**31), lt=2**31)]
_Row = tuple[Any, ...]
"""An event's seq, at, type, subject_id, data and attempt_id. There may be too many to make a record of each."""

_EXCERPT_BYTES = 120
_NOTES = get_args(NoteType)
_ENDINGS: dict[str, Any] = {f"effect_{state}": state for state in ("succeeded", "failed", "unknown")}


class _Cursor(NamedTuple):
    seq: Place = 0
    at: float = 0.0
    """The time of that event, which tells it from another that took its number after a restore."""
    attempt_seq: Place = 0
    pause_seq: Place = 0
    """Where the attempt and the pause began that had not ended."""
    children_version: int = -1


def chart_of(reader: Reader, execution: Execution, cursor: str | None, limit: int, *, excerpts: bool) -> Timeline:
    since = place_of(cursor, _Cursor) if cursor else _Cursor()
    if not (last := reader.lookup(Event, execution.id, since.seq)) or last.at != since.at:
        since = _Cursor()
    rows = reader.rows("timeline_events", execution=execution.id, seq=since.seq, limit=limit)
    course = _Course(reader, execution.id, since)
    of_effects: list[_Row] = []
    of_processes: list[_Row] = []
    for row in rows:
        if row[2].startswith("effect_") or row[2] == "late_outcome":
            of_effects.append(row)
        elif row[2].startswith("process_"):
            of_processes.append(row)
        else:
            course.take(*row)
    excerpt = _EXCERPT_BYTES * excerpts
    effects = _inherited(reader, execution, excerpt) if not since.seq else []
    effects += _effects(reader, execution.id, of_effects, since.seq, excerpt)
    seq, at = rows[-1][:2] if rows else since[:2]
    children_version = reader.value("timeline_children_version", execution=execution.id)
    return Timeline(
        execution_id=execution.id,
        now=reader.now,
        cursor=cursor_at(seq, at, *course.unended(), children_version),
        whole=not since.seq,
        more=seq < execution.head_seq,
        attempts=course.attempts,
        effects=effects,
        waits=course.waits(),
        commands=course.commands(),
        processes=_processes(reader, execution.id, of_processes, since.seq),
        stops=course.stops,
        notes=course.notes,
        children=None if children_version == since.children_version else _children(reader, execution.id),
    )


class _Course:
    """All but the effects."""

    def __init__(self, reader: Reader, execution_id: str, since: _Cursor) -> None:
        self._reader, self._id = reader, execution_id
        self.attempts: list[TimelineAttempt] = []
        self.stops: list[TimelineStop] = []
        self.notes: list[TimelineNote] = []
        self._attempt: TimelineAttempt | None = None
        self._pause: TimelineStop | None = None
        self._wait_ids: set[str] = set()
        self._concluded: dict[str, float | None] = {}
        for seq in (since.pause_seq, since.attempt_seq):
            if event := reader.lookup(Event, execution_id, seq):
                self.take(event.seq, event.at, event.type, event.subject_id, event.data, event.attempt_id)

    def unended(self) -> tuple[int, int]:
        return self._attempt.seq if self._attempt else 0, self._pause.seq if self._pause else 0

    def take(self, seq: int, at: float, type: Any, subject_id: Any, body: Any, attempt_id: Any) -> None:
        data = load(body)
        match type:
            case "attempt_started":
                where = data["worker"], data.get("host")
                self._attempt = TimelineAttempt(
                    attempt_id, seq, data["generation"], data["cause"], *where, bool(data["inspecting"]), at
                )
                self.attempts.append(self._attempt)
            case "system_interrupted" if attempt := self._attempt:
                attempt.interruption, attempt.interrupted_seq, attempt.interrupted_at = data["reason"], seq, at
                # Its own worker records a shutdown. Otherwise it ended, for all we know, with its last event.
                heard = self._reader.value("timeline_last_heard", execution=self._id, seq=seq + 1, attempt=attempt.id)
                self._end_attempt(heard, "interrupted")
            case "inspection_ended":
                self._end_attempt(at, "checked")
            case "status_changed":
                self._move(TimelineStop(seq, data["status"], data["reason"], at))
            case "wait_opened" | "wait_settled":
                self._wait_ids.add(subject_id)
            case "command_accepted" | "command_applied" | "command_rejected":
                self._concluded[data["command"]] = None if type == "command_accepted" else at
            case _ if type in _NOTES:
                self.notes.append(TimelineNote(seq, type, at))

    def _move(self, to: TimelineStop) -> None:
        if self._pause:
            self._pause.until = to.at
        self._pause = to if to.status == "paused" else None
        if self._pause or to.status in TERMINAL:
            self.stops.append(to)
        if self._attempt and not self._attempt.inspecting and to.status not in ("running", "cancelling"):
            self._end_attempt(to.at, to.status)

    def _end_attempt(self, at: float, ending: Any) -> None:
        if self._attempt:
            self._attempt.ended_at, self._attempt.ending, self._attempt = at, ending, None

    def waits(self) -> list[TimelineWait]:
        return [
            TimelineWait(
                each.id,
                each.opened_seq,
                each.kind,
                each.state,
                each.effect_id,
                each.target if each.kind == "child" else None,
                each.opened_at,
                None if each.kind == "reconciliation" else each.due_at,
                each.settled_at,
                each.settled_by,
            )
            for each in self._reader.all(Wait, "timeline_waits", ids=listed(self._wait_ids))
        ]

    def commands(self) -> list[TimelineCommand]:
        return [
            TimelineCommand(
                each.id,
                each.accepted_seq,
                each.kind,
                each.state,
                each.code,
                each.principal,
                each.source,
                each.made_id,
                each.accepted_at,
                self._concluded[each.id],
            )
            for each in self._reader.all(Command, "timeline_commands", execution=self._id, ids=listed(self._concluded))
        ]


def _effects(reader: Reader, execution_id: str, rows: list[_Row], since: int, excerpt: int) -> list[TimelineEffect]:
    if since or not rows:
        found = reader.rows("timeline_effects", ids=listed({row[3] for row in rows}), excerpt=excerpt)
    else:  # The same effects, without a look-up for each.
        found = reader.rows("timeline_effects_upto", execution=execution_id, seq=rows[-1][0], excerpt=excerpt)
    effects = {row[0]: _effect(reader, *row) for row in sorted(found, key=lambda row: row[1])}
    if begun := [each for each in effects.values() if each.seq <= since]:
        span = {"execution": execution_id, "first": begun[0].seq, "last": since}
        rows = reader.rows("timeline_events_about", **span, ids=listed(each.id for each in begun)) + rows
    for seq, at, type, effect_id, body, _ in rows:
        effect = effects[effect_id]
        if seq == effect.seq:
            effect.at = at
        if type == "effect_dispatched":
            effect.dispatches.append(TimelineDispatch(at, "dispatched"))
        elif type in _ENDINGS and effect.dispatches and (dispatch := effect.dispatches[-1]).ended_at is None:
            dispatch.state, dispatch.ended_at = _ENDINGS[type], at
            dispatch.reason = None if type == "effect_succeeded" else load(body)["reason"]
        elif type == "effect_edited":
            effect.edited = True
        elif type in ("effect_checked", "effect_resolved"):
            data = load(body)
            finding = TimelineFinding(at, type.removeprefix("effect_"), data["verdict"], data.get("principal"))
            effect.findings.append(finding)
        elif type == "late_outcome" and (state := load(body)["state"]) != "dead":
            effect.findings.append(TimelineFinding(at, "late", state, None))
    return list(effects.values())


def _processes(reader: Reader, execution_id: str, rows: list[_Row], since: int) -> list[TimelineProcess]:
    """From events alone, since one that never started has no record."""
    if begun := {row[3] for row in rows} - {row[3] for row in rows if row[2] == "process_started"}:
        span = {"execution": execution_id, "first": 1, "last": since}
        rows = reader.rows("timeline_events_about", **span, ids=listed(begun)) + rows
    found: dict[str, TimelineProcess] = {}
    for seq, at, type, process_id, body, _ in rows:
        data = load(body)
        if type == "process_started":
            found[process_id] = TimelineProcess(process_id, seq, data["kind"], data["cause_id"], at)
        elif type == "process_stopping":
            found[process_id].stopping_at = at
        elif type == "process_exited":
            process = found[process_id]
            process.ended_at, process.reason, process.exit_code = at, data["reason"], data.get("exit_code")
    return list(found.values())


def _inherited(reader: Reader, execution: Execution, excerpt: int) -> list[TimelineEffect]:
    rows = reader.rows("timeline_effects_inherited", execution=execution.id, excerpt=excerpt)
    return [_effect(reader, effect_id, turn, *rest) for effect_id, _, *rest, turn in rows]


def _effect(reader: Reader, *row: Any) -> TimelineEffect:
    *facts, reason, abandoned, arguments, execution_id, child_seq = row
    effect = TimelineEffect(*facts)
    effect.reason, effect.abandoned = reason, bool(abandoned)
    if arguments and arguments not in (ERASED, b"{}"):
        effect.excerpt = arguments.decode(errors="ignore")  # The cut may fall within a character.
    if child_seq and effect.kind != "helper":
        effect.child_id = load(reader.kept_content(execution_id, child_seq) or b"null")
    return effect


def _children(reader: Reader, execution_id: str) -> list[TimelineChild]:
    return [
        TimelineChild(child_id, program, status, reason, created_at, status_at if status in TERMINAL else None)
        for child_id, program, status, reason, created_at, status_at in reader.rows(
            "timeline_children", execution=execution_id
        )
    ]
