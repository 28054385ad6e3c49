"""Old code gets no old privileges."""

import contextlib
from collections.abc import Callable
from typing import Any

import msgspec

from ...core.contracts import Contract
from ...core.errors import UsageError
from ..operations import Operation

_RISKS = ("low", "medium", "high")
_IDEMPOTENCY = ("none", "key", "natural")

Classifier = Callable[..., Any] | None


def stricter(old: Contract, classify: Classifier, todays: Operation[..., Any] | None) -> tuple[Contract, Classifier]:
    """The old terms, tightened wherever today's namesake is held to more. They are never loosened."""
    if todays is None:
        return old, classify
    new = todays.contract
    writes = new.operation == "mutation" and not (classify and todays.classify)
    contract = msgspec.structs.replace(
        old,
        kind="capability" if new.kind == "capability" else old.kind,
        operation="mutation" if writes else old.operation,
        idempotency=min(old.idempotency, new.idempotency, key=_IDEMPOTENCY.index) if writes else old.idempotency,
        key_lifetime=min(old.key_lifetime, new.key_lifetime),
        settle=max(old.settle, new.settle),
        risk=max(old.risk, new.risk, key=_RISKS.index),
        audience=old.audience if new.audience == "both" else new.audience,
        requires_confirmation=old.requires_confirmation or new.requires_confirmation,
        requires_human=old.requires_human or new.requires_human,
        secret=(*old.secret, *(name for name in new.secret if name not in old.secret)),
    )
    # Today's classifier decides. One that cannot read the old arguments makes the call a write.
    return contract, None if writes else todays.classify if classify and todays.classify else classify


def take_reconciler(old: Operation[..., Any], todays: Operation[..., Any] | None) -> None:
    """A reconciler is often written only once a write is in doubt."""
    if old.reconcile is None and todays and todays.reconcile:
        with contextlib.suppress(UsageError):  # It takes other arguments, so it is for another call.
            old.reconciler(todays.reconcile)
