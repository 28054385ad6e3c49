"""The outside service. Its log is the truth by which a run is judged."""

from dataclasses import dataclass

from interlock import Applied, NotApplied, NotPerformed, Reported

TIMEOUT = 2.0
SETTLE = 1.0
"""The service keeps this promise: a request takes effect within it, or never."""
SHORT_KEY_LIFETIME = 1.5

WRITE_MISHAPS = ("lost request", "lost reply", "late request", "late write", "late reply", "refusal", "error reply")
READ_MISHAPS = ("lost reply", "late reply")


@dataclass
class Call:
    """One run of a step's body."""

    service: str
    tag: str
    execution_id: str
    attempt_id: str
    effect_id: str
    dispatch: int
    key: str
    receipt: str | None = None
    applied: bool = False
    """It changed the world. A repeat under a remembered key has a receipt and changed nothing."""

    def __str__(self):
        return f"{self.service}({self.tag}) effect {self.effect_id[:6]} dispatch {self.dispatch}"


class World:
    """Each request is a generator of the delays that its caller must sit out, so `def` and `async def` share it."""

    def __init__(self, simulation):
        self.writes = []
        self.readings = set()
        self._callers = []
        self._travelling = 0
        self._simulation = simulation
        self._kernel = simulation.kernel
        self._random = simulation.random("world")
        self._faults = simulation.faults

    def busy(self):
        return self._travelling > 0 or any(not process.dead for process in self._callers)

    def receipt_for(self, *, key=None, effect_id=None):
        found = (call for call in self.writes if call.receipt and (call.key == key or call.effect_id == effect_id))
        return next((call.receipt for call in found), None)

    def write(self, call):
        self._kernel.check()
        self.writes.append(call)
        mishap = self._faults.service_mishap(WRITE_MISHAPS)
        self._simulation.trace(f"call {call}" + (f": {mishap}" if mishap else ""))
        self._simulation.safety.write_began(call)
        self._callers.append(caller := self._kernel.current.process)
        try:
            self._faults.opportunity()
            yield self._delay(mishap == "late request")
            if mishap == "refusal":
                raise NotPerformed(call.tag)
            if mishap == "lost request":
                raise ConnectionError(call.tag)
            if mishap == "error reply" and self._random.random() < 0.5:
                raise Reported(call.tag)
            travel = self._random.uniform(0, SETTLE * 0.99) if mishap == "late write" else self._delay(False)
            self._travelling += 1
            self._kernel.after(travel, lambda: self._apply(call))
            self._faults.opportunity()
            if mishap == "late write":
                raise ConnectionError(call.tag)
            yield travel + 0.001 + self._delay(mishap == "late reply")
            self._faults.opportunity()
            if mishap == "lost reply":
                raise self._random.choice([ConnectionError, KeyError])(call.tag)
            if mishap == "error reply":
                raise Reported(call.tag)
            return call.receipt
        finally:
            self._callers.remove(caller)

    def _apply(self, call):
        self._travelling -= 1
        if earlier := self._remembered(call):
            call.receipt = earlier.receipt
            self._simulation.note("repeat absorbed by its key", call)
        else:
            call.receipt, call.applied = f"{call.tag}#{self.writes.index(call)}", True
            self._simulation.trace(f"APPLIED {call} -> {call.receipt}")
            self._simulation.safety.write_applied(call)

    def _remembered(self, call):
        if "keyed" not in call.service:
            return None
        same = [each for each in self.writes if each.applied and each.key == call.key]
        if "brief" in call.service:
            # By the time of the dispatch, since no engine can help a request that is held up after it.
            sent = self._simulation.witness.dispatched_at
            same = [each for each in same if sent(call) - sent(each) <= SHORT_KEY_LIFETIME]
        return same[0] if same else None

    def read(self, call):
        self._kernel.check()
        mishap = self._faults.service_mishap(READ_MISHAPS)
        self._simulation.trace(f"call {call}" + (f": {mishap}" if mishap else ""))
        self._simulation.safety.read_began(call)
        self._faults.opportunity()
        yield self._delay(mishap == "late reply")
        if mishap == "lost reply":
            raise ConnectionError(call.tag)
        self.readings.add(reading := f"{call.tag}={len(self.readings)}")
        return reading

    def look_up(self, call):
        """A reconciler's request. Its answer was true when it was read, and may be stale when it arrives."""
        self._kernel.check()
        mishap = self._faults.service_mishap(READ_MISHAPS)
        yield self._delay(False)
        receipt = self.receipt_for(key=call.key)
        self._simulation.trace(f"looked up {call}: {receipt}")
        self._faults.opportunity()
        yield self._delay(mishap == "late reply")
        if mishap == "lost reply":
            if self._random.random() < 0.5:
                return None
            raise ConnectionError(call.tag)
        return Applied(receipt) if receipt else NotApplied()

    def _delay(self, late):
        if late:
            return self._random.uniform(0.5, 2.5) * TIMEOUT
        return self._random.random() * self._random.choice([0.0005, 0.02, 0.4])
