"""A client's tool calls as executions: started or joined, waited for as long as the client can, and then answered."""

import asyncio
import concurrent.futures
import contextlib
import functools
import json
import logging
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import InterlockError, StoreUnavailable, Unstorable
from ..core.failures import for_log
from ..core.records import Execution, Wait
from ..core.transitions import TERMINAL
from ..core.values import codec_for
from ..engine.admission import Input
from ..engine.worker import Worker
from ..gateway.link import Bearer, Description, Json, ProtocolError
from ..gateway.linking import link_for
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..remote.offers import Source, offers_of
from ..runtime import Runtime
from . import joining
from .approving import ask_in_client
from .claiming import OwnClaims, module_for
from .clerk import Clerk, Work
from .program import Asker, ClientCall, Ear, Line
from .replies import Directions, Standing, own, reply_to

_log = logging.getLogger("interlock")
_POLL_SECONDS = 0.1
_CROSSING_SECONDS = 10.0
"""A cancellation that comes later than this after the reply did not cross it. The client had read the reply."""
_LAST_WORDS_SECONDS = 1.0
_MAX_LINES = 10_000
_STORE_DOWN = "Make the same call again, with the same arguments: if it was taken, that joins it."


class Calls:
    """It gives the runtime a worker that runs nothing but these calls. With a `loop`, they are carried on that."""

    def __init__(
        self,
        runtime: Runtime,
        directions: Directions = Directions(),  # noqa: B008
        conversation: str | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.runtime, self.directions, self.conversation = runtime, directions, conversation
        self.routes: tuple[str, ...] = ()
        self.programs: dict[str, ClientCall] = {}
        self.lines: dict[str, Line] = {}
        """By execution."""
        self.stopping = False
        self.unanswered = weakref.WeakSet[Call]()
        self._parts = parts = runtime._parts
        self.worker = Worker(parts.journal, parts.host, runtime.settings, programs={})
        self.link = link_for(self.worker, loop)
        if loop:
            parts.host.borrow_loop(loop)
        self.clerk = Clerk(runtime.settings.concurrency)

    def start(self, routes: Sequence[str], setup: str = "") -> None:
        """Proxies with the same `setup` take over each other's calls."""
        worker = self.worker
        digest = worker.journal.signer.digest("setup", setup.encode(errors="replace"))[:12]
        self.routes = tuple(routes)
        for route in routes:
            program = self.programs[route] = ClientCall(route, module_for(route, digest, worker), self.lines)
            worker.programs[program.name] = program
        self.claims = worker.claims = OwnClaims(worker)
        worker.observers.append(self._attempt_ended)
        worker.closers.append(self._finish)
        self.runtime.telemetry.detect()
        worker.start()
        self._parts.worker = worker

    @property
    def busy(self) -> bool:
        return self.clerk.busy or bool(self.worker.load)

    def bearer(self, caller: Runtime, route: str) -> Bearer:
        return Bearer(caller.caller.tenant, caller.caller.principal, f"route:{route}")

    async def describe(self, caller: Runtime, route: str) -> Description:
        """The tools are as they were pinned, whatever the server says of them now."""
        bearer = self.bearer(caller, route)
        description = await self.link.describe(route, bearer)
        offers = (await offers_of(self.worker, Source(route), bearer)).values()
        for offer in offers:
            self.programs[route].note(bearer.tenant, bearer.principal, offer.tool, offer.contract.operation)
        return description._replace(tools=[each.definition for each in offers if each.contract.audience != "app"])

    async def taint(self, caller: Runtime, route: str, method: str, *, client: str) -> None:
        """Before the client gets text that no call has brought. A server is trusted only if each of its tools is."""
        described = await self.link.describe(route, self.bearer(caller, route))
        terms = [described.terms.contracts.get(tool["name"]) for tool in described.tools]
        if terms and all(each and each.untrusted is False for each in terms):
            return
        conversation = self.conversation_of(caller, client)

        def mark(tx: Transaction) -> None:
            joining.taint(tx, caller._parts.access, conversation, f"{route}:{method}")

        await asyncio.to_thread(self._parts.journal.write, mark, caller.caller.source, flush=True, notify=False)

    def conversation_of(self, caller: Runtime, client: str) -> str:
        return self.conversation or joining.conversation_of(self._parts.journal.signer, caller.caller, client)

    def call(
        self, caller: Runtime, route: str, tool: str, arguments: Json, peer: Asker, *, meta: Json, client: str
    ) -> "Call":
        call = Call(self, caller, Ear(peer), meta)
        call.begun = self.clerk.do(functools.partial(call.begin, route, tool, arguments, client))
        self.unanswered.add(call)
        return call

    def line_to(self, execution_id: str, meta: Json) -> Line:
        if len(self.lines) > _MAX_LINES:  # Those of calls that another process ended, with no client waiting here.
            for key in [key for key, line in list(self.lines.items()) if not line.ears][: _MAX_LINES // 2]:
                self.lines.pop(key, None)
        return self.lines.setdefault(execution_id, Line(meta))

    def _attempt_ended(self, execution: Execution) -> None:
        if line := (self.lines.pop if execution.status in TERMINAL else self.lines.get)(execution.id, None):
            line.attempt_ended(execution)

    def _finish(self) -> None:
        """The store is closed next. Until then, whoever still waits can be told how things stand."""
        self.stopping, deadline = True, time.monotonic() + _LAST_WORDS_SECONDS
        while self.unanswered and time.monotonic() < deadline:
            time.sleep(0.01)
        self.clerk.close()


class Call:
    """One request. Several may wait for one execution, in this process or in others."""

    begun: concurrent.futures.Future[None]

    def __init__(self, calls: Calls, caller: Runtime, ear: Ear, meta: Json) -> None:
        self._calls, self._caller, self._ear, self._meta = calls, caller, ear, meta
        self._access, self._journal = caller._parts.access, caller._parts.journal
        self._directions = calls.directions if self._access.is_owner else Directions()
        """Only the owner is told where the store is."""
        self._id = ""
        self._line = Line(meta)
        self._joined = self._owed = self._final = self._left = False
        self._delivered_at: float | None = None
        self._mentioned: set[str] = set()

    def begin(self, route: str, tool: str, arguments: Json, client: str, then: Callable[[Work], None]) -> None:
        """The start is not flushed by itself. A write's dispatch is, and so is every reply that names the execution."""
        calls, access = self._calls, self._access
        who, program = access.caller, calls.programs[route]
        prepared = Input(codec_for(Any).encode({"tool": tool, "arguments": arguments}, self._caller.settings.limits))
        try:
            json.dumps(arguments, allow_nan=False)
        except ValueError:  # Such as 1e400, which would reach the server as a string.
            raise Unstorable("one of their numbers is not finite") from None
        self._same = joining.Sameness.of(self._journal.signer, who, route, tool, arguments)
        conversation = calls.conversation_of(self._caller, client)
        writes = (who.tenant, who.principal, tool) not in program.queries

        def admit(tx: Transaction) -> str:
            if self._id and not self._joined:  # An earlier try was rolled back.
                calls.lines.pop(self._id, None)
            self._id, self._joined = joining.start_or_join(
                tx, access, program, prepared, conversation, self._same, writes=writes
            )
            self._owed = writes or self._joined
            self._listen(self._id)
            return self._id

        calls.worker.start_here(admit, prepared.body, who.source, flush=False, spawn=then)

    def _listen(self, execution_id: str) -> None:
        if (line := self._calls.line_to(execution_id, self._meta)) is not self._line:
            self._stop_listening()
            self._line = line
            line.ears.append(self._ear)
            if self._left:
                self._stop_listening()

    def _stop_listening(self) -> None:
        with contextlib.suppress(ValueError):
            self._line.ears.remove(self._ear)

    async def reply(self) -> Json:
        """Cancelling this only stops the waiting."""
        try:
            return await self._wait()
        except Unstorable as error:
            return own(f"This call was not started. Its arguments cannot be stored: {error}.")
        except StoreUnavailable as error:
            self._final = False
            return own(f"It is not known here how this call stands. {error} {_STORE_DOWN}")
        except asyncio.CancelledError:
            self._ear.hang_up()
            self._calls.unanswered.discard(self)
            raise
        finally:
            self._left = True
            self._stop_listening()

    async def _wait(self) -> Json:
        calls, ear = self._calls, self._ear
        patience = self._caller.settings.mcp_patience_seconds
        deadline = ear.loop.time() + patience
        self.begun.add_done_callback(lambda begun: ear.wake() if begun.exception() or self._joined else None)
        while True:
            poll = ear.loop.call_later(_POLL_SECONDS * (1 + len(calls.unanswered) // 20), ear.news.set)
            await ear.news.wait()
            poll.cancel()
            ear.news.clear()
            if ear.peer.between_rounds:
                deadline = ear.loop.time() + patience
            overdue = calls.stopping or ear.loop.time() >= deadline
            if not self.begun.done():
                if overdue:
                    raise StoreUnavailable("The store is slow to answer.")
                continue
            self.begun.result()
            if self._line.result is not None and not self._joined:
                self._final = True
                return self._line.result
            try:
                standing = await asyncio.to_thread(self._journal.read, self._standing)
                if standing.is_final or standing.is_stuck or overdue:
                    return await self._tell()
            except StoreUnavailable:
                if overdue:
                    raise
            else:
                await self._attend(standing)

    def _standing(self, reader: Reader) -> Standing:
        execution = joining.latest(reader, self._id)
        self._access.require(reader, "content", execution.conversation_id)
        standing = Standing.of(reader, execution)
        if not standing.is_final:
            self._calls.claims.ask_for(execution)
        return standing

    async def _tell(self) -> Json:
        def look(reader: Reader) -> tuple[Standing, Json | ProtocolError]:
            standing = self._standing(reader)
            return standing, reply_to(reader, standing, self._directions, joined=self._joined)

        standing, reply = await asyncio.to_thread(self._journal.show, look)
        self._final = standing.is_final
        if self._final:
            self._calls.lines.pop(standing.execution.id, None)
        else:
            await self._owe()
        if isinstance(reply, ProtocolError):
            raise reply
        return reply

    async def _owe(self) -> None:
        if not self._owed:
            self._owed = True
            await asyncio.wrap_future(self._in_turn(lambda tx: joining.owe(tx, self._id, self._same)))

    async def _attend(self, standing: Standing) -> None:
        self._listen(standing.execution.id)  # It is another if a person has retried the call.
        if not (wait := standing.wait) or wait.kind == "reconciliation" or wait.id in self._mentioned:
            return
        self._mentioned.add(wait.id)
        peer, notice = self._ear.peer, standing.notice(self._directions)
        _log.warning("%s", standing.notice(self._calls.directions))
        await peer.notify("notifications/message", {"level": "warning", "logger": "interlock", "data": notice})
        if wait.kind == "approval":
            await self._owe()
            # Progress may not go back, so it is only for what comes before any of the server's.
            await peer.notify("notifications/progress", {"progress": 0, "message": notice})
            if self._caller.settings.mcp_approvals_in_client:
                self._ask_for_approval(wait)

    def _ask_for_approval(self, wait: Wait) -> None:
        if earlier := self._line.approving:
            wait_id, ear, task = earlier
            if wait_id == wait.id and not task.done() and not ear.peer.between_rounds:
                return
        task = self._ear.spawn(ask_in_client(self._caller, self._ear.peer, wait.id))
        self._line.approving = wait.id, self._ear, task

    def delivered(self) -> None:
        """The whole reply has left for a client that was still there."""
        self._delivered_at = time.monotonic()
        if self._final and self._owed:
            self._in_turn(lambda tx: joining.pay(tx, self._id))
        self._calls.unanswered.discard(self)

    def cancel(self) -> None:
        """The client said so, perhaps after the reply had left."""
        if self._delivered_at is not None and time.monotonic() - self._delivered_at > _CROSSING_SECONDS:
            return
        self._left = True
        self._stop_listening()
        self._ear.hang_up()
        if not self._final:
            self._in_turn(self._cancel, flush=True)
        elif self._owed:
            self._in_turn(lambda tx: joining.owe(tx, self._id, self._same))

    def _cancel(self, tx: Transaction) -> None:
        """Another request that waits here for the same execution has not given it up."""
        if not self.begun.exception() and not self._line.ears:
            joining.cancel(tx, self._access, self._id)

    def _in_turn(self, work: Callable[[Transaction], None], *, flush: bool = False) -> concurrent.futures.Future[None]:
        def write(_: object) -> None:
            try:
                self._journal.write(work, self._caller.caller.source, flush=flush, notify=flush)
            except Exception as error:
                why = error if isinstance(error, InterlockError) else for_log(error)
                _log.warning("What the client did about execution %s was not saved. %s", self._id, why)

        return self._calls.clerk.do(write)
