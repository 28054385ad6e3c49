"""Who takes part in each workload, and on which settings. docs/benchmarks.md gives the reasons."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

STORES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}


@dataclass(frozen=True)
class Contender:
    label: str
    script: str
    """In `contenders/`."""
    environment: str | None = None
    """The name of a file in `requirements/`. None is the project's own environment."""
    role: Literal["ours", "peer", "aside"] = "peer"
    """Only a peer can be the best peer."""
    options: dict = field(default_factory=dict)
    once: bool = False
    """It runs in the first round only: it is slow, or is shown for information."""

    def but(self, detail: str = "", *, role: str | None = None, once: bool = False, **options) -> Self:
        label = f"{self.label}, {detail}" if detail else self.label
        return replace(self, label=label, role=role or self.role, once=once, options=self.options | options)

    def unflushed(self) -> Self:
        return self.but("not flushed", role="aside", once=True, flush=False)


INTERLOCK = Contender("Interlock", "on_interlock.py", role="ours")
ALONE = replace(INTERLOCK, script="on_interlock_alone.py")
TENANCY = replace(INTERLOCK, script="tenancy.py")
BARE = Contender("Bare flush", "on_bare_store.py", role="aside")
DBOS = Contender("DBOS", "on_dbos.py", "dbos")
GRAPH = Contender("LangGraph graph", "on_langgraph.py", "langgraph", options={"functional": False})
FUNCTIONAL = Contender("LangGraph functional", "on_langgraph.py", "langgraph", options={"functional": True})
ABSURD = Contender("Absurd", "on_absurd.py", "absurd")
PROXIED = INTERLOCK.but(way="interlock")
BARE_PROXY = Contender("Bare proxy", "mcp_bare_proxy.py", options={"way": "bare"})
DIRECT = Contender("The server alone", "mcp_server.py", role="aside", options={"way": "direct"})
BROWSING = Contender("Interlock", "browser_interlock.py", role="ours", options={"way": "workflow"})
BROKER = BROWSING.but("the broker alone", role="aside", way="broker")
PLAYWRIGHT = Contender("Playwright", "browser_playwright.py")
NO_WAL = DBOS.but("no WAL", once=True, wal=False)
QUERIES, MUTATIONS = INTERLOCK.but("queries", program="queries"), INTERLOCK.but("mutations")
RECONCILED = INTERLOCK.but("with a reconciler", program="reconciled")
SMALL, FEW = ALONE.but("small store", role="aside", effects=1000), ALONE.but("two waiting", role="aside", waiting=2)
_LIMITS = [f"args.number > {10**6 + number}" for number in range(20)]
_NAMES = ["write", *(f"tool_{number}" for number in range(19))]
NO_POLICY = INTERLOCK.but("no policy", role="aside")
TYPICAL_RULES = INTERLOCK.but(
    "20 rules, one about the step",
    role="aside",
    rules=[f'capability.name == "{name}" && {limit}' for name, limit in zip(_NAMES, _LIMITS, strict=True)],
)
ALL_RULES = INTERLOCK.but("20 rules, all about its argument", rules=_LIMITS)


def latency(store: str) -> list[Contender]:
    return [INTERLOCK, DBOS, NO_WAL if store == "sqlite" else ABSURD, GRAPH, FUNCTIONAL]


def sequence(store: str) -> list[Contender]:
    peers = latency(store)[1:]
    return [QUERIES, MUTATIONS, BARE, *peers, *(peer.unflushed() for peer in peers if peer not in (NO_WAL, GRAPH))]


def policies(store: str) -> list[Contender]:
    return [NO_POLICY, TYPICAL_RULES, ALL_RULES]


def concurrent(store: str) -> list[Contender]:
    ours = [INTERLOCK, INTERLOCK.but("async", role="aside", once=True, program="mutations_async")]
    peers = [DBOS, GRAPH, FUNCTIONAL] + [ABSURD] * (store == "postgres")
    threads = {"one thread": 1, "4 threads": 4} if store == "sqlite" else {"4 threads": 4, "16 threads": 16}
    return [
        *ours,
        *(peer.but(detail, threads=count) for peer in peers for detail, count in threads.items()),
        *(peer.but("async", threads=16, use_async=True) for peer in peers),
    ]


def agent(store: str) -> list[Contender]:
    langgraph = Contender("LangGraph agent", "on_langgraph.py", "langgraph")
    delta = langgraph.but("delta storage", delta=True)
    return [
        replace(INTERLOCK, script="on_interlock_agent.py"),
        delta,
        langgraph.but(once=True, delta=False),
        Contender("Pydantic AI on DBOS", "on_pydantic_ai.py", "pydantic_ai", once=True),
        delta.unflushed(),
    ]


def recovery(store: str) -> list[Contender]:
    absurd = [ABSURD.but(claim_seconds=1)] * (store == "postgres")
    ours = INTERLOCK.but(program="mutations_then_query")
    return [ours, DBOS.but(once=True, recovering=True), *absurd, GRAPH, FUNCTIONAL.but(once=True)]


def crashes(store: str) -> list[Contender]:
    dbos, absurd = DBOS.but(wal=False, recovering=True), ABSURD.but(claim_seconds=1)
    with_a_setting = [dbos] + [absurd] * (store == "postgres")
    return [
        RECONCILED,
        INTERLOCK.but("without one"),
        *(each for peer in with_a_setting for each in (peer, peer.but("re-runs off", reruns=False))),
        GRAPH,
        FUNCTIONAL,
    ]


def imports(store: str) -> list[Contender]:
    modules = [(INTERLOCK, "interlock"), (DBOS, "dbos"), (GRAPH, "langgraph.graph"), (ABSURD, "absurd_sdk")]
    deferred = "import interlock, pydantic; pydantic.TypeAdapter(int)"
    return [
        *(contender.but(statement=f"import {module}") for contender, module in modules),
        INTERLOCK.but("with Pydantic, which the first start loads", role="aside", statement=deferred),
    ]
