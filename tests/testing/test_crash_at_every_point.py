import threading

import pytest

from interlock import Applied, NotApplied, UsageError, ask, current, step, workflow
from interlock.testing import CrashTestFailed, Stuck, crash_at_every_point


@pytest.fixture
def ledger():
    return []


def payment(ledger, *, reconciled=True, **contract):
    """A scenario that pays once, and checks that it did."""

    @step(**contract)
    def pay() -> str:
        ledger.append(current().idempotency_key)
        return "paid"

    if reconciled:
        pay.reconciler(lambda: Applied("paid") if current().idempotency_key in ledger else NotApplied())

    @workflow
    def payroll() -> str:
        return pay()

    def scenario(runtime):
        ledger.clear()
        assert runtime.start(payroll).result() == "paid"
        assert len(ledger) == 1

    return scenario


def test_each_side_of_each_commit_is_a_point(ledger):
    trials = crash_at_every_point(payment(ledger), recovery=False)
    commits = [
        "execution_created",
        "attempt_started, status_changed(running)",
        "effect_dispatched(pay)",
        "effect_succeeded(pay)",
        "status_changed(completed)",
    ]
    assert [[str(crash) for crash in crashes] for crashes in trials] == [[]] + [
        [f"{side} commit {number}: {records}"]
        for number, records in enumerate(commits, 1)
        for side in ("before", "after")
    ]


def test_the_commits_of_recovery_are_points_too(ledger):
    seconds = {
        (crashes[1].point.side, record)
        for crashes in crash_at_every_point(payment(ledger))
        if len(crashes) == 2
        for record in crashes[1].records.split(", ")
    }
    recovery = ["worker_died", "system_interrupted", "command_applied", "effect_checked(pay)", "effect_resolved(pay)"]
    assert seconds >= {(side, record) for side in ("before", "after") for record in recovery}


def test_a_false_promise_of_idempotency_is_caught_and_the_point_is_named(ledger):
    scenario = payment(ledger, idempotency="natural")
    with pytest.raises(CrashTestFailed) as failure:
        crash_at_every_point(scenario, recovery=False)
    report = str(failure.value)
    assert "failed with a crash before commit 4: effect_succeeded(pay)\nAssertionError: assert 2 == 1" in report
    assert report.count("effect_dispatched(pay)") == 2
    assert 'pass at="before 4"' in report
    assert isinstance(failure.value.__cause__, AssertionError)

    with pytest.raises(CrashTestFailed):
        crash_at_every_point(scenario, at=failure.value.at)
    assert len(crash_at_every_point(scenario, at="after 4")) == 1


def test_a_write_outside_a_step_is_caught(ledger):
    @workflow
    def careless() -> None:
        ledger.append("mail")

    def scenario(runtime):
        ledger.clear()
        runtime.start(careless).result()
        if len(ledger) != 1:
            pytest.fail("Mailed twice.")

    with pytest.raises(pytest.fail.Exception) as failure:
        crash_at_every_point(scenario, recovery=False)
    assert "a crash before commit 3: status_changed(completed)" in failure.value.__notes__[0]


def test_a_doubt_that_nobody_settles_fails_instead_of_hanging(ledger):
    with pytest.raises(CrashTestFailed, match=r"(?s)after commit 3: effect_dispatched.*write is unknown") as failure:
        crash_at_every_point(payment(ledger, reconciled=False), recovery=False)
    assert isinstance(failure.value.__cause__, Stuck)


def test_a_question_inside_a_step_is_asked_again():
    @step(operation="query")
    def choose() -> str:
        return ask("Which?")

    @workflow
    def choosing() -> str:
        return choose()

    def scenario(runtime):
        assert runtime.finish(runtime.start(choosing), lambda wait: runtime.answer(wait.id, "this")) == "this"

    before = threading.active_count()
    assert len(crash_at_every_point(scenario, recovery=False)) > 10
    assert threading.active_count() <= before + 1, "crashed workers left threads behind"


def test_commits_after_stop_crashing_are_not_points():
    @workflow
    def nothing() -> None:
        pass

    def scenario(runtime):
        runtime.start(nothing).result()
        runtime.stop_crashing()
        runtime.start(nothing).result()

    assert len(crash_at_every_point(scenario, recovery=False)) == 1 + 2 * 3


def test_a_scenario_that_fails_by_itself_says_so():
    with pytest.raises(CrashTestFailed, match="no crash at all\nZeroDivisionError"):
        crash_at_every_point(lambda runtime: 1 / 0)


def test_a_test_that_would_prove_nothing_is_refused(ledger):
    async def never_awaited(runtime):
        pass

    with pytest.raises(UsageError, match="committed nothing"):
        crash_at_every_point(lambda runtime: None)
    with pytest.raises(UsageError, match="plain `def`"):
        crash_at_every_point(never_awaited)
    with pytest.raises(UsageError, match="ended before it reached"):
        crash_at_every_point(payment(ledger), at="after 99")
    with pytest.raises(UsageError, match="names no point"):
        crash_at_every_point(payment(ledger), at="around 3")
