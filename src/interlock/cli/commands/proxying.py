"""An MCP server that governs other MCP servers, for any client."""

import asyncio
import contextlib
import gc
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from msgspec.structs import replace
from typer import Argument, Option

from ...core.errors import SettingsError, StoreError, UsageError
from ...core.text import suggestion
from ...engine.admission import Placement
from ...gateway.link import Refused
from ...governance.policy_file import in_force
from ...runtime import Runtime
from ...settings import Concealed, Settings, is_loopback, load_settings
from ..advice import Advice
from ..invocation import Invocation
from ..screen import text
from ..stopping import working
from .serving import check_token

if TYPE_CHECKING:
    from ...proxy.calls import Calls
    from ...proxy.replies import Directions

_POLL_SECONDS = 0.1
_NAME_A_FOLDER = (
    "A client starts its servers in a directory of its own choice. Add `--dir FOLDER` to the entry, before `--`, and "
    "run `interlock inbox` in that folder. Or set INTERLOCK_DB to an absolute path in the entry's env."
)


class _Entry(NamedTuple):
    settings: Settings
    route: str | None
    conversation: str | None
    setup: str


def mcp(
    cli: Invocation,
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="The server. By default, the configured routes.")
    ] = None,
    upstream: Annotated[
        str | None, Option("--upstream", metavar="URL", help="An HTTP server, in place of a command.")
    ] = None,
    headers: Annotated[
        list[str] | None, Option("--header", metavar="'NAME: VALUE'", help="For --upstream. ${VARIABLE} is filled in.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="ROUTE", help="Names the server for rules, or picks a configured route.")
    ] = None,
    folder: Annotated[
        str | None, Option("--dir", metavar="FOLDER", help="Where interlock.toml and the store are.")
    ] = None,
    conversation: Annotated[
        str | None, Option(metavar="ID", help="By default, one for each principal and client.")
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, metavar="N", help="Serve HTTP instead of stdio. With 0, any free port.")
    ] = None,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="The address to listen on. Default: 127.0.0.1.")] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Where clients reach it over HTTP.")] = None,
) -> None:
    """Give any MCP client's tool calls a policy, approvals and evidence, and never repeat a write blindly."""
    if port is None and (host or url or cli.json):
        raise UsageError("--host, --url and --json go with --port. To govern an HTTP server, use --upstream URL.")
    Placement(conversation=conversation)
    given = _given_server(command, upstream, headers or [])
    if folder:
        _enter(folder)
    settings = load_settings(db=cli.named_db)
    setup = ""
    if given:
        # One entry reaches different things from two projects. Unnamed ones may differ in their environments alone.
        surroundings = None if name else (sorted(os.environ.items()), headers)
        setup = repr((command, upstream, given[1].get("cwd"), surroundings))
        settings = _with_only(settings, name := name or given[0], given[1])
    entry = _Entry(settings, name, conversation, setup)
    in_force(settings.policy)
    if port is None:
        asyncio.run(_over_stdio(cli, entry))
    else:
        check_token(cli, settings.token, is_exposed=bool(url) or not is_loopback(host or "127.0.0.1"))
        _over_http(cli, entry, host or "127.0.0.1", port, url)


def _given_server(
    command: list[str] | None, upstream: str | None, headers: list[str]
) -> tuple[str, dict[str, Any]] | None:
    """Its own name, and its route's table."""
    from ...proxy import naming

    if command and upstream:
        raise UsageError("Give a command or --upstream, not both. Each server takes an entry of its own.")
    if headers and not (upstream and all(":" in header for header in headers)):
        raise UsageError("--header goes with --upstream, as in --header 'Authorization: Bearer ${API_TOKEN}'.")
    if upstream:
        pairs = (header.partition(":") for header in headers)
        try:
            name = naming.name_of_url(upstream)
        except ValueError:
            raise UsageError("--upstream takes an address such as https://example.com/mcp.") from None
        return name, {"url": upstream, "headers": {key.strip(): v for key, _, v in pairs}}
    if not command:
        return None
    # The client made this environment for the server. As references, its values are not searched for more of them.
    env = {
        key: f"${{{key}}}" if key.isascii() and key.isidentifier() else _verbatim(value)
        for key, value in os.environ.items()
        if not key.startswith("INTERLOCK_")
    }
    words, folder = [_verbatim(word) for word in command], _verbatim(str(Path.cwd()))
    return naming.name_of_command(command), {"command": words, "env": env, "cwd": folder}


def _verbatim(given: str) -> str:
    """A route fills in `${NAME}`, once. So the `$` is given as the default of a variable that nobody sets."""
    return given.replace("${", "${0:-$}{")


def _enter(folder: str) -> None:
    try:
        (path := Path(folder).expanduser()).mkdir(mode=0o700, exist_ok=True)
        os.chdir(path)
    except OSError as error:
        raise UsageError(f"--dir {folder} cannot be used: {error.strerror}. Name a folder you can write to.") from None
    except RuntimeError:  # As for `~interlock`, with its slash left out.
        raise UsageError(f"--dir {folder} cannot be used: there is no such home directory. Give a full path.") from None


