"""The benchmark's own half keeps working. Its peers need an install, so only `make bench` runs them."""

import json
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"


def test_it_prints_a_table_for_each_workload(processes, tmp_path):
    options = ("--rounds", "2", "--size", "2", "--stores", "stores", "--samples", "samples.json")
    run = processes.run(BENCH / "run.py", "conversation", "commands", *options)
    assert run.returncode == 0, run.stderr
    assert (run.stdout.count("\n### "), run.stdout.count("\n| Interlock")) == (2, 3)
    samples = json.loads((tmp_path / "samples.json").read_text())
    assert [len(sample["seconds"]) for sample in samples["commands"]["Interlock"]] == [2, 2]


@pytest.mark.parametrize(
    ("script", "workload"),
    [("on_interlock.py", "queries"), ("on_interlock.py", "mutations"), ("on_disk.py", "mutations")],
)
def test_a_contender_reports_a_rate(processes, script, workload):
    run = processes.run(BENCH / "contenders" / script, json.dumps({"workload": workload, "size": 5}))
    assert run.returncode == 0, run.stderr
    assert list(json.loads(run.stdout)) == ["per_second"]
