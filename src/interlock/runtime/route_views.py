"""What is shown of a route. None of it tells where the server is, and what the server wrote is only text."""

from typing import Any, Literal, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from ..core.contracts import Contract, PinRef
from ..core.pins import Pin
from ..core.values import dump, load
from ..gateway.link import Json, object_of
from ..gateway.terms import RouteTerms
from ..governance.gate import decide
from ..plugins.views import CapabilityView
from ..remote.differences import difference
from ..remote.offers import Offer, Source
from ..remote.pins import Pinned

Origin = Literal["route", "annotation"]


class TermChange(Struct, frozen=True):
    before: Any
    after: Any


class ToolChange(Struct, frozen=True):
    digest: str
    """Of the new definition. Accepting names it."""
    seen_at: float
    difference: str
    """Lines that begin with `@@ ` for a field, or with `-`, `+` or a space. Invisible characters are spelt out."""
    definition: dict[str, Any]
    effect: dict[str, TermChange]
    """The terms of the contract that accepting would change."""


class PinnedTool(CapabilityView, frozen=True):
    """By its pinned definition, under the route's terms."""

    tool: str
    account: str | None
    """Whose it is, if the route has an account for each principal."""
    state: Literal["pinned", "held", "withdrawn"]
    """A withdrawn tool was not in the server's last list, or is no longer on the allow-list."""
    digest: str | None
    """None if this account's first sight of it differed from the pin of another."""
    pinned_at: float | None
    accepted_by: str | None
    """None if it was pinned at first sight."""
    origins: dict[str, Origin]
    """The terms that the route's contract or a trusted annotation sets. The others are defaults."""
    hints_ignored: bool
    """Its annotations would change the contract, if the route trusted them."""
    change: ToolChange | None


class RouteSummary(Struct, frozen=True):
    name: str
    server: str | None
    """What the server calls itself. None until something has connected to it."""
    configured: bool
    """This process has it in its own settings. Otherwise it is a gateway's or another process's."""
    tools: int
    held: int
    enabled: bool = True
    """False if this process's settings switch it off."""
    unusable: str | None = None
    """Why this process's settings let it use no server for the route, as when that is switched off."""


class RouteView(Struct, frozen=True):
    """A route as it was when something last connected to it."""

    name: str
    server: str | None
    configured: bool
    terms: RouteTerms
    outdated: bool
    """This process's settings give it other terms."""
    tools: list[PinnedTool]
    unusable: str | None = None


class RouteCheck(Struct, frozen=True):
    name: str
    problem: str | None = None
    """Why its tools could not be listed."""
    code: str | None = None
    tools: int = 0
    held: int = 0


def tool_view(pin: Pin, pinned: Json, terms: RouteTerms) -> PinnedTool:
    contract = _contract(pin, pinned, terms)
    trusting, wary = (_contract(pin, pinned, replace(terms, trust_annotations=it)) for it in (True, False))
    origins: dict[str, Origin] = dict.fromkeys(_changes(wary, contract), "annotation")
    if own := terms.contracts.get(pin.tool):
        origins |= {name: "route" for name, value in asdict(own).items() if value is not None}
    schema = object_of(pinned.get("inputSchema"))
    required = schema.get("required")
    callers = [each for each in ("agent",) if contract.audience in (each, "both")]
    return PinnedTool(
        name=contract.name,
        description=text if isinstance(text := pinned.get("description"), str) else "",
        contract=replace(contract, reconciles=bool(own and own.reconciler)),
        parameters={name: object_of(each) for name, each in object_of(schema.get("properties")).items()},
        required=[each for each in required if isinstance(each, str)] if isinstance(required, list) else [],
        callers=cast("Any", [*callers, "workflow"]),
        default_verdict=decide(None, "", contract, (), {}, lambda: False).verdict,
        classified=False,
        starts=None,
        tool=pin.tool,
        account=pin.account or None,
        state="withdrawn" if not pin.offered else "held" if pin.change else "pinned",
        digest=pin.digest,
        pinned_at=pin.pinned_at,
        accepted_by=pin.accepted_by,
        origins=origins,
        hints_ignored=contract != trusting,
        change=None,
    )


def change_view(pin: Pin, against: Json, terms: RouteTerms) -> ToolChange:
    assert pin.change and pin.changed_at is not None
    seen = load(pin.change.encode())
    effect = _changes(_contract(pin, against, terms), _contract(pin, seen, terms))
    return ToolChange(pin.seen_digest, pin.changed_at, difference(against, seen), seen, effect)


def _contract(pin: Pin, definition: Json, terms: RouteTerms) -> Contract:
    ref = PinRef(pin.route, pin.account, pin.tool, pin.digest or pin.seen_digest)
    return Offer(Source(pin.route), Pinned(ref, dump(definition).decode(), held=False), terms).contract


def _changes(before: Contract, after: Contract) -> dict[str, TermChange]:
    return {
        name: TermChange(value, getattr(after, name))
        for name, value in asdict(before).items()
        if value != getattr(after, name)
    }
