"""Waits as people see them: what is asked, why, and what to type."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import msgspec

from ..core import verdicts
from ..core.approvals import Scope, Taint, decode_approval, why_no_grant
from ..core.contracts import Contract, Risk
from ..core.questions import Question, Request, decode_request
from ..core.records import Doubt, Effect, EffectState, Event, Execution, Wait, WaitKind, WaitState
from ..core.values import load
from ..journal.reader import Reader
from .absences import refuse_if_erased
from .effects import EffectView, contract_of, effect_view
from .settlements import Settlement, settlement_of
from .usage import BudgetView, tree_budget

Action = Literal[
    "approve", "reject", "answer", "applied", "not_applied", "check", "abandon", "budget", "cancel", "signal"
]
Finding = Literal[
    "too_early", "may_be_running", "contradicted", "too_often", "cannot_tell", "error", "no_reconciler", "unreachable"
]

_ACTIONS: dict[WaitKind, tuple[Action, ...]] = {
    "approval": ("approve", "reject"),
    "question": ("answer", "reject"),
    "takeover": ("answer", "reject"),
    "reconciliation": ("applied", "not_applied", "check", "abandon"),
    "budget": ("budget", "cancel"),
    "signal": ("signal",),
}
_WHY_ASKED = {
    "mutation": "It changes something outside.",
    "high_risk": "It is marked high risk.",
    "requires_confirmation": "Its contract requires a confirmation.",
    "requires_human": "A person has to do it, and then give its result.",
}
_FINDINGS: dict[Finding, str] = {
    "too_early": "The reconciler has not found it, but it could still arrive. It will be checked again.",
    "may_be_running": "The reconciler has not found it, but the call may still be running.",
    "contradicted": "The reconciler has not found it, although the call did return a result.",
    "too_often": "The reconciler has not found it, but it has ended unknown too often to be sent again unasked.",
    "cannot_tell": "The reconciler cannot tell.",
    "error": "The reconciler failed.",
    "no_reconciler": "It has no reconciler, so look it up in the outside service.",
    "unreachable": "Its reconciler could not be run, because the replay did not reach the call.",
}


class Duplicate(msgspec.Struct, frozen=True):
    """An identical call that may have happened."""

    effect_id: str
    execution_id: str
    state: EffectState
    dispatched_at: float | None


class DoubtView(msgspec.Struct, frozen=True):
    """What is known about an unknown write."""

    dispatches: int
    dispatched_at: float | None
    """When it was first sent."""
    in_flight: bool
    """It could yet happen, so `not_applied` is unsafe."""
    quiet_at: float | None
    """When it stops being in flight. None while its worker is not known to be dead or done."""
    returned_late: bool
    """It returned a result after it was given up, so it did happen."""
    finding: Finding | None
    """Why its reconciler has not settled it. None until the first check."""
    checked_at: float | None


class WaitView(msgspec.Struct, frozen=True):
    id: str
    kind: WaitKind
    state: WaitState
    execution_id: str
    root_id: str
    conversation_id: str
    origin: list[str]
    """The programs from the root down to the one that waits."""
    effect_id: str | None
    name: str | None
    prompt: str
    arguments: dict[str, Any]
    reason: str | None
    notes: list[str]
    commands: list[str]
    """The command lines that settle it."""
    opened_at: float
    due_at: float | None
    automatic: bool
    """A reconciler's check is scheduled, and may settle it without a person."""
    live: bool
    origin_ids: list[str]
    """The executions of `origin`."""
    started_by: str
    actions: list[Action]
    """What this caller may do about it now. `reject` skips a question."""
    settlement: Settlement | None
    """How it ended. None while it can be settled."""
    withheld: bool = False
    """This caller may not read its content, which is left out."""
    description: str | None = None
    """What the capability does, from its docstring."""
    remarks: list[str] = []
    """The rules' own messages, why no grant covers the call, or why the last edit or answer was refused."""
    risk: Risk | None = None
    options: list[str] | None = None
    multiple: bool = False
    questions: dict[str, Question] | None = None
    schema: dict[str, Any] | None = None
    late_result: Any = None
    """What the call returned after its attempt had given up on it. `applied` takes this by default."""
    rule: str | None = None
    barred: list[str] = []
    """Who may not approve it."""
    tainted: bool = False
    editable: dict[str, Any] = {}
    """A JSON Schema of the arguments that an approval may change."""
    scopes: list[Scope] = []
    """Those that an approval may have."""
    rules: list[str] = []
    """All of the policy's rules that ask for it or, for an unknown write, that refuse to send it again."""
    tainted_by: str | None = None
    """The capability that brought untrusted output into the conversation."""
    duplicates: list[Duplicate] = []
    doubt: DoubtView | None = None
    error: str | None = None
    """How an unknown write's last dispatch ended."""
    evidence: str | None = None
    """What its reconciler said with its finding."""
    budget: BudgetView | None = None


