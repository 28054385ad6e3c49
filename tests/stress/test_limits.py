"""Each stated limit refuses, under caps that whatever it refuses would break."""

import json
import re

import pytest
from docs.diagrams import DOCS
from support.hands import ALLOW_ALL, stop_all_under

UNCAPPED = {
    "max_recoveries": "crash/test_signals.py",
    "browser_max_conversations": "browser/test_isolation.py",
    "browser_max_tabs": "browser/test_acting.py",
    "browser_max_download_bytes": "browser/test_files.py",
    "browser_max_recording_bytes": "browser/test_people.py",
}
"""Where the others are tested. They count crashes, or bound what Chromium does in processes of its own."""


@pytest.mark.timeout(600)  # The cap is on processor time, which a busy machine does not stretch.
def test_each_limit_refuses_under_caps_on_memory_and_time(processes, tmp_path):
    policy = processes.write("allow.toml", ALLOW_ALL)
    try:
        done = processes.run("-m", "stress.limits", timeout=580, INTERLOCK_POLICY=str(policy))
    finally:
        stop_all_under(tmp_path)
    print(done.stdout)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    cases = [json.loads(line) for line in done.stdout.splitlines()]
    assert [case for case in cases if case["expected"] not in case["said"]] == []

    stated = re.findall(r"^\| `(\w*max_\w+)`", (DOCS / "settings.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(stated) - {case["name"].partition(":")[0] for case in cases} == UNCAPPED.keys()
    for setting, test in UNCAPPED.items():
        assert setting in (DOCS.parent / "tests" / test).read_text(encoding="utf-8").lower()
