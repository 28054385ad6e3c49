"""What erasing and pruning do to each table. A test fails for a table that is not named here."""

from typing import Literal, NamedTuple


class Rule(NamedTuple):
    lasts_as_long_as: Literal["execution", "events", "conversation", "its_use", "store"]
    prune: tuple[str, ...] = ()
    """The queries that delete its rows."""
    erase: tuple[str, ...] = ()
    """The queries that take a conversation's content out of it. Without any, it must hold none."""


RULES = {
    # In the order of deletion: a table comes before those that it refers to.
    "commands": Rule("execution", ("prune_commands_keeping_ids", "prune_commands")),
    "twins": Rule("execution", ("prune_twins", "prune_twins_of_effects")),
    "doubts": Rule("execution", ("prune_doubts",)),
    "passages": Rule("execution", ("prune_passages",)),
    "notices": Rule("execution", ("prune_notices",)),
    "updates": Rule("execution", ("prune_updates",)),
    "processes": Rule("execution", ("prune_processes",)),
    "waits": Rule("execution", ("prune_waits",)),
    "inheritances": Rule("execution", ("prune_inheritances",)),
    "budgets": Rule("execution", ("prune_budgets",)),
    "owed_replies": Rule("execution", ("prune_owed_replies",)),
    "grants": Rule("execution", ("prune_grants",), erase=("erase_grants",)),
    "attachments": Rule("execution", ("prune_attachments",), erase=("erase_attachments",)),
    "executions": Rule("execution", ("prune_executions",)),
    "contents": Rule("events", ("sweep_contents",), erase=("erase_contents",)),
    "events": Rule("events", ("sweep_events",)),
    "effects": Rule("events", ("sweep_effects",)),
    "erasures": Rule("conversation", ("prune_erasures",)),
    "taints": Rule("conversation", ("prune_taints",)),
    "shares": Rule("conversation", ("prune_shares",)),
    "conversations": Rule("conversation", ("prune_conversations",)),
    **dict.fromkeys(["documents", "leases", "leftovers"], Rule("its_use")),
    **dict.fromkeys(["store", "revisions", "tombstones", "spent_ids"], Rule("store")),
    **dict.fromkeys(["tenants", "principals", "tokens", "governance_log"], Rule("store")),
    **dict.fromkeys(["publishers", "plugins", "plugin_archives"], Rule("store")),
    **dict.fromkeys(["routes", "pins", "triggers", "channels"], Rule("store")),
    **dict.fromkeys(["ledger", "observations", "rulings"], Rule("store")),  # So that their totals stay true.
}


def pruning(owner: str) -> list[str]:
    return [query for rule in RULES.values() if rule.lasts_as_long_as == owner for query in rule.prune]


def erasing() -> list[str]:
    return [query for rule in RULES.values() for query in rule.erase]
