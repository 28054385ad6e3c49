"""Every change to a process's record, inside a transaction."""

from typing import Any

from ..core.errors import CommandRejected
from ..core.processes import ExitReason, Process, StopReason, Update
from ..core.records import Command, Effect, Execution, Wait
from ..core.values import dump
from ..journal.change import Change, Transaction
from ..journal.reader import Reader
from ..machine.supervised import Exit
from . import effect_changes
from .lifecycle import HOST
from .orders import Handling
from .wait_changes import accepted_commands, conclude_command, open_wait, settle_wait


def record_start(change: Change, process_id: str, effect_id: str, command: str, **terms: Any) -> Process:
    """Before the process is started, so that no worker on any machine starts a second."""
    execution = change.execution
    seq = change.emit("process_started", process_id, dump(command), cause_id=effect_id, host=HOST, **terms)
    process = Process(
        process_id,
        execution.id,
        execution.conversation_id,
        effect_id,
        host=HOST,
        command_seq=seq,
        started_at=change.tx.now,
        **terms,
    )
    change.tx.insert(process)
    return process


def record_exit(tx: Transaction, seen: Process, ending: Exit) -> None:
    """Whoever sees it first records it."""
    tx.lock(seen.conversation_id)
    if (process := tx.lookup(Process, seen.id)) is None or process.state == "exited":
        return
    change = tx.change(process.execution_id)
    if ending.reason == "not_started":  # Its worker died between the record and the start.
        change.emit("process_exited", process.id, reason=ending.reason)
        tx.rows("forget_update", id=process.id)
        tx.rows("forget_process", id=process.id)
    else:
        reason: ExitReason = process.stopping or "stopped" if ending.reason == "stopped" else ending.reason
        change.emit("process_exited", process.id, reason=reason, exit_code=ending.code)
        tx.update(process, state="exited", reason=reason, exit_code=ending.code, ended_at=ending.at or tx.now)
    for command in accepted_commands(change, "stop"):
        if command.target == process.id:
            conclude_command(change, command)
    if process.kind != "update" or ending.reason == "not_started":
        _end_waits(tx, process.id)


def conclude_update(tx: Transaction, process: Process) -> bool:
    """Lets those go on who wait for an update's result. Returns whether that was still to do."""
    if (update := tx.lookup(Update, process.id)) is None or update.reported:
        return False
    tx.update(update, reported=True)
    tx.change(process.execution_id).emit("update_reported", process.id)
    _end_waits(tx, process.id)
    return True


def _end_waits(tx: Transaction, process_id: str) -> None:
    for wait in tx.all(Wait, "waits_open_for", target=process_id):
        settle_wait(tx.change(wait.execution_id), wait, "answered")


def hold_until_exit(
    change: Change, effect: Effect, arguments: bytes, process: Process, timeout: float | None
) -> Effect:
    effect = effect_changes.plan(change, effect, arguments)
    due_at = None if timeout is None else change.tx.now + timeout
    open_wait(change, effect.position, "process", "", None, effect_id=effect.id, target=process.id, due_at=due_at)
    return effect


def ask_to_stop(tx: Transaction, process: Process, why: StopReason) -> None:
    """Whoever is on its machine tells its supervisor."""
    if process.state == "running" and not process.stopping:
        tx.change(process.execution_id).emit("process_stopping", process.id, reason=why)
        tx.update(process, stopping=why)


def stop(handling: Handling, process: Process) -> Command:
    """The command is applied once the process has exited."""
    change = handling.change
    if (found := change.tx.lookup(Process, process.id)) is None:  # Read again, under its conversation's lock.
        raise CommandRejected("not_possible", f"Process {process.id} never started.")
    command = handling.accept(found.id)
    if found.state == "exited":
        handling.warning = f"Process {found.id} had exited already."
        conclude_command(change, command)
    ask_to_stop(change.tx, found, "stopped")
    if handling.order.payload.get("lost"):
        record_exit(change.tx, found, Exit("lost"))
        conclude_update(change.tx, found)  # Only a worker on its machine would.
    return command


def running_below(reader: Reader, execution_id: str) -> list[Process]:
    """The running processes of an execution and its descendants."""
    execution = reader.get(Execution, execution_id)
    if not (
        running := reader.all(Process, "processes_running_in_conversation", conversation=execution.conversation_id)
    ):
        return []
    family = {execution.id, *(each.id for each in reader.all(Execution, "executions_below", id=execution.id))}
    return [each for each in running if each.execution_id in family]
