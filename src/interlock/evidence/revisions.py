"""How an execution's code differs from the latest."""

from ..core.records import Execution
from ..journal.reader import Reader


def code_difference(reader: Reader, execution: Execution) -> str | None:
    return None
