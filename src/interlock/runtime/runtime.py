"""`Runtime`: a store, a worker, and the calls that start and settle things."""

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, overload

from ..core.errors import (
    CommandRejected,
    InterlockError,
    NotFound,
    StoreUnavailable,
    Unstorable,
    UsageError,
)
from ..core.records import Command, Effect, Execution
from ..core.tenants import Tenant
from ..core.text import shorten
from ..core.values import codec_for
from ..engine import commands
from ..engine.admission import Placement
from ..engine.host import Host
from ..engine.orders import Order, Receipt
from ..engine.process_watch import ProcessWatch
from ..engine.programs import Program
from ..engine.worker import Observer, Watcher, Worker
from ..evidence.telemetry.feed import Telemetry
from ..governance.access import Access, Permission
from ..governance.links import LinkAccess
from ..governance.policy_file import in_force
from ..governance.signing_in import in_tenant, sign_in, sign_in_guest
from ..journal.journal import Journal, open_store
from ..journal.reader import Reader
from ..journal.shared import SharedStore
from ..journal.store import Store
from ..machine.folders import Folders
from ..settings import load_settings
from .conversations import Conversation
from .handle import Handle
from .reading import Reading
from .settling import Settling
from .starting import Starter
from .unattended import equip
from .withholding import withhold_from_refusal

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
        self.settings = load_settings(db=None if db is None else os.fspath(db), **settings)
        if worker:
            in_force(self.settings.policy)  # One with a mistake is refused before a store is made.
        self.host = host or Host()
        self.journal = Journal(store or open_store(self.settings), self.host.now, self.host.new_id, self.host.signal)
        if isinstance(self.journal.store, SharedStore):
            self.host.clock = self.journal.store.now
        try:
            access = sign_in(self.journal, self.settings, token, principal, source)
            self.access = in_tenant(self.journal, access, self.settings.tenant)
        except BaseException:
            self.journal.store.close()
            raise
        self.caller = self.access.caller
        self.worker: Worker | None = None
        self.folders = Folders(self.settings, self.journal.signer)
        self.process_watch = ProcessWatch(self.journal, self.folders, source)
        self.telemetry = Telemetry(self.journal, self.settings.telemetry)
        self._wants_worker = worker
        self._closed = False

    def acting_as(self, token: str, *, source: str | None = None, tenant: str | None = None) -> "Runtime":
        """This runtime as another caller has it, cheap enough for each request. It shares the store and the worker.

        The `token` setting, if it is no principal's, stands for the owner.
        """
        access = sign_in_guest(self.journal, self.settings, self.access, token, source or self.caller.source)
        return _View(self, in_tenant(self.journal, access, tenant))

    def _answering(self, code: str) -> "Runtime":
        """This runtime as the holder of an answer link has it."""
        return _View(self, self.journal.read(lambda reader: LinkAccess(reader, self.journal.signer, code, "link")))

    @functools.cached_property
    def retention(self) -> "Retention":
        from .retention import Retention

        return Retention(self)

    @functools.cached_property
    def evidence(self) -> "Evidence":
        from .evidence import Evidence

        return Evidence(self)

    @functools.cached_property
    def failures(self) -> "Failures":
        from .failures import Failures

        return Failures(self)

    @functools.cached_property
    def principals(self) -> "Principals":
        from .principals import Principals

        return Principals(self)

    @functools.cached_property
    def policy(self) -> "Policies":
        from .policy import Policies

        return Policies(self)

    @functools.cached_property
    def grants(self) -> "Grants":
        from .grants import Grants

        return Grants(self)

    @functools.cached_property
    def plugins(self) -> "Plugins":
        from .plugins import Plugins

        return Plugins(self)

    @functools.cached_property
    def tenants(self) -> "Tenants":
        from .tenants import Tenants

        return Tenants(self)

    @functools.cached_property
    def triggers(self) -> "Triggers":
        from .triggers import Triggers

        return Triggers(self)

    @functools.cached_property
    def channels(self) -> "Channels":
        from .triggers import Channels

        return Channels(self)

    @functools.cached_property
    def routes(self) -> "Routes":
        from .routes import Routes

        return Routes(self)

    @functools.cached_property
    def processes(self) -> "Processes":
        from .processes import Processes

        return Processes(self)

    @functools.cached_property
    def browser(self) -> "Browser":
        from .browser import Browser

        return Browser(self)

    @functools.cached_property
    def lookups(self) -> "Lookups":
        from .lookups import Lookups

        return Lookups(self)

    def __enter__(self) -> Self:
        if self._wants_worker:
            self.work()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        self.host.borrow_loop(asyncio.get_running_loop())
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
        if self.worker is None:
            self.folders.check_chosen_workspace()
            self.telemetry.detect()
            worker = Worker(self.journal, self.host, self.settings, conversation=self.access.whole_id(conversation))
            worker.watchers += [self._heeding("content", watcher)] if watcher else []
            worker.observers += [self._heeding("read", observer)] if observer else []
            worker.updates.check = update_check
            equip(worker, fires=conversation is None)
            worker.start()
            self.worker = worker
        return self.worker

    def _heeding(self, permission: Permission, listener: Callable[..., None]) -> Callable[..., None]:
        """A worker runs everyone's executions. Its listeners hear only of those that this caller may know about."""

        def heed(subject: Execution | Effect, *more: str) -> None:
            execution_id = subject.execution_id if isinstance(subject, Effect) else subject.id
            try:
                self.journal.read(lambda reader: self.access.find(reader, Execution, execution_id, permission))
            except InterlockError:
                return
            listener(subject, *more)

        return listener if self.access.is_owner else heed

    def close(self, grace_seconds: float | None = None) -> None:
        """Lets running calls finish within the grace period. The next worker goes on with the rest."""
        if self._closed or self.journal.is_forked:
            return
        if self.worker:
            self.worker.on_exit = self.journal.store.close
            self.worker.stop(self.settings.grace_seconds if grace_seconds is None else grace_seconds)
        if not self.worker or self.worker.error:
            self.journal.store.close()
        self._closed = True
        self.telemetry.close()
        self.host.close()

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
        return Starter(self, Placement(key, conversation, after, queue, priority, dict(budget or {}), when_busy))

    @overload
    def start(self, program: Program[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    @overload
    def start(self, program: Program[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    def start(self, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Saves a new execution and returns at once."""
        return self.options().start(program, *args, **kwargs)

    def handle(self, execution_id: str) -> Handle[Any]:
        """The execution with this id, or with this unique prefix of one."""
        execution = self.journal.read(lambda reader: self.access.find(reader, Execution, execution_id))
        return Handle(self, execution.id, None)

    def receipt(self, command_id: str) -> Receipt:
        """Where a command stands now: accepted, and then applied or rejected."""

        def find(reader: Reader) -> Receipt:
            self.access.require(reader, "read")
            command = self._command_by_id(reader, command_id) if command_id.isprintable() else None
            if not command or not self.access.sees(reader, reader.get(Execution, command.execution_id).conversation_id):
                raise NotFound(f"No command has the id {shorten(command_id, 60)!r}. A refused one is not saved.")
            return commands.receipt_of(reader, command)

        return self.journal.show(find)

    def _command_by_id(self, reader: Reader, command_id: str) -> Command | None:
        """The owner commands in every tenant."""
        others = reader.all(Tenant, "tenants_all") if self.access.scope(reader)["tenant"] is None else []
        found = (reader.lookup(Command, each, command_id) for each in (self.caller.tenant, *(it.name for it in others)))
        return next(filter(None, found), None)

    def conversation(self, conversation_id: str | None = None) -> Conversation:
        """The conversation with this id, or a new one."""
        return Conversation(self, conversation_id)

    def until_idle(self, timeout: float | None = None) -> None:
        """Blocks until nothing can progress without a person."""
        self.block_until(self.work().idle, timeout, lambda: "The worker is still busy.")

    def block_until(
        self, done: Callable[[], bool], timeout: float | None, state: Callable[[], str], about: str | None = None
    ) -> None:
        """Asks `done` again after each commit or, with `about`, after those that are news of that execution."""
        loop = self.host.step_loop.borrowed
        if loop is not None and asyncio._get_running_loop() is loop:
            raise UsageError(
                "This would block the loop that runs async steps. Use `await handle` or `await aio.wait(handle)`."
            )
        deadline = None if timeout is None else time.monotonic() + timeout
        changed = self.host.signal()
        with self.journal.following(about, lambda _: changed.set()) if about else self.journal.listening(changed.set):
            while True:
                began = time.thread_time()
                with contextlib.suppress(StoreUnavailable):  # The work outlasts an outage, so waiting for it does too.
                    if done():
                        return
                if deadline is not None and time.monotonic() >= deadline:
                    raise TimeoutError(f"Gave up waiting after {timeout:g} seconds. {state()}")
                if (cost := time.thread_time() - began) > 0.001:  # Reading a large tree at each commit is quadratic.
                    time.sleep(min(9 * cost, 1.0))
                changed.wait(self.host.poll_seconds)

    def command(
        self,
        kind: str,
        target: str,
        payload: dict[str, Any],
        command_id: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        try:
            plain = codec_for(Any).to_plain(payload, self.settings.limits) if payload else {}
        except Unstorable as error:
            raise type(error)(f"The `{kind}` command cannot be stored: {error}.") from None
        order = Order(kind, target, self.caller, plain, command_id, expected_version, self.access)
        try:
            receipt = commands.submit(self.journal, order)
        except CommandRejected as refusal:
            if not self.access.is_owner:
                self.journal.read(functools.partial(withhold_from_refusal, self.access, refusal))
            raise
        if kind in ("stop", "cancel") and self.folders.in_use:
            with contextlib.suppress(StoreUnavailable):  # The command is saved, and any worker here carries it out.
                return self._after_stopping(receipt)
        return receipt

    def _after_stopping(self, receipt: Receipt) -> Receipt:
        """Processes on this machine are stopped at once, also where no worker is running."""
        execution = self.journal.read(lambda db: db.get(Execution, receipt.execution_id))
        self.process_watch.enforce_stops(execution.conversation_id)
        if receipt.kind == "cancel":
            return receipt
        key = (execution.tenant, receipt.command_id)
        return self.journal.show(lambda db: commands.receipt_of(db, db.get(Command, *key), receipt.warning))


class _View(Runtime):
    """Takes over only what is the same for every caller, so that `principals` and its like are made anew for it."""

    def __init__(self, base: Runtime, access: Access) -> None:
        self.settings, self.host, self.journal = base.settings, base.host, base.journal
        self.telemetry, self.folders, self.process_watch = base.telemetry, base.folders, base.process_watch
        self.access, self.caller = access, access.caller
        self._base = base
        self._wants_worker = False

    @property
    def worker(self) -> Worker | None:  # type: ignore[override]
        return self._base.worker

    def work(self, **options: Any) -> Worker:
        if any(options.values()):
            raise UsageError("The worker is shared. Start it with work(...) on the runtime that this one came from.")
        return self._base.work()

    async def __aenter__(self) -> Self:
        """Everyone's async steps stay on the loop that they have, which outlives this caller's."""
        return self

    def close(self, grace_seconds: float | None = None) -> None:
        """The store and the worker stay with the runtime that it came from."""