def wait_view(reader: Reader, wait: Wait) -> WaitView:
    line = [reader.get(Execution, wait.execution_id)]
    while line[0].parent_id:
        line.insert(0, reader.get(Execution, line[0].parent_id))
    specific = _about_effect(reader, wait, line[0].conversation_id) if wait.effect_id else _asked(reader, wait)
    if wait.kind == "budget":
        specific["budget"] = tree_budget(reader, line[0].id)
    settlement = settlement_of(reader, wait, line[-1])
    actions = [] if settlement else _actions(reader, wait)
    return WaitView(
        id=wait.id,
        kind=wait.kind,
        state=wait.state,
        execution_id=wait.execution_id,
        root_id=line[0].id,
        conversation_id=line[0].conversation_id,
        origin=[execution.program for execution in line],
        effect_id=wait.effect_id,
        reason=wait.reason,
        commands=_command_lines(wait, actions),
        opened_at=wait.opened_at,
        due_at=wait.due_at,
        automatic=bool(wait.automatic),
        live=wait.attempt_id is not None,
        origin_ids=[execution.id for execution in line],
        started_by=line[0].principal,
        actions=actions,
        settlement=settlement,
        **specific,
    )


def _asked(reader: Reader, wait: Wait) -> dict[str, Any]:
    body = reader.content(wait.execution_id, wait.opened_seq)
    request = Request(wait.target or "") if body == b"null" else decode_request(body)
    fields = msgspec.structs.asdict(request)
    del fields["has_validators"]
    notes = [note] if (note := fields.pop("note")) else []
    return {"name": None, "arguments": {}, "notes": notes, "remarks": notes, **fields}


def _about_effect(reader: Reader, wait: Wait, conversation_id: str) -> dict[str, Any]:
    effect = reader.effect(wait.effect_id or "")
    view, contract = effect_view(reader, effect), contract_of(reader, effect)
    if view.erased:
        refuse_if_erased(reader, conversation_id)
    fields: dict[str, Any] = {"name": effect.name, "arguments": view.arguments, "risk": contract.risk}
    if wait.kind == "process":
        return fields | {"prompt": wait.target, "notes": []}
    if wait.kind == "reconciliation":
        return fields | _known_about(reader, wait, effect, view, contract)
    if wait.settled_seq and (effect.edit_seq or 0) > wait.opened_seq:
        fields["arguments"] = _arguments_at(reader, effect, wait.opened_seq)
    twins = reader.all(Effect, "effects_twinned", holder=wait.id)
    notes = [f"Likely duplicate: the identical call {twin.id} ({twin.state}) may have happened." for twin in twins]
    notes = notes or [_WHY_ASKED.get(wait.reason or "", f"The rule {wait.reason!r} asks for it.")]
    asked = decode_approval(reader.content(wait.execution_id, wait.opened_seq))
    notes += asked.notes
    if asked.barred:
        notes.append(f"The rule {asked.rules[0]!r} wants someone other than {' or '.join(asked.barred)} to approve.")
    if taint := reader.lookup(Taint, conversation_id):
        notes.append(f"The conversation holds untrusted content from {taint.name}, which may have led to this call.")
    fields |= {
        "notes": notes,
        "remarks": list(asked.notes),
        "description": asked.description or None,
        "rule": effect.rule,
        "rules": list(asked.rules),
        "barred": list(asked.barred),
        "tainted": taint is not None,
        "tainted_by": taint.name if taint else None,
        "duplicates": [Duplicate(twin.id, twin.execution_id, twin.state, twin.first_dispatched_at) for twin in twins],
    }
    if wait.kind == "takeover":
        return fields | {"prompt": f"Do {effect.name} yourself.", "schema": contract.result_schema}
    return fields | {
        "prompt": f"Allow {effect.name}{' again' if twins else ''}?",
        "editable": {} if effect.dispatches or not asked.schema.get("properties") else asked.schema,
        "scopes": ["call"] if why_no_grant(wait.reason, contract, taint) else list(get_args(Scope)),
    }


def _arguments_at(reader: Reader, effect: Effect, seq: int) -> Any:
    """A settled approval keeps the arguments that it asked about, whatever was edited with it or after it."""
    where = {"execution": effect.execution_id, "subject": effect.id, "seq": seq}
    edit = reader.first(Event, "event_of_subject_before", type="effect_edited", **where)
    return load(reader.content(effect.execution_id, edit.seq if edit else effect.planned_seq))


