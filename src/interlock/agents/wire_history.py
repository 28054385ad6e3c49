"""Messages in the form that Pydantic AI sends: requests and responses in turn, with one result after each call."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai import messages as wire

from .messages import Message, State, as_text, for_model
from .tools import wire_name

_OUTCOMES: dict[State, Any] = {"done": "success", "refused": "denied", "failed": "failed", "not_started": "failed"}


class WireHistory:
    """Keeps what it has converted, since each request of a turn mostly repeats the one before."""

    def __init__(self, instructions: str, files: Mapping[str, bytes]) -> None:
        """`files` holds the bytes of the messages' attachments, by id."""
        self._instructions = instructions or None
        self._files = files
        self._start_again()

    def _start_again(self) -> None:
        self._converted: list[Message] = []
        self._history: list[wire.ModelMessage] = []
        self._ids = _CallIds()

    def of(self, messages: Sequence[Message]) -> list[wire.ModelMessage]:
        if messages[: len(self._converted)] != self._converted:
            self._start_again()
        for message in messages[len(self._converted) :]:
            if message.text.strip() or message.tool_calls or message.call:
                self._add(message)
            self._converted.append(message)
        return list(self._history)

    def _add(self, message: Message) -> None:
        history = self._history
        if message.role == "assistant":
            if not history:
                history.append(wire.ModelRequest([wire.UserPromptPart("[The conversation starts here.]")]))
            history.append(self._ids.make_unique(_response(message)))
        elif history and isinstance(last := history[-1], wire.ModelRequest):
            history[-1] = dataclasses.replace(last, parts=[*last.parts, self._request_part(message)])
        else:
            history.append(wire.ModelRequest([self._request_part(message)], instructions=self._instructions))

    def _request_part(self, message: Message) -> wire.ModelRequestPart:
        files = [wire.BinaryContent(self._files[it.id], media_type=it.media_type) for it in message.attachments]
        if message.call is None:
            return wire.UserPromptPart([message.text, *files] if files else message.text)
        text = for_model(message)
        call_id, outcome = self._ids.sent_as(message.call.id), _OUTCOMES.get(message.state, "interrupted")
        return wire.ToolReturnPart(
            wire_name(message.call.name), [text, *files] if files else text, call_id, outcome=outcome
        )


def _response(message: Message) -> wire.ModelResponse:
    if message.response:
        response = wire.ModelMessagesTypeAdapter.validate_python([message.response])[0]
        assert isinstance(response, wire.ModelResponse)
        return response
    calls = [wire.ToolCallPart(call.name, as_text(call.arguments), call.id) for call in message.tool_calls]
    return wire.ModelResponse([*([wire.TextPart(for_model(message))] if message.text else []), *calls])


class _CallIds:
    """A model may use a call id twice or invent any name. Sent back as it is, that would be refused for ever."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._unanswered: dict[str, list[str]] = {}

    def make_unique(self, response: wire.ModelResponse) -> wire.ModelResponse:
        for part in response.parts:
            if isinstance(part, wire.ToolCallPart):
                given, part.tool_name = part.tool_call_id, wire_name(part.tool_name)
                if given in self._used:
                    part.tool_call_id = f"{given[:30]}_{len(self._used)}"
                self._used.add(part.tool_call_id)
                self._unanswered.setdefault(given, []).append(part.tool_call_id)
        return response

    def sent_as(self, given: str) -> str:
        return self._unanswered[given].pop(0)
