"""Conversations, their messages and their attachments."""

from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Response

from ...agents import Message
from ...core.attachments import File
from ...core.errors import UsageError
from ...core.paging import Listing, cut, place_of
from ...evidence.snapshots import Snapshot
from ...runtime import Runtime
from ...runtime.conversations import ConversationBranch
from ...runtime.threads import Thread, WhenBusy
from ..routing import BYTES, Body, Cursor, Limit, Routes, started
from ..service import Service

routes = Routes("Conversations")

TurnId = Annotated[str | None, Query(description="The turn at which the branch ends. By default, the latest.")]
Through = Annotated[str | None, Query(description="Any turn of the branch. By default, the latest turn.")]


class NewTurn(Body, frozen=True, kw_only=True):
    agent: str
    """Its name in the application, or its durable name."""
    key: str | None = None
    """The same key gives the same turn, so a request with one is safe to send again."""
    after: str | None = None
    """The turn that it follows. By default, the latest."""


class Upload(Body, frozen=True, kw_only=True):
    name: str
    data: bytes


class NewMessage(NewTurn, frozen=True, kw_only=True):
    prompt: str = ""
    attachments: list[Upload] = []  # noqa: RUF012
    """PNG, JPEG, GIF or WebP images, PDFs and text."""
    history: list[dict[str, Any]] = []  # noqa: RUF012
    """Earlier messages, for a conversation that has not begun."""
    when_busy: WhenBusy | None = None
    budget: dict[str, int | float] = {}  # noqa: RUF012


class ForcedCall(NewTurn, frozen=True, kw_only=True):
    tool: str
    arguments: dict[str, Any] = {}  # noqa: RUF012


@routes.get("/conversations/{conversation_id}", needs="read")
def get_conversation(
    runtime: Runtime, conversation_id: str, through: Through = None, limit: Limit = 20, cursor: Cursor = None
) -> Thread:
    """One consistent snapshot: a branch's latest turns, the workflows among them, and what waits for a person."""
    return runtime.conversation(conversation_id).thread(through, limit=limit, cursor=cursor)


@routes.get("/conversations/{conversation_id}/messages", needs="read")
def list_messages(
    runtime: Runtime, conversation_id: str, turn: TurnId = None, limit: Limit = 100, cursor: Cursor = None
) -> Listing[Message]:
    """The whole messages of a branch's last `limit` turns, the oldest first. `next` leads to the turns before."""
    return runtime.conversation(conversation_id).messages(turn, limit=limit, cursor=cursor)


@routes.get("/conversations/{conversation_id}/unfinished", needs="read")
def list_unfinished(runtime: Runtime, conversation_id: str, turn: TurnId = None) -> Listing[str]:
    """The ids of the turn that a branch is busy with, and of those queued behind it."""
    return Listing([each.id for each in runtime.conversation(conversation_id).unfinished(turn)])


@routes.get("/conversations/{conversation_id}/branches", needs="read")
def list_branches(
    runtime: Runtime, conversation_id: str, limit: Limit = 100, cursor: Cursor = None
) -> Listing[ConversationBranch]:
    """Each path through the conversation. The one with the latest turn comes last."""
    found = runtime.conversation(conversation_id).branches()
    after = place_of(cursor, tuple[float, str]) if cursor else (-1.0, "")
    rest = sorted((each for each in found if _place(each) > after), key=_place)
    return cut(rest, limit, _place)


def _place(branch: ConversationBranch) -> tuple[float, str]:
    return branch.last_turn_at, branch.id


@routes.post("/conversations/{conversation_id}/messages", needs="control")
def send_message(runtime: Runtime, service: Service, conversation_id: str, body: NewMessage) -> Snapshot:
    """Starts a turn, and the conversation if it is new. A message that is steered in gives the turn that took it."""
    return started(
        runtime.conversation(conversation_id).send(
            _agent(service, body),
            body.prompt,
            attachments=[File(each.name, each.data) for each in body.attachments],
            history=body.history,
            key=body.key,
            after=body.after,
            when_busy=body.when_busy,
            budget=body.budget,
        )
    )


@routes.post("/conversations/{conversation_id}/calls", needs="control")
def call_tool(runtime: Runtime, service: Service, conversation_id: str, body: ForcedCall) -> Snapshot:
    """Calls one of an agent's tools with no model deciding. It passes the gate, and later turns see it."""
    conversation = runtime.conversation(conversation_id)
    turn = conversation.call(_agent(service, body), body.tool, body.arguments, key=body.key, after=body.after)
    return started(turn)


@routes.post("/conversations/{conversation_id}/compactions", needs="control")
def compact(runtime: Runtime, service: Service, conversation_id: str, body: NewTurn) -> Snapshot:
    """Has an agent's model summarize the branch, so that later turns are shown less."""
    conversation = runtime.conversation(conversation_id)
    return started(conversation.compact(_agent(service, body), key=body.key, after=body.after))


@routes.get("/conversations/{conversation_id}/attachments/{attachment_id}", media_type=BYTES, needs="content")
def get_attachment(runtime: Runtime, conversation_id: str, attachment_id: str) -> Response:
    """A file's bytes, as a download that no browser runs."""
    file = runtime.conversation(conversation_id).attachment(attachment_id)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return Response(file.data, headers=headers, media_type=BYTES)


@routes.put("/conversations/{conversation_id}/members/{principal}", needs="read")
def share(runtime: Runtime, conversation_id: str, principal: str) -> None:
    """Gives a principal access. What it may do there is still up to its own permissions."""
    runtime.conversation(conversation_id).share(principal)


@routes.delete("/conversations/{conversation_id}/members/{principal}", needs="read")
def unshare(runtime: Runtime, conversation_id: str, principal: str) -> None:
    """Takes a principal's share away."""
    runtime.conversation(conversation_id).unshare(principal)


def _agent(service: Service, body: NewTurn) -> Any:
    if (found := service.program(body.agent)).kind != "agent":
        raise UsageError(f"{found.short_name} is a workflow, not an agent. Start it with POST /executions.")
    return found
