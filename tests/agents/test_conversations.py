import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.executions import only_wait, refusal
from support.models import Queued, Scripted, Strict, call, prompts, results, until_set
from support.waiting import until

from interlock import Agent, Runtime, UsageError, capability, workflow


def echo():
    return Strict(lambda messages: " + ".join(prompts(messages)))


def said(conversation, turn=None):
    return [(message.kind, message.text, message.state) for message in conversation.messages(turn)]


def test_a_turn_sees_those_before_it_and_no_other_conversation(runtime):
    agent, conversation = Agent("echo", model=echo()), runtime.conversation("one")
    first = conversation.send(agent, "a")
    assert runtime.conversation("two").send(agent, "x").result(30) == "x"
    assert runtime.options(conversation="one").start(agent, "b").result(30) == "a + b"
    prompt, reply, *_ = conversation.messages()
    assert (prompt.id, reply.reply_id, reply.agent) == (first.snapshot().message_id, first.snapshot().reply_id, "echo")
    assert [message.text for message in conversation.messages()] == ["a", "a", "b", "a + b"]
    assert len(conversation.branches()) == 1


def test_a_branch_exists_only_where_the_graph_forks(runtime):
    agent, conversation = Agent("echo", model=echo()), runtime.conversation()
    a, b = conversation.send(agent, "a"), conversation.send(agent, "b")
    c = conversation.send(agent, "c", after=a.id)
    d = conversation.send(agent, "d")
    e = conversation.send(agent, "e", after=b.id)
    assert (d.result(30), e.result(30)) == ("a + c + d", "a + b + e")
    assert [branch.turns for branch in conversation.branches()] == [[a.id, c.id, d.id], [a.id, b.id, e.id]]
    assert conversation.messages(d.id)[:2] == conversation.messages(e.id)[:2]


def test_only_a_turn_of_the_conversation_can_be_followed_or_read(runtime):
    agent = Agent("echo", model=echo())
    elsewhere = runtime.start(agent, "a")
    job = runtime.options(conversation="one").start(workflow(lambda: None, name="job"))
    conversation = runtime.conversation("one")
    for handle in (elsewhere, job):
        with pytest.raises(UsageError, match="not a turn"):
            conversation.send(agent, "b", after=handle.id)
        with pytest.raises(UsageError, match="not an agent's"):
            conversation.messages(handle.id)
    assert conversation.messages() == conversation.branches() == conversation.unfinished() == []


def test_a_workflow_follows_no_turn(runtime):
    turn = runtime.start(Agent("echo", model=echo()), "a")
    with pytest.raises(UsageError, match="only an agent's turn can follow"):
        runtime.options(after=turn.id).start(workflow(lambda: None, name="job"))
    assert len(runtime.executions()) == 1


def test_a_tenant_at_its_quota_can_still_steer(runtime):
    runtime.tenants.create("acme", max_unfinished=1)
    agent = Agent("echo", model=Scripted([until_set(threading.Event())]))
    with Runtime(worker=False, tenant="acme") as acme:
        conversation = acme.conversation("c")
        first = conversation.send(agent, "a")
        assert conversation.send(agent, "b", when_busy="steer").id == first.id
        assert refusal(conversation.send, agent, "c").code == "quota"
        first.cancel()


@pytest.fixture
def busy(runtime):
    """A conversation whose first turn is in the middle of its reply until `go` is set."""
    go = threading.Event()
    model = Strict(lambda messages: [until_set(go), " + ".join(prompts(messages))])
    agent, conversation = Agent("echo", model=model), runtime.conversation("busy")
    first = conversation.send(agent, "a")
    until(lambda: model.requests)
    yield conversation, agent, first, go
    go.set()


def test_a_second_message_is_queued_by_default(busy):
    conversation, agent, first, go = busy
    second, withdrawn, fourth = (conversation.send(agent, text) for text in "bcd")
    withdrawn.cancel()
    assert (second.snapshot().status, second.snapshot().reason) == ("queued", "behind")
    assert [handle.id for handle in conversation.unfinished()] == [first.id, second.id, fourth.id]
    assert said(conversation)[2:] == [
        ("prompt", "b", "queued"),
        ("prompt", "c", "cancelled"),
        ("prompt", "d", "queued"),
    ]
    assert len(agent.model.requests) == 1
    go.set()
    assert (second.result(30), fourth.result(30)) == ("a + b", "a + b + d")


def test_a_second_message_can_be_steered_into_the_running_turn_once(busy):
    conversation, agent, first, go = busy
    queued = conversation.send(agent, "later")
    for _ in range(2):
        assert conversation.send(agent, "b", when_busy="steer", key="k").id == first.id
    assert refusal(conversation.send, agent, "other", when_busy="steer", key="k").code == "key_reused"
    assert ("steer", "b", "queued") in said(conversation)
    go.set()
    assert (first.result(30), queued.result(30)) == ("a + b", "a + b + later")
    assert conversation.send(agent, "b", when_busy="steer", key="k").id == first.id
    assert [each for each in said(conversation) if each[0] == "steer"] == [("steer", "b", "done")]


