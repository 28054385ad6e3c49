"""Schedules: once for each time, whatever becomes of clocks and workers."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.executions import PATIENCE
from support.waiting import until

from interlock import CommandRejected, Runtime, UsageError, ask, workflow
from interlock.runtime.retention import restore
from interlock.testing import FakeClock
from interlock.triggers import Schedule
from interlock.triggers.timing import Timing
from interlock.triggers.trigger import declared

NOON = datetime(2027, 1, 4, 12, 0, 30, tzinfo=UTC)


@workflow
def note(at: str) -> str:
    return at


@workflow
def confirm(at: str) -> str:
    return ask(at)


def schedule(cron="0 * * * *", program=note, **options):
    return Schedule("job", program, cron=cron, arguments=lambda at: {"at": f"{at:%d %H:%M%z}"}, **options)


def working(clock):
    return Runtime(host=clock, lease_seconds=1e8)


def times(runtime):
    runtime.until_idle(PATIENCE)
    return [runtime.handle(each.id).snapshot().input["at"] for each in reversed(runtime.executions())]


@pytest.mark.parametrize(
    ("day", "cron", "expected"),
    [
        ((3, 27), "30 2 * * *", ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]),
        ((10, 30), "30 2 * * *", ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]),
    ],
    ids=["the hour that is left out", "the hour that comes twice"],
)
def test_a_daily_time_fires_once_across_daylight_saving_and_restarts(day, cron, expected):
    clock = FakeClock(datetime(2027, *day, 0, 0, 1, tzinfo=UTC), frozen=True)
    schedule(cron, zone="Europe/Berlin")
    for minutes in (30, 1410, 15, 15, 15, 15, 15, 15, 15, 1440):
        with working(clock) as runtime:
            clock.jump(minutes=minutes)
            found = times(runtime)
    assert found == expected


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from(["30 2 * * *", "0 * * * *", "*/20 1-3 * * *", "15,45 2 * * *", "0 0 * * *"]),
    st.sampled_from(
        [("Europe/Berlin", 3, 27), ("Europe/Berlin", 10, 30), ("America/Santiago", 4, 3), ("Australia/Lord_Howe", 4, 3)]
    ),
    st.integers(60, 3000),
)
def test_however_often_a_worker_looks_it_finds_the_same_times(cron, change, pause):
    zone, month, day = change
    start = datetime(2027, month, day, tzinfo=UTC).timestamp()
    timing, end = Timing(cron, zone, "latest", "allow"), start + 2 * 86_400
    expected = [timing.after(start)]
    while expected[-1] <= end:
        expected.append(timing.after(expected[-1]))
    due, fired, skipped = expected[0], [], 0
    for now in [*range(int(start), int(end), pause), end]:
        if due <= now:
            step = timing.step(due, now, busy=False)
            due, fired, skipped = step.next_at, [*fired, step.fires_for], skipped + step.skipped
    assert set(fired) <= set(expected) and len(set(fired)) + skipped == len(expected) - 1


@pytest.mark.parametrize(
    ("missed", "expected", "skipped"), [("latest", ["15"], 2), ("all", ["13", "14", "15"], 0), ("skip", [], 3)]
)
def test_times_that_no_worker_was_there_for(missed, expected, skipped):
    clock = FakeClock(NOON, frozen=True)
    schedule(missed=missed, overlap="wait")
    with working(clock):
        pass
    clock.jump(hours=3, minutes=10)
    with working(clock) as runtime:
        assert [each[3:5] for each in times(runtime)] == expected
        assert runtime.triggers.all()[0].skipped == skipped
        clock.jump(minutes=50)
        assert times(runtime)[-1] == "04 16:00+0000"


def test_years_of_missed_minutes_are_one_run():
    clock = FakeClock(NOON, frozen=True)
    schedule("* * * * *")
    with working(clock) as runtime:
        clock.jump(days=730)
        assert times(runtime) == ["03 12:00+0000"]


@pytest.mark.store("sqlite")
@pytest.mark.parametrize(("overlap", "during", "after"), [("skip", 1, 1), ("wait", 1, 2), ("allow", 2, 2)])
def test_a_time_that_comes_while_the_last_run_waits(overlap, during, after):
    clock = FakeClock(NOON, frozen=True)
    schedule(program=confirm, overlap=overlap)
    with working(clock) as runtime:
        for _ in range(2):
            clock.jump(hours=1)
            found = times(runtime)
        assert len(found) == during
        runtime.answer(runtime.inbox()[0].id, "done")
        assert len(times(runtime)) == after


def test_a_paused_schedule_starts_nothing_and_makes_up_for_nothing(cli):
    clock = FakeClock(NOON, frozen=True)
    schedule()
    with working(clock) as runtime:
        assert "paused" in cli.run("triggers", "pause", "job").stdout
        clock.jump(hours=5)
        assert times(runtime) == []
    with working(clock) as runtime:
        assert (times(runtime), runtime.triggers.resume("job").paused, times(runtime)) == ([], None, [])
        clock.jump(hours=1)
        assert times(runtime) == ["04 18:00+0000"]
        [started] = runtime.executions()
    assert (started.source, started.principal) == ("schedule", "schedule:job")
    assert cli.json("triggers")[0]["last_execution_id"] == started.id
    assert "Did you mean 'job'" in cli.run("triggers", "remove", "jbo", code=1).stderr
    cli.run("triggers", "remove", "job")
    assert cli.json("triggers") == []


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize("missed", ["latest", "skip", "all"])
def test_a_schedule_that_is_run_early_starts_once_as_itself_and_keeps_its_times(missed):
    clock = FakeClock(NOON, frozen=True)
    schedule(missed=missed, overlap="wait")
    with working(clock):
        clock.jump(minutes=10)
    with Runtime(host=clock, worker=False) as idle:
        assert idle.triggers.run("job") == idle.triggers.run("job")
        clock.jump(minutes=5)
    with working(clock) as runtime:
        assert times(runtime) == ["04 12:10+0000"]
        clock.jump(minutes=45)
        assert times(runtime) == ["04 12:10+0000", "04 13:00+0000"]
        assert {(each.source, each.principal) for each in runtime.executions()} == {("schedule", "schedule:job")}


@pytest.mark.parametrize(("missed", "started"), [("skip", "04 13:10+0000"), ("latest", "04 13:00+0000")])
def test_an_overdue_schedule_that_is_run_starts_once(missed, started):
    clock = FakeClock(NOON, frozen=True)
    schedule(missed=missed)
    with working(clock):
        pass
    clock.jump(minutes=70)
    with Runtime(host=clock, worker=False) as idle:
        idle.triggers.run("job")
    with working(clock) as runtime:
        assert times(runtime) == [started]


def test_a_schedule_is_not_run_early_where_that_would_start_nothing(cli):
    schedule("0 0 29 2 *", program=confirm)
    with Runtime() as runtime:
        assert "due now" in cli.run("triggers", "run", "job").stdout
        until(runtime.inbox)
        with pytest.raises(CommandRejected, match="has not ended"):
            runtime.triggers.run("job")
        runtime.triggers.pause("job")
        with pytest.raises(CommandRejected, match="Resume it first"):
            runtime.triggers.run("job")
        assert len(times(runtime)) == 1


def test_a_new_cron_line_takes_effect_and_owes_nothing_of_the_old():
    clock = FakeClock(NOON, frozen=True)
    schedule()
    with working(clock):
        declared.clear()
    clock.jump(hours=2)
    schedule("30 14 * * *")
    with working(clock) as runtime:
        assert times(runtime) == []
        clock.jump(minutes=30)
        assert times(runtime) == ["04 14:30+0000"]


def test_a_function_that_fails_stops_no_worker_and_its_time_stays_owed():
    clock, broken = FakeClock(NOON, frozen=True), [True]
    Schedule("job", note, cron="0 * * * *", arguments=lambda at: {"at": str(1 // (not broken))})
    with working(clock) as runtime:
        clock.jump(hours=1)
        assert until(lambda: runtime.triggers.all()[0].problem) == "ZeroDivisionError"
        broken.clear()
        clock.jump(minutes=1)
        assert (times(runtime), runtime.triggers.all()[0].problem) == (["1"], None)


def test_a_restore_pauses_schedules(tmp_path):
    schedule()
    with Runtime() as runtime:
        runtime.retention.backup("copy.zip", with_key=True)
    assert "These schedules are paused: job" in restore("copy.zip", tmp_path / "new.db").warnings[-1]
    with Runtime(tmp_path / "new.db") as runtime:
        assert runtime.triggers.all()[0].paused == "restored"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cron": "61 * * * *"}, "'61 . . . .': Bad minute"),
        ({"cron": "daily"}, "bad cron line 'daily'"),
        ({"cron": "0 0 30 2 *"}, "bad cron line"),
        ({"zone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"zone": "../etc"}, "unknown time zone"),
        ({"missed": "some"}, "latest, skip or all"),
        ({"missed": "all"}, "overlap='wait'"),
        ({"arguments": {"when": "now"}}, "cannot start with its arguments"),
    ],
)
def test_a_mistake_is_named_when_the_application_loads(options, said):
    with pytest.raises(UsageError, match=said):
        Schedule("job", note, **{"cron": "@daily", "arguments": {"at": "now"}, **options})
    assert declared == {}


APP = """
    from support import shop
    from interlock import step, workflow
    from interlock.triggers import Schedule

    @step(idempotency="none")
    def pay(second: int) -> str:
        return shop.pay("SHOP", str(second))

    @workflow
    def payout(second: int) -> str:
        return pay(second)

    def arguments(at):
        return {"second": int(at.timestamp())}

    Schedule("payout", payout, cron="* * * * * *", arguments=arguments, missed="all", overlap="allow")
