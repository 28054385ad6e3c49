"""Hearing a server while it works on a call: its progress is streamed, and its questions go to a person."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from ..core.errors import Denied, Parked, UsageError
from ..core.questions import Request
from ..core.text import shorten, storable, visible
from ..engine.asking import Asking
from ..engine.flights import Flight
from ..engine.scheduler import Pending
from ..gateway.link import ASKS, LATE_REPLY, Json, Peer
from .results import accepted, as_reply

_ELICITATION = "elicitation/create"
_MAX_STREAMED = 100_000
"""Characters of one call's progress. All of it is kept if the call fails."""
_DONE = "done"


class ClientGone(Exception):
    """The client left without answering, so the question goes to the inbox."""


class Attendant:
    """`client` is whoever made the call over MCP. It is told everything, and asked what it can answer."""

    def __init__(self, flight: Flight, client: Peer | None = None, clients_token: Any = None) -> None:
        self.progress_token = flight.effect.id if clients_token is None else clients_token
        self._flight, self._client, self._client_wants_progress = flight, client, clients_token is not None
        self._questions: list[Asking] = []
        self._streamed = 0

    @property
    def answers(self) -> Json:
        return {**(self._client.answers if self._client else {}), "elicitation": {"form": {}, "url": {}}}

    async def notify(self, method: str, params: Json) -> None:
        if method == LATE_REPLY:
            self._flight.hear_late(lambda: accepted(as_reply(params)))
            return
        is_progress = method == "notifications/progress"
        if is_progress and self._streamed < _MAX_STREAMED and not self._flight.landed:
            self._streamed += len(line := _progress_line(params))
            self._flight.emit(line)
        if self._client and (self._client_wants_progress or not is_progress):
            await self._client.notify(method, params)

    async def ask(self, method: str, params: Json) -> Json:
        if self._client and _can_answer(self._client, method, params):
            self._flight.suspend_deadline(question := Pending(None))
            try:
                return await self._client.ask(method, params)
            except ClientGone:
                pass
            finally:
                self._flight.resume_deadline(question)
        if method != _ELICITATION:
            raise UsageError(f"Nobody is there to answer {method}.")
        self._questions.append(asking := Asking.of(_request(self._flight.effect.name, params)))
        try:
            answer = await asking.wait_in(self._flight)
        except Denied:
            return {"action": "decline"}
        except Parked:
            raise asyncio.CancelledError from None
        finally:
            self._questions.remove(asking)
        return {"action": "accept"} if params.get("mode") == "url" else {"action": "accept", "content": answer}

    def close(self, why: str) -> None:
        """Before the call's outcome is recorded, so that its questions are closed with the reason."""
        for asking in self._questions:
            asking.withdraw(why)


def _can_answer(client: Peer, method: str, params: Json) -> bool:
    modes = client.answers.get(ASKS.get(method, ""))
    if method != _ELICITATION or modes is None:
        return modes is not None
    return params.get("mode", "form") in (modes or ("form",))  # Clients that name no mode have forms only.


def _progress_line(params: Json) -> str:
    count = "/".join(f"{each:g}" for key in ("progress", "total") if type(each := params.get(key)) in (int, float))
    return storable(shorten(f"{count} {params.get('message') or ''}".strip(), 1000)) + "\n"


def _request(tool: str, params: Json) -> Request:
    """It says who asks, since the words are the server's."""
    prompt = f"{tool} asks: {storable(str(params.get('message') or ''))}".strip()
    if params.get("mode") == "url":
        url = str(params.get("url"))
        if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
            raise UsageError("The address to open is not that of a web page.")
        site = visible(parts.hostname).encode("ascii", "backslashreplace").decode()  # Letters may look like others.
        prompt += f"\n\nIf you trust {site}, open this page and answer once you are done there:\n{visible(url)}"
        return Request(prompt, [_DONE], schema={"type": "string", "enum": [_DONE]})
    schema = params.get("requestedSchema")
    if not isinstance(schema, dict) or not isinstance(fields := schema.get("properties", {}), dict):
        raise UsageError("The question has no schema for its answer.")
    if not all(isinstance(field, dict) for field in fields.values()):
        raise UsageError("The schema of the question is malformed.")
    return Request(prompt, schema=schema | {"type": "object", "properties": fields})
