"""The bridge: how another framework's loop, run as program code, makes its calls effects.

Records have the positions that `agents.transcript` reads: `ROUND/model/0` for a model call, and `ROUND/INDEX/0` for
the calls in its reply. A call's position therefore does not depend on when the framework gets round to it.
"""

import asyncio
import contextvars
import functools
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from ..agents import attached, context, guards, imported
from ..agents.messages import Message, ToolCall
from ..agents.results import NOTES, from_approvers, result_of, without_notes
from ..agents.tools import MAX_SHOWN_ARGUMENTS, marker, wire_name
from ..agents.transcript import Turn, records_before
from ..core.contracts import Contract
from ..core.errors import Incompatible, InterlockError, InvalidArguments, UsageError
from ..core.failures import is_recorded
from ..core.records import EffectKind, Execution
from ..core.schemas import SchemaSignature
from ..core.text import storable
from ..core.values import canonical, dump
from ..engine.asking import reading_steers
from ..engine.authorization import taint_by_history
from ..engine.context import Scope, off_the_loop, place, program_scope
from ..engine.flights import Flight
from ..engine.operations import Operation
from ..engine.scheduler import Logic
from ..engine.wait_changes import steers_of
from ..engine.workflow_loop import WorkflowLoop, awaited
from ..journal.reader import Reader
from . import replies
from .exchanges import Noted, Outcome, Reply, Steer, ToolSpec
from .terms import arguments_of

if TYPE_CHECKING:
    from .program import Protected

T = TypeVar("T")
Body = Callable[[dict[str, Any]], Awaitable[Any]]

_RETOLD = "retold"
_ANY_ARGUMENTS = SchemaSignature("call", {})

_running: "contextvars.ContextVar[Bridge | None]" = contextvars.ContextVar("bridge", default=None)


def running_bridge() -> "Bridge | None":
    """That of the protected agent whose loop this code is part of. Inside a tool or a model call there is none."""
    return _running.get() if isinstance(place.get(), Scope) else None


def blocking(call: Coroutine[Any, Any, T]) -> T:
    """Makes a call of the bridge from `def` code, which blocks its thread until the outcome."""
    try:
        with off_the_loop():
            call.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    call.close()
    raise UsageError("A `def` cannot wait for a tool call that is still under way. Make that code `async def`.")


@dataclass
class _Slot:
    """A call that a reply makes."""

    round: int
    index: int
    call: ToolCall
    cut_off: bool
    outcomes: "dict[bytes, Outcome | asyncio.Future[Outcome] | None]" = field(default_factory=dict)
    """By the arguments with which the framework has made it."""


