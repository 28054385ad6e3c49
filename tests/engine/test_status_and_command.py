"""Every command in every status: it works if the table lists it, and is otherwise refused and changes nothing."""

from typing import get_args

import pytest
from support.executions import refusal

from interlock import Runtime, ask, workflow
from interlock.core import transitions
from interlock.core.records import EffectState, Status
from interlock.engine import lifecycle, recovery

PAYLOADS = {
    **{command: {} for command in ("pause", "continue", "step", "cancel", "fork", "retry")},
    "steer": {"text": "slower"},
    "signal": {"name": "go", "value": None},
    "code": {"mode": "latest"},
    "budget": {"effects": 10},
}


def leave_in(status):
    """An execution that stands still in this status, since no worker is left to move it."""

    @workflow
    def job(status: str):
        return {"completed": lambda: 1, "failed": lambda: 1 / 0, "waiting": lambda: ask("Well?")}[status]()

    if status in ("completed", "failed", "waiting"):
        with Runtime() as runtime:
            return runtime.start(job, status).wait(60).id
    with Runtime() as runtime:
        gone = runtime._parts.worker.id
    with Runtime(worker=False) as runtime:
        handle = runtime.start(job, "completed")

        def change(work):
            runtime._parts.journal.write(lambda tx: work(tx.change(handle.id)), "worker")

        if status in ("running", "cancelling", "recovering"):
            change(lambda change: lifecycle.claim(change, gone, "attempt"))
        if status == "recovering":
            change(lambda change: recovery.interrupt(change, runtime.settings, "worker_died", None))
            change(lambda change: recovery.resume(change, runtime.settings))
        if status == "paused":
            handle.pause()
        if status in ("cancelling", "cancelled"):
            handle.cancel()
        return handle.id


def test_the_tables_cover_every_status_state_and_command():
    assert transitions.EXECUTION.keys() == transitions.COMMANDS.keys() == set(get_args(Status))
    assert transitions.EFFECT.keys() == set(get_args(EffectState))
    assert {command for commands in transitions.COMMANDS.values() for command in commands} == PAYLOADS.keys()
    assert {status for status, after in transitions.EXECUTION.items() if not after} == transitions.TERMINAL


def test_no_path_leads_from_a_dispatch_back_to_not_started():
    reached, todo = set(), ["dispatched"]
    while todo:
        todo += set(transitions.EFFECT[state := todo.pop()]) - reached
        reached.add(state)
    assert reached.isdisjoint({"planned", "not_started"})


@pytest.mark.parametrize("command", PAYLOADS)
@pytest.mark.parametrize("status", transitions.COMMANDS)
def test_a_command_in_a_status(status, command):
    execution_id = leave_in(status)
    with Runtime(worker=False) as runtime:
        handle = runtime.handle(execution_id)
        before, history = handle.snapshot(), handle.events()
        assert (before.status, before.commands) == (status, list(transitions.COMMANDS[status]))
        if command not in before.commands:
            assert refusal(runtime._parts.command, command, handle.id, PAYLOADS[command]).code == "not_possible"
            assert handle.events() == history
            return
        runtime._parts.command(command, handle.id, PAYLOADS[command])
        assert handle.snapshot().status in (status, *transitions.EXECUTION[status])
        runtime.until_idle(60)
        after = handle.snapshot()
        [receipt] = [each for each in after.receipts if each.source == "library" and each.kind == command][-1:]
        unread = command in ("steer", "signal")
        assert receipt.state == ("accepted" if unread else "rejected" if command == "step" else "applied")
        if command in ("pause", "cancel"):
            assert after.status == {"pause": "paused", "cancel": "cancelled"}[command]
