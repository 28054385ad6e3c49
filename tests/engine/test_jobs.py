"""Children, queues and budgets."""

import asyncio
from datetime import date

import pytest
from support import shop as client
from support.executions import Latch, failure_of, only_wait, reaches
from support.waiting import until

from interlock import Job, Runtime, UsageError, aio, ask, capability, current, sleep, spawn, step, workflow
from interlock.testing import FakeClock


@pytest.fixture
def pay(shop):
    @step
    def pay(name: str) -> str:
        return client.pay(shop.url, name)

    return pay


def children_of(runtime, handle, count=1):
    until(lambda: len(handle.snapshot().children) == count)
    return [runtime.handle(each) for each in handle.snapshot().children]


def test_a_child_is_started_once_and_its_typed_result_is_merged(runtime):
    @workflow
    async def day(number: int) -> date:
        return date(2027, 1, number)

    @workflow
    async def days() -> list[str]:
        found = await asyncio.gather(*[await aio.spawn(day, number) for number in (1, 2)])
        await aio.ask("Done?")
        return [each.isoformat() for each in found]

    handle = runtime.start(days)
    runtime.answer(only_wait(handle, "question").id, "")
    assert handle.result(60) == ["2027-01-01", "2027-01-02"]
    assert [child.snapshot().parent_id for child in children_of(runtime, handle, 2)] == [handle.id] * 2


def test_a_childs_failure_or_cancel_is_raised_in_its_parent(runtime):
    doomed, asks = workflow(lambda: 1 / 0, name="doomed"), workflow(lambda: ask("Well?"), name="asks")
    assert isinstance(failure_of(runtime.start(workflow(lambda: spawn(doomed).result(), name="a"))), ZeroDivisionError)
    parent = runtime.start(workflow(lambda: spawn(asks).result(), name="b"))
    children_of(runtime, parent)[0].cancel()
    assert "was cancelled" in str(failure_of(parent))


def test_a_grandchilds_wait_is_in_the_roots_inbox_and_only_it_goes_on(shop, pay):
    @capability
    def refund() -> str:
        return client.pay(shop.url, "refund")

    grandchild, sibling = workflow(lambda: refund(), name="grandchild"), workflow(lambda: pay("a"), name="sibling")
    child = workflow(lambda: [spawn(sibling).result(), spawn(grandchild).result()], name="child")
    root = workflow(lambda: spawn(child).result(), name="root")
    with Runtime() as first:
        handle = first.start(root)
        wait = handle.wait(60).waits[-1]
        assert (wait.origin, wait.root_id, first.inbox()) == (["root", "child", "grandchild"], handle.id, [wait])
    with Runtime() as second:
        second.approve(wait.id)
        assert second.handle(handle.id).result(60) == ["receipt-1", "receipt-2"]
    assert shop.names == ["a", "refund"]


def test_a_workflow_offered_as_a_capability_asks_and_runs_as_a_child(runtime, shop, pay):
    @workflow
    def payroll(names: list[str]) -> int:
        return len([pay(name) for name in names])

    tool = capability(payroll)
    handle = runtime.start(workflow(lambda: tool(["a", "b"]), name="caller"))
    wait = only_wait(handle, "approval")
    assert (wait.name, handle.snapshot().children) == ("payroll", [])
    runtime.approve(wait.id)
    assert handle.result(60) == 2
    assert children_of(runtime, handle)[0].snapshot().result == 2


def test_no_child_dispatches_after_its_parents_cancel_is_applied(runtime, shop, pay):
    @workflow
    def looping(name: str):
        for number in range(1_000_000):
            pay(f"{name}{number}")

    @workflow
    def parent():
        for child in [spawn(looping, name) for name in "abc"]:
            child.result()

    handle = runtime.start(parent)
    until(lambda: {name[0] for name in shop.names} == set("abc"))
    handle.cancel()
    cancelled_at = runtime._parts.host.now()
    for child in children_of(runtime, handle, 3):
        assert all(
            effect.dispatched_at < cancelled_at for effect in reaches(child, "cancelled").effects if effect.dispatches
        )


def test_a_child_outlives_its_parent_and_can_still_be_cancelled_through_it(runtime):
    nap = workflow(lambda: sleep(3600), name="nap")
    handle = runtime.start(workflow(lambda: spawn(nap).id, name="parent"))
    child = runtime.handle(handle.result(60))
    reaches(child, "waiting")
    assert handle.cancel().state == "applied"
    assert (handle.snapshot().status, child.snapshot().status) == ("completed", "cancelled")
    assert "cancel" not in handle.snapshot().commands


def test_a_child_is_paused_and_stepped_like_any_execution(runtime, shop, pay):
    child = workflow(lambda: [ask("Go?"), pay("a"), pay("b")], name="child")
    parent = runtime.start(workflow(lambda: spawn(child).result(), name="parent"))
    [running] = children_of(runtime, parent)
    wait = only_wait(running, "question")
    running.pause()
    runtime.answer(wait.id, "")
    running.step()
    assert (parent.wait(60).needs_person, shop.names) == (True, ["a"])
    running.resume()
    assert parent.result(60) == ["", "receipt-1", "receipt-2"]


def test_a_program_that_starts_itself_meets_the_depth_limit():
    @workflow
    def forever():
        spawn(forever).result()

    with Runtime(max_tree_depth=3) as runtime:
        assert "max_tree_depth" in str(failure_of(runtime.start(forever)))
        assert len(runtime.executions()) == 4


