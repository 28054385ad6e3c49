"""Runs one command to its end, whatever becomes of the worker. It is a script, and imports nothing of Interlock.

It gets its order as JSON on stdin, and the descriptor of its folder's `lock`, which the system releases when it and
its guard are gone. It shares nothing else with others but that folder:

    started    written, and on disk, before the command begins
    stop       made by whoever wants the command ended
    output/N   the output from its byte N on
    exit       how it ended
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

import psutil

_GUARD = "trap '' HUP INT TERM; read _; kill -KILL 0"
"""Leads the command's process group, and ends it if the supervisor is killed."""
_GRACE_SECONDS = 3.0
_LOOK_SECONDS = 0.1
_SEGMENTS = 8
_PR_SET_CHILD_SUBREAPER = 36


class Output:
    """Keeps the newest `cap` bytes, and at most an eighth more."""

    def __init__(self, folder: Path, cap: int) -> None:
        self.total = 0
        self._folder, self._cap = folder, cap
        self._starts: deque[int] = deque()
        self._file, self._room = -1, 0

    def write(self, data: bytes) -> None:
        end = self.total + len(data)
        try:
            while self.total < end:
                if not self._room:
                    self._begin_segment()
                written = os.write(self._file, data[self.total - end :][: self._room])
                self.total, self._room = self.total + written, self._room - written
        except OSError:  # The disk is full. What is kept must have no gap, and the command must not block.
            self.total, self._room = end, 0
            while self._starts:
                self._drop_oldest()

    def _begin_segment(self) -> None:
        while len(self._starts) > 1 and self.total - self._starts[1] >= self._cap:
            self._drop_oldest()
        file = os.open(self._folder / str(self.total), os.O_WRONLY | os.O_CREAT, 0o600)
        if self._file >= 0:
            os.close(self._file)
        self._file, self._room = file, self._cap // _SEGMENTS
        self._starts.append(self.total)

    def _drop_oldest(self) -> None:
        (self._folder / str(self._starts.popleft())).unlink(missing_ok=True)


class Supervisor:
    def __init__(self, folder: Path, order: dict[str, Any], lock: int) -> None:
        self._folder, self._order, self._lock = folder, order, lock
        self._output = Output(folder / "output", order["cap"])
        self._exit_code: int | None = None
        self._terminated = False

    def run(self) -> None:
        signalled, notice = os.pipe()
        os.set_blocking(notice, False)
        signal.set_wakeup_fd(notice)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._terminate)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0, pass_fds=[self._lock]
        )
        self._save("started", {"pid": os.getpid()})
        reason, left = "stopped", 0
        if not self._is_unwanted():
            reason, left = self._see_through(signalled)
        assert self._guard.stdin
        ending = {"reason": reason, "code": self._exit_code, "at": time.time(), "total": self._output.total}
        while self._folder.exists():
            with contextlib.suppress(OSError):  # A full disk may get room again.
                self._save("exit", ending | {"left": left})
                break
            time.sleep(1)
        self._guard.stdin.close()

    def _see_through(self, signalled: int) -> tuple[str, int]:
        """Returns why the command ended, and how many processes it left behind."""
        order = self._order
        self._pipe, printed = os.pipe()
        self._sources = [self._pipe, signalled]
        try:
            self._command = subprocess.Popen(
                order["argv"],
                cwd=order["cwd"],
                env=order["env"],
                stdout=printed,
                stderr=printed,
                process_group=self._guard.pid,
            )
        except OSError as error:
            self._output.write(f"The command cannot be started: {error}\n".encode(errors="replace"))
            self._exit_code = 127
            return "finished", 0
        os.close(printed)
        deadline, reason = time.monotonic() + (order["timeout"] or float("inf")), "finished"
        while self._exit_code is None and reason == "finished":
            self._attend(_LOOK_SECONDS)
            if self._exit_code is None and (self._is_unwanted() or time.monotonic() >= deadline):
                reason = "stopped" if self._is_unwanted() else "timeout"
        left = 0 if order["wrapped"] or reason != "finished" else len(self._tree())
        self._end_tree()
        for _ in range(64):  # Bounded, since a process that is out of reach may still be writing.
            if not self._attend(0):
                break
        return reason, left

    def _attend(self, seconds: float) -> bool:
        """Takes output and buries children. Returns whether anything came."""
        ready = select.select(self._sources, [], [], seconds)[0]
        for source in ready:
            if not (data := os.read(source, 1 << 16)):
                self._sources.remove(source)
            elif source == self._pipe:
                self._output.write(data)
        with contextlib.suppress(ChildProcessError):
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                if found[0] == self._command.pid and self._exit_code is None:
                    code = self._command.returncode = os.waitstatus_to_exitcode(found[1])
                    self._exit_code = code if code >= 0 else 128 - code
        return bool(ready)

    def _end_tree(self) -> None:
        # A sandbox that is told to end kills what is in it, which would then have no time to clean up.
        spared = self._command.pid if self._order["wrapped"] else None
        self._signal([each for each in self._tree() if each.pid != spared], signal.SIGTERM)
        give_up = (grace := time.monotonic() + _GRACE_SECONDS) + _GRACE_SECONDS
        while ((tree := self._tree()) or self._exit_code is None) and (now := time.monotonic()) < give_up:
            if now >= grace:
                self._signal(tree, signal.SIGKILL)
            self._attend(0.01)

    def _tree(self) -> list[psutil.Process]:
        return [each for each in psutil.Process().children(recursive=True) if each.pid != self._guard.pid]

    def _signal(self, processes: list[psutil.Process], number: int) -> None:
        for process in processes:
            with contextlib.suppress(psutil.Error):  # psutil refuses one whose id has passed to another process.
                process.send_signal(number)

    def _terminate(self, *_: object) -> None:
        self._terminated = True

    def _is_unwanted(self) -> bool:
        return self._terminated or (self._folder / "stop").exists() or not (self._folder / "lock").exists()

    def _save(self, name: str, facts: dict[str, Any]) -> None:
        with (draft := self._folder / "draft").open("w") as file:
            json.dump(facts, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._folder / name)
        os.fsync(folder := os.open(self._folder, os.O_RDONLY))
        os.close(folder)


def main() -> None:
    order = json.load(sys.stdin)
    if os.fork():  # So that it is nobody's child to wait for, or to end.
        os._exit(0)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    if sys.platform == "linux":  # A descendant whose parent ends then stays in this tree.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    Supervisor(Path(sys.argv[1]), order, int(sys.argv[2])).run()


if __name__ == "__main__":
    main()
