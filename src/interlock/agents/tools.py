"""An agent's tools: what the model is told about each, and how a call that it makes becomes an effect."""

import functools
import inspect
import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..core.contracts import Contract
from ..core.errors import InterlockError, InvalidArguments, Unstorable, UsageError
from ..core.fidelity import SCALARS, Limits
from ..core.sameness import differences
from ..core.signatures import Signature
from ..core.text import shorten, suggestion
from ..core.values import Codec, dump
from ..engine.children import Delegation
from ..engine.context import Scope
from ..engine.operations import Operation
from ..engine.programs import Program
from ..engine.scheduler import Logic
from ..engine.secrets import offered_schema
from ..governance.gate import CallerKind
from .messages import ToolCall
from .results import HANDOFF

OUTPUT_TOOL = "final_result"
_MAX_NAME_LENGTH = 64
_NO_LIMITS = Limits(2**62, 128)  # The call itself is held to the settings.
MAX_SHOWN_ARGUMENTS = 10_000


class Definition(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


def wire_name(name: str) -> str:
    """A name in the only form that every provider accepts."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:_MAX_NAME_LENGTH] or "_"


def object_schema(parameters: Mapping[str, inspect.Parameter], schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """One JSON Schema of all arguments, from that of each."""
    properties, shared = {name: dict(each) for name, each in schemas.items()}, dict[str, Any]()
    for each in properties.values():
        shared |= each.pop("$defs", {})
    required = [name for name, each in parameters.items() if _is_required(each)]
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    return schema | ({"$defs": shared} if shared else {})


def _is_required(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic


class Tool:
    def __init__(self, operation: Operation[..., Any]) -> None:
        self.operation = operation
        self.name = wire_name(operation.name)
        self.hands_off = operation.contract.provider == HANDOFF
        program = operation.program if isinstance(operation, Delegation) else None
        self._agent = program if program and program.kind == "agent" else None
        self.parameters = dict(operation.signature.parameters)
        if self._agent:  # A model gives another agent a task, and does not write its history.
            self.parameters = {} if self.hands_off else {"prompt": self.parameters["prompt"]}

    @functools.cached_property
    def definition(self) -> Definition:
        self.operation.terms()  # Refuses a return type that cannot be stored.
        properties = {}
        for name, each in self.parameters.items():
            declared = self.operation.signature.codecs[name].schema
            if (offered := offered_schema(self.operation.contract, name, declared, _is_required(each))) is not None:
                properties[name] = offered
        return Definition(self.name, self._description(), object_schema(self.parameters, properties))

    def _description(self) -> str:
        if self._agent is None:
            return inspect.cleandoc(self.operation.__doc__ or "")
        use = "Hands the conversation over to" if self.hands_off else "Gives a task, with all that it needs to know, to"
        return f"{use} the agent {self._agent.name}. {getattr(self._agent, 'description', '')}".strip()

    def validate(self, given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            raise InvalidArguments(f"The arguments of {self.name} must be one JSON object, by parameter name.")
        if self._agent:
            for name in given.keys() - self.parameters.keys():
                raise InvalidArguments(f"{self.name} has no parameter {shorten(name, 80)!r}.")
            if not self.hands_off and not str(given.get("prompt", "")).strip():
                raise InvalidArguments(f"{self.name} needs a prompt.")
        signature, given = self.operation.signature, {"prompt": ""} if self.hands_off else given
        arguments = signature.from_plain(given)
        if not SCALARS.issuperset(map(type, arguments.values())):
            # A default such as a new UUID would differ on replay, so the call would not be the approved one.
            once, again = (signature.to_plain(each, _NO_LIMITS) for each in (arguments, signature.from_plain(given)))
            if unstable := [difference.partition(" was ")[0] for difference in differences(once, again)]:
                raise InvalidArguments(f"{self.name} needs a value for {', '.join(unstable[:10])}.")
        return arguments

    def logic(self, scope: Scope, call: ToolCall, caller: CallerKind, objection: InterlockError | None) -> Logic:
        """A call that cannot be made is recorded all the same, so that the model's mistake has a result."""
        operation = self.operation
        if objection is None:
            try:
                begin = operation.start if isinstance(operation, Delegation) else operation.logic
                return begin(scope, self.validate(call.arguments), caller)
            except UsageError as error:
                objection = error
        fits = isinstance(call.arguments, dict) and len(dump(call.arguments)) <= MAX_SHOWN_ARGUMENTS
        return operation.logic(scope, call.arguments if fits else {}, caller, invalid=objection)


class Output:
    """The tool with which a model gives an output that is not text."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        schema = dict(codec.schema)
        shared = schema.pop("$defs", {})
        inner = shared.get(schema.get("$ref", "").rpartition("/")[2], schema)
        self._wrapped = "properties" not in inner
        whole = {"type": "object", "properties": {"value": schema}, "required": ["value"]} if self._wrapped else inner
        if shared and b'"$ref"' in dump(whole):
            whole = {**whole, "$defs": shared}
        self.definition = Definition(OUTPUT_TOOL, "Gives your final answer, which ends your turn.", whole)

    def read(self, call: ToolCall) -> Any:
        if not isinstance(call.arguments, dict) or (self._wrapped and "value" not in call.arguments):
            raise InvalidArguments(f"The arguments of {OUTPUT_TOOL} must be one JSON object that fits its schema.")
        try:
            return self._codec.decode(dump(call.arguments["value"] if self._wrapped else call.arguments))
        except Unstorable as error:
            raise InvalidArguments(f"The answer does not fit: {error}. Correct it and call again.") from None


def toolbox(agent: str, capabilities: Iterable[Any], handoffs: Iterable[Program[..., Any]]) -> dict[str, Tool]:
    operations = [_as_capability(agent, each) for each in capabilities]
    operations += [
        Delegation(each, Contract(f"transfer_to_{each.name}", "capability", "query", provider=HANDOFF))
        for each in handoffs
    ]
    tools: dict[str, Tool] = {}
    for tool in map(Tool, operations):
        if tool.name in tools or tool.name == OUTPUT_TOOL:
            raise UsageError(f"The tool name {tool.name!r} is taken in the agent {agent}. Give the tool another name=.")
        tools[tool.name] = tool
    return tools


def _as_capability(agent: str, given: Any) -> Operation[..., Any]:
    if isinstance(given, Program):
        # An agent's writes each pass the gate. A workflow's steps do not, so the call itself counts as one.
        contract = Contract(given.short_name, "capability", "query" if given.kind == "agent" else "mutation")
        return Delegation(given, contract)
    if isinstance(given, Operation) and given.contract.kind == "capability":
        return given
    name = getattr(given, "__name__", repr(given))
    if isinstance(given, Operation):
        raise UsageError(
            f"{name} is a step, which runs with no approval, so the agent {agent} may not call it. "
            "Decorate it with @capability instead."
        )
    raise UsageError(f"{name} cannot be a tool of the agent {agent}. Decorate it with @capability.")


def no_such_tool(name: str, known: Iterable[str]) -> InvalidArguments:
    name, known = shorten(name, 80), list(known)
    hint = suggestion(name, known) or f" The tools are: {', '.join(known) or 'none'}."
    return InvalidArguments(f"There is no tool {name!r}.{hint}")


@functools.lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    """And not for every model call."""
    logging.getLogger("interlock").warning("%s", message)


@functools.cache
def marker(name: str) -> Operation[[], Any]:
    """Records how a call ended that has no capability behind it."""
    return Operation(object, Contract(name, "helper", "query"), Signature(lambda: None, name))
