"""Faults that other agent tools show after a kill: lost waits, wedged commands, stranded runs, lost input."""

import threading
import time

import pytest
from support.executions import events, receipt_of
from support.fleet import Hold
from support.payments import approved_payment, asked_payment, live_payment, payroll, steered
from support.waiting import until


def test_an_approval_and_a_question_keep_their_ids_and_can_be_answered(fleet, shop):
    client, worker = fleet.client, fleet.worker()
    handles = [client.start(program, shop.url) for program in (approved_payment, asked_payment)]
    approval, question = (handle.wait(60).waits[0] for handle in handles)
    fleet.kill(worker)
    fleet.work_until_idle()
    assert ({wait.id for wait in client.inbox()}, shop.names) == ({approval.id, question.id}, [])

    client.approve(approval.id)
    client.answer(question.id, "asked")
    fleet.work_until_idle()
    assert [handle.snapshot().status for handle in handles] == ["completed"] * 2
    assert sorted(shop.names) == ["approved", "asked"]


def test_the_question_of_a_running_query_is_closed_and_asked_again(fleet, shop):
    client, worker = fleet.client, fleet.worker()
    handle = client.start(live_payment, shop.url)
    [lost] = handle.wait(60).waits
    fleet.kill(worker)
    fleet.worker()
    [again] = until(lambda: [wait for wait in client.inbox() if wait.id != lost.id])
    assert (client.wait_view(lost.id).state, again.prompt) == ("closed", lost.prompt)
    client.answer(again.id, "asked")
    handle.result(60)
    assert shop.names == ["asked"]


def test_a_question_that_nobody_answers_does_not_hold_up_the_recovery_of_another(fleet, shop):
    client, asked = fleet.client, set()
    for _ in range(2):
        client.start(live_payment, shop.url)
    for _ in range(3):
        worker = fleet.worker()
        until(lambda: len({wait.id for wait in client.inbox()} - asked) == 2)
        asked.update(wait.id for wait in client.inbox())
        fleet.kill(worker)


ARGUMENTS = {
    "steer": {"text": "Hurry."},
    "signal": {"name": "go", "value": 1},
    "code": {"mode": "latest"},
    "budget": {"effects": 100},
    "fork": {"acknowledge": True},
    "retry": {"acknowledge": True},
}


@pytest.mark.parametrize("reconciled", [True, False])
@pytest.mark.parametrize(("command", "status"), [("pause", "paused"), ("cancel", "cancelled")])
def test_a_kill_with_a_command_pending_ends_in_a_state_whose_commands_all_work(
    fleet, shop, command, status, reconciled
):
    """One execution for each command that could be offered, since trying one changes what is offered."""
    shop.after_write = hold = Hold()
    client, worker = fleet.client, fleet.worker()
    handles = [client.start(payroll, shop.url, [f"{number}a", f"{number}b"], reconciled) for number in range(9)]
    hold.reached(len(handles))
    fleet.freeze(worker)  # So that it cannot act on the commands.
    assert {client._parts.command(command, handle.id, {}).state for handle in handles} == {"accepted"}
    fleet.kill(worker)
    hold.release()
    fleet.work_until_idle()

    states = [handle.snapshot() for handle in handles]
    assert {(state.status, state.receipts[0].state) for state in states} == {(status, "applied")}
    assert {state.effects[0].state for state in states} == {"succeeded" if reconciled else "unknown"}
    assert len(client.inbox()) == (0 if reconciled else len(handles))
    assert sorted(shop.names) == [f"{number}a" for number in range(9)]

    [offered] = {tuple(state.commands) for state in states}
    spare = {handle.id for handle in handles[len(offered) :]}
    for wait in client.inbox():
        if wait.execution_id in spare:
            client.resolve(wait.effect_id, "abandon")
    for handle, kind in zip(handles[: len(offered)], offered, strict=True):
        client._parts.command(kind, handle.id, ARGUMENTS.get(kind, {}))
    for wait in client.inbox():
        client.resolve(wait.effect_id, "applied", result="found")
    fleet.work_until_idle()
    for handle, kind in zip(handles, offered, strict=False):
        [receipt] = [receipt for receipt in handle.snapshot().receipts[1:] if receipt.kind == kind]
        assert receipt.state == "applied" or (kind in ("steer", "signal") and receipt.state == "accepted"), receipt
    assert {execution.status for execution in client.executions()} <= {"paused", "cancelled", "completed"}
    assert len(shop.names) == len(set(shop.names))


def test_fifty_runs_finish_although_the_store_is_down_in_the_middle_of_recovery(fleet, shop):
    shop.after_write = hold = Hold()
    client, worker = fleet.client, fleet.worker()
    names = [[f"{number}a", f"{number}b"] for number in range(50)]
    handles = [client.start(payroll, shop.url, pair) for pair in names]
    hold.reached(50)
    fleet.kill(worker)
    hold.release()

    first, locks = threading.Lock(), []

    def take_the_store_down(payment):
        if first.acquire(blocking=False):
            locks.append(fleet.lock_store())

    shop.after_write = take_the_store_down
    worker = fleet.worker(INTERLOCK_CONCURRENCY="8", INTERLOCK_STORE_TIMEOUT_SECONDS="0.1", INTERLOCK_LEASE_SECONDS="1")
    until(lambda: locks)
    states = [handle.snapshot() for handle in handles]
    assert sum(state.effects[0].state == "unknown" for state in states) >= 40, "recovery was nearly over"
    dispatched = {effect.arguments["name"] for state in states for effect in state.effects if effect.dispatches}
    with locks[0]:
        time.sleep(2)
        assert set(shop.names) <= dispatched, "a write was sent while the store was down"

    assert all(len(handle.result(120)) == 2 for handle in handles)
    assert sorted(shop.names) == sorted(name for pair in names for name in pair)
    assert worker.poll() is None


@pytest.mark.parametrize(("during", "heard"), [("a", [["Hurry."], []]), ("b", [[], ["Hurry."]])])
def test_a_steer_just_before_a_kill_stays_visibly_queued_and_is_applied_once(fleet, shop, during, heard):
    shop.after_write = hold = Hold(during)
    worker = fleet.worker()
    handle = fleet.client.start(steered, shop.url)
    hold.reached()
    receipt = handle.steer("Hurry.")
    fleet.kill(worker)

    assert receipt_of(handle, receipt).state == "accepted"
    fleet.work_until_idle()
    assert (handle.result(0), receipt_of(handle, receipt).state, len(events(handle, "system_interrupted"))) == (
        heard,
        "applied",
        1,
    )
