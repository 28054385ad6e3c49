"""One run: a storm of faults and commands, then calm until everything has ended, then the verdict."""

import contextvars
import gc
import hashlib
import logging
import random
import warnings
from collections import Counter
from typing import NamedTuple

from .checkers.durability import Durability
from .checkers.liveness import Liveness
from .checkers.outcomes import Outcomes
from .checkers.safety import Safety
from .faults import Faults
from .fleet import Fleet
from .kernel import EPOCH, Kernel
from .people import People
from .store import Disk
from .witness import Witness
from .world import World

_CALM_SECONDS = 90


class Report(NamedTuple):
    seed: int
    violations: dict[str, str]
    """The first finding of each checker."""
    reached: Counter
    trace: list[str]
    digest: str
    """Of the trace and of every chain, so two runs with one digest did the same."""


class Simulation:
    def __init__(self, seed):
        self.seed = seed
        self.violations = {}
        self.reached = Counter()
        self.lines = []
        self._streams = {}
        self.linger_seconds = self.random("run").choice([0.1, 1.0])
        self.deaths_show = self.random("run").random() < 0.8
        """False stands for workers on other machines, which only a lease can give up on."""
        self.kernel = Kernel(self.random("kernel"), lambda what: self.violation("crash", what))
        self.disk = Disk()
        self.faults = Faults(self)
        self.witness = Witness(self)
        self.world = World(self)
        self.safety = Safety(self)
        self.durability = Durability(self)
        self.liveness = Liveness(self)
        self.outcomes = Outcomes(self)
        self.fleet = Fleet(self)
        self.people = People(self)

    def random(self, purpose):
        if purpose not in self._streams:
            self._streams[purpose] = random.Random(f"{self.seed} {purpose}")
        return self._streams[purpose]

    def trace(self, text):
        if not self.kernel.over:
            task = self.kernel.current
            self.lines.append(f"{self.kernel.now - EPOCH:8.4f} {f'{task.process.name}/{task.name}':18} {text}")

    def note(self, what, detail=""):
        """Counts a fault or a branch as reached."""
        if not self.kernel.over:
            self.reached[what] += 1
            self.trace(f"{what} {detail}")

    def violation(self, checker, what):
        if not self.kernel.over:
            self.violations.setdefault(checker, what)
            self.trace(f"VIOLATION {checker}: {what}")

    def run(self):
        self.trace(f"{self.fleet.size} workers, deaths show: {self.deaths_show}, {self.fleet.settings}")
        for plan in self.people.plans.values():
            self.trace(f"plan {plan}")
        try:
            self.fleet.start()
            self._storm()
            self._calm()
            if not self.violations:
                self.liveness.check_at_end()
            self.durability.check()
            self.durability.check_chains()
            self.outcomes.check_at_end()
            heads = self.disk.rows("select head_mac from executions order by rowid")
        finally:
            self.kernel.finish()
            self.disk.sqlite.close()
        digest = hashlib.sha256(repr((self.lines, heads)).encode()).hexdigest()[:16]
        return Report(self.seed, self.violations, self.reached, self.lines, digest)

    def _storm(self):
        random = self.random("run")
        until = self.kernel.now + random.choice([4, 10, 20])
        meddling = random.choice([0.0, 0.15, 0.4])
        while self.kernel.now < until and (self.liveness.unfinished() or random.random() < 0.7):
            self.people.start_programs()
            self.kernel.block(random.uniform(0, 0.6))
            self.faults.at_any_time()
            if random.random() < meddling:
                self.people.meddle()
            if random.random() < 0.4:
                self.people.attend()
            self.fleet.check()

    def _calm(self):
        self.faults.active = False
        self.trace("the faults stop")
        until = self.kernel.now + _CALM_SECONDS
        while self.kernel.now < until and (self.liveness.unfinished() or self._may_stir()) and not self.violations:
            self.people.start_programs()
            self.people.tidy_up()
            self.kernel.block(0.5)
            self.fleet.check()

    def _may_stir(self):
        """Whether a thawed worker, a slow call or a late answer could still do harm."""
        frozen = any(process.frozen for process in self.fleet.alive())
        return frozen or self.kernel.has_thread("person") or self.world.busy()


class _Errors(logging.Handler):
    """The engine logs an error where it survives a bug of its own."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.simulation = None

    def emit(self, record):
        if self.simulation:
            self.simulation.violation("crash", self.format(record))


def simulate(seed):
    logger, errors = logging.getLogger("interlock"), _Errors()
    logger.addHandler(errors)
    logger.propagate = False
    gc.disable()  # It would run finalizers at moments that the seed does not decide.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # Its process was killed.
        try:
            errors.simulation = Simulation(seed)
            return errors.simulation.run()
        finally:
            errors.simulation = None
            contextvars.Context().run(gc.collect, 0)  # A killed workflow's `finally` may set a context variable.
            gc.enable()
            logger.propagate = True
            logger.removeHandler(errors)
