from support.models import Scripted, call, results

from interlock import Agent, Conversation


def test_an_agent_calls_tools_and_answers(runtime, shop, find_order, refund):
    model = Scripted(["Looking.", call("find_order", order_id="A1")], call("refund", order_id="A1"), ["Re", "funded."])
    agent = Agent("support", model=model, instructions="Help.", capabilities=[find_order, refund])
    conversation, chunks = Conversation(runtime), []
    with conversation.watch(chunks.append):
        handle = conversation.send(agent, "Refund A1")
        [wait] = handle.wait().waits
        assert (wait.kind, wait.arguments, shop.names) == ("approval", {"order_id": "A1"}, [])
        runtime.approve(wait.id)
        assert handle.result(30) == "Refunded."
    assert shop.names == ["A1"]
    assert [chunk.text for chunk in chunks] == ["Looking.", "Re", "funded."]
    assert results(model.requests[-1]) == ['{"id":"A1","cents":500}', "receipt-1"]
    assert len(model.requests) == 3
    assert {info.instructions for info in model.offered} == {"Help."}
    assert [effect.name for effect in handle.snapshot().effects] == ["model", "find_order", "model", "refund", "model"]


def test_one_turns_approvals_open_together_and_each_runs_alone(runtime, shop, refund):
    model = Scripted([call("refund", order_id=name) for name in "abc"], "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund all")
    waits = {wait.arguments["order_id"]: wait.id for wait in handle.wait().waits}
    assert list(waits) == ["a", "b", "c"]
    runtime.approve(waits["c"])
    assert len(handle.wait().waits) == 2
    assert shop.names == ["c"]
    runtime.reject(waits["b"], "Too old.")
    runtime.approve(waits["a"])
    assert handle.result(30) == "Done."
    first, second, third = results(model.requests[-1])
    assert (first, third) == ("receipt-2", "receipt-1")
    assert "refused" in second and "Too old." in second
