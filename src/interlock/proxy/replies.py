"""Where a call stands, and the reply that says so to a model and to the person behind it."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ..agents.results import UNKNOWN, from_approvers, result_of
from ..core.failures import decode_failure
from ..core.records import FOR_PEOPLE, Effect, Execution, Wait
from ..core.retention import Erasure
from ..core.text import visible
from ..core.transitions import TERMINAL
from ..core.validating import misfit_of, validator_of
from ..core.values import load
from ..evidence.effects import contract_of, effects_of
from ..evidence.snapshots import snapshot
from ..evidence.waits import wait_view
from ..gateway.link import Json, ProtocolError
from ..journal.reader import Reader
from ..remote.offers import Source, last_offers
from ..remote.results import as_reply

META = "interlock/call"

State = Literal["pending", "unknown", "done", "failed", "refused", "cancelled"]

_WITHOUT_CONTENT: dict[str, State] = {"succeeded": "done", "unknown": "unknown"}
_ASK_AGAIN = "Make the same call again, with the same arguments, to get its result. That does not run it twice."
_APPLIED = (
    "This call succeeded, so do not repeat it. It is marked as an error only because the server's own reply was lost, "
    "and what follows does not fit the tool's output schema."
)
_THEIRS = "The decision is the user's, so show them this and do not act on it yourself."


class Directions(NamedTuple):
    """Makes commands work as they are printed."""

    command: Callable[[str], str] = str
    within: Callable[[str], str] = str
    """For a message that quotes commands."""
    folder: str | None = None
    """Where they must be run, if that matters."""

    @property
    def where(self) -> str:
        return f", in {self.folder}" if self.folder else ""

    def listed(self, commands: Sequence[str]) -> str:
        lines = "".join(f"\n  {self.command(each)}" for each in commands)
        return f"It is in Interlock's inbox and console. At a terminal{self.where}:{lines}"


class Standing(NamedTuple):
    execution: Execution
    effect: Effect | None
    wait: Wait | None
    """What is open for a person."""

    @classmethod
    def of(cls, reader: Reader, execution: Execution) -> "Standing":
        waits = [wait for wait in reader.all(Wait, "waits_open", execution=execution.id) if wait.kind in FOR_PEOPLE]
        return cls(execution, next(iter(effects_of(reader, execution)), None), next(iter(waits), None))

    @property
    def is_final(self) -> bool:
        return self.execution.status in TERMINAL and self.wait is None

    @property
    def is_stuck(self) -> bool:
        """Whether a person must first look into something. An approval is worth waiting for, and that is not."""
        if self.wait and self.wait.kind == "reconciliation":
            return not self.wait.automatic
        return self.execution.status == "paused" and self.execution.resume_seq is None

    def notice(self, directions: Directions) -> str:
        """For the person behind a client that still waits. It goes to logs, so it has no arguments."""
        assert self.wait
        name = visible(self.effect.name) if self.effect else "A call"
        what, command = (
            ("approval", f"interlock approve {self.wait.id}")
            if self.wait.kind == "approval"
            else ("a person", f"interlock show {self.execution.id}")
        )
        return f"{name} waits for {what}. At a terminal{directions.where}: {directions.command(command)}"


def reply_to(reader: Reader, standing: Standing, directions: Directions, *, joined: bool) -> Json | ProtocolError:
    """The server's own result where there is one. What Interlock has to add follows it, as a block of its own."""
    execution, effect, _ = standing
    notes: list[str] = []
    if erasure := reader.lookup(Erasure, execution.conversation_id):
        state = _WITHOUT_CONTENT.get(effect.state if effect else "", "failed")
        reply = own(f"This call {'succeeded' if state == 'done' else 'has ended'}. {erasure.notice}")
    elif standing.is_final:
        state, ended = _ended(reader, standing, directions)
        if isinstance(ended, ProtocolError):
            return ended
        reply, notes = ended, from_approvers(reader, effect) if effect else []
    else:
        state, text = _open(reader, standing, directions)
        reply = own(text)
    if joined:
        since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(execution.created_at))
        notes.append(
            f"This request joined the identical call of {since} (execution {execution.id}), whose outcome had not "
            "been delivered. It was not run a second time."
        )
    if state == "done" and not notes:
        return reply
    added = own(" ".join(notes))["content"] if notes else []
    facts = {"state": state, "joined": joined, "execution_id": execution.id}
    facts |= {"wait_id": standing.wait.id} if standing.wait else {}
    return reply | {"content": reply["content"] + added, "_meta": {**(reply.get("_meta") or {}), META: facts}}


