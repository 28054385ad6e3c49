"""One request to a service, and what its failure means for the next."""

import contextlib
import email.utils
import time
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import httpx2
import msgspec

from ..core.values import load
from .messages import Message

TIMEOUT_SECONDS = 15.0
_MAX_REPLY_BYTES = 65_536
_LONGEST_PAUSE_SECONDS = 3600.0


class Undelivered(Exception):
    """Its message is stored, so it quotes nothing of the service's but a code."""

    def __init__(self, why: str, *, of_the_service: bool = False, retry_after: float = 0, final: bool = False) -> None:
        super().__init__(why)
        self.of_the_service = of_the_service
        """Any other message would fail too."""
        self.retry_after = retry_after
        self.final = final


class Sender(Protocol):
    spacing_seconds: float
    """The service's rate limit for one chat."""

    def send(self, http: httpx2.Client, message: Message) -> None: ...


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]
    retry_after: float


def post(http: httpx2.Client, url: str, body: bytes, headers: Mapping[str, str]) -> Answer:
    """Raises where the service is out of reach or overloaded. It follows no redirect."""
    sent, received = {"Content-Type": "application/json; charset=utf-8", **headers}, b""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        with http.stream("POST", url, content=body, headers=sent, timeout=TIMEOUT_SECONDS) as response:
            for chunk in response.iter_bytes():
                if len(received := received + chunk) > _MAX_REPLY_BYTES or time.monotonic() > deadline:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Undelivered(type(error).__name__, of_the_service=True) from None
    pause = _pause(response.headers.get("retry-after") or response.headers.get("x-ogw-ratelimit-reset") or "0")
    if response.status_code == 429 or response.status_code > 500:
        raise Undelivered(f"HTTP {response.status_code}", of_the_service=True, retry_after=pause)
    with contextlib.suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        if isinstance(parsed := load(received), dict):
            return Answer(response.status_code, parsed, pause)
    return Answer(response.status_code, {}, pause)


def _pause(said: str) -> float:
    """Seconds, or a date."""
    try:
        seconds = (
            float(said) if said[0].isdigit() else email.utils.parsedate_to_datetime(said).timestamp() - time.time()
        )
    except ValueError:
        return 0.0
    return min(max(seconds, 0.0), _LONGEST_PAUSE_SECONDS)
