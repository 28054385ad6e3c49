"""LangChain's messages, replies and tool outputs as JSON data, and back."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.decisions.types import ClassifierResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, messages_from_dict
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command, Overwrite, Send
from pydantic import ValidationError

from ...agents.errors import ModelError
from ...agents.messages import Message, ToolCall, as_text, for_model
from ...core.text import storable
from ..exchanges import Noted, Outcome, Reply, ToolSpec

_KIND = "interlock:kind"
_CLASSES: dict[str, Any] = {"command": Command, "send": Send, "overwrite": Overwrite}
WHY_IT_ENDED = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_AT_THE_LIMIT = ("length", "max_tokens", "MAX_TOKENS", "incomplete")


def text_of(message: BaseMessage) -> str:
    return str(message.text)


def name_of(model: BaseChatModel) -> str:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)


# Models.


def reply_of(model: BaseChatModel, result: LLMResult) -> Reply:
    generations = [each for each in result.generations[0] if isinstance(each, ChatGeneration)]
    if not generations or not isinstance(message := generations[0].message, AIMessage):
        raise ModelError(f"The model {name_of(model)} gave no reply.")
    about, usage = message.response_metadata, message.usage_metadata
    calls = [*message.tool_calls, *message.invalid_tool_calls]
    return Reply(
        [_stored_message(each.message) for each in generations],
        text_of(message),
        [ToolCall(call["id"] or "", call["name"] or "", call["args"] or {}) for call in calls],
        about.get("model_name") or name_of(model),
        usage["input_tokens"] if usage else 0,
        usage["output_tokens"] if usage else 0,
        truncated=any(about.get(key) in _AT_THE_LIMIT for key in WHY_IT_ENDED),
    )


def decision_of(response: ClassifierResponse) -> Reply:
    usage = response.usage
    return Reply(
        response.model_dump(mode="json"),
        model=response.model,
        input_tokens=usage["input_tokens"] if usage else 0,
        output_tokens=usage["output_tokens"] if usage else 0,
    )


def result_of(replies: Sequence[Reply]) -> LLMResult:
    return LLMResult(
        generations=[[ChatGeneration(message=each) for each in messages_from_dict(reply.native)] for reply in replies]
    )


def earlier_message(message: Message, native: Any) -> BaseMessage:
    if native:
        return messages_from_dict(native)[0]
    if message.call:
        status = "success" if message.state == "done" else "error"
        return ToolMessage(for_model(message), tool_call_id=message.call.id, name=message.call.name, status=status)
    if message.role == "user":
        return HumanMessage(message.text)
    calls = [
        {"id": call.id, "name": call.name, "args": call.arguments if isinstance(call.arguments, dict) else {}}
        for call in message.tool_calls
    ]
    return AIMessage(for_model(message), tool_calls=calls)


def _stored_message(message: BaseMessage) -> dict[str, Any]:
    """A reply may hold objects, such as a parsed output, which `message_to_dict` would leave as they are."""
    if isinstance(message.content, str):
        message = message.model_copy(update={"content": storable(message.content)})
    return {"type": message.type, "data": message.model_dump(mode="json")}


# Tools.


def spec_of(tool: BaseTool) -> ToolSpec:
    offered = convert_to_openai_tool(tool).get("function", {})
    schema = offered.get("parameters", {})
    if (config := getattr(tool.args_schema, "model_config", None)) is not None and config.get("extra") != "allow":
        # LangChain drops an unknown argument, such as an invented dry_run, which an approver would have believed.
        schema = {**schema, "additionalProperties": False}
    return ToolSpec(tool.name, offered.get("description", tool.description), schema)


def split_input(
    tool: BaseTool, spec: ToolSpec, tool_input: str | dict[str, Any]
) -> tuple[dict[str, Any], Callable[[dict[str, Any]], Any]]:
    """The call's own arguments, and what makes an input of such arguments again, with the state that was injected."""
    properties = spec.schema.get("properties", {})
    if isinstance(tool_input, str):
        only = next(iter(properties), "input")
        return {only: tool_input}, lambda arguments: arguments[only]
    own = tool._filter_injected_args(tool_input).keys() | properties.keys()
    injected = {name: value for name, value in tool_input.items() if name not in own}
    return {name: value for name, value in tool_input.items() if name in own}, lambda arguments: arguments | injected


