"""Settings: defaults, then `interlock.toml`, then `INTERLOCK_*` variables, then arguments."""

import contextlib
import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from .core.errors import SettingsError
from .core.origins import pattern_of
from .core.saved import parse_toml
from .core.text import shorten, suggestion
from .core.values import Limits

FILE = "interlock.toml"
_PREFIX = "INTERLOCK_"
_PATHS = ("policy", "mcp_servers", "files_dir", "workspace")
_YEARS = 1e9
_MISTYPED_ADDRESS = re.compile(r"(?is)(?![\w+.-]+://)(\W*postgres(ql)?(:|;|//)|.*://|[^/\\:]+:(?![/\\])[^@]*@)")
"""Taken for a file, it would become a new store whose name holds the password."""
_UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)

Seconds = Annotated[float, Meta(gt=0, le=_YEARS)]
Count = Annotated[int, Meta(ge=1)]


class Concealed(dict[str, Any]):
    """Tables that may hold credentials."""

    def __repr__(self) -> str:
        return f"<{', '.join(self)}>"


class Settings(msgspec.Struct, frozen=True):
    db: Annotated[str, Meta(min_length=1)] = ".interlock/interlock.db"
    db_schema: Annotated[str, Meta(pattern=r"\A[a-z_][a-z0-9_]{0,62}\Z")] = "interlock"
    db_connections: Annotated[int, Meta(ge=2)] = 8
    key_file: str | None = None
    secrets_dir: str | None = None
    policy: Annotated[str, Meta(min_length=1)] | None = None
    server: str | None = None
    token: str | None = None
    tenant: Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,39}\Z")] | None = None
    lease_seconds: Seconds = 30.0
    grace_seconds: Annotated[float, Meta(ge=0, le=_YEARS)] = 10.0
    store_timeout_seconds: Seconds = 30.0
    auto_resume_window_seconds: Annotated[float, Meta(ge=-1, le=_YEARS)] = -1
    max_recoveries: Annotated[int, Meta(ge=0)] = 5
    concurrency: Count = 256
    queues: dict[str, Count] = {}
    provider: str = "local"
    providers: dict[str, str] = {}
    temporal_secret: str | None = None
    code: Literal["keep", "latest"] = "keep"
    when_busy: Literal["queue", "steer", "refuse"] = "queue"
    telemetry: bool = True
    max_value_bytes: Count = Limits().max_value_bytes
    max_value_depth: Annotated[int, Meta(ge=1, le=128)] = Limits().max_value_depth
    max_tree_depth: Count = 16
    max_branches: Count = 1000
    max_attachment_bytes: Count = 20 * 1024 * 1024
    max_request_bytes: Count = Limits().max_value_bytes
    max_requests_per_second: Count = 200
    max_streams: Count = 500
    public_url: str | None = None
    oidc: dict[str, Any] = {}
    notify: dict[str, Any] = {}
    routes: dict[str, Any] = {}
    mcp_servers: Annotated[str, Meta(min_length=1)] | None = None
    gateway: str | None = None
    gateway_token: str | None = None
    gateway_token_seconds: Annotated[float, Meta(ge=1, le=3600)] = 60.0
    mcp_patience_seconds: Seconds = 45.0
    mcp_approvals_in_client: bool = False
    files_dir: Annotated[str, Meta(min_length=1)] | None = None
    workspace: Annotated[str, Meta(min_length=1)] | None = None
    sandbox: Literal["auto", "required", "off"] = "auto"
    sandbox_paths: list[str] = []
    command_network: Literal["never", "ask", "allow"] = "ask"
    command_variables: list[str] = []
    max_output_bytes: Annotated[int, Meta(ge=1024)] = 10 * 1024 * 1024
    max_processes: Count = 32
    update_command: Annotated[str, Meta(min_length=1)] | None = None
    browser: Annotated[str, Meta(min_length=1)] | None = None
    browser_allowed_origins: list[str] = []
    browser_denied_origins: list[str] = []
    browser_timeout_seconds: Annotated[float, Meta(ge=1, le=60)] = 30.0
    browser_idle_seconds: Seconds = 4 * 3600.0
    browser_max_conversations: Count = 32
    browser_max_tabs: Count = 16
    browser_max_download_bytes: Count = 512 * 1024 * 1024
    browser_max_recording_bytes: Count = 200 * 1024 * 1024

    @property
    def limits(self) -> Limits:
        return Limits(self.max_value_bytes, self.max_value_depth)


_TYPES = {field.name: field.type for field in msgspec.structs.fields(Settings)}


