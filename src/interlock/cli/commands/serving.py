"""The worker, the API and the console in one process."""

import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ...core.errors import SettingsError, UsageError
from ...engine.programs import Program
from ...governance.access import TOKEN_PREFIX
from ...governance.policy_file import in_force
from ...runtime import Runtime
from ...settings import is_loopback, load_settings
from ...triggers.trigger import Receiver, declared
from ..assistant import Model, Workspace, choose_workspace, ready_assistant
from ..invocation import Invocation
from ..loading import load_app, split_target
from ..restarting import restart_if_updated, update_check
from ..screen import text
from ..stopping import working
from ..worker_log import WorkerLog
from .routes import warn_of_routes

if TYPE_CHECKING:
    from ...server.service import Service

DEFAULT_PORT = 7410
_POLL_SECONDS = 0.1
_MIN_TOKEN_LENGTH = 16
_GOOD_TOKEN = "`openssl rand -hex 24` makes a good one."

Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="With 0, any free one.")]


def serve(
    cli: Invocation,
    apps: Annotated[
        list[str] | None, Argument(metavar="[APP.py]...", help="The files or modules whose programs it offers.")
    ] = None,
    model: Model = None,
    workspace: Workspace = None,
    port: Port = DEFAULT_PORT,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Where people reach it, such as through a proxy with TLS.")
    ] = None,
) -> None:
    """Run a worker, the HTTP API and the console, and print a link that signs you in."""
    choose_workspace(workspace)
    settings = load_settings(db=cli.named_db)
    url = url or settings.public_url
    check_token(cli, settings.token, is_exposed=bool(url) or not is_loopback(host))
    in_force(settings.policy)
    if settings.tenant:
        raise SettingsError("A server is for all tenants. Unset the `tenant` setting (INTERLOCK_TENANT) here.")
    cli.advice.app = apps[0] if apps else ""
    programs = offered([load_app(split_target(app)[0]) for app in apps or ()])
    for receiver in (each for each in declared.values() if isinstance(each, Receiver)):
        receiver.check(settings)
    if model is not None:
        programs["assistant"] = ready_assistant(cli, model, can_restart=True, beside=programs)
    warn_of_routes(cli)
    run_server(cli, programs, host, port, url, check=update_check(apps or (), model))


def run_server(
    cli: Invocation,
    programs: Mapping[str, Program[..., Any]],
    host: str,
    port: int,
    url: str | None = None,
    announced: Callable[[str | None], None] = lambda link: None,
    check: list[str] | None = None,
) -> None:
    """Until Ctrl-C or SIGTERM. With a `check` of new code, it can update itself."""
    from ...server.service import Service
    from ...server.serving import listen, serving

    address = listen(host, port, url)
    options: dict[str, Any] = {"worker": False, "token": False, "source": "cli", "public_url": address.url}
    with address.listener, Runtime(cli.named_db, **options) as runtime:
        service, log = Service(runtime, programs), WorkerLog(cli, runtime)
        with (
            working(runtime, cli.err, observer=log.attempt_ended, update_check=check) as stop,
            serving(service, address),
        ):
            worker = runtime.work()
            cli.err.line((f"Serving {', '.join(programs) or 'the store'} in {cli.db}. Ctrl-C stops.", "dim"))
            announced(_announce(cli, service, address.url))
            while not (stop.requested or worker.updates.outdated):
                stop.check_worker()
                log.flush()
                time.sleep(_POLL_SECONDS)
    log.flush()
    restart_if_updated(cli, worker, stop)


def _announce(cli: Invocation, service: "Service", url: str) -> str | None:
    """Once the owner has signed in, a link is shown only at a terminal, so that a service's log holds none."""
    if cli.interactive or not service.owner_has_signed_in():
        link = sign_in_link(url, service.runtime.principals.create_link().token)
        lines = [text("Open the console. This link signs you in, once, within an hour:"), text("  ", (link, "cyan"))]
    else:
        link = None
        lines = [text("The console is at ", (url, "cyan"), f". `{cli.advice.command('tokens link')}` signs you in.")]
    cli.report({"url": url, "sign_in": link}, lambda: lines)
    return link


def sign_in_link(url: str, code: str) -> str:
    """The code is in the fragment, which reaches no proxy's log."""
    return f"{url.rstrip('/')}/#sign-in={code}"


def offered(modules: list[ModuleType]) -> dict[str, Program[..., Any]]:
    """An application's public names. A workflow that only its own code should start is left out of those."""
    found: dict[str, Program[..., Any]] = {}
    for module in modules:
        for name in getattr(module, "__all__", [each for each in vars(module) if not each.startswith("_")]):
            if isinstance(value := vars(module).get(name), Program) and found.setdefault(name, value) is not value:
                raise UsageError(f"Two applications have a program named {name}. Rename one.")
    return found


def check_token(cli: Invocation, token: str | None, *, is_exposed: bool) -> None:
    if token and TOKEN_PREFIX in token:
        raise SettingsError(
            "INTERLOCK_TOKEN is a principal's token, but a server works as the store's owner. Unset it here: the "
            "server accepts principals' tokens anyway."
        )
    if token and not (token.isascii() and token.isprintable()):
        raise SettingsError(f"INTERLOCK_TOKEN has a character that no HTTP header can carry. {_GOOD_TOKEN}")
    if token and len(token) < _MIN_TOKEN_LENGTH:
        weak = "INTERLOCK_TOKEN lets its bearer do everything, and is short enough to guess."
        if is_exposed:
            raise SettingsError(
                f"{weak} With --host or --url it needs at least {_MIN_TOKEN_LENGTH} characters. {_GOOD_TOKEN}"
            )
        cli.err.line((f"{weak} {_GOOD_TOKEN}", "yellow"))
