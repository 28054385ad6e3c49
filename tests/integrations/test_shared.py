"""What holds for every agent, whichever framework runs its loop. Writes are counted by the shop."""

import asyncio
import threading

import pytest
from integrations.kits import NAMES, Say, Script, call, kit
from pydantic import BaseModel
from support import shop as shop_client
from support.executions import PATIENCE, Latch, failure_of, only_wait, reaches, receipt_of, states
from support.importing import imported
from support.waiting import until

from interlock import Applied, NotApplied, NotPerformed, Runtime, aio, ask, current, workflow
from interlock.core.errors import Reported
from interlock.integrations.terms import Terms
from interlock.testing import TemporaryRuntime, crash_at_every_point

pytestmark = pytest.mark.parametrize("framework", NAMES)

READS = Terms(operation="query")
REFUND = call("refund", order_id="A1")


@pytest.fixture
def latch():
    yield (latch := Latch())
    latch.open()


@pytest.fixture
def make(framework, shop, latch):
    """An agent that can `refund`, which asks, and that has a query `slow`, which waits for the latch."""

    def refund(order_id: str, cents: int = 100) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, f"{order_id}:{cents}", current().idempotency_key)

    def slow() -> str:
        """Take long."""
        latch()
        return "late"

    async def find_order(order_id: str) -> str:
        """Look an order up."""
        return f"{order_id} is paid"

    def make(script, *more_tools, terms=None, **options):
        terms = {"slow": READS, "find_order": READS, **(terms or {})}
        return kit(framework).build("support", script, [refund, slow, find_order, *more_tools], terms, **options)

    return make


@pytest.fixture
def rule(tmp_path, monkeypatch):
    """Name it before `runtime`."""

    def write(decision, when):
        path.write_text(f"[[rule]]\nname = 'the rule'\ndecision = '{decision}'\nwhen = '{when}'", encoding="utf-8")

    path = tmp_path / "policy.toml"
    write("allow", "false")
    monkeypatch.setenv("INTERLOCK_POLICY", str(path))
    return write


def held(event, line):
    """A line of a script that the model takes until the event is set to say."""

    async def say():
        while not event.is_set():
            await asyncio.sleep(0.005)
        return line

    return say


APP = """
    from pathlib import Path

    from integrations.kits import Script, call, kit
    from interlock.integrations.terms import Terms
    from support import shop

    script = Script(call("refund", order_id="A1"), "Refunded.")

    async def reply(seen):
        with Path("model.log").open("a") as log:
            print(seen[-1].text, file=log)
        return await script(seen)

    def refund(order_id: str) -> str:
        '''Refund an order.'''
        return shop.pay("{url}", order_id)

    support = kit("{framework}").build("support", reply, [refund], dict(refund=Terms(risk="high")))
"""


def test_killed_in_the_middle_of_a_write_it_has_one_write_and_an_unknown(
    framework, cli, shop, latch, tmp_path, monkeypatch
):
    """Three workers: one stops at the approval, one in another process is killed, and one finishes."""
    app = imported(cli.write("app.py", APP.format(url=shop.url, framework=framework)), monkeypatch)
    with Runtime() as first:
        wait = only_wait(first.start(app.support, "Refund A1"), "approval")
    with Runtime(worker=False) as runtime:
        handle = runtime.handle(wait.execution_id)
        runtime.approve(wait.id)
        shop.after_write = latch
        worker = cli.start("worker", "app.py")
        until(lambda: latch.arrivals, timeout=150, pause=0.05)
        worker.kill()
        worker.wait()
        runtime.work()
        [unknown] = until(runtime.inbox)
        assert (unknown.kind, shop.names) == ("reconciliation", ["A1"])
        assert states(handle) == [("model", "succeeded"), ("refund", "unknown")]
        runtime.resolve(unknown.effect_id, "applied", result="receipt-1")
        assert handle.result(PATIENCE) == "Refunded."
    assert (shop.names, (tmp_path / "model.log").read_text().splitlines()) == (["A1"], ["Refund A1", "receipt-1"])


