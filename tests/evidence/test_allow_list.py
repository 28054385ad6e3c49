import pytest
from support.executions import only_wait

from interlock import ask, workflow


def test_an_event_with_a_field_that_is_not_listed_is_not_written(runtime):
    only_wait(handle := runtime.start(workflow(lambda: ask("Go on?"), name="job")), "question")
    before = handle.events()
    with pytest.raises(AssertionError, match=r"may not hold.*prompt"):
        runtime._parts.journal.write(
            lambda tx: tx.change(handle.id).emit("conversation_tainted", prompt="private"), "test"
        )
    assert handle.events() == before
