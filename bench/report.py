"""The saved samples as Markdown."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from statistics import median

from figures import Figures, crash_totals, number
from lineup import ALL_RULES, INTERLOCK, MUTATIONS, QUERIES, STORES
from targets import TARGETS

Rows = list[list[str]]


def _spread(values: list[float]) -> str:
    extremes = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + extremes


def _race(result: dict, measure: str, unit: str, ours: str = INTERLOCK.label) -> Rows:
    figures, rows = Figures(result, measure, ours), []
    for label in figures.ranked():
        row, compared = figures.rows[label], label != ours and ours in figures.rows
        note = " (best peer)" if [label] == figures.peers()[:1] else " (outside the ratio)" * (row["role"] == "aside")
        cells = {
            "": f"**{label}**" if label == ours else label + note,
            unit: _spread(figures.values(label)),
            "Interlock is this many times as fast": _spread(figures.ratios(label)) if compared else "",
            "Rounds": str(len(row["samples"])),
        }
        if "flushes_per_step" in row:
            cells["Flushes per step"] = f"{row['flushes_per_step']:.2f}"
        if "times_payload" in row["samples"][0]:
            cells["Store over payload"] = number(Figures(result, "times_payload").median(label))
        rows = [*(rows or [[*cells]]), [*cells.values()]]
    return rows


def _columns(result: dict, **headings: str) -> Rows:
    columns = [Figures(result, measure) for measure in headings]
    rows = [[label, *(_spread(column.values(label)) for column in columns)] for label in columns[0].rows]
    return [["", *headings.values()], *rows]


def _crashes(result: dict) -> Rows:
    rows = [["", "Kills", "Duplicated", "Lost", "Left unpaid", "Finished", "The other workflows"]]
    for label, row in result["rows"].items():
        if "error" not in row:
            others = Counter(trial["status"] for trial in row["samples"] if trial["status"] != "finished")
            ends = ", ".join(f"{count} `{status}`" for status, count in others.items())
            rows.append([label, *(f"{total:,}" for total in crash_totals(row["samples"]).values()), ends])
    return rows


def _console(result: dict) -> Rows:
    measures = {
        "to_conversation": "From an event to an open conversation, median ms",
        "to_conversation_slowest": "The slowest",
        "to_activity": "From an event to open Activity, median ms",
        "to_activity_slowest": "The slowest",
        "activity": "Opening Activity, ms",
        "timeline": "Opening a timeline of a tenth as many effects, ms",
        "sequence_alone": "One workflow, steps per second",
        "sequence_kept": "Percent of that with 200 streams",
        "children_alone": "Many children, steps per second",
        "children_kept": "Percent of that with 200 streams",
        "stalled_owed": "MB due to a client that stops reading",
        "stalled_held": "MB of the server's memory for it",
    }
    return [list(row) for row in zip(*_columns(result, **measures), strict=True)]


_rates = partial(_race, measure="per_second", unit="Steps per second")
_times = partial(_race, measure="ms", unit="ms")
TABLES = [
    ("sequence", "{:,} queries in sequence", partial(_rates, ours=QUERIES.label)),
    ("sequence", "{:,} mutations in sequence", partial(_rates, ours=MUTATIONS.label)),
    ("policy", "{:,} mutations in sequence under a policy", partial(_rates, ours=ALL_RULES.label)),
    ("concurrent", "{:,} concurrent workflows of 10 mutations", _rates),
    ("latency", "Start to result of a one-step workflow, median of {:,}", _times),
    ("agent", "An agent of {:,} turns", partial(_times, unit="ms per turn")),
    ("recovery", "Recovery of {:,} finished steps", _times),
    ("import", "Import", _times),
    (
        "waiting",
        "A worker beside {:,} waiting executions",
        partial(_columns, megabytes="Resident MB", threads="Threads", percent="Percent of a core"),
    ),
    (
        "large",
        "A store of {:,} effects",
        partial(_columns, ls="ls, ms", inbox="inbox, ms", activity="activity, ms", claim="Claim, ms"),
    ),
    ("commands", "From a command to the next step, {:,} times", partial(_columns, ms="Median, ms", slowest="Slowest")),
    (
        "mcp",
        "An MCP tool call over stdio, median of {:,}",
        partial(_columns, query="Query, ms", mutation="Mutation, ms", flush="One flush of the disk, ms"),
    ),
    (
        "browser",
        "A snapshot and a click, median of {:,}",
        partial(_columns, ms="200 elements, ms", large_ms="5,000 elements, ms", large_kb="Its snapshot, KB"),
    ),
    (
        "tenants",
        "A start beside another tenant's {:,} queued jobs",
        partial(
            _columns,
            alone="Alone, ms",
            slow_jobs="Beside jobs of a second, ms",
            quick_jobs="Beside jobs that never wait, ms",
            first="The first start beside those, ms",
            free_rate="Those jobs a second, before it",
            paced_rate="And after it",
            left="Jobs still queued afterwards",
        ),
    ),
    ("console", "A server with {:,} executions", _console),
    ("crashes", "Kills during 20 payments", _crashes),
]


def is_whole(result: dict) -> bool:
    """Only such a run is judged or published: a peer that is missing could have been the best."""
    failed = any("error" in row for row in result["rows"].values())
    return result["full_size"] and result["whole_lineup"] and not failed


def _targets(results: dict) -> Rows:
    rows = [["Work", "Store", "Target", "Reached", ""]]
    for target in TARGETS:
        if result := results.get(target.workload, {}).get(target.store):
            try:
                reached, met = target.judge(result)
            except LookupError:
                reached, met = "a contender is missing", None
            verdict = "not judged" if met is None or not is_whole(result) else "met" if met else "**not met**"
            rows.append([target.work, STORES.get(target.store, ""), target.goal, reached, verdict])
    return rows


def _table(rows: Rows) -> str:
    if len(rows) < 2:
        return "There are no figures."
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _conditions(results: dict) -> Iterator[str]:
    taken = [result for stores in results.values() for result in stores.values()]
    for machine in dict.fromkeys(result["machine"] for result in taken):
        there = [result for result in taken if result["machine"] == machine]
        dates = " and ".join(sorted({result["date"] for result in there}))
        servers = "".join({f" PostgreSQL {result['server']}." for result in there if "server" in result})
        load = max(result["load"] for result in there)
        yield f"Measured on {dates}, at a load average of up to {load:.1f}: {machine}{servers}"


def markdown(results: dict, targets: str = "Targets") -> str:
    parts = [*_conditions(results), "A figure is the median of the rounds, with the lowest and highest in brackets."]
    for workload, title, table in TABLES:
        for store, result in results.get(workload, {}).items():
            where = f", on {STORES[store]}" if store in STORES else ""
            parts += [f"### {title.format(result['size'])}{where}", _table(table(result))]
    legend = ["`2x` is twice as fast: twice the rate, or half the time."] * bool(results.keys() - {"console", "mcp"})
    return "\n\n".join([*parts, f"### {targets}", *legend, _table(_targets(results))])


def failures(results: dict) -> list[str]:
    return [
        f"{label} failed at {workload} ({store}): {row['error']}"
        for workload, stores in results.items()
        for store, result in stores.items()
        for label, row in result["rows"].items()
        if "error" in row
    ]
