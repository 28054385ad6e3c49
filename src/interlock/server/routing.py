"""Routes as plain typed functions.

A parameter annotated `Runtime` or `Parts` gets the caller's own, and one annotated `Service` what all requests share.
`body` is read as its annotation says: a `Body`, or `bytes`. FastAPI reads the others from the path and the query. The
return annotation describes the response: a `Listing` is sent as a `Page`, and a `Response` as it is.
"""

import codecs
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ..core.errors import BadToken, InterlockError, LimitExceeded
from ..core.fidelity import Limits, Survey
from ..core.identity import Permission
from ..core.paging import Listing, Page
from ..core.text import shorten, suggestion
from ..core.values import dump
from ..evidence.snapshots import Snapshot
from ..governance.links import LINK_PREFIX
from ..runtime import Handle, Runtime
from ..runtime.parts import Parts
from .problems import Refusal
from .service import SOURCE, Service

F = TypeVar("F", bound=Callable[..., Any])

PREFIX = "/api/v1"
JSON = "application/json"
BYTES = "application/octet-stream"

Limit = Annotated[int, Query(ge=1, le=1000, description="At most this many.")]
Cursor = Annotated[str | None, Query(max_length=2000, description="The `next` of the page before.")]
Moment = Annotated[float | None, Query(ge=0, le=1e11, description="In seconds since 1970.")]

Lane = Literal["long_work", "long_polls"]

_SUPPLIED: dict[type, Callable[[Request], Any]] = {
    Request: lambda request: request,
    Service: lambda request: request.app.state.service,
    Runtime: lambda request: request.state.runtime,
    Parts: lambda request: request.state.parts,
}
_PUBLIC_BYTES = 4096
_bearer = HTTPBearer(auto_error=False, scheme_name="token")


class Body(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a client sends."""


class Route(NamedTuple):
    method: str
    path: str
    name: str
    public: bool
    body: Any
    returns: Any
    media_type: str


class Routes:
    """The routes of one subject. Each needs a token unless it is declared `public`."""

    def __init__(self, subject: str) -> None:
        self.router = APIRouter(prefix=PREFIX, tags=[subject])
        self.declared: list[Route] = []
        self.get = functools.partial(self._route, "GET")
        self.post = functools.partial(self._route, "POST")
        self.put = functools.partial(self._route, "PUT")
        self.patch = functools.partial(self._route, "PATCH")
        self.delete = functools.partial(self._route, "DELETE")

    def _route(
        self,
        method: str,
        path: str,
        *,
        public: bool = False,
        public_bytes: int = _PUBLIC_BYTES,
        by_link: bool = False,
        needs: Permission | None = None,
        lane: Lane | None = None,
        media_type: str = JSON,
    ) -> Callable[[F], F]:
        """`by_link` lets the code of an answer link stand in for a token.

        A caller without what it `needs` hears of nothing else. A slow route has its threads from a `lane`.
        """

        async def admit_anyone(request: Request) -> None:
            request.state.caller = None
            refuse_large_body(request, public_bytes)

        def admit(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> None:
            _admit(request, given.credentials if given else None, by_link)

        def declare(function: F) -> F:
            hints = typing.get_type_hints(function, include_extras=True)
            returns = hints["return"]
            if typing.get_origin(returns) is Listing:
                returns = Page[typing.get_args(returns)]  # type: ignore[misc]
            name = function.__name__.rstrip("_")
            self.declared.append(Route(method, PREFIX + path, name, public, hints.get("body"), returns, media_type))
            self.router.add_api_route(
                path,
                _endpoint(function, hints, path, needs, lane),
                methods=[method],
                name=name,
                operation_id=name,
                response_model=None,
                dependencies=[Depends(admit_anyone if public else admit)],
            )
            return function

        return declare


def _admit(request: Request, token: str | None, by_link: bool) -> None:
    service: Service = request.app.state.service
    state = request.state
    try:
        if token is None:
            raise BadToken("Send a token as `Authorization: Bearer TOKEN`. `interlock tokens create NAME` makes one.")
        if by_link and token.startswith(LINK_PREFIX):
            runtime = service.runtime._answering(token)
        else:
            runtime = service.runtime.acting_as(token, source=SOURCE, tenant=request.headers.get("interlock-tenant"))
    except BadToken:
        charge_stranger(service, request)
        raise
    state.runtime, state.parts = runtime, runtime._parts
    state.caller = (runtime.caller, state.parts.access.is_owner)  # A principal may have the owner's name.
    service.rates.charge(state.caller)


def refuse_large_body(request: Request, most: int = _PUBLIC_BYTES) -> None:
    """Whoever has no token cannot make the server hold a large body."""
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > most:
        raise Refusal(413, "limit_exceeded", f"This route takes up to {most:,} bytes, with a Content-Length.")


def charge_stranger(service: Service, request: Request) -> None:
    """Those without a token count by address, and apart, so they use up nobody's rate."""
    service.rates.charge(request.client and request.client.host)


def _endpoint(
    function: Callable[..., Any], hints: dict[str, Any], path: str, needs: Permission | None, lane: Lane | None
) -> Callable[..., Any]:
    """The function as FastAPI sees it: with the request, and with only those parameters that it is to read."""
    own = inspect.signature(function).parameters
    supplied = {name: supply for name in own for kind, supply in _SUPPLIED.items() if hints[name] is kind}
    read = [own[name].replace(annotation=hints[name]) for name in own if name not in (*supplied, "body")]
    in_query = [each.name for each in read if f"{{{each.name}}}" not in path and not _is_header(each.annotation)]
    is_async = inspect.iscoroutinefunction(function)
    assert not (is_async and (needs or lane))

    async def endpoint(request: Request, **given: Any) -> Response:
        service: Service = request.app.state.service
        state = request.state
        _refuse_unknown(request, in_query)
        given |= {name: unquote(given[name]) for name in request.path_params if isinstance(given[name], str)}
        given |= {name: supply(request) for name, supply in supplied.items()}
        if kind := hints.get("body"):
            given["body"] = sent = await request.body()
            if kind is not bytes:
                limits = service.runtime.settings.limits
                given["body"] = await service.in_turn(state.caller, lambda: _decoded(sent, kind, limits))
        if is_async:
            return _response(await function(**given))

        def answer() -> Response:
            if needs:
                state.parts.access.require_first(state.parts.journal, needs)
            return _response(function(**given))

        return await (getattr(service, lane).run if lane else service.in_turn)(state.caller, answer)

    endpoint.__doc__ = function.__doc__
    first = inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Request)
    vars(endpoint)["__signature__"] = inspect.Signature([first, *read])
    return endpoint


