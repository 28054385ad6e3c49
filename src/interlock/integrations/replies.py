"""A model call of another framework, from inside its effect: what it cost, how it failed, and how it is stored."""

from collections.abc import Awaitable
from typing import Any

from ..agents.errors import MAX_RETRY_AFTER_SECONDS, ModelUnavailable
from ..agents.messages import as_text, calls_of, text_of
from ..core.errors import InterlockError
from ..core.text import storable
from ..core.verdicts import ending_of
from ..engine.context import current, place
from ..engine.flights import Flight
from .exchanges import Reply

_MAX_CAUSES = 8


async def recorded(framework: str, asking: Awaitable[Reply]) -> dict[str, Any]:
    """The reply in the form that our own agent stores, so that one transcript reads both."""
    try:
        reply = await asking
    except Exception as error:
        if not isinstance(error, InterlockError) and (passing := _passing(error)):
            raise passing from error
        raise
    tokens = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    cost = _list_price(reply) if reply.cost is None else reply.cost
    current().record_usage(**tokens, cost=cost, model=reply.model)
    flight, text = place.get(), storable(reply.text)
    if text and isinstance(flight, Flight) and not flight.has_emitted:
        flight.emit(text)
    calls = [
        {"part_kind": "tool-call", "tool_call_id": call.id, "tool_name": call.name, "args": _sent(call.arguments)}
        for call in reply.calls
    ]
    return {
        "kind": "response",
        "parts": [*([{"part_kind": "text", "content": text}] if text else []), *calls],
        "usage": tokens,
        **({"model_name": reply.model} if reply.model else {}),
        **({"finish_reason": "length"} if reply.truncated else {}),
        "native": {framework: reply.native},
    }


def reply_of(framework: str, stored: dict[str, Any]) -> Reply:
    return Reply(
        stored["native"][framework],
        text_of(stored),
        calls_of(stored),
        stored.get("model_name"),
        **stored["usage"],
        truncated=stored.get("finish_reason") == "length",
    )


def _sent(arguments: Any) -> Any:
    return arguments if isinstance(arguments, dict) else storable(as_text(arguments))


def _passing(error: BaseException) -> ModelUnavailable | None:
    """Clients wrap a lost connection in an error of their own, and keep a server's Retry-After on its response."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    after = str(headers.get("retry-after", ""))
    seconds = min(float(after), MAX_RETRY_AFTER_SECONDS) if after.isascii() and after.isdigit() else None
    cause: BaseException | None = error
    for _ in range(_MAX_CAUSES):
        if cause is None or (cause is error and seconds is None and ending_of(error).transient):
            break  # It keeps its class, by which the framework's own fallbacks go.
        if ending_of(cause).transient:
            return ModelUnavailable(f"The model gave no reply: {type(error).__name__}: {error}", retry_after=seconds)
        cause = cause.__cause__
    return None


def _list_price(reply: Reply) -> float:
    if not reply.model:
        return 0.0
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        return float(calc_price(usage, reply.model).total_price)
    except (LookupError, ValueError):  # The model has no known price.
        return 0.0
