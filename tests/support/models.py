"""Scripted models. Each refuses a malformed history, as real providers do.

    model = Scripted(call("refund", order_id="A1"), "Refunded.")

A reply is text, a `call`, `thinking`, or a list of these; or an exception to raise; or a function that takes the
request's messages and returns one of those. Inside a list, a function is called when the stream gets there, and
an exception breaks the stream off.
"""

import asyncio
import inspect
import json
import re
from typing import NamedTuple

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel

SUMMARY = "A short summary."


class Call(NamedTuple):
    name: str
    arguments: str
    id: str | None = None


class Thinking(NamedTuple):
    text: str
    signature: str


def call(name, /, **arguments):
    return Call(name, json.dumps(arguments))


def thinking(text):
    """Reasoning with a signature, which must come back unchanged and ahead of the reply's other parts."""
    return Thinking(text, f"signed:{text}")


def until_set(event):
    """In a reply: the stream stalls here until the `threading.Event` is set."""

    async def stall():
        while not event.is_set():
            await asyncio.sleep(0.005)

    return stall


class Strict(FunctionModel):
    """Replies with `respond(messages)`. It keeps its `requests`, and what it was `offered` with each."""

    def __init__(self, respond, **options):
        self.requests, self.offered, self.summarized = [], [], []

        async def stream(messages, info):
            if problem := malformed(messages):
                raise ModelHTTPError(400, "strict", problem)
            if "Summarize it" in (info.instructions or ""):
                self.summarized.append(prompts(messages)[0])
                yield SUMMARY
                return
            self.requests.append(messages)
            self.offered.append(info)
            reply = respond
            while callable(reply):
                reply = reply(messages)
            yield ""
            for index, part in enumerate(reply if isinstance(reply, list) else [reply]):
                if isinstance(part, BaseException):
                    raise part
                if isinstance(part, Call):
                    call_id = part.id or f"call-{len(messages)}-{index}"
                    yield {index: DeltaToolCall(part.name, part.arguments, tool_call_id=call_id)}
                elif isinstance(part, Thinking):
                    yield {index: DeltaThinkingPart(content=part.text, signature=part.signature)}
                elif isinstance(part, str):
                    yield part
                elif inspect.isawaitable(pause := part()):
                    await pause

        super().__init__(stream_function=stream, model_name="scripted", **options)


class Scripted(Strict):
    """Gives the nth reply to a history with n replies, so it needs no memory across a restart. The last repeats."""

    def __init__(self, *script, **options):
        super().__init__(lambda messages: script[min(len(replies(messages)), len(script) - 1)], **options)


class Queued(Strict):
    """Gives the nth reply to its nth request, whatever the history. The last repeats."""

    def __init__(self, *script, **options):
        super().__init__(lambda _: script[min(len(self.requests), len(script)) - 1], **options)


def replies(messages):
    return [message for message in messages if isinstance(message, ModelResponse)]


def prompts(messages):
    """Everything that the user said, steers included."""
    return [part.content for message in messages for part in message.parts if isinstance(part, UserPromptPart)]


def results(messages):
    return [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]


def malformed(messages):
    """Why a provider would refuse this history, if it would."""
    if not messages or isinstance(messages[0], ModelResponse) or isinstance(messages[-1], ModelResponse):
        return "the history must start and end with the user's side"
    unanswered, seen = {}, set()
    for message in messages:
        if isinstance(message, ModelResponse):
            if unanswered:
                return f"no result for {list(unanswered)}"
            parts = [part for part in message.parts if not isinstance(part, TextPart) or part.content]
            if all(isinstance(part, ThinkingPart) for part in parts):
                return "an empty reply"
            for index, part in enumerate(parts):
                if isinstance(part, ThinkingPart) and (index or part.signature != f"signed:{part.content}"):
                    return "reasoning was moved or changed"
                if isinstance(part, ToolCallPart):
                    if part.tool_call_id in seen:
                        return f"the call id {part.tool_call_id} is used twice"
                    if not re.fullmatch(r"[\w-]{1,64}", part.tool_name, re.ASCII):
                        return f"{part.tool_name!r} is not a tool name"
                    seen.add(part.tool_call_id)
                    unanswered[part.tool_call_id] = part.tool_name
            continue
        for part in message.parts:
            if not part.content:
                return "an empty message"
            if isinstance(part, ToolReturnPart):
                if unanswered.pop(part.tool_call_id, None) != part.tool_name:
                    return f"the result {part.tool_call_id} answers no open call"
            elif unanswered:
                return f"text comes before the results for {list(unanswered)}"
    return f"no result for {list(unanswered)}" if unanswered else None
