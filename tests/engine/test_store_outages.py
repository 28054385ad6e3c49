"""A store that is locked, full or unsure of a commit loses nothing and sends nothing."""

import itertools

import apsw
import pytest
from support import shop as client
from support.executions import Latch, events
from support.waiting import until

from interlock import Runtime, StoreError, step, workflow
from interlock.core.errors import StoreUnavailable
from interlock.journal.sqlite.store import SqliteStore

pytestmark = pytest.mark.store("sqlite")


class Watched(SqliteStore):
    """Counts the faults that it reports."""

    faults = 0

    def _explain(self, error):
        self.faults += 1
        return super()._explain(error)


@pytest.fixture
def store(tmp_path):
    return Watched(tmp_path / "store.db", timeout_seconds=0.02)


@pytest.fixture
def three(shop):
    @step
    def pay(name: str) -> str:
        return client.pay(shop.url, name) + " " * 20_000

    return workflow(lambda: len([pay(name) for name in "abc"]), name="three")


def locked(store):
    holder = apsw.Connection(str(store.path))
    holder.set_busy_timeout(60_000)
    holder.execute("begin immediate")
    return holder.close


def full(store):
    def limit(pages):
        with store._locks[store._writer]:
            store._writer.execute(f"pragma max_page_count = {pages}").fetchall()

    limit(1)
    return lambda: limit(1_000_000)


@pytest.mark.parametrize("outage", [locked, full])
def test_an_outcome_waits_in_memory_and_nothing_is_sent_meanwhile(store, shop, three, outage):
    shop.after_write = latch = Latch()
    with Runtime(store=store) as runtime:
        handle = runtime.start(three)
        latch.reached()
        end = outage(store)
        latch.open()
        until(lambda: store.faults >= 3)
        assert shop.names == ["a"]
        end()
        assert handle.result(60) == 3
        assert events(handle, "effect_unknown") == []
    assert shop.names == ["a", "b", "c"]


def test_a_start_on_a_locked_store_says_so_and_saves_nothing(store, three):
    with Runtime(store=store, worker=False) as runtime:
        end = locked(store)
        with pytest.raises(StoreError, match="held by another process"):
            runtime.start(three)
        end()
        assert runtime.executions() == []


def test_a_write_whose_dispatch_could_not_be_flushed_is_not_sent_until_it_can_be(store, shop, three):
    latch = Latch()
    hold = step(lambda: latch(), name="hold", operation="query")
    with Runtime(store=store) as runtime:
        handle = runtime.start(workflow(lambda: hold() or three(), name="held"))
        latch.reached()
        log, store._log = store._log, 2**20  # No such descriptor.
        latch.open()
        until(lambda: store.faults >= 6)
        assert shop.names == []
        store._log = log
        assert handle.result(60) == 3
    assert shop.names == ["a", "b", "c"]


@pytest.mark.store("sqlite", "postgres")
@pytest.mark.parametrize("nth", range(2, 10))
def test_after_a_commit_that_was_not_confirmed_the_work_goes_on_and_nothing_repeats(shop, three, nth):
    with Runtime(worker=False) as runtime:
        handle = runtime.start(three)
        commits, commit = itertools.count(1), runtime._parts.journal._commit

        def unconfirmed(connection, writes):
            commit(connection, writes)
            if next(commits) == nth:
                raise StoreUnavailable("The commit was not confirmed.")

        runtime._parts.journal._commit = unconfirmed
        runtime.work()
        assert handle.wait(60).result == 3
    assert shop.names == ["a", "b", "c"]
