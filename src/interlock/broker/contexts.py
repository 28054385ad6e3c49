"""One conversation's browser: cookies, connections and tabs that no other conversation shares."""

import asyncio
import contextlib
import re
import time
from typing import TYPE_CHECKING

from ..machine.folders import remove_tree
from .boundary import Boundary
from .chromium import CommandFailed, Gone
from .concealment import Concealment
from .downloads import Downloads
from .errors import BrowserLimit, OffLimits, PersonInControl
from .messages import HEIGHT, WIDTH, Control, Home, TabInfo, Terms
from .recorder import Recorder
from .screencast import Screencast
from .seats import Seat
from .tabs import BLANK, Changes, Tab
from .tunnels import Tunnels

if TYPE_CHECKING:
    from .browser import Browser

_DENIED = (
    *({"name": name} for name in ("camera", "microphone", "geolocation", "display-capture", "notifications")),
    *({"name": name} for name in ("clipboard-read", "clipboard-write")),
    {"name": "clipboard-write", "allowWithoutSanitization": True},
)
_TITLE_SECONDS = 0.5
_GENERATED_ID = re.compile(r"([a-z0-9-]+::)?[0-9a-f]{20}")


class Context:
    def __init__(self, browser: "Browser", home: Home, terms: Terms) -> None:
        self.browser, self.home, self.terms = browser, home, terms
        self.id: str | None = None
        """Chromium's, while it has one for this conversation."""
        self.seats: dict[str, Seat] = {}
        self.control: Control | None = None
        self.used_at = self.answered_at = time.time()
        """When the latest call began, and when one last ended."""
        self.closed = False
        self.changes = Changes()
        self.opening = asyncio.Lock()
        self.concealment = Concealment()
        self.tunnels = Tunnels(Boundary(browser.shared, terms), self._blocked)
        self.downloads = Downloads(self)
        self.screencast = Screencast(self)
        self.recorder: Recorder | None = None
        self.chosen: Tab | None = None
        """The tab that an agent last acted in, or that the person in control chose."""

    def update(self, home: Home, terms: Terms) -> None:
        if terms != self.terms:
            self.tunnels.change_boundary(Boundary(self.browser.shared, terms))
        self.home, self.terms, self.used_at = home, terms, time.time()

    @property
    def tabs(self) -> list[Tab]:
        return [tab for seat in self.seats.values() for tab in seat.tabs]

    @property
    def shown(self) -> Tab | None:
        tabs = self.tabs
        return self.chosen if self.chosen in tabs else tabs[-1] if tabs else None

    @property
    def unneeded(self) -> bool:
        """Nobody comes back to a conversation that was given no name and has no tab."""
        if any(seat.turn.locked() for seat in self.seats.values()):
            return False
        if time.time() - max(self.used_at, self.answered_at) > self.terms.idle_seconds:
            return True
        nameless = _GENERATED_ID.fullmatch(self.home.conversation_id)
        return bool(not self.seats and not self.downloads.running and (nameless or not self.id))

    def show(self, tab: Tab) -> None:
        self.chosen = tab
        self.screencast.follow()

    def describe(self, tab: Tab, current: Tab | None) -> TabInfo:
        url, title = self.concealment.clean(tab.url, 600), self.concealment.clean(tab.title, 200)
        return TabInfo(tab.id, url, title, tab.seat.execution_id, tab is current, tab.crashed)

    def log(self, event: str, **details: str) -> None:
        if self.recorder:
            self.recorder.log(event, details)

    def check_agents_have_control(self) -> None:
        if self.control:
            raise PersonInControl(
                "A person has taken control of the browser, so this was not done. Wait for them with "
                "browser_takeover, and then take a new snapshot."
            )

    def hand_back(self) -> None:
        if self.control:
            self.log("handed_back", person=self.control.person)
            self.control = None
            for tab in self.tabs:
                tab.forget_snapshot("a person has had control of the browser")
            self.changes.announce()

    async def new_tab(self, seat: Seat) -> Tab:
        async with self.opening:
            self._make_room()
            await self._give_page(tab := Tab(seat))
            seat.tabs.append(tab)
            return tab

    async def replace_page(self, tab: Tab) -> None:
        """A crashed page is not reloaded, since Chromium would hand the new one the input that was pending."""
        async with self.opening:
            self.close_page(tab)
            await self._give_page(tab)
            self.screencast.follow()

    def close_tab(self, tab: Tab) -> None:
        if tab in tab.seat.tabs:
            tab.seat.remove(tab)
        self.close_page(tab)
        self.screencast.follow()

    def close_page(self, tab: Tab) -> None:
        if tab.sessions:
            with contextlib.suppress(Gone):
                tab.main.chromium.send("Target.closeTarget", {"targetId": tab.main.frame_id})
        tab.crash(tab.must_look if tab.crashed and tab.must_look else "the tab closed")
        for session in tab.sessions:
            self.browser.sessions.pop(session.id, None)
        tab.sessions = []

    def release(self, seat: Seat) -> None:
        for tab in tuple(seat.tabs):
            self.close_tab(tab)
        self.seats.pop(seat.execution_id, None)
        if not self.tabs:
            self.hand_back()

    async def learn_cookies(self) -> None:
        if self.id and self.browser.chromium:
            reply = await self.browser.chromium.send("Storage.getCookies", {"browserContextId": self.id})
            self.concealment.cookies(each["value"] for each in reply["cookies"])

    async def learn_titles(self) -> None:
        """The event for a new title may come much later, or never. A tab that is slow to say keeps its old one."""

        async def learn(tab: Tab) -> None:
            with contextlib.suppress(Gone, CommandFailed, TimeoutError):
                async with asyncio.timeout(_TITLE_SECONDS):
                    await tab.learn_title()

        await asyncio.gather(*map(learn, self.tabs))

    def lose_chromium(self) -> None:
        self.id = None
        self.downloads.break_off("the browser ended")
        for tab in self.tabs:
            tab.crash("the browser ended")
            tab.seat.note("The browser ended and was started again. Its cookies and sign-ins are lost.")

    async def close(self) -> None:
        """Nothing more is written to the conversation's folders once this returns."""
        self.closed = True
        for seat in tuple(self.seats.values()):
            self.release(seat)
        async with self.opening:
            self.tunnels.close()
            if self.id and self.browser.chromium:
                with contextlib.suppress(Gone, CommandFailed, TimeoutError):
                    disposal = {"browserContextId": self.id}
                    await asyncio.wait_for(self.browser.chromium.send("Target.disposeBrowserContext", disposal), 5)
        await self.downloads.close()
        if self.recorder:
            await self.recorder.stop("closed")
        remove_tree(self.browser.place.uploads / self.home.key)
        self.changes.announce()

    def _make_room(self) -> None:
        for tab in self.tabs:
            if tab.seat.ended and len(self.tabs) >= self.terms.max_tabs:
                self.close_tab(tab)
        if len(self.tabs) >= self.terms.max_tabs:
            raise BrowserLimit(
                f"The conversation has {self.terms.max_tabs} tabs, which is the limit. Close one with browser_tabs, "
                "or raise browser_max_tabs."
            )

    async def _give_page(self, tab: Tab) -> None:
        chromium = await self.browser.running(self.terms.executable)
        if self.closed:
            raise Gone("the conversation's browser was closed")
        if self.id is None:
            proxy = {"proxyServer": await self.tunnels.address(), "proxyBypassList": "<-loopback>"}
            here = await chromium.send("Target.createBrowserContext", proxy)
            saving = {"behavior": "allowAndName", "downloadPath": str(self.downloads.staging), "eventsEnabled": True}
            denials = [{**here, "permission": each, "setting": "denied"} for each in _DENIED]
            await asyncio.gather(
                chromium.send("Browser.setDownloadBehavior", here | saving),
                *(chromium.send("Browser.setPermission", each) for each in denials),
            )
            self.id = here["browserContextId"]
        window = {"url": BLANK, "browserContextId": self.id, "newWindow": True, "width": WIDTH, "height": HEIGHT + 200}
        target_id = (await chromium.send("Target.createTarget", window))["targetId"]
        await self.browser.events.claim(self, target_id, tab)

    def _blocked(self, refusal: OffLimits) -> None:
        if tab := self.shown:
            # A connection does not say which tab it is for. Another execution's hosts are not this one's to learn.
            alone = sum(bool(seat.tabs) for seat in self.seats.values()) == 1
            reason = self.concealment.clean(str(refusal), 300) if alone else "Its origin is off limits."
            tab.seat.note(f"A request was blocked. {reason}")
