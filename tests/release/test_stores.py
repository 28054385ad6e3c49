"""A store that a release wrote opens whole, and what was under way in it finishes."""

import pytest
from release.stores import STORES, unpack

from interlock import Runtime

pytestmark = pytest.mark.store("sqlite", "postgres")


def paid(name):
    return f"booked {name} 1.10 2026-12-01"


@pytest.mark.parametrize("name", sorted(each.name for each in STORES.iterdir()))
def test_its_executions_finish_and_repeat_no_write(name, store_kind, request, cli, tmp_path, monkeypatch):
    postgres = request.getfixturevalue("postgres") if store_kind == "postgres" else None
    for variable, value in unpack(name, tmp_path, postgres).items():
        monkeypatch.setenv(variable, value)
    with Runtime(worker=False) as runtime:
        stored = {each.key: each for each in runtime.executions() if each.parent_id is None}
        assert {key: each.status for key, each in stored.items()} == {
            **dict.fromkeys(["approval", "question", "family", "support", "unknown"], "waiting"),
            "paused": "paused",
            "finished": "completed",
        }
        waits = runtime.inbox()
        assert sorted(each.kind for each in waits) == ["approval", "approval", "question", "question", "reconciliation"]
        for wait in waits:
            if wait.kind == "approval":
                runtime.approve(wait.id)
            elif wait.kind == "question":
                runtime.answer(wait.id, "that")
            else:
                runtime.resolve(wait.effect_id, "applied", result="found")
        runtime.handle(stored["paused"].id).resume()
        runtime.handle(stored["family"].id).signal("go", 7)
        cli.run("worker", "app.py", "--until-idle")
        assert {each.key: each.result for each in runtime.executions() if each.parent_id is None} == {
            "finished": [paid("finished-1"), paid("finished-2")],
            "unknown": ["found", paid("unknown-2")],
            "paused": [paid("paused-1"), paid("paused-2")],
            "approval": [paid("approval"), "booked refund approval"],
            "question": [paid("question"), "that"],
            "family": {"child": [paid("family-child"), "that"], "signal": 7, "own": paid("family")},
            "support": "After 3 messages: booked refund support",
        }
    assert sorted((tmp_path / "ledger.txt").read_text().splitlines()) == [
        "paused-2 1.10 2026-12-01",
        "refund approval",
        "refund support",
        "unknown-2 1.10 2026-12-01",
    ]
    cli.run("audit", "verify")
