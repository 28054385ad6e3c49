import pytest
from pydantic_ai.exceptions import ModelContextWindowExceededError
from support.executions import only_wait, states
from support.models import SUMMARY, Queued, Strict, call, prompts, results

from interlock import Agent, Runtime, UsageError, capability


@capability(operation="query")
def read_log() -> str:
    return "noise " * 2000


def test_compaction_keeps_the_task_every_steer_and_every_write(runtime, shop, refund):
    script = [call("refund", order_id="paid"), call("refund", order_id="lost"), call("refund", order_id="refused")]
    model = Queued(*script, call("read_log"), "Done.")
    agent = Agent("support", model=model, capabilities=[refund, read_log], compact_at=2000)
    conversation = runtime.conversation()
    handle = conversation.send(agent, "Refund the three orders")
    wait = only_wait(handle, "approval")
    handle.steer("Be polite.")
    runtime.approve(wait.id)
    wait = only_wait(handle, "approval")
    shop.drop_next_reply()
    runtime.approve(wait.id)
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "abandon")
    runtime.reject(only_wait(handle, "approval").id)
    assert handle.result(30) == "Done."

    [record] = prompts(model.requests[-1])
    assert all(kept in record for kept in (SUMMARY, "Refund the three orders", "Be polite."))
    assert 'refund {"order_id":"paid"}: done, with the result "receipt-1"' in record
    assert 'refund {"order_id":"lost"}: unknown' in record
    assert "refused" not in record and "noise" not in record
    [summarized] = model.summarized
    assert "noise" in summarized and len(summarized) < 2000 * 4
    assert states(handle)[-2:] == [("compaction", "succeeded"), ("model", "succeeded")]

    runtime.resolve(wait.effect_id, "applied", result="receipt-2")
    conversation.send(agent, "Thanks").result(30)
    assert 'refund {"order_id":"lost"}: done' in prompts(model.requests[-1])[0]


def test_a_second_compaction_still_keeps_an_early_steer_and_the_write_of_a_child(runtime, refund):
    clerk = Agent("clerk", model=Queued(call("refund", order_id="A1"), "Done."), capabilities=[refund])
    lead = Agent("lead", model=Queued(call("clerk", prompt="Refund"), "Fine."), capabilities=[clerk])
    conversation = runtime.conversation()
    first = conversation.send(lead, "Go")
    [wait] = [each for each in first.wait(30).waits if each.kind == "approval"]
    first.steer("Be polite.")
    runtime.approve(wait.id)
    for prompt in ("More", "Last"):
        conversation.compact(lead)
        conversation.send(lead, prompt).result(30)
    record, last = prompts(lead.model.requests[-1])
    assert (len(lead.model.summarized), last) == (2, "Last")
    assert "Be polite." in record and 'refund {"order_id":"A1"}: done' in record


def test_compacting_by_hand_changes_no_message_and_no_other_branch(runtime):
    agent, conversation = Agent("echo", model=Queued("Noted.")), runtime.conversation()
    with pytest.raises(UsageError, match="nothing to compact"):
        conversation.compact(agent)
    first, second = conversation.send(agent, "ancient"), conversation.send(agent, "recent")
    second.result(30)
    before = conversation.messages()
    compaction = conversation.compact(agent)
    assert compaction.result(30) == SUMMARY
    assert conversation.messages()[:-1] == before
    assert [branch.turns for branch in conversation.branches()] == [[first.id, second.id, compaction.id]]
    conversation.send(agent, "new").result(30)
    record, prompt = prompts(agent.model.requests[-1])
    assert SUMMARY in record and "recent" in record and "ancient" not in record and prompt == "new"
    conversation.send(agent, "aside", after=second.id).result(30)
    assert prompts(agent.model.requests[-1]) == ["ancient", "recent", "aside"]


def test_a_long_conversation_stays_short_for_the_model_by_its_context_window(runtime):
    model = Queued("word " * 200, profile={"context_window": 1600})
    agent, conversation = Agent("talker", model=model), runtime.conversation()
    for number in range(20):
        conversation.send(agent, f"question {number}").result(30)
        assert prompts(model.requests[-1])[-1] == f"question {number}"
    assert max(map(len, model.requests)) < 12
    assert 2 <= len(model.summarized) <= 5 and SUMMARY in model.summarized[-1]


def test_a_task_that_is_itself_too_long_is_not_compacted_again_and_again(runtime, find_order):
    model = Queued(*[call("find_order", order_id="A1")] * 3, "Done.")
    runtime.start(Agent("a", model=model, capabilities=[find_order], compact_at=1000), "long " * 2000).result(30)
    assert model.summarized == []


def test_a_replay_follows_the_recorded_compactions_whatever_the_limit_is_now(shop, refund):
    def agent(compact_at):
        return Agent("a", model=model, capabilities=[read_log, refund], compact_at=compact_at)

    model = Queued(call("read_log"), call("refund", order_id="A1"), "Done.")
    with Runtime() as runtime:
        wait = only_wait(runtime.start(agent(1000), "Go"), "approval")
    agent(None)
    with Runtime(code="latest") as runtime:
        runtime.approve(wait.id)
        assert runtime.handle(wait.execution_id).wait(30).result == "Done."
    assert (len(model.summarized), results(model.requests[-1])) == (1, ["receipt-1"])


def test_a_request_that_overflows_is_compacted_and_sent_again_once(runtime):
    overflow = ModelContextWindowExceededError("scripted", "Too long.")

    def respond(messages):
        return overflow if results(messages) else "Done." if SUMMARY in prompts(messages)[0] else call("read_log")

    assert runtime.start(Agent("a", model=Strict(respond), capabilities=[read_log]), "Go").result(30) == "Done."
    for compact_at, requests in [("auto", 2), (None, 1)]:
        agent = Agent("b", model=Queued(overflow), compact_at=compact_at)
        assert (runtime.start(agent, "Go").wait(30).reason, len(agent.model.requests)) == ("context_overflow", requests)
