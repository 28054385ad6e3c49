"""Followers as server-sent events. A stream is a task on the server's loop, which waits for its client to read."""

import asyncio
import contextlib
from collections import Counter

from fastapi import Response
from starlette.types import Receive, Scope, Send

from ..runtime.following import Feed, Follower, Notice
from .problems import Refusal
from .service import Service

EVENT_STREAM = "text/event-stream"
HEARTBEAT_SECONDS = 10.0
_HEARTBEAT = b":\n\n"
_STOP_POLL_SECONDS = 0.1


class Streams:
    """All that are open. Only the server's loop uses it."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._loop = asyncio.get_running_loop()
        self._feed = Feed(service.parts, self._wake_from_outside)
        self._wakers: dict[Follower, asyncio.Event] = {}
        self._held = Counter[object]()
        self._stopping = self._loop.create_task(self._until_stopping())

    async def serve(self, follower: Follower, start: dict[str, object], receive: Receive, send: Send) -> None:
        holder = None if follower.access.is_owner else follower.access.caller
        self._check_room(holder)
        self._held[holder] += 1
        self._wakers[follower] = asyncio.Event()
        tasks = [asyncio.create_task(self._pass_on(follower, start, send)), asyncio.create_task(_hung_up(receive))]
        try:
            self._feed.add(follower)
            done, _ = await asyncio.wait([*tasks, self._stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            self._feed.remove(follower)
            self._held[holder] -= 1
            del self._wakers[follower]
        for task in done:
            task.result()
        if self._stopping in done:
            with contextlib.suppress(TimeoutError, RuntimeError):  # Its client does not read, or it has just ended.
                await asyncio.wait_for(send({"type": "http.response.body"}), _STOP_POLL_SECONDS)

    def _check_room(self, holder: object) -> None:
        limit = self._service.runtime.settings.max_streams
        if self._held.total() >= limit or (holder and self._held[holder] >= limit / 2):
            raise Refusal(
                429,
                "too_many_streams",
                f"This server keeps at most {limit} streams open, and half of them for one principal. Close one, or "
                "raise max_streams.",
            )

    async def _pass_on(self, follower: Follower, start: dict[str, object], send: Send) -> None:
        waker, ended = self._wakers[follower], False
        await send(start)
        while not ended:
            heartbeat = self._loop.call_later(HEARTBEAT_SECONDS, waker.set)
            await waker.wait()
            heartbeat.cancel()
            waker.clear()
            body, ended = self._take(follower)
            await send({"type": "http.response.body", "body": body, "more_body": not ended})

    def _take(self, follower: Follower) -> tuple[bytes, bool]:
        notices, ended = self._feed.take(follower)
        return b"".join(map(_framed, notices)) or _HEARTBEAT, ended

    def _wake_from_outside(self, followers: list[Follower]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has just closed.
            self._loop.call_soon_threadsafe(self._wake, followers)

    def _wake(self, followers: list[Follower]) -> None:
        for follower in followers:
            if waker := self._wakers.get(follower):
                waker.set()

    async def _until_stopping(self) -> None:
        while not self._service.stopping.is_set():
            await asyncio.sleep(_STOP_POLL_SECONDS)


class EventStream(Response):
    def __init__(self, streams: Streams, follower: Follower) -> None:
        super().__init__(media_type=EVENT_STREAM, headers={"X-Accel-Buffering": "no"})  # Or nginx holds it back.
        del self.headers["content-length"]
        self._streams, self._follower = streams, follower

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
        await self._streams.serve(self._follower, start, receive, send)


async def _hung_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _framed(notice: Notice) -> bytes:
    """JSON escapes every line break, so no text can end its event."""
    cursor = "" if notice.cursor is None else f"id: {notice.cursor}\n"
    return b"%sdata: %s\n\n" % (f"event: {notice.kind}\n{cursor}".encode(), notice.json)