class Bridge:
    """One attempt's pass through one turn of a protected agent."""

    def __init__(self, program: "Protected[Any]") -> None:
        self.program = program
        self._scope, _ = program_scope(program.name)
        self._attempt = attempt = self._scope.attempt
        self._turn = attempt.read(lambda reader: Turn(reader, attempt.execution))
        self._rounds = 0
        self._counts = Counter[str]()
        self._slots: dict[str, list[_Slot]] = {}
        self._steers: list[Steer] = []
        self._given_up: dict[asyncio.Future[Outcome], str] = {}
        self._ends: dict[int, Scope] = {}
        _running.set(self)

    # The conversation.

    @functools.cached_property
    def earlier(self) -> list[Message]:
        """What a model is shown of the conversation before this turn's prompt. Each call has its result after it."""
        execution = self._turn.execution

        def read(reader: Reader) -> list[Message]:
            handed_in = [each for each in self._turn.using(reader).opening() if each.imported]
            found = _as_retold(reader, records_before(reader, execution) + handed_in)
            return attached.spelt_out(reader, execution.conversation_id, found)

        shown = context.shown(guards.judged(self._attempt.read(read)))
        in_words = attached.to_send(shown, execution.id, takes=lambda _: False, room=0)
        return [each for each in in_words if each.text or each.tool_calls or each.call]

    def native(self, message: Message) -> Any:
        """An earlier reply in the framework's own form, or None if it has none."""
        return (message.response or {}).get("native", {}).get(self.program.framework)

    def mistrust(self, history: list[dict[str, Any]]) -> None:
        """The result of an untrusted tool taints the conversation, also if it was handed in."""
        for call in imported.answered_calls(history):
            if call.name in self.program.terms and self.program.terms[call.name].contract.untrusted:
                taint_by_history(self._attempt, call.name)
                break

    def unprotected(self, name: str, why: str) -> None:
        self.program.report({name: why})

    async def finish(self) -> list[str]:
        """Sees all writes out, and takes the steers that came during the last reply."""
        await self._hear_of_given_up(None)
        last = self._rounds - 1
        logic = reading_steers(self._ends.setdefault(last, self._scope.nested(str(last), "steers")))
        return list(await self._await(logic)) if logic else []

    # Models.

    async def model(
        self,
        ask: Callable[[list[Steer]], Awaitable[Reply]],
        *,
        at: int = 0,
        label: str = "",
        aside: bool = False,
        connect: Callable[[], object] | None = None,
    ) -> Reply:
        """One model call. `ask` makes it, with all steers so far, and `at` is the length of the history that it sends.

        `label` is compared on replay. A call `aside`, such as a summary, takes no steers and is no part of the
        conversation. `connect` runs first unless the reply is on record, and may pause with `Incompatible`.
        """
        program = self.program
        if not aside:
            await self._hear_of_given_up(at)
        round, slot = ("aside", self._numbered(label)) if aside else (self._next_round(), "model")
        if connect:
            self._connect(round, slot, connect)
        told = [] if aside else list(self._steers)

        async def perform(**_: Any) -> dict[str, Any]:
            flight = place.get()
            assert isinstance(flight, Flight)
            return await replies.recorded(program.framework, ask([*told, *(Steer(it, at) for it in flight.steers)]))

        operation = self._query("model", "model", perform)
        operation.takes_steers = not aside
        try:
            stored = await self._await(operation.logic(self._at(round, slot), {"of": label} if label else {}, "agent"))
        except (Exception, asyncio.CancelledError):  # Its steers are spent, so the next call must carry them.
            self._keep_steers(round, slot, at)
            raise
        self._keep_steers(round, slot, at)
        reply = replies.reply_of(program.framework, stored)
        if isinstance(round, int):
            fresh: dict[str, list[_Slot]] = {}
            for index, call in enumerate(reply.calls):
                cut_off = reply.truncated and index == len(reply.calls) - 1
                fresh.setdefault(call.id, []).append(_Slot(round, index, call, cut_off))
            self._slots |= fresh  # A model may use an id again.
        return reply

    def _next_round(self) -> int:
        if self._rounds >= self.program.max_iterations:
            raise self.program.out_of_iterations()
        self._rounds += 1
        return self._rounds - 1

    def _connect(self, round: int | str, slot: str, connect: Callable[[], object]) -> None:
        effect = self._read(Turn.effect, round, slot)
        if not (self._attempt.inspecting or (effect and effect.outcome_seq)):
            try:
                connect()
            except Incompatible as problem:
                self.halt(problem)
                raise

    def halt(self, problem: Incompatible) -> None:
        """Pauses the execution for a person, whatever the framework makes of an exception."""
        with self._attempt.scheduler.lock:
            self._attempt.halt(problem)

    def _keep_steers(self, round: int | str, slot: str, at: int) -> None:
        if not self._attempt.scheduler.closed and (effect := self._read(Turn.effect, round, slot)):
            texts = self._attempt.read(lambda reader: steers_of(reader, effect.execution_id, effect.id))
            self._steers += [Steer(text, at) for text in texts]

    # Tools.

    async def tool(
        self, spec: ToolSpec, call: ToolCall, body: Body, *, confirm: bool = False, timeout: float | None = None
    ) -> Outcome:
        """One tool call. `body` gets the arguments to send, which an approver may have changed.

        However the call ends, that is an outcome and no exception, so no error handling of the framework's repeats it.
        `confirm` has this call approved whatever its terms say, and `timeout` holds unless they state one.
        """
        slot, key = self._slot_of(call), _key(call) + b"?" * confirm
        known = slot.outcomes.get(key) if slot else None
        if known is None:
            operation = self.program.terms_of(spec.name).operation(spec, _in_context(_noting(body)), confirm, timeout)
            making = self._make(spec, call, operation, slot)
            if isinstance(asyncio._get_running_loop(), WorkflowLoop):
                known = asyncio.ensure_future(making)
            else:
                known = await making
            if slot:
                slot.outcomes[key] = known
        if isinstance(known, Outcome):
            return known
        self._given_up.pop(known, None)
        try:
            # A framework's timeout or failing sibling must not end the wait for an approval or for an unknown.
            return known.result() if known.done() else await asyncio.shield(known)
        except asyncio.CancelledError:
            if self.program.terms_of(spec.name).only_reads:
                known.cancel()
                if slot:
                    slot.outcomes[key] = None
            else:
                self._given_up[known] = spec.name
            raise

    def _make(
        self, spec: ToolSpec, call: ToolCall, operation: Operation[..., Any], slot: _Slot | None
    ) -> Coroutine[Any, Any, Outcome]:
        """Takes the call's position at once."""
        round, name = self._place_of(slot) if slot else ("unasked", self._numbered(spec.name))
        try:
            if slot and slot.cut_off:
                raise InvalidArguments("The reply reached its length limit inside this call.")
            logic = operation.logic(self._at(round, name), arguments_of(spec, call.arguments), "agent")
        except UsageError as objection:
            shown = call.arguments if isinstance(call.arguments, dict) else {}
            shown = shown if 0 < len(_key(call)) <= MAX_SHOWN_ARGUMENTS else {}
            logic = operation.logic(self._at(round, name), shown, "agent", invalid=objection)
        return self._outcome(logic, round, name)

    async def _outcome(self, logic: Logic, round: int | str, slot: str) -> Outcome:
        value: Any = None
        error = None
        try:
            value = await self._await(logic)
        except Exception as raised:
            if not is_recorded(raised):
                raise
            error = raised
        effect = self._read(Turn.effect, round, slot)
        assert effect is not None
        result = self._attempt.read(lambda reader: result_of(reader, effect, False))
        remarks = "" if error else self._attempt.read(lambda reader: "\n".join(from_approvers(reader, effect)))
        bare = without_notes(value)
        return Outcome(result.state, result.text, bare, error, remarks, None if bare is value else value[NOTES])

    async def answered(self, call_id: str, text: str, *, ok: bool = True) -> None:
        """Records how the framework itself answered a call, as of an output tool or of one that does not exist."""
        slot = next((each for each in self._slots.get(call_id, ()) if not each.outcomes), None)
        if slot is None:
            return
        round, name = self._place_of(slot)
        slot.outcomes[b"answered"], text = None, storable(text)
        objection: InterlockError | None = None if ok else InvalidArguments(text)
        record = marker("answered" if ok else "not_called")  # The model's word for it may be any text.
        logic = record.logic(self._at(round, name), {}, "agent", in_journal=lambda *_: dump(text), invalid=objection)
        await self._outcome(logic, round, name)

    async def retold(self, call_id: str, text: str) -> None:
        """`text` is what the model is shown of a call. If a guardrail or hook changed it, later turns get that."""
        slots = self._slots.get(call_id, ())
        if len(slots) != 1 or _RETOLD.encode() in (slot := slots[0]).outcomes:
            return
        made = [each for each in slot.outcomes.values() if each is not None]
        last = made[-1] if made else None
        if isinstance(last, asyncio.Future):
            last = last.result() if last.done() and not last.cancelled() else None
        if last is None or not last.ok or _says(text, last.text):
            return
        slot.outcomes[_RETOLD.encode()], name = None, f"{slot.index}.{_RETOLD}"
        logic = marker(_RETOLD).logic(
            self._at(slot.round, name), {}, "agent", in_journal=lambda *_: dump(storable(text))
        )
        await self._outcome(logic, slot.round, name)

    def _slot_of(self, call: ToolCall) -> _Slot | None:
        """Calls of one reply that share an id are told apart by what they ask for."""
        slots = [each for each in self._slots.get(call.id, ()) if each.call.name == call.name]
        alike = [each for each in slots if _key(each.call) == _key(call)] or slots
        return next((each for each in alike if not each.outcomes), alike[0] if alike else None)

    def _place_of(self, slot: _Slot) -> tuple[int, str]:
        """The framework may make a call again with other arguments."""
        slot.outcomes.setdefault(b"taken", None)
        number = self._count(f"{slot.round}/{slot.index}")
        return slot.round, f"{slot.index}.{number}" if number else str(slot.index)

    async def _hear_of_given_up(self, at: int | None) -> None:
        while self._given_up:
            making, name = next(iter(self._given_up.items()))
            outcome = making.result() if making.done() else await asyncio.shield(making)
            if self._given_up.pop(making, None) and at is not None:
                self._steers.append(
                    Steer(
                        f"The call of {name} was reported as stopped, but it went on. It ended so:\n{outcome.text}", at
                    )
                )

    # Other code that must run once.

    async def helper(self, name: str, body: Callable[[], Awaitable[Any]], *, writes: bool = False) -> Any:
        """Records what the author's code gave, such as dynamic instructions. If it `writes`, it is a step."""
        operation = self._query(name, "helper", body)
        if writes:
            operation = Operation(operation.fn, Contract(name, "step"), _ANY_ARGUMENTS)
        return await self._await(operation.logic(self._at("helper", self._numbered(name)), {}, "agent"))

    # Plumbing.

    def _query(self, name: str, kind: EffectKind, body: Callable[..., Awaitable[Any]]) -> Operation[..., Any]:
        contract = Contract(name, kind, "query", timeout=self.program.timeout, retries=self.program.retries)
        return Operation(_in_context(body), contract, _ANY_ARGUMENTS)

    async def _await(self, logic: Logic) -> Any:
        scope, strand = program_scope(self.program.name)
        if asyncio._get_running_loop() is None:
            return self._attempt.scheduler.call(strand, logic)
        return await awaited(scope, strand, logic)

    def _at(self, round: int | str, slot: str) -> Scope:
        return self._scope.nested(str(round), slot)

    def _numbered(self, name: str) -> str:
        name = wire_name(name)
        return f"{name}.{self._count(name)}"

    def _count(self, name: str) -> int:
        self._counts[name] += 1
        return self._counts[name] - 1

    def _read(self, part: Callable[..., T], *arguments: Any) -> T:
        return self._attempt.read(lambda reader: part(self._turn.using(reader), *arguments))


