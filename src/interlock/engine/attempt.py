"""One worker's stint on an execution: replay, go on, and stop."""

import contextvars
import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.errors import (
    Fenced,
    Incompatible,
    InterlockError,
    Parked,
    StoreError,
    StoreUnavailable,
    Unstorable,
)
from ..core.failures import Failure, checkpoint_of, describe, for_log, mark_recorded
from ..core.records import Execution, Status
from ..core.text import shorten
from ..core.values import dump, load
from ..governance import entitlements
from ..journal.change import Change, Transaction
from ..journal.reader import Reader
from ..journal.shared import Restart
from . import lifecycle, recovery
from .calls import Call
from .context import Scope
from .history import BUDGET_POSITION, History
from .revisions import Code
from .scheduler import Outcome, Scheduler
from .unawaited import Unawaited
from .workflow_loop import run_on_strand

if TYPE_CHECKING:
    from .worker import Worker

T = TypeVar("T")

_log = logging.getLogger("interlock")
_STORE_RETRY_SECONDS = 0.1


class Attempt:
    history: History
    code: Code

    def __init__(self, worker: "Worker", execution: Execution, input_body: bytes | None = None) -> None:
        """With `input_body`, the execution has just been created, so the journal holds nothing else about it."""
        assert execution.attempt_id is not None
        self.id = execution.attempt_id
        self.worker = worker
        self.host = worker.host
        self.journal = worker.journal
        self.signer = worker.journal.signer
        self.limits = worker.settings.limits
        self.execution = execution
        """The row as this attempt's last transaction left it."""
        self.rights = entitlements.Rights()
        """What its principal is entitled to. Each of the attempt's transactions begins by making this current."""
        self._committed_rights: entitlements.Rights | None = None
        self.scheduler = Scheduler(self, worker.host)
        self.unawaited = Unawaited()
        self.mark = 0
        self.unsent: tuple[str, int] | None = None
        """The effect and number of a dispatch that may be on record, and whose call has not begun."""
        self.inspecting = execution.status != "running"
        """The execution is paused or has ended. It is replayed only to reach its reconcilers."""
        self.replaying = True
        self.behind = False
        """Someone else has written to the execution."""
        self.draining = False
        self.evicted = False
        """The worker's grace period is over."""
        self.started_at = worker.host.now()
        self._taken_in: dict[str, Any] | None = None
        """The last event of others that is in memory, until a commit of ours stands on it. The store may lose it."""
        self._blank = None if input_body is None else History(execution.id, input_body)
        self._loaded = self._held_back = self._restarting = self._news = False
        self._halt: Incompatible | None = None
        self._end: tuple[Status, str | None, bytes] | None = None

    def run(self) -> None:
        """The attempt's first thread."""
        contextvars.Context().run(self._run_program)
        self.unawaited.close()
        self.scheduler.retire(self.scheduler.root)

    def _run_program(self) -> None:
        try:
            while (history := self._blank or self.read(self._history_at_head)) is None:
                with self.scheduler.lock:
                    self.commit(lambda _: None)
            with self.scheduler.lock:
                self.history, self._loaded = history, True
                self.replaying = bool(history.unreached)
            self.code = Code(self)
            program = self.code.program
            signature = program.signature
            try:
                arguments = signature.from_input(load(history.input))
            except InterlockError as error:
                raise Incompatible("mismatch", f"The recorded input no longer fits: {error}") from None
        except Exception as error:
            with self.scheduler.lock:
                self.halt(error) if isinstance(error, Incompatible) else self.drop(error)
            return
        try:
            result = run_on_strand(self.scheduler.root, Scope(self), lambda: signature.call(program.fn, arguments))
            self.unawaited.check()
            try:
                self._end = ("completed", None, signature.result.round_trip(result, self.limits)[0])
            except Unstorable as problem:
                raise Unstorable(f"The result of {signature.name}() cannot be stored: {problem}.") from None
        except Parked:
            pass
        except Incompatible as error:
            with self.scheduler.lock:
                self.halt(error)
        except BaseException as error:
            reason = error.code if isinstance(error, InterlockError) else "exception"
            self._end = ("failed", reason, dump(describe(error, checkpoint=checkpoint_of(error))))

    # The journal.

    def _history_at_head(self, reader: Reader) -> History | None:
        """None if others have written since the last commit. The fence would not notice the loss of their events."""
        known = self.execution
        head = {"id": known.id, "seq": known.head_seq, "mac": known.head_mac, "attempt": self.id}
        if known.generation > 1 and not reader.rows("execution_at_head", **head):
            return None
        return History.read(reader, known)

    def commit(self, work: Callable[[Change], T]) -> T:
        """Runs `work` in a transaction that first proves that this attempt still owns the execution.

        It may be rolled back and run again, so it must keep nothing in memory that a second run would not set right.
        """
        change: Change

        def fenced(tx: Transaction) -> T:
            nonlocal change
            change = self._own(tx)
            self.rights = entitlements.derive(tx, change.execution, self._committed_rights)
            if self.rights.disabled and not (self._end or self.inspecting):
                why = entitlements.why_disabled(change.execution.principal, self.rights.tenant)
                self.halt(Incompatible("principal_disabled", why))
            return work(change)

        grouped = len(self.worker.attempts) > 1 and not self.behind
        result = self._patiently(lambda: self.journal.write(fenced, "worker", notify=False, grouped=grouped))
        self.execution, self.mark = change.execution, change.tx.mark
        self._committed_rights, self._taken_in = self.rights, None
        if self._loaded:
            self.history.remember(change.written)
            if self.history.has_steers:
                self.read(self.history.look_for_commands)
        return result

    def commit_from_call(self, work: Callable[[Change], T]) -> T:
        """`commit` for the function of a running effect, which does not hold the attempt's lock."""
        with self.scheduler.lock:
            if self.scheduler.closed:
                raise Fenced
            try:
                return self.commit(work)
            finally:
                self.behind = True  # The scheduler then acts on any news, or on the fence, that this commit met.

    def _own(self, tx: Transaction) -> Change:
        known = self.execution
        tx.lock(known.conversation_id)
        if self._taken_in and not tx.rows("event_stands", id=known.id, **self._taken_in):
            raise Fenced
        head = {"id": known.id, "seq": known.head_seq, "mac": known.head_mac, "attempt": self.id}
        if tx.exists("execution_at_head", None if self.behind else True, **head):
            change = tx.change(known.id, known)
        elif tx.follows_others:
            raise Restart  # It would remember their writes, which are not committed yet.
        else:
            row = tx.lookup(Execution, known.id)
            # A different `attempt_seq` means a commit of ours that was lost, or one that we could not confirm.
            if row is None or row.attempt_id != self.id or row.attempt_seq != known.head_seq:
                raise Fenced
            change = tx.change(known.id, row)
            self._taken_in = {"seq": row.head_seq, "mac": row.head_mac}
            if self._loaded:
                self.history.catch_up(tx, known.head_seq)
            if row.code != known.code and not self.inspecting:
                self.restart()
            self._news = True
            self.scheduler.wake_all()
        change.attempt_id = self.id
        return change

    def read(self, work: Callable[[Reader], T]) -> T:
        return self._patiently(lambda: self.journal.read(work))

    def _patiently(self, work: Callable[[], T]) -> T:
        """Waits out a store that is down, so that an outcome in memory is not lost."""
        while True:
            try:
                return work()
            except StoreUnavailable as error:
                if self.evicted:
                    raise
                self.worker.report_outage(error)
                self.behind = True  # A commit may have gone through, so the next try must look, and not guess.
                self.host.signal().wait(_STORE_RETRY_SECONDS)

    # For the effect and wait paths.

    @property
    def live(self) -> bool:
        return not (self.replaying or self.inspecting)

    @property
    def unreached(self) -> bool:
        return not self._loaded or bool(self.history.unreached)

    def holds_back(self, execution: Execution | None = None) -> bool:
        """Whether nothing new may start, because the attempt is about to stop."""
        budget = self.history.waits.get(BUDGET_POSITION)
        if budget and budget.state == "open":
            return True
        stopping = self.draining or self.scheduler.frozen or self._end is not None
        if held := stopping or (execution or self.execution).pending in ("pause", "stepped", "cancel"):
            self._held_back = True
        return held

    def reach(self, position: str, name: str, digest: str, content: bytes, call: Call | None = None) -> bool:
        """Compares what the program does at a position with what is recorded there."""
        history = self.history
        if position not in history.unreached:
            return True
        effect = history.effects.get(position)
        same = digest == (effect.asked_fingerprint or effect.fingerprint if effect else history.waits[position].digest)
        if same or (call and effect and self.code.migrates(call, effect)):
            history.unreached.remove(position)
            return True
        recorded = self.read(lambda reader: history.describe(reader, position))
        now = f"{name} {content.decode()}".removesuffix(" null")
        self._mismatch(
            f"At position {position} the journal has\n  {_cut(recorded)}\nbut the code now calls\n  {_cut(now)}"
        )
        return False

    def _mismatch(self, difference: str) -> None:
        self.halt(Incompatible("mismatch", difference))

    def failed(self, turn: int, at: float, error: BaseException) -> Outcome:
        """The outcome for a recorded failure. A retry starts just before it."""
        mark_recorded(error, turn - 1)
        return Outcome(turn, at, error=error)

    def halt(self, problem: Incompatible) -> None:
        self._halt = self._halt or problem
        self.scheduler.frozen = True

    def restart(self) -> None:
        """Gives up the attempt's threads. The next attempt replays on new ones."""
        self._restarting = self.scheduler.frozen = True

    # For the scheduler.

    @property
    def may_linger(self) -> bool:
        return not (self.scheduler.frozen or self.inspecting or self.draining or self._end or self.execution.pending)

    def catch_up(self) -> None:
        if self.behind and self._loaded:
            self.commit(self._caught_up)

    def _caught_up(self, _: Change) -> None:
        self.behind = False  # Inside the transaction, so that no later news is wiped out.

    def obey(self) -> bool:
        """Stops at once for a cancel or an eviction. True if it did."""
        if self.execution.pending != "cancel" and not self.evicted:
            return False
        flights = sorted(self.scheduler.flights, key=lambda flight: (flight.effect.planned_seq, flight.deadline))
        streamed = {flight.effect.id: "".join(flight.streamed) for flight in flights}
        self.commit(lambda change: recovery.interrupt(change, self.worker.settings, "shutdown", None, streamed))
        for flight in flights:
            flight.interrupt()
        self._close()
        return True

    def end_replay(self) -> None:
        history = self.history
        if history.unreached:
            position = history.first_unreached()
            recorded = self.read(lambda reader: history.describe(reader, position))
            instead = "never gets there"
            if self._end and self._end[0] == "failed":
                instead = f"raises {Failure(**load(self._end[2]))} first"
            self._mismatch(f"At position {position} the journal has\n  {_cut(recorded)}\nbut the code now {instead}.")
        else:
            self.replaying = False
            self.scheduler.wake_all()

    def park(self) -> None:
        """Nothing is running and nothing can go on. Ends the attempt, unless there is news."""
        if self.commit(self._conclude):
            self._close()

    def _conclude(self, change: Change) -> bool:
        pending = change.execution.pending
        if self._news or pending == "cancel":
            self._news = False
            return False
        if self._end and self._end[0] == "completed" and change.execution.kind == "agent" and self.history.has_steers:
            self._end, self._restarting = None, True  # A message came after its last look. The replay takes it.
        if self.inspecting:
            lifecycle.end_inspection(change, checks_before=-math.inf if self.draining else self.started_at)
        elif self._halt:
            lifecycle.pause(change, self._halt.code, str(self._halt))
        elif self._end:
            self.code.adopt(change)
            lifecycle.end(change, *self._end)
        elif pending in ("pause", "stepped"):
            lifecycle.pause(change, "step" if pending == "stepped" else "requested")
        elif self.draining and (self._held_back or self._restarting):
            recovery.interrupt(change, self.worker.settings, "shutdown", None)
        elif self._restarting:
            lifecycle.requeue(change)
        else:
            due = self.scheduler.next_due
            lifecycle.wait(change, None if due == math.inf else due)
        return True

    def drop(self, error: Exception) -> None:
        """Forgets everything. Whoever owns the execution next replays it from the journal."""
        if not isinstance(error, Fenced | StoreError) and not self._outdated():
            _log.error("An attempt at execution %s broke down.\n%s", self.execution.id, for_log(error))
        if not self.scheduler.closed:
            self._close()

    def _outdated(self) -> bool:
        """Whether the store may have lost what this attempt remembers, which explains any error in reading it."""
        try:
            row = self.read(lambda reader: reader.lookup(Execution, self.execution.id))
        except StoreError:
            return False
        known = self.execution
        return row is None or (row.attempt_id, row.attempt_seq) != (known.attempt_id, known.head_seq)

    def _close(self) -> None:
        self.scheduler.close()
        self.worker.attempt_ended(self)


def _cut(text: str) -> str:
    return shorten(text, 2000)
