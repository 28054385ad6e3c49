"""What becomes of an execution whose worker died or shut down."""

import asyncio
import runpy
import signal
import threading
from contextlib import ExitStack

import pytest
from support import shop as client
from support.executions import Latch, events, only_wait, reaches, receipt_of, refusal, states
from support.payments import live_payment
from support.waiting import until

from interlock import Runtime, ask, current, step, workflow
from interlock.core import resumption
from interlock.core.records import Execution
from interlock.testing import FakeClock

APP = """
    import os, signal, sys
    from interlock import Runtime, step, workflow

    def die():
        if os.environ.get("DIE"):
            os.kill(os.getpid(), signal.SIGKILL)

    @step(operation="query")
    def look(fatal: bool) -> str:
        if fatal:
            die()
        return "seen"

    @step
    def write() -> None:
        die()

    @workflow
    def job(kind: str) -> str:
        look(False)
        if kind == "write":
            write()
        return look(True)

    if __name__ == "__main__":
        with Runtime() as runtime:
            runtime.options(key="job").start(job, sys.argv[1]).result(60)
"""


@pytest.fixture
def crash(processes):
    """Runs the app until it kills itself, and gives this process its code."""
    app = processes.write("app.py", APP)

    def crash(kind="query", **settings):
        assert processes.run("app.py", kind, DIE="1", **settings).returncode == -signal.SIGKILL
        with Runtime(worker=False) as reader:
            return reader.executions()[0].id

    crash.load = lambda: runpy.run_path(str(app))
    return crash


def test_a_dead_workers_execution_is_resumed_by_one_ordinary_command(crash):
    execution_id = crash()
    crash.load()
    with ExitStack() as stack:
        runtimes = [stack.enter_context(Runtime()) for _ in range(3)]
        handle = runtimes[0].handle(execution_id)
        assert handle.result(60) == "seen"
        [interruption] = events(handle, "system_interrupted")
        [proposal] = events(handle, "resume_proposed")
        [command] = handle.snapshot().receipts
        assert interruption.data == {"reason": "worker_died"}
        assert proposal.data["deadline"] is None
        assert (command.kind, command.source, command.command_id) == ("continue", "recovery", proposal.data["command"])
        assert [event.data["cause"] for event in events(handle, "attempt_started")] == ["initial", "recovery"]
        assert [effect.dispatches for effect in handle.snapshot().effects] == [1, 2]


def test_before_any_worker_comes_a_reader_is_told_that_the_last_one_is_gone(crash):
    execution_id = crash("write")
    with Runtime(worker=False) as runtime:
        snapshot = runtime.handle(execution_id).snapshot()
    assert (snapshot.reason, "may or may not have happened" in snapshot.explanation) == ("worker_gone", True)


def test_a_live_question_of_a_dead_worker_takes_no_answer(processes):
    with Runtime(worker=False) as runtime:
        handle = runtime.start(live_payment, "")
        worker = processes.start("-m", "interlock", "worker", "support.payments")
        wait = only_wait(handle, "question")
        worker.kill()
        worker.wait()
        assert refusal(runtime.answer, wait.id, "a").code == "closed"


def test_a_worker_without_the_code_still_stops_the_pretence_of_running(crash):
    execution_id = crash("write")
    with Runtime() as runtime:
        handle = runtime.handle(execution_id)
        assert "next worker that has its code" in reaches(handle, "paused", "interrupted").explanation
        assert states(handle) == [("look", "succeeded"), ("write", "unknown")]
        assert [wait.kind for wait in runtime.inbox()] == ["reconciliation"]
        runtime.until_idle(60)


def test_an_attempt_that_made_no_progress_leaves_the_checkpoint_where_it_was(crash):
    for _ in range(3):
        execution_id = crash()
    with Runtime(worker=False) as reader:
        first, second, third = (
            event.data["checkpoint"] for event in events(reader.handle(execution_id), "attempt_started")
        )
    assert first < second == third