def started(handle: Handle[Any]) -> Snapshot:
    """The answer to a start that is saved. A 4xx would say that nothing was."""
    try:
        return handle.snapshot(brief=True)
    except InterlockError as error:
        detail = f"The start was saved, as execution {handle.id}, but cannot be shown. {error}"
        raise Refusal(503, "saved_but_not_shown", detail) from None


def _is_header(kind: Any) -> bool:
    return any(type(each).__name__ == "Header" for each in getattr(kind, "__metadata__", ()))


def _refuse_unknown(request: Request, known: list[str]) -> None:
    """A misspelt filter must not pass for none."""
    for name in set(request.query_params) - set(known):
        hint = suggestion(name, known) or f" It takes {', '.join(known) or 'none'}."
        raise Refusal(422, "invalid_request", f"This route has no parameter {shorten(name, 60)!r}.{hint}")


def _decoded(sent: bytes, kind: type[Body], limits: Limits) -> Body:
    try:
        body = msgspec.json.decode(sent.removeprefix(codecs.BOM_UTF8) or b"{}", type=kind)
        for value in msgspec.structs.astuple(body):  # One level more, for the object that holds the arguments.
            Survey(value, Limits(sys.maxsize, limits.max_value_depth + 1))
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise Refusal(422, "invalid_request", f"The body does not fit: {shorten(str(error), 300)}") from None
    except (LimitExceeded, RecursionError):
        raise LimitExceeded(
            f"The body is nested deeper than max_value_depth ({limits.max_value_depth}). Flatten it."
        ) from None
    return body


def _response(result: Any) -> Response:
    if isinstance(result, Response):
        return result
    if result is None:
        return Response(status_code=204)
    return Response(dump(Page(result[:], result.next) if isinstance(result, Listing) else result), media_type=JSON)
