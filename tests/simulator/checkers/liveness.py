"""Nothing is stranded, and what is offered works."""

import contextlib

from interlock import CommandRejected
from interlock.engine import commands
from interlock.engine.orders import Order

from ..witness import ENDED

_PAYLOADS = {
    "steer": {"text": "text"},
    "signal": {"name": "name", "value": None},
    "code": {"mode": "keep"},
    "fork": {"acknowledge": True},
    "retry": {"acknowledge": True},
}


class _Undo(Exception):
    pass


class Liveness:
    def __init__(self, simulation):
        self._simulation = simulation
        self._rows = simulation.disk.rows
        self._violation = simulation.violation

    def moved(self, row):
        """An unfinished execution has an owner, a time at which to get one, or a reason that can be seen."""
        if row.status in ("running", "cancelling"):
            accounted_for = row.worker_id
        elif row.status in ("queued", "recovering"):
            accounted_for = row.wake_at or row.reason
            self._simulation.reached["turn queued behind another"] += row.reason == "behind"
        elif row.status == "waiting" and row.reason == "retry":
            accounted_for = row.wake_at
        elif row.status == "waiting":
            query = "select 1 from waits where execution_id = ? and state = 'open' and kind = ?"
            accounted_for = self._rows(query, row.id, row.reason)
        else:
            accounted_for = row.status in ENDED or row.reason
        if not accounted_for:
            self._violation("stranded", f"{row.id[:6]} is {row.status} ({row.reason}) with nothing behind that")

    def try_listed_commands(self, runtime, execution_id):
        """Carries out each listed command on the very state that listed it, and takes it back."""

        def carry_out(tx):
            commands.execute(tx, Order(kind, execution_id, runtime.caller, _PAYLOADS.get(kind, {})))
            tx.close()
            raise _Undo

        with self._simulation.kernel.atomic():
            snapshot = next(each for each in runtime.executions() if each.id == execution_id)
            for kind in snapshot.commands:
                self._simulation.reached[f"listed: {kind}"] += 1
                try:
                    with contextlib.suppress(_Undo):
                        runtime._parts.journal.write(carry_out, "library")
                except CommandRejected as refusal:
                    self._violation("listed", f"{execution_id[:6]} is {snapshot.status} and lists {kind}: {refusal}")

    def unfinished(self):
        """What is left to do, in words."""
        people, rows = self._simulation.people, self._simulation.witness.executions.values()
        left = [f"the start of {key}" for key in people.plans if key not in people.starts]
        left += [
            f"{row.id[:6]} is {row.status} ({row.reason})" for row in rows if row.status not in ENDED or row.worker_id
        ]
        waits = self._rows("select kind, id from waits where state = 'open'")
        return left + [f"{kind} {wait_id[:6]} is open" for kind, wait_id in waits]

    def check_at_end(self):
        if left := self.unfinished():
            self._violation("stranded", f"with no faults and every request met: {'; '.join(left)}")
            return
        query = "select id, kind from commands where state = 'accepted' and kind not in ('steer', 'signal')"
        for command_id, kind in self._rows(query):
            self._violation("listed", f"the {kind} {command_id} was accepted and never concluded")
