"""The processes: workers, which are started again when they end, and the client that people use."""

import itertools

from interlock import Runtime, StoreError

from .host import SimulatedHost
from .kernel import Process
from .store import SimulatedStore


class Fleet:
    def __init__(self, simulation):
        self._simulation = simulation
        self._kernel = simulation.kernel
        self._random = random = simulation.random("fleet")
        self.lease_seconds = random.choice([1.5, 3.0])
        self.size = random.choice([1, 2, 2, 3])
        self.settings = {
            "lease_seconds": self.lease_seconds,
            "max_recoveries": random.choice([0, 1, 5, 5]),
            "auto_resume_window_seconds": random.choice([-1, -1, -1, 0, 1]),
            "concurrency": random.choice([1, 256, 256]),
            "queues": random.choice([{}, {}, {"default": 2}]),
        }
        self.runtimes = {}
        self._numbers = itertools.count(1)
        self._workers = []
        self._leaving = []
        self._client = self._open("client")

    def start(self):
        for _ in range(self.size):
            self._start_worker()

    def alive(self):
        """The workers' processes, with those that are frozen or shutting down."""
        return [process for process in self._workers if not process.dead]

    def entrance(self):
        """A process through which a person acts. In a worker's, the worker hears of a command at once."""
        working = [each for each in self.alive() if each not in self._leaving and not each.frozen]
        return self._random.choice(working) if working and self._random.random() < 0.4 else self._client

    def _open(self, kind):
        process = Process(f"{kind}{next(self._numbers)}")
        host, store = SimulatedHost(self._simulation, process), SimulatedStore(self._simulation, process)
        self.runtimes[process] = Runtime(host=host, store=store, principal="person", **self.settings)
        return process

    def _start_worker(self):
        self._workers.append(process := self._open("worker"))

        def work():
            try:
                worker = self.runtimes[process].work()
            except StoreError:
                self.kill(process)
            else:
                self._simulation.trace(f"started as {worker.id[:6]}")

        self._kernel.spawn(process, work, "main")

    def _replace(self, process):
        if process not in self._leaving:
            self._leaving.append(process)
            self._kernel.after(self._random.random() * self._random.choice([0.05, 2.0]), self._start_worker)

    def kill(self, process):
        process.dead = True
        self._replace(process)

    def kill_all(self):
        for process in self.alive():
            self.kill(process)
        self._client.dead = True
        self._client = self._open("client")

    def freeze(self, process, seconds):
        def thaw():
            self._simulation.trace(f"{process.name} thaws")
            process.frozen = False

        process.frozen = True
        self._kernel.after(seconds, thaw)

    def shut_down(self, process, grace_seconds):
        runtime = self.runtimes[process]
        if process in self._leaving or runtime._parts.worker is None:
            return
        # An application may go on after it has closed its runtime, and so do its calls.
        afterlife = self._random.choice([0.0, 6.0])

        def close():
            runtime.close(grace_seconds)
            self._simulation.trace("closed its runtime")
            self._kernel.block(afterlife)
            self._simulation.trace("exits")
            process.dead = True

        self._replace(process)
        self._kernel.spawn(process, close, "shutdown")

    def check(self):
        """No fault here is a reason for a worker to give up."""
        for process in self.alive():
            worker = self.runtimes[process]._parts.worker
            if worker and worker.error and process not in self._leaving:
                self._simulation.violation("crash", f"{process.name} gave up: {worker.error}")
                self.kill(process)
