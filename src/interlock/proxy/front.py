"""The MCP server that clients talk to, whatever their transport and their era of the protocol.

The SDK frames messages and negotiates the version. All else is answered from its middleware, where parameters and
results stay plain JSON, so that no field is lost and no result is validated a second time.
"""

import asyncio
import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import validate_mcp_param_headers
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, SERVER_INFO_META_KEY
from mcp_types.methods import validate_client_request
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ..core.errors import InterlockError
from ..core.records import Caller
from ..core.text import shorten
from ..gateway.link import Json
from ..gateway.wire import INTERLOCK
from ..runtime import Runtime
from .calls import Calls
from .changes import LIST_CHANGES, UPDATED, Changes
from .exchanges import Context, Exchange, answerable, is_loud_enough, tell, wire_error
from .offers import LISTS, Offer
from .rounds import OF_A_ROUND, Unfinished, Work

EXCHANGE = "interlock.exchange"
"""Where an ASGI scope holds its exchange."""
_PASSED = frozenset((*LISTS, "prompts/get", "resources/read", "completion/complete"))
_CACHEABLE = frozenset((*LISTS, "tools/list", "resources/read", "server/discover"))
_OF_A_SESSION = frozenset(("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"))
_SERVED = _PASSED | _CACHEABLE | _OF_A_SESSION | {"tools/call", "subscriptions/listen"}
_TOLD_UNASKED = frozenset((*LIST_CHANGES, UPDATED, "notifications/elicitation/complete"))
_MAX_UNANSWERED = 10_000
_MAX_ANSWERED = 256


class Front:
    """What all clients share. Only one loop uses it."""

    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.server: Server[Any] = Server(INTERLOCK["name"], version=INTERLOCK["version"])
        self.server.middleware[:] = [_answer]  # The SDK's tracing would record names and messages.
        self._offers: dict[tuple[Caller, tuple[str, ...]], Offer] = {}
        self._unfinished = defaultdict[Offer, Unfinished](Unfinished)
        self._log_levels = defaultdict[Caller, dict[str, str]](dict)
        self.stopping = threading.Event()
        self._closing: set[asyncio.Task[None]] = set()

    def client(self, caller: Runtime, routes: Sequence[str]) -> "Client":
        key = (caller.caller, tuple(routes))
        if not (offer := self._offers.get(key)):
            offer = self._offers[key] = Offer(self.calls, routes, self._log_levels[caller.caller])
        return Client(self, caller, offer, self._unfinished[offer])

    def close_soon(self, changes: Changes) -> None:
        """For a task that is being cancelled, and so cannot wait."""
        if self.stopping.is_set():  # The loop is ending, which cancels its tasks and would not run a new one.
            return
        self._closing.add(task := asyncio.create_task(changes.close()))
        task.add_done_callback(self._closing.discard)

    async def closed(self) -> None:
        await asyncio.gather(*self._closing)


async def _answer(ctx: Context, call_next: CallNext) -> HandlerResult:
    carrier: Any = ctx.request
    exchange: Exchange = carrier if isinstance(carrier, Exchange) else carrier.scope[EXCHANGE]
    exchange.client.caller = exchange.caller
    try:
        if ctx.request_id is None:
            await exchange.client.hear(ctx)
            return None
        if ctx.method == "initialize":
            return await exchange.client.greet(ctx, call_next)
        return await exchange.client.answer(ctx, exchange)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise MCPError(INVALID_PARAMS, f"{shorten(where, 200)} does not fit: {error.errors()[0]['msg']}.") from None
    except Exception as error:
        raise wire_error(error) from None


