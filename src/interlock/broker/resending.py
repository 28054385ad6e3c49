"""Keeps Chromium from sending a write again over TLS, as it would if a kept connection closed without an answer.

The proxy can neither read such a connection nor answer in it. But Chromium says which writes await their answer, and
it repeats nothing after a damaged record. So a connection that may carry one is ended with such a record.
"""

import asyncio
import contextlib
import re
import time
from dataclasses import dataclass, field

from ..core.origins import Origin

DAMAGED_RECORD = b"\x17\3\3\0\x20" + bytes(32)
_GOODBYE = re.compile(rb"(?s)(?:\x17\x03\x03\x00\x13.{19}|\x15\x03\x03\x00(?:\x12.{18}|\x1a.{26}))\Z")
"""The last record of an orderly close: in TLS 1.3, and in 1.2 with ChaCha20 or AES-GCM."""
_LONGEST_GOODBYE = 31
_LEAVES_WITHIN_SECONDS = 10
"""Chromium never says that a write was called off, so one must not put later connections under suspicion for ever."""
_HEARD_WITHIN_SECONDS = 1.0
_MAX_WRITES = 256


@dataclass
class _Write:
    origin: Origin
    began: float = field(default_factory=time.monotonic)
    carriers: set[object] = field(default_factory=set)
    """The connections on which it may have left."""
    over: asyncio.Event = field(default_factory=asyncio.Event)
    cut_off: bool = False


class OpenWrites:
    def __init__(self) -> None:
        self._writes: dict[str, _Write] = {}

    def begin(self, request_id: str, origin: Origin) -> None:
        if len(self._writes) >= _MAX_WRITES:
            del self._writes[next(iter(self._writes))]
        self._writes[request_id] = _Write(origin)

    def end(self, request_id: str) -> bool:
        """Whether a connection that may have carried it was cut off."""
        if write := self._writes.pop(request_id, None):
            write.over.set()
        return bool(write and write.cut_off)

    def sent_on(self, connection: object, origin: Origin) -> None:
        for write in self._writes.values():
            if write.origin == origin and time.monotonic() - write.began < _LEAVES_WITHIN_SECONDS:
                write.carriers.add(connection)

    def goodbye_in(self, connection: object, chunk: bytes) -> bytes:
        """The end of the chunk that has to be held back, since Chromium would take it for the close."""
        found = self._carried_by(connection) and _GOODBYE.search(chunk[-_LONGEST_GOODBYE:])
        return found[0] if found else b""

    async def cuts_off(self, connection: object) -> bool:
        """For a connection that the site has closed. An answer just before that takes a moment to be heard of."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_HEARD_WITHIN_SECONDS):
                for write in self._carried_by(connection):
                    await write.over.wait()
        for write in (unanswered := self._carried_by(connection)):
            write.cut_off = True
        return bool(unanswered)

    def _carried_by(self, connection: object) -> list[_Write]:
        return [each for each in self._writes.values() if connection in each.carriers]
