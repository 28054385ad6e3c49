"""The flush before each write, as the operating system sees it."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.store("sqlite")

APP = """
    from pathlib import Path
    from interlock import Runtime, step, workflow

    def touch(name: str) -> None:
        Path(name).write_text("sent")

    write, look = step(touch, name="write"), step(touch, name="look", operation="query")

    @workflow
    def job():
        for number in range(10):
            look(f"query-{number}")
            write(f"mutation-{number}")

    with Runtime(worker=False) as runtime:
        handle = runtime.start(job)
        runtime.work()
        handle.result(60)
"""


def test_the_log_is_flushed_between_each_dispatch_and_its_write_and_not_for_a_query(processes, tmp_path):
    processes.write("app.py", APP)
    trace = ["strace", "--follow-forks", "--output-separately", "-y", "-e", "trace=write,pwrite64,fdatasync"]
    subprocess.run([*trace, "-o", "trace", sys.executable, "app.py"], check=True, env=processes.environment())
    [calls] = [text for path in tmp_path.glob("trace.*") if "/mutation-0>" in (text := path.read_text())]
    letters = {
        r"pwrite64\(\d+<.*\.db-wal>": "L",
        r"fdatasync\(\d+<.*\.db-wal>\) += 0": "F",
        r"write\(\d+<.*/query-\d>": "q",
        r"write\(\d+<.*/mutation-\d>": "M",
    }
    story = "".join(letter for line in calls.splitlines() for call, letter in letters.items() if re.match(call, line))
    # A flush by another thread may cover a dispatch, but here nothing else flushes while the workflow runs.
    assert re.fullmatch(r"(L+qL+FM){10}L+", story), story
