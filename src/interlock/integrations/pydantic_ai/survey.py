"""What can be told of an agent before it runs: its tools, its code, and what escapes Interlock."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from pydantic_ai import (
    Agent,
    CombinedToolset,
    ExternalToolset,
    FunctionToolset,
    PrefixedToolset,
    RenamedToolset,
    Tool,
    WrapperToolset,
)
from pydantic_ai.capabilities import Hooks, ProcessEventStream, ProcessHistory
from pydantic_ai.toolsets import DynamicToolset

from ...core.errors import UsageError
from ..exchanges import ToolSpec
from ..surveys import HOSTED, Description, refusal_of_hosted, two_tools_named
from . import internals, outputs, requests
from .toolsets import is_stock

_CALLING_HOOKS = (Hooks, ProcessHistory, ProcessEventStream)
_HOOKS = "they run again on each replay, so what they do outside belongs in a @step or a @durable_operation"
ON_DELEGATES = "name a tool that only runs agents in delegates=, and their calls are protected one by one"
_MCP_HOOK = "it runs inside the approved call, so any other or further call that it makes of the server is unseen"


class Survey(Description):
    def __init__(self, hosted: Collection[str] = ()) -> None:
        super().__init__()
        self.tools: dict[str, Tool[Any]] = {}
        self._hosted = hosted

    def add(self, agent: Agent[Any, Any], of: str = "") -> None:
        """`of` sets a delegate's labels apart."""
        model = agent.model
        self.facts[f"{of}model"] = model if isinstance(model, str | None) else model.model_id
        self._note_each(f"{of}instructions", internals.instructions_of(agent))
        self._note_each(f"{of}validator", internals.validators_of(agent))
        capabilities = capabilities_of(agent)
        own = [type(each) for each in capabilities if _is_authors(type(each))]
        self._note_each(f"{of}capability", own)
        hooked = [*own, *(type(each) for each in capabilities if isinstance(each, _CALLING_HOOKS))]
        names = [each.__name__ for each in hooked] + ["on_event"] * internals.listens_to_events(agent)
        self.unprotected |= {f"hooks of {name}": _HOOKS for name in names}
        self.add_tools(agent, of)
        for name, writes in requests.hosted_among(
            agent.root_capability.get_native_tools(), agent.model_settings
        ).items():
            if writes and name not in self._hosted:
                raise UsageError(refusal_of_hosted(name, requests.INSTEAD_OF_HOSTED))
            self.unprotected[name] = HOSTED

    def add_tools(self, agent: Agent[Any, Any], of: str = "") -> None:
        for number, toolset in enumerate(agent.toolsets):
            self._add_toolset(toolset, f"{of}toolset {number}", str)
        self.add_output(agent.output_type)

    def add_output(self, spec: Any) -> None:
        for tool in outputs.functions_in(spec):
            self._add_tool(tool.name, tool)

    def _add_toolset(self, toolset: Any, label: str, named: Callable[[str], str]) -> None:
        if is_stock(toolset, CombinedToolset):
            for number, each in enumerate(toolset.toolsets):
                self._add_toolset(each, f"{label}.{number}", named)
        elif is_stock(toolset, PrefixedToolset):
            self._add_toolset(toolset.wrapped, label, lambda name: named(f"{toolset.prefix}_{name}"))
        elif is_stock(toolset, RenamedToolset):
            new = {old: new for new, old in toolset.name_map.items()}
            self._add_toolset(toolset.wrapped, label, lambda name: named(new.get(name, name)))
        elif is_stock(toolset, WrapperToolset):
            self._add_toolset(toolset.wrapped, label, named)
        elif is_stock(toolset, ExternalToolset):
            self.unprotected |= {named(it.name): "the application runs it" for it in toolset.tool_defs}
        elif is_stock(toolset, FunctionToolset):
            self._note_each(f"{label} instructions", internals.instructions_of(toolset))
            for name, tool in toolset.tools.items():
                self._add_tool(named(name), tool)
        else:
            self.open_ended = True
            if isinstance(toolset, DynamicToolset):
                self.code[label] = toolset.toolset_func
            elif _is_authors(type(toolset)):
                self.code[label] = type(toolset)
            if hook := getattr(toolset, "process_tool_call", None):
                self.code[f"{label} hook"] = hook
                self.unprotected[f"process_tool_call of {toolset.id or label}"] = _MCP_HOOK

    def _add_tool(self, name: str, tool: Tool[Any]) -> None:
        if self.tools.setdefault(name, tool).function != tool.function:
            raise two_tools_named(name)
        self.specs.setdefault(name, ToolSpec(name, tool.description or "", tool.function_schema.json_schema))
        parts = {"tool": tool.function, "prepare": tool.prepare, "check": tool.args_validator}
        self.code |= {f"{role} {name}": fn for role, fn in parts.items() if fn}

    def _note_each(self, label: str, parts: list[Any]) -> None:
        for number, part in enumerate(parts):
            self.note(f"{label} {number}", part)


def capabilities_of(agent: Agent[Any, Any]) -> list[Any]:
    found: list[Any] = []
    agent.root_capability.apply(found.append)
    return found


def _is_authors(kind: type) -> bool:
    return not kind.__module__.startswith(("pydantic_ai.", "interlock."))


def why_nested(outer: str) -> str:
    return f"they run inside {outer}, which is journaled as one call; {ON_DELEGATES}"


def agents_with_tools_in(fn: Callable[..., Any]) -> list[str]:
    """The variables by which a function refers to agents that have tools of their own."""
    fn = inspect.unwrap(getattr(fn, "func", fn))
    code = getattr(fn, "__code__", None)
    if code is None:
        return []
    known = {name: fn.__globals__.get(name) for name in code.co_names}
    for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
        try:
            known[name] = cell.cell_contents
        except ValueError:  # It is assigned further down.
            continue
    return [name for name, value in known.items() if isinstance(value, Agent) and has_tools(value)]


def has_tools(agent: Agent[Any, Any]) -> bool:
    survey = Survey()
    survey.add_tools(agent)
    return bool(survey.tools) or survey.open_ended
