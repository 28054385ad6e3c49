"""Commands for those who publish plugins, those who install them, and those who press their buttons."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from rich.text import Text
from typer import Argument, Option

from ...core.errors import NotFound, UsageError
from ...core.plugins import BadPlugin
from ...core.signatures import Signature
from ...core.text import shorten, suggestion
from ...plugins.capabilities import PluginCapability
from ...plugins.manifest import split_name
from ...plugins.views import CapabilityView, PluginView
from ...runtime import Runtime
from ..arguments import parse_arguments
from ..foreground import minding_key, take_up
from ..invocation import Backend, Invocation
from ..screen import paragraph, table, text
from ..served import Parameters
from .options import Arguments, Conversation, Detach, Group, Key

Name = Annotated[str, Argument(metavar="PLUGIN", help="A plugin, as `interlock plugins` lists it.")]
PublisherName = Annotated[str, Argument(metavar="PUBLISHER", help="Your own name for whoever holds the key.")]

_MAX_KEY_FILE = 4096


def key(cli: Invocation, file: Annotated[Path, Argument(metavar="FILE", help="Where the private key goes.")]) -> None:
    """Make a key to sign plugins with. The public key goes to FILE.pub."""
    from ...plugins import signing

    public_key, public_file = signing.make_key(file), signing.public_path(file)
    cli.report(
        {"public_key": public_key, "private_file": str(file), "public_file": str(public_file)},
        lambda: [text(public_key), text(f"Keep {file} secret. Give {public_file} to those who install your plugins.")],
    )


def sign(
    cli: Invocation,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The plugin's folder, which holds plugin.toml.")],
    key: Annotated[Path, Option(metavar="FILE", help="Your private key.")],
    output: Annotated[Path | None, Option(metavar="FILE", help="Default: NAME-VERSION.plugin.")] = None,
) -> None:
    """Check a plugin's folder and make a signed archive of it. None of its code is run."""
    from ...plugins.publishing import publish

    made = publish(folder, key, output)
    cli.report(
        made,
        lambda: [
            text(f"Signed {made.name} {made.version} as {made.file}, with these files:"),
            *(text("  ", path) for path in made.files),
        ],
    )


def trust(
    cli: Invocation,
    publisher: PublisherName,
    key: Annotated[str, Argument(metavar="KEY", help="The public key, or the .pub file that holds it.")],
) -> None:
    """Trust a publisher's key. What it signs can be installed, and runs with all of the worker's rights."""
    from ...plugins.signing import checked_public_key

    if not key.strip().startswith("ed25519:"):
        try:
            with Path(key).open(encoding="utf-8-sig") as stream:
                key = stream.read(_MAX_KEY_FILE)
        except (OSError, ValueError):
            raise UsageError("KEY is neither a public key nor a readable text file. Name the .pub file.") from None
    key = checked_public_key(key)  # Before the store is opened, so that bad input creates none.
    with cli.runtime(create=True) as runtime:
        trusted = runtime.plugins.trust(publisher, key)
    cli.report(trusted, lambda: [text(f"Plugins that {trusted.name} signs with {trusted.public_key} are trusted.")])


def distrust(cli: Invocation, publisher: PublisherName) -> None:
    """Stop trusting a publisher. Their plugins offer nothing from now on."""
    with cli.runtime() as runtime:
        gone = runtime.plugins.distrust(publisher)
    cli.report(gone, lambda: [text(f"{gone.name} is no longer trusted, and their plugins offer nothing.")])


def publishers(cli: Invocation) -> None:
    """List the trusted keys."""
    found = cli.listed(lambda runtime: runtime.plugins.publishers())
    rows = [(each.name, each.public_key, each.trusted_by) for each in found]
    none = [text(cli.advice.within("No publisher is trusted. `interlock plugins trust NAME KEY` trusts one."))]
    cli.report(found, lambda: table(rows, ["PUBLISHER", "KEY", "TRUSTED BY"]) if rows else none)


def install(
    cli: Invocation,
    file: Annotated[Path, Argument(metavar="FILE", help="A signed archive.")],
    downgrade: Annotated[bool, Option("--downgrade", help="Replace a newer version.")] = False,
) -> None:
    """Verify a plugin, and put it in the store for every worker. It replaces an older version."""
    from ...plugins import archive, signing

    if not cli.has_store:  # Then nobody is trusted yet.
        raise signing.untrusted(signing.verify(archive.read_archive(file)))
    with cli.runtime() as runtime:
        _show(cli, runtime.plugins.install(file, downgrade=downgrade))


