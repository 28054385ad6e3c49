"""What all triggers share: a name, a record in the store, and a start that a redelivery does not repeat."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from ..core.errors import CommandRejected, InterlockError, UsageError
from ..core.failures import for_log
from ..core.records import DEFAULT_TENANT, Caller, Execution
from ..core.retention import SpentId, key_id
from ..core.triggers import TriggerKind, TriggerState
from ..core.values import Limits
from ..engine import admission, authorization
from ..engine.admission import Input, Placement
from ..engine.programs import Program, as_program
from ..engine.secrets import Secret
from ..governance.tenants import tenant_named
from ..journal.change import Transaction
from ..journal.journal import Journal
from ..settings import Settings

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")

declared: "dict[str, Trigger]" = {}
"""The triggers of this process's applications."""


class BadSignature(InterlockError):
    """A delivery is not from its sender, or is too old. Nothing was started."""

    code = "bad_signature"


class TriggerPaused(InterlockError):
    """Nothing was started. The sender is to deliver it again later."""

    code = "trigger_paused"


class Delivery(NamedTuple):
    """What to answer a sender."""

    body: dict[str, Any]
    headers: Mapping[str, str] = {}


class Trigger:
    kind: ClassVar[TriggerKind]
    secrets: tuple[Secret, ...] = ()

    def __init__(self, name: str, program: Program[..., Any], principal: str | None, queue: str, tenant: str) -> None:
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise UsageError(f"{name!r} cannot name a trigger. Use up to 64 letters, digits and the marks _ . -")
        if principal is not None and not (isinstance(principal, str) and principal and principal.isprintable()):
            raise UsageError(f"The trigger {name}: principal must be a name, not {principal!r}.")
        if not isinstance(tenant, str):
            raise UsageError(f"The trigger {name}: tenant must be a name, not {tenant!r}.")
        self.name, self.program, self.queue = name, as_program(program), Placement(queue=queue).queue
        self.tenant = tenant
        self.principal = principal or f"{self.kind}:{name}"
        """No registered name has a colon, so by default nobody else can act under it."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def declare(self) -> None:
        if declared.setdefault(self.name, self) is not self:
            raise UsageError(f"Two triggers are named {self.name}. Rename one.")

    def as_secrets(self, **given: Any) -> None:
        for option, secret in given.items():
            if not isinstance(secret, Secret):
                raise UsageError(f"The trigger {self.name}: {option} takes Secret('NAME'), and never the value itself.")
        self.secrets = tuple(given.values())

    def announce(self, tx: Transaction) -> TriggerState:
        """Saves what it is today. A pause and the counts stay."""
        tx.lock(lock_of(self.name))
        if self.tenant != DEFAULT_TENANT:
            tenant_named(tx, self.tenant)
        today = {"kind": self.kind, "program": self.program.name, "terms": self.terms}
        if (state := tx.lookup(TriggerState, self.tenant, self.name)) is None:
            state = TriggerState(self.tenant, self.name, self.kind, self.program.name, self.terms)
            tx.insert(state)
        elif all(getattr(state, name) == value for name, value in today.items()):
            return state
        return tx.update(state, **today, next_at=self.next_at(state, tx.now))

    @property
    def terms(self) -> str:
        return "{}"

    def next_at(self, earlier: TriggerState, now: float) -> float | None:
        """For a trigger that is new or has changed."""
        return None

    def input_of(self, given: Any, limits: Limits) -> Input:
        """`given` is a dict by parameter name, or else the one argument."""
        args, kwargs = ((), dict(given)) if isinstance(given, Mapping) else ((given,), {})
        return admission.prepare_input(self.program, args, kwargs, limits, keyed=True)

    def start(self, tx: Transaction, state: TriggerState, prepared: Input, placement: Placement, by: str) -> str:
        execution_id = admission.admit(tx, self.program, prepared, Caller(by, self.kind, self.tenant), placement)
        tx.update(state, fired=state.fired + 1, last_at=tx.now, last_execution_id=execution_id, problem=None)
        return execution_id

    def note_problem(self, journal: Journal, error: Exception) -> None:
        problem = error.code if isinstance(error, CommandRejected) else type(error).__name__
        logging.getLogger("interlock").error(
            "The trigger %s could not start (%s).\n%s", self.name, problem, for_log(error)
        )

        def note(tx: Transaction) -> None:
            tx.lock(lock_of(self.name))
            if state := tx.lookup(TriggerState, self.tenant, self.name):
                tx.update(state, problem=problem)

        journal.write(note, self.kind)


class Receiver(Trigger):
    """A trigger that others post to."""

    def check(self, settings: Settings) -> None:
        """Raises unless its secrets are there."""
        raise NotImplementedError

    def receive(self, journal: Journal, settings: Settings, headers: Mapping[str, str], body: bytes) -> Delivery:
        raise NotImplementedError

    def start_once(
        self,
        journal: Journal,
        delivery_id: str,
        prepared: Input,
        conversation: Callable[[Transaction], str | None],
        *,
        by: str,
        untrusted: bool,
        also: Callable[[Transaction, str], None] = lambda tx, execution_id: None,
    ) -> str | None:
        """The new execution, or None for a delivery that came before. Its key outlasts erasing and pruning."""
        # Keyed, so that nobody can take the key of a delivery that is still to come.
        key = f"{self.kind}:{self.name}:{journal.signer.digest('delivery', self.name, delivery_id)}"

        def work(tx: Transaction) -> str | None:
            tx.lock(lock_of(self.name))
            state = tx.lookup(TriggerState, self.tenant, self.name) or self.announce(tx)
            spent = tx.lookup(SpentId, self.tenant, key_id(tx.signer.digest(self.tenant, key)))
            if spent or tx.first(Execution, "execution_by_key", tenant=self.tenant, key=key):
                return None
            if state.paused:
                raise TriggerPaused(f"The trigger {self.name} is paused. Deliver this again later.")
            placement = Placement(key, conversation(tx), queue=self.queue, when_busy="queue")
            execution_id = self.start(tx, state, prepared, placement, by)
            if untrusted:
                authorization.taint(tx.change(execution_id), f"{self.kind}:{self.name}")
            also(tx, execution_id)
            return execution_id

        try:
            return journal.write(work, self.kind, flush=True)
        except (UsageError, CommandRejected) as error:
            self.note_problem(journal, error)
            raise


def lock_of(name: str) -> str:
    return f"trigger {name}"
