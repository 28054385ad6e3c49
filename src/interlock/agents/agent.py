"""`Agent`: a model, its instructions, its tools and its limits, as a program."""

import functools
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from ..core.errors import UsageError
from ..core.signatures import Signature
from ..engine.operations import Operation
from ..engine.programs import Program, registry
from ..engine.secrets import check_handles, takes_handles
from . import imported
from .conversing import Conversing, is_whole
from .guards import Guard, name_of
from .loop import Run
from .messages import ToolCall
from .plugin_tools import PluginTools
from .remote_tools import RouteTools
from .secret_arguments import drop_values
from .tools import Definition, Output, no_such_tool, toolbox

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from .models import Connection

T = TypeVar("T")

_SCALARS = (str, int, float, bool)
_GUARDS = ("input_guards", "output_guards")
_PLAIN_OPTIONS = (
    *("instructions", "description", "max_iterations", "compact_at", "timeout", "retries"),
    *("plugins", "routes"),
)


class Agent(Conversing[T]):
    """Start it with `runtime.start(agent, "text")`. Its result is the model's last reply, or an `output` value.

    `name` is its durable identity. `model` is a Pydantic AI model or the name of one. `capabilities` may hold
    workflows and other agents, which run as children. `handoffs` are agents that may take a turn over.
    `plugins` names installed plugins, or single capabilities of theirs, which it may call too. `routes` does the
    same for MCP servers.
    A guard gets each message for the model, or from it, and returns None or the reason to block it.
    """

    _answers_history = True

    @overload
    def __init__(
        self: "Agent[str]",
        name: str,
        *,
        model: "str | Model",
        instructions: str = ...,
        capabilities: Sequence[Any] = ...,
        plugins: Sequence[str] = ...,
        routes: Sequence[str] = ...,
        handoffs: "Sequence[Agent[str]]" = ...,
        input_guards: Sequence[Guard] = ...,
        output_guards: Sequence[Guard] = ...,
        description: str = ...,
        model_settings: Mapping[str, Any] | None = ...,
        max_iterations: int = ...,
        compact_at: int | Literal["auto"] | None = ...,
        timeout: float = ...,
        retries: int = ...,
    ) -> None: ...
    @overload
    def __init__(
        self,
        name: str,
        *,
        model: "str | Model",
        output: type[T],
        instructions: str = ...,
        capabilities: Sequence[Any] = ...,
        plugins: Sequence[str] = ...,
        routes: Sequence[str] = ...,
        handoffs: "Sequence[Agent[T]]" = ...,
        input_guards: Sequence[Guard] = ...,
        output_guards: Sequence[Guard] = ...,
        description: str = ...,
        model_settings: Mapping[str, Any] | None = ...,
        max_iterations: int = ...,
        compact_at: int | Literal["auto"] | None = ...,
        timeout: float = ...,
        retries: int = ...,
    ) -> None: ...
    def __init__(
        self,
        name: str,
        *,
        model: "str | Model",
        output: Any = str,
        instructions: str = "",
        capabilities: Sequence[Any] = (),
        plugins: Sequence[str] = (),
        routes: Sequence[str] = (),
        handoffs: "Sequence[Agent[Any]]" = (),
        input_guards: Sequence[Guard] = (),
        output_guards: Sequence[Guard] = (),
        description: str = "",
        model_settings: Mapping[str, Any] | None = None,
        max_iterations: int = 100,
        compact_at: int | Literal["auto"] | None = "auto",
        timeout: float = 300.0,
        retries: int = 4,
    ) -> None:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise UsageError(f"{name!r} cannot be an agent's name. Give printable text, as in Agent('support', ...).")
        self.name = name
        self.model = model
        self.output = output
        self.instructions = instructions
        self.capabilities = tuple(
            each for given in self._listed("capabilities", capabilities) for each in _unpacked(given)
        )
        self.plugins = list(self._listed("plugins", plugins))
        self.plugin_tools = PluginTools(self.plugins)
        self.routes = list(self._listed("routes", routes))
        self.route_tools = RouteTools(self.routes)
        self.handoffs = self._listed("handoffs", handoffs)
        self.input_guards = self._listed("input_guards", input_guards)
        self.output_guards = self._listed("output_guards", output_guards)
        self.description = description
        self.model_settings = model_settings or {}
        self.max_iterations = max_iterations
        self.compact_at = compact_at
        self.timeout = timeout
        self.retries = retries
        self._check_own_options()
        self._check_guards()
        self.tools = toolbox(name, self.capabilities, self.handoffs)
        self._connections: weakref.WeakKeyDictionary[object, Connection] = weakref.WeakKeyDictionary()

        frame: Any = sys._getframe()
        while frame.f_code.co_name in ("__init__", "__call__") and frame.f_back:
            frame = frame.f_back
        super().__init__(self._converse, name, frame)
        self.forced_call: Program[[str, dict[str, Any]], Any] = Errand(self, "call", self._force)
        self.compaction: Program[[], str] = Errand(self, "compact", self._compact)

    def _listed(self, option: str, given: Any) -> tuple[Any, ...]:
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise UsageError(f"Agent {self.name}: {option} must be a list, not {given!r}.")
        return tuple(given)

    def _check_own_options(self) -> None:
        self._check_options(
            model=(self.model, "a Pydantic AI model, or a name such as 'openai:gpt-6.1-sol'"),
            instructions=(isinstance(self.instructions, str), "text"),
            model_settings=(isinstance(self.model_settings, Mapping), "a dict, such as {'temperature': 0}"),
            compact_at=(self.compact_at in ("auto", None) or is_whole(self.compact_at, 1), "tokens, 'auto' or None"),
            handoffs=(
                all(isinstance(each, Agent) and each.output == self.output for each in self.handoffs),
                "agents with the same output type, since their answer becomes this agent's",
            ),
        )
        for both in (each.route for each in self.route_tools.sources if each.route in self.plugin_tools.plugins):
            raise UsageError(f"Agent {self.name}: the plugin and the route {both} give their tools the same names.")

    def _check_guards(self) -> None:
        for option in _GUARDS:
            for guard in getattr(self, option):
                if not callable(guard) or isinstance(guard, Operation | Program):
                    raise UsageError(
                        f"Agent {self.name}: {option} must be plain functions of one message, not {guard!r}. They "
                        "run inside an effect, so they need no decorator."
                    )
                for other in (each for each in self.handoffs if guard not in getattr(each, option)):
                    raise UsageError(
                        f"Agent {self.name}: a handoff to {other.name} would get around the guard {name_of(guard)}. "
                        f"Add that to the {option} of {other.name} too."
                    )

    def _take_history(self, history: list[imported.Item]) -> None:
        for item in history:
            drop_values(item, self.tools.get)

    def _check_types(self) -> None:
        _ = self.definitions  # Refuses a tool with a type that cannot be stored.
        if self.output is not str and takes_handles(self.signature.result.schema):
            raise UsageError(f"The output of {self.name} holds a Secret, which its model would choose. Leave that out.")

    # For revisions.

    def facts(self) -> dict[str, Any]:
        named = isinstance(self.model, str)
        return {
            "model": self.model if named else getattr(self.model, "model_name", None),
            "tools": list(self.tools),
            # Any other setting, such as a header, may hold a credential.
            "model_settings": {name: value for name, value in self.model_settings.items() if type(value) in _SCALARS},
            "module": self.module,
            **{option: getattr(self, option) for option in _PLAIN_OPTIONS},
        }

    def parts(self) -> dict[str, Any]:
        labels = [f"{'handoff' if tool.hands_off else 'tool'} {name}" for name, tool in self.tools.items()]
        return {
            **({} if isinstance(self.model, str) else {"model": self.model}),
            **({} if self.output is str else {"output": self.output}),
            **dict(zip(labels, (*self.capabilities, *self.handoffs), strict=True)),
            **{f"{option} {index}": each for option in _GUARDS for index, each in enumerate(getattr(self, option))},
            **{f"setting {name}": value for name, value in self.model_settings.items() if type(value) not in _SCALARS},
        }

    @classmethod
    def assemble(cls, name: str, facts: dict[str, Any], parts: dict[str, Any]) -> "Agent[Any]":
        def labelled(kind: str) -> list[Any]:
            return [parts[label] for tool in facts["tools"] if (label := f"{kind} {tool}") in parts]

        settings = {label.partition(" ")[2]: part for label, part in parts.items() if label.startswith("setting ")}
        agent: Agent[Any] = Agent(
            name,
            model=parts.get("model", facts["model"]),
            output=parts.get("output", str),
            capabilities=labelled("tool"),
            handoffs=labelled("handoff"),
            model_settings=facts["model_settings"] | settings,
            **{option: facts[option] for option in _PLAIN_OPTIONS},
        )
        todays = registry.get(name)
        for option in _GUARDS:
            # Old code gets no old privileges: today's guards hold too, each in place of its old form.
            known = todays and (todays.unique or len(todays.namesakes()) == 1)
            new = getattr(todays, option, ()) if known else ()
            old = [parts[f"{option} {index}"] for index in range(sum(label.startswith(option) for label in parts))]
            setattr(agent, option, (*(each for each in old if name_of(each) not in map(name_of, new)), *new))
        agent.module = agent.forced_call.module = agent.compaction.module = facts["module"]
        return agent

    # For the loop.

    @functools.cached_property
    def definitions(self) -> list[Definition]:
        return [tool.definition for tool in self.tools.values() if tool.operation.contract.audience != "app"]

    @functools.cached_property
    def output_tool(self) -> Output | None:
        return None if self.output is str else Output(self.signature.result)

    def connect(self, worker: object) -> "Connection":
        """One for each worker, because a provider's client belongs to the event loop that first uses it."""
        from .models import Connection

        if worker not in self._connections:
            self._connections[worker] = Connection(self.name, self.model, self.model_settings)
        return self._connections[worker]

    def check_call(self, tool: str, arguments: dict[str, Any]) -> None:
        """Refuses a forced call that could not be made, before anything is saved."""
        if tool not in self.tools or self.tools[tool].hands_off:
            raise no_such_tool(tool, [name for name, each in self.tools.items() if not each.hands_off])
        check_handles(self.tools[tool].operation.contract, self.tools[tool].validate(arguments), by_author=False)

    def _converse(self, prompt: str, history: Sequence[Any] = ()) -> Any:
        return Run(self).converse(list(history))

    def _force(self, tool: str, arguments: dict[str, Any]) -> Any:
        return Run(self).force(ToolCall("", tool, arguments))

    def _compact(self) -> str:
        run = Run(self)
        run.inspect(0)
        return run.compact(0)


def _unpacked(given: Any) -> Sequence[Any]:
    """A module such as `interlock.tools.browser` stands for its `CAPABILITIES`."""
    listed: Sequence[Any] = vars(given).get("CAPABILITIES", [given]) if isinstance(given, ModuleType) else [given]
    return listed


class Errand(Program[..., Any]):
    """A turn of an agent's conversation in which no model decides: a forced call, or a compaction."""

    kind = "call"

    def __init__(self, agent: Agent[Any], purpose: str, fn: Callable[..., Any]) -> None:
        name = f"{agent.name}/{purpose}"
        super().__init__(fn, name, Signature(fn, name), agent.module)
        self.agent, self.made_at = agent, agent.made_at

    @property
    def unique(self) -> bool:
        return self.agent.unique

    def facts(self) -> dict[str, Any]:
        return self.agent.facts()

    def parts(self) -> dict[str, Any]:
        return self.agent.parts()

    @classmethod
    def assemble(cls, name: str, facts: dict[str, Any], parts: dict[str, Any]) -> Program[..., Any]:
        agent = Agent.assemble(name.rpartition("/")[0], facts, parts)
        return agent.forced_call if name == agent.forced_call.name else agent.compaction
