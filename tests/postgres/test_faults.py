"""Server crashes, cut connections and killed workers lose nothing that was acknowledged, and repeat no write."""

import contextlib
import itertools
import random
import runpy
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import shop as client
from support.executions import Latch, only_wait
from support.waiting import until

from interlock import Runtime, StoreError, ask, step, workflow
from interlock.core.records import Execution

APP = """
    from interlock import Applied, NotApplied, ask, current, parallel, spawn, step, workflow
    from support import shop

    @step(settle=2)
    def pay(url: str, name: str) -> str:
        return shop.pay(url, name, current().idempotency_key)

    @pay.reconciler
    def find(url, name):
        receipt = shop.find(url, current().idempotency_key)
        return Applied(receipt) if receipt else NotApplied()

    @workflow
    def team(url: str, name: str) -> int:
        return len([pay(url, f"{name}-{number}") for number in range(5)])

    @workflow
    def payroll(url: str, name: str) -> int:
        child = spawn(team, url, f"{name}-child")
        paid = parallel({side: lambda side=side: team(url, f"{name}-{side}") for side in ("left", "right")})
        return sum(paid.values()) + child.result() + team(url, f"{name}-{ask('Whom else?')}")
"""

# It waits until each is gone, so that the test's own next command does not go out on a dying connection.
CUT_CONNECTIONS = "select pg_terminate_backend(pid, 30000) from pg_stat_activity where application_name = 'interlock'"


def test_four_workers_through_kills_server_crashes_and_cut_connections(own_server, processes, shop):
    payroll = runpy.run_path(str(processes.write("app.py", APP)))["payroll"]
    chance, names = random.Random(4), map(str, itertools.count())

    def worker():
        return processes.start("-m", "interlock", "worker", "app.py", INTERLOCK_MAX_RECOVERIES="1000")

    def kill_a_worker():
        workers.append(worker())
        workers.pop(chance.randrange(4)).kill()

    def crash_the_server():
        own_server.crash()
        own_server.start()
        own_server.hold_back_log()

    def all_at_work():
        assert [each.log.read_text() for each in workers if each.poll() is not None] == []
        held = {pid for (pid,) in own_server.execute("select pid from interlock.leases where ended_at is null")}
        return held >= {each.pid for each in workers}

    def answer_questions():
        for wait in runtime.inbox():
            if wait.kind == "question":
                assert wait.id not in answered, "an acknowledged answer was lost"
                runtime.answer(wait.id, "boss")
                answered.add(wait.id)

    def a_commit_was_lost():
        return own_server.execute("select 1 from interlock.events where strpos(data, 'attempt_lost') > 0")

    handles, answered = {}, set()
    own_server.hold_back_log()
    with Runtime(worker=False) as runtime:
        workers = [worker() for _ in range(4)]
        faults = [kill_a_worker, crash_the_server, lambda: own_server.execute(CUT_CONNECTIONS)]
        for number, fault in enumerate(faults * 12):
            if number >= 3 * len(faults) and a_commit_was_lost():  # Which is a matter of timing.
                break
            until(all_at_work)
            goal = len(shop.ledger) + chance.randrange(5, 40)
            handles |= {name: runtime.start(payroll, shop.url, name) for name in itertools.islice(names, 6)}
            answer_questions()
            until(lambda goal=goal: len(shop.ledger) >= goal)
            fault()

        def finished():
            with contextlib.suppress(StoreError):  # Its own connections were cut too.
                answer_questions()
                return all(handle.snapshot(brief=True).ended for handle in handles.values())

        until(finished, timeout=150)
        assert {handle.result() for handle in handles.values()} == {20}
        assert runtime.inbox() == []
        assert a_commit_was_lost(), "no fault of the server met work in progress"
    assert Counter(Counter(shop.names).values()) == {1: 20 * len(handles)}


def test_a_dispatch_survives_a_server_crash_that_loses_later_commits(own_server, shop):
    look = step(lambda: None, name="look", operation="query")
    pay = step(lambda: client.pay(shop.url, "a"), name="pay")
    after = Latch()
    own_server.hold_back_log()
    with Runtime() as runtime:
        handle = runtime.start(workflow(lambda: [pay(), look(), after(), look()], name="job"))
        after.reached()
        own_server.crash()
        own_server.start()
        assert own_server.execute("select name, outcome_seq from interlock.effects") == [("pay", None)]
        after.open()
        only_wait(handle, "reconciliation")
    assert shop.names == ["a"]


def test_dispatches_that_shared_commits_survive_a_server_crash(own_server, shop):
    abreast, sent = threading.Barrier(20), Latch()
    line_up = step(lambda: abreast.wait(60), name="line_up", operation="query")
    pay = step(lambda name: [client.pay(shop.url, name), sent()], name="pay")
    job = workflow(lambda name: [line_up(), pay(name)], name="job")
    own_server.hold_back_log()
    with Runtime(db_connections=2) as runtime:
        handles = [runtime.start(job, str(number)) for number in range(20)]
        sent.reached(20)
        own_server.crash()
        own_server.start()
        assert own_server.execute("select state from interlock.effects where name = 'pay'") == [("dispatched",)] * 20
        sent.open()
        for handle in handles:
            handle.result(60)
    assert sorted(map(int, shop.names)) == list(range(20))


def test_with_every_connection_busy_a_caller_is_told_and_work_goes_on_afterwards(own_server):
    busy = Latch()
    with Runtime(worker=False, db_connections=2, store_timeout_seconds=0.2) as runtime, ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            pool.submit(runtime._parts.journal.read, busy)
        busy.reached(2)
        with pytest.raises(StoreError, match="are busy"):
            runtime.executions()
        busy.open()
        assert runtime.executions() == []


def test_waiting_for_a_result_outlasts_a_restart_of_the_server(own_server):
    latch = Latch()
    hold = step(lambda: latch(), name="hold", operation="query")
    with Runtime() as runtime, ThreadPoolExecutor(1) as pool:
        result = pool.submit(runtime.start(workflow(lambda: hold() or "done", name="job")).result, 120)
        latch.reached()
        own_server.crash()
        own_server.start()
        latch.open()
        assert result.result() == "done"


def test_what_was_shown_survives_a_server_crash(own_server):
    own_server.hold_back_log()
    with Runtime() as runtime:
        handle = runtime.start(workflow(lambda: ask("Well?"), name="asks"))
        wait = only_wait(handle, "question")
        own_server.crash()
        with pytest.raises(StoreError, match="server is running"):
            runtime.inbox()
        own_server.start()
        own_server.hold_back_log()
        assert own_server.execute("select id from interlock.waits") == [(wait.id,)]
        runtime.answer(wait.id, "yes")
        assert handle.result(60) == "yes"
        own_server.crash()
        own_server.start()
        assert runtime._parts.journal.read(lambda db: db.get(Execution, handle.id)).status == "completed"
