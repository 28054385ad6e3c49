"""What starts work unasked, and what tells people of waits. Fields are in the order of their table's columns."""

from typing import Literal

from .records import Record

TriggerKind = Literal["schedule", "webhook", "lark"]
Service = Literal["webhook", "slack", "lark"]
NoticeKind = Literal["wait", "reply", "status"]
"""A `reply` answers a chat's message once its turn has ended. A `status` tells that chat that the turn waits."""
NoticeState = Literal["pending", "sent", "dropped"]


class TriggerState(Record, frozen=True):
    table = "triggers"
    key = ("tenant", "name")

    tenant: str
    name: str
    kind: TriggerKind
    program: str
    terms: str
    """For a schedule, its `Timing` as JSON. The worker that started last decides it."""
    paused: Literal["requested", "restored"] | None = None
    next_at: float | None = None
    """The earliest time of a schedule that has been neither run nor skipped."""
    fired: int = 0
    skipped: int = 0
    last_at: float | None = None
    last_execution_id: str | None = None
    problem: str | None = None
    """The class of the error, or the code of the refusal, that kept it from its latest start."""
    requested_at: float | None = None
    """When a person asked for a run of a schedule that has not started yet. It is never missed."""


class ChannelState(Record, frozen=True):
    """It is in the store, so that any process that opens a wait also writes its notices."""

    table = "channels"
    key = ("tenant", "name")

    tenant: str
    name: str
    service: Service
    kinds: str
    """The kinds of wait that it hears of, with a space before and after each."""


class Notice(Record, frozen=True):
    """One message in the outbox. Its text is made when it is sent."""

    table = "notices"
    key = ("subject_id", "channel")

    subject_id: str
    """The wait, or the turn to reply from."""
    channel: str
    tenant: str
    execution_id: str
    kind: NoticeKind
    address: str | None
    """The chat's message that it answers."""
    created_at: float
    due_at: float
    state: NoticeState = "pending"
    tries: int = 0
    link_until: float | None = None
    problem: str | None = None
