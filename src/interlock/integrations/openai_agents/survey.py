"""What can be told of an agent, and of all that it hands over to, before it runs."""

from collections.abc import Collection
from typing import Any

from agents import Agent, AgentOutputSchema, FunctionTool, RunConfig

from ...core.errors import UsageError
from ..surveys import Description, two_tools_named
from . import executors, hosted, internals, models, runner, servers, tools, twins

_HOOKS = "they run again on each replay, so what they do outside belongs in a @step"
_PICKED = "your own code picks the agent, again on each replay, so what it does outside belongs in a @step"
_STORED = "the provider runs any hosted tool that is stored with it"


class Survey(Description):
    def __init__(self, agent: Agent[Any], config: RunConfig, hooks: Any, allowed: Collection[str]) -> None:
        super().__init__()
        self.delegations: list[str] = []
        """The names of the tools that are agents."""
        self._allowed = allowed
        self._agents: list[Agent[Any]] = []
        self._add_run("the run", config, hooks)
        self._add_agent(agent)

    def output(self) -> Any:
        """The turn may end in any agent that a handoff leads to."""
        kinds = {_output_of(each) for each in self._reached(self._agents[0], [])}
        return kinds.pop() if len(kinds) == 1 else Any

    def _reached(self, agent: Agent[Any], found: list[Agent[Any]]) -> list[Agent[Any]]:
        if not any(agent is each for each in found):
            found.append(agent)
            for each in agent.handoffs:
                if target := each if isinstance(each, Agent) else (internals.target_of(each) or [None])[0]:
                    self._reached(target, found)
        return found

    def _add_run(self, of: str, config: RunConfig | None, hooks: Any) -> None:
        twins.check(None, config)
        self._add_hooks(of, hooks)
        if config:
            self.note(f"model of {of}", _model_label(config.model))
            self._add_guardrails(of, [*(config.input_guardrails or ()), *(config.output_guardrails or ())])
            for option in ("handoff_input_filter", "call_model_input_filter"):
                self.note(f"{option} of {of}", getattr(config, option))

    def _add_agent(self, agent: Agent[Any]) -> None:
        if any(agent is each for each in self._agents):
            return
        twins.check(agent, None)
        namesakes = sum(each.name == agent.name for each in self._agents)
        of = f"{agent.name} {namesakes + 1}" if namesakes else agent.name
        self._agents.append(agent)
        self.note(f"model of {of}", _model_label(agent.model))
        for option in ("instructions", "prompt", "tool_use_behavior"):
            self.note(f"{option} of {of}", getattr(agent, option))
        if agent.prompt:
            self.unprotected[f"stored prompt of {of}"] = _STORED
        self._add_hooks(of, agent.hooks)
        self._add_guardrails(of, [*agent.input_guardrails, *agent.output_guardrails])
        for server in agent.mcp_servers:
            servers.check(server)
            self.open_ended = True
        for tool in agent.tools:
            self._add_tool(tool)
        for each in agent.handoffs:
            self._add_handoff(each, of)

    def _add_handoff(self, given: Any, of: str) -> None:
        if isinstance(given, Agent):
            self.note(f"handoff from {of} to {given.name}", True)
            self._add_agent(given)
            return
        label = f"{given.tool_name} of {of}"
        self.note(label, given.tool_description)
        self.note(f"input_filter of {label}", given.input_filter)
        if target := internals.target_of(given):
            self.note(f"on_handoff of {label}", target[1])
            self._add_agent(target[0])
        else:
            self.note(f"on_invoke_handoff of {label}", given.on_invoke_handoff)
            self.unprotected[given.tool_name], self.open_ended = _PICKED, True

    def _add_tool(self, tool: Any) -> None:
        if (spec := tools.spec_of(tool)) is None:
            self.unprotected |= hosted.judged(tool, self._allowed)
            return
        delegate = internals.delegate_of(tool)
        is_function = isinstance(tool, FunctionTool)
        code = None if delegate else internals.function_of(tool) if is_function else executors.code_of(tool)
        if self.specs.setdefault(spec.name, spec) != spec or self.code.get(f"tool {spec.name}", code) != code:
            raise two_tools_named(spec.name)
        self.note(f"tool {spec.name}", code)
        self.note(f"needs_approval of {spec.name}", tool.needs_approval or None)
        if is_function:
            self._add_guardrails(spec.name, [*(tool.tool_input_guardrails or ()), *(tool.tool_output_guardrails or ())])
        if delegate:
            options = internals.options_of_delegate(tool)
            runner.check(options)
            if options.get("on_stream"):
                raise UsageError(models.NO_STREAMS)
            self.delegations.append(spec.name)
            self._add_run(spec.name, None, options.get("hooks"))
            self._add_agent(delegate)

    def _add_guardrails(self, of: str, guardrails: list[Any]) -> None:
        for number, each in enumerate(guardrails):
            self.note(f"guardrail {number} of {of}", each.guardrail_function)

    def _add_hooks(self, of: str, hooks: Any) -> None:
        if hooks is not None:
            self.note(f"hooks of {of}", type(hooks))
            self.unprotected[f"hooks of {of}"] = _HOOKS


def _model_label(model: Any) -> str | None:
    return None if model is None else models.name_of(model) or type(model).__name__


def _output_of(agent: Agent[Any]) -> Any:
    kind = agent.output_type
    if isinstance(kind, AgentOutputSchema):
        return kind.output_type
    return str if kind is None else Any if hasattr(kind, "is_plain_text") else kind
