"""Pause, continue, step, steer, signal and cancel, and what guards every command."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from support import shop as client
from support.executions import Latch, events, failure_of, only_wait, reaches, receipt_of, refusal, states
from support.waiting import until

from interlock import (
    Agent,
    Expired,
    Runtime,
    UsageError,
    aio,
    ask,
    capability,
    parallel,
    receive,
    spawn,
    steers,
    step,
    workflow,
)


@pytest.fixture
def pay(shop):
    @step
    def pay(name: str) -> str:
        return client.pay(shop.url, name)

    return pay


@pytest.fixture
def busy(runtime, shop, pay):
    """An execution in the middle of the first of three payments, and the latch that holds it there."""
    shop.before_write = latch = Latch()
    handle = runtime.start(workflow(lambda: [pay(name) for name in "abc"], name="three"))
    latch.reached()
    yield handle, latch
    latch.open()


def test_a_pause_lets_the_running_effect_finish_and_continue_goes_on(busy, shop):
    handle, latch = busy
    receipt = handle.pause()
    assert receipt.state == "accepted"
    latch.open()
    assert (handle.wait(60).reason, receipt_of(handle, receipt).state) == ("requested", "applied")
    assert (states(handle), shop.names) == ([("pay", "succeeded"), ("pay", "not_started")], ["a"])
    assert events(handle, "effect_not_started")[0].seq < events(handle, "status_changed")[-1].seq
    assert handle.resume().state == "applied"
    assert len(handle.result(60)) == 3
    assert shop.names == ["a", "b", "c"]


def test_a_pause_between_two_steps_stops_the_second(runtime, shop, pay):
    between = Latch()
    handle = runtime.start(workflow(lambda: [pay("a"), between(), pay("b")], name="two"))
    between.reached()
    handle.pause()
    between.open()
    assert (handle.wait(60).status, shop.names) == ("paused", ["a"])


def test_a_pause_that_the_end_overtakes_is_rejected(runtime, shop, pay):
    shop.before_write = latch = Latch()
    handle = runtime.start(workflow(lambda: pay("a"), name="one"))
    latch.reached()
    receipt = handle.pause()
    latch.open()
    assert handle.wait(60).status == "completed"
    assert (receipt_of(handle, receipt).state, receipt_of(handle, receipt).code) == ("rejected", "ended_first")


def test_step_performs_exactly_one_effect(busy, shop):
    handle, latch = busy
    handle.pause()
    latch.open()
    handle.wait(60)
    receipt = handle.step()
    assert (handle.wait(60).reason, shop.names, receipt_of(handle, receipt).state) == ("step", ["a", "b"], "applied")
    receipt = handle.step()
    assert (handle.wait(60).status, receipt_of(handle, receipt).state) == ("completed", "applied")


def test_step_takes_one_of_several_branches_and_waits_through_an_approval(runtime, shop):
    @capability
    def refund(name: str):
        client.pay(shop.url, name)

    handle = runtime.start(workflow(lambda: parallel({"a": lambda: refund("a"), "b": lambda: refund("b")}), name="two"))
    waits = handle.wait(60).waits
    handle.pause()
    handle.step()
    assert handle.wait(60).status == "waiting"
    for wait in waits:
        runtime.approve(wait.id)
    reaches(handle, "paused", "step")
    assert shop.names == ["a"]


def test_an_answer_does_not_end_a_pause(runtime):
    handle = runtime.start(workflow(lambda: ask("Well?"), name="asks"))
    wait = only_wait(handle, "question")
    assert handle.pause().state == "applied"
    runtime.answer(wait.id, "yes")
    runtime.until_idle(60)
    assert handle.snapshot().status == "paused"
    handle.resume()
    assert handle.result(60) == "yes"


def test_a_cancel_leaves_the_write_in_flight_unknown_and_a_late_reply_revives_nothing(runtime, busy, shop):
    handle, latch = busy
    pause, cancel = handle.pause(), handle.cancel()
    reaches(handle, "cancelled")
    assert (receipt_of(handle, cancel).state, receipt_of(handle, pause).code) == ("applied", "cancelled")
    assert [wait.kind for wait in runtime.inbox()] == ["reconciliation"]
    latch.open()
    until(lambda: runtime.inbox()[0].late_result)
    assert (handle.snapshot().status, states(handle), shop.names) == ("cancelled", [("pay", "unknown")], ["a"])


def test_a_cancel_reaches_a_running_async_call(runtime):
    started, stopped = threading.Event(), threading.Event()

    @step(operation="query")
    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    @workflow
    async def hangs():
        await hang()

    handle = runtime.start(hangs)
    assert started.wait(60)
    handle.cancel()
    assert stopped.wait(60)
    assert "was cancelled" in reaches(handle, "cancelled").effects[0].error


def test_an_async_write_that_still_waits_for_the_loop_does_not_begin_after_a_cancel(runtime):
    blocking, begun = Latch(), []

    @step(operation="query")
    async def careless():
        blocking()

    @step
    async def pay():
        begun.append(True)

    runtime.start(workflow(lambda: careless(), name="blocks"))
    blocking.reached()
    handle = runtime.start(workflow(lambda: pay(), name="pays"))
    until(lambda: states(handle))
    handle.cancel()
    reaches(handle, "cancelled")
    blocking.open()
    until(lambda: events(handle, "late_outcome"))
    assert begun == []


def test_a_cancel_stops_a_workflow_that_is_busy_in_its_own_code(runtime, shop, pay):
    latch, unwound = Latch(), threading.Event()

    @workflow
    def thinking():
        try:
            latch()
            pay("a")
        finally:
            unwound.set()

    handle = runtime.start(thinking)
    latch.reached()
    handle.cancel()
    reaches(handle, "cancelled")
    latch.open()
    assert unwound.wait(60)
    assert shop.names == []


def test_a_cancel_closes_an_approval_and_marks_its_call_not_started(runtime):
    refund = capability(lambda: None, name="refund")
    handle = runtime.start(workflow(lambda: refund(), name="support"))
    wait = only_wait(handle, "approval")
    assert handle.cancel().state == "applied"
    assert (states(handle), runtime.inbox()) == ([("refund", "not_started")], [])
    assert refusal(runtime.approve, wait.id).code == "closed"


def test_a_steer_is_applied_once_or_stays_visibly_queued(runtime):
    passes = []

    @workflow
    def steerable():
        seen = [steers(), ask("One?"), steers(), steers()]
        passes.append(seen)
        ask("Two?")

    handle = runtime.start(steerable)
    wait = only_wait(handle, "question")
    receipts = [handle.steer("slower"), handle.steer("cheaper")]
    assert [receipt.state for receipt in receipts] == ["accepted"] * 2
    runtime.answer(wait.id, "1")
    wait = only_wait(handle, "question")
    receipts.append(handle.steer("too late"))
    runtime.answer(wait.id, "2")
    handle.result(60)
    assert passes == [[[], "1", ["slower", "cheaper"], []]] * 2
    assert [receipt_of(handle, receipt).state for receipt in receipts] == ["applied", "applied", "accepted"]


def test_a_replay_reads_no_steer_where_the_first_pass_went_on_without_one(runtime, pay):
    passes = []

    @workflow
    def steerable():
        found = parallel({"asks": lambda: ask("Go?"), "pays": lambda: pay("a"), "reads": steers})
        passes.append([found["reads"], steers()])

    handle = runtime.start(steerable)
    wait = only_wait(handle, "question")
    handle.steer("slower")
    runtime.answer(wait.id, "")
    handle.result(60)
    assert passes == [[[], ["slower"]]]


def test_what_a_program_would_never_read_is_neither_listed_nor_taken():
    @capability(operation="query")
    def look() -> int:
        return 1

    agent = Agent("support", model="test", capabilities=[look])
    with Runtime(worker=False) as runtime:
        turn, call = runtime.start(agent, "Hello"), runtime.conversation().call(agent, "look")
        assert {"steer", "signal"} & set(turn.snapshot().commands) == {"steer"}
        assert {"steer", "signal"} & set(call.snapshot().commands) == set()
        assert "is an agent, which reads no signal" in str(refusal(turn.signal, "go"))
        assert "is a single call, which reads no steer" in str(refusal(call.steer, "slower"))
        assert turn.snapshot().receipts == call.snapshot().receipts == []


def test_an_empty_steer_is_refused(busy):
    with pytest.raises(UsageError, match="needs some text"):
        busy[0].steer("  ")


@dataclass
class Parcel:
    weight: int


def test_signals_arrive_in_order_also_before_the_workflow_waits(runtime):
    @workflow
    async def shipping() -> list[Parcel]:
        await aio.ask("Ready?")
        return [await aio.receive("parcel", Parcel) for _ in range(3)]

    handle = runtime.start(shipping)
    wait = only_wait(handle, "question")
    early = [handle.signal("parcel", Parcel(1)), handle.signal("other"), handle.signal("parcel", {"weight": 2})]
    runtime.answer(wait.id, "")
    reaches(handle, "waiting", "signal")
    assert refusal(handle.signal, "parcel", "heavy").code == "invalid_answer"
    assert handle.signal("parcel", Parcel(3)).state == "applied"
    assert handle.result(60) == [Parcel(1), Parcel(2), Parcel(3)]
    assert [receipt_of(handle, receipt).state for receipt in early] == ["applied", "accepted", "applied"]


def test_an_early_signal_of_the_wrong_type_is_rejected_when_its_turn_comes(runtime):
    handle = runtime.start(workflow(lambda: [ask("Ready?"), receive("count", int)], name="counts"))
    wait = only_wait(handle, "question")
    bad = handle.signal("count", "many")
    handle.signal("count", 3)
    runtime.answer(wait.id, "")
    assert handle.result(60) == ["", 3]
    assert (receipt_of(handle, bad).state, receipt_of(handle, bad).code) == ("rejected", "invalid_answer")


def test_waiting_for_a_signal_can_expire(runtime):
    assert isinstance(failure_of(runtime.start(workflow(lambda: receive("x", timeout=0.01), name="waits"))), Expired)


def test_a_command_id_makes_a_command_idempotent_also_when_sent_at_once(busy):
    handle, _ = busy
    with ThreadPoolExecutor(8) as pool:
        receipts = set(pool.map(lambda _: handle.steer("slower", command_id="c1"), range(8)))
    assert len(receipts) == len(handle.snapshot().receipts) == 1


def test_resending_a_command_gives_its_receipt_after_the_end(busy):
    handle, _ = busy
    handle.cancel(command_id="c1")
    reaches(handle, "cancelled")
    assert handle.cancel(command_id="c1", expected_version=1).state == "applied"


def test_refused_commands_give_a_code_and_a_sentence_and_change_nothing(runtime):
    handle = runtime.start(workflow(lambda: ask("Well?"), name="asks"))
    stale = handle.wait(60).version
    handle.pause(command_id="c1", expected_version=stale)
    before = handle.snapshot(), handle.events()
    refusals = [
        refusal(handle.resume, expected_version=stale),
        refusal(handle.cancel, command_id="c1"),
        refusal(handle.retry),
        refusal(handle.fork, checkpoint=10_000),
    ]
    assert [error.code for error in refusals] == [
        "stale_version",
        "command_id_reused",
        "not_possible",
        "bad_checkpoint",
    ]
    assert all(str(error).endswith(".") for error in refusals)
    assert (handle.snapshot(), handle.events()) == before


def test_steps_do_not_change_the_version_so_a_busy_execution_can_be_paused(runtime):
    ticks = []
    tick = step(lambda: ticks.append(1), name="tick", operation="query")

    @workflow
    def endless():
        while True:
            tick()

    handle = runtime.start(endless)
    version, seen = reaches(handle, "running").version, len(ticks)
    until(lambda: len(ticks) > seen + 20)
    handle.pause(expected_version=version)
    assert handle.wait(60).status == "paused"


def test_an_unknown_command_is_refused_by_name(runtime, busy):
    with pytest.raises(UsageError, match="Did you mean 'pause'"):
        runtime._parts.command("paus", busy[0].id, {})


def test_a_pause_names_the_descendants_that_go_on(runtime):
    child = workflow(lambda: ask("Well?"), name="child")
    handle = runtime.start(workflow(lambda: spawn(child).result(), name="parent"))
    [child_id] = handle.wait(60).children
    assert child_id in handle.pause().warning
    assert runtime.handle(child_id).pause().warning is None


def test_a_cancel_outranks_a_step_and_a_continue_that_no_worker_has_acted_on(shop, pay):
    one = workflow(lambda: pay("a"), name="one")
    with Runtime(worker=False) as runtime:
        stepped, resumed = handles = [runtime.start(one) for _ in range(2)]
        for handle in handles:
            handle.pause()
        receipt = stepped.step()
        resumed.resume()
        for handle in handles:
            handle.cancel()
        runtime.until_idle(60)
        assert [handle.snapshot().status for handle in handles] == ["cancelled"] * 2
        assert (receipt_of(stepped, receipt).code, shop.names) == ("cancelled", [])
