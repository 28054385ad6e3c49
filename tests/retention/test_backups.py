"""A restored store has forgotten dispatches, so nothing in it goes on without a person."""

import signal
import stat
import threading
import zipfile
from functools import partial
from pathlib import Path

import pytest
from support.database import Database
from support.executions import PATIENCE, Latch, events, only_wait, refusal
from support.models import Strict
from support.waiting import until

from interlock import Agent, Runtime, StoreError, UsageError, capability, sleep, spawn, step, workflow
from interlock.core.identity import PERMISSIONS
from interlock.journal import statements
from interlock.runtime.retention import restore
from interlock.settings import load_settings

pytestmark = pytest.mark.store("sqlite", "postgres")


def test_a_write_made_after_the_backup_is_not_sent_again_without_a_person(runtime, app, shop):
    latch = Latch()

    @step(operation="query")
    def hold() -> None:
        latch()

    @capability(risk="high")
    def confirm() -> None: ...

    @workflow
    def job(name: str) -> str:
        match name:
            case "running" | "child":
                hold()
            case "asleep":
                sleep(1)
            case "approved":
                confirm()
            case "parent":
                spawn(job, "child").result()
        return app.pay(name)

    handles = {name: runtime.start(job, name) for name in ("running", "approved", "parent")}
    latch.reached(2)
    approval = only_wait(handles["approved"], "approval")
    shop.before_write = in_flight = Latch()
    handles["sent"] = runtime.start(job, "sent")
    in_flight.reached()
    handles["asleep"] = runtime.start(job, "asleep")
    until(lambda: events(handles["asleep"], "wait_opened"))
    runtime.retention.backup("backup.zip")

    latch.open()
    in_flight.open()
    runtime.approve(approval.id)
    for handle in handles.values():
        handle.result(PATIENCE)
    runtime.close()
    paid = list(shop.names)
    assert len(paid) == 6

    assert len(restore("backup.zip", replace=True).paused) == 6
    with Runtime() as restored:
        restored.approve(approval.id)
        restored.until_idle(PATIENCE)
        assert {(each.status, each.reason, each.needs_person) for each in restored.executions()} == {
            ("paused", "restored", True)
        }
        assert "has forgotten what this execution did after" in restored.executions()[0].explanation
        sent = restored.handle(handles["sent"].id)
        sent.resume()
        only_wait(sent, "reconciliation")
        restored.handle(restored.handle(handles["parent"].id).snapshot().children[0]).cancel()
        restored.until_idle(PATIENCE)
        assert shop.names == paid
        assert restored.evidence.verify().ok

        (continued := restored.handle(handles["running"].id)).resume()
        continued.result(PATIENCE)
        assert shop.names == [*paid, "running"]


def test_a_backup_taken_amid_commits_is_of_one_moment(runtime):
    stop = threading.Event()
    is_over = step(lambda: stop.is_set(), name="is_over", operation="query")

    @workflow
    def busy() -> None:
        while not is_over():
            pass

    handle = runtime.start(busy)
    until(lambda: events(handle, "effect_succeeded"))
    runtime.retention.backup("backup.zip", with_key=True)
    stop.set()
    handle.result(PATIENCE)

    assert restore("backup.zip", "copy.db").paused == [handle.id]
    with Runtime("copy.db") as restored:
        assert restored.evidence.verify().ok
        (copy := restored.handle(handle.id)).resume()
        copy.result(PATIENCE)


def test_a_store_restored_by_other_means_gets_the_same_pause(runtime, app, shop):
    latch = Latch()
    slow = Agent("slow", model=Strict(lambda messages: "Yes."))
    interrupted = runtime.start(
        workflow(lambda: [step(latch.__call__, name="hold", operation="query")(), app.pay("x")], name="job")
    )
    latch.reached()
    runtime.close(0)
    latch.open()

    with Runtime(worker=False) as idle:
        assert "pause" in idle.handle(interrupted.id).snapshot().commands  # It would resume by itself.
        queued = idle.start(app.payment, "queued")
        first, behind = (idle.conversation("chat").send(slow, text) for text in ("One", "Two"))
        # As a copy holds it that was taken while a worker was cancelling it.
        with Database() as database:
            database.execute(
                f"update executions set status = 'cancelling', pending = 'cancel', attempt_id = 'a', "
                f"worker_id = '{runtime._parts.worker.id}', generation = 1, wake_at = null where id = '{first.id}'"
            )
        assert set(idle.retention.pause_restored().paused) == {interrupted.id, queued.id, behind.id}
        idle.until_idle(PATIENCE)
        assert sorted(each.status for each in idle.executions()) == ["cancelled", "paused", "paused", "paused"]
    assert shop.names == []


