"""The live picture of a conversation's browser. It runs only while somebody asks for it, and is never stored."""

import asyncio
import base64
import io
import time
from typing import TYPE_CHECKING

from .chromium import Json
from .messages import HEIGHT, WIDTH, Picture
from .tabs import Session

if TYPE_CHECKING:
    from .contexts import Context

_LINGER_SECONDS = 2.0
_FRAME_SECONDS = 0.05


class Screencast:
    def __init__(self, context: "Context") -> None:
        self._context = context
        self._source: Session | None = None
        self._latest: Picture | None = None
        self._number = 0
        self._watchers = 0
        self._wanted_until = 0.0

    async def next(self, after: int, seconds: float) -> Picture | None:
        def fresh() -> Picture | None:
            return self._latest if self._latest and self._latest.number > after else None

        self._watchers += 1
        try:
            self.follow()
            await self._context.changes.until(lambda: fresh() or self._context.closed, seconds)
            return fresh()
        finally:
            self._watchers -= 1
            self._wanted_until = time.monotonic() + _LINGER_SECONDS

    def follow(self) -> None:
        """Starts, stops or moves to the tab that is shown now."""
        tab = self._context.shown if self._watchers or time.monotonic() < self._wanted_until else None
        source = tab.main if tab and not tab.crashed else None
        if source is not self._source:
            if self._source:
                self._source.tell("Page.stopScreencast")
            self._source, self._latest = source, None
            if source:
                source.tell("Page.startScreencast", format="jpeg", quality=70, maxWidth=WIDTH, maxHeight=HEIGHT)

    def hear(self, session: Session, event: Json) -> None:
        # Chromium holds the next frame back until this one is acknowledged, which bounds the rate.
        asyncio.get_running_loop().call_later(
            _FRAME_SECONDS, lambda: session.tell("Page.screencastFrameAck", sessionId=event["sessionId"])
        )
        if session is self._source and _has_the_pages_size(jpeg := base64.b64decode(event["data"])):
            # From the clock, so that a watcher's number from an earlier browser hides no picture of this one.
            self._number = max(self._number + 1, int(time.time() * 1000))
            self._latest = Picture(self._number, session.tab.id, jpeg)


def _has_the_pages_size(jpeg: bytes) -> bool:
    """A new tab's first frame may be of its window, in which a person's clicks would miss."""
    from PIL import Image

    return Image.open(io.BytesIO(jpeg)).size == (WIDTH, HEIGHT)
