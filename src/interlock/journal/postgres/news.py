"""Hearing of other processes' commits."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

import psycopg
from psycopg import sql

from ...core.errors import StoreError
from .server import Server

_NET_SECONDS = 1.0
"""A notification is lost with a connection, so this often the store counts as changed anyway."""


class News:
    def __init__(self, server: Server) -> None:
        self.sender = os.urandom(8).hex()
        """The payload of this process's own notifications."""
        self._server = server
        self._heard = 0
        self._closed = threading.Event()

    def count(self) -> int:
        return self._heard + int(time.monotonic() / _NET_SECONDS)

    def listen(self, wake: Callable[[], None]) -> None:
        threading.Thread(target=self._keep_listening, args=(wake,), name="interlock-news", daemon=True).start()

    def _keep_listening(self, wake: Callable[[], None]) -> None:
        def hear() -> None:
            self._heard += 1
            wake()

        while not self._closed.is_set():
            with contextlib.suppress(psycopg.Error, StoreError), contextlib.closing(self._server.connect()) as line:
                line.execute(sql.SQL("listen {}").format(sql.Identifier(self._server.schema)))
                hear()  # For whatever was missed.
                while not self._closed.is_set():
                    for notice in line.notifies(timeout=_NET_SECONDS, stop_after=1):
                        if notice.payload != self.sender:
                            hear()
            self._closed.wait(_NET_SECONDS / 4)

    def close(self) -> None:
        self._closed.set()
