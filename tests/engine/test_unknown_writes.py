"""Settling a write whose outcome is unknown, and holding its repeats."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import shop as client
from support.executions import Latch, events, failure_of, only_wait, reaches, refusal, states
from support.waiting import until

from interlock import Applied, NotApplied, UnknownOutcome, UsageError, current, parallel, step, workflow


def payer(shop, **options):
    @step(**options)
    def pay(name: str) -> str:
        return client.pay(shop.url, name, current().idempotency_key)

    @workflow
    def payout(name: str = "a") -> str:
        return pay(name)

    return pay, payout


def looks_in(shop, checks=None):
    def find(name):
        receipt = client.find(shop.url, current().idempotency_key)
        (checks if checks is not None else []).append((time.time(), name, current().dispatched_at))
        return Applied(receipt, evidence="in the ledger") if receipt else NotApplied()

    return find


def lose_next_request(shop):
    def lose(payment):
        shop.before_write = lambda payment: None
        raise ConnectionError

    shop.before_write = lose


def test_a_reconciler_finds_the_write_and_the_workflow_goes_on(runtime, shop):
    pay, payout = payer(shop)
    checks = []
    pay.reconciler(looks_in(shop, checks))
    shop.drop_next_reply()
    started = time.time()
    handle = runtime.start(payout)
    assert handle.wait(60).result == "receipt-1"
    assert shop.names == ["a"]
    [(checked_at, name, dispatched_at)] = checks
    assert name == "a"
    assert started <= dispatched_at.timestamp() <= checked_at
    assert events(handle, "effect_resolved")[0].data["principal"] == "reconciler"


def test_an_async_reconciler_serves_too(runtime, shop):
    pay, payout = payer(shop)

    @pay.reconciler
    async def find(name):
        return await asyncio.to_thread(looks_in(shop), name)

    shop.drop_next_reply()
    assert runtime.start(payout).result(60) == "receipt-1"


def test_not_applied_counts_only_after_the_settle_time(runtime, shop):
    pay, payout = payer(shop, settle=0.3)
    checks = []
    pay.reconciler(looks_in(shop, checks))
    lose_next_request(shop)
    handle = runtime.start(payout)
    assert handle.wait(60).result == "receipt-1"
    assert shop.names == ["a"]
    assert checks[-1][0] >= events(handle, "effect_unknown")[0].at + 0.3


def test_a_write_that_lands_within_the_settle_time_is_not_repeated(runtime, shop):
    keys = []

    @step(settle=3600)
    def pay(name: str) -> str:
        keys.append(current().idempotency_key)
        raise ConnectionError

    pay.reconciler(looks_in(shop))
    handle = runtime.start(workflow(lambda: pay("a"), name="payout"))
    [wait] = reaches(handle, "waiting").waits
    assert wait.automatic
    assert "could still arrive" in " ".join(wait.notes)
    client.pay(shop.url, "a", keys[0])
    runtime.resolve(wait.effect_id, "check")
    assert handle.result(60) == "receipt-1"
    assert len(keys) == 1


def test_a_timed_out_thread_may_still_write_so_not_applied_does_not_count(runtime, shop):
    pay, payout = payer(shop, timeout=0.5, settle=0)
    pay.reconciler(looks_in(shop))
    shop.before_write = slow = Latch()
    handle = runtime.start(payout)
    assert "may still be running" in " ".join(only_wait(handle, "reconciliation").notes)
    slow.open()
    assert handle.result(60) == "receipt-1"
    assert shop.names == ["a"]


@pytest.mark.parametrize("pool", [None, ThreadPoolExecutor(2)], ids=["the loop's executor", "its own"])
def test_a_cancelled_async_step_still_counts_as_running_while_its_thread_does(runtime, shop, pool):
    @step(timeout=0.5, settle=0)
    async def pay(name: str) -> str:
        key = current().idempotency_key
        return await asyncio.get_running_loop().run_in_executor(pool, client.pay, shop.url, name, key)

    @workflow
    async def payout():
        return await pay("a")

    pay.reconciler(looks_in(shop))
    shop.before_write = slow = Latch()
    handle = runtime.start(payout)
    assert "may still be running" in " ".join(only_wait(handle, "reconciliation").notes)
    slow.open()
    assert handle.result(60) == "receipt-1"
    assert len(slow.arrivals) == 1


def test_a_late_result_is_offered_as_the_answer_and_changes_nothing(runtime, shop):
    _, payout = payer(shop, timeout=0.05)
    shop.before_write = slow = Latch()
    handle = runtime.start(payout)
    wait = only_wait(handle, "reconciliation")
    assert "may still be in flight" in wait.notes[-1]
    slow.open()
    until(lambda: runtime.inbox()[0].late_result == "receipt-1")
    assert states(handle) == [("pay", "unknown")]
    runtime.resolve(wait.effect_id, "applied")
    assert handle.result(60) == "receipt-1"


def test_a_late_result_outweighs_a_reconciler_that_finds_nothing(runtime, shop):
    pay, payout = payer(shop, timeout=0.5, settle=0)
    pay.reconciler(lambda name: NotApplied())
    shop.before_write = slow = Latch()
    handle = runtime.start(payout)
    only_wait(handle, "reconciliation")
    slow.open()
    until(lambda: "although the call did return" in " ".join(runtime.inbox()[0].notes))
    assert shop.names == ["a"]


def test_a_write_that_always_ends_unknown_is_not_sent_for_ever(runtime):
    calls = []

    @step(settle=0)
    def pay():
        calls.append(1)
        raise KeyError("id")

    pay.reconciler(lambda: NotApplied())
    wait = only_wait(runtime.start(workflow(lambda: pay(), name="payout")), "reconciliation")
    assert "too often" in " ".join(wait.notes)
    assert len(calls) == 5


def broken(name):
    raise ValueError("the ledger is closed")


@pytest.mark.parametrize(
    ("reconciler", "note"),
    [
        (lambda name: None, "cannot tell"),
        (broken, "the ledger is closed"),
        (lambda name: False, "It returned a bool"),
        (lambda name: Applied({"not": "text"}), "does not fit the return type"),
        (lambda name: Applied(), "does not fit the return type"),
    ],
)
def test_a_reconciler_that_settles_nothing_leaves_it_to_a_person(runtime, shop, reconciler, note):
    pay, payout = payer(shop, settle=0)
    pay.reconciler(reconciler)
    shop.drop_next_reply()
    assert note in " ".join(only_wait(runtime.start(payout), "reconciliation").notes)
    assert shop.names == ["a"]


def test_a_reconciler_with_other_parameters_is_refused(shop):
    pay, _ = payer(shop)
    with pytest.raises(UsageError, match="same arguments"):
        pay.reconciler(lambda: None)


def test_a_person_says_applied_and_must_give_a_fitting_result(runtime, shop):
    shop.drop_next_reply()
    handle = runtime.start(payer(shop)[1])
    effect_id = only_wait(handle, "reconciliation").effect_id
    assert "needs its result" in str(refusal(runtime.resolve, effect_id, "applied"))
    assert refusal(runtime.resolve, effect_id, "applied", result=7).code == "invalid_result"
    first = runtime.resolve(effect_id, "applied", result="receipt-1", evidence="seen in the ledger")
    assert handle.result(60) == "receipt-1"
    assert runtime.resolve(effect_id, "applied", result="receipt-1", evidence="seen in the ledger") == first
    assert refusal(runtime.resolve, effect_id, "not_applied").code == "already_settled"
    [settled] = handle.snapshot().receipts
    assert (settled.principal, settled.payload["evidence"]) == (runtime.caller.principal, "seen in the ledger")
    assert shop.names == ["a"]


def test_applied_needs_no_result_where_none_is_allowed(runtime):
    @step
    def notify() -> None:
        raise ConnectionError

    handle = runtime.start(workflow(lambda: notify(), name="notice"))
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "applied")
    assert handle.result(60) is None


def test_a_person_says_not_applied_is_warned_and_it_is_sent_again(runtime, shop):
    lose_next_request(shop)
    handle = runtime.start(payer(shop)[1])
    receipt = runtime.resolve(only_wait(handle, "reconciliation").effect_id, "not_applied")
    assert "may still be in flight" in receipt.warning
    assert handle.result(60) == "receipt-1"
    assert shop.names == ["a"]


def test_an_abandoned_write_stays_unknown_and_its_caller_is_told(runtime, shop):
    shop.drop_next_reply()
    handle = runtime.start(payer(shop)[1])
    effect_id = only_wait(handle, "reconciliation").effect_id
    runtime.resolve(effect_id, "abandon")
    assert isinstance(failure_of(handle), UnknownOutcome)
    assert states(handle) == [("pay", "unknown")]
    runtime.resolve(effect_id, "applied", result="receipt-1")
    assert (handle.snapshot().status, states(handle)) == ("failed", [("pay", "succeeded")])


def test_only_an_unknown_write_can_be_resolved(runtime, shop):
    handle = runtime.start(payer(shop)[1])
    [effect] = handle.wait(60).effects
    assert refusal(runtime.resolve, effect.id, "not_applied").code == "not_unknown"


def test_an_unknown_write_stops_only_its_own_branch(runtime, shop):
    pay, _ = payer(shop)

    @step
    def lose() -> str:
        raise ConnectionError

    @workflow
    def both():
        return parallel({"doubtful": lose, "sound": lambda: [pay("a"), pay("b")]})

    handle = runtime.start(both)
    wait = only_wait(handle, "reconciliation")
    assert shop.names == ["a", "b"]
    runtime.resolve(wait.effect_id, "applied", result="found")
    assert handle.result(60) == {"doubtful": "found", "sound": ["receipt-1", "receipt-2"]}
    assert shop.names == ["a", "b"]


def test_a_repeat_of_an_abandoned_write_waits_for_a_person(runtime, shop):
    pay, _ = payer(shop)

    @workflow
    def stubborn():
        try:
            return pay("a")
        except UnknownOutcome:
            return [pay("b"), pay(name="a")]

    shop.drop_next_reply()
    handle = runtime.start(stubborn)
    first = only_wait(handle, "reconciliation").effect_id
    runtime.resolve(first, "abandon")
    held = only_wait(handle, "approval")
    assert (held.reason, shop.names) == ("likely_duplicate", ["a", "b"])
    assert first in held.notes[0]
    runtime.approve(held.id)
    assert handle.result(60) == ["receipt-2", "receipt-3"]


def test_a_repeat_is_held_across_the_conversation_and_settling_the_first_does_not_release_it(runtime, shop):
    _, payout = payer(shop)
    shop.drop_next_reply()
    first = runtime.options(conversation="c").start(payout)
    doubt = only_wait(first, "reconciliation")
    second = runtime.options(conversation="c").start(payout)
    held = only_wait(second, "approval")
    runtime.resolve(doubt.effect_id, "applied", result="receipt-1")
    first.result(60)
    runtime.until_idle(60)
    assert [wait.id for wait in runtime.inbox()] == [held.id]
    runtime.reject(held.id)
    failure_of(second)
    assert shop.names == ["a"]


def test_another_conversation_is_not_held(runtime, shop):
    _, payout = payer(shop)
    shop.drop_next_reply()
    only_wait(runtime.start(payout), "reconciliation")
    assert runtime.start(payout).result(60) == "receipt-2"


def test_a_write_that_outlived_its_workflows_timeout_holds_a_repeat(runtime, shop):
    @step
    async def pay(name: str) -> str:
        return await asyncio.to_thread(client.pay, shop.url, name)

    @workflow
    async def impatient():
        try:
            return await asyncio.wait_for(pay("a"), 0.2)
        except TimeoutError:
            return await pay("a")

    shop.before_write = slow = Latch()
    handle = runtime.start(impatient)
    [held] = until(runtime.inbox)
    slow.open()
    assert (held.reason, only_wait(handle, "approval").id) == ("likely_duplicate", held.id)
    assert shop.names == ["a"]


def test_a_cancelled_executions_write_is_reconciled_and_resumes_nothing(runtime, shop):
    pay, _ = payer(shop)
    answers = [None]
    pay.reconciler(lambda name: answers[-1])

    @workflow
    def two():
        return [pay("a"), pay("b")]

    shop.drop_next_reply()
    handle = runtime.start(two)
    wait = only_wait(handle, "reconciliation")
    handle.cancel()
    assert [each.id for each in runtime.inbox()] == [wait.id]
    answers.append(Applied("receipt-1"))
    runtime.resolve(wait.effect_id, "check")
    until(lambda: not runtime.inbox())
    runtime.until_idle(60)
    assert (handle.snapshot().status, states(handle), shop.names) == ("cancelled", [("pay", "succeeded")], ["a"])


def test_not_applied_sends_nothing_again_for_an_execution_that_has_ended(runtime, shop):
    lose_next_request(shop)
    handle = runtime.start(payer(shop)[1])
    wait = only_wait(handle, "reconciliation")
    handle.cancel()
    runtime.resolve(wait.effect_id, "not_applied")
    runtime.until_idle(60)
    assert (handle.snapshot().status, states(handle), shop.names) == ("cancelled", [("pay", "failed")], [])


def test_a_reconciler_can_make_no_effect(runtime, shop):
    pay, payout = payer(shop)
    pay.reconciler(lambda name: Applied(pay(name)))
    shop.drop_next_reply()
    assert "pay.fn(" in " ".join(only_wait(runtime.start(payout), "reconciliation").notes)
    assert shop.names == ["a"]
