"""Shell commands, as managed processes."""

import functools
import math
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import msgspec

from ..core.contracts import Applied, NotApplied
from ..core.errors import Denied, InterlockError, InvalidArguments, NotFound, NotPerformed
from ..core.processes import Process, ProcessKind, Update
from ..core.records import DEFAULT_TENANT, Effect, Wait
from ..engine import process_changes
from ..engine.calls import Call, Terms
from ..engine.decorators import capability
from ..engine.operations import Operation
from ..engine.process_watch import STOP_SECONDS
from ..engine.wait_path import seconds
from ..evidence.effects import contract_of
from ..journal.change import Change
from ..machine import sandbox
from ..settings import Settings
from .processes import PROVIDER, SHOWN_BYTES, Managing, ProcessResult, find_in

if TYPE_CHECKING:
    from ..engine.attempt import Attempt

P = ParamSpec("P")
R = TypeVar("R")

FOREGROUND_SECONDS = 300.0
_LONGEST_FOREGROUND_SECONDS = 3600.0
_MAX_COMMAND_BYTES = 100_000
_MAX_READ_BYTES = 1 << 20
_MOST_LISTED = 100


class _Confined(Operation[P, R]):
    """Its contract says where the command would run. So rules can tell, and an approval holds for that place alone."""

    def prepare(self, attempt: "Attempt", *arguments: Any, **options: Any) -> Call:
        call, settings = super().prepare(attempt, *arguments, **options), attempt.worker.settings
        if not call.invalid:
            why_none, network = sandbox.why_none(settings), call.arguments["network"]
            call.invalid = _objection(settings, why_none, **call.arguments)
            if why_none and attempt.execution.tenant != DEFAULT_TENANT:
                call.invalid = Denied(f"A tenant's commands run only in a sandbox, and there is none. {why_none}")
            asks = network and settings.command_network == "ask"
            call.terms = _terms(why_none is None, network, asks)
        return call


def _confined(plain: Operation[P, R]) -> Operation[P, R]:
    return _Confined(plain.fn, plain.contract, plain.signature)


@functools.cache
def _terms(sandboxed: bool, network: bool, asks: bool) -> Terms:
    contract = msgspec.structs.replace(
        run_command.contract,
        target="sandbox" if sandboxed else "machine",
        risk="medium" if sandboxed and not network else "high",
        untrusted=network,
        requires_confirmation=asks,
    )
    variant = Operation(run_command.fn, contract, run_command.signature)
    variant.reconcile = run_command.reconcile
    return variant.terms()


def _objection(
    settings: Settings, why_none: str | None, command: str, background: bool, network: bool, timeout: float | None
) -> InterlockError | None:
    longest = math.inf if background else _LONGEST_FOREGROUND_SECONDS
    if not command.strip() or "\0" in command or len(command.encode()) > _MAX_COMMAND_BYTES:
        return InvalidArguments(f"A command is 1 to {_MAX_COMMAND_BYTES:,} bytes, with no NUL. Put more in a file.")
    if timeout is not None and not 0 < timeout <= longest:
        return InvalidArguments(
            f"The timeout is above 0 seconds, and at most {_LONGEST_FOREGROUND_SECONDS:g} in the foreground. Run a "
            "longer command in the background."
        )
    if os.name != "posix":
        return Denied("Commands run on Linux and macOS only. On Windows, run the worker in WSL.")
    if network and settings.command_network == "never":
        return Denied("Commands get no network here: the `command_network` setting is never.")
    if (settings.sandbox == "required" or settings.command_network == "never") and why_none:
        return Denied(f"The command was not run. The settings require a sandbox, and there is none. {why_none}")
    return None


# The key is the effect itself: a second dispatch finds the first one's process in the journal, and starts nothing.
@_confined
@capability(
    risk="high",
    idempotency="key",
    key_lifetime=1e9,
    timeout=_LONGEST_FOREGROUND_SECONDS + 60,
    settle=0,
    provider=PROVIDER,
)
def run_command(
    command: str, background: bool = False, network: bool = False, timeout: float | None = None
) -> ProcessResult:
    """Runs a shell command in the workspace, and returns its exit code and the end of its output.

    Each call has a new shell and no input. All that the command starts is ended with it, so do not use `&`: with
    `background` the call returns at once, and the process runs until it exits or is stopped. In a sandbox, only the
    workspace keeps files, and only with `network` can the command connect, or be connected to. `timeout` is in
    seconds: by default 300, and none in the background.
    """
    here = Managing()
    process = here.earlier() or _start(here, command, background, network, timeout)
    if not background and (process := here.await_exit(process, math.inf)).reason == "lost":
        raise ChildProcessError(
            f"Process {process.id} was started, and its supervisor or its machine went down before it had finished. "
            f"`interlock logs {process.id}` shows how far it got."
        )
    return here.result(process)


