"""What a notice says."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..core.approvals import decode_approval
from ..core.records import Execution, Wait
from ..core.text import shorten, visible
from ..core.triggers import Notice
from ..core.values import dump, load
from ..evidence.waits import WaitView, wait_view
from ..governance.links import code_for
from ..journal.change import Transaction
from .terms import Terms

_MAX_DETAIL = 2000
_MAX_REPLY = 4000
_HEADLINES = {
    "approval": "{program} asks for approval to call {name}.",
    "question": "{program} has a question.",
    "takeover": "{program} needs a person for {name}.",
    "reconciliation": "{program} does not know whether {name} happened.",
    "budget": "{program} has spent its budget.",
}


class Message(NamedTuple):
    id: str
    """The same for each try."""
    text: str
    link: str | None = None
    event: dict[str, Any] | None = None
    """For a program."""
    answers: str | None = None
    """The chat's message that it is a reply to."""


def compose(tx: Transaction, notice: Notice, terms: Terms, public_url: str | None) -> Message | None:
    """None where there is nothing left to say."""
    message_id = f"ntc_{tx.signer.digest('notice', notice.subject_id, notice.channel)}"
    if notice.kind == "reply":
        text = _reply(tx, tx.get(Execution, notice.subject_id))
        return None if text is None else Message(message_id, text, answers=notice.address)
    if (wait := tx.get(Wait, notice.subject_id)).state != "open" or (view := wait_view(tx, wait)).settlement:
        return None
    text = _HEADLINES[view.kind].format(program=visible(view.origin[0]), name=visible(view.name or ""))
    link = public_url and f"{public_url}/inbox?wait={wait.id}"
    if notice.kind == "status":
        return Message(message_id, f"{text} It waits in the inbox.", link, answers=notice.address)
    if link and terms.link == "answer" and _is_for_anyone(tx, wait):
        link = f"{public_url}/answer#{code_for(tx.signer, notice)}"
        tx.update(notice, link_until=tx.now + terms.link_seconds)
    text += f" Started by {visible(view.started_by)}."
    if terms.arguments:
        said = dump(view.arguments).decode() if view.effect_id else view.prompt
        text += "\n" + shorten(visible(said), _MAX_DETAIL)
    if not link:
        text += f"\n`interlock inbox` shows it as {wait.id}."
    return Message(message_id, text, link, _event(view, link, terms))


def _is_for_anyone(tx: Transaction, wait: Wait) -> bool:
    """A budget is raised, and a second approver is known by name, only in the console."""
    if wait.kind in ("approval", "takeover"):
        return not decode_approval(tx.content(wait.execution_id, wait.opened_seq)).barred
    return wait.kind != "budget"


def _event(view: WaitView, link: str | None, terms: Terms) -> dict[str, Any]:
    fields = ["id", "kind", "name", "risk", "execution_id", "conversation_id", "origin", "started_by", "due_at"]
    fields += ["prompt", "arguments", "options"] if terms.arguments else []
    return {
        "type": "wait.opened",
        "timestamp": datetime.fromtimestamp(view.opened_at, UTC).isoformat(),
        "data": {name: getattr(view, name) for name in fields} | {"link": link},
    }


def _reply(tx: Transaction, turn: Execution) -> str | None:
    if turn.status != "completed":
        return f"This ended with no answer: execution {turn.id} is {turn.status}. What it did was not undone."
    if (body := tx.kept_content(turn.id, turn.detail_seq)) is None:
        return None
    text = result if isinstance(result := load(body), str) else body.decode()
    rest = f"\n[The whole reply is in execution {turn.id}.]"
    return shorten(text, _MAX_REPLY) + rest * (len(text) > _MAX_REPLY) or "[The reply is empty.]"
