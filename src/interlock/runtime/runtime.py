"""`Runtime`: a store, a worker, and the calls that start and settle things."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, overload

from ..core.errors import (
    NotFound,
    UsageError,
)
from ..core.records import Command, Execution
from ..core.tenants import Tenant
from ..core.text import shorten
from ..engine import commands
from ..engine.admission import Placement
from ..engine.host import Host
from ..engine.orders import Receipt
from ..engine.programs import Program
from ..engine.worker import Observer, Watcher, Worker
from ..governance.access import Access
from ..governance.links import LinkAccess
from ..governance.policy_file import in_force
from ..governance.signing_in import in_tenant, sign_in, sign_in_guest
from ..journal.journal import Journal, open_store
from ..journal.reader import Reader
from ..journal.shared import SharedStore
from ..journal.store import Store
from ..settings import load_settings
from .conversations import Conversation
from .handle import Handle
from .parts import Parts
from .reading import Reading
from .settling import Settling
from .starting import Starter
from .unattended import equip

if TYPE_CHECKING:
    from .browser import Browser
    from .evidence import Evidence
    from .failures import Failures
    from .grants import Grants
    from .lookups import Lookups
    from .plugins import Plugins
    from .policy import Policies
    from .principals import Principals
    from .processes import Processes
    from .retention import Retention
    from .routes import Routes
    from .tenants import Tenants
    from .triggers import Channels, Triggers

P = ParamSpec("P")
T = TypeVar("T")


class Runtime(Reading, Settling):
    """Opens a store. Inside `with` or `async with` it also works on it, and first recovers what was interrupted.

    `db` defaults to the command line's store. Other keywords override settings. With `worker=False` it only
    starts, reads and commands. Under `async with`, the bodies of async steps run on the caller's event loop.

    With a `token` it acts as that token's principal. Without one it is the store's owner, and `principal` is the
    name under which it acts. `token=False` ignores the `token` setting, as for a store of its own.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        *,
        worker: bool = True,
        token: str | Literal[False] | None = None,
        principal: str | None = None,
        source: str = "library",
        host: Host | None = None,
        store: Store | None = None,
        **settings: Any,
    ) -> None:
        loaded, host = load_settings(db=None if db is None else os.fspath(db), **settings), host or Host()
        if worker:
            in_force(loaded.policy)  # One with a mistake is refused before a store is made.
        journal = Journal(store or open_store(loaded), host.now, host.new_id, host.signal)
        if isinstance(journal.store, SharedStore):
            host.clock = journal.store.now
        try:
            access = in_tenant(journal, sign_in(journal, loaded, token, principal, source), loaded.tenant)
        except BaseException:
            journal.store.close()
            raise
        self._hold(Parts(loaded, host, journal, access))
        self._wants_worker = worker
        self._closed = False

    def _hold(self, parts: Parts) -> None:
        self._parts = parts
        self.settings, self.caller, self.telemetry = parts.settings, parts.caller, parts.telemetry

    def acting_as(self, token: str, *, source: str | None = None, tenant: str | None = None) -> "Runtime":
        """This runtime as another caller has it, cheap enough for each request. It shares the store and the worker.

        The `token` setting, if it is no principal's, stands for the owner.
        """
        journal, own = self._parts.journal, self._parts.access
        access = sign_in_guest(journal, self.settings, own, token, source or self.caller.source)
        return _View(self, in_tenant(journal, access, tenant))

    def _answering(self, code: str) -> "Runtime":
        """This runtime as the holder of an answer link has it."""
        journal = self._parts.journal
        return _View(self, journal.read(lambda reader: LinkAccess(reader, journal.signer, code, "link")))

    @functools.cached_property
    def retention(self) -> "Retention":
        from .retention import Retention

        return Retention(self._parts)

    @functools.cached_property
    def evidence(self) -> "Evidence":
        from .evidence import Evidence

        return Evidence(self._parts)

    @functools.cached_property
    def failures(self) -> "Failures":
        from .failures import Failures

        return Failures(self._parts)

    @functools.cached_property
    def principals(self) -> "Principals":
        from .principals import Principals

        return Principals(self._parts)

    @functools.cached_property
    def policy(self) -> "Policies":
        from .policy import Policies

        return Policies(self._parts)

    @functools.cached_property
    def grants(self) -> "Grants":
        from .grants import Grants

        return Grants(self._parts)

    @functools.cached_property
    def plugins(self) -> "Plugins":
        from .plugins import Plugins

        return Plugins(self._parts)

    @functools.cached_property
    def tenants(self) -> "Tenants":
        from .tenants import Tenants

        return Tenants(self._parts)

    @functools.cached_property
    def triggers(self) -> "Triggers":
        from .triggers import Triggers

        return Triggers(self._parts)

    @functools.cached_property
    def channels(self) -> "Channels":
        from .triggers import Channels

        return Channels(self._parts)

    @functools.cached_property
    def routes(self) -> "Routes":
        from .routes import Routes

        return Routes(self._parts)

    @functools.cached_property
    def processes(self) -> "Processes":
        from .processes import Processes

        return Processes(self._parts)

    @functools.cached_property
    def browser(self) -> "Browser":
        from .browser import Browser

        return Browser(self._parts)

    @functools.cached_property
    def lookups(self) -> "Lookups":
        from .lookups import Lookups

        return Lookups(self._parts)

    def __enter__(self) -> Self:
        if self._wants_worker:
            self.work()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self._parts.host.borrow_loop(asyncio.get_running_loop())
        return self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)

    def work(
        self,
        *,
        conversation: str | None = None,
        watcher: Watcher | None = None,
        observer: Observer | None = None,
        update_check: list[str] | None = None,
    ) -> Worker:
        """Starts this runtime's worker, for everything or for one conversation.

        `watcher` gets the text that running calls stream, and `observer` each execution as an attempt leaves it.
        With `update_check`, a command that fails unless new code loads, the worker may update itself. The caller must
        then start the program again once `worker.updates.outdated` is set.
        """
        parts = self._parts
        if (worker := parts.worker) is None:
            parts.folders.check_chosen_workspace()
            self.telemetry.detect()
            worker = Worker(parts.journal, parts.host, self.settings, conversation=parts.access.whole_id(conversation))
            worker.watchers += [parts.heeding("content", watcher)] if watcher else []
            worker.observers += [parts.heeding("read", observer)] if observer else []
            worker.updates.check = update_check
            equip(worker, fires=conversation is None)
            worker.start()
            parts.worker = worker
        return worker

    def close(self, grace_seconds: float | None = None) -> None:
        """Lets running calls finish within the grace period. The next worker goes on with the rest."""
        parts = self._parts
        if self._closed or parts.journal.is_forked:
            return
        if parts.worker:
            parts.worker.on_exit = parts.journal.store.close
            parts.worker.stop(self.settings.grace_seconds if grace_seconds is None else grace_seconds)
        if not parts.worker or parts.worker.error:
            parts.journal.store.close()
        self._closed = True
        self.telemetry.close()
        parts.host.close()

    def options(
        self,
        *,
        key: str | None = None,
        conversation: str | None = None,
        after: str | None = None,
        queue: str = "default",
        priority: int = 0,
        budget: Mapping[str, float] | None = None,
        when_busy: Literal["queue", "steer", "refuse"] | None = None,
    ) -> Starter:
        """How the next `start` is placed. The same `key` gives the same execution."""
        return Starter(self._parts, Placement(key, conversation, after, queue, priority, dict(budget or {}), when_busy))

    @overload
    def start(self, program: Program[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    @overload
    def start(self, program: Program[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    def start(self, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Saves a new execution and returns at once."""
        return self.options().start(program, *args, **kwargs)

    def handle(self, execution_id: str) -> Handle[Any]:
        """The execution with this id, or with this unique prefix of one."""
        execution = self._parts.journal.read(lambda reader: self._parts.access.find(reader, Execution, execution_id))
        return Handle(self._parts, execution.id, None)

    def receipt(self, command_id: str) -> Receipt:
        """Where a command stands now: accepted, and then applied or rejected."""

        def find(reader: Reader) -> Receipt:
            command = self._command_by_id(reader, command_id) if command_id.isprintable() else None
            if not command or not self._parts.access.sees(
                reader, reader.get(Execution, command.execution_id).conversation_id
            ):
                raise NotFound(f"No command has the id {shorten(command_id, 60)!r}. A refused one is not saved.")
            return commands.receipt_of(reader, command)

        return self._parts.show("read", find)

    def _command_by_id(self, reader: Reader, command_id: str) -> Command | None:
        """The owner commands in every tenant."""
        others = reader.all(Tenant, "tenants_all") if self._parts.access.scope(reader)["tenant"] is None else []
        found = (reader.lookup(Command, each, command_id) for each in (self.caller.tenant, *(it.name for it in others)))
        return next(filter(None, found), None)

    def conversation(self, conversation_id: str | None = None) -> Conversation:
        """The conversation with this id, or a new one."""
        return Conversation(self._parts, conversation_id)

    def until_idle(self, timeout: float | None = None) -> None:
        """Blocks until nothing can progress without a person."""
        self._parts.block_until(self.work().idle, timeout, lambda: "The worker is still busy.")

    def _command(
        self, kind: str, target: str, payload: dict[str, Any], command_id: str | None, expected_version: int | None
    ) -> Receipt:
        return self._parts.command(kind, target, payload, command_id, expected_version)


class _View(Runtime):
    """A runtime as another caller has it."""

    def __init__(self, base: Runtime, access: Access) -> None:
        self._hold(base._parts.with_access(access))
        self._base = base
        self._wants_worker = False

    def work(self, **options: Any) -> Worker:
        if any(options.values()):
            raise UsageError("The worker is shared. Start it with work(...) on the runtime that this one came from.")
        return self._base.work()

    async def __aenter__(self) -> Self:
        """Everyone's async steps stay on the loop that they have, which outlives this caller's."""
        return self

    def close(self, grace_seconds: float | None = None) -> None:
        """The store and the worker stay with the runtime that it came from."""
