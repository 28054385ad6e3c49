"""The benchmark's own half keeps working. Its peers need an install, so only `make bench` runs them."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCH = Path(__file__).parents[2] / "bench"
PAGE = "Before.\n<!-- figures -->\nOld figures.\n<!-- end of figures -->\nAfter.\n"


@pytest.fixture
def bench(processes, tmp_path):
    command = (BENCH / "run.py", "--samples", "samples.json", "--disk", tmp_path)
    return lambda *options: processes.run(*command, *options, timeout=540)


def saved(**rows):
    return {
        "size": 100,
        "full_size": True,
        "whole_lineup": True,
        "machine": "A box.",
        "date": "",
        "load": 0,
        "rows": rows,
    }


def row(role, measure, *values):
    return {"role": role, "samples": [{measure: value} for value in values]}


def cells(report, first):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines()]
    return [line[1:] for line in lines if line[:1] == [first]]


def test_interlock_goes_through_the_workloads(bench, tmp_path):
    workloads = ("policy", "latency", "recovery", "waiting", "large", "commands", "tenants", "crashes")
    run = bench(*workloads, "--only", "interlock", "--store", "sqlite", "--rounds", "1", "--scale", "0.005")
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("\n### ") == len(workloads) + 1
    assert cells(run.stdout, "Interlock, with a reconciler") == [["2", "0", "0", "0", "2", ""]]
    assert "| met" not in run.stdout
    assert bench("--report").stdout == run.stdout
    assert not [*tmp_path.glob("interlock-bench-*")]


def test_a_target_is_judged_against_the_best_peer_that_flushes(bench, tmp_path):
    def latency(ours):
        return saved(
            Interlock=row("ours", "ms", ours, ours, 100),
            Slow=row("peer", "ms", 50, 50, 50),
            Quick=row("peer", "ms", 6, 6, 6),
            Unflushed=row("aside", "ms", 1),
        )

    (tmp_path / "samples.json").write_text(json.dumps({"latency": {"sqlite": latency(2.4), "postgres": latency(2.4)}}))
    (tmp_path / "benchmarks.md").write_text(PAGE)
    run = bench("--report", "--publish", tmp_path)
    assert cells(run.stdout, "Start to result") == [
        ["SQLite", "3x the best peer", "2.50x (Quick)", "**not met**"],
        ["PostgreSQL", "2x the best peer", "2.50x (Quick)", "met"],
    ]
    page = (tmp_path / "benchmarks.md").read_text()
    assert page.startswith("Before.") and page.endswith("After.\n") and run.stdout in page and "Old" not in page
    labels = {text.strip() for text in ElementTree.parse(tmp_path / "benchmarks.svg").getroot().itertext()}
    assert {"Interlock", "Quick", "2.40"} <= labels and "Unflushed" not in labels


@pytest.mark.timeout(600)
def test_the_consoles_figures_are_taken_and_published_alone(bench, tmp_path):
    run = bench("console", "--store", "sqlite", "--rounds", "1", "--scale", "0.001")
    assert run.returncode == 0, run.stderr
    results = json.loads((tmp_path / "samples.json").read_text())
    [sample] = results["console"]["sqlite"]["rows"]["Interlock"]["samples"]
    assert all(sample[measure] > 0 for measure in sample if measure != "stalled_held")
    results["console"]["sqlite"]["full_size"] = True
    sample |= {"activity": 1000, "children_kept": 80}
    results["latency"] = {"sqlite": saved(Interlock=row("ours", "ms", 1))}
    (tmp_path / "samples.json").write_text(json.dumps(results))
    page = tmp_path / "benchmarks.md"
    page.write_text(PAGE + "<!-- the console's figures -->\n<!-- end of the console's figures -->\n")
    assert bench("console", "--report", "--publish", tmp_path).returncode == 0
    assert page.read_text().startswith(PAGE)
    assert cells(page.read_text(), "Opening Activity") == [["SQLite", "under a second", "1,000 ms", "**not met**"]]
    assert cells(page.read_text(), "200 streams, many children") == [["SQLite", "throughput within 20%", "-20%", "met"]]


def test_the_proxys_figures_are_taken_and_published_alone(bench, tmp_path):
    run = bench("mcp", "--store", "sqlite", "--rounds", "1", "--scale", "0.01")
    assert run.returncode == 0, run.stderr
    results = json.loads((tmp_path / "samples.json").read_text())
    result = results["mcp"]["sqlite"]
    result["full_size"] = True
    result["rows"]["Interlock"]["samples"][0] |= {"query": 4, "mutation": 4, "flush": 0.5}
    result["rows"]["Bare proxy"]["samples"][0] |= {"query": 2, "mutation": 2}
    (tmp_path / "samples.json").write_text(json.dumps(results))
    page = tmp_path / "benchmarks.md"
    page.write_text(PAGE + "<!-- the proxy's figures -->\n<!-- end of the proxy's figures -->\n")
    assert bench("mcp", "--report", "--publish", tmp_path).returncode == 0
    assert page.read_text().startswith(PAGE)
    assert cells(page.read_text(), "MCP query")[0][2:] == ["2.00 times", "**not met**"]
    assert cells(page.read_text(), "MCP mutation")[0][2:] == ["1.50 times, plus 2 flushes", "met"]


def test_a_failed_contender_is_neither_beaten_nor_published(bench, tmp_path):
    broken = {"role": "peer", "samples": [], "error": "It gave a wrong sum."}
    result = saved(Interlock=row("ours", "ms", 1), Slow=row("peer", "ms", 50), Quick=broken)
    (tmp_path / "samples.json").write_text(json.dumps({"latency": {"sqlite": result}}))
    (tmp_path / "benchmarks.md").write_text(PAGE)
    run = bench("--report", "--publish", tmp_path)
    assert run.returncode == 1 and "Quick failed at latency (sqlite): It gave a wrong sum." in run.stderr
    assert cells(run.stdout, "Start to result")[0][-1] == "not judged"
    assert (tmp_path / "benchmarks.md").read_text() == PAGE


@pytest.mark.parametrize("lacking", ["full_size", "whole_lineup"])
def test_a_partial_run_is_not_published(bench, tmp_path, lacking):
    result = saved(Interlock=row("ours", "ms", 1), Slow=row("peer", "ms", 50)) | {lacking: False}
    (tmp_path / "samples.json").write_text(json.dumps({"latency": {"sqlite": result}}))
    (tmp_path / "benchmarks.md").write_text(PAGE)
    run = bench("--report", "--publish", tmp_path)
    assert run.returncode == 1 and "the saved run of latency failed or is partial" in run.stderr
    assert (tmp_path / "benchmarks.md").read_text() == PAGE


@pytest.mark.timeout(600)
def test_the_browsers_figures_are_taken_beside_playwrights_and_published_alone(bench, tmp_path):
    run = bench("browser", "--store", "sqlite", "--rounds", "1", "--scale", "0.02")
    assert run.returncode == 0, run.stderr
    results = json.loads((tmp_path / "samples.json").read_text())
    result = results["browser"]["sqlite"]
    ours, broker, theirs = (row["samples"][0] for row in result["rows"].values())
    assert 0 < broker["large_kb"] < ours["large_kb"] < 40 < theirs["large_kb"]
    result["full_size"], broker["ms"], ours["ms"], theirs["ms"] = True, 10, 40, 20
    (tmp_path / "samples.json").write_text(json.dumps(results))
    page = tmp_path / "benchmarks.md"
    page.write_text(PAGE + "<!-- the browser's figures -->\n<!-- end of the browser's figures -->\n")
    assert bench("browser", "--report", "--publish", tmp_path).returncode == 0
    assert page.read_text().startswith(PAGE)
    assert cells(page.read_text(), "The broker, 200 elements")[0][2:] == ["2.00x (Playwright)", "met"]
    assert cells(page.read_text(), "A workflow, 200 elements")[0][2:] == ["0.50x (Playwright)", "**not met**"]