def test_a_second_message_can_be_refused(busy):
    _conversation, agent, first, go = busy
    with Runtime(worker=False, when_busy="refuse") as strict:
        refused = refusal(strict.conversation("busy").send, agent, "b")
        assert refused.code == "busy" and first.id in str(refused)
        go.set()
        first.result(30)
        assert strict.conversation("busy").send(agent, "c").result(30) == "a + c"


def test_clients_that_send_at_once_get_one_turn_at_a_time_and_a_resend_creates_nothing(runtime):
    agent = Agent("echo", model=echo())

    def send(number):
        with Runtime(worker=False) as client:
            return client.conversation("shared").send(agent, str(number % 4), key=f"key-{number % 4}").id

    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(send, range(8)))
    assert ids[:4] == ids[4:]
    [branch] = runtime.conversation("shared").branches()
    assert sorted(runtime.handle(branch.id).result(30).split(" + ")) == list("0123")
    assert [len(prompts(request)) for request in agent.model.requests] == [1, 2, 3, 4]


@pytest.mark.parametrize("when_busy", ["queue", "steer"])
def test_a_message_neither_answers_nor_removes_an_approval(runtime, shop, refund, when_busy):
    agent = Agent("support", model=Scripted(call("refund", order_id="A1"), "Done."), capabilities=[refund])
    conversation = runtime.conversation()
    wait = only_wait(conversation.send(agent, "Refund"), "approval")
    second = conversation.send(agent, "yes, approve it", when_busy=when_busy)
    runtime.until_idle(30)
    assert ([each.id for each in runtime.inbox()], shop.names) == ([wait.id], [])
    runtime.approve(wait.id)
    second.result(30)
    assert prompts(agent.model.requests[-1]) == ["Refund", "yes, approve it"]


def test_a_forced_call_passes_the_gate_and_later_turns_see_it(runtime, shop, refund):
    agent, conversation = Agent("support", model=Queued("I see."), capabilities=[refund]), runtime.conversation()
    forced = conversation.call(agent, "refund", {"order_id": "A1"}, key="once")
    wait = only_wait(forced, "approval")
    later = conversation.send(agent, "Did it work?", when_busy="steer")
    assert (forced.snapshot().kind, later.snapshot().reason, shop.names) == ("call", "behind", [])
    runtime.approve(wait.id)
    assert (forced.result(30), later.result(30)) == ("receipt-1", "I see.")
    assert conversation.call(agent, "refund", {"order_id": "A1"}, key="once").id == forced.id
    assert [results(request) for request in agent.model.requests] == [["receipt-1"]]
    assert shop.names == ["A1"]


def test_commands_work_on_a_forced_call(runtime, shop, refund):
    agent, conversation = Agent("support", model=Queued("I see."), capabilities=[refund]), runtime.conversation()
    forced = conversation.call(agent, "refund", {"order_id": "A1"})
    only_wait(forced, "approval")
    forced.pause()
    forced.resume()
    only_wait(forced, "approval")
    forced.cancel()
    assert said(conversation)[-1] == ("result", "This call was not started.", "not_started")
    again = runtime.handle(forced.retry().execution_id)
    runtime.reject(only_wait(again, "approval").id)
    assert (again.wait(30).reason, conversation.messages()[-1].state, shop.names) == ("denied", "refused", [])


def test_a_forced_call_that_cannot_be_made_is_refused(runtime, refund):
    @capability(operation="query", secret="password")
    def log_in(password: str) -> None: ...

    @capability(operation="query", audience="agent")
    def think() -> None:
        raise AssertionError("Only an agent may call this.")

    agent, conversation = Agent("support", model="test", capabilities=[refund, log_in, think]), runtime.conversation()
    for tool, arguments, told in [
        ("refnd", {}, "Did you mean 'refund'"),
        ("refund", {"order_id": 1}, "order_id"),
        ("refund", ["A1"], "by parameter name"),
        ("log_in", {"password": "hunter2"}, "never a secret's value"),
    ]:
        with pytest.raises(UsageError, match=told):
            conversation.call(agent, tool, arguments)
    assert runtime.executions() == []
    assert conversation.call(agent, "think").wait(30).reason == "denied"


@pytest.mark.store("sqlite")
def test_each_message_is_stored_once_so_the_store_grows_linearly():
    @capability(operation="query")
    def fetch() -> str:
        return "unique-result " + "r" * 2000

    def respond(messages):
        return "unique-reply " + "a" * 2000 if results(messages[-1:]) else call("fetch")

    agent, store, sizes = Agent("talker", model=Strict(respond), capabilities=[fetch]), Path("talk.db"), []
    for _ in range(4):
        with Runtime(store) as runtime:
            for _ in range(15):
                runtime.conversation("long").send(agent, "unique-prompt " + "p" * 2000).result(60)
        sizes.append(store.stat().st_size)
    assert sizes[3] - sizes[2] < 1.25 * (sizes[1] - sizes[0])
    with Runtime(store, worker=False) as runtime:
        turns = runtime.conversation("long").branches()[0].turns
        stored = runtime._parts.journal.read(
            lambda db: b"".join(db.content(turn, seq) for turn in turns for seq in range(30))
        )
    # The last reply of a turn is also its execution's result.
    assert [stored.count(b"unique-" + kind) for kind in (b"prompt", b"result", b"reply")] == [60, 60, 120]
