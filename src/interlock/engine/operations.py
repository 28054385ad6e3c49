"""Steps and capabilities: functions whose calls take the effect path."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

import msgspec

from ..core.contracts import Contract
from ..core.errors import InterlockError, InvalidArguments, Unstorable, UsageError
from ..core.records import Effect, OperationClass
from ..core.signatures import Signature
from ..core.text import shorten, storable
from ..core.values import Codec, canonical, copy_of, dump
from ..governance.gate import CallerKind
from .calls import Call, Terms
from .context import Scope, program_scope
from .effect_path import effect_steps
from .scheduler import Logic, Pending
from .secrets import check_handles, takes_handles, without_values
from .supply import declare
from .workflow_loop import awaited

if TYPE_CHECKING:
    from ..journal.change import Change
    from .attempt import Attempt

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
F = TypeVar("F", bound=Callable[..., Any])

Errors = tuple[type[BaseException], ...]


class Operation(Generic[P, R]):
    """A step or a capability. Calling it inside an execution makes an effect."""

    takes_steers = False
    """Each dispatch takes the execution's queued steers with it."""
    reveals = True
    """Its function runs inside the effect, where secrets have values."""
    look_up: "Callable[[Attempt, Call, Pending], Generator[float | None, None, bool]] | None" = None
    """Finds out the terms of a call each time before it comes to the gate. False if that has halted the attempt."""
    hold: "Callable[[Change, Call, Effect], Effect | None] | None" = None
    """May open a wait for a call that has passed the gate. It then returns the effect, which it has planned."""

    def __init__(
        self,
        fn: Callable[P, R],
        contract: Contract,
        signature: Signature,
        classify: Callable[..., Any] | None = None,
        not_performed: Errors = (),
        transient: Errors = (),
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.fn = fn
        self.name = contract.name
        self.contract = contract
        self.signature = signature
        self.classify = classify
        self.not_performed = not_performed
        self.transient = transient
        self.is_async = inspect.iscoroutinefunction(fn)
        self.reconcile: Callable[..., Any] | None = None
        self._terms: dict[OperationClass, Terms] = {}
        declare(self)

    def __repr__(self) -> str:
        return f"<{self.contract.kind} {self.name}>"

    @property
    def result(self) -> Codec:
        return self.signature.result

    def reconciler(self, fn: F) -> F:
        """Registers the function that finds out whether a call with these arguments happened."""
        try:
            self.signature.call(inspect.signature(fn).bind, dict.fromkeys(self.signature.parameters, {}))  # noqa: RUF024
        except TypeError as error:
            raise UsageError(f"The reconciler of {self.name}() must take the same arguments: {error}.") from None
        self.reconcile = fn
        self._terms.clear()
        return fn

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        scope, _ = program_scope(self.name)
        result: R
        if self.is_async:
            result = scope.attempt.unawaited.watch(self.name, self._invoke_async(args, kwargs))  # type: ignore[assignment]
        else:
            result = self.invoke(self.signature.bind(args, kwargs))
        return result

    async def _invoke_async(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        scope, strand = program_scope(self.name)
        return await awaited(scope, strand, self.logic(scope, self.signature.bind(args, kwargs)))

    def invoke(self, arguments: dict[str, Any], caller: CallerKind = "workflow") -> Any:
        """Calls with validated arguments and blocks until the outcome, also for an `async def`."""
        scope, strand = program_scope(self.name)
        return scope.attempt.scheduler.call(strand, self.logic(scope, arguments, caller))

    def logic(
        self,
        scope: Scope,
        arguments: dict[str, Any],
        caller: CallerKind = "workflow",
        *,
        in_journal: "Callable[[Change, Call], bytes] | None" = None,
        invalid: InterlockError | None = None,
    ) -> Logic:
        """Takes the next position for a call. With `invalid`, the call is only recorded as failed."""
        call = self.prepare(scope.attempt, arguments, caller, in_journal, invalid)
        call.position = scope.next_position()
        return functools.partial(effect_steps, scope.attempt, call)

    def prepare(
        self,
        attempt: "Attempt",
        arguments: dict[str, Any],
        caller: CallerKind,
        in_journal: "Callable[[Change, Call], bytes] | None",
        invalid: InterlockError | None = None,
    ) -> Call:
        """A call that has no position yet, so that one with bad arguments takes none."""
        if invalid:
            arguments = without_values(self.contract, arguments)
        elif self.contract.secret:
            check_handles(self.contract, arguments, by_author=caller == "workflow")
        plain = arguments if invalid else self.signature.to_plain(arguments, attempt.limits)
        identity = canonical(plain) if invalid else self.signature.identity(arguments, plain)
        stored = dump(plain)
        try:
            attempt.limits.check_size(len(stored))
        except Unstorable as error:
            raise type(error)(f"The arguments of {self.name}() cannot be stored: {error}.") from None
        return Call(
            operation=self,
            terms=self.terms(self._class_of(arguments) if self.classify and not invalid else None),
            arguments=copy_of(arguments),
            plain=plain,
            stored_arguments=stored,
            fingerprint=attempt.signer.digest(self.name, identity),
            position="",
            caller=caller,
            in_journal=in_journal,
            invalid=invalid,
        )

    @functools.cached_property
    def editable(self) -> dict[str, Any]:
        """A JSON Schema of the arguments that an approver may change. Nobody types in or chooses a secret."""
        properties, shared, dialect = {}, dict[str, Any](), {}
        for name, codec in self.signature.codecs.items():
            if name not in self.contract.secret and not takes_handles(codec.schema):
                properties[name] = dict(codec.schema)
                shared |= properties[name].pop("$defs", {})
                if "$schema" in properties[name]:
                    dialect = {"$schema": properties[name].pop("$schema")}
        return {**dialect, "type": "object", "properties": properties} | ({"$defs": shared} if shared else {})

    def edited(self, arguments: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        for name in changes.keys() - self.editable["properties"].keys():
            raise InvalidArguments(f"{self.name}() has no parameter {name!r} that can be edited")
        return self.signature.edited(arguments, changes)

    @functools.cached_property
    def summary(self) -> str:
        """What it does, for whoever approves it."""
        return shorten(storable(" ".join(inspect.cleandoc(self.__doc__ or "").partition("\n\n")[0].split())), 500)

    def _class_of(self, arguments: dict[str, Any]) -> OperationClass:
        assert self.classify is not None
        wanted = inspect.signature(self.classify).parameters
        try:
            if wanted.keys() <= arguments.keys():
                answer = self.classify(**{name: arguments[name] for name in wanted})
            else:
                answer = self.signature.call(self.classify, arguments)
        except Exception:  # What cannot be classed is a write.
            return "mutation"
        return "query" if answer == "query" else "mutation"

    def terms(self, operation: OperationClass | None = None) -> Terms:
        operation = operation or self.contract.operation
        if operation not in self._terms:
            codec = self.result  # Here, so that a bad annotation is found before the call.
            promised = msgspec.structs.replace(self.contract, operation=operation)
            contract = msgspec.structs.replace(
                promised,
                reconciles=self.reconcile is not None,
                result_schema=codec.schema if operation == "mutation" or promised.requires_human else {},
            )
            body = dump(contract)
            self._terms[operation] = Terms(contract, body, _digest(body), _digest(dump(promised)))
        return self._terms[operation]


def _digest(body: bytes) -> str:
    return hashlib.blake2b(body, digest_size=12).hexdigest()
