"""As much of an outline as fits in one result, with references and without secrets."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ..core.text import counted, visible
from .concealment import Concealment, clipped, quoted
from .documents import Document
from .errors import BrowserRefused
from .messages import ElementInfo
from .outline import Line, outline
from .references import References, Target

_BUDGET_BYTES = 26_000
"""For the lines and the elements, as they are stored. The address, the title and the notices come on top."""
_ELEMENT_BYTES = len('{"ref":,"role":,"name":},') - len("[,,]")
_PIECE = 600
_MAX_INDENT = 12
_LONG = ("text", "options", "row")


class Excerpt(NamedTuple):
    text: str
    elements: list[ElementInfo]
    references: References
    next_start: int | None


def excerpt(top: Document, concealment: Concealment, find: str | None, start: int) -> Excerpt:
    lines = list(_in_pieces(outline(top), concealment))
    wanted = list(_matching(lines, find, concealment)) if find else range(len(lines))
    if start > max(len(lines), 1):
        raise BrowserRefused(f"The page has only {counted(len(lines), 'line')}. Give a smaller `start`.")
    references, shown, elements, room, next_start = References(top), list[str](), [], _BUDGET_BYTES, None
    for at in (each for each in wanted if each >= start - 1):
        line = lines[at]
        name = concealment.clean(line.name, 4 * _PIECE if line.role in _LONG else 200)
        element = ElementInfo(references.next, line.role, name) if line.document else None
        lead = f"{at + 1}: " if find else "  " * min(line.depth, _MAX_INDENT)
        text = lead + _written(line, name, element, concealment)
        room -= len(msgspec.json.encode(text))
        room -= _ELEMENT_BYTES + len(msgspec.json.encode((element.ref, line.role, name))) if element else 0
        if room < 0:
            next_start = at + 1
            break
        shown.append(text)
        if element and line.document:
            elements.append(element)
            shown_as = f"{line.role} {quoted(clipped(name, 100))}"
            references.targets[element.ref] = Target(line.document, line.node, line.role, shown_as)
    shown += _what_is_left_out(lines, bool(find), bool(shown), start, next_start)
    return Excerpt("\n".join(shown), elements, references, next_start)


def shows(top: Document, concealment: Concealment, text: str) -> bool:
    """Whether the page reads so anywhere, also across links and emphasis."""
    whole = " ".join(f"{line.name} {line.value}" for line in outline(top))
    return "".join(text.split()).casefold() in "".join(concealment.scrub(whole).split()).casefold()


def _in_pieces(lines: list[Line], concealment: Concealment) -> Iterator[Line]:
    """A long text becomes several lines, so that all of it can be reached."""
    for line in lines:
        if line.role in _LONG and (len(line.name) > _PIECE or not line.name.isascii() or not line.name.isprintable()):
            text, at = visible(" ".join(concealment.scrub(line.name).split())), 0
            while at < len(text):
                space = text.rfind(" ", at + _PIECE // 2, at + _PIECE) if len(text) - at > _PIECE else -1
                end = space if space > 0 else at + _PIECE
                yield Line(line.depth, line.role, text[at:end])
                at = end
        else:
            yield line


def _matching(lines: list[Line], find: str, concealment: Concealment) -> Iterator[int]:
    """With their neighbours, since the button for a thing is seldom named after it. A secret matches nothing."""
    words, last = _folded(find), -1
    for at, line in enumerate(lines):
        if words in _folded(text := f"{line.role} {line.name} {line.value}") and words in _folded(
            concealment.scrub(text)
        ):
            yield from range(max(at - 1, last + 1), min(at + 3, len(lines)))
            last = at + 2


def _folded(text: str) -> str:
    return " ".join(text.split()).casefold()


def _written(line: Line, name: str, element: ElementInfo | None, concealment: Concealment) -> str:
    parts = [f"[{element.ref}] {line.role}" if element else line.role]
    if name:
        parts.append(quoted(name))
    if line.states:
        parts.append(f"({', '.join(line.states)})")
    if line.value:
        parts.append(f"= {concealment.quote(line.value, 1000)}")
    if line.href and not line.href.startswith(("#", "javascript:")):
        parts.append(f"-> {concealment.quote(line.href, 120)}")
    return " ".join(parts)


def _what_is_left_out(
    lines: list[Line], searched: bool, any_shown: bool, start: int, next_start: int | None
) -> list[str]:
    said = []
    if searched:
        what = "Only the lines that match, and their neighbours, are shown" if any_shown else "No line matches"
        said.append(f"{what}. The page has {counted(len(lines), 'line')}; `start` reads on from any of them.")
    elif not lines:
        said.append("The page shows no text and no elements.")
    if start > 1:
        said.append(f"Left out: the {counted(start - 1, 'line')} before line {start}.")
    if next_start:
        rest = lines[next_start - 1 :]
        said.append(
            f"Left out: {counted(len(rest), 'more line')}, with "
            f"{counted(sum(each.document is not None for each in rest), 'element')}. Call browser_snapshot with "
            f"start={next_start}{' and the same `find`' * searched} to read on, or with `find` to search the page."
        )
    return said
