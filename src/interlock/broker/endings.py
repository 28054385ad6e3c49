"""Telling the broker that an execution has ended, so that it leaves no tabs behind."""

from ..core.records import Execution
from ..core.transitions import TERMINAL
from ..machine.folders import Folders
from .link import Link


class Endings:
    """A worker's observer. While no broker runs, it costs one look at a file for each execution."""

    def __init__(self, folders: Folders) -> None:
        self.link = Link(folders.shared)

    def __call__(self, execution: Execution) -> None:
        if execution.status in TERMINAL:
            has_next_turn = execution.kind != "workflow" and execution.parent_id is None
            self.link.tell("ended", execution_id=execution.id, keep_tabs=has_next_turn)
