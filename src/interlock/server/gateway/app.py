"""The gateway's routes. All but the first three need a token from the exchange."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...core.errors import InterlockError
from ...core.problems import problem
from ...core.text import shorten
from ...core.values import dump
from ...gateway import frames, tokens
from ...gateway.link import Description, Json, Lost, Refused
from ..guards import Guards
from ..problems import HANDLERS, Refusal, respond
from ..routing import JSON, PREFIX, refuse_large_body
from . import exchange
from .carrying import Carried, Frames
from .passages import take_on
from .service import GatewayService

B = TypeVar("B")
A = TypeVar("A", bound=frames.Asking)

_STATUSES = {"unknown_token": 401, "token_expired": 401, "wrong_audience": 401, "replayed": 409}


def build(service: GatewayService, urls: Sequence[str]) -> Starlette:
    """`urls` are the addresses, besides loopback, at which it is reached."""
    api = _Api(service)
    on_a_route = (api.describe, api.call, api.request, api.listen, api.answer, api.cancel)
    app = Starlette(
        routes=[
            Route(f"{PREFIX}/health", api.health),
            Route(f"{PREFIX}/ready", api.ready),
            Route(f"{PREFIX}/token", api.token, methods=["POST"]),
            Route(f"{PREFIX}/routes", api.routes, methods=["POST"]),
            *(Route(f"{PREFIX}/routes/{{route}}/{each.__name__}", each, methods=["POST"]) for each in on_a_route),
        ],
        middleware=[Middleware(Guards, settings=service.settings, urls=urls)],
        exception_handlers={
            Refused: _refused,
            HTTPException: _unrouted,
            **{kind: HANDLERS[kind] for kind in (InterlockError, Refusal)},
        },
    )
    app.router.redirect_slashes = False
    return app


class _Api:
    def __init__(self, service: GatewayService) -> None:
        self._service, self._gateway, self._journal = service, service.gateway, service.parts.journal

    async def health(self, request: Request) -> Response:
        return _json({"status": "ok"})

    def ready(self, request: Request) -> Response:
        if not self._service.is_ready():
            raise Refusal(503, "not_ready", "The gateway is stopping, or its store is down.")
        return _json({"status": "ok"})

    async def token(self, request: Request) -> Response:
        refuse_large_body(request)
        try:
            form = await asyncio.to_thread(self._check_exchange, request, await request.body())
        except Refused as refusal:
            return _json(exchange.refused(refusal), 400)
        minter = self._service.tokens
        return _json(exchange.issued(minter.mint(form.audience, form.bearer), minter.seconds))

    def _check_exchange(self, request: Request, body: bytes) -> exchange.Form:
        with self._charging_strangers(request):
            form, host = exchange.log_in(self._service.parts, body)
        self._service.rates.charge((host.token_id, form.tenant, form.principal if host.is_owner else None))
        self._service.check_room()
        self._journal.read(lambda reader: exchange.check(form, host, reader))
        return form

    async def routes(self, request: Request) -> Response:
        return await self._carry(request, frames.Asking, lambda it, _: self._gateway.routes(it.claims.bearer))

    async def describe(self, request: Request) -> Response:
        def describe(carried: Carried, body: frames.Asking) -> Awaitable[Description]:
            # All of the route's tools, also for a plugin: the worker would take a missing one for withdrawn.
            return self._gateway.describe(_route(request), carried.claims.bearer)

        return await self._carry(request, frames.Asking, describe)

    async def call(self, request: Request) -> Response:
        def call(carried: Carried, body: frames.ToolCall) -> Awaitable[Json]:
            sent = (_route(request), body.tool, body.arguments, carried.claims.bearer, carried)
            return self._gateway.call(*sent, pin=body.pin, meta=body.meta)

        return await self._carry(request, frames.ToolCall, call)

    async def request(self, request: Request) -> Response:
        def pass_on(carried: Carried, body: frames.OtherRequest) -> Awaitable[Json]:
            return self._gateway.request(_route(request), body.method, body.params, carried.claims.bearer, carried)

        return await self._carry(request, frames.OtherRequest, pass_on)

    async def listen(self, request: Request) -> Response:
        def listen(carried: Carried, body: frames.Asking) -> Awaitable[None]:
            return self._gateway.listen(_route(request), carried.claims.bearer, carried)

        return await self._carry(request, frames.Asking, listen, endless=True)

    # These two take the token of an open request for as long as that is open, and reach no other.

    async def answer(self, request: Request) -> Response:
        carried = self._service.carried.get(self._claims(request).jti)
        if carried:
            await carried.answer(await _body(request, frames.Answer))
        return Response(status_code=204)

    async def cancel(self, request: Request) -> Response:
        claims = self._claims(request)
        with contextlib.suppress(Refused):
            self._service.tokens.spend(claims)  # It may have overtaken its request.
        if carried := self._service.carried.get(claims.jti):
            carried.cut(Lost("The worker cancelled the request."))
        return Response(status_code=204)

    async def _carry(
        self, request: Request, kind: type[A], work: Callable[[Carried, A], Awaitable[Any]], *, endless: bool = False
    ) -> Response:
        service, claims = self._service, self._claims(request)
        service.tokens.spend(claims)
        carried = Carried(self._journal, claims, _route(request) or None, endless=endless)
        service.check_room()
        service.take_on(carried)
        try:
            body = await _body(request, kind)
            carried.answers = body.answers
            if isinstance(body, frames.ToolCall):
                taking = (service.parts, service.id, service.routes, claims.bearer, _route(request), body)
                carried.passage = await asyncio.to_thread(take_on, *taking)
            else:
                await carried.admit()
        except BaseException:
            del service.carried[claims.jti]
            raise
        service.carry(carried, lambda: work(carried, body))
        return Frames(carried)

    def _claims(self, request: Request) -> tokens.Claims:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        audience = tokens.ROUTE + _route(request) if request.path_params else tokens.GATEWAY
        with self._charging_strangers(request):
            return self._service.tokens.read(token.strip() if scheme.lower() == "bearer" else "", audience)

    @contextlib.contextmanager
    def _charging_strangers(self, request: Request) -> Iterator[None]:
        """They count by address, and apart, so they use up nobody's rate."""
        try:
            yield
        except Refused:
            self._service.rates.charge(request.client and request.client.host)
            raise


def _route(request: Request) -> str:
    return unquote(request.path_params.get("route", ""))


async def _body(request: Request, kind: type[B]) -> B:
    try:
        return msgspec.json.decode(await request.body() or b"{}", type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Refusal(422, "invalid_request", f"The body does not fit: {shorten(str(error), 300)}") from None


def _json(value: Any, status: int = 200) -> Response:
    return Response(dump(value), status, media_type=JSON)


async def _refused(request: Request, error: Any) -> Response:
    return respond(Refusal(_STATUSES.get(error.code, 403), error.code, str(error)).problem)


async def _unrouted(request: Request, error: Any) -> Response:
    detail = "This is an Interlock gateway, and it has no such route. `interlock serve` has the API and the console."
    return respond(problem(error.status_code, "no_route", detail), error.headers)
