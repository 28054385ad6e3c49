"""Starting a client's call, or joining the identical one whose reply the client is still owed."""

import itertools
import re
from typing import Any, NamedTuple

from ..core.approvals import Taint
from ..core.records import Caller, Conversation, Execution, OwedReply
from ..core.retention import Erasure
from ..core.schemas import identity_of
from ..core.transitions import TERMINAL
from ..engine import commands
from ..engine.admission import Input, Placement
from ..engine.orders import Order
from ..engine.programs import Program
from ..evidence.effects import effects_of
from ..gateway.link import Json
from ..governance.access import Access
from ..journal.chain import Signer
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..remote.names import wire_name
from ..runtime.starting import admit_as

_FRESH_SECONDS = 600.0
"""How long the undelivered reply to a call that wrote nothing stands in for a new one."""


class Sameness(NamedTuple):
    """Keyed digests, so that the table holds no content."""

    asker: str
    """Of the principal and the tool."""
    fingerprint: str
    """As the call's effect will have it."""

    @classmethod
    def of(cls, signer: Signer, caller: Caller, route: str, tool: str, arguments: Json) -> "Sameness":
        asker = signer.digest("asker", caller.tenant, caller.principal, route, tool)
        return cls(asker, signer.digest("mcp", wire_name(route, tool), identity_of(arguments)))


def conversation_of(signer: Signer, caller: Caller, client: str) -> str:
    """One for all servers of a principal's client: what one of them returns may steer the calls to another."""
    label = "-".join(re.findall(r"[a-z0-9]+", client.lower()))[:40] or "client"
    return f"mcp-{label}-{signer.digest('conversation', caller.tenant, caller.principal, label)[:12]}"


def start_or_join(
    tx: Transaction,
    access: Access,
    program: Program[..., Any],
    prepared: Input,
    conversation: str,
    same: Sameness,
    *,
    writes: bool,
) -> tuple[str, bool]:
    """The execution, and whether it was joined. A query is owed only once it has outlasted its client."""
    conversation = access.whole_id(conversation)
    tx.lock(conversation, same.asker)
    access.require(tx, "control")
    access.require(tx, "content")
    if tx.exists("owed_reply_to", False, **same._asdict()):
        for owed in tx.all(OwedReply, "owed_reply_to", **same._asdict()):
            if not _is_stale(tx, owed.execution_id):
                return owed.execution_id, True
            pay(tx, owed.execution_id)
    execution_id = admit_as(access, tx, program, prepared, Placement(conversation=_unerased(tx, conversation)))
    if writes:
        tx.insert(OwedReply(execution_id, *same))
    return execution_id, False


def taint(tx: Transaction, access: Access, conversation: str, name: str) -> None:
    """The client may read before its first call, so this may be what begins the conversation."""
    caller = access.caller
    tx.lock(conversation := Placement(conversation=conversation).within(caller.tenant).conversation or "")
    conversation = _unerased(tx, conversation)
    tx.insert(Conversation(conversation, caller.tenant, caller.principal, tx.now), if_absent=True)
    if access.sees(tx, conversation):  # If not, none of its calls is taken either.
        tx.insert(Taint(conversation, None, name, tx.now), if_absent=True)


def _is_stale(reader: Reader, execution_id: str) -> bool:
    """A write is never stale: its client has yet to hear that it happened."""
    execution = latest(reader, execution_id)
    if execution.status not in TERMINAL or reader.now - execution.status_at < _FRESH_SECONDS:
        return False
    return not _may_have_written(reader, execution)


def _may_have_written(reader: Reader, execution: Execution) -> bool:
    effects = effects_of(reader, execution)
    wrote = any(each.operation == "mutation" and (each.dispatches or each.state == "succeeded") for each in effects)
    return wrote or execution.origin_id is not None


def _unerased(tx: Transaction, conversation: str) -> str:
    """An erased conversation takes no more, so the client goes on in the next."""
    if not tx.exists("conversation_is_erased", False, conversation=conversation):
        return conversation
    names = (f"{conversation}-{number}" for number in itertools.count(2))
    return next(name for name in names if tx.lookup(Erasure, name) is None)


def owe(tx: Transaction, execution_id: str, same: Sameness) -> None:
    if tx.lookup(Execution, execution_id):
        tx.insert(OwedReply(execution_id, *same), if_absent=True)


def pay(tx: Transaction, execution_id: str) -> None:
    tx.rows("owed_reply_paid", execution=execution_id)


def latest(reader: Reader, execution_id: str) -> Execution:
    """If a person has retried or forked the call, that is what became of it."""
    first = reader.get(Execution, execution_id)
    return reader.first(Execution, "execution_latest_branch", run=first.run_id) or first


def cancel(tx: Transaction, access: Access, execution_id: str) -> None:
    """A client also cancels on its own timeout, and then asks again. That starts anew only if nothing was written."""
    tx.lock(tx.get(Execution, execution_id).conversation_id)
    execution = latest(tx, execution_id)
    if execution.status in TERMINAL:
        return
    if execution.status != "cancelling":
        commands.execute(tx, Order("cancel", execution.id, access.caller, access=access))
    if not _may_have_written(tx, execution):
        pay(tx, execution_id)
