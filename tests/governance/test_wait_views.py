"""What a client learns about a wait without reading English: what it may do, why, and how the wait ended."""

import threading
from typing import Annotated

import pytest
from pydantic import AfterValidator
from support import shop as service
from support.executions import PATIENCE, only_wait
from support.waiting import until

from interlock import Applied, Runtime, UnknownOutcome, ask, capability, step, workflow

pytestmark = pytest.mark.store("sqlite", "postgres")


def holder(runtime, name, *allow):
    runtime.principals.create(name, allow=allow, all_conversations=True)
    return runtime.acting_as(runtime.principals.create_token(name).token)


def not_thirteen(cents):
    if cents == 13:
        raise ValueError("unlucky")
    return cents


@pytest.fixture
def refunds():
    @capability(risk="high")
    def refund(cents: Annotated[int, AfterValidator(not_thirteen)]) -> int:
        """Gives money
        back.

        Not for approvers.
        """
        return cents

    return workflow(lambda: refund(500), name="refunds")


def test_an_edited_approval_keeps_what_was_asked_beside_what_was_said(runtime, refunds):
    handle = runtime.start(refunds)
    first = only_wait(handle, "approval")
    assert (first.actions, first.settlement, first.description) == (["approve", "reject"], None, "Gives money back.")
    assert (first.started_by, first.origin_ids) == (runtime.caller.principal, [handle.id])
    runtime.approve(first.id, arguments={"cents": 13})
    second = only_wait(handle, "approval")
    assert "unlucky" in second.remarks[0]
    said = {"comment": "Less.", "scope": "execution", "when": "args.cents < 99", "command_id": "mine"}
    runtime.approve(second.id, arguments={"cents": 50}, expires_in=60, **said)
    assert handle.result(PATIENCE) == 50

    refused, edited = runtime.wait_view(first.id), runtime.wait_view(second.id)
    assert (refused.settlement.outcome, refused.arguments) == ("edit_refused", {"cents": 500})
    assert (edited.arguments, edited.actions, edited.commands) == ({"cents": 500}, [], [])
    ended = edited.settlement
    assert (ended.outcome, ended.changes, ended.by) == ("edited", {"cents": 50}, runtime.caller.principal)
    assert {name: getattr(ended, name) for name in said} == said
    assert (ended.expires_at, ended.effect_state) == (ended.at + 60, "succeeded")

    for reader in (holder(runtime, "reader", "read"), holder(runtime, "approver", "approve")):
        seen = reader.wait_view(second.id)
        assert (seen.withheld, seen.settlement.outcome, seen.settlement.command_id) == (True, "edited", "mine")
        assert not any(content in repr(seen) for content in ("cents", "Less.", "unlucky", "money"))


def test_a_wait_that_a_grant_or_a_cancel_closed_names_no_approver(runtime, refunds):
    options = runtime.options(conversation="shared")
    given, covered, cancelled = (options.start(refunds), options.start(refunds), runtime.start(refunds))
    waits = [only_wait(handle, "approval") for handle in (given, covered, cancelled)]
    runtime.approve(waits[0].id, scope="conversation")
    cancelled.cancel()
    [grant] = runtime.grants.all()
    ended = [runtime.wait_view(wait.id).settlement for wait in waits]
    assert [(each.outcome, each.grant_id, each.by is None) for each in ended] == [
        ("approved", None, False),
        ("closed", grant.id, True),
        ("closed", None, True),
    ]


def test_a_question_is_answered_or_skipped_and_a_call_is_rejected(runtime, refunds):
    asking = workflow(lambda: ask("Whom?"), name="asking")
    answered, skipped = (only_wait(runtime.start(asking), "question") for _ in range(2))
    rejected = only_wait(runtime.start(refunds), "approval")
    runtime.answer(answered.id, "me")
    runtime.reject(skipped.id)
    runtime.reject(rejected.id, "No.")
    ended = [runtime.wait_view(wait.id).settlement for wait in (answered, skipped, rejected)]
    assert [(each.outcome, each.answer, each.comment) for each in ended] == [
        ("answered", "me", None),
        ("skipped", None, None),
        ("rejected", None, "No."),
    ]


def test_a_wait_past_its_deadline_has_expired_before_any_worker_says_so(runtime):
    handle = runtime.start(workflow(lambda: ask("Whom?", timeout=3600), name="asking"))
    wait = only_wait(handle, "question")
    with Runtime(worker=False) as later:
        later._parts.journal._now = lambda: wait.due_at + 1
        seen = later.wait_view(wait.id)
        assert (seen.state, seen.settlement.outcome, seen.actions) == ("open", "expired", [])
        assert later.inbox_counts().mine == {}


