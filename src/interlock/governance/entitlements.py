"""What an execution may use. It follows from entitlements as they are now, and is never saved."""

from collections.abc import Iterable

from msgspec import Struct

from ..core.contracts import Contract
from ..core.identity import Principal
from ..core.plugins import PROVIDER
from ..core.records import DEFAULT_TENANT, Execution
from ..core.tenants import Tenant
from ..journal.change import Transaction
from . import tenants


class Limit(Struct, frozen=True):
    """One registered principal's entitlements, at one version of its record."""

    principal: str
    entitlements: tuple[str, ...]
    version: int


class Rights(Struct, frozen=True):
    """All that an attempt knows of identity. By default it allows nothing."""

    limits: tuple[Limit, ...] = ()
    """Of its principal, and of those of the executions that it descends or was forked from. Each one binds it."""
    disabled: bool = True
    tenant: Tenant | None = None
    """None for the default one."""

    def allows(self, contract: Contract) -> bool:
        return not self.disabled and self.lacks(contract) is None

    def lacks(self, contract: Contract) -> str | None:
        """The entitlement that a call needs and these rights do not hold."""
        for limit in self.limits:
            for needed in (contract.scope, contract.provider if contract.provider.startswith(PROVIDER) else None):
                if needed and not covers(limit.entitlements, needed):
                    return needed
        return None

    def who_lacks(self, entitlement: str) -> str:
        return next(limit.principal for limit in self.limits if not covers(limit.entitlements, entitlement))


UNLIMITED = Rights(disabled=False)
"""Those of names that are not registered, under which only the store's owner can start anything."""


def covers(entitlements: Iterable[str], needed: str) -> bool:
    """An entitlement is a scope or `plugin:NAME`. One that ends in `*` stands for all that start alike."""
    return any(needed.startswith(held[:-1]) if held.endswith("*") else needed == held for held in entitlements)


def derive(tx: Transaction, execution: Execution, earlier: Rights | None) -> Rights:
    """The rights in force for an attempt's transaction. `earlier` are those of its last one that was committed.

    A registered principal's are checked every time, so a withdrawal binds the very next dispatch of a long attempt.
    The checks are guesses, which cost a server no round trip.
    """
    if earlier is UNLIMITED:
        return earlier
    rights = _of_principals(tx, execution, earlier)
    if execution.tenant == DEFAULT_TENANT:
        return rights
    known = rights.tenant
    if known and tx.exists("tenant_at_version", True, name=known.name, version=known.version):
        return rights
    tenant, rights = tx.get(Tenant, execution.tenant), _of_principals(tx, execution, None) if known else rights
    return Rights(rights.limits, rights.disabled or bool(tenant.disabled), tenant)


def _of_principals(tx: Transaction, execution: Execution, earlier: Rights | None) -> Rights:
    where = {"tenant": execution.tenant, "name": execution.principal, "id": execution.id}
    query = "principals_of_line" if execution.parent_id or execution.origin_id else "principal_by_name"
    if earlier is None:
        if not tx.exists(query, False, **where):
            return UNLIMITED
    elif all(
        tx.exists("principal_at_version", True, tenant=execution.tenant, name=limit.principal, version=limit.version)
        for limit in earlier.limits
    ):
        return earlier
    found = tx.all(Principal, query, **where)
    return Rights(
        tuple(Limit(each.name, tuple(each.entitlements.split()), each.version) for each in found),
        any(each.disabled for each in found if each.name == execution.principal),
    )


def why_disabled(name: str, tenant: Tenant | None = None) -> str:
    if tenant and tenant.disabled:
        return tenants.why_disabled(tenant.name)
    return f"It runs as {name}, who is disabled. `interlock principals enable {name}` changes that."
