"""A full disk loses nothing. The disk is a small tmpfs that only the story's own processes see."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

MEBIBYTES = {
    "at_every_commit": 16,
    "killed_while_full": 16,
    "first_opening": 16,
    "exports_and_backups": 16,
    "under_postgres": 64,
}


@pytest.mark.parametrize("story", MEBIBYTES)
def test_a_full_disk(processes, story):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # PostgreSQL may run as another user, who cannot enter pytest's folders.
        (disk := Path(folder, "disk")).mkdir()
        mounts = ["--dev-bind", "/", "/", "--size", str(MEBIBYTES[story] * 2**20), "--tmpfs", disk]
        done = subprocess.run(
            ["bwrap", "--die-with-parent", *mounts, sys.executable, "-m", "stress.full_disk", story],
            cwd=folder,
            env=processes.environment(),
            capture_output=True,
            text=True,
            timeout=150,
        )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
