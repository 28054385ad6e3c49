"""`python -m simulator --seeds N` runs many seeds. `--seed N` replays one, with its trace."""

import argparse
import multiprocessing
import os
import sys
import time
from collections import Counter

from . import coverage
from .simulation import simulate


def _without_trace(seed):
    return simulate(seed)._replace(trace=[])


def _replay(seed):
    report = simulate(seed)
    print(*report.trace, sep="\n")
    print(f"Seed {seed} {'failed: ' + ', '.join(report.violations) if report.violations else 'passed'}.")
    print(f"Digest {report.digest}")
    return bool(report.violations)


def _sweep(seeds, processes):
    reached, failures, began = Counter(), 0, time.monotonic()
    with multiprocessing.Pool(processes) as pool:
        for report in pool.imap(_without_trace, seeds, chunksize=10):
            reached += report.reached
            failures += bool(report.violations)
            for checker, what in report.violations.items():
                print(f"Seed {report.seed}, {checker}: {what}", flush=True)
    print(coverage.table(reached))
    print(f"{len(seeds) - failures:,} of {len(seeds):,} seeds passed in {time.monotonic() - began:.0f} s.")
    if failures:
        print("Replay one with: PYTHONPATH=tests .venv/bin/python -m simulator --seed SEED")
    if missed := coverage.missed(reached, len(seeds)):
        print(f"Never reached: {', '.join(missed)}.")
    return bool(failures or missed)


def main():
    parser = argparse.ArgumentParser(prog="python -m simulator", description=__doc__)
    parser.add_argument("--seed", type=int, help="replay this seed and print its trace")
    parser.add_argument("--seeds", type=int, default=300, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if options.seeds < 1 or options.processes < 1:
        parser.error("--seeds and --processes must be 1 or more")
    if options.seed is not None:
        return _replay(options.seed)
    return _sweep(range(options.first, options.first + options.seeds), options.processes)


if __name__ == "__main__":
    sys.exit(main())
