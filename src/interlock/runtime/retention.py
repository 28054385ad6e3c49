"""`runtime.retention`: erasing, pruning and backing up. And `restore`, which needs no store to begin with."""

import math
import os
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ..broker.viewing import Viewer
from ..core.errors import CommandRejected, Forbidden, UsageError
from ..core.records import Conversation
from ..core.retention import moment
from ..engine import recovery
from ..engine.retention import erasing
from ..engine.retention.erasing import ConversationContent
from ..engine.retention.pruning import Pruner, Pruning, sweep
from ..governance import log
from ..journal import backups, keys
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..journal.upkeep import upkeep_for
from ..settings import load_settings, without_password
from .parts import Parts
from .runtime import Runtime

PathLike = str | os.PathLike[str]

_CONVERSATIONS_PER_TRANSACTION = 100
_TOO_LATE = (
    "A worker was already working on this store, so it may have resumed executions and repeated their writes. Check "
    "those that have moved since it started."
)


class Erasing(msgspec.Struct, frozen=True):
    """What was erased or, in a preview, would be."""

    preview: bool
    conversations: list[ConversationContent]
    remains: str | None = None
    """Where the content may still be found."""


class Backup(msgspec.Struct, frozen=True):
    path: str
    size_bytes: int
    taken_at: float
    executions: int
    includes_key: bool
    key_file: str | None
    """None for a backup that a server sent."""


class Restoration(msgspec.Struct, frozen=True):
    store: str
    taken_at: float | None
    paused: list[str]
    warnings: list[str]
    key_file: str | None = None
    replaced: str | None = None
    """Where the store that was there before is kept."""


class Retention:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._caller = parts.caller

    def erase(self, *conversation_ids: str, preview: bool = False) -> Erasing:
        """Removes the content of all of these conversations, or raises `CommandRejected` and removes none."""
        if not (ids := list(dict.fromkeys(map(self._parts.access.whole_id, conversation_ids)))):
            raise UsageError("Name at least one conversation to erase.")

        def look(reader: Reader) -> list[ConversationContent]:
            self._parts.access.require(reader, "governance")
            for each in ids:
                erasing.check_exists(reader, self._parts.access, each)
            return [erasing.erasable(reader, each) for each in ids]

        def erase(tx: Transaction) -> list[ConversationContent]:
            tx.lock(*ids)
            log.lock(tx, self._caller.tenant)
            contents = look(tx)
            for content in contents:
                erasing.erase(tx, self._caller, content)
            return contents

        self._parts.note_exits()
        contents = self._journal.read(look)
        if preview:
            return Erasing(True, contents)
        conversations, viewer = self._conversations(ids), Viewer(self._parts.folders)
        for conversation in conversations:  # First, since its pages are content, and it writes to the folder.
            viewer.close(conversation)
        contents = self._journal.write(erase, self._caller.source, flush=True)
        for conversation in conversations:
            self._parts.folders.remove(conversation)
        sweep(self._journal, self._caller)  # A prune that was interrupted may have left some of their content.
        return Erasing(False, contents, upkeep_for(self._parts.settings).scrub())

    def prune(
        self,
        older_than: timedelta | float,
        *,
        preview: bool = False,
        compact: bool = True,
        on_progress: Callable[[int], None] = lambda executions: None,
    ) -> Pruning:
        """Removes what ended longer ago than this, in seconds, unless something still needs it.

        With `compact`, a SQLite file that is then a quarter empty is rewritten, and writers wait meanwhile.
        """
        seconds = age_in_seconds(older_than)
        now = self._journal.read(self._require_everything)
        self._parts.note_exits()
        pruner = Pruner(self._journal, self._parts.folders, self._caller, now - seconds)
        viewer = Viewer(self._parts.folders)
        browsing = self._conversations([each.conversation_id for each in viewer.states()])
        report = pruner.run(preview=preview, on_progress=on_progress)
        if not preview:
            left = self._conversations([each.id for each in browsing])
            for pruned in (each for each in browsing if each.id not in {kept.id for kept in left}):
                viewer.close(pruned)  # Nobody could reach it any more, and it would keep its sign-ins.
                self._parts.folders.remove(pruned)
            self._journal.store.flush()
            report.freed_bytes = upkeep_for(self._parts.settings).reclaim(compact=compact)
        return report

    def backup(self, path: PathLike, *, with_key: bool = False) -> Backup:
        """Saves one moment's state of the whole store to a new file. Restoring it takes the store's key too."""
        path, upkeep = Path(path).expanduser().absolute(), upkeep_for(self._parts.settings)
        self._require_owner("A backup")
        taken_at = self._journal.read(lambda reader: reader.now)
        with backups.workspace(path.parent, "The backup") as copy:
            backups.refuse_to_overwrite(path)
            upkeep.copy_to(copy)
            manifest = backups.pack(copy, taken_at, self._journal.store.key if with_key else None, path)
        self._record("backup_taken", executions=manifest.executions, with_key=with_key)
        return Backup(str(path), path.stat().st_size, taken_at, manifest.executions, with_key, str(upkeep.key_path))

    def open_backup(self) -> BinaryIO:
        """A backup without the key, in a file that has no name, so that nothing is left once it is closed."""
        self._require_owner("A backup")
        with backups.workspace(None, "The backup") as copy:
            self.backup(path := copy.with_name("backup"))
            return path.open("rb")

    def pause_restored(self, taken_at: float | None = None) -> Restoration:
        """Pauses all that is unfinished, for a store that has gone back in time. Call it before any worker starts."""
        self._require_owner("The pause after a restore")
        since = moment(taken_at) if taken_at else "the copy was made"
        explanation = (
            f"The store was restored from a backup, and has forgotten what this execution did after {since}. It may "
            "have made more writes, or finished. Look in the outside services for the writes that it would make next."
        )
        conversations = [each for (each,) in self._journal.read(lambda reader: reader.rows("conversations_to_pause"))]
        paused = []
        for start in range(0, len(conversations), _CONVERSATIONS_PER_TRANSACTION):
            some = conversations[start : start + _CONVERSATIONS_PER_TRANSACTION]
            pause = partial(recovery.pause_restored, conversation_ids=some, explanation=explanation)
            paused += self._journal.write(pause, self._caller.source)
        schedules = self._journal.write(lambda tx: tx.rows("pause_restored_schedules"), self._caller.source)
        self._record("store_restored", taken_at=taken_at, paused=len(paused))
        warnings = [_TOO_LATE] * bool(self._parts.worker) + _warnings(since)
        if names := ", ".join(sorted(name for (name,) in schedules)):
            warnings.append(f"These schedules are paused: {names}. `interlock triggers resume NAME` lets one go on.")
        return Restoration(without_password(self._parts.settings.db), taken_at, paused, warnings)

    def _conversations(self, ids: list[str]) -> list[Conversation]:
        return self._journal.read(lambda reader: [it for each in ids if (it := reader.lookup(Conversation, each))])

    def _require_everything(self, reader: Reader) -> float:
        """Returns the store's time."""
        self._parts.access.require(reader, "governance")
        if not self._parts.access.sees_everything(reader):
            raise Forbidden("Pruning takes access to all conversations. Ask the store's owner.")
        return reader.now

    def _require_owner(self, what: str) -> None:
        self._parts.access.require_owner(f"{what} covers every tenant")

    def _record(self, type: str, **facts: log.Fact) -> None:
        self._parts.govern(lambda tx: log.record(tx, self._caller, type, None, **facts))


