"""Commands that run the application's code."""

import contextlib
import json
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from rich.text import Text
from typer import Argument, Option

from ...core.errors import CommandRejected, UsageError
from ...core.transitions import TERMINAL
from ...engine.programs import registry
from ...evidence.snapshots import Snapshot
from ...runtime import Runtime
from .. import lookups, views
from ..advice import ANY_APP
from ..arguments import parse_arguments, untyped
from ..following import Follower, blocker
from ..invocation import Exit, Invocation
from ..loading import load_app, load_program, split_target
from ..screen import prose, text
from ..stopping import working
from .options import Conversation, Target

_MENDED_OUTSIDE = ("mismatch", "missing_key")
"""Pauses that an edit or a new environment may have ended. Trying again can do no harm."""
_POLL_SECONDS = 0.05


def run(
    cli: Invocation,
    target: Target,
    arguments: Annotated[
        list[str] | None, Argument(metavar="[ARG]...", help="In order, or as --name VALUE. Read by annotation.")
    ] = None,
    key: Annotated[str | None, Option(metavar="K", help="The same key re-attaches to the same execution.")] = None,
    conversation: Conversation = None,
    detach: Annotated[bool, Option("--detach", help="Only enqueue it, for a worker.")] = False,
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
    program = load_program(target)
    cli.advice.app = split_target(target)[0]
    args, kwargs = parse_arguments(program.signature, arguments or ())
    program.signature.bind(tuple(args), kwargs)  # Bad arguments create no store.
    limits = _limits(budget or [])
    with cli.runtime(create=True) as runtime:
        starter = runtime.options(
            key=key,
            conversation=conversation,
            after=after,
            queue=queue,
            priority=priority,
            budget=limits,
            when_busy=when_busy,
        )
        handle = starter.start(program, *args, **kwargs)
        if not detach:
            return see_through(cli, runtime, handle.id)
        snapshot = handle.snapshot()
    cli.report(snapshot, lambda: _stop_lines(cli, snapshot))
    return Exit.OK


def _limits(given: list[str]) -> dict[str, Any]:
    for each in given:
        if "=" not in each:
            raise UsageError(f"--budget takes MEASURE=LIMIT, such as tokens=50000, not {each!r}.")
    pairs = (each.split("=", 1) for each in given)
    return {measure.replace("-", "_"): limit_of(limit) for measure, limit in pairs}


def limit_of(word: str) -> Any:
    """A number, None for `none`, or the word itself for the budget to refuse."""
    with contextlib.suppress(ValueError):
        return int(word) if word.isdecimal() else float(word)
    return None if word == "none" else untyped(word)


def try_again(runtime: Runtime, execution_id: str) -> None:
    for member in lookups.family(runtime, blocker(runtime, lookups.brief(runtime, execution_id)).id):
        if member.status == "paused" and member.reason in _MENDED_OUTSIDE:
            with contextlib.suppress(CommandRejected):  # Someone else was faster.
                runtime.handle(member.id).resume(expected_version=member.version)


def see_through(cli: Invocation, runtime: Runtime, execution_id: str) -> int:
    """Works on the execution's conversation until the execution stops, and reports why it did."""
    state = lookups.brief(runtime, execution_id)
    if not cli.json:
        cli.err.line((f"{state.program}  {state.id}", "dim"))
    follower = Follower(cli, runtime, execution_id)
    try_again(runtime, execution_id)
    with working(runtime, cli.err, state.conversation_id, None if cli.json else follower.progress.hear) as stop:
        follower.follow(stop)
    with cli.runtime() as runtime:  # Draining may have changed it.
        snapshot = runtime.handle(execution_id).snapshot()
        seen = cli.out.console.is_terminal and follower.progress.has_streamed(snapshot.result)
        if snapshot.status == "completed":
            cli.report(snapshot, lambda: [] if seen else result_lines(snapshot.result))
            cli.err.lines(_left_over(cli, runtime, snapshot))
            return Exit.OK
        cli.report(snapshot, lambda: stop_report(cli, runtime, snapshot))
    if snapshot.ended:
        return Exit.FAILED
    return stop.exit_code if stop.requested else Exit.NEEDS_PERSON


def result_lines(result: Any) -> list[Text]:
    if result is None:
        return []
    return [prose(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, indent=2))]


def _stop_lines(cli: Invocation, snapshot: Snapshot) -> Iterator[Text]:
    yield text(f"Execution {snapshot.id} is ", views.status(snapshot.status, snapshot.reason), ".")
    yield from views.standing(snapshot, cli.advice)


def stop_report(cli: Invocation, runtime: Runtime, snapshot: Snapshot) -> Iterator[Text]:
    yield from _stop_lines(cli, snapshot)
    if (holding := blocker(runtime, snapshot)).id != snapshot.id:
        yield from _stop_lines(cli, holding)
    for member in lookups.family(runtime, holding.id)[1:]:
        if member.status == "paused" and member.resume_seq is None:
            yield from _stop_lines(cli, lookups.brief(runtime, member.id))
    if snapshot.status == "failed":
        yield text(f"`{cli.advice.command('show', snapshot.id)}` shows where.")
    if snapshot.ended:
        yield from _unfinished_children(cli, runtime, snapshot)
    else:
        again = ", run this again, or" if snapshot.key else ""
        yield text(f"To go on{' after that' * snapshot.needs_person}{again}: ", _worker_command(cli))


def _left_over(cli: Invocation, runtime: Runtime, snapshot: Snapshot) -> Iterator[Text]:
    yield from views.standing(snapshot, cli.advice)
    yield from _unfinished_children(cli, runtime, snapshot)


def _unfinished_children(cli: Invocation, runtime: Runtime, snapshot: Snapshot) -> Iterator[Text]:
    if count := sum(member.status not in TERMINAL for member in lookups.family(runtime, snapshot.id)):
        yield text(f"Children that have not ended: {count}. To go on with them: ", _worker_command(cli))


def _worker_command(cli: Invocation) -> Text:
    return text((cli.advice.command("worker", ANY_APP, "--until-idle"), "cyan"))


def worker(
    cli: Invocation,
    apps: Annotated[list[str], Argument(metavar="APP.py...", help="The files or modules that hold the programs.")],
    until_idle: Annotated[
        bool, Option("--until-idle", help="Stop once nothing can progress without a person.")
    ] = False,
) -> None:
    """Work on every execution of an application, and recover those that were interrupted."""
    cli.advice.app = apps[0]
    for app in apps:
        load_app(split_target(app)[0])
    with cli.runtime(create=True) as runtime, working(runtime, cli.err) as stop:
        cli.err.line((f"Working on {', '.join(registry) or 'earlier executions'} in {cli.db}. Ctrl-C stops.", "dim"))
        known = {wait.id for wait in lookups.open_waits(runtime)}
        while not stop.requested and not (runtime.work().idle() and until_idle):
            waits = [wait for wait in lookups.open_waits(runtime) if not wait.automatic]
            for wait in waits:
                if wait.id not in known:
                    cli.err.lines(views.wait_card(runtime.wait_view(wait.id), cli.advice))
            known = {wait.id for wait in waits}
            time.sleep(_POLL_SECONDS)
    with cli.runtime() as runtime:
        inbox = runtime.inbox()
    summary = "Stopped." if stop.requested else "Nothing more can progress without a person."
    waiting = f" In the inbox: {len(inbox)}. `{cli.advice.command('inbox')}` shows what." if inbox else ""
    cli.report({"reason": "stopped" if stop.requested else "idle", "inbox": inbox}, lambda: [text(summary, waiting)])
