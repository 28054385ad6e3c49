"""Pruning removes what is old and unneeded, keeps what is needed, and never lets pruned work be done again."""

import re
import signal
import threading
from pathlib import Path

import pytest
from support.database import Database
from support.executions import PATIENCE, only_wait, refusal
from support.models import Strict
from support.waiting import until

from interlock import Agent, CommandRejected, Reported, Runtime, UsageError, capability, step, workflow
from interlock.engine.retention import tables
from interlock.journal import statements
from interlock.testing import TemporaryRuntime

pytestmark = pytest.mark.store("sqlite", "postgres")

echo = Agent("echo", model=Strict(lambda messages: "Yes."))


@step(operation="query")
def read(number: int) -> str:
    return "x" * 1000


@workflow
def reading(count: int) -> None:
    for number in range(count):
        read(number)


def rows():
    with Database() as database:
        return {table: database.execute(f"select count(*) from {table}")[0][0] for table in database.columns()}


def ids(runtime):
    return {each.id for each in runtime.executions()}


def test_every_table_has_a_rule(runtime):
    """For a new table, say in engine/retention/tables.py how it is pruned and how its content is erased."""
    assert rows().keys() == tables.RULES.keys()
    for table, rule in tables.RULES.items():
        deletes = any(statements.named(query).startswith(f"delete from {table} ") for query in rule.prune)
        assert deletes == (rule.lasts_as_long_as in ("execution", "events", "conversation")), table


def test_all_of_a_run_goes_as_previewed_and_the_evidence_still_verifies(runtime, app):
    parent = app.done(app.family, budget={"effects": 9})
    runtime.handle(parent.fork().execution_id).result(PATIENCE)
    runtime.handle(parent.fork(checkpoint=1, acknowledge=True).execution_id).result(PATIENCE)
    runtime.resolve(app.in_doubt()[1], "not_applied")
    runtime.options(conversation="chat").start(echo, "One")
    runtime.options(conversation="chat").start(echo, "Two").result(PATIENCE)
    runtime.retention.erase("chat")
    runtime.evidence.export("before.jsonl")
    before, usage = rows(), runtime.evidence.usage("program")

    preview = runtime.retention.prune(0, preview=True)
    assert (preview.executions, preview.events, preview.kept) == (8, before["events"], {})
    assert rows() == before
    assert runtime.retention.prune(3600).executions == 0
    report = runtime.retention.prune(0)
    assert (report.by_program, report.events, report.documents) == (
        preview.by_program,
        preview.events,
        preview.documents,
    )

    after = rows()
    assert {table for table, count in after.items() if count and tables.RULES[table].prune} == set()
    assert (after["tombstones"], after["leftovers"], after["documents"]) == (8, 0, after["revisions"])
    assert after["ledger"] == 2 and runtime.evidence.usage("program") == usage
    assert runtime.evidence.verify(against="before.jsonl").ok
    assert [runtime.failures.get(each.id).id for each in runtime.failures.list()]
    lookups = (lambda: runtime.handle(parent.id[:8]), lambda: runtime.evidence.explain(parent.id))
    for way in (parent.snapshot, parent.result, parent.fork, *lookups):
        with pytest.raises(UsageError, match=rf"{parent.id} \(completed\) was pruned"):
            way()
    assert app.done(app.family).snapshot().effects  # Its contracts are stored anew.


def test_old_runs_with_a_wait_an_unknown_write_or_a_live_fork_still_work(runtime, app, shop):
    app.done()
    waiting = runtime.start(app.asking, "waits")
    question = only_wait(waiting, "question")
    origin = runtime.start(app.asking, "forked")
    only_wait(origin, "question")
    fork = runtime.handle(origin.fork().execution_id)
    origin.cancel()
    asked_again = only_wait(fork, "question")
    doubtful, write = app.in_doubt(conversation="c")
    runtime.resolve(write, "abandon")

    report = runtime.retention.prune(0)
    assert (report.executions, report.kept) == (1, {"unfinished": 1, "live_fork": 2, "unknown_write": 1})
    assert ids(runtime) == {waiting.id, origin.id, fork.id, doubtful.id}
    runtime.answer(question.id, "yes")
    runtime.answer(asked_again.id, "no")
    assert (waiting.result(PATIENCE), fork.result(PATIENCE)) == ("receipt-2 yes", "receipt-3 no")
    repeat = runtime.options(conversation="c").start(app.payment, "doubt")
    assert only_wait(repeat, "approval").reason == "likely_duplicate"
    assert shop.names == ["done", "waits", "forked", "doubt"]

    runtime.resolve(write, "applied", result="receipt-4")
    assert runtime.retention.prune(0).kept == {"unfinished": 1, "holds_repeats": 1}
    assert "Likely duplicate" in only_wait(repeat, "approval").notes[0]
    runtime.approve(only_wait(repeat, "approval").id)
    repeat.result(PATIENCE)
    assert (runtime.retention.prune(0).executions, ids(runtime)) == (2, set())


