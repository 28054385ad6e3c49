"""People: they start programs, answer what they are shown, and meddle. All through the public API."""

import contextlib
import itertools
from dataclasses import dataclass, field

from interlock import CommandRejected, StoreError

from . import plans, programs

_MEDDLING = {"pause": 4, "continue": 4, "step": 4, "steer": 3, "signal": 2, "cancel": 1.5, "fork": 4, "retry": 6}
_MAX_BRANCHINGS = 3
RESUMES_ITSELF = ("interrupted", "shutdown")


@dataclass
class Decision:
    """A command as its sender knows it."""

    id: str
    kind: str
    target: str
    payload: dict
    wait: object = None
    """What the sender was looking at."""
    acknowledged: list = field(default_factory=list)
    """The tags of the writes that a fork or retry may repeat."""

    @property
    def tag(self):
        return self.wait and self.wait.arguments.get("tag", self.wait.prompt)

    @property
    def verdict(self):
        return self.payload.get("verdict", self.kind)


class People:
    def __init__(self, simulation):
        self.decisions = []
        self.nodes = {}
        self.starts = {}
        """The execution of each key, once its start has been acknowledged."""
        self.plans = {}
        self._simulation = simulation
        self._kernel = simulation.kernel
        self._random = simulation.random("people")
        self._numbers = itertools.count()
        self._branchings = 0
        agents = self._random.choice([0, 0, 0.5, 1])
        for key in "abc"[: self._random.choice([1, 1, 2, 3])]:
            self.plans[key] = plan = plans.random_plan(self._random, key, self._random.random() < agents)
            self.nodes |= {node.tag: node for node in plan.walk()}
        self._conversation = self._random.choice([None, "shared"])
        self._budget = {"effects": self._random.randint(1, 4)} if self._random.random() < 0.1 else None

    def saved_decisions(self):
        """Those that took effect, whether or not their sender heard so."""
        saved = {command_id for (command_id,) in self._simulation.disk.rows("select id from commands")}
        return [decision for decision in self.decisions if decision.id in saved]

    def _errand(self, work, *arguments):
        process = self._simulation.fleet.entrance()

        def run():
            with contextlib.suppress(StoreError):
                work(self._simulation.fleet.runtimes[process], *arguments)

        self._kernel.spawn(process, run, "person")

    def start_programs(self):
        for key in self.plans:
            if key not in self.starts:
                self._errand(self._start, key)

    def meddle(self):
        self._errand(self._meddle if self._random.random() < 0.75 else self._answer_some)

    def attend(self):
        self._errand(self._answer_some)

    def tidy_up(self):
        """Does what unfinished executions ask of a person, and nothing that the engine should do by itself."""
        self._errand(self._tidy_up)

    def _start(self, runtime, key):
        options = runtime.options(key=key, conversation=self._conversation, budget=self._budget)
        self._simulation.durability.started(key, options.start(*programs.start_of(self.plans[key])).id)

    def _look(self, runtime):
        snapshots = runtime.executions()
        self._simulation.durability.shown(snapshots)
        return snapshots

    def _answer_some(self, runtime):
        for snapshot in self._look(runtime):
            for wait in snapshot.waits:
                if wait.execution_id == snapshot.id and self._random.random() < (0.15 if wait.automatic else 0.6):
                    self._errand(self._answer, wait)
                    if self._random.random() < 0.2:
                        self._errand(self._answer, wait)
            if snapshot.status == "paused" and self._random.random() < 0.4:
                self._send(runtime, self._random.choice(["continue", "step"]), snapshot.id)

    def _tidy_up(self, runtime):
        for snapshot in self._look(runtime):
            for wait in snapshot.waits:
                if wait.execution_id == snapshot.id and wait.due_at is None:
                    self._answer(runtime, wait)
            if snapshot.status == "paused" and snapshot.reason not in RESUMES_ITSELF:
                self._send(runtime, "continue", snapshot.id)

    def _answer(self, runtime, wait):
        random = self._random
        if self._simulation.faults.active and random.random() < 0.25:
            self._kernel.block(random.uniform(0, 3))  # By then the wait may have a successor.
        value = f"{wait.arguments.get('tag', wait.prompt)}:{next(self._numbers)}"
        match wait.kind:
            case "approval" | "question" | "takeover" if random.random() < 0.15:
                self._send(runtime, "reject", wait.id, wait=wait)
            case "approval":
                self._send(runtime, "approve", wait.id, wait=wait)
            case "question" | "takeover":
                self._send(runtime, "answer", wait.id, {"value": value}, wait)
            case "signal":
                self._send(runtime, "signal", wait.execution_id, {"name": wait.prompt, "value": value}, wait)
            case "budget":
                self._send(runtime, "budget", wait.execution_id, {"effects": random.choice([None, 6])})
            case "reconciliation":
                self._send(runtime, "resolve", wait.effect_id, self._resolution(wait), wait)

    def _resolution(self, wait):
        """`applied` is always true. `not_applied` was true when the person looked, and may not stay so."""
        if (luck := self._random.random()) < 0.35:
            return {"verdict": "abandon" if luck < 0.2 else "check"}
        if receipt := self._simulation.world.receipt_for(effect_id=wait.effect_id):
            return {"verdict": "applied"} | ({} if wait.late_result else {"result": receipt})
        return {"verdict": "not_applied"}

    def _meddle(self, runtime):
        random = self._random
        if not (snapshots := self._look(runtime)):
            return
        if random.random() < 0.5:
            self._simulation.liveness.try_listed_commands(runtime, random.choice(snapshots).id)
        snapshot = random.choice([each for each in snapshots if each.status != "completed"] or snapshots)
        kinds = [kind for kind in _MEDDLING if kind in snapshot.commands or random.random() < 0.25] or ["cancel"]
        kind = random.choices(kinds, [_MEDDLING[kind] for kind in kinds])[0]
        payload = {}
        if kind in ("fork", "retry"):
            self._branch(runtime, kind, snapshot.id)
            return
        if kind == "steer":
            payload = {"text": f"steer:{next(self._numbers)}"}
        elif kind == "signal":
            name = random.choice([tag for tag, node in self.nodes.items() if node.kind == "signal"] or ["unheeded"])
            payload = {"name": name, "value": f"{name}:{next(self._numbers)}"}
        self._kernel.block(random.choice([0.0, 0.0, 0.3]))
        self._send(runtime, kind, snapshot.id, payload, version=random.choice([None, snapshot.version]))

    def _branch(self, runtime, kind, execution_id):
        if self._branchings >= _MAX_BRANCHINGS:
            return
        self._branchings += 1
        payload, snapshot = {}, runtime.handle(execution_id).snapshot()
        if kind == "fork" and snapshot.effects and self._random.random() < 0.6:
            payload = {"before": self._random.choice(snapshot.effects).id}
        elif kind == "fork" and self._random.random() < 0.5:
            payload = {"checkpoint": self._random.randint(1, snapshot.checkpoint)}
        refusal = self._send(runtime, kind, execution_id, payload)
        if refusal and refusal.code == "writes_at_risk":
            payload = payload | {"acknowledge": [write.id for write in refusal.writes]}
            tags = [write.arguments["tag"] for write in refusal.writes]
            self._send(runtime, kind, execution_id, payload, acknowledged=tags)

    def _send(self, runtime, kind, target, payload=None, wait=None, *, version=None, acknowledged=()):
        """Sends until it is heard, under one command id. Returns the refusal, if there is one."""
        simulation = self._simulation
        decision = Decision(f"c{next(self._numbers)}", kind, target, payload or {}, wait, list(acknowledged))
        self.decisions.append(decision)
        simulation.trace(f"sends {decision.id}: {kind} {target[:6]} {decision.tag or ''} {payload or ''}")
        for _ in range(3):
            try:
                receipt = runtime._parts.command(kind, target, decision.payload, decision.id, version)
            except CommandRejected as refusal:
                simulation.note(f"refused: {refusal.code}", decision.id)
                simulation.durability.refused(decision, refusal)
                return refusal
            except StoreError:
                simulation.note("command sent again", decision.id)
                self._kernel.block(self._random.uniform(0, 1))
            else:
                simulation.durability.acknowledged(decision, receipt)
                break
        return None
