"""Messages, as people and models see them. None is stored in this form: `transcript` derives them."""

from typing import Any, Literal

import msgspec

from ..core.attachments import Attachment
from ..core.values import dump, load

Kind = Literal["prompt", "steer", "reminder", "reply", "result", "summary", "verdict"]
"""A verdict is the input guards' record, which only marks other messages and is itself shown to nobody."""
State = Literal[
    "done", "queued", "pending", "cancelled", "interrupted", "truncated", "failed", "refused", "not_started", "unknown"
]


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: Any
    """By parameter name; or the text that the model sent, if that was not JSON."""


class Message(msgspec.Struct, frozen=True):
    id: str
    role: Literal["user", "assistant", "tool"]
    kind: Kind
    text: str
    state: State
    execution_id: str
    agent: str
    reply_id: str | None = None
    """Shared by everything that answers one prompt."""
    effect_id: str | None = None
    tool_calls: list[ToolCall] = []
    call: ToolCall | None = None
    """The call that a result answers."""
    child_id: str | None = None
    """The execution that the call started."""
    writes: list[str] = []
    """One line for each write behind a result that happened or may have."""
    error: str | None = None
    blocked: str | None = None
    """Why a guard keeps it from models."""
    imported: bool = False
    response: dict[str, Any] | None = None
    """A reply as Pydantic AI serializes it, with the provider's reasoning and signatures."""
    attachments: list[Attachment] = []


def for_model(message: Message) -> str:
    """Its text, which says so if it is unfinished."""
    if message.call:
        return message.text or "This call has not finished. Its outcome is unknown so far."
    cut_off = message.text and message.state in ("interrupted", "failed")
    return f"{message.text}\n[This reply was interrupted here.]" if cut_off else message.text


def text_of(response: dict[str, Any]) -> str:
    return "".join(part["content"] for part in response["parts"] if part["part_kind"] == "text")


def calls_of(response: dict[str, Any]) -> list[ToolCall]:
    return [
        ToolCall(part["tool_call_id"], part["tool_name"], parse_arguments(part["args"]))
        for part in response["parts"]
        if part["part_kind"] == "tool-call"
    ]


def parse_arguments(sent: Any) -> Any:
    if not sent or not isinstance(sent, str):
        return sent or {}
    try:
        return load(sent)
    except (msgspec.MsgspecError, RecursionError):
        return sent


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dump(value).decode()