"""


@pytest.mark.store("sqlite", "postgres")
def test_two_workers_and_a_kill_fire_each_time_once(cli, shop):
    cli.write("app.py", APP.replace("SHOP", shop.url))
    with Runtime(worker=False) as runtime:
        workers = [cli.start("worker", "app.py") for _ in range(2)]
        until(lambda: len(shop.names) >= 3 and all("Working on" in each.log.read_text() for each in workers))
        for worker in workers:
            worker.kill()
        before = len(shop.names)
        cli.start("worker", "app.py")
        until(lambda: len(shop.names) >= before + 3)
        runtime.triggers.pause("payout")
        seconds = sorted(runtime.handle(each.id).snapshot().input["second"] for each in runtime.executions())
    assert seconds == list(range(seconds[0], seconds[-1] + 1))
    assert len(set(shop.names)) == len(shop.names)


def test_run_fires_no_schedule_and_a_bad_one_stops_the_worker_with_its_line(cli, shop):
    cli.write("app.py", APP.replace("SHOP", shop.url))
    cli.run("run", "app.py:payout", "7")
    assert (shop.names, cli.json("triggers")) == (["7"], [])
    cli.write("app.py", APP.replace("* * * * * *", "* * *"))
    said = cli.run("worker", "app.py", code=2).stderr
    assert "bad cron line '* * *'" in said and "app.py, line" in said
