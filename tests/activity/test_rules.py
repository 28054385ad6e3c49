"""Grouping, as a function of records alone."""

import itertools

import pytest
from activity.ordering import branches
from hypothesis import given, settings
from hypothesis import strategies as st

from interlock.core.activity import INCOMPLETE, Records, count_executions
from interlock.core.records import Command, Effect, Execution, Wait

_clock = itertools.count()


def execution(id, status="completed", **fields):
    now = next(_clock)
    fields = {"conversation_id": "c", "kind": "workflow", "key_seed": id, **fields}
    same = {"tenant": "t", "principal": "p", "source": "s", "program": "a", "module": "m", "input_digest": ""}
    return Execution(
        id, run_id=id, root_id=id, status=status, created_at=now, updated_at=now, status_at=now, **same, **fields
    )


def turn(id, follows=None, status="completed", **fields):
    return execution(id, status, kind="agent", message_id=f"m-{id}", follows_id=follows, **fields)


def wait(owner, kind="approval", **fields):
    return Wait(f"w-{owner}", owner, "0", kind, "", 1, 0.0, **fields)


def write(owner, state="unknown", **fields):
    return Effect(owner, "1", f"e-{owner}", "pay", "capability", "mutation", "", "", state=state, **fields)


def cut_off_reply(owner):
    return Effect(owner, "0", f"r-{owner}", "model", "model", "query", "", "", state="failed", reason="cancelled")


def pending(owner, kind):
    return Command("t", f"c-{kind}", owner, kind, "", "p", "s", 1, 0.0)


def only(*executions, **records):
    (branch,) = branches(Records(executions, **records))
    return branch


def standing(*executions, **records):
    branch = only(*executions, **records)
    return branch.group, branch.label


def test_a_message_and_then_go_on_are_one_branch():
    assert only(turn("a"), turn("b", "a")).executions == ["a", "b"]


def test_another_reply_from_an_earlier_point_makes_two_and_shared_turns_count_once():
    found = branches(Records([turn("a"), turn("b", "a"), turn("c", "a"), execution("child", parent_id="a")]))
    assert sorted(branch.executions for branch in found) == [["a", "b"], ["a", "c"]]
    assert count_executions(found) == 4


def test_a_later_failure_in_the_branch_is_still_one():
    assert standing(turn("a"), turn("b", "a"), turn("c", "b", "failed")) == ("history", "Failed")
    assert standing(turn("a", status="failed"), turn("b", "a")) == ("history", "Completed")


def test_a_workflows_retry_carries_its_branch_on_and_its_fork_starts_another():
    records = [
        execution("a", "failed"),
        execution("retry", origin_id="a", key_seed="a"),
        execution("fork", origin_id="a"),
    ]
    assert sorted(branch.executions for branch in branches(Records(records))) == [["a", "retry"], ["fork"]]


def test_records_that_cannot_be_linked_are_listed_apart():
    records = [turn("a"), turn("lost", "pruned"), execution("orphan", parent_id="pruned"), execution("by hand")]
    assert {branch.id: (branch.linked, branch.executions) for branch in branches(Records(records))} == {
        "a": (True, ["a"]),
        "lost": (False, ["lost"]),
        "orphan": (False, ["orphan"]),
        "by hand": (False, ["by hand"]),
    }


@pytest.mark.parametrize(
    ("status", "records", "label"),
    [
        ("waiting", {"waits": [wait("a")]}, "Waiting for approval"),
        ("waiting", {"waits": [wait("a", "question")]}, "Waiting for an answer"),
        ("waiting", {"waits": [wait("a", "takeover")]}, "Waiting for a person to act"),
        ("waiting", {"waits": [wait("a", "budget")]}, "Budget spent"),
        ("paused", {}, "Paused"),
        ("cancelled", {"effects": [write("a")]}, "Unknown write"),
    ],
)
def test_what_needs_attention_is_not_dismissed_by_a_new_message(status, records, label):
    first = turn("a", status=status)
    assert standing(first, **records) == ("needs_attention", label)
    assert standing(first, turn("b", "a", "queued"), **records) == ("needs_attention", label)


def test_a_childs_wait_needs_attention_and_a_settled_wait_or_a_timer_does_not():
    family = turn("a", status="waiting"), execution("child", "waiting", parent_id="a")
    assert only(*family, waits=[wait("child")]).waits == ["w-child"]
    assert standing(*family, waits=[wait("child", state="answered"), wait("a", "timer")]) == ("in_progress", "Waiting")


def test_a_childs_pause_or_unknown_write_needs_attention_and_its_process_is_progress():
    parent = turn("a")
    assert standing(parent, execution("child", "paused", parent_id="a")) == ("needs_attention", "Paused")
    ended = parent, execution("child", parent_id="a")
    assert standing(*ended, effects=[write("child")]) == ("needs_attention", "Unknown write")
    assert standing(*ended, process_owners={"child"}) == ("in_progress", "A process is running")


def test_in_progress_while_the_execution_a_child_or_a_process_runs():
    assert standing(turn("a", status="running")) == ("in_progress", "Running")
    grandchild = execution("child", parent_id="a"), execution("grandchild", "running", parent_id="child")
    assert standing(turn("a"), turn("b", "a"), *grandchild) == ("in_progress", "A child is running")
    assert standing(turn("a", status="cancelled"), process_owners={"a"}) == ("in_progress", "A process is running")


@pytest.mark.parametrize("commands", [[], [pending("a", "cancel")]])
def test_an_end_that_lacks_only_a_response_is_history_and_no_success(commands):
    branch = only(turn("a", status="cancelled"), effects=[cut_off_reply("a")], commands=commands)
    assert (branch.group, branch.label, branch.status) == ("history", "Ended, response record incomplete", "cancelled")
    assert "cancel" not in branch.commands


@pytest.mark.parametrize("more", [{"commands": [pending("a", "steer")]}, {"waits": [wait("a", "reconciliation")]}])
def test_with_an_open_wait_or_another_command_it_is_not_history(more):
    assert only(turn("a", status="cancelled"), effects=[cut_off_reply("a")], **more).group == "needs_attention"


def test_cancel_is_offered_only_while_a_child_runs():
    ended, effects = turn("a", status="failed"), [cut_off_reply("a")]
    assert "cancel" in only(ended, execution("child", "running", parent_id="a"), effects=effects).commands
    after = only(ended, execution("child", parent_id="a"), effects=effects)
    assert (after.label, "cancel" in after.commands) == (INCOMPLETE, False)


@pytest.mark.parametrize("abandoned", [False, True])
def test_history_never_hides_an_unknown_write(abandoned):
    branch = only(turn("a", status="cancelled"), effects=[cut_off_reply("a"), write("a", abandoned=abandoned)])
    assert (branch.group, branch.unknown_writes) == ("needs_attention", ["e-a"])


@settings(derandomize=True, database=None, deadline=None)
@given(st.data())
def test_every_execution_is_listed_and_every_unknown_write_is_raised(data):
    executions = []
    for id in map(str, range(data.draw(st.integers(1, 10)))):
        earlier = data.draw(st.sampled_from([None, "pruned", *(each.id for each in executions)]))
        link = data.draw(st.sampled_from(["follows", "parent_id", "origin_id"]))
        executions.append(turn(id, earlier) if link == "follows" else execution(id, key_seed="k", **{link: earlier}))
    doubtful = data.draw(st.sampled_from(executions)).id
    found = branches(Records(data.draw(st.permutations(executions)), [write(doubtful)]))
    assert count_executions(found) == len(executions)
    for branch in found:
        assert (branch.group == "needs_attention") == (doubtful in (*branch.executions, *branch.children))
