"""Who the caller is, and who else may call."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from ...core.identity import Permission
from ...core.paging import Listing, cut, place_of
from ...runtime import Runtime
from ...runtime.principals import LINK_SECONDS, TOKEN_DAYS, NewToken, PrincipalView, TokenView
from ..routing import Body, Cursor, Limit, Routes

routes = Routes("Identity")

Lifetime = Annotated[float, Meta(gt=0)]


class NewPrincipal(Body, frozen=True, kw_only=True):
    name: str
    allow: tuple[Permission, ...] = ()
    entitle: tuple[str, ...] = ()
    all_conversations: bool = False


class PrincipalChange(Body, frozen=True, kw_only=True):
    allow: tuple[Permission, ...] = ()
    disallow: tuple[Permission, ...] = ()
    entitle: tuple[str, ...] = ()
    withdraw: tuple[str, ...] = ()
    all_conversations: bool | None = None


class TokenOrder(Body, frozen=True, kw_only=True):
    principal: str
    expires_in: Lifetime | None = TOKEN_DAYS * 86_400
    """In seconds. With null it lasts until it is revoked."""
    label: str | None = None


class LinkOrder(Body, frozen=True, kw_only=True):
    principal: str | None = None
    """By default the owner, who alone may ask for that."""
    expires_in: Lifetime = LINK_SECONDS


class Revocation(Body, frozen=True, kw_only=True):
    token: str
    """Its id or, as after a leak, the token itself."""


@routes.get("/me")
def get_me(runtime: Runtime) -> PrincipalView:
    """The caller, and what it may do."""
    return runtime.principals.me()


@routes.get("/principals")
def list_principals(runtime: Runtime) -> Listing[PrincipalView]:
    """All of them, by name."""
    return Listing(runtime.principals.list())


@routes.post("/principals")
def create_principal(runtime: Runtime, body: NewPrincipal) -> PrincipalView:
    """Registers a person or a service. Nobody hands out more than they have."""
    return runtime.principals.create(**asdict(body))


@routes.patch("/principals/{name}")
def change_principal(runtime: Runtime, name: str, body: PrincipalChange) -> PrincipalView:
    """Adds and takes away. It counts from the next read, command or dispatch on."""
    return runtime.principals.change(name, **asdict(body))


@routes.post("/principals/{name}/disable")
def disable_principal(runtime: Runtime, name: str) -> PrincipalView:
    """Its tokens stop working, and each of its executions pauses before its next effect."""
    return runtime.principals.disable(name)


@routes.post("/principals/{name}/enable")
def enable_principal(runtime: Runtime, name: str) -> PrincipalView:
    """Its tokens work again."""
    return runtime.principals.enable(name)


@routes.get("/tokens")
def list_tokens(
    runtime: Runtime, principal: str | None = None, limit: Limit = 100, cursor: Cursor = None
) -> Listing[TokenView]:
    """The oldest first. Without `governance`, only the caller's own."""
    after = None if cursor is None else place_of(cursor, tuple[float, str])
    found = [each for each in runtime.principals.tokens(principal) if not after or (each.created_at, each.id) > after]
    return cut(found, limit, lambda token: (token.created_at, token.id))


@routes.post("/tokens")
def create_token(runtime: Runtime, body: TokenOrder) -> NewToken:
    """A token for a principal. It is shown only this once."""
    return runtime.principals.create_token(body.principal, expires_in=body.expires_in, label=body.label)


@routes.post("/tokens/link")
def create_link(runtime: Runtime, body: LinkOrder) -> NewToken:
    """The code of a link, `/#sign-in=CODE`, that signs someone in to the console once."""
    return runtime.principals.create_link(body.principal, expires_in=body.expires_in)


@routes.post("/tokens/revoke")
def revoke_token(runtime: Runtime, body: Revocation) -> TokenView:
    """Anyone may revoke their own."""
    return runtime.principals.revoke_token(body.token)
