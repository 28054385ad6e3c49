"""Workers are killed and frozen, and PostgreSQL and Temporal restarted, while workflows pay."""

import collections
import random
import signal
import time

import pytest
from support.fleet import Fleet
from support.postgres import Postgres
from support.waiting import until

from interlock import StoreError

APP = """
    from interlock import Applied, NotApplied, current, sleep, step, workflow
    from support import shop

    @step(settle=2)
    def pay(url: str, name: str) -> str:
        return shop.pay(url, name, current().idempotency_key)

    @pay.reconciler
    def find(url: str, name: str) -> Applied[str] | NotApplied:
        receipt = shop.find(url, current().idempotency_key)
        return Applied(receipt) if receipt else NotApplied()

    @workflow
    def paying(url: str, number: int) -> None:
        for part in range(3):
            pay(url, f"{number}.{part}")
            sleep(1.5 if (number % 4, part) == (0, 0) else 0)
"""
FAULTS = ["kill", "freeze", "temporal", "kill", "postgres", "freeze"]


@pytest.mark.timeout(600)
def test_a_small_run(temporal, processes, shop, tmp_path, monkeypatch):
    chaos(48, 2, 1, temporal, processes, shop, tmp_path, monkeypatch)


@pytest.mark.opt_in
def test_a_thousand_workflows(temporal, processes, shop, tmp_path, monkeypatch):
    chaos(1000, 4, 3, temporal, processes, shop, tmp_path, monkeypatch)


def chaos(count, size, rounds, temporal, processes, shop, tmp_path, monkeypatch):
    chance, faults, began = random.Random(count), FAULTS * rounds, time.monotonic()
    monkeypatch.syspath_prepend(processes.write("chaotic.py", APP).parent)
    from chaotic import paying

    with Postgres() as postgres:
        variables = {"DB": postgres.url, "LEASE_SECONDS": 3, "MAX_RECOVERIES": 100, "KEY_FILE": tmp_path / "key"}
        for name, value in variables.items():
            monkeypatch.setenv(f"INTERLOCK_{name}", str(value))
        fleet, frozen = Fleet(processes, shop), []

        def launch():
            return processes.start("-m", "interlock", "worker", "chaotic.py")

        def start(number):
            try:
                return fleet.client.options(key=str(number)).start(paying, shop.url, number)
            except StoreError:
                return None

        workers, handles = [launch() for _ in range(size)], []
        for index, fault in enumerate(faults, 1):
            until(lambda: all("Working on" in each.log.read_text() for each in workers))
            before = len(shop.names)
            while len(handles) < count * index // len(faults):
                handles.append(until(lambda: start(len(handles))))
            until(lambda: len(shop.names) > before + 2, 300)  # noqa: B023 (each fault strikes work that is under way)
            while frozen:
                frozen.pop().send_signal(signal.SIGCONT)
            victim = chance.randrange(size)
            if fault == "kill":
                fleet.kill(workers[victim])
                workers[victim] = launch()
            elif fault == "freeze":
                workers[victim].send_signal(signal.SIGSTOP)
                frozen.append(workers[victim])
                thaw_at = time.time() + 4  # Past its lease.
                until(lambda: time.time() > thaw_at)  # noqa: B023
            else:
                temporal.kill() if fault == "temporal" else postgres.crash()
                (temporal if fault == "temporal" else postgres).start()
        for each in frozen:
            each.send_signal(signal.SIGCONT)

        def unfinished():
            return [each for each in fleet.client.executions(limit=count) if each.status != "completed"]

        deadline = time.monotonic() + 120 + count / 2
        while (stranded := unfinished()) and time.monotonic() < deadline:
            time.sleep(0.5)
        paid = collections.Counter(shop.names)
        duplicated = [name for name, times in paid.items() if times > 1]
        lost = [name for number in range(count) for part in range(3) if (name := f"{number}.{part}") not in paid]
        print(
            f"\n{count} workflows, {len(faults)} faults, {time.monotonic() - began:.0f} s: "
            f"{len(duplicated)} duplicated, {len(lost)} lost, {len(stranded)} stranded"
        )
        assert (duplicated, [(each.id, each.status, each.reason) for each in stranded], lost) == ([], [], [])
        assert all(each.poll() is None for each in workers)
        for each in workers:
            fleet.kill(each)
        fleet.client.close()
