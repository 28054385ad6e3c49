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


class Flowing(Text):
    """A line that a terminal gets broken between words, and indented. Not for one that holds a command."""

    def __init__(self, head: Text, body: Text, margin: Text | None = None) -> None:
        whole = text(head, body)
        super().__init__(whole.plain, spans=whole.spans)
        self.head, self.body, self.margin = head, body, margin or text(" " * head.cell_len)


def flowed(content: str, style: str = "") -> Text:
    return Flowing(text(), prose(content, style))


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
        self.lines([text(*parts)])

    def lines(self, lines: Iterable[Text]) -> None:
        console = self.console
        if not (listed := list(lines)) or console.quiet:
            return
        if console.is_terminal:
            console.print(Text("\n").join(row for line in listed for row in self._rows(line)))
        else:  # Rich would turn tabs into spaces, and is slow.
            print("\n".join(line.plain for line in listed), file=console.file, flush=True)

    def write(self, piece: str) -> None:
        """A part of a program's output, which may begin or end inside a line."""
        print(prose(piece).plain, end="", file=self.console.file, flush=True)

    def _rows(self, line: Text) -> list[Text]:
        if not isinstance(line, Flowing):
            return [line]
        first, *rest = line.body.wrap(self.console, max(20, self.console.width - line.head.cell_len))
        return [text(line.head, first), *(text(line.margin, row) for row in rest)]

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
