"""Activity: executions grouped into branches, and branches sorted by whether they need a person."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar, cast, get_args

import msgspec

from .records import FOR_PEOPLE, Command, Effect, Execution, Status, Wait
from .transitions import TERMINAL, possible_commands

Group = Literal["needs_attention", "in_progress", "history"]
GROUPS: tuple[Group, ...] = ("needs_attention", "in_progress", "history")
INCOMPLETE = "Ended, response record incomplete"

BranchReason = Literal[
    "unknown_write",
    "approval",
    "takeover",
    "question",
    "budget",
    "paused",
    "command_not_applied",
    "unfinished",
    "child_running",
    "earlier_turn_running",
    "process_running",
    "response_incomplete",
    "ended",
]

_Owned = TypeVar("_Owned", Effect, Wait, Command)
_LABELS: dict[BranchReason, str] = {
    "unknown_write": "Unknown write",
    "approval": "Waiting for approval",
    "takeover": "Waiting for a person to act",
    "question": "Waiting for an answer",
    "budget": "Budget spent",
    "paused": "Paused",
    "command_not_applied": "Ended with a command not applied",
    "child_running": "A child is running",
    "earlier_turn_running": "An earlier turn is running",
    "process_running": "A process is running",
    "response_incomplete": INCOMPLETE,
}
"""The most pressing first. The other reasons are labelled with the status."""
_RANKS = {reason: rank for rank, reason in enumerate(get_args(BranchReason))}


class Records(NamedTuple):
    """The executions of whole runs, and all turns of a conversation or none. Settled records may be left out."""

    executions: Sequence[Execution]
    effects: Sequence[Effect] = ()
    waits: Sequence[Wait] = ()
    commands: Sequence[Command] = ()
    process_owners: Collection[str] = ()
    """The executions that own a running process."""
    chats: Collection[str] = ()
    """Conversations that have messages, although their turns are left out."""


class Branch(msgspec.Struct, frozen=True):
    id: str
    """Its latest execution, which is the target of commands."""
    conversation_id: str
    program: str
    kind: Literal["workflow", "agent", "call"]
    group: Group
    reasons: list[BranchReason]
    """Why it is in its group, the most pressing first."""
    label: str
    """The first reason, in English."""
    about_id: str
    """The execution that the first reason is about."""
    subject: str | None
    """The name of the call that the first reason is about."""
    wait_id: str | None
    """The open wait that settles the first reason."""
    status: Status
    status_reason: str | None
    version: int
    """These three are its latest execution's."""
    linked: bool
    """False where the records do not say which branch this belongs to."""
    executions: list[str]
    """From the first turn to the latest. Early ones may be shared with other branches."""
    children: list[str]
    waits: list[str]
    unknown_writes: list[str]
    commands: list[str]
    """Those that are possible now."""
    key: str | None
    principal: str
    source: str
    started_at: float
    """These four are its first execution's."""
    since: float
    """When it last asked for attention, when its latest unfinished work began, or when it ended. Lists go by this."""
    updated_at: float
    # The rest is content, which the records alone leave empty.
    title: str = ""
    """The start of its first message, or of a workflow's arguments."""
    latest_message: str | None = None
    """The start of it, if the branch has several."""
    error: str | None = None
    erased: bool = False
    withheld: bool = False
    """The caller lacks `content`."""


class Place(NamedTuple):
    """Where a branch stands in its group: at the newest of the records that put it there."""

    at: float
    execution_id: str
    branch_id: str


class _Ground(NamedTuple):
    reason: BranchReason
    at: float
    execution_id: str
    subject: str | None = None
    wait_id: str | None = None


def placed(records: Records) -> list[tuple[Place, Branch]]:
    index = _Index(records)
    return [index.branch(line, linked) for line, linked in _lines(records.executions, records.chats)]


def count_executions(listed: Iterable[Branch]) -> int:
    """An execution that several branches share counts once."""
    return len({each for branch in listed for each in (*branch.executions, *branch.children)})


def _lines(executions: Sequence[Execution], chats: Collection[str]) -> Iterable[tuple[list[Execution], bool]]:
    """Each path from a first execution to one that nothing follows, and whether it is linked."""
    known = {each.id: each for each in executions}
    tops = {each.id: each for each in executions if each.parent_id not in known}
    earlier = {each.id: _predecessor(each, known) for each in tops.values()}
    followed = set(earlier.values())
    chats = {*chats, *(each.conversation_id for each in executions if each.message_id)}
    for latest in tops.values():
        if latest.id in followed:
            continue
        line = [latest]
        while (before := earlier[line[-1].id]) in tops:
            line.append(tops[before])
        first = line[-1]
        outside_the_messages = first.message_id is None and first.conversation_id in chats
        yield line[::-1], not (before or first.parent_id or outside_the_messages)


def _predecessor(execution: Execution, known: dict[str, Execution]) -> str | None:
    """The turn before a turn. A workflow has no messages: its retry carries its branch on, and a fork starts one."""
    if execution.message_id:
        return execution.follows_id
    origin = known.get(execution.origin_id or "")
    return origin.id if origin and origin.key_seed == execution.key_seed else None


