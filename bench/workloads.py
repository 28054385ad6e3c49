"""What is measured, on whom, and how each table is worked out."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from harness import Contender

Samples = dict[str, list[dict]]
Rows = list[list[str]]


def _dbos(label: str, **pragmas: str) -> Contender:
    return Contender(label, "on_dbos.py", tuple(pragmas.items()), "dbos")


INTERLOCK = Contender("Interlock", "on_interlock.py")
DISK = Contender("Bare disk flush", "on_disk.py")
DBOS_DEFAULT = _dbos("DBOS, its defaults")
DBOS_FLUSHED = _dbos("DBOS, WAL, flushed", journal_mode="wal", synchronous="full")
DBOS_UNFLUSHED = _dbos("DBOS, WAL, not flushed", journal_mode="wal", synchronous="normal")


def rates(samples: Samples) -> Rows:
    """A ratio is taken within each round, where both sides met the same machine."""
    rows = [["", "Per second, median", "Lowest to highest", "Interlock's ratio to it"]]
    ours = [sample["per_second"] for sample in samples[INTERLOCK.label]]
    for label, taken in samples.items():
        theirs = [sample["per_second"] for sample in taken]
        ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
        ratio = "" if label == INTERLOCK.label else f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append([label, f"{median(theirs):,.0f}", f"{min(theirs):,.0f} to {max(theirs):,.0f}", ratio])
    return rows


def latencies(samples: Samples) -> Rows:
    rows = [["", "Median, ms", "95th percentile", "Lowest to highest"]]
    for label, taken in samples.items():
        times = sorted(1000 * seconds for sample in taken for seconds in sample["seconds"])
        high = times[int(0.95 * len(times))]
        rows.append([label, f"{median(times):.1f}", f"{high:.1f}", f"{times[0]:.1f} to {times[-1]:.1f}"])
    return rows


def growth(samples: Samples) -> Rows:
    """Growth is linear where the bytes per turn stay level."""
    rows = [["", "Turns", "Store, bytes", "Bytes per turn", "Times the text"]]
    for label, [sample] in samples.items():
        for turns, stored, text in sample["sizes"]:
            rows.append([label, str(turns), f"{stored:,}", f"{stored / turns:,.0f}", f"{stored / text:.2f}"])
    return rows


@dataclass(frozen=True)
class Workload:
    title: str
    size: int
    contenders: list[Contender]
    table: Callable[[Samples], Rows]
    timed: bool = True
    """One round is enough for a figure that does not depend on time."""


WORKLOADS = {
    "queries": Workload(
        "{size:,} queries in sequence", 1000, [INTERLOCK, DBOS_UNFLUSHED, DBOS_FLUSHED, DBOS_DEFAULT], rates
    ),
    "mutations": Workload(
        "{size:,} mutations in sequence, with a flush for each",
        1000,
        [INTERLOCK, DBOS_FLUSHED, DBOS_DEFAULT, DISK],
        rates,
    ),
    "conversation": Workload(
        "The store of a conversation of up to {size:,} turns, 2 KB of text each", 200, [INTERLOCK], growth, timed=False
    ),
    "commands": Workload(
        "From a command to the next step in an idle worker of another process, {size:,} times a round",
        20,
        [INTERLOCK],
        latencies,
    ),
}
