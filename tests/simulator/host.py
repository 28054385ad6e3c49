"""The engine's time, ids, locks and threads, on the kernel."""

import asyncio

from interlock.engine.host import Host


class Lock:
    def __init__(self, kernel):
        self._kernel = kernel
        self._held = False
        self._waiters = []

    def acquire(self, blocking=True):
        self._kernel.preempt()
        while self._held and not self._kernel.over:
            if not blocking:
                return False
            self._waiters.append(self._kernel.current)
            self._kernel.block()
        self._held = True
        return True

    def release(self):
        self._held = False
        while self._waiters:
            self._kernel.wake(self._waiters.pop())
        self._kernel.preempt()

    __enter__ = acquire

    def __exit__(self, *exception):
        self.release()


class Signal:
    def __init__(self, kernel):
        self._kernel = kernel
        self._set = False
        self._waiter = None

    def set(self):
        self._set = True
        if self._waiter:
            self._kernel.wake(self._waiter)

    def wait(self, timeout=None):
        self._kernel.check()
        self._kernel.preempt()
        if not self._set:
            self._waiter = self._kernel.current
            self._kernel.block(timeout)
            self._waiter = None
        self._set = False


class Loop(asyncio.BaseEventLoop):
    """asyncio's own loop, which sleeps on the kernel where it would wait for I/O."""

    def __init__(self, kernel):
        super().__init__()
        self._kernel = kernel
        self._signal = Signal(kernel)
        self._selector = self
        self._clock_resolution = 1e-6

    def time(self):
        return self._kernel.now

    def select(self, timeout):
        self._signal.wait(timeout)

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        self._signal.set()

    def call_exception_handler(self, context):
        if not self._kernel.over:
            raise AssertionError(context["message"]) from context.get("exception")

    def __del__(self):
        """It holds nothing that needs closing."""


class SimulatedHost(Host):
    # Ten times the real one. A run is mostly idle, and polling would be most of its cost.
    poll_seconds = 0.25

    def __init__(self, simulation, process):
        super().__init__()
        self.simulation = simulation
        self._kernel = simulation.kernel
        self._process = process
        self._ids = simulation.random("ids")
        self._loop = None
        self.patience_seconds = 10 * Host.patience_seconds  # In step with the polling, which measures it.
        self.linger_seconds = simulation.linger_seconds

    def now(self):
        self._kernel.preempt()
        return self._kernel.now

    def new_id(self):
        return f"{self._ids.getrandbits(80):020x}"

    def lock(self):
        return Lock(self._kernel)

    def signal(self):
        return Signal(self._kernel)

    def spawn(self, work, name):
        self._kernel.spawn(self._process, work, name)
        self._kernel.preempt()

    def submit(self, work):
        if self._loop is None:
            self._loop = Loop(self._kernel)
            self._kernel.spawn(self._process, self._loop.run_forever, "steps")
        self.borrow_loop(self._loop)
        cancel = super().submit(work)
        self._kernel.preempt()
        return cancel
