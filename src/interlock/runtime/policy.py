"""`runtime.policy`: a policy's rules, and what they would have made of past calls."""

import contextlib
import functools
import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ..core.approvals import Taint
from ..core.contracts import Contract
from ..core.errors import PolicyError, UsageError
from ..core.records import DEFAULT_TENANT, Effect, Execution, Verdict
from ..core.retention import Erasure
from ..core.tenants import Tenant
from ..core.values import load
from ..evidence.effects import contract_of
from ..governance import gate, log
from ..governance.lineage import Actor, actors_of
from ..governance.policy import Policy, Ruling
from ..governance.policy_file import Mistake, Mistaken, in_force, parse_policy, policy_text, read_policy
from ..governance.tenants import RULE_PREFIX, own_policy
from ..journal.change import Transaction
from ..journal.reader import Reader
from .parts import Parts

_NOT_BY_POLICY = ("entitlement", "plugin", "definition", "audience")
_CALLS_A_READ = 200


class RuleView(Struct, frozen=True):
    name: str
    decision: Ruling
    when: str
    kinds: list[str]
    self_approval: bool
    message: str | None
    unguarded_argument: str | None
    """An argument that it reads of every capability. It denies those that lack it, and a warning says so."""


class PolicyView(Struct, frozen=True):
    digest: str
    """Events name the policy in force by this."""
    rules: list[RuleView]
    warnings: list[str]


class PolicyReview(Struct, frozen=True):
    state: Literal["none", "valid", "invalid"]
    """`none` if no policy is configured. While the one in force is `invalid`, no call is sent."""
    file: str | None = None
    """Of the policy in force."""
    text: str | None = None
    policy: PolicyView | None = None
    error: str | None = None
    """All of the mistakes in one message."""
    mistakes: list[Mistake] = []


class Difference(Struct, frozen=True):
    effect_id: str
    execution_id: str
    name: str
    arguments: dict[str, Any]
    at: float
    was: Verdict
    was_rule: str | None
    verdict: Verdict
    rule: str
    messages: list[str]


class Shift(Struct, frozen=True):
    """The differences of one capability that are alike."""

    name: str
    was: Verdict
    verdict: Verdict
    rule: str
    calls: int


class Trial(Struct):
    policy: PolicyView
    calls: int = 0
    """How many were decided again."""
    erased: int = 0
    """How many were left out, because their arguments are gone."""
    complete: bool = True
    """False if there are older calls beyond the limit."""
    differences: list[Difference] = []
    """The newest first."""
    unlisted_differences: int = 0
    shifts: list[Shift] = []
    """All differences, listed or not, counted. The most frequent first."""
    unmatched: list[str] = []
    """The rules that held for none of the calls. One may have a misspelt name in it."""


def view_of(policy: Policy) -> PolicyView:
    rules, warnings = [], []
    for name, decision, condition, kinds, self_approval, message in policy.rules:
        argument = None
        names_none = not any(path.startswith("capability") for path in condition.reads)
        if names_none and condition.required and "capability" in kinds:
            argument = min(condition.required)
            warnings.append(
                f"The rule {name!r} reads args.{argument}, so it denies a capability that has no such argument. "
                f'Begin it with `capability.name == "NAME" &&` or with `has(args.{argument}) &&`.'
            )
        rules.append(RuleView(name, decision, condition.source, list(kinds), self_approval, message, argument))
    return PolicyView(policy.digest, rules, warnings)


def chosen(path: str | os.PathLike[str] | None, text: str | None, configured: str | None) -> Policy:
    if text is not None:
        return parse_policy(text)
    if (path := configured if path is None else path) is None:
        raise PolicyError("No policy is configured. Name a file, or set INTERLOCK_POLICY.")
    return read_policy(path)


class _PastCall(NamedTuple):
    effect: Effect
    contract: Contract
    actors: Sequence[Actor]
    arguments: dict[str, Any]
    at: float
    tainted: bool


