"""A conversation's messages, derived from the journal. People and models are shown the same derivation.

A turn is an opening (imported history and the prompt) and numbered rounds. Each record of round `n` has a
position of its own, `n/SLOT/0`, where the slot is `guard0` (and so on), `compaction`, `model`, a tool call's index or
`steers`.
"""

import itertools
from collections.abc import Iterator
from typing import Any

from ..core.attachments import Attachment
from ..core.failures import decode_failure
from ..core.records import Command, Effect, Execution, Wait
from ..core.transitions import TERMINAL
from ..core.values import load
from ..engine.wait_changes import steers_of
from ..journal.reader import Reader
from . import imported
from .guards import judged
from .messages import Kind, Message, State, ToolCall, calls_of, text_of
from .results import UNKNOWN, result_of

OPENING = "opening"
"""The round of calls that no model of this turn decided on: imported or forced ones."""


def position(round: int | str, slot: int | str) -> str:
    return f"{round}/{slot}/0"


class Turn:
    """Reads one execution's messages."""

    def __init__(self, reader: Reader, execution: Execution, reply_id: str | None = None) -> None:
        self.execution = execution
        self._reply_id = reply_id or execution.reply_id or f"{execution.id}-reply"
        self._reader = reader
        self._ended = execution.status in TERMINAL
        self._inherited: dict[str, Effect] = {}
        waits = reader.all(Wait, "waits_of_execution", execution=execution.id)
        if execution.origin_id:
            effects = reader.all(Effect, "effects_inherited", execution=execution.id)
            self._inherited = {effect.position: effect for effect in effects}
            waits += reader.all(Wait, "waits_inherited", execution=execution.id)
        self._steer_waits = {wait.position: wait for wait in waits if wait.kind == "steer"}

    def using(self, reader: Reader) -> "Turn":
        """Goes on reading in a later transaction."""
        self._reader = reader
        return self

    def effect(self, round: int | str, slot: int | str) -> Effect | None:
        at = position(round, slot)
        return self._inherited.get(at) or self._reader.lookup(Effect, self.execution.id, at)

    def messages(self) -> list[Message]:
        return judged(self.records())

    def records(self) -> list[Message]:
        """Its messages, and among them the verdicts of its input guards."""
        found = self.opening()
        for round in itertools.count():
            for number in itertools.count():
                if not (inspection := self.inspection(round, number)):
                    break
                found += inspection
            found += self.summary(round)
            if self.effect(round, "model") is None:
                break
            found += self.round(round)
            if wait := self._steer_waits.get(position(round, "steers")):
                found += self.steers(wait)
        for command in self._reader.all(Command, "commands_accepted", execution=self.execution.id):
            if command.kind == "steer":
                text = self._load(command.execution_id, command.accepted_seq)["text"]
                found.append(self._user(command.id, "steer", text, "queued"))
        return found

    def opening(self) -> list[Message]:
        execution = self.execution
        given, prompt_id = self._load(execution.id, 1), execution.message_id or execution.id
        state: State = "queued" if execution.reason == "behind" else "done"
        if execution.status == "cancelled" and not execution.generation and not execution.origin_id:
            state = "cancelled"
        if execution.kind == "call":
            return list(self._forced(given, prompt_id, state)) if "tool" in given else []
        found = list(self._imported(given.get("history", []), prompt_id))
        attachments = [Attachment(**each) for each in given.get("attachments", ())]
        if given["prompt"] or attachments:
            found.append(self._message(prompt_id, "user", "prompt", given["prompt"], state, attachments=attachments))
        return found

    def _forced(self, given: dict[str, Any], prompt_id: str, state: State) -> Iterator[Message]:
        call = ToolCall(f"call_{prompt_id}", given["tool"], given["arguments"])
        yield self._user(prompt_id, "prompt", f"I am calling {call.name} myself.", state)
        if state == "done":
            yield self._message(call.id, "assistant", "reply", "", tool_calls=[call])
            yield from self._results(OPENING, [call], call.id)

    def _imported(self, history: list[dict[str, Any]], prompt_id: str) -> Iterator[Message]:
        exchanges = imported.exchanges(history)
        for index, (item, calls, results) in enumerate(exchanges):
            item_id = f"{prompt_id}-{index}"
            if item["role"] == "user":
                yield self._message(item_id, "user", "prompt", item["content"], imported=True)
                continue
            fields: dict[str, Any] = {"tool_calls": calls, "response": item.get("response"), "imported": True}
            yield self._message(item_id, "assistant", "reply", imported.text(item), **fields)
            for number, call in enumerate(calls):
                if call.id in results or index < len(exchanges) - 1:
                    state: State = "done" if call.id in results else "unknown"
                    text = results.get(call.id, UNKNOWN)
                    yield self._message(f"{item_id}-{number}", "tool", "result", text, state, call=call, imported=True)
            if index == len(exchanges) - 1:
                yield from self._results(OPENING, imported.open_calls(history), f"{item_id}-open")

    def inspection(self, round: int, number: int) -> list[Message]:
        """One pass of the input guards: the steers that it took, and its verdict."""
        if (effect := self.effect(round, f"guard{number}")) is None:
            return []
        found = self.steers(effect)
        if effect.state == "succeeded":
            verdict = self._load(effect.execution_id, effect.report_seq)
            found.append(self._message(effect.id, "user", "verdict", "", response=verdict))
        return found

    def summary(self, round: int) -> list[Message]:
        effect = self.effect(round, "compaction")
        if effect is None or effect.state != "succeeded":
            return []
        text = self._load(effect.execution_id, effect.report_seq)
        return [self._message(effect.id, "assistant", "summary", text, effect_id=effect.id)]

    def round(self, round: int) -> list[Message]:
        """A model call: what it was newly told, its reply, and the results of the calls in that."""
        effect = self.effect(round, "model")
        assert effect is not None
        found = []
        if reminder := self._load(effect.execution_id, effect.planned_seq).get("reminder"):
            found.append(self._user(f"{effect.id}-reminder", "reminder", reminder))
        found += self.steers(effect)
        if reply := self._reply(effect):
            found += [reply, *self._results(round, reply.tool_calls, effect.id)]
        return found

    def steers(self, target: Effect | Wait) -> list[Message]:
        texts = steers_of(self._reader, target.execution_id, target.id)
        return [self._user(f"{target.id}-steer-{index}", "steer", text) for index, text in enumerate(texts)]

    def _reply(self, effect: Effect) -> Message | None:
        report = self._reader.content(effect.execution_id, effect.report_seq)
        fields: dict[str, Any]
        state: State
        if effect.state == "succeeded":
            response = load(report)
            text, fields = text_of(response), {"tool_calls": calls_of(response), "response": response}
            state = "truncated" if response.get("finish_reason") == "length" else "done"
        elif not (effect.outcome_seq or self._ended):
            text, state, fields = "", "pending", {}  # It is sent again, so a restart leaves no trace here.
        elif effect.report_seq:
            failure = decode_failure(report)
            text, state = failure.partial, "failed" if effect.outcome_seq else "interrupted"
            fields = {"error": str(failure)} if effect.outcome_seq else {}
        else:
            return None
        return self._message(effect.id, "assistant", "reply", text, state, effect_id=effect.id, **fields)

    def _results(self, round: int | str, calls: list[ToolCall], reply_id: str) -> list[Message]:
        found, taken_over = [], []
        for index, call in enumerate(calls):
            effect = self._last_try(round, index)
            result = result_of(self._reader, effect, self._ended)
            if result.state in ("not_started", "refused") and (writes := self._writes_of_origins(round, index)):
                listing = "".join(f"\n- {line}" for line in writes)
                text = f"{result.text} But it was made before this branch was forked off, and that stands:{listing}"
                result = result._replace(text=text, writes=writes)
            found.append(
                self._message(
                    f"{reply_id}-{index}",
                    "tool",
                    "result",
                    result.text,
                    result.state,
                    effect_id=effect and effect.id,
                    call=call,
                    child_id=result.child and result.child.id,
                    writes=list(result.writes),
                    attachments=[result.attachment] if result.attachment else [],
                )
            )
            if result.child and result.handoff:
                taken_over = Turn(self._reader, result.child, self._reply_id).records()
        return found + taken_over

    def _last_try(self, round: int | str, index: int) -> Effect | None:
        """Another framework may make a call that failed again, in another form."""
        effect, number = self.effect(round, index), 1
        while (
            effect and effect.state in ("failed", "not_started") and (again := self.effect(round, f"{index}.{number}"))
        ):
            effect, number = again, number + 1
        return effect

    def _writes_of_origins(self, round: int | str, index: int) -> tuple[str, ...]:
        """What became of this very call in the executions from which this one inherited the reply that makes it."""
        reply, line, writes = self.effect(round, "model"), self.execution, list[str]()
        while line.origin_id and not (reply and reply.execution_id == line.id):
            line = self._reader.get(Execution, line.origin_id)
            writes += result_of(self._reader, self._reader.lookup(Effect, line.id, position(round, index)), True).writes
        return tuple(writes)

    def _user(self, message_id: str, kind: Kind, text: str, state: State = "done") -> Message:
        return self._message(message_id, "user", kind, text, state)

    def _message(
        self, message_id: str, role: Any, kind: Kind, text: str, state: State = "done", **fields: Any
    ) -> Message:
        execution = self.execution
        agent = execution.program.rpartition("/")[0] if execution.kind == "call" else execution.program
        reply_id = None if role == "user" or fields.get("imported") else self._reply_id
        return Message(message_id, role, kind, text, state, execution.id, agent, reply_id, **fields)

    def _load(self, execution_id: str, seq: int | None) -> Any:
        return load(self._reader.content(execution_id, seq))


def turns_up_to(reader: Reader, last: Execution, limit: int | None = None) -> list[Execution]:
    """The branch that ends with this turn, or its last `limit` turns, the oldest first."""
    turns = [last]
    while turns[-1].follows_id and len(turns) != limit:
        turns.append(reader.get(Execution, turns[-1].follows_id))
    return turns[::-1]


def records_before(reader: Reader, execution: Execution) -> list[Message]:
    """The earlier turns of its branch or, for an agent that took a conversation over, all up to the handoff."""
    if execution.parent_id is None:
        return [each for turn in turns_up_to(reader, execution)[:-1] for each in Turn(reader, turn).records()]
    parent, first = reader.get(Execution, execution.parent_id), execution
    while first.origin_id:
        first = reader.get(Execution, first.origin_id)
    said = Turn(reader, parent).records() if parent.kind == "agent" else []
    for index, message in enumerate(said):
        if message.child_id == first.id and result_of(reader, reader.effect(message.effect_id or ""), True).handoff:
            results = itertools.takewhile(lambda each: each.role == "tool", said[index:])
            return [*records_before(reader, parent), *said[:index], *results]
    return []
