"""Checking JSON data against a JSON Schema."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from .text import shorten


def schema_problem(schema: dict[str, Any], value: Any) -> str | None:
    """Why JSON data does not fit a JSON Schema, if it does not."""
    if not schema:
        return None
    return misfit_of(validator_of(schema, formats=True), value)


def validator_of(schema: dict[str, Any], *, formats: bool) -> Any:
    """A schema may come from a server, so no reference to another document is followed.

    Without `formats` it is for a server's arguments, which the server checks again. Patterns then take linear time.
    """
    import jsonschema
    import referencing

    dialect: Any = jsonschema.Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        dialect = jsonschema.validators.validator_for(schema, dialect)
    # A reference to the root would read the dialect again, and so undo the extension.
    rules = {key: value for key, value in schema.items() if key != "$schema"}
    checker = jsonschema.FormatChecker() if formats else None
    return _lenient(dialect, linear=not formats)(rules, registry=referencing.Registry(), format_checker=checker)


@cache
def _lenient(dialect: Any, *, linear: bool) -> Any:
    import jsonschema

    def pattern(*arguments: Any) -> Iterator[Any]:
        with contextlib.suppress(re.error):  # JavaScript has more, such as \p{L}. Whoever wrote it checks those.
            yield from dialect.VALIDATORS["pattern"](*arguments)

    def linear_pattern(_: Any, source: str, value: Any, __: Any) -> Iterator[Any]:
        if isinstance(value, str) and not _linear_matcher(source)(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {source!r}")

    keywords = {"pattern": linear_pattern if linear else pattern}
    return jsonschema.validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _linear_matcher(pattern: str) -> Callable[[str], bool]:
    """`re` can backtrack for hours, and holds up every thread meanwhile. A lookaround is left to the server."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return lambda _: True


def misfit_of(validator: Any, value: Any) -> str | None:
    import jsonschema
    from referencing.exceptions import Unresolvable

    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except Unresolvable as missing:
        return shorten(f"its schema refers to {missing.ref!r}, which is not part of it and is not fetched", 500)
    except Exception as fault:  # A malformed schema fails in any way.
        return shorten(f"its schema is not valid ({type(fault).__name__}: {str(fault).partition(chr(10))[0]})", 500)
    if error is None:
        return None
    where = ".".join(map(str, error.absolute_path))
    return shorten(f"{where}: {error.message}" if where else error.message, 500)
