"""What Interlock's own agents and those of other frameworks have in common."""

from types import FrameType
from typing import Any, TypeVar

from ..core.errors import UsageError
from ..core.signatures import Signature
from ..engine.context import place
from ..engine.programs import Program, module_name
from ..engine.toolkit import spawn

T = TypeVar("T")


class Conversing(Program[..., T]):
    """A program that answers a prompt. It is no function, so the place where its author made it identifies it."""

    kind = "agent"

    def __init__(self, converse: Any, name: str, signature: Signature, made_in: FrameType) -> None:
        self._at_top_level = made_in.f_locals is made_in.f_globals
        self.made_at = (made_in.f_code, made_in.f_lineno)
        file = made_in.f_globals.get("__file__")
        module = module_name(file) if file else str(made_in.f_globals.get("__name__"))
        super().__init__(converse, name, signature, module)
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
