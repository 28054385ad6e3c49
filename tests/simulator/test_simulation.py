import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from simulator import coverage
from simulator.simulation import simulate


def simulator(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | variables
    command = [sys.executable, "-m", "simulator", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.timeout(900)  # All of it is computation, which a busy machine stretches.
def test_every_seed_passes_and_every_fault_and_rare_branch_is_reached():
    reached, failures = Counter(), {}
    for seed in range(coverage.ENOUGH_SEEDS):
        report = simulate(seed)
        reached += report.reached
        if report.violations:
            failures[seed] = report.violations
    assert not failures, "Replay one with: PYTHONPATH=tests .venv/bin/python -m simulator --seed SEED"
    assert not coverage.missed(reached, coverage.ENOUGH_SEEDS)


def test_a_seed_repeats_exactly_whatever_ran_before_it():
    first = {seed: simulate(seed) for seed in range(25)}
    for seed in reversed(first):
        again = simulate(seed)
        assert again.trace == first[seed].trace
        assert again.digest == first[seed].digest
    assert len({report.digest for report in first.values()}) == len(first)


def test_the_command_replays_a_seed_in_another_process():
    report = max(map(simulate, range(10)), key=lambda report: len(report.trace))
    replay = simulator("--seed", str(report.seed), PYTHONHASHSEED="12345")
    assert (replay.returncode, replay.stderr) == (0, "")
    assert replay.stdout.splitlines() == [*report.trace, f"Seed {report.seed} passed.", f"Digest {report.digest}"]


def test_the_command_sweeps_on_several_processes_and_counts_what_was_reached():
    sweep = simulator("--seeds", "12", "--first", "40", "--processes", "2")
    assert (sweep.returncode, sweep.stderr) == (0, "")
    assert sweep.stdout.startswith(coverage.table(sum((simulate(seed).reached for seed in range(40, 52)), Counter())))
    assert "12 of 12 seeds passed" in sweep.stdout


def test_a_fault_that_is_never_reached_fails_a_long_sweep():
    reached = Counter(dict.fromkeys((*coverage.FAULTS, *coverage.BRANCHES), 1))
    del reached["power cut"]
    assert coverage.missed(reached, coverage.ENOUGH_SEEDS) == ["power cut"]
