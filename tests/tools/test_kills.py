"""Processes whose worker or supervisor is killed."""

import json
import signal

import psutil
import pytest
from support.hands import running, sleeper, supervisors, workspace_of
from support.waiting import until

from interlock import Runtime

APP = """
    import os, signal
    from interlock import workflow
    from interlock.machine.supervised import Supervised
    from interlock.tools import run_command, wait_for_process

    if moment := os.environ.get("DIE"):
        start = Supervised.start

        def dying(*arguments):
            if moment == "after":
                start(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)

        Supervised.start = dying

    @workflow
    def shell(command: str) -> str:
        return run_command(command).output

    @workflow
    def background(command: str) -> str:
        return wait_for_process(run_command(command, background=True).id).output
"""
COUNTED = "echo started >> count; until [ -e go ]; do sleep 0.02; done; echo finished"


@pytest.fixture
def store(cli):
    cli.write("app.py", APP)
    with Runtime(worker=False) as runtime:
        yield runtime


def run(program, command):
    return ["run", f"app.py:{program}", command, "--key", "k", "--conversation", "work"]


def kill(process):
    process.kill()
    process.wait()


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize("program", ["shell", "background"])
def test_a_command_survives_its_killed_worker_and_is_not_started_twice(cli, store, program):
    worker = cli.start(*run(program, COUNTED))
    until(store.processes.all)
    until((count := workspace_of(store) / "count").exists)
    kill(worker)
    assert [each["state"] for each in cli.json("ps")] == ["running"]
    again = cli.start(*run(program, COUNTED))
    until(lambda: len(store.handle(store.executions()[0].id).timeline().attempts) > 1 or program == "background")
    (count.parent / "go").touch()
    assert (again.wait(60), "finished" in again.log.read_text()) == (0, True)
    assert (count.read_text(), len(store.processes.all()), store.inbox()) == ("started\n", 1, [])


@pytest.mark.parametrize("program", ["shell", "background"])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_worker_that_dies_just_around_the_start_leaves_one_process(cli, store, program, moment):
    words = run(program, "echo started >> count")
    cli.run(*words, code=-signal.SIGKILL, DIE=moment)
    assert len(cli.json("ps")) == (moment == "after")
    cli.run(*words)
    assert ((workspace_of(store) / "count").read_text(), len(store.processes.all())) == ("started\n", 1)


def test_a_worker_that_shuts_down_leaves_its_command_to_the_next(cli, store):
    worker = cli.start(*run("shell", COUNTED), INTERLOCK_GRACE_SECONDS="0")
    until(store.processes.all)
    worker.terminate()
    worker.wait(60)
    (workspace_of(store) / "go").touch()
    assert cli.run(*run("shell", COUNTED)).stdout.startswith("finished")
    assert (workspace_of(store) / "count").read_text() == "started\n"


def test_a_runaway_process_keeps_its_cap_without_a_worker(cli, store):
    hundred = "yes 123456789 | head -c 100000000"
    command = f"{hundred}; touch half; until [ -e go ]; do sleep 0.02; done; {hundred}; echo newest"
    words, sizes = run("background", command), []
    worker = cli.start(*words, INTERLOCK_MAX_OUTPUT_BYTES="1000000")
    [process] = until(store.processes.all)
    output = workspace_of(store).parent / "processes" / process.id / "output"

    def measured(done):
        sizes.append(sum(size_of(each) for each in list(output.iterdir())))
        assert len((piece := store.processes.output(process.id, limit=1000)).text) == piece.end - piece.start
        return done()

    until(lambda: measured((workspace_of(store) / "half").exists))
    kill(worker)
    (workspace_of(store) / "go").touch()
    until(lambda: measured(lambda: store.processes.get(process.id).state == "exited"))
    assert 1_000_000 <= max(sizes) <= 1_250_000

    kept = cli.json("logs", process.id)
    assert (kept["total_bytes"], kept["dropped_bytes"] + len(kept["text"])) == (200_000_007, 200_000_007)
    assert kept["text"].endswith("123456789\nnewest\n") and len(kept["text"]) >= 1_000_000
    assert f"{kept['dropped_bytes']:,} bytes were dropped" in cli.run("logs", process.id).stderr
    assert f"{kept['dropped_bytes']:,} bytes of its output were dropped" in str(cli.json(*words)["effects"])


