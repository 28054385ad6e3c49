"""The only way to the terminal. Whatever passes here is text: never markup, never an escape sequence."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ..core.text import shorten, visible

Part = str | Text | tuple[str, str]
"""Text, or text and its style."""

# Emoji and several scripts need these. They are harmless in prose, and are spelt out everywhere else.
_OF_PROSE = "\n\t\u00a0\u200c\u200d\u202f\u3000\ufe0e\ufe0f"


def text(*parts: Part) -> Text:
    """One line, with every control or invisible character spelt out."""
    line = Text()
    for part in parts:
        if isinstance(part, Text):
            line.append_text(part)
        else:
            content, style = (part, "") if isinstance(part, str) else part
            line.append(visible(content), style)
    return line


def prose(content: str, style: str = "") -> Text:
    """What a model or a program wrote for people to read."""
    return Text(visible(content.replace("\r\n", "\n"), _OF_PROSE), style)


def wrapped(line: Text) -> Text:
    """For the live part, whose height must be known."""
    line.no_wrap, line.overflow = False, "fold"
    return line


def literal(value: Any, width: int | None = None) -> str:
    """A value as JSON on one line, so that a string cannot pass for the lines around it."""
    whole = json.dumps(value, ensure_ascii=False)
    return whole if width is None else shorten(whole, width)


class Screen:
    def __init__(self, *, stderr: bool) -> None:
        # Lines are left for the terminal to wrap, so that a command can be copied whole.
        self.console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def line(self, *parts: Part) -> None:
        self.console.print(text(*parts))

    def lines(self, lines: Iterable[Text]) -> None:
        if listed := list(lines):
            self.console.print(Text("\n").join(listed))

    def flowed(self, content: str) -> list[Text]:
        """Prose that a terminal would otherwise break in the middle of words."""
        whole = prose(content)
        return list(whole.wrap(self.console, self.console.width)) if self.console.is_terminal else [whole]

    @contextlib.contextmanager
    def live(self) -> Iterator[Live]:
        """A part at the bottom that is redrawn. What the application prints moves above it, unless that is piped."""
        with Live(console=self.console, transient=True, auto_refresh=False, redirect_stdout=os.isatty(1)) as live:
            self.console.show_cursor()  # A process that is killed could not bring it back.
            yield live

    def error(self, message: str, code: str) -> None:
        first, *rest = message.split("\n")
        self.line(("Error", "bold red"), (f" ({code})", "dim"), ": ", first)
        self.lines(text(each) for each in rest)


def paragraph(content: str, indent: str = "", style: str = "") -> list[Text]:
    return [text(indent, (line, style)) for line in content.replace("\r\n", "\n").rstrip("\n").split("\n")]


def table(rows: Sequence[Sequence[Part]], header: Sequence[str] = (), indent: str = "") -> list[Text]:
    """Aligned columns, one line a row whatever the width, so that no id is cut and `grep` works."""
    cells = [[text((name, "dim")) for name in header]] if header else []
    cells += [[text(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        for cell, width in zip(row, widths, strict=True):
            cell.append(" " * (width - cell.cell_len))
        lines.append(line := text(indent, Text("  ").join(row)))
        line.rstrip()
    return lines
