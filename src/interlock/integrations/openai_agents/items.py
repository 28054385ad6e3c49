"""The SDK's replies and input items, to and from what the journal holds."""

import itertools
from collections.abc import Sequence
from typing import Any

from agents import ApplyPatchTool, ModelResponse, ShellTool
from pydantic import TypeAdapter

from ...agents.messages import Message, ToolCall, as_text, for_model, parse_arguments
from ..exchanges import Reply, Steer, with_steers

_RESPONSE = TypeAdapter(ModelResponse)
_NOT_FUNCTIONS = ("custom_tool_call", "shell_call", "apply_patch_call")
_CALLS = ("function_call", *_NOT_FUNCTIONS)


def reply_of(response: ModelResponse, model: str | None, tools: Sequence[Any], used_ids: set[str]) -> Reply:
    native = _RESPONSE.dump_python(response, mode="json", by_alias=True, exclude={"output"}, warnings=False)
    native["output"] = [_plain(item) for item in response.output]
    runs_here = {
        "shell_call": next((each.name for each in tools if isinstance(each, ShellTool) and each.executor), None),
        "apply_patch_call": next((each.name for each in tools if isinstance(each, ApplyPatchTool)), None),
    }
    calls, taken = [], set(used_ids)
    for item in native["output"]:
        if item["type"] in _CALLS and (name := item.get("name") or runs_here.get(item["type"])):
            # Some models number their calls anew in each reply, and the SDK takes a known id for a call it has made.
            given = item["call_id"] or "call"
            ids = itertools.chain([given], (f"{given}_{number}" for number in itertools.count(2)))
            item["call_id"] = next(each for each in ids if each not in taken)
            taken.add(item["call_id"])
            namespace = item.get("namespace")
            name = f"{namespace}.{name}" if namespace and namespace != name else name
            calls.append(ToolCall(item["call_id"], name, _arguments(item)))
    parts = [part for item in native["output"] if item["type"] == "message" for part in item["content"]]
    text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
    return Reply(native, text, calls, model, response.usage.input_tokens, response.usage.output_tokens)


def response_of(native: dict[str, Any]) -> ModelResponse:
    from openai._models import construct_type
    from openai.types.responses import ResponseOutputItem

    response = _RESPONSE.validate_python({**native, "output": []})
    # As the client reads them, which lets a provider's new fields and kinds through.
    output: Any = [construct_type(type_=ResponseOutputItem, value=item) for item in native["output"]]
    response.output = output
    return response


def _plain(item: Any) -> dict[str, Any]:
    if isinstance(item, dict):
        return dict(item)
    found: dict[str, Any] = item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return found


def _arguments(item: dict[str, Any]) -> Any:
    if item["type"] == "function_call":
        return parse_arguments(item["arguments"])
    given = {"input": item["input"]} if "input" in item else item.get("action") or item.get("operation") or {}
    return {name: value for name, value in given.items() if value is not None}


def call_ids(items: Sequence[Any]) -> set[str]:
    return {item["call_id"] for item in items if item.get("call_id")}


def results_in(items: Sequence[Any]) -> dict[str, str]:
    return {item["call_id"]: as_text(item.get("output", "")) for item in items if _is_result(item)}


def _is_result(item: Any) -> bool:
    return str(item.get("type")).endswith("_call_output")


def steered(items: Sequence[Any], steers: Sequence[Steer]) -> list[Any]:
    """A handoff may have trimmed the history, and providers refuse text between a call and its result."""

    def gap_from(at: int) -> int:
        while 0 < at < len(items) and (_is_result(items[at]) or items[at - 1].get("type") in ("reasoning", *_CALLS)):
            at += 1
        return at

    return with_steers(items, [each._replace(at=gap_from(each.at)) for each in steers], from_user)


def from_user(text: str) -> Any:
    return {"role": "user", "content": text}


def earlier(message: Message, native: Any) -> list[Any]:
    """A reply of the SDK's own keeps its reasoning. Each result is a function's, so each call must be one too."""
    if native and not any(item["type"] in _NOT_FUNCTIONS for item in native["output"]):
        return [*response_of(native).to_input_items()]
    text = for_model(message)
    if message.call:
        return [{"type": "function_call_output", "call_id": message.call.id, "output": text}]
    if message.role == "user":
        return [from_user(text)]
    calls = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name.rpartition(".")[2],
            "arguments": as_text(call.arguments if isinstance(call.arguments, dict) else {}),
        }
        for call in message.tool_calls
    ]
    return [*([{"role": "assistant", "content": text}] if text else []), *calls]