def _by_execution(records: Iterable[_Owned]) -> dict[str, list[_Owned]]:
    owned = defaultdict(list)
    for record in records:
        owned[record.execution_id].append(record)
    return owned


def _lacks_response(effect: Effect) -> bool:
    cut_off = effect.state == "failed" and effect.reason in ("interrupted", "cancelled")
    return effect.kind == "model" and (cut_off or effect.state in ("dispatched", "unknown"))


class _Index:
    def __init__(self, records: Records) -> None:
        self._process_owners = records.process_owners
        self._effects = _by_execution(records.effects)
        self._names = {effect.id: effect.name for effect in records.effects}
        self._waits = _by_execution(each for each in records.waits if each.state == "open" and each.kind in FOR_PEOPLE)
        self._pending = _by_execution(
            each for each in records.commands if each.state == "accepted" and each.kind != "cancel"
        )
        self._children = defaultdict(list)
        for execution in records.executions:
            self._children[execution.parent_id].append(execution)

    def branch(self, line: list[Execution], linked: bool) -> tuple[Place, Branch]:
        first, latest, children = line[0], line[-1], self._below(line)
        members = [*line, *children]
        waits = [wait for member in members for wait in self._waits[member.id]]
        unknown = self._writes(members, "unknown")
        group, grounds = self._standing(latest, members, waits, unknown)
        grounds.sort(key=lambda ground: (_RANKS[ground.reason], ground.wait_id is None, ground.at))
        place = Place(*max((ground.at, ground.execution_id) for ground in grounds), latest.id)
        own = self._below([latest]) if children else []
        return place, Branch(
            id=latest.id,
            conversation_id=latest.conversation_id,
            program=latest.program,
            kind=latest.kind,
            group=group,
            reasons=list(dict.fromkeys(ground.reason for ground in grounds)),
            label=_LABELS.get(grounds[0].reason) or latest.status.capitalize(),
            about_id=grounds[0].execution_id,
            subject=grounds[0].subject,
            wait_id=grounds[0].wait_id,
            status=latest.status,
            status_reason=latest.reason,
            version=latest.version,
            linked=linked,
            executions=[each.id for each in line],
            children=[each.id for each in children],
            waits=[each.id for each in waits],
            unknown_writes=[each.id for each in unknown],
            commands=possible_commands(
                latest,
                live_descendants=any(each.status not in (*TERMINAL, "cancelling") for each in own),
                unsettled_writes=bool(self._writes([latest, *own], "unknown", "dispatched")),
            ),
            key=first.start_key,
            principal=first.principal,
            source=first.source,
            started_at=first.created_at,
            since=place.at,
            updated_at=max(max(each.updated_at, each.status_at) for each in members),
        )

    def _standing(
        self, latest: Execution, members: list[Execution], waits: list[Wait], unknown: list[Effect]
    ) -> tuple[Group, list[_Ground]]:
        """The queries that lead to a group's branches (activity.sql) must find each ground, at its time."""
        grounds = [self._waiting(wait) for wait in waits]
        grounds += [_Ground("unknown_write", each.updated_at, each.execution_id, each.name) for each in unknown]
        grounds += [_Ground("paused", each.status_at, each.id) for each in members if each.status == "paused"]
        if grounds:
            return "needs_attention", grounds
        unfinished = {each.id: each for each in members if each.status not in TERMINAL}
        for each in unfinished.values():
            if each.parent_id not in unfinished:
                other: BranchReason = "child_running" if each.parent_id else "earlier_turn_running"
                grounds.append(_Ground("unfinished" if each is latest else other, each.created_at, each.id))
        owners = (each for each in members if each.id in self._process_owners)
        grounds += [_Ground("process_running", each.created_at, each.id) for each in owners]
        if grounds:
            return "in_progress", grounds
        if not any(map(_lacks_response, self._effects[latest.id])):
            return "history", [_Ground("ended", latest.status_at, latest.id)]
        if pending := self._pending[latest.id]:
            return "needs_attention", [_Ground("command_not_applied", each.accepted_at, latest.id) for each in pending]
        return "history", [_Ground("response_incomplete", latest.status_at, latest.id)]

    def _waiting(self, wait: Wait) -> _Ground:
        reason = cast(BranchReason, "unknown_write" if wait.kind == "reconciliation" else wait.kind)
        return _Ground(reason, wait.opened_at, wait.execution_id, self._names.get(wait.effect_id or ""), wait.id)

    def _below(self, executions: list[Execution]) -> list[Execution]:
        found = list(executions)
        for execution in found:
            found += self._children[execution.id]
        return found[len(executions) :]

    def _writes(self, members: list[Execution], *states: str) -> list[Effect]:
        effects = (effect for member in members for effect in self._effects[member.id])
        return [effect for effect in effects if effect.operation == "mutation" and effect.state in states]
