"""`plugin.toml`, and all else that can be checked of a plugin without running any of it."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from ..core.errors import UsageError
from ..core.plugins import BadPlugin
from ..core.saved import parse_toml
from ..core.text import suggestion
from ..remote.names import is_route
from .skills import READ_SKILL, Skill, skills_in

FILE = "plugin.toml"
PAGE = "app/index.html"

# Together they fit a tool's name, and with no `_` in a plugin's name no two plugins' tools can meet.
NAME = r"[a-z][a-z0-9-]{0,23}"
CAPABILITY = r"[A-Za-z][A-Za-z0-9_]{0,37}"
_TOOL = r"[A-Za-z][A-Za-z0-9_-]{0,37}"
_ENTRY = rf"((?:[A-Za-z_]\w*\.)*[A-Za-z_]\w*):({CAPABILITY})"


class Field(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    label: str
    help: str = ""


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Fields, and a button that calls one capability. With no fields it is only a button."""

    id: str
    title: str
    button: str
    capability: str
    description: str = ""
    fields: list[Field] = []
    arguments: dict[str, Any] = {}
    """Sent with every press. No value that a person gives replaces one."""


class Remote(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """All that a plugin may say of an MCP server. Its address, credentials and contracts are the route's."""

    route: str
    tools: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    timeout: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    version: str
    description: str = ""
    capabilities: list[str] = []
    """Each as `module:function`."""
    workbench: list[Form] = []
    remote: Remote | None = None

    @property
    def remote_tools(self) -> tuple[str, ...]:
        return self.remote.tools if self.remote else ()

    @property
    def modules(self) -> dict[str, str]:
        """Where each capability is, by its name."""
        return {name: module for module, _, name in (entry.partition(":") for entry in self.capabilities)}


class Contents(NamedTuple):
    manifest: Manifest
    skills: list[Skill]


def read_contents(files: Mapping[str, bytes]) -> Contents:
    if FILE not in files:
        raise invalid(f"it has no {FILE} at its top")
    try:
        manifest = msgspec.convert(parse_toml(files[FILE].decode("utf-8-sig")), Manifest)
    except UnicodeError:
        raise invalid(f"{FILE} is in another encoding", " Save it as UTF-8.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        unknown = re.search(r"unknown field `(.*?)`", str(error))
        known = [name for each in (Manifest, Form, Field, Remote) for name in each.__struct_fields__]
        raise invalid(f"{FILE}: {error}", suggestion(unknown[1], known) if unknown else "") from None
    _check(manifest, files)
    try:
        return Contents(manifest, skills_in(files))
    except ValueError as error:
        raise invalid(str(error)) from None


def _check(manifest: Manifest, files: Mapping[str, bytes]) -> None:
    if not re.fullmatch(NAME, manifest.name):
        raise invalid("its name must be up to 24 lower-case letters, digits and hyphens, and start with a letter")
    if not re.fullmatch(r"[0-9A-Za-z][0-9A-Za-z.+-]{0,39}", manifest.version):
        raise invalid("its version must be up to 40 letters, digits, dots, plus signs and hyphens, such as 1.0.0")
    for entry in manifest.capabilities:
        if not (found := re.fullmatch(_ENTRY, entry)):
            raise invalid(f"the capability {entry!r} must be MODULE:FUNCTION, with a function of up to 38 characters")
        if files.keys().isdisjoint(f"{found[1].replace('.', '/')}{end}" for end in (".py", "/__init__.py")):
            raise invalid(f"it has no module {found[1]}, which {entry!r} names")
    if manifest.remote and not is_route(manifest.remote.route):
        raise invalid(f"remote.route must be the name of a route, and not {manifest.remote.route!r:.80}")
    for tool in [tool for tool in manifest.remote_tools if not re.fullmatch(_TOOL, tool)]:
        raise invalid(f"the remote tool {tool!r:.80} must be up to 38 letters, digits, hyphens and underscores")
    offered = [*(entry.partition(":")[2] for entry in manifest.capabilities), *manifest.remote_tools]
    _check_unique("the capability", [READ_SKILL, *offered])
    _check_unique("the form", [form.id for form in manifest.workbench])
    for form in manifest.workbench:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", form.id, re.ASCII):
            raise invalid(f"the form id {form.id!r} must be up to 64 letters, digits, hyphens and underscores")
        if form.capability not in offered:
            raise invalid(
                f"the form {form.id} calls {form.capability!r}, which is not one of this plugin's capabilities",
                suggestion(form.capability, offered),
            )
        _check_unique(f"in the form {form.id}, the argument", [*form.arguments, *(each.name for each in form.fields)])
    if PAGE not in files and any(path.startswith("app/") and path.endswith(".html") for path in files):
        raise invalid(f"its page must start at {PAGE}")


def is_older(version: str, than: str) -> bool:
    """By the numbers that both begin with, then 1.0-rc1 before 1.0. Other versions have no order."""
    ranks = []
    for each in (version, than):
        if not (found := re.match(r"v?(\d+(?:\.\d+)*)([^+]*)", each)):
            return False
        numbers = re.sub(r"(\.0+)+$", "", found[1]).split(".")
        is_final = not found[2] or "post" in found[2]
        ranks.append(([int(number) for number in numbers], is_final))
    return ranks[0] < ranks[1]


def _check_unique(what: str, names: Iterable[str]) -> None:
    for name in [name for name, count in Counter(names).items() if count > 1]:
        raise invalid(f"{what} name {name!r} is taken")


def invalid(problem: str, hint: str = "") -> BadPlugin:
    return BadPlugin(
        "plugin_invalid", f"The plugin is not valid: {problem}.{hint} The publisher must correct that and sign again."
    )


def split_name(name: Any, *, whole: bool = False) -> tuple[str, str]:
    """The two parts of `plugin.capability`. With `whole`, a plugin's name alone will do."""
    found = re.fullmatch(rf"({NAME})(?:\.({_TOOL})){'?' * whole}", name) if isinstance(name, str) else None
    if not found:
        raise UsageError(
            f"{name!r:.100} is not the name of {'a plugin or of ' * whole}a plugin's capability. Write "
            "PLUGIN.CAPABILITY, as `interlock plugins` lists it."
        )
    return found[1], found[2] or ""
