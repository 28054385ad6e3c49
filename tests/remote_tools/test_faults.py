"""Servers and workers that die, hang or ask in the middle of a call. The shop's own count is the judge."""

import os
import signal
import time

import pytest
from support.executions import PATIENCE, Latch, failure_of, only_wait, reaches, states
from support.mcp import KINDS, MockServer
from support.models import Scripted, call, results
from support.tool_calls import calling
from support.waiting import until

from interlock import Agent, CommandRejected
from interlock.core.errors import SettingsError
from interlock.gateway.routes import route_from

ORDER = {"order_id": "A1"}
FINDER = {"tool": "find_refund", "applied": "data.found", "not_applied": "!data.found", "result": "data.receipt"}
every_kind = pytest.mark.parametrize("mock", KINDS, indirect=True, ids="-".join)


@pytest.fixture(autouse=True)
def allowed(tmp_path, monkeypatch):
    (tmp_path / "policy.toml").write_text('[[rule]]\nname = "all"\ndecision = "allow"\nwhen = "true"')
    monkeypatch.setenv("INTERLOCK_POLICY", str(tmp_path / "policy.toml"))


@pytest.fixture
def latch():
    yield (latch := Latch())
    latch.open()


def checked(runtime):
    """The one reconciliation, once its reconciler has nothing more to try."""
    return until(lambda: next((each for each in runtime.inbox() if not each.automatic), None))


@every_kind
def test_a_server_that_dies_after_a_write_leaves_one_write_and_an_unknown(routed, mock, shop, tmp_path):
    runtime = routed({"other": MockServer(tmp_path).route()})
    conversation = runtime.conversation().id
    handle = runtime.options(conversation=conversation).start(calling, "shop.refund_and_die", ORDER)
    wait = only_wait(handle, "reconciliation")
    assert ([each.id for each in runtime.inbox()], shop.names) == ([wait.id], ["A1"])
    assert "'shop'" in handle.snapshot().effects[0].error

    assert "4200" in runtime.start(calling, "other.find_order", ORDER).result(PATIENCE)
    mock.start()
    assert "4200" in runtime.start(calling, "shop.find_order", ORDER).result(PATIENCE)
    runtime.resolve(wait.effect_id, "applied", result="receipt-1")
    assert (handle.result(PATIENCE), shop.names, len(mock.pids)) == ("receipt-1", ["A1"], 2)


def test_a_model_that_repeats_an_abandoned_write_is_held(routed, shop):
    again = call("shop__refund_and_die", **ORDER)
    model, runtime = Scripted(again, again, "Done."), routed()
    handle = runtime.start(Agent("support", model=model, routes=["shop"]), "Go.")
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "abandon")
    assert (only_wait(handle, "approval").reason, shop.names) == ("likely_duplicate", ["A1"])
    assert "unknown" in results(model.requests[-1])[0]


def test_a_query_is_tried_again_within_its_retries(routed, mock):
    error = failure_of(routed(contracts={"die": {"operation": "query", "retries": 1}}).start(calling, "shop.die", {}))
    assert ("'shop'" in str(error), mock.calls) == (True, ["die", "die"])


def test_a_write_with_a_key_is_sent_again_with_the_same_key(routed, mock, shop):
    shop.drop_next_reply()
    routed(contracts={"refund": {"idempotency": "key"}}).start(calling, "shop.refund", ORDER).result(PATIENCE)
    first, second = (each["params"]["_meta"]["interlock/idempotencyKey"] for each in mock.received("tools/call"))
    assert first == second


def test_an_error_of_the_protocol_proves_nothing(routed, mock):
    handle = routed().start(calling, "shop.crash", {})
    assert "The handler raised." in only_wait(handle, "reconciliation").notes[0]
    assert mock.calls == ["crash"]


@every_kind
def test_a_call_that_hangs_is_cancelled_at_its_deadline(routed, mock):
    handle = routed(contracts={"hang": {"timeout": 2}}).start(calling, "shop.hang", {})
    only_wait(handle, "reconciliation")
    until(lambda: mock.received("cancelled"))
    assert ("shop" in handle.snapshot().effects[0].error, mock.calls) == (True, ["hang"])


