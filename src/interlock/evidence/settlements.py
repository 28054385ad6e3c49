"""How a wait ended: the outcome, who decided it, and what they said."""

from typing import Any, Literal

import msgspec

from ..core.approvals import Consent, Scope, decode_consent
from ..core.records import Command, Effect, EffectState, Event, Execution, Wait
from ..core.values import load
from ..journal.reader import Reader

WaitOutcome = Literal[
    "approved",
    "edited",
    "edit_refused",
    "rejected",
    "skipped",
    "answered",
    "raised",
    "expired",
    "closed",
    "applied",
    "not_applied",
    "abandoned",
]


class Settlement(msgspec.Struct, frozen=True):
    outcome: WaitOutcome
    """`edited` is an approval with changes, and `edit_refused` one whose changes the worker's validators refused."""
    by: str | None = None
    """A principal or, with no `command_id`, `reconciler`. None if nobody decided."""
    at: float | None = None
    command_id: str | None = None
    comment: str | None = None
    """For an unknown write, the evidence. For a question that its call withdrew, why."""
    answer: Any = None
    """The answer to a question, the result of a takeover or an applied write, or a budget's new limits."""
    changes: dict[str, Any] = {}
    """The arguments that the approver changed."""
    scope: Scope | None = None
    when: str | None = None
    expires_at: float | None = None
    """The end of the grant that this approval made."""
    grant_id: str | None = None
    """The grant that closed it, by covering its call."""
    effect_state: EffectState | None = None
    """Where the call stands now. The policy may still deny an approved one."""
    effect_reason: str | None = None


def settlement_of(reader: Reader, wait: Wait, execution: Execution) -> Settlement | None:
    if wait.state == "open":
        return _lapsed(reader, wait, execution)
    effect = reader.effect(wait.effect_id) if wait.effect_id else None
    return Settlement(
        by=wait.settled_by,
        at=wait.settled_at,
        command_id=wait.command_id,
        effect_state=effect.state if effect else None,
        effect_reason=effect.reason if effect else None,
        **_said(reader, wait, effect),
    )


def _lapsed(reader: Reader, wait: Wait, execution: Execution) -> Settlement | None:
    """A wait takes no answer past its deadline, or once its step has died, though no worker has recorded that yet."""
    if (
        wait.kind not in ("reconciliation", "timer", "process")
        and wait.due_at is not None
        and wait.due_at <= reader.now
    ):
        return Settlement("expired", at=wait.due_at)
    if wait.attempt_id and reader.is_dead(execution.worker_id or ""):
        return Settlement("closed")
    return None


def _said(reader: Reader, wait: Wait, effect: Effect | None) -> dict[str, Any]:
    if wait.state == "expired":
        return {"outcome": "expired"}
    if wait.state == "closed":
        facts = load(reader.get(Event, wait.execution_id, wait.settled_seq).data)
        why = reader.content(wait.execution_id, wait.settled_seq) if wait.kind == "question" else None
        return {"outcome": "closed", "grant_id": facts.get("grant"), "comment": load(why or b"null")}
    body = reader.content(wait.execution_id, wait.settled_seq)
    if wait.state == "rejected":
        return {"outcome": "skipped" if wait.kind == "question" else "rejected", "comment": load(body)}
    if wait.kind == "approval":
        return _approved(wait, decode_consent(body) or Consent())
    if wait.kind == "budget" and wait.command_id:
        command = _command(reader, wait)
        return {"outcome": "raised", "answer": load(reader.content(command.execution_id, command.accepted_seq))}
    if effect is None and _was_refused(reader, wait):
        return {"outcome": "closed", "comment": "The answer did not fit, so it was asked for again."}
    if effect is None:
        return {"outcome": "answered", "answer": load(body)}
    if wait.kind == "takeover":
        return {"outcome": "answered", "answer": _result(reader, effect)}
    return _resolved(reader, wait, effect)


def _command(reader: Reader, wait: Wait) -> Command:
    return reader.get(Command, reader.get(Execution, wait.execution_id).tenant, wait.command_id)


def _was_refused(reader: Reader, wait: Wait) -> bool:
    return wait.command_id is not None and _command(reader, wait).state == "rejected"


def _approved(wait: Wait, consent: Consent) -> dict[str, Any]:
    edited = "edited" if wait.digest else "edit_refused"  # A refused edit leaves the approval bound to nothing.
    return {
        "outcome": edited if consent.arguments else "approved",
        "comment": consent.comment,
        "changes": consent.arguments,
        "scope": consent.scope,
        "when": consent.when,
        "expires_at": consent.expires_in and (wait.settled_at or 0) + consent.expires_in,
    }


def _resolved(reader: Reader, wait: Wait, effect: Effect) -> dict[str, Any]:
    where = {"execution": wait.execution_id, "subject": effect.id, "seq": wait.settled_seq}
    [event] = reader.all(Event, "event_of_subject_before", type="effect_resolved", **where)
    said = load(reader.content(wait.execution_id, event.seq))
    return {
        "outcome": "abandoned" if said["verdict"] == "abandon" else said["verdict"],
        "comment": said["evidence"],
        "answer": _result(reader, effect) if said["verdict"] == "applied" else None,
    }


def _result(reader: Reader, effect: Effect) -> Any:
    return load(reader.content(effect.execution_id, effect.report_seq))
