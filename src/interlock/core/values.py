"""Values as JSON, decoded by their type annotation."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from .errors import Unstorable
from .fidelity import SCALARS, Survey, check_unchanged, completed
from .fidelity import Limits as Limits
from .sameness import normal
from .text import shorten, storable

_AS_IS = SCALARS - {float}
_CONFIG: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64", "ser_json_inf_nan": "strings"}

dump = msgspec.json.encode
load = msgspec.json.decode


def canonical(value: Any) -> bytes:
    """JSON in which the order of keys makes no difference."""
    return msgspec.json.encode(value, order="sorted")


class Codec:
    """Converts between one annotation's values and JSON."""

    def __init__(self, annotation: Any) -> None:
        import pydantic
        import pydantic_core

        self.annotation = annotation
        self._as_is = _AS_IS if annotation is Any else frozenset(each for each in _AS_IS if each is annotation)
        """The types whose values are their own JSON data. Most calls have only these, and skip Pydantic."""
        try:
            # The tuple lets one configuration reach every type, including those that refuse their own.
            self._adapter: Any = pydantic.TypeAdapter(tuple[annotation], config=_CONFIG)
            schema = _with_config(self._adapter.core_schema)
            self._has_untyped_part = _has_part(schema, lambda part: part.get("type") == "any")
            self._validator = pydantic_core.SchemaValidator(schema, _CONFIG, False)
            self._serializer = pydantic_core.SchemaSerializer(schema, _CONFIG, False)
        except (pydantic.PydanticUserError, pydantic_core.SchemaError) as error:
            raise Unstorable(
                f"the type {getattr(annotation, '__name__', annotation)} cannot be stored as JSON. Use "
                "plain data, a dataclass or a Pydantic model"
            ) from error

    @cached_property
    def schema(self) -> dict[str, Any]:
        try:
            whole = self._adapter.json_schema()
        except (TypeError, RuntimeError):  # A type may be storable and still have no JSON Schema.
            return {}
        return {**whole["prefixItems"][0], **({"$defs": whole["$defs"]} if "$defs" in whole else {})}

    @cached_property
    def has_validators(self) -> bool:
        """Whether code has a say in which values fit, so that the JSON Schema cannot decide."""
        return _has_part(self._adapter.core_schema, _runs_code)

    @cached_property
    def words(self) -> frozenset[str]:
        """The names of fields and the choices that the type itself spells out."""
        return frozenset(_words(self._adapter.core_schema))

    def validate(self, value: Any) -> Any:
        if type(value) in self._as_is:
            return value
        try:
            return self._validator.validate_python((value,), by_name=True)[0]
        except ValueError as error:
            raise Unstorable(_problems(error)) from None

    def to_plain(self, value: Any, limits: Limits) -> Any:
        """The value as JSON data."""
        if self._is_as_is(value, limits):
            return value
        is_plain = Survey(value, limits).is_plain
        try:
            wrapped = self._serializer.to_json((value,), round_trip=True, by_alias=False, warnings="error")
        except ValueError as error:
            raise Unstorable(shorten(storable(" ".join(str(error).split())), 300)) from None
        limits.check_size(len(wrapped))
        plain = load(wrapped)[0]
        return plain if is_plain else completed(value, plain)

    def normal(self, value: Any, plain: Any) -> Any:
        """What equal values have in common. `plain` is what `to_plain` gave."""
        if type(value) not in SCALARS:  # Its sets were sorted there, and no longer line up with their members.
            plain = load(self._serializer.to_json((value,), round_trip=True, by_alias=False))[0]
        return normal(value, plain)

    def _is_as_is(self, value: Any, limits: Limits) -> bool:
        kind = type(value)
        # Escaping makes ASCII at most six times as long.
        return kind in self._as_is and (
            kind is not str or (value.isascii() and 6 * len(value) + 4 <= limits.max_value_bytes)
        )

    def encode(self, value: Any, limits: Limits) -> bytes:
        return dump(self.to_plain(value, limits))

    def decode(self, body: bytes) -> Any:
        try:
            if self._as_is and body[:1] not in b"[{" and type(value := load(body)) in self._as_is:
                return value
            return self._validator.validate_json(b"[%b]" % body, by_name=True)[0]
        except ValueError as error:
            raise Unstorable(_problems(error)) from None

    def round_trip(self, value: Any, limits: Limits) -> tuple[bytes, Any]:
        """The stored form, and the value as every replay will see it."""
        if self._is_as_is(value, limits):
            return dump(value), value
        is_plain = Survey(value, limits).is_plain  # Before validation, which would drain an iterator.
        body = self.encode(value := self.validate(value), limits)
        stored = self.decode(body)
        if not (is_plain and stored == value):
            check_unchanged(value, stored, may_turn_plain=self._has_untyped_part)
        return body, stored


@lru_cache(maxsize=256)
def _shared_codec(annotation: Any, spelling: str) -> Codec:
    return Codec(annotation)


def codec_for(annotation: Any) -> Codec:
    """Building a codec takes longer than a step, so they are shared."""
    try:
        return _shared_codec(annotation, repr(annotation))  # `int | str` equals `str | int`, and decodes otherwise.
    except TypeError:  # Its metadata has no hash.
        return Codec(annotation)


def copy_of(arguments: dict[str, Any]) -> dict[str, Any]:
    return arguments if SCALARS.issuperset(map(type, arguments.values())) else copy.deepcopy(arguments)


def _with_config(schema: Any) -> Any:
    """A copy of a core schema in which models, too, store bytes as base64."""
    if isinstance(schema, list):
        return [_with_config(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    changed = {key: item if key == "default" else _with_config(item) for key, item in schema.items()}
    if changed.get("type") in ("model", "dataclass", "typed-dict"):
        changed["config"] = {**changed.get("config", {}), **_CONFIG}
    return changed


def _has_part(schema: Any, wanted: Callable[[dict[str, Any]], bool]) -> bool:
    if isinstance(schema, dict):
        return wanted(schema) or _has_part([item for key, item in schema.items() if key != "default"], wanted)
    return isinstance(schema, list | tuple) and any(_has_part(item, wanted) for item in schema)


def _runs_code(part: dict[str, Any]) -> bool:
    if (kind := part.get("type")) in ("model", "dataclass"):
        return bool(part.get("post_init") or part.get("custom_init"))
    return isinstance(kind, str) and kind.startswith("function-")


def _words(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        choices = [*schema.get("expected", ())] if schema.get("type") == "literal" else []
        if schema.get("type") == "enum":
            choices = [member.value for member in schema["members"]]
        elif schema.get("type") in ("model-fields", "typed-dict"):
            choices = [*schema["fields"]]
        elif schema.get("type") == "dataclass-field":
            choices = [schema["name"]]
        yield from (each for each in choices if isinstance(each, str))
        schema = [item for key, item in schema.items() if key != "default"]
    if isinstance(schema, list | tuple):
        for item in schema:
            yield from _words(item)


def _problems(error: ValueError) -> str:
    if not hasattr(error, "errors"):
        return storable(str(error))
    found = [
        (".".join(map(str, problem["loc"][1:])), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors(include_input=False)[:5]
    ]
    return "; ".join(f"{where}: {message}" if where else message for where, message in found)
