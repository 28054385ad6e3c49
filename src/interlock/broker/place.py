"""The broker's files, which are how callers find it."""

import contextlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

_MAX_SOCKET_PATH = 100


class Card(Struct, frozen=True):
    """Made anew at each start, and readable by its owner alone."""

    pid: int
    token: str
    scratch: str
    """Chromium's profile and unfinished downloads. It is apart, so that the store's folder can be deleted."""


class Place:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.socket = folder / "socket"
        self.card = folder / "card.json"
        self.running = folder / "running.lock"
        self.starting = folder / "starting.lock"
        self.log = folder / "broker.log"
        self.uploads = folder / "uploads"

    @classmethod
    def under(cls, shared: Path) -> "Place":
        """Machines may share the folder. A Mac's name changes with its network, so it cannot tell them apart."""
        return cls(shared / "browser" / ((sys.platform == "linux" and platform.node()) or "local"))

    @contextlib.contextmanager
    def socket_address(self) -> Iterator[str]:
        """A path to bind or connect to in the block. The system takes only short ones."""
        if len(os.fsencode(self.socket)) <= _MAX_SOCKET_PATH:
            yield str(self.socket)
            return
        with short_folder() as near:
            Path(near, "to").symlink_to(self.folder)
            yield f"{near}/to/{self.socket.name}"


def short_folder() -> "tempfile.TemporaryDirectory[str]":
    """A private folder whose path leaves room for a socket's."""
    parent = tempfile.gettempdir()
    return tempfile.TemporaryDirectory(
        prefix="interlock-", dir=parent if len(parent) < 35 else "/tmp", ignore_cleanup_errors=True
    )


def open_private(path: Path, flags: int = 0) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)
