"""Reading an earlier revision's records through a workflow's explicit migrations."""

import functools
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ...core.errors import Incompatible, InterlockError, Unstorable
from ...core.failures import describe
from ...core.records import Effect, Event, Execution
from ...core.values import Codec, load
from ...evidence.revisions import revision_by_id
from ...journal.change import Change
from ...journal.reader import Reader, listed
from ..calls import Call
from ..programs import Migration, Program, Workflow

if TYPE_CHECKING:
    from ..attempt import Attempt


class Migrations:
    def __init__(self, attempt: "Attempt", program: Program[..., Any]) -> None:
        self._attempt = attempt
        self._declared = program.migrations if isinstance(program, Workflow) else {}
        self._known: dict[str | None, set[Migration]] = {None: set()}
        self._identities: dict[tuple[str, str | None], bytes | None] = {}

    def __bool__(self) -> bool:
        return bool(self._declared)

    def same_call(self, call: Call, effect: Effect) -> bool:
        attempt, operation = self._attempt, call.operation
        if effect.name not in self._names_of(operation.name):
            return False
        signature = operation.signature
        exact = signature.identity(call.arguments, signature.to_plain(call.arguments, attempt.limits))
        if attempt.signer.digest(effect.name, exact) == (effect.asked_fingerprint or effect.fingerprint):
            return True
        # A call that may still be sent must be sent as it was shown, approved or first dispatched.
        if not effect.outcome_seq:
            return False
        recorded = attempt.read(lambda reader: reader.content(effect.execution_id, effect.planned_seq))
        if not (self._due("arguments", operation.name, effect.revision) or _gained_parameters(call, effect, recorded)):
            return False
        return self._identity(call, effect, recorded) == exact

    def former_fingerprints(self, call: Call, change: Change) -> list[str]:
        """Those that earlier code gave this call: under a former name, or with other parameters."""
        signature, name = call.operation.signature, call.operation.name
        forms = [call.arguments]
        for parameter in reversed([*signature.parameters.values()]):
            if not _is_default(parameter, call.arguments):
                break
            forms.append({key: value for key, value in forms[-1].items() if key != parameter.name})
        if len(forms) == 1 and not self._declared:
            return []
        names = sorted(self._names_of(name)) if self._declared else [name]
        found = [
            self._attempt.signer.digest(former, signature.identity(form, {key: call.plain[key] for key in form}))
            for former in names
            for form in forms
            if former != name or form is not call.arguments
        ]
        if any(each[:2] == ("arguments", name) for each in self._declared):
            found += self._converting_to(call, change, names)
        return found

    def _converting_to(self, call: Call, change: Change, names: list[str]) -> Iterator[str]:
        """The fingerprints of old writes whose arguments convert to the call's. One that fails to convert may."""
        tx, execution, operation = change.tx, change.execution, call.operation
        exact = operation.signature.identity(call.arguments, call.plain)
        for write in tx.all(
            Effect,
            "revision_other_writes",
            conversation=execution.conversation_id,
            run=execution.run_id,
            execution=execution.id,
            revision=execution.revision,
            names=listed(names),
        ):
            if (key := (write.fingerprint, write.revision)) not in self._identities:
                self._of(write.revision, tx)  # No other read may begin inside this transaction.
                self._identities[key] = self._identity(call, write, tx.content(write.execution_id, write.arguments_seq))
            if self._identities[key] in (exact, None):
                yield write.fingerprint

    def _identity(self, call: Call, effect: Effect, recorded: bytes) -> bytes | None:
        """That of an effect's recorded arguments as the call's step takes them, or None if it cannot."""
        signature = call.operation.signature
        try:
            plain = load(self._apply("arguments", call.operation.name, effect.revision, recorded))
            arguments = signature.from_plain(plain)
            return signature.identity(arguments, signature.to_plain(arguments, self._attempt.limits))
        except InterlockError:
            return None

    def result(self, call: Call, effect: Effect, recorded: bytes) -> bytes:
        return self._apply("result", call.operation.name, effect.revision, recorded)

    def input(self, recorded: bytes) -> bytes:
        if not any(each.kind == "input" for each in self._declared):
            return recorded
        try:
            return self._apply("input", "", self._attempt.read(self._first_revision), recorded)
        except Unstorable as problem:
            raise Incompatible("mismatch", f"The recorded input no longer fits: {problem}.") from None

    def check_none_dropped(self, effects: list[Effect]) -> None:
        """Without a conversion that the execution relies on, an old record would be read as a new one."""
        attempt = self._attempt
        relied_on = self._of(attempt.execution.revision) - {
            each._replace(step=name) for each in self._declared for name in self._names_of(each.step)
        }
        for each in sorted(relied_on):
            revisions = {effect.revision for effect in effects if effect.name in self._names_of(each.step, relied_on)}
            if each.kind == "input":
                revisions = {attempt.read(self._first_revision)}
            if each.kind != "renamed" and any(each not in self._of(revision) for revision in revisions):
                raise Incompatible("mismatch", f"Its records still need the converter {each.label}(), which is gone.")

    def _first_revision(self, reader: Reader) -> str | None:
        execution = self._attempt.execution
        while execution.origin_id:
            execution = reader.get(Execution, execution.origin_id)
        revision: str | None = load(reader.get(Event, execution.id, 1).data)["revision"]
        return revision

    def _of(self, revision_id: str | None, reader: Reader | None = None) -> set[Migration]:
        if revision_id is not None and revision_id not in self._known:
            read = functools.partial(revision_by_id, revision_id=revision_id)
            revision = read(reader) if reader else self._attempt.read(read)
            declared = revision.nodes[revision.root].facts.get("migrations", ())
            self._known[revision_id] = {Migration(*each) for each in declared}
        return self._known[revision_id]

    def _names_of(self, step: str, more: set[Migration] | None = None) -> set[str]:
        renames = [each for each in (*self._declared, *(more or ())) if each.kind == "renamed"]
        names = {step}
        while former := {each.label for each in renames if each.step in names} - names:
            names |= former
        return names

    def _due(self, kind: str, step: str, revision_id: str | None) -> list[Callable[[Any], Any]]:
        """The converters that the recording revision did not have yet, in the order of their definition."""
        declared = {each.label: fn for each, fn in self._declared.items() if fn and each[:2] == (kind, step)}
        if not declared:
            return []
        had = {each.label for each in self._of(revision_id) if each.kind == kind and each.step in self._names_of(step)}
        return [fn for label, fn in declared.items() if label not in had]

    def _apply(self, kind: str, step: str, revision_id: str | None, recorded: bytes) -> bytes:
        for converter in self._due(kind, step, revision_id):
            try:
                recorded = Codec(Any).encode(converter(load(recorded)), self._attempt.limits)
            except Exception as error:
                raise Unstorable(f"the converter {converter.__name__}() failed with {describe(error)}") from None
        return recorded


def _is_default(parameter: Parameter, arguments: dict[str, Any]) -> bool:
    try:
        return parameter.default is not Parameter.empty and bool(arguments[parameter.name] == parameter.default)
    except Exception:  # The value is the user's, and so is its __eq__.
        return False


def _gained_parameters(call: Call, effect: Effect, recorded: bytes) -> bool:
    """Not for a write that holds its repeats: with other arguments they might no longer be known as such."""
    holds_repeats = effect.state == "unknown" or effect.unheard or effect.reason == "reported"
    return not holds_repeats and load(recorded).keys() < call.plain.keys()
