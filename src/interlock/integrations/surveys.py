"""What an adapter can tell of an agent before it runs. Each framework has its own way to find that out."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import UsageError
from .exchanges import ToolSpec

HOSTED = "the provider runs it inside a model call"


@dataclass
class Description:
    specs: dict[str, ToolSpec] = field(default_factory=dict)
    """Its tools, by name."""
    facts: dict[str, Any] = field(default_factory=dict)
    """JSON data for its revision, such as its instructions and its model's name. No credential may be among it."""
    code: dict[str, Any] = field(default_factory=dict)
    """The author's functions and objects in it, by stable labels."""
    unprotected: dict[str, str] = field(default_factory=dict)
    """Why, by the tool's name."""
    open_ended: bool = False
    """More tools appear as it runs, so terms may name one that is not there yet."""

    def note(self, label: str, part: Any) -> None:
        """For an option that holds either a value or code."""
        if part is not None:
            (self.facts if isinstance(part, str | bool) else self.code)[label] = part


def two_tools_named(name: str) -> UsageError:
    return UsageError(f"Two different tools are named {name}. Terms and rules go by name, so rename one.")


def hosted_allowed(given: Collection[str]) -> frozenset[str]:
    if isinstance(given, str):
        raise UsageError(f"allow_hosted takes a list, as in allow_hosted=[{given!r}].")
    return frozenset(given)


def refusal_of_hosted(name: str, instead: str) -> str:
    return (
        f"The provider would run {name}, which may write, with no approval and again whenever a model call is "
        f"retried. {instead} instead, or accept that with allow_hosted=[{name!r}]."
    )
