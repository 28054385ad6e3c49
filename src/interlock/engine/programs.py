"""Programs, and how a worker finds one by its durable name."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from ..core.errors import UsageError
from ..core.signatures import Signature
from .context import Scope, place, program_scope

P = ParamSpec("P")
R = TypeVar("R", covariant=True)

registry: "dict[str, Program[..., Any]]" = {}
"""The latest definition of each program in this process."""


def module_name(file: str) -> str:
    """A file's dotted name, from the packages that it lies in. How it was imported makes no difference."""
    path = Path(file).absolute()
    parts = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def home_of(fn: Callable[..., Any]) -> str:
    names = getattr(inspect.unwrap(fn), "__globals__", {})
    return module_name(names["__file__"]) if names.get("__file__") else str(fn.__module__)


def identity(fn: Callable[..., Any]) -> str:
    return f"{home_of(fn)}:{fn.__qualname__.replace('.<locals>', '')}"


class Program(Generic[P, R]):
    """What an execution runs: a workflow or an agent."""

    kind: Literal["workflow", "agent", "call"] = "workflow"

    def __init__(self, fn: Callable[P, R], name: str, signature: Signature, module: str) -> None:
        self.fn = fn
        self.name = name
        self.short_name = name.rpartition(":")[2].rpartition(".")[2]
        self.signature = signature
        self.module = module
        registry[name] = self

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @property
    def unique(self) -> bool:
        """False where one process may hold several programs of this name, as with closures."""
        return "<locals>" not in self.fn.__qualname__


class Workflow(Program[P, R]):
    def __init__(self, fn: Callable[P, R], name: str, signature: Signature) -> None:
        functools.update_wrapper(self, fn, updated=())
        super().__init__(fn, name, signature, home_of(fn))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs as part of the calling execution, with positions under its own name."""
        if place.get() is None:
            raise UsageError(
                f"{self.short_name}() is a workflow. Run it with runtime.start({self.short_name}, ...), or "
                "call its `.fn` in a unit test."
            )
        outer, _ = program_scope(self.short_name)
        scope = outer.nested(outer.next_position(), self.short_name)
        if inspect.iscoroutinefunction(self.fn):
            return within(scope, self.fn(*args, **kwargs))  # type: ignore[return-value]
        token = place.set(scope)
        try:
            return self.fn(*args, **kwargs)
        finally:
            place.reset(token)


async def within(scope: Scope, body: Awaitable[Any]) -> Any:
    outer = place.get()
    place.set(scope)
    try:
        return await body
    finally:
        place.set(outer)


def as_program(target: Any) -> Program[..., Any]:
    if not isinstance(target, Program):
        name = getattr(target, "__name__", repr(target))
        raise UsageError(f"{name} is not a workflow or an agent. Decorate it with @workflow, or call it from one.")
    return target
