"""The JSON file in which MCP clients list their servers, read as they write it."""

import json
import os
import re
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ..core.errors import SettingsError
from ..core.saved import stray_in
from ..core.text import suggestion
from .link import SWITCHED_OFF, Refused

# A string or a comment that is never closed is kept whole, for `json` to refuse. Looking on would be quadratic.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"//[^\n]*|/\*.*?\*/|({_STRING}|/\*.*)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_ITSELF = re.compile(
    r"(^|[\s/\\\"'])interlock(\.exe|\[\S*\]|[@=]\S*)?[\"']?(\s+-\S+(\s+[^\s-]\S*)?)*\s+mcp(\s|$|[\"'])"
)
_TYPES = {"stdio", "local", "http", "streamablehttp", "remote"}
_CANNOT = {
    "sandboxEnabled": "asks for its client's sandbox, which Interlock does not provide",
    "headersHelper": "gets its headers from a program, which Interlock does not run",
    "oauth": "signs in with OAuth, which Interlock does not do",
    "auth": "signs in with OAuth, which Interlock does not do",
}

Scalar = str | int | float | bool


class Unusable(Struct, frozen=True):
    """An entry that cannot be a route. The others still work."""

    why: str
    on_purpose: bool = False
    """It is left out of the list of routes, and is no fault."""
    code: str = "bad_route"

    def refusal(self, name: str) -> Refused:
        return Refused(f"The route {name!r} cannot be used: {self.why}", self.code)


class _Entry(Struct, rename="camel"):
    """Other keys are the clients' own. `autoApprove` and its like are among them: the policy decides that."""

    type: str | None = None
    transport: Any = None
    transport_type: str | None = None
    command: str | None = None
    args: list[Scalar] | None = None
    env: dict[str, Scalar | None] | None = None
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    server_url: str | None = None
    http_url: str | None = None
    headers: dict[str, Scalar | None] | None = None
    disabled: bool = False
    enabled: bool = True
    tools: list[str] | None = None
    include_tools: list[str] | None = None
    exclude_tools: list[str] | None = None
    disabled_tools: list[str] | None = None


class _Object(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]


def read_servers(path: str) -> dict[str, dict[str, Any] | Unusable]:
    """Each server as the table of a route, under a name that a route can have."""
    file = Path(path)
    servers = _servers_in(file)
    found: dict[str, dict[str, Any] | Unusable] = {}
    for given, entry in servers.items():
        if isinstance(entry, str) and given.startswith(("//", "_", "$", "#")):  # A comment, in plain JSON.
            continue
        name = re.sub(r"[^A-Za-z0-9-]+", "_", given).strip("_-")[:64].rstrip("_") or "server"
        table = _table(entry, file)
        earlier = found.get(name)
        if earlier and isinstance(table, Unusable) and table.on_purpose:
            continue
        if given in servers.repeated or (earlier and not (isinstance(earlier, Unusable) and earlier.on_purpose)):
            table = Unusable("shares its name with another. Rename one of them.")
        if isinstance(table, Unusable):
            table = msgspec.structs.replace(table, why=f"the entry {given!r} in {file.name} {table.why}")
        found[name] = table
    return found


