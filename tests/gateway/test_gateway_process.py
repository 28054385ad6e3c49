"""`interlock gateway` and its workers as real processes, of which one is killed in the middle of a write."""

import json
import signal

import pytest
from support.database import Database
from support.executions import PATIENCE, Latch, events, only_wait, reaches, states
from support.fleet import Fleet
from support.gateway import GatewayProcess, bound_to
from support.leaks import forms, holding, whole_store
from support.mcp import MockServer
from support.waiting import until

from interlock import Runtime, call_tool, workflow
from interlock.gateway import http_link

pytestmark = pytest.mark.timeout(600)
on_both_stores = pytest.mark.store("sqlite", "postgres")

CREDENTIAL = "sk-upstream-7f3a9c1e5b2d4f6a8c0e"
CHECKED = {
    "settle": 0,
    "reconciler": {
        "tool": "find_refund",
        "applied": "data.found",
        "not_applied": "!data.found",
        "result": "data.receipt",
    },
}
APP = """
    from interlock import call_tool, workflow

    @workflow
    def job() -> str:
        return call_tool("shop.refund", order_id="A1").text
"""
AGENT = """
    import os

    from interlock import Agent, capability
    from support.models import Scripted, call

    @capability(operation="query")
    def environment() -> dict:
        return dict(os.environ)

    looks = [call("environment"), call("shop__whoami"), call("moved__unavailable")]
    model = Scripted(looks, call("shop__refund", order_id="A1"), call("shop__die"), "Done.")
    support = Agent("support", model=model, capabilities=[environment], routes=["shop", "moved"])
"""


@workflow
def refunding() -> str:
    return call_tool("shop.refund", order_id="A1").text


@pytest.fixture
def mock(tmp_path, shop):
    """Over HTTP, so that it outlives the gateway."""
    with MockServer(tmp_path, shop, "http") as mock:
        yield mock


@pytest.fixture
def gateway(cli):
    return GatewayProcess(cli)


@pytest.fixture
def outside():
    """A person's view of the store."""
    with Runtime(worker=False) as runtime:
        yield runtime


def approved(runtime, handle):
    runtime.approve(only_wait(handle, "approval").id)
    return handle


def finding(runtime):
    return next((wait.doubt.finding for wait in runtime.inbox() if wait.doubt), None)


def kill_worker_during_its_write(cli, gateway, outside, latch, **variables):
    cli.write("app.py", APP)
    handle = outside.handle(cli.json("run", "app.py:job", code=3, INTERLOCK_GATEWAY=gateway.url)["id"])
    approved(outside, handle)
    worker = cli.start("worker", "app.py", INTERLOCK_GATEWAY=gateway.url, **variables)
    latch.reached()
    worker.kill()
    worker.wait()
    return handle


