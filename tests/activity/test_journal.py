"""Activity of real executions."""

import threading

import pytest
from support.executions import PATIENCE, only_wait, reaches
from support.models import Scripted, call, until_set
from support.shop import pay

from interlock import Agent, ask, capability, spawn, step, workflow

pytestmark = pytest.mark.store("sqlite", "postgres")


def test_turns_forks_and_a_cancelled_reply(runtime):
    streaming = threading.Event()
    model = Scripted("One.", "Two.", ["Thr", streaming.set, until_set(threading.Event())])
    agent, conversation = Agent("support", model=model), runtime.conversation()
    first = conversation.send(agent, "hello")
    second = conversation.send(agent, "go on")
    second.result(PATIENCE)
    [branch] = runtime.activity()
    assert (branch.executions, branch.label) == ([first.id, second.id], "Completed")
    assert (branch.title, branch.latest_message, branch.reasons) == ("hello", "go on", ["ended"])

    other = conversation.send(agent, "or else", after=first.id)
    other.result(PATIENCE)
    third = conversation.send(agent, "more", after=second.id)
    assert streaming.wait(PATIENCE)
    assert [(each.id, each.group) for each in runtime.activity()] == [(third.id, "in_progress"), (other.id, "history")]

    third.cancel()
    ended = reaches(third, "cancelled")
    latest, _ = runtime.activity()
    assert (latest.group, latest.label) == ("history", "Ended, response record incomplete")
    assert (latest.executions, latest.commands) == ([first.id, second.id, third.id], ended.commands)


def test_what_needs_attention_comes_before_newer_history(runtime, shop):
    @step
    def send() -> str:
        return pay(shop.url, "a")

    shop.drop_next_reply()
    doubtful = runtime.start(workflow(lambda: send(), name="paying"))
    runtime.resolve(only_wait(doubtful, "reconciliation").effect_id, "abandon")
    reaches(doubtful, "failed")
    asking = runtime.start(workflow(lambda: ask("Why?"), name="asking"))
    only_wait(asking, "question")
    quick = workflow(lambda: None, name="quick")
    for _ in range(3):
        (latest := runtime.start(quick)).result(PATIENCE)

    assert [(each.id, each.label) for each in runtime.activity(limit=3)] == [
        (asking.id, "Waiting for an answer"),
        (doubtful.id, "Unknown write"),
        (latest.id, "Completed"),
    ]
    assert [each.id for each in runtime.activity(conversation=latest.snapshot().conversation_id)] == [latest.id]


def test_a_cut_off_reply_with_a_steer_that_was_never_applied_needs_attention(runtime):
    streaming = threading.Event()
    agent = Agent("support", model=Scripted(["Thr", streaming.set, until_set(threading.Event())]))
    turn = runtime.conversation().send(agent, "hello")
    assert streaming.wait(PATIENCE)
    turn.steer("Be brief.")
    turn.cancel()
    reaches(turn, "cancelled")
    assert [(each.group, each.reasons) for each in runtime.activity()] == [("needs_attention", ["command_not_applied"])]


def test_a_later_turn_dismisses_no_unknown_write_and_settling_it_does(runtime, shop):
    @capability
    def send() -> str:
        return pay(shop.url, "a")

    shop.drop_next_reply()
    conversation = runtime.conversation()
    first = conversation.send(Agent("paying", model=Scripted(call("send")), capabilities=[send]), "Pay.")
    runtime.approve(only_wait(first, "approval").id)
    write_id = only_wait(first, "reconciliation").effect_id
    first.cancel()
    reaches(first, "cancelled")
    (second := conversation.send(Agent("talking", model=Scripted("Fine.")), "Never mind.")).result(PATIENCE)

    [branch] = runtime.activity()
    assert (branch.id, branch.group, branch.unknown_writes) == (second.id, "needs_attention", [write_id])
    assert runtime.activity(group="history") == []
    runtime.resolve(write_id, "applied", result="found")
    assert [(each.id, each.group) for each in runtime.activity()] == [(second.id, "history")]


def test_an_ended_execution_offers_cancel_only_while_its_child_goes_on(runtime):
    child = workflow(lambda: ask("Well?"), name="child")
    parent = runtime.start(workflow(lambda: spawn(child).id, name="parent"))
    question = only_wait(spawned := runtime.handle(reaches(parent, "completed").result), "question")
    assert [(each.group, "cancel" in each.commands) for each in runtime.activity()] == [("needs_attention", True)]
    runtime.answer(question.id, "Yes.")
    spawned.result(PATIENCE)
    assert [(each.group, "cancel" in each.commands) for each in runtime.activity()] == [("history", False)]
