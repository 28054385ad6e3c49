"""A worker that updates itself."""

import importlib
import sys
import time

import pytest
from support.executions import PATIENCE, only_wait, reaches
from support.fleet import Hold
from support.hands import start, workspace_of
from support.waiting import until

from interlock import ExecutionFailed, Runtime
from interlock.machine.folders import remove_tree

APP = """
    from support.models import Strict, call, prompts, results
    from interlock import Agent, capability
    from interlock.tools import update_worker

    @capability(operation="query")
    def version() -> str:
        return "one"

    def reply(messages):
        asked = prompts(messages)
        if len(asked) == 1:
            return "Updating." if results(messages) else call("update_worker", reason="Asked to.")
        if len(results(messages)) == 1:
            return call("version", **({"long": True} if "Plan again" in asked[-1] else {}))
        return f"Now {results(messages)[-1]}."

    keeper = Agent("keeper", model=Strict(reply), capabilities=[update_worker, version])
"""
NEXT = APP.replace("def version()", "def version(long: bool)").replace('"one"', '"two"')
WORKFLOWS = """
    import os, time

    from support import shop
    from interlock import step, workflow
    from interlock.tools import update_worker, wait_for_process

    @workflow
    def upgrade() -> int | None:
        return wait_for_process(update_worker("Nightly.").id).exit_code

    @step(operation="query")
    def look() -> None:
        open("looking", "w").close()
        time.sleep(float(os.environ.get("SLOW", 0)))

    @workflow
    def patient() -> None:
        update_worker("Nightly.")
        look()

    @step
    def pay(url: str, name: str) -> str:
        return shop.pay(url, name)

    @workflow
    def paying(url: str) -> list[str]:
        return [pay(url, name) for name in "ab"]
"""
GATED = "until [ -e go ]; do sleep 0.02; done; echo run >> count; echo installed; cp next.txt app.py"


