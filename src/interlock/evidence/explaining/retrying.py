"""Whether it is safe to try again."""

from ...core.records import Effect, Execution, Wait
from ...core.retention import Erased, Erasure
from ...core.transitions import TERMINAL
from ...core.values import load
from ...core.verdicts import safe_to_repeat
from ...journal.reader import Reader, listed
from ..checkpoints import child_of, cut_at, effects_below, retry_checkpoint, retry_of
from ..effects import contract_of, effects_of
from .answers import Retry, RetryGround

_NAMED = 5
_REPORTED = ("failed", "reported")


def of_effect(reader: Reader, effect: Effect) -> Retry:
    contract = contract_of(reader, effect)
    try:
        if child := child_of(reader, effect):
            return _starting_again(reader, child)
    except Erased:
        return Retry(
            ["No. It started a child, and which one was erased. Explain its execution instead."], False, "erased"
        )
    unknown, happened = _ids(_unknown([effect])), _ids(_happened([effect]))
    if effect.operation == "query":
        return Retry(["Yes. It is a query, which changes nothing outside."], True, "query")
    if not unknown and not happened:
        waits = reader.all(Wait, "waits_of_effect", effect=effect.id)
        twins = [twin for wait in waits for twin in reader.all(Effect, "effects_twinned", holder=wait.id)]
        if twins := _unknown(twins) + _happened(twins):
            text = f"No. This call did not happen, but an identical one may have: {_named(twins)}."
            return Retry([text], False, "identical_write", _ids(_unknown(twins)), _ids(_happened(twins)))
        restored = _restored_at(reader, effect.execution_id)
        if restored and not (effect.outcome_seq and effect.outcome_seq < restored):
            return _forgotten(effect.execution_id)
        if effect.dispatches:
            return Retry(["Yes. It is known not to have happened."], True, "did_not_happen")
        return Retry(["Yes. It was never sent."], True, "never_sent")
    if safe_to_repeat(contract, effect, reader.now):
        natural = contract.idempotency == "natural"
        how = "is idempotent" if natural else "carries a key, which a retry keeps"
        text = f"Yes. It {how}, so sending it again does no harm. A fork would be a new write."
        return Retry([text], True, "idempotent" if natural else "keyed", unknown)
    if effect.reason == "reported":
        text = "No. The tool replied with an error, which does not prove that nothing happened."
        return Retry([text], False, "reported", [], happened)
    text = "No. It happened, and would happen again."
    return _unless_unknown([effect]) or Retry([text], False, "happened", [], happened)


def _starting_again(reader: Reader, child: Execution) -> Retry:
    family = _family(reader, _lines(reader, child))
    writes, text = _writes(reader, family), f"It started the child {child.id}, and trying again starts another."
    return _unless_in_doubt(reader, family, writes) or _repeating(text, "new_child", writes, child.id)


def of_execution(reader: Reader, execution: Execution) -> Retry:
    if execution.status not in TERMINAL:
        family = _family(reader, [execution])
        text = "Yes, by letting it go on: it has not ended, and repeats nothing that is on record."
        return _unless_in_doubt(reader, family, _writes(reader, family)) or Retry([text], True, "goes_on")
    family = _family(reader, _lines(reader, execution))
    writes = _writes(reader, family)
    if retry := retry_of(reader, execution.id):
        text = f"No. It was retried already. `interlock explain {retry}` tells how that went."
        return Retry([text], False, "retried", _ids(_unknown(writes)), [], retry)
    ground: RetryGround = "start_anew"
    if execution.status == "completed" or reader.lookup(Erasure, execution.conversation_id):
        why = "It completed" if execution.status == "completed" else "Its content was erased"
        text = f"{why}, so it can only be started anew."
    else:
        kept = _kept_by_a_retry(reader, execution)
        writes = [write for write in writes if write.id not in kept]
        text, ground = f"`interlock retry {execution.id}` goes on from just before it stopped.", "retry"
    return _unless_in_doubt(reader, family, writes) or _repeating(text, ground, writes)


