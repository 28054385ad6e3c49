"""Commands as managed processes: their results, output, waits and stops."""

import subprocess
import time

import pytest
from support.executions import PATIENCE, only_wait, reaches, refusal, states
from support.hands import call, running, sleeper, start, supervisors, workspace_of
from support.models import Scripted, results
from support.models import call as tool_call
from support.waiting import until

from interlock import Agent, NotPerformed, Runtime, spawn, tools, workflow
from interlock.core.errors import InvalidArguments
from interlock.core.retention import Erased
from interlock.machine.folders import remove_tree
from interlock.tools import run_command, wait_for_process

both_stores = pytest.mark.store("sqlite", "postgres")


@pytest.fixture(params=["required", "off"])
def walled(request):
    with Runtime(sandbox=request.param, grace_seconds=0.5) as runtime:
        yield runtime


@workflow
def serve_and_build(server: str, build: str) -> str:
    run_command(server, background=True)
    return run_command(build).output


@workflow
def supervise(server: str, build: str) -> str:
    return spawn(serve_and_build, server, build).result()


@workflow
def build_in_background(command: str, timeout: float | None) -> tools.ProcessResult:
    return wait_for_process(run_command(command, background=True).id, timeout)


def test_a_command_gives_its_exit_code_and_both_streams_in_order(walled):
    result = call(walled, "run_command", command="echo one; echo 二 >&2; printf '\\xff\\0'; cat; pwd > here; exit 3")
    assert (result["state"], result["exit_code"], result["output"]) == ("exited", 3, "one\n二\n\ufffd\0")
    assert call(walled, "read_file", path="here")["text"] == f"{workspace_of(walled)}\n"
    assert call(walled, "run_command", command="kill -KILL $$")["exit_code"] == 137
    assert call(walled, "run_command", command="--version")["exit_code"] == 127


def test_a_command_is_ended_at_its_timeout_with_a_known_outcome(walled):
    result = call(walled, "run_command", command=f"echo begun; {(sleep := sleeper())}", timeout=0.5)
    assert (result["reason"], result["output"], running(sleep), walled.inbox()) == ("timeout", "begun\n", [], [])


def test_what_a_command_leaves_running_is_ended_with_it(walled):
    sleep = sleeper()
    assert call(walled, "run_command", command=f"(setsid {sleep} &); {sleep} & echo done")["output"] == "done\n"
    assert running(sleep) == []


def test_stop_ends_a_whole_tree_also_one_that_ignores_it_and_has_detached(walled, tmp_path):
    sleep = sleeper()
    command = f"trap '' TERM; (setsid {sleep} &); nohup sh -c '{sleep} & {sleep}' & {sleep}"
    process = call(walled, "run_command", command=command, background=True)["id"]
    until(lambda: len(running(sleep)) == 4)
    assert walled.processes.stop(process[:8]).state == "applied"
    assert (running(sleep), walled.processes.get(process).reason) == ([], "stopped")
    assert "exited already" in walled.processes.stop(process).warning
    until(lambda: not supervisors(tmp_path))


def test_a_stopped_command_has_time_to_clean_up(walled):
    command = f"trap 'echo tidied; exit 0' TERM; {(sleep := sleeper())} & wait"
    process = call(walled, "run_command", command=command, background=True)["id"]
    until(lambda: running(sleep))
    stopped = call(walled, "stop_process", process_id=process)
    assert (stopped["reason"], stopped["output"]) == ("stopped", "tidied\n")


@both_stores
def test_a_wait_for_the_exit_is_durable_and_holds_no_worker(runtime):
    handle = runtime.options(conversation="work").start(
        build_in_background, "until [ -e go ]; do sleep 0.02; done; echo built", None
    )
    [wait] = reaches(handle, "waiting", "process").waits
    until(lambda: not runtime._parts.worker.attempts)
    assert (wait.kind, runtime.inbox(), runtime._parts.worker.idle()) == ("process", [], False)
    runtime.close()
    (workspace_of(again := Runtime()) / "go").touch()
    with again:
        assert again.handle(handle.id).result(PATIENCE).output == "built\n"


def test_a_wait_that_times_out_leaves_the_process_running(runtime):
    result = runtime.start(build_in_background, sleep := sleeper(), 0.1).result(PATIENCE)
    assert (result.state, result.exit_code) == ("running", None)
    until(lambda: running(sleep))