@pytest.fixture
def store(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("INTERLOCK_UPDATE_COMMAND", GATED)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # A worker could take it for that of the updated file.
    monkeypatch.syspath_prepend(tmp_path)
    cli.write("app.py", APP)
    cli.write("next.txt", NEXT)
    sys.modules.pop("app", None)
    with Runtime(worker=False) as runtime:
        yield runtime
    sys.modules.pop("app", None)


@pytest.fixture
def workflows(cli, store):
    """An application that loads no model library."""
    cli.write("app.py", WORKFLOWS)
    cli.write("next.txt", WORKFLOWS)
    return importlib.import_module("app")


def ask_for_update(store, *call):
    """By default, of the agent."""
    handle = store.options(conversation="care").start(*call or (importlib.import_module("app").keeper, "Update."))
    store.approve(only_wait(handle, "approval").id)
    until(store.processes.all, pause=0.02)
    return handle


def woken(store):
    [turn] = until(lambda: [each for each in store.executions() if each.source == "update"], pause=0.05)
    return store.handle(turn.id)


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", "0"]])
def test_it_restarts_on_the_new_code_and_its_agent_hears_what_changed(cli, store, tmp_path, command):
    worker = cli.start(*command, "app.py")
    assert ask_for_update(store).result(PATIENCE) == "Updating."
    assert [each.reasons for each in store.activity()] == [["process_running"]]
    (tmp_path / "go").touch()
    turn = woken(store)
    assert turn.result(PATIENCE) == "Now two."
    told = turn.snapshot().input["prompt"]
    assert "succeeded" in told and "arguments changed: version." in told and "installed" in told
    assert (worker.poll(), worker.log.read_text().count("Starting again")) == (None, 1)
    assert ((tmp_path / "count").read_text(), len(store.executions()), len(store.activity())) == ("run\n", 2, 1)


@pytest.mark.parametrize(("command", "said"), [("echo no space; exit 7", "no space"), ("echo '(' > app.py", "syntax")])
def test_an_update_that_fails_or_breaks_the_code_restarts_nothing(cli, store, command, said):
    worker = cli.start("worker", "app.py", INTERLOCK_UPDATE_COMMAND=command)
    ask_for_update(store)
    turn = woken(store)
    assert turn.result(PATIENCE) == "Now one."
    assert "failed" in (told := turn.snapshot().input["prompt"]) and said in told
    assert (worker.poll(), "Starting again" in worker.log.read_text()) == (None, False)


def test_a_workflow_goes_on_only_once_the_worker_has_restarted(cli, store, workflows, tmp_path):
    cli.start("worker", "app.py")
    handle = ask_for_update(store, workflows.upgrade)
    reaches(handle, "waiting", "process")
    (tmp_path / "go").touch()
    assert handle.result(PATIENCE) == 0
    first, *_, last = handle.timeline().attempts
    assert (first.worker_id != last.worker_id, len(store.executions())) == (True, 1)


def test_it_lets_a_write_finish_before_it_restarts(cli, store, workflows, shop, tmp_path):
    shop.before_write = hold = Hold("a")
    worker = cli.start("worker", "app.py", INTERLOCK_GRACE_SECONDS="60")
    paying = store.start(workflows.paying, shop.url)
    ask_for_update(store, workflows.upgrade)
    hold.reached()
    (tmp_path / "go").touch()
    until(lambda: "Stopping" in worker.log.read_text())
    assert "Starting again" not in worker.log.read_text()
    hold.release()
    assert (paying.result(PATIENCE), shop.names) == (["receipt-1", "receipt-2"], ["a", "b"])
    until(lambda: "Starting again" in worker.log.read_text())


def test_a_long_update_outlasts_a_kill_and_the_window_which_counts_from_its_end(cli, store, tmp_path):
    worker = cli.start("worker", "app.py", INTERLOCK_AUTO_RESUME_WINDOW_SECONDS="3600")
    ask_for_update(store).result(PATIENCE)
    worker.kill()
    worker.wait()
    [process] = store.processes.all()
    store._parts.journal.write(
        lambda tx: tx._execute("update processes set started_at = started_at - 7200", ()), "test"
    )
    second = cli.start("worker", "app.py")
    until(lambda: "Working on" in second.log.read_text())
    assert store.processes.get(process.id).state == "running"
    (tmp_path / "go").touch()
    assert woken(store).result(PATIENCE) == "Now two."
    assert (tmp_path / "count").read_text() == "run\n"


def test_past_the_window_that_it_began_under_the_result_waits_for_a_person(cli, store, tmp_path):
    worker = cli.start("worker", "app.py", INTERLOCK_AUTO_RESUME_WINDOW_SECONDS="0.2")
    ask_for_update(store).result(PATIENCE)
    worker.kill()
    worker.wait()
    (tmp_path / "go").touch()
    ended_at = until(lambda: store.processes.all()[0].ended_at)
    until(lambda: time.time() > ended_at + 0.2)
    cli.run("worker", "app.py", "--until-idle")
    turn = woken(store)
    assert (turn.snapshot().status, turn.snapshot().reason) == ("paused", "resume_window")
    turn.resume()
    cli.run("worker", "app.py", "--until-idle")
    assert turn.result(PATIENCE) == "Now two."


def test_an_interrupted_execution_resumes_while_its_update_runs_however_long_ago_it_was_active(
    cli, store, workflows, tmp_path
):
    variables = {"INTERLOCK_AUTO_RESUME_WINDOW_SECONDS": "0.001"}
    worker = cli.start("worker", "app.py", SLOW="600", **variables)
    handle = ask_for_update(store, workflows.patient)
    until((tmp_path / "looking").exists)
    worker.kill()
    worker.wait()
    cli.start("worker", "app.py", **variables)
    assert handle.result(PATIENCE) is None
    assert [each.state for each in store.processes.all()] == ["running"]


@pytest.mark.parametrize(
    ("command", "reason"), [(None, "no `update_command`"), ("touch ran", "can restart themselves")]
)
def test_a_worker_that_cannot_update_itself_says_why(tmp_path, command, reason):
    with Runtime(update_command=command) as runtime:
        runtime.approve(only_wait(handle := start(runtime, "update_worker", reason="Now."), "approval").id)
        with pytest.raises(ExecutionFailed, match=reason):
            handle.result(PATIENCE)
    assert not (tmp_path / "ran").exists()


def test_a_secret_that_an_update_prints_is_not_in_its_report(cli, store):
    cli.write("app.py", APP.replace('operation="query"', 'operation="query", secrets=["shop_key"]'))
    cli.start("worker", "app.py", SHOP_KEY="made-up-key-of-the-shop", INTERLOCK_UPDATE_COMMAND="echo key=$SHOP_KEY")
    ask_for_update(store)
    assert "key=<secret>" in woken(store).snapshot().input["prompt"]


def test_a_new_tool_that_loads_and_cannot_be_used_does_not_break_the_worker(cli, store, tmp_path):
    cli.write("next.txt", APP.replace("def version() -> str", "def version() -> 'Missing'"))
    worker = cli.start("worker", "app.py")
    handle = ask_for_update(store)
    handle.result(PATIENCE)
    (tmp_path / "go").touch()
    until(lambda: worker.poll() is not None or "update_reported" in [each.type for each in handle.events()])
    assert worker.poll() is None, worker.log.read_text()


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize("ended", [False, True])
def test_a_workflow_goes_on_once_its_update_is_declared_lost(cli, store, workflows, tmp_path, ended):
    worker = cli.start("worker", "app.py")
    reaches(handle := ask_for_update(store, workflows.upgrade), "waiting", "process")
    worker.kill()
    worker.wait()
    if ended:
        (tmp_path / "go").touch()
        until(lambda: store.processes.all()[0].ended_at)
    remove_tree(workspace_of(store, "care").parent)
    assert store.processes.stop(store.processes.all()[0].id, lost=True).state == "applied"
    cli.run("worker", "app.py", "--until-idle")
    assert (handle.snapshot().status, handle.snapshot().result) == ("completed", 0 if ended else None)


def test_a_clock_that_was_set_back_makes_no_loop_of_restarts(cli, store, tmp_path):
    worker = cli.start("worker", "app.py")
    ask_for_update(store).result(PATIENCE)
    worker.kill()
    worker.wait()
    (tmp_path / "go").touch()
    until(lambda: store.processes.all()[0].ended_at)
    store._parts.journal.write(lambda tx: tx._execute("update processes set ended_at = ended_at + 3600", ()), "test")
    with Runtime(worker=False) as later:
        updates = later.work(update_check=["true"], conversation="other").updates
        updates.attend()
        assert (updates.outdated, updates.is_pending()) == (False, True)
