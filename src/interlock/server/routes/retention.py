"""Erasing, pruning and backing up."""

import time
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from ...engine.retention.pruning import Pruning
from ...runtime import Runtime
from ...runtime.retention import Erasing, Restoration
from ..downloads import ZIP, Download
from ..routing import Body, Routes

routes = Routes("Retention")


class ErasureOrder(Body, frozen=True, kw_only=True):
    conversations: Annotated[list[str], Meta(min_length=1, max_length=1000)]
    """Whole ids."""
    preview: bool
    """True only says what would be erased."""


class PruningOrder(Body, frozen=True, kw_only=True):
    older_than: Annotated[float, Meta(ge=0)]
    """In seconds."""
    preview: bool
    """True only says what would be removed."""
    compact: bool = True
    """Rewrites a SQLite file that is left a quarter empty. Writers wait meanwhile."""


class RestorationNotice(Body, frozen=True, kw_only=True):
    taken_at: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    """When the copy was made, in seconds since 1970."""


@routes.post("/retention/erase")
def erase(runtime: Runtime, body: ErasureOrder) -> Erasing:
    """Removes the content of all of these conversations for good, or of none. Their events stay."""
    return runtime.retention.erase(*body.conversations, preview=body.preview)


@routes.post("/retention/prune", lane="long_work")
def prune(runtime: Runtime, body: PruningOrder) -> Pruning:
    """Removes executions that ended long ago and that nothing needs. It answers when it has finished."""
    return runtime.retention.prune(**asdict(body))


@routes.post("/retention/backup", media_type=ZIP, lane="long_work")
def download_backup(runtime: Runtime) -> Download:
    """A backup of the whole store, for the owner alone. It holds all content, and never the store's key."""
    name = time.strftime("interlock-%Y%m%d-%H%M%S.backup", time.gmtime())
    return Download(runtime.retention.open_backup(), name, ZIP)


@routes.post("/retention/restored")
def pause_restored(runtime: Runtime, body: RestorationNotice) -> Restoration:
    """Pauses all that is unfinished, for a store that has gone back in time. For the owner alone."""
    return runtime.retention.pause_restored(body.taken_at)