class Client:
    """A connection over stdio, a session over HTTP, or a single request of the stateless era over HTTP."""

    def __init__(self, front: Front, caller: Runtime, offer: Offer, unfinished: Unfinished) -> None:
        self.caller, self.offer = caller, offer
        self.log_level = "debug"
        self.unanswered: dict[str, Exchange] = {}
        """By request id. One whose connection has dropped stays, since it can still be cancelled."""
        self._answered: dict[str, Exchange] = {}
        """The latest, since a client's cancellation can cross the reply, which the client then ignores."""
        self._front, self._unfinished = front, unfinished
        self._changes: Changes | None = None

    def retire(self, exchange: Exchange) -> None:
        if self.unanswered.get(exchange.request_id) is exchange:
            del self.unanswered[exchange.request_id]
            _remember(self._answered, exchange, _MAX_ANSWERED)

    def close(self) -> None:
        if changes := self._changes:
            self._changes = None
            self._front.close_soon(changes)

    async def greet(self, context: Context, negotiate: CallNext) -> Json:
        agreed = await negotiate(context)
        assert isinstance(agreed, dict)
        introduction = await self.offer.introduce(self.caller)
        return {"protocolVersion": agreed["protocolVersion"], "serverInfo": self.offer.info} | introduction

    async def hear(self, context: Context) -> None:
        if context.method == "notifications/cancelled":
            request_id = str((context.params or {}).get("requestId"))
            if exchange := self.unanswered.pop(request_id, None) or self._answered.pop(request_id, None):
                exchange.cancelled()
        elif context.method in ("notifications/initialized", "notifications/roots/list_changed"):
            if not context.session.client_params:
                return
            changes = self._changes_of_session(context)
            if "roots" in answerable(context):  # The servers may have asked before there was a client to ask.
                await changes.roots_changed()

    async def answer(self, context: Context, exchange: Exchange) -> Json:
        method, params = context.method, context.params or {}
        stateless = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        exchange.request_id = str(context.request_id)
        _remember(self.unanswered, exchange, _MAX_UNANSWERED)
        _check(context)
        if not (stateless or context.session.client_params or method == "ping"):
            raise MCPError(INVALID_REQUEST, "Send `initialize` first.")
        if stateless and any(params.get(key) is not None for key in OF_A_ROUND):
            await self.offer.entitled(exchange.caller)
            work = self._unfinished.resume(context)
        else:
            work = Work(context, exchange, functools.partial(self._do, context, exchange.caller))
        if (result := await work.round(context, exchange)) is None:
            result = self._unfinished.keep(work)
        elif stateless:
            # What a caller is shown follows from entitlements and pins, which can change at any time.
            result = (
                result
                | {"resultType": "complete"}
                | ({"ttlMs": 0, "cacheScope": "private"} if method in _CACHEABLE else {})
            )
        if stateless:
            return result | {"_meta": {**(result.get("_meta") or {}), SERVER_INFO_META_KEY: self.offer.info}}
        return _for_handshake_era(method, result)

    async def _do(self, context: Context, caller: Runtime, work: Work) -> Json:
        method, offer = context.method, self.offer
        params = {key: value for key, value in (context.params or {}).items() if key not in (*OF_A_ROUND, "task")}
        if method == "tools/call":
            return await self._call(context, caller, params, work)
        if method in _PASSED:
            return await offer.pass_on(caller, method, params, work, client=_client_name(context))
        match method:
            case "tools/list":
                return {"tools": await offer.tools(caller)}
            case "server/discover":
                return {"supportedVersions": list(MODERN_PROTOCOL_VERSIONS)} | await offer.introduce(caller)
            case "subscriptions/listen":
                await self._listen(context, params["notifications"])
            case "logging/setLevel":
                await offer.set_log_level(caller, params, work)
                self.log_level = params["level"]
            case "resources/subscribe":
                await self._changes_of_session(context).subscribe(params["uri"], work)
            case "resources/unsubscribe":
                await self._changes_of_session(context).unsubscribe(params["uri"], work)
        return {}

    async def _call(self, context: Context, caller: Runtime, params: Json, work: Work) -> Json:
        calls, arguments = self._front.calls, params.get("arguments") or {}
        route, tool = self.offer.names.find_name(params["name"], "tool")
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS and not isinstance(context.request, Exchange):
            await self._check_headers(context, caller, route, tool, arguments)
        name = _client_name(context)
        work.call = calls.call(caller, route, tool, arguments, work, meta=params.get("_meta") or {}, client=name)
        return self.offer.with_links(route, await work.call.reply())

    async def _check_headers(self, context: Context, caller: Runtime, route: str, tool: str, arguments: Json) -> None:
        """Something in front of this server may have gone by the headers that repeat a call's arguments."""
        request: Any = context.request
        with contextlib.suppress(InterlockError):  # The call says why, or joins an earlier one.
            await self.offer.require(caller, route)
            for each in (await self._front.calls.describe(caller, route)).tools:
                if each["name"] == tool and (
                    fault := validate_mcp_param_headers(each.get("inputSchema"), arguments, request.headers)
                ):
                    raise MCPError(fault.code, fault.message, fault.data)

    def _changes_of_session(self, context: Context) -> Changes:
        async def pass_on(method: str, params: Json) -> None:
            if method in _TOLD_UNASKED or (
                method == "notifications/message" and is_loud_enough(params, self.log_level)
            ):
                await tell(context, method, params, related=False)

        self._changes = self._changes or Changes(self, pass_on, context)
        return self._changes

    async def _listen(self, context: Context, wanted: Json) -> None:
        """In the stateless era, changes come on a request that stays open."""
        granted: Json = {flag: True for flag in LIST_CHANGES.values() if wanted.get(flag)}
        stamp, acknowledged = {"_meta": {SUBSCRIPTION_ID_META_KEY: context.request_id}}, asyncio.Event()

        async def pass_on(method: str, params: Json) -> None:
            if method == UPDATED or LIST_CHANGES.get(method) in granted:
                await acknowledged.wait()
                await tell(context, method, params | stamp)

        await self.offer.entitled(self.caller)
        changes = Changes(self, pass_on, None)
        try:
            await changes.begun()
            for uri in wanted.get("resourceSubscriptions") or ():
                with contextlib.suppress(InterlockError):  # The acknowledgement tells which were granted.
                    await changes.subscribe(uri)
                    granted.setdefault("resourceSubscriptions", []).append(uri)
            await tell(context, "notifications/subscriptions/acknowledged", {"notifications": granted} | stamp)
            acknowledged.set()
            await asyncio.Event().wait()
        finally:
            self._front.close_soon(changes)


