"""The work for one request, which is also the peer of the servers that it reaches.

A client of the stateless era cannot be asked anything. It gets the questions as a result, and sends its request again
with the answers. The work waits meanwhile, so that all those rounds are one call.
"""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from mcp.shared.exceptions import MCPError
from mcp_types import CONNECTION_CLOSED, INVALID_PARAMS, LOG_LEVEL_META_KEY
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ..gateway.link import Json
from .calls import Call
from .exchanges import Context, Exchange, answerable, ask, declined, is_loud_enough, tell

OF_A_ROUND = ("inputResponses", "requestState")
_MAY_NEED_INPUT = ("tools/call", "prompts/get", "resources/read")
_KEPT_SECONDS = 30 * 60
_MAX_KEPT = 256
"""For each principal."""


class _Question(NamedTuple):
    request: Json
    answer: asyncio.Future[Json]


class Work:
    def __init__(self, context: Context, exchange: Exchange, do: Callable[["Work"], Coroutine[Any, Any, Json]]) -> None:
        self.call: Call | None = None
        self._first, self._client = context, exchange.client
        self._context: Context | None = context
        """Of the round that is under way."""
        self._stateless = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._questions: dict[str, _Question] = {}
        self._news: asyncio.Future[None] | None = None
        self._task = asyncio.create_task(do(self))
        self._task.add_done_callback(self._wake)
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())  # Its client may be gone.

    @property
    def answers(self) -> Json:
        return {} if self._stateless and self._first.method not in _MAY_NEED_INPUT else answerable(self._first)

    @property
    def between_rounds(self) -> bool:
        return self._stateless and self._context is None

    async def notify(self, method: str, params: Json) -> None:
        if not (context := self._context):
            return
        meta = (context.params or {}).get("_meta") or {}
        least = meta.get(LOG_LEVEL_META_KEY) if self._stateless else self._client.log_level
        if method == "notifications/progress" and meta.get("progressToken") is not None:
            await tell(context, method, params | {"progressToken": meta["progressToken"]})
        elif method == "notifications/message" and is_loud_enough(params, least):
            await tell(context, method, params)

    async def ask(self, method: str, params: Json) -> Json:
        if method == "elicitation/create":
            mode, modes = params.get("mode", "form"), self.answers.get("elicitation")
            if modes is None or mode not in (modes or ("form",)):
                raise declined("The client does not support this mode of elicitation.")
        if not self._stateless:
            return await ask(self._first, method, params)
        key, answer = secrets.token_hex(8), asyncio.get_running_loop().create_future()
        self._questions[key] = question = _Question({"method": method, "params": params}, answer)
        self._wake()
        try:
            return await question.answer
        finally:
            del self._questions[key]

    def is_repeated_by(self, context: Context) -> bool:
        first, again = self._first.params or {}, context.params or {}
        same = all((first.get(key) or None) == (again.get(key) or None) for key in ("name", "uri", "arguments"))
        return same and context.method == self._first.method

    def take_answers(self, answers: Json) -> None:
        for key, question in self._questions.items():
            if key in answers and not question.answer.done():
                question.answer.set_result(answers[key])

    def open_questions(self) -> Json:
        return {key: question.request for key, question in self._questions.items() if not question.answer.done()}

    async def round(self, context: Context, exchange: Exchange) -> Json | None:
        """The result, or None if the client has to answer `open_questions` first."""
        self._context, exchange.on_cancelled = context, self._cancel
        exchange.hung_up.add_done_callback(self._wake)
        try:
            while not (self._task.done() or exchange.hung_up.done() or self.open_questions()):
                self._news = asyncio.get_running_loop().create_future()
                await self._news
            if exchange.hung_up.done():
                raise MCPError(CONNECTION_CLOSED, "Connection closed")
        except BaseException:
            self.abandon()
            raise
        finally:
            self._context = None
        if not self._task.done():
            return None
        if self._task.cancelled():
            raise MCPError(CONNECTION_CLOSED, "Interlock is stopping.")
        call = self.call
        exchange.on_written, exchange.on_cancelled = (call.delivered, call.cancel) if call else (None, None)
        return self._task.result()

    def abandon(self) -> None:
        """Nobody waits for it any more. A tool call goes on as an execution."""
        self._task.cancel()

    def _cancel(self) -> None:
        if self.call:
            self.call.cancel()
        self.abandon()

    def _wake(self, _: object = None) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


class Unfinished:
    """One principal's work that waits for its next round."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Work, asyncio.TimerHandle]] = {}

    def keep(self, work: Work) -> Json:
        """Returns the result that asks for the next round."""
        if len(self._kept) >= _MAX_KEPT:
            self._drop(next(iter(self._kept)))
        state = secrets.token_urlsafe(24)
        self._kept[state] = work, asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._drop, state)
        return {"resultType": "input_required", "inputRequests": work.open_questions(), "requestState": state}

    def resume(self, context: Context) -> Work:
        params = context.params or {}
        state = str(params.get("requestState"))
        if state not in self._kept or not self._kept[state][0].is_repeated_by(context):
            raise MCPError(
                INVALID_PARAMS,
                "This requestState is used up, has expired or belongs to another request, so nothing was done. Send "
                "the request without it: a write that is still open is joined, and not made again.",
            )
        work = self._take(state)
        work.take_answers(params.get("inputResponses") or {})
        return work

    def _take(self, state: str) -> Work:
        work, expiry = self._kept.pop(state)
        expiry.cancel()
        return work

    def _drop(self, state: str) -> None:
        self._take(state).abandon()
