"""A clock, and threads of which exactly one runs at a time. The seed decides which.

A killed process is one whose threads are never chosen again, so none of its cleanup runs.
"""

import contextlib
import heapq
import itertools
import threading
import traceback

from interlock.core.errors import Parked

EPOCH = 1_000_000.0
_STEP_SECONDS = 0.00002
_MAX_STEPS = 1_000_000


class Over(Parked):
    """Unwinds a thread once the run has been judged."""


class Process:
    def __init__(self, name):
        self.name = name
        self.dead = self.frozen = False


class Task:
    def __init__(self, number, process, name):
        self.number = number
        self.process = process
        self.name = name
        self.gate = threading.Lock()
        self.gate.acquire()
        self.blocked = self.ended = False
        self.naps = 0
        self.thread = None


class Kernel:
    def __init__(self, random, on_failure):
        self.now = EPOCH
        self.over = False
        self.current = Task(0, Process("simulator"), "director")
        self._random = random
        self._on_failure = on_failure
        self._preemption = random.choice([0.01, 0.05, 0.3])
        self._tasks = []
        self._ready = []
        self._timers = []
        self._order = itertools.count()
        self._steps = 0
        self._atomic = 0
        self.at_each_point = lambda: None

    def spawn(self, process, work, name):
        self.check()
        task = Task(len(self._tasks) + 1, process, name)

        def run():
            task.gate.acquire()
            try:
                self.check()
                work()
            except BaseException:
                if not self.over:
                    self._on_failure(f"{process.name}/{name} raised\n{traceback.format_exc()}")
            task.ended = True
            if not self.over:
                self.current = self._choose()
                self.current.gate.release()

        task.thread = threading.Thread(target=run, name=f"simulated-{name}", daemon=True)
        task.thread.start()
        self._tasks.append(task)
        self._ready.append(task)

    def has_thread(self, name):
        return any(task.name == name and not (task.ended or task.process.dead) for task in self._tasks)

    def after(self, seconds, callback):
        """`callback` runs between threads, so it must not block."""
        heapq.heappush(self._timers, (self.now + seconds, next(self._order), callback))

    def check(self):
        if self.over:
            raise Over

    @property
    def interruptible(self):
        return not (self._atomic or self.over)

    def enter_atomic(self):
        self._atomic += 1

    def leave_atomic(self):
        self._atomic -= 1

    @contextlib.contextmanager
    def atomic(self):
        """No other thread runs, and no fault strikes."""
        self.enter_atomic()
        try:
            yield
        finally:
            self.leave_atomic()

    def preempt(self):
        """A point at which another thread may get its turn."""
        if self._atomic or self.over:
            return
        self._tick()
        self.at_each_point()
        process = self.current.process
        if process.dead or process.frozen or self._random.random() < self._preemption:
            self._ready.append(self.current)
            self._switch()

    def block(self, timeout=None):
        """Stops this thread until `wake`, or for `timeout`."""
        self.check()
        assert not self._atomic, "a thread blocked inside a transaction"
        self._tick()
        task = self.current
        task.blocked = True
        task.naps = nap = task.naps + 1
        if timeout is not None:
            self.after(timeout, lambda: task.naps == nap and self.wake(task))
        self._switch()

    def wake(self, task):
        if task.blocked:
            task.blocked = False
            self._ready.append(task)

    def finish(self):
        self.over = True
        for task in self._tasks:
            task.gate.release()
            task.thread.join()

    def _tick(self):
        self.now += _STEP_SECONDS
        self._steps += 1
        if self._steps > _MAX_STEPS and self.current.number and not self.current.process.dead:
            self._on_failure(f"{self.current.process.name} spins:\n{''.join(traceback.format_stack(limit=12))}")
            self.current.process.dead = True

    def _switch(self):
        me, self.current = self.current, self._choose()
        if self.current is not me:
            self.current.gate.release()
            me.gate.acquire()
            self.check()

    def _choose(self):
        while True:
            while self._timers and self._timers[0][0] <= self.now:
                heapq.heappop(self._timers)[2]()
            able = [task for task in self._ready if not (task.process.dead or task.process.frozen)]
            if able:
                # By number, because the engine wakes threads in the order of a set.
                able.sort(key=lambda task: task.number)
                self._ready.remove(task := self._random.choice(able))
                return task
            self.now = self._timers[0][0]
