"""Starting an execution: its key, its conversation and its turn."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..core.attachments import Attachment, StoredFile
from ..core.errors import CommandRejected, UsageError
from ..core.records import DEFAULT_TENANT, Caller, Command, Conversation, Execution
from ..core.retention import key_id
from ..core.sameness import differences
from ..core.tenants import SEPARATOR, names_a_tenant, within
from ..core.transitions import TERMINAL
from ..core.values import Limits, canonical, load
from ..evidence.absences import refuse_if_erased, refuse_if_spent
from ..governance import tenants
from ..journal.change import Transaction
from . import authorization, budgets, commands, lifecycle, revisions
from .births import create
from .orders import Order
from .programs import Program

_MAX_NAME_LENGTH = 500


@dataclass(frozen=True)
class Placement:
    """Where and how an execution starts."""

    key: str | None = None
    conversation: str | None = None
    after: str | None = None
    """The turn to answer from, by its execution's id. By default the conversation's latest."""
    queue: str = "default"
    priority: int = 0
    budget: dict[str, Any] | None = None
    when_busy: str | None = None

    def __post_init__(self) -> None:
        for option in ("key", "conversation", "queue"):
            name = getattr(self, option)
            if name is not None and not (
                isinstance(name, str) and 0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()
            ):
                raise UsageError(f"The {option} must be 1 to {_MAX_NAME_LENGTH} printable characters.")
        if self.conversation in (".", ".."):
            raise UsageError(f"{self.conversation!r} cannot be a conversation's id, since no URL can hold it.")
        if not isinstance(self.priority, int) or abs(self.priority) >= 2**31:
            raise UsageError(f"The priority must be a whole number, not {self.priority!r}.")
        if self.when_busy not in (None, "queue", "steer", "refuse"):
            raise UsageError(f"when_busy is queue, steer or refuse, not {self.when_busy!r}.")
        budgets.checked_limits(self.budget or {})

    def within(self, tenant: str) -> "Placement":
        if self.conversation is None:
            return self
        if tenant == DEFAULT_TENANT and names_a_tenant(self.conversation):
            raise UsageError(
                f"An id of the form NAME{SEPARATOR}… is a tenant's. Choose another, or act in that tenant."
            )
        whole = within(tenant, self.conversation)
        return self if whole == self.conversation else replace(self, conversation=whole)


class Input(NamedTuple):
    body: bytes
    given: Any = None
    """What the caller gave, without what defaults filled in. A key is bound to this."""
    files: Mapping[Attachment, bytes] = {}
    """The attachments that `body` refers to."""


def prepare_input(
    program: Program[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    limits: Limits,
    *,
    keyed: bool,
    spelt: tuple[list[Any], dict[str, Any]] | None = None,
) -> Input:
    """Refuses, before anything runs, an input or a result type that cannot be stored.

    `spelt` is the JSON data that `args` and `kwargs` were read from, if they were.
    """
    signature = program.signature
    _ = signature.result
    revisions.prepare(program)
    body = signature.encode_input(arguments := signature.bind(args, kwargs), limits)
    if not keyed:
        return Input(body)
    passed = signature.named(*spelt) if spelt else dict.fromkeys(signature.named(args, kwargs))
    return Input(body, signature.given(arguments, load(body), passed))


def admit(tx: Transaction, program: Program[..., Any], prepared: Input, caller: Caller, placement: Placement) -> str:
    """The id of the execution that takes this input: a new one, the key's, or the busy turn that it steers."""
    if placement.after is not None and program.kind == "workflow":
        raise UsageError(
            f"{program.name} is a workflow, and only an agent's turn can follow another. Leave `after` out, or name "
            "the conversation instead."
        )
    placement = placement.within(caller.tenant)
    tx.lock(*filter(None, [placement.conversation]))
    input_body = prepared.body
    digest = tx.signer.digest(program.name, canonical(prepared.given) if placement.key else input_body)
    if placement.key and (earlier := _holder_of_key(tx, program, input_body, digest, caller, placement)):
        return earlier
    follows = _turn_before(tx, placement) if program.kind != "workflow" else None
    conversation_id = (
        follows.conversation_id if follows else placement.conversation or within(caller.tenant, tx.new_id())
    )
    tx.insert(Conversation(conversation_id, caller.tenant, caller.principal, tx.now), if_absent=True)
    if follows or placement.conversation:
        if tx.get(Conversation, conversation_id).tenant != caller.tenant:
            raise UsageError(f"The conversation id {conversation_id!r} is taken. Choose another.")
        if tx.exists("conversation_is_erased", False, conversation=conversation_id):
            refuse_if_erased(tx, conversation_id)
    if follows and (steered := _join(tx, follows, program, load(input_body), caller, placement)):
        return steered
    tenants.admit_one(tx, caller.tenant)  # Only now, since a steer starts nothing.
    for attachment, body in prepared.files.items():
        tx.insert(StoredFile(conversation_id, attachment.id, attachment.name, body), if_absent=True)
    fields: dict[str, Any] = {}
    if program.kind != "workflow":
        fields = {"message_id": tx.new_id(), "reply_id": tx.new_id(), "follows_id": follows and follows.id}
    change = create(
        tx,
        program,
        input_body,
        caller,
        conversation_id=conversation_id,
        start_key=placement.key,
        input_digest=digest,
        queue=placement.queue,
        priority=placement.priority,
        budgeted=bool(placement.budget),
        **fields,
    )
    if placement.budget:
        budgets.save_limits(tx, change.execution.id, placement.budget)
    if prepared.files:  # Whoever sends a file has seldom written it. Its name is content, which no event may hold.
        authorization.taint(change, "attachments")
    return change.execution.id


