"""What the simulator has found, as plain tests. A seed's run changes with every change to the engine."""

import asyncio
import threading

import apsw
from support import shop as client
from support.executions import PATIENCE, Latch, only_wait, refusal
from support.waiting import until

from interlock import Applied, Runtime, UnknownOutcome, aio, ask, current, parallel, step, workflow
from interlock.core.errors import StoreUnavailable
from interlock.core.records import Execution
from interlock.engine.attempt import Attempt
from interlock.testing import FakeClock, TemporaryRuntime
from simulator.simulation import Simulation


def test_a_check_that_falls_due_during_a_shutdown_is_run_by_the_next_worker():
    latch = Latch()

    @step
    def pay() -> str:
        latch()
        raise ConnectionError

    pay.reconciler(lambda: Applied("receipt"))

    @workflow
    def payout():
        return pay()

    with Runtime() as first:
        execution_id = first.start(payout).id
        latch.reached()
        (closing := threading.Thread(target=first.close, args=(PATIENCE,))).start()
        until(lambda: all(attempt.draining for attempt in first._parts.worker.attempts.values()))
        latch.open()
        closing.join()
    with Runtime() as second:
        second.until_idle(PATIENCE)
        assert second.handle(execution_id).snapshot().result == "receipt"


def test_a_repeat_of_an_abandoned_write_is_held_also_once_that_is_found_to_have_happened(runtime, shop):
    @step
    def pay() -> str:
        return client.pay(shop.url, "a")

    @workflow
    def stubborn():
        try:
            return pay()
        except UnknownOutcome:
            return pay()

    shop.drop_next_reply()
    handle = runtime.start(stubborn)
    effect_id = only_wait(handle, "reconciliation").effect_id
    handle.pause()
    runtime.resolve(effect_id, "abandon")
    runtime.resolve(effect_id, "applied", result="receipt-1")
    handle.resume()
    assert only_wait(handle, "approval").reason == "likely_duplicate"
    assert shop.names == ["a"]


def test_a_branch_does_not_lose_its_turn_to_time_in_which_the_worker_stood_still():
    latch, order = Latch(), []

    @workflow
    def both():
        parallel({"first": lambda: (latch(), order.append("first")), "second": lambda: order.append("second")})

    with TemporaryRuntime(clock=FakeClock(frozen=True)) as runtime:
        handle = runtime.start(both)
        latch.reached()
        runtime.clock.jump(60)
        [attempt] = runtime._parts.worker.attempts.values()
        with attempt.scheduler.lock:
            attempt.scheduler._work()
            running = len(attempt.scheduler._active)
        latch.open()
        handle.result(PATIENCE)
    assert (running, order) == (1, ["first", "second"])


def test_a_workers_lease_survives_a_restart_of_the_store():
    simulation = Simulation(0)
    simulation.faults.active = False
    simulation.fleet.start()
    simulation.kernel.block(0.1)
    simulation.kernel.finish()
    simulation.disk.lose_after(simulation.disk.flushed)
    assert len(simulation.disk.rows("select id from leases")) == simulation.fleet.size


def test_an_attempt_fences_on_what_others_wrote_before_it_replays_that(runtime, monkeypatch):
    """If the store then loses those events, it loses the fence with them, and the attempt notices."""
    latch, fences, run = Latch(), [], Attempt.run

    @workflow
    def curious():
        attempt = current()._attempt
        fences.append(attempt.journal.read(lambda reader: reader.get(Execution, attempt.execution.id)))
        return ask("Well?")

    handle = runtime.start(curious)
    question = only_wait(handle, "question")
    monkeypatch.setattr(Attempt, "run", lambda attempt: (latch(), run(attempt)))
    monkeypatch.setattr(Attempt, "catch_up", lambda _: None)  # The worker's next poll comes too late.
    runtime.answer(question.id, "yes")
    latch.reached()
    handle.steer("between the claim and the replay")
    latch.open()
    assert handle.result(PATIENCE) == "yes"
    assert fences[-1].attempt_seq == fences[-1].head_seq


def test_the_loser_of_a_race_hears_of_the_winner_only_once_that_is_flushed(runtime, monkeypatch):
    @workflow
    def curious():
        return ask("Well?")

    question, flushes = only_wait(runtime.start(curious), "question"), []
    runtime.answer(question.id, "yes")
    monkeypatch.setattr(runtime._parts.journal.store, "flush", lambda mark=None: flushes.append(mark))
    assert refusal(runtime.answer, question.id, "no").code == "already_settled"
    assert None in flushes


def test_steers_that_are_read_on_the_way_to_a_pause_are_read_alike_on_replay(runtime):
    latch, seen = Latch(), []
    hold = step(lambda: latch(), name="hold", operation="query")

    @step(operation="query")
    async def look() -> None: ...

    @workflow
    async def job():
        hold()
        seen.append(await aio.steers())
        await look()

    handle = runtime.start(job)
    latch.reached()
    handle.steer("hurry")
    handle.pause()
    latch.open()
    assert (handle.wait(PATIENCE).status, seen) == ("paused", [["hurry"]])
    handle.resume()
    handle.result(PATIENCE)
    assert seen == [["hurry"], ["hurry"]]


def test_a_reading_of_steers_that_is_cancelled_at_once_takes_none_and_is_cancelled_on_replay_too(runtime):
    latch, seen = Latch(), []
    hold = step(lambda: latch(), name="hold", operation="query")

    @workflow
    async def job():
        hold()
        reading = asyncio.create_task(aio.steers())
        await asyncio.sleep(0)
        seen.append(reading.cancel())
        await aio.ask("Well?")
        return await aio.steers()

    handle = runtime.start(job)
    latch.reached()
    handle.steer("hurry")
    latch.open()
    runtime.answer(only_wait(handle, "question").id, "yes")
    assert (handle.result(PATIENCE), seen) == (["hurry"], [True, True])


def test_an_attempt_forgets_what_it_read_in_a_lost_commit_if_the_store_has_lost_that_too(runtime):
    latch, commit, lost = Latch(), runtime._parts.journal._commit, []
    hold = step(lambda: latch(), name="hold", operation="query")
    handle = runtime.start(workflow(lambda: parallel({"a": lambda: ask("Well?"), "b": hold})["a"], name="job"))
    latch.reached()
    [question] = until(lambda: handle.snapshot().waits)
    [attempt] = runtime._parts.worker.attempts.values()
    before, files = apsw.Connection(":memory:"), runtime._parts.journal.store._writer

    def lose_it_and_the_answer(connection, writes):
        if lost or attempt.history.waits[position].state == "open":
            return commit(connection, writes)
        lost.append(connection.execute("rollback"))
        with files.backup("main", before, "main") as pages:
            pages.step()
        raise StoreUnavailable("The store has restarted.")

    [position] = attempt.history.waits
    with runtime._parts.journal.store.turn(write=True), before.backup("main", files, "main") as pages:
        pages.step()
    runtime._parts.journal._commit = lose_it_and_the_answer
    runtime.answer(question.id, "lost")
    until(lambda: attempt.scheduler.closed)
    latch.open()
    runtime.answer(question.id, "yes")
    assert handle.result(PATIENCE) == "yes"


def test_a_worker_outlives_an_execution_that_the_store_loses_as_it_is_let_go(runtime):
    runtime._parts.journal.write(lambda tx: runtime._parts.worker._let_go(tx, "lost", "its attempt"), "test")
    assert runtime.start(workflow(lambda: 1, name="next")).result(PATIENCE) == 1
