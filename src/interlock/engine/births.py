"""The first row and event of an execution, whether it is started, spawned or forked."""

from typing import Any

from ..core.records import Caller, Execution
from ..core.values import canonical, load
from ..journal.change import Change, Transaction
from . import lifecycle, revisions
from .programs import Program


def create(
    tx: Transaction, template: Program[..., Any] | Execution, input_body: bytes, caller: Caller, **fields: Any
) -> Change:
    """`template` is the program to run, or the execution whose program and revision a fork keeps."""
    execution_id = tx.new_id()
    name = template.program if isinstance(template, Execution) else template.name
    behind = lifecycle.blocking_turn(tx, fields.get("follows_id"))
    defaults: dict[str, Any] = {"run_id": execution_id, "root_id": execution_id, "key_seed": execution_id}
    if "input_digest" not in fields:
        defaults["input_digest"] = tx.signer.digest(name, canonical(load(input_body)))
    if isinstance(template, Program):
        defaults["revision"], defaults["variant"] = revisions.record(tx, template)
    else:
        defaults["variant"] = template.variant
    execution = Execution(
        id=execution_id,
        tenant=caller.tenant,
        principal=caller.principal,
        source=caller.source,
        program=name,
        module=template.module if isinstance(template, Execution) else template.home,
        kind=template.kind,
        created_at=tx.now,
        updated_at=tx.now,
        status_at=tx.now,
        reason="behind" if behind else None,
        wake_at=None if behind else tx.now,
        **(defaults | fields),
    )
    tx.insert(execution)
    change = tx.change(execution_id, execution)
    change.emit(
        "execution_created",
        None,
        input_body,
        program=name,
        principal=caller.principal,
        parent=execution.parent_id,
        origin=execution.origin_id,
        revision=execution.revision,
    )
    change.progress()
    return change
