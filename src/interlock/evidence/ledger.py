"""Tokens, cost and calls of remote tools, summed from the ledger."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from msgspec import Struct

from ..core.errors import UsageError
from ..core.records import Execution
from ..core.text import shorten, suggestion
from ..journal.reader import Reader, listed
from .periods import SECONDS, interval_name

Dimension = Literal[
    "model", "principal", "tenant", "program", "conversation", "execution", "attempt", "day", "hour", "route", "tool"
]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
OF_TOOLS: tuple[Dimension, ...] = ("route", "tool")
"""A report by one of these counts the calls of remote tools, and those of models only if it is by model too."""
IDENTIFYING: tuple[Dimension, ...] = ("conversation", "execution", "attempt")
"""Those that tell of single conversations."""


class Usage(Struct, frozen=True):
    group: dict[str, str | None]
    """The value of each dimension that was asked for."""
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float
    unpriced_calls: int
    """Those with tokens and no cost, as of a model whose price is not known."""


class UsageReport(Struct, frozen=True):
    by: list[Dimension]
    rows: list[Usage]
    """By day, hour or attempt in the order of time, and otherwise the most costly first."""
    total: Usage


def dimensions(by: str | Sequence[str]) -> list[Dimension]:
    names: list[Any] = [by] if isinstance(by, str) else list(dict.fromkeys(by))
    for name in names:
        if name not in DIMENSIONS:
            hint = suggestion(str(name), DIMENSIONS) or f" It can be by {', '.join(DIMENSIONS)}."
            raise UsageError(f"Usage cannot be grouped by {shorten(str(name), 60)!r}.{hint}")
    return names


def family_ids(reader: Reader, execution: Execution) -> str:
    """The execution and its descendants, as the parameter `:executions`."""
    below = reader.all(Execution, "executions_below", id=execution.id)
    return listed(each.id for each in (execution, *below))


def usage(
    reader: Reader, by: list[Dimension], period: dict[str, float], tenant: str | None, execution: Execution | None
) -> UsageReport:
    where: dict[str, Any] = {name: name in by for name in DIMENSIONS}
    where |= {"by_tenant": "tenant" in by, "tenant": tenant, **period}
    of_tools = any(name in by for name in OF_TOOLS)
    where |= {"of_tools": of_tools, "of_models": "model" in by or not of_tools}
    if execution:
        found = reader.rows(
            "usage_of_executions", root=execution.root_id, executions=family_ids(reader, execution), **where
        )
    else:
        found = reader.rows("usage_in_period", **where)
    rows = [Usage(_group(by, row), *row[len(DIMENSIONS) :]) for row in found]
    if not {"day", "hour", "attempt"} & set(by):
        rows.sort(key=lambda row: (-row.cost, -row.input_tokens - row.output_tokens, -row.calls))
    total = (sum(getattr(row, amount) for row in rows) for amount in Usage.__struct_fields__[1:])
    return UsageReport(by, rows, Usage({}, *total))


def _group(by: list[Dimension], row: tuple[Any, ...]) -> dict[str, str | None]:
    values = dict(zip(DIMENSIONS, row, strict=False))
    for interval in SECONDS:
        if interval in by:
            values[interval] = interval_name(interval, values[interval])
    return {name: values[name] for name in by}
