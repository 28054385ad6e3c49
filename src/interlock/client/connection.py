"""Requests to a server, and the one place that decides whether one may be sent again.

A read may always be. A change may be if it is known not to have arrived, or if it carries an id by which the server
knows a repeat. Any other change is sent once, and if no answer comes its caller is told so.
"""

import contextlib
import secrets
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, TypeVar, cast
from urllib.parse import quote, urlsplit

import httpx2
import msgspec

from ..core.errors import (
    BadToken,
    InterlockError,
    NotFound,
    NotInterlock,
    ServerUnavailable,
    SettingsError,
    Unconfirmed,
    Unstorable,
    UsageError,
)
from ..core.paging import Listing, Page
from ..core.problems import MEDIA_TYPE, Problem
from ..core.text import shorten, storable
from ..core.values import codec_for, dump
from ..settings import Settings, is_loopback
from .problems import error_of

T = TypeVar("T")

PREFIX = "/api/v1"
EVERY = 10**9
"""A limit for a list that is wanted whole, in the largest pages."""
PAGE = 1000
_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 30
"""Beyond the time for which a server may wait for its store."""
_IDLE_SECONDS = 2
"""Less than a server keeps an idle connection, or a change could be lost on one that is just being closed."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_MAY_PASS = (429, 502, 503, 504)
_OF_A_TAKEN_ID = ("conversation_taken", "key_reused", "command_id_reused", "erased", "pruned")
"""These also meet the repeat of a change that was saved, once its conversation is unshared, erased or pruned."""


class PlainHttpWarning(UserWarning):
    """A token is about to cross a network unencrypted."""


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})
    changes: bool = False
    command_id: str | None = None
    key: str | None = None
    slow: bool = False
    """Its answer takes as long as the store is large."""
    within: float | None = None
    """One try of at most so many seconds, for a caller that has a loop of its own."""


class _Failed(Exception):
    def __init__(self, error: InterlockError, *, in_doubt: bool, may_pass: bool, decided: bool = False) -> None:
        self.error = error
        self.in_doubt = in_doubt
        """The server may have acted on this try."""
        self.may_pass = may_pass
        self.decided = decided
        """The server refused after it had looked for the id, so no earlier try was saved either."""


class Connection:
    def __init__(self, url: str, settings: Settings) -> None:
        self.url = url
        self.settings = settings
        self.keep_trying: Callable[[InterlockError], bool] = lambda error: True
        """Is asked before each further try."""
        self._reached = False
        token, parts = (settings.token or "").strip(), urlsplit(url)
        if not token:
            raise BadToken(f"{url} needs a token. Set INTERLOCK_TOKEN to one that `interlock tokens create` has made.")
        if not (token.isascii() and token.isprintable()):
            raise BadToken("The token has a character that no token has. Check that it was copied whole and alone.")
        is_near = is_loopback(parts.hostname or "")
        if parts.scheme == "http" and not is_near:
            message = f"The token goes to {parts.netloc} unencrypted, for anyone on the way to read. Use https."
            warnings.warn(message, PlainHttpWarning, stacklevel=3)
        try:
            self._http = httpx2.Client(
                base_url=url + PREFIX,
                headers={"Authorization": f"Bearer {token}"}
                | ({"Interlock-Tenant": settings.tenant} if settings.tenant else {}),
                follow_redirects=False,
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS),
                trust_env=parts.scheme == "https" or not is_near,  # A proxy would carry a token off this machine.
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise SettingsError(
                f"No connection to {url} can be set up ({type(error).__name__}). Check that address, the proxy "
                "variables and SSL_CERT_FILE."
            ) from None

    def close(self) -> None:
        self._http.close()

    def read(self, kind: type[T], path: str, /, **query: Any) -> T:
        return self.send(kind, Call("GET", path, query))

    def listing(
        self, kind: type[T], path: str, limit: int | None = None, cursor: str | None = None, /, **query: Any
    ) -> Listing[T]:
        """Follows cursors to the end of the list, or until it has `limit` items."""
        found, page_type = Listing[T](next=cursor), Page[kind]  # type: ignore[valid-type]
        while limit is None or len(found) < limit:
            size = None if limit is None else min(limit - len(found), PAGE)
            page = self.read(page_type, path, **query, limit=size, cursor=found.next)
            found += page.items
            found.next = page.next
            if page.next is None:
                break
        return found

    def change(self, kind: type[T], path: str, /, **body: Any) -> T:
        """One that has no id, and so is never repeated."""
        return self.send(kind, Call("POST", path, body=self.encode(body), changes=True))

    def compute(self, kind: type[T], path: str, /, **body: Any) -> T:
        """Long work that changes nothing."""
        return self.send(kind, Call("POST", path, body=self.encode(body), slow=True))

    def encode(self, body: Mapping[str, Any], what: str = "The request") -> bytes:
        try:
            return dump(codec_for(Any).to_plain(body, self.settings.limits))
        except Unstorable as error:
            raise type(error)(f"{what} cannot be stored: {error}.") from None

    def send(self, kind: type[T], call: Call) -> T:
        return self._exchange(call, lambda response: cast(T, self._decode(kind, response)))

    def receive(self, call: Call, media_type: str, take: Callable[[httpx2.Response], T]) -> T:
        """For an answer that is not JSON. `take` is called again if the answer breaks off."""

        def checked(response: httpx2.Response) -> T:
            self._expect(response, media_type)
            return take(response)

        return self._exchange(call, checked)

    def download(
        self, call: Call, media_type: str, file: BinaryIO, progress: Callable[[int, int], None] | None = None
    ) -> None:
        def save(response: httpx2.Response) -> None:
            file.seek(0)
            file.truncate()
            for chunk in response.iter_bytes():
                file.write(chunk)
                if progress and (size := response.headers.get("content-length")):
                    progress(response.num_bytes_downloaded, int(size))

        self.receive(call, media_type, save)

    def listen(self, call: Call, hear: Callable[[httpx2.Response], None]) -> None:
        """A stream's connection is never used again, so its listener may cut it at any time."""
        self.receive(replace(call, headers={"Connection": "close"}), "text/event-stream", hear)

    def _exchange(self, call: Call, take: Callable[[httpx2.Response], T]) -> T:
        may_repeat = not call.changes or bool(call.command_id or call.key)
        in_doubt, pauses = False, self._pauses()
        try:
            while True:
                try:
                    return self._try(call, take)
                except _Failed as failed:
                    in_doubt = (in_doubt and not failed.decided) or failed.in_doubt
                    # An address at which nothing has ever answered is more likely wrong than restarting.
                    is_worth_it = failed.may_pass and (self._reached or in_doubt) and call.within is None
                    if is_worth_it and (may_repeat or not in_doubt):
                        pause = next(pauses, None)
                        if pause and self.keep_trying(failed.error):
                            time.sleep(pause)
                            continue
                    raise _verdict(call, failed.error, in_doubt) from None
        except KeyboardInterrupt as interrupt:
            if call.changes:
                interrupt.add_note(_advice(call))
            raise

    def _pauses(self) -> Iterator[float]:
        deadline, pause = time.monotonic() + self.settings.store_timeout_seconds, _FIRST_PAUSE
        while time.monotonic() < deadline:
            yield pause
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _try(self, call: Call, take: Callable[[httpx2.Response], T]) -> T:
        if self._http.is_closed:
            raise UsageError("This client is closed. Make a new one.")
        seconds = call.within or self.settings.store_timeout_seconds + _ANSWER_SECONDS
        try:
            with self._http.stream(
                call.method,
                call.path,
                params={name: _in_query(value) for name, value in call.query.items() if value is not None},
                content=call.body,
                headers=call.headers,
                timeout=httpx2.Timeout(None if call.slow else seconds, connect=min(seconds, _CONNECT_SECONDS)),
            ) as response:
                self._reached = True
                if not response.is_success:
                    raise self._refusal(response)
                return take(response)
        except _NEVER_LEFT as error:
            message = f"{self.url} cannot be reached: {_cause(error)}. Check the address, and that its server runs."
            raise _Failed(ServerUnavailable(message), in_doubt=False, may_pass=True) from None
        except httpx2.RequestError as error:
            lost = ServerUnavailable(f"No whole answer came from {self.url}: {_cause(error)}.")
            raise _Failed(lost, in_doubt=True, may_pass=True) from None
        except httpx2.InvalidURL as error:
            raise Unstorable(f"The request cannot be sent: {_cause(error)}.") from None

    def _refusal(self, response: httpx2.Response) -> _Failed:
        status, error = response.status_code, None
        if _media_type(response) == MEDIA_TYPE:
            with contextlib.suppress(msgspec.MsgspecError):
                error = error_of(msgspec.json.decode(response.read(), type=Problem))
        decided = error is not None and status == 409 and error.code not in _OF_A_TAKEN_ID
        if error is None and status in _MAY_PASS:
            error = ServerUnavailable(f"{self.url} answers {status} {response.reason_phrase}, as a proxy would.")
        # A redirect may be the answer of a proxy that has passed the request on.
        in_doubt = not 400 <= status < 500
        return _Failed(
            error or self._stranger(response), in_doubt=in_doubt, may_pass=status in _MAY_PASS, decided=decided
        )

    def _decode(self, kind: Any, response: httpx2.Response) -> Any:
        if kind is type(None) and response.status_code == 204:
            return None
        self._expect(response, "application/json")
        try:
            return msgspec.json.decode(response.read(), type=kind)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            message = (
                f"The answer from {self.url} is not one that this client knows: {_cause(error)}. Check that it is an "
                "Interlock server, and of this version."
            )
            raise _Failed(NotInterlock(message), in_doubt=True, may_pass=False) from None

    def _expect(self, response: httpx2.Response, media_type: str) -> None:
        if _media_type(response) != media_type:
            raise _Failed(self._stranger(response), in_doubt=True, may_pass=False)

    def _stranger(self, response: httpx2.Response) -> NotInterlock:
        if response.has_redirect_location:
            return NotInterlock(
                f"{self.url} redirects to {shorten(response.headers['location'], 120)}, and a token follows no "
                "redirect. If the server is there, name that address."
            )
        return NotInterlock(
            f"{self.url} does not answer as an Interlock server does: {response.status_code} {response.reason_phrase}, "
            f"{shorten(_media_type(response), 60) or 'no content'}. Check the address, and any proxy before it."
        )


