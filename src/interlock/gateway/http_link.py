"""The link to a gateway in another process.

Each request has a connection of its own, on which a token is got and then spent. So none is ever lost on a connection
that went stale, any event loop will do, and the gateway sees at once when the worker is gone.
"""

import asyncio
import contextlib
import functools
import logging
import ssl
import time
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
import msgspec

from ..core import problems
from ..core.errors import InterlockError, NotPerformed, StoreError
from ..core.failures import for_log
from ..core.records import Passage
from ..core.text import shorten
from ..core.values import dump
from ..journal.journal import Journal
from ..journal.reader import Reader
from ..settings import Settings, is_loopback
from . import frames, tokens
from .link import Bearer, Description, Json, Lost, Peer, Refused, Unreachable

_log = logging.getLogger("interlock")
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 30
"""Beyond the time for which a gateway may wait for its store."""
_CANCEL_SECONDS = 5
_BUSY_PAUSES = (0.05, 0.1, 0.2, 0.4, *[1.0] * 9)
_RELISTEN_SECONDS = 1.0
_RESTART_SECONDS = 30.0
_RESTART_PAUSE = 0.25
_OF_A_RESTART = ("unknown_token", "not_ready", "store_unavailable")
_MAY_PASS = ("too_many_requests", "token_expired")


class GatewayAway(Unreachable):
    """The gateway itself is down or stopping, as during its restart."""


