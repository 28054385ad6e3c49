"""What a client calls the tools, prompts and resources of the routes that it is served."""

from collections.abc import Sequence
from typing import Any

from ..core.errors import NotFound
from ..core.text import shorten
from ..gateway.link import Json

_SCHEME = "interlock://"


class Names:
    """One route keeps its names. Those of several say whose they are, so that no server can shadow another's."""

    def __init__(self, routes: Sequence[str]) -> None:
        self.routes = tuple(routes)
        self.only = self.routes[0] if len(self.routes) == 1 else None

    def find_name(self, name: str, kind: str) -> tuple[str, str]:
        """The route, and the server's own name."""
        if self.only:
            return self.only, name
        if route := max((route for route in self.routes if name.startswith(f"{route}__")), key=len, default=None):
            return route, name.removeprefix(f"{route}__")
        starts = ", ".join(f"{route}__" for route in self.routes)
        raise NotFound(f"There is no {kind} {shorten(name, 80)!r}. Each name here starts with its route: {starts}.")

    def find_uri(self, uri: str, offering: Sequence[str] = ()) -> tuple[str, str]:
        """A server's own URI, such as one from the text of a result, will do if only one route is `offering` any."""
        route, _, own = uri.removeprefix(_SCHEME).partition("/")
        if not self.only and uri.startswith(_SCHEME) and route in self.routes:
            return route, own
        if route := self.only or (offering[0] if len(offering) == 1 else ""):
            return route, uri
        raise NotFound(f"{shorten(uri, 200)!r} does not say which route has it. Write it as {_SCHEME}ROUTE/URI.")

    def listed(self, route: str, item: Json) -> Json:
        """A tool, a prompt, a resource, a template or the contents of a resource."""
        if self.only:
            return item
        for key in ("uri", "uriTemplate"):
            if key in item:
                return item | {key: f"{_SCHEME}{route}/{item[key]}"}
        return item | {"name": f"{route}__{item.get('name', '')}"}

    def block(self, route: str, block: Any) -> Any:
        """A block of content, which may link to a resource or hold one."""
        match block:
            case {"type": "resource_link", "uri": str()}:
                return self.listed(route, block)
            case {"type": "resource", "resource": {"uri": str()} as resource}:
                return block | {"resource": self.listed(route, dict(resource))}
        return block
