"""How an execution's code differs from the latest, and what of it could not be retained."""

from ..core.records import Execution
from ..core.revisions import Latest, Revision, decode_revision, difference
from ..journal.reader import Reader


def revision_by_id(reader: Reader, revision_id: str) -> Revision:
    return decode_revision(reader.document(revision_id))


def code_difference(reader: Reader, execution: Execution) -> str | None:
    """Against the code of the process that last started the program, or began to work on the store."""
    latest = reader.lookup(Latest, execution.program)
    if not execution.revision or not latest or latest.revision == execution.revision:
        return None
    if latest.revision is None:
        return f"{latest.module} no longer defines {execution.program}."
    return difference(revision_by_id(reader, execution.revision), revision_by_id(reader, latest.revision))


def not_retained(reader: Reader, execution: Execution) -> list[str]:
    return revision_by_id(reader, execution.revision).not_retained if execution.revision else []
