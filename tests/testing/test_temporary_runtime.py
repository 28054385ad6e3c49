import asyncio
import threading
from datetime import UTC, datetime, timedelta

import pytest
from support import shop as api
from support.waiting import until

import interlock
from interlock import Expired, NotApplied, Transient, UsageError, ask, capability, current, sleep, step, workflow
from interlock.testing import FakeClock, Stuck, TemporaryRuntime

NEW_YEAR = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture
def runtime():
    with TemporaryRuntime(clock=FakeClock(NEW_YEAR, frozen=True)) as runtime:
        yield runtime


def test_the_store_is_private_to_the_test_and_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("INTERLOCK_DB", str(tmp_path / "real.db"))

    @workflow
    def double(number: int) -> int:
        return 2 * number

    with TemporaryRuntime() as runtime:
        assert runtime.start(double, 4).result() == 8
        assert runtime.path.exists()
    assert not runtime.path.parent.exists()
    assert list(tmp_path.iterdir()) == []


def test_it_serves_async_tests():
    @workflow
    async def double(number: int) -> int:
        return 2 * number

    async def main():
        async with TemporaryRuntime() as runtime:
            return await runtime.start(double, 4)

    assert asyncio.run(main()) == 8


def test_advancing_a_week_fires_each_timer_at_its_own_moment(runtime):
    @workflow
    def daily() -> list[datetime]:
        woken = []
        for _ in range(7):
            sleep(timedelta(days=1))
            woken.append(interlock.now())
        return woken

    handle = runtime.start(daily)
    runtime.advance(days=7, seconds=-1)
    assert handle.snapshot().reason == "timer"
    runtime.advance(1)
    assert handle.snapshot().status == "completed"
    assert handle.result() == [NEW_YEAR + timedelta(days=day) for day in range(1, 8)]


@pytest.mark.parametrize("live", [False, True])
def test_only_a_question_with_a_deadline_expires(runtime, live):
    def asks(timeout: float | None) -> str:
        try:
            return ask("Go?", timeout=timeout)
        except Expired:
            return "expired"

    asking = step(asks) if live else asks

    @workflow
    def question(timeout: float | None) -> str:
        return asking(timeout)

    patient, hurried = runtime.start(question, None), runtime.start(question, 3600)
    runtime.advance(timedelta(weeks=1))
    assert hurried.snapshot().result == "expired"
    assert [wait.execution_id for wait in runtime.inbox()] == [patient.id]
    assert runtime.finish(patient, lambda wait: runtime.answer(wait.id, "yes")) == "yes"


def test_a_write_that_was_not_found_is_sent_again_after_its_settle_time(runtime, shop):
    def lose_once(payment):
        shop.before_write = lambda payment: None
        raise ConnectionError

    shop.before_write = lose_once

    @step(settle=600)
    def pay() -> str:
        return api.pay(shop.url, "a", current().idempotency_key)

    pay.reconciler(lambda: NotApplied())

    @workflow
    def payroll() -> str:
        return pay()

    handle = runtime.start(payroll)
    runtime.advance(599)
    assert shop.names == []
    runtime.advance(1)
    assert (handle.snapshot().status, shop.names) == ("completed", ["a"])


def test_a_backoff_passes_by_itself_on_a_running_clock():
    tries = []

    @step(operation="query")
    def flaky() -> int:
        tries.append(1)
        if len(tries) == 1:
            raise Transient
        return len(tries)

    @workflow
    def look() -> int:
        return flaky()

    with TemporaryRuntime() as runtime:
        assert runtime.start(look).result(timeout=60) == 2


def test_a_jump_reaches_the_deadline_of_a_running_call_and_advance_does_not(runtime):
    entered, released = threading.Event(), threading.Event()

    @step(timeout=300)
    def hang() -> None:
        entered.set()
        released.wait()

    @workflow
    def hanging() -> None:
        hang()

    handle = runtime.start(hanging)
    until(entered.is_set)
    runtime.patience = 0.05
    with pytest.raises(TimeoutError, match=r"hang\(\) is still running.*clock.jump"):
        runtime.advance(hours=1)
    runtime.clock.jump(minutes=5)
    assert [(effect.state, effect.reason) for effect in handle.wait(60).effects] == [("unknown", "timeout")]
    released.set()


def test_finish_plays_the_person_and_skips_time(runtime, shop):
    @capability
    def refund(order: str) -> str:
        return api.pay(shop.url, order)

    @workflow
    def slow_refund() -> str:
        sleep(timedelta(days=30))
        return refund(ask("Which order?"))

    def person(wait):
        runtime.approve(wait.id) if wait.kind == "approval" else runtime.answer(wait.id, "A17")

    assert runtime.finish(runtime.start(slow_refund), person) == "receipt-1"
    assert shop.names == ["A17"]


@pytest.mark.parametrize("person", [None, lambda wait: None])
def test_finish_names_the_wait_that_nobody_settles(runtime, person):
    @workflow
    def question() -> str:
        return ask("Which order?")

    with pytest.raises(Stuck, match=r"question: Which order\?\n.*on_wait"):
        runtime.finish(runtime.start(question), person)


@pytest.mark.parametrize("seconds", [-1, float("inf"), float("nan")])
def test_the_clock_moves_only_forward(runtime, seconds):
    with pytest.raises(UsageError, match="finite duration"):
        runtime.advance(seconds)
    assert runtime.clock.now() == NEW_YEAR.timestamp()
