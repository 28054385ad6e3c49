import json
import textwrap

import pytest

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


class Deployment:
    """An application on disk. Each `start` and `work` is a new process; the test itself never imports it."""

    def __init__(self, processes, runtime):
        self.processes = processes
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
        done = self.processes.run(*arguments, **self.variables | variables)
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
def deployment(processes):
    with Runtime(worker=False) as runtime:
        yield Deployment(processes, runtime)
