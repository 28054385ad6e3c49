"""One call of an agent, from its first command to the page coming to rest."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Iterable
from typing import Any

from . import scripts
from .chromium import CommandFailed, Gone, Json
from .documents import Document
from .messages import Credential, Report
from .references import Target, stale, target_of
from .seats import Seat
from .tabs import Session, Tab

STILL_LOADING = "The page is still waiting for its server. browser_wait waits longer."


class Unanswered(Exception):
    """A write that the action sent has had no answer."""


class Turn:
    def __init__(self, seat: Seat, credential: Credential) -> None:
        self.seat, self.context = seat, seat.context
        self.report = Report()
        self.said: list[str] = []
        self.committed = False
        """Something has gone to the page that a site could act on. From here on, nothing is a refusal."""
        self.complete = False
        """All of it has."""
        self._credential = credential
        self._aim: tuple[Tab, str] | None = None

    def check_write(self) -> None:
        self.seat.check(self._credential)
        self.context.check_agents_have_control()
        if self._aim and not self.complete:
            target_of(*self._aim)

    def aim(self, ref: str) -> Target:
        """Every write of this turn checks the reference again, as the page may navigate at any moment."""
        self._aim = (self.seat.tab, ref)
        return target_of(*self._aim)

    async def commit(self, session: Session, method: str, commands: Iterable[Json], *, last: bool = True) -> Json:
        """Sends them at one stroke, so that a takeover cannot come between a press and its release."""
        replies = []
        for parameters in commands:
            replies.append(session.send(method, self, **parameters))
            self.committed = True
        self.complete = last
        for reply in replies:
            await reply
        return replies[-1].result()

    async def run_script(
        self, document: Document, node_id: int, script: str, *arguments: Any, commits: bool = False
    ) -> Any:
        session = document.session
        try:
            world = await session.send("Page.createIsolatedWorld", frameId=document.frame_id, worldName=scripts.WORLD)
            element = await session.send("DOM.resolveNode", backendNodeId=node_id, **world)
        except CommandFailed:
            raise stale("The element is no longer on the page.") from None
        call = {
            "objectId": element["object"]["objectId"],
            "functionDeclaration": script,
            "arguments": [{"value": each} for each in arguments],
            "returnByValue": True,
        }
        method = "Runtime.callFunctionOn"
        reply = await (self.commit(session, method, [call]) if commits else session.send(method, self, **call))
        session.tell("Runtime.releaseObject", objectId=call["objectId"])
        if "exceptionDetails" in reply:
            raise CommandFailed("the element did not take it")
        return reply["result"].get("value")

    async def settle(self, tab: Tab, document: Document | None = None) -> None:
        """Waits for a navigation and for writes that the action began. What scripts send later is not waited for."""
        frames = {tab.main.frame_id, *([document.frame_id] if document else [])}
        deadline, session = (
            time.monotonic() + self.context.terms.timeout_seconds,
            document.session if document else tab.main,
        )
        # A page answers in order, so what it has asked for is known by its answer. It is asked again after a load,
        # since a crash ends a load too, and is reported only afterwards.
        while await self._loads_before_answering(session, frames, deadline):
            if not await tab.loaded(frames, deadline - time.monotonic()):
                self.said.append(STILL_LOADING)
                break
            if time.monotonic() >= deadline:
                break
            session = tab.main
        answered = await self._writes_are_answered(document.session if document else tab.main, frames, deadline)
        if tab.main.gone:
            raise Gone(tab.main.gone)
        if document and (why := document.session.gone) and "crashed" in why:
            raise Gone(why)
        if not frames.isdisjoint(tab.unanswered_forms):
            raise Unanswered("the site left its form unanswered")
        if not (answered and frames.isdisjoint(map(tab.sent_from.get, tab.lost_writes))):
            raise Unanswered("the site left a write of the page's script unanswered")

    async def _writes_are_answered(self, session: Session, frames: set[str], deadline: float) -> bool:
        """Only those that are open now, since a page may never be without one."""

        def still_open() -> set[str]:
            return {each for frame_id in frames for each in session.tab.script_writes.get(frame_id, ())}

        sent = still_open()
        return await self.context.changes.until(
            lambda: session.gone or sent.isdisjoint(still_open()), deadline - time.monotonic()
        )

    async def _loads_before_answering(self, session: Session, frames: set[str], deadline: float) -> bool:
        echo, changes = session.send("Page.getFrameTree"), self.context.changes
        echo.add_done_callback(lambda _: changes.announce())
        seconds = max(deadline - time.monotonic(), 1.0)
        if not await changes.until(lambda: echo.done() or session.tab.is_loading(frames), seconds):
            raise TimeoutError
        return session.tab.is_loading(frames)


async def unless_dialog(seat: Seat, work: Coroutine[Any, Any, None], seconds: float) -> bool:
    """False if a dialog opened first, which stops the page from answering. Raises TimeoutError."""
    task, known = asyncio.create_task(work), seat.dialog
    task.add_done_callback(lambda _: seat.context.changes.announce())

    def is_over() -> bool:
        return task.done() or (seat.dialog is not None and seat.dialog is not known)

    try:
        if not await seat.context.changes.until(is_over, seconds):
            raise TimeoutError
        if task.done():
            task.result()
        return task.done()
    finally:
        if task.cancel():
            with contextlib.suppress(asyncio.CancelledError, Exception):
                await task
