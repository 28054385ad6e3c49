"""Files that come with a message. Their bytes decide their type, whatever a name or a client says."""

import codecs
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from .errors import LimitExceeded, UsageError
from .records import Record
from .text import shorten, storable

MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf", "text/plain"]

MAX_FILES = 10
_MAX_NAME_LENGTH = 255
_STARTS: dict[MediaType, bytes] = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


class UnsupportedAttachment(UsageError):
    """A file is empty, or of a type that models are not given."""

    code = "unsupported_attachment"


@dataclass(frozen=True)
class File:
    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Attachment:
    """A message's reference to a file of its conversation."""

    id: str
    name: str
    media_type: MediaType
    size_bytes: int


class StoredFile(Record, frozen=True):
    """Content, unlike other records. A file that is sent again is not stored again."""

    table = "attachments"
    key = ("conversation_id", "id")

    conversation_id: str
    id: str
    name: str
    body: bytes


Attachable = File | str | os.PathLike[str]


def checked(given: Sequence[Attachable], max_bytes: int) -> dict[Attachment, bytes]:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise UsageError("attachments must be a list of paths or of File(name, data).")
    if len(given) > MAX_FILES:
        raise LimitExceeded(f"A message takes at most {MAX_FILES} attachments. Send the others with the next one.")
    found, room = {}, max_bytes
    for each in given:
        file = each if isinstance(each, File) else _read(each, room + 1)
        if not (isinstance(file.name, str) and 0 < len(file.name) <= _MAX_NAME_LENGTH and isinstance(file.data, bytes)):
            raise UsageError(f"An attachment needs a name of 1 to {_MAX_NAME_LENGTH} characters, and bytes as data.")
        if (room := room - len(file.data)) < 0:
            raise LimitExceeded(
                f"The attachments are larger than {max_bytes:,} bytes in all. Send less, or raise max_attachment_bytes."
            )
        found[described(storable(file.name).replace("\0", "\\x00"), file.data)] = file.data
    return found


def described(name: str, data: bytes) -> Attachment:
    digest = hashlib.sha256(b"%b\0%b" % (name.encode(), data)).hexdigest()[:32]
    return Attachment(digest, name, _media_type(name, data), len(data))


def _read(given: str | os.PathLike[str], at_most: int) -> File:
    try:
        with Path(given).open("rb") as file:
            return File(Path(given).name, file.read(at_most))
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(
            f"The attachment {shorten(repr(given), 120)} cannot be read: {getattr(error, 'strerror', error)}. Give "
            "a file's path, or File(name, data)."
        ) from None


def _media_type(name: str, data: bytes) -> MediaType:
    if found := next((kind for kind, start in _STARTS.items() if re.match(start, data)), None):
        return found
    try:
        if data and "\0" not in as_text(data):
            return "text/plain"
    except UnicodeError:
        pass
    raise UnsupportedAttachment(
        f"Nothing was sent: {shorten(name, 80)!r} is {'of another type' if data else 'empty'}. An attachment is a "
        "PNG, JPEG, GIF or WebP image, a PDF, or text in UTF-8."
    )


def as_text(data: bytes) -> str:
    return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
