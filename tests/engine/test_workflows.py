"""Replay of plain functions: loops, nesting, branches, timers, mismatches and parking."""

import contextlib
import re
import secrets
import threading
from datetime import datetime, timedelta
from functools import partial

import pytest
from support import shop as client
from support.executions import Latch, events, failure_of, only_wait, reaches, states

import interlock
from interlock import Runtime, UsageError, ask, capability, parallel, sleep, step, workflow


@pytest.fixture
def pay(shop):
    @step
    def pay(name: str) -> str:
        return client.pay(shop.url, name)

    return pay


def test_a_workflow_goes_on_in_another_runtime_where_it_stood(shop, pay):
    @workflow
    def payroll(names: list[str]) -> int:
        paid = 0
        for name in names:
            if name != "b" or ask(f"Pay {name}?", options=["yes", "no"]) == "yes":
                paid += bool(pay(name))
        return paid

    with Runtime() as first:
        wait = only_wait(first.options(key="december").start(payroll, ["a", "b", "c"]), "question")
    with Runtime() as second:
        handle = second.options(key="december").start(payroll, ["a", "b", "c"])
        assert only_wait(handle, "question").id == wait.id
        second.answer(wait.id, "yes")
        assert handle.result(60) == 3
    assert shop.names == ["a", "b", "c"]


def test_a_key_names_one_input(runtime, pay):
    payout = workflow(lambda name: pay(name), name="payout")
    runtime.options(key="k").start(payout, "a")
    with pytest.raises(interlock.CommandRejected, match='name was "a" and is now "b"'):
        runtime.options(key="k").start(payout, "b")
    assert len(runtime.executions()) == 1