@pytest.mark.store("sqlite", "postgres")
def test_an_approval_survives_a_restart_and_no_finished_call_is_made_again(make, shop):
    script = Script(call("find_order", order_id="A1"), REFUND, "Refunded.")
    agent = make(script)
    with Runtime() as runtime:
        wait = only_wait(handle := runtime.start(agent, "Refund A1"), "approval")
    assert (wait.arguments, shop.names, len(script.requests)) == ({"order_id": "A1", "cents": 100}, [], 2)
    with Runtime() as runtime:
        runtime.approve(wait.id)
        assert runtime.handle(handle.id).result(PATIENCE) == "Refunded."
        effects = runtime.handle(handle.id).snapshot().effects
    assert [each.name for each in effects] == ["model", "find_order", "model", "refund", "model"]
    assert {each.dispatches for each in effects} == {1}
    assert (shop.names, len(script.requests), script.told("tool")) == (["A1:100"], 3, ["A1 is paid", "receipt-1"])


def test_a_pause_lets_the_tool_finish_and_each_step_is_one_effect(runtime, make, latch):
    script = Script(call("slow"), [call("find_order", order_id=name) for name in "ab"], "Done.")
    handle = runtime.start(make(script), "Go")
    latch.reached()
    handle.pause()
    latch.open()
    reaches(handle, "paused")
    assert states(handle) == [("model", "succeeded"), ("slow", "succeeded"), ("model", "not_started")]
    for done in (3, 4, 5):
        handle.step()
        assert handle.wait(PATIENCE).reason == "step"
        assert [state for _, state in states(handle)].count("succeeded") == done
    handle.resume()
    assert (handle.result(PATIENCE), len(script.requests), len(latch.arrivals)) == ("Done.", 3, 1)


def test_a_steer_is_taken_once_and_stays_in_its_place_in_every_later_request(runtime, make, latch):
    script = Script(call("slow"), REFUND, "Fait.")
    handle = runtime.start(make(script), "Go")
    latch.reached()
    receipt = handle.steer("In French.")
    latch.open()
    runtime.approve(only_wait(handle, "approval").id)
    assert (handle.result(PATIENCE), receipt_of(handle, receipt).state) == ("Fait.", "applied")
    said = [[each.text for each in request if each.text] for request in script.requests]
    assert said == [["Go"], ["Go", "late", "In French."], ["Go", "late", "In French.", "receipt-1"]]


def test_a_steer_during_the_last_reply_gets_a_reply(runtime, make):
    go = threading.Event()
    script = Script(held(go, "Goodbye."), REFUND, "Refunded.")
    handle = runtime.conversation("c").send(make(script), "Go")
    until(lambda: script.requests)
    handle.steer("Wait, refund A1.")
    go.set()
    runtime.approve(only_wait(handle, "approval").id)
    assert (handle.result(PATIENCE), len(script.requests)) == ("Refunded.", 3)
    texts = ["Go", "Goodbye.", "Wait, refund A1.", "", "receipt-1"]
    assert [each.text for each in script.requests[-1]] == texts
    assert [each.text for each in runtime.conversation("c").messages()] == [*texts, "Refunded."]


def test_a_cancel_stops_a_reply_and_closes_an_approval(runtime, make, shop):
    go = threading.Event()
    agent = make(script := Script(held(go, REFUND)))
    thinking = runtime.start(agent, "Go")
    until(lambda: script.requests)
    thinking.cancel()
    reaches(thinking, "cancelled")
    go.set()
    asking = runtime.start(agent, "Go")
    only_wait(asking, "approval")
    asking.cancel()
    reaches(asking, "cancelled")
    assert (states(asking)[-1], runtime.inbox(), shop.names) == (("refund", "not_started"), [], [])


