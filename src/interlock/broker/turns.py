"""One call of an agent, from its first command to the page coming to rest."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterable
from typing import Any

from . import scripts
from .chromium import CommandFailed, Gone, Json
from .documents import Document
from .messages import Credential, Report
from .references import Target, stale, target_of
from .seats import Seat
from .tabs import Session, Tab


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
        """Waits for a navigation that the action began. What the page's scripts fetch later is not waited for."""
        frames = {tab.main.frame_id, *([document.frame_id] if document else [])}
        seconds = self.context.terms.timeout_seconds
        # A page answers in order, so whatever it has asked for by now is known after this.
        echo = (document.session if document else tab.main).send("Page.getFrameTree")
        echo.add_done_callback(lambda _: self.context.changes.announce())
        if not await self.context.changes.until(lambda: echo.done() or frames & tab.loads.keys(), seconds):
            raise TimeoutError
        if not await tab.loaded(frames, seconds):
            self.said.append("The page is still waiting for its server. browser_wait waits longer.")
        if document and (why := document.session.gone) and "crashed" in why:
            raise Gone(why)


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
