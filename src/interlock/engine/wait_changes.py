"""Opening and settling waits, inside a transaction."""

from typing import Any

from ..core.approvals import Approval
from ..core.questions import Request
from ..core.records import FOR_PEOPLE, Cause, Command, Wait, WaitKind, WaitState
from ..core.transitions import TERMINAL
from ..core.values import dump, load
from ..journal.change import Change
from ..journal.reader import Reader


def open_wait(
    change: Change,
    position: str,
    kind: WaitKind,
    digest: str,
    request: Request | Approval | None,
    grounds: dict[str, str] | None = None,
    **fields: Any,
) -> Wait:
    wait_id, body = change.tx.new_id(), dump(request) if request else None
    seq = change.emit("wait_opened", wait_id, body, kind=kind, reason=fields.get("reason"), **grounds or {})
    if kind in FOR_PEOPLE:
        change.control()
        own = {"execution": change.execution.id, "root": change.execution.root_id, "tenant": change.execution.tenant}
        change.tx.rows("write_notices", wait=wait_id, kind=f"% {kind} %", now=change.tx.now, **own)
    return change.put_wait(Wait(wait_id, change.execution.id, position, kind, digest, seq, change.tx.now, **fields))


def settle_wait(
    change: Change,
    wait: Wait,
    state: WaitState,
    body: bytes | None = None,
    *,
    by: str | None = None,
    command_id: str | None = None,
    **facts: str,
) -> Wait:
    """Ends the wait and, unless it was merely closed, lets its execution go on."""
    seq = change.emit(
        "wait_settled", wait.id, body, kind=wait.kind, state=state, principal=by, command=command_id, **facts
    )
    wait = change.put_wait(
        wait,
        state=state,
        settled_seq=seq,
        settled_at=change.tx.now,
        settled_by=by,
        command_id=command_id,
        automatic=False,
    )
    if wait.kind in FOR_PEOPLE:
        change.control()
    if state != "closed":
        change.progress()
        wake(change, "answer", wait.id)
    return wait


def wake(change: Change, cause: Cause, wait_id: str | None) -> None:
    """Makes a worker look at the execution. A running one hears from its events, and a paused one stays."""
    if change.execution.status == "waiting":
        change.move("queued", wake_at=change.tx.now, cause=cause, cause_id=wait_id)
    else:
        schedule_checks(change)


def schedule_checks(change: Change) -> None:
    """A paused or ended execution is claimed for one purpose only: to run its reconcilers."""
    if change.execution.status == "paused" or change.execution.status in TERMINAL:
        dues = [wait.due_at for wait in open_waits(change) if wait.automatic and wait.due_at is not None]
        change.update(wake_at=min(dues, default=None))


def open_waits(change: Change) -> list[Wait]:
    return change.tx.all(Wait, "waits_open", execution=change.execution.id)


def open_wait_at(change: Change, position: str) -> Wait | None:
    return change.tx.first(Wait, "wait_open_at", execution=change.execution.id, position=position)


def accepted_commands(change: Change, *kinds: str) -> list[Command]:
    commands = change.tx.all(Command, "commands_accepted", execution=change.execution.id)
    return [command for command in commands if command.kind in kinds]


def conclude_command(change: Change, command: Command, code: str | None = None, **fields: Any) -> Command:
    """Marks an accepted command as applied or, with a code, as rejected."""
    state = "rejected" if code else "applied"
    change.emit(f"command_{state}", None, command=command.id, kind=command.kind, reason=code)
    return change.tx.update(command, state=state, code=code, **fields)


def conclude_answer(change: Change, wait: Wait, code: str | None = None) -> None:
    """The worker's verdict on the answer that settled a wait. An inherited wait's command is its origin's affair."""
    if wait.command_id and wait.execution_id == change.execution.id:
        command = change.tx.get(Command, change.execution.tenant, wait.command_id)
        if command.state == "accepted" or (code and command.state == "applied"):
            conclude_command(change, command, code)


def take_steers(change: Change, target_id: str) -> None:
    """Binds the queued steers to the effect or wait that delivers them, so that each is applied once."""
    for command in accepted_commands(change, "steer"):
        conclude_command(change, command, target=target_id)


def steers_of(reader: Reader, execution_id: str, target_id: str) -> list[str]:
    rows = reader.rows("steers_of_target", execution=execution_id, target=target_id)
    return [load(body)["text"] for (body,) in rows]
