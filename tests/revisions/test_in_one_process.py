"""While the code is the same, the live objects run."""

import gc
import weakref

import pytest
from support.executions import PATIENCE, only_wait
from support.waiting import until

from interlock import Agent, ask, capability, step, workflow
from interlock.core.revisions import difference
from interlock.engine.pins import Pins
from interlock.engine.revisions.survey import capture

pytestmark = pytest.mark.store("sqlite")


def make(tag):
    seen, count = [], 0

    @step
    def note() -> int:
        nonlocal count
        seen.append(tag)
        count += 1
        return count

    @workflow
    def main() -> int:
        note()
        ask("Go on?")
        return note()

    return main, note, seen


def test_closures_of_one_function_share_a_revision_and_keep_their_own_state(runtime):
    (first, _, first_seen), (second, _, second_seen) = make("a"), make("b")
    handles = [runtime.start(first), runtime.start(second)]
    for handle in handles:
        runtime.answer(only_wait(handle, "question").id, "yes")
    assert [handle.result(PATIENCE) for handle in handles] == [2, 2]
    assert (first_seen, second_seen) == (["a", "a"], ["b", "b"])
    assert handles[0].snapshot().revision == handles[1].snapshot().revision


def test_a_closure_is_let_go_when_its_execution_is_cancelled_while_it_waits(runtime):
    main = make("a")[0]
    handle, reference = runtime.handle(runtime.start(main).id), weakref.ref(main)
    only_wait(handle, "question")
    handle.cancel()
    main = make("b")[0]
    until(lambda: gc.collect() >= 0 and reference() is None)


def test_a_revision_is_worked_out_once_until_something_is_bound_anew():
    main, note, seen = make("a")
    first = capture(main)
    seen.append("state")
    assert capture(main) is first
    note.reconciler(lambda: None)
    assert capture(main).id != first.id


class Explosive:
    def __getattribute__(self, name):
        raise RuntimeError(f"{name} was touched")


def test_a_lazy_object_is_not_touched(runtime):
    lazy = Explosive()

    @workflow
    def main() -> bool:
        return lazy is not None

    assert runtime.start(main).result(PATIENCE) is True


def test_a_function_whose_assertions_pytest_rewrote_is_retained():
    @workflow
    def main(number: int) -> None:
        assert number > 0

    assert capture(main).revision.not_retained == []


@pytest.mark.parametrize(
    "change",
    [{"model": "other"}, {"instructions": "Be brief."}, {"capabilities": []}, {"max_iterations": 5}, {"timeout": 9}],
    ids=lambda change: next(iter(change)),
)
def test_an_agents_revision_covers_its_model_instructions_tools_and_limits(change):
    look = capability(lambda: None, name="look")
    same = {"model": "test", "instructions": "Help.", "capabilities": [look]}
    first, again, changed = (capture(Agent("helper", **same | each)).id for each in ({}, {}, change))
    assert first == again != changed


def test_a_revision_covers_the_contracts():
    def revision(**terms):
        pay = capability(lambda: None, name="pay", **terms)
        return capture(workflow(lambda: pay(), name="main")).id

    assert revision() == revision() != revision(idempotency="key")


@pytest.mark.parametrize(
    ("before", "after", "shown"), [(str, int, "+output: builtins:int"), (int, float, "-output: builtins:int")]
)
def test_the_difference_shows_another_output_type(before, after, shown):
    old, new = (capture(Agent("helper", model="test", output=each)).revision for each in (before, after))
    assert shown in difference(old, new).splitlines()


def test_nothing_is_remembered_of_a_pin_that_is_gone(runtime):
    pins = Pins()
    pins["not yet committed"] = make("a")[0]
    pins.prune_if_due(runtime._parts.journal, 1)
    pins.clear()
    pins["another"] = make("b")[0]
    pins.prune_if_due(runtime._parts.journal, 3)
    assert list(pins._missed_at) == ["another"]
