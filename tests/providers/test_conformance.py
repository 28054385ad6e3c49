"""What every provider must do. Writes are counted by the shop."""

import contextlib
import threading
import time

import pytest
from support import payments
from support.executions import PATIENCE, events, only_wait, reaches
from support.fleet import Fleet, Hold
from support.waiting import until
from temporalio.client import Client

from interlock import Runtime, sleep, spawn, workflow
from interlock.core.errors import StoreUnavailable
from interlock.engine.claims import Claims

pytestmark = pytest.mark.store("sqlite", "postgres")


class Local:
    name = None

    def dispatch_again(self, runtime, execution_id):
        runtime._parts.worker.wake()

    def lose_acknowledgement(self, monkeypatch, lost):
        take = Claims.take

        def taking(claims):
            if (taken := take(claims)) and not lost.is_set():
                lost.set()
                raise StoreUnavailable("The claim's commit was not confirmed.")
            return taken

        monkeypatch.setattr(Claims, "take", taking)

    @contextlib.contextmanager
    def out_of_reach(self, fleet):
        with fleet.lock_store():
            yield


class OnTemporal:
    name = "temporal"

    def __init__(self, server):
        self._server = server

    def dispatch_again(self, runtime, execution_id):
        workflow_id = f"{runtime._parts.worker.providers[1].task_queue}/{execution_id}"
        with contextlib.suppress(Exception):  # So that the next one is a new workflow, with a new activity.
            self._server.ask(lambda client: client.get_workflow_handle(workflow_id).terminate())
        runtime._parts.worker.providers[1]._send(execution_id)

    def lose_acknowledgement(self, monkeypatch, lost):
        start = Client.start_workflow

        async def starting(*arguments, **options):
            await start(*arguments, **options)
            lost.set()
            raise TimeoutError

        monkeypatch.setattr(Client, "start_workflow", starting)

    @contextlib.contextmanager
    def out_of_reach(self, fleet):
        self._server.kill()
        yield
        self._server.start()


@pytest.fixture(params=["local", "temporal"])
def provider(request, isolated, monkeypatch):
    monkeypatch.setenv("INTERLOCK_LEASE_SECONDS", "4")
    return Local() if request.param == "local" else OnTemporal(request.getfixturevalue("temporal"))


@pytest.fixture
def fleet(provider, processes, shop):
    fleet = Fleet(processes, shop)
    yield fleet
    fleet.client.close()


@pytest.fixture
def hold(shop):
    shop.before_write = hold = Hold()
    yield hold
    hold.release()


@workflow
def patient(url: str, seconds: float) -> list[str]:
    sleep(seconds)
    return spawn(payments.payroll, url, ["late"]).result()


def attempts(handle, provider):
    started = events(handle, "attempt_started")
    assert {each.data.get("provider") for each in started} == {provider.name}
    return [each.data["cause"] for each in started]


def test_a_repeated_dispatch_makes_no_second_attempt(provider, shop, hold):
    with Runtime() as runtime, Runtime() as other:
        handle = runtime.start(payments.payroll, shop.url, ["a", "b"])
        hold.reached()
        for each in (runtime, other, runtime):
            provider.dispatch_again(each, handle.id)
        hold.release()
        handle.result(PATIENCE)
        provider.dispatch_again(other, handle.id)
        other.start(payments.payroll, shop.url, []).result(PATIENCE)
        assert (shop.names, attempts(handle, provider)) == (["a", "b"], ["initial"])


def test_a_lost_acknowledgement_repeats_and_loses_nothing(provider, fleet, shop, monkeypatch):
    provider.lose_acknowledgement(monkeypatch, lost := threading.Event())
    handle = fleet.client.start(payments.payroll, shop.url, ["a"])
    with Runtime():
        handle.result(PATIENCE)
    assert (lost.is_set(), shop.names) == (True, ["a"])


def test_while_it_cannot_be_reached_nothing_runs_elsewhere_and_then_all_does(provider, fleet, shop):
    handles = [fleet.client.start(payments.payroll, shop.url, [name]) for name in "abc"]
    with provider.out_of_reach(fleet):
        worker = fleet.launch()
        until(lambda: "does not answer" in worker.log.read_text() or provider.name is None)
        assert shop.names == []
    for handle in handles:
        handle.result(PATIENCE)
        assert attempts(handle, provider) == ["initial"]
    assert sorted(shop.names) == ["a", "b", "c"]


def test_cancel_reaches_what_runs_and_what_is_still_to_come(provider, shop, hold):
    with Runtime(grace_seconds=0) as runtime:
        running = runtime.start(payments.payroll, shop.url, ["a", "b"])
        sleeping = runtime.start(patient, shop.url, 3600)
        hold.reached()
        reaches(sleeping, "waiting", "timer")
        for handle in (running, sleeping):
            handle.cancel()
            reaches(handle, "cancelled")
        hold.release()
        until(lambda: [each.state for each in running.snapshot().effects] == ["succeeded"])
    assert shop.names == ["a"]


def test_a_timer_and_a_child_wake_it_with_no_worker_held(provider, shop):
    with Runtime() as runtime:
        began, handle = time.time(), runtime.start(patient, shop.url, 3)
        assert (handle.result(PATIENCE), time.time() - began > 2.9) == (["receipt-1"], True)
        assert attempts(handle, provider)[:2] == ["initial", "timer"]


def test_an_answer_wakes_it_on_another_worker_and_only_a_resume_makes_an_attempt(provider, fleet, shop):
    with Runtime() as runtime:
        wait = only_wait(runtime.start(payments.asked_payment, shop.url), "question")
    (handle := fleet.client.handle(wait.execution_id)).pause()
    fleet.client.answer(wait.id, "a")
    with Runtime():
        handle.resume()
        handle.result(PATIENCE)
    assert (shop.names, attempts(handle, provider)) == (["a"], ["initial", "continue"])


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_the_attempt_of_a_lost_worker_is_taken_over_and_its_write_is_not_repeated(provider, fleet, shop, hold, fate):
    worker, handle = fleet.worker(), fleet.client.start(payments.payroll, shop.url, ["a", "b"])
    hold.reached()
    getattr(fleet, fate)(worker)
    hold.release()
    fleet.drain_shop()
    fleet.worker()
    handle.result(PATIENCE)
    assert (shop.names, attempts(handle, provider)[:2]) == (["a", "b"], ["initial", "recovery"])
