"""Where a store's conversations keep their files on this machine."""

import os
import re
import secrets
import stat
from pathlib import Path

from ..core.errors import SettingsError
from ..core.records import DEFAULT_TENANT, Conversation
from ..journal import keys
from ..journal.chain import Signer
from ..settings import FILE, Settings
from .workspace import Workspace


class Folders:
    def __init__(self, settings: Settings, signer: Signer) -> None:
        self._settings, self._signer = settings, signer
        store_folder = keys.state_folder() if "://" in settings.db else Path(settings.db).expanduser().resolve().parent
        self.root = Path(settings.files_dir or store_folder).resolve()
        self._conversations = self.root / "conversations"
        self.private = [
            Path(each).expanduser().resolve()
            for each in (
                *(self._conversations, self.root / "stores", keys.path_for(settings), FILE, ".env"),
                *(settings.policy, settings.mcp_servers, settings.secrets_dir),
                *(() if "://" in settings.db else (f"{settings.db}{end}" for end in ("", "-wal", "-shm"))),
            )
            if each
        ]
        """What no tool may reach."""

    @property
    def in_use(self) -> bool:
        """Most stores have no files, which spares them every look for some."""
        return os.access(self._conversations, os.X_OK)

    @property
    def shared(self) -> Path:
        """For what belongs to this store and to no one conversation. Several stores may have one root."""
        return self.root / "stores" / self._signer.digest("folder", self._settings.db_schema)[:12]

    def of(self, conversation: Conversation) -> Path:
        """A digest tells apart ids that look alike as names, and one that comes back after a prune."""
        digest = self._signer.digest("folder", conversation.id, repr(float(conversation.created_at)))
        readable = re.sub(r"[^A-Za-z0-9]+", "-", conversation.id)[:40].strip("-") or "conversation"
        return self._conversations / f"{readable}-{digest[:12]}"

    def workspace_path(self, conversation: Conversation) -> Path:
        chosen = conversation.tenant == DEFAULT_TENANT and self._settings.workspace
        return Path(chosen).resolve() if chosen else self.of(conversation) / "workspace"

    def workspace(self, conversation: Conversation) -> Workspace:
        """Makes it, if it is new."""
        path = self.workspace_path(conversation)
        if conversation.tenant == DEFAULT_TENANT and self._settings.workspace:
            self.check_chosen_workspace()
        else:
            private_folder(path)
        return Workspace(path)

    def check_chosen_workspace(self) -> None:
        if not self._settings.workspace:
            return
        if not (path := Path(self._settings.workspace).resolve()).is_dir():
            raise SettingsError(f"The workspace {path} is not a folder. Create it, or correct the `workspace` setting.")
        for held in (each for each in self.private if each.is_relative_to(path)):
            raise SettingsError(
                f"The workspace {path} would hold {held}, which no agent may read or change. Choose a folder beside "
                "or below the one that Interlock runs in."
            )

    def remove(self, conversation: Conversation) -> None:
        """A workspace that the `workspace` setting names is the user's own, and stays."""
        remove_tree(self.of(conversation))


def private_folder(path: Path) -> Path:
    """`mkdir` gives its mode to the last folder alone."""
    for folder in reversed([each for each in (path, *path.parents) if not each.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)
    return path


def remove_tree(path: Path) -> None:
    """Also folders that a command made read-only, as Go does with its modules.

    Each folder is moved to the top before it is emptied, since a tree may be deeper than any path can be long.
    """
    if not path.exists():
        return
    path.chmod(stat.S_IRWXU)
    pending = list(path.iterdir())
    while pending:
        if not stat.S_ISDIR((entry := pending.pop()).lstat().st_mode):
            entry.unlink()
            continue
        entry.chmod(stat.S_IRWXU)
        for inner in list(entry.iterdir()):
            if stat.S_ISDIR(inner.lstat().st_mode):
                inner.chmod(stat.S_IRWXU)
                pending.append(inner.rename(path / secrets.token_hex(8)))
            else:
                inner.unlink()
        entry.rmdir()
    path.rmdir()
