"""What may come with an approval: changed arguments, a comment, and a scope that makes it a grant."""

from typing import Any

import msgspec

from ..core.approvals import Approval, Consent, Grant, Taint, decode_approval, is_barred, why_no_grant
from ..core.errors import CommandRejected, PolicyError, UsageError
from ..core.records import Effect, Execution, Wait
from ..core.text import shorten, suggestion
from ..core.validating import schema_problem
from ..core.values import dump, load
from ..evidence.effects import contract_of
from ..governance import grants, log
from ..governance.conditions import ConditionFailed
from ..journal.change import Transaction
from .orders import Handling
from .wait_changes import settle_wait, wake


def read_consent(payload: dict[str, Any]) -> Consent:
    try:
        consent = msgspec.convert(payload, Consent)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"The approval is malformed: {error}. `arguments` is an object by parameter name, `scope` is call, "
            "execution or conversation, and `expires_in` is a positive number of seconds."
        ) from None
    if consent.scope == "call" and (consent.when is not None or consent.expires_in):
        raise UsageError("A condition or a time narrows a grant. Give it the scope execution or conversation.")
    return consent


def check_approver(handling: Handling, wait: Wait) -> Approval:
    asked, principal = _asked(handling.change.tx, wait), handling.order.caller.principal
    if is_barred(principal, asked.barred):
        raise CommandRejected(
            "self_approval",
            f"The rule {asked.rules[0]!r} wants someone other than {principal}, who started this run, to approve. "
            "It is still open: another person can approve it with their token, and you may reject it.",
        )
    return asked


def checked(tx: Transaction, wait: Wait, asked: Approval, consent: Consent) -> Consent:
    """Refuses what cannot stand, and drops the edits that change nothing."""
    effect = tx.effect(wait.effect_id or "")
    present, editable = _arguments(tx, effect, asked), asked.schema.get("properties", {})
    for name in consent.arguments.keys() - editable.keys():
        hint = suggestion(name, editable) or f" These can: {', '.join(editable) or 'none'}."
        raise _bad_edit(f"{effect.name} has no argument {shorten(name, 80)!r} that can be edited.{hint}")
    changes = {
        name: value
        for name, value in consent.arguments.items()
        if name not in present or dump(value) != dump(present[name])
    }
    if changes and effect.dispatches:
        raise _bad_edit(f"{effect.name} has been sent before, so it can be sent again only as it was.")
    if changes and (problem := schema_problem(asked.schema, changes)):
        raise _bad_edit(f"That edit does not fit: {problem}.")
    if consent.scope != "call" and (why := _why_no_grant(tx, wait, effect)):
        raise CommandRejected("no_grant", f"This approval cannot cover later calls: {why}. Approve this call alone.")
    if consent.when is not None:
        try:
            grants.fits(grants.narrowing(consent.when, tuple(editable)), present | changes)
        except ConditionFailed as failure:
            raise PolicyError(f"The condition fails on this very call: {failure}. Correct it.") from None
    return msgspec.structs.replace(consent, arguments=changes)


def grant(handling: Handling, wait: Wait, asked: Approval, consent: Consent) -> None:
    """Remembers a wait's approval. The open approvals that this covers are closed, and their calls decided again."""
    tx, execution, caller = handling.change.tx, handling.change.execution, handling.order.caller
    given = Grant(
        id=tx.new_id(),
        tenant=execution.tenant,
        conversation_id=execution.conversation_id,
        execution_id=execution.id,
        wait_id=wait.id,
        scope=consent.scope,
        name=tx.effect(wait.effect_id or "").name,
        promise=asked.promise,
        rules=dump(asked.rules).decode(),
        consent_seq=tx.get(Wait, wait.id).settled_seq or 0,
        granted_by=caller.principal,
        granted_at=tx.now,
        expires_at=consent.expires_in and tx.now + consent.expires_in,
    )
    tx.insert(given)
    facts = {"name": given.name, "scope": given.scope, "execution": execution.id, "expires_at": given.expires_at}
    log.record(tx, caller, "grant_given", given.id, **facts)
    for other in tx.all(Wait, "approvals_open_for_name", conversation=given.conversation_id, name=given.name):
        if _covers(tx, given, other):
            settle_wait(change := tx.change(other.execution_id), other, "closed", grant=given.id)
            wake(change, "answer", other.id)


def _covers(tx: Transaction, given: Grant, wait: Wait) -> bool:
    effect, asked = tx.effect(wait.effect_id or ""), _asked(tx, wait)
    return (
        (given.scope == "conversation" or given.execution_id == wait.execution_id)
        and (wait.due_at is None or wait.due_at > tx.now)
        and _why_no_grant(tx, wait, effect) is None
        and grants.shortfall(tx, given, asked, _arguments(tx, effect, asked)) is None
    )


def _why_no_grant(tx: Transaction, wait: Wait, effect: Effect) -> str | None:
    taint = tx.lookup(Taint, tx.get(Execution, wait.execution_id).conversation_id)
    return why_no_grant(wait.reason, contract_of(tx, effect), taint)


def _asked(tx: Transaction, wait: Wait) -> Approval:
    return decode_approval(tx.content(wait.execution_id, wait.opened_seq))


def _arguments(tx: Transaction, effect: Effect, asked: Approval) -> dict[str, Any]:
    """Without the secret ones. A tool that is described by a schema may have been given only some."""
    stored = load(tx.content(effect.execution_id, effect.arguments_seq))
    return {name: stored[name] for name in asked.schema.get("properties", ()) if name in stored}


def _bad_edit(message: str) -> CommandRejected:
    return CommandRejected("invalid_edit", f"{message} The approval is still open.")
