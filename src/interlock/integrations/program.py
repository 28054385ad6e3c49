"""`Protected`: another framework's agent as a program."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypedDict, TypeVar, Unpack

from ..agents import imported
from ..agents.conversing import Conversing
from ..core.errors import InvalidArguments, NotPerformed, UsageError
from ..core.text import suggestion
from ..engine.operations import Operation
from .bridge import Bridge
from .surveys import Description
from .terms import Governed, Terms

T = TypeVar("T")


class UnprotectedWarning(UserWarning):
    """An agent has tools whose calls Interlock can neither authorize nor journal."""


class Options(TypedDict, total=False):
    description: str
    max_iterations: int
    timeout: float
    """Of one model call, as is `retries`."""
    retries: int


class Ending(NamedTuple):
    output: Any
    state: Any
    """What the adapter needs to go on from here, such as the framework's messages. It stays in memory."""


class Protected(Conversing[T]):
    """Start it with `runtime.start(agent, "text")`. `unprotected` says which of its tools escape Interlock, and why."""

    retained = False
    framework: ClassVar[str]

    def __init__(
        self,
        agent: Any,
        name: str | None,
        tools: Mapping[str, Terms] | None = None,
        *,
        output: Any = str,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise UsageError("protect() needs a name, by which a worker finds the agent again. Pass name='support'.")
        self.agent, self.name, self.output = agent, name, output
        self.description = options.get("description", "")
        self.max_iterations = options.get("max_iterations", 100)
        self.timeout = options.get("timeout", 300.0)
        self.retries = options.get("retries", 4)
        _check_shapes(options, tools)
        self._check_options()
        self._described = self.describe()
        self.terms = {tool: Governed(tool, Terms()) for tool in self._described.specs}
        self._take_terms(tools or {})
        self._facts = {
            **self._described.facts,
            **{f"tool {each.name}": [each.description, each.schema] for each in self._described.specs.values()},
            **{f"terms {name}": facts for name, each in self.terms.items() if (facts := each.facts())},
            **{option: getattr(self, option) for option in Options.__annotations__},
        }
        self._parts = {
            **self._described.code,
            **({} if output is str else {"output": output}),
            **{f"{label} {name}": it for name, each in self.terms.items() for label, it in each.parts().items()},
        }

        frame, depth = _authors_frame()
        super().__init__(self._converse, name, frame)
        self.unprotected: dict[str, str] = {}
        self.report(self._described.unprotected, depth + 1)

    # For adapters to fill in.

    def describe(self) -> Description:
        """Looks at `self.agent`, with no I/O."""
        raise NotImplementedError

    async def run(self, bridge: Bridge, prompt: str, state: Any) -> Ending:
        """Runs the framework's loop as program code. `state` is None, or that of the ending before a late steer."""
        raise NotImplementedError

    # Its terms.

    def _take_terms(self, given: Mapping[str, Terms]) -> None:
        specs = self._described.specs
        for name, terms in given.items():
            if name not in specs:
                if why := self._described.unprotected.get(name):
                    raise UsageError(f"Terms for {name} would not hold, since {why}. Leave them out.")
                if not self._described.open_ended:
                    hint = suggestion(str(name), specs) or f" Its tools are: {', '.join(specs) or 'none'}."
                    raise UsageError(f"The agent {self.name} has no tool {name!r}.{hint}")
            self.terms[name] = Governed(name, terms)
            if name in specs:
                self.terms[name].check(specs[name])

    def terms_of(self, tool: str) -> Governed:
        return self.terms.get(tool) or Governed(tool, Terms())

    def offered(self) -> list[Operation[..., Any]]:
        """Its tools as capabilities, to be listed. Only its framework can run one."""
        specs = self._described.specs
        return [self.terms[name].operation(spec, _for_show, False, None) for name, spec in specs.items()]

    def report(self, unprotected: Mapping[str, str], stacklevel: int = 1) -> None:
        """Warns once of each."""
        if news := {name: why for name, why in unprotected.items() if name not in self.unprotected}:
            listing = "".join(f"\n  {name}: {why}" for name, why in news.items())
            warnings.warn(
                f"Interlock cannot protect all of the agent {self.name}. What these do passes no policy or approval, "
                f"and may be repeated after a crash:{listing}",
                UnprotectedWarning,
                stacklevel=stacklevel,
            )
            self.unprotected |= news  # Only now, so that a warning which is an error raises each time.

    # As a program.

    def facts(self) -> dict[str, Any]:
        return self._facts

    def parts(self) -> dict[str, Any]:
        return dict(self._parts)

    def _take_history(self, history: list[imported.Item]) -> None:
        if imported.open_calls(history):
            raise InvalidArguments(f"The history for {self.name} ends in calls with no result. Add their results.")

    async def _converse(self, prompt: str, history: Sequence[Any] = ()) -> Any:
        bridge, state = Bridge(self), None
        bridge.mistrust(list(history))
        while True:
            output, state = await self.run(bridge, prompt, state)
            if not (late := await bridge.finish()):
                return output
            prompt = "\n\n".join(late)


def _check_shapes(options: Mapping[str, Any], tools: Any) -> None:
    for option in options.keys() - Options.__annotations__.keys():
        raise UsageError(f"protect() has no option {option!r}.{suggestion(option, Options.__annotations__)}")
    if tools is not None and not isinstance(tools, Mapping):
        raise UsageError("protect() takes terms by the tool's name, as in tools={'refund': Terms(risk='high')}.")


async def _for_show(arguments: dict[str, Any]) -> None:
    raise NotPerformed("Only its own framework can run this tool.")


def _authors_frame() -> tuple[Any, int]:
    frame: Any = sys._getframe(1)
    depth = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("interlock.integrations.", "typing")):
        frame, depth = frame.f_back, depth + 1
    return frame, depth
