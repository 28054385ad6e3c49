"""`async def` workflows: asyncio's own tools replay in their recorded order."""

import asyncio
import contextlib
import random

import pytest
from support import shop as client
from support.executions import failure_of, only_wait, reaches

from interlock import Runtime, UsageError, aio, capability, step, workflow


@pytest.fixture
def pay(shop):
    @step
    async def pay(name: str) -> str:
        return await asyncio.to_thread(client.pay, shop.url, name)

    return pay


@step(operation="query")
async def dawdle(number: int) -> int:
    await asyncio.sleep(random.random() / 100)
    return number


async def gathered():
    order = []

    async def one(number):
        order.append(await dawdle(number))
        order.append(await dawdle(len(order)))

    await asyncio.gather(*(one(number) for number in range(6)))
    return order


async def grouped():
    order = []
    async with asyncio.TaskGroup() as group:
        for number in range(6):
            group.create_task(dawdle(number)).add_done_callback(lambda task: order.append(task.result()))
    return order


async def as_completed():
    return [await dawdle(await each) for each in asyncio.as_completed(map(dawdle, range(6)))]


async def raced():
    winners = []
    for _ in range(4):
        tasks = [asyncio.create_task(dawdle(number)) for number in range(3)]
        done, losers = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winners.append([task.result() for task in done])
        for task in losers:
            task.cancel()
    return winners


async def set_of_tasks():
    done, _ = await asyncio.wait([asyncio.create_task(dawdle(number)) for number in range(8)])
    return [await dawdle(task.result()) for task in done]


async def pooled():
    queue, order, two = asyncio.Queue(), [], asyncio.Semaphore(2)
    for number in range(8):
        queue.put_nowait(number)

    async def drain(name):
        while not queue.empty():
            number = queue.get_nowait()
            async with two:
                order.append([name, await dawdle(number)])

    await asyncio.gather(drain("a"), drain("b"), drain("c"))
    return order


async def timed():
    seen = []
    for number in range(8):
        try:
            async with asyncio.timeout(0.005):
                seen.append(await dawdle(number))
        except TimeoutError:
            seen.append("late")
    return seen


async def waited_for():
    seen = []
    for number in range(8):
        try:
            seen.append(await asyncio.wait_for(dawdle(number), 0.005))
        except TimeoutError:
            seen.append("late")
    return seen


@pytest.mark.parametrize("body", [gathered, grouped, as_completed, raced, set_of_tasks, pooled, timed, waited_for])
def test_concurrency_replays_as_it_first_went(runtime, body):
    passes = {}

    @workflow
    async def racy(number: int):
        passes.setdefault(number, []).append(await body())
        return await aio.ask("Done?")

    handles = [runtime.start(racy, number) for number in range(4)]
    for handle in handles:
        runtime.answer(only_wait(handle, "question").id, "yes")
    assert [handle.wait(60).explanation or handle.result(0) for handle in handles] == ["yes"] * 4
    for first, *replays in passes.values():
        assert replays == [first]


def test_gathered_approvals_open_together_and_each_runs_when_it_is_approved(runtime, shop):
    @capability
    async def refund(name: str) -> str:
        return await asyncio.to_thread(client.pay, shop.url, name)

    @workflow
    async def refunds():
        return await asyncio.gather(refund("a"), refund("b"), return_exceptions=True)

    handle = runtime.start(refunds)
    first, second = handle.wait(60).waits
    runtime.approve(second.id)
    assert only_wait(handle, "approval").id == first.id
    assert shop.names == ["b"]
    runtime.approve(first.id)
    assert handle.result(60) == ["receipt-2", "receipt-1"]


def test_a_task_that_swallows_its_cancellation_gets_no_effect(runtime, shop, pay):
    @workflow
    async def greedy():
        with contextlib.suppress(BaseException):
            await aio.ask("Go on?")
        return await pay("a")

    handle = runtime.start(greedy)
    wait = only_wait(handle, "question")
    handle.pause()
    runtime.answer(wait.id, "")
    assert shop.names == []
    handle.resume()
    assert handle.result(60) == "receipt-1"


def test_a_question_can_race_a_timer(runtime):
    @workflow
    async def hurried():
        with contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(aio.ask("Quick?"), 0.05)
        return await aio.ask("At leisure?")

    handle = runtime.start(hurried)
    wait = only_wait(handle, "question")
    assert wait.prompt == "At leisure?"
    runtime.answer(wait.id, "yes")
    assert handle.result(60) == "yes"


