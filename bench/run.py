"""Measures Interlock beside its peers and prints Markdown tables. docs/benchmarks.md gives the method."""

import argparse
import json
import os
import platform
import re
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import apsw
import chart
import report
from harness import BENCH, SCRATCH, Harness, progress
from lineup import STORES
from workloads import WORKLOADS, Heat

DOCS = BENCH.parent / "docs"
APART = {"console": "the console's", "mcp": "the proxy's", "browser": "the browser's", "tenants": "the tenants'"}
"""Workloads whose figures have a section of their own, and so can be published without the others."""
BUILT_CONSOLE = BENCH.parent / "src/interlock/server/static/index.html"


def main() -> None:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers and stores are removed.
    results = json.loads(arguments.samples.read_text()) if arguments.samples.exists() else {}
    fresh = results if arguments.report else _measure(arguments, results)
    print(report.markdown(fresh))
    arguments.samples.with_suffix(".svg").write_text(chart.svg(results))
    progress(f"The samples are in {arguments.samples}, and the chart is beside them.")
    if failures := report.failures(fresh):
        sys.exit("\n".join(failures))
    if arguments.publish:
        wanted = arguments.workloads if arguments.workloads and set(arguments.workloads) <= set(APART) else WORKLOADS
        _publish({name: stores for name, stores in results.items() if name in wanted}, arguments.publish)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; by default all")
    add("--store", choices=STORES, help="by default both")
    add("--rounds", type=_positive(int), help="in place of each workload's own number")
    add("--scale", type=_positive(float), default=1.0, help="multiplies the sizes; targets are judged only at 1")
    add("--only", metavar="TEXT", action="append", help="contenders whose label has this text, such as Interlock")
    add("--disk", type=Path, default=Path("/var/tmp"), help="a folder on the disk to measure (default: %(default)s)")
    add("--samples", type=Path, help="a run replaces its own workloads in this file")
    add("--report", action="store_true", help="measures nothing, and reports from the saved samples")
    add("--publish", type=Path, nargs="?", const=DOCS, metavar="DOCS", help="rewrites the docs' figures and chart")
    arguments = parser.parse_args()
    if arguments.samples is None:  # A trial must not replace the samples of a long run.
        arguments.samples = SCRATCH / ("partial.json" if arguments.only or arguments.scale != 1 else "samples.json")
    if unknown := [name for name in arguments.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}; choose from {', '.join(WORKLOADS)}")
    if not arguments.disk.is_dir():
        parser.error(f"--disk {arguments.disk} is not a folder")
    if "console" in (arguments.workloads or WORKLOADS) and not arguments.report and not BUILT_CONSOLE.exists():
        parser.error("the workload `console` needs the console built; run `make console`")
    if arguments.report and not arguments.samples.exists():
        parser.error(f"there are no samples in {arguments.samples}; run without --report first")
    return arguments


def _positive(kind: type):
    def positive(text: str):
        if not 0 < kind(text) < float("inf"):
            raise ValueError
        return kind(text)

    positive.__name__ = f"positive {kind.__name__}"
    return positive


def _measure(arguments: argparse.Namespace, results: dict) -> dict:
    """Returns this run's results, and saves them among the earlier ones as each is taken."""
    fresh: dict[str, dict] = {}
    arguments.samples.parent.mkdir(parents=True, exist_ok=True)
    machine = _machine(arguments.disk)
    with Harness(arguments.disk.resolve()) as harness:
        for name in arguments.workloads or WORKLOADS:
            workload = WORKLOADS[name]
            for store in ([arguments.store] if arguments.store else STORES) if workload.needs_store else ["none"]:
                wanted = [text.lower() for text in arguments.only or [""]]
                playing = [each for each in workload.contenders(store) if any(t in each.label.lower() for t in wanted)]
                if not playing:
                    continue
                size, rounds = max(1, round(workload.size * arguments.scale)), arguments.rounds or workload.rounds
                result = {"size": size, "full_size": size == workload.size, "machine": machine}
                result |= {"date": time.strftime("%Y-%m-%d"), "load": os.getloadavg()[0]}
                result["whole_lineup"] = playing == workload.contenders(store)
                if store == "postgres":
                    result["server"] = harness.postgres.execute("show server_version")[0][0].split()[0]
                heat = Heat(harness, name, store, playing, size, arguments.scale, rounds)
                workload.take(heat)
                for each in (fresh, results):
                    each.setdefault(name, {})[store] = result | {"rows": heat.rows}
                arguments.samples.write_text(json.dumps(results, indent=1))
    if not fresh:
        sys.exit("No contender's label has the text of --only.")
    return fresh


def _machine(disk: Path) -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = subprocess.check_output(["df", "--output=fstype", disk], text=True).split()[-1]
    if file_system in ("tmpfs", "ramfs"):
        progress(f"Warning: {disk} is in memory, where a flush costs nothing. Name a real disk with --disk.")
    peers = []
    for file in sorted((BENCH / "requirements").glob("*.txt")):
        heading, *pins = file.read_text().splitlines()
        peers += [pin.replace("==", " ") for pin in pins if pin.partition("==")[0] in heading.split()]
    return (
        f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, Linux, "
        f"{file_system}, Python {platform.python_version()}, SQLite {apsw.sqlite_lib_version()} for Interlock and "
        f"{sqlite3.sqlite_version} for the peers. Peers: {', '.join(peers)}."
    )


def _publish(results: dict, docs: Path) -> None:
    for name, stores in results.items():
        if not all(map(report.is_whole, stores.values())):
            sys.exit(f"Nothing was published: the saved run of {name} failed or is partial. Run it again in full.")
    page, others = docs / "benchmarks.md", {name: stores for name, stores in results.items() if name not in APART}
    text = page.read_text()
    for name in APART.keys() & results.keys():
        figures = report.markdown({name: results[name]}, f"{APART[name].capitalize()} targets")
        text = _with_section(text, f"{APART[name]} figures", figures)
    if others:
        text = _with_section(text, "figures", f"![Chart of the figures](benchmarks.svg)\n\n{report.markdown(others)}")
        (docs / "benchmarks.svg").write_text(chart.svg(others))
    page.write_text(text)


def _with_section(text: str, name: str, figures: str) -> str:
    section = rf"(?s)(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)"
    text, found = re.subn(section, lambda _: f"\n{figures}\n\n", text)
    if not found:
        sys.exit(f"benchmarks.md lacks the comments `{name}` and `end of {name}`, between which the figures go.")
    return text


if __name__ == "__main__":
    main()