def list_(cli: Invocation) -> None:
    """List the installed plugins, and say why any of them offers nothing."""
    found = cli.listed(lambda runtime: runtime.plugins.all())

    def lines() -> Iterator[Text]:
        rows = [
            (each.name, each.version, each.publisher or "-", _state(each), ", ".join(c.name for c in each.capabilities))
            for each in found
        ]
        yield from table(rows, ["PLUGIN", "VERSION", "PUBLISHER", "STATE", "CAPABILITIES"])
        yield from (text(f"{each.name}: {cli.advice.within(each.problem)}") for each in found if each.problem)

    none = [text(cli.advice.within("No plugin is installed. `interlock plugins install FILE` adds one."))]
    cli.report(found, lambda: lines() if found else none)


def show(cli: Invocation, plugin: Name) -> None:
    """Show a plugin's capabilities, skills and workbench."""
    with cli.runtime() as runtime:
        _show(cli, runtime.plugins.get(plugin))


def enable(cli: Invocation, plugin: Name) -> None:
    """Let a disabled plugin act again."""
    with cli.runtime() as runtime:
        _show(cli, runtime.plugins.enable(plugin))


def disable(cli: Invocation, plugin: Name) -> None:
    """Refuse all of a plugin's calls from now on, approved ones included."""
    with cli.runtime() as runtime:
        _show(cli, runtime.plugins.disable(plugin))


def remove(cli: Invocation, plugin: Name) -> None:
    """Take a plugin out of the store. The records of its calls stay."""
    with cli.runtime() as runtime:
        runtime.plugins.remove(plugin)
    cli.report({"removed": plugin}, lambda: [text(f"The plugin {plugin} is removed.")])


def call(
    cli: Invocation,
    capability: Annotated[str, Argument(metavar="PLUGIN.CAPABILITY", help="As `interlock plugins` lists it.")],
    arguments: Arguments = None,
    conversation: Conversation = None,
    key: Key = None,
    detach: Detach = False,
) -> int:
    """Call a plugin's capability as an app does. It passes the gate. Exit codes are those of `run`."""
    cli.reports_outcome, cli.advice.app = True, ""
    with cli.runtime() as runtime:
        if isinstance(runtime, Runtime) and (signature := _signature(runtime, capability)):
            plain = _plain(runtime, signature, arguments or [])
        else:
            with minding_key(cli, key):
                plugin = split_name(capability)[0]
                view = _ready(runtime, plugin)
                offered = {each.name: each.parameters for each in view.capabilities}
                for each in view.capabilities:
                    if each.name == capability and arguments and _is_unseen(view, each):
                        raise UsageError(
                            f"The parameters of {capability} are not known yet. "
                            f"`interlock routes check {view.route}` asks the server for them."
                        )
                plain = _by_schemas(offered, capability, arguments or [], f"The plugin {plugin} has no capability")
        handle = runtime.plugins.call(capability, plain, key=key, conversation=conversation)
        return take_up(cli, runtime, handle.id, detach=detach)


def press(
    cli: Invocation,
    plugin: Name,
    form: Annotated[str, Argument(metavar="FORM", help="As `interlock plugins show` lists it.")],
    values: Annotated[list[str] | None, Argument(metavar="[VALUE]...", help="In order, or as --field VALUE.")] = None,
    conversation: Conversation = None,
    key: Key = None,
    detach: Detach = False,
) -> int:
    """Fill in a form of a plugin's workbench and press its button. Exit codes are those of `run`."""
    cli.reports_outcome, cli.advice.app = True, ""
    with cli.runtime() as runtime:
        found = runtime.plugins.form(plugin, form) if isinstance(runtime, Runtime) else None
        if found and isinstance(runtime, Runtime) and (whole := _signature(runtime, f"{plugin}.{found.capability}")):
            plain = _plain(runtime, _only(whole, [each.name for each in found.fields], form), values or [])
        else:
            with minding_key(cli, key):
                workbench = _ready(runtime, plugin).workbench
                forms = {it.id: {each.name: each.schema for each in it.fields} for it in workbench}
                plain = _by_schemas(forms, form, values or [], f"The plugin {plugin} has no form")
        handle = runtime.plugins.press(plugin, form, plain, key=key, conversation=conversation)
        return take_up(cli, runtime, handle.id, detach=detach)


