"""Routes as plain typed functions.

A parameter annotated `Runtime` gets the caller's own runtime, and one annotated `Service` what all requests share.
`body` is read as its annotation says: a `Body`, or `bytes`. FastAPI reads the others from the path and the query. The
return annotation describes the response: a `Listing` is sent as a `Page`, and a `Response` as it is.
"""

import codecs
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from ..core.errors import BadToken, InterlockError, LimitExceeded
from ..core.fidelity import Limits, Survey
from ..core.paging import Listing, Page
from ..core.text import shorten, suggestion
from ..core.values import dump
from ..evidence.snapshots import Snapshot
from ..governance.links import LINK_PREFIX
from ..runtime import Handle, Runtime
from .problems import Refusal
from .service import SOURCE, Service

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

PREFIX = "/api/v1"
JSON = "application/json"
BYTES = "application/octet-stream"

Limit = Annotated[int, Query(ge=1, le=1000, description="At most this many.")]
Cursor = Annotated[str | None, Query(max_length=2000, description="The `next` of the page before.")]
Moment = Annotated[float | None, Query(ge=0, le=1e11, description="In seconds since 1970.")]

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
        media_type: str = JSON,
    ) -> Callable[[F], F]:
        """`by_link` lets the code of an answer link stand in for a token."""

        async def terms(request: Request) -> None:
            request.state.by_link = by_link
            if public:
                request.state.caller = None
                refuse_large_body(request, public_bytes)

        def declare(function: F) -> F:
            hints = typing.get_type_hints(function, include_extras=True)
            returns = hints["return"]
            if typing.get_origin(returns) is Listing:
                returns = Page[typing.get_args(returns)]  # type: ignore[misc]
            name = function.__name__.rstrip("_")
            self.declared.append(Route(method, PREFIX + path, name, public, hints.get("body"), returns, media_type))
            self.router.add_api_route(
                path,
                _endpoint(function, hints, path),
                methods=[method],
                name=name,
                operation_id=name,
                response_model=None,
                dependencies=[Depends(terms)] if public else [Depends(terms), Depends(_caller)],
            )
            return function

        return declare


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _caller(
    service: Annotated[Service, Depends(_service)],
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
    request: Request,
) -> Runtime:
    try:
        if given is None:
            raise BadToken("Send a token as `Authorization: Bearer TOKEN`. `interlock tokens create NAME` makes one.")
        if request.state.by_link and given.credentials.startswith(LINK_PREFIX):
            runtime = service.runtime._answering(given.credentials)
        else:
            runtime = service.runtime.acting_as(
                given.credentials, source=SOURCE, tenant=request.headers.get("interlock-tenant")
            )
    except BadToken:
        charge_stranger(service, request)
        raise
    request.state.caller = (runtime.caller, runtime._parts.access.is_owner)
    service.rates.charge(request.state.caller)
    return runtime


def refuse_large_body(request: Request, most: int = _PUBLIC_BYTES) -> None:
    """Whoever has no token cannot make the server hold a large body."""
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > most:
        raise Refusal(413, "limit_exceeded", f"This route takes up to {most:,} bytes, with a Content-Length.")


def charge_stranger(service: Service, request: Request) -> None:
    """Those without a token count by address, and apart, so they use up nobody's rate."""
    service.rates.charge(request.client and request.client.host)


def _endpoint(function: Callable[..., Any], hints: dict[str, Any], path: str) -> Callable[..., Any]:
    supplied: dict[Any, Any] = {Runtime: Depends(_caller), Service: Depends(_service)}
    parameters, in_query = [], []
    for name, parameter in inspect.signature(function).parameters.items():
        kind = hints[name]
        if dependency := next((each for key, each in supplied.items() if kind is key), None):
            kind = Annotated[kind, dependency]
        elif name != "body" and kind is not Request and f"{{{name}}}" not in path:
            in_query += [] if _is_header(kind) else [name]
        if name != "body":
            parameters.append(parameter.replace(annotation=kind, kind=parameter.KEYWORD_ONLY))
    wants_request = next((each.name for each in parameters if each.annotation is Request), None)
    if not wants_request:
        parameters.append(inspect.Parameter("request", inspect.Parameter.KEYWORD_ONLY, annotation=Request))

    async def endpoint(**given: Any) -> Response:
        request: Request = given[wants_request] if wants_request else given.pop("request")
        _refuse_unknown(request, in_query)
        given |= {name: unquote(given[name]) for name in request.path_params if isinstance(given[name], str)}
        if "body" in hints:
            sent, kind, service = await request.body(), hints["body"], await _service(request)
            limits = service.runtime.settings.limits
            given["body"] = sent if kind is bytes else await _in_turn(request, lambda: _decoded(sent, kind, limits))
        if inspect.iscoroutinefunction(function):
            return _response(await function(**given))
        return await _in_turn(request, lambda: _response(function(**given)))

    endpoint.__doc__ = function.__doc__
    vars(endpoint)["__signature__"] = inspect.Signature(parameters)
    return endpoint


def started(handle: Handle[Any]) -> Snapshot:
    """The answer to a start that is saved. A 4xx would say that nothing was."""
    try:
        return handle.snapshot(brief=True)
    except InterlockError as error:
        detail = f"The start was saved, as execution {handle.id}, but cannot be shown. {error}"
        raise Refusal(503, "saved_but_not_shown", detail) from None


async def _in_turn(request: Request, work: Callable[[], T]) -> T:
    async with (await _service(request)).turn_of(request.state.caller):
        return await run_in_threadpool(work)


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
