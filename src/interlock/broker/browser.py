"""All that a broker holds: Chromium, which it starts when it is needed, and each conversation's context."""

import asyncio
import logging
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from ..core.failures import for_log
from .chromium import Chromium, CommandFailed, Gone
from .contexts import Context
from .errors import BrowserLimit
from .events import Events
from .messages import Home, Terms
from .place import Place
from .tabs import Session

_log = logging.getLogger("interlock")


class Browser:
    def __init__(self, shared: Path, place: Place, scratch: Path) -> None:
        self.shared, self.place, self.scratch = shared, place, scratch
        self.chromium: Chromium | None = None
        self.contexts: dict[str, Context] = {}
        self.sessions: dict[str, Session] = {}
        self.events = Events(self)
        self._starting = asyncio.Lock()
        self._closing: dict[Context, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def running(self, executable: str) -> Chromium:
        async with self._starting:
            if self.chromium is None:
                chromium = Chromium(self.events.hear, self._lose_chromium)
                await chromium.start(executable, self.scratch)
                self.chromium, pages = chromium, [{"type": "page"}]
                held_at_birth = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True, "filter": pages}
                await asyncio.gather(
                    chromium.send("Target.setDiscoverTargets", {"discover": True, "filter": pages}),
                    chromium.send("Target.setAutoAttach", held_at_birth),
                )
                return chromium
            return self.chromium

    def context_for(self, home: Home, terms: Terms) -> Context:
        if home.key not in self.contexts:
            self._make_room(terms.max_conversations)
            self.contexts[home.key] = Context(self, home, terms)
        self.contexts[home.key].update(home, terms)
        return self.contexts[home.key]

    def discard(self, context: Context) -> None:
        if self.contexts.get(context.home.key) is context:
            del self.contexts[context.home.key]
            self._closing[context] = task = self.spawn(context.close())
            task.add_done_callback(lambda _: self._closing.pop(context))

    async def discarded(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing.values())

    def sweep(self) -> None:
        for context in tuple(self.contexts.values()):
            context.screencast.follow()
            if context.unneeded:
                self.discard(context)

    async def close(self) -> None:
        for context in tuple(self.contexts.values()):
            self.discard(context)
        await self.discarded()
        if self.chromium:
            await self.chromium.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Gone | CommandFailed):
            _log.error("A task of the broker failed. %s", for_log(error))

    def _make_room(self, limit: int) -> None:
        """A conversation in which nothing is going on gives way, the longest unused first."""
        for context in sorted(self.contexts.values(), key=lambda each: each.used_at):
            busy = context.control or context.downloads.running or not all(s.ended for s in context.seats.values())
            if len(self.contexts) >= limit and not busy:
                self.discard(context)
        if len(self.contexts) >= limit:
            raise BrowserLimit(
                f"The browser is in use by as many conversations as it may have, which is {limit}. Try again when "
                "one has ended, or raise browser_max_conversations."
            )

    def _lose_chromium(self) -> None:
        self.chromium = None
        self.sessions.clear()
        for context in self.contexts.values():
            context.lose_chromium()
