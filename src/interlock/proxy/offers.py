"""What the routes offer one principal, as if they were one server."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from ..core.errors import BadToken, Forbidden, InterlockError, NotFound
from ..core.identity import Permission
from ..gateway.link import BadReply, Description, Json, Peer, ProtocolError, Unreachable
from ..gateway.wire import INTERLOCK
from ..governance.entitlements import covers
from ..runtime import Runtime
from .calls import Calls
from .exchanges import LEVELS
from .prefixes import Names

T = TypeVar("T")

LISTS = {
    "prompts/list": ("prompts", "prompts"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("resources", "resourceTemplates"),
}
"""The capability that each needs, and the field of its result."""
PATIENCE_SECONDS = 20.0
"""How long one of several routes may hold up the others. Clients give up on a list after 30 to 60."""
_PATIENCE_ONCE_MISSED = 2.0
_MAX_PAGES = 100
_NEEDED: tuple[Permission, ...] = ("control", "content")
"""As for a tool call."""
_ALL_THAT_PASSES: dict[str, Json] = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}
_OWN = {name: _ALL_THAT_PASSES[name] for name in ("tools", "logging")}
"""Whatever a server says, a pin can change its tools, and a call that waits for a person is logged."""


class Offer:
    def __init__(self, calls: Calls, routes: Sequence[str], log_levels: dict[str, str]) -> None:
        self.calls, self.names = calls, Names(routes)
        self._log_levels = log_levels
        """By route, the lowest that any client of this principal has asked for."""
        self.info: Json = INTERLOCK
        self.missed: set[str] = set()
        """The routes that a client was told nothing of, because they were down."""
        self.outages = Counter[str]()

    async def entitled(self, caller: Runtime) -> list[str]:
        me = await asyncio.to_thread(caller.principals.me)
        for needed in _NEEDED:
            if needed not in me.permissions:
                raise caller._parts.access.lacking(needed)
        return [route for route in self.names.routes if covers(me.entitlements, f"route:{route}")]

    async def require(self, caller: Runtime, route: str) -> None:
        if route not in await self.entitled(caller):
            name = caller.caller.principal
            raise Forbidden(
                f"{name} is not entitled to 'route:{route}'. The store's owner can change that with "
                f"`interlock principals change {name} --entitle route:{route}`."
            )

    async def describe(self, caller: Runtime) -> dict[str, Description]:
        return await self._from_each(caller, lambda route: self.calls.describe(caller, route))

    async def introduce(self, caller: Runtime) -> Json:
        """It never fails for a route, since a client that is turned away here does not come back."""
        try:
            described = await self.describe(caller)
        except (BadToken, Forbidden) as error:
            return {"capabilities": _OWN, "instructions": str(error)}
        except InterlockError:
            described = {}
        capabilities: dict[str, Json] = {}
        for each in described.values():
            for name in _ALL_THAT_PASSES.keys() & each.capabilities.keys():
                flags = {flag: True for flag in _ALL_THAT_PASSES[name] if each.capabilities[name].get(flag)}
                capabilities[name] = capabilities.get(name, {}) | flags
        # A route that is down may turn out to offer anything.
        capabilities |= _ALL_THAT_PASSES if self.missed else _OWN
        told = [
            each.instructions
            if self.names.only
            else f"# {route}, whose names start with {route}__\n\n{each.instructions}"
            for route, each in described.items()
            if each.instructions
        ]
        if self.names.only in described and (server := described[self.names.only].server).get("name"):
            self.info = {"version": ""} | server
        return {"capabilities": capabilities} | ({"instructions": "\n\n".join(told)} if told else {})

    async def tools(self, caller: Runtime) -> list[Json]:
        described = await self.describe(caller)
        return [self.names.listed(route, tool) for route, each in described.items() for tool in each.tools]

    async def pass_on(self, caller: Runtime, method: str, params: Json, peer: Peer, *, client: str) -> Json:
        """Lists, prompts, the reading of resources, and completion."""
        names = self.names

        async def request(route: str, params: Json) -> Json:
            await self.require(caller, route)
            if method in ("resources/read", "prompts/get"):
                await self.calls.taint(caller, route, method, client=client)
            return await self._send(caller, route, method, params, peer)

        if names.only:
            return await request(names.only, params)
        if method in LISTS:
            found = await self._from_each(caller, lambda route: self._whole_list(caller, route, method, peer))
            return {LISTS[method][1]: [names.listed(route, item) for route in found for item in found[route]]}
        target = params["ref"] if method == "completion/complete" else params
        if method == "prompts/get" or (target is not params and target["type"] == "ref/prompt"):
            key, (route, own) = "name", names.find_name(target["name"], "prompt")
        else:
            key, (route, own) = "uri", await self.find_resource(caller, target["uri"])
        params = params | ({key: own} if target is params else {"ref": target | {key: own}})
        if method == "completion/complete" and not await self._offers(caller, route, "completions"):
            return {"completion": {"values": []}}
        result = await request(route, params)
        if method == "resources/read" and own != target["uri"]:
            return result | {"contents": [names.listed(route, each) for each in _objects(result.get("contents"))]}
        if method == "prompts/get" and await self._offers(caller, route, "resources"):
            messages = _objects(result.get("messages"))
            return result | {"messages": [it | {"content": names.block(route, it.get("content"))} for it in messages]}
        return result

    def with_links(self, route: str, result: Json) -> Json:
        """A tool's result, with links that lead back to its route."""
        if self.names.only:
            return result
        return result | {"content": [self.names.block(route, block) for block in result.get("content", ())]}

    async def find_resource(self, caller: Runtime, uri: str) -> tuple[str, str]:
        try:
            return self.names.find_uri(uri)
        except NotFound:
            described = await self.describe(caller)
        offering = [route for route, each in described.items() if "resources" in each.capabilities]
        return self.names.find_uri(uri, [] if self.missed else offering)

    async def set_log_level(self, caller: Runtime, params: Json, peer: Peer) -> None:
        """A principal's clients share the connection to a server, so each one's level is applied on the way back."""

        async def set_level(route: str) -> None:
            if "logging" in (await self.calls.describe(caller, route)).capabilities:
                level = min(params["level"], self._log_levels.get(route, LEVELS[-1]), key=LEVELS.index)
                self._log_levels[route] = level
                await self._send(caller, route, "logging/setLevel", params | {"level": level}, peer)

        await self._from_each(caller, set_level)

    async def request(self, caller: Runtime, route: str, method: str, params: Json, peer: Peer) -> Json:
        await self.require(caller, route)
        return await self._send(caller, route, method, params, peer)

    async def _send(self, caller: Runtime, route: str, method: str, params: Json, peer: Peer) -> Json:
        return await self.calls.link.request(route, method, params, self.calls.bearer(caller, route), peer)

    async def _offers(self, caller: Runtime, route: str, capability: str) -> bool:
        await self.require(caller, route)
        return capability in (await self.calls.describe(caller, route)).capabilities

    async def _whole_list(self, caller: Runtime, route: str, method: str, peer: Peer) -> list[Json]:
        (capability, field), items, params = LISTS[method], list[Json](), Json()
        if capability not in (await self.calls.describe(caller, route)).capabilities:
            return items
        for _ in range(_MAX_PAGES):
            page = await self._send(caller, route, method, params, peer)
            items += _objects(page.get(field))
            if not page.get("nextCursor"):
                return items
            params = {"cursor": page["nextCursor"]}
        raise BadReply(f"The MCP server {route!r} lists its {capability} on more than {_MAX_PAGES} pages.")

    async def _from_each(self, caller: Runtime, get: Callable[[str], Awaitable[T]]) -> dict[str, T]:
        """From the routes that the caller may use. One of several that fails is left out."""
        found: dict[str, T] = {}

        async def ask(route: str) -> None:
            patience = _PATIENCE_ONCE_MISSED if route in self.missed else PATIENCE_SECONDS
            try:
                async with asyncio.timeout(None if self.names.only else patience):
                    found[route] = await get(route)
            except (InterlockError, TimeoutError) as error:
                self._miss(route, error if isinstance(error, InterlockError) else Unreachable("It is slow to answer."))
                if self.names.only:
                    raise
            else:
                self.missed.discard(route)

        if self.names.only:
            await self.require(caller, self.names.only)
        routes = self.names.routes if self.names.only else await self.entitled(caller)
        await asyncio.gather(*map(ask, routes))
        return {route: found[route] for route in routes if route in found}

    def _miss(self, route: str, error: InterlockError) -> None:
        if route not in self.missed and not isinstance(error, ProtocolError):  # A server that says no is not down.
            self.missed.add(route)
            self.outages[route] += 1
            logging.getLogger("interlock").warning("The route %r is left out until it answers. %s", route, error)


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
