"""How an execution's code differs from the latest, and what of it could not be retained."""

from ..core.records import Document, Execution
from ..core.revisions import Latest, Revision, beyond_keeping, decode_revision, difference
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


def obstacle_to_code(reader: Reader, origin: Execution, code: str | None) -> str | None:
    """Why a fork or a retry could not run this choice of code. What only a worker can tell is left to it."""
    if not origin.revision:
        return None
    if reader.lookup(Document, origin.revision) is None:
        return f"The store no longer has revision {origin.revision} of {origin.program}. Start a new execution."
    latest = reader.lookup(Latest, origin.program)
    # Of several programs of one name, the latest may be another.
    if latest is None or latest.revision == origin.revision or origin.variant:
        return None
    if code == "latest" and latest.revision is None:
        return (
            f"{latest.module} no longer defines {origin.program}, so there is no latest code. Choose `--code keep`, "
            "or start a worker that has the program."
        )
    if code == "keep" and latest.revision:
        lost = beyond_keeping(revision_by_id(reader, origin.revision), revision_by_id(reader, latest.revision))
        if lost:
            return (
                f"Its code cannot be kept: {', '.join(lost)} could not be retained, and has changed since. Choose "
                "`--code latest`, or leave the choice out to be shown the change first."
            )
    return None


def not_retained(reader: Reader, execution: Execution) -> list[str]:
    return revision_by_id(reader, execution.revision).not_retained if execution.revision else []
