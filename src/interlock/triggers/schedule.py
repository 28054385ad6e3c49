"""Starts at the times of a cron line."""

import functools
import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from ..core.errors import UsageError
from ..core.records import DEFAULT_TENANT, Caller
from ..core.triggers import TriggerState
from ..core.values import Limits, dump
from ..engine.admission import Input, Placement
from ..engine.programs import Program
from ..governance import log
from ..journal.change import Transaction
from ..journal.journal import Journal
from ..journal.reader import Reader
from .timing import Missed, Overlap, Step, Timing
from .trigger import Trigger, lock_of

Arguments = Mapping[str, Any] | str


class Schedule(Trigger):
    """Starts a workflow or an agent at the times of `cron` in `zone`, once however many workers there are.

    `arguments` is a dict by parameter name or an agent's prompt, or a function from the scheduled time to those.
    Of the times that no worker was there for, `missed` runs the `latest`, or `all`, or will `skip` them.
    While the last run has not ended, `overlap` will `skip` a time, `wait` for that run, or `allow` another.
    """

    kind = "schedule"

    def __init__(
        self,
        name: str,
        program: Program[..., Any],
        *,
        cron: str,
        zone: str = "UTC",
        arguments: Arguments | Callable[[datetime], Arguments] | None = None,
        missed: Missed = "latest",
        overlap: Overlap = "skip",
        conversation: str | None = None,
        principal: str | None = None,
        queue: str = "default",
        tenant: str = DEFAULT_TENANT,
    ) -> None:
        super().__init__(name, program, principal, queue, tenant)
        try:
            self.timing = msgspec.convert({"cron": cron, "zone": zone, "missed": missed, "overlap": overlap}, Timing)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"The schedule {name}: {error}. `missed` is latest, skip or all, and `overlap` is skip, wait or allow."
            ) from None
        self.timing.check(name, time.time())
        self.arguments = {} if arguments is None else arguments
        self.conversation = Placement(conversation=conversation).within(tenant).conversation
        if not callable(self.arguments):
            self._check_arguments(self.arguments)
        self.declare()

    def _check_arguments(self, given: Arguments) -> None:
        try:
            self.program.signature.bind(*(((), given) if isinstance(given, Mapping) else ((given,), {})))
        except UsageError as error:
            raise UsageError(f"The schedule {self.name} cannot start with its arguments. {error}") from None

    @property
    def terms(self) -> str:
        return dump(self.timing).decode()

    def next_at(self, earlier: TriggerState, now: float) -> float | None:
        """A time that was missed is still owed, unless the times themselves have changed."""
        before = timing_of(earlier) if earlier.next_at else None
        same = before and (before.cron, before.zone) == (self.timing.cron, self.timing.zone)
        return earlier.next_at if same else self.timing.after(now)

    def due(self, reader: Reader, state: TriggerState | None) -> Step | None:
        if not state or state.kind != self.kind or state.paused:
            return None
        timing, busy = timing_of(state), is_busy(reader, state)
        if state.next_at is not None and state.next_at <= reader.now:
            step = timing.step(state.next_at, reader.now, busy=busy)
            return None if step.next_at == state.next_at else step
        if state.requested_at is not None and (timing.overlap == "allow" or not busy):
            return Step(state.requested_at, 0, state.next_at)
        return None

    def fire(self, journal: Journal, step: Step, limits: Limits) -> None:
        """The application's function runs outside the transaction, which then looks again."""
        prepared, given = None, self.arguments
        if step.fires_for is not None:
            moment = datetime.fromtimestamp(step.fires_for, ZoneInfo(self.timing.zone))
            prepared = self.input_of(given(moment) if callable(given) else given, limits)
        journal.write(functools.partial(self._take, step.fires_for, prepared), self.kind, flush=True)

    def _take(self, fires_for: float | None, prepared: Input | None, tx: Transaction) -> None:
        """The start and the next time are one commit, so no two workers and no restart can fire one time twice."""
        tx.lock(lock_of(self.name), *filter(None, [self.conversation]))
        state = tx.lookup(TriggerState, self.tenant, self.name)
        if not state or (step := self.due(tx, state)) is None or step.fires_for != fires_for:
            return
        requested_at = None if prepared else state.requested_at  # Any start is the one that was asked for.
        state = tx.update(state, next_at=step.next_at, skipped=state.skipped + step.skipped, requested_at=requested_at)
        if step.skipped:
            log.record(
                tx, Caller(self.principal, self.kind, self.tenant), "times_skipped", self.name, times=step.skipped
            )
        if prepared:
            placement = Placement(conversation=self.conversation, queue=self.queue, when_busy="queue")
            self.start(tx, state, prepared, placement, self.principal)


def is_busy(reader: Reader, state: TriggerState) -> bool:
    return bool(reader.rows("run_is_unfinished", run=state.last_execution_id))


def timing_of(state: TriggerState) -> Timing:
    return msgspec.json.decode(state.terms, type=Timing)