@every_kind
def test_a_cancel_reaches_the_server_and_the_write_stays_unknown(routed, mock):
    runtime = routed()
    handle = runtime.start(calling, "shop.hang", {})
    until(lambda: mock.calls)
    handle.cancel()
    until(lambda: mock.received("cancelled"))
    reaches(handle, "cancelled")
    assert (states(handle), [each.kind for each in runtime.inbox()]) == ([("shop.hang", "unknown")], ["reconciliation"])


@pytest.mark.parametrize("mock", KINDS[:2], indirect=True, ids="-".join)
def test_a_reply_after_a_cancel_is_evidence_and_revives_nothing(routed, mock, shop, latch):
    shop.after_write, model = latch, Scripted(call("shop__refund", **ORDER), "Done.")
    runtime = routed()
    handle = runtime.start(Agent("support", model=model, routes=["shop"]), "Go.")
    latch.reached()
    handle.cancel()
    until(lambda: mock.received("notifications/cancelled"))
    reaches(handle, "cancelled")
    latch.open()
    assert "receipt-1" in str(until(lambda: runtime.inbox()[0].late_result))
    assert (handle.snapshot().status, states(handle)[-1]) == ("cancelled", ("shop.refund", "unknown"))
    assert (shop.names, len(model.requests)) == (["A1"], 1)


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize("reconciler", [None, FINDER], ids=["by a person", "by a tool"])
def test_a_worker_that_is_killed_in_a_call_does_not_repeat_it(cli, mock, shop, latch, reconciler):
    shop.after_write = latch
    cli.write("interlock.toml", mock.toml(contracts={"refund": {"reconciler": reconciler}} if reconciler else {}))
    source = """
        from interlock import call_tool, workflow

        @workflow
        def job() -> str:
            return call_tool("shop.refund", order_id="A1").text
    """
    cli.write("app.py", source)
    run = ("run", "app.py:job", "--key", "once")
    worker = cli.start(*run, INTERLOCK_LEASE_SECONDS="3")
    latch.reached()
    worker.kill()
    worker.wait()
    latch.open()
    snapshot = cli.json(*run, code=0 if reconciler else 3)
    assert (snapshot["result"], snapshot["effects"][0]["state"]) == (
        ("receipt-1", "succeeded") if reconciler else (None, "unknown")
    )
    assert (shop.names, mock.calls.count("refund")) == (["A1"], 1)


# Reconcilers.


def test_a_read_tool_finds_a_write_whose_reply_was_lost(routed, mock, shop):
    reconciler = FINDER | {"arguments": {"order_id": "args.order_id"}}
    runtime = routed(contracts={"refund_and_die": {"reconciler": reconciler}})
    assert runtime.start(calling, "shop.refund_and_die", ORDER | {"cents": 5}).result(PATIENCE) == "receipt-1"
    assert (mock.calls, shop.names) == (["refund_and_die", "find_refund"], ["A1"])
    assert mock.received("tools/call")[1]["params"]["arguments"] == ORDER


def test_a_write_that_a_read_tool_does_not_find_is_sent_again(routed, mock, shop):
    def refuse_once(payment):
        shop.before_write = lambda payment: None
        raise ConnectionError

    shop.before_write = refuse_once
    runtime = routed(contracts={"refund": {"reconciler": FINDER, "settle": 0.2}})
    assert runtime.start(calling, "shop.refund", ORDER).result(PATIENCE) == "receipt-1"
    assert (mock.calls.count("refund"), shop.names) == (2, ["A1"])


