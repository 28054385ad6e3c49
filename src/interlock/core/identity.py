"""Who may do what, and the log of changes to that. Fields are in the order of their table's columns."""

from typing import Literal, get_args

from .records import Record

Permission = Literal["read", "control", "approve", "content", "diagnostics", "aggregates", "governance"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)

TokenKind = Literal["api", "link", "console"]
"""A `link` opens nothing. It is exchanged, once, for a `console` token."""


class Principal(Record, frozen=True):
    """A person or a service. It is never deleted, since a name that is not registered has no limits."""

    table = "principals"
    key = ("tenant", "name")

    tenant: str
    name: str
    created_at: float
    permissions: str = ""
    """What it may read and command, separated by spaces."""
    entitlements: str = ""
    """What its executions may use, separated by spaces."""
    all_conversations: bool = False
    disabled: bool = False
    version: int = 1
    subject: str | None = None
    """For a person who signs in through the identity provider, a keyed digest of their id there."""


class Token(Record, frozen=True):
    table = "tokens"

    id: str
    tenant: str
    principal: str
    digest: str
    """Keyed, so that nobody who can only write to the database can plant a token."""
    label: str | None
    created_at: float
    created_by: str
    expires_at: float | None = None
    revoked_at: float | None = None
    kind: TokenKind = "api"
    of_owner: bool = False
    """It stands for the store's owner, and `principal` is only the name under which that acts."""


class Share(Record, frozen=True):
    """Access to a conversation for a principal that did not begin it."""

    table = "shares"
    key = ("conversation_id", "principal")

    conversation_id: str
    principal: str


class LogEntry(Record, frozen=True):
    """A change of governance. A tenant's entries are numbered without gaps, and chained."""

    table = "governance_log"
    key = ("tenant", "seq")

    tenant: str
    seq: int
    at: float
    type: str
    principal: str
    source: str
    subject: str | None
    data: str
    mac: bytes
