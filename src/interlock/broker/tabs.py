"""A tab, the debugging sessions of its frames, and what it is loading."""

import asyncio
import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .allow_list import Actor
from .chromium import Chromium, Gone, Json
from .errors import OffLimits
from .messages import Dialog

if TYPE_CHECKING:
    from .references import References
    from .seats import Seat

BLANK = "about:blank"
_BEGIN_SECONDS = 1.0
"""A navigation that a page asked for may never begin, and no event says so."""
_SUBRESOURCE_SECONDS = 3.0
"""How long a document that has arrived is given for its scripts, pictures and frames."""


class Changes:
    """Lets tasks wait for a condition that events bring about."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Future[None]] = set()

    def announce(self) -> None:
        for each in self._waiting:
            if not each.done():
                each.set_result(None)

    async def next(self, seconds: float | None) -> None:
        self._waiting.add(change := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([change], timeout=seconds)
        finally:
            self._waiting.discard(change)

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            await self.next(left)
        return True


@dataclass(eq=False)
class Session:
    """A tab's own, or that of a frame from another site, which has a process of its own."""

    chromium: Chromium
    id: str
    frame_id: str
    tab: "Tab"
    parent: "Session | None" = None
    gone: str | None = None

    def send(self, method: str, actor: Actor | None = None, /, **parameters: Any) -> "asyncio.Future[Json]":
        if self.gone:
            raise Gone(self.gone)
        return self.chromium.send(method, parameters, self.id, actor)

    def tell(self, method: str, /, **parameters: Any) -> None:
        """Housekeeping that no longer matters once the page is gone."""
        with contextlib.suppress(Gone):
            self.send(method, **parameters)

    def lose(self, why: str) -> None:
        self.gone = why
        self.chromium.abandon(self.id, why)


@dataclass
class Load:
    patience_ends: float | None
    """None while the server has not answered."""
    begun: bool = False


class Tab:
    _numbers = itertools.count(1)

    def __init__(self, seat: "Seat") -> None:
        self.id = f"t{next(self._numbers)}"
        self.seat = seat
        self.sessions: list[Session] = []
        """Its own comes first."""
        self.url, self.title = BLANK, ""
        self.reopen_at = BLANK
        """The latest address that was fetched by GET. Reloading any other would send its form again."""
        self.posting = False
        self.unanswered_forms: dict[str, str] = {}
        """For each frame, the request of its latest form, if that may have left and has had no answer."""
        self.script_writes: dict[str, set[str]] = {}
        """For each frame whose document was there when the latest action began, its script's open writes since then."""
        self.sent_from: dict[str, str] = {}
        """The frame of each of those, open or not."""
        self.lost_writes: set[str] = set()
        """The requests since then that may have left and got no answer. That can be heard before their beginning."""
        self.documents = Counter[str]()
        """For each frame, how often it has navigated."""
        self.loads: dict[str, Load] = {}
        self.references: References | None = None
        self.must_look: str | None = None
        """Why the agent has to take a snapshot before it acts."""
        self.dialog: Dialog | None = None
        self.leaving: Actor | None = None
        """Who has asked to leave the page. Its plea to stay is then passed over."""
        self.refusal: OffLimits | None = None
        self.file_chooser: tuple[Session, Json] | None = None
        self.secret_nodes: set[tuple[str, int, int]] = set()

    @property
    def main(self) -> Session:
        if not self.sessions:
            raise Gone("the tab closed")
        return self.sessions[0]

    @property
    def crashed(self) -> bool:
        return not self.sessions or bool(self.sessions[0].gone)

    @property
    def awaits_server(self) -> bool:
        load = None if self.crashed else self.loads.get(self.main.frame_id)
        return bool(load and load.patience_ends is None)

    async def learn_title(self) -> None:
        history = await self.main.send("Page.getNavigationHistory")
        if history["entries"]:
            self.title = history["entries"][history["currentIndex"]]["title"]

    def begin_action(self) -> None:
        """Earlier writes are not this action's."""
        self.unanswered_forms, self.sent_from, self.lost_writes = {}, {}, set()
        self.script_writes = {frame_id: set() for frame_id in self.documents}

    def forget_snapshot(self, why: str) -> None:
        self.references, self.must_look = None, why

    def crash(self, why: str) -> None:
        for session in self.sessions:
            session.lose(why)
        self.loads.clear()
        self.dialog = None
        self.forget_snapshot(why)
        self.seat.context.changes.announce()

    def expect_load(self, frame_id: str) -> None:
        self.loads.setdefault(frame_id, Load(time.monotonic() + _BEGIN_SECONDS))

    def begin_load(self, frame_id: str) -> None:
        self.loads[frame_id] = Load(None, begun=True)

    def arrive(self, frame_id: str) -> None:
        self.documents[frame_id] += 1
        self.script_writes.pop(frame_id, None)
        if frame_id in self.loads:
            self.loads[frame_id] = Load(time.monotonic() + _SUBRESOURCE_SECONDS, begun=True)

    def is_loading(self, frame_ids: set[str]) -> bool:
        loads = filter(None, map(self.loads.get, frame_ids))
        return any(each.patience_ends is None or each.patience_ends > time.monotonic() for each in loads)

    async def loaded(self, frame_ids: set[str], seconds: float) -> bool:
        """Waits for these frames. False if a server has not answered in time."""
        deadline = time.monotonic() + seconds
        while True:
            if self.main.gone:
                raise Gone(self.main.gone)
            ends = [load.patience_ends for each in frame_ids if (load := self.loads.get(each))]
            left = min(max((each or deadline for each in ends), default=0), deadline) - time.monotonic()
            if left <= 0:
                return None not in ends
            await self.seat.context.changes.next(left)