@pytest.mark.store("postgres")
def test_a_backup_carries_every_row_from_one_kind_of_store_to_the_other(runtime, app):
    agent = Agent("echo", model=Strict(lambda messages: "Ja,\t\\N 日本語\n"))
    for text in ("One", "Two", "Three"):
        runtime.conversation("chat").send(agent, text).result(PATIENCE)
    runtime.handle(app.done(app.family, key="k", budget={"cost": 0.1}).fork().execution_id).result(PATIENCE)
    app.in_doubt()
    runtime.principals.create("approver", allow=["approve"], all_conversations=True)
    runtime.principals.create_token("approver")
    runtime.close()

    def dump(**settings):
        with Database(load_settings(**settings)) as database:
            names = {table: ", ".join(columns) for table, columns in database.columns().items()}
            del names["store"], names["governance_log"]
            return {table: set(database.execute(f"select {names[table]} from {table}")) for table in names}

    with Runtime(worker=False) as source:
        source.retention.backup("from-postgres.zip", with_key=True)
    restore("from-postgres.zip", "moved.db")
    with Runtime("moved.db", worker=False) as moved:
        moved.retention.backup("from-sqlite.zip")
    schema = f"{load_settings().db_schema}_back"
    restore("from-sqlite.zip", db_schema=schema)

    assert dump() == dump(db="moved.db") == dump(db_schema=schema)
    with Runtime(db_schema=schema) as back:
        assert back.evidence.verify().ok
        back.conversation("chat").send(agent, "Four").result(PATIENCE)
        assert [each.text for each in back.conversation("chat").messages()][::2] == ["One", "Two", "Three", "Four"]


def test_it_takes_no_stores_place_unasked_or_while_that_is_in_use(runtime, app):
    runtime.retention.backup("backup.zip")
    later = app.done()
    assert refusal(restore, "backup.zip").code == "store_exists"
    assert refusal(restore, "backup.zip", replace=True).code == "store_in_use"
    assert app.done(name="still").result() == "still: receipt-2"
    runtime.close()

    kept = restore("backup.zip", replace=True).replaced
    where = {"db_schema": kept.removeprefix("the schema ")} if kept.startswith("the schema ") else {"db": kept}
    with Runtime(worker=False) as restored, Runtime(worker=False, **where) as old:
        assert (restored.executions(), old.handle(later.id).result()) == ([], "done: receipt-1")


RESTORE_UNTIL_KILLED = """
import os, signal
from interlock.journal.postgres import upkeep as postgres
from interlock.journal.sqlite.upkeep import SqliteUpkeep
from interlock.runtime.retention import restore

# Once the old store has been set aside, and before the new one is in.
postgres._tables = SqliteUpkeep._put_key = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
restore("backup.zip", replace=True)
"""


def test_a_restore_that_is_killed_halfway_leaves_the_old_store_and_can_be_run_again(runtime, app, processes, tmp_path):
    only_wait(waiting := runtime.start(app.asking, "a"), "question")
    runtime.retention.backup("backup.zip")
    later = app.done()
    runtime.close()
    assert processes.run("-c", RESTORE_UNTIL_KILLED, TMPDIR=str(tmp_path)).returncode == -signal.SIGKILL
    with Runtime(worker=False) as old:
        assert old.handle(later.id).result() == "done: receipt-2"
        assert old.evidence.verify().ok
    assert restore("backup.zip", replace=True).paused == [waiting.id]


@pytest.mark.store("sqlite")
def test_a_reader_also_counts_as_use_and_a_damaged_store_is_set_aside(runtime, app):
    done = app.done()
    runtime.retention.backup("backup.zip")
    runtime.close()
    with Runtime(worker=False):
        assert refusal(restore, "backup.zip", replace=True).code == "store_in_use"
    Path(".interlock/interlock.db").write_bytes(b"garbage" * 1000)
    assert Path(restore("backup.zip", replace=True).replaced).read_bytes() == b"garbage" * 1000
    with Runtime(worker=False) as restored:
        assert restored.handle(done.id).result() == "done: receipt-1"


