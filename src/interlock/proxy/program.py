"""The program that a client's call is an execution of, and the line from that execution back to the client."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from mcp_types import CONNECTION_CLOSED

from ..core.approvals import Taint
from ..core.errors import StoreError
from ..core.records import Execution
from ..core.signatures import Signature
from ..engine.attempt import Attempt
from ..engine.context import program_scope
from ..engine.programs import Program, unregistered
from ..gateway.link import Json, Peer, ProtocolError
from ..journal.change import Change
from ..journal.journal import Journal
from ..journal.reader import Reader
from ..remote.attending import ClientGone
from ..remote.offers import Source
from ..remote.operation import RemoteTool
from ..remote.results import as_reply

T = TypeVar("T")


class Asker(Peer, Protocol):
    """The client, for the length of one request."""

    @property
    def between_rounds(self) -> bool:
        """It has been handed questions as a result, and waits for nothing until it comes back with the answers."""


class Ear:
    """One request that waits for an execution. Only `wake` and `run` may be used off its loop."""

    def __init__(self, peer: Asker) -> None:
        self.peer, self.loop, self.news = peer, asyncio.get_running_loop(), asyncio.Event()
        self.tasks: set[asyncio.Task[Any]] = set()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # Its loop has closed.
            self.loop.call_soon_threadsafe(self.news.set)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
        return task

    def hang_up(self) -> None:
        for task in self.tasks:
            task.cancel()

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def at_home() -> T:
            return await self.spawn(work())

        try:
            if self.loop.is_closed():
                raise ClientGone
            if asyncio.get_running_loop() is self.loop:
                return await at_home()
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(at_home(), self.loop))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ClientGone from None


class Line:
    """The server's peer. It leads to whichever request waits for the execution now, if any does."""

    def __init__(self, meta: Json) -> None:
        self.meta = meta
        self.ears: list[Ear] = []
        self.approving: tuple[str, Ear, asyncio.Task[None]] | None = None
        """The approval that a client is being asked for."""
        self.result: Json | None = None
        """Set if the call went straight through here. Replying then takes no look at the store."""
        self._returned: Json | None = None
        self._following: contextlib.ExitStack | None = None

    @property
    def answers(self) -> Json:
        return next((ear.peer.answers for ear in self.ears[-1:]), {})

    async def notify(self, method: str, params: Json) -> None:
        for ear in tuple(self.ears):
            with contextlib.suppress(ClientGone):
                await ear.run(lambda: ear.peer.notify(method, params))  # noqa: B023

    async def ask(self, method: str, params: Json) -> Json:
        for ear in self.ears[-1:]:
            try:
                return await ear.run(lambda: ear.peer.ask(method, params))  # noqa: B023
            except ProtocolError as error:
                if error.error.get("code") != CONNECTION_CLOSED:
                    raise
        raise ClientGone

    def went_through(self, journal: Journal, execution_id: str, reply: Json, *, flush: bool) -> None:
        """Before the execution's last transaction. One that is followed asks for a flush along with its commit."""

        def flushed(change: Change) -> None:
            if change.execution.status == "completed" and change.tx.will_flush:
                with contextlib.suppress(StoreError):  # The store is then asked, and says what is wrong.
                    journal.store.flush(change.tx.mark)
                    self._returned = reply

        if flush:
            self._following = contextlib.ExitStack()
            self._following.enter_context(journal.following(execution_id, flushed))
        else:
            self._returned = reply

    def attempt_ended(self, execution: Execution) -> None:
        if self._following:
            self._following.close()
        self.result, self._returned = self._returned if execution.status == "completed" else None, None
        for ear in tuple(self.ears):
            ear.wake()


class ClientCall(Program[[str, dict[str, Any]], Any]):
    """No other worker has it. Its caller counts as an agent, since a client's calls are a model's."""

    def __init__(self, route: str, home: str, lines: dict[str, Line]) -> None:
        name = f"mcp:{route}"
        with unregistered():
            super().__init__(self._call, name, Signature(self._call, name), __name__)
        self.queries: set[tuple[str, str, str]] = set()
        """By tenant, principal and tool, those that were last seen to change nothing."""
        self._source, self._home, self._lines = Source(route), home, lines
        self._flushed: deque[Taint] = deque(maxlen=64)

    @property
    def home(self) -> str:
        return self._home

    def parts(self) -> dict[str, Any]:
        return {}

    def note(self, tenant: str, principal: str, tool: str, operation: str) -> None:
        (self.queries.add if operation == "query" else self.queries.discard)((tenant, principal, tool))

    def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        scope, strand = program_scope(self.name)
        attempt, execution = scope.attempt, scope.attempt.execution
        line = self._lines.setdefault(execution.id, Line({}))
        remote = RemoteTool(self._source, tool, peer=line, meta=line.meta)
        result = attempt.scheduler.call(strand, remote.logic(scope, arguments, "agent"))
        if execution.generation == 1 and not execution.origin_id and not attempt.history.waits:
            contract = remote.contract
            self.note(execution.tenant, execution.principal, tool, contract.operation)
            flush = contract.operation == "mutation" or (contract.untrusted and not self._keeps_taint(attempt))
            line.went_through(attempt.journal, execution.id, as_reply(result), flush=flush)
        return result

    def _keeps_taint(self, attempt: Attempt) -> bool:
        """The client keeps untrusted text through a power cut, so the conversation must keep its mark."""

        def taint(reader: Reader) -> Taint | None:
            return reader.lookup(Taint, attempt.execution.conversation_id)

        try:
            found = attempt.journal.read(taint, flush_if=lambda found: found not in self._flushed)
        except StoreError:
            return False
        if found and found not in self._flushed:
            self._flushed.append(found)
        return found is not None
