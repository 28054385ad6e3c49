"""The one decision that every call passes before it is dispatched."""

from typing import Literal, NamedTuple

from ..core.contracts import Contract

CallerKind = Literal["workflow", "agent", "app"]


class Decision(NamedTuple):
    verdict: Literal["allow", "ask", "takeover", "deny"]
    rule: str


_ALLOW = Decision("allow", "default")


def decide(contract: Contract, caller: CallerKind) -> Decision:
    # A workflow is the author's own code, so it belongs to every audience.
    if caller != "workflow" and contract.audience not in ("both", caller):
        return Decision("deny", "audience")
    if contract.requires_human:
        return Decision("takeover", "requires_human")
    if contract.requires_confirmation:
        return Decision("ask", "requires_confirmation")
    if contract.kind != "capability":
        return _ALLOW
    if contract.risk == "high":
        return Decision("ask", "high_risk")
    return Decision("ask", "mutation") if contract.operation == "mutation" else _ALLOW
