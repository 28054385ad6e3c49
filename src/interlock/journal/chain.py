"""Each execution's events form a chain, signed with a key that the database does not hold."""

import hashlib
from collections.abc import Iterable

import msgspec

from ..core.records import Event, Execution

ALLOWED_FIELDS = frozenset(
    {
        *("cause", "cause_id", "checkpoint", "generation", "host", "inspecting", "worker"),
        *("command", "kind", "mode", "principal", "rule", "verdict"),
        *("deadline", "dispatch", "due_at", "reason", "retry_at", "state", "status"),
        *("name", "origin", "parent", "previous", "program", "revision"),
        *("grant", "policy"),
        *("cost", "input_tokens", "model", "output_tokens", "provider", "requested"),
        *("exit_code", "network", "sandbox"),
        "error",
    }
)
"""All that an event may say. Anything that a user, a model or a tool wrote is content instead."""

_pack = msgspec.msgpack.Encoder().encode


class Signer:
    def __init__(self, key: bytes) -> None:
        key = hashlib.blake2b(key).digest()  # A key file may be of any length.
        self._links = hashlib.blake2b(key=key, digest_size=16, person=b"chain")
        self._digests = hashlib.blake2b(key=key, digest_size=16, person=b"digest")

    def link(self, previous: bytes, execution: Execution, fields: tuple[object, ...]) -> bytes:
        """Signs all of an event's fields, the run and tenant that it belongs to, and the link before it."""
        mac = self._links.copy()
        mac.update(_pack((previous, execution.run_id, execution.tenant, fields)))
        return mac.digest()

    def digest(self, *parts: str | bytes) -> str:
        """A digest of content that cannot be guessed from the database alone."""
        mac = self._digests.copy()
        mac.update(_pack(parts))
        return mac.hexdigest()

    def first_break(self, execution: Execution, events: Iterable[Event]) -> int | None:
        """The sequence number at which the chain fails, if it does."""
        previous, seq = b"", 0
        for seq, event in enumerate(events, 1):
            previous = self.link(previous, execution, msgspec.structs.astuple(event)[:-1])
            if event.seq != seq or event.mac != previous:
                return seq
        return None if (seq, previous) == (execution.head_seq, execution.head_mac) else seq + 1
