"""Programs as a client sees them: enough to draw a form, or to read words from a command line."""

import contextlib
import inspect
from collections.abc import Collection, Mapping
from typing import Any, Literal

from msgspec import Struct

from ..agents import Agent
from ..agents.conversing import Conversing
from ..agents.tools import Tool, object_schema
from ..core.errors import UsageError
from ..core.records import OperationClass
from ..core.signatures import Signature
from ..core.values import Limits, dump
from ..engine.programs import Program
from ..settings import Settings

_Parameter = inspect.Parameter


class _Callable(Struct, frozen=True, kw_only=True):
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of the arguments, with its properties in the order of the signature."""
    positional: list[str]
    """The parameters that can be given by position."""
    rest: str | None
    """The parameter that takes further values by position, as a list."""
    extra: str | None
    """The parameter that takes further values by name, as an object."""


class ToolView(_Callable, frozen=True):
    name: str
    operation: OperationClass
    risk: str


class ProgramView(_Callable, frozen=True):
    name: str
    """Its name in the application."""
    program: str
    """Its durable name, as executions have it."""
    kind: Literal["workflow", "agent"]
    tools: list[ToolView]
    """Those of an agent that a person may call."""
    max_attachment_bytes: int = 0
    """Of one message to an agent."""


def program_view(name: str, program: Program[..., Any], settings: Settings, *, with_defaults: bool) -> ProgramView:
    """A start saves its defaults as content, so they are for those who may read that."""
    signature, schema = program.signature, dict[str, Any](type="object", properties={})
    if isinstance(program, Conversing):
        schema = _schema(signature, {"prompt": signature.parameters["prompt"]})
        described = _described(program.description, schema, signature)
        if not isinstance(program, Agent):
            return ProgramView(name, program.name, "agent", [], **described)
        tools = [view for tool in program.tools.values() if (view := _tool_view(tool, with_defaults))]
        return ProgramView(name, program.name, "agent", tools, settings.max_attachment_bytes, **described)
    with contextlib.suppress(UsageError):  # Starting it says what is wrong. The other programs are still listed.
        schema = _schema(signature, signature.parameters)
    schema = _with_defaults(schema, signature) if with_defaults else schema
    description = inspect.cleandoc(program.fn.__doc__ or "")
    return ProgramView(name, program.name, "workflow", [], **_described(description, schema, signature))


def _tool_view(tool: Tool, with_defaults: bool) -> ToolView | None:
    contract, signature = tool.operation.contract, tool.operation.signature
    if tool.hands_off or contract.audience == "agent":
        return None
    try:
        _, description, schema = tool.definition
    except UsageError:
        return None
    schema = _with_defaults(schema, signature, contract.secret) if with_defaults else schema
    return ToolView(tool.name, contract.operation, contract.risk, **_described(description, schema, signature))


def _described(description: str, schema: dict[str, Any], signature: Signature) -> dict[str, Any]:
    parameters = [signature.parameters[name] for name in schema["properties"]]
    by_kind = {each.kind: each.name for each in parameters}
    return {
        "description": description,
        "parameters": schema,
        "positional": [each.name for each in parameters if each.kind <= _Parameter.POSITIONAL_OR_KEYWORD],
        "rest": by_kind.get(_Parameter.VAR_POSITIONAL),
        "extra": by_kind.get(_Parameter.VAR_KEYWORD),
    }


def _schema(signature: Signature, parameters: Mapping[str, _Parameter]) -> dict[str, Any]:
    return object_schema(parameters, {name: signature.codecs[name].schema for name in parameters})


def _with_defaults(schema: dict[str, Any], signature: Signature, secret: Collection[str] = ()) -> dict[str, Any]:
    properties = dict(schema["properties"])
    for name in properties.keys() - set(secret):
        default, codec = signature.parameters[name].default, signature.codecs[name]
        # Pydantic's secret types are written as asterisks, which a form would send back as the value.
        if default is not _Parameter.empty and b'"writeOnly"' not in dump(codec.schema):
            with contextlib.suppress(UsageError):
                properties[name] = {**properties[name], "default": codec.to_plain(codec.validate(default), Limits())}
    return {**schema, "properties": properties}
