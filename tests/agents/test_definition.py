import socket

import pytest
from support.models import Scripted

from interlock import Agent, UsageError, capability, step, workflow


@step
def pay() -> None: ...


@capability
def refund() -> None: ...


@workflow
def close_books() -> None: ...


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"capabilities": [pay]}, "pay is a step"),
        ({"capabilities": [print]}, "Decorate it with @capability"),
        ({"capabilities": refund}, "must be a list"),
        ({"capabilities": [refund, refund]}, "'refund' is taken"),
        ({"capabilities": [capability(name="final_result")(lambda: None)]}, "'final_result' is taken"),
        ({"handoffs": [close_books]}, "handoffs must be agents"),
        ({"handoffs": [Agent("counter", model="test", output=int)]}, "the same output type"),
        ({"model": None}, "model must be"),
        ({"instructions": ["Be kind."]}, "instructions must be text"),
        ({"model_settings": "warm"}, "model_settings must be"),
        ({"max_iterations": 0}, "max_iterations must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"retries": -1}, "retries must be"),
        ({"compact_at": "often"}, "compact_at must be"),
    ],
)
def test_a_bad_definition_is_refused_where_it_is_written(options, told):
    with pytest.raises(UsageError, match=told):
        Agent("support", **{"model": "test"} | options)


def test_a_bad_start_saves_nothing(runtime):
    @capability
    def connect(to: socket.socket) -> None: ...

    agent = Agent("support", model=Scripted("Hi."))
    for program, arguments, told in [
        (agent, (), "prompt"),
        (agent, (" ",), "nothing to answer"),
        (agent, (7,), "prompt"),
        (Agent("a", model="test", capabilities=[connect]), ("Hi",), "'to' of connect"),
        (Agent("b", model="test", output=socket.socket), ("Hi",), "cannot be stored"),
    ]:
        with pytest.raises(UsageError, match=told):
            runtime.start(program, *arguments)
    with pytest.raises(UsageError, match=r"runtime\.start"):
        agent("Hi")
    assert runtime.executions() == []


def test_an_agent_is_rebuilt_from_its_facts_and_parts_and_the_facts_hold_no_header():
    settings = {"temperature": 0.5, "extra_headers": {"Authorization": "hunter2"}}
    other = Agent("other", model="test", output=int)
    tools = [refund, close_books, other]
    agent = Agent("a", model=Scripted(), output=int, capabilities=tools, handoffs=[other], model_settings=settings)
    for program in (agent, agent.forced_call, agent.compaction):
        rebuilt = type(program).assemble(program.name, program.facts(), program.parts())
        assert (rebuilt.name, rebuilt.module, rebuilt.kind) == (program.name, "test_definition", program.kind)
        assert (rebuilt.facts(), rebuilt.parts()) == (program.facts(), program.parts())
    assert "hunter2" not in str(agent.facts())


def test_no_model_library_is_loaded_until_a_model_is_needed(processes):
    script = """
        import sys
        from interlock import Agent, Runtime, capability

        @capability(operation="query")
        def ping() -> str:
            return "pong"

        agent = Agent("support", model="openai:any", capabilities=[ping])
        with Runtime() as runtime:
            conversation = runtime.conversation()
            conversation.call(agent, "ping").result(60)
            print(conversation.messages()[-1].text, {"pydantic_ai", "openai", "anthropic"} & sys.modules.keys())
        """
    done = processes.run(processes.write("app.py", script))
    assert done.stdout == "pong set()\n", done.stderr
