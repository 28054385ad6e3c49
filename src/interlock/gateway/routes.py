"""Routes as they are configured. They hold credentials, so no message here quotes a value."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from ..core.errors import SettingsError
from ..core.text import suggestion
from ..settings import Count, Seconds, Settings
from .link import SWITCHED_OFF
from .reconcilers import check_reconcilers
from .server_lists import Unusable, read_servers
from .terms import RouteTerms

S = TypeVar("S", bound=Struct)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_TERMS = frozenset(RouteTerms.__struct_fields__)


class Account(Struct, frozen=True):
    """What one principal adds to the route's `env` or `headers`."""

    env: dict[str, str] = {}
    headers: dict[str, str] = {}

    def __repr__(self) -> str:
        return "Account(...)"


class Route(RouteTerms, frozen=True):
    enabled: bool = True
    command: tuple[str, ...] = ()
    cwd: str | None = None
    env: dict[str, str] = {}  # noqa: RUF012
    env_file: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}  # noqa: RUF012
    accounts: dict[str, Account] | None = None
    exclude: tuple[str, ...] = ()
    start_timeout: Seconds = 60.0
    idle_timeout: Seconds = 3600.0
    recheck: Annotated[float, Meta(ge=0, le=1e9)] = 1.0
    """How old the tools' definitions may be when a call is checked against them."""
    one_at_a_time: bool = False
    max_reply_bytes: Count | None = None

    def __repr__(self) -> str:
        return "Route(...)"

    __rich_repr__ = None  # type: ignore[assignment]

    def allows(self, tool: str) -> bool:
        return super().allows(tool) and tool not in self.exclude

    @property
    def terms(self) -> RouteTerms:
        return RouteTerms(**{name: getattr(self, name) for name in _TERMS})


Routes = Mapping[str, Route | Unusable]


def routes_of(settings: Settings) -> Routes:
    """Reads the server list, and starts nothing."""
    listed = read_servers(settings.mcp_servers) if settings.mcp_servers else {}
    routes: dict[str, Route | Unusable] = {}
    for name in listed | settings.routes:
        entry, own = listed.get(name, {}), settings.routes.get(name, {})
        if not _NAME.fullmatch(name) or "__" in name:
            raise SettingsError(f"{name!r} cannot name a route. Use up to 64 letters, digits, '-' and single '_'.")
        enabled = _converted(own, Route, f"routes.{name}").enabled
        has_address = "command" in own or "url" in own
        if settings.mcp_servers and name not in listed and not has_address:
            raise SettingsError(
                f"routes.{name} has no command or url, and {settings.mcp_servers} lists no such server."
                f"{suggestion(name, listed) or ' Add one of them.'}"
            )
        if not enabled:
            off = f"it is switched off. To use it, take `enabled = false` out of [routes.{name}]."
            routes[name] = Unusable(off, on_purpose=True, code=SWITCHED_OFF)
        elif has_address:
            routes[name] = route_from(own, name)
        elif own and name not in listed:  # `interlock mcp` brings the server, and other commands share its folder.
            only = f"Without one, only `interlock mcp --name {name} -- COMMAND` has a server for it."
            routes[name] = Unusable(f"[routes.{name}] has no command or url. {only}", on_purpose=True)
        else:
            routes[name] = entry if isinstance(entry, Unusable) else route_from(_merged(entry, own), name)
    return routes


def in_use(routes: Routes) -> Routes:
    """Without those that are left out on purpose."""
    return {name: each for name, each in routes.items() if not (isinstance(each, Unusable) and each.on_purpose)}


def route_from(table: Mapping[str, Any], name: str) -> Route:
    where = f"routes.{name}"
    route = _converted(table, Route, where)
    if bool(route.command) == bool(route.url):
        raise SettingsError(f'{where} takes either command = ["program", "argument"] or url = "https://...".')
    parts: list[Route | Account] = [route, *(route.accounts or {}).values()]
    if route.url and (route.cwd or route.env_file or any(part.env for part in parts)):
        raise SettingsError(f"{where} has a url, so it takes headers, and neither env nor cwd.")
    if route.command and any(part.headers for part in parts):
        raise SettingsError(f"{where} has a command, so it takes env, and no headers.")
    for tool in route.contracts:
        if not route.terms.allows(tool):
            hint = suggestion(tool, route.tools or ())
            raise SettingsError(f"{where}.contracts.{tool} is for a tool that is not in {where}.tools.{hint}")
    check_reconcilers(route.terms, route.exclude, where)
    # A server is started later, and again, perhaps when this process has moved to another directory.
    cwd, env_file = _anchored(route.cwd or "."), route.env_file and _anchored(route.env_file)
    return msgspec.structs.replace(route, cwd=cwd, env_file=env_file) if route.command else route


def _anchored(path: str) -> str:
    return path if path.startswith(("~", "${")) else str(Path(path).absolute())


def _merged(entry: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    excluded = {"exclude": [*entry.get("exclude", ()), *own.get("exclude", ())]}
    return (
        entry
        | own
        | excluded
        | {key: entry[key] | own[key] for key in ("env", "headers") if key in entry and key in own}
    )


def _converted(table: Any, kind: type[S], where: str) -> S:
    _refuse_unknown_keys(table, kind, where)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        hint = ' Write it as a list: ["program", "argument"].' if path == ".command`" else " Correct it."
        raise SettingsError(f"{where}{path.rstrip('`')} is not valid: {problem}.{hint}") from None


def _refuse_unknown_keys(value: Any, kind: Any, where: str) -> None:
    if not isinstance(value, Mapping):
        return
    if getattr(kind, "__origin__", None) is dict:
        inner = get_args(kind)[1]
        for key, item in value.items():
            if isinstance(inner, type) and issubclass(inner, Struct):  # Or the message would not say which it is.
                _converted(item, inner, f"{where}.{key}")
    elif isinstance(kind, type) and issubclass(kind, Struct):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        for key, item in value.items():
            if key not in fields:
                hint = suggestion(str(key), fields) or f" The keys are {', '.join(fields)}."
                raise SettingsError(f"{where} has no key {key!r}.{hint}")
            _refuse_unknown_keys(item, fields[key], f"{where}.{key}")
    else:
        for member in get_args(kind):
            _refuse_unknown_keys(value, member, where)
