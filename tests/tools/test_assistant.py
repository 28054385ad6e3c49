"""`--model`: the assistant that needs no application."""

import json
import sys

import pytest
from support.executions import PATIENCE, only_wait
from support.providers import OpenAIChat, Reply
from support.server import OWNER
from support.waiting import until

from interlock import Client, Runtime
from interlock.settings import load_settings
from interlock.tools.assistant import assistant

WORK = Reply(
    calls=(
        ("write_file", {"path": "sum.sh", "content": "echo $((6 * 7))"}),
        ("list_files", {}),
    )
)
RUN = Reply(calls=(("run_command", {"command": "sh sum.sh"}),))


@pytest.fixture(autouse=True)
def no_policy(allowed, monkeypatch):
    monkeypatch.delenv("INTERLOCK_POLICY")


def offered(provider):
    return {each["function"]["name"] for each in provider.requests[0]["tools"]}


def test_chat_works_in_its_own_workspace_and_sandbox_without_asking(cli):
    with OpenAIChat(WORK, RUN, Reply("It is 42.")) as provider:
        terminal = cli.terminal("chat", "--model", provider.name, **provider.environment())
        terminal.expect("> ")
        terminal.sendline("Work it out.")
        terminal.expect("It is 42.")
    assert json.loads(provider.requests[-1]["messages"][-1]["content"])["output"] == "42\n"
    assert {"read_file", "run_command", "browser_open", "browser_takeover"} <= offered(provider)
    assert "update_worker" not in offered(provider)


@pytest.mark.parametrize(
    ("replies", "words", "variables"),
    [
        ([Reply(calls=(("run_command", {"command": ":", "network": True}),))], [], {}),
        ([RUN], [], {"INTERLOCK_SANDBOX": "off"}),
        ([RUN, WORK], ["--workspace", "project"], {}),
        ([WORK], [], {"INTERLOCK_POLICY": "own.toml"}),
    ],
    ids=["network", "no sandbox", "command and edit in a chosen folder", "another policy"],
)
def test_served_it_asks_before_it_reaches_further(server, tmp_path, replies, words, variables):
    (tmp_path / "project").mkdir()
    (tmp_path / "own.toml").write_text("rule = []")
    with OpenAIChat(*replies) as provider:
        server.start("--model", provider.name, *words, **provider.environment(), **variables)
        with Client(server.url, token=OWNER) as client:
            for reply in replies:
                assert only_wait(client.start("assistant", "Go."), "approval").name == reply.calls[0][0]
                assert (client.processes.all(), list((tmp_path / "project").iterdir())) == ([], [])


def test_it_goes_on_after_a_kill_and_has_the_configured_routes(server, cli, tmp_path):
    cli.write(
        "clock.py",
        """
        from mcp.server import MCPServer
        server = MCPServer("clock")
        server.tool(name="set")(lambda: "The clock is set.")
        server.run()
        """,
    )
    cli.write("interlock.toml", f'[routes.clock]\ncommand = [{json.dumps(sys.executable)}, "clock.py"]')
    with OpenAIChat(Reply(calls=(("clock__set", {}),)), Reply("Set.")) as provider, Runtime(worker=False) as store:
        server.start("--model", provider.name, **provider.environment())
        with Client(server.url, token=OWNER) as client:
            wait = only_wait(handle := client.start("assistant", "Set it."), "approval")
            server.kill()
            store.approve(wait.id)
            cli.run("worker", "--model", provider.name, "--until-idle", **provider.environment())
        assert store.handle(handle.id).snapshot().result == "Set."
    assert provider.requests[-1]["messages"][-1]["content"] == "The clock is set."


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["chat"], "--model"),
        (["chat", "app.py:a", "--model", "test"], "or else"),
        (["chat", "--model", "nonesuch:x"], "nonesuch"),
        (["serve", "--model", "openai:gpt-5"], "OPENAI_API_KEY"),
    ],
)
def test_a_model_that_cannot_be_used_is_named_before_a_store_is_made(cli, tmp_path, words, said):
    assert said in cli.run(*words, code=2, OPENAI_API_KEY="").stderr
    assert not (tmp_path / ".interlock").exists()


def test_a_missing_sandbox_is_announced_with_what_to_install(cli, tmp_path):
    done = cli.run("worker", "--model", "test", "--until-idle", PATH=str(tmp_path))
    assert "apt install bubblewrap" in done.stderr


@pytest.mark.parametrize("command", ["worker", "serve"])
def test_it_does_not_take_the_place_of_an_applications_own_assistant(cli, command):
    cli.write("app.py", 'from interlock import Agent\nmine = Agent("assistant", model="test")')
    ending = ["--until-idle"] if command == "worker" else []
    assert "Rename it" in cli.run(command, "app.py", "--model", "test", *ending, code=2).stderr


@pytest.mark.parametrize("policy", ["rule = []", "rule = ["])
def test_a_policy_that_an_update_brings_is_checked_and_then_decides(server, cli, policy):
    cli.write("own.toml", policy)
    update = Reply(calls=(("update_worker", {"reason": "Asked to."}),))
    command = "until [ -e go ]; do sleep 0.02; done; echo 'policy = \"own.toml\"' > interlock.toml"
    with OpenAIChat(update, Reply("Begun."), WORK, Reply("Done.")) as provider, Runtime(worker=False) as store:
        server.start("--model", provider.name, **provider.environment(), INTERLOCK_UPDATE_COMMAND=command)
        with Client(server.url, token=OWNER) as client:
            client.approve(only_wait(handle := client.start("assistant", "Update."), "approval").id)
            assert handle.result(PATIENCE) == "Begun."
        cli.write("go", "")
        [turn] = until(lambda: [each for each in store.executions() if each.source == "update"], pause=0.05)
        state = store.handle(turn.id).wait(PATIENCE)
    if policy == "rule = []":
        assert [each.name for each in state.waits] == ["write_file"]
    else:
        assert "failed" in state.input["prompt"] and "own.toml" in state.input["prompt"]


def test_it_is_not_given_a_route_that_is_left_out():
    settings = load_settings(routes={"own": {"command": ["server"]}, "proxied": {"trust_annotations": True}})
    assert assistant("test", settings, can_restart=False).routes == ["own"]
