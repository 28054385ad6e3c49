import itertools
import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from support.processes import Processes

from interlock import Runtime

DRIVER = """
import sys
import app
from interlock import Runtime

with Runtime() as runtime:
    if sys.argv[1:]:
        print(runtime.start(getattr(app, sys.argv[1]), *map(eval, sys.argv[2:])).id)
    runtime.until_idle(60)
"""

FORKING = """
import gc, http.server, importlib.metadata, json, os, sys, urllib.request
import psycopg, pydantic.main, pydantic.type_adapter
from interlock import Agent, Runtime, aio

gc.freeze()
for line in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    folder, environment, sys.argv[1:], source, outputs = json.loads(line)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC), number)
    exec(source)
    break
"""


class Forker:
    """Has imported the libraries, which is most of a worker's start, and forks a process for each `run`."""

    def __init__(self, folder):
        self._outputs = [folder / "stdout", folder / "stderr"]
        self._folder = folder
        self._process = None

    def run(self, folder, environment, source, arguments):
        self._process = process = self._process or subprocess.Popen(
            [sys.executable, "-c", FORKING],
            cwd=self._folder,
            env=Processes(self._folder).environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        request = json.dumps([folder, environment, arguments, source, self._outputs], default=str)
        try:
            print(request, file=process.stdin, flush=True)
            code = int(process.stdout.readline())
        except BaseException:  # A later test would read this one's answer.
            self.close()
            raise
        return subprocess.CompletedProcess(arguments, code, *(each.read_text("utf-8") for each in self._outputs))

    def close(self):
        if process := self._process:
            self._process = None
            with process:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def forkers(tmp_path_factory):
    """Two take turns, so that successive processes differ in their hashes and addresses, as they do in a deploy."""
    both = [Forker(tmp_path_factory.mktemp("forker")) for _ in range(2)]
    yield itertools.cycle(both)
    for each in both:
        each.close()


class Deployment:
    """An application on disk. Each `start` and `work` is a new process; the test itself never imports it."""

    def __init__(self, processes, runtime, forkers):
        self.processes = processes
        self.forkers = forkers
        self.runtime = runtime
        self.variables = {}
        self.stderr = ""

    def write(self, **modules):
        for name, source in modules.items():
            self.processes.write(name.replace("__", "/") + ".py", source)

    def edit(self, module, *replacements):
        path = self.processes.folder / (module.replace("__", "/") + ".py")
        text = path.read_text(encoding="utf-8")
        for old, new in zip(replacements[::2], replacements[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        path.write_text(text, encoding="utf-8")

    def python(self, *arguments, **variables):
        processes, variables = self.processes, self.variables | variables
        if arguments[:2] == ("-c", DRIVER) and not any(name.startswith("PYTHON") for name in variables):
            done = next(self.forkers).run(processes.folder, processes.environment(**variables), DRIVER, arguments[2:])
        else:
            done = processes.run(*arguments, **variables)
        assert done.returncode == 0, done.stderr
        self.stderr = done.stderr
        return done.stdout.strip()

    def script(self, source):
        return self.python("-c", textwrap.dedent(source))

    def start(self, name="main", *arguments, **variables):
        return self.runtime.handle(self.python("-c", DRIVER, name, *map(json.dumps, arguments), **variables))

    def work(self, **variables):
        self.python("-c", DRIVER, **variables)

    def go_on(self, *handles, **variables):
        """Answers every question, lets a new worker do what it can, and returns the first one's snapshot."""
        for handle in handles:
            for wait in handle.snapshot().waits:
                if wait.kind == "question":
                    self.runtime.answer(wait.id, "yes")
        self.work(**variables)
        return handles[0].snapshot()

    def finish(self, *handles, **variables):
        self.go_on(*handles, **variables)
        ended = [handle.snapshot() for handle in handles]
        assert [each.status for each in ended] == ["completed"] * len(ended), [
            (each.explanation, each.traceback) for each in ended
        ]
        return ended[0].result if len(ended) == 1 else [each.result for each in ended]


@pytest.fixture
def deployment(processes, forkers):
    with Runtime(worker=False) as runtime:
        yield Deployment(processes, runtime, forkers)
