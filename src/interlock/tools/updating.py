"""A worker's update of itself."""

import os
import shlex
from pathlib import Path

from ..core.errors import NotPerformed
from ..core.processes import Process
from ..core.records import DEFAULT_TENANT
from ..engine.decorators import capability
from ..engine.updates import record_update
from ..journal.change import Change
from ..machine.supervised import Launch
from .processes import PROVIDER, Managing, ProcessResult
from .surroundings import Surroundings


@capability(
    risk="high",
    requires_confirmation=True,
    idempotency="key",
    key_lifetime=1e9,
    settle=0,
    provider=PROVIDER,
    target="worker",
)
def update_worker(reason: str) -> ProcessResult:
    """Updates the program that you run in, with the command that its operator has set, and restarts it.

    It returns once the update has begun. End your turn then: a new message brings the result, and your tools may have
    changed by then.
    """
    here = Managing()
    if process := here.earlier():
        return here.result(process)
    worker, command = here.attempt.worker, here.settings.update_command
    if here.execution.tenant != DEFAULT_TENANT:
        raise NotPerformed("Nothing was updated: the worker is the organization's, and no tenant may update it.")
    if not command:
        raise NotPerformed("Nothing was updated: this worker has no `update_command` setting.")
    if worker.updates.check is None:
        raise NotPerformed("Nothing was updated: only `interlock worker` and `interlock serve` can restart themselves.")

    def record(change: Change, process: Process) -> None:
        _refuse_second(here, change)
        record_update(change.tx, worker, process)

    script = f"{shlex.join(['/bin/sh', '-c', command])} && exec {shlex.join(worker.updates.check)}"
    launch = Launch(["/bin/sh", "-c", script], str(Path.cwd()), dict(os.environ), here.settings.max_output_bytes)
    # The setting may hold a credential, so the record only names it.
    return here.result(here.start("update_command", launch, kind="update", network=True, also=record))


def _refuse_second(here: Surroundings, change: Change) -> None:
    change.tx.lock("updates")
    for other in change.tx.all(Process, "updates_to_watch", since=change.tx.now):
        if other.state == "running" and here.attempt.worker.processes.supervised(change.tx, other).is_here:
            raise NotPerformed("Nothing was started: another update of this machine is running. Wait for its result.")
