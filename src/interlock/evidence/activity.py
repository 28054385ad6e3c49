"""Activity, read from the journal a page at a time.

Indexes give leads to a group's branches, the newest first. Only the records around those are read, and
core/activity.py says which branches they make and where each stands.
"""

import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from ..core.activity import GROUPS, Branch, Group, Place, Records, placed
from ..core.paging import BadCursor, Listing, cursor_at, place_of
from ..core.processes import Process
from ..core.records import Command, Effect, Execution, Status, Wait
from ..journal.reader import Reader, listed
from .branch_texts import has_words, inputs_of, is_named, with_texts
from .snapshots import commands_for

MAX_LEADS = 2000
"""One request follows no more in each group, beyond those that fill its page."""
MAX_LOOKED_UP = 200
"""An id, key or conversation that leads to more executions than this is left to the walk through the group."""

_BATCH = 500
_LAST = chr(sys.maxunicode)

_Id = Annotated[str, Meta(pattern=rf"^[\w{_LAST}-]*$")]
_Stage = Literal["all", "named", "unnamed"]
"""A search first gives what it finds by id, key or conversation, however old, and then walks through the rest."""
_Placed = tuple[Place, Branch]


class Wanted(NamedTuple):
    search: str | None = None
    program: str | None = None
    status: Status | None = None
    principal: str | None = None
    source: str | None = None
    conversation: str | None = None
    since: float | None = None
    until: float | None = None

    def admits(self, branch: Branch) -> bool:
        return (
            self.program in (None, branch.program)
            and self.status in (None, branch.status)
            and self.principal in (None, branch.principal)
            and self.source in (None, branch.source)
            and self.conversation in (None, branch.conversation_id)
            and (self.since is None or branch.since >= self.since)
            and (self.until is None or branch.since < self.until)
        )


class Viewer(NamedTuple):
    scope: dict[str, str | None]
    tenant: str
    reads_content: bool


class Branches(Listing[Branch]):
    searched_to: float | None = None
    """Set if the page is short because the search stopped at this time. `next` goes on from there."""


class BranchCount(Struct, frozen=True):
    count: int
    more: bool
    """Counting stopped here, and there may be more."""


class ActivityCounts(Struct, frozen=True):
    needs_attention: BranchCount
    in_progress: BranchCount
    history: BranchCount


