"""The example, and what protecting an agent leaves alone."""

import asyncio
import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from integrations.kits import Script
from integrations.langchain.building import REFUND, agent_of
from support.executions import PATIENCE

from interlock import Runtime
from interlock.integrations.langchain import protect

pytestmark = pytest.mark.filterwarnings("error::interlock.integrations.program.UnprotectedWarning")


def test_the_example_runs_from_the_command_line(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[3] / "examples/langchain_agent", tmp_path, dirs_exist_ok=True)
    words = ("run", "app.py:support", "Refund order A17", "--key", "ticket-42")
    [wait] = cli.json(*words, code=3)["waits"]
    with Runtime(worker=False) as runtime:
        runtime.approve(wait["id"])
    assert cli.json(*words)["result"] == "The shop says: refunded 1250 cents of A17"
    assert json.loads((tmp_path / "refunds.jsonl").read_text()) == {"order_id": "A17", "cents": 1250}


def test_it_can_be_talked_to_at_a_terminal(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[3] / "examples/langchain_agent", tmp_path, dirs_exist_ok=True)
    cli.write("policy.toml", "[[rule]]\nname = 'all'\ndecision = 'allow'\nwhen = 'true'")
    chat = cli.terminal("chat", "app.py:support", INTERLOCK_POLICY="policy.toml")
    chat.reply("> ", "Refund order B2")
    chat.expect_exact("The shop says: refunded 1250 cents of B2")


def test_no_key_in_a_model_or_a_config_is_stored(processes, monkeypatch, tmp_path):
    source = """
        from integrations.kits.langchain import Model, create_agent, protect
        from integrations.kits import Script

        agent = create_agent(Model(reply=Script("Done."), metadata={"key": "sk-model"}), system_prompt="Be kind.")
        support = protect(agent, name="support", config={"configurable": {"key": "sk-config"}}, context="sk-context")
    """
    processes.write("keyed_app.py", source)
    monkeypatch.syspath_prepend(tmp_path)
    with Runtime() as runtime:
        assert runtime.start(importlib.import_module("keyed_app").support, "Go").result(PATIENCE) == "Done."
    del sys.modules["keyed_app"]
    stored = b"".join(each.read_bytes() for each in (tmp_path / ".interlock").iterdir() if each.is_file())
    assert b"Be kind." in stored
    assert [key for key in (b"sk-model", b"sk-config", b"sk-context") if key in stored] == []


def test_outside_interlock_the_agent_works_as_before(refund, shop):
    agent = agent_of(Script(REFUND, "Done."), refund)
    protect(agent)
    given = {"messages": [("user", "Go")]}
    results = [agent.invoke(given), asyncio.run(agent.ainvoke(given))]
    assert ([each["messages"][-1].text for each in results], shop.names) == (["Done."] * 2, ["A1"] * 2)
