"""The one effect path: plan, authorize, record the dispatch, perform, record the outcome."""

import functools
from typing import TYPE_CHECKING, Any

from ..core import verdicts
from ..core.errors import Denied, Incompatible, PolicyError, UnknownOutcome, Unstorable
from ..core.failures import decode_failure, rebuild
from ..core.plugins import PROVIDER
from ..core.records import Document, Effect, Execution
from ..evidence.effects import contract_of
from ..governance import gate
from ..governance.policy import Policy
from ..governance.policy_file import in_force
from ..governance.tenants import tightened
from ..journal.change import Change
from ..journal.reader import listed
from . import authorization, budgets, edits, effect_changes
from .calls import Call
from .flights import Flight
from .reconciliation import reconcile_steps
from .scheduler import Outcome, Pending, Steps
from .supply import supply_for
from .wait_changes import steers_of, take_steers
from .wait_path import sit_out

if TYPE_CHECKING:
    from .attempt import Attempt


def effect_steps(attempt: "Attempt", call: Call, pending: Pending) -> Steps:
    position, history = call.position, attempt.history
    if not attempt.reach(position, call.operation.name, call.fingerprint, call.stored_arguments, call):
        return None
    _mind_abandoning(attempt, call, pending)
    # What is invalid from the start stays so.
    look_up, looked = None if call.invalid else call.operation.look_up, False
    while True:
        effect, wait = history.effects.get(position), history.waits.get(position)
        if effect and effect.edit_seq != call.edit_seq and _needs_arguments(call, effect):
            if (edited := edits.as_edited(attempt, call, effect)) is None:
                return None
            _mind_abandoning(attempt, call := edited, pending)
        if effect and effect.state == "unknown" and effect.execution_id == attempt.execution.id:
            _reconcile(attempt, call)
        if effect and effect.outcome_seq:
            return _recorded_outcome(attempt, call, effect)
        if not attempt.live:
            yield None
        elif pending.abandoned:
            if effect:
                attempt.commit(lambda change: effect_changes.give_up(change, history.effects[position], "cancelled"))
            return None
        elif wait and wait.state == "open":
            yield from sit_out(attempt, wait)
        elif effect and effect.retry_at and effect.retry_at > attempt.host.now():
            yield effect.retry_at
        elif effect and attempt.holds_back():
            yield None
        elif look_up and not looked:
            if not (looked := (yield from look_up(attempt, call, pending))):
                return None
            _mind_abandoning(attempt, call, pending)
        elif effect and wait and (wait.kind, wait.state) == ("approval", "answered") and call.heard != wait.id:
            call.heard = wait.id
            if not call.invalid:  # No edit can save a call whose plugin is gone.
                edits.take_answer(attempt, call, effect, wait)
        else:
            try:
                policy = in_force(attempt.worker.settings.policy)
            except PolicyError as mistake:  # A refusal would be final, and a slip in saving the file is soon undone.
                attempt.halt(Incompatible(mistake.code, str(mistake)))
                return None
            effect, looked = attempt.commit(functools.partial(_advance, attempt, call, policy)), False
            if effect.state == "dispatched" and (outcome := (yield from _perform(attempt, call, effect, pending))):
                return outcome


def _mind_abandoning(attempt: "Attempt", call: Call, pending: Pending) -> None:
    if call.terms.contract.operation == "mutation":
        pending.on_abandon = lambda: attempt.scheduler.begin(Pending(None), lambda _: _unheard(attempt, call))
    else:
        pending.on_abandon = None


def _needs_arguments(call: Call, effect: Effect) -> bool:
    """Whether the call may yet be sent, or looked for by its reconciler."""
    return not call.invalid and (effect.state == "unknown" or not effect.outcome_seq)


