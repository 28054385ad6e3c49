"""A person changes a call's arguments, or comments on it, while approving."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel
from support import shop as shop_client
from support.executions import PATIENCE, only_wait, refusal
from support.models import Scripted, call, results

from interlock import Agent, Applied, NotApplied, Runtime, Secret, UsageError, ask, capability, current, workflow
from interlock.testing import crash_at_every_point

both_stores = pytest.mark.store("sqlite", "postgres")


@both_stores
def test_the_shop_gets_the_edit_the_model_is_told_and_the_old_amount_asks_again(runtime, refund, shop):
    model = Scripted(call("refund", cents=500), call("refund", cents=500), "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund it.")
    first = only_wait(handle, "approval")
    receipt = runtime.approve(first.id, arguments={"cents": 50}, comment="Only the postage.")
    second = only_wait(handle, "approval")
    assert (shop.names, second.arguments["cents"]) == ([50], 500)
    assert results(model.requests[-1]) == [
        'A person changed the arguments of this call to {"cents":50,"order_id":"A1"}.\n'
        f"{runtime.caller.principal} approved it, and says: Only the postage.\nreceipt-1"
    ]
    effect = runtime.effect_view(first.effect_id)
    assert (effect.arguments["cents"], effect.asked_arguments["cents"]) == (50, 500)
    assert runtime.approve(first.id, arguments={"cents": 50}, comment="Only the postage.") == receipt
    assert refusal(runtime.approve, first.id).code == "already_settled"


@pytest.mark.parametrize(
    ("edit", "told"),
    [({"cents": "fifty"}, "not of type 'integer'"), ({"cnts": 5}, "Did you mean 'cents'?"), ({"cents": True}, "cents")],
)
def test_an_edit_that_does_not_fit_changes_nothing(runtime, refund, edit, told):
    wait = only_wait(runtime.start(workflow(lambda: refund(500), name="job")), "approval")
    refused = refusal(runtime.approve, wait.id, arguments=edit)
    assert (refused.code, runtime.inbox()) == ("invalid_edit", [wait])
    assert told in str(refused)


def test_an_edit_that_a_validator_refuses_sends_nothing_whatever_the_policy_now_says(policy, runtime, shop):
    def even(cents):
        if cents % 2:
            raise ValueError("it must be even")
        return cents

    @capability
    def refund(cents: Annotated[int, AfterValidator(even)]) -> str:
        return shop_client.pay(shop.url, cents)

    handle = runtime.start(workflow(lambda: refund(500), name="job"))
    wait = only_wait(handle, "approval")
    policy(("anything", "allow", "true"))
    edit = runtime.approve(wait.id, arguments={"cents": 51})
    again = only_wait(handle, "approval")
    assert runtime.receipt(edit.command_id).code == "invalid_edit"
    assert (shop.names, again.arguments) == ([], {"cents": 500})
    assert "it must be even" in again.notes[-1]
    runtime.approve(again.id, arguments={"cents": 52})
    handle.result(PATIENCE)
    assert shop.names == [52]


class Address(BaseModel):
    city: str
    floor: int = 0


def test_an_edit_is_decoded_by_its_type_and_no_secret_can_be_edited(runtime, monkeypatch):
    monkeypatch.setenv("POST_KEY", "a key for the post")

    @capability(secret="key")
    def ship(to: Address, key: str) -> list:
        return [to.city, to.floor, len(key)]

    handle = runtime.start(workflow(lambda: ship(Address(city="Oslo"), Secret("post_key")), name="job"))
    wait = only_wait(handle, "approval")
    for edit in ({"key": {"secret": "bank_key"}}, {"to": {"floor": 1}}):
        assert refusal(runtime.approve, wait.id, arguments=edit).code == "invalid_edit"
    runtime.approve(wait.id, arguments={"to": {"city": "Lima"}})
    assert handle.result(PATIENCE) == ["Lima", 0, 18]


@both_stores
def test_a_replay_and_a_fork_take_the_edited_calls_result(refund, shop):
    job = workflow(lambda: [refund(500), ask("Done?")][0], name="job")
    with Runtime() as first:
        handle = first.start(job)
        first.approve(only_wait(handle, "approval").id, arguments={"cents": 50})
        only_wait(handle, "question")
    with Runtime() as second:
        origin = second.handle(handle.id)
        for each in (second.handle(origin.fork().execution_id), origin):
            second.answer(only_wait(each, "question").id, "yes")
            assert each.result(PATIENCE) == "receipt-1"
    assert shop.names == [50]


def test_the_reconciler_gets_the_arguments_and_the_key_that_were_sent(refund, shop):
    job = workflow(lambda: refund(500), name="job")
    with Runtime() as first:
        handle = first.start(job)
        shop.drop_next_reply()
        first.approve(only_wait(handle, "approval").id, arguments={"cents": 50})
        doubt = only_wait(handle, "reconciliation")
        assert doubt.arguments["cents"] == 50

    @refund.reconciler
    def find(cents, order_id):
        return Applied(f"{cents} as {shop_client.find(shop.url, current().idempotency_key)}")

    with Runtime() as second:
        second.resolve(doubt.effect_id, "check")
        assert second.handle(handle.id).result(PATIENCE) == "50 as receipt-1"


def test_the_hold_on_duplicates_goes_by_the_arguments_that_were_sent(policy, runtime, refund, shop):
    def start(cents):
        return runtime.options(conversation="c").start(job, cents)

    job = workflow(lambda cents: refund(cents), name="job")
    first = start(500)
    shop.drop_next_reply()
    runtime.approve(only_wait(first, "approval").id, arguments={"cents": 50})
    only_wait(first, "reconciliation")
    edited = start(70)
    runtime.approve(only_wait(edited, "approval").id, arguments={"cents": 50})
    policy(("anything", "allow", "true"))
    assert [only_wait(each, "approval").reason for each in (edited, start(50))] == ["likely_duplicate"] * 2
    assert shop.names == [50]


def test_an_edit_that_turns_a_query_into_a_write_is_not_retried_as_a_query(runtime, shop):
    @capability(operation=lambda action: "query" if action == "list" else "mutation", risk="high")
    def files(action: str) -> str:
        return shop_client.pay(shop.url, action)

    handle = runtime.start(workflow(lambda: files("list"), name="job"))
    shop.drop_next_reply()
    runtime.approve(only_wait(handle, "approval").id, arguments={"action": "delete"})
    assert (only_wait(handle, "reconciliation").arguments, shop.names) == ({"action": "delete"}, ["delete"])


def test_a_crash_at_any_point_sends_the_edit_once_and_never_the_original():
    def scenario(runtime):
        sent = []

        @capability
        def refund(cents: int) -> None:
            sent.append(cents)

        @refund.reconciler
        def find(cents):
            return Applied() if cents in sent else NotApplied()

        handle = runtime.start(workflow(lambda: [refund(500), refund(7)], name="job"))
        runtime.finish(handle, lambda wait: runtime.approve(wait.id, arguments={"cents": 50}, scope="execution"))
        assert sent == [50, 7]

    assert len(crash_at_every_point(scenario, recovery=False)) > 10


def test_a_child_starts_with_the_edited_input(runtime):
    @workflow
    def payroll(month: str) -> str:
        return month

    model = Scripted(call("payroll", month="May"), "Done.")
    handle = runtime.start(Agent("clerk", model=model, capabilities=[payroll]), "Pay.")
    runtime.approve(only_wait(handle, "approval").id, arguments={"month": "June"})
    handle.result(PATIENCE)
    assert results(model.requests[-1]) == ['A person changed the arguments of this call to {"month":"June"}.\nJune']


def test_a_takeover_cannot_be_edited_or_remembered(runtime, refunding):
    refund = refunding(requires_human=True)
    wait = only_wait(runtime.start(workflow(lambda: refund(1), name="job")), "takeover")
    for options in ({"arguments": {"cents": 2}}, {"scope": "execution"}):
        with pytest.raises(UsageError, match="A takeover has no"):
            runtime.approve(wait.id, **options)
