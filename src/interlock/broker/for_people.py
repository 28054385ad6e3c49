"""What the broker does for people. What they type is passed to the page, and kept nowhere."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine, Iterator
from typing import Any

from . import keys, navigating
from .browser import Browser
from .chromium import CommandFailed, Gone, Json
from .contexts import Context
from .errors import BrowserRefused, DialogOpen, NoBrowser, NoPage, NotInControl, PersonInControl
from .messages import BrowserState, Control, Input, Key, Mouse, Picture, Recording, Text, Wheel
from .recorder import Recorder
from .tabs import Tab
from .turns import unless_dialog

_MOUSE_EVENTS = {
    "move": ["mouseMoved"],
    "down": ["mousePressed"],
    "up": ["mouseReleased"],
    "click": ["mouseMoved", "mousePressed", "mouseReleased"],
}


class Person:
    def __init__(self, context: Context, name: str) -> None:
        self.context, self._name = context, name
        self.check_write()
        context.used_at = time.time()

    def check_write(self) -> None:
        if not (control := self.context.control):
            raise NotInControl("The agent has control of this browser. Take control first.")
        if control.person != self._name:
            raise NotInControl(f"{control.person} has control of this browser. Take it from them first.")

    @property
    def tab(self) -> Tab:
        if not (tab := self.context.shown):
            raise NoPage("The conversation has no open tab. An agent opens one with browser_open.")
        return tab

    async def do(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await unless_dialog(self.tab.seat, work, 2 * self.context.terms.timeout_seconds + 5)
        except Gone as gone:
            if str(gone) != "the tab closed":
                raise BrowserRefused(
                    f"That broke off, because {gone}. Go to an address to open the tab again."
                ) from None
        except (CommandFailed, TimeoutError):  # Chromium's words might quote the input.
            raise BrowserRefused("The page did not take that. Try again, or go to another address.") from None


class ForPeople:
    """Each public method is an operation on the socket."""

    def __init__(self, browser: Browser) -> None:
        self._browser = browser

    async def states(self) -> list[BrowserState]:
        return [_state(context) for context in self._browser.contexts.values()]

    async def state(self, conversation: str) -> BrowserState:
        await (context := self._context(conversation)).learn_titles()
        return _state(context)

    async def picture(self, conversation: str, after: int, seconds: float) -> Picture | None:
        return await self._context(conversation).screencast.next(after, seconds)

    async def take_control(self, conversation: str, person: str, force: bool) -> BrowserState:
        context = self._context(conversation)
        if context.control and context.control.person != person and not force:
            raise PersonInControl(
                f"{context.control.person} has control of this browser. Ask them, or take it by force."
            )
        if not context.control or context.control.person != person:
            context.control, context.used_at = Control(person, time.time()), time.time()
            context.log("took_control", person=person)
            for tab in context.tabs:
                tab.forget_snapshot("a person has had control of the browser")
        return _state(context)

    async def hand_back(self, conversation: str, person: str | None) -> BrowserState:
        context = self._context(conversation)
        if context.control and person is not None:
            Person(context, person)
        context.hand_back()
        return _state(context)

    async def send_input(self, conversation: str, person: str, events: list[Input]) -> None:
        actor = Person(self._context(conversation), person)
        tab = actor.tab
        if tab.seat.dialog:
            raise DialogOpen("A dialog is open. Answer it first.")

        async def dispatch() -> None:
            for event in events:  # One by one, since a key must follow the focus that a click has moved.
                await asyncio.gather(*(tab.main.send(method, actor, **each) for method, each in _commands(event)))

        await actor.do(dispatch())

    async def go_to(self, conversation: str, person: str, url: str) -> BrowserState:
        actor = Person(context := self._context(conversation), person)
        tab, url = actor.tab, await navigating.checked_url(context, url)
        if tab.seat.dialog:
            raise DialogOpen("A dialog is open. Answer it first.")

        async def go() -> None:
            if tab.crashed:
                await navigating.reopen(tab, actor, load=False)
            await navigating.go_to(tab, url, actor)

        await actor.do(go())
        await context.learn_titles()
        return _state(context)

    async def choose_tab(self, conversation: str, person: str, tab: str) -> BrowserState:
        Person(context := self._context(conversation), person)
        if not (chosen := next((each for each in context.tabs if each.id == tab), None)):
            raise NoPage(f"The conversation has no tab {tab[:20]!r}. It may have closed.")
        context.show(chosen)
        return _state(context)

    async def answer_dialog(self, conversation: str, person: str, accept: bool, text: str) -> BrowserState:
        actor = Person(context := self._context(conversation), person)
        if not (dialog := actor.tab.seat.dialog):
            raise BrowserRefused("No dialog is open.")
        tab = actor.tab.seat.tab_named(dialog.tab)
        context.concealment.typed(object(), text)  # A prompt does not say whether it asks for a password.
        with contextlib.suppress(CommandFailed, Gone):
            await tab.main.send("Page.handleJavaScriptDialog", actor, accept=accept, promptText=text)
        if tab.dialog is dialog:
            tab.dialog = None
        return _state(context)

    async def start_recording(self, conversation: str, person: str) -> Recording:
        context = self._context(conversation)
        try:
            context.recorder = context.recorder or Recorder(context, person)
        except OSError as error:
            raise BrowserRefused(
                f"The recording cannot be saved: {error.strerror}. Make room, and try again."
            ) from None
        return context.recorder.about

    async def stop_recording(self, conversation: str) -> Recording:
        if not (recorder := self._context(conversation).recorder):
            raise BrowserRefused("No recording is running.")
        return await recorder.stop("stopped")

    async def close(self, conversation: str) -> bool:
        if context := self._browser.contexts.get(conversation):
            self._browser.discard(context)
        await self._browser.discarded()
        return context is not None

    def _context(self, conversation: str) -> Context:
        if not (context := self._browser.contexts.get(conversation)):
            raise NoBrowser("The conversation has no browser open on this machine.")
        return context


def _state(context: Context) -> BrowserState:
    shown = context.shown
    return BrowserState(
        context.home.conversation_id,
        [context.describe(tab, shown) for tab in context.tabs],
        context.control,
        shown.seat.dialog if shown else None,
        context.recorder.about if context.recorder else None,
        context.used_at,
    )


def _commands(event: Input) -> Iterator[tuple[str, Json]]:
    match event:
        case Mouse():
            for kind in _MOUSE_EVENTS[event.action]:
                hovers = kind == "mouseMoved" and (event.action == "click" or not event.button)
                button = "none" if hovers else event.button or "left"
                held = 0 if hovers or kind == "mouseReleased" else {"left": 1, "right": 2}[button]
                where = {"type": kind, "x": event.x, "y": event.y, "modifiers": keys.bits(event.modifiers)}
                clicks = 0 if kind == "mouseMoved" else event.clicks
                yield "Input.dispatchMouseEvent", where | {"button": button, "buttons": held, "clickCount": clicks}
        case Wheel():
            turned = {"deltaX": event.delta_x, "deltaY": event.delta_y}
            yield "Input.dispatchMouseEvent", {"type": "mouseWheel", "x": event.x, "y": event.y, **turned}
        case Key() if keys.is_known(event.key) and not keys.uses_clipboard(event.key, event.modifiers):
            for each in keys.events(event.key, event.modifiers, event.action):
                yield "Input.dispatchKeyEvent", each
        case Text():
            yield "Input.insertText", {"text": event.text}