def test_a_queue_admits_up_to_its_limit_and_the_highest_priority_first():
    latch = Latch()
    hold = step(lambda name: latch(name), name="hold")
    job = workflow(lambda name: hold(name), name="job")
    with Runtime(queues={"mail": 1}) as runtime, Runtime(queues={"mail": 1}):
        handles = [runtime.options(queue="mail").start(job, "first")]
        latch.reached()
        handles += [runtime.options(queue="mail", priority=rank).start(job, f"rank {rank}") for rank in (0, 9, 5)]
        handles.append(runtime.start(job, "other queue"))
        latch.reached(2)
        assert latch.arrivals == ["first", "other queue"]
        latch.open()
        for handle in handles:
            handle.result(60)
    assert latch.arrivals[2:] == ["rank 9", "rank 5", "rank 0"]


def test_a_waiting_execution_holds_no_place_in_its_queue():
    child = workflow(lambda: "done", name="child")
    parent = workflow(lambda: spawn(Job(child, queue="one")).result(), name="parent")
    with Runtime(queues={"one": 1}, concurrency=1) as runtime:
        handle = runtime.options(queue="one").start(parent)
        assert handle.result(60) == "done"
        assert children_of(runtime, handle)[0].snapshot().queue == "one"


def test_a_paused_execution_holds_no_place_in_its_queue(shop, pay):
    shop.before_write = latch = Latch()
    two = workflow(lambda name: [pay(f"{name}1"), pay(f"{name}2")], name="two")
    with Runtime(queues={"one": 1}) as runtime:
        paused = runtime.options(queue="one").start(two, "a")
        latch.reached()
        behind = runtime.options(queue="one").start(two, "b")
        paused.pause()
        latch.open()
        behind.result(60)
    assert shop.names == ["a1", "b1", "b2"]


def test_a_trees_usage_shows_while_it_runs(runtime):
    latch = Latch()
    think = step(lambda: current().record_usage(input_tokens=7), name="think", operation="query")
    hold = step(lambda: latch(), name="hold", operation="query")
    child = workflow(lambda: [think(), hold()], name="child")
    handle = runtime.options(budget={"tokens": 100}).start(workflow(lambda: spawn(child).result(), name="parent"))
    latch.reached()
    assert handle.snapshot().budget.used["tokens"] == 7
    latch.open()
    assert handle.result(60) == [None, None]


def test_a_budget_parks_the_whole_tree_across_a_restart_until_it_is_raised(shop, pay):
    child = workflow(lambda name: [pay(f"{name}{number}") for number in range(5)], name="child")

    @workflow
    def parent():
        return [len(each.result()) for each in [spawn(child, name) for name in "ab"]]

    with Runtime() as first:
        handle = first.options(budget={"effects": 6}).start(parent)
        assert handle.wait(60).budget.spent == ["effects"]
    with Runtime() as second:
        handle = second.handle(handle.id)
        assert handle.wait(60).budget.used["effects"] == 6
        assert {wait.kind for wait in second.inbox()} == {"budget"}
        assert "still spent" in handle.set_budget({"effects": 6}).warning
        handle.set_budget({"effects": None})
        assert handle.result(60) == [5, 5]
    assert len(set(shop.names)) == len(shop.names) == 10


@pytest.mark.parametrize(
    ("limit", "calls"), [({"tokens": 250}, 3), ({"cost": 0.5}, 2), ({"effects": 1}, 1), ({"active_seconds": 0}, 0)]
)
def test_each_measure_stops_the_next_effect(runtime, limit, calls):
    made = []

    @step(operation="query")
    def think():
        made.append(1)
        current().record_usage(input_tokens=60, output_tokens=40, cost=0.25)

    handle = runtime.options(budget=limit).start(workflow(lambda: [think() for _ in range(5)], name="thinks"))
    assert [only_wait(handle, "budget").reason] == list(limit)
    assert len(made) == calls


def test_waiting_time_counts(runtime, shop, pay):
    handle = runtime.options(budget={"waiting_seconds": 0.05}).start(workflow(lambda: [ask("Go?"), pay("a")], name="w"))
    wait = only_wait(handle, "question")
    until(lambda: handle.snapshot().budget.spent)
    runtime.answer(wait.id, "")
    assert (only_wait(handle, "budget").reason, shop.names) == ("waiting_seconds", [])


@pytest.mark.parametrize("budget", [{"token": 1}, {"tokens": -1}, {"tokens": 1.5}, {"cost": "a lot"}])
def test_a_bad_budget_is_refused(runtime, budget):
    with pytest.raises(UsageError, match="budget"):
        runtime.options(budget=budget)


def test_active_time_adds_up_over_restarts_and_leaves_out_the_time_between_them(shop, pay):
    clock = FakeClock()
    work = step(lambda: clock.jump(100), name="work", operation="query")
    job = workflow(lambda: [work(), ask("More?"), work(), pay("a")], name="job")
    with Runtime(host=clock, lease_seconds=1e6) as runtime:
        wait = only_wait(runtime.options(budget={"active_seconds": 190}).start(job), "question")
    clock.jump(hours=1)
    with Runtime(host=clock, lease_seconds=1e6) as runtime:
        runtime.answer(wait.id, "")
        snapshot = runtime.handle(wait.execution_id).wait(60)
    assert (snapshot.reason, shop.names) == ("budget", [])
    assert 200 <= snapshot.budget.used["active_seconds"] < 3600
