"""History that is handed in when a conversation starts. It is context, and never permission."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .messages import ToolCall, as_text, calls_of, parse_arguments, text_of

Item = dict[str, Any]

_SHAPES = (
    'Give Pydantic AI messages, or dicts such as {"role": "user", "content": "..."} with the role user, '
    "assistant or tool"
)


class Exchange(NamedTuple):
    """A user's message, or a reply with the results that were given for its calls."""

    item: Item
    calls: list[ToolCall]
    results: dict[str, str]


def normalized(history: Any) -> list[Item]:
    """The stored form, which is also accepted as input. Raises ValueError, as a validator does."""
    if not isinstance(history, Sequence) or isinstance(history, str):
        raise ValueError(f"it must be a list of messages. {_SHAPES}")
    items = []
    for number, message in enumerate(history, 1):
        try:
            is_plain = isinstance(message, Mapping) and "parts" not in message
            items += _from_mapping(message) if is_plain else _from_pydantic_ai(message)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise ValueError(f"message {number} cannot be read: {problem}. {_SHAPES}") from None
    exchanges(items)
    return items


def _from_mapping(message: Mapping[str, Any]) -> list[Item]:
    match message["role"]:
        case "system" | "developer":
            return []  # Only the agent's own instructions speak with that authority.
        case "user":
            return [{"role": "user", "content": _text(message["content"])}]
        case "tool":
            return [{"role": "tool", "tool_call_id": _text(message["tool_call_id"]), "content": message["content"]}]
        case "assistant" if "response" in message:
            return _from_pydantic_ai(message["response"])
        case "assistant":
            calls = [_call(call) for call in message.get("tool_calls") or ()]
            return [{"role": "assistant", "content": _text(message.get("content") or ""), "tool_calls": calls}]
    raise ValueError(f"its role is {message['role']!r}")


def _from_pydantic_ai(message: Any) -> list[Item]:
    from .models import imported_items

    return imported_items(message)


def _call(call: Mapping[str, Any]) -> Item:
    function = call.get("function", call)
    arguments = parse_arguments(function.get("arguments"))
    return {"id": _text(call["id"]), "name": _text(function["name"]), "arguments": arguments}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"it has a {type(value).__name__} where text belongs")
    return value


def text(reply: Item) -> str:
    return text_of(reply["response"]) if "response" in reply else str(reply["content"])


def exchanges(history: list[Item]) -> list[Exchange]:
    found: list[Exchange] = []
    for item in history:
        if item["role"] != "tool":
            given = [ToolCall(**call) for call in item.get("tool_calls", ())]
            found.append(Exchange(item, calls_of(item["response"]) if "response" in item else given, {}))
        elif found and any(call.id == item["tool_call_id"] for call in found[-1].calls):
            found[-1].results[item["tool_call_id"]] = as_text(item["content"]) or '""'
        else:
            raise ValueError(f"the result for {item['tool_call_id']!r} does not follow a reply that makes that call")
    return found


def answered_calls(history: list[Item]) -> list[ToolCall]:
    return [call for each in exchanges(history) for call in each.calls if call.id in each.results]


def open_calls(history: list[Item]) -> list[ToolCall]:
    """The calls at the end that have no result. They are requests, which pass the gate like any other."""
    return [call for last in exchanges(history)[-1:] for call in last.calls if call.id not in last.results]


def awaits_reply(history: list[Item]) -> bool:
    return any(last.calls or last.item["role"] == "user" for last in exchanges(history)[-1:])
