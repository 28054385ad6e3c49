"""The example of docs/pydantic-ai.md, as a user runs it."""

import json
import shutil
from pathlib import Path

import pytest

from interlock import Runtime

RUN = ("run", "app.py:support", "Refund order A17", "--key", "ticket-42")


def insert(path, text, before):
    path.write_text(path.read_text().replace(before, text + before))


@pytest.mark.parametrize("killed", [False, True])
def test_it_refunds_once_also_if_it_is_killed_after_the_write(killed, cli, tmp_path):
    shutil.copytree(Path(__file__).parents[3] / "examples/pydantic_ai_agent", tmp_path, dirs_exist_ok=True)
    if killed:
        insert(tmp_path / "agent.py", "__import__('os')._exit(9)\n    ", before='return f"refunded')
        insert(tmp_path / "app.py", "settle=0, ", before="reconciler=")
    [wait] = cli.json(*RUN, code=3)["waits"]
    with Runtime(worker=False) as runtime:
        runtime.approve(wait["id"])
    if killed:
        cli.run(*RUN, code=9)
    assert cli.json(*RUN)["result"] == "The shop says: refunded 1250 cents of A17"
    assert json.loads((tmp_path / "refunds.jsonl").read_text()) == {"order_id": "A17", "cents": 1250}
