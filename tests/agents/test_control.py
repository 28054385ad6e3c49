"""Pause, step, steer, cancel, fork and retry, and the history that each leaves for the next request."""

import threading

import pytest
from support.executions import Latch, only_wait, reaches, receipt_of, refusal, states
from support.models import Call, Queued, Scripted, call, prompts, replies, results, until_set
from support.waiting import until

from interlock import Agent, Runtime, capability
from interlock.agents.loop import Run


@pytest.fixture
def latch():
    yield (latch := Latch())
    latch.open()


@pytest.fixture
def slow(latch):
    @capability(operation="query")
    def slow() -> str:
        latch()
        return "late"

    return slow


def test_a_pause_lets_the_tool_finish_and_each_step_is_one_effect(runtime, latch, slow, find_order):
    model = Scripted(call("slow"), [call("find_order", order_id=name) for name in "ab"], "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[slow, find_order]), "Go")
    latch.reached()
    handle.pause()
    latch.open()
    reaches(handle, "paused")
    assert states(handle) == [("model", "succeeded"), ("slow", "succeeded"), ("model", "not_started")]
    for done in (3, 4, 5):
        handle.step()
        assert handle.wait(30).reason == "step"
        assert [state for _, state in states(handle)].count("succeeded") == done
    handle.resume()
    assert (handle.result(30), len(model.requests)) == ("Done.", 3)


def test_a_steer_during_a_tool_is_received_and_then_applied_once(runtime, latch, slow):
    model = Scripted(call("slow"), call("slow"), "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[slow]), "Go")
    latch.reached()
    receipt = handle.steer("In French.")
    assert receipt_of(handle, receipt).state == "accepted"
    latch.open()
    handle.result(30)
    assert receipt_of(handle, receipt).state == "applied"
    assert [prompts(request) for request in model.requests] == [["Go"], ["Go", "In French."], ["Go", "In French."]]
    assert [part.content for part in model.requests[2][2].parts] == ["late", "In French."]


def test_a_steer_during_the_last_reply_gets_a_reply_and_stays_in_place_after_a_restart(refund):
    go = threading.Event()
    model = Scripted([until_set(go), "Goodbye."], call("refund", order_id="A1"), "Refunded.")
    with Runtime() as runtime:
        handle = runtime.conversation("c").send(Agent("support", model=model, capabilities=[refund]), "Go")
        until(lambda: model.requests)
        handle.steer("Wait, refund A1.")
        go.set()
        wait = only_wait(handle, "approval")
    with Runtime() as runtime:
        runtime.approve(wait.id)
        assert runtime.handle(handle.id).result(30) == "Refunded."
        texts = [message.text for message in runtime.conversation("c").messages()]
    assert texts == ["Go", "Goodbye.", "Wait, refund A1.", "", "receipt-1", "Refunded."]
    assert prompts(model.requests[-1]) == ["Go", "Wait, refund A1."]


def test_a_steer_that_arrives_after_the_last_look_is_not_lost(runtime, latch, monkeypatch):
    converse = Run.converse
    monkeypatch.setattr(Run, "converse", lambda *arguments: (converse(*arguments), latch())[0])
    handle = runtime.start(Agent("support", model=Scripted("Goodbye.", "Noted.")), "Go")
    latch.reached()
    handle.steer("One more thing.")
    latch.open()
    assert handle.result(30) == "Noted."


def test_text_streamed_before_a_cancel_is_kept_and_a_half_streamed_call_is_not_run(runtime, shop, refund):
    five = [f"{number} " for number in range(5)]
    model = Queued([*five, Call("refund", '{"order_id": "A1"}'), until_set(threading.Event()), *five], "As I said.")
    agent, conversation, chunks = Agent("support", model=model, capabilities=[refund]), runtime.conversation("c"), []
    with conversation.watch(chunks.append):
        handle = conversation.send(agent, "Count")
        until(lambda: len(chunks) == 5)
    handle.cancel()
    reaches(handle, "cancelled")
    with Runtime(worker=False) as reloaded:
        reply = reloaded.conversation("c").messages()[-1]
    assert (reply.id, reply.text, reply.state) == (chunks[0].message_id, "0 1 2 3 4 ", "interrupted")
    assert conversation.send(agent, "Go on").result(30) == "As I said."
    [remembered] = replies(model.requests[-1])
    assert remembered.text == "0 1 2 3 4 \n[This reply was interrupted here.]" and not remembered.tool_calls
    assert (shop.names, runtime.inbox()) == ([], [])


def test_a_request_that_is_cancelled_before_its_first_word_is_on_record_too(runtime):
    model, conversation = Queued([until_set(threading.Event())], "Back."), runtime.conversation()
    handle = conversation.send(agent := Agent("support", model=model), "Go")
    until(lambda: model.requests)
    handle.cancel()
    reaches(handle, "cancelled")
    assert [(each.kind, each.state) for each in conversation.messages()] == [
        ("prompt", "done"),
        ("reply", "interrupted"),
    ]
    assert conversation.send(agent, "Again").result(30) == "Back."


def test_after_a_cancel_each_call_has_one_truthful_result(runtime, shop, latch, slow, refund):
    names = ("done", "refused", "waiting", "unknown")
    model = Queued([*(call("refund", order_id=name) for name in names), call("slow")], "I see.")
    agent, conversation = Agent("support", model=model, capabilities=[refund, slow]), runtime.conversation()
    handle = conversation.send(agent, "Go")
    until(lambda: len(runtime.inbox()) == 4)
    waits = {wait.arguments["order_id"]: wait for wait in runtime.inbox()}
    runtime.approve(waits["done"].id)
    runtime.reject(waits["refused"].id)
    until(lambda: ("refund", "succeeded") in states(handle))
    shop.after_write = latch
    runtime.approve(waits["unknown"].id)
    latch.reached(2)
    handle.cancel()
    assert conversation.send(agent, "What happened?").result(30) == "I see."
    done, refused, waiting, unknown, query = results(model.requests[-1])
    assert done == "receipt-1" and "refused" in refused and "not started" in waiting and "interrupted" in query
    assert "unknown" in unknown and "fail" not in unknown
    found = [message.state for message in conversation.messages() if message.role == "tool"]
    assert found == ["done", "refused", "not_started", "unknown", "interrupted"]


@pytest.mark.parametrize("given_up", ["abandon", "cancel"])
def test_asking_again_under_a_new_call_id_is_held_while_the_write_is_unknown(runtime, shop, refund, given_up):
    model = Scripted(call("refund", order_id="A1"), call("refund", order_id="A1"), "I will not repeat it.")
    agent, conversation = Agent("support", model=model, capabilities=[refund]), runtime.conversation()
    handle = conversation.send(agent, "Refund A1")
    shop.drop_next_reply()
    runtime.approve(only_wait(handle, "approval").id)
    unknown = only_wait(handle, "reconciliation")
    assert len(model.requests) == 1
    if given_up == "abandon":
        runtime.resolve(unknown.effect_id, "abandon")
    else:
        handle.cancel()
        handle = conversation.send(agent, "Try again")
    held = only_wait(handle, "approval")
    assert held.reason == "likely_duplicate" and "unknown" in results(model.requests[-1])[0]
    runtime.reject(held.id)
    handle.result(30)
    assert shop.names == ["A1"]


def test_a_fork_starts_paused_takes_a_steer_and_is_a_second_branch(runtime, shop, refund):
    model = Queued("Hello.", call("refund", order_id="A1"), "Refunded.", "Erstattet.")
    agent, conversation = Agent("support", model=model, capabilities=[refund]), runtime.conversation()
    conversation.send(agent, "Hi").result(30)
    original = conversation.send(agent, "Refund A1")
    runtime.approve(only_wait(original, "approval").id)
    original.result(30)
    before, effects = conversation.messages(), original.snapshot().effects
    assert refusal(original.fork, before=effects[0].id).code == "writes_at_risk"

    fork = runtime.handle(original.fork(before=effects[-1].id).execution_id)
    assert (fork.wait(30).reason, len(model.requests)) == ("forked", 3)
    fork.steer("In German.")
    fork.resume()
    assert fork.result(30) == "Erstattet."
    assert (prompts(model.requests[-1]), results(model.requests[-1])) == (
        ["Hi", "Refund A1", "In German."],
        ["receipt-1"],
    )
    assert [branch.id for branch in conversation.branches()] == [original.id, fork.id]
    assert conversation.messages(original.id) == before
    assert [each.id for each in conversation.messages(fork.id)[:5]] == [each.id for each in before[:5]]
    assert shop.names == ["A1"]


def test_a_fork_that_does_not_repeat_a_write_is_not_told_that_it_never_happened(runtime, shop, refund):
    model = Scripted(call("refund", order_id="A1"), "Done.")
    conversation = runtime.conversation()
    original = conversation.send(Agent("support", model=model, capabilities=[refund]), "Refund A1")
    wait = only_wait(original, "approval")
    runtime.approve(wait.id)
    original.result(30)
    fork = runtime.handle(original.fork(before=wait.effect_id, acknowledge=True).execution_id)
    fork.resume()
    runtime.reject(only_wait(fork, "approval").id)
    fork.result(30)
    [told] = results(model.requests[-1])
    assert "refused" in told and 'refund {"order_id":"A1"}: done' in told


def test_a_retry_keeps_the_writes_and_the_steer_that_went_with_the_failed_request(runtime, shop, refund):
    model = Queued(call("refund", order_id="A1"), ["Half a", RuntimeError("Broken.")], "Refunded.")
    conversation = runtime.conversation()
    failed = conversation.send(Agent("support", model=model, capabilities=[refund]), "Refund A1")
    wait = only_wait(failed, "approval")
    failed.steer("Be brief.")
    runtime.approve(wait.id)
    assert failed.wait(30).status == "failed"
    reply = conversation.messages()[-1]
    assert (reply.text, reply.state, reply.error) == ("Half a", "failed", "RuntimeError: Broken.")
    again = runtime.handle(failed.retry().execution_id)
    again.resume()
    assert again.result(30) == "Refunded."
    assert (prompts(model.requests[-1]), shop.names) == (["Refund A1", "Be brief."], ["A1"])


def test_a_retry_gets_the_steer_that_was_still_queued(runtime, refund):
    model = Scripted(call("refund", order_id="A1"), "Fine.")
    conversation = runtime.conversation()
    cancelled = conversation.send(Agent("support", model=model, capabilities=[refund]), "Refund A1")
    only_wait(cancelled, "approval")
    cancelled.steer("Be brief.")
    cancelled.cancel()
    assert (conversation.messages()[-1].text, conversation.messages()[-1].state) == ("Be brief.", "queued")
    again = runtime.handle(cancelled.retry().execution_id)
    again.resume()
    runtime.approve(only_wait(again, "approval").id)
    again.result(30)
    assert prompts(model.requests[-1]) == ["Refund A1", "Be brief."]


def test_a_model_that_never_answers_is_cut_off_at_its_timeout(runtime):
    agent = Agent("support", model=Queued([until_set(threading.Event())]), timeout=0.05, retries=1)
    state = runtime.start(agent, "Go").wait(30)
    assert (state.status, state.effects[0].reason, state.effects[0].dispatches) == ("failed", "timeout", 2)


def test_cancelling_a_stuck_turn_releases_the_messages_behind_it(runtime, latch, slow):
    agent, conversation = Agent("a", model=Scripted(call("slow"), "Free."), capabilities=[slow]), runtime.conversation()
    stuck, queued = conversation.send(agent, "Go"), conversation.send(agent, "Hello?")
    latch.reached()
    stuck.cancel()
    assert queued.result(30) == "Free."
