"""The log of governance changes is gapless and chained, also under writers that run side by side."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.database import Database

from interlock import Runtime
from interlock.core.records import Caller
from interlock.governance import log

pytestmark = pytest.mark.store("sqlite", "postgres")


def note(runtime, subject, tenant="default"):
    caller = Caller("admin", "library", tenant)
    runtime._parts.journal.write(lambda tx: log.record(tx, caller, "noted", subject, names=["a"], at=1.5), "library")


def entries(runtime, tenant="default", **paging):
    return runtime._parts.journal.read(lambda reader: log.page(reader, tenant, **paging))


def test_writers_side_by_side_leave_one_whole_chain_for_each_tenant():
    with Runtime(worker=False) as runtime, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: note(runtime, str(number), "other" if number % 4 else "default"), range(40)))
        for tenant, count in (("default", 10), ("other", 30)):
            assert [entry.seq for entry in entries(runtime, tenant)] == list(range(1, count + 1))
        found = runtime.evidence.verify()
        assert (found.ok, found.governance_entries) == (True, 40)
        assert [entry.seq for entry in entries(runtime, after=3, limit=2)] == [4, 5]


@pytest.mark.parametrize(
    "tampering",
    [
        "update governance_log set principal = 'intern' where seq = 2",
        "update governance_log set at = at + 1 where seq = 2",
        "delete from governance_log where seq = 2",
        "update governance_log set seq = 9 where seq = 2",
    ],
)
def test_tampering_breaks_the_chain_at_its_place(tampering):
    with Runtime(worker=False) as runtime, Database() as database:
        for subject in "abc":
            note(runtime, subject)
        database.execute(tampering)
        assert [(each.execution_id, each.seq) for each in runtime.evidence.verify().problems] == [(None, 2)]
