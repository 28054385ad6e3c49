"""`runtime.routes`: the routes to MCP servers, their pinned tools, and the changes that wait to be accepted."""

import asyncio
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from ..core.errors import CommandRejected, InterlockError, NotFound, SettingsError, UsageError
from ..core.pins import KnownRoute, Pin
from ..core.text import shorten, storable, suggestion
from ..core.values import load
from ..gateway.link import SWITCHED_OFF, Bearer, Description, Link, Refused
from ..gateway.routes import Route, in_use, routes_of
from ..gateway.server_lists import Unusable
from ..gateway.terms import RouteTerms
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..remote import pins
from ..settings import Settings
from .parts import Parts
from .route_views import PinnedTool, RouteCheck, RouteSummary, RouteView, change_view, tool_view

_FREE_OF_ADDRESSES = ("no_account", "unknown_route", SWITCHED_OFF)


class Routes:
    """Only `check` connects to a server. The others tell what the store has from the last connection of any process."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._tenant = parts.caller.tenant

    def all(self) -> list[RouteSummary]:
        def summaries(reader: Reader) -> list[RouteSummary]:
            self._parts.access.require(reader, "read")
            servers, configured = self._servers(reader), self._configured()
            counts = {name: (tools, held) for name, tools, held in reader.rows("pins_counted", **self._scope(reader))}
            return [
                RouteSummary(
                    name,
                    servers.get(name),
                    name in configured,
                    *counts.get(name, (0, 0)),
                    not is_switched_off(configured.get(name)),
                    self._why_unusable(name, configured.get(name)),
                )
                for name in sorted({*servers, *listed(self._parts.settings, configured)})
            ]

        return self._parts.journal.show(summaries)

    def get(self, name: str) -> RouteView:
        """Without `governance`, it leaves out the tools of other principals' accounts."""

        def view(reader: Reader) -> RouteView:
            self._parts.access.require(reader, "read")
            servers, configured = self._servers(reader), self._configured()
            if name not in servers and name not in configured:
                raise _no_route(name, [*servers, *configured])
            own = route.terms if isinstance(route := configured.get(name), Route) else None
            terms = pins.terms_of(reader, self._tenant, name) or own or RouteTerms()
            tools = [self._tool(reader, pin, terms) for pin in self._pins(reader, name)]
            outdated, unusable = own not in (None, terms), self._why_unusable(name, route)
            return RouteView(name, servers.get(name), name in configured, terms, outdated, tools, unusable)

        return self._parts.journal.show(view)

    def check(self, name: str | None = None) -> list[RouteCheck]:
        """Connects to this route, or to all, as the caller. It pins what is new, holds what changed, calls no tool."""
        from ..gateway.linking import link_for, open_link

        parts = self._parts
        parts.access.require_first(parts.journal, "governance")
        link = link_for(parts.worker) if parts.worker else open_link(parts.settings, journal=parts.journal)
        try:
            with ThreadPoolExecutor(1) as aside:  # The caller's thread may have a loop running.
                found = aside.submit(lambda: asyncio.run(self._describe(link, name))).result()
        finally:
            if not parts.worker:
                link.close()
        return [self._checked(route, outcome) for route, outcome in found.items()]

    def accept(self, name: str, digest: str) -> list[PinnedTool]:
        """Pins the changed definition with this digest, for each account that has it. Any other stays held."""
        caller = self._parts.caller

        def accept(tx: Transaction) -> list[PinnedTool]:
            if name not in (servers := self._servers(tx)):
                raise _no_route(name, [*servers])
            # A server could make two definitions whose digests start alike, so no prefix will do.
            if not re.fullmatch("[0-9a-f]{64}", digest):
                raise UsageError(f"Give the change's whole digest, as `interlock routes show {name}` prints it.")
            if not (found := [pin for pin in self._pins(tx, name) if pin.seen_digest == digest]):
                raise CommandRejected(
                    "definition_changed",
                    f"No tool of {name} has that definition now, so nothing was accepted. The server may have changed "
                    f"it again: `interlock routes show {name}` shows what is held.",
                )
            terms = pins.terms_of(tx, self._tenant, name) or RouteTerms()
            return [self._tool(tx, pins.accept(tx, caller, pin) if pin.change else pin, terms) for pin in found]

        return self._parts.govern(accept)

    async def _describe(self, link: Link, name: str | None) -> dict[str, Description | InterlockError]:
        def bearer(route: str) -> Bearer:
            return Bearer(self._tenant, self._parts.caller.principal, f"route:{route}")

        async def describe(route: str) -> Description | InterlockError:
            try:
                return await link.describe(route, bearer(route))
            except InterlockError as error:
                return error

        try:
            names = await link.routes(bearer("*"))
        except InterlockError as error:
            raise Refused(self._problem(error, "The gateway"), error.code) from None
        servers = self._parts.journal.read(self._servers)
        if name is None:
            # Terms for which no `interlock mcp` has ever brought a server most likely lack their command or url.
            own = self._configured()
            unserved = {each for each in self._parts.settings.routes if _lacks_server(own.get(each))} - servers.keys()
            asked = sorted({*names, *unserved})
            return dict(zip(asked, await asyncio.gather(*map(describe, asked)), strict=True))
        outcome = await describe(name)
        if name in names or not isinstance(outcome, InterlockError) or outcome.code != "unknown_route":
            return {name: outcome}
        if name in servers:
            raise UsageError(
                f"The route {name} is not in the settings here, so it cannot be reached from here. The process "
                "that has it, such as `interlock mcp`, checks it whenever it lists or calls its tools."
            )
        raise _no_route(name, names)

    def _checked(self, name: str, outcome: Description | InterlockError) -> RouteCheck:
        if isinstance(outcome, InterlockError):
            return RouteCheck(name, self._problem(outcome, f"The route {name}"), outcome.code)
        tools = pins.see(self._parts.journal, self._tenant, name, outcome)
        return RouteCheck(name, tools=len(tools), held=sum(each.held for each in tools.values()))

    def _problem(self, error: InterlockError, subject: str) -> str:
        """The cause may quote a program, a host or a server's stderr. That is for those who can read the settings."""
        if self._at_the_settings or error.code in _FREE_OF_ADDRESSES:
            return storable(str(error))
        return (
            f"{subject} cannot be reached or used. The cause may name an address, so it is told only to the store's "
            "owner, by the command interlock routes check on the machine that has the settings."
        )

    def _why_unusable(self, name: str, route: Route | Unusable | None) -> str | None:
        if not isinstance(route, Unusable):
            return None
        return route.why if route.on_purpose else self._problem(route.refusal(name), f"The route {name}")

    def _configured(self) -> Mapping[str, Route | Unusable]:
        try:
            return own_routes(self._parts.settings)
        except SettingsError:
            if self._at_the_settings:
                raise
            return {}  # A server list that was spoilt since the server started must not hide what is held.

    @property
    def _at_the_settings(self) -> bool:
        return self._parts.access.is_owner and self._parts.caller.source != "http"

    def _servers(self, reader: Reader) -> dict[str, str]:
        return {each.name: each.server for each in reader.all(KnownRoute, "routes_known", tenant=self._tenant)}

    def _scope(self, reader: Reader) -> dict[str, str | None]:
        governs = self._parts.access.may(reader, "governance")
        return {"tenant": self._tenant, "account": None if governs else self._parts.caller.principal}

    def _pins(self, reader: Reader, name: str) -> list[Pin]:
        return reader.all(Pin, "pins_of_route", route=name, **self._scope(reader))

    def _tool(self, reader: Reader, pin: Pin, terms: RouteTerms) -> PinnedTool:
        view = tool_view(pin, pins.pinned(reader, pin).tool, terms)
        if not pin.change:
            return view
        may_compare = pin.digest or self._parts.access.may(reader, "governance")
        against = (pins.basis(reader, pin).definition if may_compare else None) or "{}"
        return replace(view, change=change_view(pin, {"name": pin.tool} | load(against.encode()), terms))


def own_routes(settings: Settings) -> Mapping[str, Route | Unusable]:
    """A process that has a gateway leaves those in its settings alone."""
    return {} if settings.gateway else routes_of(settings)


def configured_routes(settings: Settings) -> Mapping[str, Route | Unusable]:
    """Those that a process with these settings would connect to itself."""
    return in_use(own_routes(settings))


def listed(settings: Settings, routes: Mapping[str, Route | Unusable]) -> set[str]:
    """What a client's own list of servers leaves out is not worth a mention. A table in the settings always is."""
    return {*in_use(routes), *(routes.keys() & settings.routes.keys())}


def is_switched_off(route: Route | Unusable | None) -> bool:
    return isinstance(route, Unusable) and route.code == SWITCHED_OFF


def _lacks_server(route: Route | Unusable | None) -> bool:
    return isinstance(route, Unusable) and not is_switched_off(route)


def _no_route(name: str, known: list[str]) -> NotFound:
    hint = suggestion(name, known) or " `interlock routes` lists them."
    return NotFound(f"There is no route {shorten(name, 80)!r}.{hint}")
