"""`runtime.triggers` and `runtime.channels`: what starts work unasked, and what tells people of waits."""

from collections.abc import Callable
from typing import Literal, TypeVar, cast

from msgspec import Struct

from ..core.errors import CommandRejected, NotFound
from ..core.records import Execution, WaitKind
from ..core.text import shorten, suggestion
from ..core.triggers import ChannelState, Service, TriggerKind, TriggerState
from ..governance import log
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..triggers.schedule import is_busy, timing_of
from ..triggers.timing import Timing
from ..triggers.trigger import lock_of
from .parts import Parts

T = TypeVar("T")
S = TypeVar("S", TriggerState, ChannelState)


class TriggerView(Struct, frozen=True):
    name: str
    kind: TriggerKind
    program: str
    timing: Timing | None
    paused: Literal["requested", "restored"] | None
    next_at: float | None
    """If it is past, the schedule waits for its last run, or for a worker that has it."""
    fired: int
    skipped: int
    last_at: float | None
    last_execution_id: str | None
    """Only for a caller who sees that execution."""
    problem: str | None
    """The class of the error, or the code of the refusal, that kept it from its latest start. The log has more."""
    reply_problem: str | None
    """Of a chat: why a reply, which is still being tried, has not reached it."""


class ChannelView(Struct, frozen=True):
    name: str
    service: Service
    kinds: list[WaitKind]
    """Empty while it is switched off."""
    pending: int
    """The open waits that it has yet to tell of."""
    pending_since: float | None
    problem: str | None


class _Governed:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._access = parts.access
        self._tenant = parts.caller.tenant

    def _named(self, reader: Reader, record: type[S], name: str) -> S:
        known = {each.name: each for each in reader.all(record, f"{record.table}_of_tenant", tenant=self._tenant)}
        if name not in known:
            hint = suggestion(name, known) or f" `interlock {record.table}` lists them."
            raise NotFound(f"There is no {record.table[:-1]} {shorten(name, 70)!r}.{hint}")
        return known[name]


class Triggers(_Governed):
    """Listing needs `read`, and a change `governance`. A trigger is here once a worker has started with it."""

    def all(self) -> list[TriggerView]:
        def views(reader: Reader) -> list[TriggerView]:
            states = reader.all(TriggerState, "triggers_of_tenant", tenant=self._tenant)
            return [self._view(reader, each) for each in states]

        return self._parts.show("read", views)

    def pause(self, name: str) -> TriggerView:
        """It starts nothing more. Senders are told to deliver again later."""
        return self._change(
            name, "trigger_paused", lambda tx, it: it if it.paused else tx.update(it, paused="requested")
        )

    def resume(self, name: str) -> TriggerView:
        """A schedule goes on with its next time. Those that passed during the pause are not made up for."""

        def go_on(tx: Transaction, it: TriggerState) -> TriggerState:
            next_at = timing_of(it).after(tx.now) if it.kind == "schedule" else None
            return tx.update(it, paused=None, next_at=next_at, requested_at=None) if it.paused else it

        return self._change(name, "trigger_resumed", go_on)

    def run(self, name: str) -> TriggerView:
        """Has a worker start a schedule once, as soon as one can. Its usual times stay as they are."""

        def make_due(tx: Transaction, it: TriggerState) -> TriggerState:
            if it.kind != "schedule":
                raise CommandRejected("not_possible", f"{name} is no schedule. Only a delivery starts it.")
            if it.paused:
                raise CommandRejected("not_possible", f"{name} is paused. Resume it first.")
            if timing_of(it).overlap == "skip" and is_busy(tx, it):
                raise CommandRejected("not_possible", f"The last run of {name} has not ended. Finish or cancel it.")
            return it if it.requested_at else tx.update(it, requested_at=tx.now)

        return self._change(name, "trigger_made_due", make_due)

    def remove(self, name: str) -> None:
        """For one that is gone from the code. One that is not comes back when a worker starts, and is not paused."""

        def forget(tx: Transaction, it: TriggerState) -> None:
            tx.rows("remove_trigger", tenant=self._tenant, name=it.name)

        self._change(name, "trigger_removed", forget)

    def _change(
        self, name: str, happened: str, work: Callable[[Transaction, TriggerState], TriggerState | None]
    ) -> TriggerView:
        def change(tx: Transaction) -> TriggerView:
            tx.lock(lock_of(self._named(tx, TriggerState, name).name))
            if (new := work(tx, old := self._named(tx, TriggerState, name))) is not old:
                log.record(tx, self._access.caller, happened, name)
            return self._view(tx, new or old)

        return self._parts.govern(change)

    def _view(self, reader: Reader, it: TriggerState) -> TriggerView:
        last = reader.lookup(Execution, it.last_execution_id or "")
        return TriggerView(
            name=it.name,
            kind=it.kind,
            program=it.program,
            timing=timing_of(it) if it.kind == "schedule" else None,
            paused=it.paused,
            next_at=None if it.paused else it.next_at,
            fired=it.fired,
            skipped=it.skipped,
            last_at=it.last_at,
            last_execution_id=last.id if last and self._access.may(reader, "read", last.conversation_id) else None,
            problem=it.problem,
            reply_problem=reader.value("notice_latest_problem", tenant=it.tenant, channel=f"{it.kind}:{it.name}"),
        )


class Channels(_Governed):
    """Both need `governance`."""

    def all(self) -> list[ChannelView]:
        def views(reader: Reader) -> list[ChannelView]:
            backlogs = {
                name: (count, since) for name, count, since in reader.rows("notices_backlog", tenant=self._tenant)
            }
            return [
                ChannelView(
                    each.name,
                    each.service,
                    cast(list[WaitKind], each.kinds.split()),
                    *backlogs.get(each.name, (0, None)),
                    reader.value("notice_latest_problem", tenant=self._tenant, channel=each.name),
                )
                for each in reader.all(ChannelState, "channels_of_tenant", tenant=self._tenant)
            ]

        return self._parts.show("governance", views)

    def remove(self, name: str) -> None:
        """Drops its notices, and ends all links that it has sent. Take it out of the settings first."""

        def forget(tx: Transaction) -> None:
            where = {"tenant": self._tenant, "name": self._named(tx, ChannelState, name).name}
            tx.rows("remove_notices", **where)
            tx.rows("remove_channel", **where)
            log.record(tx, self._access.caller, "channel_removed", name)

        self._parts.govern(forget)
