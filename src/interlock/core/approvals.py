"""What an approval asks, what a person may say with it, and what is remembered afterwards."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from .contracts import Contract
from .records import Record

Scope = Literal["call", "execution", "conversation"]

_EVERY_TIME = {
    "requires_confirmation": "its contract requires a confirmation every time",
    "requires_human": "a person has to do it",
    "likely_duplicate": "it is a likely duplicate, which only a person releases",
}


class Approval(Struct, frozen=True, omit_defaults=True):
    """The content of an approval or a takeover."""

    promise: str = ""
    """A digest of the contract."""
    rules: tuple[str, ...] = ()
    """All of the policy's rules that ask for it."""
    barred: tuple[str, ...] = ()
    """Who may not give it."""
    schema: dict[str, Any] = {}
    """The arguments that may be edited."""
    notes: tuple[str, ...] = ()
    description: str = ""
    """The first paragraph of the capability's docstring."""


class Consent(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a person says with an approval."""

    arguments: dict[str, Any] = {}
    """Those that are changed."""
    comment: str | None = None
    scope: Scope = "call"
    when: str | None = None
    expires_in: Annotated[float, Meta(gt=0, le=1e10)] | None = None


class Grant(Record, frozen=True):
    """An approval that covers later calls too."""

    table = "grants"

    id: str
    tenant: str
    conversation_id: str
    execution_id: str
    wait_id: str
    scope: Scope
    name: str
    promise: str
    rules: str
    """As JSON, the rules whose asking it answers. Any other rule still asks."""
    consent_seq: int
    """Its condition may hold arguments, so it is content."""
    granted_by: str
    granted_at: float
    expires_at: float | None = None
    revoked_by: str | None = None
    revoked_at: float | None = None


class Taint(Record, frozen=True):
    """What first brought untrusted output into a conversation."""

    table = "taints"
    key = ("conversation_id",)

    conversation_id: str
    effect_id: str | None
    """None if it was no call, as with attachments or imported history."""
    name: str
    at: float


_decode_approval = msgspec.json.Decoder(Approval | None).decode
decode_consent = msgspec.json.Decoder(Consent | None).decode


def decode_approval(body: bytes) -> Approval:
    return _decode_approval(body) or Approval()


def why_no_grant(reason: str | None, contract: Contract, taint: Taint | None) -> str | None:
    """Why no grant can cover a call that is held for this reason, if none can."""
    if reason in _EVERY_TIME:
        return _EVERY_TIME[reason]
    if taint and contract.risk == "high" and contract.operation == "mutation":
        return f"it is a high-risk write, and the conversation holds untrusted content from {taint.name}"
    return None


BY_LINK = "link:"
"""How the name of whoever answers by a link begins. No principal can have such a name."""


def is_barred(principal: str | None, barred: Sequence[str]) -> bool:
    """The holder of a link may be anyone, and so may be the very person who is barred."""
    return bool(barred) and (principal in barred or (principal or "").startswith(BY_LINK))
