"""SIGKILL at seeded moments during 20 payments, judged by the ledger of a shop that ignores idempotency keys."""

import random
import time
from collections import Counter

import pytest
from support.executions import events
from support.payments import payroll
from support.waiting import until

PAYMENTS = 20
LATENCY = 0.01
"""Before a request is sent, and again after the shop has taken it. A kill in either leaves a doubt."""
MAX_ROUNDS = 10


class Killer:
    def __init__(self, fleet, seed):
        self.fleet = fleet
        self.random = random.Random(seed)
        self.process = None
        fleet.shop.after_write = lambda payment: time.sleep(LATENCY)

    def start_worker(self):
        self.process = self.fleet.worker(SECONDS_BEFORE_SENDING=str(LATENCY), INTERLOCK_MAX_RECOVERIES="1000")

    def kill_and_restart(self, handle):
        """With no more payments to wait for, the kill falls into the recovery from the last one."""
        ledger = self.fleet.shop.ledger
        goal = len(ledger) + self.random.choice([0, 1, 1, 2, 3])
        until(lambda: len(ledger) >= goal or (state := handle.snapshot()).ended or state.needs_person)
        time.sleep(self.random.uniform(0, 2.5 * LATENCY))
        self.fleet.kill(self.process)
        self.fleet.drain_shop()
        self.start_worker()


def rounds(fleet, verdicts, *, reconciled):
    """Payrolls, until kills have landed on both sides of the shop's write."""
    for number in range(MAX_ROUNDS):
        names = [f"{number}-{each}" for each in range(PAYMENTS)]
        first = len(fleet.shop.ledger)
        handle = fleet.client.start(payroll, fleet.shop.url, names, reconciled)
        yield handle
        assert fleet.shop.names[first:] == names, "a payment was duplicated or lost"
        assert handle.result() == [payment["receipt"] for payment in fleet.shop.ledger[first:]]
        assert fleet.client.inbox() == []
        verdicts.update(event.data["verdict"] for event in events(handle, "effect_resolved"))
        if verdicts["applied"] >= 2 and verdicts["not_applied"] >= 2:
            return
    pytest.fail(f"Too few kills left a doubt: {verdicts}")


def test_with_a_reconciler_nothing_is_duplicated_or_lost(fleet):
    killer = Killer(fleet, seed=1)
    killer.start_worker()
    for handle in rounds(fleet, Counter(), reconciled=True):
        while not (state := handle.snapshot()).ended:
            assert not state.needs_person, state.waits
            killer.kill_and_restart(handle)


def test_without_a_reconciler_each_doubt_is_in_the_inbox_until_it_is_resolved(fleet):
    killer, client = Killer(fleet, seed=3), fleet.client
    killer.start_worker()
    for handle in rounds(fleet, Counter(), reconciled=False):
        while not handle.snapshot().ended:
            killer.kill_and_restart(handle)
            if (state := handle.wait(60)).ended:
                break
            [unknown] = [effect for effect in state.effects if effect.state == "unknown"]
            [wait] = client.inbox()
            assert (wait.kind, wait.effect_id) == ("reconciliation", unknown.id)

            paid = list(fleet.shop.names)
            if killer.random.random() < 0.3:
                killer.kill_and_restart(handle)
                assert ([each.id for each in client.inbox()], fleet.shop.names) == ([wait.id], paid)

            if wait.arguments["name"] in paid:
                client.resolve(unknown.id, "applied", result=fleet.shop.ledger[-1]["receipt"])
            else:
                client.resolve(unknown.id, "not_applied")
