"""What the journal says of a bearer now. The exchange asks, and so does whatever is about to send something."""

from typing import NamedTuple

from ...core.contracts import PinRef
from ...core.identity import Principal
from ...core.plugins import PROVIDER, BadPlugin
from ...core.records import Effect, Execution
from ...core.tenants import Tenant
from ...core.text import shorten
from ...evidence.effects import contract_of
from ...gateway.link import Bearer, Refused
from ...governance import plugins
from ...governance.entitlements import covers, why_disabled
from ...journal.reader import Reader
from ...plugins.installed import manifest_of


class Admitted(NamedTuple):
    effect: Effect | None = None
    """One that is being dispatched, or an unknown write that is being looked for."""
    pin: PinRef | None = None
    """The effect's tool."""


def admit(reader: Reader, bearer: Bearer, route: str | None) -> Admitted:
    """With no route, it is only about the principal."""
    if (tenant := reader.lookup(Tenant, bearer.tenant)) and tenant.disabled:
        raise Refused(why_disabled(bearer.principal, tenant), "principal_disabled")
    for principal in _principals(reader, bearer):
        if principal.disabled and principal.name == bearer.principal:
            raise Refused(why_disabled(principal.name), "principal_disabled")
        if route is not None and not covers(principal.entitlements.split(), bearer.scope):
            raise Refused(f"{principal.name} is not entitled to {_shown(bearer.scope)}.", "not_entitled")
    if route is None:
        return Admitted()
    tools = None if bearer.scope == f"route:{route}" else _tools_of_plugin(reader, bearer, route)
    if not bearer.effect_id:
        return Admitted()
    effect, pin = _effect(reader, bearer, route)
    if tools is not None and pin.tool not in tools:
        raise Refused(f"The plugin {_plugin(bearer)} does not name the tool {_shown(pin.tool)}.", "tool_not_allowed")
    return Admitted(effect, pin)


def _principals(reader: Reader, bearer: Bearer) -> list[Principal]:
    """All who bind it. A name that is not registered has no limits, as at the gate."""
    if bearer.execution_id is None:
        return reader.all(Principal, "principal_by_name", tenant=bearer.tenant, name=bearer.principal)
    execution = reader.lookup(Execution, bearer.execution_id)
    if execution is None or (execution.tenant, execution.principal) != (bearer.tenant, bearer.principal):
        raise Refused(f"{_shown(bearer.principal)} has no execution {_shown(bearer.execution_id)}.", "no_execution")
    return reader.all(Principal, "principals_of_line", tenant=bearer.tenant, id=execution.id)


def _tools_of_plugin(reader: Reader, bearer: Bearer, route: str) -> tuple[str, ...]:
    try:
        is_plugins = bearer.scope.startswith(PROVIDER)
        remote = manifest_of(reader, bearer.tenant, _plugin(bearer)).remote if is_plugins else None
    except BadPlugin as why:
        raise Refused(str(why), why.code) from None
    if remote is None or remote.route != route:
        raise Refused(f"The scope {_shown(bearer.scope)} does not cover the route {_shown(route)}.", "wrong_scope")
    return remote.tools


def _effect(reader: Reader, bearer: Bearer, route: str) -> tuple[Effect, PinRef]:
    effect = reader.first(Effect, "effect_by_id", id=bearer.effect_id)
    if (
        effect is None
        or (effect.execution_id, effect.dispatches) != (bearer.execution_id, bearer.dispatch)
        or effect.state not in ("dispatched", "unknown")
    ):
        raise Refused("The journal shows no such dispatch under way, and no such unknown write.", "not_dispatched")
    contract = contract_of(reader, effect)
    scope = contract.provider if contract.provider.startswith(PROVIDER) else contract.scope
    if contract.pin is None or (contract.pin.route, scope) != (route, bearer.scope):
        raise Refused(f"{effect.name} is no call to the route {_shown(route)} under that scope.", "wrong_scope")
    if contract.package and (why := plugins.objection(reader, bearer.tenant, _plugin(bearer), contract.package)):
        raise Refused(str(why), why.code)
    return effect, contract.pin


def _plugin(bearer: Bearer) -> str:
    return bearer.scope.removeprefix(PROVIDER)


def _shown(text: str) -> str:
    return repr(shorten(text, 100))
