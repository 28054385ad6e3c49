"""Clicking an element, once a hit test shows that the click would land on it and on nothing else."""

import asyncio
import time
from collections.abc import Iterator

from .chromium import CommandFailed, Json
from .errors import BrowserRefused
from .references import Target, stale
from .tabs import Session
from .turns import Turn

Point = tuple[int, int]

_PATIENCE_SECONDS = 1.0
"""For a cover that is fading out, or an element that is sliding in."""
_SPOTS = ((0.5, 0.5), (0.15, 0.5), (0.85, 0.5), (0.5, 0.15), (0.5, 0.85))
_CONTROLS = ("A", "BUTTON", "INPUT", "SELECT", "TEXTAREA")


async def click(turn: Turn, target: Target, count: int = 1, *, last: bool = True) -> None:
    """Input goes straight to the element's own process, so that no other frame can get it."""
    x, y = await _reach(turn, target)
    events = [
        {"type": kind, "x": x, "y": y, "button": "left", "buttons": buttons, "clickCount": number}
        for number in range(1, count + 1)
        for kind, buttons in (("mousePressed", 1), ("mouseReleased", 0))
    ]
    await turn.commit(target.document.session, "Input.dispatchMouseEvent", events, last=last)


async def _reach(turn: Turn, target: Target) -> Point:
    document, deadline = target.document, time.monotonic() + _PATIENCE_SECONDS
    while True:
        problem = "it is not visible"
        for node in (target.node, *document.labels.get(target.node, ())):  # A label may be drawn over its control.
            for point in await _points(turn, document.session, document.ids[node]):
                if not (obstacle := await _obstacle(turn, target, point)):
                    return point
                problem = obstacle
        if time.monotonic() >= deadline:
            raise BrowserRefused(
                f"The {target.shown_as} was not clicked: {problem}. Take a new snapshot, and close what is in the way."
            )
        await asyncio.sleep(0.05)


async def _points(turn: Turn, session: Session, node_id: int) -> list[Point]:
    scrolled = session.send("DOM.scrollIntoViewIfNeeded", turn, backendNodeId=node_id)
    shape, metrics = session.send("DOM.getContentQuads", backendNodeId=node_id), session.send("Page.getLayoutMetrics")
    try:
        await scrolled
        quads = (await shape)["quads"]
    except CommandFailed as error:
        if "layout object" in str(error) or "quads" in str(error):
            return []
        raise stale("The element is no longer on the page.") from None
    view = (await metrics)["cssLayoutViewport"]
    found = []
    for quad in quads[:3]:
        left, right = max(min(quad[::2]), 0), min(max(quad[::2]), view["clientWidth"])
        top, bottom = max(min(quad[1::2]), 0), min(max(quad[1::2]), view["clientHeight"])
        if right - left >= 1 and bottom - top >= 1:
            found += [
                (int(left + (right - left) * across), int(top + (bottom - top) * down)) for across, down in _SPOTS
            ]
    return list(dict.fromkeys(found))


async def _obstacle(turn: Turn, target: Target, point: Point) -> str | None:
    """It moves the mouse there first, since that may bring something up."""
    session = target.document.session
    await session.send("Input.dispatchMouseEvent", turn, type="mouseMoved", x=point[0], y=point[1])
    hit = await _node_at(session, point)
    if hit is None or not await _belongs_to(target, hit):
        return _covered_by(turn, target, hit)
    while parent := session.parent:
        owner = (await parent.send("DOM.getFrameOwner", frameId=session.frame_id))["backendNodeId"]
        model = (await parent.send("DOM.getBoxModel", backendNodeId=owner))["model"]
        quad = model["content"]
        scale = (model["border"][2] - model["border"][0]) / max(model["width"], 1)
        point = (int(quad[0] + point[0] * scale), int(quad[1] + point[1] * scale))
        if await _node_at(parent, point) != owner:
            return "something covers its frame"
        session = parent
    return None


async def _node_at(session: Session, point: Point) -> int | None:
    view = (await session.send("Page.getLayoutMetrics"))["cssLayoutViewport"]
    try:
        hit = await session.send("DOM.getNodeForLocation", x=point[0] + view["pageX"], y=point[1] + view["pageY"])
    except CommandFailed:
        return None
    return int(hit["backendNodeId"])


async def _belongs_to(target: Target, hit: int) -> bool:
    """It is the element, a part of it or its label, and not another control that lies inside one of those."""
    document = target.document
    if hit == target.id:
        return True
    if hit not in document.ids:  # It is newer than the snapshot.
        now = await document.session.send("DOM.describeNode", backendNodeId=target.id, depth=16, pierce=True)
        return hit in _parts(now["node"])
    node, own = document.ids.index(hit), (target.node, *document.labels.get(target.node, ()))
    while node >= 0 and node not in own:
        if document.tags[node] in _CONTROLS and document.tags[target.node] not in ("A", "BUTTON"):
            return False
        node = document.parents[node]
    return node >= 0


def _parts(node: Json) -> Iterator[int]:
    yield node["backendNodeId"]
    for kind in ("children", "shadowRoots", "pseudoElements"):
        for inner in node.get(kind, ()):
            yield from _parts(inner)


def _covered_by(turn: Turn, target: Target, hit: int | None) -> str:
    document = target.document
    text = document.text_of(document.ids.index(hit)) if hit is not None and hit in document.ids else ""
    return "another element covers it" + (f", which reads {turn.context.concealment.quote(text, 100)}" if text else "")
