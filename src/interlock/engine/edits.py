"""Arguments that a person changed while approving. The program goes on making its own call, and this one is sent."""

import functools
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ..core.approvals import Consent, decode_approval, decode_consent
from ..core.errors import Incompatible, InvalidArguments
from ..core.failures import describe
from ..core.records import Effect, Twin, Wait
from ..core.values import canonical, dump, load
from ..journal.change import Change
from .authorization import digest_of
from .calls import Call
from .wait_changes import conclude_answer, open_wait

if TYPE_CHECKING:
    from .attempt import Attempt


def take_answer(attempt: "Attempt", call: Call, effect: Effect, wait: Wait) -> None:
    """Records the edit that came with an approval, if one did. Only the worker has the code to validate it fully."""
    consent = attempt.read(lambda reader: decode_consent(reader.content(wait.execution_id, wait.settled_seq)))
    if call.invalid or not consent or not consent.arguments or (effect.edit_seq or 0) > (wait.settled_seq or 0):
        return
    try:
        edited = _changed(attempt, call, consent.arguments)
        _as_stored(attempt, call, edited.stored_arguments)
    except Exception as error:  # A validator may raise anything.
        attempt.commit(functools.partial(_ask_again, call, wait, consent, describe(error).message))
    else:
        attempt.commit(functools.partial(_record, call, edited, wait))


def as_edited(attempt: "Attempt", call: Call, effect: Effect) -> Call | None:
    """The call with the arguments on record. None if today's code cannot take them, which stops the attempt."""
    stored = attempt.read(lambda reader: reader.content(effect.execution_id, effect.edit_seq))
    try:
        edited = _as_stored(attempt, call, stored)
    except Exception as error:
        attempt.halt(Incompatible("mismatch", f"The edited arguments of {effect.name} no longer fit: {error}"))
        return None
    edited.edit_seq = effect.edit_seq
    return edited


def _as_stored(attempt: "Attempt", call: Call, stored: bytes) -> Call:
    before, after = load(call.stored_arguments), load(stored)
    changes = {name: value for name, value in after.items() if name not in before or dump(value) != dump(before[name])}
    edited = _changed(attempt, call, changes)
    if canonical(load(edited.stored_arguments)) != canonical(after):
        raise InvalidArguments("they come out differently each time that they are validated")
    return edited


def _changed(attempt: "Attempt", call: Call, changes: dict[str, Any]) -> Call:
    operation = call.operation
    edited = operation.prepare(attempt, operation.edited(call.arguments, changes), call.caller, call.in_journal)
    edited.position = call.position
    return edited


def _record(call: Call, edited: Call, wait: Wait, change: Change) -> None:
    effect = change.tx.effect(wait.effect_id or "")
    seq = change.emit("effect_edited", effect.id, edited.stored_arguments, principal=wait.settled_by)
    asked = effect.asked_fingerprint or effect.fingerprint
    change.put_effect(effect, edit_seq=seq, fingerprint=edited.fingerprint, asked_fingerprint=asked)
    if wait.digest == digest_of(change, call):  # Otherwise the contract has changed since, and it asks again.
        change.put_wait(wait, digest=digest_of(change, edited))


def _ask_again(call: Call, wait: Wait, consent: Consent, problem: str, change: Change) -> None:
    """Whoever changed the arguments did not approve the old ones."""
    tx, timeout = change.tx, call.terms.contract.approval_timeout
    asked = decode_approval(tx.content(wait.execution_id, wait.opened_seq))
    change.put_wait(wait, digest="")
    if consent.scope == "call":  # Otherwise its grant stands.
        conclude_answer(change, wait, "invalid_edit")
    again = open_wait(
        change,
        wait.position,
        "approval",
        wait.digest,
        replace(asked, notes=(f"The edit by {wait.settled_by} was refused: {problem.removesuffix('.')}.",)),
        effect_id=wait.effect_id,
        reason=wait.reason,
        due_at=timeout and tx.now + timeout,
    )
    for twin in tx.all(Effect, "effects_twinned", holder=wait.id):
        tx.insert(Twin(again.id, twin.id))