def _kept_by_a_retry(reader: Reader, execution: Execution) -> set[str]:
    """With all that the children did whose start is kept."""
    kept = dict(cut_at(reader, execution, retry_checkpoint(reader, execution)).kept)
    inherited = [effect for effect in effects_of(reader, execution) if effect.id in kept]
    return {each.id for effect in inherited for each in (effect, *effects_below(reader, effect))}


def _repeating(how: str, ground: RetryGround, writes: list[Effect], child_id: str | None = None) -> Retry:
    if happened := _happened(writes):
        text = [f"No. {how}", f"That could repeat {_named(happened)}."]
        return Retry(text, False, ground, [], _ids(happened), child_id)
    return Retry([f"Yes. {how}", "That repeats no write."], True, ground, execution_id=child_id)


def _unless_in_doubt(reader: Reader, family: list[Execution], writes: list[Effect]) -> Retry | None:
    return _unless_unknown(writes) or _unless_forgotten(reader, family)


def _unless_unknown(writes: list[Effect]) -> Retry | None:
    if not (unknown := _unknown(writes)):
        return None
    text = [f"No. It is not known whether this happened: {_named(unknown)}."]
    for write in unknown[:_NAMED]:
        settling = f"Look {write.name} up, then use `interlock resolve {write.id} --applied` or `--not-applied`."
        text.append(settling if write.state == "unknown" else f"{write.name} was sent, and its outcome is not in yet.")
    return Retry(text, False, "unknown_write", _ids(unknown))


def _unless_forgotten(reader: Reader, family: list[Execution]) -> Retry | None:
    restored = (each for each in family if each.status in ("paused", "cancelled") and _restored_at(reader, each.id))
    return next((_forgotten(each.id) for each in restored), None)


def _forgotten(execution_id: str) -> Retry:
    text = f"No. The store was restored from a backup, and may have forgotten writes of {execution_id}."
    return Retry([text, "Look for them in the outside services."], False, "restored", execution_id=execution_id)


def _restored_at(reader: Reader, execution_id: str) -> int | None:
    """The event by which a restore paused it, unless a person has let it go on since."""
    for seq, data in reader.rows("status_changes_newest", execution=execution_id):
        change = load(data)
        if change["status"] not in ("paused", "cancelled"):
            break
        if change["reason"] == "restored":
            return int(seq)
    return None


def _lines(reader: Reader, execution: Execution) -> list[Execution]:
    """It, and the forks and retries that share its first origin. They are all tries at the same work."""
    run = reader.all(Execution, "executions_of_runs", ids=listed([execution.run_id]))
    origins = {each.id: each.origin_id for each in run}

    def first(execution_id: str) -> str:
        while origin := origins[execution_id]:
            execution_id = origin
        return execution_id

    return [each for each in run if first(each.id) == first(execution.id)]


def _family(reader: Reader, executions: list[Execution]) -> list[Execution]:
    return [each for top in executions for each in (top, *reader.all(Execution, "executions_below", id=top.id))]


def _writes(reader: Reader, family: list[Execution]) -> list[Effect]:
    effects = {effect.id: effect for member in family for effect in effects_of(reader, member)}
    return [effect for effect in effects.values() if effect.operation == "mutation"]


def _unknown(writes: list[Effect]) -> list[Effect]:
    return [write for write in writes if write.state in ("unknown", "dispatched")]


def _happened(writes: list[Effect]) -> list[Effect]:
    return [write for write in writes if write.state == "succeeded" or (write.state, write.reason) == _REPORTED]


def _ids(effects: list[Effect]) -> list[str]:
    return [effect.id for effect in effects]


def _named(effects: list[Effect]) -> str:
    more = f" and {len(effects) - _NAMED:,} more" * (len(effects) > _NAMED)
    return ", ".join(f"{effect.name} ({effect.id})" for effect in effects[:_NAMED]) + more
