"""What the tests of LangChain agents and graphs share."""

from integrations.kits import call
from integrations.kits.langchain import Model
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from support.executions import PATIENCE

from interlock.integrations.langchain import Terms

REFUND = call("refund", order_id="A1")

READS = Terms(operation="query")


def agent_of(script, *tools, **options):
    return create_agent(Model(reply=script), tools, name="support", **options)


def chain(*nodes, state=MessagesState, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(name="support", **options)


def approving(runtime, handle):
    """Approves each call. The worker replays the graph after each."""
    while not (state := handle.wait(PATIENCE)).ended:
        assert state.waits, state.explanation
        runtime.approve(state.waits[0].id)
    return handle.result()
