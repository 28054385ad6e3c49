"""References to elements. Each belongs to one snapshot, because Chromium reuses the numbers of nodes."""

import itertools
import secrets
import string
from dataclasses import dataclass

from .documents import Document
from .errors import StaleReference
from .tabs import Tab

_DIGITS = string.digits + string.ascii_lowercase
_snapshots = itertools.count(secrets.randbelow(len(_DIGITS) ** 5))
"""From anywhere, so that a recorded reference means nothing to a later broker."""


@dataclass(frozen=True)
class Target:
    document: Document
    node: int
    role: str
    shown_as: str
    """Its role and name, fit for a result."""

    @property
    def id(self) -> int:
        return self.document.ids[self.node]


class References:
    def __init__(self, top: Document) -> None:
        number = next(_snapshots)
        self._tag = "".join(_DIGITS[number // len(_DIGITS) ** place % len(_DIGITS)] for place in range(5))
        self.top = top
        self.targets: dict[str, Target] = {}

    @property
    def next(self) -> str:
        return f"{self._tag}-{len(self.targets) + 1}"


def check_has_looked(tab: Tab) -> None:
    if tab.must_look:
        raise stale(f"Since the last snapshot, {tab.must_look}.")


def target_of(tab: Tab, ref: str) -> Target:
    check_has_looked(tab)
    if not tab.references or not (target := tab.references.targets.get(ref.strip(" []"))):
        raise stale(f"The reference {ref[:40]!r} is not from the latest snapshot of this execution's current tab.")
    if not (tab.references.top.is_current and target.document.is_current):
        raise stale(f"The reference {ref[:40]!r} is from before the page navigated.")
    return target


def stale(reason: str) -> StaleReference:
    return StaleReference(f"{reason} Nothing was done. Take a new snapshot with browser_snapshot.")