class HttpLink:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        assert settings.gateway
        self._url, self._login, self._journal = settings.gateway, settings.gateway_token, journal
        self._name = f"The gateway at {self._url}"
        self._timeout = httpx2.Timeout(_SILENCE_SECONDS + settings.store_timeout_seconds, connect=_CONNECT_SECONDS)
        self._descriptions: dict[tuple[str, str, str, str], Description] = {}
        self._closed = False
        self._awaited_until: float | None = None
        parts = urlsplit(self._url)
        self._tls = ssl.create_default_context() if parts.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            _log.warning("Tokens and calls go to the gateway at %s unencrypted. Use https.", parts.netloc)

    async def routes(self, bearer: Bearer) -> list[str]:
        return msgspec.convert(await self._look(None, "list", bearer), list[str])

    async def describe(self, route: str, bearer: Bearer) -> Description:
        described = msgspec.convert(await self._look(route, "describe", bearer), Description)
        key = (route, bearer.tenant, bearer.principal, bearer.scope)
        if key not in self._descriptions or dump(self._descriptions[key]) != dump(described):
            self._descriptions[key] = described
        return self._descriptions[key]

    def known(self, route: str, bearer: Bearer) -> Description | None:
        """Only the gateway can tell how fresh a description is."""
        return None

    async def call(
        self, route: str, tool: str, arguments: Json, bearer: Bearer, peer: Peer, *, pin: str, meta: Json
    ) -> Json:
        body = frames.ToolCall(tool, arguments, pin, meta, answers=peer.answers)
        result: Json = await self._send(route, "call", body, bearer, peer)
        return result

    async def request(self, route: str, method: str, params: Json, bearer: Bearer, peer: Peer) -> Json:
        body = frames.OtherRequest(method, params, answers=peer.answers)
        result: Json = await self._send(route, "request", body, bearer, peer)
        return result

    async def listen(self, route: str, bearer: Bearer, peer: Peer) -> None:
        while not self._closed:
            with contextlib.suppress(Lost, Unreachable):
                await self._send(route, "listen", frames.Asking(answers=peer.answers), bearer, peer)
            await asyncio.sleep(_RELISTEN_SECONDS)

    def close(self) -> None:
        self._closed = True

    async def _look(self, route: str | None, action: str, bearer: Bearer) -> Any:
        """Every call begins with a look, so this is where a restart is sat out: no call's deadline runs yet."""
        while True:
            try:
                seen = await self._send(route, action, frames.Asking(), bearer, None)
            except Lost as error:
                raise Unreachable(f"{error} No call was sent.") from None
            except GatewayAway:
                if self._awaited_until is None:
                    self._awaited_until = time.monotonic() + _RESTART_SECONDS
                    _log.warning("%s is not there. Waiting up to %g seconds for it.", self._name, _RESTART_SECONDS)
                if time.monotonic() >= self._awaited_until:
                    raise
                await asyncio.sleep(_RESTART_PAUSE)
            else:
                self._awaited_until = None
                return seen

    async def _send(self, route: str | None, action: str, body: Any, bearer: Bearer, peer: Peer | None) -> Any:
        if self._closed:
            raise Unreachable("The link to the gateway has been closed, so nothing was sent.")
        try:
            content = dump(body)
        except (TypeError, ValueError, RecursionError) as error:
            raise Refused(f"The request is not JSON ({type(error).__name__}).", "invalid_arguments") from None
        path = "/routes" if route is None else f"/routes/{quote(route, safe='').replace('.', '%2E')}"
        # No proxy from the environment and no redirect, either of which would take the login elsewhere.
        async with httpx2.AsyncClient(
            base_url=f"{self._url}/api/v1", verify=self._tls, trust_env=False, timeout=self._timeout
        ) as http:
            token = await self._exchange(http, tokens.GATEWAY if route is None else tokens.ROUTE + route, bearer)
            http.headers.update({"Authorization": f"Bearer {token}", "Content-Type": "application/json"})
            stream = _Stream(http, path, peer, self._name)
            reading = asyncio.create_task(
                self._post(http, path if route is None else f"{path}/{action}", content, stream)
            )
            why = "The call has ended."
            try:
                ends: list[asyncio.Future[Any]] = [reading, stream.broken]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                if not reading.done():
                    raise Lost(stream.broken.result())
                if isinstance(outcome := reading.result(), httpx2.Response):
                    raise await self._turned_away(outcome, bearer if action == "call" else None)
                if isinstance(outcome, frames.Failure):
                    raise frames.error_of(outcome)
                return outcome.value
            except InterlockError as error:
                why = str(error)
                raise
            finally:
                await stream.close(reading, why)

    async def _post(
        self, http: httpx2.AsyncClient, path: str, content: bytes, stream: "_Stream"
    ) -> frames.Result | frames.Failure | httpx2.Response:
        try:
            async with http.stream("POST", path, content=content) as response:
                if response.headers.get("content-type") != frames.MEDIA_TYPE:
                    await response.aread()
                    return response
                return await stream.read(response)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise self._unreachable(error) from None
        except httpx2.HTTPError as error:
            raise Lost(f"{self._name} was lost during the request ({type(error).__name__}).") from None

    async def _exchange(self, http: httpx2.AsyncClient, audience: str, bearer: Bearer) -> str:
        """No call has left yet, so this may be tried again, and any failure means that nothing was sent."""
        form = tokens.exchange_form(audience, bearer, self._login, self._journal.store.key)
        try:
            for pause in (*_BUSY_PAUSES, None):
                if (response := await http.post("/token", data=form)).status_code != 429 or pause is None:
                    break
                await asyncio.sleep(pause)
        except httpx2.HTTPError as error:
            raise self._unreachable(error) from None
        with contextlib.suppress(msgspec.MsgspecError):
            if response.status_code == 200:
                return msgspec.json.decode(response.content, type=_Issued).access_token
        if response.status_code in (502, 503, 504) and not self._refusal(response):  # From a proxy before it.
            raise GatewayAway(f"{self._name} cannot be reached (HTTP {response.status_code}), so nothing was sent.")
        raise self._refusal(response) or Unreachable(
            f"What answers at {self._url} is not an Interlock gateway (HTTP {response.status_code}), so nothing was "
            "sent. Check the `gateway` setting, and that `interlock gateway` runs there."
        )

    def _unreachable(self, error: Exception) -> Unreachable:
        return GatewayAway(
            f"{self._name} cannot be reached ({type(error).__name__}), so nothing was sent. Start `interlock gateway` "
            "there, or correct the `gateway` setting."
        )

    def _refusal(self, response: httpx2.Response) -> NotPerformed | None:
        """The gateway's own word that it did not take this request on."""
        try:
            said = msgspec.json.decode(response.content, type=_Refusal)
        except msgspec.MsgspecError:
            return None
        is_problem = response.headers.get("content-type") == problems.MEDIA_TYPE
        if not (is_problem or said.error_description) or said.code == "internal":
            return None
        if response.status_code in (404, 405):
            return None
        message = f"{self._name} sent nothing: {shorten(said.detail or said.error_description, 1000)}"
        if said.code in _OF_A_RESTART:
            return GatewayAway(message)
        return Unreachable(message) if said.code in _MAY_PASS else Refused(message, said.code)

    async def _turned_away(self, response: httpx2.Response, dispatch: Bearer | None) -> InterlockError:
        refusal = self._refusal(response)
        if refusal is None:
            return Lost(f"{self._name} gave no usable answer (HTTP {response.status_code}).")
        # Something on the way may have sent the request twice. Then this is the answer to the second.
        if refusal.code == "replayed" or (dispatch and await asyncio.to_thread(self._may_have_passed, dispatch)):
            return Lost(f"{self._name} had taken this request on before, and did not send it again.")
        return refusal

    def _may_have_passed(self, bearer: Bearer) -> bool:
        def passed(db: Reader) -> bool:
            passage = db.lookup(Passage, bearer.effect_id or "", bearer.dispatch)
            return passage is not None and db.effect(passage.effect_id).state == "dispatched"  # Else it is a check.

        try:
            return self._journal.read(passed)
        except StoreError:
            return True