def test_with_a_window_of_zero_a_person_resumes_it(crash):
    execution_id = crash()
    crash.load()
    with Runtime(auto_resume_window_seconds=0) as runtime:
        handle = runtime.handle(execution_id)
        snapshot = handle.wait(60)
        assert (snapshot.reason, f"interlock continue {execution_id}" in snapshot.explanation) == (
            "auto_resume_off",
            True,
        )
        handle.resume()
        assert handle.result(60) == "seen"


@pytest.mark.parametrize(("hours", "outcome"), [(0.5, ("completed", None)), (2, ("paused", "resume_window"))])
def test_the_window_counts_from_the_last_activity(crash, hours, outcome):
    execution_id = crash()
    crash.load()
    clock = FakeClock()
    clock.jump(hours=hours)
    with Runtime(auto_resume_window_seconds=3600, host=clock) as runtime:
        snapshot = runtime.handle(execution_id).wait(60)
        assert (snapshot.status, snapshot.reason) == outcome


def test_changing_the_window_leaves_a_saved_deadline_alone(crash):
    execution_id = crash()
    with Runtime(auto_resume_window_seconds=3600) as runtime:
        reaches(runtime.handle(execution_id), "paused", "interrupted")
    crash.load()
    clock = FakeClock()
    clock.jump(hours=2)
    with Runtime(auto_resume_window_seconds=-1, host=clock) as runtime:
        assert runtime.handle(execution_id).wait(60).reason == "resume_window"


@pytest.mark.parametrize(("command", "status"), [("pause", "paused"), ("cancel", "cancelled")])
@pytest.mark.parametrize("noticed", [False, True], ids=["while it seems to run", "once it is to be resumed"])
def test_a_persons_command_outranks_the_intent_to_resume(crash, command, status, noticed):
    execution_id = crash()
    with Runtime(worker=noticed) as runtime:
        handle = runtime.handle(execution_id)
        reaches(handle, "paused" if noticed else "running")
        receipt = getattr(handle, command)()
    crash.load()
    with Runtime() as runtime:
        runtime.until_idle(60)
        handle = runtime.handle(execution_id)
        assert (handle.snapshot().status, receipt_of(handle, receipt).state) == (status, "applied")
        assert len(events(handle, "attempt_started")) == 1


def test_a_proposal_for_another_execution_or_a_future_checkpoint_is_refused(crash):
    execution_id = crash()
    with Runtime(worker=False) as runtime:
        execution = runtime._parts.journal.read(lambda db: db.get(Execution, execution_id))
    sound = resumption.propose(execution, 9, last_activity=0, window_seconds=-1)
    proposals = [sound, sound._replace(execution_id="other"), sound._replace(checkpoint=execution.head_seq + 1)]
    assert [resumption.objection(each, execution, 1, 5) for each in proposals] == [None, "bad_proposal", "bad_proposal"]


def test_an_execution_that_never_started_runs_from_its_input():
    double = workflow(lambda number: 2 * number, name="double")
    with Runtime(worker=False) as runtime:
        handle = runtime.start(double, 21)
        assert "interlock worker" in handle.snapshot().explanation
    with Runtime() as runtime:
        assert runtime.handle(handle.id).result(60) == 42


def payments(shop):
    pay = step(lambda name: client.pay(shop.url, name), name="pay")
    return workflow(lambda: [pay(name) for name in "abc"], name="three")


def test_a_shutdown_lets_the_running_write_finish_and_the_next_worker_goes_on(shop):
    shop.before_write = latch = Latch()
    runtime = Runtime(grace_seconds=60)
    worker, handle = runtime.work(), runtime.start(payments(shop))
    latch.reached()
    closing = threading.Thread(target=runtime.close)
    closing.start()
    until(lambda: all(attempt.draining for attempt in worker.attempts.values()))
    latch.open()
    closing.join()
    with Runtime(worker=False) as runtime:
        assert (runtime.handle(handle.id).snapshot().reason, shop.names) == ("shutdown", ["a"])
        runtime.work()
        runtime.handle(handle.id).result(60)
    assert shop.names == ["a", "b", "c"]