def _servers_in(file: Path) -> _Object:
    try:
        data = file.read_bytes()
        text = data.decode(json.detect_encoding(data))
        for extra in (_COMMENT, _LAST_COMMA):  # Blanked, so that an error's line and column stay true.
            text = extra.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
        document = json.loads(text, object_pairs_hook=_Object)
    except OSError as error:
        raise SettingsError(f"The server list {file} cannot be read: {error.strerror}. Correct mcp_servers.") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        advice = stray_in(error.doc, error.lineno) or ". Correct it"
        raise SettingsError(f"The server list {file} is not JSON at {where}: {error.msg}{advice}.") from None
    except UnicodeError:
        raise SettingsError(f"The server list {file} is not JSON in UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        what = "it is nested too deeply, or a number is too long"
        raise SettingsError(f"The server list {file} is not JSON that can be read: {what}. Correct it.") from None
    top = document if isinstance(document, _Object) else _Object([])
    if "mcpServers" not in top and isinstance(top.get("mcp"), _Object):  # VS Code's settings.json.
        top = top["mcp"]
    keys = [key for key in ("mcpServers", "servers") if isinstance(top.get(key), _Object)]
    project = _inside(top, "projects", str(Path.cwd()))  # Where `claude mcp add` writes, in ~/.claude.json.
    if not keys and "mcpServers" not in project:
        hint = next((f" It has {key!r}." for key in top if suggestion(key, ["mcpServers"])), "")
        raise SettingsError(f'The server list {file} has no object "mcpServers" or "servers".{hint}')
    if set(keys) & set(top.repeated):
        raise SettingsError(f'The server list {file} has "{keys[0]}" twice. Merge the two.')
    servers = _Object([pair for key in keys for pair in top[key].items()])
    servers.repeated += [name for key in keys for name in top[key].repeated]
    servers.update(local := _inside(project, "mcpServers"))
    servers.repeated += local.repeated
    if isinstance(switched_off := project.get("disabledMcpServers"), list):
        servers.update({name: {"disabled": True} for name in servers if name in switched_off})
    return servers


def _inside(found: Any, *keys: str) -> _Object:
    for key in keys:
        found = found.get(key) if isinstance(found, _Object) else None
    return found if isinstance(found, _Object) else _Object([])


def _table(given: Any, file: Path) -> dict[str, Any] | Unusable:
    if isinstance(given, dict) and (given.get("disabled") is True or given.get("enabled") is False):
        return Unusable("is disabled. Enable it there.", on_purpose=True, code=SWITCHED_OFF)
    try:
        entry = msgspec.convert(given, _Entry)
    except (msgspec.ValidationError, UnicodeError) as error:
        return Unusable(f"is not valid: {error}. Correct it.")
    repeated = [key for key in given.repeated if key in _Entry.__struct_encode_fields__]
    if repeated := repeated + [key for part in ("env", "headers") if given.get(part) for key in given[part].repeated]:
        return Unusable(f"has {repeated[0]!r} twice. Keep one of them.")
    words = [entry.command or "", *map(_text, entry.args or ())]
    if _ITSELF.search(" ".join(words)):
        return Unusable("is Interlock itself. Give the server's own command in interlock.toml.", on_purpose=True)
    kind = entry.type or entry.transport_type or (isinstance(entry.transport, str) and entry.transport) or "stdio"
    kind = re.sub("[-_]", "", kind).lower()
    if kind not in _TYPES:
        what = "the retired SSE transport" if kind == "sse" else f"the type {kind[:40]!r}"
        return Unusable(f'uses {what}. Give the server\'s streamable HTTP address, with "type": "http".')
    if key := next((key for key in _CANNOT if given.get(key)), None):
        return Unusable(f"{_CANNOT[key]} ({key!r}). Define the route in interlock.toml.")
    url = entry.http_url or entry.url or entry.server_url
    if bool(url) == bool(entry.command):
        return Unusable('must have either "command" or "url". Correct it.')
    folder = _workspace(file)
    try:
        if len(words) == 1 and " " in words[0] and not os.path.exists(_within(folder, words[0])):  # noqa: PTH110
            words = shlex.split(words[0])  # Cursor takes a whole command line there.
        if url:
            table: dict[str, Any] = {"url": _filled(url, folder), "headers": _texts(entry.headers, folder)}
        else:
            table = {"command": [_filled(word, folder) for word in words], "env": _texts(entry.env, folder)}
            table["cwd"] = _within(folder, entry.cwd or ".")
            table["env_file"] = entry.env_file and _within(folder, entry.env_file)
    except ValueError as error:
        return Unusable(f"cannot be read: {error}. Correct it.")
    allowed = entry.tools if entry.include_tools is None else entry.include_tools
    table["tools"] = None if allowed is None or "*" in allowed else allowed
    return table | {"exclude": [*(entry.exclude_tools or ()), *(entry.disabled_tools or ())]}


def _workspace(file: Path) -> Path:
    """A project's own list knows its project. A user's list leaves that to the working directory."""
    folder = file.parent.parent if file.parent.name in (".vscode", ".cursor") else file.parent
    is_a_projects = (folder != file.parent or file.name == ".mcp.json") and folder != Path.home()
    return folder if is_a_projects else Path.cwd()


def _within(folder: Path, path: str) -> str:
    path = _filled(path, folder)
    return path if path.startswith(("~", "${")) else str(folder / path)


def _text(value: Scalar) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _texts(values: dict[str, Scalar | None] | None, folder: Path) -> dict[str, str]:
    return {name: _filled(_text(value), folder) for name, value in (values or {}).items() if value is not None}


def _filled(text: str, folder: Path) -> str:
    """Fills in the editors' own placeholders. Variables are left for the moment of connecting."""
    known = dict.fromkeys(("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"), str(folder))
    known |= {
        "workspaceFolderBasename": folder.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }

    def value_of(found: re.Match[str]) -> str:
        kind, colon, name = found[1].partition(":")
        if kind == "input" and colon:  # Nobody is there to be prompted.
            return "${" + re.sub(r"\W", "_", name, flags=re.ASCII).upper() + "}"
        if colon and kind in ("command", "config", "file", "workspaceFolder"):
            raise ValueError(f"only its editor can fill in ${{{kind}:...}}")
        return known.get(found[1].partition(":-")[0], found[0])

    return _PLACEHOLDER.sub(value_of, text)
