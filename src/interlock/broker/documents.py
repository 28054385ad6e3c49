"""A tab's documents at one moment: all frames and shadow trees, with their layout and the values of their fields.

Chromium's own accessibility tree takes five times as long, and has neither boxes nor the true values of fields, which
must be known at the same moment as the text if secrets are to be kept out of it.
"""

import asyncio
import bisect
import functools
from collections import defaultdict
from collections.abc import Iterator

from ..core.origins import origin_of
from .chromium import CommandFailed, Gone, Json
from .concealment import Concealment, is_secret_field
from .errors import BrowserRefused, OffLimits
from .tabs import BLANK, Session, Tab

DISPLAY, VISIBILITY, CURSOR, TEXT_SECURITY = range(4)
_STYLES = ("display", "visibility", "cursor", "-webkit-text-security")
TEXT_NODE = 3
FIELDS = ("INPUT", "TEXTAREA", "SELECT")
_WITHOUT_TEXT = frozenset({"SCRIPT", "STYLE", "NOSCRIPT", "TEMPLATE", "::MARKER", "SELECT", "TEXTAREA"})
MAX_NAME_NODES = 200
"""Many elements may be named after one large subtree, which must not be read whole for each."""
_FRAME_SECONDS = 5.0
_NOTHING: dict[str, str] = {}


