"""Creating, recognizing and migrating the schema. Several workers may do so at once."""

import logging
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from ...core.errors import StoreError
from ...settings import Settings
from .. import keys, statements
from .server import Server

_log = logging.getLogger("interlock")
_OLDEST_SERVER = 14


def prepare(connection: "psycopg.Connection[Any]", server: Server, key_path: Path) -> bytes:
    """Brings the store up to date and returns its key. A schema that is not ours is left untouched."""
    _check_server(connection, server)
    migrations = statements.migrations(Path(__file__).parent)
    if statements.after_version(migrations, version_of(connection, server), server.shown):
        # Taken before the transaction, which then sees the tables of whoever was faster. Closing releases it.
        connection.execute("select pg_advisory_lock(hashtextextended(%s, 0))", (server.schema,))
        with connection.transaction():
            migrate(connection, server, key_path)
        connection.execute("select pg_advisory_unlock_all()")
    return keys.read_key(key_path, _one(connection, statements.named("store_key_check")))


def _check_server(connection: "psycopg.Connection[Any]", server: Server) -> None:
    if connection.info.server_version < _OLDEST_SERVER * 10_000:
        raise StoreError(f"{server.shown} is too old. Interlock needs PostgreSQL {_OLDEST_SERVER} or later.")
    if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
        raise StoreError(f"{server.shown} cannot hold all text. Use a database with the encoding UTF8.")
    if _one(connection, "show transaction_read_only") == "on":
        raise StoreError(f"{server.shown} is read-only, or is a standby. Name the primary server.")
    if _one(connection, "show fsync") == "off":
        _log.warning("%s runs with fsync off. After a power cut there, a write may be repeated.", server.shown)


def switched_off(settings: Settings) -> list[str]:
    """The server's settings that a commit needs to outlast a power cut, and that are off."""
    with Server(settings).connect() as connection:
        return [name for name in ("fsync", "full_page_writes") if _one(connection, f"show {name}") == "off"]


def version_of(connection: "psycopg.Connection[Any]", server: Server) -> int:
    columns = connection.execute(
        "select relname, attname from pg_class join pg_attribute on attrelid = pg_class.oid "
        "where relnamespace = to_regnamespace(quote_ident(%s)) and relkind = 'r' and attnum > 0",
        (server.schema,),
    ).fetchall()
    if columns and ("store", "key_check") not in columns:
        raise StoreError(
            f"The schema {server.schema} of {server.shown} holds tables of another program. It was not changed. "
            "Name another with the db_schema setting."
        )
    return int(_one(connection, _in_schema("select version from {}.store", server))) if columns else 0


def migrate(connection: "psycopg.Connection[Any]", server: Server, key_path: Path) -> None:
    migrations = statements.migrations(Path(__file__).parent)
    connection.execute("set local synchronous_commit = on")
    version = version_of(connection, server)
    if not _one(connection, "select to_regnamespace(quote_ident(%s))", server.schema):
        connection.execute(_in_schema("create schema {}", server))
    elif not _one(connection, "select has_schema_privilege(%s, 'usage')", server.schema):
        raise psycopg.errors.InsufficientPrivilege(f"permission denied for schema {server.schema}")
    for migration in statements.after_version(migrations, version, server.shown):
        connection.execute(migration.read_bytes())
    if version == 0:
        connection.execute("insert into store values (1, %s, 0)", (keys.create_key(key_path),))
    connection.execute("update store set version = %s", (len(migrations),))


def _in_schema(statement: Any, server: Server) -> sql.Composed:
    return sql.SQL(statement).format(sql.Identifier(server.schema))


def _one(connection: "psycopg.Connection[Any]", statement: Any, *parameters: Any) -> Any:
    return connection.execute(statement, parameters or None).fetchall()[0][0]
