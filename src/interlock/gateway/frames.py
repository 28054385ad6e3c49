"""What a worker sends to a gateway process, and the lines of JSON in which that answers."""

from typing import Any

import msgspec
from msgspec import Struct

from ..core.errors import InterlockError
from ..core.text import storable
from .link import BadReply, Json, Lost, ProtocolError, Refused, Unreachable

MEDIA_TYPE = "application/jsonl"


class Asking(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    answers: Json = {}
    """What the worker may be asked in return."""


class ToolCall(Asking, frozen=True):
    tool: str
    arguments: Json
    pin: str
    meta: Json = {}


class OtherRequest(Asking, frozen=True):
    method: str
    params: Json = {}


class Beat(Struct, frozen=True, tag="beat"):
    """Tells a slow server from a gateway that has gone silent."""


class Notice(Struct, frozen=True, tag="notice"):
    method: str
    params: Json


class Question(Struct, frozen=True, tag="question"):
    id: int
    method: str
    params: Json


class Withdrawal(Struct, frozen=True, tag="withdrawal"):
    id: int
    why: str | None


class Result(Struct, frozen=True, tag="result"):
    value: Any


class Failure(Struct, frozen=True, tag="failure"):
    kind: str
    code: str
    message: str
    error: Json | None = None


class Answer(Struct, frozen=True, forbid_unknown_fields=True):
    id: int
    outcome: Result | Failure


Frame = Beat | Notice | Question | Withdrawal | Result | Failure
"""A stream ends with one of the last two."""

_decode = msgspec.json.Decoder(Frame).decode
_KINDS: dict[str, type[InterlockError]] = {
    "refused": Refused,
    "unreachable": Unreachable,
    "lost": Lost,
    "bad_reply": BadReply,
    "protocol_error": ProtocolError,
    "other": InterlockError,
}


def decode(line: bytes) -> Frame:
    try:
        frame: Frame = _decode(line)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Lost(f"The gateway was lost during the request: its reply is garbled ({type(error).__name__}).") from None
    return frame


def failure_of(error: InterlockError) -> Failure:
    kind = next(name for name, each in _KINDS.items() if isinstance(error, each))
    return Failure(kind, error.code, storable(str(error)), error.error if isinstance(error, ProtocolError) else None)


def error_of(failure: Failure) -> InterlockError:
    """A kind that is not known here proves nothing."""
    error = _KINDS.get(failure.kind, InterlockError)(failure.message)
    error.code = failure.code
    if isinstance(error, ProtocolError):
        error.error = failure.error or {}
    return error
