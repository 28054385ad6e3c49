"""Who a runtime's caller is: the store's owner, or the holder of a token."""

import getpass
from typing import Literal

from ..core.errors import BadToken, Forbidden, UsageError
from ..core.records import Caller
from ..journal.journal import Journal
from ..settings import Settings
from .access import TOKEN_PREFIX, Access, OwnerWithin, access_by_token, token_digest
from .tenants import tenant_named


def sign_in(
    journal: Journal, settings: Settings, token: str | Literal[False] | None, principal: str | None, source: str
) -> Access:
    """For whoever has opened the store."""
    if token is None:
        token = False if _owners_secret(settings) else settings.token or False
    if token is False:
        return Access(Caller(principal or _user(), source))
    access = _by_token(journal, token, source)
    if principal not in (None, access.caller.principal):
        raise UsageError(
            f"The token is that of {access.caller.principal}, so this runtime cannot act as {principal!r}. "
            "Leave out principal=, or the token (INTERLOCK_TOKEN)."
        )
    return access


def sign_in_guest(journal: Journal, settings: Settings, host: Access, token: str, source: str) -> Access:
    """For a client of whoever has opened the store. Without a good token it is nobody."""
    if not isinstance(token, str) or not token.strip():
        raise BadToken("No token was given. `interlock tokens create NAME` makes one.")
    secret = host.is_owner and _owners_secret(settings)
    # Keyed digests are compared, so the time that it takes tells nothing.
    if secret and token_digest(journal.signer, token) == token_digest(journal.signer, secret):
        return Access(Caller(host.caller.principal, source))
    return _by_token(journal, token, source)


def in_tenant(journal: Journal, access: Access, tenant: str | None) -> Access:
    """The owner may choose any. A principal is in its own."""
    if tenant is None or tenant == access.caller.tenant:
        return access
    if not access.is_owner:
        raise Forbidden("This token is for another tenant. Leave out the `tenant` setting (INTERLOCK_TENANT).")
    journal.read(lambda reader: tenant_named(reader, tenant))
    chosen = OwnerWithin(Caller(access.caller.principal, access.caller.source, tenant))
    chosen.token_id = access.token_id
    return chosen


def _owners_secret(settings: Settings) -> str | None:
    """A setting that is no principal's token is the secret by which the owner reaches a server."""
    return None if TOKEN_PREFIX in (settings.token or "") else settings.token


def _by_token(journal: Journal, token: str, source: str) -> Access:
    digest = token_digest(journal.signer, token)
    return journal.read(lambda reader: access_by_token(reader, digest, source))


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "owner"
