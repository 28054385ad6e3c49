"""Words as values."""

import enum
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

import pytest

from interlock import UsageError
from interlock.cli.arguments import by_schema, parse_arguments
from interlock.core.signatures import Signature


class Size(enum.Enum):
    SMALL = "s"


@dataclass
class Point:
    x: int


def parsed(annotation, word):
    def program(value: annotation): ...

    (value,), _ = parse_arguments(Signature(program, "program"), [word])
    return value


@pytest.mark.parametrize(
    ("annotation", "word", "value"),
    [
        (str, "007", "007"),
        (str, '{"a": 1}', '{"a": 1}'),
        (str, "--not an option", "--not an option"),
        (str | None, "null", "null"),
        (int, "-5", -5),
        (int | None, "null", None),
        (float, "2.5", 2.5),
        (bool, "no", False),
        (Decimal, "1.10", Decimal("1.10")),
        (bytes, "abcd", b"abcd"),
        (date, "2026-12-31", date(2026, 12, 31)),
        (datetime, "2026-12-31T09:30", datetime(2026, 12, 31, 9, 30)),
        (Size, "s", Size.SMALL),
        (Literal[1, 2], "2", 2),
        (list[int], "[1, 2]", [1, 2]),
        (tuple[str, int], '["a", 1]', ("a", 1)),
        (Point, '{"x": 1}', Point(1)),
        (Any, "12", 12),
        (Any, "1.10", "1.10"),
        (Any, "2026-12", "2026-12"),
    ],
)
def test_an_argument_is_read_by_its_annotation(annotation, word, value):
    assert repr(parsed(annotation, word)) == repr(value)


@pytest.mark.parametrize(
    ("annotation", "word", "cause"),
    [
        (int, "twelve", "valid integer"),
        (int, "1.5", "valid integer"),
        (int, "true", "valid integer"),
        (float, "1,5", "valid number"),
        (datetime, "20261231", "2026-12-31"),
        (Size, "xl", "'s'"),
        (Point, "{x: 1}", "not valid JSON"),
        (Point, '{"y": 1}', "x: Field required"),
        (list[int], "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_word_that_does_not_fit_is_refused(annotation, word, cause):
    with pytest.raises(UsageError, match="argument 'value'") as error:
        parsed(annotation, word)
    assert cause in str(error.value)


def test_parameters_can_be_named():
    def program(first: int, *rest: int, dry_run: bool = False, note: str = "", **more: float): ...

    words = ["1", "--dry-run", "--note=a=b", "2", "--rate", "-3", "--", "3"]
    assert parse_arguments(Signature(program, "program"), words) == (
        [1, 2, 3],
        {"dry_run": True, "note": "a=b", "rate": -3.0},
    )


def test_the_command_passes_dashes_on(cli, app, shop):
    cli.run("run", "app.py:payroll", "-5", "-x y", "--key", "k", "--", "--json", "--key", "--")
    assert shop.names == ["-5", "-x y", "--json", "--key", "--"]


MANY = {"type": "array", "items": {"type": "string", "enum": ["1", "b", "c, d"]}}


@pytest.mark.parametrize(
    ("schema", "word", "value"),
    [
        ({"type": "string"}, "12", "12"),
        ({"type": "string"}, '"quoted"', '"quoted"'),
        ({"type": "string", "enum": ["yes"]}, '"yes"', "yes"),
        ({"type": "integer"}, "12", 12),
        (MANY, "1, b", ["1", "b"]),
        (MANY, "c, d", ["c, d"]),
        (MANY, '["b", "c, d"]', ["b", "c, d"]),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
    ],
)
def test_an_answer_is_read_by_its_schema(schema, word, value):
    assert by_schema(schema, word) == value