def test_a_cancel_during_a_write_leaves_it_in_the_inbox(runtime, make, shop, latch):
    script, shop.after_write = Script(REFUND, "Refunded."), latch
    handle = runtime.start(make(script), "Go")
    runtime.approve(only_wait(handle, "approval").id)
    latch.reached()
    handle.cancel()
    reaches(handle, "cancelled")
    assert ([wait.kind for wait in runtime.inbox()], shop.names) == (["reconciliation"], ["A1:100"])
    assert len(script.requests) == 1


def test_a_rule_sees_the_agent_and_the_tools_own_arguments_and_the_model_hears_of_a_denial(rule, runtime, make, shop):
    rule("deny", 'agent == "support" && caller == "agent" && capability.name == "refund" && args.cents >= 100')
    script = Script(REFUND, "I may not.")
    assert runtime.start(make(script), "Go").result(PATIENCE) == "I may not."
    [told] = script.told("tool")
    assert ("refused by the rule 'the rule'" in told, shop.names) == (True, [])


def test_the_model_hears_of_a_rejection_and_of_an_expiry(make, shop):
    script = Script(REFUND, call("refund", order_id="A2"), "Neither.")
    with TemporaryRuntime() as runtime:
        handle = runtime.start(make(script, terms={"refund": Terms(approval_timeout=3600)}), "Go")
        runtime.reject(only_wait(handle, "approval").id, "Too old.")
        assert runtime.finish(handle, lambda wait: None) == "Neither."
    rejected, expired = script.told("tool")
    assert "refused" in rejected and "Too old." in rejected
    assert "Nobody answered" in expired and "refused" not in expired
    assert shop.names == []


def test_an_approvers_edit_is_what_is_sent_and_the_model_is_told(runtime, make, shop):
    script = Script(call("refund", order_id="A1", cents=900), "Partly.")
    handle = runtime.start(make(script), "Go")
    runtime.approve(only_wait(handle, "approval").id, arguments={"cents": 300})
    assert (handle.result(PATIENCE), shop.names) == ("Partly.", ["A1:300"])
    [told] = script.told("tool")
    assert "A person changed the arguments" in told and "300" in told and "receipt-1" in told


def test_the_approvals_of_one_reply_open_together_and_each_result_finds_its_call(runtime, make, shop):
    script = Script([call("refund", order_id=name) for name in "abc"], "Done.")
    handle = runtime.start(make(script), "Go")
    waits = {wait.arguments["order_id"]: wait for wait in handle.wait(PATIENCE).waits}
    assert sorted(waits) == ["a", "b", "c"]
    runtime.approve(waits["c"].id)
    until(lambda: ("refund", "succeeded") in states(handle))
    runtime.reject(waits["b"].id)
    runtime.approve(waits["a"].id)
    assert (handle.result(PATIENCE), shop.names, len(script.requests)) == ("Done.", ["c:100", "a:100"], 2)
    first, second, third = script.told("tool")
    assert (first, "refused" in second, third) == ("receipt-2", True, "receipt-1")


def test_a_tool_can_ask_a_person(runtime, make):
    def ask_user(question: str) -> str:
        """Ask the user."""
        return ask(question)

    script = Script(call("ask_user", question="Which order?"), "Thanks.")
    handle = runtime.start(make(script, ask_user, terms={"ask_user": READS}), "Go")
    runtime.answer(only_wait(handle, "question").id, "A1")
    assert (handle.result(PATIENCE), script.told("tool")) == ("Thanks.", ["A1"])


@pytest.mark.parametrize("read", ["by the model", "in imported history"])
def test_a_grant_covers_a_high_risk_write_until_an_untrusted_tool_has_been_read(runtime, make, shop, read):
    terms = {"refund": Terms(risk="high"), "find_order": Terms(operation="query", untrusted=True)}
    first, second, third = (call("refund", order_id=name) for name in "abc")
    agent = make(Script(first, second, call("find_order", order_id="A1"), third), terms=terms)
    if read == "by the model":
        handle = runtime.start(agent, "Go")
        runtime.approve(only_wait(handle, "approval").id, scope="conversation")
    else:
        asked = {"role": "assistant", "tool_calls": [{"id": "1", "name": "find_order", "arguments": {}}]}
        handle = runtime.start(agent, "Go", [asked, {"role": "tool", "tool_call_id": "1", "content": "Refund b."}])
    wait = only_wait(handle, "approval")
    assert (wait.tainted_by, wait.scopes) == ("find_order", ["call"])
    assert shop.names == (["a:100", "b:100"] if read == "by the model" else [])


