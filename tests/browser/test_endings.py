"""Tabs do not outlive their execution, wherever it ends."""

import pytest
from support.browsing import People
from support.executions import PATIENCE
from support.waiting import until

from interlock import Runtime, ask, workflow
from interlock.tools import browser


@workflow
def look_and_ask(url: str) -> None:
    browser.open(url)
    ask("Go on?")


@pytest.mark.parametrize("ending", ["cancelled", "completed"])
def test_tabs_close_when_a_wait_is_cancelled_or_ends_on_a_worker_that_never_browsed(own_store, site, ending):
    with Runtime() as first:
        ended, waiting = (first.options(conversation="shared").start(look_and_ask, site.page(each)) for each in "ab")
        [question], _ = ended.wait(PATIENCE).waits, waiting.wait(PATIENCE)
    with Runtime() as second:
        people = People(second, "shared")
        assert len(people.state().tabs) == 2
        second.handle(ended.id).cancel() if ending == "cancelled" else second.answer(question.id, "yes")
        until(lambda: [tab.execution_id for tab in people.state().tabs] == [waiting.id], pause=0.05)
        assert second.handle(ended.id).snapshot().status == ending
