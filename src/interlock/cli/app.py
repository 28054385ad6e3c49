"""The table of commands, and the one place where an error becomes a message and an exit code."""

import functools
import gc
import inspect
import itertools
import sys
from collections.abc import Callable
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from ..core.errors import CommandRejected, InterlockError, NotFound, Unconfirmed, UsageError
from ..settings import without_password
from . import lookups
from .arguments import ProgramCommand, TextCommand
from .commands import (
    auditing,
    browser,
    chatting,
    controlling,
    demo,
    failures,
    gateway,
    governing,
    identity,
    plugins,
    processes,
    proxying,
    reading,
    reporting,
    retaining,
    routes,
    serving,
    setting_up,
    settling,
    tenants,
    triggers,
    working,
)
from .commands.options import Group
from .invocation import Exit, Invocation
from .views import effect_line

_PANELS: dict[str, list[Callable[..., Any] | Group]] = {
    "Begin": [demo.demo, setting_up.init, setting_up.doctor],
    "Work": [
        working.run,
        working.worker,
        serving.serve,
        gateway.gateway,
        proxying.mcp,
        chatting.chat,
        chatting.call,
    ],
    "Read": [reading.ls, reading.activity, reading.inbox, reading.show],
    "Answer": [settling.approve, settling.reject, settling.answer, settling.resolve],
    "Control": [
        controlling.pause,
        controlling.continue_,
        controlling.step,
        controlling.steer,
        controlling.signal,
        controlling.cancel,
        controlling.retry,
        controlling.fork,
        controlling.code,
        controlling.budget,
        controlling.move,
    ],
    "Processes": [processes.ps, processes.logs, processes.stop],
    "Browser": [browser.GROUP],
    "Govern": [governing.POLICY, governing.GRANTS, plugins.GROUP, routes.GROUP, triggers.TRIGGERS, triggers.CHANNELS],
    "Evidence": [reporting.explain, reporting.usage, failures.failures, auditing.audit],
    "Keep": [retaining.erase, retaining.prune, retaining.backup, retaining.restore, retaining.restored],
    "Identity": [identity.whoami, identity.principals, identity.tokens, identity.share, tenants.GROUP],
}
LOCAL_ONLY: dict[Callable[..., Any], str] = {
    demo.demo: "makes a store and workers of its own",
    setting_up.init: "writes files here",
    setting_up.doctor: "examines this machine",
    working.worker: "runs your code beside the store",
    serving.serve: "runs your code beside the store",
    gateway.gateway: "checks each call against the store",
    proxying.mcp: "makes its calls beside the store",
    retaining.restore: "replaces the store's files, which no server may have open",
}
"""The commands that cannot work against a server, and why."""
_NEVER_CLIENTS = (demo.demo, setting_up.init, setting_up.doctor, gateway.gateway, serving.serve)
"""These cannot be meant for another server, so they ignore the `server` setting, which their clients may share."""
_TAKE_DASHES: dict[Callable[..., Any], type[TyperCommand]] = {
    **dict.fromkeys([working.run, chatting.call, plugins.call, plugins.press], ProgramCommand),
    **dict.fromkeys([settling.answer, controlling.steer, controlling.signal], TextCommand),
}


def _options(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON value, and never ask.")] = False,
    db: Annotated[
        str | None,
        typer.Option(
            "--db",
            metavar="STORE",
            help="A file or a postgresql:// address. Default: INTERLOCK_DB, or .interlock/.",
        ),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(
            "--server", metavar="URL", help="Work against this server, with INTERLOCK_TOKEN. Default: INTERLOCK_SERVER."
        ),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=lambda value: _show_version(value))
    ] = False,
) -> None:
    """Run agents and workflows whose every action is authorized, journaled and never blindly repeated.

    Any id may be shortened to a unique prefix.
    """
    context.obj.configure(as_json, db, server)


