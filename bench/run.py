"""Measures Interlock beside its peers and prints Markdown tables. docs/benchmarks.md gives the method."""

import argparse
import json
import os
import platform
from pathlib import Path

from harness import BENCH, SCRATCH, interleave
from workloads import WORKLOADS, Rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--rounds", type=_count, default=7)
    parser.add_argument("--size", type=_count, help="in place of each workload's own")
    parser.add_argument("--stores", type=Path, default=SCRATCH / "stores", help="a folder on the disk to measure")
    parser.add_argument("--samples", type=Path, help="also writes every sample to this JSON file")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in WORKLOADS]:
        parser.error(f"there is no workload {unknown[0]!r}; choose from {', '.join(WORKLOADS)}")

    peers = [file.read_text().split()[0] for file in sorted((BENCH / "requirements").glob("*.txt"))]
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the "
        f"start, Python {platform.python_version()}, {', '.join(peers)}, {arguments.rounds} rounds"
    )
    everything = {}
    for name in arguments.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        size, rounds = arguments.size or workload.size, arguments.rounds if workload.timed else 1
        print(f"\n### {workload.title.format(size=size)}\n", flush=True)
        everything[name] = interleave(workload.contenders, name, size, rounds, arguments.stores.resolve())
        print(_markdown(workload.table(everything[name])), flush=True)
    if arguments.samples:
        arguments.samples.write_text(json.dumps(everything, indent=1))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _markdown(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


if __name__ == "__main__":
    main()
