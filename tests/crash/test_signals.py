"""Workers that are frozen, told to stop, or killed by their own step."""

import signal

from support.executions import events
from support.fleet import Hold
from support.payments import payroll, poisoned
from support.waiting import until


def freeze_mid_write(fleet, hold, *, reconciled):
    """Returns the frozen worker and its execution, once another worker has taken that over."""
    frozen = fleet.worker(INTERLOCK_LEASE_SECONDS="0.5")
    handle = fleet.client.start(payroll, fleet.shop.url, ["a", "b"], reconciled)
    hold.reached()
    fleet.freeze(frozen)
    fleet.worker()
    assert handle.wait(60).reason == "reconciliation"
    assert [event.data["reason"] for event in events(handle, "system_interrupted")] == ["lease_expired"]
    return frozen, handle


def assert_fenced(handle):
    [first, *_], [takeover] = events(handle, "attempt_started"), events(handle, "system_interrupted")
    assert [event for event in handle.events(after=takeover.seq) if event.attempt_id == first.attempt_id] == []


def test_a_thawed_worker_writes_nothing_more_and_its_late_outcome_is_only_evidence(fleet, shop):
    shop.after_write = hold = Hold("a")
    frozen, handle = freeze_mid_write(fleet, hold, reconciled=False)
    assert "not known to be dead or done" in " ".join(fleet.client.inbox()[0].notes)

    hold.release()
    frozen.send_signal(signal.SIGCONT)
    until(lambda: events(handle, "late_outcome"))
    state = handle.wait(60)
    assert (state.status, [effect.state for effect in state.effects]) == ("waiting", ["unknown"])
    assert (state.waits[0].late_result, shop.names) == ("receipt-1", ["a"])

    fleet.client.resolve(state.effects[0].id, "applied")
    assert handle.result(60) == ["receipt-1", "receipt-2"]
    assert shop.names == ["a", "b"]
    assert_fenced(handle)


def test_a_write_that_is_not_found_is_not_sent_again_while_its_worker_is_only_frozen(fleet, shop):
    shop.before_write = hold = Hold("a")
    frozen, handle = freeze_mid_write(fleet, hold, reconciled=True)
    assert [event.data["verdict"] for event in events(handle, "effect_checked")] == ["may_be_running"]
    assert (hold.held, shop.names) == (["a"], [])

    hold.release()
    frozen.send_signal(signal.SIGCONT)
    assert handle.result(60) == ["receipt-1", "receipt-2"]
    assert shop.names == ["a", "b"]
    assert_fenced(handle)


def test_a_write_that_is_not_found_is_sent_again_once_the_frozen_worker_is_dead(fleet, shop):
    def lose(payment):
        hold(payment)
        raise ConnectionError

    hold, shop.before_write = Hold("a"), lose
    frozen, handle = freeze_mid_write(fleet, hold, reconciled=True)
    shop.before_write = lambda payment: None
    hold.release()
    fleet.kill(frozen)
    handle.result(60)
    assert shop.names == ["a", "b"]


def test_sigterm_lets_the_running_call_finish_and_the_next_worker_goes_on(fleet, shop):
    shop.after_write = hold = Hold("0")
    names = [str(number) for number in range(100)]
    worker = fleet.worker(INTERLOCK_GRACE_SECONDS="600", SECONDS_BEFORE_SENDING="0.2")
    handle = fleet.client.start(payroll, shop.url, names)
    hold.reached()
    worker.terminate()
    hold.release()
    assert worker.wait(60) == 0, worker.log.read_text()
    state = handle.snapshot()
    assert (state.status, state.reason) == ("paused", "shutdown")
    assert [effect.state for effect in state.effects] == ["succeeded"] * len(shop.ledger) + ["not_started"]

    fleet.work_until_idle()
    assert (handle.snapshot().status, shop.names, events(handle, "effect_unknown")) == ("completed", names, [])


def test_sigterm_gives_up_on_a_call_that_outlasts_the_grace_period(fleet, shop):
    shop.after_write = hold = Hold("a")
    worker = fleet.worker(INTERLOCK_GRACE_SECONDS="0.3")
    handle = fleet.client.start(payroll, shop.url, ["a", "b"])
    hold.reached()
    worker.terminate()
    assert worker.wait(60) == 0, worker.log.read_text()
    state = handle.snapshot()
    assert (state.status, state.reason, state.effects[0].state) == ("paused", "shutdown", "unknown")

    fleet.work_until_idle()
    assert (handle.snapshot().status, shop.names) == ("completed", ["a", "b"])


def test_a_step_that_kills_its_worker_stops_being_retried_and_says_so(fleet, shop):
    handle = fleet.client.start(poisoned, shop.url)
    exits = [fleet.launch("--until-idle", INTERLOCK_MAX_RECOVERIES="2").wait(120) for _ in range(5)]
    assert (exits, shop.names) == ([-signal.SIGKILL] * 3 + [0, 0], ["poison"] * 3)
    state = handle.snapshot()
    assert (state.status, state.reason, state.needs_person) == ("paused", "recovery_limit", True)
    assert "killing the worker" in state.explanation
    assert f"interlock continue {handle.id}" in state.explanation

    handle.resume()
    fleet.work_until_idle(INTERLOCK_MAX_RECOVERIES="2", CURED="1")
    assert handle.snapshot().status == "completed"


def test_a_step_that_kills_its_worker_does_not_strand_the_executions_beside_it(fleet, shop):
    shop.after_write = hold = Hold("a")
    bystander = fleet.client.start(payroll, shop.url, ["a", "b"])
    worker = fleet.worker()
    hold.reached()
    culprit = fleet.client.start(poisoned, shop.url)
    assert worker.wait(60) == -signal.SIGKILL
    hold.release()
    until(lambda: fleet.launch("--until-idle", INTERLOCK_MAX_RECOVERIES="2").wait(120) == 0, 150)
    assert culprit.snapshot().reason == "recovery_limit"
    assert bystander.snapshot().status == "completed"
    assert [name for name in shop.names if name != "poison"] == ["a", "b"]
