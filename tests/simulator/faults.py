"""What goes wrong, and when. Each run allows its own subset, so that no fault always hides another."""

from .world import WRITE_MISHAPS

STRIKES = ("kill", "power cut", "store restart", "freeze", "shutdown", "outage", "full disk", "partition", "stall")
STORE_MISHAPS = ("commit lost", "commit unconfirmed", "flush failed")
FAULTS = (*STRIKES, *STORE_MISHAPS, *WRITE_MISHAPS)


class Faults:
    def __init__(self, simulation):
        self.active = True
        self._simulation = simulation
        self._kernel = simulation.kernel
        self._random = random = simulation.random("faults")
        share = random.choice([0.2, 0.5, 1.0])
        self._allowed = [fault for fault in FAULTS if random.random() < share]
        self._strike_rate = random.choice([0.01, 0.04, 0.12])
        self._store_rate = random.choice([0.01, 0.05])
        self._service_rate = random.choice([0.1, 0.3, 0.7])
        self._meddling_rate = random.choice([0.0, 0.02, 0.08])
        self._hiccup_rate = random.choice([0.0, 0.002, 0.02])
        self._outages = []
        """Until when, whether for writes only, and for which process if not for all."""
        self._kernel.at_each_point = self._at_each_point

    def _draw(self, rate, faults):
        if not (self.active and self._kernel.interruptible) or self._random.random() >= rate:
            return None
        allowed = [fault for fault in faults if fault in self._allowed]
        return self._random.choice(allowed) if allowed else None

    def _mishap(self, rate, faults):
        if fault := self._draw(rate, faults):
            self._simulation.note(fault)
        return fault

    def service_mishap(self, faults):
        return self._mishap(self._service_rate, faults)

    def commit_mishap(self):
        return self._mishap(self._store_rate, ("commit lost", "commit unconfirmed"))

    def flush_fails(self):
        return self._mishap(self._store_rate * 2, ("flush failed",))

    def store_is_down(self, process, write):
        if not (self._outages and self.active and self._kernel.interruptible):
            return False
        self._outages = [outage for outage in self._outages if outage[0] > self._kernel.now]
        return any((write or not only_writes) and victim in (None, process) for _, only_writes, victim in self._outages)

    def opportunity(self):
        """The running thread is at a delicate point: just after a commit, or in the middle of a call."""
        if self.active and self._kernel.interruptible and self._random.random() < self._meddling_rate:
            self._simulation.people.meddle()
            self._kernel.block(self._random.choice([0.0, 0.005]))
        if fault := self._draw(self._strike_rate, STRIKES):
            self._strike(fault, self._kernel.current.process)
        self._kernel.preempt()

    def _at_each_point(self):
        if self.active and self._random.random() < self._hiccup_rate:
            if fault := self._draw(self._strike_rate, ("kill", "freeze", "shutdown")):
                self._strike(fault, self._kernel.current.process)
            else:
                self._kernel.block(self._random.random() * self._random.choice([0.001, 0.05]))

    def at_any_time(self):
        workers = self._simulation.fleet.alive()
        if workers and (fault := self._draw(self._strike_rate * 2, STRIKES)):
            self._strike(fault, self._random.choice(workers))

    def _strike(self, fault, process):
        fleet = self._simulation.fleet
        if fault in ("kill", "freeze", "shutdown", "partition") and process not in fleet.alive():
            return
        seconds = self._random.random() * self._random.choice([0.3, 2.0, 3.0 * fleet.lease_seconds])
        self._simulation.note(fault, f"{process.name} {seconds:.2f}s")
        match fault:
            case "kill":
                fleet.kill(process)
            case "power cut":
                fleet.kill_all()
                self._lose_unflushed()
            case "store restart":
                self._lose_unflushed()
            case "freeze":
                fleet.freeze(process, seconds)
            case "shutdown":
                fleet.shut_down(process, seconds / 2)
            case "stall":
                self._kernel.block(seconds / 2)
            case _:
                victim = process if fault == "partition" else None
                self._outages.append((self._kernel.now + seconds, fault == "full disk", victim))

    def _lose_unflushed(self):
        simulation, disk = self._simulation, self._simulation.disk
        kept = self._random.choice([disk.flushed, self._random.randint(disk.flushed, len(disk.log))])
        if kept < len(disk.log):
            simulation.note("unflushed commits lost", len(disk.log) - kept)
        disk.lose_after(kept)
        simulation.witness.reread()
        simulation.outcomes.commits_were_lost()
        simulation.durability.check()