def _with_only(settings: Settings, name: str, server: dict[str, Any]) -> Settings:
    """`[routes.NAME]` adds its terms to the server from the command line."""
    if settings.gateway:
        raise SettingsError(
            "With the `gateway` setting, servers are reached only through that gateway. Add this one to its routes, "
            "and use `interlock mcp --name ROUTE`."
        )
    own = settings.routes.get(name, {})
    if own.keys() & {"command", "url"}:
        raise UsageError(f"routes.{name} has a server already. Leave this one out, or give it another --name.")
    merged = {key: server[key] | own[key] for key in ("env", "headers") if key in server and type(own.get(key)) is dict}
    return replace(settings, routes=Concealed({name: server | own | merged}), mcp_servers=None)


@contextlib.contextmanager
def _opened(cli: Invocation, settings: Settings, **options: Any) -> Iterator[Runtime]:
    beside = "://" not in settings.db and not Path(settings.db).expanduser().is_absolute()
    if beside and Path.cwd() == Path("/"):
        raise UsageError(f"The store would be made in `/`. {_NAME_A_FOLDER}")
    try:
        runtime = Runtime(cli.named_db, worker=False, source="mcp", **options)
    except StoreError as error:
        raise StoreError(f"{error} {_NAME_A_FOLDER}") if beside else error from None
    with runtime:
        runtime.settings = replace(runtime.settings, routes=settings.routes, mcp_servers=settings.mcp_servers)
        yield runtime


def _calls(cli: Invocation, runtime: Runtime, entry: _Entry, loop: asyncio.AbstractEventLoop | None = None) -> "Calls":
    with _importing():
        from ...proxy.calls import Calls

    return Calls(runtime, _directions(cli, runtime.settings), entry.conversation, loop)


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """The SDK's models are many and never garbage. Passing over them slows the start, and later holds up calls."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _directions(cli: Invocation, settings: Settings) -> "Directions":
    """Whoever reads a reply does not know where the client started this process."""
    from ...proxy.replies import Directions

    is_file = "://" not in settings.db
    advice = Advice(str(Path(settings.db).expanduser().absolute()) if is_file else cli.advice.db)
    return Directions(advice.complete, advice.within, None if is_file and not settings.key_file else str(Path.cwd()))


async def _chosen_routes(cli: Invocation, calls: "Calls", entry: _Entry) -> list[str]:
    name, known = entry.route, await calls.link.routes(calls.bearer(calls.runtime, entry.route or "*"))

    async def why_left_out(route: str) -> str | None:
        try:
            await calls.link.describe(route, calls.bearer(calls.runtime, route))
        except Refused as refusal:
            return None if refusal.code == "unknown_route" else str(refusal)
        return None

    if name and name not in known:
        missing = f"There is no route {name!r}.{suggestion(name, known)} Put its server's command after `--`."
        raise UsageError(await why_left_out(name) or missing)
    if name:
        return [name]
    for route in entry.settings.routes:
        if route not in known and (why := await why_left_out(route)):
            cli.err.line((why, "yellow"))
    if not known:
        raise UsageError(
            f"There is no server to govern. Put its command after `--`, or add routes to {Path.cwd()}/interlock.toml."
        )
    return known


async def _over_stdio(cli: Invocation, entry: _Entry) -> None:
    from ...proxy.pipes import take_stdio

    wire, loop = take_stdio(), asyncio.get_running_loop()
    with _opened(cli, entry.settings) as runtime:
        routes = await _chosen_routes(cli, calls := _calls(cli, runtime, entry, loop), entry)
        with _importing():
            from ...proxy import stdio
        calls.start(routes, entry.setup)
        inbox = calls.directions.command("interlock inbox")
        cli.err.line((f"Governing {', '.join(calls.routes)}. `{inbox}` shows what needs you.", "dim"))
        serving = asyncio.ensure_future(stdio.serve(calls, wire))
        signals: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, signals.append, number)
        try:
            # The client's going away cancels nothing, so calls that are under way are seen through.
            while not (signals or calls.worker.error or (serving.done() and not calls.busy)):
                await (asyncio.sleep(0.01) if serving.done() else asyncio.wait([serving], timeout=_POLL_SECONDS))
        finally:
            await _drain(calls, signals)
            serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving
        if calls.worker.error:
            raise calls.worker.error


async def _drain(calls: "Calls", signals: list[int]) -> None:
    """Off the loop, which carries the calls that are to finish. A second signal cuts them off."""
    closing = asyncio.ensure_future(asyncio.to_thread(calls.runtime.close))
    while not closing.done():
        if len(signals) > 1:
            await asyncio.to_thread(calls.worker.stop, 0)
        await asyncio.wait([closing], timeout=_POLL_SECONDS)


def _over_http(cli: Invocation, entry: _Entry, host: str, port: int, url: str | None) -> None:
    with _importing():
        from ...proxy.http import serving
        from ...server.listening import listen

    address = listen(host, port, url)
    with address.listener, _opened(cli, entry.settings, token=False) as runtime:
        calls = _calls(cli, runtime, entry)
        calls.start(asyncio.run(_chosen_routes(cli, calls, entry)), entry.setup)
        with working(runtime, cli.err) as stop, serving(calls, address):
            endpoint, tokens = f"{address.url.rstrip('/')}/mcp", cli.advice.command("tokens", "create", "NAME")
            hint = f". A client sends INTERLOCK_TOKEN, or one from `{tokens}`, as its bearer token."
            cli.report({"url": endpoint}, lambda: [text(f"Serving {', '.join(calls.routes)} at ", endpoint, hint)])
            while not stop.requested:
                if calls.worker.error:
                    raise calls.worker.error
                time.sleep(_POLL_SECONDS)
