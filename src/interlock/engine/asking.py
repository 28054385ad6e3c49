"""Questions, signals and steers, as a program or a running step asks for them."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from ..core.errors import Unstorable, UsageError
from ..core.questions import Question, Request, build_request, decode_request
from ..core.records import Wait
from ..core.text import storable
from ..core.transitions import is_deaf_to
from ..core.values import Codec, codec_for, dump
from ..journal.change import Change
from .context import Scope, place, program_scope
from .controls import hand_over_signal, signal_target
from .flights import Flight
from .scheduler import Logic, Outcome, Pending, Steps
from .wait_changes import settle_wait, steers_of, take_steers
from .wait_path import Duration, Waiting, read_answer, seconds, wait_logic
from .workflow_loop import awaited


class Asking:
    """One question. In a program it is durable; inside a running step it is live."""

    _live: tuple[Flight, Pending] | None = None
    _why_withdrawn: str | None = None

    def __init__(
        self,
        prompt: str,
        options: Sequence[str] | None,
        multiple: bool,
        questions: Mapping[str, Question | str] | None,
        form: Any,
        timeout: Duration | None,
    ) -> None:
        self._codec = None if form is None else _codec(form)
        prompt = storable(prompt) if isinstance(prompt, str) else prompt
        self._request = build_request(prompt, options, multiple, questions, self._codec)
        self._timeout = seconds(timeout)

    @classmethod
    def of(cls, request: Request) -> "Asking":
        """A question that someone else has worded. Its answer is JSON data."""
        asking = cls("", None, False, None, None, None)
        asking._request = request
        return asking

    def block(self) -> Any:
        if not isinstance(flight := place.get(), Flight):
            scope, strand = program_scope("ask")
            return scope.attempt.scheduler.call(strand, self._logic(scope, scope.next_position()))
        if flight.where == "loop" and asyncio._get_running_loop():
            raise UsageError("ask() would block the event loop. In an async step, await interlock.aio.ask().")
        answered, outcomes = flight.attempt.host.signal(), list[Outcome]()

        def resolve(outcome: Outcome) -> None:
            outcomes.append(outcome)
            answered.set()

        self._ask_live(flight, resolve)
        while not outcomes:
            answered.wait()
        return outcomes[0].unwrap()

    async def wait(self) -> Any:
        if not isinstance(flight := place.get(), Flight):
            scope, strand = program_scope("ask")
            return await awaited(scope, strand, self._logic(scope, scope.next_position()))
        return await self.wait_in(flight)

    async def wait_in(self, flight: Flight) -> Any:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Outcome] = loop.create_future()

        def resolve(outcome: Outcome) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
                loop.call_soon_threadsafe(lambda: None if future.done() else future.set_result(outcome))

        self._live = flight, self._ask_live(flight, resolve)
        try:
            return (await future).unwrap()
        except asyncio.CancelledError as cancelled:
            self.withdraw(str(cancelled))
            raise

    def withdraw(self, why: str) -> None:
        """Closes a live question. Whoever was asked is shown the first reason given."""
        if self._live:
            flight, pending = self._live
            self._why_withdrawn = self._why_withdrawn or storable(flight.scrubber.text(why))
            flight.attempt.scheduler.abandon(pending)

    def _logic(self, here: Scope | Flight, position: str) -> Logic:
        attempt, body = here.attempt, dump(self._request)
        if isinstance(here, Flight) and (clean := here.scrubber.json(body)) is not body:
            self._request, body = decode_request(clean), clean
        try:
            attempt.limits.check_size(len(body))
        except Unstorable as error:
            raise type(error)(f"The question cannot be stored: {error}.") from None
        waiting = Waiting(
            position,
            "question",
            attempt.signer.digest("question", body),
            functools.partial(read_answer, attempt, self._codec, "The question"),
            replace(self._request, has_validators=bool(self._codec and self._codec.has_validators)),
            self._timeout,
            live=isinstance(here, Flight),
            why_given_up=lambda: self._why_withdrawn,
        )
        return wait_logic(attempt, waiting)

    def _ask_live(self, flight: Flight, resolve: Callable[[Outcome], None]) -> Pending:
        attempt = flight.attempt
        if flight.forsaken or flight.landed or attempt.inspecting:
            raise UsageError(f"{flight.effect.name}() is no longer awaited, so its question was not asked.")
        flight.asked += 1
        logic = self._logic(flight, f"{flight.effect.position}?{attempt.id}.{flight.effect.dispatches}.{flight.asked}")

        def off_the_clock(pending: Pending) -> Steps:
            flight.suspend_deadline(pending)
            try:
                return (yield from logic(pending))
            finally:
                flight.resume_deadline(pending)

        attempt.scheduler.start(pending := Pending(None, resolve), off_the_clock)
        attempt.worker.wake()
        return pending


def _codec(annotation: Any) -> Codec:
    try:
        return codec_for(annotation)
    except Unstorable as error:
        raise Unstorable(f"The answer's type does not work: {error}.") from None


def receiving(scope: Scope, name: str, annotation: Any, timeout: Duration | None) -> Logic:
    attempt, codec = scope.attempt, _codec(annotation)
    if is_deaf_to(attempt.execution, "signal"):
        raise UsageError("An agent takes no signals. Call receive() in a workflow, and start that with spawn().")
    waiting = Waiting(
        scope.next_position(),
        "signal",
        attempt.signer.digest("signal", name),
        functools.partial(read_answer, attempt, codec, f"The signal {name!r}"),
        Request(name, schema=codec.schema, has_validators=codec.has_validators),
        seconds(timeout),
        signal_target(attempt.signer, attempt.execution.id, name),
        opened=hand_over_signal,
    )
    return wait_logic(attempt, waiting)


def reading_steers(scope: Scope) -> Logic | None:
    """None where there are none. That leaves no record: a replay that finds none here reads none."""
    attempt, position = scope.attempt, scope.next_position()
    history = attempt.history
    been_here = history.unreached or (attempt.replaying and attempt.scheduler.has_outcomes_to_deliver())
    if position not in history.waits and (been_here or not history.has_steers):
        return None

    def take(change: Change, wait: Wait) -> None:
        take_steers(change, wait.id)
        settle_wait(change, wait, "answered")

    def texts(wait: Wait) -> list[str]:
        return attempt.read(lambda reader: steers_of(reader, wait.execution_id, wait.id))

    return wait_logic(attempt, Waiting(position, "steer", "steer", texts, opened=take, always_recorded=True))
