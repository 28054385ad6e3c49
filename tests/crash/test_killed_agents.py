"""No crash and no failed write leaves a history that a strict model refuses, or that hides a refund."""

import signal
import time
from pathlib import Path

import pytest
from support.executions import events, only_wait, receipt_of
from support.fleet import Hold
from support.models import SUMMARY, Scripted, call, prompts, results, thinking
from support.refunds import requests, support
from support.waiting import until

from interlock import Agent, Applied, NotApplied, capability, current
from interlock.testing import crash_at_every_point


@pytest.mark.store("sqlite")
def test_a_two_tool_run_survives_every_commit_and_its_conversation_goes_on():
    ledger = []

    @capability(operation="query")
    def find_order(order_id: str) -> str:
        return "paid"

    @capability
    def refund(order_id: str) -> str:
        ledger.append(current().idempotency_key)
        return "refunded"

    refund.reconciler(lambda order_id: Applied("refunded") if current().idempotency_key in ledger else NotApplied())
    both = [thinking("It is due."), call("find_order", order_id="A17"), call("refund", order_id="A17")]
    model = Scripted(both, "Done.")
    agent = Agent("two tools", model=model, capabilities=[find_order, refund])

    def scenario(runtime):
        ledger.clear()
        chat = runtime.conversation()
        turn = chat.send(agent, "Refund A17.")
        assert runtime.finish(turn, lambda wait: runtime.approve(wait.id)) == "Done."
        runtime.stop_crashing()
        assert [(message.kind, message.state, message.text) for message in chat.messages()] == [
            ("prompt", "done", "Refund A17."),
            ("reply", "done", ""),
            ("result", "done", "paid"),
            ("result", "done", "refunded"),
            ("reply", "done", "Done."),
        ]
        assert chat.send(agent, "Thanks.").result() == "Done."
        assert (prompts(model.requests[-1]), results(model.requests[-1])) == (
            ["Refund A17.", "Thanks."],
            ["paid", "refunded"],
        )
        assert chat.compact(agent).result() == SUMMARY
        assert len(ledger) == 1

    trials = crash_at_every_point(scenario)
    assert any("effect_resolved(refund)" in crashes[-1].records for crashes in trials[1:])


def approved_refund(fleet, **variables):
    worker = fleet.worker(app="refunds", SHOP=fleet.shop.url, **variables)
    chat = fleet.client.conversation()
    turn = chat.send(support, "Refund A17.")
    fleet.client.approve(only_wait(turn, "approval").id)
    return worker, chat, turn


@pytest.mark.store("sqlite")
@pytest.mark.parametrize("then", ["the disk has room again", "the worker is killed"])
def test_the_model_waits_for_the_store_write_that_follows_an_approved_refund(fleet, shop, then):
    worker, chat, turn = approved_refund(fleet, FILL_THE_DISK="1")
    until(Path("full").exists)
    time.sleep(0.5)  # What is tested is that nothing happens in this time.
    assert [effect.state for effect in turn.snapshot().effects] == ["succeeded", "dispatched"]
    assert len(requests()) == 1

    if then == "the worker is killed":
        fleet.kill(worker)
        fleet.worker(app="refunds", SHOP=shop.url)
    else:
        worker.send_signal(signal.SIGUSR1)
    assert turn.result(60) == "Refunded."
    assert len(events(turn, "effect_unknown")) == (then == "the worker is killed")
    chat.send(support, "Did it go through?").result(60)
    assert [request["results"] for request in requests()] == [[], ["receipt-1"], ["receipt-1"]]
    assert shop.names == ["A17"]


def test_a_steer_just_before_a_kill_reaches_the_model_once(fleet, shop):
    shop.after_write = hold = Hold()
    worker, chat, turn = approved_refund(fleet)
    hold.reached()
    steer = turn.steer("Be brief.")
    fleet.kill(worker)
    assert receipt_of(turn, steer).state == "accepted"

    fleet.work_until_idle(app="refunds", SHOP=shop.url)
    assert (turn.result(0), receipt_of(turn, steer).state) == ("Refunded.", "applied")
    assert requests()[1:] == [{"prompts": ["Refund A17.", "Be brief."], "results": ["receipt-1"]}]
    assert ([message.kind for message in chat.messages()].count("steer"), shop.names) == (1, ["A17"])
