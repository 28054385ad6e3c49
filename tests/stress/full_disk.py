"""Stories on a disk that really fills: `python -m stress.full_disk STORY`, with a small file system at ./disk."""

import errno
import itertools
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

from support import payments
from support.cli import Cli
from support.postgres import Postgres
from support.processes import Processes
from support.shop import Shop
from support.waiting import until

from interlock import InterlockError, Runtime, StoreError
from interlock.evidence.audit import verify_export
from interlock.journal.sqlite.store import SqliteStore

DISK = Path("disk").absolute()
BALLAST, STORE = DISK / "ballast", DISK / "state" / "store.db"
PAGE = os.sysconf("SC_PAGE_SIZE")


def fill(pages_left=0):
    assert shutil.disk_usage(DISK).total <= 2**26, "this is not the small disk"
    with BALLAST.open("ab", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(2**20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        ballast.truncate(ballast.tell() - pages_left * PAGE)


def refusal(action):
    """None if it worked."""
    try:
        action()
    except InterlockError as error:
        assert "space" in str(error) or "disk is full" in str(error), error
        return error
    return None


class Watched(SqliteStore):
    faults = 0

    def _explain(self, error):
        self.faults += 1
        return super()._explain(error)


def at_every_commit():
    """Each round leaves more room than the last, until a whole payroll fits."""
    stops = set()
    with Shop() as shop:
        for pages in itertools.count(0, 6):
            shutil.rmtree(STORE.parent, ignore_errors=True)
            shop.ledger.clear()
            with Runtime(store=(store := Watched(STORE, timeout_seconds=0.02))) as runtime:
                start = runtime.options(key="payroll").start
                fill(pages)
                if refused := refusal(lambda: start(payments.payroll, shop.url, ["a", "b"])):  # noqa: B023
                    assert (runtime.executions(), shop.names) == ([], [])
                else:
                    until(lambda: store.faults >= 2 or runtime.executions()[0].ended)
                    [saved] = runtime.executions()
                    assert len(shop.names) <= len(runtime.handle(saved.id).snapshot().effects), "sent and not recorded"
                    if saved.ended:
                        break
                stops.add("start" if refused else len(shop.names))
                BALLAST.unlink()
                assert start(payments.payroll, shop.url, ["a", "b"]).result(60) == ["receipt-1", "receipt-2"]
                assert (shop.names, runtime.inbox(), runtime.evidence.verify().ok) == (["a", "b"], [], True)
    assert stops == {"start", 0, 1, 2}, stops


def killed_while_full():
    """The outcome that waited in memory dies with its worker, and the next worker finds no room either."""
    os.environ["INTERLOCK_DB"] = str(STORE)
    with Shop() as shop, Processes(Path.cwd()) as processes, Cli(processes) as cli:
        shop.after_write = lambda payment: payment["name"] == "b" and fill()
        with Runtime(worker=False) as runtime:
            execution = runtime.start(payments.payroll, shop.url, ["a", "b", "c"]).id
        worker = cli.start("worker", "support.payments")
        until(lambda: "space" in worker.log.read_text())
        worker.kill()
        worker.wait()

        assert "space" in cli.run("pause", execution, code=2).output
        worker = cli.start("worker", "support.payments", "--until-idle")
        until(lambda: "space" in worker.log.read_text() or worker.poll() is not None)
        assert shop.names == ["a", "b"] and "Traceback" not in worker.log.read_text(), worker.log.read_text()
        BALLAST.unlink()
        if worker.wait(60):
            assert "space" in worker.log.read_text(), worker.log.read_text()
            cli.run("worker", "support.payments", "--until-idle")
        with Runtime(worker=False) as runtime:
            assert runtime.handle(execution).result(0) == ["receipt-1", "receipt-2", "receipt-3"]
            assert (shop.names, runtime.evidence.verify().ok) == (["a", "b", "c"], True)


def under_postgres():
    """The server goes on until a table needs a new page, which takes a few payments."""
    names = [str(number) for number in range(60)]
    with Postgres(parent=DISK) as postgres, Shop() as shop, Processes(Path.cwd()) as processes, Cli(processes) as cli:
        os.environ.update(INTERLOCK_DB=postgres.url, XDG_STATE_HOME=str(Path.cwd()))
        shop.after_write = lambda payment: payment["name"] == "1" and fill()
        with Runtime(worker=False) as runtime:
            handle = runtime.start(payments.payroll, shop.url, names)
            worker = cli.start("worker", "support.payments")
            until(lambda: "space" in worker.log.read_text())
            assert len(shop.names) <= len(handle.effects()) < len(names), "sent and not recorded, or never full"
            BALLAST.unlink()
            assert len(handle.result(60)) == len(names)
            assert (shop.names, runtime.inbox(), runtime.evidence.verify().ok) == (names, [], True)


def first_opening():
    """What a failed opening leaves, such as half a key, must not stand in the way of the next."""
    outcomes = Counter()
    with Shop() as shop:
        for pages in (0, 1, 2, 3, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256, 512):
            shutil.rmtree(STORE.parent, ignore_errors=True)
            fill(pages)
            outcomes[type(refusal(lambda: Runtime(STORE, worker=False).close()))] += 1
            BALLAST.unlink()
            with Runtime(STORE) as runtime:
                runtime.start(payments.payroll, shop.url, ["a"]).result(60)
                assert runtime.evidence.verify().ok
    assert type(None) in outcomes and any(issubclass(each, StoreError) for each in outcomes), outcomes


def exports_and_backups():
    """One that does not fit leaves the earlier one whole, and no part of itself."""
    export = DISK / "audit.jsonl"
    with Shop() as shop, Runtime() as runtime:
        runtime.evidence.export(export)
        earlier = export.read_bytes()
        runtime.start(payments.payroll, shop.url, list("abcdefghijklmnopqrstuvwxyz")).result(60)
        for pages in (0, 2):
            fill(pages)
            assert refusal(lambda: runtime.evidence.export(export))
            assert refusal(lambda: runtime.retention.backup(DISK / "backup.zip"))
            assert (sorted(DISK.iterdir()), export.read_bytes()) == ([export, BALLAST], earlier)
        BALLAST.unlink()
        runtime.retention.backup(DISK / "backup.zip")
        runtime.evidence.export(export)
        assert verify_export(export).executions == 1


if __name__ == "__main__":
    globals()[sys.argv[1]]()
