"""Activity: executions grouped into branches, and branches sorted by whether they need a person."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

import msgspec

from .records import FOR_PEOPLE, Command, Effect, Execution, Status, Wait
from .transitions import TERMINAL, possible_commands

Group = Literal["needs_attention", "in_progress", "history"]
GROUPS: tuple[Group, ...] = ("needs_attention", "in_progress", "history")
INCOMPLETE = "Ended, response record incomplete"

_Owned = TypeVar("_Owned", Effect, Wait, Command)
_WAIT_LABELS = {
    "reconciliation": "Unknown write",
    "approval": "Waiting for approval",
    "takeover": "Waiting for a person to act",
    "question": "Waiting for an answer",
    "budget": "Budget spent",
}


class Records(NamedTuple):
    """The executions of whole conversations. Of the other records, settled ones may be left out."""

    executions: Sequence[Execution]
    effects: Sequence[Effect] = ()
    waits: Sequence[Wait] = ()
    commands: Sequence[Command] = ()
    process_owners: Collection[str] = ()
    """The executions that own a running process."""


class Branch(msgspec.Struct, frozen=True):
    id: str
    """Its latest execution, which is the target of commands."""
    conversation_id: str
    program: str
    group: Group
    label: str
    status: Status
    linked: bool
    """False where the records do not say which branch this belongs to."""
    executions: list[str]
    """From the first turn to the latest. Early ones may be shared with other branches."""
    children: list[str]
    waits: list[str]
    unknown_writes: list[str]
    commands: list[str]
    updated_at: float
    title: str = ""
    """The latest message. It is content, so the records alone leave it empty."""


def branches(records: Records) -> list[Branch]:
    """Those that need attention first, then those in progress, then history; in each, the newest first."""
    index = _Index(records)
    found = [index.branch(line, linked) for line, linked in _lines(records.executions)]
    return sorted(found, key=lambda branch: (GROUPS.index(branch.group), -branch.updated_at, branch.id))


def count_executions(listed: Iterable[Branch]) -> int:
    """An execution that several branches share counts once."""
    return len({each for branch in listed for each in (*branch.executions, *branch.children)})


def _lines(executions: Sequence[Execution]) -> Iterable[tuple[list[Execution], bool]]:
    """Each path from a first execution to one that nothing follows, and whether it is linked."""
    known = {each.id: each for each in executions}
    tops = {each.id: each for each in executions if each.parent_id not in known}
    earlier = {each.id: _predecessor(each, known) for each in tops.values()}
    followed = set(earlier.values())
    chats = {each.conversation_id for each in executions if each.message_id}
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
        self._waits = _by_execution(each for each in records.waits if each.state == "open" and each.kind in FOR_PEOPLE)
        self._pending = _by_execution(
            each for each in records.commands if each.state == "accepted" and each.kind != "cancel"
        )
        self._children = defaultdict(list)
        for execution in records.executions:
            self._children[execution.parent_id].append(execution)

    def branch(self, line: list[Execution], linked: bool) -> Branch:
        latest, children = line[-1], self._below(line)
        members = [*line, *children]
        waits = [wait for member in members for wait in self._waits[member.id]]
        unknown = self._writes(members, "unknown")
        group, label = self._standing(latest, members, waits, unknown)
        own = self._below([latest])
        return Branch(
            id=latest.id,
            conversation_id=latest.conversation_id,
            program=latest.program,
            group=group,
            label=label,
            status=latest.status,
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
            updated_at=max(max(each.updated_at, each.status_at) for each in members),
        )

    def _standing(
        self, latest: Execution, members: list[Execution], waits: list[Wait], unknown: list[Effect]
    ) -> tuple[Group, str]:
        kinds = {wait.kind for wait in waits} | ({"reconciliation"} if unknown else set())
        if pressing := next((kind for kind in FOR_PEOPLE if kind in kinds), None):
            return "needs_attention", _WAIT_LABELS[pressing]
        if any(each.status == "paused" for each in members):
            return "needs_attention", "Paused"
        if latest.status not in TERMINAL:
            return "in_progress", latest.status.capitalize()
        if unfinished := [each for each in members if each.status not in TERMINAL]:
            return "in_progress", "A child is running" if unfinished[0].parent_id else "An earlier turn is running"
        if any(each.id in self._process_owners for each in members):
            return "in_progress", "A process is running"
        if not any(map(_lacks_response, self._effects[latest.id])):
            return "history", latest.status.capitalize()
        if self._pending[latest.id]:
            return "needs_attention", "Ended with a command not applied"
        return "history", INCOMPLETE

    def _below(self, executions: list[Execution]) -> list[Execution]:
        found = list(executions)
        for execution in found:
            found += self._children[execution.id]
        return found[len(executions) :]

    def _writes(self, members: list[Execution], *states: str) -> list[Effect]:
        effects = (effect for member in members for effect in self._effects[member.id])
        return [effect for effect in effects if effect.operation == "mutation" and effect.state in states]
