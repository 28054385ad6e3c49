"""A remote tool's result. The journal keeps it as the server sent it, and each caller gets the form it can use."""

from dataclasses import dataclass
from typing import Any

from ..core.errors import Reported
from ..core.values import dump, load
from ..gateway.link import Json

_NO_RESULT = "This call is confirmed to have been applied. Its reply was lost."


@dataclass(frozen=True)
class ToolResult:
    text: str
    """As a model reads it."""
    data: Any
    """The structured content. If there is none, the text as JSON, or None if it is not JSON."""
    content: list[Json]
    """MCP's content blocks, with the base64 of images, audio and files."""

    @classmethod
    def of(cls, stored: Any) -> "ToolResult":
        reply = as_reply(stored)
        return cls(text_of(reply), data_of(reply), reply["content"])


def accepted(reply: Json) -> Json:
    """What is stored for a server's reply. An error reply is an answer, and no proof that nothing happened."""
    if reply.get("isError"):
        error = Reported(text_of(reply) or "The tool gave no reason.")
        vars(error)["result"] = reply
        raise error
    return reply


def as_reply(stored: Any) -> Json:
    """A person who settles an unknown write may give any JSON as its result, or none."""
    content = stored.get("content") if isinstance(stored, dict) else None
    if isinstance(content, list) and all(isinstance(block, dict) for block in content):
        return dict(stored)
    text = _NO_RESULT if stored is None else stored if isinstance(stored, str) else dump(stored).decode()
    structured = {"structuredContent": stored} if isinstance(stored, dict) else {}
    return {"content": [{"type": "text", "text": text}], **structured}


def data_of(reply: Json) -> Any:
    if (structured := reply.get("structuredContent")) is not None:
        return structured
    try:
        return load(text_of(reply))
    except (ValueError, RecursionError):
        return None


def text_of(reply: Json) -> str:
    """Structured content stands in only for missing text, since a server is to send it as text too."""
    lines = [_line(block) for block in reply["content"]]
    if (structured := reply.get("structuredContent")) is not None and not any(
        block.get("type") == "text" and block.get("text") for block in reply["content"]
    ):
        lines.append(dump(structured).decode())
    return "\n".join(filter(None, lines))


def _line(block: Json) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource", "resource": {"text": str(text), **resource}}:
            return f"[resource {resource.get('uri')}]\n{text}"
        case {"type": "resource", "resource": {"blob": str(data), **resource}}:
            return _unshown(f"resource {resource.get('uri')}", resource.get("mimeType"), data)
        case {"type": "resource_link"}:
            about = ": ".join(str(block[field]) for field in ("name", "description") if block.get(field))
            return f"[link to {block.get('uri')}] {about}".strip()
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return _unshown(kind, block.get("mimeType"), data)
    return f"[content of the type {str(block.get('type'))[:40]!r}, not shown]"


def _unshown(what: str, media_type: Any, data: str) -> str:
    return f"[{what}, {media_type or 'of no stated type'}, {len(data.rstrip('=')) * 3 // 4:,} bytes, not shown]"
