"""A start claims its execution on the caller's thread, which may stand still while the worker goes on."""

import pytest
from support.executions import Latch
from support.waiting import until

from interlock import Runtime, step, workflow
from interlock.engine.claims import Claims

pytestmark = pytest.mark.store("sqlite")


def stall_the_next_start(runtime, meanwhile):
    """It stands still once its attempt has a thread, until the worker has seen all that `meanwhile` did."""
    host, worker = runtime._parts.host, runtime._parts.worker
    spawn, look_around, looks = host.spawn, worker._look_around, []
    worker._look_around = lambda now: (look_around(now), looks.append(now))

    def spawn_and_stall(work, name):
        host.spawn = spawn
        spawn(work, name)
        meanwhile()
        enough = len(looks) + 3
        until(lambda: len(looks) >= enough)

    host.spawn = spawn_and_stall


def test_an_attempt_that_breaks_down_before_its_start_returns_is_recovered(monkeypatch):
    def break_down(_):
        raise MemoryError

    monkeypatch.setattr("interlock.engine.attempt.Code", break_down)
    with Runtime(max_recoveries=0) as runtime:
        stall_the_next_start(runtime, lambda: until(lambda: not runtime._parts.worker.attempts))
        assert runtime.start(workflow(lambda: 1, name="doomed")).wait(60).status == "paused"


def test_the_room_that_a_slow_start_took_up_goes_to_an_execution_that_waits():
    hold, queued = Latch(), []
    held = step(lambda: hold(), name="held", operation="query")
    slow, quick = workflow(lambda: held(), name="slow"), workflow(lambda: 1, name="quick")
    with Runtime(concurrency=2) as runtime:
        stall_the_next_start(runtime, lambda: (hold.reached(), queued.append(runtime.start(quick))))
        first = runtime.start(slow)
        assert queued[0].result(30) == 1
        hold.open()
        first.result(60)


def test_a_worker_whose_last_room_is_taken_between_its_look_and_its_claim_goes_on(monkeypatch):
    claim, claims = Claims._claim, []

    def overtaken_once(self, tx, lanes):
        claims.append(lanes)
        with monkeypatch.context() as patch:
            if len(claims) == 1:
                patch.setattr(self, "_room", lambda: 0)
            return claim(self, tx, lanes)

    monkeypatch.setattr(Claims, "_claim", overtaken_once)
    with Runtime(worker=False) as runtime:
        handle = runtime.start(workflow(lambda: "done", name="job"))
        runtime.work()
        assert handle.result(20) == "done" and len(claims) > 1
