"""Programs see, and end with, what really happened."""

import json

from .. import plans


class Outcomes:
    def __init__(self, simulation):
        self._simulation = simulation
        self._rows = simulation.disk.rows
        self._violation = simulation.violation
        self._seen = {}

    def commits_were_lost(self):
        """A query whose outcome was not flushed may run again, and give another."""
        self._seen.clear()

    def program_saw(self, execution_id, attempt_id, node, value):
        if self._simulation.kernel.over or attempt_id in self._simulation.witness.misinformed:
            return
        self._simulation.trace(f"[{execution_id[:6]}] sees {node.tag} = {value}")
        if node.kind == "steers" and not value:
            return  # Finding none leaves no record.
        if (first := self._seen.setdefault((execution_id, node.tag), value)) != value:
            self._violation("replay", f"{execution_id[:6]} saw {node.tag} as {first!r}, and on replay as {value!r}")
        self._check_true(execution_id, node, value)

    def model_was_shown(self, call_ids, result_ids):
        self._simulation.note("model call", result_ids)
        if sorted(call_ids) != sorted(result_ids):
            self._violation("result", f"a model was shown the calls {call_ids} with results for {result_ids}")

    def model_heard(self, execution_id, attempt_id, node, value):
        if attempt_id not in self._simulation.witness.misinformed:
            self._check_true(execution_id, node, value)

    def _check_true(self, execution_id, node, value):
        if not self._is_true(execution_id, node, value):
            checker = "answer" if node.kind in ("ask", "signal") else "result"
            self._violation(checker, f"{execution_id[:6]} saw {node} as {value!r}, which is not what happened")

    def _is_true(self, execution_id, node, value):
        simulation = self._simulation
        if node.kind not in ("write", "insist", "query", "ask", "signal", "steers", "agent"):
            return True
        if node.kind == "query":
            return value == "unreachable" or (value in simulation.world.readings and value.startswith(f"{node.tag}="))
        if any(call.tag == node.tag and call.receipt == value for call in simulation.world.writes):
            return True
        line = simulation.witness.origins(execution_id)
        decisions = [
            each
            for each in simulation.people.saved_decisions()
            if (each.wait.execution_id if each.wait else each.target) in line
        ]
        if node.kind in ("steers", "agent"):
            return len(set(value)) == len(value) and set(value) <= {each.payload.get("text") for each in decisions}
        about = [each for each in decisions if node.tag in (each.tag, each.payload.get("name"))]
        match value:
            case "denied":
                return any(each.verdict == "reject" for each in about)
            case "unknown":
                return any(each.verdict == "abandon" for each in about)
            case "expired":
                return node.seconds is not None or "hasty" in node.service
            case "refused" | "reported":
                return bool(node.service)  # `check_at_end` holds the record against the world.
        return any(each.payload.get("value") == value for each in about)

    def check_at_end(self):
        self._check_writes()
        for execution_id, status, given, detail in self._rows(
            "select id, status, input.body, detail.body from executions "
            "join contents input on input.execution_id = id and input.seq = 1 "
            "join contents detail on detail.execution_id = id and detail.seq = detail_seq order by executions.rowid"
        ):
            result, given = json.loads(detail), json.loads(given)
            plan = plans.decode(given.get("plan") or given["prompt"])
            may_fail_with = ("ModelUnavailable", "TimeoutError") if plan.kind == "agent" else ("Broken",)
            if status == "failed" and result["type"] not in may_fail_with:
                self._violation("result", f"{execution_id[:6]} failed:\n{result.get('traceback') or result}")
            elif status == "completed" and plan.kind == "agent":
                self._check_result(execution_id, plan, reply := json.loads(result))
                self._check_steers(execution_id, reply[plan.tag])
            elif status == "completed":
                self._check_result(execution_id, plan, result)
            elif status == "cancelled" and not self._was_cancelled(execution_id):
                self._violation("result", f"{execution_id[:6]} is cancelled, and nobody asked for that")

    def _check_steers(self, execution_id, heard):
        for each in self._simulation.people.saved_decisions():
            if (each.kind, each.target) == ("steer", execution_id) and each.payload["text"] not in heard:
                self._violation("result", f"{execution_id[:6]} completed, and its model never heard {each.id}")

    def _was_cancelled(self, execution_id):
        targets = {each.target for each in self._simulation.people.saved_decisions() if each.kind == "cancel"}
        while execution_id and execution_id not in targets:
            execution_id = self._simulation.witness.executions[execution_id].parent_id
        return bool(execution_id)

    def _check_result(self, execution_id, plan, result):
        needed = list(_needed(plan, result))
        if {node.tag for node in needed} != result.keys():
            self._violation("result", f"{execution_id[:6]} completed {plan} with {result}")
            return
        for node in needed:
            value = result[node.tag]
            seen = self._seen.get((execution_id, node.tag), value)
            if seen != value or not self._is_true(execution_id, node, value):
                self._violation("result", f"{execution_id[:6]} completed with {value!r} for {node}")
            if node.kind in ("child", "spawn") and isinstance(value, dict) and value not in self._results():
                self._violation("result", f"{execution_id[:6]} has a result for {node.tag} that no child had")
        steers = [text for node in needed if node.kind == "steers" for text in result[node.tag]]
        if len(set(steers)) < len(steers):
            self._violation("result", f"{execution_id[:6]} got a steer twice: {steers}")

    def _results(self):
        query = "select body from executions join contents on execution_id = id and seq = detail_seq"
        return [json.loads(body) for (body,) in self._rows(f"{query} where status = 'completed'")]

    def _check_writes(self):
        """The journal never denies a write that happened, unless a person did."""
        for call in self._simulation.world.writes:
            if call.applied and not self._simulation.safety.disowned(call):
                for state, reason in self._rows("select state, reason from effects where id = ?", call.effect_id):
                    if state not in ("succeeded", "unknown") and not self._was_reported(call):
                        self._violation("truth", f"{call} was applied, and is recorded as {state} ({reason})")

    def _was_reported(self, call):
        return any(
            (event.subject_id, event.data.get("dispatch"), event.data.get("reason"))
            == (call.effect_id, call.dispatch, "reported")
            for event in self._simulation.witness.events
        )


def _needed(node, result):
    """The nodes that must have a value, given who won each race."""
    if node.kind in ("race", "timeout"):
        yield node
        if (winner := result.get(node.tag)) is not None:
            yield from _needed(node.parts[winner], result)
    elif node.parts and node.kind not in plans.OWN_EXECUTION:
        if node.kind in ("parallel", "pool", "agent"):
            yield node
        for part in node.parts:
            yield from _needed(part, result)
    else:
        yield node