def age_in_seconds(older_than: timedelta | float) -> float:
    seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
    if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
        raise UsageError(f"The age cannot be {older_than!r}. Give a timedelta or a number of seconds, from 0.")
    return seconds


def restore(
    path: PathLike,
    db: PathLike | None = None,
    *,
    key: PathLike | None = None,
    replace: bool = False,
    source: str = "library",
    **settings: Any,
) -> Restoration:
    """Makes a store of a backup, with every unfinished execution paused for a person.

    `key` is a copy of the key file, if neither the backup nor the store's own key file has the key. With `replace`
    a store that is there is set aside. Other keywords override settings.
    """
    path, target = Path(path).expanduser(), load_settings(db=None if db is None else os.fspath(db), **settings)
    manifest, included_key = backups.describe(path)
    upkeep = upkeep_for(target)
    beside = None if "://" in target.db else Path(target.db).expanduser().resolve().parent
    with backups.workspace(beside and next(filter(Path.is_dir, (beside, *beside.parents))), "The restore") as copy:
        secret = _fitting_key(manifest, Path(key).expanduser() if key else included_key or upkeep.key_path)
        upkeep.check_replaceable(manifest.key_check, replace=replace)
        backups.unpack(path, copy)
        keys.create_private_file(key_copy := copy.with_name("key"), secret)
        # The pause is made in the private copy, so no worker ever sees the store without it.
        settings["key_file"] = str(key_copy)
        with Runtime(copy, worker=False, source=source, **settings) as staged:
            report = staged.retention.pause_restored(manifest.taken_at)
            staged._parts.journal.write(
                lambda tx: tx.rows("expire_leases", now=tx.now), source
            )  # Nobody works on it yet.
        replaced = upkeep.install(copy, secret, replace=replace)
    store = without_password(target.db)
    return msgspec.structs.replace(report, store=store, key_file=str(upkeep.key_path), replaced=replaced)


def _fitting_key(manifest: backups.Manifest, given: bytes | Path) -> bytes:
    try:
        key = given.read_bytes().strip() if isinstance(given, Path) else given
    except OSError:
        key = b""
    if not keys.fits(key, manifest.key_check):
        where = given if isinstance(given, Path) else "The key in the backup"
        raise CommandRejected(
            "wrong_key",
            f"Nothing was restored. {where} is missing, or is not the key of the store that was backed up. Name a "
            "copy of that store's key file with --key.",
        )
    return key


def _warnings(since: str) -> list[str]:
    return [
        f"Executions that started after {since} are forgotten, with their keys: starting one again, or retrying "
        "one that was retried then, repeats its writes.",
        "Tokens, grants, shares and plugins that were revoked or disabled since then work again. Revoke them again.",
        "Conversations that were erased since then have their content back. Erase them again.",
    ]
