"""`RemoteHandle`: one execution at a server, to read, wait for and command."""

import asyncio
import contextlib
import json
import math
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ..core.errors import ExecutionFailed, StoreUnavailable, Unstorable
from ..core.failures import Failure, rebuild
from ..core.paging import Listing
from ..core.retention import Erased
from ..core.values import dump
from ..engine.orders import Receipt
from ..engine.programs import Program
from ..evidence.charts import Timeline
from ..evidence.effects import EffectView
from ..evidence.snapshots import Snapshot
from ..evidence.timeline import EventView
from ..runtime.controlling import Controlling, Guards
from ..runtime.withholding import WITHHELD
from .connection import EVERY, Call, segment
from .streams import Stream

if TYPE_CHECKING:
    from .client import Client

R = TypeVar("R", covariant=True)

_QUIET_SECONDS = 10
"""It looks after so long without news, since a proxy may hold a stream back."""
_SHORTEST_LOOK, _LONGEST_LOOK = 2, 60
_OUTAGE_SECONDS = 0.5


class RemoteHandle(Controlling, Generic[R]):
    """What `Handle` is to a `Runtime`."""

    def __init__(self, client: "Client", execution_id: str, program: Program[..., Any] | None = None) -> None:
        self.id = execution_id
        self._client = client
        self._server = client.connection
        self._program = program
        self._path = f"/executions/{segment(execution_id)}"

    def __repr__(self) -> str:
        return f"<RemoteHandle {self.id}>"

    def snapshot(self, *, brief: bool = False, effects: bool = True) -> Snapshot:
        return self._server.read(Snapshot, self._path, brief=brief, effects=effects)

    def events(self, after: int = 0, *, limit: int | None = None, cursor: str | None = None) -> Listing[EventView]:
        return self._server.listing(EventView, f"{self._path}/events", _or_every(limit), cursor, after=after)

    def effects(self, *, limit: int = 100, cursor: str | None = None) -> Listing[EffectView]:
        return self._server.listing(EffectView, f"{self._path}/effects", limit, cursor)

    def timeline(self, *, cursor: str | None = None, limit: int = 50_000) -> Timeline:
        return self._server.read(Timeline, f"{self._path}/timeline", cursor=cursor, limit=limit)

    def relatives(self, *, limit: int = 100, cursor: str | None = None) -> Listing[Snapshot]:
        return self._server.listing(Snapshot, f"{self._path}/relatives", limit, cursor)

    def writes_at_risk(
        self,
        *,
        before: str | None = None,
        checkpoint: int | None = None,
        retry: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing[EffectView]:
        point = {"before": before, "checkpoint": checkpoint, "retry": retry}
        return self._server.listing(EffectView, f"{self._path}/writes-at-risk", _or_every(limit), cursor, **point)

    def wait(self, timeout: float | None = None) -> Snapshot:
        """A snapshot, once the execution has ended or needs a person. It outlasts a restart of the server."""
        return self._block(self._at_rest, timeout)

    def result(self, timeout: float | None = None) -> R:
        """JSON data or, if it was started with the program itself and not its name, the typed result."""
        return self._outcome(self._block(self._ending(), timeout))

    def __await__(self) -> Generator[Any, None, R]:
        return self._outcome((yield from self._until(self._ending()).__await__()))

    def _at_rest(self, within: float) -> Snapshot | None:
        state = self._look(within, brief=True)
        if state.ended or state.needs_person:
            state = self._look(within)
        return state if state.ended or state.needs_person else None

    def _ending(self) -> Callable[[float], Snapshot | None]:
        may_read = False

        def look(within: float) -> Snapshot | None:
            nonlocal may_read
            state = self._look(within, brief=True)
            if not may_read or (state.ended and WITHHELD in (state.result, (state.error or "")[-len(WITHHELD) :])):
                self._client.principals._require("content", within)
                may_read = True
                state = self._look(within, brief=True)  # The permission may be newer than the first look.
            if state.status == "failed":  # A brief one has no traceback.
                return self._look(within, effects=False)
            return state if state.ended else None

        return look

    def _look(self, within: float, **options: bool) -> Snapshot:
        self._seen = self._server.send(Snapshot, Call("GET", self._path, options, within=within))
        return self._seen

    def _block(
        self, look: Callable[[float], Snapshot | None], timeout: float | None, stop: "_Stop | None" = None
    ) -> Snapshot:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        stream = Stream(self._server, f"{self._path}/events/stream", _may_be_at_rest, cursor="now")
        with contextlib.ExitStack() as stack:
            listening = False
            if stop:
                stop.wake = stream.news
            while True:
                stream.news.clear()
                if stop and stop.requested:
                    raise asyncio.CancelledError
                try:
                    if found := look(min(max(deadline - time.monotonic(), _SHORTEST_LOOK), _LONGEST_LOOK)):
                        return found
                    pause = float(_QUIET_SECONDS)
                    known = f"Execution {self.id} is {self._seen.status}. {self._seen.explanation or ''}".strip()
                except StoreUnavailable as outage:
                    pause, known = _OUTAGE_SECONDS, str(outage)
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"Gave up waiting after {timeout:g} seconds. {known}")
                if not listening:
                    listening = bool(stack.enter_context(stream))
                stream.news.wait(min(pause, left))

    async def _until(self, look: Callable[[float], Snapshot | None]) -> Snapshot:
        """On a thread of its own, since a long wait would take the place of others in the loop's pool."""
        stop, thread = _Stop(), ThreadPoolExecutor(1, "interlock-wait")
        try:
            return await asyncio.get_running_loop().run_in_executor(thread, partial(self._block, look, None, stop))
        finally:
            stop.request()
            thread.shutdown(wait=False)

    def _outcome(self, state: Snapshot) -> R:
        if state.erased:
            raise Erased(state.explanation or "")
        if state.status == "cancelled":
            raise ExecutionFailed(f"Execution {self.id} was cancelled.")
        if state.status == "failed":
            raise ExecutionFailed(f"Execution {self.id} failed: {state.error}") from _cause(state)
        result: R = state.result
        if self._program:
            with contextlib.suppress(Unstorable):  # The server's revision has another result type.
                result = self._program.signature.result.decode(dump(state.result))
        return result

    def _command(self, kind: str, guards: Guards, /, **payload: Any) -> Receipt:
        return self._client._command(kind, self.id, payload, **guards)


class _Stop:
    def __init__(self) -> None:
        self.requested = False
        self.wake = threading.Event()

    def request(self) -> None:
        self.requested = True
        self.wake.set()


def _may_be_at_rest(event: str, data: str) -> bool:
    return event in ("end", "problem") or (event == "state" and json.loads(data)["needs_person"])


def _cause(state: Snapshot) -> Exception:
    """Of a class of that name that this process has loaded, if any. Nothing is imported on a server's word."""
    name, _, message = (state.error or "").partition(": ")
    lineage = [("builtins", name)] if name.isidentifier() else []
    cause = rebuild(Failure(name if lineage else "Exception", message, lineage, [message]))
    cause.add_note(state.traceback or "")
    return cause


def _or_every(limit: int | None) -> int:
    return EVERY if limit is None else limit
