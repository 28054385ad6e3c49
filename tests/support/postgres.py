"""A private PostgreSQL server on loopback, with fsync on."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support.waiting import until


def programs():
    """The folder with initdb and pg_ctl. Debian keeps them off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    assert found[0], "The tests need PostgreSQL's server programs. `make test` installs them."
    return Path(found[0]).resolve().parent


class Postgres:
    def __init__(self, *options, parent=None):
        self._log_writer = None
        self.password = secrets.token_hex(8)
        self._folder = Path(tempfile.mkdtemp(prefix="interlock-postgres-", dir=parent))
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self._options = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "max_connections=300",
            *options,
        ]
        self.url = self.url_of("owner", self.password)

    def url_of(self, user, password, database="postgres"):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def __enter__(self):
        (self._folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "-D", "data", "-U", "owner", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-locale", "-N"
        )
        self.start()
        return self

    def __exit__(self, *exception):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", " ".join(f"-c {each}" for each in self._options))

    def crash(self):
        """Stops without a checkpoint. Commits that were still in the server's memory are lost."""
        if self._log_writer:
            os.kill(self._log_writer, signal.SIGQUIT)
            os.kill(self._log_writer, signal.SIGCONT)
            self._log_writer = None
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def hold_back_log(self):
        """Until the next crash, only a flush takes commits out of the server's memory."""
        idle = "select pid from pg_stat_activity where wait_event = 'WalWriterMain'"

        def frozen_while_idle():
            for (pid,) in self.execute(idle):
                os.kill(pid, signal.SIGSTOP)
                if self.execute(idle):
                    return pid
                os.kill(pid, signal.SIGCONT)
            return None

        self._log_writer = until(frozen_while_idle)

    def execute(self, statement, *parameters):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        done = subprocess.run(
            [programs() / program, *arguments], cwd=self._folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
