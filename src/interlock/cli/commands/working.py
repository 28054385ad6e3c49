"""Commands that run the application's code."""

import time
from dataclasses import asdict
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ...core.errors import UsageError
from ...engine.admission import Placement, prepare_input
from ...engine.programs import registry
from ...governance.policy_file import in_force
from ...plugins.calls import app_call
from ...runtime import Runtime
from ...settings import load_settings
from ..arguments import as_spelt, limit_of, parse_arguments
from ..assistant import Model, Workspace, choose_workspace, ready_assistant
from ..foreground import minding_key, take_up
from ..invocation import Invocation
from ..loading import load_app, load_program, split_target
from ..restarting import restart_if_updated, update_check
from ..screen import text
from ..served import Parameters, served_program
from ..stopping import Outage, Stop, working
from ..worker_log import WorkerLog
from .options import Arguments, Conversation, Detach, Key, Target
from .routes import warn_of_routes

_POLL_SECONDS = 0.1


def run(
    cli: Invocation,
    target: Target,
    arguments: Arguments = None,
    key: Key = None,
    conversation: Conversation = None,
    detach: Detach = False,
    after: Annotated[str | None, Option(metavar="ID", help="Answer from this earlier turn, in a new branch.")] = None,
    when_busy: Annotated[
        Literal["queue", "steer", "refuse"] | None, Option(help="What a message does if the branch is busy.")
    ] = None,
    queue: Annotated[str, Option(metavar="NAME", help="The queue that limits its concurrency.")] = "default",
    priority: Annotated[int, Option(metavar="N", help="Higher goes first.")] = 0,
    budget: Annotated[
        list[str] | None, Option(metavar="MEASURE=LIMIT", help="A limit for it and its children, such as tokens=50000.")
    ] = None,
) -> int:
    """Start a workflow or an agent, and work on it in the foreground.

    Exit codes: 0 completed, 1 failed or cancelled, 2 bad usage, 3 needs a person.
    """
    cli.reports_outcome = True
    placement = Placement(key, conversation, after, queue, priority, _limits(budget or []), when_busy)
    if cli.server:
        return take_up(cli, cli.client, _start_at_server(cli, target, arguments or [], placement), detach=detach)
    cli.advice.app = split_target(target)[0]
    with minding_key(cli, key):  # Before the store is opened, so that bad input creates none.
        program, words = load_program(target), arguments or ()
        args, kwargs = parse_arguments(program.signature, words)
        spelt = as_spelt(program.signature, words)
        prepared = prepare_input(program, tuple(args), kwargs, load_settings().limits, keyed=bool(key), spelt=spelt)
    with cli.local_runtime(create=True) as runtime:
        handle = runtime.options(**asdict(placement)).start_prepared(program, prepared)
        return take_up(cli, runtime, handle.id, detach=detach)


def _start_at_server(cli: Invocation, target: str, words: list[str], placement: Placement) -> str:
    client = cli.client
    with minding_key(cli, placement.key):
        it = served_program(client, target)
        plain = Parameters(it.name, it.parameters, it.positional, it.rest, it.extra).read(words)
    return client.options(**asdict(placement)).start_from_json(it.name, plain).id


def _limits(given: list[str]) -> dict[str, Any]:
    for each in given:
        if "=" not in each:
            raise UsageError(f"--budget takes MEASURE=LIMIT, such as tokens=50000, not {each!r}.")
    pairs = (each.split("=", 1) for each in given)
    return {measure.replace("-", "_"): limit_of(limit) for measure, limit in pairs}


def worker(
    cli: Invocation,
    apps: Annotated[
        list[str] | None,
        Argument(metavar="APP.py...", help="The files or modules that hold the programs. Plugins need none."),
    ] = None,
    until_idle: Annotated[
        bool, Option("--until-idle", help="Stop once nothing can progress without a person.")
    ] = False,
    model: Model = None,
    workspace: Workspace = None,
    check: Annotated[bool, Option("--check", help="Only load the settings, the policy and the application.")] = False,
) -> None:
    """Work on every execution of an application, and recover those that were interrupted."""
    choose_workspace(workspace)
    if not (apps or check or model is not None) and not cli.listed(lambda runtime: runtime.plugins.all()):
        raise UsageError("Name the application, as in `interlock worker app.py`.")
    cli.advice.app = apps[0] if apps else ""
    for app in apps or ():
        load_app(split_target(app)[0])
    if model is not None:
        ready_assistant(cli, model, can_restart=True)
    warn_of_routes(cli)
    if check:
        in_force(load_settings(db=cli.named_db).policy)
        cli.report({"reason": "checked"}, lambda: [text("It loads.")])
        return
    with cli.local_runtime(create=True) as runtime:
        log = WorkerLog(cli, runtime)
        options = {"observer": log.attempt_ended, "update_check": update_check(apps or (), model)}
        with working(runtime, cli.err, **options) as stop:
            named = [name for name, each in registry.items() if each.kind != "call" and each is not app_call]
            programs = ", ".join(named) or ("earlier executions" if apps else "plugins' calls")
            cli.err.line((f"Working on {programs} in {cli.db}. Ctrl-C stops.", "dim"))
            _attend(cli, runtime, stop, log, until_idle)
    log.flush()
    restart_if_updated(cli, runtime.work(), stop)
    with cli.local_runtime() as runtime:
        inbox = runtime.inbox()
    summary = "Stopped." if stop.requested else "Nothing more can progress without a person."
    waiting = f" In the inbox: {len(inbox)}. `{cli.advice.command('inbox')}` shows what." if inbox else ""
    cli.report({"reason": "stopped" if stop.requested else "idle", "inbox": inbox}, lambda: [text(summary, waiting)])


def _attend(cli: Invocation, runtime: Runtime, stop: Stop, log: WorkerLog, until_idle: bool) -> None:
    worker, outage = runtime.work(), Outage(cli.err)
    while not (stop.requested or worker.updates.outdated):
        stop.check_worker()
        log.flush()
        with outage.endured():
            if until_idle and worker.idle():
                return
            log.announce_live_questions()
        time.sleep(_POLL_SECONDS)
