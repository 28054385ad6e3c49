"""Each checker catches an engine that was broken on purpose. The same seeds pass on the sound one."""

import apsw
import pytest

from interlock.core import transitions, verdicts
from interlock.core.records import Execution, Wait
from interlock.engine import answers, commands, controls, effect_path, lifecycle, wait_changes
from interlock.engine.attempt import Attempt
from interlock.engine.flights import Flight
from interlock.engine.history import History
from interlock.evidence import snapshots
from interlock.journal.change import Change
from simulator import __main__ as command_line
from simulator import store
from simulator.simulation import simulate

pytestmark = pytest.mark.timeout(900)  # How many seeds it takes changes with the engine.


def no_flush_before_a_dispatch(patch):
    launch = Flight.launch

    def unflushed(flight):
        flight._mark = 0
        launch(flight)

    patch(Flight, "launch", unflushed)


def no_flush_before_a_receipt(patch):
    patch(commands, "submit", lambda journal, order: journal.write(lambda tx: commands.execute(tx, order), "library"))


def no_fence(patch):
    own = Attempt._own

    def unfenced(attempt, tx):
        if tx.get(Execution, attempt.execution.id).attempt_id == attempt.id:
            return own(attempt, tx)
        change = tx.change(attempt.execution.id)
        change.attempt_id = attempt.id
        return change

    patch(Attempt, "_own", unfenced)


def an_unknown_is_retried(patch):
    patch(verdicts, "safe_to_repeat", lambda *_: True)


def a_reconciler_is_believed_too_early(patch):
    patch(verdicts, "weigh_not_applied", lambda *_: "counts")


def a_fork_and_its_origin_both_write(patch):
    patch(effect_path, "_twins", lambda *_: [])


def an_exception_counts_as_proof(patch):
    patch(verdicts, "ending_of", lambda *_: verdicts.Ending("not_performed", proven=True))


def an_answer_goes_to_the_wrong_wait(patch):
    def answer_the_newest(handling, wait):
        waits = handling.change.tx.all(Wait, "waits_open", execution=wait.execution_id)
        return answers.answer(handling, next((each for each in waits[::-1] if each.kind == "question"), wait))

    patch(commands, "_HANDLERS", commands._HANDLERS | {"answer": (Wait, answer_the_newest)})


def an_approval_is_not_awaited(patch):
    patch(effect_path, "_obstacle", lambda *_: None)


def a_cancel_spares_children(patch):
    def cancel_one(handling, execution):
        command = handling.accept()
        lifecycle.cancel(handling.change)
        return command

    patch(commands, "_HANDLERS", commands._HANDLERS | {"cancel": (Execution, cancel_one)})


def a_pause_is_ignored(patch):
    patch(Attempt, "holds_back", lambda *_: False)


def a_cancelled_execution_can_be_continued(patch):
    database = apsw.Connection(":memory:")
    database.deserialize("main", store._empty_database())
    database.execute("drop trigger an_end_is_final")
    patch(store, "_empty_database", lambda: database.serialize("main"))
    patch(transitions, "check_execution", lambda *_: None)
    patch(transitions, "COMMANDS", transitions.COMMANDS | {"cancelled": ("continue",)})


def an_answer_wakes_nobody(patch):
    patch(wait_changes, "wake", lambda *_: None)


def a_listed_command_is_refused(patch):
    listed = snapshots.commands_for
    patch(snapshots, "commands_for", lambda *arguments: [*listed(*arguments), "continue"])


def a_pause_gets_no_receipt(patch):
    patch(lifecycle, "accepted_commands", lambda change, *kinds: controls.accepted_commands(change, "step", "cancel"))


def a_replay_ignores_the_recorded_order(patch):
    patch(History, "turn_of", lambda *_: 0)


def an_event_is_signed_out_of_its_chain(patch):
    emit = Change.emit

    def unchained(change, type, *arguments, **data):
        if type == "effect_unknown":
            change._mac = b""
        return emit(change, type, *arguments, **data)

    patch(Change, "emit", unchained)


def first_caught(checker):
    reports = map(simulate, range(1000))
    return next((report for report in reports if checker in report.violations), None)


@pytest.mark.parametrize(
    ("breakage", "checker"),
    [
        (no_flush_before_a_dispatch, "once"),
        (no_flush_before_a_receipt, "durable"),
        (no_fence, "fence"),
        (an_unknown_is_retried, "once"),
        (a_reconciler_is_believed_too_early, "once"),
        (a_fork_and_its_origin_both_write, "once"),
        (an_exception_counts_as_proof, "truth"),
        (an_answer_goes_to_the_wrong_wait, "answer"),
        (an_approval_is_not_awaited, "authorized"),
        (a_cancel_spares_children, "cancel"),
        (a_pause_is_ignored, "pause"),
        (a_cancelled_execution_can_be_continued, "final"),
        (an_answer_wakes_nobody, "stranded"),
        (a_listed_command_is_refused, "listed"),
        (a_pause_gets_no_receipt, "listed"),
        (a_replay_ignores_the_recorded_order, "replay"),
        (an_event_is_signed_out_of_its_chain, "chain"),
    ],
)
def test_a_checker_catches(breakage, checker, monkeypatch):
    breakage(monkeypatch.setattr)
    caught = first_caught(checker)
    assert caught, f"no seed made the checker {checker!r} object"
    monkeypatch.undo()
    assert not simulate(caught.seed).violations


def test_a_failure_names_its_seed_and_replays_from_it(monkeypatch, capsys):
    an_unknown_is_retried(monkeypatch.setattr)
    caught = first_caught("once")
    monkeypatch.setattr("sys.argv", ["simulator", "--seed", str(caught.seed)])
    assert command_line.main()
    printed = capsys.readouterr().out
    assert f"VIOLATION once: {caught.violations['once']}" in printed
    assert f"Seed {caught.seed} failed" in printed
    assert f"Digest {caught.digest}" in printed
