"""Watching a conversation's browser, and taking it over."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..core.records import Conversation
from ..machine.folders import Folders
from . import recordings
from .errors import BrowserLost, NoBroker, NoBrowser
from .link import Link
from .messages import BrowserState, Input, Picture, Recording

MAX_EVENTS = 500
MAX_POLL_SECONDS = 60.0


class Viewer:
    """A client of this machine's broker, for people. It never starts one, and any thread may use it.

    It checks no permission: its caller does, and passes the principal's name as `person`. Unless a method says
    otherwise, it raises `NoBrowser` if the conversation has none. Acting without control raises `NotInControl`. All
    other refusals are a `BrowserRefused` too, and a broker that dies in the middle of a call is a `BrowserLost`.
    """

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._link = Link(folders.shared)

    def states(self) -> list[BrowserState]:
        """Of every conversation that has a browser, whichever tenant's it is."""
        with contextlib.suppress(NoBroker, BrowserLost):
            found: list[BrowserState] = self._link.call("states", list[BrowserState])
            return found
        return []

    def state(self, conversation: Conversation) -> BrowserState | None:
        """None if it has no browser."""
        with contextlib.suppress(NoBrowser, BrowserLost):
            return self._change("state", conversation)
        return None

    def picture(self, conversation: Conversation, after: int = 0, timeout: float = 10.0) -> Picture | None:
        """The latest picture, once its number is above `after`. None if the page has not changed in that time.

        It shows the page as it is, with nothing blacked out, so it must not be stored.
        """
        if not 0 <= timeout <= MAX_POLL_SECONDS:
            raise UsageError(f"timeout cannot be {timeout}. Give 0 to {MAX_POLL_SECONDS:g} seconds.")
        found: Picture | None = self._call("picture", Picture | None, conversation, after=after, seconds=timeout)
        return found

    def take_control(self, conversation: Conversation, person: str, *, force: bool = False) -> BrowserState:
        """Agents' writes are refused from now on. If another person has it, raises `PersonInControl` unless forced."""
        return self._change("take_control", conversation, person=person, force=force)

    def hand_back(self, conversation: Conversation, person: str | None = None) -> BrowserState:
        """Without `person`, for whoever has control. It settles no wait, and does nothing if nobody has control."""
        return self._change("hand_back", conversation, person=person)

    def send(self, conversation: Conversation, person: str, events: Sequence[Input]) -> None:
        """Gives `Mouse`, `Wheel`, `Key` and `Text` events to the tab in the picture, in order, until a dialog opens."""
        if len(events) > MAX_EVENTS:
            raise UsageError(f"Send at most {MAX_EVENTS} events at a time.")
        self._call("send_input", None, conversation, person=person, events=list(events))

    def go_to(self, conversation: Conversation, person: str, url: str) -> BrowserState:
        """The same origins are off limits as for agents. It also brings back a tab that has crashed."""
        return self._change("go_to", conversation, person=person, url=url)

    def choose_tab(self, conversation: Conversation, person: str, tab: str) -> BrowserState:
        """For the picture and for input. An agent stays in its own tab."""
        return self._change("choose_tab", conversation, person=person, tab=tab)

    def answer_dialog(self, conversation: Conversation, person: str, accept: bool, text: str = "") -> BrowserState:
        return self._change("answer_dialog", conversation, person=person, accept=accept, text=text)

    def start_recording(self, conversation: Conversation, person: str) -> Recording:
        """It needs no control. If one is running, that is returned."""
        started: Recording = self._call("start_recording", Recording, conversation, person=person)
        return started

    def stop_recording(self, conversation: Conversation) -> Recording:
        """Returns once its file is there."""
        stopped: Recording = self._call("stop_recording", Recording, conversation)
        return stopped

    def recordings(self, conversation: Conversation) -> list[Recording]:
        """The oldest first, also when the browser is gone. A running one has no `ended_at`."""
        return recordings.listed(self._folders.of(conversation))

    def recording_file(self, conversation: Conversation, recording_id: str) -> Path:
        """A ZIP file with `recording.json`, `log.jsonl` and `frames/`. Raises `NotFound` until it has ended."""
        return recordings.file_of(self._folders.of(conversation), recording_id)

    def close(self, conversation: Conversation) -> bool:
        """Drops its tabs and cookies, and says whether it had any. Nothing is written to its folders afterwards."""
        with contextlib.suppress(NoBrowser):
            return bool(self._call("close", bool, conversation))
        return False

    def shut_down(self, timeout: float = 30.0) -> bool:
        """Ends the broker and its Chromium, whatever its version, and says whether one was running."""
        if (pid := self._link.pid()) is None:
            return False
        try:
            self._link.call("shut_down")
        except (NoBroker, BrowserLost):
            was_running = False
        else:
            was_running = True
        if not self._link.wait_until_ended(pid, timeout):
            raise BrowserLost(f"The broker, process {pid}, has not ended within {timeout:g} seconds. Kill it.")
        return was_running

    def _change(self, operation: str, conversation: Conversation, **arguments: Any) -> BrowserState:
        state: BrowserState = self._call(operation, BrowserState, conversation, **arguments)
        return state

    def _call(self, operation: str, returns: Any, conversation: Conversation, **arguments: Any) -> Any:
        try:
            return self._link.call(operation, returns, conversation=self._folders.of(conversation).name, **arguments)
        except NoBroker:
            raise NoBrowser("The conversation has no browser open on this machine.") from None
