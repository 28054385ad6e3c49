"""Copies of the files to upload. A page reads a file only when it sends it, and by then the original may be a link."""

import contextlib
import io
import secrets
from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

from ...broker.errors import BrowserLimit, BrowserRefused
from ...core.attachments import StoredFile
from ...core.errors import NotPerformed
from ...core.text import visible
from ...machine.folders import private_folder, remove_tree
from .visits import Visit

_MAX_FILES = 20
_CHUNK = 1 << 20


@contextlib.contextmanager
def staged(visit: Visit, paths: list[str], attachments: list[str]) -> Iterator[list[str]]:
    """They last as long as the conversation's browser, unless the block is refused."""
    if not 0 < len(paths) + len(attachments) <= _MAX_FILES:
        raise BrowserRefused(f"Give 1 to {_MAX_FILES} files: paths in the workspace, or attachments.")
    own = visit.link.place.uploads / visit.folder.name
    batch, copies = own / secrets.token_hex(8), list[str]()
    try:
        try:
            for name, source in _sources(visit, paths, attachments):
                copy = private_folder(batch / str(len(copies))) / name
                with source, copy.open("wb") as target:
                    _copy(source, target, name, visit.settings.browser_max_download_bytes)
                copies.append(str(copy.relative_to(own)))
        except OSError as error:
            raise BrowserRefused(f"The files cannot be made ready: {error.strerror}. Nothing was uploaded.") from None
        yield copies
    except NotPerformed:
        remove_tree(batch)
        raise


def _sources(visit: Visit, paths: list[str], attachments: list[str]) -> Iterator[tuple[str, BinaryIO]]:
    for path in paths:
        yield visit.workspace.locate(path).name, visit.workspace.open(path)
    for wanted in attachments:
        file = _attachment(visit, wanted)
        yield PurePath(file.name).name.lstrip(".") or "attachment", io.BytesIO(file.body)


def _attachment(visit: Visit, wanted: str) -> StoredFile:
    asked = {"conversation": visit.execution.conversation_id, "wanted": visible(wanted)}
    found = visit.attempt.read(lambda reader: reader.all(StoredFile, "attachments_by_id_or_name", **asked))
    if len(found) != 1:
        problem = "several attachments of that name. Give the id of one" if found else "no such attachment"
        raise BrowserRefused(f"{wanted[:80]!r} was not uploaded: the conversation has {problem}.")
    return found[0]


def _copy(source: BinaryIO, target: BinaryIO, name: str, limit: int) -> None:
    while chunk := source.read(_CHUNK):
        target.write(chunk)
        if target.tell() > limit:
            raise BrowserLimit(f"{name!r} is larger than {limit:,} bytes. Raise browser_max_download_bytes to send it.")
