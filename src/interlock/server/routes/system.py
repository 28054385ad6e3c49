"""The server itself: whether it is up, what it offers, and signing in to it."""

from typing import Any, Literal

from fastapi import Request
from msgspec import Struct

from ...runtime import Runtime
from ...runtime.principals import NewToken
from ..oidc import Departure, Provider
from ..problems import Refusal
from ..routing import Body, Routes, charge_stranger
from ..service import SOURCE, Service

routes = Routes("Server")


class Health(Struct, frozen=True):
    status: Literal["ok"] = "ok"


class SignIn(Body, frozen=True):
    code: str
    """From the link that the server printed."""


class IdentityProvider(Struct, frozen=True):
    issuer: str | None


class Arrival(Body, frozen=True):
    code: str
    verifier: str


@routes.get("/health", public=True)
async def get_health() -> Health:
    """The process answers."""
    return Health()


@routes.get("/ready", public=True)
def get_readiness(service: Service) -> Health:
    """The store answers and the worker works. Otherwise the status is 503."""
    if not service.is_ready():
        raise Refusal(503, "not_ready", "The server is stopping, or its store or its worker is down.")
    return Health()


@routes.get("/openapi.json")
def get_schema() -> dict[str, Any]:
    """This document."""
    from ..schema import document

    return document()


@routes.post("/sign-in", public=True)
def sign_in(service: Service, request: Request, body: SignIn) -> NewToken:
    """Exchanges the code of a sign-in link, once, for a token."""
    charge_stranger(service, request)
    return service.runtime.principals.sign_in(body.code, source=SOURCE)


@routes.get("/sign-in/provider", public=True)
async def get_provider(service: Service) -> IdentityProvider:
    """The organization's OpenID Connect provider, if people sign in through one."""
    return IdentityProvider(service.provider.terms.issuer if service.provider else None)


@routes.post("/sign-in/provider/departure", public=True)
def leave_for_provider(service: Service, request: Request) -> Departure:
    """Where to send the browser. Keep the state and the verifier for its return."""
    return _provider(service, request).departure()


@routes.post("/sign-in/provider/arrival", public=True, public_bytes=16_384)
def return_from_provider(service: Service, request: Request, body: Arrival) -> NewToken:
    """Exchanges the provider's code for a token with the rights of the person's groups."""
    provider = _provider(service, request)
    return service.runtime.principals._vouched_for(provider.terms, *provider.arrival(body.code, body.verifier))


def _provider(service: Service, request: Request) -> Provider:
    charge_stranger(service, request)
    if service.provider is None:
        raise Refusal(404, "not_found", "This server has no identity provider. Its [oidc] settings name one.")
    return service.provider


@routes.post("/sign-out")
def sign_out(runtime: Runtime) -> None:
    """Revokes the caller's token if it came from a sign-in link. Any other stays good."""
    runtime.principals.sign_out()
