"""What a tree of executions has consumed, beside its budget."""

import msgspec

from ..core.records import Budget
from ..journal.reader import Reader

MEASURES = ("tokens", "cost", "effects", "active_seconds", "waiting_seconds")


class BudgetView(msgspec.Struct, frozen=True):
    used: dict[str, float]
    limits: dict[str, float]
    spent: list[str]
    """The measures that have reached their limit."""


def tree_budget(reader: Reader, root_id: str) -> BudgetView:
    used = dict(zip(MEASURES, reader.rows("tree_usage", root=root_id, now=reader.now)[0], strict=True))
    budget = reader.lookup(Budget, root_id)
    limits = {name: limit for name in MEASURES if (limit := getattr(budget, name, None)) is not None}
    return BudgetView(used, limits, [name for name, limit in limits.items() if used[name] >= limit])
