"""A worker in the foreground that starts itself again after an update."""

import os
import sys
from collections.abc import Sequence

from ..engine.worker import Worker
from .invocation import Invocation
from .stopping import Stop

_FIRST_VARIABLES = dict(os.environ)
"""What a command or an application adds to them would outrank the settings that an update brings."""


def update_check(apps: Sequence[str], model: str | None) -> list[str]:
    own_policy = [] if _FIRST_VARIABLES.get("INTERLOCK_POLICY") else ["/usr/bin/env", "-u", "INTERLOCK_POLICY"]
    assistant = [] if model is None else [f"--model={model}"]
    return [*own_policy, sys.executable, "-m", "interlock", "worker", "--check", *assistant, "--", *apps]


def restart_if_updated(cli: Invocation, worker: Worker, stop: Stop) -> None:
    """Call it once the worker has drained. The process keeps its id, so a service manager notices nothing."""
    if worker.updates.outdated and not stop.requested:
        cli.err.line(("An update has succeeded. Starting again.", "dim"))
        cli.restore_streams()
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], _FIRST_VARIABLES)
