"""A worker in the foreground that starts itself again after an update."""

import os
import sys
from collections.abc import Sequence

from ..engine.worker import Worker
from .invocation import Invocation
from .stopping import Stop


def update_check(apps: Sequence[str]) -> list[str]:
    return [sys.executable, "-m", "interlock", "worker", "--check", "--", *apps]


def restart_if_updated(cli: Invocation, worker: Worker, stop: Stop) -> None:
    """Call it once the worker has drained. The process keeps its id, so a service manager notices nothing."""
    if worker.updates.outdated and not stop.requested:
        cli.err.line(("An update has succeeded. Starting again.", "dim"))
        cli.restore_streams()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
