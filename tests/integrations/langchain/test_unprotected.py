"""What is refused, and what is reported."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from integrations.kits import Script, call
from integrations.kits.langchain import Model
from integrations.langchain.building import READS, agent_of, chain
from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import Tool, tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import RetryPolicy, interrupt
from support.executions import PATIENCE, failure_of, only_wait

from interlock import UsageError
from interlock.core.errors import OutsideExecution
from interlock.integrations.langchain import protect
from interlock.integrations.program import UnprotectedWarning

pytestmark = pytest.mark.filterwarnings("error::interlock.integrations.program.UnprotectedWarning")


def idle(state):
    return {}


class Wordless(TypedDict):
    count: int


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: agent_of(None, checkpointer=InMemorySaver()), "has a checkpointer"),
        (lambda: agent_of(None, interrupt_before=["model"]), "Leave interrupt_before"),
        (lambda: agent_of(None, cache=InMemoryCache()), "has a cache"),
        (lambda: agent_of(None, middleware=[stock.HumanInTheLoopMiddleware({"refund": True})]), "by its Terms"),
        (lambda: agent_of(None, middleware=[stock.ShellToolMiddleware()]), "would start a new shell"),
        (lambda: around(agent_of(None, checkpointer=InMemorySaver())), "has a checkpointer"),
        (lambda: around(agent_of(None), retry_policy=RetryPolicy()), "repeat the writes of its subgraph"),
        (lambda: chain(idle, state=Wordless), "this graph has none"),
        (lambda: StateGraph(MessagesState), "compile"),
        (lambda: create_agent(Model(reply=None)), "needs a name"),
    ],
)
def test_what_a_replay_would_get_wrong_is_refused_at_once(graph, message):
    with pytest.raises(UsageError, match=message):
        protect(graph())


def around(subgraph, **options):
    return StateGraph(MessagesState).add_node("inner", subgraph, **options).add_edge(START, "inner").compile(name="a")


def test_a_retry_policy_is_refused_on_a_node_that_looks_its_agent_up(refund):
    team = {"clerk": agent_of(None, refund)}

    def route(state):
        return team["clerk"].invoke(state)

    with pytest.raises(UsageError, match="retry policy of the node inner would repeat the writes"):
        protect(around(route, retry_policy=RetryPolicy()), replayable=["inner"])


def test_an_interrupt_fails_the_run_with_what_to_do_instead(runtime):
    def confirm(state):
        interrupt("Sure?")

    handle = runtime.start(protect(chain(confirm), replayable=["confirm"]), "Go")
    assert "interlock.ask()" in str(failure_of(handle))


def test_an_interrupt_in_a_write_proves_nothing_and_says_what_to_do_instead(runtime):
    confirm = tool("confirm", description="Confirm.")(lambda: interrupt("Sure?"))
    handle = runtime.start(protect(agent_of(Script(call("confirm")), confirm)), "Go")
    runtime.approve(only_wait(handle, "approval").id)
    assert "called interrupt()" in only_wait(handle, "reconciliation").error


def test_a_model_call_that_gets_round_the_hooks_is_not_made(runtime):
    completions = FakeListLLM(responses=["first", "second"])

    def complete(state):
        return {"messages": [AIMessage(completions.invoke("Go"))]}

    error = failure_of(runtime.start(protect(chain(complete), replayable=["complete"]), "Go"))
    assert (type(error), completions.i) == (OutsideExecution, 0)


def test_all_that_escapes_is_reported_in_one_warning(refund):
    inner = agent_of(None, refund)

    @tool
    def delegate(task: str) -> str:
        """Have it done."""
        return inner.invoke({"messages": [("user", task)]})["messages"][-1].text

    @stock.before_model
    def audit(state, runtime):
        pass

    hosted = [{"type": "web_search"}, {"type": "mcp", "server_label": "crm"}, {"google_search": {}}]
    graph = agent_of(None, delegate, *hosted, middleware=[audit, stock.TodoListMiddleware()], store=InMemoryStore())
    with pytest.warns(UnprotectedWarning) as caught:
        agent = protect(graph, tools={"write_todos": READS})
    assert sorted(agent.unprotected) == ["audit", "crm", "google_search", "refund in delegate", "store", "web_search"]
    [warning] = caught
    assert warning.filename == __file__ and all(name in str(warning.message) for name in agent.unprotected)
    with pytest.raises(UsageError, match="would not hold, since the model's provider runs it"):
        protect(graph, tools={"web_search": READS})
    with pytest.raises(UsageError, match="Did you mean 'audit'"):
        protect(graph, replayable=["audti"])


def test_the_threads_of_a_node_are_reported_even_if_it_is_replayable(refund):
    def by_name(state):
        with ThreadPoolExecutor() as pool:
            pool.map(refund.invoke, "ab")

    def by_module(state):
        threading.Thread(target=refund.invoke, args=["a"]).start()

    def by_batch(state):
        refund.batch(["a", "b"])

    with pytest.warns(UnprotectedWarning, match="Use batch"):
        agent = protect(chain(by_name, by_module, by_batch), replayable=["by_name", "by_module", "by_batch"])
    assert sorted(agent.unprotected) == ["threads of by_module", "threads of by_name"]


def test_the_tools_of_a_toolkit_are_not_taken_to_call_each_other():
    class Toolkit:
        def __init__(self):
            self.tools = [Tool(name, self.run, "Run.") for name in ("read", "write")]

        def run(self, text):
            return text

    assert protect(agent_of(None, *Toolkit().tools)).unprotected == {}


def test_what_shows_only_as_it_runs_is_reported_then(runtime):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return []

    @tool
    def outer() -> str:
        """Call another."""
        return tool("inner", description="Inner.")(lambda: "done").invoke({})

    def work(state):
        Shelf().invoke("Go")
        outer.invoke({})
        return {"messages": [Model(reply=Script("Done.")).bind_tools([{"type": "web_search"}]).invoke("Go")]}

    agent = protect(chain(work), tools={"outer": READS}, replayable=["work"])
    assert agent.unprotected == {}
    for _ in range(2):  # Where the warning is an error, it is one each time.
        assert "cannot protect" in str(failure_of(runtime.start(agent, "Go")))
    with warnings.catch_warnings(action="ignore"):
        assert runtime.start(agent, "Go").result(PATIENCE) == "Done."
    assert sorted(agent.unprotected) == ["Shelf", "inner in outer", "web_search"]