def _signature(runtime: Runtime, capability: str) -> Signature | None:
    """None for a remote tool, which has only schemas."""
    found = runtime.plugins.capability(capability)
    return found.signature if isinstance(found, PluginCapability) else None


def _is_unseen(plugin: PluginView, capability: CapabilityView) -> bool:
    """Whether it is a remote tool that its server has never listed."""
    contract = capability.contract
    return contract.target == f"{plugin.route}.{capability.name.partition('.')[2]}" and contract.pin is None


def _ready(runtime: Backend, plugin: str) -> PluginView:
    if (found := runtime.plugins.get(plugin)).state != "ready":
        raise BadPlugin(f"plugin_{found.state}", found.problem or "")
    return found


def _by_schemas(offered: dict[str, dict[str, Any]], name: str, words: list[str], lacking: str) -> dict[str, Any]:
    """What was typed, by the schemas that a server gives of each parameter."""
    if name not in offered:
        hint = suggestion(name, offered) or f" It has: {', '.join(offered) or 'none'}."
        raise NotFound(f"{lacking} {shorten(name, 80)!r}.{hint}")
    definitions = {key: each for schema in offered[name].values() for key, each in schema.get("$defs", {}).items()}
    return Parameters(name, {"properties": offered[name], "$defs": definitions}, list(offered[name])).read(words)


def _only(whole: Signature, names: list[str], title: str) -> Signature:
    """The signature of a form: these parameters, in this order."""

    def form() -> None: ...

    parameters = [whole.parameters[name].replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    # A form may ask for an optional value before a required one, which a function may not.
    vars(form)["__signature__"] = inspect.Signature(parameters, __validate_parameters__=False)
    form.__annotations__ = {name: each for name, each in whole.annotations.items() if name in names}
    return Signature(form, title)


def _plain(runtime: Runtime, signature: Signature, words: list[str]) -> dict[str, Any]:
    """What was typed, as JSON data by parameter name."""
    args, kwargs = parse_arguments(signature, words)
    bound = signature.bind(tuple(args), kwargs)
    return signature.to_plain({name: bound[name] for name in signature.named(args, kwargs)}, runtime.settings.limits)


def _state(plugin: PluginView) -> tuple[str, str]:
    return plugin.state, {"ready": "green", "disabled": "yellow"}.get(plugin.state, "red")


def _show(cli: Invocation, plugin: PluginView) -> None:
    def lines() -> Iterator[Text]:
        yield text(
            (f"{plugin.name} {plugin.version}", "bold"),
            f" by {plugin.publisher or plugin.public_key}: ",
            _state(plugin),
        )
        if about := cli.advice.within(plugin.problem or "") or plugin.description:
            yield from paragraph(about)
        sections: dict[str, list[tuple[str, ...]]] = {
            "Capabilities": [
                (
                    f"{each.name}({', '.join(each.parameters)})",
                    each.contract.operation,
                    f"{each.contract.risk} risk",
                    each.description.partition("\n")[0].partition(". ")[0],
                )
                for each in plugin.capabilities
            ],
            "Skills": [(each.name, each.description) for each in plugin.skills],
            "Workbench": [
                (f"{each.id}({', '.join(field.name for field in each.fields)})", each.title, f"calls {each.capability}")
                for each in plugin.workbench
            ],
        }
        for title, rows in sections.items():
            yield from [text((title, "dim")), *table(rows, indent="  ")] if rows else ()
        if plugin.route:
            yield text(f"It uses the route {plugin.route}.")
        if plugin.has_page:
            yield text("It has a page.")

    cli.report(plugin, lines)


_COMMANDS: list[Callable[..., Any]] = [
    list_,
    show,
    install,
    enable,
    disable,
    remove,
    call,
    press,
    trust,
    distrust,
    publishers,
    key,
    sign,
]
GROUP = Group(
    "plugins",
    "Sign, install and call plugins. Alone, it lists them.",
    {each.__name__.rstrip("_"): each for each in _COMMANDS},
    list_,
)
