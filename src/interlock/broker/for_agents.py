"""What the broker does for workers."""

import contextlib
import time
from collections.abc import Callable, Coroutine
from typing import Any

from . import messages, navigating, reading, writing
from .browser import Browser
from .chromium import CommandFailed, Gone
from .concealment import quoted
from .errors import BrowserLost, BrowserRefused, DialogOpen, NoPage
from .messages import Credential, Home, Lease, Recollection, Report, Step, Terms, WriteId
from .references import check_has_looked
from .seats import Seat
from .tabs import Tab
from .turns import Turn, Unanswered, unless_dialog

Perform = Callable[[Turn, Any], Coroutine[Any, Any, None]]

_READS: dict[type, Perform] = {
    messages.Open: reading.open_page,
    messages.Back: reading.back,
    messages.Look: reading.look,
    messages.Shoot: reading.shoot,
    messages.Scroll: reading.scroll,
    messages.Await: reading.wait,
    messages.Tabs: reading.tabs,
    messages.Downloads: reading.downloads,
}
_WRITES: dict[type, Perform] = {
    messages.Click: writing.click,
    messages.Type: writing.type_text,
    messages.Select: writing.select,
    messages.Press: writing.press,
    messages.Answer: writing.answer,
    messages.Upload: writing.upload,
}
_NEEDING_NO_PAGE = (messages.Tabs, messages.Downloads)
_TRIES = 4
"""What kills one renderer often kills the spare that replaces it."""
_SPARE_SECONDS = 5
_LAUNCH_SECONDS = 60


class ForAgents:
    """Each public method is an operation on the socket."""

    def __init__(self, browser: Browser) -> None:
        self._browser = browser

    async def executions(self, conversation: str) -> list[str]:
        """Those that have tabs."""
        context = self._browser.contexts.get(conversation)
        return [seat.execution_id for seat in context.seats.values() if seat.tabs] if context else []

    async def bind(self, home: Home, terms: Terms, lease: Lease, predecessor: str | None, opening: bool) -> Credential:
        """The caller vouches that the predecessor has ended."""
        if not opening and home.key not in self._browser.contexts:
            raise NoPage
        context = self._browser.context_for(home, terms)
        if not (seat := context.seats.get(lease.execution_id)):
            seat = context.seats[lease.execution_id] = Seat(context, lease)
            if earlier := context.seats.pop(predecessor or "", None):
                seat.take_over(earlier)
        return seat.renew(lease)

    async def ended(self, execution_id: str, keep_tabs: bool) -> None:
        for context in tuple(self._browser.contexts.values()):
            if seat := context.seats.get(execution_id):
                seat.ended = True
                if not (keep_tabs and seat.tabs):
                    context.release(seat)
        self._browser.sweep()

    async def read(self, credential: Credential, step: Step) -> Report:
        seat, perform = self._seat(credential), _performer(_READS, step)
        async with seat.turn:
            for tried in range(_TRIES):
                turn = Turn(seat, credential)
                try:
                    await self._read(turn, perform, step)
                    return await _reported(turn)
                except Gone as gone:
                    why = str(gone)
                except TimeoutError:
                    _give_up_on(seat.current)
                    why = "the page stopped responding"
                    if tried:  # Each of these tries takes long.
                        break
                except CommandFailed as error:
                    why = f"the browser said {seat.context.concealment.quote(str(error), 200)}"
        raise BrowserRefused(f"That kept failing, because {why}. Open another address, or ask a person to look.")

    async def write(self, credential: Credential, step: Step, identity: WriteId) -> Report:
        seat, perform = self._seat(credential), _performer(_WRITES, step)
        if earlier := seat.writes.get((identity.effect_id, identity.dispatch)):
            if earlier.outcome.state == "barred":
                raise BrowserRefused("This call came too late: it has been declared not applied.")
            if earlier.outcome.state != "refused":
                raise BrowserLost("This call has come before, and is not carried out twice.")
        record = seat.remember(identity)
        try:
            async with seat.turn:
                turn = Turn(seat, credential)
                await self._write(turn, perform, step)
                report = await _reported(turn)
        except BrowserRefused:
            record.outcome = Recollection("refused")
            raise
        else:
            record.outcome = Recollection("finished", report)
            return report
        finally:
            record.over.set()

    async def recall(self, conversation: str, execution_id: str, identity: WriteId, workers: list[str]) -> Recollection:
        """A write that would have come here and has not is barred, so that it never takes effect.

        `workers` are those that may have sent it from another machine, unless they are known here.
        """
        context = self._browser.contexts.get(conversation)
        if not context or not (seat := context.seats.get(execution_id)):
            return Recollection("unknown")
        if not (record := seat.writes.get((identity.effect_id, identity.dispatch))):
            if identity.planned_seq <= seat.remembers_after or not seat.workers.issuperset(workers):
                return Recollection("unknown")
            record = seat.remember(identity)
            record.outcome = Recollection("barred")
            record.over.set()
        await record.over.wait()
        if record.outcome.state == "refused":
            record.outcome = Recollection("barred")
        return record.outcome

    async def control_since(self, credential: Credential) -> float | None:
        control = self._seat(credential).context.control
        return control.since if control else None

    async def end_takeover(self, credential: Credential, since: float) -> None:
        """Hands back for a person who has said that they are done, unless somebody has taken control anew."""
        context = self._seat(credential).context
        if context.control and context.control.since == since:
            context.hand_back()

    def _seat(self, credential: Credential) -> Seat:
        context = self._browser.contexts.get(credential.conversation)
        if not context or not (seat := context.seats.get(credential.execution_id)):
            raise NoPage
        seat.check(credential)
        context.used_at = time.time()
        return seat

    async def _read(self, turn: Turn, perform: Perform, step: Step) -> None:
        seat, seconds = turn.seat, turn.context.terms.timeout_seconds
        if isinstance(step, _NEEDING_NO_PAGE):
            return await perform(turn, step)
        if isinstance(step, messages.Open):
            seat.acted_at = time.monotonic()
        elif not turn.context.control:
            turn.context.show(seat.tab)
        if not seat.dialog:
            launch = _LAUNCH_SECONDS if not seat.current or seat.current.crashed else 0
            if launch and not isinstance(step, messages.Open):
                await unless_dialog(seat, navigating.reopen(seat.tab, turn), launch + 2 * seconds)
            patience = seconds * (2 if isinstance(step, messages.Open) else 1) + getattr(step, "seconds", 0) + launch
            if not seat.dialog and await unless_dialog(seat, perform(turn, step), patience + _SPARE_SECONDS):
                return None
        elif not isinstance(step, messages.Look | messages.Await):
            raise _dialog_is_open(seat)
        if isinstance(step, messages.Shoot):
            raise _dialog_is_open(seat)
        if isinstance(step, messages.Look) and seat.dialog:  # The dialog is all that there is to see.
            blocked = seat.tab_named(seat.dialog.tab)
            blocked.references = blocked.must_look = None
        return None

    async def _write(self, turn: Turn, perform: Perform, step: Step) -> None:
        seat, context, tab = turn.seat, turn.context, turn.seat.tab
        turn.check_write()
        if not isinstance(step, messages.Answer):
            check_has_looked(tab)
            if seat.dialog:
                raise _dialog_is_open(seat)
            if tab.awaits_server:
                raise BrowserRefused("Nothing was done: the page is being left. Wait for the next with browser_wait.")
        context.show(tab)
        for each in seat.tabs:
            each.begin_action()
        seat.acted_at, safe_url = time.monotonic(), tab.reopen_at
        try:
            finished = await unless_dialog(seat, perform(turn, step), context.terms.timeout_seconds + _SPARE_SECONDS)
        except (BrowserRefused, CommandFailed, Gone, TimeoutError, Unanswered) as error:
            if isinstance(error, TimeoutError):
                _give_up_on(tab)
            why = _cause(turn, error)
            if not turn.committed:
                if isinstance(error, BrowserRefused):
                    raise
                raise BrowserRefused(f"Nothing was done, because {why}. Take a new snapshot.") from None
            # A button that closes its own tab or frame has plainly been pressed.
            if not (turn.complete and why in ("the tab closed", "the frame was removed") and not context.closed):
                tab.reopen_at = safe_url  # The address that the action led to may be what does the deed.
                tab.forget_snapshot(why)
                context.log("unknown", tab=tab.id, text=" ".join(turn.said))
                raise BrowserLost(
                    f"The action had begun when {why}, so it may or may not have taken effect. It was not repeated. "
                    "Take a new snapshot to find out."
                ) from None
        else:
            if not finished and not turn.committed:
                raise _dialog_is_open(seat)
            if not finished and not turn.complete:
                turn.said.append("A dialog opened halfway, and the rest was not done.")
        context.log(type(step).__name__.lower(), tab=tab.id, text=" ".join(turn.said))