def _known_about(reader: Reader, wait: Wait, effect: Effect, view: EffectView, contract: Contract) -> dict[str, Any]:
    doubts = reader.all(Doubt, "doubts_of_effect", effect=effect.id)
    rules = decode_approval(reader.content(wait.execution_id, wait.opened_seq)).rules
    check = load(reader.content(wait.execution_id, wait.report_seq)) or {}
    finding: Finding | None = check.get("verdict", None if contract.reconciles else "no_reconciler")
    quiet_at, late = verdicts.quiet_at(contract, doubts), late_result(reader, effect)

    notes = [view.error] if view.error else []
    if effect.reason == "exception" and not contract.pin:
        notes.append(
            "An exception does not prove that nothing happened. If this one does, list its class in "
            "not_performed=(...) on the decorator, or raise NotPerformed."
        )
    elif effect.reason in ("not_performed", "not_sent", "withheld", "reported"):
        notes.append("That was the last try. An earlier one may have happened.")
    notes += [f"The rule {rule!r} refuses to send it again." for rule in rules]
    if finding and (check or not wait.automatic):
        notes.append(f"{_FINDINGS[finding]} {check.get('evidence') or ''}".strip())
    if warning := in_flight_warning(contract, doubts, reader.now):
        notes.append(warning)
    return {
        "prompt": f"Did {effect.name} happen? Its outcome is unknown, and it is not repeated blindly.",
        "notes": notes,
        "schema": contract.result_schema,
        "late_result": load(late or b"null"),
        "rules": list(rules),
        "error": view.error,
        "evidence": check.get("evidence"),
        "doubt": DoubtView(
            dispatches=effect.dispatches,
            dispatched_at=effect.first_dispatched_at,
            in_flight=quiet_at is None or reader.now < quiet_at,
            quiet_at=quiet_at,
            returned_late=late is not None,
            finding=finding,
            checked_at=reader.get(Event, wait.execution_id, wait.report_seq).at if wait.report_seq else None,
        ),
    }


def in_flight_warning(contract: Contract, doubts: Sequence[Doubt], now: float) -> str | None:
    """Why *not applied* is unsafe at the moment, if it is."""
    if any(doubt.late_result_seq for doubt in doubts):
        return "The call returned a result after it was given up, so it did happen. Sending it again would repeat it."
    quiet_at = verdicts.quiet_at(contract, doubts)
    if quiet_at is None:
        who = "its worker or its gateway" if contract.pin else "its worker"
        return f"The first call may still be in flight: {who} is not known to be dead or done. It could yet happen."
    if now < quiet_at:
        return f"The first call may still be in flight for another {quiet_at - now:.0f} seconds. It could yet happen."
    return None


def late_result(reader: Reader, effect: Effect) -> bytes | None:
    seqs = [doubt.late_result_seq for doubt in reader.all(Doubt, "doubts_of_effect", effect=effect.id)]
    latest = max(filter(None, seqs), default=None)
    return reader.content(effect.execution_id, latest) if latest else None


def _has_reconciler(reader: Reader, wait: Wait) -> bool:
    check = load(reader.content(wait.execution_id, wait.report_seq))
    if check:
        return bool(check["verdict"] != "no_reconciler")
    return contract_of(reader, reader.effect(wait.effect_id or "")).reconciles


def _actions(reader: Reader, wait: Wait) -> list[Action]:
    return [each for each in _ACTIONS.get(wait.kind, ()) if each != "check" or _has_reconciler(reader, wait)]


def next_commands(reader: Reader, wait: Wait) -> list[str]:
    return _command_lines(wait, _actions(reader, wait))


def _command_lines(wait: Wait, actions: list[Action]) -> list[str]:
    resolve = f"resolve {wait.effect_id}"
    lines: dict[Action, str] = {
        "approve": f"approve {wait.id}",
        "reject": f"reject {wait.id}",
        "answer": f"answer {wait.id} {'RESULT' if wait.kind == 'takeover' else 'VALUE'}",
        "applied": f"{resolve} --applied --result JSON",
        "not_applied": f"{resolve} --not-applied",
        "check": f"{resolve} --check",
        "abandon": f"{resolve} --abandon",
        "budget": f"budget {wait.execution_id} --{(wait.reason or '').replace('_', '-')} LIMIT",
        "cancel": f"cancel {wait.execution_id}",
        "signal": f"signal {wait.execution_id} NAME VALUE",
    }
    return [f"interlock {lines[action]}" for action in actions]
