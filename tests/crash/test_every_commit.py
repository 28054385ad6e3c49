"""A crash before and after each commit, those of recovery included, leaves a state that finishes correctly."""

import asyncio
import functools
from collections import Counter

import pytest

import interlock
from interlock import Applied, ExecutionFailed, NotApplied, aio, ask, capability, current, step, workflow
from interlock.testing import crash_at_every_point

pytestmark = pytest.mark.store("sqlite")  # That of a temporary runtime.


class Bank:
    """Counts every payment that it receives. It is in this process, since the trials number thousands."""

    def __init__(self):
        self.ledger = []

        def pay(name: str) -> str:
            self.ledger.append((name, current().idempotency_key))
            return name.upper()

        async def pay_async(name: str) -> str:
            await asyncio.sleep(0)
            return pay(name)

        def find(name: str):
            return Applied(name.upper()) if (name, current().idempotency_key) in self.ledger else NotApplied()

        self.pay, self.pay_async, self.pay_if_approved = step(pay), step(pay_async), capability(pay)
        self.pay_unreconciled = step(pay, name="pay_unreconciled")
        for operation in (self.pay, self.pay_async, self.pay_if_approved):
            operation.reconciler(find)

    @property
    def paid(self):
        return Counter(name for name, _ in self.ledger)


@pytest.fixture
def bank():
    return Bank()


def survives(bank, program, result, payments, person=None, executions=1):
    """Returns everything that the commits at the first crashes recorded."""

    def scenario(runtime):
        bank.ledger.clear()
        handle = runtime.start(program)
        assert runtime.finish(handle, person and functools.partial(person, runtime)) == result
        assert bank.paid == Counter(payments)
        assert runtime.inbox() == []
        assert len(runtime.executions()) == executions
        for execution in runtime.executions():
            assert execution.status == "completed"
            events = runtime.handle(execution.id).events()
            assert [event.seq for event in events] == list(range(1, len(events) + 1))
            opened = Counter(event.data["kind"] for event in events if event.type == "wait_opened")
            assert opened["question"] <= 1 and opened["timer"] <= 1, "a recovery asked or slept anew"

    trials = crash_at_every_point(scenario)
    assert any("system_interrupted" in crashes[1].records for crashes in trials if len(crashes) == 2)
    return {record for crashes in trials[1:] for record in crashes[0].records.split(", ")}


def test_steps_in_sequence(bank):
    @step(operation="query")
    def staff() -> list[str]:
        return ["a", "b"]

    @workflow
    def payroll() -> list[str]:
        return [bank.pay(name) for name in staff()]

    assert "effect_succeeded(staff)" in survives(bank, payroll, ["A", "B"], "ab")


def test_gathered_async_steps(bank):
    @workflow
    async def payroll() -> list[str]:
        return await asyncio.gather(bank.pay_async("a"), bank.pay_async("b"))

    assert "effect_succeeded(pay_async)" in survives(bank, payroll, ["A", "B"], "ab")


def test_parallel_branches(bank):
    @workflow
    def payroll() -> dict[str, str]:
        return interlock.parallel({name: functools.partial(bank.pay, name) for name in "ab"})

    assert "effect_succeeded(pay)" in survives(bank, payroll, {"a": "A", "b": "B"}, "ab")


def test_a_child(bank):
    @workflow
    def child(name: str) -> str:
        return bank.pay(name)

    @workflow
    async def parent() -> str:
        return await (await aio.spawn(child, "a"))

    assert "wait_settled(child)" in survives(bank, parent, "A", "a", executions=2)


def test_a_question_a_timer_and_an_approval(bank):
    @workflow
    def payroll() -> str:
        name = ask("Whom?")
        interlock.sleep(86_400)
        return bank.pay_if_approved(name)

    def person(runtime, wait):
        runtime.approve(wait.id) if wait.kind == "approval" else runtime.answer(wait.id, "a")

    recorded = survives(bank, payroll, "A", "a", person)
    assert recorded >= {f"wait_settled({kind})" for kind in ("question", "timer", "approval")}


def test_a_person_settles_each_doubt_where_there_is_no_reconciler(bank):
    verdicts = set()

    @workflow
    def payroll() -> str:
        return bank.pay_unreconciled("a")

    def person(runtime, wait):
        verdicts.add(verdict := "applied" if bank.paid else "not_applied")
        runtime.resolve(wait.effect_id, verdict, **({"result": "A"} if bank.paid else {}))

    survives(bank, payroll, "A", "a", person)
    assert verdicts == {"applied", "not_applied"}


def test_sending_an_effect_again_needs_no_more_budget(bank):
    @workflow
    def payroll() -> str:
        return bank.pay("a")

    def scenario(runtime):
        bank.ledger.clear()
        assert runtime.options(budget={"effects": 1}).start(payroll).result() == "A"
        assert bank.paid == {"a": 1}

    crash_at_every_point(scenario, recovery=False)


def test_a_cancel_ends_the_tree_and_nothing_is_sent(bank):
    @workflow
    def child() -> str:
        return bank.pay_if_approved("a")

    @workflow
    def parent() -> str:
        return interlock.spawn(child).result()

    def scenario(runtime):
        handle = runtime.start(parent)
        with pytest.raises(ExecutionFailed, match="cancelled"):
            runtime.finish(handle, lambda wait: handle.cancel())
        assert [execution.status for execution in runtime.executions()] == ["cancelled"] * 2
        assert (bank.ledger, runtime.inbox()) == ([], [])

    crash_at_every_point(scenario, recovery=False)


def test_a_recorded_query_is_not_made_again_and_a_signal_and_a_steer_arrive_once(bank):
    looks = []

    @step(operation="query")
    def look() -> None:
        looks.append(len(bank.ledger))

    @workflow
    def payroll() -> list[str]:
        look()
        return [bank.pay(interlock.receive("name")), *interlock.steers(), *interlock.steers()]

    def scenario(runtime):
        bank.ledger.clear()
        looks.clear()
        handle = runtime.start(payroll)
        runtime.settle()
        before = len(looks)
        handle.steer("hurry")
        handle.signal("name", "a")
        assert (handle.result(), bank.paid, len(looks)) == (["A", "hurry"], {"a": 1}, before)

    crash_at_every_point(scenario, recovery=False)


def test_a_retry_takes_over_the_payment_of_its_origin(bank):
    closed = []

    @step(operation="query")
    def report() -> None:
        if closed:
            raise ValueError("closed")

    @workflow
    def payroll() -> str:
        receipt = bank.pay("a")
        report()
        return receipt

    def scenario(runtime):
        bank.ledger.clear()
        closed.append(True)
        failed = runtime.start(payroll)
        assert failed.wait().status == "failed"
        closed.clear()
        assert runtime.handle(failed.retry().execution_id).result() == "A"
        assert (bank.paid, failed.snapshot().status) == ({"a": 1}, "failed")

    crash_at_every_point(scenario, recovery=False)
