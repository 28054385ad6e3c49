"""Recordings on disk: a folder while one runs, and then one ZIP file."""

import contextlib
import re
import shutil
import sys
import zipfile
from pathlib import Path

import msgspec

from ..core.errors import NotFound
from .messages import Recording

if sys.platform != "win32":
    import fcntl

FOLDER = "recordings"
ABOUT, LOG = "recording.json", "log.jsonl"


def pack(folder: Path, about: Recording) -> Recording:
    draft, packed = folder / "packing", folder.with_suffix(".zip")
    frames = sorted(folder.glob("*.jpg"))
    about = msgspec.structs.replace(about, frames=len(frames))
    draft.touch(0o600)
    with zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(ABOUT, msgspec.json.encode(about))
        archive.write(folder / LOG, LOG, zipfile.ZIP_DEFLATED)
        for frame in frames:
            archive.write(frame, f"frames/{frame.name}")
    draft.replace(packed)
    shutil.rmtree(folder)
    return _about(packed)


def listed(conversation_folder: Path) -> list[Recording]:
    """The oldest first. One whose broker was killed is packed now."""
    found = {}
    for folder in [each.parent for each in (conversation_folder / FOLDER).glob(f"*/{ABOUT}")]:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError), (folder / LOG).open("rb") as log:
            about = msgspec.json.decode((folder / ABOUT).read_bytes(), type=Recording)
            try:
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                found[about.id] = about
            else:
                ended_at = (folder / LOG).stat().st_mtime
                pack(folder, msgspec.structs.replace(about, ended_at=ended_at, ended_because="interrupted"))
    found |= {each.stem: _about(each) for each in (conversation_folder / FOLDER).glob("*.zip")}
    return sorted(found.values(), key=lambda each: each.started_at)


def file_of(conversation_folder: Path, recording_id: str) -> Path:
    path = conversation_folder / FOLDER / f"{recording_id}.zip"
    if not (re.fullmatch(r"[0-9a-f]{16}", recording_id) and path.is_file()):
        raise NotFound("The conversation has no finished recording with that id. Stop it first, or list the others.")
    return path


def _about(packed: Path) -> Recording:
    with zipfile.ZipFile(packed) as archive:
        about = msgspec.json.decode(archive.read(ABOUT), type=Recording)
    return msgspec.structs.replace(about, size_bytes=packed.stat().st_size)
