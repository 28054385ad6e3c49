"""A conversation's browser as people see it."""

from typing import Literal

from msgspec import Struct

from ..broker.messages import HEIGHT, WIDTH, Picture, Recording, TabInfo
from ..core.values import load
from ..engine.lifecycle import HOST
from ..journal.reader import Reader

BrowserAction = Literal["take_control", "input", "hand_back", "start_recording", "stop_recording", "close"]


class BrowserControl(Struct, frozen=True):
    person: str
    since: float
    mine: bool


class BrowserDialog(Struct, frozen=True):
    kind: str
    """`alert`, `confirm`, `prompt` or `beforeunload`."""
    message: str


class BrowserView(Struct, frozen=True):
    conversation_id: str
    state: Literal["open", "closed", "elsewhere"]
    """`elsewhere`: none is open on the machine that answers, and the conversation last used one on another."""
    host: str
    takeovers: list[str]
    """The open waits of `browser_takeover`."""
    actions: list[BrowserAction] = []
    """What the caller can do now."""
    tabs: list[TabInfo] = []
    control: BrowserControl | None = None
    """Null while agents have it."""
    dialog: BrowserDialog | None = None
    recording: Recording | None = None
    used_at: float | None = None
    width: int = WIDTH
    height: int = HEIGHT
    """Of its pictures, in the pixels that input is given in."""


class Glimpse(Struct, frozen=True):
    browser: BrowserView
    picture: Picture | None
    """Null if there is no newer one. Nothing in it is blacked out, so do not store it."""


class HandedBack(Struct, frozen=True):
    browser: BrowserView
    """Its `takeovers` are those that the caller may not settle."""
    answered: list[str]
    """The waits that this has answered."""


def open_takeovers(reader: Reader, conversation_id: str) -> list[str]:
    return [each for (each,) in reader.rows("open_browser_takeovers", conversation=conversation_id)]


def absent_browser(reader: Reader, conversation_id: str) -> BrowserView:
    host = HOST
    for execution_id, seq in reader.rows("latest_browser_call", conversation=conversation_id):
        if started := reader.value("attempt_started_before", execution=execution_id, seq=seq):
            host = load(started).get("host") or HOST
    state: Literal["closed", "elsewhere"] = "closed" if host == HOST else "elsewhere"
    return BrowserView(conversation_id, state, host, open_takeovers(reader, conversation_id))
