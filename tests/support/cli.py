"""The `interlock` command as a real process, with or without a terminal."""

import json
import re
import signal
import sys

import pexpect

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class Cli:
    """Each method takes the command's words, and environment variables by keyword."""

    def __init__(self, processes):
        self.processes = processes
        self.write = processes.write
        self._terminals = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for terminal in self._terminals:
            terminal.close(force=True)

    def run(self, *words, code=0, **variables):
        """Checks the exit code, and that no traceback escaped. `.output` is both streams."""
        done = self.processes.run("-m", "interlock", *words, **variables)
        done.output = done.stdout + done.stderr
        assert done.returncode == code, done.output
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, command, *words, code=0, **variables):
        return json.loads(self.run(command, "--json", *words, code=code, **variables).stdout)

    def start(self, *words, **variables):
        return self.processes.start("-m", "interlock", *words, **variables)

    def terminal(self, *words, **variables):
        terminal = Terminal(
            sys.executable,
            ["-m", "interlock", *words],
            cwd=self.processes.folder,
            env=self.processes.environment(TERM="xterm-256color", **variables),
            dimensions=(40, 120),
            encoding="utf-8",
            timeout=60,
            # A suite that was started in the background inherits an ignored SIGINT. A terminal's programs do not.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._terminals.append(terminal)
        return terminal


class Terminal(pexpect.spawn):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.raw = ""
        """Everything that the process has written so far."""

    def read_nonblocking(self, size=1, timeout=-1):
        chunk = super().read_nonblocking(size, timeout)
        self.raw += chunk
        return chunk

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw).replace("\r\n", "\n")

    def reply(self, prompt, line):
        self.expect_exact(prompt)
        self.sendline(line)

    def finish(self):
        """Waits for the end, and returns the exit code."""
        self.expect(pexpect.EOF)
        return self.wait()
