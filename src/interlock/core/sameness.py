"""When two calls, or two starts, are the same. These forms are only ever compared, never stored or sent."""

import contextlib
import dataclasses
import decimal
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from .fidelity import fields_of, is_default
from .text import shorten

_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_MAX_DIGITS = 400
_ABSENT: Any = object()


def normal(value: Any, plain: Any) -> Any:
    """The value's JSON data with one spelling for each number and each instant, and one order for each set."""
    if getattr(value, "__pydantic_root_model__", False):
        value = value.root
    if isinstance(plain, list):
        aligned = isinstance(value, list | tuple | set | frozenset | deque) and len(value) == len(plain)
        items = list(map(normal, value if aligned else plain, plain))
        return sorted(items, key=_spelling) if isinstance(value, set | frozenset) else items
    if isinstance(plain, dict):
        if isinstance(value, dict) and len(value) == len(plain):
            keys = [_spelling(normal(*pair)).strip('"') for pair in zip(value, plain, strict=True)]
            distinct = keys if len(set(keys)) == len(keys) else plain
            return dict(zip(distinct, map(normal, value.values(), plain.values()), strict=True))
        fields = fields_of(value) or {}
        return {key: normal(fields.get(key), item) for key, item in plain.items()}
    if isinstance(value, decimal.Decimal) and value.is_finite():
        return _number(value)
    if isinstance(value, datetime) and value.utcoffset() is not None:
        with contextlib.suppress(OverflowError):
            return value.astimezone(UTC).isoformat()
    return int(plain) if type(plain) is float and plain.is_integer() else plain


def _number(value: decimal.Decimal) -> Any:
    value = value.normalize(_UNROUNDED)
    if value.adjusted() < _MAX_DIGITS and value == int(value):
        return int(value)
    return float(value) if decimal.Decimal(repr(float(value))) == value else str(value)


def _spelling(plain: Any) -> str:
    return msgspec.json.encode(plain, order="sorted").decode()


def given_part(value: Any, plain: Any, spelt: Any = None) -> Any:
    """The value's JSON data without the fields that defaults filled in.

    `spelt` is the JSON that the value was read from, if it was. A dataclass does not remember what it was given.
    """
    if getattr(value, "__pydantic_root_model__", False):
        value = value.root
    if isinstance(plain, list) and isinstance(value, list | tuple) and len(value) == len(plain):
        aligned = isinstance(spelt, list) and len(spelt) == len(plain)
        return list(map(given_part, value, plain, spelt if aligned else [None] * len(plain)))
    if not isinstance(plain, dict):
        return plain
    known = spelt if isinstance(spelt, dict) else {}
    if isinstance(value, dict) and len(value) == len(plain):
        fields = dict(zip(plain, value.values(), strict=True))
        return {key: given_part(fields[key], item, known.get(key)) for key, item in plain.items()}
    fields = fields_of(value) or {}
    parts = {key: given_part(fields.get(key), item, known.get(key)) for key, item in plain.items()}
    if isinstance(spelt, dict) and spelt.keys() <= fields.keys() & parts.keys():  # Else it has aliases.
        return {key: parts[key] for key in spelt}
    return {key: part for key, part in parts.items() if key not in fields or not _filled_in(value, key, part)}


def _filled_in(owner: Any, name: str, part: Any) -> bool:
    if dataclasses.is_dataclass(owner):
        field: Any = owner.__dataclass_fields__[name]
        has_factory = field.default_factory is not dataclasses.MISSING
    elif name in owner.__pydantic_fields_set__ or name not in type(owner).__pydantic_fields__:
        return False
    elif not isinstance(part, list | dict):
        return True
    else:  # It may have been changed in place.
        field = type(owner).__pydantic_fields__[name]
        has_factory = field.default_factory is not None
    return part in ([], {}) if has_factory else is_default(field, getattr(owner, name))


def differences(before: Any, now: Any, path: str = "") -> Iterator[str]:
    """Where two pieces of JSON data differ, in words."""
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        before, now = dict(enumerate(before)), dict(enumerate(now))
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from differences(before.get(key, _ABSENT), now.get(key, _ABSENT), f"{path}.{key}" if path else key)
    elif before is _ABSENT or now is _ABSENT or _spelling(before) != _spelling(now):
        was, given = ("absent" if each is _ABSENT else shorten(_spelling(each), 80) for each in (before, now))
        yield f"{shorten(path, 80)} was {was} and is now {given}"
