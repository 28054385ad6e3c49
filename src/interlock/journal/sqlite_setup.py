"""Creating, recognizing and migrating a SQLite store, and its key."""

import hmac
import os
import secrets
import tempfile
from pathlib import Path

import apsw

from ..core.errors import StoreError
from . import statements

APPLICATION_ID = 0x494C4F43  # "ILOC"


def create_file(path: Path) -> None:
    """SQLite gives the log the database's permissions, so this makes all of the store private."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of a file drops the process's locks on it, so no existing file is opened.
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent) as empty:
            _publish(Path(empty.name), path)


def prepare(connection: apsw.Connection, path: Path) -> bytes:
    """Brings the store up to date and returns its key. A database that is not ours is left untouched."""
    if connection.readonly("main"):
        raise apsw.ReadOnlyError("attempt to write a readonly database")
    migrations = statements.migrations()
    with connection:
        version = _version(connection, path, len(migrations))
    connection.execute("pragma journal_mode = wal").fetchall()
    if version < len(migrations):
        connection.execute("pragma synchronous = full; begin immediate")
        version = _version(connection, path, len(migrations))  # Another process may have been faster.
        for migration in migrations[version:]:
            connection.execute(migration.read_text(encoding="utf-8"))
        if version == 0:
            connection.execute("insert into store values (1, ?)", (_check(_create_key(path)),))
        connection.execute(f"pragma application_id = {APPLICATION_ID}")
        connection.execute(f"pragma user_version = {len(migrations)}; commit")
    return _read_key(path, connection.execute(statements.named("store_key_check")).get)


def _version(connection: apsw.Connection, path: Path, newest: int) -> int:
    application_id = connection.execute("pragma application_id").get
    version: int = connection.execute("pragma user_version").get
    blank = not (application_id or version or connection.execute("select count(*) from sqlite_schema").get)
    if application_id != APPLICATION_ID and not blank:
        raise StoreError(
            f"{path} is a database of another program, not an Interlock store. It was not changed. "
            "Name another file with --db or INTERLOCK_DB."
        )
    if version > newest:
        raise StoreError(
            f"{path} was written by a newer version of Interlock (format {version}; this one reads up to "
            f"{newest}). It was not changed. Upgrade Interlock."
        )
    return version


def key_path(path: Path) -> Path:
    return path.with_name(path.name + ".key")


def _create_key(path: Path) -> bytes:
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_hex(32))
        draft.flush()
        os.fsync(draft.fileno())
        _publish(Path(draft.name), key_path(path))
    return key_path(path).read_bytes().strip()


def _publish(draft: Path, path: Path) -> None:
    """Gives a finished file its name, unless another process was first."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _read_key(path: Path, check: str) -> bytes:
    key = key_path(path).read_bytes().strip() if key_path(path).exists() else b""
    if _check(key) != check:
        raise StoreError(
            f"{key_path(path)} is missing or belongs to another store. Put back the key file that was "
            f"created with {path.name}; the two move together."
        )
    return key


def _check(key: bytes) -> str:
    return hmac.digest(key, b"key check", "sha256").hex()
