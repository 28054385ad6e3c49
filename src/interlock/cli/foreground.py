"""Working on one execution in the foreground, and saying how it stopped."""

import contextlib
import shlex
from collections.abc import Iterator

from rich.text import Text

from ..core.errors import CommandRejected, Forbidden, NotFound, UsageError
from ..core.transitions import TERMINAL
from ..evidence.snapshots import Snapshot
from . import views
from .advice import ANY_APP
from .following import Follower, blocker
from .invocation import Backend, Exit, Invocation
from .progress import Feed, Progress
from .screen import text
from .stopping import attending

_MENDED_OUTSIDE = (
    *("mismatch", "missing_code", "missing_key", "missing_package", "bad_model"),
    *("plugin_broken", "route_unavailable"),
)
"""Pauses that an edit or a new environment may have ended. Trying again can do no harm."""


@contextlib.contextmanager
def minding_key(cli: Invocation, key: str | None) -> Iterator[None]:
    """Today's code may be unable to repeat a start whose execution, on its own code, can still go on."""
    try:
        yield
    except UsageError as error:
        if key and key.isprintable() and cli.has_store:
            with cli.runtime() as runtime, contextlib.suppress(NotFound, Forbidden):
                owner = runtime.lookups.latest_try(runtime.lookups.by_key(key).id)
                how = f"`interlock show {owner.id}` shows what it has done"
                if owner.status not in TERMINAL and not cli.server:
                    how += f", and `interlock worker {ANY_APP} --until-idle` goes on with it"
                whose = f"The key {key!r} belongs to execution {owner.id} of {owner.program} ({owner.status})"
                error.args = (f"{error}\n{whose}. {how}.",)
        raise


def take_up(cli: Invocation, runtime: Backend, started_id: str, *, detach: bool) -> int:
    if cli.server:
        cli.saved = f"It was started, and the server goes on with it. `interlock show {started_id}` shows it."
    execution_id = runtime.lookups.latest_try(started_id).id
    if execution_id != started_id:
        cli.err.line((f"The key's execution {started_id} was retried. This follows the retry, {execution_id}.", "dim"))
    if not detach:
        return _see_through(cli, runtime, execution_id)
    snapshot = runtime.handle(execution_id).snapshot()
    cli.report(snapshot, lambda: stop_lines(cli, snapshot))
    return Exit.OK


def try_again(runtime: Backend, execution_id: str) -> None:
    for member in runtime.lookups.family(blocker(runtime, runtime.handle(execution_id).snapshot(brief=True)).id):
        if member.status == "paused" and member.reason in _MENDED_OUTSIDE:
            with contextlib.suppress(CommandRejected):  # Someone else was faster.
                runtime.handle(member.id).resume(expected_version=member.version)


def _see_through(cli: Invocation, runtime: Backend, execution_id: str) -> int:
    """Works on the execution's conversation until the execution stops, and reports why it did."""
    state = runtime.handle(execution_id).snapshot(brief=True)
    if not cli.json:
        cli.err.line((f"{state.program}  {state.id}", "dim"))
    # A server has not waited for anyone to watch.
    progress = Progress(runtime, cli.err, feed := Feed(), execution_id, new=bool(cli.server))
    follower = Follower(cli, runtime, progress)
    try_again(runtime, execution_id)
    with attending(runtime, cli.err, state.conversation_id, None if cli.json else feed) as stop:
        follower.follow(stop)
    with cli.runtime() as runtime:  # Draining may have changed it.
        snapshot = runtime.handle(execution_id).snapshot()
        if snapshot.status == "completed":
            cli.report(snapshot, lambda: follower.result_lines(snapshot.result))
            cli.err.lines(_left_over(cli, runtime, snapshot))
            return Exit.OK
        cli.report(snapshot, lambda: _stop_report(cli, runtime, snapshot))
    if snapshot.ended:
        return Exit.FAILED
    return stop.exit_code if stop.requested else Exit.NEEDS_PERSON


def stop_lines(cli: Invocation, snapshot: Snapshot) -> Iterator[Text]:
    yield text(f"Execution {snapshot.id} is ", views.status(snapshot.status, snapshot.reason), ".")
    yield from views.standing(snapshot, cli.advice)


def _stop_report(cli: Invocation, runtime: Backend, snapshot: Snapshot) -> Iterator[Text]:
    yield from stop_lines(cli, snapshot)
    if (holding := blocker(runtime, snapshot)).id != snapshot.id:
        yield from stop_lines(cli, holding)
    for member in runtime.lookups.family(holding.id)[1:]:
        if member.held:
            yield from stop_lines(cli, runtime.handle(member.id).snapshot(brief=True))
    if snapshot.status == "failed":
        yield text(f"`{cli.advice.command('show', snapshot.id)}` shows where.")
    if snapshot.ended:
        yield from _what_goes_on(cli, runtime, snapshot)
    elif cli.server:
        yield from _goes_on_at_server(cli, snapshot)
    elif snapshot.key and snapshot.reason in _MENDED_OUTSIDE:
        yield text("Running this line again also continues it, and then works on it.")
    else:
        again = ", run this again, or" if snapshot.key else ""
        yield text(f"To go on{' after that' * snapshot.needs_person}{again}: ", _worker_command(cli))


def _goes_on_at_server(cli: Invocation, snapshot: Snapshot) -> Iterator[Text]:
    if snapshot.needs_person:
        yield text("The server goes on with it after that.")
    else:
        yield text(f"It goes on at the server. `{cli.advice.command('cancel', snapshot.id)}` ends it.")
    if snapshot.key:
        yield text(f"To follow it again, run this with --key {shlex.quote(snapshot.key)}")


def _left_over(cli: Invocation, runtime: Backend, snapshot: Snapshot) -> Iterator[Text]:
    yield from views.standing(snapshot, cli.advice)
    yield from _what_goes_on(cli, runtime, snapshot)


def _what_goes_on(cli: Invocation, runtime: Backend, snapshot: Snapshot) -> Iterator[Text]:
    yield from views.running_processes(runtime.processes.all(execution=snapshot.id, state="running"), cli.advice)
    if count := sum(member.status not in TERMINAL for member in runtime.lookups.family(snapshot.id)):
        how = text("They go on at the server.") if cli.server else text("To go on with them: ", _worker_command(cli))
        yield text(f"Children that have not ended: {count}. ", how)


def _worker_command(cli: Invocation) -> Text:
    return text((cli.advice.command("worker", ANY_APP, "--until-idle"), "cyan"))