def new_id() -> str:
    return secrets.token_hex(10)


def segment(name: str) -> str:
    """An id or a name as one part of a path, whatever it holds."""
    if not isinstance(name, str) or not name:
        raise NotFound(f"Nothing has the id or name {name!r}.")
    return quote(storable(name), safe="").replace(".", "%2E")


def _verdict(call: Call, last: InterlockError, in_doubt: bool) -> InterlockError:
    if call.changes and in_doubt:
        return Unconfirmed(f"{_advice(call)}\nThe last try: {last}", command_id=call.command_id, key=call.key)
    if call.changes and last.code == ServerUnavailable.code:
        return ServerUnavailable(f"Nothing was sent. {last}")
    return last


def _advice(call: Call) -> str:
    if call.key:
        return (
            f"The start may or may not have been saved. Send it again with the key {call.key!r} (--key, or key= in "
            "Python), which starts it at most once. Without that key it could run twice."
        )
    if call.command_id:
        return (
            f"The command may or may not have been saved. Send it again with the id {call.command_id!r} "
            "(--command-id, or command_id= in Python), which applies it at most once."
        )
    return "The change may or may not have been saved, and was not sent again. Look before you repeat it."


def _in_query(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def _media_type(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _cause(error: Exception) -> str:
    return shorten(str(error).rstrip("."), 200) or type(error).__name__