def test_a_write_that_outlasts_the_grace_period_is_unknown_and_its_late_result_is_kept(shop):
    shop.before_write = latch = Latch()
    with Runtime(grace_seconds=0) as runtime:
        handle = runtime.start(payments(shop))
        latch.reached()
    with Runtime() as runtime:
        handle = runtime.handle(handle.id)
        wait = only_wait(handle, "reconciliation")
        assert "not known to be dead or done" in wait.notes[-1]
        latch.open()
        until(lambda: runtime.inbox()[0].late_result)
        runtime.resolve(wait.effect_id, "applied")
        handle.result(60)
    assert shop.names == ["a", "b", "c"]


def test_a_shutdown_leaves_a_waiting_execution_alone():
    asks = workflow(lambda: ask("Well?"), name="asks")
    with Runtime() as runtime:
        handle = runtime.start(asks)
        handle.wait(60)
        before = handle.events()
    for _ in range(2):
        with Runtime() as runtime:
            runtime.until_idle(60)
            assert runtime.handle(handle.id).events() == before


@pytest.mark.parametrize(
    ("terms", "hours", "sent"),
    [
        ({"idempotency": "natural"}, 2, 2),
        ({"idempotency": "key", "key_lifetime": 3600}, 0.5, 2),
        ({"idempotency": "key", "key_lifetime": 3600}, 2, 1),
    ],
)
def test_an_interrupted_idempotent_write_is_sent_again_under_its_key_while_that_protects_it(shop, terms, hours, sent):
    @step(**terms)
    async def pay():
        client.pay(shop.url, "a", current().idempotency_key)
        if len(shop.ledger) == 1:
            await asyncio.Event().wait()

    payout = workflow(lambda: pay(), name="payout")
    with Runtime(grace_seconds=0) as runtime:
        execution_id = runtime.start(payout).id
        until(lambda: shop.ledger)
    clock = FakeClock()
    clock.jump(hours=hours)
    with Runtime(host=clock) as runtime:
        snapshot = runtime.handle(execution_id).wait(60)
    assert snapshot.reason == (None if sent == 2 else "reconciliation")
    assert [payment["key"] for payment in shop.ledger] == [shop.ledger[0]["key"]] * sent


def test_a_worker_that_is_told_to_stop_admits_nothing_and_keeps_its_first_deadline(shop):
    shop.before_write = latch = Latch()
    clock, three = FakeClock(), payments(shop)
    with Runtime(host=clock, lease_seconds=1e6) as runtime:
        worker, running = runtime._parts.worker, runtime.start(three)
        latch.reached()
        stops = [threading.Thread(target=worker.stop, args=[grace], daemon=True) for grace in (100, 10_000)]
        drains = []
        worker.claims.drain = lambda: drains.append(None)
        for count, stop in enumerate(stops, 1):
            stop.start()
            until(lambda: len(drains) == count)  # noqa: B023
        late = runtime.start(three)
        clock.jump(200)
        until(lambda: worker.stopped)
        assert (running.snapshot().reason, events(late, "attempt_started")) == ("shutdown", [])
        latch.open()


def test_a_recovered_execution_waits_for_room_in_its_queue():
    latch = Latch()
    hold = step(lambda name: latch(name), name="hold", operation="query")
    job = workflow(lambda name: hold(name), name="job")
    with Runtime(grace_seconds=0) as runtime:
        interrupted = [runtime.options(queue="one").start(job, name).id for name in "ab"]
        latch.reached(2)
    with Runtime(queues={"one": 1}) as runtime:
        latch.reached(3)
        runtime.start(job, "other queue")
        until(lambda: "other queue" in latch.arrivals)
        handles = [runtime.handle(each) for each in interrupted]
        assert [handle.snapshot().status for handle in handles].count("running") == 1
        latch.open()
        assert [handle.wait(60).status for handle in handles] == ["completed"] * 2
