"""Lines from the terminal, read without blocking so that work can be watched meanwhile."""

import codecs
import contextlib
import os
import re
import select
from collections import deque
from collections.abc import Iterator

_KEY_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)?")
_ERASE, _ERASE_LINE, _ERASE_WORD = "\x7f\b", "\x15", "\x17"
_END = b"\x04"


class Keyboard:
    def __init__(self) -> None:
        self.draft = ""
        """What has been typed since the last Enter, while the terminal does not edit lines itself."""
        self._lines: deque[str] = deque()
        self._decode = codecs.getincrementaldecoder("utf-8-sig")(errors="replace").decode

    def poll(self, seconds: float) -> str | None:
        """The next line, or None if none comes in time. Raises EOFError for Ctrl-D."""
        if not self._lines and select.select([0], [], [], seconds)[0]:
            typed = os.read(0, 65536)
            if not os.isatty(0):
                self._take_piped(self._decode(typed), ended=not typed)
            elif not typed or (typed == _END and not self.draft):
                raise EOFError
            else:
                self._take_typed(_KEY_SEQUENCES.sub("", self._decode(typed)))
        return self._lines.popleft() if self._lines else None

    def _take_piped(self, content: str, *, ended: bool) -> None:
        if ended and not self.draft:
            raise EOFError
        *lines, self.draft = (self.draft + content + "\n" * ended).split("\n")
        self._lines += (line.removesuffix("\r") for line in lines)

    def _take_typed(self, keys: str) -> None:
        """Lines that arrive at once were pasted, and stay together."""
        for key in keys.removesuffix("\n"):
            self._press(key)
        if keys.endswith("\n"):
            self._lines.append(self.draft)
            self.draft = ""

    def _press(self, key: str) -> None:
        if key in _ERASE:
            self.draft = self.draft[:-1]
        elif key == _ERASE_LINE:
            self.draft = ""
        elif key == _ERASE_WORD:
            self.draft = re.sub(r"\S*\s*$", "", self.draft)
        elif key >= " " or key in "\t\n":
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
