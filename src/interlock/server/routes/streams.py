"""Server-sent events."""

import functools
from collections.abc import Callable
from typing import Annotated

from fastapi import Header, Query
from starlette.concurrency import run_in_threadpool

from ...core.notices import Changed, ExecutionState, ReplyText, Resync
from ...core.problems import Problem
from ...evidence.timeline import EventView
from ...journal.reader import Reader
from ...runtime.following import ChangesFollower, ExecutionFollower, Follower
from ...runtime.parts import Parts
from ..routing import Routes
from ..service import Service
from ..streaming import EVENT_STREAM, EventStream, Streams

routes = Routes("Streams")

Resumption = Annotated[str | None, Query(description="The last `id` that arrived.")]
LastEventId = Annotated[str | None, Header(description="Stands for `cursor`, and takes precedence.")]
Named = Annotated[list[str] | None, Query(description="Also tell of its steps and its replies. Up to 20 times.")]

_ON_BOTH = {"resync": Resync, "problem": Problem}
EVENTS: dict[str, dict[str, type]] = {
    "stream_events": {"event": EventView, "state": ExecutionState, "end": ExecutionState, **_ON_BOTH},
    "stream_changes": {"changed": Changed, "text": ReplyText, **_ON_BOTH},
}
"""For each route, the type of each event's data."""

_streams_of = functools.cache(Streams)


@routes.get("/executions/{execution_id}/events/stream", media_type=EVENT_STREAM)
async def stream_events(
    parts: Parts, service: Service, execution_id: str, cursor: Resumption = None, last_event_id: LastEventId = None
) -> EventStream:
    """Each `event` once and in order, its `state` when that differs, and its `end`. `cursor=now` skips the past."""
    after = last_event_id or cursor
    return await _open(parts, service, lambda reader: ExecutionFollower(parts.access, reader, execution_id, after))


@routes.get("/changes", media_type=EVENT_STREAM)
async def stream_changes(
    parts: Parts,
    service: Service,
    conversation: Named = None,
    cursor: Resumption = None,
    last_event_id: LastEventId = None,
) -> EventStream:
    """Which conversations have `changed`, and the `text` of replies. After a `resync`, read everything again."""
    named, after = conversation or (), last_event_id or cursor
    return await _open(parts, service, lambda reader: ChangesFollower(parts.access, reader, named, after))


async def _open(parts: Parts, service: Service, follower: Callable[[Reader], Follower]) -> EventStream:
    return EventStream(_streams_of(service), await run_in_threadpool(parts.journal.read, follower))
