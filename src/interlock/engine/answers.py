"""Commands that settle a wait or an unknown write. Each does so in the transaction that saves it."""

from ..core.approvals import Consent
from ..core.errors import CommandRejected, Denied, UsageError
from ..core.questions import answer_problem, decode_request
from ..core.records import Command, Doubt, Effect, Wait
from ..core.text import shorten
from ..core.validating import schema_problem
from ..core.values import dump, load
from ..evidence.effects import contract_of
from ..evidence.waits import in_flight_warning, late_result, next_commands
from . import consents, effect_changes
from .orders import Handling
from .wait_changes import conclude_command, open_wait_at, settle_wait


def approve(handling: Handling, wait: Wait) -> Command:
    if winner := _admit(handling, wait, "approval", "takeover"):
        return winner
    consent = consents.read_consent(handling.order.payload)
    if wait.kind == "takeover":
        if consent != Consent():
            raise UsageError(f"A takeover has no edit, comment or scope. Use `interlock answer {wait.id} RESULT`.")
        return _take_over(handling, wait, None)
    asked = consents.check_approver(handling, wait)
    consent = consents.checked(handling.change.tx, wait, asked, consent)
    command = _settle(handling, wait, None if consent == Consent() else dump(consent))
    if consent.scope != "call":
        consents.grant(handling, wait, asked, consent)
    return command


def answer(handling: Handling, wait: Wait) -> Command:
    if winner := _admit(handling, wait, "question", "takeover"):
        return winner
    value = handling.order.payload["value"]
    if wait.kind == "takeover":
        return _take_over(handling, wait, value)
    request = decode_request(handling.change.tx.content(wait.execution_id, wait.opened_seq))
    if problem := answer_problem(request, value):
        raise CommandRejected("invalid_answer", f"That answer does not fit: {problem}. The question is still open.")
    return _settle(handling, wait, dump(value), applies=not request.has_validators)


def reject(handling: Handling, wait: Wait) -> Command:
    if winner := _admit(handling, wait, "approval", "takeover", "question"):
        return winner
    change, comment = handling.change, handling.order.payload.get("comment")
    command = handling.accept(wait.id)
    settle_wait(change, wait, "rejected", dump(comment), by=command.principal, command_id=command.id)
    if wait.effect_id:
        effect = change.tx.effect(wait.effect_id)
        refusal = Denied(
            f"{effect.name} was refused by {command.principal} and was not started. {comment or ''}".strip()
        )
        effect_changes.refuse(change, effect, "rejected", refusal)
    return conclude_command(change, command)


def _settle(handling: Handling, wait: Wait, body: bytes | None, *, applies: bool = True) -> Command:
    command = handling.accept(wait.id)
    settle_wait(handling.change, wait, "answered", body, by=command.principal, command_id=command.id)
    return conclude_command(handling.change, command) if applies else command


def _take_over(handling: Handling, wait: Wait, result: object) -> Command:
    consents.check_approver(handling, wait)
    effect = handling.change.tx.effect(wait.effect_id or "")
    _check_result(handling, effect, result, f"interlock answer {wait.id} RESULT")
    command = _settle(handling, wait, None)
    effect_changes.succeed(handling.change, effect, dump(result), "by_person")
    return command


def _admit(handling: Handling, wait: Wait, *kinds: str) -> Command | None:
    """Refuses an answer that cannot stand. Returns the earlier command, if this repeats the winning answer."""
    tx = handling.change.tx
    if wait.kind not in kinds:
        how = " or ".join(f"`{line}`" for line in next_commands(tx, wait)) or "nothing: it ends by itself"
        raise CommandRejected("wrong_kind", f"Wait {wait.id} is of the kind {wait.kind}. It is settled by {how}.")
    if wait.state == "expired" or (wait.state == "open" and wait.due_at is not None and wait.due_at <= tx.now):
        raise CommandRejected("expired", f"Wait {wait.id} has expired, so this answer does not count.")
    if wait.state == "open" and wait.attempt_id and tx.is_dead(handling.change.execution.worker_id or ""):
        raise CommandRejected(
            "closed", f"The step that asked has died with its worker, so wait {wait.id} has nobody to answer to."
        )
    if wait.state == "open":
        return None
    if wait.command_id is None:
        raise CommandRejected(
            "closed", f"Wait {wait.id} was closed without an answer. `interlock inbox` lists the open ones."
        )
    return _winner(handling, wait.command_id, f"Wait {wait.id}")


