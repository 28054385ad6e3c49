"""Commands that take hold of an execution. Each is saved, and a worker acts on it."""

from collections.abc import Callable
from typing import Annotated, Literal

from typer import Argument, Option

from ...core.errors import CommandRejected, UsageError
from ...engine.orders import Receipt
from ...runtime.controlling import Guards
from .. import views
from ..arguments import limit_of, untyped
from ..invocation import AnyHandle, Exit, Invocation
from .options import CommandId, ExecutionId, ExpectedVersion
from .receipts import report_receipt
from .retaining import continue_restored

Code = Annotated[Literal["keep", "latest"] | None, Option(help="Run the original code, or today's.")]
BudgetLimit = Annotated[str | None, Option(metavar="LIMIT", help="A number, or none.")]


def _send(cli: Invocation, execution: str, command: Callable[[AnyHandle], Receipt]) -> Exit:
    with cli.runtime() as runtime:
        return report_receipt(cli, runtime, command(runtime.handle(execution)))


def pause(
    cli: Invocation, execution: ExecutionId, command_id: CommandId = None, expected_version: ExpectedVersion = None
) -> Exit:
    """Stop before the next effect. Running calls finish first."""
    return _send(cli, execution, lambda it: it.pause(command_id=command_id, expected_version=expected_version))


def continue_(
    cli: Invocation,
    execution: Annotated[str | None, Argument(metavar="[ID]", help="An execution, as `interlock ls` lists it.")] = None,
    restored: Annotated[bool, Option("--restored", help="In place of an ID: all that a restore paused.")] = False,
    yes: Annotated[bool, Option("--yes", help="With --restored: accept that forgotten writes may repeat.")] = False,
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Resume a paused execution."""
    if restored and execution is None and command_id is None and expected_version is None:
        return continue_restored(cli, confirmed=yes)
    if execution is None or restored or yes:
        raise UsageError("Give either an execution's ID, or --restored with no other option than --yes.")
    return _send(cli, execution, lambda it: it.resume(command_id=command_id, expected_version=expected_version))


def step(
    cli: Invocation, execution: ExecutionId, command_id: CommandId = None, expected_version: ExpectedVersion = None
) -> Exit:
    """Perform one effect of a paused execution, and pause again."""
    return _send(cli, execution, lambda it: it.step(command_id=command_id, expected_version=expected_version))


def cancel(
    cli: Invocation,
    execution: ExecutionId,
    stop_processes: Annotated[bool, Option("--stop-processes", help="End their background processes too.")] = False,
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """End an execution and its descendants. It undoes nothing."""
    guards = Guards(command_id=command_id, expected_version=expected_version)
    return _send(cli, execution, lambda it: it.cancel(stop_processes=stop_processes, **guards))


def steer(
    cli: Invocation,
    execution: ExecutionId,
    text: Annotated[str, Argument(metavar="TEXT", help="The instruction.")],
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Add an instruction for the work that is still to come."""
    return _send(cli, execution, lambda it: it.steer(text, command_id=command_id, expected_version=expected_version))


def signal(
    cli: Invocation,
    execution: ExecutionId,
    name: Annotated[str, Argument(metavar="NAME", help="The name that the workflow passes to receive().")],
    value: Annotated[str | None, Argument(metavar="[VALUE]", help="JSON, or else text.")] = None,
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Deliver a value to a workflow, also before it waits for it."""
    # Not read by the open wait's schema: a resent command must mean the same once that wait is gone.
    parsed = None if value is None else untyped(value)
    guards = Guards(command_id=command_id, expected_version=expected_version)
    return _send(cli, execution, lambda it: it.signal(name, parsed, **guards))


def code(
    cli: Invocation,
    execution: ExecutionId,
    choice: Annotated[Literal["keep", "latest"], Argument(metavar="keep|latest", help="The original, or today's.")],
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Choose between the code that an execution started with and today's."""
    guards = Guards(command_id=command_id, expected_version=expected_version)
    return _send(cli, execution, lambda it: it.use_code(choice, **guards))


def move(
    cli: Invocation, execution: ExecutionId, command_id: CommandId = None, expected_version: ExpectedVersion = None
) -> Exit:
    """Take an execution that waits for Temporal, and give it to the local workers."""
    return _send(cli, execution, lambda it: it.move(command_id=command_id, expected_version=expected_version))


def retry(
    cli: Invocation,
    execution: ExecutionId,
    yes: Annotated[bool, Option("--yes", help="Accept that the listed writes may happen again.")] = False,
    code: Code = None,
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Start a new execution from just before a failure or a cancel."""
    guards = Guards(command_id=command_id, expected_version=expected_version)
    return _send(cli, execution, lambda it: it.retry(acknowledge=yes, code=code, **guards))


def fork(
    cli: Invocation,
    execution: ExecutionId,
    before: Annotated[str | None, Option(metavar="EFFECT", help="Start just before this effect.")] = None,
    checkpoint: Annotated[int | None, Option(metavar="N", help="Start after this event.")] = None,
    yes: Annotated[bool, Option("--yes", help="Create it, and accept that the listed writes may repeat.")] = False,
    code: Code = None,
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Start a new execution from an earlier point. Without --yes, only list the writes that could repeat."""
    guards = Guards(command_id=command_id, expected_version=expected_version)

    def send(handle: AnyHandle) -> Receipt:
        if yes:
            return handle.fork(before=before, checkpoint=checkpoint, acknowledge=True, code=code, **guards)
        writes = handle.writes_at_risk(before=before, checkpoint=checkpoint)
        if unsettled := [write for write in writes if write.state in ("unknown", "dispatched")]:
            how = " or ".join(
                f"`interlock resolve {unsettled[0].id} --{verdict}`" for verdict in ("applied", "not-applied")
            )
            message = f"Nothing was created. A write after that point has no known outcome. Settle it first: {how}."
            raise CommandRejected("unsettled_write", message, writes=writes)
        risk = "The writes below could happen again." if writes else "No write would happen again."
        point = f" --before {before}" if before else "" if checkpoint is None else f" --checkpoint {checkpoint}"
        again = f"interlock fork {handle.id}{point}{f' --code {code}' if code else ''} --yes"
        message = f"Nothing was created. {risk} `{again}` goes ahead."
        raise CommandRejected("writes_at_risk" if writes else "not_confirmed", message, writes=writes)

    return _send(cli, execution, send)


def budget(
    cli: Invocation,
    execution: ExecutionId,
    tokens: BudgetLimit = None,
    cost: BudgetLimit = None,
    effects: BudgetLimit = None,
    active_seconds: BudgetLimit = None,
    waiting_seconds: BudgetLimit = None,
    command_id: CommandId = None,
    expected_version: ExpectedVersion = None,
) -> Exit:
    """Show what an execution and its children have used, or change their limits."""
    given = {
        "tokens": tokens,
        "cost": cost,
        "effects": effects,
        "active_seconds": active_seconds,
        "waiting_seconds": waiting_seconds,
    }
    if limits := {measure: limit_of(word) for measure, word in given.items() if word is not None}:
        guards = Guards(command_id=command_id, expected_version=expected_version)
        return _send(cli, execution, lambda it: it.set_budget(limits, **guards))
    if command_id is not None or expected_version is not None:
        raise UsageError("Name a limit to change, such as --tokens 50000. With no option, `budget` only shows.")
    with cli.runtime() as runtime:
        view = runtime.handle(execution).snapshot().budget
    assert view is not None
    cli.report(view, lambda: views.budget_table(view))
    return Exit.OK
