"""`protect`: a compiled graph as a program."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, Unpack, overload

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel

from ...agents.errors import InvalidOutput
from ...core.errors import UsageError
from ..bridge import Bridge
from ..program import Ending, Options, Protected
from ..surveys import Description
from ..terms import Terms
from . import codecs, hooks
from .calls import Calls
from .survey import INSTEAD_OF_INTERRUPTS, Survey

T = TypeVar("T")
Graph = Pregel[Any, Any, Any, Any]


@overload
def protect(
    graph: Graph,
    *,
    output: type[T],
    name: str | None = ...,
    tools: Mapping[str, Terms] | None = ...,
    replayable: Sequence[str] = ...,
    dynamic_tools: bool = ...,
    config: RunnableConfig | None = ...,
    context: Any = ...,
    **options: Unpack[Options],
) -> Protected[T]: ...
@overload
def protect(
    graph: Graph,
    *,
    name: str | None = ...,
    tools: Mapping[str, Terms] | None = ...,
    replayable: Sequence[str] = ...,
    dynamic_tools: bool = ...,
    config: RunnableConfig | None = ...,
    context: Any = ...,
    **options: Unpack[Options],
) -> Protected[Any]: ...
def protect(
    graph: Graph,
    *,
    output: Any = None,
    name: str | None = None,
    tools: Mapping[str, Terms] | None = None,
    replayable: Sequence[str] = (),
    dynamic_tools: bool = False,
    config: RunnableConfig | None = None,
    context: Any = None,
    **options: Unpack[Options],
) -> Protected[Any]:
    """Makes each chat model call and tool call of an agent or a compiled graph an effect. The graph is not changed.

    `tools` holds terms by the tool's name: one with none is a mutation that asks. With `dynamic_tools`, they may name
    tools that appear only as it runs. `replayable` names your own nodes and middleware that are safe to run again.
    `output` is the type of the state's `structured_response`. `config` and `context` are passed to each run.
    """
    if not isinstance(graph, Pregel):
        raise UsageError(f"protect() takes what create_agent() or a graph's compile() returns, not {graph!r}.")
    survey = Survey(graph, replayable, dynamic_tools)
    name = name or (None if graph.name == "LangGraph" else graph.name)
    return ProtectedGraph(survey, config, context, name, tools, output or survey.output, options)


class ProtectedGraph(Protected[T]):
    framework = "langchain"
    agent: Graph

    def __init__(
        self,
        survey: Survey,
        config: RunnableConfig | None,
        context: Any,
        name: str | None,
        tools: Mapping[str, Terms] | None,
        output: Any,
        options: Options,
    ) -> None:
        self._survey, self._config, self._context = survey, config, context
        super().__init__(survey.graph, name, tools, output=output, **options)
        hooks.install()

    def describe(self) -> Description:
        # It tells one account's agent from another's. As a tuple it matches no source text, which may hold a key.
        self._survey.code["config and context"] = (self._config, self._context)
        return self._survey

    async def run(self, bridge: Bridge, prompt: str, state: Any) -> Ending:
        if state is None:
            state = {"messages": [codecs.earlier_message(each, bridge.native(each)) for each in bridge.earlier]}
        given = {**state, "messages": [*state["messages"], HumanMessage(prompt)]}
        given.pop("structured_response", None)
        calls = Calls(bridge)
        config = merge_configs(self._config, {"callbacks": [hooks.Backstop()]})
        if self._survey.needs_threads:
            state = await asyncio.to_thread(lambda: self.agent.invoke(given, config, context=self._context))
        else:
            state = await self.agent.ainvoke(given, config, context=self._context)
        if "__interrupt__" in state:
            raise UsageError(f"The graph of {self.name} called interrupt(). {INSTEAD_OF_INTERRUPTS}")
        await calls.note_answers(state["messages"])
        return Ending(self._output_of(state), state)

    def _output_of(self, state: dict[str, Any]) -> Any:
        if self.output is str:
            last = state["messages"][-1] if state["messages"] else AIMessage("")
            return codecs.text_of(last)
        if state.get("structured_response") is None:
            raise InvalidOutput(f"The agent {self.name} ended with no structured_response in its state.")
        return state["structured_response"]