@on_both_stores
def test_an_agent_works_through_a_gateway_whose_addresses_and_credentials_it_never_sees(cli, gateway, mock, shop):
    headers = {"Authorization": "Bearer ${SHOP_TOKEN}"}
    reads = {"whoami": {"operation": "query"}, "die": {"operation": "query", "retries": 0}}
    routes = {
        "shop": {"url": "${SHOP_URL}", "headers": headers, "contracts": reads},
        "moved": {"url": mock.url.replace("/mcp", "/gone?key=${SHOP_TOKEN}")},
    }
    gateway.start(routes, SHOP_URL=mock.url, SHOP_TOKEN=CREDENTIAL)
    cli.write("app.py", AGENT)
    first = cli.run("run", "app.py:support", "Go.", "--key", "k", code=3, INTERLOCK_GATEWAY=gateway.url)
    with Runtime(worker=False) as outside:
        [wait] = outside.inbox()
        assert shop.names == []
        outside.approve(wait.id)
        second = cli.run("run", "app.py:support", "Go.", "--key", "k", INTERLOCK_GATEWAY=gateway.url)
        snapshot = outside.handle(wait.execution_id).snapshot()
    assert (snapshot.result, shop.names, mock.calls) == ("Done.", ["A1"], ["whoami", "refund", "die"])

    effects = {effect.name: effect for effect in snapshot.effects}
    assert effects["environment"].result["INTERLOCK_GATEWAY"] == gateway.url
    echoed = effects["shop.whoami"].result["structuredContent"]["headers"]
    assert echoed["authorization"].startswith("Bearer ")
    assert "'shop'" in effects["shop.die"].error
    seen = whole_store() | {"first": first.output, "second": second.output, "gateway": gateway.log}
    assert holding(forms(CREDENTIAL), seen) == []
    # The server's own echo of its Host header is a result like any other.
    told = {name: f"{effect.error} {effect.result}" for name, effect in effects.items() if name != "shop.whoami"}
    assert holding({echoed["host"].encode()}, told | {"first": first.output, "second": second.output}) == []
    assert holding(forms(mock.url), seen) == []

    rows = cli.json("usage", "--by", "route,tool")["rows"]
    assert {(row["group"]["route"], row["group"]["tool"]): row["calls"] for row in rows} == {
        ("shop", tool): 1 for tool in mock.calls
    }
    assert "refund" in cli.run("usage").stdout


@on_both_stores
def test_a_gateway_that_is_killed_during_a_write_leaves_one_write_and_an_unknown(gateway, mock, shop):
    shop.after_write = latch = Latch()
    gateway.start({"shop": mock.route()})
    with Runtime(gateway=gateway.url) as runtime:
        handle = approved(runtime, runtime.start(refunding))
        latch.reached()
        gateway.kill()
        latch.open()
        wait = only_wait(handle, "reconciliation")
        assert (states(handle), gateway.url in wait.error) == ([("shop.refund", "unknown")], True)
        until(lambda: runtime.inbox()[0].doubt.quiet_at)  # The worker has found the gateway dead.

        gateway.start_again()
        again = runtime.options(conversation=handle.snapshot().conversation_id).start(refunding)
        assert only_wait(again, "approval").reason == "likely_duplicate"
        runtime.resolve(wait.effect_id, "applied", result="receipt-1")
        assert handle.result(PATIENCE) == "receipt-1"
    assert shop.names == ["A1"]


@on_both_stores
def test_not_applied_does_not_count_while_the_gateway_carries_the_call_of_a_dead_worker(
    cli, gateway, outside, mock, shop
):
    shop.before_write = latch = Latch()
    gateway.start({"shop": mock.route(contracts={"refund": CHECKED})})
    handle = kill_worker_during_its_write(cli, gateway, outside, latch)
    cli.start("worker", "app.py", INTERLOCK_GATEWAY=gateway.url)
    assert until(lambda: finding(outside)) == "may_be_running"
    with Database() as database:  # The worker's death alone would have been enough.
        assert database.execute("select count(*) from doubts where ended_at is not null") == [(1,)]
    assert "its gateway is not known to be dead or done" in str(outside.inbox()[0].notes)
    latch.open()
    reaches(handle, "completed")
    assert (len(latch.arrivals), shop.names) == (1, ["A1"])
    assert "succeeded" in [event.data["state"] for event in events(handle, "late_outcome")]


@on_both_stores
def test_the_reply_to_a_dead_worker_is_offered_as_the_answer(cli, gateway, outside, mock, shop):
    shop.after_write = latch = Latch()
    gateway.start({"shop": mock.route()})
    handle = kill_worker_during_its_write(cli, gateway, outside, latch)
    latch.open()
    until(lambda: events(handle, "late_outcome"))
    cli.start("worker", "app.py", INTERLOCK_GATEWAY=gateway.url)
    [wait] = until(outside.inbox)
    assert (wait.doubt.returned_late, states(handle)) == (True, [("shop.refund", "unknown")])
    outside.resolve(wait.effect_id, "applied")
    assert (reaches(handle, "completed").result, shop.names) == ("receipt-1", ["A1"])


