"""What a model is given of attachments. Text becomes part of its message; images and PDFs go beside it."""

from collections.abc import Callable

from msgspec.structs import replace

from ..core.attachments import Attachment, StoredFile, as_text
from ..journal.reader import Reader
from .errors import ModelUnavailable
from .messages import Message

TEXT = "text/plain"
_FILES_OF_TOOLS = 3
"""An agent may take a screenshot at every step, and only the latest still show the page."""


def body_of(reader: Reader, conversation_id: str, attachment: Attachment) -> bytes:
    return reader.get(StoredFile, conversation_id, attachment.id).body


def spelt_out(reader: Reader, conversation_id: str, messages: list[Message]) -> list[Message]:
    """Each file's name, and a text file's content, in the message's text, where guards and summaries see them."""

    def section(each: Attachment) -> str:
        if each.media_type != TEXT:
            return f"[Attached: {each.name!r}]"
        return f"[Attached: {each.name!r}]\n{as_text(body_of(reader, conversation_id, each))}\n[End of {each.name!r}]"

    return [
        replace(each, text="\n\n".join([each.text, *map(section, each.attachments)]).lstrip())
        if each.attachments
        else each
        for each in messages
    ]


def to_send(messages: list[Message], execution_id: str, takes: Callable[[str], bool], room: int) -> list[Message]:
    """Leaves in each message the images and PDFs that go into this request, and says why another does not.

    A provider may refuse a file for reasons that only it knows. Sent again, that would fail every later turn.
    """
    refused, sent, of_tools = False, [], 0
    for message in reversed(messages):
        if message.error and message.execution_id != execution_id:
            refused |= not message.error.startswith(ModelUnavailable.__name__)
        if message.attachments:
            kept, text = [], message.text
            for each in (each for each in message.attachments if each.media_type != TEXT):
                if not takes(each.media_type):
                    text += _left_out(each, "this model cannot read its type")
                elif refused:
                    text += _left_out(each, "a request that held it was refused")
                elif each.size_bytes > room or (message.role == "tool" and of_tools == _FILES_OF_TOOLS):
                    text += _left_out(each, "later files have taken its room")
                else:
                    kept.append(each)
                    room -= each.size_bytes
                    of_tools += message.role == "tool"
            message = replace(message, text=text, attachments=kept)
        sent.append(message)
    return sent[::-1]


def _left_out(attachment: Attachment, why: str) -> str:
    return f"\n\n[You are not given {attachment.name!r}, because {why}. Tell the user if you need it.]"