def test_the_key_is_left_out_unless_asked_for_and_no_other_is_overwritten(runtime, store_kind):
    saved = runtime.retention.backup("backup.zip")
    runtime.close()
    assert zipfile.ZipFile("backup.zip").namelist() == ["manifest.json", "store.db"]
    assert stat.S_IMODE(Path("backup.zip").stat().st_mode) == 0o600
    key = Path(saved.key_file).rename("safe.key")

    assert refusal(restore, "backup.zip", replace=True).code == "wrong_key"
    Path("shared.key").write_text("another store's key" * 3)
    assert refusal(restore, "backup.zip", replace=True, key="shared.key").code == "wrong_key"
    assert refusal(restore, "backup.zip", replace=True, key=key, key_file="shared.key").code == "other_key"
    restore("backup.zip", replace=True, key=key)
    assert Path(saved.key_file).read_bytes() == key.read_bytes()
    Runtime(worker=False).close()


@pytest.mark.store("sqlite")
def test_a_store_that_was_begun_anew_is_set_aside_with_its_own_key(runtime):
    runtime.retention.backup("backup.zip", with_key=True)
    Runtime("new.db", worker=False).close()
    kept = restore("backup.zip", "new.db", replace=True).replaced
    with Runtime("new.db", worker=False) as restored, Runtime(kept, worker=False) as old:
        assert restored._parts.journal.store.key == runtime._parts.journal.store.key != old._parts.journal.store.key


@pytest.mark.store("sqlite")
def test_a_file_that_is_not_a_whole_backup_changes_nothing(runtime, app):
    app.done()
    runtime.retention.backup("backup.zip", with_key=True)
    whole = Path("backup.zip").read_bytes()
    with pytest.raises(UsageError, match="never overwrites"):
        runtime.retention.backup("backup.zip")
    with pytest.raises(StoreError, match="is a folder that you may write"):
        runtime.retention.backup("nowhere/backup.zip")
    middle = len(whole) // 2
    for content in (b"", b"text", whole[:-30], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        Path("bad.zip").write_bytes(content)
        with pytest.raises(UsageError, match="is damaged"):
            restore("bad.zip", "new/store.db")
    with pytest.raises(UsageError, match="cannot be read"):
        restore("missing.zip", "new/store.db")
    assert sorted(path.name for path in Path().iterdir()) == [".interlock", "backup.zip", "bad.zip"]


@pytest.mark.store("sqlite")
def test_a_later_version_restores_it_and_an_earlier_one_refuses(runtime, app, monkeypatch):
    done = app.done()
    runtime.retention.backup("old.zip", with_key=True)
    Path("9999_later.sql").write_text(
        "alter table executions add column later text; alter table executions drop later;"
    )
    known = statements.migrations()
    with monkeypatch.context() as later:
        later.setattr(statements, "migrations", lambda: [*known, Path("9999_later.sql")])
        restore("old.zip", "later.db")
        with Runtime("later.db", worker=False) as upgraded:
            assert upgraded.handle(done.id).result() == "done: receipt-1"
            upgraded.retention.backup("new.zip", with_key=True)
    with pytest.raises(StoreError, match="newer version"):
        restore("new.zip", "earlier.db")


@pytest.mark.store("sqlite")
def test_each_takes_its_permissions(runtime, app):
    app.done(conversation="theirs")

    def caller(name, *permissions, everything=True):
        runtime.principals.create(name, allow=permissions, all_conversations=everything)
        return runtime.acting_as(runtime.principals.create_token(name).token).retention

    reader, keeper = caller("reader", "read", "control", "content"), caller("keeper", "governance")
    narrow = caller("narrow", "governance", "content", everything=False)
    for retention in (reader, narrow):
        for way in (partial(retention.prune, 0), partial(retention.backup, "b.zip"), retention.pause_restored):
            assert refusal(way).code == "forbidden"
    assert refusal(reader.erase, "theirs").code == "forbidden"
    admin = caller("admin", *PERMISSIONS)  # Of one tenant. A backup holds them all, and may hold the store's key.
    assert refusal(admin.backup, "b.zip").code == refusal(admin.pause_restored).code == "forbidden"
    assert admin.prune(0, preview=True).executions == 1
    with pytest.raises(UsageError, match=r"no .*conversation"):
        narrow.erase("theirs")
    assert keeper.erase("theirs").conversations[0].values
