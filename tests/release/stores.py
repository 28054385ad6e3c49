"""Stores as a version wrote them. Run this file with a name to keep today's in `stores/NAME/`."""

import gzip
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.cli import Cli
from support.database import Database
from support.postgres import Postgres, programs
from support.processes import Processes

from interlock import Runtime

STORES = Path(__file__).with_name("stores")
APP = Path(__file__).with_name("stored_app.py")
KEY = "a key that protects nothing but these tests"
SCHEMA = "released"


def variables(folder, db):
    (key := folder / "store.key").write_text(KEY)
    return {"INTERLOCK_DB": str(db), "INTERLOCK_DB_SCHEMA": SCHEMA, "INTERLOCK_KEY_FILE": str(key)}


def unpack(name, folder, postgres=None):
    """Puts the application and the store's data in place with no help from Interlock. Returns the variables."""
    shutil.copy(APP, folder / "app.py")
    if postgres is None:
        (db := folder / "released.db").write_bytes(gzip.decompress((STORES / name / "sqlite.db.gz").read_bytes()))
        return variables(folder, db)
    postgres.execute(f"create database {(database := f'released_{secrets.token_hex(4)}')}")
    url = postgres.url_of("owner", postgres.password, database)
    dump = gzip.decompress((STORES / name / "postgres.sql.gz").read_bytes())
    subprocess.run([programs() / "psql", "-q", "-v", "ON_ERROR_STOP=1", url], input=dump, check=True)
    return variables(folder, url)


def _fill(folder, db):
    os.chdir(folder)
    os.environ.update(variables(folder, db))
    shutil.copy(APP, "app.py")
    with Processes(folder) as processes:
        cli = Cli(processes)

        def run(program, key, *options, code=3, **more):
            return cli.run("run", f"app.py:{program}", key, "--key", key, *options, code=code, **more)

        run("two_payments", "finished", code=0)
        run("two_payments", "unknown", code=9, DIE_AFTER="unknown-1")
        for program in ("approval", "question", "family", "support"):
            run(program, program, "--detach", code=0)
        run("two_payments", "paused", "--detach", code=0)
        with Runtime(worker=False) as runtime:
            paused = runtime.handle(next(each.id for each in runtime.executions() if each.key == "paused"))
            paused.pause()
            paused.step()
        worker = cli.start("worker", "app.py", "--until-idle")
        assert worker.wait(120) == 0, worker.log.read_text()


def _keep(name):
    (kept := STORES / name).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other, Postgres() as postgres:
        _fill(Path(one), Path(one, "filled.db"))
        with Database() as database:
            database.execute("vacuum into ?", (str(whole := Path(one, "whole.db")),))
        (kept / "sqlite.db.gz").write_bytes(gzip.compress(whole.read_bytes(), mtime=0))
        _fill(Path(other), postgres.url)
        dump = subprocess.check_output([programs() / "pg_dump", "--no-owner", "--schema", SCHEMA, postgres.url])
        # Older versions of psql do not know these lines.
        lines = [line for line in dump.splitlines(True) if not line.startswith((b"\\restrict", b"\\unrestrict"))]
        (kept / "postgres.sql.gz").write_bytes(gzip.compress(b"".join(lines), mtime=0))


if __name__ == "__main__":
    _keep(sys.argv[1])
