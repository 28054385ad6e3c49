"""What crosses the broker's socket: MessagePack, each message after its length."""

import struct
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

VERSION = 1
"""Raise it with any change here. `Request`, `Reply` and the operation `shut_down` must stay as they are."""
LENGTH = struct.Struct("!I")
MAX_REQUEST_BYTES = 8 * 1024 * 1024
WIDTH, HEIGHT = 1280, 800
"""Of every page, in CSS pixels, which are also those of its pictures."""


class Request(Struct):
    version: int
    token: str
    operation: str
    arguments: dict[str, Any]


class Reply(Struct):
    result: Any = None
    code: str | None = None
    message: str = ""


class Terms(Struct, frozen=True):
    """The settings of the worker that last bound an execution of a conversation."""

    executable: str
    allowed_origins: list[str]
    denied_origins: list[str]
    own_urls: list[str]
    timeout_seconds: float
    idle_seconds: float
    max_conversations: int
    max_tabs: int
    max_download_bytes: int
    max_recording_bytes: int


class Home(Struct, frozen=True):
    """A conversation, and where its files go."""

    key: str
    """The name of its folder, which differs when an id comes back after a prune."""
    conversation_id: str
    folder: str
    workspace: str


class Lease(Struct, frozen=True):
    execution_id: str
    generation: int
    worker_id: str
    seq: int
    """The execution's latest event. The broker was running before every later one."""


class Credential(Struct, frozen=True):
    """One attempt's right to the tabs of its execution."""

    conversation: str
    execution_id: str
    generation: int
    secret: str


class WriteId(Struct, frozen=True):
    effect_id: str
    dispatch: int
    planned_seq: int


# What an agent does.


class Open(Struct, tag=True):
    url: str
    new_tab: bool = False


class Back(Struct, tag=True):
    pass


class Look(Struct, tag=True):
    find: str | None = None
    start: int = 1


class Shoot(Struct, tag=True):
    pass


class Click(Struct, tag=True):
    ref: str
    double: bool = False


class Type(Struct, tag=True):
    ref: str
    text: str
    submit: bool = False
    secret: bool = False
    origins: list[str] = []
    """If any, the field's frame must be from one of these."""


class Select(Struct, tag=True):
    ref: str
    options: list[str]


class Press(Struct, tag=True):
    key: str
    ref: str | None = None


class Scroll(Struct, tag=True):
    direction: Literal["up", "down", "left", "right", "top", "bottom"] | None = None
    ref: str | None = None


class Await(Struct, tag=True):
    seconds: float
    text: str | None = None
    gone: bool = False


class Tabs(Struct, tag=True):
    switch_to: str | None = None
    close: str | None = None


class Answer(Struct, tag=True):
    accept: bool
    text: str = ""


class Upload(Struct, tag=True):
    ref: str
    staged: list[str]
    """Paths below the broker's folder for uploads."""


class Downloads(Struct, tag=True):
    seconds: float


Step = Open | Back | Look | Shoot | Click | Type | Select | Press | Scroll | Await | Tabs | Answer | Upload | Downloads


class ElementInfo(Struct, frozen=True):
    ref: str
    role: str
    name: str


class TabInfo(Struct, frozen=True):
    id: str
    url: str
    title: str
    execution_id: str
    current: bool
    """For an agent, the tab that it acts in. For a person, the one in the picture."""
    crashed: bool


class DownloadInfo(Struct, frozen=True):
    name: str
    size_bytes: int
    state: Literal["running", "complete", "incomplete"]
    path: str | None
    """In the workspace, once it is complete."""
    problem: str | None


class Report(Struct):
    text: str = ""
    url: str = ""
    title: str = ""
    elements: list[ElementInfo] = []
    next_start: int | None = None
    found: bool = False
    image: bytes = b""
    tabs: list[TabInfo] = []
    downloads: list[DownloadInfo] = []
    person_in_control: bool = False


class Recollection(Struct, frozen=True):
    """What a broker knows of one dispatch."""

    state: Literal["finished", "refused", "barred", "unknown"]
    report: Report | None = None


# What a person sees and does.

Modifier = Literal["Alt", "Control", "Meta", "Shift"]
Pixels = Annotated[float, Meta(ge=-100_000, le=100_000)]


class Mouse(Struct, frozen=True, tag="mouse"):
    """`click` is a `down` and an `up`. A `move` with a button is a drag."""

    action: Literal["move", "down", "up", "click"]
    x: Pixels
    y: Pixels
    button: Literal["left", "right"] | None = None
    clicks: Annotated[int, Meta(ge=1, le=3)] = 1
    modifiers: tuple[Modifier, ...] = ()


class Wheel(Struct, frozen=True, tag="wheel"):
    x: Pixels
    y: Pixels
    delta_x: Pixels = 0
    delta_y: Pixels = 0


class Key(Struct, frozen=True, tag="key"):
    """`key` is as in a DOM `KeyboardEvent`. Keys that a page cannot be given, such as `Dead`, are passed over."""

    key: str
    action: Literal["down", "up", "press"] = "press"
    modifiers: tuple[Modifier, ...] = ()

    def __repr__(self) -> str:
        return f"Key(..., {self.action!r})"


class Text(Struct, frozen=True, tag="text"):
    """Goes where the focus is, as pasted or composed text does."""

    text: str

    def __repr__(self) -> str:
        return "Text(...)"


Input = Mouse | Wheel | Key | Text


class Control(Struct, frozen=True):
    person: str
    since: float


class Dialog(Struct, frozen=True):
    tab: str
    kind: str
    """`alert`, `confirm`, `prompt` or `beforeunload`."""
    message: str


class Recording(Struct, frozen=True):
    id: str
    started_by: str
    started_at: float
    ended_at: float | None = None
    ended_because: Literal["stopped", "full", "closed", "interrupted"] | None = None
    frames: int = 0
    size_bytes: int = 0


class BrowserState(Struct, frozen=True):
    conversation_id: str
    tabs: list[TabInfo]
    control: Control | None
    """None while agents have it."""
    dialog: Dialog | None
    recording: Recording | None
    used_at: float
    width: int = WIDTH
    height: int = HEIGHT


class Picture(Struct, frozen=True):
    number: int
    tab: str
    jpeg: bytes
