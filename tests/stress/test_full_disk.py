"""A full disk loses nothing. The disk is a tmpfs of 16 MiB that only the story's own processes see."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("story", ["at_every_commit", "killed_while_full", "first_opening", "exports_and_backups"])
def test_a_full_disk(processes, tmp_path, story):
    (disk := tmp_path / "disk").mkdir()
    mounts = ["--dev-bind", "/", "/", "--size", str(2**24), "--tmpfs", disk]
    done = subprocess.run(
        ["bwrap", "--die-with-parent", *mounts, sys.executable, "-m", "stress.full_disk", story],
        env=processes.environment(),
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
