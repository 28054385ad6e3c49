"""A page as the lines of a compact accessibility tree. Their text is still the page's own, secrets included."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from . import roles
from .concealment import NOT_TEXT
from .documents import DISPLAY, FIELDS, MAX_NAME_NODES, TEXT_NODE, VISIBILITY, Document

_SKIPPED = frozenset({"HEAD", "SCRIPT", "STYLE", "NOSCRIPT", "TEMPLATE", "::MARKER"})
_SAYING_NOTHING_ALONE = frozenset({"article", "group", "list", "listitem", "row", "table", "banner", "contentinfo"})
_LONGEST_NAME = 150
"""Longer content is shown as text as well, since a name is cut."""


@dataclass(slots=True)
class Line:
    depth: int
    role: str
    name: str
    states: Sequence[str] = ()
    value: str = ""
    href: str = ""
    document: Document | None = None
    """Set for what can be acted on."""
    node: int = 0


@dataclass(slots=True)
class _Open:
    """An element whose subtree is being read."""

    end: int
    line_at: int | None = None
    breaks: bool = False
    mutes: bool = False
    trailing: str = ""


@dataclass
class _Reader:
    document: Document
    lines: list[Line]
    depth: int
    _text: list[str] = field(default_factory=list)
    _open: list[_Open] = field(default_factory=list)
    _muted: int = 0
    """How many open elements have the text that follows in a name already."""

    def read(self) -> None:
        document, node, opened = self.document, 1, self._open
        while node < len(document.tags):
            while opened and opened[-1].end <= node:
                self._close(opened.pop())
            if document.types[node] == TEXT_NODE or document.tags[node] in ("::BEFORE", "::AFTER"):
                if not self._muted and document.style(node, VISIBILITY) == "visible":
                    if document.tags[node] == "::AFTER":
                        opened.append(_Open(document.ends[document.parents[node]], trailing=document.own_text(node)))
                    else:
                        self._text.append(document.own_text(node))
                node += 1
            else:
                node = node + 1 if self._enter(node) else document.ends[node]
        while opened:
            self._close(opened.pop())
        self._flush()

    def _enter(self, node: int) -> bool:
        """Whether to read what is inside it."""
        document = self.document
        tag, attributes = document.tags[node], document.attributes(node)
        if tag in _SKIPPED or (attributes and (attributes.get("aria-hidden") == "true" or "inert" in attributes)):
            return False
        if document.style(node, VISIBILITY) != "visible":
            # A page often hides its file field behind a button of its own. What is hidden may have visible children.
            if tag == "INPUT" and attributes.get("type") == "file" and document.parents[node] in document.boxes:
                self._add(node, "button", attributes)
            return tag not in FIELDS
        role = roles.role_of(document, node, attributes)
        if role not in roles.INTERACTIVE and not self._muted and roles.looks_clickable(document, node, attributes):
            role = role if role in ("iframe", "heading") else "clickable"
        if tag == "LABEL" and (control := document.controls.get(node)) is not None and role is None:
            return self._enter_label(node, control)
        if role is None or (self._muted and role not in roles.INTERACTIVE):
            if tag == "BR" or not document.style(node, DISPLAY).startswith("inline"):
                self._flush()
                self._open.append(_Open(document.ends[node], breaks=True))
            return True
        return self._add(node, role, attributes)

    def _enter_label(self, label: int, control: int) -> bool:
        document = self.document
        attributes = document.attributes(control)
        if document.style(control, VISIBILITY) == "visible":
            if not (attributes.get("aria-label") or attributes.get("aria-labelledby")):
                mutes = self._fits_a_name(label, document.text_of(label))
                self._open.append(_Open(document.ends[label], mutes=mutes))
                self._muted += mutes
        elif attributes.get("type") in ("checkbox", "radio"):  # The label is drawn in its place.
            self._add(control, attributes["type"], attributes)
            return False
        return True

    def _add(self, node: int, role: str, attributes: dict[str, str]) -> bool:
        document = self.document
        name, mutes = document.label_of(node), False
        if role in roles.NAMED_BY_CONTENT:
            content = document.text_of(node)
            name = name or content
            mutes = self._fits_a_name(node, content) and content in name
        name = name or roles.fallback_name(document, node, attributes)
        if role == "img" and not name:
            return False
        self._flush()
        self.lines.append(line := Line(self.depth, role, name, roles.states_of(document, node, attributes)))
        if role in roles.INTERACTIVE:
            line.document, line.node, line.href = document, node, attributes.get("href", "")
        if role == "iframe":
            if frame := document.frames.get(node):
                _Reader(frame, self.lines, self.depth + 1).read()
            else:
                line.states = ["unreadable"]
            return False
        if document.tags[node] in FIELDS:
            self._fill(line, node, attributes)
            return False
        if role in ("progressbar", "slider", "spinbutton"):
            line.value = attributes.get("aria-valuetext") or attributes.get(
                "aria-valuenow", attributes.get("value", "")
            )
        self._open.append(_Open(document.ends[node], len(self.lines) - 1, True, mutes))
        self.depth += 1
        self._muted += mutes
        return True

    def _fits_a_name(self, node: int, content: str) -> bool:
        return len(content) <= _LONGEST_NAME and self.document.ends[node] - node <= MAX_NAME_NODES

    def _fill(self, line: Line, node: int, attributes: dict[str, str]) -> None:
        document = self.document
        if document.tags[node] == "SELECT":
            options = {
                each: document.attributes(each).get("label") or document.text_of(each, hidden_too=True)
                for each in range(node, document.ends[node])
                if document.tags[each] == "OPTION"
            }
            line.value = " | ".join(text for each, text in options.items() if each in document.chosen)
            self.lines.append(Line(self.depth + 1, "options", " | ".join(options.values())))
        elif (kind := attributes.get("type", "").lower()) not in NOT_TEXT or kind in ("color", "file", "range"):
            line.value = document.values.get(node, "").removeprefix("C:\\fakepath\\")
        if node in document.secret and line.value:
            line.value, line.states = "", [*line.states, "filled", "value hidden"]

    def _close(self, element: _Open) -> None:
        if element.trailing:
            self._text.append(element.trailing)
        if element.breaks:
            self._flush()
        self._muted -= element.mutes
        if (at := element.line_at) is None:
            return
        self.depth -= 1
        lines = self.lines
        if (line := lines[at]).role not in roles.GROUPING or line.name:
            return
        inside = len(lines) - at - 1
        if line.role == "row" and inside and all(each.role == "text" for each in lines[at + 1 :]):
            line.name = " | ".join(each.name for each in lines[at + 1 :])
            del lines[at + 1 :]
        elif inside == 0:
            del lines[at]
        elif inside == 1 and line.role in _SAYING_NOTHING_ALONE:
            del lines[at]
            lines[at].depth -= 1

    def _flush(self) -> None:
        if self._text:
            if text := "".join(self._text).strip():
                self.lines.append(Line(self.depth, "text", text))
            self._text.clear()


def outline(top: Document) -> list[Line]:
    lines: list[Line] = []
    _Reader(top, lines, 0).read()
    return lines
