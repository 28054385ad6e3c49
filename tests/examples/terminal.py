"""A user's terminal in a copy of an example, at which the commands of its README are typed in order."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

from support.waiting import until

CHECKOUT = Path(__file__).parents[2]
PATIENCE = 180


def commands_in(page):
    return "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page)).splitlines()


class Job:
    def __init__(self, line, terminal, log):
        self._log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                ["bash", "-c", line],
                cwd=terminal.folder,
                env=terminal.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def says(self, pattern):
        """Waits for the pattern, and returns its match."""
        until(lambda: self.process.poll() is not None or re.search(pattern, self.output), PATIENCE, pause=0.05)
        found = re.search(pattern, self.output)
        assert found, self.output
        return found

    def ends(self, code=0):
        assert self.process.wait(PATIENCE) == code, self.output
        return self.output


class Terminal:
    def __init__(self, programs, scratch, example, commands=None):
        """`programs` is the folder with the `python` and the `interlock` to use."""
        shutil.copytree(CHECKOUT / "examples", scratch / "examples", ignore=shutil.ignore_patterns(".interlock"))
        self.folder = scratch / "examples" / example
        self._scratch = scratch
        self._commands = commands or commands_in((self.folder / "README.md").read_text(encoding="utf-8"))
        self._jobs = []
        self.words = {}
        """What to type for each placeholder."""
        ours = ("PYTHON", "INTERLOCK_", "VIRTUAL_ENV", "MODEL")
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.variables |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for job in self._jobs:
            if job.process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(job.process.pid, signal.SIGKILL)
                job.process.wait()
        assert failure or self._commands == [], "The story leaves these commands out."

    def run(self, line, code=0):
        return self._start(line).ends(code)

    def next(self, expected):
        """The README's next command, with its placeholders filled in."""
        line = self._commands.pop(0)
        assert expected in line
        for placeholder, word in self.words.items():
            line = re.sub(rf"(?<!\w){re.escape(placeholder)}(?!\w)", word, line)
        return line

    def type(self, expected, code=0):
        return self.run(self.next(expected), code)

    def background(self, expected):
        line = self.next(expected)
        assert line.endswith(" &")
        job = self._start(f"exec {line.removesuffix(' &')}")
        self.words["$!"] = str(job.process.pid)
        self.words.setdefault("%1", str(job.process.pid))
        return job

    def open_shop(self):
        """On a free port, in place of the README's."""
        self.words["8350"] = "0"
        self._shop = self.background("local_shop.py")
        self.words["8350"] = self._shop.says(r":(\d+)\n")[1]
        self.variables |= dict(word.split("=", 1) for word in shlex.split(self.next("export "))[1:])
        return self._shop

    @property
    def paid(self):
        """By the shop's own count."""
        return [(name, int(cents)) for name, cents in re.findall(r"The shop paid (\w+) (\d+)", self._shop.output)]

    def _start(self, line):
        self._jobs.append(Job(line, self, self._scratch / f"job-{len(self._jobs)}.log"))
        return self._jobs[-1]
