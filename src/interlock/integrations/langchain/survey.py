"""What a compiled graph is made of. It keeps its models, tools and middleware in closures, so those are searched."""

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, ShellToolMiddleware
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph

from ...core.errors import UsageError
from ...core.text import suggestion
from ...engine import project
from ...engine.operations import Operation
from ...engine.revisions.objects import attributes, cells_of, is_a, is_own_class, is_own_function
from ...engine.revisions.sources import global_names
from ..surveys import Description
from . import codecs

BY_THE_PROVIDER = "the model's provider runs it"
INSTEAD_OF_INTERRUPTS = (
    "Interlock does the waiting: a tool asks for approval by its Terms, and a node asks a person with interlock.ask()."
)
_REPLAYED = (
    "it is your own code, which each replay runs again. Only its chat model, tool and @step calls are journaled. If "
    "it does nothing else that matters, name it in replayable=[...]"
)
_IN_THREADS = (
    "a tool or a model that it calls in a thread of its own is not seen. Use batch(), or asyncio.gather() in an "
    "async node"
)
_THREADS = (ThreadPoolExecutor, threading.Thread)
_MAX_MEMBERS = 1000
_FUNCTION_KEYS = {"function", "name", "title", "function_declarations", "toolSpec"}


def hosted_tools(offered: Any) -> set[str]:
    """Among the tools that are bound to a model, those in a provider's own form."""
    names = set()
    for tool in offered if isinstance(offered, list | tuple) else ():
        if not isinstance(tool, dict) or "input_schema" in tool:
            continue
        if "type" not in tool and not tool.keys() & _FUNCTION_KEYS:
            names |= set(tool)
        elif tool.get("type", "function") not in ("function", "custom", "object"):
            names.add(str(tool.get("name") or tool.get("server_label") or tool["type"]))
    return names


def nested_tool(name: str, outer: str) -> tuple[str, str]:
    return f"{name} in {outer}", f"the tool {outer} calls it, so only the terms of {outer} hold for it"


class _Place(NamedTuple):
    node: str
    """The node or middleware that it belongs to."""
    tool: str = ""
    """The tool inside whose effect it runs."""
    own: bool = False
    """The author's code leads to it, so that a revision finds it from there."""
    routing: bool = False
    """It only decides something, as an edge or a middleware's option does."""
    retried: bool = False
    """Its node has a retry policy."""


