"""Fork and retry: a new execution of the same run, which cannot pay twice unasked."""

import asyncio
import contextlib

import pytest
from support import shop as client
from support.executions import failure_of, only_wait, refusal

from interlock import NotPerformed, UnknownOutcome, ask, capability, current, spawn, steers, step, workflow


@pytest.fixture
def pay(shop):
    @step
    def pay(name: str) -> str:
        return client.pay(shop.url, name, current().idempotency_key)

    return pay


def test_a_fork_keeps_what_came_before_and_leaves_the_original_whole(runtime, shop, pay):
    original = runtime.start(workflow(lambda: [pay(name) for name in "abc"], name="three"))
    before = original.wait(60)
    second = before.effects[1].id
    assert [write.arguments["name"] for write in original.writes_at_risk(before=second)] == ["b", "c"]
    refused = refusal(original.fork, before=second, acknowledge=[second])
    assert (refused.code, len(refused.writes), len(runtime.executions())) == ("writes_at_risk", 2, 1)

    fork = runtime.handle(original.fork(before=second, acknowledge=True).execution_id)
    assert fork.result(60) == ["receipt-1", "receipt-4", "receipt-5"]
    assert (fork.snapshot().run_id, fork.snapshot().origin_id) == (before.run_id, original.id)
    assert (original.snapshot().effects, original.snapshot().result) == (before.effects, before.result)
    assert len({payment["key"] for payment in shop.ledger}) == 5


def test_a_fork_of_a_fork_can_go_back_among_inherited_effects(runtime, shop, pay):
    original = runtime.start(workflow(lambda: [pay(name) for name in "abc"], name="three"))
    effects = original.wait(60).effects
    fork = runtime.handle(original.fork(before=effects[2].id, acknowledge=True).execution_id)
    fork.result(60)
    again = runtime.handle(fork.fork(before=effects[1].id, acknowledge=True).execution_id)
    held = only_wait(again, "approval")
    assert (held.reason, held.arguments) == ("likely_duplicate", {"name": "c"})
    runtime.approve(held.id)
    assert again.result(60) == ["receipt-1", "receipt-5", "receipt-6"]


def test_a_forks_loop_tells_the_times_that_its_origin_saw_unless_it_starts_afresh(runtime):
    @step
    async def note(time: float) -> float:
        return time

    @workflow
    async def timed() -> list[float]:
        return [await note(asyncio.get_running_loop().time()) for _ in range(2)]

    handle = original = runtime.start(timed)
    times = original.result(60)
    for _ in range(2):
        handle = runtime.handle(handle.fork().execution_id)
        assert handle.result(60) == times
    afresh = runtime.handle(original.fork(checkpoint=1, acknowledge=True).execution_id)
    assert afresh.result(60)[0] > times[1]


def test_an_unknown_write_must_be_settled_before_a_fork(runtime, shop, pay):
    shop.drop_next_reply()
    original = runtime.start(workflow(lambda: pay("a"), name="one"))
    effect_id = only_wait(original, "reconciliation").effect_id
    assert "fork" not in original.snapshot().commands
    assert refusal(original.fork, before=effect_id, acknowledge=True).code == "unsettled_write"


def test_a_fork_asks_again_and_the_two_cannot_both_pay(runtime, shop):
    @capability
    def refund() -> str:
        return client.pay(shop.url, "refund")

    original = runtime.start(workflow(lambda: refund(), name="support"))
    first = only_wait(original, "approval")
    fork = runtime.handle(original.fork().execution_id)
    second = only_wait(fork, "approval")
    runtime.approve(first.id)
    original.result(60)
    runtime.approve(second.id)
    assert only_wait(fork, "approval").reason == "likely_duplicate"
    assert shop.names == ["refund"]


def test_the_original_is_held_when_its_fork_paid_first(runtime, shop, pay):
    original = runtime.start(workflow(lambda: [ask("Pay?"), pay("a")], name="payout"))
    first = only_wait(original, "question")
    fork = runtime.handle(original.fork().execution_id)
    runtime.answer(only_wait(fork, "question").id, "")
    fork.result(60)
    runtime.answer(first.id, "")
    assert only_wait(original, "approval").reason == "likely_duplicate"
    assert shop.names == ["a"]


def test_a_childs_writes_are_at_risk_too(runtime, shop, pay):
    child = workflow(lambda: pay("a"), name="child")
    parent = runtime.start(workflow(lambda: spawn(child).result(), name="parent"))
    [birth] = parent.wait(60).effects
    assert [write.name for write in refusal(parent.fork, before=birth.id).writes] == ["pay"]
    assert runtime.handle(parent.fork().execution_id).result(60) == "receipt-1"
    assert shop.names == ["a"]


