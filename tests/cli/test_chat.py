"""Agents at the command line: `run`, `call` and `chat`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.providers import OpenAIChat, Reply

AGENT = """
import asyncio
from support.models import Strict, call, prompts, results


async def until_released():
    while not Path("released").exists():
        await asyncio.sleep(0.01)


def respond(messages):
    said = prompts(messages)
    if (heard := results(messages[-1:])) and not prompts(messages[-1:]):
        return f"The tool said: {heard[-1]}"
    if said[-1] == "refund":
        return call("refund", name="a")
    if said[-1] == "think":
        return ["Let me think", until_released, " it over."]
    return f"Heard {' + '.join(said)} with {len(results(messages))} results."


support = Agent("support", model=Strict(respond), capabilities=[refund])
"""
CHAT = ("chat", "app.py:support")


@pytest.fixture(autouse=True)
def agent(app):
    app(AGENT)


def say(terminal, line, until):
    terminal.sendline(line)
    terminal.expect_exact(until)


def idle(terminal):
    """Waits until the chat has finished with a turn."""
    terminal.expect(r"you> (\x1b\[0m)?$")


def piped(cli, lines, *words):
    command = [sys.executable, "-m", "interlock", *CHAT, *words]
    return subprocess.run(command, input=lines, env=cli.processes.environment(), capture_output=True, timeout=120)


def test_run_streams_the_reply_once(cli):
    terminal = cli.terminal("run", "app.py:support", "think")
    terminal.expect_exact("Let me think")
    Path("released").touch()
    assert terminal.finish() == 0
    assert terminal.raw.rpartition("\x1b[?25h")[2].count("Let me think") == 0
    assert "Let me think it over.\n" in terminal.text


def test_a_reply_is_printed_once_where_both_streams_go_to_one_file(cli):
    process = cli.start("run", "app.py:support", "hi")
    assert process.wait(60) == 0
    assert process.log.read_text().count("Heard hi") == 1


def test_a_missing_key_pauses_and_attaching_again_goes_on(cli, app, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    app(f"keyed = Agent('keyed', model={OpenAIChat.name!r})")
    run = ("run", "app.py:keyed", "hi", "--key", "k")
    stopped = cli.run(*run, code=3)
    assert "paused (missing_key)" in stopped.stdout
    assert "Set OPENAI_API_KEY where" in stopped.stdout
    with OpenAIChat(Reply("Hello.")) as provider:
        assert cli.run(*run, **provider.environment()).stdout == "Hello.\n"
    assert len(cli.json("ls")) == 1


def test_a_forced_call_passes_the_gate_and_later_turns_see_it(cli, shop):
    assert "Did you mean 'refund'" in cli.run("call", "app.py:support", "refnd", code=2).stderr
    call = ("call", "app.py:support", "refund", "--name", "b", "--conversation", "c", "--key", "k")
    (wait,) = cli.json(*call, code=3)["waits"]
    queued = cli.run("run", "app.py:support", "hi", "--conversation", "c", "--key", "next", code=3)
    assert f"interlock approve {wait['id']}" in queued.stdout
    cli.run("approve", wait["id"])
    assert cli.json(*call)["result"] == "receipt-1"
    assert "with 1 results" in cli.run("run", "app.py:support", "hi", "--conversation", "c", "--key", "next").stdout
    assert shop.names == ["b"]


def test_chat_asks_in_place_and_picks_up_after_a_kill(cli, shop):
    terminal = cli.terminal(*CHAT)
    idle(terminal)
    say(terminal, "hellx\x7fo", "Heard hello with")
    idle(terminal)
    say(terminal, "refund", "Approve?")
    terminal.close(force=True)

    terminal = cli.terminal(*CHAT)
    terminal.expect_exact("Heard hello with")
    terminal.reply("Approve?", "y")
    terminal.expect_exact("The tool said: receipt-1")
    idle(terminal)
    say(terminal, "/cal", "Did you mean '/call'")
    say(terminal, "/call refund 'b c'", "Approve?")
    say(terminal, "y", "receipt-2")
    idle(terminal)
    terminal.sendeof()
    assert (terminal.finish(), shop.names) == (0, ["a", "b c"])
    assert [len(branch["executions"]) for branch in cli.json("activity")] == [3]


def test_typing_steers_and_cancel_keeps_the_text(cli):
    terminal = cli.terminal(*CHAT)
    idle(terminal)
    say(terminal, "think", "Let me think")
    say(terminal, "/cancel", "cancelled")
    idle(terminal)
    say(terminal, "think", "Let me think")
    say(terminal, "be brief", "Received.")
    Path("released").touch()
    terminal.expect_exact("Heard think + think + be brief")
    idle(terminal)
    terminal.sendline("/quit")
    assert terminal.finish() == 0
    messages = json.loads(piped(cli, b"", "--json").stdout)["messages"]
    assert [(each["kind"], each["state"], each["text"]) for each in messages[:5]] == [
        ("prompt", "done", "think"),
        ("reply", "interrupted", "Let me think"),
        ("prompt", "done", "think"),
        ("reply", "done", "Let me think it over."),
        ("steer", "done", "be brief"),
    ]


def test_with_no_terminal_each_line_is_a_message_and_none_is_an_approval(cli, shop):
    done = piped(cli, "\ufeffé\r\n//two".encode())
    assert done.stdout.decode() == "Heard é with 0 results.\nHeard é + /two with 0 results.\n"
    stopped = piped(cli, b"refund\ny\n", "--new")
    assert (stopped.returncode, shop.names) == (3, [])
    assert b"interlock approve" in stopped.stderr
    assert sorted(len(branch["executions"]) for branch in cli.json("activity")) == [1, 2]


def test_a_workflow_cannot_be_chatted_with(cli):
    assert "interlock run app.py:payroll" in cli.run("chat", "app.py:payroll", code=2).stderr


def test_commands_work_at_an_approval(cli, shop):
    terminal = cli.terminal(*CHAT)
    idle(terminal)
    say(terminal, "refund", "Approve?")
    say(terminal, "later", "/cancel ends it")
    idle(terminal)
    say(terminal, "hi", "Queued behind")
    terminal.reply("Approve?", "/help")
    terminal.reply("Approve?", "/cancel")
    terminal.expect_exact("Heard refund + hi")
    idle(terminal)
    say(terminal, "refund", "Approve?")
    terminal.sendline("/quit")
    assert (terminal.finish(), shop.names) == (0, [])
