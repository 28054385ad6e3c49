"""The agent loop. It is program code, so it is replayed like any workflow's, and keeps nothing of its own."""

import asyncio
import functools
import itertools
import types
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..core.contracts import Contract
from ..core.errors import Incompatible, InterlockError, InvalidArguments
from ..core.failures import is_recorded
from ..core.records import EffectKind
from ..core.signatures import Signature
from ..core.text import shorten
from ..core.values import dump
from ..engine.attempt import Attempt
from ..engine.authorization import taint_by_history
from ..engine.calls import Call
from ..engine.children import Child
from ..engine.context import Scope, current, place, program_scope
from ..engine.flights import Flight
from ..engine.operations import Operation
from ..engine.scheduler import Logic, Pending
from ..engine.toolkit import parallel, steers
from ..evidence.checkpoints import checkpoint_before
from ..remote.offers import Source
from ..remote.operation import UNNAMED
from . import attached, context, guards, imported
from .errors import Blocked, ContextOverflow, InvalidOutput, ModelError
from .messages import Kind, Message, ToolCall, calls_of, text_of
from .remote_tools import Listing
from .secret_arguments import drop_values
from .tools import OUTPUT_TOOL, Definition, Tool, marker, no_such_tool
from .transcript import OPENING, Turn, position, records_before

if TYPE_CHECKING:
    from .agent import Agent
    from .models import Connection
    from .wire_history import WireHistory

T = TypeVar("T")
E = TypeVar("E", bound=Exception)

_MAX_BAD_OUTPUTS = 3
_SHARE_OF_WINDOW = 0.75
_REMINDER = f"Give your answer by calling {OUTPUT_TOOL}."


class _Answer(NamedTuple):
    value: Any