@pytest.mark.parametrize(
    ("reconciler", "words"),
    [
        (FINDER | {"applied": "true", "not_applied": "true"}, "both conditions hold"),
        (FINDER | {"applied": "data.paid", "not_applied": "!data.paid"}, "paid"),
        ({"tool": "fail", "arguments": {}, "applied": "false", "not_applied": '!text.contains("A1")'}, "neither"),
        (FINDER | {"tool": "find_refunds"}, "does not offer shop.find_refunds"),
        (FINDER | {"arguments": {"order_id": "args.order"}}, "cannot be worked out"),
    ],
)
def test_a_reply_that_is_not_plain_settles_nothing(routed, shop, reconciler, words):
    runtime = routed(contracts={"refund_and_die": {"reconciler": reconciler, "settle": 0}})
    handle = runtime.start(calling, "shop.refund_and_die", ORDER)
    assert words in str(checked(runtime))
    assert (states(handle), shop.names) == ([("shop.refund_and_die", "unknown")], ["A1"])


def test_a_reconciler_that_is_added_later_can_be_asked(routed, shop):
    first = routed()
    wait = only_wait(first.start(calling, "shop.refund_and_die", ORDER), "reconciliation")
    first.close()
    second = routed(contracts={"refund_and_die": {"reconciler": FINDER}})
    second.resolve(wait.effect_id, "check")
    assert (second.handle(wait.execution_id).result(PATIENCE), shop.names) == ("receipt-1", ["A1"])


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"contracts": {"refund": {"reconciler": FINDER | {"applied": "dta.found"}}}}, "reconciler.applied"),
        ({"contracts": {"refund": {"reconciler": FINDER | {"tool": "refund"}}}}, "which is a write"),
        ({"contracts": {"refund": {"reconciler": FINDER}}, "tools": ["refund"]}, "not in routes.shop.tools"),
        ({"contracts": {"refund": {"reconciler": FINDER}}, "exclude": ["find_refund"]}, "which the route excludes"),
        ({"contracts": {"refund": {"reconciler": {"tool": "find_refund"}}}}, "applied"),
    ],
)
def test_a_mistake_in_a_reconciler_is_found_before_any_write(mock, terms, words):
    with pytest.raises(SettingsError, match=words):
        route_from(mock.route(**terms), "shop")


# Progress and questions.


@every_kind
def test_progress_is_streamed(routed, mock):
    runtime, heard = routed(), []
    runtime._parts.worker.watchers.append(lambda effect, text: heard.append((effect.name, text)))
    runtime.start(calling, "shop.progress", {"steps": 2}).result(PATIENCE)
    assert heard == [("shop.progress", "1/2 step 1\n"), ("shop.progress", "2/2 step 2\n")]


@every_kind
def test_a_question_may_take_longer_than_the_tools_timeout(routed, mock, shop):
    runtime = routed(contracts={"ask": {"timeout": 2}})
    handle = runtime.start(calling, "shop.ask", ORDER)
    question = only_wait(handle, "question")
    assert question.prompt == "shop.ask asks: Which colour?"
    with pytest.raises(CommandRejected, match="colour"):
        runtime.answer(question.id, {"colour": 7})
    time.sleep(2.5)  # The deadline has to pass.
    runtime.answer(question.id, {"colour": "red"})
    assert ("red" in handle.result(PATIENCE), shop.names) == (True, ["A1"])


def test_a_skipped_question_is_declined(routed, shop):
    runtime = routed()
    handle = runtime.start(calling, "shop.ask", ORDER)
    runtime.reject(only_wait(handle, "question").id)
    assert ("decline" in handle.result(PATIENCE), shop.names) == (True, [])


@pytest.mark.parametrize("mock", [("stdio", "legacy"), ("stdio", "modern"), ("http", "legacy")], indirect=True)
def test_a_question_is_closed_with_the_reason_when_its_server_is_lost(routed, mock, shop):
    runtime = routed()
    handle = runtime.start(calling, "shop.ask", ORDER)
    question = only_wait(handle, "question")
    os.kill(mock.pids[0], signal.SIGKILL)
    until(lambda: [each.kind for each in runtime.inbox()] == ["reconciliation"])
    assert "The MCP server 'shop'" in runtime.wait_view(question.id).settlement.comment
    with pytest.raises(CommandRejected):
        runtime.answer(question.id, {"colour": "red"})
    assert shop.names == []