@both_stores
def test_cancel_ends_the_foreground_and_lists_the_background_which_keeps_the_branch_in_progress(runtime):
    server, build = sleeper(), sleeper()
    handle = runtime.start(supervise, server, build)
    until(lambda: running(server) and running(build))
    receipt = handle.cancel(command_id="once")
    [serving] = runtime.processes.all(execution=handle.id, state="running")
    assert (running(build), len(running(server)), receipt.processes) == ([], 1, (serving.id,))
    assert f"interlock stop {serving.id}" in receipt.warning
    assert handle.cancel(command_id="once").processes == runtime.receipt("once").processes == (serving.id,)

    child = runtime.handle(serving.execution_id)
    until(lambda: states(child) == [("run_command", "succeeded")] * 2 and not runtime._parts.worker.attempts)
    assert child.snapshot().effects[1].result["reason"] == "cancelled"
    [branch] = runtime.activity()
    assert (branch.group, branch.reasons, runtime.inbox()) == ("in_progress", ["process_running"], [])
    assert refusal(runtime.retention.erase, serving.conversation_id).code == "still_needed"
    assert runtime.retention.prune(0).kept == {"live_process": 2}
    runtime.processes.stop(serving.id)
    assert ([each.group for each in runtime.activity()], running(server)) == (["history"], [])
    assert runtime.evidence.verify().ok


def test_cancel_can_stop_the_background_too(runtime):
    server, build = sleeper(), sleeper()
    handle = runtime.start(supervise, server, build)
    until(lambda: running(server) and running(build))
    assert handle.cancel(stop_processes=True).processes == ()
    assert running(server) == running(build) == []


def test_output_is_read_in_pieces_that_break_no_character(runtime):
    process = call(runtime, "run_command", command="for i in $(seq 300); do printf '工作é'; done")["id"]
    text, start = "", 0
    while (piece := runtime.processes.output(process, start=start, limit=100)).text:
        text, start = text + piece.text, piece.end
    assert text == "工作é" * 300


def test_the_newest_output_begins_with_a_whole_character_whatever_else_is_in_its_folder(runtime):
    process = call(runtime, "run_command", command="printf 工作工作")["id"]
    (workspace_of(runtime).parent / "processes" / process / "output" / ".nfs0001").touch()
    newest = [runtime.processes.output(process, limit=limit) for limit in (4, 5, 6)]
    assert [(each.text, each.start) for each in newest] == [("作", 9), ("作", 9), ("工作", 6)]


def test_a_result_holds_the_end_of_long_output_and_says_how_to_get_the_rest(runtime):
    result = call(runtime, "run_command", command="seq 100000")
    assert (result["output"][-7:], len(result["output"])) == ("100000\n", 30_000)
    assert "read_output" in result["note"]
    assert call(runtime, "read_output", process_id=result["id"], start=0, max_bytes=4)["output"] == "1\n2\n"


@both_stores
def test_a_process_is_its_conversations_alone(runtime):
    process = call(runtime, "run_command", command=(sleep := sleeper()), background=True)["id"]
    for tool in ("read_output", "wait_for_process", "stop_process"):
        with pytest.raises(NotPerformed, match="has no process"):
            call(runtime, tool, "other", process_id=process)
    assert call(runtime, "list_processes", "other") == []
    assert call(runtime, "list_processes") == [{"id": process, "state": "running", "exit_code": None, "command": sleep}]


@pytest.mark.parametrize(
    "arguments", [{"command": " "}, {"command": "a\0"}, {"command": "#" * 100_001}, {"command": ":", "timeout": 4000}]
)
def test_a_command_that_cannot_run_is_refused_before_anyone_is_asked(monkeypatch, arguments):
    monkeypatch.delenv("INTERLOCK_POLICY")
    with Runtime() as runtime, pytest.raises(InvalidArguments):
        call(runtime, "run_command", **arguments)


def test_past_the_limit_of_processes_nothing_is_started():
    with Runtime(max_processes=1) as runtime:
        call(runtime, "run_command", command=sleeper(), background=True)
        with pytest.raises(NotPerformed, match="max_processes"):
            call(runtime, "run_command", command="touch ran")
        assert (len(runtime.processes.all()), list(workspace_of(runtime).iterdir())) == (1, [])


def test_a_supervisor_that_cannot_begin_leaves_no_record_and_no_doubt(runtime, monkeypatch):
    monkeypatch.setattr("interlock.machine.supervised._libraries", list)
    with pytest.raises(NotPerformed, match="psutil"):
        call(runtime, "run_command", command="touch ran")
    assert (runtime.processes.all(), runtime.inbox()) == ([], [])


