"""What stays on record of content that was erased, and of executions that were pruned."""

import time

from msgspec.structs import astuple

from .errors import CommandRejected, NotFound
from .records import Record, Status
from .values import canonical

ERASED = b""
"""What an erased body is replaced with. It is not JSON, so nothing can take it for a value."""
ERASED_VALUE = b'"<erased>"'
"""What a view shows in place of an erased result or error."""


class Erased(CommandRejected):
    """The content that a read, a command or a start needs was erased."""

    def __init__(self, message: str) -> None:
        super().__init__("erased", message)


class Pruned(NotFound):
    """The execution was pruned."""

    code = "pruned"


class Erasure(Record, frozen=True):
    """The conversation's content is gone, and it takes no more."""

    table = "erasures"
    key = ("conversation_id",)

    conversation_id: str
    principal: str
    at: float

    @property
    def notice(self) -> str:
        return (
            f"The content of the conversation {self.conversation_id!r} was erased by {self.principal} "
            f"at {moment(self.at)}."
        )


class Tombstone(Record, frozen=True):
    """A pruned execution, and the head that its chain had."""

    table = "tombstones"

    id: str
    tenant: str
    run_id: str
    conversation_id: str
    program: str
    status: Status
    head_seq: int
    head_mac: bytes
    pruned_at: float
    mac: str = ""
    """`signer.digest(*tombstone.signed)`, so that nobody without the key can pass a removal off as pruning."""

    @property
    def signed(self) -> tuple[str, bytes]:
        return "tombstone", canonical(astuple(self)[:-1])

    @property
    def notice(self) -> str:
        return f"Execution {self.id} ({self.status}) was pruned at {moment(self.pruned_at)}."


class SpentId(Record, frozen=True):
    """A pruned execution's start key, as a keyed digest, or the id of one of its commands. It never works again."""

    table = "spent_ids"
    key = ("tenant", "id")

    tenant: str
    id: str
    execution_id: str


class Leftover(Record, frozen=True):
    """A pruned execution whose events up to `seq`, with their content and effects, are yet to be deleted."""

    table = "leftovers"

    id: str
    seq: int


def key_id(digest: str) -> str:
    """The id under which a start key is spent, from the digest of its tenant and itself. Its steer has the same."""
    return f"start-{digest}"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))
