"""Commands under `interlock.testing`."""

import pytest
from support.hands import running, sleeper
from support.waiting import until

from interlock import workflow
from interlock.testing import FakeClock, TemporaryRuntime, crash_at_every_point
from interlock.tools import run_command, wait_for_process


@workflow
def build(command: str, timeout: float | None = None) -> str:
    return wait_for_process(run_command(command, background=True).id, timeout).output


@pytest.mark.parametrize("timeout", [None, 600])
def test_time_is_not_skipped_past_a_process_that_is_waited_for(timeout):
    with TemporaryRuntime(clock=FakeClock(frozen=True)) as runtime:
        assert runtime.finish(runtime.start(build, "sleep 0.3; echo built", timeout)) == "built\n"


def test_a_process_that_never_exits_is_named_and_goes_with_the_runtime(monkeypatch, tmp_path):
    monkeypatch.setenv("INTERLOCK_FILES_DIR", str(tmp_path / "real"))
    with TemporaryRuntime(patience=0.3) as runtime:
        handle = runtime.start(build, sleep := sleeper(), 600)
        until(lambda: running(sleep) and handle.snapshot().status == "waiting")
        with pytest.raises(TimeoutError, match=r"Process \w+ is still running"):
            runtime.finish(handle)
        runtime.clock.jump(600)
        runtime.patience = 60
        assert runtime.finish(handle) == ""
    assert not (tmp_path / "real").exists()
    until(lambda: not running(sleep))


def test_a_command_runs_once_wherever_its_worker_crashes():
    def scenario(runtime):
        assert runtime.finish(runtime.start(build, "echo started >> count; sleep 0.1; cat count")) == "started\n"

    crash_at_every_point(scenario, recovery=False)
