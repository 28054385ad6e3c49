"""What differs when workers share nothing but the server."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support import shop as client
from support.executions import Latch, events, only_wait
from support.payments import payroll
from support.waiting import until

from interlock import Runtime, ask, spawn, step, workflow
from interlock.journal.postgres import news
from interlock.settings import load_settings

pytestmark = pytest.mark.store("postgres")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """The variables of a machine that has the key, and cannot see this one's lock files."""
    monkeypatch.setenv("INTERLOCK_KEY_FILE", str(tmp_path / "shared.key"))
    return {"XDG_STATE_HOME": str(tmp_path / "elsewhere")}


def test_a_worker_on_another_machine_is_replaced_after_its_lease_and_is_not_taken_for_dead(processes, shop, elsewhere):
    shop.before_write = latch = Latch()
    with Runtime(worker=False) as runtime:
        handle = runtime.start(payroll, shop.url, ["a"])
        far = processes.start("-m", "interlock", "worker", "support.payments", INTERLOCK_LEASE_SECONDS="2", **elsewhere)
        latch.reached()
        far.kill()
        runtime.work()
        assert "not known to be dead" in only_wait(handle, "reconciliation").notes[-1]
        assert events(handle, "system_interrupted")[0].data == {"reason": "lease_expired"}
    latch.open()
    assert len(latch.arrivals) == 1


def test_a_machine_whose_clock_is_hours_off_keeps_the_servers_time(processes, shop, elsewhere):
    processes.write(
        "skewed.py",
        """
        import time
        real = time.time
        time.time = lambda: real() + 7200
        from interlock import Runtime
        from support.payments import payroll
        with Runtime() as runtime:
            print(runtime.start(payroll, "", []).wait(60).created_at)
        """,
    )
    shop.before_write = latch = Latch()
    with Runtime() as runtime:
        handle = runtime.start(payroll, shop.url, ["a"])
        latch.reached()
        before = time.time()
        assert before - 1 < float(processes.run("skewed.py", **elsewhere).stdout) < time.time() + 1
        latch.open()
        handle.result(60)
        assert events(handle, "system_interrupted") == []


def test_a_process_that_froze_inside_a_transaction_loses_its_locks(processes):
    asks = workflow(lambda: ask("Well?"), name="asks")
    with Runtime() as runtime:
        handle = runtime.options(conversation="c").start(asks)
        wait = only_wait(handle, "question")
        freezing = processes.start(
            "-c",
            "import os, signal; from interlock import Runtime; Runtime(lease_seconds=1)._parts.journal"
            ".write(lambda tx: "
            f"(tx.lock('c'), tx.change('{handle.id}'), print('locked', flush=True), os.kill(os.getpid(), "
            f"{signal.SIGSTOP})), 'test')",
        )
        until(lambda: "locked" in freezing.log.read_text())
        runtime.answer(wait.id, "yes")
        assert handle.result(60) == "yes"


def test_a_stalled_session_of_the_application_is_left_alone_although_it_has_the_same_name(postgres):
    url = f"{postgres.url}?application_name=shop"
    stalled = "select 1 from pg_stat_activity where query like 'copy own%' and query_start < now() - interval '2.5 s'"
    with Runtime(url, worker=False, lease_seconds=1) as runtime, psycopg.connect(url) as own:
        own.execute("create temporary table own (number integer)")
        with own.cursor().copy("copy own from stdin") as copy:
            until(lambda: postgres.execute(stalled))
            runtime._parts.journal.store.end_stalled_transactions()
            copy.write_row([1])
        assert own.execute("select * from own").fetchall() == [(1,)]


def test_a_worker_that_froze_while_sending_a_large_result_is_replaced(processes):
    processes.write(
        "freezing.py",
        """
        import os, signal
        from interlock import Runtime, step, workflow
        from interlock.journal.postgres.pipeline import Pipeline

        def send_and_freeze(self, statement, parameters=(), send=Pipeline.send):
            send(self, statement, parameters)
            if statement.startswith("insert into contents") and len(parameters[2]) > 500_000:
                print("frozen", flush=True)
                os.kill(os.getpid(), signal.SIGSTOP)

        Pipeline.send = send_and_freeze
        large = step(lambda: "x" * 1_000_000, name="large", operation="query")
        with Runtime(lease_seconds=1) as runtime:
            runtime.start(workflow(lambda: len(large()), name="job")).result()
        """,
    )
    freezing = processes.start("freezing.py")
    until(lambda: "frozen" in freezing.log.read_text())
    with Runtime(lease_seconds=2) as runtime:
        until(lambda: runtime.executions()[0].status == "paused")


def test_a_claim_passes_over_a_conversation_that_is_being_changed():
    one = workflow(lambda: 1, name="one")
    holding = Latch()
    with Runtime(worker=False) as runtime:
        held, free = (runtime.options(conversation=name).start(one) for name in ("held", "free"))
        holder = threading.Thread(
            target=runtime._parts.journal.write,
            args=(lambda tx: (tx.lock("held"), tx.change(held.id), holding()), "test"),
        )
        holder.start()
        holding.reached()
        runtime.work()
        assert (free.result(60), held.snapshot().status) == (1, "queued")
        holding.open()
        holder.join()
        assert held.result(60) == 1


def test_a_notification_wakes_a_worker_that_is_not_polling(monkeypatch):
    monkeypatch.setattr(news.News, "count", lambda self: self._heard)
    one = workflow(lambda: 1, name="one")
    with Runtime() as working, Runtime(worker=False) as starting:
        until(working._parts.journal.store.changes)
        assert [starting.start(one).result(60) for _ in range(3)] == [1] * 3


def test_polling_finds_what_no_notification_announced(monkeypatch):
    monkeypatch.setattr(news.News, "listen", lambda self, wake: None)
    one = workflow(lambda: 1, name="one")
    with Runtime(), Runtime(worker=False) as starting:
        assert [starting.start(one).result(60) for _ in range(2)] == [1] * 2


def test_several_runtimes_create_the_schema_at_once(postgres):
    with ThreadPoolExecutor(6) as pool:
        runtimes = list(pool.map(lambda _: Runtime(worker=False), range(6)))
    assert len({runtime._parts.journal.store.key for runtime in runtimes}) == 1
    assert postgres.execute(f"select count(*) from {load_settings().db_schema}.store") == [(1,)]
    for runtime in runtimes:
        runtime.close()


def test_children_that_end_while_their_parents_begin_to_wait_wake_them_all():
    child = workflow(lambda number: number, name="child")
    parent = workflow(lambda: sum(spawn(child, number).result() for number in range(5)), name="parent")
    with Runtime() as one, Runtime(), Runtime():
        assert [handle.result(120) for handle in [one.start(parent) for _ in range(12)]] == [10] * 12


def test_an_original_and_its_fork_that_are_answered_at_once_pay_once(shop):
    pay = step(lambda name: client.pay(shop.url, name), name="pay")
    payout = workflow(lambda name: [ask("Pay?"), pay(name)], name="payout")
    with Runtime() as one, Runtime(), ThreadPoolExecutor(2) as pool:
        for name in "abcdefgh":
            original = one.start(payout, name)
            original.wait(60)
            both = [original, one.handle(original.fork().execution_id)]
            list(pool.map(lambda wait: one.answer(wait.id, ""), [only_wait(each, "question") for each in both]))
            assert sorted(each.wait(60).status for each in both) == ["completed", "waiting"]
    assert shop.names == list("abcdefgh")
