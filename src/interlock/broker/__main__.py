"""`python -m interlock.broker SHARED_FOLDER` leaves a broker behind, and exits once that can be connected to."""

import asyncio
import contextlib
import fcntl
import gc
import logging
import os
import secrets
import shutil
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ..core.failures import for_log
from .browser import Browser
from .place import Card, Place, open_private, short_folder
from .server import Server

_PREDECESSOR_SECONDS = 20


def main(shared: Path) -> None:
    place = Place.under(shared)
    lock = _take_lock(place)
    _clear_away(place)
    listener = socket.socket(socket.AF_UNIX)
    with place.socket_address() as address:
        listener.bind(address)
    place.socket.chmod(0o600)
    ready, tell_ready = os.pipe()
    if os.fork():  # The caller reaps this process. The broker is nobody's child.
        os.close(tell_ready)
        os._exit(0 if os.read(ready, 1) else 1)

    def has_its_place() -> bool:
        with contextlib.suppress(OSError):
            return os.path.samestat(os.fstat(lock), place.running.stat()) and place.socket.exists()
        return False

    gc.freeze()
    gc.set_threshold(200_000)  # A large page is that many lists, none of them garbage while it is read.
    with short_folder() as scratch:
        card = Card(os.getpid(), secrets.token_urlsafe(32), scratch)
        with os.fdopen(open_private(place.card, os.O_TRUNC), "wb") as file:
            file.write(msgspec.json.encode(card))
        listener.listen(1024)
        os.write(tell_ready, b"\0")
        try:
            asyncio.run(_serve(Browser(shared, place, Path(scratch)), card, listener, has_its_place))
        finally:
            if has_its_place():
                _clear_away(place)


async def _serve(browser: Browser, card: Card, listener: socket.socket, has_its_place: Callable[[], bool]) -> None:
    def log_without_values(_: object, context: dict[str, Any]) -> None:
        if error := context.get("exception"):
            logging.getLogger("interlock").error("%s", for_log(error))

    asyncio.get_running_loop().set_exception_handler(log_without_values)
    await Server(browser, card.token).run(listener, has_its_place)


def _take_lock(place: Place) -> int:
    """It is held for life. Whoever has it now takes no calls, or this one would not have been started."""
    lock, deadline = open_private(place.running), time.monotonic() + _PREDECESSOR_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.02)
    sys.exit(f"Another broker holds {place.running} and takes no calls. End the process that {place.card} names")


def _clear_away(place: Place) -> None:
    """Also what a broker that was killed has left."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        scratch = Path(msgspec.json.decode(place.card.read_bytes(), type=Card).scratch)
        if scratch.name.startswith("interlock-"):
            shutil.rmtree(scratch, ignore_errors=True)
    shutil.rmtree(place.uploads, ignore_errors=True)
    place.socket.unlink(missing_ok=True)
    place.card.unlink(missing_ok=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    main(Path(sys.argv[1]))
