"""One transaction, and its change to each execution that it touches."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import astuple, replace

from ..core import transitions
from ..core.records import DEFAULT_TENANT, Content, Effect, Event, Execution, Record, Status, Wait
from ..core.values import dump
from . import statements
from .chain import ALLOWED_FIELDS, Signer
from .reader import R, Reader
from .store import Connection

_INSERT_EVENT, _INSERT_CONTENT = statements.insert(Event), statements.insert(Content)


class Transaction(Reader):
    def __init__(
        self, connection: Connection, now: float, source: str, signer: Signer, new_id: Callable[[], str]
    ) -> None:
        super().__init__(connection, now)
        self.source = source
        self.signer = signer
        self.new_id = new_id
        self.changes: dict[str, Change] = {}
        self.mark = 0
        """After the commit, what to pass to `flush`."""
        self.will_flush = False
        """A flush follows, which a store may then do with the commit."""
        self.follows_others = False
        """It shares its commit with earlier writes, so what it reads may yet be rolled back."""

    def lock(self, *names: str) -> None:
        """Keeps out other writers that name the same conversation or subject. Here they are all kept out."""

    def try_locks(self, names: list[str]) -> set[str]:
        """Like `lock`, for those that are free. What they guard is read afterwards, or else `for update`."""
        return set(names)

    def exists(self, query: str, guess: bool | None, /, **parameters: Any) -> bool:
        """Whether the query finds a row. A store may go on with the guess, and start again if it was wrong."""
        return bool(self.rows(query, **parameters))

    def insert(self, record: Record, *, if_absent: bool = False) -> None:
        self._execute(statements.insert(type(record), if_absent), astuple(record))

    def update(self, record: R, **fields: Any) -> R:
        self.write_fields(record, fields)
        return replace(record, **fields)

    def write_fields(self, record: Record, fields: dict[str, Any]) -> None:
        key = astuple(record)[: len(record.key)]
        self._execute(statements.update(type(record), tuple(fields)), (*fields.values(), *key))

    def change(self, execution_id: str, known: Execution | None = None) -> "Change":
        """The change to one execution. `known` saves reading it, where the caller knows it to be current."""
        if execution_id not in self.changes:
            execution = known or self.get(Execution, execution_id)
            self.lock(execution.conversation_id)
            self.changes[execution_id] = Change(self, execution)
        return self.changes[execution_id]

    def close(self) -> None:
        for change in self.changes.values():
            change.close()


class Change:
    """Appends to one execution's events and keeps its row in step with them."""

    def __init__(self, tx: Transaction, execution: Execution) -> None:
        self.tx = tx
        self.execution = execution
        """The row with this change's updates. Its head moves only when the transaction ends."""
        self.seq = execution.head_seq
        self.attempt_id: str | None = None
        """Set when the owner makes the change."""
        self.written: list[Effect | Wait] = []
        self.emitted: list[tuple[Any, ...]] = []
        """The fields of its events, without their `mac`."""
        self.detail: bytes | None = None
        """The content at `detail_seq`, if this change wrote it."""
        self._mac = execution.head_mac
        self._updates: dict[str, Any] = {}

    def emit(self, type: str, subject_id: str | None = None, body: bytes | None = None, **data: Any) -> int:
        """Appends an event and returns its sequence number. `body` is its content."""
        if not data.keys() <= ALLOWED_FIELDS:
            raise AssertionError(f"an event may not hold {data.keys() - ALLOWED_FIELDS}")
        tx, execution = self.tx, self.execution
        self.seq = seq = self.seq + 1
        fields = (
            execution.id,
            seq,
            tx.now,
            type,
            self.attempt_id,
            tx.source,
            subject_id,
            dump(data).decode(),
        )
        self._mac = tx.signer.link(self._mac, execution, fields)
        tx._execute(_INSERT_EVENT, (*fields, self._mac))
        self.emitted.append(fields)
        if body is not None:
            tx._execute(_INSERT_CONTENT, (execution.id, seq, body))
        return seq

    def update(self, **fields: Any) -> None:
        """Sets fields of the row. An owner learns of that only from an event, so emit one too."""
        self._updates.update(fields)
        self.execution = replace(self.execution, **fields)

    def control(self, **fields: Any) -> None:
        """An update that makes commands with an older `expected_version` stale."""
        self.update(version=self.execution.version + 1, **fields)

    def move(self, status: Status, reason: str | None = None, body: bytes | None = None, **fields: Any) -> None:
        old, now = self.execution, self.tx.now
        transitions.check_execution(old.status, status)
        seq = self.emit("status_changed", None, body, status=status, reason=reason)
        self.detail = body
        spent = max(0.0, now - old.status_at)
        if old.status == "running":
            fields.setdefault("used_active_seconds", old.used_active_seconds + spent)
        elif old.status == "waiting" and old.reason not in ("child", "budget"):
            fields["used_waiting_seconds"] = old.used_waiting_seconds + spent
        fields.setdefault("resume_seq", None)
        self.control(status=status, reason=reason, status_at=now, detail_seq=seq if body else None, **fields)

    @property
    def is_news(self) -> bool:
        """Whether it is more than a step of the owner's."""
        return bool(self._updates) and (self.attempt_id is None or "version" in self._updates)

    @property
    def concerns_workers(self) -> bool:
        """Whether it leaves something to claim, a word for the owner, or room in a queue or a quota."""
        row = self.execution
        if row.attempt_id:
            return self.is_news and self.attempt_id is None
        makes_room = row.queue != "default" or row.tenant != DEFAULT_TENANT
        return self.is_news and (row.wake_at is not None or row.resume_seq is not None or makes_room)

    def progress(self) -> None:
        """Moves the checkpoint to the latest event."""
        self.update(checkpoint=self.seq, recoveries=0)

    def put_effect(self, effect: Effect, **fields: Any) -> Effect:
        """Saves an effect's next state. One with no `planned_seq` is new, and `fields` must give it one."""
        transitions.check_effect(effect.state, fields.get("state", effect.state))
        fields["updated_at"] = self.tx.now
        self.written.append(saved := replace(effect, **fields))
        if effect.planned_seq:
            self.tx.write_fields(effect, fields)
        else:
            self.tx.insert(saved)
        return saved

    def put_wait(self, wait: Wait, **fields: Any) -> Wait:
        """Saves a wait: a new one if there are no `fields`."""
        if fields:
            wait = self.tx.update(wait, **fields)
        else:
            self.tx.insert(wait)
        self.written.append(wait)
        return wait

    def close(self) -> None:
        seq, execution = self.seq, self.execution
        if seq != execution.head_seq and self.attempt_id:
            self.update(head_seq=seq, head_mac=self._mac, attempt_seq=seq, updated_at=self.tx.now)
        elif seq != execution.head_seq:
            self.update(head_seq=seq, head_mac=self._mac)
        elif self.attempt_id and seq != execution.attempt_seq:
            self.update(attempt_seq=seq)
        if self._updates:
            self.tx.write_fields(execution, self._updates)
