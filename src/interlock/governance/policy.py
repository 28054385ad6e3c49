"""A policy's rules, and which of them a call matches."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

from ..core.contracts import Audience, Contract, Idempotency, Risk
from ..core.records import OperationClass
from .condition_types import BOOL, MAP, STRING, Type
from .conditions import Batch, Condition, ConditionFailed, Facts
from .lineage import Actor, CallerKind

Ruling = Literal["allow", "ask", "deny"]

_TERMS = {
    **dict.fromkeys(("name", "kind", "provider", "target", "scope"), STRING),
    "operation": Type("string", get_args(OperationClass)),
    "risk": Type("string", get_args(Risk)),
    "audience": Type("string", get_args(Audience)),
    "idempotency": Type("string", get_args(Idempotency)),
    **dict.fromkeys(("requires_confirmation", "requires_human", "untrusted"), BOOL),
}
_MAX_SHORTLISTS = 512


def variables(kinds: Sequence[str]) -> dict[str, Type]:
    """What a rule about calls of these kinds may read."""
    return {
        "capability": Type("map", fields=_TERMS | {"kind": Type("string", tuple(kinds))}),
        "args": MAP,
        **dict.fromkeys(("principal", "source", "agent", "tenant"), STRING),
        "caller": Type("string", get_args(CallerKind)),
        "tainted": BOOL,
    }


class Rule(NamedTuple):
    name: str
    decision: Ruling
    condition: Condition
    kinds: Sequence[str]
    self_approval: bool
    message: str | None

    def concerns(self, kind: str, parameters: Sequence[str]) -> bool:
        """A rule on an argument passes over the program's own calls that lack it, unless it goes by their names."""
        condition = self.condition
        return kind in self.kinds and (
            kind == "capability" or "capability.name" in condition.reads or condition.required.issubset(parameters)
        )


class Policy:
    def __init__(self, rules: Sequence[Rule], digest: str) -> None:
        self.rules = rules
        self.digest = digest
        self._shortlists: dict[tuple[Any, ...], _Shortlist] = {}

    def matches(
        self, contract_id: str, contract: Contract, actor: Actor, arguments: dict[str, Any], tainted: Callable[[], bool]
    ) -> Sequence[Rule]:
        """The rules that hold. One whose condition fails is among them, as a rule that denies."""
        key = (contract_id, actor, *arguments)
        if (shortlist := self._shortlists.get(key)) is None:
            if len(self._shortlists) >= _MAX_SHORTLISTS:
                self._shortlists.clear()
            rules = [rule for rule in self.rules if rule.concerns(contract.kind, list(arguments))]
            shortlist = self._shortlists[key] = _Shortlist(rules, contract, actor)
        return shortlist.matches(arguments, tainted)


class _Shortlist:
    """The rules that may hold for one caller's calls under one contract.

    In CEL `false && x` and `x && false` are false even if x fails. So a condition that has a value without the
    arguments and the taint has that value for every call, and is evaluated only once.
    """

    def __init__(self, rules: list[Rule], contract: Contract, actor: Actor) -> None:
        terms = {name: "" if (term := getattr(contract, name)) is None else term for name in _TERMS}
        self._facts = Facts((rule.condition for rule in rules), {"capability": terms, **actor._asdict()})
        self._lock = threading.Lock()
        self._certain: list[Rule] = []
        self._open: list[Rule] = []
        for rule in rules:
            try:
                self._certain += [rule] * rule.condition.holds(self._facts, {})
            except ConditionFailed:
                self._open.append(rule)
        reads = {path for rule in self._open for path in rule.condition.reads}
        # A batch would add up the work that each sent condition is allowed, with no pause for other threads.
        conditions = [rule.condition for rule in self._open]
        self._batch = None if any(each.sent for each in conditions) else Batch(conditions)
        self._reads_taint = "tainted" in reads
        self._read = None if "args" in reads else {name for rule in self._open for name in rule.condition.arguments}

    def matches(self, arguments: dict[str, Any], tainted: Callable[[], bool]) -> Sequence[Rule]:
        if not self._open:
            return self._certain
        facts, taint = self._facts, self._reads_taint and tainted()
        if self._read is not None:  # A large argument that no rule reads is not converted.
            arguments = {name: value for name, value in arguments.items() if name in self._read}
        with self._lock:
            facts.set("args", arguments)
            if self._reads_taint:
                facts.set("tainted", taint)
            try:
                if self._batch:
                    return [*self._certain, *itertools.compress(self._open, self._batch.hold(facts, arguments))]
            except ConditionFailed:
                pass
            return [*self._certain, *self._one_by_one(arguments)]

    def _one_by_one(self, arguments: dict[str, Any]) -> Iterator[Rule]:
        for rule in self._open:
            try:
                if rule.condition.holds(self._facts, arguments):
                    yield rule
            except ConditionFailed as failure:
                yield rule._replace(decision="deny", message=f"Its condition failed: {failure}.")