@pytest.mark.store("sqlite")
def test_age_counts_from_the_last_that_happened_to_a_run_or_a_chat():
    @step
    def answered_with_an_error() -> None:
        raise Reported("No.")

    with TemporaryRuntime() as runtime:

        def finished(*start, **options):
            runtime.settle()
            handle = runtime.options(**options).start(*start)
            runtime.settle()
            return handle

        old_job, forked = finished(reading, 1, conversation="jobs"), finished(reading, 1)
        finished(workflow(lambda: answered_with_an_error(), name="refused"), conversation="jobs")
        old_chat = finished(echo, "Old", conversation="old")
        finished(echo, "One", conversation="chat")
        runtime.advance(days=31)
        finished(reading, 1, conversation="jobs")
        finished(echo, "Two", conversation="chat")
        forked.fork()
        runtime.settle()
        before = ids(runtime)

        report = runtime.retention.prune(30 * 86400)
        assert report.kept == {"later_turn": 1, "recent": 1, "holds_repeats": 1}
        assert before - ids(runtime) == {old_job.id, old_chat.id}
        assert [each.text for each in runtime.conversation("chat").messages()] == ["One", "Yes.", "Two", "Yes."]


def test_a_conversation_in_use_keeps_its_grant_and_its_taint_and_a_namesake_inherits_neither(runtime, app):
    send = capability(lambda: None, name="send")
    browse = capability(lambda: "page", name="browse", operation="query", untrusted=True)
    job, here = workflow(lambda: [browse(), send()], name="job"), runtime.options(conversation="c")
    granting = here.start(job)
    runtime.approve(only_wait(granting, "approval").id, scope="conversation")
    granting.result(PATIENCE)
    only_wait(waiting := here.start(app.asking, "a"), "question")
    assert runtime.retention.prune(0).kept == {"live_grant": 1, "unfinished": 1}
    here.start(job).result(PATIENCE)
    assert (runtime.retention.prune(0).executions, rows()["taints"]) == (1, 1)

    waiting.cancel()
    assert (runtime.retention.prune(0).executions, rows()["taints"]) == (2, 0)
    only_wait(here.start(job), "approval")


def test_a_pruned_key_or_command_id_never_works_again(runtime, app, shop):
    paid = app.done(key="pay-12")
    paid.fork(command_id="once")
    runtime.until_idle(PATIENCE)
    runtime.retention.prune(0)

    refused = refusal(app.done, key="pay-12")
    assert refused.code == "pruned" and paid.id in str(refused)
    with pytest.raises(UsageError, match="was pruned"):
        paid.fork(command_id="once")
    assert refusal(app.done(name="new").fork, command_id="once").code == "pruned"
    assert shop.names == ["done", "new"]
    with Database() as database:
        assert "pay-12" not in repr(database.execute("select * from spent_ids, tombstones"))


def test_the_key_of_a_steered_message_stays_spent(runtime):
    with Runtime(worker=False) as idle:
        runtime.close()
        chat = idle.conversation("chat")
        busy = chat.send(echo, "One")
        assert chat.send(echo, "Two", key="two", when_busy="steer").id == busy.id
        busy.cancel()
        assert idle.retention.prune(0).executions == 1
        assert refusal(chat.send, echo, "Two", key="two").code == "pruned"


def test_pruning_does_not_cover_up_tampering(runtime, app):
    changed, removed = app.done(), app.done()
    with Database() as database:
        database.execute(f"update events set source = 'other' where execution_id = '{changed.id}' and seq = 2")
        assert runtime.retention.prune(0).kept == {"broken_chain": 1}
        database.execute("update tombstones set head_seq = 1")
    assert {problem.execution_id for problem in runtime.evidence.verify().problems} == {changed.id, removed.id}


