"""Real workers on one store, and a client of that store in the test's own process."""

import os
import signal
import threading

import apsw

from interlock import Runtime
from interlock.core.records import Lease
from support import shop as shop_client
from support.waiting import until


class Fleet:
    def __init__(self, processes, shop):
        self.processes = processes
        self.shop = shop
        self.client = Runtime(worker=False)
        self.path = processes.folder / self.client.settings.db

    def launch(self, *arguments, app="payments", **variables):
        return self.processes.start("-m", "interlock", "worker", f"support.{app}", *arguments, **variables)

    def worker(self, **options):
        """Returns once it is at work."""
        process = self.launch(**options)

        def announced():
            assert process.poll() is None, process.log.read_text()
            leases = self.client.journal.read(lambda db: db.all(Lease, "leases_held", worker=""))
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

    def freeze(self, process):
        """SIGSTOP, outside a transaction: a process that holds SQLite's lock stops every other too."""

        def frozen_without_the_lock():
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            try:
                self.lock_store(patience_ms=0).close()
            except apsw.BusyError:
                process.send_signal(signal.SIGCONT)
                return False
            return True

        until(frozen_without_the_lock)

    def lock_store(self, patience_ms=60_000):
        """Nobody can write until the returned connection is closed."""
        connection = apsw.Connection(str(self.path))
        connection.set_busy_timeout(patience_ms)
        connection.execute("begin immediate")
        return connection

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
