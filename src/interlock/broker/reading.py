"""The steps that go somewhere or look. They are safe to repeat."""

import asyncio
import time

from ..core.text import counted
from . import navigating, scripts, snapshots
from .concealment import quoted
from .documents import capture
from .errors import BrowserRefused
from .messages import Await, Back, Downloads, Look, Open, Scroll, Shoot, TabInfo, Tabs
from .pictures import concealed_picture
from .turns import STILL_LOADING, Turn

_BEGIN_SECONDS = 2.0
"""How long a download gets to begin, if none has since the latest action."""


async def open_page(turn: Turn, step: Open) -> None:
    seat, context = turn.seat, turn.context
    url = await navigating.checked_url(context, step.url)
    turn.check_write()
    before, made = seat.current, step.new_tab or seat.current is None
    seat.current = tab = await context.new_tab(seat) if made else seat.tab
    try:
        if tab.crashed:
            await navigating.reopen(tab, turn, load=False)
        context.show(tab)
        context.log("open", tab=tab.id, url=url)
        if not await navigating.go_to(tab, url, turn):
            turn.said.append(STILL_LOADING)
    except BrowserRefused:
        if made:
            seat.current = before if before in seat.tabs else tab
            context.close_tab(tab)
        raise


async def back(turn: Turn, _: Back) -> None:
    if not await navigating.go_back(turn.seat.tab, turn):
        turn.said.append(STILL_LOADING)


async def look(turn: Turn, step: Look) -> None:
    tab = turn.seat.tab
    await _check_answers(turn)
    found = snapshots.excerpt(await capture(tab), turn.context.concealment, step.find, step.start)
    tab.references, tab.must_look = found.references, None
    turn.report.text, turn.report.elements, turn.report.next_start = found.text, found.elements, found.next_start


async def shoot(turn: Turn, _: Shoot) -> None:
    await _check_answers(turn)
    turn.report.image = await concealed_picture(turn.seat.tab, "png")


async def scroll(turn: Turn, step: Scroll) -> None:
    await _check_answers(turn)
    target = turn.aim(step.ref) if step.ref else None
    if target and not step.direction:
        await target.document.session.send("DOM.scrollIntoViewIfNeeded", turn, backendNodeId=target.id)
        turn.said.append(f"The {target.shown_as} is in view.")
        return
    document = target.document if target else await capture(turn.seat.tab)
    node_id = target.id if target else document.ids[0]
    at, most = await turn.run_script(document, node_id, scripts.SCROLL, step.direction or "down")
    turn.said.append(f"Scrolled to {at} of {most} pixels." if most > 0 else "There is nothing to scroll that way.")


async def wait(turn: Turn, step: Await) -> None:
    tab, concealment = turn.seat.tab, turn.context.concealment
    deadline, pause = time.monotonic() + step.seconds, 0.02
    if step.text is None:
        loading = tab.awaits_server
        if not loading:
            await asyncio.sleep(step.seconds)
        turn.report.found = await tab.loaded({tab.main.frame_id}, step.seconds if loading else 0)
        turn.said.append("Waited." if turn.report.found else STILL_LOADING)
        return
    while True:
        began = time.monotonic()
        if not tab.awaits_server and snapshots.shows(await capture(tab), concealment, step.text) != step.gone:
            turn.report.found = True
            turn.said.append("The text is gone." if step.gone else "The text is there.")
            return
        if (now := time.monotonic()) >= deadline:
            turn.said.append(f"After {step.seconds:g} seconds, the text is {'still' if step.gone else 'not'} there.")
            return
        await asyncio.sleep(min(max(pause := min(pause * 1.5, 0.25), now - began), deadline - now))


async def tabs(turn: Turn, step: Tabs) -> None:
    seat, context = turn.seat, turn.context
    chosen, closing = (seat.tab_named(each) if each else None for each in (step.switch_to, step.close))
    if chosen or closing:
        turn.check_write()
    if chosen:
        seat.current = chosen
        context.show(chosen)
    if closing:
        context.close_tab(closing)
    if chosen and not chosen.crashed and not seat.dialog:
        await chosen.loaded({chosen.main.frame_id}, context.terms.timeout_seconds)
    await context.learn_titles()
    turn.report.tabs = [context.describe(tab, seat.current) for tab in seat.tabs]
    turn.report.text = "\n".join(map(_tab_line, turn.report.tabs))


async def downloads(turn: Turn, step: Downloads) -> None:
    seat, known = turn.seat, turn.context.downloads
    deadline = time.monotonic() + step.seconds
    begin_by = min(seat.acted_at + _BEGIN_SECONDS, deadline)
    await turn.context.changes.until(lambda: known.begun_at >= seat.acted_at, begin_by - time.monotonic())
    await turn.context.changes.until(lambda: not known.running, deadline - time.monotonic())
    turn.report.downloads = [each.info for each in known.all.values()]
    turn.report.text = "\n".join(lines := [str(each) for each in known.all.values()])
    turn.said.append(f"The conversation has {counted(len(lines), 'download')}.")
    for line in lines:
        seat.withdraw_note(line)


async def _check_answers(turn: Turn) -> None:
    """Chromium holds back every question to a page that is waiting for the next one."""
    tab = turn.seat.tab
    if not await tab.loaded({tab.main.frame_id}, turn.context.terms.timeout_seconds):
        raise BrowserRefused(f"{STILL_LOADING} browser_open leaves it.")


def _tab_line(tab: TabInfo) -> str:
    return f"{tab.id}{' (current)' * tab.current}{' (crashed)' * tab.crashed}: {quoted(tab.title)} at {quoted(tab.url)}"