def _advance(attempt: "Attempt", call: Call, policy: Policy | None, change: Change) -> Effect:
    """One transaction that takes the call as far towards its dispatch as it may go."""
    attempt.code.adopt(change)
    tx, execution, terms = change.tx, change.execution, call.terms
    if (tenant := attempt.rights.tenant) and tenant.policy:
        policy = tightened(policy, tenant.policy)
    if terms.id not in attempt.history.contracts:
        tx.insert(Document(terms.id, terms.body), if_absent=True)
    effect = attempt.history.effects.get(call.position) or _new_effect(call, execution, tx.new_id())
    if effect.outcome_seq:
        return effect
    # Recorded times and random numbers are no action, and an invalid call is not made whatever the rules say.
    gated = terms.contract.kind != "helper" and not call.invalid
    decision = authorization.decide(attempt, call, change, policy) if gated else gate.ALLOW
    grounds = {"rule": decision.rule, "policy": policy.digest} if policy else {"rule": decision.rule}
    call.grant_id = None
    if (stopped := _obstacle(attempt, call, change, effect, decision, grounds)) is not None:
        return stopped
    if call.grant_id:
        grounds["grant"] = call.grant_id
    if terms.contract.untrusted:
        authorization.taint(change, effect.name, effect.id)
    if terms.contract.kind != "helper":
        change.update(used_effects=execution.used_effects + (not effect.dispatches))
        if execution.pending == "step":
            change.update(pending="stepped")
    if call.in_journal:
        effect = effect_changes.plan(change, effect, call.stored_arguments)
        if gated:
            effect = effect_changes.allow(change, effect, decision.verdict, grounds)
        return effect_changes.succeed(change, effect, call.in_journal(change, call))
    if call.operation.takes_steers and attempt.history.has_steers:
        effect = effect_changes.plan(change, effect, call.stored_arguments)
        take_steers(change, effect.id)
    today: dict[str, Any] = {}
    if (effect.contract_id, effect.revision) != (terms.id, execution.revision):
        today = {
            "contract_id": terms.id,
            "operation": terms.contract.operation,
            "revision": execution.revision,
        }
    effect = effect_changes.dispatch(change, effect, call.stored_arguments, decision.verdict, grounds, **today)
    tx.will_flush = terms.contract.operation == "mutation"
    attempt.unsent = (effect.id, effect.dispatches)
    return effect


def _new_effect(call: Call, execution: Execution, effect_id: str) -> Effect:
    contract = call.terms.contract
    return Effect(
        execution.id,
        call.position,
        effect_id,
        contract.name,
        contract.kind,
        contract.operation,
        call.terms.id,
        call.fingerprint,
        execution.revision,
    )


def _obstacle(
    attempt: "Attempt", call: Call, change: Change, effect: Effect, decision: gate.Decision, grounds: dict[str, str]
) -> Effect | None:
    """Records whatever stands between the call and its dispatch. None if nothing does."""
    tx, contract = change.tx, call.terms.contract

    def planned() -> Effect:
        return effect_changes.plan(change, effect, call.stored_arguments)

    if attempt.holds_back(change.execution):
        return planned()
    if call.invalid:
        withdrawn = isinstance(call.invalid, Denied) and contract.provider.startswith(PROVIDER)
        rule = call.refusing_rule or ("plugin" if withdrawn else None)
        return effect_changes.refuse(
            change, planned(), call.invalid.code, call.invalid, {"rule": rule} if rule else None
        )
    if decision.verdict == "deny":
        words = [f"{contract.name} is refused by the rule {decision.rule!r}. It was not run.", *decision.messages]
        return effect_changes.refuse(change, planned(), "denied", Denied(" ".join(words)), grounds)
    if effect.state == "unknown":
        # Both the terms that it was sent under and today's must allow a repeat.
        terms = (contract, contract_of(tx, effect))
        if contract.operation != "mutation" or not all(verdicts.safe_to_repeat(each, effect, tx.now) for each in terms):
            return effect_changes.open_reconciliation(change, effect)
    twins = []
    if contract.operation == "mutation" and effect.state != "unknown":
        # A deploy that renames a step or adds a parameter must not make a repeat look new.
        former = attempt.code.former_fingerprints(call, change)
        twins = _twins(change, effect, [effect.fingerprint, call.fingerprint, *former])
    if (twins or decision.verdict != "allow") and (
        held := authorization.seek_consent(change, call, effect, decision, twins, grounds)
    ):
        return held
    if change.execution.budgeted and contract.kind != "helper" and budgets.stop_if_spent(change, effect):
        return planned()
    return call.operation.hold(change, call, effect) if call.operation.hold else None


def _twins(change: Change, effect: Effect, fingerprints: list[str]) -> list[Effect]:
    """Identical writes that make this one a likely duplicate, and that no person has been shown."""
    tx, execution = change.tx, change.execution
    where = {
        "fingerprints": listed(fingerprints),
        "effect": effect.id,
        "conversation": execution.conversation_id,
        "run": execution.run_id,
    }
    if not tx.exists("effects_may_have_twins", False, **where):
        return []
    twins = tx.all(Effect, "effects_holding_repeats", **where)
    if tx.value("run_has_branched", run=execution.run_id):
        line = [execution]
        while line[-1].parent_id:
            line.append(tx.get(Execution, line[-1].parent_id))
        twins += tx.all(Effect, "effects_of_other_lines", line=listed(each.id for each in line), **where)
    return twins


