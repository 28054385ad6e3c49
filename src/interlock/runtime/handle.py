"""`Handle`: one execution, to read, wait for and command."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Annotated, Any, Generic, TypeVar, cast

from msgspec import Meta

from ..core.errors import CommandRejected, ExecutionFailed, StoreUnavailable, Unstorable, UsageError
from ..core.failures import decode_failure, rebuild
from ..core.paging import Listing, cut, place_of
from ..core.records import Effect, Execution
from ..core.transitions import COMMANDS, TERMINAL
from ..core.values import load
from ..engine.forks import fork_checkpoint
from ..engine.orders import Receipt
from ..engine.programs import Program, registry
from ..evidence import timeline
from ..evidence.charting import Place, chart_of
from ..evidence.charts import Timeline
from ..evidence.checkpoints import cut_at, retry_checkpoint
from ..evidence.effects import EffectView, effect_view, effects_page
from ..evidence.snapshots import Snapshot, needs_person, snapshot
from ..evidence.timeline import EventView
from ..journal.reader import Reader, listed
from .controlling import Controlling, Guards
from .ending import Ending
from .parts import Parts
from .withholding import shown_to

T = TypeVar("T")
R = TypeVar("R", covariant=True)

_Id = Annotated[str, Meta(pattern=r"^\w*$")]
_SECONDS_PER_POLL = 0.005


class Handle(Controlling, Generic[R]):
    def __init__(self, parts: Parts, execution_id: str, program: Program[..., Any] | None) -> None:
        self.id = execution_id
        self._parts = parts
        self._program = program

    def __repr__(self) -> str:
        return f"<Handle {self.id}>"

    def snapshot(self, *, brief: bool = False, effects: bool = True) -> Snapshot:
        """A brief one leaves out the input, the effects, the receipts and the budget."""
        return self._show(functools.partial(self._snapshot, brief=brief, effects=effects))

    def _snapshot(self, reader: Reader, execution: Execution, *, brief: bool = True, effects: bool = True) -> Snapshot:
        return shown_to(self._parts.access, reader, snapshot(reader, execution, brief=brief, effects=effects))

    def events(self, after: int = 0, *, limit: int | None = None, cursor: str | None = None) -> Listing[EventView]:
        """Those whose `seq` is above `after`. Without a `limit`, all of them."""

        def page(reader: Reader, execution: Execution) -> Listing[EventView]:
            found = timeline.events(reader, execution, _place(cursor, after), None if limit is None else limit + 1)
            return Listing(found) if limit is None else cut(found, limit, lambda event: [event.seq])

        return self._show(page)

    def effects(self, *, limit: int = 100, cursor: str | None = None) -> Listing[EffectView]:
        """Inherited ones first, then its own in the order of their plans."""
        return self._show(
            lambda reader, execution: self._views(reader, effects_page(reader, execution, _place(cursor), limit))
        )

    def _views(self, reader: Reader, page: Listing[Effect]) -> Listing[EffectView]:
        return Listing([shown_to(self._parts.access, reader, effect_view(reader, each)) for each in page], page.next)

    def timeline(self, *, cursor: str | None = None, limit: int = 50_000) -> Timeline:
        """Its attempts, effects, waits, commands and children in time, from at most `limit` events.

        With the `cursor` of an earlier one, only what is new or has changed since.
        """

        def chart(reader: Reader, execution: Execution) -> Timeline:
            return chart_of(reader, execution, cursor, limit, excerpts=self._parts.access.may(reader, "content"))

        return self._show(chart)

    def relatives(self, *, limit: int = 100, cursor: str | None = None) -> Listing[Snapshot]:
        """Brief snapshots of the other executions of its run, the oldest first: children, forks and retries."""

        def page(reader: Reader, execution: Execution) -> Listing[Snapshot]:
            at, last = place_of(cursor, tuple[float, _Id]) if cursor else (0.0, "")
            run = listed([execution.run_id])
            rows = reader.all(Execution, "executions_of_run_page", ids=run, at=at, id=last, limit=limit + 2)
            found = cut([each for each in rows if each.id != self.id], limit, lambda each: [each.created_at, each.id])
            return Listing([self._snapshot(reader, each) for each in found], found.next)

        return self._show(page)

    def wait(self, timeout: float | None = None) -> Snapshot:
        """A snapshot, once the execution has ended or needs a person."""
        return self._block(self._at_rest, timeout)

    def result(self, timeout: float | None = None) -> R:
        """The typed result. It waits through approvals, and raises `ExecutionFailed` if there is none."""
        with self._ending() as look:
            return self._outcome(*self._block(look, timeout, self.id))

    def __await__(self) -> Generator[Any, None, R]:
        with self._ending() as look:
            return self._outcome(*(yield from self._until(look).__await__()))

    def _block(self, look: Callable[[], T | None], timeout: float | None, about: str | None = None) -> T:
        found: list[Any] = [None]

        def done() -> bool:
            found[0] = look()
            return found[0] is not None

        self._parts.block_until(done, timeout, self._state, about)
        return cast(T, found[0])

    async def _until(self, look: Callable[[], T | None]) -> T:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        journal, poll_seconds = self._parts.journal, self._parts.host.poll_seconds

        def notify(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has just closed. That must not fail a commit.
                loop.call_soon_threadsafe(changed.set)

        with journal.following(self.id, notify):
            while True:
                with contextlib.suppress(StoreUnavailable):
                    if (found := look()) is not None:
                        return found
                # The polls of all awaited handles share this loop with the steps, so many poll less often.
                poll = loop.call_later(max(poll_seconds, _SECONDS_PER_POLL * len(journal.followers)), changed.set)
                await changed.wait()
                poll.cancel()
                changed.clear()

    @contextlib.contextmanager
    def _ending(self) -> Iterator[Callable[[], tuple[Execution, bytes] | None]]:
        ending, access = Ending(self._parts.journal, self.id), self._parts.access

        def look() -> tuple[Execution, bytes] | None:
            self._parts.check_worker()
            if not access.is_owner:
                self._read(lambda reader, _: access.require(reader, "content"))
            return ending.look()

        with self._parts.journal.following(self.id, ending.hear):
            yield look

    def _at_rest(self) -> Snapshot | None:
        """It looks twice, because only the second look is flushed, and a store that restarts may lose the first."""
        if not self._read(lambda reader, execution: execution.status in TERMINAL or needs_person(reader, execution)):
            return None
        state = self.snapshot()
        return state if state.ended or state.needs_person else None

    def _state(self) -> str:
        state = self._read(self._snapshot)
        return f"Execution {self.id} is {state.status}. {state.explanation or ''}".strip()

    def _outcome(self, execution: Execution, body: bytes) -> R:
        if execution.status == "cancelled":
            raise ExecutionFailed(f"Execution {self.id} was cancelled.")
        if execution.status == "failed":
            failure = decode_failure(body)
            cause = rebuild(failure)
            cause.add_note(failure.traceback)
            raise ExecutionFailed(f"Execution {self.id} failed: {failure}") from cause
        program = self._program or registry.get(execution.program)
        try:
            result: R = program.signature.result.decode(body) if program else load(body)
        except Unstorable:  # It finished on an earlier revision, which had another result type.
            result = load(body)
        return result

    def _read(self, view: Callable[[Reader, Execution], T]) -> T:
        self._parts.check_worker()
        return self._parts.journal.read(lambda reader: view(reader, self._row(reader)))

    def _show(self, view: Callable[[Reader, Execution], T]) -> T:
        return self._parts.journal.show(lambda reader: view(reader, self._row(reader)))

    def _row(self, reader: Reader) -> Execution:
        """Access is checked at each look, since it may have ended after the handle was made."""
        access = self._parts.access
        return reader.get(Execution, self.id) if access.is_owner else access.find(reader, Execution, self.id)

    def writes_at_risk(
        self,
        *,
        before: str | None = None,
        checkpoint: int | None = None,
        retry: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing[EffectView]:
        """The writes that a fork from there, or a `retry`, could repeat. Then those that must be settled first."""

        def writes(reader: Reader, execution: Execution) -> Listing[EffectView]:
            if not retry:
                effect_id = None if before is None else self._parts.access.find(reader, Effect, before).id
                point = fork_checkpoint(reader, execution, effect_id, checkpoint)
            elif before is not None or checkpoint is not None:
                raise UsageError("A retry starts just before the failure. Only a fork takes an effect or a checkpoint.")
            elif "retry" not in COMMANDS[execution.status]:
                raise CommandRejected("not_possible", f"Execution {self.id} is {execution.status}, so it has no retry.")
            else:
                point = retry_checkpoint(reader, execution)
            _, at_risk, unsettled = cut_at(reader, execution, point)
            start = max(0, _place(cursor))
            rest = [*at_risk, *unsettled][start:]
            most = len(rest) if limit is None else limit
            return self._views(reader, cut(rest, most, lambda _: [start + most]))

        return self._show(writes)

    def _command(self, kind: str, guards: Guards, /, **payload: Any) -> Receipt:
        return self._parts.command(kind, self.id, payload, **guards)


def _place(cursor: str | None, start: int = -(2**31)) -> int:
    return place_of(cursor, tuple[Place])[0] if cursor else start
