"""What `doctor` looks at. Each check uses the code that a worker would, so its advice is a worker's too."""

import asyncio
import os
import shlex
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from ..agents import Agent
from ..core.errors import InterlockError, SettingsError
from ..core.text import counted
from ..engine.programs import registry
from ..engine.supply import vault
from ..extras import importing
from ..governance.policy_file import in_force
from ..journal import keys
from ..journal.journal import importing_postgres
from ..machine import sandbox
from ..notices.terms import channels_of
from ..runtime.routes import configured_routes
from ..settings import load_settings
from ..temporal.address import routing_of
from ..triggers.trigger import declared
from .invocation import Invocation
from .loading import load_app, split_target

State = Literal["ok", "warning", "problem"]
Seen = Iterator[tuple[State, str]]

_SHARED_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "9p", "fuse.sshfs", "ceph", "fuse.glusterfs"}
_IN_MEMORY = {"tmpfs", "ramfs"}
_LITTLE_ROOM_BYTES = 1 << 30
_FLUSHES = 9


class Finding(msgspec.Struct):
    check: str
    state: State
    """A `warning` is about something that only some applications need."""
    message: str


class Checkup:
    def __init__(self, cli: Invocation, apps: list[str], model: str | None) -> None:
        self._cli, self._apps, self._model = cli, apps, model
        self._settings = load_settings(db=cli.named_db)
        self._file = None if "://" in self._settings.db else Path(os.path.expanduser(self._settings.db))  # noqa: PTH111

    def findings(self) -> Iterator[Finding]:
        checks: dict[str, Callable[[], Seen]] = {
            "store": self._store,
            "flush": self._flush_of_file if self._file else self._flush_of_server,
            "keys": self._keys,
            "policy": self._policy,
            "application": self._application,
            "models": self._models,
            "secrets": self._secrets,
            "browser": self._browser,
            "sandbox": self._sandbox,
            "routes": self._routes,
            "provider": self._provider,
        }
        for name, check in checks.items():
            for state, message in _caught(check()):
                yield Finding(name, state, self._cli.advice.within(message))

    @property
    def _folder(self) -> Path:
        """The store's, or the one that it will be made under."""
        assert self._file
        return next(each for each in self._file.resolve().parents if each.exists())

    def _store(self) -> Seen:
        if self._cli.has_store:
            with self._cli.local_runtime():
                yield "ok", f"{self._cli.db} opens."
        else:
            tempfile.TemporaryFile(dir=self._folder).close()
            yield "ok", f"The first run will make {self._cli.db}."
        if self._file and (free := shutil.disk_usage(self._folder).free) < _LITTLE_ROOM_BYTES:
            yield "warning", f"Its disk has {free >> 20} MB free, and work stops on a full one. Make room, or prune."

    def _flush_of_file(self) -> Seen:
        folder = self._folder
        mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
        mount = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)  # The last one is on top.
        elsewhere = "Name a file on a local disk, or a PostgreSQL server, in the `db` setting."
        if mount and mount.fstype in _SHARED_FILE_SYSTEMS:
            yield "problem", f"{folder} is on {mount.fstype}, where SQLite's locks do not hold. {elsewhere}"
        elif mount and mount.fstype in _IN_MEMORY:
            yield "problem", f"{folder} is in memory, so a restart of the machine forgets what was sent. {elsewhere}"
        elif mount and (unsafe := {"nobarrier", "barrier=0"}.intersection(mount.opts.split(","))):
            yield (
                "problem",
                f"{mount.mountpoint} is mounted with {min(unsafe)}, which skips flushes. Remove that option.",
            )
        else:
            yield "ok", f"A flush takes {_flush_seconds(folder) * 1000:.1f} ms. Each write waits for one."

    def _flush_of_server(self) -> Seen:
        with importing_postgres(self._settings):
            from ..journal.postgres.setup import switched_off
        if off := switched_off(self._settings):
            yield "problem", f"A power cut can repeat a write. Set {' and '.join(off)} to on in postgresql.conf."
        else:
            yield "ok", "The server flushes. A replica that may take over must be synchronous."

    def _keys(self) -> Seen:
        key = keys.path_for(self._settings)
        if not key.exists():
            if self._cli.has_store:
                yield "problem", f"{key} is missing. Put it back from a backup, or name it in the `key_file` setting."
            else:
                yield "ok", f"The first run will make {key}."
            return
        exposed = [str(each) for each in (key, self._file) if each and each.exists() and each.stat().st_mode & 0o007]
        if exposed and os.name == "posix":
            yield "problem", f"Other users are let in. Run: chmod o-rwx {shlex.join(exposed)}"
        else:
            yield "ok", f"{key} is closed to other users. Keep a copy, since the store does not open without it."

    def _policy(self) -> Seen:
        if policy := in_force(self._settings.policy):
            yield "ok", f"{self._settings.policy} has {counted(len(policy.rules), 'rule')}."
        else:
            yield "ok", "None is set, so reads and steps run, and capabilities that write ask a person."

    def _application(self) -> Seen:
        for app in self._apps:
            yield from _caught(_loading(split_target(app)[0]))

    def _models(self) -> Seen:
        agents = {name: each.model for name, each in registry.items() if isinstance(each, Agent)}
        if self._model is not None:
            agents["assistant"] = self._model
        for agent, model in agents.items():
            yield from _caught(_resolving(agent, model))
        if not (self._apps or agents):
            yield "ok", "None was checked. Name an application, or give --model."

    def _secrets(self) -> Seen:
        settings = self._settings
        names = {
            *vault.unread,
            *(secret.name for trigger in declared.values() for secret in trigger.secrets),
            *(channel.secret for channel in channels_of(settings).values() if channel.enabled),
            *filter(None, [settings.temporal_secret, settings.oidc.get("secret")]),
        }
        for name in sorted(map(str, names)):
            yield from _caught(_looking_up(name, settings.secrets_dir))

    def _browser(self) -> Seen:
        from ..tools.browser.locating import find_browser

        try:
            program = find_browser(self._settings.browser)
            yield "ok", f"{asyncio.run(_version_of(program))} starts, from {program}."
        except InterlockError as error:
            yield "problem" if self._settings.browser else "warning", f"The browser tools will not work. {error}"

    def _sandbox(self) -> Seen:
        if not (why := sandbox.why_none(self._settings)):
            yield "ok", "Commands run inside bubblewrap."
        elif self._settings.sandbox == "required":
            yield "problem", f"No command will run. {why}"
        else:
            yield "warning", f"Commands have no sandbox. {why}"

    def _routes(self) -> Seen:
        if not (self._settings.gateway or configured_routes(self._settings)):
            only = f"No server is set for {', '.join(self._settings.routes)}. `interlock mcp` has to bring it."
            yield "ok", only if self._settings.routes else "None is set."
            return
        with self._cli.local_runtime(create=True) as runtime:
            found = runtime.routes.check()
        for each in found:
            if each.problem:
                yield "problem", f"{each.name}: {each.problem}"
            elif each.held:
                held = counted(each.held, "tool")
                yield "problem", f"{each.name}: {held} held. `interlock routes show {each.name}` says why."
            else:
                yield "ok", f"{each.name} answers, with {counted(each.tools, 'tool')}."

    def _provider(self) -> Seen:
        if address := routing_of(self._settings)[1]:
            with importing("temporal", "Temporal", SettingsError):
                from ..temporal.provider import check_connection
            check_connection(self._settings, address)
            yield "ok", f"Temporal answers at {address.target}."


def _caught(seen: Seen) -> Seen:
    """One fault hides no other."""
    try:
        yield from seen
    except InterlockError as error:
        yield "problem", str(error)
    except OSError as error:
        yield "problem", f"{error}. Let this user write there, or name another place in the settings."


def _loading(app: str) -> Seen:
    load_app(app)
    yield "ok", f"{app} loads."


def _resolving(agent: str, model: object) -> Seen:
    from ..agents.models import resolve

    yield "ok", f"{agent} has what {resolve(agent, model).model_name} needs. No request was sent to try it."


def _looking_up(name: str, folder: str | None) -> Seen:
    vault.look_up(name, folder)
    yield "ok", f"{name} has a value."


def _flush_seconds(folder: Path) -> float:
    seconds = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(_FLUSHES):
            file.write(bytes(4096))
            began = time.perf_counter()
            os.fsync(file.fileno())
            seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


async def _version_of(program: str) -> str:
    from ..broker.chromium import Chromium

    chromium = Chromium(lambda *_: None, lambda: None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        await chromium.start(program, Path(scratch))
        try:
            return str((await chromium.send("Browser.getVersion"))["product"])
        finally:
            await chromium.close()
