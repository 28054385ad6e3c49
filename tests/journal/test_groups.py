"""Writes that arrive together share a commit, and still succeed and fail one by one."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.database import Database
from support.executions import Latch
from support.waiting import until

from interlock import Runtime, parallel, spawn, step, workflow
from interlock.core.errors import StoreUnavailable
from interlock.core.records import Conversation


@pytest.fixture
def journal():
    with Runtime(worker=False) as runtime:
        yield runtime._parts.journal


@pytest.fixture
def pool():
    with ThreadPoolExecutor(10) as pool:
        yield pool


def creating(name):
    def work(tx):
        tx.lock(name)
        tx.insert(Conversation(name, "default", "owner", tx.now))
        return name

    return work


def as_a_group(journal, pool, works):
    """The writes line up behind one that is still open. Returns their futures."""
    begun, release = threading.Event(), threading.Event()
    pool.submit(journal.write, lambda _: (begun.set(), release.wait(60)), "test", grouped=True)
    assert begun.wait(60)
    futures = [pool.submit(journal.write, work, "test", flush=True, grouped=True) for work in works]
    until(lambda: len(journal._groups._line) == len(works))
    release.set()
    return futures


def stored():
    with Database() as database:
        return sorted(name for (name,) in database.execute("select id from conversations"))


def test_they_share_one_commit_and_each_gets_its_own_result(journal, pool, monkeypatch):
    commits, commit = [], journal.store.commit
    monkeypatch.setattr(journal.store, "commit", lambda connection: commits.append(1) or commit(connection))
    futures = as_a_group(journal, pool, [creating(name) for name in "abcde"])
    assert [future.result(60) for future in futures] == stored() == list("abcde")
    assert len(commits) == 2


def fails_half_way(tx):
    creating("half")(tx)
    raise KeyError("only mine")


def breaks_a_rule(tx):
    creating("half")(tx)
    tx.insert(Conversation("broken", None, "owner", tx.now))


@pytest.mark.parametrize(("bad", "message"), [(fails_half_way, "only mine"), (breaks_a_rule, "(?i)not.null")])
def test_one_that_fails_leaves_nothing_and_takes_no_other_with_it(journal, pool, bad, message):
    first, failing, last = as_a_group(journal, pool, [creating("a"), bad, creating("b")])
    with pytest.raises(Exception, match=message):
        failing.result(60)
    assert [first.result(60), last.result(60)] == stored() == ["a", "b"]


def test_a_commit_that_is_not_confirmed_is_reported_to_all_and_not_made_again(journal, pool, monkeypatch):
    runs, commit = [], journal.store.commit

    def unconfirmed(connection):
        mark = commit(connection)
        if runs:
            raise StoreUnavailable("The line was cut.")
        return mark

    monkeypatch.setattr(journal.store, "commit", unconfirmed)
    futures = as_a_group(journal, pool, [lambda tx, name=name: runs.append(creating(name)(tx)) for name in "abc"])
    assert [type(future.exception(60)) for future in futures] == [StoreUnavailable] * 3
    assert sorted(runs) == stored() == list("abc")


@pytest.mark.store("postgres")
def test_one_whose_conversation_is_locked_elsewhere_waits_alone(journal, pool):
    locked, release = threading.Event(), threading.Event()

    def hold(tx):
        assert tx.try_locks(["held"])
        locked.set()
        release.wait(60)

    pool.submit(journal.write, hold, "test")
    assert locked.wait(60)
    first, held, last = as_a_group(journal, pool, [creating("a"), creating("held"), creating("b")])
    assert pool.submit(journal.write, creating("later"), "test", grouped=True).result(60) == "later"
    assert (first.result(60), last.result(60), held.done()) == ("a", "b", False)
    release.set()
    assert held.result(60) == "held"


def test_an_attempt_remembers_nothing_of_a_group_that_was_rolled_back(runtime, pool):
    """The group holds a child's end, then a write of its waiting parent, then a write that fails."""
    hold_child, hold_parent, hold_leader = Latch(), Latch(), Latch()
    in_child = step(lambda: hold_child(), name="in_child", operation="query")
    in_parent = step(lambda: hold_parent(), name="in_parent", operation="query")
    child = workflow(lambda: in_child() or 7, name="child")
    handle = runtime.start(workflow(lambda: parallel({"a": spawn(child).result, "b": in_parent})["a"], name="parent"))
    hold_child.reached()
    hold_parent.reached()
    until(lambda: handle.snapshot().waits)
    journal, groups = runtime._parts.journal, runtime._parts.journal._groups
    parent, ending = sorted(runtime._parts.worker.attempts.values(), key=lambda attempt: attempt.execution.depth)
    before_end, after_rollback, park, join = Latch(), Latch(), ending.park, groups.join

    def join_and_stay_behind(write):
        committed = join(write)
        if not committed and threading.current_thread() in before_end.arrivals:
            after_rollback()
        return committed

    ending.park = lambda: (before_end(threading.current_thread()), park())
    groups.join = join_and_stay_behind
    hold_child.open()
    before_end.reached()
    pool.submit(journal.write, lambda _: hold_leader(), "test", grouped=True)
    hold_leader.reached()
    for place, go in enumerate(
        [before_end.open, hold_parent.open, lambda: pool.submit(journal.write, fails_half_way, "test", grouped=True)]
    ):
        go()
        until(lambda place=place: len(groups._line) > place)
    hold_leader.open()
    after_rollback.reached()
    until(lambda: parent.scheduler.closed)
    after_rollback.open()
    assert handle.result(60) == 7


@pytest.mark.store("sqlite")
def test_a_call_at_any_distance_from_the_recursion_limit_stops_no_other_execution():
    look = step(lambda: 1, name="look", operation="query")

    def descend(levels):
        return descend(levels - 1) if levels else look()

    deep = workflow(lambda levels: descend(levels), name="deep")
    with Runtime(max_recoveries=0) as runtime:
        for levels in range(sys.getrecursionlimit() - 50, sys.getrecursionlimit()):
            runtime.start(deep, levels).wait(60)
        assert runtime.start(deep, 0).result(60) == 1


@pytest.mark.store("sqlite")
@pytest.mark.parametrize("branches", [False, True])
def test_a_call_near_the_recursion_limit_is_either_made_or_refused_whole(runtime, branches):
    calls = []
    look = step(lambda: calls.append(1), name="look", operation="query")

    def descend(levels):
        if levels:
            return descend(levels - 1)
        return parallel({"only": look}) if branches else look()

    @workflow
    def at_every_distance():
        made = 0
        for levels in range(sys.getrecursionlimit(), sys.getrecursionlimit() - 150, -1):
            with contextlib.suppress(RecursionError):
                descend(levels)
                made += 1
        return made

    state = (handle := runtime.start(at_every_distance)).wait(60)
    assert state.status == "completed"
    assert 0 < handle.result(60) == len(calls) == len(state.effects)
