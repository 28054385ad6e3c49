"""Taking a tab to an address, for an agent or a person."""

import contextlib
import re
from collections.abc import Iterator

from ..core.origins import origin_of
from .allow_list import Actor
from .contexts import Context
from .errors import BrowserRefused, OffLimits
from .tabs import BLANK, Tab

_MAX_URL_LENGTH = 32_000


async def checked_url(context: Context, given: str) -> str:
    url = given.strip()
    if len(url) > _MAX_URL_LENGTH or not url.isprintable() or "\\" in url.partition("?")[0]:
        raise OffLimits("That is not a web address. Give one such as https://example.com/page.")
    if re.match(r"(?i)https?://[^/?#]*@", url):
        raise OffLimits("An address may not hold a user or a password. Sign in on the page, or ask a person to.")
    await context.tunnels.boundary.check_url(url)
    return url


async def go_to(tab: Tab, url: str, actor: Actor) -> bool:
    """False if the server has not answered in time."""
    context, seconds = tab.seat.context, tab.seat.context.terms.timeout_seconds
    with _leaving(tab, actor):
        reply = tab.main.send("Page.navigate", actor, url=url)
        reply.add_done_callback(lambda _: context.changes.announce())
        if not await context.changes.until(reply.done, seconds):
            await tab.main.send("Page.stopLoading", actor)
            raise BrowserRefused(f"{origin_of(url)} did not answer within {seconds:g} seconds. Try again later.")
        error = None if reply.result().get("isDownload") else reply.result().get("errorText")
        loaded = await tab.loaded({tab.main.frame_id}, seconds)
    # A page that comes with an error's status, and is empty, is still the site's answer.
    if error == "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
        tab.seat.note("The server answered with an error, and with no page.")
    elif error == "net::ERR_ABORTED":
        tab.seat.note("The address led to no new page.")
    elif error:
        origin = origin_of(tab.url) or origin_of(url)
        why = origin and context.tunnels.failures.get(origin)
        raise BrowserRefused(context.concealment.clean(f"{origin} could not be opened: {why or error}.", 400))
    return loaded


async def go_back(tab: Tab, actor: Actor) -> bool:
    history = await tab.main.send("Page.getNavigationHistory")
    earlier = history["entries"][: history["currentIndex"]]
    if not earlier or earlier[-1]["url"] == BLANK:
        raise BrowserRefused("This tab has no earlier page.")
    await tab.seat.context.tunnels.boundary.check_url(earlier[-1]["url"])
    with _leaving(tab, actor):
        moved = tab.main.send("Page.navigateToHistoryEntry", actor, entryId=earlier[-1]["id"])
        tab.expect_load(tab.main.frame_id)
        await moved
        return await tab.loaded({tab.main.frame_id}, tab.seat.context.terms.timeout_seconds)


async def reopen(tab: Tab, actor: Actor, *, load: bool = True) -> None:
    actor.check_write()
    why, url = tab.must_look, tab.reopen_at
    await tab.seat.context.replace_page(tab)
    tab.url, tab.title, tab.posting = BLANK, "", False
    if load and url != BLANK:
        tab.seat.note(f"The tab was opened again, because {why}. What had been entered in it is lost.")
        await go_to(tab, url, actor)


@contextlib.contextmanager
def _leaving(tab: Tab, actor: Actor) -> Iterator[None]:
    tab.leaving, tab.refusal = actor, None
    try:
        yield
    finally:
        tab.leaving = None
    if tab.refusal:
        raise tab.refusal
