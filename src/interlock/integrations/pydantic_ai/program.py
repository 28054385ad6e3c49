"""`protect`: a Pydantic AI agent as a program."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar, Unpack

import pydantic_ai
from pydantic_ai import Agent, DeferredToolRequests, UsageLimits
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.durable_exec import replay_scope
from pydantic_ai.models import Model

from ...agents.errors import ModelError
from ...core.errors import UsageError
from ...core.text import suggestion
from ..bridge import Bridge
from ..contexts import Followed
from ..program import Ending, Options, Protected
from ..surveys import Description, hosted_allowed
from ..terms import Terms
from . import internals, outputs, requests, twins
from .durability import record_answers
from .passes import Pass, this_pass
from .survey import Survey, agents_with_tools_in, why_nested

T = TypeVar("T")

Delegates = Mapping[str, Agent[Any, Any] | Sequence[Agent[Any, Any]]]

_threads = ThreadPoolExecutor(1024, "interlock-tool")
"""For `def` tools. The engine can tell when a job of an executor has ended, and so when a write can no longer land."""


def protect(
    agent: Agent[Any, T],
    *,
    name: str | None = None,
    tools: Mapping[str, Terms] | None = None,
    model: Model | str | None = None,
    deps: Any = None,
    make_deps: Callable[[], Any] | None = None,
    delegates: Delegates | None = None,
    event_stream_handler: requests.Handler | None = None,
    usage_limits: UsageLimits | None = None,
    allow_hosted: Collection[str] = (),
    **options: Unpack[Options],
) -> Protected[T]:
    """The agent as a program that `runtime.start(..., "text")` takes. A tool without `Terms` is a write that asks.

    `deps` is shared by all runs, and `make_deps()` makes them for each attempt. `delegates` names the tools that only
    run other agents, whose calls are then protected one by one. `allow_hosted` accepts tools that the provider runs.
    """
    if not isinstance(agent, Agent):
        raise UsageError(f"protect() takes a pydantic_ai.Agent, not {type(agent).__name__}.")
    if make_deps is not None and (deps is not None or not callable(make_deps)):
        raise UsageError("Give protect() either deps=, or make_deps= with a function that returns them.")
    hosted = hosted_allowed(allow_hosted)
    if model is not None:
        agent = copy.copy(agent)
        agent.model = model
    if agent.model is None and not internals.may_choose_model(agent):
        raise UsageError("The agent has no model. Give protect() the one that you pass to run(), as model=.")
    twins.install()
    pydantic_ai.BANNER_ENABLED = False  # Showing it starts a check for new versions over the network.
    setup = _Setup(deps, make_deps, _checked(delegates or {}), event_stream_handler, usage_limits, hosted)
    return _Agent(agent, name or agent.name, tools, setup, **options)


class _Setup(NamedTuple):
    deps: Any
    make_deps: Callable[[], Any] | None
    delegates: dict[str, list[Agent[Any, Any]]]
    handler: requests.Handler | None
    usage_limits: UsageLimits | None
    hosted: frozenset[str]


def _checked(delegates: Any) -> dict[str, list[Agent[Any, Any]]]:
    if isinstance(delegates, Mapping):
        found = {tool: list(it) if isinstance(it, Sequence) else [it] for tool, it in delegates.items()}
        if all(isinstance(agent, Agent) for agents in found.values() for agent in agents):
            return found
    raise UsageError("delegates takes agents by the name of the tool that runs them, as in {'research': researcher}.")


class _Agent(Protected[T]):
    framework = "pydantic_ai"

    def __init__(
        self, agent: Agent[Any, T], name: str | None, tools: Any, setup: _Setup, **options: Unpack[Options]
    ) -> None:
        self._setup, self._given = setup, tools if isinstance(tools, Mapping) else {}
        if isinstance(tools, Mapping | None):  # What a delegate does is asked about call by call.
            tools = {**dict.fromkeys(setup.delegates, Terms(operation="query")), **(tools or {})}
        super().__init__(agent, name, tools, output=outputs.result_type(agent.output_type), **options)

    def describe(self) -> Description:
        setup = self._setup
        survey = Survey(setup.hosted)
        survey.add(self.agent)
        self._twin = twins.twin_of(self.agent, self.name, setup.handler)
        self._delegates: dict[int, Agent[Any, Any]] = {}
        for tool, agents in setup.delegates.items():
            for number, delegate in enumerate(agents):
                survey.add(delegate, f"delegate {tool} {number} ")
                self._delegates[id(delegate)] = twins.twin_of(delegate, delegate.name or tool)
        for name in setup.delegates:
            if name not in survey.tools:
                raise UsageError(
                    f"delegates names {name!r}, which is no function tool.{suggestion(name, survey.tools)}"
                )
            if not survey.tools[name].function_schema.is_async:
                raise UsageError(f"The tool {name} runs a delegate, so it must be an `async def`.")
        self._tools, self._nesting = survey.tools, set[str]()
        for name, each in survey.tools.items():
            for inner in () if name in setup.delegates else agents_with_tools_in(each.function):
                self._refuse_repeats(name, inner)
                self._nesting.add(name)
                survey.unprotected[f"tools of {inner}"] = why_nested(name)
        survey.note("deps", setup.make_deps)
        return survey

    def _refuse_repeats(self, tool: str, inner: str) -> None:
        options = getattr(self._given.get(tool), "options", {})
        if options.get("operation", "mutation") != "mutation" or options.get("idempotency", "none") != "none":
            raise UsageError(
                f"The terms of {tool} let it be repeated, and with it the tools of {inner}. "
                f"delegates={{{tool!r}: {inner}}} protects them one by one."
            )

    async def run(self, bridge: Bridge, prompt: str, state: Any) -> Ending:
        setup, twin = self._setup, self._twin
        if state is None:
            deps = setup.make_deps() if setup.make_deps else setup.deps
            followed = Followed(deps if setup.make_deps else None)
            known = frozenset(setup.delegates), self._delegates, self._tools, self._nesting
            this_pass.set(Pass(bridge, twin, *known, setup.hosted, followed))
            state = deps, requests.earlier_messages(bridge)
        deps, history = state
        this_pass.get().opening = True
        # Pydantic AI expects a history to hold the system prompt, and a conversation's messages do not.
        extras = [ReinjectSystemPrompt()] if bridge.earlier else []
        # A `def` hook runs in line, since the order in which threads end could not be replayed.
        with internals.disable_threads(), Agent.using_thread_executor(_threads), replay_scope():
            try:
                result = await twin.run(
                    prompt,
                    deps=deps,
                    message_history=history,
                    usage_limits=setup.usage_limits or UsageLimits(request_limit=None),
                    capabilities=extras,
                    infer_name=False,
                )
            except Exception as error:
                if cause := _recorded_cause(error):
                    raise cause from None
                raise
        await record_answers(bridge, result.all_messages())
        if isinstance(result.output, DeferredToolRequests):
            names = ", ".join(sorted({call.tool_name for call in result.output.calls}))
            raise UsageError(
                f"The agent {self.name} left a call of {names} to the application, but a turn cannot be handed its "
                "result later. Answer it in a HandleDeferredToolCalls capability, or make it a function tool."
            )
        return Ending(result.output, (deps, result.all_messages()))


def _recorded_cause(error: BaseException) -> ModelError | None:
    """The failure of a model call, which has the execution's reason and the point that a retry starts from."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_recorded_cause, error.exceptions)), None)
    return error.__cause__ if isinstance(error.__cause__, ModelError) else None