class Survey(Description):
    def __init__(self, graph: Pregel[Any, Any, Any, Any], replayable: Sequence[str], dynamic_tools: bool) -> None:
        super().__init__(open_ended=dynamic_tools)
        self.graph = graph
        self.output: Any = str
        self.needs_threads = False
        """It has middleware with no async form, so LangChain can run it only with `invoke`."""
        self._seen: dict[tuple[int, str, str], Any] = {}
        if "messages" not in graph.channels:
            raise UsageError(
                "protect() gives a graph its prompt in the state's `messages`, and this graph has none. Build it on "
                "MessagesState, or make it a subgraph of one that is."
            )
        self._todo: deque[tuple[Any, _Place]] = deque()
        self._visit(graph, _Place(""))
        while self._todo:
            self._look_at(*self._todo.popleft())
        if isinstance(replayable, str):
            raise UsageError(f"replayable takes a list of names, as in replayable=[{replayable!r}].")
        replayed = [name for name, why in self.unprotected.items() if why == _REPLAYED]
        for name in replayable:
            if name not in replayed:
                hint = suggestion(str(name), replayed) or f" Those are: {', '.join(replayed) or 'none'}."
                raise UsageError(f"replayable names {name!r}, which is no node or middleware of your own.{hint}")
            self.unprotected.pop(name, None)
        for name in self.specs:  # Some tools are offered in the provider's form and run by middleware.
            if self.unprotected.get(name) == BY_THE_PROVIDER:
                del self.unprotected[name]

    def _visit(self, value: Any, at: _Place) -> None:
        if is_a(value, AgentMiddleware):  # It is met in several nodes, and goes by its own name.
            at = _Place(value.name, at.tool)
        if (key := (id(value), at.node, at.tool)) not in self._seen:
            self._seen[key] = value  # Kept, so that its id is not used again.
            self._todo.append((value, at))

    def _look_at(self, value: Any, at: _Place) -> None:
        if is_a(value, Pregel):
            self._graph(value, at)
        elif is_a(value, BaseTool):
            self._tool(value, at)
        elif is_a(value, BaseChatModel):
            self._state(f"model of {at.tool or at.node}", codecs.name_of(value))
            self._keep(f"model of {at.tool or at.node}", value)
        elif is_a(value, AgentMiddleware):
            self._middleware(value, at)
        elif is_a(value, RemoteGraph):
            self.unprotected[at.node] = "it runs on another server"
        elif any(value is each for each in _THREADS) or is_a(value, ThreadPoolExecutor):
            if at.own and not at.tool:
                self.unprotected[f"threads of {at.node}"] = _IN_THREADS
        elif is_a(value, FunctionType):
            self._function(value, at)
        elif is_a(value, MethodType):
            self._visit(value.__self__, at)
            if not is_a(value.__self__, AgentMiddleware):
                self._visit(value.__func__, at)
        elif not is_a(value, Operation):
            for each in self._members(value, at):
                self._visit(each, at)

    def _members(self, value: Any, at: _Place) -> list[Any]:
        if is_a(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if is_a(value, dict, list, tuple):
            members = list(value.values() if is_a(value, dict) else value)[:_MAX_MEMBERS]
            # A tool that is a toolkit's method leads to the list of its siblings, which it need not call.
            return [] if any(is_a(each, BaseTool) and each.name == at.tool for each in members) else members
        if is_a(value, RunnableBinding) and not at.tool:
            self.unprotected |= dict.fromkeys(sorted(hosted_tools(value.kwargs.get("tools"))), BY_THE_PROVIDER)
        if is_own_class(type(value)):
            return [*attributes(value).values(), *_methods(value)]
        return list(attributes(value).values()) if is_a(value, Runnable) else []

    def _graph(self, graph: Pregel[Any, Any, Any, Any], at: _Place) -> None:
        if not at.tool:
            _check(graph)
            if at.retried:  # LangGraph does not know of one that the node reaches through a helper or a table.
                raise _retried_subgraph(at.node)
            if graph.store is not None:
                self.unprotected["store"] = "what a node or middleware writes to it, each replay writes again"
        builder = getattr(graph, "builder", None)
        self._state(
            f"graph of {at.tool or at.node}".removesuffix(" of "), sorted(map(list, getattr(builder, "edges", ())))
        )
        for name, node in graph.nodes.items():
            inside = at._replace(node=f"{at.node}/{name}".lstrip("/"), own=False, retried=bool(node.retry_policy))
            if node.retry_policy and node.subgraphs and not at.tool:
                raise _retried_subgraph(name)
            self._visit(node.bound, inside)
            self._visit(getattr(builder, "branches", {}).get(name), inside._replace(routing=True))

    def _tool(self, tool: BaseTool, at: _Place) -> None:
        if not at.tool:
            self.specs[tool.name] = codecs.spec_of(tool)
        elif at.tool != tool.name:
            self.unprotected.update([nested_tool(tool.name, at.tool)])
        inside = _Place("", at.tool or tool.name)
        self._keep_class(tool, inside)
        for each in (getattr(tool, "func", None), getattr(tool, "coroutine", None), *_methods(tool)):
            self._visit(each, inside)

    def _middleware(self, middleware: AgentMiddleware[Any, Any], at: _Place) -> None:
        cls = type(middleware)
        if not at.tool:
            if isinstance(middleware, HumanInTheLoopMiddleware):
                raise UsageError(f"Leave {middleware.name} out. {INSTEAD_OF_INTERRUPTS}")
            if isinstance(middleware, ShellToolMiddleware):
                raise UsageError(
                    f"Leave {middleware.name} out: each replay would start a new shell and run its startup commands. "
                    "Give the agent a tool that runs one command."
                )
            self.needs_threads |= any(
                getattr(cls, hook) is not getattr(AgentMiddleware, hook)
                and getattr(cls, f"a{hook}") is getattr(AgentMiddleware, f"a{hook}")
                for hook in ("wrap_model_call", "wrap_tool_call")
            )
        self._state("middleware", middleware.name)
        self._keep_class(middleware, at)
        # A decorator such as @wrap_model_call makes a class whose methods hold the author's function.
        for each in (*_methods(middleware), *(each for each in vars(cls).values() if is_a(each, FunctionType))):
            self._visit(each, at)
        self._visit(attributes(middleware), at._replace(routing=True))

    def _function(self, fn: FunctionType, at: _Place) -> None:
        held = dict(_captured(fn))
        if is_own_function(fn):
            if not at.own:
                self._keep(f"{f'tool {at.tool}' if at.tool else at.node} {fn.__name__}", fn)
                if not (at.tool or at.routing):
                    self.unprotected[at.node] = _REPLAYED
            at = at._replace(own=True)
            held |= _named(fn)
        elif fn.__module__ == "langchain.agents.factory":
            self._agent(held, at)
        for each in held.values():
            self._visit(each, at)

    def _agent(self, held: dict[str, Any], at: _Place) -> None:
        """From a closure of `create_agent`."""
        if isinstance(prompt := held.get("system_message"), SystemMessage):
            self._state("instructions", codecs.text_of(prompt))
        if not at.tool:
            self.unprotected |= dict.fromkeys(sorted(hosted_tools(held.get("default_tools"))), BY_THE_PROVIDER)
        strategy = held.get("initial_response_format")
        if isinstance(strategy, AutoStrategy | ProviderStrategy | ToolStrategy) and (at.node, at.tool) == ("model", ""):
            self.output = dict[str, Any] if isinstance(strategy.schema, dict) else strategy.schema

    def _state(self, name: str, fact: Any) -> None:
        while self.facts.setdefault(name, fact) != fact:
            name += "'"

    def _keep(self, label: str, code: Any) -> None:
        if all(code is not each for each in self.code.values()):
            while self.code.setdefault(label, code) is not code:
                label += "'"

    def _keep_class(self, value: Any, at: _Place) -> None:
        if is_own_class(type(value)):
            self._keep(f"{at.tool or at.node} {type(value).__name__}", value)


def _check(graph: Pregel[Any, Any, Any, Any]) -> None:
    if graph.checkpointer:
        raise UsageError(
            "This graph has a checkpointer, from which a replay would resume a second time. Leave it out: Interlock "
            "recovers the run, and a conversation keeps its messages."
        )
    if graph.interrupt_before_nodes or graph.interrupt_after_nodes:
        raise UsageError(f"Leave interrupt_before and interrupt_after out. {INSTEAD_OF_INTERRUPTS}")
    if graph.cache is not None:
        raise UsageError(
            "This graph has a cache, with which a replay would skip calls that are on record. Leave it out."
        )


def _retried_subgraph(node: str) -> UsageError:
    return UsageError(
        f"The retry policy of the node {node} would repeat the writes of its subgraph. Put it on the subgraph's own "
        "nodes."
    )


def _methods(value: Any) -> list[FunctionType]:
    bases = filter(is_own_class, type(value).__mro__)
    return [each for base in bases for each in vars(base).values() if is_own_function(each)]


def _captured(fn: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in cells_of(fn).items():
        with contextlib.suppress(ValueError):  # Not assigned yet.
            yield name, cell.cell_contents


def _named(fn: FunctionType) -> dict[str, Any]:
    """The module-level objects that it uses, also through another module of the application."""
    found = {name: fn.__globals__[name] for name in sorted(global_names(fn.__code__)) if name in fn.__globals__}
    for name, module in tuple(found.items()):
        if is_a(module, ModuleType) and project.is_own(vars(module)):
            found |= {f"{name}.{each}": vars(module)[each] for each in fn.__code__.co_names if each in vars(module)}
        elif is_a(module, ModuleType) and module.__name__ in ("concurrent", "concurrent.futures", "threading"):
            found |= {each.__name__: each for each in _THREADS if each.__name__ in fn.__code__.co_names}
    return found
