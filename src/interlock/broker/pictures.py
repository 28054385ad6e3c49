"""Pictures of a page that may be stored: whatever shows a secret is blacked out."""

import asyncio
import base64
import bisect
import io
import itertools
from collections.abc import Iterator

from .concealment import NOT_TEXT, Concealment
from .documents import TEXT_NODE, Document, capture
from .errors import BrowserRefused
from .tabs import Tab

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in the viewport."""

_MARGIN = 2
_MAX_BORDERS = 48
_TRIES = 3


async def concealed_picture(tab: Tab, kind: str) -> bytes:
    """A PNG or a JPEG. The secrets must be in the same places before it and after it."""
    context = tab.seat.context

    async def look() -> tuple[Document, set[Box]]:
        top = await capture(tab)
        return top, set(_secret_boxes(top, context.concealment, every_field=bool(context.control)))

    top, before = await look()
    for _ in range(_TRIES):
        picture, shown = await _picture(top, kind), top
        top, after = await look()
        if picture and shown.is_current and after == before:
            return await asyncio.to_thread(_blacked_out, picture, after, kind) if after else picture
        before = after
    raise BrowserRefused("The page keeps moving what has to be blacked out. Wait a moment, and try again.")


async def _picture(top: Document, kind: str) -> bytes | None:
    """None if the page navigates first, in which case Chromium never answers."""
    context = top.session.tab.seat.context
    reply = top.session.send("Page.captureScreenshot", format=kind, quality=70, optimizeForSpeed=True)
    reply.add_done_callback(lambda _: context.changes.announce())
    if not await context.changes.until(lambda: reply.done() or not top.is_current, context.terms.timeout_seconds):
        raise TimeoutError
    return base64.b64decode(reply.result()["data"]) if reply.done() else None


def _secret_boxes(document: Document, concealment: Concealment, *, every_field: bool) -> Iterator[Box]:
    for node in _secret_nodes(document, concealment, every_field):
        if node in document.boxes:
            yield _box(document, node)
    for node in (
        each for each in document.boxes if document.tags[each] in ("IFRAME", "FRAME") or each in document.frames
    ):
        left, top, right, bottom = whole = _box(document, node)
        if not (frame := document.frames.get(node)) or 0 not in frame.boxes:
            yield whole  # Nothing is known of what it shows.
            continue
        _, _, width, height = frame.bounds[frame.boxes[0]]
        spare_x, spare_y = right - left - width, bottom - top - height
        plain = -1 <= spare_x <= _MAX_BORDERS and -1 <= spare_y <= _MAX_BORDERS  # It is neither scaled nor turned.
        for x0, y0, x1, y1 in _secret_boxes(frame, concealment, every_field=every_field):
            if not plain:
                yield whole
            elif x1 > 0 and y1 > 0 and x0 < width and y0 < height:
                yield (
                    *(left + max(x0, 0), top + max(y0, 0)),
                    *(min(left + x1 + spare_x, right), min(top + y1 + spare_y, bottom)),
                )


def _secret_nodes(document: Document, concealment: Concealment, every_field: bool) -> Iterator[int]:
    yield from (node for node in document.secret if document.values.get(node) or document.tags[node] == "SELECT")
    for node, value in document.values.items():
        typed = every_field and value and document.attributes(node).get("type", "").lower() not in NOT_TEXT
        if typed or concealment.pattern.search(value):
            yield node
    for node in document.boxes:
        if document.types[node] != TEXT_NODE and (attributes := document.attributes(node)):
            drawn = f"{attributes.get('placeholder', '')} {attributes.get('alt', '')}"
            if (every_field and "contenteditable" in attributes) or concealment.pattern.search(drawn):
                yield node
    for node in (each for each in document.boxes if document.tags[each] == "SELECT"):
        if any(concealment.pattern.search(document.own_text(each)) for each in range(node, document.ends[node])):
            yield node
    # A page may spread a value over several elements, or put it right after other text.
    pieces = [(node, text) for node in sorted(document.boxes) if (text := document.own_text(node))]
    yield from (node for node, text in pieces if concealment.pattern.search(text))
    ends = list(itertools.accumulate(len(text) for _, text in pieces))
    for found in concealment.pattern.finditer("".join(text for _, text in pieces)):
        first, last = bisect.bisect_right(ends, found.start()), bisect.bisect_left(ends, found.end())
        yield from (node for node, _ in pieces[first : last + 1])


def _box(document: Document, node: int) -> Box:
    x, y, width, height = document.bounds[document.boxes[node]]
    x, y = x - document.scroll[0], y - document.scroll[1]
    return x, y, x + width, y + height


def _blacked_out(picture: bytes, boxes: set[Box], kind: str) -> bytes:
    from PIL import Image, ImageDraw

    image = Image.open(io.BytesIO(picture)).convert("RGB")
    draw = ImageDraw.Draw(image)
    for left, top, right, bottom in boxes:
        if right > left and bottom > top:
            draw.rectangle((left - _MARGIN, top - _MARGIN, right + _MARGIN, bottom + _MARGIN), fill="black")
    image.save(saved := io.BytesIO(), kind)
    return saved.getvalue()
