"""One connection to a server: JSON-RPC in either era of MCP, presented in one form."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from ..core.errors import InterlockError, NotPerformed
from ..core.values import dump
from .addresses import Address
from .link import ASKS, LATE_REPLY, BadReply, Json, Lost, Peer, ProtocolError, Refused, Unreachable, object_of
from .over_stdio import OverStdio
from .pending import Outbox, Pending
from .routes import Route
from .wire import HANDSHAKE, INTERLOCK, META, MODERN, Transport, decode, replied_to

_OF_THE_ERA = ("resultType", "ttlMs", "cacheScope")
_ENVELOPE = tuple(META + key for key in ("protocolVersion", "clientInfo", "clientCapabilities", "logLevel"))
_PROBE_SECONDS = 5.0
"""Some servers of the handshake era do not answer a method that they do not know."""
_TELLING_SECONDS = 5.0
_AMBIGUOUS = "Interlock cannot tell which call this question is for. Set one_at_a_time on the route."
_MAX_ROUNDS = 100
_MAX_OPEN_ASKS = 32
_MAX_GIVEN_UP = 64
_MAX_ECHOES = 8
_OF_AN_ERROR = frozenset(("code", "message", "data", "content", "type", "text", "isError"))


class Owner(Protocol):
    def hear(self, method: str, params: Json) -> None:
        """A notification that belongs to no request."""

    def sole_listener(self) -> Peer | None: ...

    def suspect(self) -> None:
        """A request was given up on, so the server may be hung."""


class _Declined(Exception):
    pass


class Connection:
    def __init__(self, name: str, route: Route, address: Address, limit: int, owner: Owner) -> None:
        self.server = f"The MCP server {name!r}"
        self.info: Json = {}
        self.capabilities: Json = {}
        self.instructions: str | None = None
        self.log_level: str | None = None
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.callers: set[Pending] = set()
        """The requests that are made for someone, as opposed to the gateway's own."""
        self._owner, self._scrubber, self._error_scrubber = owner, address.scrubber, address.error_scrubber
        self._offered: Json = {"elicitation": {"form": {}, "url": {}}}
        self._offered |= {"sampling": {}} if route.sampling else {}
        self._offered |= {"roots": {"listChanged": True}} if route.roots else {}
        self._ids = itertools.count(1)
        self._sent: dict[int, Pending] = {}
        self._given_up: dict[int, Peer] = {}
        """The latest tool calls that were cancelled. A reply that still comes is evidence."""
        self._recent: deque[Json] = deque(maxlen=_MAX_ECHOES)
        """What was last sent over stdio. A server that logs it to stdout would seem to ask or answer."""
        self._unasked: set[asyncio.Task[None]] = set()
        self._abandoned = 0
        """The last id when a call was given up. It may still ask, until a later reply shows that the server knows."""
        self.transport: Transport
        if address.url:
            from .over_http import OverHttp

            self.transport = OverHttp(name, address, limit, self)
        else:
            self.transport = OverStdio(name, address, limit, self)

    @property
    def modern(self) -> bool:
        return self.transport.version == MODERN

    @property
    def busy(self) -> bool:
        return any(pending.outbox for pending in self._sent.values())

    async def open(self, *, probe: bool) -> None:
        await self.transport.open()
        if probe and await self._discover():
            return
        self.transport.version = None
        hello = {"protocolVersion": HANDSHAKE[-1], "capabilities": self._offered, "clientInfo": INTERLOCK}
        try:
            result = await self.request("initialize", hello)
        except ProtocolError:
            # A slow starter has read the probe by now, and holds us to its era.
            if await self._discover():
                return
            raise
        if (version := result.get("protocolVersion")) not in HANDSHAKE:
            raise BadReply(f"{self.server} speaks version {str(version)[:40]!r} of MCP, which Interlock does not.")
        self.transport.version = version
        self._adopt(result, result.get("serverInfo"))
        self.notify("notifications/initialized")
        await self.transport.flush()
        await self.transport.watch()

    async def _discover(self) -> bool:
        seconds = None if self.transport.tells_streams else _PROBE_SECONDS
        self.transport.version = MODERN
        try:
            result = await self.request("server/discover", {}, seconds=seconds)
        except (ProtocolError, BadReply, Lost):
            if self.lost.done():
                raise
            return False
        if not isinstance(versions := result.get("supportedVersions"), list) or MODERN not in versions:
            return False
        self._adopt(result, object_of(result.get("_meta")).get(META + "serverInfo"))
        return True

    def _adopt(self, result: Json, info: Any) -> None:
        self.info = object_of(info)
        self.capabilities = {name: object_of(each) for name, each in object_of(result.get("capabilities")).items()}
        self.instructions = text if isinstance(text := result.get("instructions"), str) else None

    def notify(self, method: str) -> None:
        self.transport.send({"jsonrpc": "2.0", "method": method})

    async def request(
        self,
        method: str,
        params: Json,
        peer: Peer | None = None,
        *,
        seconds: float | None = None,
        schema: Any = None,
        leave_by: float | None = None,
    ) -> Json:
        """One that has not begun to leave at the loop's time `leave_by` is never sent."""
        if self.lost.done():
            raise Unreachable(f"{self.lost.result()} Nothing was sent.")
        pending = Pending(
            peer,
            seconds,
            lambda: Lost(f"{self.server} did not reply within {seconds:g} seconds.{self.transport.remarks()}"),
        )
        why = "The call is over."
        if peer:
            self.callers.add(pending)
        try:
            result = await self._round(pending, method, params, schema, leave_by)
            for _ in range(_MAX_ROUNDS):
                if not (self.modern and result.get("resultType") == "input_required"):
                    break
                answers = await self._gather_input(pending, result)
                try:
                    result = await self._round(pending, method, params | answers, schema)
                except NotPerformed as error:  # The first round did leave.
                    raise Lost(f"{self.server} was lost before it got the answer to its question.") from error
            else:
                raise BadReply(f"{self.server} asked for input more than {_MAX_ROUNDS} times in one request.")
            self.callers.discard(pending)
            if pending.outbox and pending.outbox.telling:
                await asyncio.wait([pending.outbox.telling], timeout=_TELLING_SECONDS)
            return _plain(result) if self.modern and method != "server/discover" else result
        except (InterlockError, asyncio.CancelledError) as error:
            why = str(error) if isinstance(error, InterlockError) else why
            crossed = pending.result
            if peer and method == "tools/call" and crossed and crossed.get("resultType") != "input_required":
                Outbox(peer).put(LATE_REPLY, _plain(crossed))
            raise
        finally:
            self.callers.discard(pending)
            pending.close(why)

    async def _round(
        self, pending: Pending, method: str, params: Json, schema: Any, leave_by: float | None = None
    ) -> Json:
        request_id = next(self._ids)
        meta = {key: value for key, value in object_of(params.get("_meta")).items() if key not in _ENVELOPE}
        if "progressToken" in meta:  # Two clients may choose the same one.
            pending.progress_token, meta["progressToken"] = meta["progressToken"], request_id
        if self.modern:
            answers = pending.outbox.peer.answers if pending.outbox else self._offered
            meta[META + "protocolVersion"], meta[META + "clientInfo"] = MODERN, INTERLOCK
            meta[META + "clientCapabilities"] = {name: answers[name] for name in self._offered if name in answers}
            if level := object_of(params.get("_meta")).get(META + "logLevel", self.log_level):
                meta[META + "logLevel"] = level
        params = params | {"_meta": meta} if meta or "_meta" in params else params
        try:
            self._send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}, schema)
        except (TypeError, UnicodeError, RecursionError):
            raise Refused("The request cannot be written as JSON, so nothing was sent.", "invalid_arguments") from None
        self._sent[request_id] = pending
        timer = leave_by and asyncio.get_running_loop().call_at(leave_by, self._recall, request_id)
        try:
            return await pending.reply
        except (Lost, BadReply, asyncio.CancelledError) as error:
            if self._give_up(request_id, method, pending, error) and isinstance(error, InterlockError):
                raise Unreachable(f"{error} Nothing was sent.") from None
            raise
        finally:
            self._sent.pop(request_id, None)
            if timer:
                timer.cancel()

    def _send(self, message: Json, schema: Any = None) -> None:
        self.transport.send(message, schema)
        # A ping and its answer are the same in both directions.
        if not self.transport.tells_streams and message.get("method") != "ping" and message.get("result") != {}:
            self._recent.append(message)

    def _recall(self, request_id: int) -> None:
        if self.transport.withdraw(request_id):
            self.fail(request_id, Unreachable(f"{self.server} did not take the call in time, so nothing was sent."))
            self._owner.suspect()

    def _give_up(self, request_id: int, method: str, pending: Pending, why: BaseException) -> bool:
        """True if the request never left."""
        never_left = self.transport.withdraw(request_id)
        if self.lost.done() or method in ("initialize", "server/discover"):
            return never_left
        is_running = request_id in self._sent and not never_left
        if is_running:
            self.transport.cancel(request_id)
        if pending.outbox and is_running and method == "tools/call" and not self.transport.tells_streams:
            self._given_up[request_id] = pending.outbox.peer
            if len(self._given_up) > _MAX_GIVEN_UP:
                del self._given_up[next(iter(self._given_up))]
        if pending.outbox and is_running:
            self._abandoned = 0 if self.modern else next(self._ids)
        if pending.outbox and (is_running or isinstance(why, Lost)):
            self._owner.suspect()
        return never_left

    async def _gather_input(self, pending: Pending, result: Json) -> Json:
        """What the next round adds to the request. The server asked for that round, so it is no repeat."""
        state = {"requestState": result["requestState"]} if "requestState" in result else {}
        wanted = object_of(result.get("inputRequests"))
        if not wanted and not state:
            raise BadReply(f"{self.server} said that it needs input, and not which.")

        async def answer_all() -> Json:
            if not wanted:
                await asyncio.sleep(0.25)
                return state
            peer = pending.outbox.peer if pending.outbox else None
            answers = {}
            for key, each in wanted.items():
                answers[key] = await self._ask(
                    peer, str(object_of(each).get("method")), object_of(object_of(each).get("params"))
                )
            return state | {"inputResponses": answers}

        pending.next_round()
        task = asyncio.create_task(answer_all())
        if wanted:
            pending.asking(object(), task)
        await asyncio.wait([task, pending.reply], return_when=asyncio.FIRST_COMPLETED)
        if pending.reply.done():
            await pending.reply
        try:
            return task.result()
        except _Declined as reason:
            raise ProtocolError(
                f"{self.server} needs input that it cannot get. {reason}", {"code": -32021, "message": str(reason)}
            ) from None
        except InterlockError as error:  # Whatever kind it is, it is no proof that the server did nothing.
            raise ProtocolError(
                f"{self.server} got no answer to its question: {error}", getattr(error, "error", None)
            ) from error

    async def _ask(self, peer: Peer | None, method: str, params: Json) -> Json:
        kind = ASKS.get(method)
        if kind not in self._offered:
            raise _Declined(f"The route does not allow {kind or method[:80]}.")
        if peer and kind in peer.answers:
            if params.get("mode") == "url" and "url" not in object_of(peer.answers[kind]):
                raise _Declined("The caller does not support elicitation by URL.")
            return await peer.ask(method, params)
        if kind == "roots":
            return {"roots": []}
        raise _Declined(f"The caller does not support {kind}." if peer else _AMBIGUOUS)

    # For the transport.

    def receive(self, data: bytes, request_id: int | None = None) -> bool:
        message = decode(data)
        batch = message if isinstance(message, list) else [message]
        if not batch or not all(isinstance(each, dict) and "jsonrpc" in each for each in batch):
            return self._unreadable(data)
        if message in self._recent:
            return False
        try:
            batch = list(map(self._scrubbed, batch))
        except RecursionError:
            return self._unreadable(data)
        for each in batch:
            if not isinstance(method := each.get("method"), str):
                self._settle(each, request_id)
            elif isinstance(each.get("id"), int | str):
                self._be_asked(each["id"], method, object_of(each.get("params")), request_id)
            else:
                self._be_told(method, object_of(each.get("params")), request_id)
        return True

    def _unreadable(self, data: bytes) -> bool:
        if (answered := replied_to(data, data)) and b'"jsonrpc"' in data:
            self.fail(answered, BadReply(f"{self.server} sent a reply that is not JSON, or is nested too deeply."))
        return False

    def _scrubbed(self, message: Json) -> Json:
        if self._error_scrubber:
            for key in ("error", "result"):
                if key in message and (key == "error" or object_of(message[key]).get("isError")):
                    message[key] = self._error_scrubber.data(message[key], _OF_AN_ERROR)
        # Looked for in JSON as we write it, since the server may escape any character.
        if self._scrubber and (clean := self._scrubber.json(written := dump(message))) is not written:
            return object_of(decode(clean))
        return message

    def _settle(self, message: Json, stream_id: int | None) -> None:
        # An error over HTTP may have no id, or one that the server made up.
        request_id = message["id"] if type(message.get("id")) is int else stream_id
        if request_id is None:
            return
        if request_id > self._abandoned:
            self._abandoned = 0
        if isinstance(error := message.get("error"), dict):
            said = f"{str(error.get('message'))[:1000]!r} (code {str(error.get('code'))[:20]})"
            self.fail(request_id, ProtocolError(f"{self.server} answered with an error: {said}", error))
        elif not isinstance(result := message.get("result"), dict):
            self.fail(request_id, BadReply(f"{self.server} sent a reply that has neither a result nor an error."))
        elif pending := self._sent.pop(request_id, None):
            pending.result = result
            if not pending.reply.done():
                pending.reply.set_result(result)
        elif (peer := self._given_up.pop(request_id, None)) and result.get("resultType") != "input_required":
            Outbox(peer).put(LATE_REPLY, _plain(result))

    def _concerned(self, stream_id: int | None) -> Pending | None:
        """The request that a message is about, if that can be told."""
        if stream_id is not None:
            return self._sent.get(stream_id)
        waiting = [pending for pending in self._sent.values() if pending.outbox]
        return waiting[0] if len(waiting) == 1 and not self._abandoned else None

    def _be_told(self, method: str, params: Json, stream_id: int | None) -> None:
        if method == "notifications/progress":
            pending = self._sent.get(token) if type(token := params.get("progressToken")) is int else None
            if pending and pending.outbox and pending.progress_token is not None:
                pending.outbox.put(method, params | {"progressToken": pending.progress_token})
        elif method == "notifications/cancelled":
            for caller in self.callers:
                if isinstance(key := params.get("requestId"), int | str) and key in caller.asks:
                    caller.asks[key].cancel(f"{self.server} withdrew its question.")
        elif method == "notifications/message" and (pending := self._concerned(stream_id)) and pending.outbox:
            pending.outbox.put(method, params)
        else:
            self._owner.hear(method, _plain(params))

    def _be_asked(self, key: int | str, method: str, params: Json, stream_id: int | None) -> None:
        pending = self._concerned(stream_id)
        if pending and key in pending.asks:  # It was logged to stdout as well.
            return
        peer = pending.outbox.peer if pending and pending.outbox else None
        if method == "roots/list" and not self.callers:
            peer = self._owner.sole_listener()
        if len(self._unasked) >= _MAX_OPEN_ASKS:
            peer = None
        self._unasked.add(task := asyncio.create_task(self._answer(key, peer, method, params)))
        task.add_done_callback(self._unasked.discard)
        if pending and peer and method in ASKS:
            pending.asking(key, task)

    async def _answer(self, key: int | str, peer: Peer | None, method: str, params: Json) -> None:
        reply: Json = {"error": {"code": -32603, "message": "The question was not answered."}}
        try:
            reply = {"result": {} if method == "ping" else await self._ask(peer, method, params)}
        except _Declined as reason:
            reply = {"error": {"code": -32600 if method in ASKS else -32601, "message": str(reason)}}
        except Exception as error:
            reply = {"error": error.error} if isinstance(error, ProtocolError) and error.error else reply
        finally:
            if not self.lost.done():
                with contextlib.suppress(Unreachable):
                    self._send({"jsonrpc": "2.0", "id": key} | reply)

    def awaits(self, request_id: int) -> bool:
        return request_id in self._sent

    def fail(self, request_id: int, error: Exception) -> None:
        if pending := self._sent.pop(request_id, None):
            pending.fail(error)

    def lose(self, why: str, kind: Callable[[str], Exception] = Lost) -> None:
        if self.lost.done():
            return
        self.lost.set_result(message := f"{self.server} {why}{self.transport.remarks()}")
        for pending in {*self._sent.values(), *self.callers}:
            pending.fail(kind(message))
        for task in self._unasked:
            task.cancel(message)


def _plain(result: Json) -> Json:
    """Without what only the stateless era has."""
    for key in _OF_THE_ERA:
        result.pop(key, None)
    if isinstance(meta := result.get("_meta"), dict):
        meta.pop(META + "serverInfo", None)
        meta.pop(META + "subscriptionId", None)
        if not meta:
            del result["_meta"]
    return result
