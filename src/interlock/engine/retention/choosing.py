"""Which executions are old enough to prune, and which of those must stay."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...core.records import Event, Execution
from ...journal.journal import Journal
from ...journal.reader import Reader, listed
from .holds import Hold, Reason, needs

_FIRSTS_PER_PAGE = 100
_EVENTS_PER_PAGE = 5000
_NEEDED_BY_THE_CONVERSATION: list[tuple[str, Reason, str]] = [
    ("executions_holding_repeats", "holds_repeats", "has a write whose repeat is held as a likely duplicate"),
    ("executions_with_grants", "live_grant", "has the terms of a grant that is in force"),
]


class Lot(NamedTuple):
    """Executions that go together or not at all: a run with its children, or all runs of a conversation's turns."""

    first: Execution
    members: list[Execution]
    hold: Hold | None


def old_lots(journal: Journal, tenant: str, cutoff: float) -> Iterator[list[Lot]]:
    """Those whose first execution last changed before the cutoff, the oldest first, a page to a transaction."""
    where = {"tenant": tenant, "cutoff": cutoff, "limit": _FIRSTS_PER_PAGE, "at": -math.inf, "id": ""}

    def page(reader: Reader) -> tuple[list[Execution], list[Lot]]:
        firsts = reader.all(Execution, "first_executions_before", **where)
        return firsts, lots_of(reader, firsts, cutoff)

    while True:
        firsts, lots = journal.read(page)
        if not firsts:
            return
        where |= {"at": firsts[-1].status_at, "id": firsts[-1].id}
        yield [lot if lot.hold else lot._replace(hold=_broken_chain(journal, lot.members)) for lot in lots]


def lots_of(reader: Reader, firsts: list[Execution], cutoff: float) -> list[Lot]:
    chats = {each.conversation_id: each for each in firsts if each.message_id}
    first_of_run = {each.id: each for each in firsts if not each.message_id}
    first_of_run |= {run: chats[chat] for chat, run in reader.rows("runs_of_turns", ids=listed(chats))}
    executions = {each.id: each for each in reader.all(Execution, "executions_of_runs", ids=listed(first_of_run))}
    members = defaultdict(list)
    for execution in executions.values():
        members[first_of_run[execution.run_id].id].append(execution)
    holds: dict[str, Hold] = {}
    for hold in _holds(reader, executions, cutoff):
        holds.setdefault(first_of_run[executions[hold.execution_id].run_id].id, hold)
    return [Lot(first, members[first.id], holds.get(first.id)) for first in firsts if first.id in members]


def _holds(reader: Reader, executions: dict[str, Execution], cutoff: float) -> Iterator[Hold]:
    yield from needs(reader, list(executions.values()))
    ids = listed(executions)
    for (recent,) in reader.rows("executions_active_since", ids=ids, cutoff=cutoff):
        if executions[recent].follows_id:
            yield Hold("later_turn", recent, f"The later turn {recent} is too recent, and needs the earlier ones.")
        else:
            yield Hold("recent", recent, f"Execution {recent} of the same run has a more recent event.")

    @functools.cache
    def is_active(conversation_id: str) -> bool:
        return bool(reader.rows("conversation_is_active", conversation=conversation_id, cutoff=cutoff))

    for query, reason, what in _NEEDED_BY_THE_CONVERSATION:
        for (holder,) in reader.rows(query, ids=ids, now=reader.now):
            if is_active(executions[holder].conversation_id):
                yield Hold(reason, holder, f"Execution {holder} {what}, in a conversation that is still in use.")


def _broken_chain(journal: Journal, members: list[Execution]) -> Hold | None:
    """A tombstone is signed, so it must not vouch for a chain that somebody has tampered with."""
    for execution in members:
        seq = journal.signer.first_break(execution, _events(journal, execution))
        # Another prune may have swept the events meanwhile.
        if seq is not None and journal.read(lambda reader: reader.lookup(Execution, execution.id)):  # noqa: B023
            return Hold(
                "broken_chain",
                execution.id,
                f"The events of execution {execution.id} fail verification at number {seq}, so they are kept.",
            )
    return None


def _events(journal: Journal, execution: Execution) -> Iterator[Event]:
    for seq in range(0, execution.head_seq, _EVENTS_PER_PAGE):
        where = {"execution": execution.id, "seq": seq, "limit": min(_EVENTS_PER_PAGE, execution.head_seq - seq)}
        yield from journal.read(lambda reader: reader.all(Event, "events_to_check", **where))  # noqa: B023