@on_both_stores
def test_a_frozen_gateway_may_still_send_and_a_dead_one_cannot(cli, gateway, outside, mock, shop):
    latch = Latch()

    def lose_the_first(payment):
        shop.before_write = lambda payment: None
        latch(payment)
        raise ConnectionError

    shop.before_write = lose_the_first
    routes = {"shop": mock.route(contracts={"refund": CHECKED})}
    gateway.start(routes, INTERLOCK_LEASE_SECONDS="1")
    handle = kill_worker_during_its_write(cli, gateway, outside, latch)
    Fleet.freeze(gateway.process)
    other = GatewayProcess(cli).start(routes)
    with Database() as database:
        carrier = "select expires_at from leases join passages on gateway_id = leases.id"
        until(lambda: database.execute(carrier)[0][0] < outside._parts.journal.read(lambda reader: reader.now))
    cli.start("worker", "app.py", INTERLOCK_GATEWAY=other.url)
    assert until(lambda: finding(outside)) == "may_be_running"
    assert mock.calls.count("refund") == 1
    gateway.kill()
    assert (reaches(handle, "completed").result, shop.names) == ("receipt-1", ["A1"])
    assert mock.calls.count("refund") == 2
    mock.stop()
    latch.open()


def test_a_signal_lets_a_running_write_finish_and_a_second_one_cuts_it_off(gateway, mock, shop):
    shop.before_write = latch = Latch()
    gateway.start({"shop": mock.route()}, INTERLOCK_GRACE_SECONDS="600")
    with Runtime(gateway=gateway.url) as runtime:
        paying = approved(runtime, runtime.start(refunding))
        hanging = approved(runtime, runtime.start(workflow(lambda: call_tool("shop.hang").text, name="hanging")))
        until(lambda: latch.arrivals and "hang" in mock.calls)
        gateway.process.send_signal(signal.SIGTERM)
        until(lambda: "Stopping." in gateway.log)
        latch.open()
        assert paying.result(PATIENCE) == "receipt-1"
        gateway.process.send_signal(signal.SIGTERM)
        assert "The gateway was stopped" in only_wait(hanging, "reconciliation").error
    assert (gateway.process.wait(PATIENCE), "Traceback" in gateway.log) == (0, False), gateway.log
    until(lambda: mock.received("cancelled"))


def test_a_call_waits_for_a_gateway_that_is_being_restarted(gateway, mock, shop, monkeypatch, caplog):
    monkeypatch.setattr(http_link, "_RESTART_SECONDS", 600)
    gateway.start({"shop": mock.route()})
    with Runtime(gateway=gateway.url) as runtime:
        handle = runtime.start(refunding)
        wait = only_wait(handle, "approval")
        gateway.kill()
        runtime.approve(wait.id)
        until(lambda: "is not there" in caplog.text)
        gateway.start_again()
        assert (handle.result(PATIENCE), shop.names) == ("receipt-1", ["A1"])


def test_it_listens_on_loopback_only_and_names_a_route_that_is_switched_off(gateway):
    gateway.start({"shop": {"enabled": False}})
    assert bound_to(gateway.port) == ["127.0.0.1"]
    with Runtime(gateway=gateway.url) as runtime:
        assert "switched off" in str(reaches(runtime.start(refunding), "paused", "route_unavailable"))
    assert "switched off" in " ".join(gateway.log.split())


def test_a_gateway_that_cannot_start_says_why(cli, mock):
    assert "needs a route" in cli.run("gateway", "--port", "0", code=2).stderr
    taken = mock.url.split(":")[2].removesuffix("/mcp")
    said = cli.run("gateway", "--port", taken, code=2, INTERLOCK_ROUTES=json.dumps({"shop": mock.route()})).stderr
    assert taken in said
