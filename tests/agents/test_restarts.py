"""Agents whose worker is killed, stops, or waits for a long time."""

import copy
import gc
import threading
import weakref
from pathlib import Path

import pytest
from support.executions import Latch, only_wait, reaches
from support.importing import imported
from support.models import SUMMARY, Scripted, Strict, call, prompts, results, until_set
from support.shop import pay
from support.waiting import until

from interlock import Agent, Runtime, ask, capability, current
from interlock.agents.loop import Run
from interlock.testing import TemporaryRuntime, crash_at_every_point
from interlock.tools import read_file, write_file

APP = """
    import os, threading
    from pathlib import Path
    from support.models import Strict, prompts, until_set
    from interlock import Agent

    def respond(messages):
        if os.environ.get("STALL"):
            return ["Half a re", Path("streaming").touch, until_set(threading.Event())]
        return "Heard: " + ", ".join(prompts(messages))

    echo = Agent("echo", model=Strict(respond))
    """


@pytest.fixture
def client():
    with Runtime(worker=False) as client:
        yield client


@pytest.fixture
def stalled(cli, client, monkeypatch):
    """A real worker in the middle of an agent's first reply."""
    handle = client.conversation("c").send(imported(cli.write("app.py", APP), monkeypatch).echo, "Hello")
    worker = cli.start("worker", "app.py", STALL="1")
    until(Path("streaming").exists)
    return worker, handle


def work_until_idle():
    with Runtime() as runtime:
        runtime.until_idle(60)


def test_a_kill_in_the_first_reply_leaves_the_same_ids_and_no_error(client, stalled):
    worker, handle = stalled
    before = client.conversation("c").messages()
    worker.kill()
    worker.wait()
    work_until_idle()
    after = client.conversation("c").messages()
    assert [(each.id, each.reply_id) for each in after] == [(each.id, each.reply_id) for each in before]
    assert [(each.text, each.state, each.error) for each in after] == [
        ("Hello", "done", None),
        ("Heard: Hello", "done", None),
    ]
    assert [each.id for each in client.executions()] == [handle.id]


def test_a_cancel_from_another_process_keeps_what_was_streamed(client, stalled):
    _, handle = stalled
    handle.cancel()
    reaches(handle, "cancelled")
    reply = client.conversation("c").messages()[-1]
    assert (reply.text, reply.state) == ("Half a re", "interrupted")


def test_a_kill_with_a_pause_pending_ends_paused_and_the_reply_can_be_steered(stalled):
    worker, handle = stalled
    handle.pause()
    worker.kill()
    worker.wait()
    work_until_idle()
    assert (handle.snapshot().status, handle.snapshot().reason) == ("paused", "requested")
    handle.steer("again")
    handle.resume()
    work_until_idle()
    assert handle.result(0) == "Heard: Hello, again"


@pytest.fixture
def live_runs(monkeypatch):
    """Counts the passes through a turn that something still refers to."""
    runs, begin = weakref.WeakSet(), Run.__init__
    monkeypatch.setattr(Run, "__init__", lambda run, agent: runs.add(run) or begin(run, agent))

    def count():
        gc.collect()
        return len(runs)

    return count


def test_a_waiting_turn_holds_nothing_and_its_tools_get_the_same_context_in_the_next_attempt(live_runs):
    seen = []

    @capability(operation="query", requires_confirmation=True)
    def look() -> None:
        seen.append((current().conversation_id, current().execution_id, current().attempt_id))

    agent = Agent("looker", model=Scripted(call("look"), call("look"), "Done."), capabilities=[look])
    for _ in range(3):
        with Runtime() as runtime:
            handle = runtime.conversation("c").send(agent, "Look twice", key="once")
            for wait in runtime.inbox():
                runtime.approve(wait.id)
            state = handle.wait(30)
            until(lambda: not live_runs(), pause=0.1)
    assert state.result == "Done."
    assert [each[:2] for each in seen] == [("c", handle.id)] * 2 and seen[0][2] != seen[1][2]


@pytest.mark.parametrize("ending", ["paused", "failed"])
def test_a_turn_that_pauses_or_fails_holds_nothing(runtime, live_runs, ending):
    go = threading.Event()
    last = call("missing") if ending == "paused" else RuntimeError("Broken.")
    agent = Agent("looker", model=Strict(lambda _: [until_set(go), copy.copy(last)]))
    handle = runtime.start(agent, "Go")
    until(lambda: agent.model.requests)
    assert live_runs()
    handle.pause()
    go.set()
    assert handle.wait(30).status == ending
    until(lambda: not live_runs(), pause=0.1)


