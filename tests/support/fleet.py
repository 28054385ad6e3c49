"""Real workers on one store, and a client of that store in the test's own process."""

import os
import signal
import threading

import apsw

from interlock import Runtime
from interlock.core.records import Lease
from support import shop as shop_client
from support.database import Database
from support.waiting import until


class Fleet:
    def __init__(self, processes, shop):
        self.processes = processes
        self.shop = shop
        self.client = Runtime(worker=False)

    def launch(self, *arguments, app="payments", **variables):
        return self.processes.start("-m", "interlock", "worker", f"support.{app}", *arguments, **variables)

    def worker(self, **options):
        """Returns once it is at work."""
        process = self.launch(**options)

        def announced():
            assert process.poll() is None, process.log.read_text()
            leases = self.client._parts.journal.read(lambda db: db.all(Lease, "leases_held", worker=""))
            return any(lease.pid == process.pid for lease in leases)

        until(announced)
        return process

    def work_until_idle(self, **options):
        process = self.launch("--until-idle", **options)
        assert process.wait(120) == 0, process.log.read_text()

    def kill(self, process):
        assert process.poll() is None, process.log.read_text()
        process.kill()
        process.wait()

    @classmethod
    def freeze(cls, process):
        """SIGSTOP, outside a transaction: a process that holds a lock of the store stops the others too."""

        def frozen_without_a_lock():
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if locked := cls._store_is_locked():
                process.send_signal(signal.SIGCONT)
            return not locked

        until(frozen_without_a_lock)

    @staticmethod
    def _store_is_locked():
        with Database() as database:
            if database.is_postgres:
                return bool(database.execute("select 1 from pg_locks where locktype = 'transactionid' or objsubid = 1"))
            try:
                database.execute("pragma busy_timeout = 0; begin immediate")
            except apsw.BusyError:
                return True
            return False

    def lock_store(self):
        """Nobody can write until the returned database is left, as by `with`."""
        database = Database()
        lock = "begin; lock table events in exclusive mode" if database.is_postgres else "begin immediate"
        database.execute(lock)
        return database

    def drain_shop(self):
        """Waits until every request that was sent so far has been served."""
        shop_client.find(self.shop.url, "none")  # Connections are accepted in order.
        until(lambda: not any("process_request_thread" in thread.name for thread in threading.enumerate()))


class Hold:
    """A hook of the shop that keeps requests waiting until they are released."""

    def __init__(self, *names):
        self.held = []
        self._names = names
        self._released = threading.Event()

    def __call__(self, payment):
        if not self._released.is_set() and (not self._names or payment["name"] in self._names):
            self.held.append(payment["name"])
            self._released.wait(120)

    def reached(self, count=1):
        until(lambda: len(self.held) >= count)

    def release(self):
        self._released.set()
