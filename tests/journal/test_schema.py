"""The tables match the records, every query compiles, and impossible rows cannot be written."""

import re

import apsw
import pytest

from interlock import ask, step, workflow
from interlock.core.records import Record
from interlock.journal import statements


@pytest.fixture
def database(runtime):
    """A store with one completed execution that has an effect and an answered wait."""
    pay = step(lambda: "paid", name="pay")
    handle = runtime.start(workflow(lambda: [pay(), ask("Well?")], name="job"))
    runtime.answer(handle.wait(60).waits[0].id, "yes")
    handle.result(60)
    runtime.close()
    connection = apsw.Connection(runtime.settings.db)
    connection.execute("pragma foreign_keys = on")
    yield connection
    connection.close()


def test_each_records_fields_are_its_tables_columns_in_order(database):
    records = {record.table: record for record in Record.__subclasses__()}
    tables = {name for (name,) in database.execute("select name from sqlite_schema where type = 'table'")}
    assert tables - {"store"} == records.keys()
    for table, record in records.items():
        columns = database.execute("select name from pragma_table_info(?) order by cid", (table,))
        assert tuple(name for (name,) in columns) == record.__struct_fields__


def whole_queries():
    return {name: sql for name in statements._queries() if re.match("select|with", sql := statements.named(name))}


def test_no_query_on_a_workers_path_scans_a_table_that_grows(database):
    for name, sql in whole_queries().items():
        parameters = dict.fromkeys(re.findall(r":(\w+)", sql), 1)
        plan = [row[3] for row in database.execute(f"explain query plan {sql}", parameters)]
        scans = [
            line for line in plan if re.fullmatch(r"SCAN (executions|events|effects|waits|contents|commands)", line)
        ]
        assert scans == [], name


@pytest.mark.parametrize(
    "statement",
    [
        "update executions set status = 'queued'",
        "update executions set attempt_id = 'a'",
        "update executions set detail_seq = null",
        "update executions set checkpoint = head_seq + 1",
        "update executions set pending = 'cancel'",
        "update effects set state = 'not_started'",
        "update effects set state = 'dispatched'",
        "update effects set state = 'unknown'",
        "update effects set state = 'failed', doubtful = 1",
        "update effects set report_seq = null",
        "update waits set state = 'rejected'",
        "update commands set state = 'rejected'",
        "insert into events select * from events",
        "insert into contents select execution_id, 999, body from contents limit 1",
    ],
)
def test_an_impossible_row_is_unwritable(database, statement):
    with pytest.raises(apsw.ConstraintError):
        database.execute(statement)
