"""Takes the samples of one workload on one store, in interleaved rounds."""

import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import browsing
import crashes
import lineup
import proxying
import serving
from harness import Failed, Harness, Store, progress, python_of, variables
from lineup import Contender

FINALISTS = 3
IDLE_SECONDS = 3
PEERS_SHARE_OF_KILLS = 0.1


@dataclass
class Heat:
    """One workload on one store. `rows` gathers what is saved, by contender."""

    harness: Harness
    name: str
    store: str
    contenders: list[Contender]
    size: int
    scale: float
    rounds: int

    def __post_init__(self) -> None:
        self.rows = {each.label: {"role": each.role, "samples": []} for each in self.contenders}

    def each(self, stage: str, work: Callable[[Contender], object], contenders: list[Contender] | None = None) -> None:
        for contender in self.contenders if contenders is None else contenders:
            self._attempt(stage, work, contender)

    def fill(self, stack: ExitStack, work: Callable[[Contender, Store], object]) -> dict[str, Store]:
        """A store for each contender. Filling is not timed, so all do it at once."""
        self.each("starting", self.harness.server)
        stores = {each.label: stack.enter_context(self.harness.store(self.store)) for each in self.contenders}
        attempt = partial(self._attempt, "filling", lambda contender: work(contender, stores[contender.label]))
        with ThreadPoolExecutor(len(stores)) as pool:
            list(pool.map(attempt, self.contenders))
        os.sync()
        return stores

    def _attempt(self, stage: str, work: Callable[[Contender], object], contender: Contender) -> None:
        """A contender that fails is reported and left out from then on. The others go on."""
        row, started = self.rows[contender.label], time.monotonic()
        if "error" not in row:
            try:
                work(contender)
            except Failed as failure:
                row["error"] = str(failure)
            outcome = "FAILED" if "error" in row else f"{time.monotonic() - started:.1f} s"
            progress(f"{self.name}, {self.store}, {stage}: {contender.label}: {outcome}")

    def _outrun(self, contender: Contender) -> bool:
        """Of the many ways to run peers concurrently, only the fastest of the first round go on."""
        if self.name != "concurrent" or contender.role != "peer":
            return False
        peers = {label: row["samples"] for label, row in self.rows.items() if row["role"] == "peer" and row["samples"]}
        return contender.label not in sorted(peers, key=lambda label: -peers[label][0]["per_second"])[:FINALISTS]

    def interleave(self, take: Callable[[Contender], dict]) -> None:
        """Each round starts with another contender, so that a drift in the machine favours none."""
        for number in range(self.rounds):
            playing = [each for each in self.contenders if number == 0 or not (each.once or self._outrun(each))]
            first = number * len(playing) // self.rounds
            self.each(
                f"round {number + 1} of {self.rounds}",
                lambda contender: self.rows[contender.label]["samples"].append(take(contender)),
                playing[first:] + playing[:first],
            )


def on_new_stores(heat: Heat, drill: str | None = None) -> None:
    def take(contender: Contender) -> dict:
        with heat.harness.store(heat.store) as store:
            return heat.harness.sample(contender, drill or heat.name, store, size=heat.size)

    heat.interleave(take)


