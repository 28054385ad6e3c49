"""What the browser tools return. `text` says it all, for a model. The other fields are for code."""

from dataclasses import dataclass

from ...broker.messages import Report


@dataclass(frozen=True)
class Page:
    """Where the current tab is after a call."""

    text: str
    url: str
    title: str


@dataclass(frozen=True)
class Element:
    ref: str
    role: str
    name: str


@dataclass(frozen=True)
class Snapshot(Page):
    elements: list[Element]
    """Those that can be acted on, in the order of the page."""
    next_start: int | None
    """The `start` of the next part, if some of the page was left out."""


@dataclass(frozen=True)
class Waited(Page):
    met: bool
    """False if the time ran out."""


@dataclass(frozen=True)
class Tab:
    id: str
    url: str
    title: str
    current: bool


@dataclass(frozen=True)
class Tabs:
    text: str
    tabs: list[Tab]


@dataclass(frozen=True)
class Download:
    name: str
    size_bytes: int
    complete: bool
    running: bool
    path: str | None
    """In the workspace, if it is complete."""


@dataclass(frozen=True)
class Downloads:
    text: str
    downloads: list[Download]


def page_of(report: Report) -> Page:
    return Page(report.text, report.url, report.title)
