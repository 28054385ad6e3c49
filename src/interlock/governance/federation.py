"""People whom the organization's identity provider vouches for, as principals with the rights of their groups."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..core.errors import Forbidden, InterlockError, SettingsError
from ..core.identity import Permission, Principal, Token
from ..core.records import DEFAULT_TENANT, Caller
from ..journal.change import Transaction
from . import directory, log
from .access import Access
from .tenants import tenant_named, why_disabled

SOURCE = "oidc"


class GroupRights(Struct, frozen=True, forbid_unknown_fields=True):
    allow: tuple[Permission, ...] = ()
    entitle: tuple[str, ...] = ()
    all_conversations: bool = False
    tenant: str = DEFAULT_TENANT


class Federation(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[oidc]` table of the settings."""

    issuer: str
    client_id: str
    groups: Annotated[dict[str, GroupRights], Meta(min_length=1)]
    secret: str | None = None
    """The name of the secret that holds the client's."""
    scopes: tuple[str, ...] = ("openid", "email", "profile")
    name_claim: str = "email"
    groups_claim: str = "groups"
    session_seconds: Annotated[float, Meta(gt=0, le=1e9)] = 12 * 3600.0


def federation_of(table: dict[str, Any]) -> Federation:
    try:
        terms = msgspec.convert(table, Federation)
        for each in terms.groups.values():
            directory.checked_entitlements(each.entitle)
    except (msgspec.ValidationError, InterlockError) as error:
        raise SettingsError(f"The [oidc] settings: {error}") from None
    return terms


def sign_in(
    tx: Transaction, terms: Federation, subject: str, name: str, groups: Collection[str], digest: str
) -> Token | Forbidden:
    """A refusal is returned, and not raised, so that the rights that someone has lost stay taken away."""
    mapped = [rights for group, rights in terms.groups.items() if group in groups]
    tenants = sorted({each.tenant for each in mapped})
    known = tx.all(Principal, "principals_of_subject", subject=subject)
    tx.lock(f"subject {subject}", *(log.lock_name(each) for each in {*tenants, *(it.tenant for it in known)}))
    for former in (each for each in known if [each.tenant] != tenants):
        directory.save(tx, _acting(former.name, former.tenant), former, set(), set(), False)
    if len(tenants) != 1:
        problem = "several tenants" if tenants else "no rights here"
        return Forbidden(f"The groups of {name} have {problem}. Ask whoever runs this server.")
    [tenant] = tenants
    if tenant != DEFAULT_TENANT and tenant_named(tx, tenant).disabled:
        return Forbidden(why_disabled(tenant))
    # By the provider's own id, since a name can pass to someone else.
    if (principal := next((each for each in known if each.tenant == tenant), None)) is None:
        if tx.lookup(Principal, tenant, name) or tx.rows("principal_has_conversations", tenant=tenant, name=name):
            return Forbidden(f"The name {name} belongs to another principal. Ask whoever runs this server.")
        principal = msgspec.structs.replace(directory.create(tx, _acting(name, tenant), name), subject=subject)
    if principal.disabled:
        return Forbidden(f"{principal.name} is disabled. Ask whoever runs this server.")
    access = _acting(principal.name, tenant)
    allowed: set[str] = {each for rights in mapped for each in rights.allow}
    entitled = {each for rights in mapped for each in rights.entitle}
    principal = directory.save(tx, access, principal, allowed, entitled, any(it.all_conversations for it in mapped))
    return directory.issue(tx, access, principal, digest, None, terms.session_seconds, "console")


def _acting(name: str, tenant: str) -> Access:
    """The settings are the owner's word, so this may hand out all that they name."""
    return Access(Caller(name, SOURCE, tenant))