def _perform(attempt: "Attempt", call: Call, effect: Effect, pending: Pending) -> Steps:
    """Runs one dispatch and records how it ended. Returns the outcome, if that fixed one."""
    operation, contract = call.operation, call.terms.contract
    write, codec = contract.operation == "mutation", operation.result
    flight = Flight(
        attempt,
        pending,
        effect,
        call.bound(operation.fn),
        "loop" if operation.is_async else "caller",
        contract.timeout,
        codec if write else None,
    )
    flight.supply = supply_for(call, attempt)
    if operation.takes_steers:
        flight.steers = attempt.read(lambda reader: steers_of(reader, effect.execution_id, effect.id))
    attempt.unsent = None
    attempt.scheduler.fly(flight)
    cut_short = yield from flight.await_landing()
    landed, error = flight.landed, flight.error

    if landed and error is None:
        try:
            body, value = flight.stored(codec, flight.result)
        except Exception as problem:
            error = Unstorable(f"{operation.name}() returned, but its result cannot be stored: {problem}.")
            ending = verdicts.UNSTORABLE
        else:
            effect = attempt.commit(
                lambda change: effect_changes.succeed(
                    change, attempt.history.effects[call.position], body, None, flight.usage, contract
                )
            )
            attempt.scheduler.flights.discard(flight)
            attempt.history.forget(effect)
            return Outcome(effect.outcome_seq or 0, effect.updated_at, value)
    elif error and flight.withheld:
        ending = verdicts.WITHHELD
    elif cut_short or error is None:
        ending = cut_short or verdicts.TIMED_OUT
        error = TimeoutError(f"{operation.name}() did not finish within {contract.timeout:g} seconds.")
        if ending is verdicts.CANCELLED:
            error = InterruptedError(f"{operation.name}() was cancelled by its caller.")
    else:
        ending = verdicts.ending_of(error, operation.not_performed, operation.transient)

    failure = flight.failure(error)
    effect = attempt.commit(
        lambda change: effect_changes.record_ending(
            change,
            attempt.history.effects[call.position],
            ending,
            failure,
            ended_at=change.tx.now if landed else None,
            usage=flight.usage,
        )
    )
    attempt.scheduler.flights.discard(flight)
    if not landed:
        flight.forsake()
        if flight.where == "caller":
            attempt.restart()  # The program's thread is stuck inside the call.
    if not effect.outcome_seq:
        return None
    outcome = _recorded_outcome(attempt, call, effect)
    if outcome and outcome.error and flight.may_show(error):
        outcome.error.__cause__ = error
    return outcome


def _recorded_outcome(attempt: "Attempt", call: Call, effect: Effect) -> Outcome | None:
    history, name = attempt.history, call.operation.name
    turn, abandoned = history.turn_of(effect), history.abandoned(effect)
    error: Exception
    if abandoned:
        error = UnknownOutcome(f"It is unknown whether {name} happened, and a person gave up on finding out.")
    else:
        body = history.take_body(effect) or attempt.read(lambda db: db.content(effect.execution_id, effect.report_seq))
        if effect.state == "succeeded":
            try:
                value = call.operation.result.decode(attempt.code.convert(call, effect, body))
            except Unstorable as problem:
                attempt.halt(
                    Incompatible(
                        "mismatch",
                        f"The recorded result of {name} (effect {effect.id}) does not fit its return type: {problem}."
                        + f" `interlock resolve {effect.id} --applied --result JSON` replaces it."
                        * bool(effect.reason),
                    )
                )
                return None
            history.forget(effect)
            return Outcome(turn, effect.updated_at, value)
        error = rebuild(decode_failure(body), call.operation.not_performed)
    return attempt.failed(turn, effect.updated_at, error)


def _reconcile(attempt: "Attempt", call: Call) -> None:
    if call.reconciling is None:
        call.reconciling = Pending(None)
        attempt.scheduler.begin(call.reconciling, functools.partial(reconcile_steps, attempt, call))
    attempt.scheduler.wake(call.reconciling)


def _unheard(attempt: "Attempt", call: Call) -> Steps:
    """A write goes on when its task is cancelled. The program never hears how it ended, so a repeat is held."""
    while not attempt.live:
        yield None

    def mark(change: Change) -> None:
        effect = change.tx.lookup(Effect, change.execution.id, call.position)
        if effect and effect.dispatches and not effect.unheard:
            change.emit("effect_unheard", effect.id)
            change.put_effect(effect, unheard=True)

    attempt.commit(mark)
    return None