def load_settings(**overrides: Any) -> Settings:
    values = {name: _checked(name, value, f"{name} in {FILE}") for name, value in _read_file().items()}
    for variable, text in os.environ.items():
        if variable.startswith(_PREFIX) and text:
            name = variable.removeprefix(_PREFIX).lower()
            values[name] = _checked(name, text.strip(), variable)
    overrides |= {name: os.fspath(overrides[name]) for name in _PATHS if isinstance(overrides.get(name), os.PathLike)}
    values |= {name: _checked(name, value, name) for name, value in overrides.items() if value is not None}
    for name in filter(values.get, _PATHS):  # They are read later, perhaps from another working directory.
        values[name] = str(Path(os.path.expanduser(values[name])).absolute())  # noqa: PTH111
    return Settings(**values)


def without_password(db: str) -> str:
    """The store's address, fit to show."""
    if "://" not in db:
        return db
    db = re.sub(r"(?<=[?&])(ssl)?password=[^&]*&?", "", db).rstrip("?&")
    return re.sub(r"(?s)(://[^:]*):.*(?=@)", r"\1", db)


def _read_file() -> dict[str, Any]:
    try:
        return parse_toml(Path(FILE).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeError:
        raise SettingsError(f"{FILE} is in another encoding. Open it in an editor, and save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise SettingsError(f"{FILE} cannot be read: {error}. Correct it, and try again.") from None


def server_address(value: Any, origin: str, setting: str = "server") -> str:
    """A bad one is not quoted, since it may hold a password or the code of a sign-in link."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url := str(value).strip())
        has_host = parts.scheme in ("http", "https") and parts.hostname and parts.hostname.encode("idna")
        if has_host and parts.port != 0 and url.isprintable() and not re.search(r"[@?#\\ ]", url):
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api/v1')}"
    port, variable = (7411, "INTERLOCK_GATEWAY_TOKEN") if setting == "gateway" else (7410, "INTERLOCK_TOKEN")
    raise SettingsError(
        f"{origin} takes an address such as https://interlock.example.com or http://127.0.0.1:{port}, with no user, "
        f"query or fragment. The token goes in {variable}."
    )


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _checked(name: str, value: Any, origin: str) -> Any:
    if name not in _TYPES:
        hint = suggestion(name, _TYPES) or f" The settings are {', '.join(_TYPES)}."
        if origin.startswith(_PREFIX):
            hint = suggestion(origin, (_PREFIX + known.upper() for known in _TYPES)) or hint
        raise SettingsError(f"{origin} is not a setting.{hint}")
    if isinstance(value, str) and "\0" in value:  # No path, address or command can hold one.
        raise SettingsError(f"{origin} has a NUL character in it. Remove that.")
    if name == "db" and re.match(r"\s*\w+\s*=", str(value)):
        raise SettingsError(f"{origin} looks like libpq's keywords. Write it as postgresql://USER@HOST/DATABASE.")
    if name == "db" and _MISTYPED_ADDRESS.match(str(value)):
        raise SettingsError(f"{origin} looks like a mistyped address. Write it as postgresql://USER@HOST/DATABASE.")
    if name in ("server", "gateway", "public_url"):
        return server_address(value, origin, name)
    if name in ("routes", "notify"):
        try:
            tables = msgspec.json.decode(value) if isinstance(value, str) else value
            return Concealed(msgspec.convert(tables, dict[str, dict[str, Any]]))
        except _UNREADABLE:
            each = "route, such as [routes.shop]" if name == "routes" else "channel, such as [notify.approvers]"
            raise SettingsError(f"{origin} takes a table for each {each}.") from None
    try:
        if name in ("queues", "providers", "oidc") and isinstance(value, str):
            value = msgspec.json.decode(value)
        elif get_origin(_TYPES[name]) is list and isinstance(value, str):
            value = [each.strip() for each in value.split(",") if each.strip()]
        value = msgspec.convert(value, _TYPES[name], strict=False)
    except _UNREADABLE as error:
        shown = shorten(repr(value), 200)
        raise SettingsError(f"{origin} cannot be {shown}: {error}. Correct it or remove it.") from None
    for pattern in value if name in ("browser_allowed_origins", "browser_denied_origins") else ():
        try:
            pattern_of(pattern)
        except ValueError:
            raise SettingsError(
                f"{origin} cannot hold {pattern!r}. Give origins with no path, such as https://example.com, "
                "*.example.com or http://localhost:*."
            ) from None
    return value