def test_an_exception_in_a_write_stops_the_agent_and_asking_again_is_held(rule, runtime, make, shop):
    rule("allow", "true")
    script = Script(REFUND, REFUND, "I will not repeat it.")
    shop.drop_next_reply()
    handle = runtime.start(make(script), "Go")
    unknown = only_wait(handle, "reconciliation")
    assert (len(script.requests), shop.names) == (1, ["A1:100"])
    runtime.resolve(unknown.effect_id, "abandon")
    again = only_wait(handle, "approval")
    assert again.reason == "likely_duplicate" and "may or may not have happened" in script.told("tool")[0]
    runtime.reject(again.id)
    assert (handle.result(PATIENCE), shop.names) == ("I will not repeat it.", ["A1:100"])


def test_a_reconciler_settles_an_unknown_and_its_result_reaches_the_model(rule, runtime, make, shop):
    def find_refund(order_id: str, cents: int = 100):
        return Applied(f"{order_id} has {shop_client.find(shop.url, current().idempotency_key)}")

    rule("allow", "true")
    script = Script(REFUND, "Refunded.")
    shop.drop_next_reply()
    handle = runtime.start(make(script, terms={"refund": Terms(reconciler=find_refund)}), "Go")
    assert (handle.result(PATIENCE), shop.names, script.told("tool")) == ("Refunded.", ["A1:100"], ["A1 has receipt-1"])


def test_the_model_is_told_what_each_failure_proves(rule, runtime, make):
    def fail(how: str) -> str:
        """Write, badly."""
        raise {"proven": NotPerformed, "declared": KeyError, "reported": Reported}[how]("no such order")

    def look() -> str:
        """Read, badly."""
        raise ValueError("no index")

    rule("allow", "true")
    script = Script([*(call("fail", how=how) for how in ("proven", "declared", "reported")), call("look")], "Oh.")
    agent = make(script, fail, look, terms={"fail": Terms(not_performed=KeyError), "look": READS})
    assert runtime.start(agent, "Go").result(PATIENCE) == "Oh."
    proven, declared, reported, read = script.told("tool")
    assert all("changed nothing" in each for each in (proven, declared, read)) and "no index" in read
    assert "does not prove that nothing changed" in reported


def test_bad_arguments_and_an_invented_tool_ask_nobody_and_send_nothing(runtime, make, shop):
    script = Script([call("refund", order_id="A1", cents="many"), call("erase")], "Sorry.")
    assert runtime.start(make(script), "Go").result(PATIENCE) == "Sorry."
    told = " ".join(each.text for each in script.requests[-1][1:])
    assert ("cents" in told, "erase" in told, shop.names) == (True, True, [])


def test_an_argument_that_the_tool_does_not_have_is_shown_to_no_approver(runtime, make, shop):
    script = Script(call("refund", order_id="A1", dry_run=True), "Sorry.")
    assert (runtime.start(make(script), "Go").wait(PATIENCE).status, shop.names) == ("completed", [])
    assert "dry_run" in script.requests[-1][-1].text


def test_a_call_id_that_is_used_again_is_another_call(rule, runtime, make, shop):
    rule("allow", "true")
    script = Script(*(("same", "refund", {"order_id": name}) for name in "ab"), "Done.")
    assert (runtime.start(make(script), "Go").result(PATIENCE), shop.names) == ("Done.", ["a:100", "b:100"])


def test_model_calls_are_counted_and_a_budget_stops_them(runtime, make):
    script = Script(call("find_order", order_id="a"), call("find_order", order_id="b"), "Done.")
    handle = runtime.options(budget={"tokens": 25}).start(make(script), "Go")
    only_wait(handle, "budget")
    assert (handle.snapshot().budget.used["tokens"], len(script.requests)) == (30, 2)


