"""Values as JSON, decoded by their type annotation."""

import copy
import dataclasses
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec

from .errors import LimitExceeded, Unstorable
from .text import shorten, storable

_SCALARS = frozenset({str, int, float, bool, type(None)})
_AS_IS = _SCALARS - {float}
_CONFIG: Any = {"ser_json_bytes": "base64", "val_json_bytes": "base64", "ser_json_inf_nan": "strings"}

dump = msgspec.json.encode
load = msgspec.json.decode


class Limits(NamedTuple):
    max_value_bytes: int = 32 * 1024 * 1024
    max_value_depth: int = 64

    def check_size(self, size: int) -> None:
        if size > self.max_value_bytes:
            raise LimitExceeded(
                f"it is larger than max_value_bytes ({self.max_value_bytes:,}). Store it elsewhere and "
                "pass a reference, or raise the setting"
            )


def canonical(value: Any) -> bytes:
    """JSON in which equal values have equal bytes."""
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

    def validate(self, value: Any) -> Any:
        if type(value) in self._as_is:
            return value
        try:
            return self._validator.validate_python((value,), by_name=True)[0]
        except ValueError as error:
            raise Unstorable(_problems(error)) from None

    def to_plain(self, value: Any, limits: Limits) -> Any:
        """The value as JSON data. Sets are sorted, so that every process gets the same."""
        if self._is_as_is(value, limits):
            return value
        has_sets = type(value) not in _SCALARS and _Survey(limits).has_sets(value)
        try:
            wrapped = self._serializer.to_json((value,), round_trip=True, by_alias=False, warnings="error")
        except ValueError as error:
            raise Unstorable(shorten(storable(" ".join(str(error).split())), 300)) from None
        limits.check_size(len(wrapped))
        plain = load(wrapped)[0]
        return _sort_sets(value, plain) if has_sets else plain

    def _is_as_is(self, value: Any, limits: Limits) -> bool:
        kind = type(value)
        # Escaping makes ASCII at most six times as long.
        return kind in self._as_is and (
            kind is not str or (value.isascii() and 6 * len(value) + 4 <= limits.max_value_bytes)
        )

    def encode(self, value: Any, limits: Limits) -> bytes:
        return dump(self.to_plain(value, limits))

    def decode(self, body: bytes) -> Any:
        if self._as_is and body[:1] not in b"[{" and type(value := load(body)) in self._as_is:
            return value
        try:
            return self._validator.validate_json(b"[%b]" % body, by_name=True)[0]
        except ValueError as error:
            raise Unstorable(_problems(error)) from None

    def round_trip(self, value: Any, limits: Limits) -> tuple[bytes, Any]:
        """The stored form, and the value as every replay will see it."""
        if self._is_as_is(value, limits):
            return dump(value), value
        if type(value) not in _SCALARS:
            _Survey(limits).has_sets(value)  # Before validation, which would drain an iterator.
        body = self.encode(self.validate(value), limits)
        return body, self.decode(body)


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
    return arguments if _SCALARS.issuperset(map(type, arguments.values())) else copy.deepcopy(arguments)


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


def _problems(error: ValueError) -> str:
    if not hasattr(error, "errors"):
        return storable(str(error))
    found = [
        (".".join(map(str, problem["loc"][1:])), problem["msg"]) for problem in error.errors(include_input=False)[:5]
    ]
    return "; ".join(f"{where}: {message}" if where else message for where, message in found)


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return vars(value) if hasattr(value, "__pydantic_fields_set__") else None


class _Survey:
    """Refuses what would be stored wrongly or without end, before any of it is encoded."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._size = 0

    def has_sets(self, value: Any, depth: int = 0) -> bool:
        if depth >= self._limits.max_value_depth:
            raise LimitExceeded(
                f"it contains itself or is nested deeper than max_value_depth ({depth}). Flatten it, or "
                "raise the setting"
            )
        found = isinstance(value, set | frozenset)
        items: Any
        if isinstance(value, dict):
            items = value.values()
        elif found or isinstance(value, list | tuple):
            items = value
        elif isinstance(value, Iterator):
            raise Unstorable("an iterator can be read only once. Make it a list")
        elif hasattr(value, "get_secret_value"):
            raise Unstorable("a secret would be stored as asterisks. Read it inside the step that needs it")
        else:
            items = (_fields(value) or {}).values()
        self._size += len(items)
        for item in items:
            if type(item) is str:
                self._size += len(item)
            elif type(item) not in _SCALARS:
                found |= self.has_sets(item, depth + 1)
        self._limits.check_size(self._size)
        return found


def _sort_sets(value: Any, plain: Any) -> Any:
    if isinstance(plain, list) and isinstance(value, set | frozenset | list | tuple):
        if len(value) != len(plain):
            return plain
        items = [_sort_sets(*pair) for pair in zip(value, plain, strict=True)]
        return sorted(items, key=canonical) if isinstance(value, set | frozenset) else items
    if isinstance(plain, dict) and isinstance(value, dict) and len(value) == len(plain):
        return {key: _sort_sets(item, plain[key]) for key, item in zip(plain, value.values(), strict=True)}
    if isinstance(plain, dict) and (fields := _fields(value)):
        return {key: _sort_sets(fields.get(key), item) for key, item in plain.items()}
    return plain


def changed_type(before: Any, after: Any) -> type | None:
    """The first type in `before` that came back as another. A tuple may become a list."""
    pairs: Any
    if isinstance(before, list | tuple) and isinstance(after, list | tuple):
        pairs = zip(before, after, strict=False)
    elif isinstance(before, dict) and isinstance(after, dict):
        pairs = zip([*before, *before.values()], [*after, *after.values()], strict=False)
    elif type(before) is not type(after):
        return type(before)
    else:
        pairs = zip((_fields(before) or {}).values(), (_fields(after) or {}).values(), strict=False)
    return next(filter(None, (changed_type(*pair) for pair in pairs)), None)


def schema_problem(schema: dict[str, Any], value: Any) -> str | None:
    """Why JSON data does not fit a JSON Schema, if it does not."""
    if not schema:
        return None
    import jsonschema

    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return shorten(f"{where}: {error.message}" if where else error.message, 500)