def _winner(handling: Handling, command_id: str, subject: str) -> Command:
    winner = handling.change.tx.get(Command, handling.change.execution.tenant, command_id)
    if winner.digest == handling.digest:
        return winner
    if winner.state == "rejected":
        raise CommandRejected(
            "closed", f"{subject} got an answer that did not fit. `interlock inbox` lists the one that asks again."
        )
    payload = load(handling.change.tx.content(winner.execution_id, winner.accepted_seq)) or {}
    said = f" {shorten(dump(payload['value']).decode(), 200)}" if "value" in payload else ""
    raise CommandRejected(
        "already_settled",
        f"{subject} was already settled by {winner.principal} with `{payload.get('verdict', winner.kind)}{said}` "
        f"(command {winner.id}). That answer stands.",
    )


def resolve(handling: Handling, effect: Effect) -> Command:
    change, payload = handling.change, handling.order.payload
    tx, verdict = change.tx, payload["verdict"]
    if verdict not in ("applied", "not_applied", "abandon", "check"):
        raise UsageError(f"An unknown write is resolved as applied, not_applied, abandon or check, not {verdict!r}.")
    if "result" in payload and verdict != "applied":
        raise UsageError("A result goes only with `applied`.")
    if "wait_id" in payload and (winner := _admit_to_wait(handling, effect, payload["wait_id"])):
        return winner
    if not _corrects_result(handling, effect) and (winner := _admit_resolution(handling, effect)):
        return winner

    result = None
    if verdict == "applied":
        result = dump(payload["result"]) if "result" in payload else late_result(tx, effect) or b"null"
        _check_result(handling, effect, load(result), f"interlock resolve {effect.id} --applied --result JSON")
    elif verdict == "not_applied":
        doubts = tx.all(Doubt, "doubts_of_effect", effect=effect.id)
        handling.warning = in_flight_warning(contract_of(tx, effect), doubts, tx.now)
    elif verdict == "check" and not contract_of(tx, effect).reconciles:
        handling.warning = f"{effect.name} had no reconciler. The check finds nothing unless its code has one now."
    command = handling.accept(effect.id)
    if verdict == "check":
        effect_changes.open_reconciliation(change, effect)
        if wait := open_wait_at(change, effect.position):
            effect_changes.schedule_check(change, wait)
    else:
        effect_changes.settle_unknown(
            change,
            effect,
            verdict,
            result,
            by=command.principal,
            evidence=payload.get("evidence"),
            command_id=command.id,
        )
    return conclude_command(change, command)


def _corrects_result(handling: Handling, effect: Effect) -> bool:
    """A typed-in result that the program could not decode has reached nobody, so it may be replaced."""
    execution = handling.change.execution
    return (
        "result" in handling.order.payload
        and effect.reason in ("applied", "by_person")
        and execution.reason == "mismatch"
        and f"(effect {effect.id}) does not fit".encode()
        in handling.change.tx.content(execution.id, execution.detail_seq)
    )


def _admit_to_wait(handling: Handling, effect: Effect, wait_id: str) -> Command | None:
    """A write can end unknown more than once. What someone found of one dispatch says nothing of the next."""
    tx = handling.change.tx
    wait = next((each for each in tx.all(Wait, "waits_of_effect", effect=effect.id) if each.id == wait_id), None)
    if wait is None or wait.kind != "reconciliation":
        raise UsageError(f"That is not the whole id of a wait about the unknown outcome of effect {effect.id}.")
    if wait.state == "open":
        return None
    if wait.command_id is None:
        raise CommandRejected("closed", f"Wait {wait.id} has ended without you. `interlock inbox` lists the open ones.")
    return _winner(handling, wait.command_id, f"Wait {wait.id}")


def _admit_resolution(handling: Handling, effect: Effect) -> Command | None:
    repeats_abandon = effect.abandoned and handling.order.payload["verdict"] == "abandon"
    if effect.state == "unknown" and not (repeats_abandon and not open_wait_at(handling.change, effect.position)):
        return None
    tx = handling.change.tx
    waits = [wait for wait in tx.all(Wait, "waits_of_effect", effect=effect.id) if wait.kind == "reconciliation"]
    if waits and waits[-1].command_id:
        return _winner(handling, waits[-1].command_id, f"Effect {effect.id}")
    by = f", as its {waits[-1].settled_by} found" if waits and waits[-1].settled_by else ""
    raise CommandRejected(
        "not_unknown",
        f"Effect {effect.id} ({effect.name}) is {effect.state}{by}. Only an unknown write can be resolved.",
    )


def _check_result(handling: Handling, effect: Effect, result: object, how: str) -> None:
    if problem := schema_problem(contract_of(handling.change.tx, effect).result_schema, result):
        what = "needs its result" if result is None else f"cannot have returned that: {problem}"
        raise CommandRejected("invalid_result", f"{effect.name} {what}. Give it with `{how}`.")
