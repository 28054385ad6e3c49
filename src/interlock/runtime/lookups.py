"""`runtime.lookups`: the small reads that it takes to find an execution again, and to follow it."""

from msgspec import Struct

from ..core.errors import NotFound
from ..core.records import Execution, Status
from ..core.text import shorten, storable
from ..evidence.checkpoints import retry_of
from ..journal.reader import Reader
from .parts import Parts


class Standing(Struct, frozen=True):
    """Where an execution stands, without any content."""

    id: str
    program: str
    status: Status
    reason: str | None
    version: int
    depth: int
    """How many parents it has."""
    last_event: int
    """The `seq` of its latest event."""
    held: bool
    """It is paused, and no command to go on is saved."""


class LatestChat(Struct, frozen=True):
    conversation_id: str | None


class Lookups:
    """Each needs `read`."""

    def __init__(self, parts: Parts) -> None:
        self._journal = parts.journal
        self._access = parts.access

    def family(self, execution_id: str) -> list[Standing]:
        """The execution, then its descendants."""

        def members(reader: Reader) -> list[Execution]:
            first = self._access.find(reader, Execution, execution_id)
            return [first, *reader.all(Execution, "executions_below", id=first.id)]

        return [_standing(each) for each in self._journal.read(members)]

    def latest_try(self, execution_id: str) -> Standing:
        """The execution or, if it was retried, the last of its retries."""

        def follow(reader: Reader) -> Execution:
            latest = self._access.find(reader, Execution, execution_id).id
            while retry := retry_of(reader, latest):
                latest = retry
            return reader.get(Execution, latest)

        return _standing(self._journal.read(follow))

    def by_key(self, key: str) -> Standing:
        """The execution that was started with this key."""

        def holder(reader: Reader) -> Execution:
            self._access.require(reader, "read")
            tenant = self._access.caller.tenant
            found = reader.first(Execution, "execution_by_key", tenant=tenant, key=key) if key.isprintable() else None
            if found is None or not self._access.sees(reader, found.conversation_id):
                raise NotFound(f"No execution has the key {shorten(storable(key), 60)!r}.")
            return found

        return _standing(self._journal.read(holder))

    def latest_chat(self, agent: str) -> str | None:
        """The conversation of an agent's latest `interlock chat`. For a token, the latest in which it wrote itself."""
        where = {"agent": agent, "forced_call": f"{agent}/call", "principal": self._access.caller.principal}

        def latest(reader: Reader) -> str | None:
            self._access.require(reader, "read")
            scope = self._access.scope(reader)
            return reader.value("accessible_latest_chat", **where, **scope) if agent.isprintable() else None

        return self._journal.read(latest)


def _standing(it: Execution) -> Standing:
    held = it.status == "paused" and it.resume_seq is None
    return Standing(it.id, it.program, it.status, it.reason, it.version, it.depth, it.head_seq, held)