def _performer(known: dict[type, Perform], step: Step) -> Perform:
    if type(step) not in known:
        raise BrowserRefused(f"{type(step).__name__} is refused: it was sent as the wrong class of operation.")
    return known[type(step)]


def _cause(turn: Turn, error: Exception) -> str:
    if isinstance(error, Gone | Unanswered):
        return str(error)
    if isinstance(error, TimeoutError):
        return "the page stopped responding"
    if isinstance(error, CommandFailed):
        return f"the browser said {turn.context.concealment.quote(str(error), 200)}"
    return "a person took control" if turn.context.control else "the page was taken from it"


def _give_up_on(tab: Tab | None) -> None:
    if tab and not tab.awaits_server and not tab.seat.context.control:
        tab.crash("the page stopped responding")


def _dialog_is_open(seat: Seat) -> DialogOpen:
    return DialogOpen(f"Nothing was done. {_dialog_notice(seat)}")


def _dialog_notice(seat: Seat) -> str:
    if not (dialog := seat.dialog):
        return "A dialog was open."
    return (
        f"A {dialog.kind} dialog is open in the tab {dialog.tab}: {quoted(dialog.message)}. The page stands still "
        "until you answer it with browser_dialog."
    )


async def _reported(turn: Turn) -> Report:
    """Adds where the execution now is, and what has happened since its last call."""
    seat, context, report = turn.seat, turn.context, turn.report
    with contextlib.suppress(Gone, CommandFailed):
        if (tab := seat.current) and not tab.crashed and not report.elements:
            await context.learn_cookies()
            await tab.learn_title()  # The event for a new title may come much later.
    context.answered_at, lines = time.time(), list(turn.said)
    if seat.current:
        info = context.describe(seat.current, seat.current)
        report.url, report.title = info.url, info.title
        lines.append(f"Tab {info.id}: {quoted(info.title)} at {quoted(info.url)}")
    else:
        lines.append("No tab is open.")
    lines += map(context.concealment.scrub, seat.take_notes())
    if seat.dialog:
        lines.append(_dialog_notice(seat))
    if context.control:
        report.person_in_control = True
        lines.append("A person has control of the browser. You can look, but not act.")
    report.text = "\n".join([*lines, *filter(None, [report.text])])
    return report
