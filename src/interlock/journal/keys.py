"""The key that signs a store's events and digests. It lives in a file, outside the database."""

import hmac
import os
import secrets
import tempfile
from pathlib import Path

from ..core.errors import StoreError

_MIN_LENGTH = 32


def create_key(path: Path) -> str:
    """For a new store. A file that exists is kept. Returns what the store remembers of the key."""
    if not path.exists():
        create_private_file(path, secrets.token_hex(32))
    key = path.read_bytes().strip()
    if len(key) < _MIN_LENGTH:
        raise StoreError(f"{path} is too short for a key. Put {_MIN_LENGTH} or more random characters in it.")
    return _check(key)


def read_key(path: Path, check: str) -> bytes:
    key = path.read_bytes().strip() if path.exists() else b""
    if _check(key) != check:
        raise StoreError(
            f"{path} is missing or belongs to another store. Put back the key file that was created with this "
            "store, or name it with the key_file setting. Every machine that uses the store needs it."
        )
    return key


def _check(key: bytes) -> str:
    return hmac.digest(key, b"key check", "sha256").hex()


def create_private_file(path: Path, text: str = "") -> None:
    """The file appears whole and on disk, unless another process was first."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