class Policies:
    """Without a file's `path` or a policy's `text`, a method takes the configured file. Each needs `governance`.

    In a tenant they are about that tenant's own rules. The organization's, which may name other tenants, are not shown.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access
        self._configured = parts.settings.policy
        self._in_tenant = parts.caller.tenant != DEFAULT_TENANT

    def replace(self, text: str | None) -> PolicyReview:
        """Replaces a tenant's own rules, which only ask and deny. None removes them. It binds the next dispatch."""
        self._access.require_first(self._journal, "governance")
        if not self._in_tenant:
            raise UsageError("The organization's policy is the file in the `policy` setting. Only a tenant sets one.")
        caller, digest = self._access.caller, None if text is None else own_policy(text).digest

        def save(tx: Transaction) -> None:
            tx.update(tenant := tx.get(Tenant, caller.tenant), policy=text, version=tenant.version + 1)
            log.record(tx, caller, "policy_set", digest)

        self._parts.govern(save)
        return self.review()

    def _tenants_text(self) -> str | None:
        return self._journal.read(lambda reader: reader.get(Tenant, self._access.caller.tenant)).policy

    def check(self, path: str | os.PathLike[str] | None = None, *, text: str | None = None) -> PolicyView:
        """Raises `PolicyError` with the mistakes, if there are any."""
        return view_of(self._policy(path, text))

    def review(self, *, text: str | None = None) -> PolicyReview:
        """Like `check`, but it gives the mistakes with their places, and answers if no policy is configured."""
        self._access.require_first(self._journal, "governance")
        file = self._configured if text is None and not self._in_tenant else None
        if text is None and self._in_tenant:
            text = self._tenants_text()
        try:
            if file is not None:
                text = policy_text(file)
            if text is None:
                return PolicyReview("none")
            return PolicyReview("valid", file, text, view_of(parse_policy(text) if file else self._policy(None, text)))
        except PolicyError as error:
            mistakes = error.mistakes if isinstance(error, Mistaken) else [Mistake(str(error))]
            return PolicyReview("invalid", file, text, None, str(error), mistakes)

    def test(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        text: str | None = None,
        limit: int = 100_000,
        max_listed: int | None = None,
    ) -> Trial:
        """Decides the latest `limit` calls again and compares. It runs and changes nothing, and needs `content`."""
        # Conditions could be written to spell out arguments, so trying them is reading those.
        for permission in ("governance", "content"):
            self._access.require_first(self._journal, permission)
        policy = self._policy(path, text)
        trial, matched, shifts = Trial(view_of(policy)), set[str](), Counter[tuple[str, Verdict, Verdict, str]]()
        calls, own = self._past_calls(), policy
        if self._in_tenant and (organization := in_force(self._configured)):
            policy = Policy([*organization.rules, *own.rules], own.digest)
        for call in itertools.islice(calls, max(0, limit)):
            if call is None:
                trial.erased += 1
                continue
            if not self._in_tenant and (call.effect.rule or "").startswith(RULE_PREFIX):
                continue  # A tenant's own rule decided it.
            trial.calls += 1
            if found := _decide_again(policy, call, matched):
                shifts[found.name, found.was, found.verdict, found.rule] += 1
                if max_listed is None or len(trial.differences) < max_listed:
                    trial.differences.append(found)
        trial.complete = not any(True for _ in calls)
        trial.unlisted_differences = shifts.total() - len(trial.differences)
        trial.shifts = [Shift(*alike, count) for alike, count in shifts.most_common()]
        trial.unmatched = [rule.name for rule in own.rules if rule.name not in matched]
        return trial

    def _policy(self, path: str | os.PathLike[str] | None, text: str | None) -> Policy:
        self._access.require_first(self._journal, "governance")
        if self._in_tenant:
            text = text if path is None else policy_text(path)
            if text is None and (text := self._tenants_text()) is None:
                raise PolicyError("This tenant has no policy of its own. `interlock policy set FILE` gives it one.")
            return own_policy(text)
        if text is None or self._access.is_owner:
            return chosen(path, text, self._configured)
        vetted = set[str]()
        with contextlib.suppress(PolicyError):
            if policy := in_force(self._configured):
                vetted = {rule.condition.source for rule in policy.rules}
        return parse_policy(text, vetted=vetted)

    def _past_calls(self) -> Iterator[_PastCall | None]:
        """None stands for an erased one. The reads are short and decide nothing, so a slow rule holds up nobody."""
        after = {"created_at": math.inf, "id": ""}
        while executions := self._journal.read(functools.partial(self._executions, after)):
            for execution in executions:
                before: int | None = 2**31 - 1
                while before is not None:
                    calls, before = self._journal.read(functools.partial(_calls_before, execution, before))
                    yield from calls
            after = {"created_at": executions[-1].created_at, "id": executions[-1].id}

    def _executions(self, after: dict[str, Any], reader: Reader) -> list[Execution]:
        self._access.require(reader, "content")
        return reader.all(Execution, "executions_to_try_policy_on", **after, **self._access.scope(reader))


def _calls_before(execution: Execution, seq: int, reader: Reader) -> tuple[list[_PastCall | None], int | None]:
    """Some of the execution's calls, and where the next read goes on."""
    found = reader.all(Effect, "effects_decided", execution=execution.id, before=seq, limit=_CALLS_A_READ)
    further = found[-1].planned_seq if len(found) == _CALLS_A_READ else None
    effects = [effect for effect in found if effect.rule not in _NOT_BY_POLICY]
    if not effects or reader.lookup(Erasure, execution.conversation_id):
        return [None] * len(effects), further
    actors, taint = actors_of(reader, execution), reader.lookup(Taint, execution.conversation_id)
    calls: list[_PastCall | None] = []
    for effect in effects:
        at = effect.first_dispatched_at or effect.updated_at
        tainted = bool(taint and taint.effect_id != effect.id and taint.at <= at)
        arguments = load(reader.content(execution.id, effect.arguments_seq))
        calls.append(_PastCall(effect, contract_of(reader, effect), actors, arguments, at, tainted))
    return calls, further


def _decide_again(policy: Policy, call: _PastCall, matched: set[str]) -> Difference | None:
    """Adds the rules that hold to `matched`."""
    effect, contract, actors, arguments, at, tainted = call
    now = gate.decide(policy, effect.contract_id, contract, actors, arguments, lambda: tainted)
    for actor in actors:
        holding = policy.matches(effect.contract_id, contract, actor, arguments, lambda: tainted)
        matched.update(rule.name for rule in holding)
    if not effect.verdict or now.verdict == effect.verdict:
        return None
    return Difference(
        effect_id=effect.id,
        execution_id=effect.execution_id,
        name=effect.name,
        arguments=arguments,
        at=at,
        was=effect.verdict,
        was_rule=effect.rule,
        verdict=now.verdict,
        rule=now.rule,
        messages=list(now.messages),
    )
