"""Settling waits and unknown writes."""

from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import asdict

from ...core.approvals import Scope
from ...engine.orders import Receipt
from ...evidence.waits import WaitView
from ...runtime import Runtime
from ...runtime.inbox_counts import InboxCounts
from ..routing import Routes
from .commands import Command

routes = Routes("Waits")


class Approving(Command, frozen=True, kw_only=True):
    arguments: dict[str, Any] | None = None
    """Those to change."""
    comment: str | None = None
    """An agent is told of it."""
    scope: Scope = "call"
    """A wider one makes a grant, which covers later calls too."""
    when: str | None = None
    """A CEL condition on `args` that narrows the grant."""
    expires_in: float | None = None
    """The grant's life in seconds."""


class Rejecting(Command, frozen=True, kw_only=True):
    comment: str | None = None


class Answering(Command, frozen=True, kw_only=True):
    value: Any


class Resolving(Command, frozen=True, kw_only=True):
    verdict: Literal["applied", "not_applied", "abandon", "check"]
    result: Any = UNSET
    """What an applied write returned. By default, its late result or null."""
    evidence: str | None = None
    """How you know. It is recorded with the verdict."""
    wait_id: str | None = None
    """The wait that was shown. Set it, and the verdict cannot settle a later dispatch of the same write."""


@routes.get("/inbox/counts")
def count_inbox(runtime: Runtime) -> InboxCounts:
    """How many open waits of each kind are for the caller, and how many for someone else."""
    return runtime.inbox_counts()


@routes.get("/waits/{wait_id}", by_link=True)
def get_wait(runtime: Runtime, wait_id: str) -> WaitView:
    """What a wait asks and what the caller may do about it, or how it was settled."""
    return runtime.wait_view(wait_id)


@routes.post("/waits/{wait_id}/approve", by_link=True)
def approve(runtime: Runtime, wait_id: str, body: Approving) -> Receipt:
    """Allows a call."""
    return runtime.approve(wait_id, **asdict(body))


@routes.post("/waits/{wait_id}/reject", by_link=True)
def reject(runtime: Runtime, wait_id: str, body: Rejecting) -> Receipt:
    """Refuses a call, or skips a question."""
    return runtime.reject(wait_id, **asdict(body))


@routes.post("/waits/{wait_id}/answer", by_link=True)
def answer(runtime: Runtime, wait_id: str, body: Answering) -> Receipt:
    """Answers a question, or gives the result of something that a person did."""
    return runtime.answer(wait_id, **asdict(body))


@routes.post("/effects/{effect_id}/resolve", by_link=True)
def resolve(runtime: Runtime, effect_id: str, body: Resolving) -> Receipt:
    """Settles an unknown write or, with `check`, asks its reconciler again."""
    return runtime.resolve(effect_id, **{name: value for name, value in asdict(body).items() if value is not UNSET})