PRUNE_UNTIL_KILLED = """
import itertools, os, signal, sys
from interlock import Runtime
from interlock.engine.retention import pruning

pruning._EXECUTIONS_PER_TRANSACTION, pruning._EVENTS_PER_TRANSACTION = 2, 25
runtime, commits = Runtime(worker=False), itertools.count(1)
write = runtime._parts.journal.write

def write_and_die(work, *args, **options):
    def doomed(tx):
        result = work(tx)
        if any(tx.rows("leftovers_first", limit=1)) and next(commits) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return result
    return write(doomed, *args, **options)

runtime._parts.journal.write = write_and_die
runtime.retention.prune(0)
"""


@pytest.mark.parametrize("next_command", ["prune", "erase"])
def test_a_prune_that_is_killed_halfway_leaves_a_consistent_store(runtime, processes, next_command):
    handles = [runtime.options(key=f"key-{number}", conversation="c").start(reading, 20) for number in range(5)]
    runtime.until_idle(PATIENCE)
    assert processes.run("-c", PRUNE_UNTIL_KILLED).returncode == -signal.SIGKILL
    assert (rows()["executions"], rows()["tombstones"]) == (3, 2) and rows()["leftovers"]

    assert runtime.evidence.verify().ok
    for number, handle in enumerate(handles):
        if handle.id in ids(runtime):
            assert [effect.result for effect in handle.snapshot().effects] == ["x" * 1000] * 20
        else:
            assert refusal(runtime.options(key=f"key-{number}").start, reading, 20).code == "pruned"
    if next_command == "erase":
        runtime.retention.erase("c")
        with Database() as database:
            assert database.execute("select max(length(body)) from contents") == [(0,)]
    assert runtime.retention.prune(0).executions == 3
    assert [rows()[table] for table in ("events", "contents", "effects", "leftovers")] == [0] * 4


def test_work_goes_on_beside_it(runtime, app, shop):
    stop, pruned = threading.Event(), []

    def prune():
        with Runtime(worker=False) as other:
            while not stop.is_set():
                pruned.append(other.retention.prune(0).executions)

    pruners = [threading.Thread(target=prune) for _ in range(2)]
    for pruner in pruners:
        pruner.start()
    try:
        for number in [*range(15), *range(15)]:
            try:
                runtime.options(key=str(number), conversation=f"c{number % 2}").start(app.family, str(number))
            except CommandRejected as refused:
                assert refused.code == "pruned"
        until(lambda: sum(pruned) == 30)
    finally:
        stop.set()
        for pruner in pruners:
            pruner.join()
    assert sorted(shop.names, key=int) == [str(number) for number in range(15)]
    assert runtime.evidence.verify().ok


@pytest.mark.store("sqlite")
def test_the_space_goes_back_to_the_system(runtime):
    runtime.start(reading, 1500).result(PATIENCE)
    assert runtime.retention.prune(0, compact=False).freed_bytes == 0
    assert runtime.retention.prune(0).freed_bytes > 1_500_000
    assert sum(file.stat().st_size for file in Path(".interlock").iterdir()) < 400_000


def test_old_leases_go_unless_a_doubt_names_them(runtime, app):
    app.in_doubt()
    runtime.close()
    with Runtime():
        pass
    with Runtime() as working, Database() as database:
        assert working.retention.prune(0).leases == 0
        database.execute("update leases set ended_at = ended_at - 90000")
        assert working.retention.prune(0).leases == 1
        assert set(database.execute("select id from leases")) == {
            (runtime._parts.worker.id,),
            (working._parts.worker.id,),
        }


@pytest.mark.store("sqlite")
def test_no_deletion_scans_a_table_that_grows(runtime):
    """The program of a statement shows the scans that its foreign keys cause, which its plan does not."""
    with Database() as database:
        growing = "select rootpage, tbl_name from sqlite_schema where tbl_name not in ('revisions', 'store')"
        owners = dict(database.execute(growing))
        for name in statements._queries():
            if name.startswith(("prune_", "sweep_", "erase_")):
                sql = statements.named(name)
                program = database.execute(f"explain {sql}", dict.fromkeys(re.findall(r":(\w+)", sql), 1))
                cursors = {}
                for _, opcode, cursor, page, *_ in program:
                    if opcode.startswith("Open"):
                        cursors[cursor] = opcode in ("OpenRead", "OpenWrite") and owners.get(page)
                    assert not (opcode == "Rewind" and cursors.get(cursor)), (name, cursors[cursor])


@pytest.mark.store("sqlite")
@pytest.mark.parametrize("age", [-1, float("nan"), "30d", None])
def test_a_bad_age_is_refused(runtime, age):
    with pytest.raises(UsageError, match="The age cannot be"):
        runtime.retention.prune(age)
