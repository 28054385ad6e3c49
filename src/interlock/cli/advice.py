"""Commands to type next, made to work as they are printed."""

import re
import shlex
from dataclasses import dataclass

ANY_APP = "APP.py"

_QUOTED_COMMAND = re.compile(r"`(interlock [^`\n]+)`")
_BESIDE_THE_STORE = re.compile(r"interlock (worker|serve|restore|mcp|gateway)\b")


@dataclass
class Advice:
    db: str | None = None
    """The store, unless a bare command would find it."""
    app: str | None = None
    """The file that holds the program, where that is known. Empty for a plugin's call, which needs none."""
    model: str | None = None
    """The ready assistant's, quoted, if the command has one."""
    server: str | None = None
    """The server, if the command works against one."""

    def command(self, *words: str) -> str:
        return self.complete(shlex.join(["interlock", *words]))

    def complete(self, line: str) -> str:
        if self.server is not None:
            return line if _BESIDE_THE_STORE.match(line) else f"{line} --server {shlex.quote(self.server)}"
        if self.model and not self.app:
            line = line.replace(f"worker {ANY_APP}", f"worker --model {self.model}")
        if self.app is not None:
            line = line.replace(f"worker {ANY_APP}", f"worker {shlex.quote(self.app)}" if self.app else "worker")
        return line if self.db is None else f"{line} --db {shlex.quote(self.db)}"

    def within(self, message: str) -> str:
        """Completes the commands that one of Interlock's own messages quotes."""
        return _QUOTED_COMMAND.sub(lambda match: f"`{self.complete(match[1])}`{self._where(match[1])}", message)

    def _where(self, line: str) -> str:
        return " on the server's machine" if self.server and _BESIDE_THE_STORE.match(line) else ""