def test_asyncio_sleep_is_durable(runtime):
    @workflow
    async def nap():
        await asyncio.sleep(3600)

    reaches(runtime.start(nap), "waiting", "timer")


def test_sync_and_async_steps_mix(runtime, shop, pay):
    @step
    def pay_sync(name: str) -> str:
        return asyncio.run(asyncio.to_thread(client.pay, shop.url, name))

    @workflow
    async def mixed():
        pay_sync("a")
        await asyncio.to_thread(pay_sync, "b")
        await aio.parallel({"c": lambda: pay("c"), "d": lambda: pay_sync("d")}, limit=1)
        return await aio.ask("Done?")

    handle = runtime.start(mixed)
    runtime.answer(only_wait(handle, "question").id, "yes")
    assert handle.result(60) == "yes"
    assert shop.names == ["a", "b", "c", "d"]


def test_each_thread_has_positions_of_its_own(runtime):
    look = step(lambda: None, name="look", operation="query")

    @workflow
    async def threaded():
        await asyncio.gather(*(asyncio.to_thread(lambda: [look(), look()]) for _ in range(2)))

    positions = {effect.position for effect in runtime.start(threaded).wait(60).effects}
    assert positions == {"0/thread/0", "0/thread/1", "1/thread/0", "1/thread/1"}


def test_awaited_handles_are_not_all_read_again_at_each_commit(monkeypatch):
    asks, one = workflow(lambda: aio.ask("Well?"), name="asks"), workflow(lambda: 1, name="one")

    async def main():
        async with Runtime() as runtime:
            monkeypatch.setattr("interlock.runtime.handle._SECONDS_PER_POLL", 60)
            waiting, looks = runtime.start(asks), []
            await asyncio.to_thread(waiting.wait, 60)
            monkeypatch.setattr(waiting, "_ending", lambda: looks.append(1))
            task = asyncio.ensure_future(waiting)
            assert [await runtime.start(one) for _ in range(5)] == [1] * 5
            task.cancel()
            return looks

    assert asyncio.run(main()) == [1]


def test_a_sync_workflow_may_run_a_loop_of_its_own(runtime, pay):
    async def both():
        return await asyncio.gather(pay("a"), pay("b"))

    assert runtime.start(workflow(lambda: asyncio.run(both()), name="looping")).result(60) == ["receipt-1", "receipt-2"]


def test_a_step_that_is_never_awaited_fails_the_workflow(runtime, shop, pay):
    @workflow
    def forgetful():
        pay("a")
        return "paid"

    assert "await" in str(failure_of(runtime.start(forgetful)))
    assert shop.names == []


def test_a_write_of_a_task_left_behind_is_still_recorded(runtime, shop, pay):
    @workflow
    async def hasty():
        task = asyncio.create_task(pay("a"))
        await dawdle(0)
        return task.done()

    snapshot = runtime.start(hasty).wait(60)
    assert snapshot.status == "completed"
    assert [effect.state for effect in snapshot.effects if effect.name == "pay"] == ["succeeded"]
    assert shop.names == ["a"]


def test_the_workflows_own_code_cannot_use_the_network(runtime, shop):
    @workflow
    async def direct():
        await asyncio.open_connection("127.0.0.1", int(shop.url.rpartition(":")[2]))

    assert "Move that into a @step" in str(failure_of(runtime.start(direct)))


def test_a_wait_that_nothing_can_end_pauses_with_the_reason(runtime):
    @workflow
    async def stuck():
        await asyncio.Event().wait()

    assert "nothing will provide" in reaches(runtime.start(stuck), "paused", "deadlock").explanation


def test_under_async_with_steps_run_on_the_callers_loop():
    loops = []

    @step
    async def where():
        loops.append(asyncio.get_running_loop())

    @workflow
    async def asks() -> int:
        await where()
        return int(await aio.ask("How many?"))

    async def main():
        async with Runtime() as runtime:
            handle = runtime.start(asks)
            with pytest.raises(UsageError, match="await handle"):
                handle.result()
            [wait] = (await aio.wait(handle, 60)).waits
            runtime.answer(wait.id, "3")
            return await handle, asyncio.get_running_loop()

    assert asyncio.run(main()) == (3, loops[0])
