"""The part of `Runtime` that lists executions and waits."""

import sys
from collections.abc import Callable
from typing import Annotated, Literal, TypedDict, Unpack

from msgspec import Meta

from ..core.activity import GROUPS, Group
from ..core.errors import UsageError
from ..core.paging import Listing, cut, place_of
from ..core.records import Effect, Execution, Status, Wait
from ..core.text import storable
from ..evidence.activity import Activity, ActivityCounts, Branches, Viewer, Wanted
from ..evidence.effects import EffectView, effect_view
from ..evidence.snapshots import Snapshot, snapshot
from ..evidence.waits import WaitView, wait_view
from ..journal.reader import Reader
from .inbox_counts import InboxCounts, inbox_counts
from .parts import Parts
from .withholding import V, shown_to

InboxKind = Literal["reconciliation", "approval", "takeover", "question", "budget"]

_END = 2**63 - 1
_Order = Annotated[int, Meta(ge=0, le=_END)]
_Seq = Annotated[int, Meta(ge=0, lt=2**31)]
_Id = Annotated[str, Meta(pattern=r"^[\w-]*$")]


class ActivityFilters(TypedDict, total=False):
    search: str | None
    """The start of an id, a key or a conversation's id; or words of a program's name or, for those with `content`,
    of the first or latest message."""
    program: str | None
    status: Status | None
    """These two are the latest execution's."""
    principal: str | None
    source: str | None
    """These two are the first execution's."""
    conversation: str | None
    since: float | None
    until: float | None
    """These two bound `Branch.since`."""


class Reading:
    """A list goes on from `cursor`, which is the `next` of the page before it, with the same filters."""

    _parts: Parts

    def executions(
        self,
        *,
        status: Status | None = None,
        program: str | None = None,
        conversation: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Listing[Snapshot]:
        """The newest first, without their effects."""
        conversation = self._parts.access.whole_id(conversation)
        query = "executions_newest" if conversation is None else "executions_newest_of_conversation"
        where = {"status": askable(status), "program": askable(program), "conversation": askable(conversation)}

        def page(reader: Reader) -> Listing[Snapshot]:
            at, place = place_of(cursor, tuple[float, _Order]) if cursor else (sys.float_info.max, _END)
            rows = reader.rows(
                query, at=at, place=place, limit=one_more(limit), **where, **self._parts.access.scope(reader)
            )
            found = cut([(row[0], Execution(*row[1:])) for row in rows], limit, lambda row: (row[1].created_at, row[0]))
            return self._shown(reader, [snapshot(reader, each, brief=True) for _, each in found], found.next)

        return self._parts.show("read", page)

    def activity(
        self,
        *,
        group: Group | None = None,
        limit: int = 100,
        cursor: str | None = None,
        **filters: Unpack[ActivityFilters],
    ) -> Branches:
        """Branches that need attention, then those in progress, then history; in each, the newest first.

        One call looks only so far. If it stops before the page is full, it says where in `searched_to`.
        """
        if group is not None and group not in GROUPS:
            raise UsageError(f"The groups are {', '.join(GROUPS)}. There is no {group!r}.")

        def page(reader: Reader) -> Branches:
            found = self._activity(reader, filters).page(group, one_more(limit) - 1, cursor)
            found[:] = self._shown(reader, found)
            return found

        self._parts.note_exits()
        return self._parts.journal.show(page)

    def activity_counts(self, *, up_to: int = 1000, **filters: Unpack[ActivityFilters]) -> ActivityCounts:
        """How many branches each group has. It costs about as much as listing them."""
        return self._parts.journal.show(lambda reader: self._activity(reader, filters).counts(one_more(up_to) - 1))

    def _activity(self, reader: Reader, filters: ActivityFilters) -> Activity:
        self._parts.access.require(reader, "read")
        wanted = Wanted(**filters)
        texts = {name: askable(value) for name, value in filters.items() if isinstance(value, str)}
        texts["conversation"] = self._parts.access.whole_id(texts.get("conversation"))
        texts["search"] = askable((wanted.search or "").strip())
        viewer = Viewer(
            self._parts.access.scope(reader),
            self._parts.access.caller.tenant,
            self._parts.access.may(reader, "content"),
        )
        return Activity(reader, viewer, wanted._replace(**texts))  # type: ignore[arg-type]

    def inbox(
        self,
        limit: int = 1000,
        *,
        kind: InboxKind | None = None,
        conversation: str | None = None,
        cursor: str | None = None,
    ) -> Listing[WaitView]:
        """The open waits for people, the oldest first."""
        conversation = self._parts.access.whole_id(conversation)
        query = "inbox" if conversation is None else "inbox_of_conversation"
        where = {"kind": askable(kind), "conversation": askable(conversation)}

        def page(reader: Reader) -> Listing[WaitView]:
            at, seq, last = place_of(cursor, tuple[float, _Seq, _Id]) if cursor else (-1.0, 0, "")
            bounds = {"at": at, "seq": seq, "id": last, "now": reader.now, "limit": one_more(limit)}
            waits = reader.all(Wait, query, **bounds, **where, **self._parts.access.scope(reader))
            found = cut(waits, limit, lambda wait: (wait.opened_at, wait.opened_seq, wait.id))
            return self._shown(reader, [wait_view(reader, wait) for wait in found], found.next)

        return self._parts.show("read", page)

    def inbox_counts(self) -> InboxCounts:
        return self._parts.journal.show(lambda reader: inbox_counts(reader, self._parts.access))

    def wait_view(self, wait_id: str) -> WaitView:
        return self._show(lambda reader: [wait_view(reader, self._parts.access.find(reader, Wait, wait_id))])[0]

    def effect_view(self, effect_id: str) -> EffectView:
        return self._show(lambda reader: [effect_view(reader, self._parts.access.find(reader, Effect, effect_id))])[0]

    def _show(self, views: Callable[[Reader], list[V]]) -> list[V]:
        """`views` keeps to the conversations that the caller sees. This takes out what it may not read in them."""
        return self._parts.show("read", lambda reader: self._shown(reader, views(reader)))

    def _shown(self, reader: Reader, views: list[V], next: str | None = None) -> Listing[V]:
        return Listing([shown_to(self._parts.access, reader, view) for view in views], next)


def one_more(limit: int) -> int:
    """The row after a page shows that the list goes on."""
    if limit < 1:
        raise UsageError(f"A limit is 1 or more, not {limit}.")
    return min(limit, 2**31) + 1


def askable(text: str | None) -> str | None:
    """Spells out what no store can hold, so that it matches nothing."""
    return text and storable(text).replace("\0", "\\x00")