def test_one_key_from_many_threads_starts_one_execution(runtime, shop, pay):
    payout, handles = workflow(lambda: pay("a"), name="payout"), []
    threads = [
        threading.Thread(target=lambda: handles.append(runtime.options(key="k").start(payout))) for _ in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [handle.result(60) for handle in handles] == ["receipt-1"] * 8


def test_nested_workflows_keep_their_parentage(runtime, pay):
    @workflow
    def team(names: list[str]):
        return [pay(name) for name in names]

    @workflow
    def company():
        team(["a", "b"])
        parallel({"x/y": lambda: team(["c"])})

    positions = [effect.position for effect in runtime.start(company).wait(60).effects]
    assert positions == [
        "0/team/0",
        "0/team/1",
        f"1/{runtime._parts.journal.signer.digest('branch', 'x/y')[:16]}/0/team/0",
    ]


def test_a_workflow_is_not_called_directly_or_started_from_another(runtime):
    inner = workflow(lambda: 1, name="inner")
    with pytest.raises(UsageError, match=r"runtime.start\(inner"):
        inner()
    assert "spawn()" in str(failure_of(runtime.start(workflow(lambda: runtime.start(inner), name="outer"))))


def test_branches_run_side_by_side_up_to_their_limit(runtime):
    three = threading.Barrier(3, timeout=60)
    running, most = set(), []

    @step
    def work(number: int) -> int:
        running.add(number)
        three.wait()
        most.append(len(running))
        running.remove(number)
        return number

    @workflow
    def fan():
        return parallel({str(number): partial(work, number) for number in range(9)}, limit=3)

    assert list(runtime.start(fan).result(60).values()) == list(range(9))
    assert max(most) == 3


def test_one_branch_waiting_neither_loses_nor_repeats_anothers_work(runtime, shop, pay):
    @workflow
    def both():
        return parallel(
            {
                "first": lambda: [pay("a"), ask("First?"), pay("b")],
                "second": lambda: [ask("Second?"), pay("c")],
                "free": lambda: pay("d"),
            }
        )

    handle = runtime.start(both)
    waits = {wait.prompt: wait.id for wait in handle.wait(60).waits}
    assert sorted(shop.names) == ["a", "d"]
    runtime.answer(waits["Second?"], "2")
    assert only_wait(handle, "question").id == waits["First?"]
    runtime.answer(waits["First?"], "1")
    assert handle.result(60)["second"] == ["2", "receipt-3"]
    assert shop.names[2:] == ["c", "b"]


def test_a_failing_branch_lets_the_others_finish(runtime, shop, pay):
    @workflow
    def both():
        parallel({"bad": lambda: 1 / 0, "worse": lambda: {}["key"], "good": lambda: [pay("a"), pay("b")]})

    assert isinstance(failure_of(runtime.start(both)), ZeroDivisionError)
    assert shop.names == ["a", "b"]


def test_branches_that_share_state_replay_in_their_recorded_order(runtime, pay):
    first_may_end, passes = threading.Event(), []

    @step(operation="query")
    def slow():
        assert first_may_end.wait(60)

    @step(operation="query")
    def release():
        first_may_end.set()

    @workflow
    def shared():
        order = []
        parallel({"a": lambda: (slow(), order.append("a")), "b": lambda: (pay("b"), order.append("b"), release())})
        passes.append(order)
        pay("".join(order))
        return ask("Done?")

    handle = runtime.start(shared)
    runtime.answer(only_wait(handle, "question").id, "yes")
    assert handle.result(60) == "yes"
    assert passes == [["b", "a"]] * 2


def test_branches_may_have_long_names(runtime, pay):
    url = secrets.token_hex(2000)
    wide = workflow(lambda: len(parallel({f"{url}{end}": partial(pay, end) for end in "ab"})), name="wide")
    assert runtime.start(wide).result(60) == 2


def test_a_duration_may_be_a_librarys_own_float(runtime):
    class Float64(float):
        def __repr__(self):
            return "np.float64(0.01)"

        def __radd__(self, other):
            return Float64(other + float(self))

    assert runtime.start(workflow(lambda: sleep(Float64(0.01)), name="nap")).wait(60).status == "completed"


def test_too_many_branches_are_refused_before_any_runs(shop, pay):
    with Runtime(max_branches=2) as runtime:
        wide = workflow(lambda: parallel({name: partial(pay, name) for name in "abc"}), name="wide")
        assert "max_branches" in str(failure_of(runtime.start(wide)))
    assert shop.names == []


def test_a_long_sleep_holds_no_worker_and_keeps_its_deadline():
    nap = workflow(lambda: sleep(timedelta(days=7)), name="nap")
    with Runtime() as first:
        handle = first.start(nap)
        [timer] = reaches(handle, "waiting", "timer").waits
        assert timer.due_at == pytest.approx(timer.opened_at + 7 * 86_400)
    with Runtime() as second:
        handle = second.handle(handle.id)
        handle.pause()
        handle.resume()
        assert reaches(handle, "waiting", "timer").waits == [timer]
        assert second.inbox() == []


def test_a_short_sleep_is_sat_out_in_one_attempt(runtime):
    @workflow
    def nap() -> timedelta:
        before = interlock.now()
        sleep(0.05)
        return interlock.now() - before

    handle = runtime.start(nap)
    assert handle.result(60) >= timedelta(seconds=0.049)
    assert len(events(handle, "attempt_started")) == 1


def test_time_random_numbers_and_ids_are_the_same_on_replay(runtime):
    passes = []

    @workflow
    def recorded():
        passes.append((interlock.now(), interlock.random(), interlock.uuid4(), interlock.uuid4()))
        ask("Done?")

    handle = runtime.start(recorded)
    runtime.answer(only_wait(handle, "question").id, "")
    handle.result(60)
    (moment, number, one, another), again = passes
    assert again == passes[0]
    assert isinstance(moment, datetime)
    assert 0 <= number < 1
    assert one != another
    assert one.version == 4


@pytest.mark.parametrize(
    ("second_pass", "difference"),
    [
        ("other argument", 'now calls\n  pay {"name":"z"}'),
        ("other call", "now calls\n  question"),
        ("skips", "never gets there"),
        ("raises", "raises ZeroDivisionError"),
    ],
)
def test_a_mismatch_pauses_with_the_difference_before_any_new_effect(runtime, shop, pay, second_pass, difference):
    mood = ["first"]

    @workflow
    def fickle():
        match mood[0]:
            case "other argument":
                pay("z")
            case "other call":
                ask("What?")
            case "skips":
                return None
            case "raises":
                return 1 / 0
        pay("a")
        ask("Go on?")
        return pay("b")

    handle = runtime.start(fickle)
    wait = only_wait(handle, "question")
    mood[0] = second_pass
    runtime.answer(wait.id, "")
    explanation = reaches(handle, "paused", "mismatch").explanation
    assert 'pay {"name":"a"}' in explanation
    assert difference in explanation
    assert shop.names == ["a"]
    mood[0] = "first"
    handle.resume()
    assert handle.result(60) == "receipt-2"


def test_nothing_new_is_sent_until_every_recorded_effect_is_reached(runtime, shop, pay):
    branches = {"old": lambda: pay("a"), "asks": lambda: ask("Go on?")}
    handle = runtime.start(workflow(lambda: parallel(branches), name="shifting"))
    wait = only_wait(handle, "question")
    branches["new"] = branches.pop("old")
    runtime.answer(wait.id, "")
    reaches(handle, "paused", "mismatch")
    assert shop.names == ["a"]


def test_code_that_swallows_the_parking_gets_no_effect_and_no_result(runtime, shop, pay):
    @capability
    def refund():
        return client.pay(shop.url, "refund")

    unwound = threading.Event()

    @workflow
    def greedy():
        try:
            return refund()
        except BaseException:
            with contextlib.suppress(BaseException):
                pay("in except")
            return "swallowed"
        finally:
            with contextlib.suppress(BaseException):
                pay("in finally")
            unwound.set()

    handle = runtime.start(greedy)
    wait = only_wait(handle, "approval")
    assert unwound.wait(60)
    assert (handle.snapshot().status, shop.names) == ("waiting", [])
    runtime.approve(wait.id)
    assert handle.result(60) == "receipt-1"
    assert shop.names == ["refund", "in finally"]


def test_a_dispatched_sibling_finishes_before_the_attempt_parks(runtime, shop, pay):
    shop.before_write = latch = Latch()
    handle = runtime.start(workflow(lambda: parallel({"a": lambda: pay("a"), "b": lambda: ask("B?")}), name="both"))
    latch.reached()
    assert handle.snapshot().status == "running"
    latch.open()
    only_wait(handle, "question")
    assert states(handle) == [("pay", "succeeded")]


def test_a_failure_keeps_its_exception_and_traceback(runtime):
    @workflow
    def doomed():
        raise LookupError("no such month")

    handle = runtime.start(doomed)
    assert repr(failure_of(handle)) == "LookupError('no such month')"
    snapshot = handle.snapshot()
    assert (snapshot.reason, snapshot.error) == ("exception", "LookupError: no such month")
    assert "in doomed" in snapshot.traceback


def test_a_traceback_shows_the_programs_frames_and_none_of_the_runtimes(runtime):
    @step
    def ship():
        raise interlock.NotPerformed("closed")

    @workflow
    def order():
        ship()

    shown = runtime.start(order).wait(60).traceback
    assert re.findall(r'File "(.*)", line \d+, in (.*)', shown) == [(__file__, "ship"), (__file__, "order")]
    assert shown.endswith("\nNotPerformed: closed\n")


def test_an_input_that_cannot_be_stored_is_refused_before_anything_runs(runtime):
    anything = workflow(lambda value: None, name="anything")
    for value in (object(), datetime(2026, 1, 1), {1: "a"}, "\ud800", float("nan")):
        with pytest.raises(UsageError, match="cannot be stored"):
            runtime.start(anything, value)
    assert runtime.executions() == []


def test_a_result_that_cannot_be_stored_fails_the_execution(runtime):
    assert "cannot be stored" in str(failure_of(runtime.start(workflow(lambda: object(), name="odd"))))


def test_waiting_for_a_result_gives_up_with_the_reason(runtime):
    handle = runtime.start(workflow(lambda: ask("Well?"), name="asks"))
    only_wait(handle, "question")
    with pytest.raises(TimeoutError, match="It has a question"):
        handle.result(0.01)


def test_two_closures_of_one_name_each_run_their_own_executions(runtime):
    def make(value):
        @workflow
        def constant():
            ask("Now?")
            return value

        return constant

    handles = [runtime.start(make(value)) for value in (1, 2)]
    for handle in handles:
        runtime.answer(only_wait(handle, "question").id, "")
    assert [handle.result(60) for handle in handles] == [1, 2]
