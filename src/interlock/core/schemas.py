"""The parameters of a tool that is described by a JSON Schema, and not by a Python function."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any
from urllib.parse import unquote

from .errors import InvalidArguments, Unstorable
from .sameness import normal
from .signatures import Signature
from .text import shorten, suggestion
from .validating import misfit_of, validator_of
from .values import Codec, Limits, canonical, codec_for

Json = dict[str, Any]


class SchemaSignature(Signature):
    """Arguments are JSON data under the schema's own names. One that was left out stays out, and gets no default.

    The function is called with them as keywords. `result` is the annotation of what it returns.
    """

    def __init__(self, name: str, schema: Json, result: Any = Any) -> None:
        super().__init__(lambda: None, name)
        self.schema = schema
        self._result = result
        root = _followed(schema)
        properties, required = root.get("properties"), root.get("required")
        self._properties: Json = properties if isinstance(properties, dict) else {}
        self.parameters = MappingProxyType(
            {key: _Property(key, isinstance(required, list) and key in required) for key in self._properties}
        )

    @cached_property
    def annotations(self) -> dict[str, Any]:
        return {"return": self._result}

    @cached_property
    def codecs(self) -> dict[str, Codec]:
        """Each has its property's own schema. What ties them together is checked once an edit is applied."""
        shared: Json = {}
        properties: Json = {
            name: _gathered(each, self.schema, shared) if isinstance(each, dict) else {}
            for name, each in self._properties.items()
        }
        context = {"$defs": shared} if shared else {}
        context |= {key: self.schema[key] for key in ("$schema",) if key in self.schema}
        return {name: _Described(each | context) for name, each in properties.items()}

    def from_plain(self, plain: Mapping[str, Any]) -> Json:
        arguments = dict(plain)
        if problem := misfit_of(self._validator, arguments):
            unknown = (name for name in arguments if name not in self.parameters)
            raise self._misfit(problem, suggestion(next(unknown, ""), self.parameters))
        return arguments

    @cached_property
    def _validator(self) -> Any:
        return validator_of(self.schema, formats=False)

    def edited(self, arguments: Json, changes: Json) -> Json:
        return self.from_plain(arguments | changes)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Json:
        return self.from_plain(self.to_plain(self.named(args, kwargs), Limits(2**62, 128)))

    def named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Json:
        if len(args) > len(self.parameters):
            raise self._misfit("too many arguments")
        in_order = dict(zip(self.parameters, args, strict=False))
        for name in in_order.keys() & kwargs.keys():
            raise self._misfit(f"the argument {name!r} is given twice")
        return in_order | dict(kwargs)

    def spread(self, named: Mapping[str, Any]) -> tuple[tuple[Any, ...], Json]:
        return (), dict(named)

    def to_plain(self, arguments: Json, limits: Limits) -> Json:
        try:
            plain: Json = codec_for(Any).to_plain(arguments, limits)
        except Unstorable as error:
            raise type(error)(f"The arguments of {self.name} cannot be stored: {error}.") from None
        return plain

    def identity(self, arguments: Json, plain: Json) -> bytes:
        return identity_of(plain)

    def given(self, arguments: Json, plain: Json, spelt: Mapping[str, Any]) -> Json:
        return {name: normal(plain[name], plain[name]) for name in spelt}

    def call(self, fn: Callable[..., Any], arguments: Json) -> Any:
        return fn(**arguments)

    def _misfit(self, problem: str, hint: str = "") -> InvalidArguments:
        takes = shorten(", ".join(map(str, self.parameters.values())), 500)
        return InvalidArguments(f"{self.name}: {problem.removesuffix('.')}.{hint} It takes ({takes}).")


def identity_of(plain: Json) -> bytes:
    """The same bytes for equal JSON, such as 5 and 5.0. No schema has a say, so a replay needs none."""
    return canonical(normal(plain, plain))


class _Property(inspect.Parameter):
    """A parameter whose name need not be an identifier."""

    def __init__(self, name: str, required: bool) -> None:
        super().__init__("_", self.POSITIONAL_OR_KEYWORD, default=self.empty if required else ...)
        self._own_name = name

    @property
    def name(self) -> str:
        return self._own_name

    def __str__(self) -> str:
        return self.name if self.default is self.empty else f"[{self.name}]"


class _Described(Codec):
    """Takes any JSON, since the arguments are validated as a whole."""

    def __init__(self, schema: Json) -> None:
        vars(self).update(vars(codec_for(Any)), schema=schema)


def _target(root: Json, reference: str) -> Any:
    """What a JSON Pointer within the schema leads to, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    found: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return found


def _followed(schema: Json) -> Json:
    """The schema of a recursive type is only a reference to its definition."""
    if "properties" not in schema and isinstance(found := _target(schema, str(schema.get("$ref"))), dict):
        return found
    return schema


def _gathered(part: Any, root: Json, shared: Json) -> Any:
    """A copy whose references all lead into `$defs`, which is where forms look. It adds them to `shared`."""
    if isinstance(part, list):
        return [_gathered(each, root, shared) for each in part]
    if not isinstance(part, dict):
        return part
    copied = {key: _gathered(each, root, shared) for key, each in part.items()}
    if isinstance(reference := part.get("$ref"), str) and (target := _target(root, reference)) is not None:
        name = re.sub(r"[^A-Za-z0-9_]", lambda odd: f"-{ord(odd[0]):x}", reference.removeprefix("#/$defs/"))
        if name not in shared:
            shared[name] = {}  # It may refer to itself.
            shared[name] = _gathered(target, root, shared)
        copied["$ref"] = f"#/$defs/{name}"
    return copied
