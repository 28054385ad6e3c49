"""What every command shares: its options, its store or its server, and its two streams."""

import contextlib
import enum
import functools
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import msgspec
from rich.text import Text

from ..core.errors import InterlockError, NotFound, SettingsError, UsageError
from ..runtime import Handle, Runtime
from ..settings import load_settings, server_address, without_password
from .advice import Advice
from .screen import Screen, text

if TYPE_CHECKING:
    from ..client import Client, RemoteHandle

T = TypeVar("T")

Backend: TypeAlias = "Runtime | Client"
AnyHandle: TypeAlias = "Handle[Any] | RemoteHandle[Any]"


class Exit(enum.IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NEEDS_PERSON = 3
    OUT_OF_TOUCH = 4
    """Something was sent to a server, or may have been, and what came of it is not known here."""


class Invocation:
    def __init__(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        self.out, self.err = Screen(stderr=False), Screen(stderr=True)
        # A variable may have been set for this one command. But one with a password is never printed.
        variable = os.environ.get("INTERLOCK_DB", "")
        self.advice = Advice(variable if variable and without_password(variable) == variable else None)
        self.reports_outcome = False
        """Exit code 1 says that an execution failed, so a refusal counts as bad usage."""
        self.emitted = False
        self.named_db: str | None = None
        self.named_server: str | None = None
        self.server: str | None = None
        """The server that it works against, in place of a store."""
        self.saved: str | None = None
        """What the server has saved, for an error that comes after that to mention."""
        self._json_descriptor: int | None = None
        self._warned = False

    def configure(self, as_json: bool, db: str | None = None, server: str | None = None) -> None:
        if server is not None:
            self.named_server = server
        if db is not None:
            self.named_db, self.advice.db = db, without_password(db)
        if as_json and not self.json:
            # Whatever the application or its subprocesses print must not land in the JSON.
            self._json_descriptor = os.dup(1)
            os.dup2(2, 1)

    def restore_streams(self) -> None:
        """For a program that takes this one's place."""
        sys.stdout.flush()
        if self._json_descriptor is not None and not self.emitted:
            os.dup2(self._json_descriptor, 1)

    def choose_backend(self, *, by_setting: bool) -> None:
        """An option wins over a setting, and of the settings `server` wins over `db`."""
        if self.named_server is not None and self.named_db is not None:
            raise UsageError("Give --server or --db, not both. A server has its own store.")
        if self.named_server is not None:
            self.server = server_address(self.named_server, "--server")
        elif self.named_db is None and by_setting:
            self.server = load_settings().server
        self.advice.server = self.server

    @property
    def json(self) -> bool:
        return self._json_descriptor is not None

    @property
    def interactive(self) -> bool:
        return not self.json and os.name == "posix" and os.isatty(0) and os.isatty(2)

    @property
    def has_one_screen(self) -> bool:
        """Whether whoever reads stdout has seen stderr too, as at a terminal or with `2>&1`."""
        with contextlib.suppress(OSError):  # One of them is closed.
            return (os.isatty(1) and os.isatty(2)) or os.path.sameopenfile(1, 2)
        return False

    def emit(self, value: Any) -> None:
        assert self._json_descriptor is not None
        self.emitted = True
        with open(self._json_descriptor, "w", closefd=False) as stdout:
            print(json.dumps(msgspec.to_builtins(value)), file=stdout)

    def report(self, value: Any, lines: Callable[[], Iterable[Text]]) -> None:
        """The command's one output, for a program or for a person."""
        if self.json:
            self.emit(value)
        else:
            self.out.lines(lines())

    def explained(self, error: InterlockError) -> str:
        return self.advice.within(f"{self.saved} What came after that failed:\n{error}" if self.saved else str(error))

    @property
    def db(self) -> str:
        return without_password(load_settings(db=self.named_db).db)

    @property
    def has_store(self) -> bool:
        if self.server:
            return True
        try:
            return "://" in self.db or bool(Path(self.db).expanduser().stat())
        except OSError as error:
            return not isinstance(error, FileNotFoundError)  # Opening it explains any other fault.
        except (ValueError, RuntimeError) as error:
            raise SettingsError(
                f"This system cannot name the store {self.db}: {error}. Rename it, or use a UTF-8 locale."
            ) from None

    @contextlib.contextmanager
    def runtime(self, *, create: bool = False) -> Iterator[Backend]:
        with contextlib.nullcontext(self.client) if self.server else self.local_runtime(create=create) as runtime:
            yield runtime

    def listed(self, read: Callable[[Backend], Iterable[T]]) -> list[T]:
        """Empty where there is no store yet."""
        if not self.has_store:
            return []
        with self.runtime() as runtime:
            return list(read(runtime))

    @functools.cached_property
    def client(self) -> "Client":
        from ..client import Client, PlainHttpWarning

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", PlainHttpWarning)
            client = Client(self.server)
        self.err.lines(text((str(each.message), "yellow")) for each in caught)
        client.connection.keep_trying = self._mention_retry
        return client

    def _mention_retry(self, error: InterlockError) -> bool:
        if not self._warned and error.code != "too_many_requests":
            self._warned = True
            self.err.line((f"There is no answer from {self.server}. Trying again.", "yellow"))
        return True

    @contextlib.contextmanager
    def local_runtime(self, *, create: bool = False) -> Iterator[Runtime]:
        assert self.server is None
        if not self.has_store and not create:
            raise NotFound(self.no_store)
        with Runtime(self.named_db, worker=False, source="cli") as runtime:
            if runtime.settings.token and runtime._parts.access.is_owner and not self._warned:
                self._warned = True
                self.err.line(("INTERLOCK_TOKEN is no principal's token, so this acts as the store's owner.", "yellow"))
            yield runtime

    @property
    def no_store(self) -> str:
        return f"There is no store at {self.db}. Go to the folder where the work was started, or name it with --db."