def size_of(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def test_with_no_worker_stop_and_cancel_end_processes_and_activity_follows(cli, store):
    sleep = sleeper()
    worker = cli.start(*run("shell", f"{sleep} & {sleep}"))
    until(lambda: len(running(sleep)) == 2)
    kill(worker)
    cli.run("cancel", store.executions()[0].id)
    assert (running(sleep), cli.json("ps")[0]["reason"]) == ([], "cancelled")
    cli.run("worker", "app.py", "--until-idle")
    assert [each["group"] for each in cli.json("activity")] == ["history"]


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_a_saved_process_id_that_is_now_a_decoys_gets_no_signal(cli, store, processes, tmp_path, sandbox):
    worker = cli.start(*run("background", sleep := sleeper()), INTERLOCK_SANDBOX=sandbox)
    until(lambda: running(sleep))
    kill(worker)
    [process], [supervisor] = store.processes.all(), supervisors(tmp_path)
    assert process.pid == supervisor.pid
    decoy = processes.start("-c", "import time; print(flush=True); time.sleep(600)")
    until(decoy.log.read_text)
    (workspace_of(store).parent / "processes" / process.id / "started").write_text(json.dumps({"pid": decoy.pid}))
    assert cli.json("ps")[0]["pid"] == decoy.pid
    supervisor.kill()
    until(lambda: not running(sleep))

    cli.run("stop", process.id)
    cli.run("worker", "app.py", "--until-idle")
    [seen] = cli.json("ps")
    assert (seen["state"], seen["reason"], seen["exit_code"]) == ("exited", "lost", None)
    assert (decoy.poll(), psutil.Process(decoy.pid).status()) == (None, psutil.STATUS_SLEEPING)


def test_a_foreground_command_whose_supervisor_is_killed_is_unknown_until_a_person_settles_it(cli, store, tmp_path):
    worker = cli.start(*run("shell", COUNTED))
    until(store.processes.all)
    until((count := workspace_of(store) / "count").exists)
    supervisors(tmp_path)[0].kill()
    assert worker.wait(60) == 3
    [wait] = store.inbox()
    assert (wait.kind, "interlock logs" in wait.error, count.read_text()) == ("reconciliation", True, "started\n")
    (count.parent / "go").touch()
    store.resolve(wait.effect_id, "not_applied")
    assert cli.run(*run("shell", COUNTED)).stdout.startswith("finished")
    assert count.read_text() == "started\n" * 2


def test_the_command_line_lists_follows_and_stops_a_process(cli, store):
    sleep = sleeper()
    cli.write(
        "serve.py", APP + "\n    @workflow\n    def serve(command: str) -> None:\n        run_command(command, True)"
    )
    started = cli.run("run", "serve.py:serve", f"printf 'up \\033[2J\\n'; {sleep}")
    [process] = cli.json("ps")
    assert f"interlock stop {process['id']}" in started.stderr
    assert [each["reasons"] for each in cli.json("activity")] == [["process_running"]]
    assert f"process {process['id']} started" in cli.run("show", process["execution_id"]).stdout
    follower = cli.start("logs", process["id"][:6], "--follow")
    until(lambda: "up \\x1b[2J\n" in follower.log.read_text())
    assert "exited (stopped)" in cli.run("stop", process["id"]).stdout
    assert (follower.wait(60), running(sleep), cli.json("ps", "--running")) == (0, [], [])
    assert "exited (stopped)" in cli.run("ps").stdout
    assert "interlock ps" in cli.run("stop", "nonesuch", code=1).stderr
