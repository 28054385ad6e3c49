"""Runs contenders in environments, processes and stores of their own."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lineup import Contender

BENCH = Path(__file__).resolve().parent
SCRATCH = BENCH.parent / ".venv" / "bench"
sys.path.append(str(BENCH.parent / "tests"))

from support.postgres import Postgres  # noqa: E402
from support.waiting import until  # noqa: E402

PATIENCE_SECONDS = 900


class Failed(Exception):
    """A contender crashed, hung or gave a wrong result."""


def progress(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def python_of(environment: str | None) -> Path:
    """Installs the environment, unless it already has today's requirements."""
    if environment is None:
        return Path(sys.executable)
    folder, requirements = SCRATCH / "environments" / environment, BENCH / "requirements" / f"{environment}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        progress(f"installing {environment}")
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", python, "-r", requirements]
        subprocess.run([*uv, *install], check=True)
        installed.write_text(requirements.read_text())
    return python


def variables() -> dict[str, str]:
    """Without those that would change a contender's settings or turn its tracing on."""
    prefixes = ("INTERLOCK_", "DBOS", "LANGCHAIN_", "LANGSMITH_", "LANGGRAPH_", "ABSURD_", "PG", "OTEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


@dataclass(frozen=True)
class Store:
    folder: Path
    db: str


class Job:
    """One drill, in a process that a contender's server has forked."""

    def __init__(self, address: Path, request: dict) -> None:
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.settimeout(PATIENCE_SECONDS)
        self.connection.connect(str(address))
        self.connection.sendall(json.dumps(request).encode() + b"\n")
        self.pid = int(b"".join(iter(lambda: self.connection.recv(1).strip(), b"")))

    def result(self) -> dict | None:
        """Waits for the process to end. None if it was killed."""
        with self.connection, self.connection.makefile() as replies:
            try:
                sample = json.loads(replies.read() or "null")
            except TimeoutError:
                raise Failed(f"It did not end within {PATIENCE_SECONDS} seconds.") from None
        if sample and "error" in sample:
            raise Failed(sample["error"])
        return sample


class Harness(ExitStack):
    def __init__(self, disk: Path) -> None:
        super().__init__()
        self._disk = disk
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="interlock-bench-", dir=disk)))
        self._sockets = Path(self.enter_context(tempfile.TemporaryDirectory()))  # Their paths must be short.
        self._servers: dict[tuple[str, bool], Path] = {}
        self._numbers = itertools.count()

    @cached_property
    def postgres(self) -> Postgres:
        server = self.enter_context(Postgres(parent=self._disk))
        os.sync()
        return server

    @contextmanager
    def store(self, kind: str, copy_of: Store | None = None) -> Iterator[Store]:
        folder = self._folder / f"store{next(self._numbers)}"
        if copy_of:
            shutil.copytree(copy_of.folder, folder)
            os.sync()
        else:
            folder.mkdir()
        if kind == "sqlite":
            yield Store(folder, "store.db")
        else:
            self.postgres.execute(
                f"create database {folder.name} template {copy_of.folder.name if copy_of else 'template1'}"
            )
            yield Store(folder, self.postgres.url_of("owner", self.postgres.password, folder.name))
            self.postgres.execute(f"drop database {folder.name} with (force)")
        shutil.rmtree(folder)

    def start(self, contender: Contender, drill: str, store: Store, counted: bool = False, **arguments) -> Job:
        request = {"drill": drill, "folder": str(store.folder), "db": store.db, **contender.options, **arguments}
        return Job(self.server(contender, counted), request)

    def sample(self, contender: Contender, drill: str, store: Store, **arguments) -> dict:
        if (sample := self.start(contender, drill, store, **arguments).result()) is None:
            raise Failed("Its process died.")
        return sample

    def flushes(self, contender: Contender, drill: str, kind: str, size: int) -> tuple[int, int]:
        """The steps of one untimed run, and all the flushes of its process or of the PostgreSQL server."""
        with self.store(kind) as store:
            if kind == "sqlite":
                sample = self.sample(contender, drill, store, counted=True, size=size)
                return sample["steps"], sample["flushes"]
            before = self._server_flushes()
            return self.sample(contender, drill, store, size=size)["steps"], self._server_flushes() - before

    def _server_flushes(self) -> int:
        """A backend reports its figures as it ends."""
        others = "select 1 from pg_stat_activity where backend_type = 'client backend' and pid != pg_backend_pid()"
        until(lambda: not self.postgres.execute(others))
        [(version,)] = self.postgres.execute("select current_setting('server_version_num')::integer")
        moved = "select sum(fsyncs) from pg_stat_io where object = 'wal'"
        return int(self.postgres.execute(moved if version >= 180000 else "select wal_sync from pg_stat_wal")[0][0])

    @cached_property
    def _counter(self) -> str:
        if not shutil.which("cc"):
            raise Failed("Counting SQLite's flushes needs a C compiler named `cc`.")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self._folder / "flushes.so", BENCH / "flushes.c"], check=True)
        return str(self._folder / "flushes.so")

    def server(self, contender: Contender, counted: bool = False) -> Path:
        if (contender.script, counted) not in self._servers:
            address = self._sockets / str(next(self._numbers))
            preload = dict.fromkeys(("LD_PRELOAD", "FLUSH_COUNTER"), self._counter) if counted else {}
            command = [python_of(contender.environment), BENCH / "contenders" / contender.script, address]
            server = self.enter_context(subprocess.Popen(command, env=variables() | preload, stdout=subprocess.PIPE))
            self.callback(server.kill)
            if not server.stdout.readline():
                raise Failed(f"{contender.script} did not start.")
            self._servers[contender.script, counted] = address
        return self._servers[contender.script, counted]