class Activity:
    def __init__(self, reader: Reader, viewer: Viewer, wanted: Wanted) -> None:
        self._reader, self._viewer, self._wanted = reader, viewer, wanted
        self._top = Place(sys.float_info.max if wanted.until is None else wanted.until, _LAST, _LAST)
        self._keys: dict[str, str] = {}
        self._forked: set[str] = set()

    def page(self, only: Group | None, limit: int, cursor: str | None) -> Branches:
        groups, stage, after = [only] if only else list(GROUPS), None, self._top
        if cursor:
            group, stage, *place = place_of(cursor, tuple[Group, _Stage | None, float, _Id, _Id])
            if group not in groups:
                raise BadCursor(f"That cursor belongs to the group {group}. Pass it with that, or start without one.")
            groups, after = groups[groups.index(group) :], min(after, Place(*place))  # type: ignore[arg-type]
        page, last = Branches(), cursor or cursor_at(groups[0], None, *after)
        for group, reached, at, branch in self._through(groups, stage, after, limit):
            if len(page) == limit:
                page.next = last
                break
            last = cursor_at(group, reached, *at)
            if branch is None:
                page.next, page.searched_to = last, at.at
                break
            page.append(branch)
        page[:] = with_texts(self._reader, [self._with_exact_commands(each) for each in page])
        return page

    def counts(self, up_to: int) -> ActivityCounts:
        return ActivityCounts(*(self._count(group, up_to) for group in GROUPS))

    def _count(self, group: Group, up_to: int) -> BranchCount:
        count = 0
        for *_, branch in self._through([group], None, self._top, up_to):
            if branch is None or count == up_to:
                return BranchCount(count, True)
            count += 1
        return BranchCount(count, False)

    def _through(
        self, groups: list[Group], stage: _Stage | None, after: Place, limit: int
    ) -> Iterator[tuple[Group, _Stage, Place, Branch | None]]:
        """The wanted branches in order. No branch stands for the place where a walk gave up."""
        for group in groups:
            named = self._named() if stage in (None, "named") and self._wanted.search else []
            stage = stage or ("named" if 0 < len(named) <= MAX_LOOKED_UP else "all")
            if stage == "named":
                for place, branch in self._among(named, group, stage, after):
                    yield group, stage, place, branch
                stage, after = "unnamed", self._top
            for place, found in self._walk(group, stage, after, limit):
                yield group, stage, place, found
            stage, after = None, self._top

    def _named(self) -> list[str]:
        typed = self._wanted.search or ""
        bounds = {"low": typed, "high": typed + _LAST, "id_low": typed.lower(), "id_high": typed.lower() + _LAST}
        return self._looked_up("activity_named", own_tenant=self._viewer.tenant, **bounds)

    def _looked_up(self, query: str, **where: Any) -> list[str]:
        return [row[0] for row in self._reader.rows(query, limit=MAX_LOOKED_UP + 1, **where, **self._viewer.scope)]

    def _walk(self, group: Group, stage: _Stage, after: Place, limit: int) -> Iterator[tuple[Place, Branch | None]]:
        if self._wanted.conversation is not None:
            members = self._looked_up("activity_of_conversation", conversation=self._wanted.conversation)
            if len(members) <= MAX_LOOKED_UP:
                yield from self._among(members, group, stage, after)
                return
        # Most pages are filled by the first try. A branch may have several leads.
        for most in (2 * limit + 10, MAX_LEADS):
            leads, size = self._leads(group, after, most), min(limit + 10, _BATCH)
            done = 0
            while batch := leads[done : done + size]:
                floor = Place(*batch[-1], "")
                for place, branch in self._among([each for _, each in batch], group, stage, after):
                    if place >= floor:  # Others may lie between the floor and an older one.
                        yield place, branch
                after, done, size = min(after, floor), done + size, _BATCH
            if len(leads) < most:
                return
        yield after, None

    def _leads(self, group: Group, after: Place, most: int) -> list[tuple[float, str]]:
        wanted, scope = self._wanted, self._viewer.scope
        filters = {name: getattr(wanted, name) for name in ("program", "status", "principal", "source", "conversation")}
        return self._reader.rows(
            f"leads_to_{group}",
            since=wanted.since or 0.0,
            at=after.at,
            id=after.execution_id + " " * bool(after.branch_id),  # Within a lead's branches, it is followed again.
            narrowed=any(value is not None for value in (*filters.values(), scope["tenant"])),
            limit=most,
            **filters,
            **scope,
        )

    def _among(self, execution_ids: Sequence[str], group: Group, stage: _Stage, after: Place) -> list[_Placed]:
        """The wanted branches around these executions that come after a place."""
        found = [
            (place, branch)
            for place, branch in placed(self._records(execution_ids))
            if branch.group == group and place < after and self._wanted.admits(branch)
        ]
        return sorted(self._searched(found, stage), key=lambda pair: pair[0], reverse=True)

    def _searched(self, found: list[_Placed], stage: _Stage) -> list[_Placed]:
        if not (typed := self._wanted.search):
            return found
        named, others = list[_Placed](), list[_Placed]()
        for pair in found:
            (named if is_named(pair[1], typed, self._keys) else others).append(pair)
        if stage == "named":
            return named
        # Without `content` no input is read, so neither the result nor its timing tells what one says.
        inputs = inputs_of(self._reader, [branch for _, branch in others]) if self._viewer.reads_content else {}
        return [pair for pair in others if has_words(pair[1], typed, inputs)] + (named if stage == "all" else [])

    def _records(self, execution_ids: Sequence[str]) -> Records:
        reader = self._reader
        executions = reader.all(Execution, "activity_executions", ids=listed(execution_ids)) if execution_ids else []
        if not executions:
            return Records([])
        self._keys |= {each.id: each.start_key for each in executions if each.start_key}
        self._forked |= {each.id for each in executions if each.origin_id}
        members, conversations = listed(each.id for each in executions), {each.conversation_id for each in executions}
        return Records(
            executions,
            reader.all(Effect, "activity_effects", ids=members),
            reader.all(Wait, "activity_waits", ids=members),
            reader.all(Command, "activity_commands", ids=members),
            {each.execution_id for each in reader.all(Process, "processes_running_in", ids=members)},
            chats=[row[0] for row in reader.rows("activity_chats", ids=listed(conversations))],
        )

    def _with_exact_commands(self, branch: Branch) -> Branch:
        """Near an unsettled write, fork and retry depend on the checkpoint, which the grouped records do not tell."""
        inherits = "retry" in branch.commands and branch.id in self._forked
        if not inherits and ("fork" in branch.commands or branch.status == "cancelling"):
            return branch
        execution = self._reader.get(Execution, branch.id)
        if self._reader.kept_content(branch.id, 1) is None:
            return branch
        return replace(branch, commands=commands_for(self._reader, execution))
