"""The starter application does what `init` and the quick start say."""

import re
import shlex
from pathlib import Path

import pytest

QUICK_START = Path(__file__).parents[2] / "docs" / "quick-start.md"


def refunds(folder):
    return [line.split(" ", 1)[1] for line in (folder / "refunds.txt").read_text().splitlines()]


def test_the_quick_start_refunds_each_order_once(cli, tmp_path):
    """Each `$` line is run, and must print the lines under it, in which `…` stands for anything."""
    sessions = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", QUICK_START.read_text(encoding="utf-8")))
    steps = re.findall(r"(?m)^\$ interlock (.*)\n((?:[^$].*\n)*)", sessions)
    assert len(steps) == sessions.count("$ interlock ") - sessions.count("│ $ interlock ") > 5
    ids = {}
    for line, shown in steps:
        done = cli.processes.run("-m", "interlock", *(ids.get(word, word) for word in shlex.split(line)))
        output = done.stdout + done.stderr
        for expected in shown.splitlines():
            assert re.search(".*".join(map(re.escape, expected.split("…"))), output), (line, output)
        for name, pattern in [("WAIT", r"interlock approve (\w+)"), ("ID", r"Execution (\w+)")]:
            ids |= {name: found[1]} if (found := re.search(pattern, output)) else {}
    assert refunds(tmp_path) == ["Refunded 1250 cents of A17.", "Refunded 8900 cents of B42."]


def test_its_own_test_passes_and_fails_with_a_careless_reconciler(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # A new user has none of this suite's.
    cli.run("init")
    assert "1 passed" in cli.processes.run("-m", "pytest").stdout
    app = tmp_path / "app.py"
    app.write_text(app.read_text().replace("Applied(receipt) if receipt else ", ""))
    assert "CrashTestFailed" in cli.processes.run("-m", "pytest").stdout


def test_git_is_kept_from_the_journal_and_its_key(cli, tmp_path):
    assert "cd 'my shop'" in cli.run("init", "my shop").stdout
    assert (tmp_path / "my shop/.interlock/.gitignore").read_text() == "*\n"
    assert (tmp_path / "my shop/.interlock").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("folder", "cause"), [(".", "already has policy.toml"), ("policy.toml", "cannot be written")])
def test_nothing_is_overwritten(cli, tmp_path, folder, cause):
    cli.write("policy.toml", "# Mine.")
    assert cause in cli.run("init", folder, code=2).stderr
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"policy.toml": "# Mine."}
