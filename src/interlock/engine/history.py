"""What an attempt knows of its execution's records."""

from ..core.records import Command, Effect, Execution, Inheritance, Wait
from ..governance.lineage import Actor, CallerKind
from ..journal.reader import Reader

BUDGET_POSITION = "budget"


def clock_start(reader: Reader, execution: Execution) -> float:
    """When the code first began. A fork replays its origin's records, so its loop must tell the origin's time."""
    while execution.origin_id and reader.all(Inheritance, "inheritances_of_execution", execution=execution.id):
        execution = reader.get(Execution, execution.origin_id)
    return execution.created_at


class History:
    def __init__(self, execution_id: str, input_body: bytes) -> None:
        self._id = execution_id
        self.effects: dict[str, Effect] = {}
        self.waits: dict[str, Wait] = {}
        """The latest wait at each position."""
        self.contracts: set[str] = set()
        """Those known to be stored."""
        self.has_steers = False
        self.accepted: set[str] = set()
        """The commands that had not been applied at the last look."""
        self.actors: dict[CallerKind, tuple[Actor, ...]] = {}
        self.tainted = False
        """As last seen."""
        self.unreached: set[str] = set()
        self.input = input_body
        self._inherited: dict[str, Inheritance] = {}
        self._bodies: dict[int, bytes] = {}

    @classmethod
    def read(cls, reader: Reader, execution: Execution) -> "History":
        history = cls(execution.id, reader.content(execution.id, 1))
        history._load(reader, execution)
        return history

    def _load(self, reader: Reader, execution: Execution) -> None:
        if execution.origin_id:
            rows = reader.all(Inheritance, "inheritances_of_execution", execution=self._id)
            self._inherited = {row.subject_id: row for row in rows}
            self.remember(reader.all(Effect, "effects_inherited", execution=self._id))
            self.remember(reader.all(Wait, "waits_inherited", execution=self._id))
        if execution.generation > 1:
            self.remember(reader.all(Effect, "effects_of_execution", execution=self._id))
            self.remember(reader.all(Wait, "waits_of_execution", execution=self._id))
            self._bodies = dict(reader.rows("contents_of_outcomes", execution=self._id))
        self.look_for_commands(reader)
        self.unreached = {position for position, wait in self.waits.items() if not wait.attempt_id}
        self.unreached = (self.unreached | self.effects.keys()) - {BUDGET_POSITION}

    def remember(self, records: "list[Effect] | list[Wait] | list[Effect | Wait]") -> None:
        for record in records:
            if isinstance(record, Effect):
                if earlier := self.effects.get(record.position):  # A prune takes a contract that has lost its last use.
                    self.contracts.discard(earlier.contract_id)
                self.effects[record.position] = record
                self.contracts.add(record.contract_id)
            elif (known := self.waits.get(record.position)) is None or self._is_newer(record, known):
                self.waits[record.position] = record

    def _is_newer(self, wait: Wait, known: Wait) -> bool:
        return wait.execution_id != known.execution_id or wait.opened_seq >= known.opened_seq

    def catch_up(self, reader: Reader, since: int) -> None:
        """Takes in what others wrote after the event `since`."""
        for (subject_id,) in reader.rows("event_subjects_after", execution=self._id, seq=since):
            self.remember(reader.all(Effect, "effect_by_id", id=subject_id))
            if wait := reader.lookup(Wait, subject_id):
                self.remember([wait])
        self.look_for_commands(reader)

    def look_for_commands(self, reader: Reader) -> None:
        commands = reader.all(Command, "commands_accepted", execution=self._id)
        self.accepted = {command.id for command in commands}
        self.has_steers = any(command.kind == "steer" for command in commands)

    def forget(self, effect: Effect) -> None:
        """A delivered result is not needed again, so a long attempt does not grow."""
        self.effects.pop(effect.position, None)
        self.waits.pop(effect.position, None)

    def take_body(self, effect: Effect) -> bytes | None:
        return self._bodies.pop(effect.report_seq or 0, None) if effect.execution_id == self._id else None

    def turn_of(self, record: Effect | Wait) -> int:
        if inherited := self._inherited.get(record.id):
            return inherited.turn
        return (record.outcome_seq if isinstance(record, Effect) else record.settled_seq) or 0

    def abandoned(self, effect: Effect) -> bool:
        return (self._inherited.get(effect.id) or effect).abandoned

    def describe(self, reader: Reader, position: str) -> str:
        """What is recorded at a position, for the message about a mismatch."""
        if effect := self.effects.get(position):
            return f"{effect.name} {reader.content(effect.execution_id, effect.planned_seq).decode()}"
        wait = self.waits[position]
        return f"{wait.kind} {reader.content(wait.execution_id, wait.opened_seq).decode()}".removesuffix(" null")

    def first_unreached(self) -> str:
        def order(position: str) -> tuple[int, int]:
            record = self.effects.get(position) or self.waits[position]
            planned = record.planned_seq if isinstance(record, Effect) else record.opened_seq
            return min(self.turn_of(record), 0), planned

        return min(self.unreached, key=order)
