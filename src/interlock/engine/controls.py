"""Commands that take hold of an execution.

Where no attempt runs it, they apply in the transaction that saves them. Otherwise the owner applies them.
"""

from ..core.errors import CommandRejected, UsageError
from ..core.questions import Request, answer_problem, decode_request
from ..core.records import Command, Execution, Wait
from ..core.transitions import possible_commands
from ..core.values import dump, load
from ..journal.chain import Signer
from ..journal.change import Change
from . import lifecycle, process_changes
from .orders import Handling
from .wait_changes import accepted_commands, conclude_command, settle_wait, wake


def pause(handling: Handling, execution: Execution) -> Command:
    command, change = handling.accept(), handling.change
    if execution.status == "running":
        change.control(pending="pause")
    else:
        lifecycle.pause(change, "requested")
    below = change.tx.all(Execution, "executions_below", id=execution.id)
    if going := [each for each in below if "pause" in possible_commands(each, live_descendants=False)]:
        named = ", ".join(f"{each.id} ({each.program})" for each in going[:10])
        more = f" and {len(going) - 10} more" * (len(going) > 10)
        handling.warning = f"Its descendants go on, and may write: {named}{more}. Pause each of them to stop that."
    return command


def resume(handling: Handling, execution: Execution) -> Command:
    command, change = handling.accept(), handling.change
    if handling.order.caller.source == "recovery":
        lifecycle.enqueue(change, "recovering", "recovery")
    else:
        _go_on(change, None)
    return conclude_command(change, command)


def step(handling: Handling, execution: Execution) -> Command:
    _go_on(handling.change, "step")
    return handling.accept()


def _go_on(change: Change, pending: str | None) -> None:
    for overtaken in accepted_commands(change, "step"):
        conclude_command(change, overtaken, "superseded")
    change.update(pending=pending, recoveries=0)
    lifecycle.enqueue(change, "queued", "continue")


def cancel(handling: Handling, execution: Execution) -> Command:
    command, change = handling.accept(), handling.change
    tx = change.tx
    lifecycle.cancel(change)
    for descendant in tx.all(Execution, "executions_below", id=execution.id):
        lifecycle.cancel(tx.change(descendant.id))
    for process in process_changes.running_below(tx, execution.id):
        if process.kind == "foreground" or handling.order.payload.get("stop_processes"):
            process_changes.ask_to_stop(tx, process, "cancelled")
    if change.execution.status != "cancelling":
        for still_accepted in accepted_commands(change, "cancel"):
            conclude_command(change, still_accepted)
    return command


def steer(handling: Handling, execution: Execution) -> Command:
    text = handling.order.payload.get("text")
    if not isinstance(text, str) or not text.strip():
        raise UsageError("A steer needs some text.")
    return handling.accept()


def signal(handling: Handling, execution: Execution) -> Command:
    change, payload = handling.change, handling.order.payload
    target = signal_target(change.tx.signer, execution.id, payload["name"])
    wait = change.tx.first(Wait, "waits_open_for", target=target)
    if wait and wait.due_at is not None and wait.due_at <= change.tx.now:
        wait = None
    if wait and (problem := _misfit(change, wait, payload["value"])):
        raise CommandRejected("invalid_answer", f"The signal's value does not fit: {problem}.")
    command = handling.accept(target)
    if wait:
        hand_over_signal(change, wait)
    return command


def signal_target(signer: Signer, execution_id: str, name: str) -> str:
    return signer.digest("signal", execution_id, name)


def hand_over_signal(change: Change, wait: Wait) -> None:
    """Settles the wait with the oldest fitting signal of its name, if one has come."""
    while command := change.tx.first(Command, "signal_oldest", execution=wait.execution_id, target=wait.target):
        value = load(change.tx.content(command.execution_id, command.accepted_seq))["value"]
        if _misfit(change, wait, value):
            conclude_command(change, command, "invalid_answer")
            continue
        settle_wait(change, wait, "answered", dump(value), by=command.principal, command_id=command.id)
        if _request(change, wait).has_validators:
            change.tx.update(command, target=wait.id)  # No later wait may take it.
        else:
            conclude_command(change, command)
        return


def _misfit(change: Change, wait: Wait, value: object) -> str | None:
    return answer_problem(_request(change, wait), value)


def _request(change: Change, wait: Wait) -> Request:
    return decode_request(change.tx.content(wait.execution_id, wait.opened_seq))


def choose_code(handling: Handling, execution: Execution) -> Command:
    """Takes effect with the next attempt, which a waiting execution gets at once."""
    mode, change = handling.order.payload.get("mode"), handling.change
    if mode not in ("keep", "latest"):
        raise UsageError(f"The choice of code is keep or latest, not {mode!r}.")
    command = handling.accept()
    change.control(code=mode)
    wake(change, "continue", None)
    return conclude_command(change, command)


def move(handling: Handling, execution: Execution) -> Command:
    """Whatever its provider delivers after this finds nothing to claim."""
    command = handling.accept()
    handling.change.control(provider="local", handed_for=None, handed_until=None)
    return conclude_command(handling.change, command)
