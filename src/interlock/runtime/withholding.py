"""Views as one caller gets them: without content that it may not read, and commands that it may not send."""

import functools
import re
from typing import Any, TypeVar, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..agents import Message, ToolCall
from ..core.activity import Branch
from ..core.errors import CommandRejected
from ..evidence.effects import EffectView
from ..evidence.processes import ProcessView
from ..evidence.settlements import Settlement
from ..evidence.snapshots import CommandView, Snapshot
from ..evidence.waits import WaitView
from ..governance.access import Access
from ..governance.links import LinkAccess
from ..journal.reader import Reader

V = TypeVar("V", bound=Struct)

WITHHELD = "<withheld>"
_QUOTED_VALUE = re.compile(r"(?s)(`\w+) .*`")

_FREE_OF_CONTENT: dict[type[Struct], str] = {
    Snapshot: """
        id program kind status reason needs_person version checkpoint commands waits key conversation_id run_id
        parent_id origin_id follows_id message_id reply_id principal source queue revision created_at updated_at
        children effects receipts budget not_retained erased pausing code
    """,
    EffectView: """
        id execution_id position name kind operation state reason dispatches abandoned revision dispatched_at retry_at
        verdict rule erased
    """,
    WaitView: """
        id kind state execution_id root_id conversation_id origin effect_id name reason commands opened_at due_at
        automatic live risk rule barred tainted scopes erased origin_ids started_by actions rules tainted_by duplicates
        doubt budget settlement
    """,
    CommandView: "command_id kind state code principal source at made_id",
    Settlement: "outcome by at command_id scope expires_at grant_id effect_state effect_reason",
    Branch: """
        id conversation_id program group label status linked executions children waits unknown_writes commands
        updated_at kind reasons about_id subject wait_id status_reason version key principal source started_at since
        erased
    """,
    ProcessView: """
        id state execution_id conversation_id effect_id kind sandbox network host here pid started_at stopping reason
        exit_code ended_at
    """,
    Message: "id role kind state execution_id agent reply_id effect_id tool_calls call child_id imported",
    ToolCall: "",  # A model may write anything in place of an id or a name.
}
"""A field that is not listed is withheld, so that a new one cannot leak."""


def shown_to(access: Access, reader: Reader, view: V) -> V:
    """For a view of something that the caller is known to see."""
    if access.is_owner:
        return _unless_barred(access.caller.principal, view)
    if type(view) not in _FREE_OF_CONTENT:
        return view
    view = _unless_barred(access.caller.principal, view)
    reads, changes = access.may(reader, "content"), dict[str, Any]()
    if isinstance(view, WaitView):
        settles = access.may_settle(reader, view.kind)
        # Nobody can decide on a call without its real arguments. Once it is decided, they are content like any other.
        reads |= view.kind == "budget" or (settles and view.state == "open" and view.kind != "signal")
        changes["withheld"] = not reads
        if not settles and view.actions:
            needed = "control" if view.kind in ("budget", "signal") else "approve"
            notes = [*view.notes * reads, f"It waits for someone with `{needed}`."]
            changes |= {"actions": [], "commands": [], "scopes": [], "editable": {}, "notes": notes}
        if isinstance(access, LinkAccess) and settles:
            changes["scopes"] = view.scopes[:1]
        if view.effect_id:  # Such a prompt is the runtime's own, and only names the call.
            changes["prompt"] = view.prompt
    elif isinstance(view, Snapshot | Branch) and not access.may(reader, "control"):
        changes["commands"] = []
    if isinstance(view, Branch):
        changes["withheld"] = not reads
    for name, annotation in _fields(type(view)):
        value = getattr(view, name)
        if name in changes:
            continue
        if not reads and name not in _kept(type(view)):
            changes[name] = _without_content(name, annotation, value)
        elif isinstance(value, Struct):
            changes[name] = shown_to(access, reader, value)
        elif value and isinstance(value, list) and isinstance(value[0], Struct):
            changes[name] = [shown_to(access, reader, each) for each in value]
    return replace(view, **changes)


def _unless_barred(principal: str, view: V) -> V:
    """A rule that wants a second approver binds the owner too. Whoever it bars is offered only a rejection."""
    if isinstance(view, Snapshot) and any(wait.barred for wait in view.waits):
        return replace(view, waits=[_unless_barred(principal, wait) for wait in view.waits])
    if isinstance(view, WaitView) and principal in view.barred:
        rejecting = [line for line in view.commands if line.startswith("interlock reject")]
        actions = [action for action in view.actions if action == "reject"]
        return replace(view, actions=actions, commands=rejecting, scopes=[], editable={})
    return view


def withhold_from_refusal(access: Access, refusal: CommandRejected, reader: Reader) -> None:
    refusal.writes = [shown_to(access, reader, write) for write in refusal.writes]
    if refusal.code == "already_settled" and not access.may(reader, "content"):
        refusal.args = (_QUOTED_VALUE.sub(rf"\1 {WITHHELD}`", str(refusal)),)


def _without_content(name: str, annotation: Any, value: Any) -> Any:
    if value is None or value == "":
        return value
    if name == "explanation":  # A pause's own message, which may quote arguments, comes before the line of advice.
        return value.rpartition("\n")[2]
    if name == "error" and (exception := value.partition(":")[0]).isidentifier():
        return f"{exception}: {WITHHELD}"
    if annotation in (Any, str, str | None):
        return WITHHELD
    kind = get_origin(annotation) or annotation
    return kind() if kind in (dict, list, bool) else None


@functools.cache
def _fields(view: type[Struct]) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in msgspec.structs.fields(view)]


@functools.cache
def _kept(view: type[Struct]) -> frozenset[str]:
    return frozenset(_FREE_OF_CONTENT[view].split())