class Document:
    """Nodes are numbered in the order in which they are shown, so a subtree is a range."""

    def __init__(self, session: Session, raw: Json, strings: list[str], navigations: dict[str, int]) -> None:
        nodes, layout = raw["nodes"], raw["layout"]
        self.session = session
        self.strings = strings
        self.frame_id, self.url, self.title = (strings[raw[each]] for each in ("frameId", "documentURL", "title"))
        self.navigations = navigations.get(self.frame_id, 0)
        self.scroll: tuple[float, float] = (raw.get("scrollOffsetX", 0), raw.get("scrollOffsetY", 0))
        self.parents: list[int] = nodes["parentIndex"]
        self.types: list[int] = nodes["nodeType"]
        self.ids: list[int] = nodes["backendNodeId"]
        names = {each: strings[each].upper() for each in set(nodes["nodeName"])}
        self.tags: list[str] = [names[each] for each in nodes["nodeName"]]
        self.boxes: dict[int, int] = dict(zip(layout["nodeIndex"], range(len(layout["nodeIndex"])), strict=True))
        """For each node that is rendered, its place in `styles` and `bounds`."""
        self.styles: list[list[int]] = layout["styles"]
        self.bounds: list[list[float]] = layout["bounds"]
        self.values = {node: strings[each] for kind in ("inputValue", "textValue") for node, each in _rare(nodes, kind)}
        self.chosen = {*nodes["inputChecked"]["index"], *nodes["optionSelected"]["index"]}
        self.listening = set(nodes["isClickable"]["index"])
        self.inner_documents = dict(_rare(nodes, "contentDocumentIndex"))
        self.frames: dict[int, Document] = {}
        self.secret: set[int] = set()
        self._attributes: list[list[int]] = nodes["attributes"]
        self._texts: list[int] = nodes["nodeValue"]
        self._rendered_texts: list[int] = layout["text"]
        self.ends = list(range(1, len(self.parents) + 1))
        for node in range(len(self.parents) - 1, 0, -1):
            if self.ends[node] > self.ends[parent := self.parents[node]]:
                self.ends[parent] = self.ends[node]

    @property
    def is_current(self) -> bool:
        documents = self.session.tab.documents
        return not self.session.gone and documents[self.frame_id] == self.navigations

    def attributes(self, node: int) -> dict[str, str]:
        if not (flat := self._attributes[node]):
            return _NOTHING
        strings = self.strings
        return {strings[flat[at]]: strings[flat[at + 1]] for at in range(0, len(flat), 2)}

    def style(self, node: int, which: int) -> str:
        """Empty if the node is not rendered."""
        box = self.boxes.get(node)
        return self.strings[styles[which]] if box is not None and (styles := self.styles[box]) else ""

    def own_text(self, node: int) -> str:
        """Of a text node, or of what a style sheet puts before or after an element."""
        if self.types[node] == TEXT_NODE:
            return self.strings[self._texts[node]]
        generated = self.tags[node] in ("::BEFORE", "::AFTER") and node in self.boxes
        text = self.strings[self._rendered_texts[self.boxes[node]]] if generated else ""
        return text if text.isprintable() else ""  # The glyphs of icon fonts say nothing.

    def text_of(self, top: int, *, hidden_too: bool = False) -> str:
        """What the subtree reads as, or the start of a large one."""
        pieces, node, end = [], top + 1, min(self.ends[top], top + MAX_NAME_NODES)
        trailing: dict[int, str] = {}
        while node < end:
            pieces.append(trailing.pop(node, ""))
            shown = hidden_too or self.style(node, VISIBILITY) == "visible"
            if self.tags[node] == "::AFTER":  # It is listed before the children of its element.
                after = self.ends[self.parents[node]]
                trailing[after] = self.own_text(node) * shown + trailing.get(after, "")
            elif self.types[node] == TEXT_NODE or self.tags[node] == "::BEFORE":
                in_title = self.tags[self.parents[node]] == "TITLE"  # That of a drawing, which is never rendered.
                pieces.append(self.own_text(node) if shown or in_title else "")
            else:
                attributes = self.attributes(node)
                label = shown and (attributes.get("aria-label") or attributes.get("alt"))
                skipped = self.tags[node] in _WITHOUT_TEXT or attributes.get("aria-hidden") == "true"
                if label or skipped:
                    pieces.append("" if skipped or self.tags[node] in FIELDS else f" {label} ")
                    node = self.ends[node]
                    continue
                if self.tags[node] == "BR" or self.style(node, DISPLAY) not in ("inline", ""):
                    pieces.append(" ")
                    trailing[self.ends[node]] = " " + trailing.get(self.ends[node], "")
            node += 1
        return "".join([*pieces, trailing.get(end, "")]).strip()

    def named(self, node: int, element_id: str) -> int | None:
        """Each shadow tree has its own ids, so of several the nearest in the tree is meant."""
        candidates, around = self._by_id.get(element_id, ()), node
        while len(candidates) > 1 and around >= 0:
            at = bisect.bisect_left(candidates, around)
            if at < len(candidates) and candidates[at] < self.ends[around]:
                return candidates[at]
            around = self.parents[around]
        return candidates[0] if candidates else None

    @functools.cached_property
    def _by_id(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for node, flat in enumerate(self._attributes):
            if flat and (element_id := self.attributes(node).get("id")):
                found[element_id].append(node)
        return found

    @functools.cached_property
    def controls(self) -> dict[int, int]:
        """What each label is for."""
        found = {}
        for label in (node for node, tag in enumerate(self.tags) if tag == "LABEL"):
            if wanted := self.attributes(label).get("for"):
                control = self.named(label, wanted)
            else:
                inside = (each for each in range(label, self.ends[label]) if self.tags[each] in FIELDS)
                control = next((each for each in inside if self.attributes(each).get("type") != "hidden"), None)
            if control is not None:
                found[label] = control
        return found

    @functools.cached_property
    def labels(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for label, control in self.controls.items():
            found.setdefault(control, []).append(label)
        return found

    def label_of(self, node: int) -> str:
        """The name that its author gave it, apart from its content."""
        attributes = self.attributes(node)
        if wanted := attributes.get("aria-labelledby"):
            sources = [found for each in wanted.split()[:16] if (found := self.named(node, each)) is not None]
            if text := " ".join(self.text_of(each, hidden_too=each not in self.boxes) for each in sources).strip():
                return text
        if text := attributes.get("aria-label", "").strip():
            return text
        labels = self.labels.get(node, [])[:16]
        return " ".join(self.text_of(each, hidden_too=each not in self.boxes) for each in labels) if labels else ""

    def identity(self, node: int) -> tuple[str, int, int]:
        return self.frame_id, self.navigations, self.ids[node]

    def with_frames(self) -> Iterator["Document"]:
        yield self
        for frame in self.frames.values():
            yield from frame.with_frames()

    def find_secrets(self, concealment: Concealment) -> None:
        """A field that was secret once stays so, whatever the page makes of it."""
        known = self.session.tab.secret_nodes
        for node in (node for node, tag in enumerate(self.tags) if tag in FIELDS):
            value = self.values.get(node, "")
            if (
                self.identity(node) in known
                or self.style(node, TEXT_SECURITY) not in ("none", "")
                or is_secret_field(self.attributes(node), self.label_of(node))
            ):
                known.add(self.identity(node))
                self.secret.add(node)
                concealment.seen(value)
            elif concealment.holds(value):
                self.secret.add(node)


async def capture(tab: Tab) -> Document:
    """The main document. A frame that does not answer is left out of its parent's `frames`."""
    for _ in range(5):
        if (top := await _capture_once(tab)).is_current:
            break
    else:
        raise BrowserRefused("The page keeps navigating, so it cannot be read. Wait a moment, and try again.")
    if not (origin_of(top.url.removeprefix("blob:")) or top.url.startswith((BLANK, "chrome-error:"))):
        raise OffLimits("The tab shows something other than a web page, which is off limits. Open another address.")
    for document in top.with_frames():
        document.find_secrets(tab.seat.context.concealment)
    tab.title = top.title
    return top


async def _capture_once(tab: Tab) -> Document:
    navigations, main = dict(tab.documents), tab.main
    whole = main.send("DOMSnapshot.captureSnapshot", computedStyles=_STYLES)
    asked = {
        session: (
            session.send("DOMSnapshot.captureSnapshot", computedStyles=_STYLES),
            session.parent.send("DOM.getFrameOwner", frameId=session.frame_id),
        )
        for session in tab.sessions
        if session.parent and not session.gone and not session.parent.gone
    }
    await tab.seat.context.learn_cookies()
    documents = {main: _documents(main, await whole, navigations)}
    if asked:
        await asyncio.wait([reply for pair in asked.values() for reply in pair], timeout=_FRAME_SECONDS)
    for session, (content, owner) in asked.items():
        try:
            documents[session] = _documents(session, content.result(), navigations)
            owner_id = owner.result()["backendNodeId"]
        except (Gone, CommandFailed, asyncio.InvalidStateError):
            continue
        for outer in documents.get(session.parent or main, ()):
            if owner_id in outer.ids:
                outer.frames[outer.ids.index(owner_id)] = documents[session][0]
    return documents[main][0]


def _documents(session: Session, reply: Json, navigations: dict[str, int]) -> list[Document]:
    strings = [*reply["strings"], ""]  # No string is given as -1.
    found = [Document(session, raw, strings, navigations) for raw in reply["documents"]]
    for document in found:
        document.frames = {node: found[at] for node, at in document.inner_documents.items()}
    return found


def _rare(nodes: Json, kind: str) -> Iterator[tuple[int, int]]:
    return zip(nodes[kind]["index"], nodes[kind]["value"], strict=True)