def test_actions_and_counts_are_those_of_the_caller(tmp_path, refunds):
    (tmp_path / "policy.toml").write_text('[[rule]]\nname="two"\ndecision="ask"\nwhen="true"\nself_approval=false')
    with Runtime(policy="policy.toml") as runtime:
        starter = holder(runtime, "starter", "control", "approve")
        only_wait(starter.start(refunds), "approval")
        only_wait(starter.start(workflow(lambda: ask("Whom?"), name="asking")), "question")
        runtime.principals.create("outsider", allow=["approve"])
        outsider = runtime.acting_as(runtime.principals.create_token("outsider").token)
        both, approval, question = {"approval": 1, "question": 1}, {"approval": 1}, {"question": 1}
        for person, actions, mine, others in [
            (runtime, [["approve", "reject"], ["answer", "reject"]], both, {}),
            (starter, [["reject"], ["answer", "reject"]], question, approval),
            (holder(runtime, "user", "control", "content"), [[], ["answer", "reject"]], question, approval),
            (holder(runtime, "reader", "read"), [[], []], {}, both),
            (outsider, [], {}, {}),
        ]:
            counts = person.inbox_counts()
            assert ([wait.actions for wait in person.inbox()], counts.mine, counts.others) == (actions, mine, others)
        assert (runtime.inbox()[0].rules, runtime.inbox()[0].started_by) == (["two"], "starter")


def test_an_unknown_write_tells_what_is_known_and_each_verdict_stays_on_its_own_wait(runtime, shop):
    pay = step(lambda: service.pay(shop.url, "rent"), name="pay", settle=3600)

    @workflow
    def paying():
        try:
            pay()
        except UnknownOutcome:
            pay()

    shop.drop_next_reply()
    handle = runtime.start(paying)
    first = only_wait(handle, "reconciliation")
    doubt = first.doubt
    assert (first.actions, doubt.finding) == (["applied", "not_applied", "abandon"], "no_reconciler")
    assert (doubt.dispatches, doubt.in_flight, doubt.returned_late) == (1, True, False)
    assert doubt.quiet_at >= doubt.dispatched_at + 3600 and "RemoteDisconnected" in first.error
    shop.drop_next_reply()
    runtime.resolve(first.effect_id, "not_applied", evidence="Not in the ledger.")
    second = only_wait(handle, "reconciliation")
    runtime.resolve(second.effect_id, "abandon")
    again = only_wait(handle, "approval")
    assert [(each.effect_id, each.state) for each in again.duplicates] == [(first.effect_id, "unknown")]
    ended = [runtime.wait_view(wait.id).settlement for wait in (first, second)]
    assert [(each.outcome, each.comment) for each in ended] == [
        ("not_applied", "Not in the ledger."),
        ("abandoned", None),
    ]


def test_a_reconcilers_finding_and_its_verdict_are_told_apart_from_a_persons(runtime, shop):
    pay, findings = step(lambda: service.pay(shop.url, "rent"), name="pay"), [None, Applied("found", "Line 7.")]
    pay.reconciler(lambda: findings.pop(0))
    shop.drop_next_reply()
    handle = runtime.start(workflow(lambda: pay(), name="paying"))
    wait = only_wait(handle, "reconciliation")
    assert ("check" in wait.actions, wait.doubt.finding) == (True, "cannot_tell")
    assert wait.doubt.checked_at >= wait.opened_at
    runtime.resolve(wait.effect_id, "check")
    handle.result(PATIENCE)
    ended = runtime.wait_view(wait.id).settlement
    assert (ended.outcome, ended.by, ended.command_id) == ("applied", "reconciler", None)
    assert (ended.answer, ended.comment) == ("found", "Line 7.")


def test_a_late_result_is_known_even_if_it_is_null(runtime):
    release = threading.Event()
    slow = step(lambda: release.wait(PATIENCE) and None, name="slow", timeout=0.05)
    wait = only_wait(runtime.start(workflow(lambda: slow(), name="slowly")), "reconciliation")
    assert (wait.doubt.in_flight, wait.doubt.quiet_at, wait.doubt.returned_late) == (True, None, False)
    release.set()
    until(lambda: runtime.wait_view(wait.id).doubt.returned_late)


def test_a_spent_budget_has_its_figures_and_then_its_new_limits(runtime):
    look = step(lambda: None, name="look", operation="query")
    handle = runtime.options(budget={"effects": 1}).start(workflow(lambda: [look(), look()], name="looking"))
    wait = only_wait(handle, "budget")
    assert (wait.actions, wait.budget.limits, wait.budget.spent) == (["budget", "cancel"], {"effects": 1}, ["effects"])
    handle.set_budget({"effects": 5})
    ended = runtime.wait_view(wait.id).settlement
    assert (ended.outcome, ended.answer) == ("raised", {"effects": 5})
