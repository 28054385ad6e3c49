"""What must never happen."""

from ..witness import ENDED


class Safety:
    def __init__(self, simulation):
        self._simulation = simulation
        self._witness = simulation.witness
        self._violation = simulation.violation

    # From the world.

    def read_began(self, call):
        if call.attempt_id not in self._witness.misinformed:
            self._check_recorded(call)

    def _check_recorded(self, call):
        """This ties the world's log to the events, in whose order a cancel or a pause is judged."""
        if self._witness.dispatch_of(call) is None:
            self._violation("durable", f"{call} began with no record of its dispatch")

    def write_began(self, call):
        self._check_recorded(call)
        same = [each for each in self._simulation.world.writes if each.effect_id == call.effect_id]
        if sum(each.dispatch == call.dispatch for each in same) > 1:
            self._violation("once", f"{call} ran twice")
        if len({each.key for each in same}) > 1:
            self._violation("once", f"{call} has another idempotency key than its earlier dispatch")
        if call.service == "manual":
            self._violation("authorized", f"{call} ran, although only a person may do it")
        if call.service.startswith("guarded") and not any(
            decision.kind == "approve" and (decision.wait.effect_id, decision.tag) == (call.effect_id, call.tag)
            for decision in self._simulation.people.saved_decisions()
        ):
            self._violation("authorized", f"{call} ran, and nobody approved it")

    def write_applied(self, call):
        """A tag names one write of one run. Each repeat needs a person who knew of the risk."""
        if call.service == "natural":
            return
        applied = [each for each in self._simulation.world.writes if each.applied and each.tag == call.tag]
        if len(applied) == 1:
            return
        decisions = self._simulation.people.saved_decisions()
        consents = sum(call.tag in decision.acknowledged for decision in decisions) + sum(
            decision.kind == "approve" and decision.tag == call.tag and decision.wait.reason == "likely_duplicate"
            for decision in decisions
        )
        counted = [each for each in applied if not self.disowned(each)]
        if len({each.effect_id for each in counted}) < len(counted) or len(counted) > 1 + consents:
            self._violation("once", f"{call.tag} was applied by {' and by '.join(map(str, applied))}")
        self._simulation.note("repeat that a person allowed", call)

    def disowned(self, call):
        """Whether a person said, after this dispatch, that the write had not happened."""
        said = {each.id for each in self._simulation.people.decisions if each.verdict == "not_applied"}
        dispatch = self._witness.dispatch_of(call)
        return dispatch is not None and any(
            event.subject_id == call.effect_id and event.seq > dispatch.seq and event.data.get("command") in said
            for event in self._witness.events
        )

    # From the journal.

    def moved(self, old, row):
        if old and old.status in ENDED and row.status != old.status:
            self._violation("final", f"{row.id[:6]} went from {old.status} to {row.status}")
        if row.status == "paused" and row.reason in ("mismatch", "deadlock", "bad_proposal"):
            (body,) = self._simulation.disk.rows(
                "select body from executions left join contents on execution_id = id and seq = detail_seq where id = ?",
                row.id,
            )[0]
            self._violation("replay", f"{row.id[:6]} is a sound program, and paused with {row.reason}: {body}")

    def recorded(self, event):
        if event.type == "effect_dispatched":
            self._check_cancel(event)
            self._check_pause(event)
        if event.attempt_id and event.type != "attempt_started":
            self._check_owner(event)

    def _own_events(self, event):
        """Those before it, the newest first."""
        return (each for each in reversed(self._witness.events[:-1]) if each.execution_id == event.execution_id)

    def _check_cancel(self, dispatch):
        executions = self._witness.executions
        line = [executions[dispatch.execution_id]]
        while line[-1].parent_id:
            line.append(executions[line[-1].parent_id])
        # A fork or retry that a person made after the cancel is exempt, and so is all below it.
        spared_from = len(line)
        for event in reversed(self._witness.events):
            ids = [row.id for row in line[:spared_from]]
            if event.execution_id not in ids:
                continue
            if event.type == "execution_branched":
                spared_from = ids.index(event.execution_id) + 1
            elif (event.type, event.data.get("kind")) == ("command_accepted", "cancel"):
                self._violation("cancel", f"{line[0].id[:6]} dispatched after {event.execution_id[:6]} was cancelled")

    def _check_pause(self, dispatch):
        dispatches = 1
        for event in self._own_events(dispatch):
            dispatches += event.type == "effect_dispatched"
            kind = event.data.get("kind") if event.type == "command_accepted" else None
            if kind == "continue" and event.source != "recovery":
                return
            if kind in ("pause", "step"):
                if dispatches > (kind == "step"):
                    self._violation("pause", f"{dispatch.execution_id[:6]} dispatched {dispatches} after a {kind}")
                return

    def _check_owner(self, written):
        for event in self._own_events(written):
            if event.type == "attempt_started":
                if event.attempt_id != written.attempt_id:
                    self._violation("fence", f"a replaced attempt wrote {written.type} to {written.execution_id[:6]}")
                return
            if (event.type, event.subject_id, event.attempt_id) == ("system_interrupted", written.attempt_id, None):
                self._violation("fence", f"an interrupted attempt wrote {written.type} to {written.execution_id[:6]}")