def _start(here: Managing, command: str, background: bool, network: bool, timeout: float | None) -> Process:
    """The sandbox may have gone since the gate decided on the call."""
    why_none = sandbox.why_none(here.settings)
    if objection := _objection(here.settings, why_none, command, background, network, timeout):
        raise NotPerformed(str(objection))
    if why_none and here.attempt.read(lambda reader: contract_of(reader, here.flight.effect)).target == "sandbox":
        raise NotPerformed(
            f"The command was not run. It was allowed for the sandbox, and there is none now. {why_none}"
        )
    launch = sandbox.launch_for(
        command,
        here.workspace.root,
        here.folders.private,
        here.settings,
        sandboxed=why_none is None,
        network=network,
        timeout=timeout or (None if background else FOREGROUND_SECONDS),
    )
    kind: ProcessKind = "background" if background else "foreground"
    return here.start(command, launch, kind=kind, network=network or why_none is not None)


@run_command.reconciler
def _find_command(
    command: str, background: bool, network: bool, timeout: float | None
) -> Applied[ProcessResult] | NotApplied | None:
    here = Managing()
    if (process := here.earlier()) is None:
        return NotApplied("No process was started.")
    if not background and here.await_exit(process, STOP_SECONDS).reason in (None, "lost"):
        return None
    return Applied(here.result(here.find(process.id)), f"It ran as process {process.id}.")


@capability(operation="query", provider=PROVIDER)
def read_output(process_id: str, start: int | None = None, max_bytes: int = SHOWN_BYTES) -> ProcessResult:
    """Says where a process stands, with the newest of its output, or with its output from the byte `start` on."""
    if not 4 <= max_bytes <= _MAX_READ_BYTES or (start or 0) < 0:
        raise NotPerformed(f"Read 4 to {_MAX_READ_BYTES:,} bytes at a time, from byte 0 or later.")
    here = Managing()
    return here.result(here.find(process_id), start, max_bytes)


@capability(operation="query", provider=PROVIDER)
def wait_for_process(process_id: str, timeout: float | None = None) -> ProcessResult:
    """Waits until a background process has exited, or for `timeout` seconds. Then says where it stands."""
    here = Managing()
    return here.result(here.find(process_id))


def _hold_for_exit(change: Change, call: Call, effect: Effect) -> Effect | None:
    """The wait is durable, and holds no worker. The call is dispatched once that is over."""
    tx = change.tx
    if any((it.kind, it.state) == ("process", "answered") for it in tx.all(Wait, "waits_of_effect", effect=effect.id)):
        return None
    try:
        process = find_in(tx, change.execution.conversation_id, call.arguments["process_id"])
    except NotFound:
        return None
    update = tx.lookup(Update, process.id)
    if process.state == "exited" and (update is None or update.reported):
        return None
    timeout = seconds(call.arguments["timeout"])
    return process_changes.hold_until_exit(change, effect, call.stored_arguments, process, timeout)


wait_for_process.hold = _hold_for_exit


@capability(idempotency="natural", provider=PROVIDER)
def stop_process(process_id: str) -> ProcessResult:
    """Ends a process, with all that it has started."""
    here = Managing()
    found = here.find(process_id).id
    here.attempt.commit_from_call(
        lambda change: process_changes.ask_to_stop(change.tx, change.tx.get(Process, found), "stopped")
    )
    return here.result(here.await_exit(here.find(found), STOP_SECONDS))


@dataclass(frozen=True)
class ListedProcess:
    id: str
    state: str
    exit_code: int | None
    command: str


@capability(operation="query", provider=PROVIDER)
def list_processes() -> list[ListedProcess]:
    """This conversation's running processes, and the newest that have exited."""
    return [
        ListedProcess(each.id, each.state, each.exit_code, command) for each, command in Managing().newest(_MOST_LISTED)
    ]


CAPABILITIES = (run_command, read_output, wait_for_process, stop_process, list_processes)
