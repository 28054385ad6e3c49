"""What is particular to Temporal."""

import pytest
from support import payments
from support.executions import PATIENCE, Latch, events, only_wait, reaches
from support.waiting import until
from temporalio.api.enums.v1 import EventType

from interlock import Runtime, ask, sleep, step, workflow
from interlock.core.errors import SettingsError
from interlock.testing import FakeClock

MARK = "MARKED"


def providers_of(handle):
    return {each.data.get("provider", "local") for each in events(handle, "attempt_started")}


def test_temporal_keeps_the_timer_and_its_history_holds_no_content(temporal):
    @step(operation="query", retries=0)
    def fail(text: str) -> None:
        raise ValueError(text)

    @workflow
    def private(text: str) -> None:
        sleep(3)
        fail(ask(text))

    with Runtime() as runtime:
        handle = runtime.options(key=MARK, conversation=MARK).start(private, MARK)
        workflow_id = f"{runtime._parts.worker.providers[1].task_queue}/{handle.id}"
        wait = only_wait(handle, "question")
        first = temporal.history(workflow_id)
        runtime.answer(wait.id, MARK)
        reaches(handle, "failed")
        stored = b"".join(each.SerializeToString() for each in (*first.events, *temporal.history(workflow_id).events))
    assert handle.id.encode() in stored and MARK.encode() not in stored and b"private" not in stored
    assert EventType.EVENT_TYPE_TIMER_FIRED in [each.event_type for each in first.events]


@pytest.mark.store("sqlite", "postgres")
def test_queues_are_routed_and_local_ones_go_on_while_temporal_is_down(temporal, shop, cli):
    with Runtime(provider="local", providers={"heavy": temporal.url}) as runtime:
        heavy = runtime.options(queue="heavy")
        (first := heavy.start(payments.payroll, shop.url, ["first"])).result(PATIENCE)
        temporal.kill()
        held, moved = (heavy.start(payments.payroll, shop.url, [name]) for name in ("held", "moved"))
        (near := runtime.start(payments.payroll, shop.url, ["near"])).result(PATIENCE)
        until(lambda: all("move" in each.snapshot().commands for each in (held, moved)))
    with Runtime(provider="local") as runtime:
        runtime.until_idle(PATIENCE)
        assert f"interlock move {held.id}" in runtime.handle(held.id).snapshot().explanation
        cli.run("move", moved.id)
        runtime.handle(moved.id).result(PATIENCE)
        assert shop.names == ["first", "near", "moved"]
    temporal.start()
    with Runtime(lease_seconds=2) as runtime:
        runtime.handle(held.id).result(PATIENCE)
        found = [providers_of(runtime.handle(each.id)) for each in (first, held, near, moved)]
    assert found == [{"temporal"}, {"temporal"}, {"local"}, {"local"}]


def test_what_temporal_has_forgotten_is_handed_to_it_again_and_runs_once(temporal, shop):
    @workflow
    def later() -> None:
        sleep(3600)
        payments.payroll(shop.url, ["a"])

    with Runtime(host=(clock := FakeClock()), lease_seconds=1e8) as runtime:
        handle = runtime.start(later)
        workflow_id = f"{runtime._parts.worker.providers[1].task_queue}/{handle.id}"
        reaches(handle, "waiting", "timer")
        timer = EventType.EVENT_TYPE_TIMER_STARTED
        until(lambda: timer in [each.event_type for each in temporal.history(workflow_id).events], pause=0.05)
        temporal.ask(lambda client: client.get_workflow_handle(workflow_id).terminate())
        clock.jump(hours=2)
        handle.result(PATIENCE)
        causes = [each.data["cause"] for each in events(handle, "attempt_started")]
        assert (shop.names, causes, providers_of(handle)) == (["a"], ["initial", "timer"], {"temporal"})


def test_a_queues_limit_and_a_tenants_quota_hold(temporal):
    latch = Latch()
    work = step(lambda who: latch(who), name="work", operation="query")
    job = workflow(lambda who: work(who), name="job")
    with Runtime(queues={"mail": 2}) as runtime:
        runtime.tenants.create("acme", max_running=1)
        with Runtime(worker=False, tenant="acme") as acme:
            ids = [acme.start(job, "acme").id for _ in range(3)]
        ids += [runtime.options(queue="mail").start(job, "mail").id for _ in range(4)]
        latch.reached(3)
        runtime.start(payments.payroll, "", []).result(PATIENCE)
        assert sorted(latch.arrivals) == ["acme", "mail", "mail"]
        latch.open()
        for each in ids:
            runtime.handle(each).result(PATIENCE)


def test_the_command_line_runs_and_exits_on_it(temporal, cli, shop):
    waiting = cli.json("run", "support.payments:approved_payment", shop.url, "--key", "k", code=3)
    cli.run("approve", waiting["waits"][0]["id"])
    cli.run("worker", "support.payments", "--until-idle")
    assert (cli.json("show", waiting["id"])["status"], shop.names) == ("completed", ["approved"])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"provider": "temporal"}, "temporal://127.0.0.1:7233"),
        ({"provider": "temporal://user:hidden@127.0.0.1"}, "A provider is"),
        ({"providers": {"a": "temporal://127.0.0.1:1", "b": "temporal://127.0.0.1:2"}}, "several"),
    ],
)
def test_a_bad_address_stops_the_worker(settings, said):
    runtime = Runtime(**settings)
    with pytest.raises(SettingsError, match=said) as caught:
        runtime.work()
    runtime.close()
    assert "hidden" not in str(caught.value)


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize(("tenant", "queue"), [("acme", "default"), ("default", "mail")])
def test_handovers_that_have_no_room_keep_nobody_else_from_temporal(temporal, monkeypatch, tenant, queue):
    monkeypatch.setattr("interlock.engine.handovers._WINDOW", 2)
    latch = Latch()
    work = step(lambda: latch("busy"), name="work", operation="query")
    job, quick = workflow(lambda: work(), name="job"), workflow(lambda: None, name="quick")

    def hand_over(tx):
        for change in [tx.change(each.id) for each in backlog]:
            change.update(provider="temporal", handed_for=change.execution.wake_at, handed_until=tx.now + 3600)

    with Runtime(queues={"mail": 1}) as runtime:
        runtime.tenants.create("acme", max_running=1)
        with Runtime(worker=False, tenant=tenant) as busy:
            busy.options(queue=queue).start(job)
            latch.reached(1)
            backlog = [busy.options(queue=queue).start(job) for _ in range(2)]
        runtime._parts.journal.write(hand_over, "test")  # As if the room had gone since they were handed over.
        try:
            runtime.start(quick).result(PATIENCE)
            assert len(latch.arrivals) == 1
        finally:
            latch.open()
