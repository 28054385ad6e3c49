"""The project's targets, each judged from the samples."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from figures import Figures, crash_totals, number
from lineup import (
    ALL_RULES,
    BARE,
    BARE_PROXY,
    BROKER,
    DBOS,
    FEW,
    GRAPH,
    INTERLOCK,
    MUTATIONS,
    NO_POLICY,
    QUERIES,
    RECONCILED,
    SMALL,
)
from proxying import FLUSHES

Verdict = tuple[str, bool]


class Target(NamedTuple):
    workload: str
    store: str
    work: str
    goal: str
    judge: Callable[[dict], Verdict]
    """Raises `LookupError` if a contender that it needs did not run."""


def _faster(result: dict, times: float, measure: str, ours: str = INTERLOCK.label, than: str = "") -> Verdict:
    figures = Figures(result, measure, ours)
    than = than or figures.peers()[0]
    return f"{figures.ratio(than):.2f}x ({than})", figures.ratio(than) >= times


def _queries(result: dict, times: float) -> Verdict:
    """Interlock does not flush a query, so the reader is also told how a peer does without."""
    reached, met = _faster(result, times, "per_second", QUERIES.label)
    figures = Figures(result, "per_second", QUERIES.label)
    unflushed = [label for label in figures.ranked() if label.endswith("not flushed")]
    return "; ".join([reached, *(f"{figures.ratio(label):.2f}x ({label})" for label in unflushed[:1])]), met


def _recovery(result: dict) -> Verdict:
    reached, met = _faster(result, 1, "ms")
    best, *others = Figures(result, "ms").peers()
    if best == GRAPH.label and others:
        reached += f", which replays nothing; {_faster(result, 1, 'ms', than=others[0])[0]}"
    return reached, met


def _slowdown(result: dict) -> Verdict:
    percent = 100 * (1 / Figures(result, "per_second", ALL_RULES.label).ratio(NO_POLICY.label) - 1)
    return f"{percent:+.0f}%", percent <= 15


def _payload(result: dict) -> Verdict:
    times = Figures(result, "times_payload").median(INTERLOCK.label)
    return f"{times:.2f} times", times <= 2


def _more(result: dict, measure: str, below: float, unit: str) -> Verdict:
    figures = Figures(result, measure)
    more = figures.median(INTERLOCK.label) - figures.median(FEW.label)
    return f"{more:+.1f} {unit}", more < below


def _idle(result: dict) -> Verdict:
    percent = Figures(result, "percent").median(INTERLOCK.label)
    return f"{percent:.2f}%", percent < 1


def _page(result: dict, measure: str) -> Verdict:
    times = 1 / Figures(result, measure).ratio(SMALL.label)
    return f"{number(times)} times", times <= 2


def _kills(result: dict) -> Verdict:
    totals = crash_totals(Figures(result, "status", RECONCILED.label).rows[RECONCILED.label]["samples"])
    reached = "{duplicated} duplicated, {lost} lost, {finished} of {kills} finished".format(**totals)
    return reached, totals["duplicated"] == totals["lost"] == 0 and totals["finished"] == totals["kills"]


def _under(result: dict, measure: str, limit: float, unit: str) -> Verdict:
    reached = Figures(result, measure).median(INTERLOCK.label)
    return f"{number(reached)} {unit}", reached < limit


def _lost(result: dict, measure: str) -> Verdict:
    percent = Figures(result, measure).median(INTERLOCK.label) - 100
    return f"{percent:+.0f}%", percent >= -20


def _proxied(result: dict, measure: str, flushes: int = 0) -> Verdict:
    figures = Figures(result, measure)
    flush = Figures(result, "flush").values(INTERLOCK.label)
    rounds = zip(figures.values(INTERLOCK.label), flush, figures.values(BARE_PROXY.label), strict=True)
    times = median((ours - flushes * one) / bare for ours, one, bare in rounds)
    return f"{times:.2f} times" + f", plus {flushes} flushes" * bool(flushes), times <= 1.5


def _beside(result: dict, measure: str) -> Verdict:
    beside, alone, left = (Figures(result, each).values(INTERLOCK.label) for each in (measure, "alone", "left"))
    times = median(one / other for one, other in zip(beside, alone, strict=True))
    return f"{times:.2f} times" + ", but the backlog ran out" * (not min(left)), times <= 2 and min(left) > 0


def _of_console(store: str) -> list[Target]:
    ms, kept = partial(_under, unit="ms"), "throughput within 20%"
    rows = [
        ("An event, to a conversation", "under 200 ms", partial(ms, measure="to_conversation", limit=200)),
        ("An event, to Activity", "under 200 ms", partial(ms, measure="to_activity", limit=200)),
        ("Opening Activity", "under a second", partial(ms, measure="activity", limit=1000)),
        ("Opening a timeline", "under a second", partial(ms, measure="timeline", limit=1000)),
        ("200 streams, one workflow", kept, partial(_lost, measure="sequence_kept")),
        ("200 streams, many children", kept, partial(_lost, measure="children_kept")),
        ("A client that stops reading", "under 1 MB", partial(_under, measure="stalled_held", limit=1, unit="MB")),
    ]
    return [Target("console", store, *row) for row in rows]


def _of_browser(store: str) -> list[Target]:
    rows = [
        (f"{way}, {elements} elements", "1x Playwright", partial(_faster, times=1, measure=measure, ours=ours.label))
        for way, ours in (("The broker", BROKER), ("A workflow", INTERLOCK))
        for elements, measure in (("200", "ms"), ("5,000", "large_ms"))
    ]
    size = ("A snapshot of 5,000 elements", "under 40 KB", partial(_under, measure="large_kb", limit=40, unit="KB"))
    return [Target("browser", store, *row) for row in (*rows, size)]


def _on(store: str, queries: float, mutations: float, concurrent: float, latency: float) -> list[Target]:
    writes, faster = partial(_faster, measure="per_second", ours=MUTATIONS.label), partial(_faster, measure="ms")
    rate = partial(_faster, measure="per_second")
    bare = ("sequence", "Mutations in sequence", "0.5x the bare flush", partial(writes, times=0.5, than=BARE.label))
    rows = [
        ("sequence", "Queries in sequence", f"{queries}x the best peer", partial(_queries, times=queries)),
        ("sequence", "Mutations in sequence", f"{mutations}x the best peer", partial(writes, times=mutations)),
        *[bare] * (store == "sqlite"),
        ("policy", "A policy of 20 rules", "at most 15% more time", _slowdown),
        ("concurrent", "Concurrent workflows", f"{concurrent}x the best peer", partial(rate, times=concurrent)),
        ("latency", "Start to result", f"{latency}x the best peer", partial(faster, times=latency)),
        ("agent", "Agent, time per turn", "1x the best peer", partial(faster, times=1)),
        ("agent", "Agent, store", "at most twice the payload", _payload),
        ("recovery", "Recovery", "1x the best peer", _recovery),
        ("recovery", "Recovery", "10x DBOS", partial(faster, times=10, than=DBOS.label)),
        ("waiting", "Waiting, memory", "under 20 MB more", partial(_more, measure="megabytes", below=20, unit="MB")),
        ("waiting", "Waiting, threads", "no more", partial(_more, measure="threads", below=1, unit="threads")),
        ("waiting", "Waiting, idle worker", "under 1% of a core", _idle),
        *(
            ("large", f"Large store, {measure}", "at most twice a small store's time", partial(_page, measure=measure))
            for measure in ("ls", "inbox", "activity", "claim")
        ),
        ("mcp", "MCP query", "at most 1.5 times a bare proxy's time", partial(_proxied, measure="query")),
        ("mcp", "MCP mutation", "that, plus its flushes", partial(_proxied, measure="mutation", flushes=FLUSHES)),
        ("tenants", "Beside jobs of a second", "at most twice the time", partial(_beside, measure="slow_jobs")),
        ("tenants", "Beside jobs that never wait", "at most twice the time", partial(_beside, measure="quick_jobs")),
        ("crashes", "Kills, with a reconciler", "0 duplicated, 0 lost, all finished", _kills),
    ]
    return [Target(workload, store, *rest) for workload, *rest in rows]


TARGETS = [
    *_on("sqlite", queries=10, mutations=2, concurrent=10, latency=3),
    *_on("postgres", queries=3, mutations=1.5, concurrent=4, latency=2),
    *_of_console("sqlite"),
    *_of_console("postgres"),
    *_of_browser("sqlite"),
    *_of_browser("postgres"),
    Target("import", "none", "Import", "2x DBOS", partial(_faster, times=2, measure="ms", than=DBOS.label)),
]
