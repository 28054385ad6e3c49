"""`Terms`: what the author of another framework's tool promises about it."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

import msgspec

from ..core.errors import InvalidArguments, UsageError
from ..core.schemas import SchemaSignature
from ..core.signatures import Signature
from ..core.text import suggestion
from ..core.values import dump, load
from ..engine.decorators import CapabilityOptions, capability
from ..engine.operations import Operation
from .exchanges import ToolSpec

_OPTIONS = [each for each in CapabilityOptions.__annotations__ if each not in ("name", "secret")]


class Terms:
    """The options of `@capability` but `name` and `secret`, for another framework's tool.

    With none, it is a mutation that asks.
    `reconciler` finds out whether a call happened. It takes any of the tool's arguments, by name.
    """

    def __init__(self, *, reconciler: Callable[..., Any] | None = None, **options: Unpack[CapabilityOptions]) -> None:
        known = [*_OPTIONS, "reconciler"]
        for option in options.keys() - set(known):
            hint = suggestion(option, known) or f" It takes {', '.join(known)}."
            raise UsageError(f"Terms has no option {option!r}.{hint}")
        if reconciler is not None and (not callable(reconciler) or isinstance(reconciler, Operation)):
            raise UsageError(f"A reconciler is a plain function of the tool's arguments, not {reconciler!r}.")
        self.options, self.reconciler = options, reconciler

    def __repr__(self) -> str:
        given = {**self.options, **({"reconciler": self.reconciler} if self.reconciler else {})}
        return f"Terms({', '.join(f'{option}={value!r}' for option, value in given.items())})"


class Governed:
    """One tool's terms, checked."""

    def __init__(self, name: str, terms: Terms) -> None:
        if not isinstance(terms, Terms):
            raise UsageError(f"The tool {name} needs Terms, as in Terms(risk='high'), not {terms!r}.")
        self._pattern = capability(lambda: None, **(terms.options | {"name": name}))
        self._reconciler = terms.reconciler
        self._states_timeout = "timeout" in terms.options
        self.contract = self._pattern.contract
        self.only_reads = self.contract.operation == "query" and not self._pattern.classify

    def check(self, spec: ToolSpec) -> None:
        """Refuses a reconciler or a classifier that asks for an argument which the tool does not have."""
        has = _signature(spec).parameters
        for role, fn in (("reconciler", self._reconciler), ("operation=", self._pattern.classify)):
            for name, each in inspect.signature(fn).parameters.items() if fn else ():
                if name not in has and each.default is each.empty and each.kind is not each.VAR_KEYWORD:
                    hint = suggestion(name, has) or f" Its arguments are: {', '.join(has) or 'none'}."
                    raise UsageError(f"The {role} of {spec.name} takes {name!r}, which the tool does not.{hint}")

    def facts(self) -> dict[str, Any]:
        terms = msgspec.to_builtins(self.contract)
        usual = msgspec.to_builtins(type(self.contract)(self.contract.name, "capability"))
        return {option: term for option, term in terms.items() if term != usual[option]}

    def parts(self) -> dict[str, Any]:
        """Without the reconciler, which is often written only once a write is in doubt."""
        held = {label: getattr(self._pattern, label) for label in ("classify", "not_performed", "transient")}
        return {label: part for label, part in held.items() if part}

    def operation(
        self, spec: ToolSpec, body: Callable[[dict[str, Any]], Awaitable[Any]], confirm: bool, timeout: float | None
    ) -> Operation[..., Any]:
        async def perform(**arguments: Any) -> Any:
            return await body(arguments)

        perform.__doc__, pattern = spec.description, self._pattern
        errors = pattern.not_performed, pattern.transient
        contract = msgspec.structs.replace(
            self.contract,
            requires_confirmation=confirm or self.contract.requires_confirmation,
            timeout=float(timeout) if timeout and not self._states_timeout else self.contract.timeout,
        )
        operation = Operation(perform, contract, _signature(spec), pattern.classify, *errors)
        operation.reconcile = self._reconciler and _by_name(self._reconciler)
        return operation


def arguments_of(spec: ToolSpec, given: Any) -> dict[str, Any]:
    """Validated, and with the stated defaults, so that rules and approvers see what the tool will act on."""
    if not isinstance(given, dict):
        raise InvalidArguments(f"The arguments of {spec.name} must be one JSON object, by parameter name.")
    signature = _signature(spec)
    arguments = signature.bind((), given)
    for name, codec in signature.codecs.items():
        if name not in arguments and "default" in codec.schema:
            try:
                arguments = signature.from_plain(arguments | {name: codec.schema["default"]})
            except InvalidArguments:  # As in `cents: int = None`.
                continue
    return arguments


def _signature(spec: ToolSpec) -> Signature:
    return _shared_signature(spec.name, dump(spec.schema))


@functools.lru_cache(maxsize=1024)
def _shared_signature(name: str, schema: bytes) -> Signature:
    return SchemaSignature(name, load(schema))


def _by_name(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Calls it with the arguments that it names, read by its annotations."""
    signature = Signature(fn, getattr(fn, "__name__", "reconciler"))
    rest = next((name for name, each in signature.parameters.items() if each.kind is each.VAR_KEYWORD), None)

    def call(**given: Any) -> Any:
        named = {name: given.pop(name) for name in signature.parameters if name in given and name != rest}
        return signature.call(fn, signature.from_plain(named | ({rest: given} if rest else {})))

    async def call_async(**given: Any) -> Any:
        return await call(**given)

    return call_async if inspect.iscoroutinefunction(fn) else call
