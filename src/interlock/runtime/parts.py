"""What a runtime is made of. It is for the package's own ways in, and no part of the public API."""

import asyncio
import contextlib
import copy
import functools
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ..core.errors import CommandRejected, InterlockError, StoreUnavailable, Unstorable, UsageError
from ..core.records import Command, Effect, Execution
from ..core.values import codec_for
from ..engine import commands
from ..engine.host import Host
from ..engine.orders import Order, Receipt
from ..engine.process_watch import ProcessWatch
from ..engine.worker import Worker
from ..evidence.telemetry.feed import Telemetry
from ..governance import log
from ..governance.access import Access, Permission
from ..journal.change import Transaction
from ..journal.journal import Journal
from ..journal.reader import Reader
from ..machine.folders import Folders
from ..settings import Settings
from .resting import Rest
from .withholding import withhold_from_refusal

T = TypeVar("T")

_NEGLIGIBLE_SECONDS = 0.01
"""So short a rest is skipped, and a small execution is seen to stop at once."""


class Parts:
    """The store and the worker, as one caller has them."""

    def __init__(self, settings: Settings, host: Host, journal: Journal, access: Access) -> None:
        self.settings, self.host, self.journal = settings, host, journal
        self.access, self.caller = access, access.caller
        self.folders = Folders(settings, journal.signer)
        self.process_watch = ProcessWatch(journal, self.folders, access.caller.source)
        self.telemetry = Telemetry(journal, settings.telemetry)
        self._workers: list[Worker] = []  # Shared with every other caller's parts, also those made before it starts.

    def with_access(self, access: Access) -> "Parts":
        parts = copy.copy(self)
        parts.access, parts.caller = access, access.caller
        return parts

    @property
    def worker(self) -> Worker | None:
        return self._workers[0] if self._workers else None

    @worker.setter
    def worker(self, worker: Worker) -> None:
        self._workers[:] = [worker]

    def check_worker(self) -> None:
        if (worker := self.worker) and worker.error:
            raise worker.error

    def note_exits(self) -> None:
        """Records the exits of this machine's processes, unless a worker here does."""
        if self.worker is None:
            self.process_watch.sync(self.process_watch.local())

    def heeding(self, permission: Permission, listener: Callable[..., None]) -> Callable[..., None]:
        """A worker runs everyone's executions. Its listeners hear only of those that this caller may know about."""

        def heed(subject: Execution | Effect, *more: str) -> None:
            execution_id = subject.execution_id if isinstance(subject, Effect) else subject.id
            try:
                self.journal.read(lambda reader: self.access.find(reader, Execution, execution_id, permission))
            except InterlockError:
                return
            listener(subject, *more)

        return listener if self.access.is_owner else heed

    def block_until(
        self, done: Callable[[], bool], timeout: float | None, state: Callable[[], str], about: str | None = None
    ) -> None:
        """Asks `done` again after each commit or, with `about`, after those that are news of that execution."""
        loop = self.host.step_loop.borrowed
        if loop is not None and asyncio._get_running_loop() is loop:
            raise UsageError(
                "This would block the loop that runs async steps. Use `await handle` or `await aio.wait(handle)`."
            )
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        changed, rest = self.host.signal(), Rest()
        with self.journal.following(about, lambda _: changed.set()) if about else self.journal.listening(changed.set):
            while True:
                # The work outlasts an outage, so waiting for it does too.
                with rest.measured(), contextlib.suppress(StoreUnavailable):
                    if done():
                        return
                if (now := time.monotonic()) >= deadline:
                    raise TimeoutError(f"Gave up waiting after {timeout:g} seconds. {state()}")
                if about is None and rest.until > now + _NEGLIGIBLE_SECONDS:
                    time.sleep(min(rest.until, deadline) - now)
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

    def show(self, permission: Permission, work: Callable[[Reader], T]) -> T:
        """A read for people, in which the caller must have the permission."""

        def permitted(reader: Reader) -> T:
            self.access.require(reader, permission)
            return work(reader)

        return self.journal.show(permitted)

    def govern(self, change: Callable[[Transaction], T], tenant: str | None = None) -> T:
        """A flushed write that needs `governance`. It keeps out the others of the caller's tenant, or of this one."""

        def permitted(tx: Transaction) -> T:
            log.lock(tx, tenant or self.access.caller.tenant)
            self.access.require(tx, "governance")
            return change(tx)

        return self.journal.write(permitted, self.access.caller.source, flush=True)