def test_another_executions_effect_is_no_checkpoint(runtime, pay):
    one = workflow(lambda: pay("a"), name="one")
    first, second = runtime.start(one), runtime.start(one)
    assert refusal(first.fork, before=second.wait(60).effects[0].id).code == "bad_checkpoint"


def test_a_retry_starts_at_the_failure_with_the_same_key(runtime, shop, pay):
    keys = []

    @step
    def notify():
        keys.append(current().idempotency_key)
        if len(keys) < 3:
            raise NotPerformed("the mail server is down")

    handle = runtime.start(workflow(lambda: [pay("a"), ask("Notify?"), notify()], name="payout"))
    runtime.answer(only_wait(handle, "question").id, "yes")
    for _ in range(2):
        failure_of(handle)
        handle = runtime.handle(handle.retry().execution_id)
    assert handle.result(60) == ["receipt-1", "yes", None]
    assert (shop.names, keys) == (["a"], [keys[0]] * 3)


def test_a_retry_lists_the_writes_that_followed_the_failure(runtime, pay):
    @step
    def ship():
        raise NotPerformed

    @workflow
    def order():
        try:
            ship()
        finally:
            pay("apology")

    handle = runtime.start(order)
    failure_of(handle)
    assert [write.name for write in refusal(handle.retry).writes] == ["pay"]


def test_a_cancelled_execution_is_retried_from_where_it_stopped(runtime, shop, pay):
    handle = runtime.start(workflow(lambda: [pay("a"), ask("More?"), pay("b")], name="payout"))
    only_wait(handle, "question")
    handle.cancel()
    receipt = handle.retry(command_id="once")
    assert handle.retry(command_id="once") == receipt
    retry = runtime.handle(receipt.execution_id)
    runtime.answer(only_wait(retry, "question").id, "yes")
    assert retry.result(60) == ["receipt-1", "yes", "receipt-2"]


def test_a_retry_gets_the_steers_that_were_still_queued(runtime):
    handle = runtime.start(workflow(lambda: [ask("Go?"), steers()], name="steerable"))
    only_wait(handle, "question")
    handle.steer("slower")
    handle.cancel()
    retry = runtime.handle(handle.retry().execution_id)
    runtime.answer(only_wait(retry, "question").id, "yes")
    assert retry.result(60) == ["yes", ["slower"]]


def test_two_retries_of_one_failure_cannot_both_pay(runtime, shop, pay):
    ready = []

    @step(operation="query")
    def check():
        return ready[0]

    handle = runtime.start(workflow(lambda: [check(), pay("a")], name="payout"))
    failure_of(handle)
    ready.append(True)
    runtime.handle(handle.retry().execution_id).result(60)
    assert only_wait(runtime.handle(handle.retry().execution_id), "approval").reason == "likely_duplicate"
    assert shop.names == ["a"]


def test_a_retry_after_a_childs_failure_does_not_repeat_the_childs_writes(runtime, shop, pay):
    ready = []

    @step(operation="query")
    def check():
        return ready[0]

    child = workflow(lambda: [pay("a"), check()], name="child")
    parent = runtime.start(workflow(lambda: spawn(child).result(), name="parent"))
    failure_of(parent)
    ready.append(True)
    assert [write.name for write in refusal(parent.retry).writes] == ["pay"]
    assert runtime.handle(parent.retry(acknowledge=True).execution_id).result(60) == ["receipt-2", True]


@pytest.mark.parametrize("kept", [True, False])
def test_an_abandoned_write_bars_a_retry_only_if_the_retry_would_repeat_it(runtime, shop, pay, kept):
    @workflow
    def job():
        with contextlib.suppress(UnknownOutcome if kept else ()):
            pay("a")
        raise ValueError

    shop.drop_next_reply()
    handle = runtime.start(job)
    wait = only_wait(handle, "reconciliation")
    assert not any("--check" in line for line in wait.commands)
    runtime.resolve(wait.effect_id, "abandon")
    failed = handle.wait(60)
    assert ("retry" in failed.commands, "interlock retry" in failed.explanation) == (kept, kept)
    if kept:
        assert handle.retry().execution_id in handle.snapshot().explanation
    else:
        assert refusal(handle.retry).code == "unsettled_write"


def test_a_retry_with_other_arguments_gets_another_key(runtime):
    amounts, keys = [5], []

    @step
    def charge(cents: int):
        keys.append(current().idempotency_key)
        raise NotPerformed

    failed = runtime.start(workflow(lambda: charge(amounts[0]), name="order"))
    failure_of(failed)
    amounts[0] = 6
    failure_of(runtime.handle(failed.retry().execution_id))
    assert len(set(keys)) == 2
