"""`runtime.browser`: watching a conversation's browser, taking it over, and recording it."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, Literal

from ..broker.errors import BrowserLost, BrowserRefused, NoBrowser, OffLimits
from ..broker.messages import BrowserState, Input, Recording
from ..broker.viewing import Viewer
from ..core.errors import CommandRejected, NotFound, Unconfirmed, UsageError
from ..core.records import Conversation
from ..engine.lifecycle import HOST
from ..engine.retention.erasing import check_exists
from ..evidence.absences import refuse_if_erased
from ..governance import log
from ..journal.reader import Reader
from .browser_views import (
    BrowserAction,
    BrowserControl,
    BrowserDialog,
    BrowserView,
    Glimpse,
    HandedBack,
    absent_browser,
    open_takeovers,
)
from .parts import Parts

MAX_WATCH_SECONDS = 5.0
_Purpose = Literal["watch", "drive", "manage"]

# The broker's own words for these quote the address, which a person has typed.
_OFF_LIMITS = "That address is off limits. Give an http:// or https:// one, with no password, that the settings allow."
_NOT_OPENED = "That address could not be opened. Check it, and try again."


class Browser:
    """All of it needs `content`, and reaches only the browsers on this machine.

    To take control and to act needs `control`, or `approve` while an agent asks for a takeover. To record or close
    needs `control`. What a person types is passed on, and is neither kept nor quoted.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access
        self._viewer = Viewer(parts.folders)
        # The owner may act under the name of a principal.
        self._person = parts.caller.principal + " (owner)" * parts.access.is_owner

    def all(self) -> list[BrowserView]:
        """The open ones, the most recently used first."""
        self._access.require_first(self._journal, "content")
        found = []
        # Each is asked for again, since one may be of a pruned conversation whose id is now another's.
        for conversation_id in {each.conversation_id for each in self._viewer.states()}:
            with contextlib.suppress(NotFound):
                found.append(self.get(conversation_id))
        return sorted((each for each in found if each.state == "open"), key=lambda each: -(each.used_at or 0))

    def get(self, conversation_id: str) -> BrowserView:
        with self._reaching(conversation_id, "watch") as conversation:
            return self._view(conversation, self._viewer.state(conversation))

    def watch(self, conversation_id: str, *, after: int = 0, timeout: float = 1.0) -> Glimpse:
        """Waits for at most `timeout` seconds for a picture whose number is above `after`."""
        with self._reaching(conversation_id, "watch") as conversation:
            if not (0 <= timeout <= MAX_WATCH_SECONDS and 0 <= after < 2**63):
                raise UsageError(f"Wait 0 to {MAX_WATCH_SECONDS:g} seconds, after 0 or the number of a picture.")
            picture = None
            with contextlib.suppress(NoBrowser, BrowserLost):
                picture = self._viewer.picture(conversation, after, timeout)
            return Glimpse(self._view(conversation, self._viewer.state(conversation)), picture)

    def take_control(self, conversation_id: str, *, force: bool = False) -> BrowserView:
        """Agents' writes are refused from now on. Only `force` takes it from another person."""
        with self._reaching(conversation_id, "drive") as conversation:
            before = (earlier := self._viewer.state(conversation)) and earlier.control
            state = self._viewer.take_control(conversation, self._person, force=force)
            if state.control != before:
                with _or_else(lambda: self._viewer.hand_back(conversation, self._person)):
                    self._record("browser_taken_over", conversation, taken_from=before.person if before else None)
            return self._view(conversation, state)

    def hand_back(self, conversation_id: str) -> HandedBack:
        """Also answers the requests for a takeover, if the caller may. While nobody has control it does nothing."""
        with self._reaching(conversation_id, "watch") as conversation:
            before = (earlier := self._viewer.state(conversation)) and earlier.control
            # Read first: a request that an agent makes after the hand-back has not been seen to.
            waits = self._journal.read(lambda reader: self._settleable(reader, conversation))
            state, answered = self._viewer.hand_back(conversation, self._person), list[str]()
            if before and before.person == self._person:
                self._record("browser_handed_back", conversation)
                for wait_id in waits:
                    with contextlib.suppress(CommandRejected):  # It was settled meanwhile, or a rule bars this caller.
                        self._parts.command("answer", wait_id, {"value": None})
                        answered.append(wait_id)
            return HandedBack(self._view(conversation, state), answered)

    def send(self, conversation_id: str, events: Sequence[Input]) -> None:
        """Gives `Mouse`, `Wheel`, `Key` and `Text` events to the tab in the picture, in order, until a dialog opens."""
        with self._reaching(conversation_id, "drive") as conversation:
            self._viewer.send(conversation, self._person, events)

    def go_to(self, conversation_id: str, url: str) -> BrowserView:
        """The same origins are off limits as for agents."""
        with self._reaching(conversation_id, "drive") as conversation:
            try:
                return self._view(conversation, self._viewer.go_to(conversation, self._person, url))
            except BrowserRefused as error:
                words = {OffLimits: _OFF_LIMITS, BrowserRefused: _NOT_OPENED}.get(type(error), str(error))
                raise CommandRejected(error.code, words) from None

    def choose_tab(self, conversation_id: str, tab: str) -> BrowserView:
        """For the picture and for input. An agent stays in its own."""
        with self._reaching(conversation_id, "drive") as conversation:
            return self._view(conversation, self._viewer.choose_tab(conversation, self._person, tab))

    def answer_dialog(self, conversation_id: str, accept: bool, text: str = "") -> BrowserView:
        with self._reaching(conversation_id, "drive") as conversation:
            return self._view(conversation, self._viewer.answer_dialog(conversation, self._person, accept, text))

    def close(self, conversation_id: str) -> bool:
        """Drops its tabs and cookies, whoever has control, and says whether it was open."""
        with self._reaching(conversation_id, "manage") as conversation:
            if was_open := self._viewer.close(conversation):
                self._record("browser_closed", conversation)
            elif self._view(conversation, None).state == "elsewhere":
                raise NoBrowser
            return was_open

    def start_recording(self, conversation_id: str) -> Recording:
        """If one is running, that is returned."""
        with self._reaching(conversation_id, "manage") as conversation:
            before = (state := self._viewer.state(conversation)) and state.recording
            recording = self._viewer.start_recording(conversation, self._person)
            if not before or before.id != recording.id:
                with _or_else(lambda: self._viewer.stop_recording(conversation)):
                    self._record("browser_recording_started", conversation, recording=recording.id)
            return recording

    def stop_recording(self, conversation_id: str) -> Recording:
        with self._reaching(conversation_id, "manage") as conversation:
            recording = self._viewer.stop_recording(conversation)
            self._record("browser_recording_stopped", conversation, recording=recording.id)
            return recording

    def recordings(self, conversation_id: str) -> list[Recording]:
        """The oldest first, also once the browser is closed."""
        with self._reaching(conversation_id, "watch") as conversation:
            return self._viewer.recordings(conversation)

    def open_recording(self, conversation_id: str, recording_id: str) -> BinaryIO:
        """A ZIP file of pictures, and a log."""
        with self._reaching(conversation_id, "watch") as conversation:
            self._journal.read(lambda reader: refuse_if_erased(reader, conversation.id))
            return self._viewer.recording_file(conversation, recording_id).open("rb")

    def save_recording(self, conversation_id: str, recording_id: str, path: str | os.PathLike[str]) -> Path:
        with self.open_recording(conversation_id, recording_id) as source, new_file(path) as file:
            shutil.copyfileobj(source, file)
        return Path(path).expanduser().absolute()

    @contextlib.contextmanager
    def _reaching(self, conversation_id: str, purpose: _Purpose) -> Iterator[Conversation]:
        """Checks the caller, and turns the broker's refusals into errors that cross HTTP as they are."""
        conversation = self._journal.read(lambda reader: self._authorized(reader, conversation_id, purpose))
        try:
            yield conversation
        except NoBrowser:
            if (view := self._view(conversation, None)).state == "elsewhere":
                where = f"The conversation's browser is not on this machine. It was last used on {view.host}."
                raise CommandRejected("other_machine", f"{where} Ask a server there.") from None
            raise CommandRejected(NoBrowser.code, "The conversation has no browser open. An agent opens one.") from None
        except BrowserRefused as error:
            raise CommandRejected(error.code, str(error)) from None
        except BrowserLost as error:
            raise Unconfirmed(f"{error} Look at the browser before you try again.") from None

    def _authorized(self, reader: Reader, conversation_id: str, purpose: _Purpose) -> Conversation:
        access = self._access
        access.require(reader, "content")
        if purpose == "manage" or (purpose == "drive" and not access.may(reader, "approve")):
            access.require(reader, "control")
        check_exists(reader, access, conversation_id := access.whole_id(conversation_id))
        conversation = reader.get(Conversation, conversation_id)
        if purpose == "drive" and not self._may_drive(reader, conversation):
            raise access.lacking("control")
        return conversation

    def _may_drive(self, reader: Reader, conversation: Conversation) -> bool:
        return self._access.may(reader, "control") or bool(self._settleable(reader, conversation))

    def _settleable(self, reader: Reader, conversation: Conversation) -> list[str]:
        return open_takeovers(reader, conversation.id) if self._access.may_settle(reader, "takeover") else []

    def _view(self, conversation: Conversation, state: BrowserState | None) -> BrowserView:
        def read(reader: Reader) -> BrowserView:
            self._authorized(reader, conversation.id, "watch")  # Access may have ended while the broker was asked.
            if state is None:
                return absent_browser(reader, conversation.id)
            control, dialog = state.control, state.dialog
            mine = control is not None and control.person == self._person
            actions: list[BrowserAction] = ["hand_back"] if mine else []
            if self._may_drive(reader, conversation):
                actions.append("input" if mine else "take_control")
            if self._access.may(reader, "control"):
                actions += ["stop_recording" if state.recording else "start_recording", "close"]
            return BrowserView(
                conversation.id,
                "open",
                HOST,
                open_takeovers(reader, conversation.id),
                actions,
                state.tabs,
                BrowserControl(control.person, control.since, mine) if control else None,
                BrowserDialog(dialog.kind, dialog.message) if dialog else None,
                state.recording,
                state.used_at,
                state.width,
                state.height,
            )

        return self._journal.read(read)

    def _record(self, type: str, conversation: Conversation, **facts: log.Fact) -> None:
        caller = log.within(conversation.tenant, self._parts.caller)
        self._journal.write(
            lambda tx: log.record(tx, caller, type, conversation.id, **facts), caller.source, flush=True
        )


@contextlib.contextmanager
def _or_else(undo: Callable[[], object]) -> Iterator[None]:
    """Nobody keeps control, and nothing is recorded, without an entry in the log."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(BrowserRefused, BrowserLost, NoBrowser):
            undo()
        raise


@contextlib.contextmanager
def new_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A private file that overwrites none, and is removed unless the block ends well."""
    target = Path(path).expanduser()
    try:
        target.touch(0o600, exist_ok=False)
        try:
            with target.open("wb") as file:
                yield file
        except BaseException:
            target.unlink()
            raise
    except OSError as error:
        raise UsageError(f"{target} cannot be written: {error.strerror}. Name a new file.") from None