def with_flushes(heat: Heat) -> None:
    def count(contender: Contender) -> None:
        _, setting_up = heat.harness.flushes(contender, heat.name, heat.store, 0)
        size = heat.size if contender.role == "ours" else max(1, heat.size // 8)
        steps, flushes = heat.harness.flushes(contender, heat.name, heat.store, size)
        heat.rows[contender.label]["flushes_per_step"] = max(0, flushes - setting_up) / steps

    on_new_stores(heat)
    heat.each("counting flushes", count)


def recovery(heat: Heat) -> None:
    def interrupt(contender: Contender, store: Store) -> None:
        unflushed = {"flush": False} if contender.role == "peer" else {}  # Only to fill the store sooner.
        heat.harness.start(contender, "interrupt", store, size=heat.size, **unflushed).result()

    def take(contender: Contender) -> dict:
        with heat.harness.store(heat.store, copy_of=interrupted[contender.label]) as store:
            return heat.harness.sample(contender, "recover", store, size=heat.size)

    with ExitStack() as stack:
        interrupted = heat.fill(stack, interrupt)
        heat.interleave(take)


def _on_filled_stores(heat: Heat, fill: str, drill: str, **arguments: float) -> None:
    sample = partial(heat.harness.sample, size=heat.size)
    with ExitStack() as stack:
        stores = heat.fill(stack, lambda contender, store: sample(contender, fill, store))
        heat.interleave(lambda contender: sample(contender, drill, stores[contender.label], **arguments))


def large(heat: Heat) -> None:
    _on_filled_stores(heat, "fill_with_effects", "pages")


def waiting(heat: Heat) -> None:
    _on_filled_stores(heat, "fill_with_waits", "idle", seconds=IDLE_SECONDS * max(0.05, heat.scale))


def imports(heat: Heat) -> None:
    def take(contender: Contender) -> dict:
        statement = contender.options["statement"]
        program = f"from time import perf_counter as now; at = now(); {statement}; print(now() - at)"
        seconds = subprocess.check_output([python_of(contender.environment), "-I", "-c", program], env=variables())
        return {"ms": 1000 * float(seconds)}

    heat.each("warming up", take)
    heat.interleave(take)


def kills(heat: Heat) -> None:
    def take(contender: Contender) -> None:
        count = heat.size if contender.role == "ours" else max(1, round(heat.size * PEERS_SHARE_OF_KILLS))
        heat.rows[contender.label]["samples"] = crashes.kill_many(heat.harness, contender, heat.store, count)

    heat.each("killing", take)


def served(heat: Heat) -> None:
    sizes = serving.Sizes.of(heat.size, heat.scale)

    def fill(contender: Contender, store: Store) -> None:
        heat.harness.sample(contender, "fill_with_effects", store, size=sizes.executions * serving.STEPS_EACH)

    def take(contender: Contender) -> dict:
        with heat.harness.store(heat.store, copy_of=filled[contender.label]) as store:
            return serving.sample(store, sizes)

    with ExitStack() as stack:
        filled = heat.fill(stack, fill)
        heat.interleave(take)


def sampled(heat: Heat, sample: Callable[[Contender, Store, int], dict]) -> None:
    def take(contender: Contender) -> dict:
        with heat.harness.store(heat.store) as store:
            return sample(contender, store, heat.size)

    heat.interleave(take)


@dataclass(frozen=True)
class Workload:
    size: int
    rounds: int
    contenders: Callable[[str], list[Contender]]
    take: Callable[[Heat], None] = on_new_stores
    needs_store: bool = True


_proxied, _browsed = partial(sampled, sample=proxying.sample), partial(sampled, sample=browsing.sample)
WORKLOADS = {
    "sequence": Workload(1000, 9, lineup.sequence, with_flushes),
    "concurrent": Workload(200, 5, lineup.concurrent, with_flushes),
    "policy": Workload(1000, 15, lineup.policies, partial(on_new_stores, drill="sequence")),
    "latency": Workload(100, 9, lineup.latency),
    "agent": Workload(500, 3, lineup.agent),
    "recovery": Workload(10_000, 3, lineup.recovery, recovery),
    "import": Workload(1, 5, lineup.imports, imports, needs_store=False),
    "waiting": Workload(100_000, 2, lambda store: [lineup.ALONE, lineup.FEW], waiting),
    "large": Workload(1_000_000, 3, lambda store: [lineup.ALONE, lineup.SMALL], large),
    "commands": Workload(20, 2, lambda store: [lineup.ALONE]),
    "console": Workload(100_000, 3, lambda store: [lineup.ALONE], served),
    "mcp": Workload(400, 5, lambda store: [lineup.PROXIED, lineup.BARE_PROXY, lineup.DIRECT], _proxied),
    "browser": Workload(50, 5, lambda store: [lineup.BROWSING, lineup.BROKER, lineup.PLAYWRIGHT], _browsed),
    "tenants": Workload(10_000, 3, lambda store: [lineup.TENANCY]),
    "crashes": Workload(300, 1, lineup.crashes, kills),
}
