"""One tenant's backlog starves no other."""

import itertools
import time

import pytest
from support.executions import PATIENCE, Latch
from support.waiting import until

from interlock import Runtime, step, workflow
from interlock.engine.claims import Claims
from interlock.engine.fairness import PACE_SECONDS, Pace

pytestmark = pytest.mark.store("sqlite", "postgres")


def jobs_that(act, name="job"):
    work = step(lambda who: act(who), name="work", operation="query")
    return workflow(lambda who: work(who), name=name)


def test_a_tenant_never_holds_a_whole_worker_so_another_starts_at_once(admin_of):
    latch = Latch()
    job = jobs_that(lambda who: latch(who) if who == "busy" else None)
    with Runtime(concurrency=8) as runtime:
        busy, quiet = admin_of(runtime, "busy"), admin_of(runtime, "quiet")
        backlog = [busy.options(priority=9).start(job, "busy") for _ in range(30)]
        latch.reached(7)
        for caller in (quiet, runtime, quiet):
            caller.start(job, "quiet").result(PATIENCE)
        assert len(latch.arrivals) == 7
        latch.open()
        for handle in backlog:
            handle.result(PATIENCE)


def test_the_organization_leaves_room_too_on_a_worker_that_has_seen_no_tenants_work(admin_of):
    latch = Latch()
    job = jobs_that(lambda who: latch(who) if who == "busy" else None)
    with Runtime(concurrency=8) as runtime:
        quiet = admin_of(runtime, "quiet")
        try:
            for _ in range(8):
                runtime.start(job, "busy")
            latch.reached(7)
            assert len(runtime._parts.worker.attempts) == 7
            quiet.start(job, "quiet").result(PATIENCE)
        finally:
            latch.open()


def test_tenants_take_turns_in_a_queue_whatever_their_priorities_and_ages(admin_of):
    latch = Latch()
    job = jobs_that(latch)
    with Runtime(worker=False, queues={"mail": 6}) as runtime:
        for tenant, priority in [("first", 9), ("second", 0), ("third", -9)]:
            caller = admin_of(runtime, tenant)
            handles = [caller.options(queue="mail", priority=priority).start(job, tenant) for _ in range(10)]
        runtime.work()
        latch.reached(6)
        assert sorted(latch.arrivals) == ["first", "first", "second", "second", "third", "third"]
        latch.open()
        handles[-1].result(PATIENCE)


def test_a_quota_holds_across_workers_and_a_raise_counts_at_once(admin_of):
    latch = Latch()
    job = jobs_that(latch)
    with Runtime() as runtime, Runtime():
        acme = admin_of(runtime, "acme", max_running=2)
        handles = [acme.start(job, "acme") for _ in range(8)]
        latch.reached(2)
        runtime.start(jobs_that(lambda _: None, "other"), "ours").result(PATIENCE)
        assert runtime.tenants.all()[0].running == 2
        runtime.tenants.change("acme", max_running=3)
        until(lambda: runtime.tenants.all()[0].running == 3)
        latch.open()
        for handle in handles:
            handle.result(PATIENCE)


def test_a_backlog_is_paced_only_while_a_tenant_without_one_has_lately_started_something():
    pace = Pace()
    pace.note_waiting({"busy", "also busy"}, 0)
    pace.note_start("also busy", 0)
    pace.note_waiting({"busy", "also busy", "quiet"}, 1)
    pace.note_start("busy", 1)
    assert pace.paced(1) == set()
    pace.note_start("quiet", 1)
    pace.note_waiting({"busy"}, 2)
    assert (pace.paced(2), pace.paced(12)) == ({"busy"}, set())


@pytest.mark.parametrize("delay", [0, 3 * PACE_SECONDS], ids=["quick looks", "looks that outlast a turn"])
def test_a_paced_backlog_begins_one_at_a_time_though_none_of_its_jobs_ends(admin_of, monkeypatch, delay):
    def look_slowly(*arguments, look=Claims._look):
        work = look(*arguments)
        time.sleep(delay)
        return work

    monkeypatch.setattr(Claims, "_look", look_slowly)
    monkeypatch.setattr("interlock.engine.fairness._COURTESY_SECONDS", PATIENCE * 4)
    latch = Latch()
    job = jobs_that(lambda who: latch(who) if who == "busy" else None)
    with Runtime() as runtime:
        busy, quiet = admin_of(runtime, "busy", max_running=1), admin_of(runtime, "quiet")
        try:
            for _ in range(8):
                busy.start(job, "busy")
            quiet.start(job, "quiet").result(PATIENCE)
            until(lambda: runtime._parts.worker.claims.pace.paced(runtime._parts.host.now()) == {"busy"})
            runtime.tenants.change("busy", max_running=8)
            latch.reached(8)
            begun = sorted(each.started_at for each in runtime._parts.worker.attempts.values())
        finally:
            latch.open()
    assert len(begun) == 8
    assert min(later - earlier for earlier, later in itertools.pairwise(begun)) > 0.9 * PACE_SECONDS