def test_with_no_policy_a_command_asks_and_an_edit_is_what_runs(monkeypatch):
    monkeypatch.delenv("INTERLOCK_POLICY")
    with Runtime() as runtime:
        wait = only_wait(handle := start(runtime, "run_command", command="echo asked"), "approval")
        assert runtime.processes.all() == []
        runtime.approve(wait.id, arguments={"command": "echo edited"})
        assert handle.result(PATIENCE)["output"] == "edited\n"
        assert [each.command for each in runtime.processes.all()] == ["echo edited"]


def test_an_agent_starts_a_process_waits_for_it_and_reads_the_result(runtime):
    def wait(messages):
        return tool_call("wait_for_process", process_id=runtime.processes.all()[0].id)

    model = Scripted(tool_call("run_command", command="sleep 1.2; echo $((6*7))", background=True), wait, "Done.")
    assert (
        runtime.start(Agent("builder", model=model, capabilities=[tools.commands]), "Go.").result(PATIENCE) == "Done."
    )
    assert '"output":"42\\n"' in results(model.requests[-1])[-1]


@both_stores
def test_erasing_and_pruning_take_the_output_and_the_workspace(runtime):
    made = {
        each: call(runtime, "run_command", each, command="mkdir -p a/b; echo private | tee a/b/c; chmod -R a-w a")["id"]
        for each in ("erased", "pruned")
    }
    folders = {each: workspace_of(runtime, each).parent for each in made}
    runtime.retention.erase("erased")
    assert [folder.exists() for folder in folders.values()] == [False, True]
    assert "private" not in runtime.processes.get(made["erased"]).command
    with pytest.raises(Erased):
        runtime.processes.output(made["erased"])
    assert runtime.retention.prune(0).executions == 2
    assert (folders["pruned"].exists(), runtime.processes.all()) == (False, [])


def test_a_tree_that_is_deeper_than_any_path_is_listed_and_erased(runtime):
    dig = "import os; open('top', 'w'); [(os.mkdir('down'), os.chdir('down')) for _ in range(1200)]"
    call(runtime, "list_files")
    folder = workspace_of(runtime).parent
    try:
        assert call(runtime, "run_command", command=f'python -c "{dig}"')["exit_code"] == 0
        listed = call(runtime, "list_files", pattern="*")["entries"]
        runtime.retention.erase("work")
        assert ([each["path"] for each in listed], folder.exists()) == (["top"], False)
    finally:  # pytest's own cleanup cannot go so deep.
        subprocess.run(["rm", "-rf", folder / "workspace"], check=True)


@both_stores
def test_a_process_on_another_machine_is_stopped_by_a_worker_there(runtime, tmp_path):
    process = call(runtime, "run_command", command=(sleep := sleeper()), background=True)["id"]
    assert refusal(runtime.processes.stop, process, lost=True).code == "not_possible"
    runtime.close()
    with Runtime(files_dir=tmp_path / "elsewhere") as elsewhere:
        assert refusal(elsewhere.processes.output, process).code == "other_machine"
        receipt = elsewhere.processes.stop(process)
        assert (receipt.state, elsewhere.processes.get(process).stopping) == ("accepted", True)
        until(lambda: running(sleep))
        with Runtime():
            until(lambda: elsewhere.receipt(receipt.command_id).state == "applied")
    assert running(sleep) == []


def test_a_process_whose_machine_is_gone_can_be_declared_lost(runtime, tmp_path):
    handle = runtime.options(conversation="work").start(build_in_background, sleep := sleeper(), None)
    until(lambda: running(sleep))
    reaches(handle, "waiting")
    home = workspace_of(runtime).parent
    runtime.close()
    remove_tree(home)
    until(lambda: not running(sleep))
    with Runtime() as again:
        again.processes.stop(again.processes.all()[0].id, lost=True)
        result = again.handle(handle.id).result(PATIENCE)
    assert (result.reason, result.exit_code) == ("lost", None)


@both_stores
def test_processes_are_listed_a_page_at_a_time(runtime):
    made = [call(runtime, "run_command", command=f"echo {number}")["id"] for number in range(3)]
    for where in ({}, {"conversation": "work"}):
        first = runtime.processes.all(limit=2, **where)
        assert [each.id for each in first + runtime.processes.all(cursor=first.next, **where)] == made[::-1]
    assert all(abs(each.ended_at - time.time()) < 600 for each in first)