class _Issued(msgspec.Struct):
    access_token: str


class _Refusal(msgspec.Struct):
    """Problem details, or the token endpoint's error as OAuth has it."""

    code: str
    detail: str = ""
    error_description: str = ""


class _Stream:
    """One request's frames, and the questions that are open on it."""

    def __init__(self, http: httpx2.AsyncClient, path: str, peer: Peer | None, name: str) -> None:
        self._http, self._path, self._peer, self._name = http, path, peer, name
        self._questions: dict[int, asyncio.Task[None]] = {}
        self.broken: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Why the request cannot go on, although its stream is open."""

    async def read(self, response: httpx2.Response) -> frames.Result | frames.Failure:
        async with contextlib.aclosing(_lines(response)) as lines:
            async for line in lines:
                match frame := frames.decode(line):
                    case frames.Result() | frames.Failure():
                        return frame
                    case frames.Notice() if self._peer:
                        try:
                            await self._peer.notify(frame.method, frame.params)
                        except Exception as error:  # A listener's fault must not put a write in doubt.
                            _log.debug("A notification was not delivered: %s", for_log(error))
                    case frames.Question() if self._peer:
                        self._questions[frame.id] = task = asyncio.create_task(self._answer(self._peer, frame))
                        task.add_done_callback(functools.partial(self._questions.pop, frame.id))
                    case frames.Withdrawal() if frame.id in self._questions:
                        self._questions[frame.id].cancel(frame.why)
        raise Lost(f"{self._name} hung up before the reply.")

    async def _answer(self, peer: Peer, question: frames.Question) -> None:
        try:
            answer = dump(frames.Answer(question.id, frames.Result(await peer.ask(question.method, question.params))))
        except Exception as error:
            told = error if isinstance(error, InterlockError) else InterlockError("The question was not answered.")
            answer = dump(frames.Answer(question.id, frames.failure_of(told)))
        try:
            response = await self._http.post(f"{self._path}/answer", content=answer)
            fault = None if response.is_success else f"HTTP {response.status_code}"
        except httpx2.HTTPError as error:
            fault = type(error).__name__
        if fault and not self.broken.done():  # The deadline stands still for a question, so nothing else would end it.
            self.broken.set_result(f"{self._name} did not take the answer to a question ({fault}).")

    async def close(self, reading: asyncio.Task[Any], why: str) -> None:
        for task in self._questions.values():
            task.cancel(why)
        try:
            if self._peer and not reading.done():  # Hanging up is not enough: a write outlives its worker.
                with contextlib.suppress(httpx2.HTTPError):
                    await self._http.post(f"{self._path}/cancel", timeout=_CANCEL_SECONDS)
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)


async def _lines(response: httpx2.Response) -> AsyncGenerator[bytes, None]:
    """The library's own would also break at U+2028 and its like, which JSON leaves as they are."""
    begun: list[bytes] = []
    async for chunk in response.aiter_bytes():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun.clear()
        begun.append(rest)
