"""What is true of a tool call, in the words that a model is told."""

from dataclasses import fields
from typing import Any, NamedTuple

from ..core.approvals import decode_consent
from ..core.attachments import Attachment, StoredFile, described
from ..core.failures import decode_failure
from ..core.records import Effect, Execution, Wait
from ..core.text import shorten
from ..core.transitions import TERMINAL
from ..core.values import dump, load
from ..evidence.checkpoints import child_of
from ..evidence.effects import contract_of, effects_of
from ..journal.reader import Reader
from ..remote.results import ToolResult
from .messages import State, as_text

HANDOFF = "handoff"
"""The provider in the contract of a call that hands the conversation over."""

UNKNOWN = (
    "The outcome of this call is unknown: it may or may not have happened. Do not assume either, and do not "
    "repeat it. Tell the user, or look it up."
)
NOTES = "interlock:notes"
"""In a stored result, marks what an adapter keeps for itself beside the tool's own `value`."""
_WORDED = ("browser",)
"""The providers whose results say in their `text` all that a model needs."""
_NOT_STARTED = "This call was not started."
_WRITE_WIDTH = 400


class Result(NamedTuple):
    state: State
    text: str
    writes: tuple[str, ...] = ()
    child: Execution | None = None
    handoff: bool = False
    attachment: Attachment | None = None


def result_of(reader: Reader, effect: Effect | None, ended: bool) -> Result:
    """`ended` says that the caller's execution has, so that what has not happened yet never will."""
    if effect is None:
        return Result("not_started", _NOT_STARTED) if ended else Result("pending", "")
    if child := child_of(reader, effect):
        result = _of_child(reader, effect, child)
    else:
        result = Result(*_of_effect(reader, effect, ended), _write(reader, effect))
        if result.state == "done" and result.text.startswith('{"id":') and (file := _attached(reader, effect)):
            result = result._replace(text="It returned a file.", attachment=file)
    if result.state != "pending" and (said := from_approvers(reader, effect)):
        return result._replace(text="\n".join([*said, result.text]))
    return result


def without_notes(stored: Any) -> Any:
    return stored["value"] if isinstance(stored, dict) and stored.keys() == {NOTES, "value"} else stored


def _is_remote(reader: Reader, effect: Effect) -> bool:
    return "." in effect.name and contract_of(reader, effect).pin is not None


def _attached(reader: Reader, effect: Effect) -> Attachment | None:
    """The result, if it is what `current().attach` gave in this conversation."""
    stored = load(reader.content(effect.execution_id, effect.report_seq))
    if not isinstance(stored, dict) or list(stored) != [each.name for each in fields(Attachment)]:
        return None
    where = (reader.get(Execution, effect.execution_id).conversation_id, str(stored["id"]))
    file = reader.lookup(StoredFile, *where) if where[1].isalnum() else None
    return described(file.name, file.body) if file else None


def _shown(reader: Reader, effect: Effect, stored: Any) -> Any:
    if isinstance(stored, dict) and "text" in stored and contract_of(reader, effect).provider in _WORDED:
        return stored["text"]
    return ToolResult.of(stored).text if _is_remote(reader, effect) else without_notes(stored)


def from_approvers(reader: Reader, effect: Effect) -> list[str]:
    said = []
    if effect.edit_seq:
        arguments = reader.content(effect.execution_id, effect.edit_seq).decode()
        said.append(f"A person changed the arguments of this call to {arguments}.")
    went_straight_through = effect.outcome_seq == effect.planned_seq + 1
    for wait in () if went_straight_through else reader.all(Wait, "waits_of_effect", effect=effect.id):
        if (wait.kind, wait.state) == ("approval", "answered"):
            consent = decode_consent(reader.content(wait.execution_id, wait.settled_seq))
            if consent and consent.comment:
                said.append(f"{wait.settled_by} approved it, and says: {consent.comment}")
    return said


def _of_effect(reader: Reader, effect: Effect, ended: bool) -> tuple[State, str]:
    report = reader.content(effect.execution_id, effect.report_seq)
    if effect.state == "succeeded":
        return "done", as_text(_shown(reader, effect, load(report))) or '""'
    if effect.state == "unknown":
        return "unknown", UNKNOWN
    if not effect.outcome_seq:
        if not ended:
            return "pending", ""
        if not effect.dispatches:
            return "not_started", _NOT_STARTED
        if effect.operation == "query":
            return "interrupted", "This call was interrupted before it gave a result. It changed nothing."
        return "failed", "This call was interrupted, and is known not to have happened."
    failure = decode_failure(report)
    if effect.reason in ("denied", "rejected"):
        return "refused", f"This call was refused. {failure.message}"
    if not effect.dispatches:
        return "not_started", f"{_NOT_STARTED} {failure.message}"
    if effect.reason == "reported" and effect.operation == "mutation":
        return "failed", f"The tool reported an error, which does not prove that nothing changed: {failure.message}"
    return "failed", f"This call failed and changed nothing. {failure}"


def _of_child(reader: Reader, effect: Effect, child: Execution) -> Result:
    if contract_of(reader, effect).provider == HANDOFF:
        return Result("done", f"The agent {child.program} has taken the conversation over.", (), child, True)
    family = [child, *reader.all(Execution, "executions_below", id=child.id)]
    below = [each for member in family for each in effects_of(reader, member) if not child_of(reader, each)]
    writes = tuple(line for each in below for line in _write(reader, each))
    if effect.operation == "mutation":
        writes = (f"{effect.name} {_brief(reader, effect, effect.arguments_seq)}: {child.status}", *writes)
    doubtful = any(each.operation == "mutation" and each.state in ("unknown", "dispatched") for each in below)
    listing = "".join(f"\n- {line}" for line in writes)
    detail = reader.content(child.id, child.detail_seq)
    if child.status == "completed":
        warning = f"\n\nThe outcome of one of its writes is unknown:{listing}" if doubtful else ""
        return Result("done", (as_text(load(detail)) or '""') + warning, writes, child)
    if child.status not in TERMINAL:
        return Result("pending", "", writes, child)
    ending = "was cancelled" if child.status == "cancelled" else f"stopped with an error. {decode_failure(detail)}"
    text = f"This call {ending.removesuffix('.')}." + (f" Its writes were not undone:{listing}" if writes else "")
    if doubtful:
        return Result("unknown", f"{text}\n{UNKNOWN}", writes, child)
    return Result("interrupted" if child.status == "cancelled" else "failed", text, writes, child)


def _write(reader: Reader, effect: Effect) -> tuple[str, ...]:
    if effect.operation != "mutation":
        return ()
    if effect.state == "succeeded":
        outcome = f"done, with the result {_brief(reader, effect, effect.report_seq)}"
    elif effect.state in ("unknown", "dispatched") or effect.reason == "reported":
        outcome = "unknown, it may or may not have happened"
    else:
        return ()
    return (f"{effect.name} {_brief(reader, effect, effect.arguments_seq)}: {outcome}",)


def _brief(reader: Reader, effect: Effect, seq: int | None) -> str:
    body = reader.content(effect.execution_id, seq)
    if seq == effect.report_seq and (NOTES.encode() in body or _is_remote(reader, effect)):
        body = dump(_shown(reader, effect, load(body)))
    return shorten(body.decode(), _WRITE_WIDTH)
