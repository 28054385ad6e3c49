"""Opening a store: what is created, and what is refused untouched."""

import stat
from pathlib import Path

import apsw
import pytest

from interlock import Runtime, StoreError, workflow

pytestmark = pytest.mark.store("sqlite")

DB = Path(".interlock/interlock.db")


def create():
    with Runtime() as runtime:
        return runtime.start(workflow(lambda: 1, name="one")).wait(60).id


def test_every_file_of_a_store_is_private(runtime):
    paths = [DB.parent, *DB.parent.rglob("*")]
    assert {"interlock.db", "interlock.db-wal", "interlock.db.key"} <= {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def foreign():
    DB.parent.mkdir()
    apsw.Connection(str(DB)).execute("create table orders (id)")


def newer():
    create()
    apsw.Connection(str(DB)).execute("pragma user_version = 999")


def not_a_database():
    DB.parent.mkdir()
    DB.write_text("order,cents\n" * 500)


def truncated():
    create()
    DB.write_bytes(DB.read_bytes()[:6000])


def without_key():
    create()
    DB.with_suffix(".db.key").unlink()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (foreign, "another program"),
        (newer, "Upgrade Interlock"),
        (not_a_database, "damaged or is not a database"),
        (truncated, "damaged"),
        (without_key, "Put back the key file"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused_and_left_as_it_was(spoil, message):
    spoil()
    before = DB.read_bytes()
    with pytest.raises(StoreError, match=message):
        Runtime()
    assert DB.read_bytes() == before


def test_a_folder_is_not_a_store(tmp_path):
    with pytest.raises(StoreError, match="names a file"):
        Runtime(tmp_path)


def test_a_store_may_be_moved_with_its_key_to_an_awkward_path(tmp_path):
    execution_id = create()
    folder = DB.parent.rename(tmp_path / "my störe? 100% #1")
    with Runtime(folder / DB.name) as runtime:
        assert runtime.handle(execution_id[:8].upper()).result(60) == 1


def test_a_closed_runtime_says_so():
    with Runtime() as runtime:
        pass
    with pytest.raises(StoreError, match="`with` block"):
        runtime.executions()
