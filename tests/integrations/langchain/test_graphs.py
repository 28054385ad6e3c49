"""Graphs with nodes of the author's own."""

import asyncio

import pytest
from integrations.kits import Say, Script
from integrations.kits.langchain import Model
from integrations.langchain.building import REFUND, agent_of, approving, chain
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy, Send
from support import shop as shop_client
from support.executions import PATIENCE, only_wait, reaches
from support.waiting import until

from interlock import Denied, Runtime, ask, capability, receive, step
from interlock.integrations.langchain import Terms, protect

pytestmark = pytest.mark.filterwarnings("error::interlock.integrations.program.UnprotectedWarning")


@pytest.mark.parametrize("how", ["invoke", "ainvoke", "stream", "astream"])
def test_a_hand_built_loop_whose_tool_node_handles_all_errors(runtime, refund, shop, how):
    script = Script(REFUND, "Refunded.")
    model = Model(reply=script).bind_tools([refund])

    def think(state):
        replies = [model.invoke(state["messages"])] if how == "invoke" else list(model.stream(state["messages"]))
        return {"messages": replies}

    async def think_async(state):
        if how == "ainvoke":
            return {"messages": [await model.ainvoke(state["messages"])]}
        return {"messages": [each async for each in model.astream(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("think", think_async if how[0] == "a" else think)
    graph.add_node("tools", ToolNode([refund], handle_tool_errors=True)).add_edge(START, "think")
    graph.add_conditional_edges("think", lambda state: tools_condition(state)).add_edge("tools", "think")
    shop.drop_next_reply()
    agent = protect(graph.compile(), name="support", tools={"refund": Terms(risk="high")}, replayable=["think"])
    handle = runtime.start(agent, "Go")
    runtime.approve(only_wait(handle, "approval").id)
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "applied", result="found")
    assert (handle.result(PATIENCE), shop.names) == ("Refunded.", ["A1"])
    assert (len(script.requests), script.told("tool")) == (2, ["found"])


def test_branches_that_each_run_an_agent_get_their_own_replies_on_every_replay(runtime, refund, shop):
    async def reply(seen):
        asked.append(seen)
        if seen[-1].role == "tool":
            return Say(f"{seen[0].text}={seen[-1].text}")
        await asyncio.sleep(0.03 * "cba".index(seen[0].text))
        return Say(calls=[("the same id", "refund", {"order_id": seen[0].text})])

    def report(state):
        return {"messages": [AIMessage(" ".join(each.text for each in state["messages"] if "=" in each.text))]}

    asked = []
    graph = StateGraph(MessagesState).add_node("each", agent_of(reply, refund)).add_node(report)
    graph.add_conditional_edges(START, lambda _: [Send("each", {"messages": [("user", name)]}) for name in "abc"])
    graph.add_edge("each", "report").add_edge("report", END)
    handle = runtime.start(protect(graph.compile(), name="support", replayable=["report"]), "Go")
    for number, name in enumerate("bca"):
        waits = {wait.arguments["order_id"]: wait for wait in handle.wait(PATIENCE).waits}
        assert len(waits) == 3 - number
        runtime.approve(waits[name].id)
    assert (handle.result(PATIENCE), len(asked)) == ("a=receipt-3 b=receipt-1 c=receipt-2", 6)


def test_a_node_that_is_retried_does_not_write_again(runtime, refund, shop):
    def work(state, runtime):
        receipts = refund.batch([{"order_id": "A1"}] * 2)
        if runtime.execution_info.node_attempt == 1:
            raise ConnectionError
        return {"messages": [AIMessage(" ".join(receipts))]}

    graph = StateGraph(MessagesState).add_node(work, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
    agent = protect(graph.add_edge(START, "work").compile(), name="support", replayable=["work"])
    assert (approving(runtime, runtime.start(agent, "Go")), shop.names) == ("receipt-1 receipt-2", ["A1", "A1"])


def test_a_node_calls_steps_and_capabilities_once(runtime, shop):
    @step
    def note() -> str:
        return shop_client.pay(shop.url, "note")

    @capability
    def mail() -> str:
        return shop_client.pay(shop.url, "mail")

    def work(state):
        return {"messages": [AIMessage(f"{note()} {mail()} {mail()}")]}

    handle = runtime.start(protect(chain(work), replayable=["work"]), "Go")
    assert (approving(runtime, handle), shop.names) == ("receipt-1 receipt-2 receipt-3", ["note", "mail", "mail"])


def test_a_node_can_ask_a_person_and_gets_a_refusal_as_an_exception(runtime, refund, shop):
    def work(state):
        try:
            return {"messages": [AIMessage(refund.invoke({"order_id": ask("Which order?")}))]}
        except Denied:
            return {"messages": [AIMessage("Refused.")]}

    handle = runtime.start(protect(chain(work), replayable=["work"]), "Go")
    runtime.answer(only_wait(handle, "question").id, "A1")
    runtime.reject(until(lambda: [wait for wait in runtime.inbox() if wait.kind == "approval"])[0].id)
    assert (handle.result(PATIENCE), shop.names) == ("Refused.", [])


GRAPH = """
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from interlock.integrations.langchain import protect

    @tool
    def refund() -> str:
        '''Refund.'''
        return "in part"

    def work(state):
        return {"messages": [("ai", "Refunded " + refund.invoke({}))]}

    graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()
    support = protect(graph, name="support", replayable=["work"])
"""


@pytest.mark.parametrize(("old", "new"), [("in part", "in full"), ("Refunded", "Paid")])
def test_a_change_to_a_node_or_to_its_tool_pauses_a_waiting_turn(deploy, caplog, old, new):
    with Runtime() as runtime:
        wait = only_wait(runtime.start(deploy(GRAPH), "Go"), "approval")
    deploy(GRAPH.replace(old, new))
    with Runtime() as runtime:
        runtime.approve(wait.id)
        handle = runtime.handle(wait.execution_id)
        assert new in reaches(handle, "paused", "code_changed").pause_detail
        handle.resume()
        assert handle.result(PATIENCE) == "Refunded in part".replace(old, new)
    assert "cannot be retained" not in caplog.text


def test_a_node_is_told_that_no_signal_can_reach_it(runtime):
    graph = StateGraph(MessagesState).add_node("listen", lambda _: receive("go")).add_edge(START, "listen").compile()
    handle = runtime.start(protect(graph, name="support", replayable=["listen"]), "Go")
    assert "Call receive() in a workflow" in handle.wait(PATIENCE).error
