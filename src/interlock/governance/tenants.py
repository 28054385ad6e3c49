"""What binds a tenant: whether it may work, its quota of unfinished executions, and its own rules."""

import functools

from ..core.errors import CommandRejected, NotFound, PolicyError
from ..core.records import DEFAULT_TENANT
from ..core.tenants import NAME, SEPARATOR, Tenant
from ..core.text import shorten
from ..journal.change import Transaction
from ..journal.reader import Reader
from .policy import Policy
from .policy_file import parse_policy

RULE_PREFIX = "tenant: "
"""A grant names the rules that it answers, so a tenant's rule must not pass for one of the organization's."""


def tenant_named(reader: Reader, name: str) -> Tenant:
    if (tenant := reader.lookup(Tenant, name) if NAME.fullmatch(name) else None) is None:
        raise NotFound(f"There is no tenant {shorten(name, 50)!r}. `interlock tenants` lists them.")
    return tenant


def why_disabled(name: str) -> str:
    return f"The tenant {name} is disabled. The store's owner can change that with `interlock tenants enable {name}`."


def admit_one(tx: Transaction, name: str) -> None:
    """Refuses a start, a fork or a retry that the tenant has no room for."""
    if name == DEFAULT_TENANT:
        return
    if (tenant := tenant_named(tx, name)).disabled:
        raise CommandRejected("tenant_disabled", f"Nothing was started. {why_disabled(name)}")
    if tenant.max_unfinished is not None:
        tx.lock(f"quota of {name}")
        if tx.value("tenant_unfinished", **id_range(name)) >= tenant.max_unfinished:
            raise CommandRejected(
                "quota",
                f"Nothing was started. The tenant {name} has reached its quota of {tenant.max_unfinished:,} unfinished "
                "executions. Let some finish, or cancel them.",
            )


def id_range(name: str) -> dict[str, str]:
    """The bounds of a tenant's conversations' ids."""
    return {"low": name + SEPARATOR, "high": f"{name}:;"}


def own_policy(text: str) -> Policy:
    """Its author is not the operator, so its conditions are held to little work."""
    policy = parse_policy(text, "The tenant's policy", vetted=())
    for rule in (each for each in policy.rules if each.decision == "allow"):
        raise PolicyError(
            f"The rule {rule.name!r} allows. A tenant's rules only ask and deny, on top of the organization's."
        )
    return Policy([rule._replace(name=RULE_PREFIX + rule.name) for rule in policy.rules], policy.digest)


@functools.lru_cache(maxsize=256)
def tightened(organization: Policy | None, text: str) -> Policy:
    """Deny beats ask beats allow, so further rules that ask and deny can loosen nothing."""
    own = own_policy(text)
    return Policy([*organization.rules, *own.rules], f"{organization.digest}+{own.digest}") if organization else own