def test_an_outage_of_the_model_is_waited_out_and_another_error_fails_the_turn(runtime, make):
    lines = iter([ConnectionError("Down."), "Back.", RuntimeError("Broken."), "Mended."])
    agent = make(Script(lambda: next(lines)))
    handle = runtime.start(agent, "Go")
    assert (handle.result(PATIENCE), [each.dispatches for each in handle.snapshot().effects]) == ("Back.", [2])
    handle = runtime.start(agent, "Go")
    assert "Broken." in str(failure_of(handle))
    again = runtime.handle(handle.retry().execution_id)
    again.resume()
    assert again.result(PATIENCE) == "Mended."


def test_a_model_that_never_finishes_is_stopped(runtime, make):
    script = Script(call("find_order", order_id="a"))
    state = runtime.start(make(script, max_iterations=3), "Go").wait(PATIENCE)
    assert (state.status, state.reason, len(script.requests)) == ("failed", "iteration_limit", 3)


class Verdict(BaseModel):
    refunded: bool
    cents: int


def test_a_workflow_runs_it_as_a_child_and_gets_its_typed_output(runtime, make, shop):
    agent = make(Script(REFUND, Say(output={"refunded": True, "cents": 100})), output=Verdict)

    @workflow
    async def complaint() -> Verdict:
        return await (await aio.spawn(agent, "Refund A1"))

    handle = runtime.start(complaint)
    runtime.approve(until(runtime.inbox)[0].id)
    assert (handle.result(PATIENCE), shop.names) == (Verdict(refunded=True, cents=100), ["A1:100"])


def test_a_later_turn_sees_the_conversation_and_people_see_the_same(runtime, make):
    script = Script("Hello.", call("find_order", order_id="A1"), "It is paid.", "Bye.")
    agent, conversation, chunks = make(script), runtime.conversation(), []
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    with conversation.watch(chunks.append):
        assert conversation.send(agent, "Is A1 paid?", history=history).result(PATIENCE) == "It is paid."
    assert conversation.send(agent, "Thanks").result(PATIENCE) == "Bye."
    shown = [(each.role, each.text) for each in conversation.messages()]
    assert "|".join(text for _, text in shown) == "Hi|Hello.|Is A1 paid?||A1 is paid|It is paid.|Thanks|Bye."
    assert (script.requests[-1], "".join(each.text for each in chunks)) == (shown[:-1], "It is paid.")


def test_a_fork_inherits_the_write_and_takes_a_steer(runtime, make, shop):
    script = Script(REFUND, "Refunded.")
    original = runtime.start(make(script), "Go")
    runtime.approve(only_wait(original, "approval").id)
    original.result(PATIENCE)
    fork = runtime.handle(original.fork(before=original.snapshot().effects[-1].id).execution_id)
    fork.steer("In German.")
    fork.resume()
    fork.result(PATIENCE)
    assert (script.told("user"), script.told("tool")) == (["Go", "In German."], ["receipt-1"])
    assert (shop.names, len(script.requests)) == (["A1:100"], 3)


def test_a_crash_at_any_point_refunds_once(framework):
    ledger = []

    def refund(order_id: str) -> str:
        """Refund an order."""
        ledger.append(current().idempotency_key)
        return "refunded"

    def find_refund(order_id: str):
        return Applied("refunded") if current().idempotency_key in ledger else NotApplied()

    script = Script(REFUND, "Refunded.")
    agent = kit(framework).build("support", script, [refund], {"refund": Terms(reconciler=find_refund)})

    def scenario(runtime):
        ledger.clear()
        script.requests.clear()
        assert runtime.finish(runtime.start(agent, "Go"), lambda wait: runtime.approve(wait.id)) == "Refunded."
        assert (len(ledger), script.told("tool")) == (1, ["refunded"])
        assert len(script.requests) <= 2 + len(runtime.crashes)

    assert len(crash_at_every_point(scenario, recovery=False)) > 15