def test_a_resumed_turn_has_its_own_workspace_and_its_reply_again():
    write = call("write_file", path="note.txt", content="mine")
    model = Scripted(write, call("read_file", path="note.txt"), "Read.")
    agent = Agent("writer", model=model, capabilities=[write_file, read_file])
    with Runtime() as runtime:
        one, other = (only_wait(runtime.conversation(name).send(agent, "Go"), "approval") for name in "ab")
        reply_id = runtime.handle(one.execution_id).snapshot().reply_id
    with Runtime() as runtime:
        runtime.approve(one.id)
        runtime.handle(one.execution_id).result(30)
        runtime.reject(other.id)
        runtime.handle(other.execution_id).result(30)
        own, others = (runtime.conversation(name).messages() for name in "ab")
    assert ("mine" in own[-2].text, others[-2].state) == (True, "failed")
    assert {each.reply_id for each in own[1:]} == {reply_id}


def test_an_approval_still_waits_after_a_week_and_nothing_has_run(shop, refund):
    model = Scripted(call("refund", order_id="A1"), "Done.")
    with TemporaryRuntime() as runtime:
        handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund")
        wait = only_wait(handle, "approval")
        runtime.advance(days=7)
        assert (only_wait(handle, "approval").id, shop.names, len(model.requests)) == (wait.id, [], 1)


def test_a_tool_can_ask_a_person(runtime):
    @capability(operation="query")
    def ask_user(question: str) -> str:
        return ask(question)

    model = Scripted(call("ask_user", question="Which order?"), lambda messages: results(messages)[0])
    handle = runtime.start(Agent("support", model=model, capabilities=[ask_user]), "Refund")
    runtime.answer(only_wait(handle, "question").id, "A1")
    assert handle.result(30) == "A1"


def test_a_write_that_never_returns_is_unknown_at_its_deadline_and_settling_it_releases_the_queue(runtime):
    latch = Latch()

    @capability(timeout=0.05)
    def stuck() -> None:
        latch()

    model, conversation = Scripted(call("stuck"), "Gave up.", "Free."), runtime.conversation()
    agent = Agent("support", model=model, capabilities=[stuck])
    first, queued = conversation.send(agent, "Go"), conversation.send(agent, "Hello?")
    runtime.approve(only_wait(first, "approval").id)
    wait = only_wait(first, "reconciliation")
    assert (wait.reason, queued.wait(30).reason, len(model.requests)) == ("timeout", "behind", 1)
    runtime.resolve(wait.effect_id, "abandon")
    assert queued.result(30) == "Free."
    latch.open()


def test_the_arguments_of_a_models_call_decide_whether_it_is_a_write(runtime, shop):
    failures = [ConnectionError()]

    @capability(operation=lambda action: "query" if action == "list" else "mutation")
    def files(action: str) -> str:
        if action != "list":
            return pay(shop.url, action)
        if failures:
            raise failures.pop()
        return "a.txt"

    model = Scripted([call("files", action=action) for action in ("list", "delete", "shred")], "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[files]), "Tidy up")
    delete, shred = handle.wait(30).waits
    assert [wait.arguments["action"] for wait in (delete, shred)] == ["delete", "shred"]
    shop.drop_next_reply()
    runtime.approve(delete.id)
    runtime.reject(shred.id)
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "abandon")
    handle.result(30)
    assert (results(model.requests[-1])[0], shop.names) == ("a.txt", ["delete"])


def test_imported_history_a_handoff_a_compaction_and_typed_output_survive_every_commit():
    @capability(operation="query")
    def read_log() -> str:
        return "noise " * 2000

    def expert_reply(messages):
        return call("final_result", value=7) if SUMMARY in prompts(messages)[0] else call("read_log")

    expert = Agent("expert", model=Strict(expert_reply), output=int, capabilities=[read_log], compact_at=1000)
    triage = Agent("triage", model=Scripted(call("transfer_to_expert")), output=int, handoffs=[expert])
    history = [{"role": "user", "content": "Why?"}, {"role": "assistant", "tool_calls": [{"id": "1", "name": "gone"}]}]

    def scenario(runtime):
        conversation = runtime.conversation()
        assert conversation.send(triage, history=history).result() == 7
        kinds = [message.kind for message in conversation.messages()]
        assert kinds == ["prompt", *["reply", "result"] * 3, "summary", "reply", "result"]

    assert len(crash_at_every_point(scenario, recovery=False)) > 20


def test_a_retry_on_the_latest_code_goes_on_past_a_raised_iteration_limit(runtime, shop, refund):
    model = Scripted(call("refund", order_id="A1"), "Done.")
    failed = runtime.start(Agent("support", model=model, capabilities=[refund], max_iterations=1), "Refund")
    runtime.approve(only_wait(failed, "approval").id)
    assert failed.wait(30).reason == "iteration_limit"
    Agent("support", model=model, capabilities=[refund], max_iterations=2)
    again = runtime.handle(failed.retry(code="latest").execution_id)
    again.resume()
    assert (again.wait(30).result, shop.names, len(model.requests)) == ("Done.", ["A1"], 2)
