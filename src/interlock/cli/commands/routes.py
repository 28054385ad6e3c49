"""Commands for those who look after the routes to MCP servers."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Argument

from ...agents.agent import Agent
from ...core.errors import Forbidden, NotFound
from ...core.text import counted, suggestion
from ...engine.programs import registry
from ...settings import load_settings
from ..invocation import Exit, Invocation
from ..screen import Part, literal, table, text
from ..times import local_minute
from .options import Group

if TYPE_CHECKING:
    from ...gateway.routes import Routes
    from ...runtime.route_views import PinnedTool, RouteView

Name = Annotated[str, Argument(metavar="ROUTE", help="A route, as `interlock routes` lists it.")]

_NONE = (
    "There is no route. Add [routes.NAME] to interlock.toml, or put interlock mcp -- in front of a server. Those of "
    "a separate gateway are listed after their first use, or after `interlock routes check`."
)
_STYLES = {"+": "green", "-": "red", "@": "bold"}
_VERDICTS = {"allow": "runs", "ask": "asks", "takeover": "by a person", "deny": "refused"}


def list_(cli: Invocation) -> None:
    """List the routes, and how many of their tools are held. It connects to none."""
    from ...runtime.route_views import RouteSummary
    from ...runtime.routes import is_switched_off, listed, own_routes

    if cli.has_store:
        with cli.runtime() as runtime:
            found = runtime.routes.all()
    else:
        routes = own_routes(settings := load_settings())
        whys = _why_unusable(routes)
        found = [
            RouteSummary(name, None, True, 0, 0, not is_switched_off(routes[name]), whys.get(name))
            for name in sorted(listed(settings, routes))
        ]

    def lines() -> Iterator[Text]:
        rows = [
            (each.name, "none" if each.unusable else "not connected yet", "-", "-")
            if each.server is None
            else (each.name, each.server or "-", str(each.tools), (str(each.held), "yellow" * bool(each.held)))
            for each in found
        ]
        yield from table(rows, ["ROUTE", "SERVER", "TOOLS", "HELD"])
        yield from (_advise_review(cli, each.name, each.held) for each in found if each.held)
        yield from (_unusable(each.name, each.unusable) for each in found if each.unusable)
        if any(each.server is None and not each.unusable for each in found):
            yield text(cli.advice.within("`interlock routes check` connects to them."))

    cli.report(found, lambda: lines() if found else [text(_NONE)])


def show(cli: Invocation, route: Name) -> None:
    """Show a route's tools, their contracts, and the difference of each one that is held."""
    if not cli.has_store and _configures_routes():
        raise NotFound("Nothing has connected to a route yet. `interlock routes check` does.")
    with cli.runtime() as runtime:
        found = runtime.routes.get(route)
    cli.report(found, lambda: _route_lines(cli, found))


def check(
    cli: Invocation, route: Annotated[str | None, Argument(metavar="[ROUTE]", help="By default, all.")] = None
) -> int:
    """Connect now, pin new tools and hold changed ones. Exit 1 if a route fails, else 3 if a tool is held."""
    found, skipped = [], []
    if route or cli.has_store or _configures_routes():
        with cli.runtime(create=_configures_routes()) as runtime:
            found = runtime.routes.check(route)
            with contextlib.suppress(Forbidden):  # It is only a remark, and takes another permission.
                others = [] if route else runtime.routes.all()
                checked = {each.name for each in found}
                skipped = [
                    _unusable(each.name, each.unusable) for each in others if each.unusable and each.name not in checked
                ]

    def lines() -> Iterator[Text]:
        for each in found:
            if each.problem:
                yield text(("✗ ", "red"), f"{each.name}: {cli.advice.within(each.problem)}")
            elif each.held:
                yield text(("! ", "yellow"), _advise_review(cli, each.name, each.held))
            else:
                yield text(("✓ ", "green"), f"{each.name}: {counted(each.tools, 'tool')}")
        yield from skipped

    cli.report(found, lambda: lines() if found or skipped else [text("No route is in the settings here.")])
    if any(each.problem for each in found):
        return Exit.FAILED
    return Exit.NEEDS_PERSON if any(each.held for each in found) else Exit.OK


def accept(
    cli: Invocation,
    route: Name,
    digest: Annotated[str, Argument(metavar="DIGEST", help="Of the change, as `interlock routes show` prints it.")],
) -> None:
    """Accept a tool's changed definition, if it still is the one that you were shown."""
    with cli.runtime() as runtime:
        tools = runtime.routes.accept(route, digest)
    cli.report(tools, lambda: [text(f"{tools[0].name} is pinned with this definition, and can be called.")])