def _with_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """A command as Typer sees it: the common options stand in for its first parameter."""

    @functools.wraps(function)
    def command(context: typer.Context, as_json: bool, db: str | None, **arguments: Any) -> Any:
        _options(context, as_json, db, arguments.pop("server", None))
        if context.invoked_subcommand:  # A group's default gives way.
            return None
        context.obj.choose_backend(by_setting=function not in _NEVER_CLIENTS)
        if context.obj.server and function in LOCAL_ONLY:
            raise UsageError(
                f"`{context.info_name}` {LOCAL_ONLY[function]}, so it cannot work against {context.obj.server}. Run it "
                "where the store is, without --server and the `server` setting (INTERLOCK_SERVER), or with --db."
            )
        try:
            return function(context.obj, **arguments)
        except KeyboardInterrupt as interrupt:
            for note in getattr(interrupt, "__notes__", ()):  # What may have reached a server.
                context.obj.err.line((note, "yellow"))
            raise
        except NotFound as error:
            kind = next((each for each in ("execution", "wait", "effect") if each in arguments), None)
            if kind and context.obj.has_store:
                with context.obj.runtime() as runtime:
                    if hint := lookups.other_kind(runtime, kind, arguments[kind]):
                        error.args = (hint,)
            raise

    context, *common, _version = inspect.signature(_options).parameters.values()
    parameters = [context, *list(inspect.signature(function).parameters.values())[1:], *common]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"interlock {version('interlock')}")
        raise typer.Exit


def build(wanted: str = "") -> typer.Typer:
    """With only the `wanted` command, if there is such a one. Preparing all takes a sixth of a short command's time."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    named = {
        entry.name if isinstance(entry, Group) else entry.__name__.rstrip("_"): (entry, panel)
        for panel, entries in _PANELS.items()
        for entry in entries
    }
    for name in [wanted] if wanted in named else named:
        _add(app, name, *named[name])
    return app


def _add(app: typer.Typer, name: str, entry: Callable[..., Any] | Group, panel: str | None = None) -> None:
    if isinstance(entry, Group):
        group = typer.Typer()
        group.callback(invoke_without_command=bool(entry.default))(_with_options(entry.default or (lambda _: None)))
        for word, member in entry.commands.items():
            _add(group, word, member)
        app.add_typer(group, name=name, help=entry.help, rich_help_panel=panel)
    else:
        settings = {"ignore_unknown_options": entry in _TAKE_DASHES}
        declare = app.command(name, cls=_TAKE_DASHES.get(entry), rich_help_panel=panel, context_settings=settings)
        declare(_with_options(entry))


def main() -> NoReturn:
    gc.freeze()  # The exit then passes over all that is imported so far, which is a fifth of a short command.
    words = sys.argv[1:] or ["--help"]
    cli = Invocation()
    try:
        code = build(words[0])(words, prog_name="interlock", standalone_mode=False, obj=cli)
    except typer.TyperException as error:
        cli.configure("--json" in itertools.takewhile("--".__ne__, words))
        command = getattr(getattr(error, "ctx", None), "command_path", "interlock")
        message = f"{without_password(error.format_message())}\n`{command} --help` shows how to use it."
        code = _fail(cli, Exit.USAGE, {"error": message, "code": "usage"})
    except InterlockError as error:
        code = _refuse(cli, error)
    if cli.json and not cli.emitted and code:  # Typer has turned a Ctrl-C into an exit code.
        cli.emit({"error": "The command was interrupted.", "code": "interrupted"})
    sys.exit(int(code or Exit.OK))


def _refuse(cli: Invocation, error: InterlockError) -> Exit:
    report: dict[str, Any] = {"error": cli.explained(error), "code": error.code}
    if isinstance(error, Unconfirmed):
        return _fail(cli, Exit.OUT_OF_TOUCH, report | {"command_id": error.command_id, "key": error.key})
    if cli.saved:
        return _fail(cli, Exit.OUT_OF_TOUCH, report)
    if isinstance(error, CommandRejected):
        report |= {"state": "rejected", "writes": error.writes}
    refused = isinstance(error, CommandRejected | NotFound) and not cli.reports_outcome
    return _fail(cli, Exit.FAILED if refused else Exit.USAGE, report)


def _fail(cli: Invocation, code: Exit, report: dict[str, Any]) -> Exit:
    cli.err.error(report["error"], report["code"])
    for write in report.get("writes", ()):
        cli.err.line("  ", effect_line(write))
    if cli.json and not cli.emitted:
        cli.emit(report)
    return code