def _holder_of_key(
    tx: Transaction, program: Program[..., Any], input_body: bytes, digest: str, caller: Caller, placement: Placement
) -> str | None:
    where = {"tenant": caller.tenant, "key": placement.key}
    if not tx.exists("key_is_taken", False, steer=_steer_id(tx, caller, placement), **where):
        return None
    if (earlier := tx.first(Execution, "execution_by_key", **where)) is None:
        refuse_if_spent(tx, caller.tenant, _steer_id(tx, caller, placement) or "", f"the key {placement.key!r}")
        return _steered_earlier(tx, input_body, caller, placement)
    refuse_if_erased(tx, earlier.conversation_id)
    if earlier.program != program.name:
        raise _key_reused(placement, earlier, f"this start is of {program.name}")
    found = [] if earlier.input_digest == digest else differences(load(tx.content(earlier.id, 1)), load(input_body))
    _check_same(placement, earlier, found)
    return earlier.id


def _turn_before(tx: Transaction, placement: Placement) -> Execution | None:
    if placement.after is None and placement.conversation is None:
        return None
    if placement.after is None:
        return tx.first(Execution, "execution_latest_turn", conversation=placement.conversation)
    turn = tx.find(Execution, placement.after)
    if turn.message_id is None or placement.conversation not in (None, turn.conversation_id):
        raise UsageError(f"Execution {turn.id} is not a turn of this conversation, so nothing can follow it.")
    return turn


def _join(
    tx: Transaction,
    follows: Execution,
    program: Program[..., Any],
    given: dict[str, Any],
    caller: Caller,
    placement: Placement,
) -> str | None:
    """Decides whether a message may follow this turn. Returns the busy turn's id if it is steered in instead."""
    if program.kind == "agent" and given["history"]:
        raise UsageError(
            f"The conversation {follows.conversation_id!r} has begun, and history can be handed in only with its "
            "first message. Leave history out, or start a new conversation."
        )
    busy = lifecycle.busy_turn(tx, follows.id)
    if busy and placement.when_busy == "refuse":
        raise CommandRejected(
            "busy",
            f"This branch is busy with execution {busy.id}. Wait for it, steer it or cancel it, then send again.",
        )
    # What no model of the busy turn would read is queued instead.
    can_steer = placement.when_busy == "steer" and program.kind == "agent" and not given.get("attachments")
    if busy and can_steer and busy.kind == "agent" and busy.status != "cancelling":
        order = Order("steer", busy.id, caller, {"text": given["prompt"]}, _steer_id(tx, caller, placement))
        return commands.execute(tx, order).execution_id
    return None


def _steered_earlier(tx: Transaction, input_body: bytes, caller: Caller, placement: Placement) -> str | None:
    """The turn into which the key's message was steered, if it was."""
    if not (steer_id := _steer_id(tx, caller, placement)) or not (sent := tx.lookup(Command, caller.tenant, steer_id)):
        return None
    turn, text = tx.get(Execution, sent.execution_id), load(tx.content(sent.execution_id, sent.accepted_seq))["text"]
    given = {name: value for name, value in load(input_body).items() if name != "history"}
    _check_same(placement, turn, differences({"prompt": text}, given))
    return turn.id


def _steer_id(tx: Transaction, caller: Caller, placement: Placement) -> str | None:
    return placement.key and key_id(tx.signer.digest(caller.tenant, placement.key))


def _check_same(placement: Placement, owner: Execution, found: Iterable[str]) -> None:
    if placement.conversation not in (None, owner.conversation_id):
        raise _key_reused(placement, owner, f"it is in the conversation {owner.conversation_id!r}")
    if shown := list(itertools.islice(found, 5)):
        raise _key_reused(placement, owner, f"the input differs: {'; '.join(shown)}")


def _key_reused(placement: Placement, owner: Execution, difference: str) -> CommandRejected:
    return CommandRejected(
        "key_reused",
        f"Nothing was started. The key {placement.key!r} belongs to execution {owner.id} of {owner.program} "
        f"({owner.status}), and {difference}. `interlock show {owner.id}` shows what it has done"
        + ("." if owner.status in TERMINAL else ", and `interlock worker APP.py` goes on with it.")
        + " Under another key, all of its writes would be made again.",
    )