class Run:
    """One attempt's pass through one turn of an agent."""

    _connection: "Connection"
    _request: list[Message]
    _offered: list[Definition]
    _sources: list[Source]

    def __init__(self, agent: "Agent[Any]") -> None:
        self._agent = agent
        self._scope, _ = program_scope(agent.name)
        self._attempt = attempt = self._scope.attempt
        self._turn = attempt.read(lambda reader: Turn(reader, attempt.execution))
        self._earlier: list[Message] | None = None
        self._said: list[Message] = []
        self._files: dict[str, bytes] = {}
        self._model = self._operation("model", self._ask_model)
        self._remote = Listing(attempt)

    def converse(self, history: list[dict[str, Any]]) -> Any:
        for call in imported.answered_calls(history):
            if (tool := self._tool(call.name)) and tool.operation.contract.untrusted:
                taint_by_history(self._attempt, tool.operation.name.removesuffix(f".{UNNAMED}"))
                break
        self._call_tools(OPENING, imported.open_calls(history))
        self._said = self._spelt_out(self._read(Turn.opening))
        arguments: dict[str, Any] = {}
        bad_outputs, overflowed = 0, False
        for round in range(self._agent.max_iterations):
            # Where guards look at the input, it is they who take the steers.
            self._model.takes_steers = not self.inspect(round)
            if self._must_compact(round, overflowed):
                self.compact(round, overflowed)
            try:
                response, overflowed = self._call_model(round, arguments), False
            except ContextOverflow:
                if overflowed or self._agent.compact_at is None:
                    raise
                self._said += self._read(Turn.round, round)
                overflowed = True
                continue
            calls = calls_of(response)
            answer = self._call_tools(round, calls, cut_off=response.get("finish_reason") == "length")
            self._said += self._spelt_out(self._read(Turn.round, round))
            if not calls and self._agent.output_tool is None:
                answer = _Answer(text_of(response))
            if answer and not self._steered(round):
                return answer.value
            arguments = {} if calls or answer else {"reminder": _REMINDER}
            missed = not answer and all(call.name == OUTPUT_TOOL for call in calls)
            if (bad_outputs := bad_outputs + 1 if missed else 0) == _MAX_BAD_OUTPUTS:
                raise self._invalid_output(round)
        raise self._agent.out_of_iterations()

    def _invalid_output(self, round: int) -> InvalidOutput:
        error = InvalidOutput(
            f"The agent {self._agent.name} gave no valid output in {_MAX_BAD_OUTPUTS} tries. The last one ended "
            f"with: {shorten(self._said[-1].text, 1000)}"
        )
        return self._caused_by(round, "model", error)

    def _caused_by(self, round: int, slot: str, error: E) -> E:
        """A retry then makes that call again, where it would otherwise replay the same outcome."""
        effect = self._read(Turn.effect, round, slot)
        assert effect is not None
        checkpoint = self._attempt.read(lambda reader: checkpoint_before(reader, self._turn.execution, effect))
        self._attempt.failed(checkpoint + 1, 0, error)
        return error

    def _steered(self, round: int) -> bool:
        """Takes the steers that came during the last reply, which no model call is left to carry."""
        texts = self._at(round, "steers", steers)
        self._said += [self._from_user("steer", text) for text in texts]
        return bool(texts)

    # Guards.

    def inspect(self, round: int) -> bool:
        """Has the input guards look at what the round's requests will hold. Returns whether they did."""
        history, conversing = self._attempt.history, self._turn.execution.kind == "agent"
        for number in itertools.count():
            slot = f"guard{number}"
            # What is on record decides. Only a steer that came before the request calls for a further look.
            if position(round, slot) not in history.effects and (
                not self._agent.input_guards
                or (number and not (conversing and history.has_steers))
                or any(position(round, later) in history.effects for later in ("compaction", "model"))
            ):
                break
            if self._is_open(round, slot):
                self._request = self._records()
            operation = self._operation("guards", self._judge, "helper")
            operation.takes_steers = conversing
            verdict = self._at(round, slot, operation.invoke, {}, "agent")
            self._said += self._read(Turn.inspection, round, number)
            if conversing and verdict["task"]:
                raise self._caused_by(round, slot, Blocked(verdict["task"]))
        return number > 0

    async def _judge(self) -> dict[str, Any]:
        return await guards.verdict_on(self._agent.name, self._agent.input_guards, [*self._request, *self._steers()])

    async def _check_output(self, kind: Kind, response: dict[str, Any]) -> None:
        effect_id, execution_id, agent = current().effect_id, self._turn.execution.id, self._agent
        fields: dict[str, Any] = {"effect_id": effect_id, "tool_calls": calls_of(response), "response": response}
        message = Message(effect_id, "assistant", kind, text_of(response), "done", execution_id, agent.name, **fields)
        await guards.check(agent.output_guards, message)

    # The model.

    def _operation(self, name: str, method: Any, kind: EffectKind = "model") -> Operation[..., Any]:
        contract = Contract(name, kind, "query", timeout=self._agent.timeout, retries=self._agent.retries)
        return Operation(method, contract, _signature(name, method.__func__))

    def _call_model(self, round: int, arguments: dict[str, Any]) -> dict[str, Any]:
        if self._is_open(round, "model"):
            self._request = self._with_files(context.shown(self._messages()))
            self._offered, of_plugins = self._agent.plugin_tools.offered(self._attempt, self._agent.definitions)
            self._sources, self._remote.definitions = [*of_plugins, *self._agent.route_tools.sources], []
            self._model.look_up = self._list_remote_tools if self._sources else None
        response: dict[str, Any] = self._at(round, "model", self._model.invoke, arguments, "agent")
        return response

    def _list_remote_tools(self, attempt: Attempt, call: Call, pending: Pending) -> Generator[float | None, None, bool]:
        return self._remote.refresh(self._sources, pending)

    def _with_remote_tools(self, own: list[Definition]) -> list[Definition]:
        taken = {each.name for each in own}.union(self._agent.tools)
        return [*own, *(each for each in self._remote.definitions if each.name not in taken)]

    async def _ask_model(self, reminder: str = "") -> dict[str, Any]:
        agent, emit = self._agent, current().emit
        news = [self._from_user("reminder", reminder)] if reminder else []
        output = agent.output_tool.definition if agent.output_tool else None
        history = self._sent.of([*self._request, *news, *self._steers()])
        offered = self._with_remote_tools(self._offered)
        response = await self._connection.ask(history, offered, output, None if agent.output_guards else emit)
        if agent.plugins:  # Looking their tools up reads the store.
            await asyncio.to_thread(drop_values, response, self._tool)
        else:
            drop_values(response, self._tool)
        if agent.output_guards:
            await self._check_output("reply", response)
            emit(text_of(response))
        return response

    def _steers(self) -> list[Message]:
        """Those that the running effect has taken."""
        flight = place.get()
        assert isinstance(flight, Flight)
        return [self._from_user("steer", text) for text in flight.steers]

    @functools.cached_property
    def _sent(self) -> "WireHistory":
        return _wire_history(self._agent.instructions, self._files)

    def _is_open(self, round: int, slot: str) -> bool:
        """Whether the model may really be called here. A mere replay needs no key and no model library."""
        effect = self._read(Turn.effect, round, slot)
        if self._attempt.inspecting or (effect and effect.outcome_seq):
            return False
        self._connection = self._agent.connect(self._attempt.worker)
        return True

    def _messages(self) -> list[Message]:
        return guards.judged(self._records())

    def _records(self) -> list[Message]:
        if self._earlier is None:
            earlier = self._attempt.read(lambda reader: records_before(reader, self._turn.execution))
            self._earlier = self._spelt_out(earlier)
        return self._earlier + self._said

    # Attachments.

    def _spelt_out(self, messages: list[Message]) -> list[Message]:
        if not any(each.attachments for each in messages):
            return messages
        conversation_id = self._turn.execution.conversation_id
        return self._attempt.read(lambda reader: attached.spelt_out(reader, conversation_id, messages))

    def _with_files(self, messages: list[Message]) -> list[Message]:
        execution, room = self._turn.execution, self._attempt.worker.settings.max_attachment_bytes
        if any(each.attachments for each in messages):
            messages = attached.to_send(messages, execution.id, self._connection.takes, room)
            for file in (file for each in messages for file in each.attachments if file.id not in self._files):
                read = functools.partial(attached.body_of, conversation_id=execution.conversation_id, attachment=file)
                self._files[file.id] = self._attempt.read(read)
        return messages

    # Compaction.

    def _must_compact(self, round: int, overflowed: bool) -> bool:
        # Sizes may come out differently on a replay, so there the journal decides.
        if self._read(Turn.effect, round, "compaction"):
            return True
        if self._read(Turn.effect, round, "model") or not self._is_open(round, "compaction"):
            return False
        limit = self._token_limit()
        return overflowed or (limit is not None and context.needs_compaction(self._messages(), limit))

    def _token_limit(self) -> int | None:
        if self._agent.compact_at != "auto":
            return self._agent.compact_at
        window = self._connection.context_window
        return int(window * _SHARE_OF_WINDOW) if window else None

    def compact(self, round: int, overflowed: bool = False) -> str:
        if self._is_open(round, "compaction"):
            limit = self._token_limit()
            if overflowed:
                half = max(1, context.size_in_tokens(self._messages()) // 2)
                limit = min(limit or half, half)
            self._request = [self._from_user("prompt", context.record_to_summarize(self._messages(), limit))]
        operation = self._operation("compaction", self._summarize)
        summary: str = self._at(round, "compaction", operation.invoke, {}, "agent")
        self._said += self._read(Turn.summary, round)
        return summary

    async def _summarize(self) -> str:
        response = await self._connection.ask(_wire_history(context.SUMMARIZE, {}).of(self._request))
        if summary := text_of(response).strip():
            await self._check_output("summary", response)
            return summary
        raise ModelError("The model gave an empty summary, so the conversation was not compacted.")

    # Tools.

    def force(self, call: ToolCall) -> Any:
        """A person's own call. Its failure is the execution's."""
        return self._at(OPENING, 0, self._perform, call)

    def _call_tools(self, round: int | str, calls: list[ToolCall], cut_off: bool = False) -> _Answer | None:
        """Runs the calls side by side, and a handoff after them. Returns the turn's answer, if one gave it."""
        tools = self._agent.tools
        handoffs = [index for index, call in enumerate(calls) if call.name in tools and tools[call.name].hands_off]
        objections: dict[int, InterlockError] = {
            index: InvalidArguments("The conversation can be handed to one agent only.") for index in handoffs[1:]
        }
        for index, call in enumerate(calls):
            if call.name == OUTPUT_TOOL and self._agent.output_tool and len(calls) > 1:
                objections[index] = InvalidArguments(f"Call {OUTPUT_TOOL} alone, once you have seen all results.")
        if cut_off and calls:
            objections[len(calls) - 1] = InvalidArguments("The reply reached its length limit inside this call.")
        work = {
            str(index): functools.partial(self._at, round, index, self._attempt_call, call, objections.get(index))
            for index, call in enumerate(calls)
        }
        last = work.pop(str(handoffs[0])) if handoffs else work.pop("0") if len(calls) == 1 else None
        if work:
            parallel(work, limit=self._attempt.worker.settings.max_branches)
        answer: _Answer | None = last() if last else None
        return answer

    def _tool(self, name: str) -> Tool | None:
        agent = self._agent
        return agent.tools.get(name) or agent.plugin_tools.tool(self._attempt, name) or agent.route_tools.tool(name)

    def _attempt_call(self, call: ToolCall, objection: InterlockError | None) -> _Answer | None:
        """Whatever becomes of the call is in the journal, where the transcript finds it."""
        output = self._agent.output_tool
        if call.name == OUTPUT_TOOL and output:
            answer = None
            try:
                answer = None if objection else _Answer(output.read(call))
            except InvalidArguments as error:
                objection = error
            self._mark(OUTPUT_TOOL, objection)
            return answer
        if (tool := self._tool(call.name)) is None:
            offered = self._with_remote_tools(
                self._agent.plugin_tools.offered(self._attempt, self._agent.definitions)[0]
            )
            self._mark("no_such_tool", no_such_tool(call.name, [each.name for each in offered]))
            return None
        child = _unless_failed(lambda: self._run(lambda scope: tool.logic(scope, call, "agent", objection)))
        if not isinstance(child, Child):
            return None
        if tool.hands_off:
            return _Answer(child.result())
        _unless_failed(child.result)
        return None

    def _perform(self, call: ToolCall) -> Any:
        if (tool := self._agent.tools.get(call.name)) is None:
            raise no_such_tool(call.name, self._agent.tools)
        value = self._run(lambda scope: tool.logic(scope, call, "app", None))
        return value.result() if isinstance(value, Child) else value

    def _mark(self, name: str, objection: InterlockError | None) -> None:
        def logic(scope: Scope) -> Logic:
            return marker(name).logic(scope, {}, "agent", in_journal=lambda *_: dump("Accepted."), invalid=objection)

        _unless_failed(lambda: self._run(logic))

    # Plumbing.

    def _run(self, logic: Callable[[Scope], Logic]) -> Any:
        scope, strand = program_scope(self._agent.name)
        return self._attempt.scheduler.call(strand, logic(scope))

    def _at(self, round: int | str, slot: int | str, work: Callable[..., T], *arguments: Any) -> T:
        """Does the work at the position where the transcript looks for it."""
        token = place.set(self._scope.nested(str(round), str(slot)))
        try:
            return work(*arguments)
        finally:
            place.reset(token)

    def _read(self, part: Callable[..., T], *arguments: Any) -> T:
        return self._attempt.read(lambda reader: part(self._turn.using(reader), *arguments))

    def _from_user(self, kind: Kind, text: str) -> Message:
        return Message("", "user", kind, text, "done", self._turn.execution.id, self._agent.name)


def _wire_history(instructions: str, files: dict[str, bytes]) -> "WireHistory":
    from .wire_history import WireHistory  # A mere replay loads no model library.

    return WireHistory(instructions, files)


def _unless_failed(work: Callable[[], T]) -> T | None:
    """A recorded failure is the model's to hear of. Anything else is not the call's outcome, and goes on up."""
    try:
        return work()
    except Exception as error:
        if isinstance(error, Incompatible) or not is_recorded(error):
            raise
        return None


@functools.cache
def _signature(name: str, method: Callable[..., Any]) -> Signature:
    """Shared by all runs, because building its codecs takes longer than a call."""
    return Signature(types.MethodType(method, Run), name)