def problem_of(error: Exception) -> str:
    """Pydantic's own text quotes the input, with the injected state in it."""
    if not isinstance(error, ValidationError):
        return storable(str(error))
    return storable("; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()))


def stored_output(output: Any, call_id: str | None, updates: Sequence[Any]) -> Any:
    """What a model is told, which is also what a person or a reconciler supplies. The rest goes into notes."""
    notes = {"updates": _plain(updates)} if updates else {}
    if isinstance(output, ToolMessage) and output.artifact is None and not output.additional_kwargs:
        output = output.content
    elif isinstance(output, ToolMessage | Command) or (call_id and isinstance(output, list)):
        notes["output"], told = _plain(output), _answer_in(output, call_id)
        output = told.content if told else ""
    return Noted(output, notes) if notes else output


def updates_of(outcome: Outcome) -> list[tuple[str, Any]]:
    """What the tool wrote to the graph's state by itself, as the file tools of Deep Agents do."""
    return [(channel, value) for channel, value in _rebuilt((outcome.notes or {}).get("updates", []))]


def output_of(outcome: Outcome, name: str, call_id: str | None) -> Any:
    """A model's call always gets a message. Code that calls a tool itself gets its value or its exception."""
    if outcome.notes and "output" in outcome.notes:
        output = _rebuilt(outcome.notes["output"])
        if outcome.remarks and (told := _answer_in(output, call_id)):
            told.content = _remarked(outcome, told.content)
        return output
    if call_id is None:
        if outcome.error:
            raise outcome.error
        return outcome.value
    if not outcome.ok:
        return ToolMessage(outcome.text, tool_call_id=call_id, name=name, status="error")
    return ToolMessage(_remarked(outcome, outcome.value), tool_call_id=call_id, name=name)


def _remarked(outcome: Outcome, content: Any) -> Any:
    if not (isinstance(content, list) and content and all(isinstance(it, dict) and "type" in it for it in content)):
        return "\n".join(filter(None, [outcome.remarks, as_text(content)]))
    return [{"type": "text", "text": outcome.remarks}, *content] if outcome.remarks else content


def _answer_in(output: Any, call_id: str | None) -> ToolMessage | None:
    if isinstance(output, ToolMessage):
        return output if call_id in (None, output.tool_call_id) else None
    if isinstance(output, Command):
        return _answer_in(output.update, call_id)
    members = output.values() if isinstance(output, dict) else output if isinstance(output, list | tuple) else ()
    return next(filter(None, (_answer_in(each, call_id) for each in members)), None)


def _plain(value: Any) -> Any:
    """Only these few classes are ever rebuilt, whatever a tool's output says."""
    if isinstance(value, BaseMessage):
        return {_KIND: "message", "is": _stored_message(value)}
    if isinstance(value, Send):
        return {_KIND: "send", "is": _plain({"node": value.node, "arg": value.arg})}
    if isinstance(value, Command | Overwrite):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init}
        return {_KIND: "command" if isinstance(value, Command) else "overwrite", "is": _plain(fields)}
    if isinstance(value, dict):
        plain = {key: _plain(each) for key, each in value.items()}
        return {_KIND: "dict", "is": [[*pair] for pair in plain.items()]} if _KIND in plain else plain
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def _rebuilt(plain: Any) -> Any:
    if isinstance(plain, list):
        return [_rebuilt(each) for each in plain]
    if not isinstance(plain, dict):
        return plain
    match plain.get(_KIND):
        case "message":
            return messages_from_dict([plain["is"]])[0]
        case "dict":
            return {key: _rebuilt(each) for key, each in plain["is"]}
        case str(kind) if kind in _CLASSES:
            return _CLASSES[kind](**_rebuilt(plain["is"]))
    return {key: _rebuilt(each) for key, each in plain.items()}
