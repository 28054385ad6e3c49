"""What a person was told, or the world has seen, stays true."""

from interlock.core.records import Event, Execution
from interlock.journal.chain import Signer

from ..store import SimulatedStore
from ..witness import ENDED


class Durability:
    def __init__(self, simulation):
        self._simulation = simulation
        self._violation = simulation.violation
        self._facts = {}
        """Queries that must find a row from now on, and what each stands for."""
        self._winners = {}

    def _promise(self, what, query, *parameters):
        self._facts[query, parameters] = what

    def started(self, key, execution_id):
        if self._simulation.people.starts.setdefault(key, execution_id) != execution_id:
            self._violation("durable", f"the key {key} started two executions")
        self._promise("an acknowledged start", "select 1 from executions where id = ?", execution_id)

    def acknowledged(self, decision, receipt):
        self._promise("an acknowledged command", "select 1 from commands where id = ?", receipt.command_id)
        settles = decision.kind in ("approve", "reject", "answer")
        if settles and self._winners.setdefault(decision.target, receipt.command_id) != receipt.command_id:
            self._violation("answer", f"two answers to wait {decision.target[:6]} were both told that they stand")

    def refused(self, decision, refusal):
        if refusal.code == "already_settled":
            query = "select 1 from waits where id = ? and state != 'open'"
            self._promise("an answer that was said to stand", query, decision.wait.id)

    def shown(self, snapshots):
        for snapshot in snapshots:
            if snapshot.status in ENDED:
                query = "select 1 from executions where id = ? and status = ?"
                self._promise("an end that was shown", query, snapshot.id, snapshot.status)
            for wait in snapshot.waits:
                self._promise("a wait that was shown", "select 1 from waits where id = ?", wait.id)

    def check(self):
        simulation = self._simulation
        for (query, parameters), what in self._facts.items():
            if not simulation.disk.rows(query, *parameters):
                self._violation("durable", f"{what} is gone: {parameters}")
        for call in simulation.world.writes:
            if simulation.witness.dispatch_of(call) is None:
                self._violation("durable", f"the journal forgot {call}")

    def check_chains(self):
        disk = self._simulation.disk
        for row in disk.rows("select * from executions"):
            execution = Execution(*row)
            rows = disk.rows("select * from events where execution_id = ? order by seq", execution.id)
            if broken := Signer(SimulatedStore.key).first_break(execution, [Event(*each) for each in rows]):
                self._violation("chain", f"the chain of {execution.id[:6]} breaks at event {broken}")