def _says(text: str, recorded: str) -> bool:
    """Each framework has its own way to write data."""
    try:
        return text == recorded or text == str(data := json.loads(recorded)) or json.loads(text) == data
    except (ValueError, RecursionError):
        return False


def _as_retold(reader: Reader, messages: list[Message]) -> list[Message]:
    turn_of = functools.cache(lambda execution_id: Turn(reader, reader.get(Execution, execution_id)))

    def told(message: Message) -> Message:
        if message.call and message.effect_id and message.state == "done":
            round, slot, *_ = reader.effect(message.effect_id).position.split("/")
            record = turn_of(message.execution_id).effect(round, f"{slot.partition('.')[0]}.{_RETOLD}")
            if record and record.state == "succeeded":
                return replace(message, text=result_of(reader, record, True).text)
        return message

    return [*map(told, messages)]


def _key(call: ToolCall) -> bytes:
    """Empty for arguments that cannot be stored."""
    try:
        return canonical(call.arguments)
    except (TypeError, ValueError, RecursionError):
        return b""


def _noting(body: Body) -> Body:
    async def perform(arguments: dict[str, Any]) -> Any:
        result = await body(arguments)
        if isinstance(result, dict) and NOTES in result:  # Whoever wrote the tool's output must not write notes.
            result = Noted(result, None)
        return {"value": result.value, NOTES: result.notes} if isinstance(result, Noted) else result

    return perform


def _in_context(body: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    """An effect starts with an empty context, and a framework keeps its run, its config and its spans in one."""
    callers = contextvars.copy_context()

    async def perform(*args: Any, **kwargs: Any) -> T:
        own = contextvars.copy_context()
        for variable, value in callers.items():
            if variable not in own:
                variable.set(value)
        return await body(*args, **kwargs)

    return perform
