"""A conversation as one snapshot. Reading it costs what its page holds, however long the conversation is."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from ..agents import Message
from ..agents.transcript import Turn
from ..core.approvals import Taint
from ..core.paging import cursor_at, place_of
from ..core.records import Conversation, Execution, Wait
from ..core.retention import Erasure
from ..core.values import load
from ..engine.lifecycle import busy_turn
from ..evidence.snapshots import Snapshot, snapshot
from ..evidence.waits import WaitView, wait_view
from ..governance.access import Access
from ..journal.reader import Reader
from .withholding import shown_to

WhenBusy = Literal["queue", "steer", "refuse"]

_END = 2**63 - 1
_MAX_WAITS = 200
_MAX_RESULT_LENGTH = 10_000
_Order = Annotated[int, Meta(ge=0, le=_END)]


class PlacedWait(Struct, frozen=True):
    wait: WaitView
    message_id: str | None
    """The result of the tool call that it holds up or held up, if it belongs to one."""


class ThreadEntry(Struct, frozen=True):
    """A turn, or a workflow that was started in the conversation."""

    execution: Snapshot
    """A brief one. A workflow's has its input too."""
    messages: list[Message]
    """Without their `response`."""
    shortened: list[str]
    """The results among them whose text is cut to 10,000 characters."""
    waits: list[PlacedWait]
    """Its own and its descendants' latest 200 waits for people, open and settled."""
    alternatives: list[str]
    """The turns that follow the same turn as this one, itself included, the oldest first. Each begins a branch."""


class Thread(Struct, frozen=True):
    id: str
    last_turn: str | None
    """Where the branch ends."""
    busy: Snapshot | None
    """The turn that the branch is busy with."""
    when_busy: WhenBusy
    """What becomes of a message meanwhile, unless it says otherwise."""
    entries: list[ThreadEntry]
    """The oldest first."""
    earlier: str | None
    """Pass this as `cursor` for the entries before these."""
    waits: list[WaitView]
    """The oldest 200 open waits for people, of any branch."""
    members: list[str]
    """The principal that began it, then those with whom it is shared."""
    may_share: bool
    tainted_by: str | None
    """What first brought untrusted output into it: a capability, a trigger or `attachments`."""
    erased: bool


def members_of(reader: Reader, conversation: Conversation) -> list[str]:
    shared = reader.rows("shares_of_conversation", conversation=conversation.id)
    return [conversation.principal, *(name for (name,) in shared)]


class ThreadReader:
    """For a conversation that the caller is known to see. `find_turn` refuses an id that is not one of its turns."""

    def __init__(
        self, reader: Reader, access: Access, conversation: Conversation, find_turn: Callable[[str], Execution]
    ) -> None:
        self._reader, self._access, self._conversation, self._find_turn = reader, access, conversation, find_turn
        self._erased = reader.lookup(Erasure, conversation.id) is not None
        self._first_turns = [each for (each,) in reader.rows("thread_first_turns", conversation=conversation.id)]

    def read(self, through: str | None, limit: int, cursor: str | None, when_busy: WhenBusy) -> Thread:
        reader, conversation = self._reader, self._conversation
        last = self._last_turn(through)
        before, turn = _END, last
        if cursor is not None:
            before, turn_id = place_of(cursor, tuple[_Order, str | None])
            turn = None if turn_id is None else self._find_turn(turn_id)
        page, earlier = self._page(turn, before, limit)
        busy = busy_turn(reader, last.id if last else None)
        waits = reader.all(Wait, "thread_open_waits", conversation=conversation.id, limit=_MAX_WAITS)
        taint = reader.lookup(Taint, conversation.id)
        began = conversation.principal == self._access.caller.principal
        return Thread(
            id=conversation.id,
            last_turn=last.id if last else None,
            busy=self._shown(snapshot(reader, busy, brief=True)) if busy else None,
            when_busy=when_busy,
            entries=[self._entry(each) for each in page],
            earlier=earlier,
            waits=[self._shown(wait_view(reader, wait)) for wait in waits],
            members=members_of(reader, conversation),
            may_share=self._access.may(reader, "control" if began else "governance"),
            tainted_by=taint.name if taint else None,
            erased=self._erased,
        )

    def _last_turn(self, through: str | None) -> Execution | None:
        if through is not None:
            return self._reader.first(Execution, "thread_last_turn_through", id=self._find_turn(through).id)
        if not self._first_turns:
            return None
        return self._reader.first(Execution, "execution_latest_turn", conversation=self._conversation.id)

    def _page(self, turn: Execution | None, before: int, limit: int) -> tuple[list[Execution], str | None]:
        """Turns and workflows, in the order in which they were started."""
        reader = self._reader
        turns = reader.rows("thread_turns_back_from", id=turn.id, limit=limit + 1) if turn else []
        since = turns[-1][0] if len(turns) > limit else 0
        where = {"conversation": self._conversation.id, "since": since, "before": before, "limit": limit + 1}
        found = sorted(turns + reader.rows("thread_workflows", **where), reverse=True)
        page = [reader.get(Execution, execution_id) for _, execution_id in reversed(found[:limit])]
        if len(found) <= limit:
            return page, None
        place = found[limit - 1][0]
        return page, cursor_at(place, next((turn_id for order, turn_id in turns if order < place), None))

    def _entry(self, execution: Execution) -> ThreadEntry:
        reader = self._reader
        state = snapshot(reader, execution, brief=True)
        messages, waits, alternatives = [], [], []
        if execution.follows_id:
            alternatives = [each for (each,) in reader.rows("thread_turns_following", id=execution.follows_id)]
        elif execution.message_id:
            alternatives = self._first_turns
        if not self._erased:
            waits = reader.all(Wait, "thread_waits_of_tree", root=execution.id, limit=_MAX_WAITS)[::-1]
            if execution.kind == "workflow":
                state = replace(state, input=load(reader.content(execution.id, 1)))
            else:
                messages = [self._shown(replace(each, response=None)) for each in Turn(reader, execution).messages()]
        long = [each.id for each in messages if each.call and len(each.text) > _MAX_RESULT_LENGTH]
        results = {key: each.id for each in messages if each.call for key in (each.effect_id, each.child_id) if key}
        return ThreadEntry(
            self._shown(state),
            [replace(each, text=each.text[:_MAX_RESULT_LENGTH]) if each.id in long else each for each in messages],
            long,
            [PlacedWait(self._shown(wait_view(reader, wait)), self._held_up(wait, results)) for wait in waits],
            alternatives,
        )

    def _held_up(self, wait: Wait, results: dict[str, str]) -> str | None:
        """`results` are messages by their call's effect and by the child that it started."""
        if wait.effect_id in results:
            return results[wait.effect_id]
        execution_id: str | None = wait.execution_id
        while execution_id and execution_id not in results:
            execution_id = self._reader.get(Execution, execution_id).parent_id
        return execution_id and results[execution_id]

    def _shown(self, view: Any) -> Any:
        return shown_to(self._access, self._reader, view)
