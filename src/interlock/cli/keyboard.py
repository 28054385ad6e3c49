"""Lines from the terminal, read without blocking so that work can be watched meanwhile."""

import codecs
import contextlib
import os
import re
import select
import sys
from collections import deque
from collections.abc import Iterator

_KEY_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)?")
_ERASE, _ERASE_LINE, _ERASE_WORD = "\x7f\b", "\x15", "\x17"


class Keyboard:
    def __init__(self) -> None:
        self.draft = ""
        """What has been typed since the last Enter, while the terminal does not edit lines itself."""
        self._lines: deque[str] = deque()
        self._decode = codecs.getincrementaldecoder(sys.stdin.encoding)(errors="replace").decode

    def poll(self, seconds: float) -> str | None:
        """The next line, or None if none comes in time. Raises EOFError for Ctrl-D."""
        if not self._lines and select.select([0], [], [], seconds)[0]:
            if not (typed := os.read(0, 65536)):
                raise EOFError
            for key in _KEY_SEQUENCES.sub("", self._decode(typed)):
                self._press(key)
        return self._lines.popleft() if self._lines else None

    def _press(self, key: str) -> None:
        if key == "\n":
            self._lines.append(self.draft)
            self.draft = ""
        elif key in _ERASE:
            self.draft = self.draft[:-1]
        elif key == _ERASE_LINE:
            self.draft = ""
        elif key == _ERASE_WORD:
            self.draft = re.sub(r"\S*\s*$", "", self.draft)
        elif key >= " " or key == "\t":
            self.draft += key

    @contextlib.contextmanager
    def afresh(self) -> Iterator[None]:
        """Keys that were pressed before a question was shown do not answer it."""
        import termios

        termios.tcflush(0, termios.TCIFLUSH)
        earlier = self.draft, self._lines
        self.draft, self._lines = "", deque()
        try:
            yield
        finally:
            self.draft, self._lines = earlier

    @contextlib.contextmanager
    def unechoed(self) -> Iterator[None]:
        """Leaves showing the draft to the caller, so that it does not mix with streamed text."""
        import termios
        import tty

        modes = termios.tcgetattr(0)
        tty.setcbreak(0, termios.TCSANOW)
        try:
            yield
        finally:
            termios.tcsetattr(0, termios.TCSANOW, modes)
