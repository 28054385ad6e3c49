"""What a command can reach."""

import os
import shutil

import pytest
from support.executions import PATIENCE, only_wait
from support.hands import call, start, workspace_of

from interlock import Denied, NotPerformed, Runtime, tools


def reach(shop):
    host, port = shop.url.removeprefix("http://").split(":")
    return f"exec 3<>/dev/tcp/{host}/{port} && echo connected"


@pytest.fixture
def without_bubblewrap(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_a_command_gets_only_the_variables_that_are_listed(monkeypatch, sandbox):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setenv("BUILD_KIND", "nightly")
    monkeypatch.setenv("INTERLOCK_COMMAND_VARIABLES", "BUILD_KIND, UNSET")
    with Runtime(sandbox=sandbox) as runtime:
        printed = call(runtime, "run_command", command="env; cat /proc/$PPID/environ")["output"]
    assert "BUILD_KIND=nightly" in printed
    assert "made-up-key" not in printed and "INTERLOCK" not in printed


def test_a_sandbox_shows_the_workspace_and_the_system_and_nothing_else(runtime, tmp_path, shop):
    call(runtime, "write_file", "other", path="theirs", content="hidden")
    (tmp_path / "app.py").write_text("hidden")
    hidden = [tmp_path / "app.py", tmp_path / ".interlock/interlock.db.key", workspace_of(runtime, "other") / "theirs"]
    for command in (*(f"cat {each}" for each in hidden), "touch /usr/made", "cat /etc/shadow", reach(shop)):
        assert call(runtime, "run_command", command=command)["exit_code"] == 1, command
    result = call(runtime, "run_command", command="touch ../beside /tmp/scratch; python -c 'print(6 * 7)' | tee made")
    assert (result["output"], result["sandbox"], result["network"]) == ("42\n", "bubblewrap", False)
    assert (workspace_of(runtime) / "made").exists() and not (workspace_of(runtime).parent / "beside").exists()
    assert {(each.sandbox, each.network) for each in runtime.processes.all()} == {("bubblewrap", False)}


def test_a_folder_that_is_shown_is_read_only_and_still_hides_the_store(tmp_path):
    (tmp_path / "data.csv").write_text("shown")
    with Runtime(sandbox_paths=[str(tmp_path)]) as runtime:
        call(runtime, "write_file", "other", path="theirs", content="")
        assert call(runtime, "run_command", command=f"cat {tmp_path}/data.csv; touch mine")["output"] == "shown"
        assert call(runtime, "run_command", command=f"touch {tmp_path}/data.csv")["exit_code"] == 1
        found = call(
            runtime, "run_command", command=f"cat {tmp_path}/.interlock/*.db* 2>&-; find {tmp_path} -name theirs"
        )
        assert (found["output"], (workspace_of(runtime) / "mine").exists()) == ("", True)


def test_the_network_needs_a_person_whatever_the_policy_allows_and_taints(runtime, shop):
    handle = start(runtime, "run_command", command=reach(shop), network=True)
    wait = only_wait(handle, "approval")
    assert wait.reason == "requires_confirmation"
    runtime.approve(wait.id)
    assert [handle.result(PATIENCE)[each] for each in ("output", "network")] == ["connected\n", True]
    assert only_wait(start(runtime, "run_command", command=":", network=True), "approval").tainted


def test_a_setting_leaves_the_network_to_the_policy_or_rules_it_out(shop):
    with Runtime(command_network="allow") as runtime:
        assert call(runtime, "run_command", command=reach(shop), network=True)["output"] == "connected\n"
    with Runtime(command_network="never") as runtime, pytest.raises(Denied, match="command_network"):
        call(runtime, "run_command", command=":", network=True)


@pytest.mark.usefixtures("without_bubblewrap")
def test_without_bubblewrap_the_record_says_so_and_what_to_install(runtime):
    result = call(runtime, "run_command", command="echo ran")
    assert (result["output"], result["sandbox"], result["network"]) == ("ran\n", "none", True)
    assert "apt install bubblewrap" in result["note"]


@pytest.mark.usefixtures("without_bubblewrap")
@pytest.mark.parametrize("settings", [{"sandbox": "required"}, {"command_network": "never"}])
def test_where_a_sandbox_is_required_and_missing_nothing_runs(settings):
    with Runtime(**settings) as runtime:
        with pytest.raises(Denied, match="apt install bubblewrap"):
            call(runtime, "run_command", command=":")
        assert runtime.processes.all() == []


@pytest.mark.usefixtures("without_bubblewrap")
def test_a_bubblewrap_that_does_not_work_is_quoted(tmp_path):
    (broken := tmp_path / "bin" / "bwrap").write_text(
        "#!/bin/sh\necho 'No permissions to create namespace' >&2; exit 1"
    )
    broken.chmod(0o755)
    with Runtime(sandbox="required") as runtime, pytest.raises(Denied, match="No permissions to create namespace"):
        call(runtime, "run_command", command=":")


def test_an_approval_for_the_sandbox_does_not_hold_without_one(monkeypatch):
    assert shutil.which("bwrap"), "`make programs` installs it."
    monkeypatch.delenv("INTERLOCK_POLICY")
    with Runtime() as runtime:
        first = only_wait(handle := start(runtime, "run_command", command=":"), "approval")
    with Runtime(worker=False) as runtime:
        runtime.approve(first.id)
    with Runtime(sandbox="off") as runtime:
        again = only_wait(runtime.handle(handle.id), "approval")
        assert (first.risk, again.risk, again.id != first.id, runtime.processes.all()) == ("medium", "high", True, [])


def test_a_call_that_was_allowed_for_the_sandbox_does_not_run_once_that_is_gone(runtime, monkeypatch, tmp_path):
    real = tools.run_command.fn

    def after_an_uninstall(*arguments, **more):
        monkeypatch.setenv("PATH", str(tmp_path))
        return real(*arguments, **more)

    monkeypatch.setattr(tools.run_command, "fn", after_an_uninstall)
    with pytest.raises(NotPerformed, match="allowed for the sandbox"):
        call(runtime, "run_command", command=":")
    assert runtime.processes.all() == []


def test_a_bubblewrap_that_could_not_be_run_once_is_tried_again(runtime, monkeypatch, tmp_path):
    shutil.copy(shutil.which("bwrap"), program := tmp_path / "bwrap")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    with program.open("a"):  # A file that is being written cannot be run.
        assert call(runtime, "run_command", command=":")["sandbox"] == "none"
    assert call(runtime, "run_command", command=":")["sandbox"] == "bubblewrap"