def _client_name(context: Context) -> str:
    hello = context.session.client_params
    return hello.client_info.name if hello else ""


def _remember(exchanges: dict[str, Exchange], exchange: Exchange, limit: int) -> None:
    exchanges[exchange.request_id] = exchange
    if len(exchanges) > limit:
        del exchanges[next(iter(exchanges))]


def _check(context: Context) -> None:
    """Only what is listed is served, so no method of a later version or an extension can reach a tool."""
    if context.method in _SERVED:
        with contextlib.suppress(KeyError):  # Its version of the protocol lacks it.
            return validate_client_request(context.method, context.protocol_version, context.params)
    raise MCPError(METHOD_NOT_FOUND, "Method not found", shorten(context.method, 80))


def _for_handshake_era(method: str, result: Json) -> Json:
    """Its structured results are objects, and its clients reject a whole list for one schema of another kind."""
    if method == "tools/call" and not isinstance(result.get("structuredContent", {}), dict):
        return _without(result, "structuredContent")
    if method == "tools/list":
        return {"tools": [tool if _gives_object(tool) else _without(tool, "outputSchema") for tool in result["tools"]]}
    return result


def _gives_object(tool: Json) -> bool:
    return isinstance(schema := tool.get("outputSchema"), dict) and schema.get("type") == "object"


def _without(value: Json, field: str) -> Json:
    return {key: item for key, item in value.items() if key != field}
