"""Routes to MCP servers. No answer holds an address, a command line or a credential."""

from ...core.paging import Listing
from ...runtime import Runtime
from ...runtime.route_views import PinnedTool, RouteCheck, RouteSummary, RouteView
from ..routing import Body, Routes

routes = Routes("Routes")


class RouteChoice(Body, frozen=True, kw_only=True):
    route: str | None = None
    """By default, all."""


class ShownChange(Body, frozen=True, kw_only=True):
    digest: str
    """The whole `change.digest` of a held tool."""


@routes.get("/routes")
def list_routes(runtime: Runtime) -> Listing[RouteSummary]:
    """The routes in this server's settings and those that any process has used, with how many tools are held."""
    return Listing(runtime.routes.all())


@routes.post("/route-checks", lane="long_work")
def check_routes(runtime: Runtime, body: RouteChoice) -> Listing[RouteCheck]:
    """Connects now, pins new tools and holds changed ones. It calls no tool."""
    return Listing(runtime.routes.check(body.route))


@routes.get("/routes/{route}")
def get_route(runtime: Runtime, route: str) -> RouteView:
    """A route's tools as they are pinned, with their contracts and any changes. The server's text is untrusted."""
    return runtime.routes.get(route)


@routes.post("/routes/{route}/accept")
def accept_change(runtime: Runtime, route: str, body: ShownChange) -> Listing[PinnedTool]:
    """Pins the changed definition with this digest. It is refused if the server has changed it again."""
    return Listing(runtime.routes.accept(route, body.digest))
