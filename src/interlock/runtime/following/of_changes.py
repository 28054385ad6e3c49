"""Following all that a caller sees, and the steps and the replies of some conversations."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...core.errors import LimitExceeded
from ...core.notices import Changed, ReplyText, Resync
from ...core.records import Effect
from ...core.text import storable
from ...engine.flights import Flight
from ...governance.access import Access
from ...journal.reader import Reader, listed
from .follower import Batch, Follower, Look, Notice

MAX_NAMED = 20
_MAX_LISTED = 1000
"""Past this many conversations, reading everything again is the shorter way."""
_CHARACTERS_PER_BATCH = 64_000


class _Rights(NamedTuple):
    tenant: str | None
    member: str | None
    reads_content: bool
    oversees: bool
    """Changes of governance concern all conversations, so only one who sees them all is told of every kind."""


class _Reply(NamedTuple):
    """How far one has been told."""

    conversation_id: str
    effect: Effect
    pieces: list[str]
    """The call's own list, which grows."""
    told: int = 0


class ChangesFollower(Follower):
    """Its notices name conversations and hold no state, so they need no flush."""

    def __init__(self, access: Access, reader: Reader, conversations: Collection[str], cursor: str | None) -> None:
        super().__init__(access)
        self._check(reader)
        self.named = frozenset(access.whole_id(each) for each in conversations)
        if len(self.named) > MAX_NAMED:
            raise LimitExceeded(f"A stream follows at most {MAX_NAMED} named conversations. Open another for the rest.")
        self._cursor = cursor
        self._moment: int | None = None
        self._replies: dict[str, _Reply] = {}

    def _check(self, reader: Reader) -> None:
        access = self.access
        access.require(reader, "read")
        scope, content = access.scope(reader), access.may(reader, "content")
        self._rights = _Rights(scope["tenant"], scope["member"], content, access.sees_everything(reader))

    def _is_quiet(self, look: Look) -> bool:
        """Most are at most looks, so this is quick."""
        moment, recent = self._moment, look.recent
        if moment is None or self.behind or self._replies or not self.named.isdisjoint(look.replies):
            return False
        if moment < recent.floor or moment < recent.log_at or (look.news_is_due and moment < recent.news_at):
            return False
        return max(map(recent.changed_at, self.named), default=0) <= moment

    def _next_batch(self, look: Look) -> Batch | None:
        if self._is_quiet(look):
            return None
        recent, caller = look.recent, self.access.caller
        moment = recent.moment_of(self._cursor) if self._moment is None else self._moment
        lost = moment < max(recent.floor, recent.access_at.get((caller.tenant, caller.principal), 0))
        touched = frozenset(each for each in self.named if not lost and recent.changed_at(each) > moment)
        # One that the caller does not see must not show even in the timing of other notices.
        touched = self._seen(look, touched)
        told = lost or self._moment is None or bool(touched) or (look.news_is_due and moment < recent.news_at)
        notices = []
        if told:
            look.news_told += not touched
            key = ("changed", caller.tenant, self._rights, moment, touched)
            notice = None if lost else look.once(key, lambda: self._changed(look, moment, touched))
            if notice is None:
                lost, notice = True, look.once("resync", lambda: Notice("resync", Resync(), recent.cursor()))
            notices = [notice] * (lost or self._moment is None or notice.value != _NOTHING)
        replies = {} if lost else dict(self._replies)
        if self._rights.reads_content and (replies or look.replies):
            notices += self._texts(look, replies)
        behind = any(reply.told < len(reply.pieces) for reply in replies.values())

        def advance() -> None:
            self._moment, self._replies, self.behind = recent.now if told else moment, replies, behind

        return Batch(notices, advance)

    def _changed(self, look: Look, moment: int, touched: frozenset[str]) -> Notice | None:
        recent, tenant = look.recent, self.access.caller.tenant
        news = self._seen(look, look.once(("news", moment), lambda: frozenset(recent.news_since(moment))))
        if len(news) > _MAX_LISTED:
            return None
        governance = (recent.governance_at if self._rights.oversees else recent.plugins_at).get(tenant, 0) > moment
        return Notice("changed", Changed(sorted(news), sorted(touched - news), governance), recent.cursor())

    def _seen(self, look: Look, conversations: frozenset[str]) -> frozenset[str]:
        tenant, member = self._rights[:2]
        if tenant is None or not conversations:
            return conversations

        def ask() -> frozenset[str]:
            among = listed(conversations)
            rows = look.reader.rows("accessible_among", conversations=among, tenant=tenant, member=member)
            return frozenset(each for (each,) in rows)

        return look.once(("seen", tenant, member, conversations), ask)

    def _texts(self, look: Look, replies: dict[str, _Reply]) -> Iterator[Notice]:
        """Brings `replies` up to date."""
        writing: list[Flight] = []
        for conversation_id in self._seen(look, self.named.intersection(look.replies)):
            for flight in look.replies[conversation_id]:
                writing.append(flight)
                if (known := replies.get(flight.effect.id)) is None or known.pieces is not flight.streamed:
                    replies[flight.effect.id] = _Reply(conversation_id, flight.effect, flight.streamed)
        for message_id, reply in tuple(replies.items()):
            over = all(flight.streamed is not reply.pieces for flight in writing) and _is_saved(look, reply.effect)
            pieces = _some(reply.pieces[reply.told :])
            replies[message_id] = reply._replace(told=reply.told + len(pieces))
            if done := over and reply.told + len(pieces) == len(reply.pieces):
                del replies[message_id]
            if pieces or done:
                where = (reply.conversation_id, reply.effect.execution_id, message_id)
                yield Notice("text", ReplyText(*where, storable("".join(pieces)), not reply.told, done))


_NOTHING = Changed([], [], False)


def _some(pieces: list[str]) -> list[str]:
    before = itertools.accumulate(map(len, pieces), initial=0)
    return pieces[: sum(1 for _ in itertools.takewhile(lambda length: length < _CHARACTERS_PER_BATCH, before))]


def _is_saved(look: Look, sent: Effect) -> bool:
    """A call ends a moment before its outcome is committed."""
    saved = look.once(("effect", sent.id), lambda: look.reader.lookup(Effect, sent.execution_id, sent.position))
    return saved is None or saved.state != "dispatched" or saved.dispatches > sent.dispatches
