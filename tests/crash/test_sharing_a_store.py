"""Several processes on one file, and who owns what."""

import json
import time
from collections import Counter

import pytest
from support.executions import events
from support.fleet import Hold
from support.payments import payroll
from support.waiting import until

from interlock import Runtime

AT_ONCE = """
    import json, pathlib, sys, time
    from interlock import Runtime
    from support.payments import payroll

    url, me, stores, runs = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    for store in range(stores):
        pathlib.Path(f"ready-{store}-{me}").touch()
        while not pathlib.Path(f"go-{store}").exists():
            time.sleep(0.0005)
        with Runtime(f"store-{store}/shared.db") as runtime:
            handles = [runtime.options(key="common").start(payroll, url, [f"{store}-common"])]
            for run in range(runs):
                handles.append(runtime.start(payroll, url, [f"{store}-{me}-{run}-{each}" for each in range(4)]))
            for handle in handles:
                handle.result(120)
            print(json.dumps(handles[0].id))
"""


def together(processes, shop, *, stores, runs, count=4):
    """Each process opens each store at the same moment as the others, works on it, and leaves."""
    processes.write("at_once.py", AT_ONCE)
    started = [processes.start("at_once.py", shop.url, str(me), str(stores), str(runs)) for me in range(count)]

    def ready(store):
        for process in started:
            assert process.poll() is None, process.log.read_text()
        return len(list(processes.folder.glob(f"ready-{store}-*"))) == count

    for store in range(stores):
        until(lambda: ready(store), 120)  # noqa: B023
        if store % 2:  # Both ways of being empty: no file, and a file of no bytes.
            processes.write(f"store-{store}/shared.db", "")
        processes.write(f"go-{store}", "")
    for process in started:
        assert process.wait(120) == 0, process.log.read_text()
    outputs = {process.log.read_text() for process in started}
    assert len(outputs) == 1, "each process must print the same ids, and no warning"
    assert len([json.loads(line) for line in outputs.pop().splitlines()]) == stores
    assert Counter(Counter(shop.names).values()) == {1: stores * (1 + count * runs * 4)}


@pytest.mark.store("sqlite")
def test_processes_that_start_at_once_on_an_empty_store_agree(processes, shop):
    together(processes, shop, stores=8, runs=0)


@pytest.mark.store("sqlite")
def test_processes_share_a_store_under_load(processes, shop):
    together(processes, shop, stores=1, runs=25)
    with Runtime("store-0/shared.db", worker=False) as client:
        handles = [client.handle(execution.id) for execution in client.executions(limit=1000)]
        assert len({event.data["worker"] for handle in handles for event in events(handle, "attempt_started")}) > 1
        assert not [event for handle in handles for event in events(handle, "effect_unknown")]


def test_a_dead_owner_is_noticed_without_waiting_for_its_lease(fleet, shop):
    shop.after_write = hold = Hold("a")
    owner = fleet.worker(INTERLOCK_LEASE_SECONDS="86400")
    handle = fleet.client.start(payroll, shop.url, ["a", "b"])
    hold.reached()
    fleet.worker(INTERLOCK_LEASE_SECONDS="86400")
    fleet.kill(owner)
    assert handle.result(60) == ["receipt-1", "receipt-2"]
    assert [event.data["reason"] for event in events(handle, "system_interrupted")] == ["worker_died"]
    assert shop.names == ["a", "b"]


def test_a_slow_effect_keeps_its_lease(fleet, shop):
    lease = 2
    shop.after_write = hold = Hold()
    for _ in range(2):
        fleet.worker(INTERLOCK_LEASE_SECONDS=str(lease))
    handle = fleet.client.start(payroll, shop.url, ["a"])
    hold.reached()
    time.sleep(2 * lease)  # What is tested is that nothing happens in this time.
    hold.release()
    assert handle.result(60) == ["receipt-1"]
    assert (len(events(handle, "attempt_started")), events(handle, "system_interrupted")) == (1, [])
