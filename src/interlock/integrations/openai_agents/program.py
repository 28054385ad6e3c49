"""`protect`: an agent of the OpenAI Agents SDK as a program."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Unpack

from agents import Agent, RunConfig, RunHooks

from ...core.errors import UsageError
from ..bridge import Bridge
from ..contexts import Followed
from ..program import Ending, Options, Protected
from ..surveys import Description, hosted_allowed
from ..terms import Terms
from . import items, runner
from .passes import Pass, Run
from .survey import Survey


def protect(
    agent: Agent[Any],
    *,
    name: str | None = None,
    tools: Mapping[str, Terms] | None = None,
    context: Any = None,
    make_context: Callable[[], Any] | None = None,
    run_config: RunConfig | None = None,
    hooks: RunHooks[Any] | None = None,
    allow_hosted: Collection[str] = (),
    **options: Unpack[Options],
) -> Protected[Any]:
    """The agent as a program that `runtime.start(..., "text")` takes. A tool without `Terms` is a write that asks.

    `context` is shared by all runs, and `make_context()` makes one for each attempt. `run_config` and `hooks` are
    those of `Runner.run`. `allow_hosted` accepts tools that the provider runs and that may write.
    """
    if not isinstance(agent, Agent):
        raise UsageError(f"protect() takes an agents.Agent, not {type(agent).__name__}.")
    if make_context is not None and (context is not None or not callable(make_context)):
        raise UsageError("Give protect() either context=, or make_context= with a function that returns one.")
    if not isinstance(run_config, RunConfig | None):
        raise UsageError(f"run_config takes a RunConfig, not {type(run_config).__name__}.")
    runner.check(dict(options))
    config = run_config or RunConfig()
    settings = agent.model_settings.resolve(config.model_settings)
    if settings.timeout:
        options.setdefault("timeout", settings.timeout)
    if settings.retry and settings.retry.max_retries is not None:
        options.setdefault("retries", settings.retry.max_retries)
    setup = _Setup(context, make_context, config, hooks, hosted_allowed(allow_hosted))
    return _Agent(agent, name or agent.name, tools, setup, options)


class _Setup(NamedTuple):
    context: Any
    make_context: Callable[[], Any] | None
    config: RunConfig
    hooks: RunHooks[Any] | None
    hosted: frozenset[str]


class _Agent(Protected[Any]):
    framework = "openai_agents"

    def __init__(self, agent: Agent[Any], name: str, tools: Any, setup: _Setup, options: Options) -> None:
        self._setup, self._survey = setup, Survey(agent, setup.config, setup.hooks, setup.hosted)
        if isinstance(tools, Mapping | None):  # What an agent as a tool does is asked about call by call.
            tools = {**dict.fromkeys(self._survey.delegations, Terms(operation="query")), **(tools or {})}
        super().__init__(agent, name, tools, output=self._survey.output(), **options)

    def describe(self) -> Description:
        # It tells one account's agent from another's. As a tuple it matches no source text, which may hold a key.
        self._survey.code["context"] = self._setup.make_context or (self._setup.context,)
        return self._survey

    async def run(self, bridge: Bridge, prompt: str, state: Any) -> Ending:
        setup = self._setup
        runner.install()
        if state is None:
            context = setup.make_context() if setup.make_context else setup.context
            here = Pass(bridge, context, Followed(context if setup.make_context else None), setup.hosted)
            history = [item for each in bridge.earlier for item in items.earlier(each, bridge.native(each))]
            state = here, self.agent, history
        here, agent, history = state
        # The bridge counts the model calls.
        options = {"context": here.context, "hooks": setup.hooks, "run_config": setup.config, "max_turns": None}
        given = [*history, items.from_user(prompt)] if history else prompt
        result = await runner.run_protected(Run(here), agent, given, options)
        return Ending(result.final_output, (here, result.last_agent, result.to_input_list()))
