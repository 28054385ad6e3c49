"""The journal's SQL is written once, for SQLite. These are all the differences."""

import itertools
import re
from functools import cache
from typing import NamedTuple

_REWRITES = (
    (r" indexed by \w+", ""),
    (r"json_each\(", "json_array_elements_text("),
    (r"/\* postgres: (.*?) \*/", r"\1"),
)


class Translated(NamedTuple):
    sql: bytes
    names: tuple[str, ...]
    """The named parameters in the order of their numbers. None are named where the statement has `?`."""


@cache
def translate(statement: str) -> Translated:
    for pattern, replacement in _REWRITES:
        statement = re.sub(pattern, replacement, statement)
    names = tuple(dict.fromkeys(re.findall(r":(\w+)", statement)))
    numbers = itertools.count(1)
    statement = re.sub(
        r":(\w+)|\?", lambda found: f"${names.index(found[1]) + 1 if found[1] else next(numbers)}", statement
    )
    return Translated(statement.encode(), names)