def warn_of_routes(cli: Invocation) -> None:
    """Before a worker starts, of each route that a loaded agent names and cannot use. It connects to none."""
    agents = [each for each in registry.values() if isinstance(each, Agent) and each.routes]
    if not agents or (settings := load_settings(db=cli.named_db)).gateway:
        return
    from ...gateway.routes import routes_of

    whys = _why_unusable(routes := routes_of(settings))
    for agent in agents:
        for name in (source.route for source in agent.route_tools.sources):
            hint = suggestion(name, routes) or f" Add [routes.{name}] to interlock.toml."
            if why := whys.get(name) if name in routes else f"there is no such route.{hint}":
                cli.err.line((f"The agent {agent.name} cannot use the route {name!r}: {why}", "yellow"))


def _why_unusable(routes: "Routes") -> dict[str, str]:
    from ...gateway.server_lists import Unusable

    return {name: each.why for name, each in routes.items() if isinstance(each, Unusable)}


def _unusable(name: str, why: str) -> Text:
    return text((f"{name}: {why}", "yellow"))


def _configures_routes() -> bool:
    settings = load_settings()
    return bool(settings.routes or settings.mcp_servers or settings.gateway)


def _advise_review(cli: Invocation, route: str, held: int) -> Text:
    return text(cli.advice.within(f"{route}: {counted(held, 'tool')} held. `interlock routes show {route}` says why."))


def _route_lines(cli: Invocation, route: "RouteView") -> Iterator[Text]:
    check = f"`{cli.advice.command('routes', 'check', route.name)}`"
    if route.unusable:
        yield _unusable(route.name, route.unusable)
    elif route.server is None:
        yield text((route.name, "bold"), f": nothing has connected to it yet. {check} does.")
    if route.server is None:
        return
    yield text((route.name, "bold"), f": {route.server}" if route.server else "")
    if route.outdated:
        yield text((f"The settings have changed since it was last connected to. {check} reads them.", "yellow"))
    accounts = any(each.account for each in route.tools)
    header = ["TOOL", *["ACCOUNT"] * accounts, "STATE", "DOES", "RISK", "BY DEFAULT", "WHY"]
    yield from table([_row(each, accounts) for each in route.tools], header, "  ")
    if any(each.hints_ignored for each in route.tools):
        yield text(
            ("The server's annotations are not trusted. trust_annotations = true on the route uses them.", "dim")
        )
    for tool in route.tools:
        if tool.state == "held":
            yield from _change_lines(cli, route.name, tool)


def _row(tool: "PinnedTool", accounts: bool) -> list[Part]:
    sources = {"route": "the route sets", "annotation": "annotations set"}
    reasons = [
        f"{words} {', '.join(names)}"
        for origin, words in sources.items()
        if (names := [name for name, each in tool.origins.items() if each == origin])
    ]
    return [
        tool.tool,
        *[tool.account or "-"] * accounts,
        (tool.state, {"held": "yellow", "withdrawn": "dim"}.get(tool.state, "")),
        "reads" if tool.contract.operation == "query" else "writes",
        tool.contract.risk,
        _VERDICTS[tool.default_verdict],
        "; ".join(reasons) or "defaults",
    ]


def _change_lines(cli: Invocation, route: str, tool: "PinnedTool") -> Iterator[Text]:
    change = tool.change
    assert change
    whose = f" for {tool.account}" if tool.account else ""
    how = "has changed" if tool.digest else "differs from its pin for other accounts"
    yield text()
    yield text(
        (f"{tool.name}{whose} {how}", "bold yellow"), f" (seen {local_minute(change.seen_at)}). No call is sent."
    )
    yield from (text("  ", (line, _STYLES.get(line[:1], ""))) for line in change.difference.split("\n"))
    for name, term in change.effect.items():
        yield text((f"Accepting changes its {name} from {literal(term.before)} to {literal(term.after)}.", "yellow"))
    yield text(("$ ", "dim"), cli.advice.command("routes", "accept", route, change.digest))


GROUP = Group(
    "routes",
    "See the routes to MCP servers, and accept changes of their tools. Alone, it lists them.",
    {"list": list_, "show": show, "check": check, "accept": accept},
    list_,
)
