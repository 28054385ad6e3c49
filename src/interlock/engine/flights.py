"""One run of an application's function: a dispatch, or a reconciler's check."""

import asyncio
import contextlib
import contextvars
import copy
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal

from ..core.contracts import Contract
from ..core.errors import NotSent, StoreError
from ..core.failures import Failure, describe
from ..core.records import Effect
from ..core.scrubbing import Scrubber
from ..core.values import Codec
from ..core.verdicts import CANCELLED, TIMED_OUT, Ending
from .context import off_the_loop, place
from .step_loop import busy_threads
from .supply import Supply, vault

if TYPE_CHECKING:
    from .attempt import Attempt
    from .scheduler import Pending

_UNWIND_SECONDS = 1.0
"""How long a cancelled `async def` gets to stop, before it counts as still running."""

_handover = threading.Lock()
"""Decides who records an outcome, the attempt or the worker. Never held while anything else is done."""


class Flight:
    def __init__(
        self,
        attempt: "Attempt",
        pending: "Pending",
        effect: Effect,
        body: Callable[[], Any],
        where: Literal["caller", "thread", "loop"],
        timeout: float,
        write_result: Codec | None = None,
    ) -> None:
        self.attempt = attempt
        self.pending = pending
        self.effect = effect
        self.where = where
        self.write_result = write_result
        """Set for a mutation, whose dispatch is flushed first and whose late result is kept."""
        self.deadline = attempt.host.now() + timeout
        self.questions: set[Pending] = set()
        """Open live questions. The deadline waits for them."""
        self.asked = 0
        self.steers: list[str] = []
        self.supply: Supply | None = None
        self.streamed: list[str] = []
        """What watchers were shown."""
        self.usage: dict[str, Any] = {}
        self.landed = self.forsaken = self.withheld = False
        self.result: Any = None
        self.error: BaseException | None = None
        self._body = body
        self._unshown = ""
        self._mark = attempt.mark
        self._time_left = timeout
        self._interrupted = False
        self._cancel: Callable[[], None] | None = None

    def launch(self) -> None:
        """Called without the attempt's lock. A call on its caller's thread has landed when this returns."""
        try:
            if self.write_result is not None:
                self.attempt.journal.store.flush(self._mark)
            self._check_wanted()
            if self.where == "loop":
                self._cancel = self.attempt.host.submit(self._run_async)
                if self._interrupted:
                    self._cancel()
            elif self.where == "thread":
                self.attempt.host.spawn(self._run, "check")
        except (NotSent, StoreError, RuntimeError) as error:
            self.withheld = True
            self._land(None, NotSent(str(error)))
        else:
            if self.where == "caller":
                contextvars.copy_context().run(self._run)

    def _check_wanted(self) -> None:
        if self.forsaken or self._interrupted:
            self.withheld = True
            raise NotSent("The call was withdrawn before it was sent.")

    def _run(self) -> None:
        place.set(self)
        with off_the_loop():
            try:
                if self.supply or vault.unread:
                    self._fetch_secrets()
                result = self._body()
            except BaseException as error:
                self._land(None, error)
            else:
                self._land(result, None)

    async def _run_async(self) -> None:
        place.set(self)
        threads: set[object] = set()
        busy_threads.set(threads)
        try:
            if self.supply:
                await asyncio.to_thread(self._fetch_secrets)
            elif vault.unread:
                self._fetch_secrets()
            self._check_wanted()  # The loop may have been busy for long.
            result = await self._body()
        except BaseException as error:
            while threads:
                await asyncio.sleep(0.01)
            self._land(None, error)
        else:
            self._land(result, None)

    def _fetch_secrets(self) -> None:
        vault.read_declared(self.attempt.worker.settings.secrets_dir)
        if self.supply:
            self.supply.fetch()
            self._check_wanted()  # Their source may have been slow.

    # All that comes out of the call goes through these.

    @property
    def scrubber(self) -> Scrubber:
        return self.supply.scrubber if self.supply else vault.scrubber

    def conceal(self, value: str) -> None:
        self.supply = self.supply or Supply(Contract(self.effect.name, self.effect.kind), {}, None)
        self.supply.conceal(value)

    def emit(self, text: str) -> None:
        if scrubber := self.scrubber:
            text, self._unshown = scrubber.split(self._unshown + text)
        self._show(text)

    @property
    def has_emitted(self) -> bool:
        return bool(self.streamed or self._unshown)

    def _show(self, text: str) -> None:
        if text:
            self.streamed.append(text)
            self.attempt.worker.stream(self.effect, text)

    def stored(self, codec: Codec, result: Any) -> tuple[bytes, Any]:
        """A result's stored form, and the value as every replay will see it."""
        body, value = codec.round_trip(result, self.attempt.limits)
        if (scrubber := self.scrubber) and (clean := scrubber.json(body, codec)) is not body:
            return clean, codec.decode(clean)
        return body, value

    def failure(self, error: BaseException) -> Failure:
        return describe(error, partial="".join(self.streamed), scrubber=self.scrubber)

    def may_show(self, error: BaseException) -> bool:
        """Whether the program may be handed the exception itself, as the cause of the recorded one."""
        scrubber = self.scrubber
        return not self.supply and (not scrubber or describe(error, scrubber=scrubber) == describe(error))

    def _land(self, result: Any, error: BaseException | None) -> None:
        if self._unshown and error is None:  # After an error, it may be a secret that broke off.
            with contextlib.suppress(Exception):  # A watcher's failure must not lose the outcome.
                self._show(self.scrubber.text(self._unshown))
        self.result, self.error = result, error
        with _handover:
            self.landed, late = True, self.forsaken
        if late:
            self.attempt.worker.landed_late(self)
        else:
            self.attempt.scheduler.wake_from_outside(self.pending)

    def hear_late(self, outcome: Callable[[], Any]) -> None:
        """For a reply that comes after the call was given up. It is evidence, like any late outcome."""
        late = copy.copy(self)
        try:
            late.result, late.error = outcome(), None
        except Exception as error:
            late.error = error
        self.attempt.worker.landed_late(late)

    def await_landing(self) -> Generator[float | None, None, Ending | None]:
        """Waits for the call to end, or for its deadline. Returns why it was cut short, if it was."""
        cut_short = None
        while not self.landed:
            now = self.attempt.host.now()
            overdue = now >= self.deadline and not self.questions
            if overdue and (cut_short or self.where != "loop"):
                return cut_short or TIMED_OUT
            # A write outlives its cancelled task, because a known outcome is better than an unknown one.
            if not cut_short and (overdue or (self.pending.abandoned and self.write_result is None)):
                cut_short = TIMED_OUT if overdue else CANCELLED
                self.deadline = now + _UNWIND_SECONDS
                self.interrupt()
            yield None if self.questions else self.deadline
        return cut_short

    def suspend_deadline(self, question: "Pending") -> None:
        if not self.questions:
            self._time_left = self.deadline - self.attempt.host.now()
        self.questions.add(question)

    def resume_deadline(self, question: "Pending") -> None:
        self.questions.discard(question)
        if not self.questions:
            self.deadline = self.attempt.host.now() + self._time_left
            self.attempt.scheduler.wake_from_outside(self.pending)

    def interrupt(self) -> None:
        """Cancels an `async def`. A `def` cannot be interrupted."""
        if not self._interrupted:
            self._interrupted = True
            if self._cancel:
                self._cancel()

    def forsake(self) -> None:
        """The attempt stops waiting. Whatever comes of the call is now evidence, which the worker keeps."""
        self.attempt.worker.adopt_stray(self)
        with _handover:
            self.forsaken, landed = True, self.landed
        if landed:
            self.attempt.worker.landed_late(self)
