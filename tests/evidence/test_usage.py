"""The ledger has tokens and cost for each attempt, by model, principal and tenant."""

import time
from datetime import UTC, datetime

import pytest
from support.executions import PATIENCE, events, only_wait
from support.models import Scripted

from interlock import Agent, Forbidden, NotFound, NotPerformed, UsageError, ask, current, spawn, step, workflow

pytestmark = pytest.mark.store("sqlite", "postgres")


@pytest.fixture
def consult():
    @step(operation="query")
    def consult(model: str, cost: float, fails: bool = False) -> None:
        current().record_usage(input_tokens=100, output_tokens=10, cost=cost, model=model)
        if fails:
            raise NotPerformed

    return consult


def sums(report):
    return [(*row.group.values(), row.calls, row.input_tokens, row.output_tokens, row.cost) for row in report.rows]


def test_usage_is_summed_by_model_principal_and_tenant(runtime, holding, consult):
    job = workflow(lambda: [consult("small", 0.25), consult("large", 2), consult("small", 0.25, True)], name="job")
    holding("control", "read", name="intern").start(job).wait(PATIENCE)
    runtime.start(workflow(lambda: consult("small", 0), name="free")).result(PATIENCE)
    report = runtime.evidence.usage()
    assert sums(report) == [
        ("large", "intern", "default", 1, 100, 10, 2),
        ("small", "intern", "default", 2, 200, 20, 0.5),
        ("small", runtime.caller.principal, "default", 1, 100, 10, 0),
    ]
    assert (report.total.calls, report.total.cost, report.total.unpriced_calls) == (4, 2.5, 1)
    assert sums(runtime.evidence.usage("program")) == [("job", 3, 300, 30, 2.5), ("free", 1, 100, 10, 0)]
    with pytest.raises(UsageError, match="Did you mean 'model'"):
        runtime.evidence.usage(["models"])


def test_each_attempt_has_its_own_usage_and_a_replay_adds_none(runtime, consult):
    child = workflow(lambda: consult("small", 4), name="child")
    handle = runtime.start(
        workflow(lambda: [consult("small", 1), ask("Go on?"), consult("small", 2), spawn(child).result()], name="job")
    )
    wait, between = only_wait(handle, "question"), runtime._parts.host.now()
    runtime.answer(wait.id, "yes")
    handle.result(PATIENCE)
    first, second, *_ = [event.attempt_id for event in events(handle, "attempt_started")]
    [child_id] = handle.snapshot().children
    rows = sums(runtime.evidence.usage(execution=handle.id[:8]))
    assert [(row[0], row[-1]) for row in rows] == [(handle.id, 1), (handle.id, 2), (child_id, 4)]
    assert [row[1] for row in rows[:2]] == [first, second]
    assert runtime.evidence.usage(execution=child_id).total.cost == 4
    assert runtime.evidence.usage(until=between).total.cost == 1
    assert runtime.evidence.usage(since=datetime.fromtimestamp(between, UTC)).total.cost == 6
    days = {time.strftime("%Y-%m-%d", time.gmtime(event.at)) for event in handle.events()}
    assert {row.group["day"] for row in runtime.evidence.usage("day").rows} <= days


def test_an_agents_calls_are_in_the_ledger_as_in_its_budget(runtime):
    handle = runtime.start(Agent("greeter", model=Scripted("Hello.")), "Hi.")
    handle.result(PATIENCE)
    [row] = runtime.evidence.usage("model").rows
    assert row.group == {"model": "scripted"}
    assert row.input_tokens + row.output_tokens == handle.snapshot().budget.used["tokens"] > 0


def test_totals_need_aggregates_and_name_no_conversation_that_the_caller_does_not_see(runtime, holding, consult):
    handle = runtime.start(workflow(lambda: consult("small", 1), name="job"))
    handle.result(PATIENCE)
    with pytest.raises(Forbidden, match="aggregates"):
        holding("read", "content", "diagnostics", "governance").evidence.usage()
    finance = holding("aggregates", all_conversations=False).evidence
    assert finance.usage().total.cost == 1
    with pytest.raises(Forbidden):
        finance.usage("conversation")
    with pytest.raises(NotFound):
        finance.usage(execution=handle.id)


def test_all_that_one_step_reports_adds_up(runtime):
    @step(operation="query")
    def consult() -> None:
        for model in ("small", None, "large", "small"):
            current().record_usage(input_tokens=100, output_tokens=10, cost=0.5, model=model)

    runtime.start(workflow(lambda: consult(), name="job")).result(PATIENCE)
    assert sums(runtime.evidence.usage("model")) == [("small + large", 1, 400, 40, 2)]


@pytest.mark.store("sqlite")
@pytest.mark.parametrize("usage", ["cost=nan", "cost=inf", "cost=-1", "input_tokens=-1", "output_tokens=1e19"])
def test_an_amount_that_would_spoil_the_totals_is_refused(runtime, usage):
    name, amount = usage.split("=")
    consult = step(lambda: current().record_usage(**{name: float(amount)}), name="consult", operation="query")
    ended = runtime.start(workflow(lambda: consult(), name="job")).wait(PATIENCE)
    assert (ended.status, runtime.evidence.usage().rows) == ("failed", [])
    assert f"{name} cannot be" in ended.error
