"""Real processes, all of which end with the test."""

import itertools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = Path(__file__).parent.parent


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self._started = []
        self._numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._started:
            process.kill()
            process.wait()

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    def environment(self, **variables):
        """`support` can be imported, and a file that is edited twice in a second is not read from a cache."""
        return {**os.environ, "PYTHONPATH": str(TESTS), "PYTHONDONTWRITEBYTECODE": "1", **variables}

    def start(self, *python_arguments, **variables):
        """Runs Python in the background. Its output is in the file `process.log`."""
        log = self.folder / f"process-{next(self._numbers)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, *python_arguments],
                cwd=self.folder,
                env=self.environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        process.log = log
        self._started.append(process)
        return process

    def run(self, *python_arguments, timeout=120, **variables):
        return subprocess.run(
            [sys.executable, *python_arguments],
            cwd=self.folder,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
