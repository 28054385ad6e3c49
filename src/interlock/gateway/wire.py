"""What a connection and its transport know of each other.

The transports are not the SDK's, which read a reply of any size and do not tell whether a request left, nor on which
request's stream a question came.
"""

import json
import re
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Protocol

import msgspec

from .link import Json

INTERLOCK = {"name": "interlock", "version": version("interlock")}
MODERN = "2026-07-28"
HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
META = "io.modelcontextprotocol/"
_VERSION = rb'\s*"jsonrpc"\s*:\s*"2\.0"\s*'
_ID = rb'\s*"id"\s*:\s*(\d{1,18})\s*'
_OUTCOME = rb'\s*"(?:result|error)"'
_ID_FIRST = re.compile(rb"\{(?:%b,)?%b,(?:%b,)?%b" % (_VERSION, _ID, _VERSION, _OUTCOME))
_OUTCOME_FIRST = re.compile(rb"\{(?:%b,)?%b" % (_VERSION, _OUTCOME))
_ID_LAST = re.compile(rb",%b(?:,%b)?\}\s*\Z" % (_ID, _VERSION))
END_BYTES = 128


class Receiver(Protocol):
    def receive(self, data: bytes, request_id: int | None = None) -> bool:
        """`request_id` names the request on whose stream it came. False if it is no JSON-RPC."""

    def fail(self, request_id: int, error: Exception) -> None: ...

    def awaits(self, request_id: int) -> bool: ...

    def lose(self, why: str, kind: Callable[[str], Exception] = ...) -> None:
        """The connection is over. `why` continues a sentence that begins with the server's name."""


class Transport(Protocol):
    version: str | None
    tells_streams: bool
    """Whether it tells with which request a server's message belongs."""

    async def open(self) -> None: ...

    def send(self, message: Json, schema: Any = None) -> None:
        """Sends it once. Raises `Unreachable` if it knows at once that it cannot; later faults go to the receiver."""

    async def flush(self) -> None:
        """Waits until the notifications that were sent can no longer be overtaken, or a death is reported."""

    def withdraw(self, request_id: int) -> bool:
        """True if no byte of the request has left. Then none will."""

    def cancel(self, request_id: int) -> None: ...

    async def watch(self) -> None:
        """Opens the stream on which a server of the handshake era speaks of its own accord."""

    def remarks(self) -> str:
        """What else the server has said that may explain a fault, as sentences with a leading space."""

    async def close(self) -> None: ...

    def kill(self) -> None:
        """From any thread, and without a loop."""


def cancellation(request_id: int) -> Json:
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}


def too_large(limit: int) -> str:
    return f"sent a message of more than {limit:,} bytes. Ask it for less, or raise the route's max_reply_bytes."


def decode(data: bytes) -> Any:
    """None if it is not JSON. Half an emoji, a stray byte or a NaN in a reply is no reason to doubt a write."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        pass
    try:
        text = json.dumps(
            json.loads(data.decode("utf-8-sig", "replace"), parse_constant=lambda _: None), ensure_ascii=False
        )
        return msgspec.json.decode(re.sub("[\ud800-\udfff]", "\ufffd", text))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None


def replied_to(head: bytes, tail: bytes) -> int | None:
    """The request that a message answers, told by its two ends alone."""
    found = _ID_FIRST.match(head) or (_OUTCOME_FIRST.match(head) and _ID_LAST.search(tail[-END_BYTES:]))
    return int(found[1]) if found else None
