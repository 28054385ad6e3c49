"""What Interlock's own agents and those of other frameworks have in common."""

import functools
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Annotated, Any, TypeVar

from ..core.errors import InvalidArguments, UsageError
from ..core.signatures import Signature
from ..core.values import Limits
from ..engine.context import place
from ..engine.programs import Program, module_name
from ..engine.toolkit import spawn
from . import imported
from .errors import IterationLimit

T = TypeVar("T")

_MAX_SECONDS = 1e9


def is_whole(value: Any, least: int) -> bool:
    return type(value) is int and value >= least


class Conversing(Program[..., T]):
    """A program that answers a prompt. It is no function, so the place where its author made it identifies it."""

    kind = "agent"
    _answers_history = False
    """Imported history that awaits a reply can take the place of a prompt."""
    output: Any
    description: str
    max_iterations: int
    timeout: float
    retries: int

    def __init__(self, converse: Callable[..., Any], name: str, made_in: FrameType) -> None:
        self._at_top_level = made_in.f_locals is made_in.f_globals
        self.made_at = (made_in.f_code, made_in.f_lineno)
        file = made_in.f_globals.get("__file__")
        module = module_name(file) if file else str(made_in.f_globals.get("__name__"))
        super().__init__(converse, name, _TurnSignature(self, converse, name), module)
        self.short_name = name

    @property
    def unique(self) -> bool:
        return self._at_top_level

    def __call__(self, prompt: str) -> T:
        """Inside a workflow, runs the agent as a child and waits for its output."""
        if place.get() is None:
            raise UsageError(f"{self.name} is an agent. Run it with runtime.start(agent, prompt), or from a workflow.")
        output: T = spawn(self, prompt).result()
        return output

    def _check_options(self, **own: tuple[Any, str]) -> None:
        """`own` has the options of one kind of agent: whether each is valid, and what it must be."""
        expected = own | {
            "description": (isinstance(self.description, str), "text"),
            "max_iterations": (is_whole(self.max_iterations, 1), "a whole number from 1"),
            "retries": (is_whole(self.retries, 0), "a whole number from 0"),
            "timeout": (isinstance(self.timeout, int | float) and 0 < self.timeout <= _MAX_SECONDS, "some seconds"),
        }
        for option, (valid, what) in expected.items():
            if not valid:
                raise UsageError(f"Agent {self.name}: {option} must be {what}, not {getattr(self, option)!r}.")

    def _take_history(self, history: list[imported.Item]) -> None:
        """Before imported history is stored. It may refuse or change it."""

    def _check_types(self) -> None:
        """Refuses, before anything runs, what shows only once its annotations are resolved."""

    def out_of_iterations(self) -> IterationLimit:
        return IterationLimit(
            f"The agent {self.name} made {self.max_iterations} model calls and had not finished. What it said and "
            "did is kept. Send another message to go on, or raise max_iterations."
        )


class _TurnSignature(Signature):
    def __init__(self, agent: Conversing[Any], converse: Callable[..., Any], name: str) -> None:
        super().__init__(converse, name)
        self._agent = agent

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        from pydantic import BeforeValidator

        history = Annotated[list[dict[str, Any]], BeforeValidator(imported.normalized)]
        return {"prompt": str, "history": history, "return": self._agent.output}

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        arguments = super().bind(args, kwargs)
        if not arguments["prompt"].strip():
            if not (self._agent._answers_history and imported.awaits_reply(arguments["history"])):
                raise InvalidArguments(f"The agent {self.name} has nothing to answer. Give it a prompt.")
            arguments["prompt"] = ""
        self._agent._take_history(arguments["history"])
        return arguments

    def from_input(self, plain: Mapping[str, Any]) -> dict[str, Any]:
        """A turn's attachments are no parameter, so that no caller can refer to a file that it has not sent."""
        return self.from_plain({name: value for name, value in plain.items() if name != "attachments"})

    def encode_input(self, arguments: dict[str, Any], limits: Limits) -> bytes:
        self._agent._check_types()
        return super().encode_input(arguments, limits)
