"""The tables match the records, every query compiles, and impossible rows cannot be written."""

import re

import apsw
import psycopg
import pytest
from support.database import Database

from interlock import Runtime, ask, step, workflow
from interlock.core.records import Record
from interlock.journal import statements
from interlock.journal.postgres.dialect import translate
from interlock.journal.postgres.server import Server


@pytest.fixture
def database(runtime):
    """A store with one completed execution that has an effect and an answered wait."""
    pay = step(lambda: "paid", name="pay")
    handle = runtime.start(workflow(lambda: [pay(), ask("Well?")], name="job"))
    runtime.answer(handle.wait(60).waits[0].id, "yes")
    handle.result(60)
    runtime.close()
    with Database() as database:
        yield database


def test_each_records_fields_are_its_tables_columns_in_order(database):
    columns = database.columns()
    del columns["store"]
    assert columns == {record.table: record.__struct_fields__ for record in Record.__subclasses__()}
    assert all(record.__struct_fields__[: len(record.key)] == record.key for record in Record.__subclasses__())


def whole_queries():
    return {name: sql for name in statements._queries() if re.match("select|with", sql := statements.named(name))}


@pytest.mark.store("postgres")
def test_every_query_compiles_for_postgres(database):
    for name, sql in whole_queries().items():
        database.execute(f"prepare {name} as {translate(sql).sql.decode()}")
    assert len(database.execute("select name from pg_prepared_statements")) == len(whole_queries())


@pytest.mark.store("postgres")
def test_with_statistics_postgres_still_looks_for_a_few_executions_by_their_own_index():
    """Each pair is a query, and an index that would take it through the backlog or the whole store."""
    detours = [
        ("executions_due", "wake"),
        ("lanes_due", "wake"),
        ("executions_outlook", "lane"),
        ("handovers_outstanding", "lane|wake"),
        ("executions_of_run_page", "age"),
        ("leads_to_in_progress", "age"),
    ]
    job, taken = workflow(lambda: None, name="job"), []
    with Runtime(worker=False) as runtime, Server(runtime.settings).connect() as connection:
        for _ in range(1000):
            runtime.start(job)
        connection.execute("analyze executions")
        for name, indexes in detours:
            sql, parameters = translate(statements.named(name))
            connection.execute(f"prepare {name} as {sql.decode()}")
            plan = connection.execute(f"explain execute {name}({', '.join('null' for _ in parameters)})").fetchall()
            taken += [name] * bool(re.search(f"executions_by_({indexes})", str(plan)))
    assert taken == []


@pytest.mark.store("sqlite")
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
        "update executions set cause = 'whim'",
        "update executions set depth = 1",
        "update executions set resume_seq = 1",
        "update effects set state = 'lost'",
        "update executions set detail_seq = null",
        "update executions set checkpoint = head_seq + 1",
        "update executions set pending = 'cancel'",
        "update effects set state = 'not_started'",
        "update effects set state = 'dispatched'",
        "update effects set state = 'unknown'",
        "update effects set state = 'failed', doubtful = true",
        "update effects set report_seq = null",
        "update waits set state = 'rejected'",
        "update commands set state = 'rejected'",
        "insert into events select * from events",
    ],
)
def test_an_impossible_row_is_unwritable(database, statement):
    with pytest.raises((apsw.ConstraintError, psycopg.IntegrityError)):
        database.execute(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "update effects set execution_id = 'nobody'",
        "update effects set contract_id = 'none'",
        "insert into events select 'nobody', seq, at, type, attempt_id, source, subject_id, data, mac from events",
        "insert into contents select execution_id, 999, body from contents limit 1",
        "update executions set revision = 'none'",
    ],
)
def test_an_orphan_is_refused_or_found(database, statement):
    """On PostgreSQL every test ends with that search."""
    if not database.is_postgres and "contents" in statement:
        with pytest.raises(apsw.ConstraintError):
            database.execute(statement)
        return
    database.execute("begin")
    database.execute(statement)
    assert database.orphans()
    database.execute("rollback")
