"""A call at the gate: the facts for the decision, and the approval or grant that it may need."""

from typing import TYPE_CHECKING

from ..core.approvals import Approval, Grant, Taint, is_barred, why_no_grant
from ..core.plugins import PROVIDER
from ..core.records import Effect, Twin, Wait
from ..governance import gate, grants, pins, plugins
from ..governance.gate import Decision
from ..governance.lineage import actors_of
from ..governance.policy import Policy
from ..journal.change import Change
from . import effect_changes
from .calls import Call
from .wait_changes import open_wait

if TYPE_CHECKING:
    from .attempt import Attempt

_MAX_SHORTFALLS = 3


def decide(attempt: "Attempt", call: Call, change: Change, policy: Policy | None) -> Decision:
    tx, execution, terms, history = change.tx, change.execution, call.terms, attempt.history
    contract = terms.contract
    if contract.package and (
        why := plugins.objection(tx, execution.tenant, contract.provider.removeprefix(PROVIDER), contract.package)
    ):
        return Decision("deny", "plugin", (str(why),))
    if contract.pin and (changed := pins.objection(tx, execution.tenant, contract.pin)):
        return Decision("deny", "definition", (changed,))
    if lacking := attempt.rights.lacks(contract):
        return Decision(
            "deny", "entitlement", (f"{attempt.rights.who_lacks(lacking)} is not entitled to {lacking!r}.",)
        )
    if (actors := history.actors.get(call.caller)) is None:
        actors = history.actors[call.caller] = actors_of(tx, execution, call.caller)

    def tainted() -> bool:
        # The last answer is only a guess, which the store checks with no round trip.
        history.tainted = tx.exists("taint_exists", history.tainted, conversation=execution.conversation_id)
        return history.tainted

    return gate.decide(policy, terms.id, contract, actors, call.plain, tainted)


def taint(change: Change, name: str, effect_id: str | None = None) -> None:
    """Before the call is made, since an error, a stream or a late result can bring untrusted text as well."""
    tx, conversation_id = change.tx, change.execution.conversation_id
    if tx.lookup(Taint, conversation_id) is None:
        change.emit("conversation_tainted", effect_id, name=name)
        tx.insert(Taint(conversation_id, effect_id, name, tx.now))


def taint_by_history(attempt: "Attempt", name: str) -> None:
    """For a result of this untrusted capability that was handed in with the conversation's history."""
    with attempt.scheduler.lock:
        attempt.commit(lambda change: taint(change, name))


def digest_of(change: Change, call: Call) -> str:
    """What an approval is bound to."""
    return change.tx.signer.digest(call.terms.promise, call.fingerprint)


def seek_consent(
    change: Change, call: Call, effect: Effect, decision: Decision, twins: list[Effect], grounds: dict[str, str]
) -> Effect | None:
    """Asks a person, unless one has approved the call or a grant covers it. None if it may go ahead."""
    tx, execution, contract = change.tx, change.execution, call.terms.contract
    digest, reason = digest_of(change, call), "likely_duplicate" if twins else decision.rule
    earlier = tx.all(Wait, "waits_of_effect", effect=effect.id) if effect.planned_seq and not twins else ()
    for wait in earlier:
        approves = (wait.kind, wait.state, wait.digest) == ("approval", "answered", digest)
        if approves and not is_barred(wait.settled_by, decision.barred):
            return None

    asked, notes = Approval(call.terms.promise, decision.asking, decision.barred), list[str]()
    where = {"conversation": execution.conversation_id, "execution": execution.id, "name": contract.name}
    found = tx.all(Grant, "grants_for_call", **where)
    if found and (why := why_no_grant(reason, contract, tx.lookup(Taint, execution.conversation_id))):
        found, notes = [], [f"No grant covers it: {why}."]
    for grant in found:
        if (why := grants.shortfall(tx, grant, asked, call.plain)) is None:
            call.grant_id = grant.id
            return None
        notes.append(f"The grant {grant.id} does not cover it: {why}.")

    effect = effect_changes.plan(change, effect, call.stored_arguments)
    terms = {} if effect.state == "unknown" else {"contract_id": call.terms.id, "operation": contract.operation}
    effect = change.put_effect(effect, verdict=decision.verdict, rule=decision.rule, **terms)
    if contract.untrusted and decision.verdict == "takeover":
        taint(change, effect.name, effect.id)
    wait = open_wait(
        change,
        call.position,
        "takeover" if decision.verdict == "takeover" else "approval",
        digest,
        Approval(
            asked.promise,
            asked.rules,
            asked.barred,
            call.operation.editable,
            (*decision.messages, *notes[:_MAX_SHORTFALLS]),
            call.operation.summary,
        ),
        grounds,
        effect_id=effect.id,
        reason=reason,
        due_at=contract.approval_timeout and tx.now + contract.approval_timeout,
    )
    for twin in twins:
        tx.insert(Twin(wait.id, twin.id), if_absent=True)
    return effect
