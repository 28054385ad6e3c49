"""Starting an execution. That tells a caller nothing of executions that it does not see."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ParamSpec, TypeVar, overload

from ..agents import imported
from ..core.attachments import Attachment
from ..core.errors import CommandRejected, OutsideExecution
from ..core.records import Conversation, Execution
from ..core.values import dump, load
from ..engine import admission
from ..engine.admission import Input, Placement
from ..engine.context import Scope, place
from ..engine.programs import Program, as_program
from ..governance.access import Access
from ..governance.policy_file import in_force
from ..journal.change import Transaction
from .handle import Handle
from .parts import Parts

P = ParamSpec("P")
T = TypeVar("T")


class Starter:
    def __init__(self, parts: Parts, placement: Placement) -> None:
        self._parts = parts
        self._placement = replace(placement, when_busy=placement.when_busy or parts.settings.when_busy)

    @overload
    def start(self, program: Program[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    @overload
    def start(self, program: Program[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Handle[T]: ...
    def start(self, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.start_prepared(program, self._prepare(as_program(program), args, kwargs))

    def start_from_json(self, program: Program[..., Any], arguments: Mapping[str, Any]) -> Handle[Any]:
        """Takes JSON data by parameter name, and reads it by annotation."""
        signature = program.signature
        decoded = signature.from_plain(arguments)
        args, kwargs = signature.spread({name: decoded[name] for name in arguments})
        return self.start_prepared(program, self._prepare(program, args, kwargs, signature.spread(arguments)))

    def start_with_files(
        self, agent: Program[..., Any], prompt: str, history: Sequence[Any], files: Mapping[Attachment, bytes]
    ) -> Handle[Any]:
        # Files alone are a message too, which the agent's signature cannot know.
        wordless = isinstance(prompt, str) and not prompt.strip()
        prepared = self._prepare(agent, ("(files)" if wordless else prompt, history), {})
        added = {"attachments": [asdict(each) for each in files], **({"prompt": ""} if wordless else {})}
        body = dump(load(prepared.body) | added)
        return self.start_prepared(agent, Input(body, prepared.given and prepared.given | added, files))

    def _prepare(
        self, program: Program[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], spelt: Any = None
    ) -> Input:
        if isinstance(place.get(), Scope):
            raise OutsideExecution("A replay would start it again. Inside a workflow, use spawn() instead of start().")
        limits, keyed = self._parts.settings.limits, bool(self._placement.key)
        return admission.prepare_input(program, args, kwargs, limits, keyed=keyed, spelt=spelt)

    def start_prepared(self, program: Program[..., Any], prepared: Input) -> Handle[Any]:
        parts = self._parts
        in_force(parts.settings.policy)

        def admit(tx: Transaction) -> str:
            execution_id = admit_as(parts.access, tx, program, prepared, self._placement)
            if parts.worker:
                parts.worker.pin(execution_id, program)
            return execution_id

        if parts.worker and parts.worker.journal is parts.journal:
            return Handle(parts, parts.worker.start_here(admit, prepared.body, parts.caller.source), program)
        return Handle(parts, parts.journal.write(admit, parts.caller.source, flush=True), program)


def admit_as(access: Access, tx: Transaction, program: Program[..., Any], prepared: Input, placement: Placement) -> str:
    placement = placement.within(access.caller.tenant)
    if access.is_owner:
        return admission.admit(tx, program, prepared, access.caller, placement)
    tx.lock(*filter(None, [placement.conversation]))
    access.require(tx, "control")
    if program.kind == "agent" and imported.open_calls(load(prepared.body)["history"]):
        access.require_owner("History that ends in calls with no result makes them in the model's name")
    named = placement.conversation
    if named and tx.lookup(Conversation, named) and not access.sees(tx, named):
        raise CommandRejected(
            "conversation_taken", f"The conversation id {named!r} is taken. Choose another, or have it shared with you."
        )
    if placement.after is not None:
        placement = replace(placement, after=access.find(tx, Execution, placement.after).id)
    try:
        execution_id = admission.admit(tx, program, prepared, access.caller, placement)
    except CommandRejected as refusal:
        if placement.key and _tells_too_much(access, tx, placement.key, refusal):
            raise _key_taken(placement) from None
        raise
    if placement.key and not access.sees(tx, tx.get(Execution, execution_id).conversation_id):
        raise _key_taken(placement)
    return execution_id


def _tells_too_much(access: Access, tx: Transaction, key: str, refusal: CommandRejected) -> bool:
    """A refusal because of a key names the key's execution, and may quote its input."""
    holder = tx.first(Execution, "execution_by_key", tenant=access.caller.tenant, key=key)
    if holder is None:
        return refusal.code in ("key_reused", "pruned")
    return not access.may(tx, "content" if refusal.code == "key_reused" else "read", holder.conversation_id)


def _key_taken(placement: Placement) -> CommandRejected:
    """Principals share one set of keys, so that two of them who start the same payroll cannot both pay."""
    return CommandRejected(
        "key_reused",
        f"Nothing was started. The key {placement.key!r} belongs to a start with other input, or to one that you "
        "cannot see. Find out whether that is the same work: under another key, its writes would be made again.",
    )