def own(text: str) -> Json:
    """Marked as an error, since it is not the tool's result and fits no output schema."""
    return {"content": [{"type": "text", "text": f"Interlock: {text}"}], "isError": True}


def _ended(reader: Reader, standing: Standing, directions: Directions) -> tuple[State, Json | ProtocolError]:
    execution, effect, _ = standing
    if effect and effect.state == "succeeded":
        reply = as_reply(load(reader.content(effect.execution_id, effect.report_seq)))
        if effect.reason in ("applied", "by_person") and not _fits(reader, execution, effect, reply):
            # A client throws such a result away, and its model would then make the write again.
            reply = {"content": own(_APPLIED)["content"] + reply["content"], "isError": True}
        return "done", reply
    if effect and effect.state == "unknown":
        return "unknown", own(f"{UNKNOWN} A person gave up on finding out.")
    if not effect or not effect.outcome_seq:
        if execution.status == "failed":
            return "failed", own(str(decode_failure(reader.content(execution.id, execution.detail_seq))))
        return "cancelled", own(f"It was cancelled. {result_of(reader, effect, ended=True).text}")
    failure = decode_failure(reader.content(effect.execution_id, effect.report_seq))
    if effect.reason == "reported":  # The whole of a very long one is not kept.
        return "done", failure.attributes.get("result") or as_reply(failure.message) | {"isError": True}
    if failure.type == ProtocolError.__name__ and failure.attributes.get("error"):
        return "failed", ProtocolError(failure.message, failure.attributes["error"])
    told = result_of(reader, effect, ended=True)
    # The words of the failure may be the server's, in which no command is to be completed.
    text = told.text if effect.dispatches else directions.within(told.text)
    for said in from_approvers(reader, effect):
        text = text.replace(f"{said}\n", "", 1)
    return "refused" if told.state == "refused" else "failed", own(text)


def _fits(reader: Reader, execution: Execution, effect: Effect, reply: Json) -> bool:
    """Whether a result that a person or a reconciler gave fits the tool's output schema, if it has one."""
    pin = contract_of(reader, effect).pin
    offer = last_offers(reader, Source(pin.route), execution).get(pin.tool) if pin else None
    if not offer or not isinstance(schema := offer.definition.get("outputSchema"), dict):
        return True
    structured = reply.get("structuredContent")
    return structured is not None and not misfit_of(validator_of(schema, formats=False), structured)


def _open(reader: Reader, standing: Standing, directions: Directions) -> tuple[State, str]:
    execution, _, wait = standing
    view = wait and wait_view(reader, wait)
    if view and view.kind == "reconciliation":
        checking = " Its reconciler is still looking." if view.automatic else ""
        return "unknown", (
            f"{UNKNOWN} {view.error or ''}{checking}\n{_THEIRS} {directions.listed(view.commands)}\n"
            "Once it is settled, the same call with the same arguments gets the outcome, and does not run it twice."
        )
    if execution.status == "paused" and execution.resume_seq is None:
        why = directions.within(snapshot(reader, execution, brief=True).explanation or "")
        return "pending", f"This call is pending, and paused. {why}\n{_THEIRS}\n{_ASK_AGAIN}"
    if view and view.kind == "approval":
        asked = f"{view.name} waits for approval, and has not run. {' '.join(view.notes)}"
    elif view:
        asked = f"it waits for a person. {view.prompt}"
    else:
        show = directions.command(f"interlock show {execution.id}")
        return "pending", f"This call is pending: it has not finished, and goes on. `{show}` follows it.\n{_ASK_AGAIN}"
    return "pending", f"This call is pending: {asked}\n{_THEIRS} {directions.listed(view.commands)}\n{_ASK_AGAIN}"
