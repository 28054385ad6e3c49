"""Values and exceptions come back from JSON as they went in, or are refused."""

import enum
import math
import subprocess
import urllib.error
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interlock.core.errors import LimitExceeded, Unstorable
from interlock.core.failures import decode_failure, describe, rebuild
from interlock.core.text import visible
from interlock.core.values import Codec, Limits, dump


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: int


class Account(pydantic.BaseModel):
    holder: str = pydantic.Field(alias="Holder")
    photo: bytes = b""


@dataclass
class Tree:
    label: Colour
    children: list["Tree"] = field(default_factory=list)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (datetime, datetime(2026, 3, 29, 1, 30, 0, 7, tzinfo=UTC)),
        (datetime, datetime(2026, 3, 29)),
        (date, date(2026, 1, 1)),
        (timedelta, timedelta(days=-1, microseconds=1)),
        (Decimal, Decimal("0.10")),
        (UUID, UUID(int=7)),
        (bytes, b"\xff\x00"),
        (Colour, Colour.RED),
        (tuple[int, str], (1, "a")),
        (Point, Point(1, 2)),
        (frozenset[str], frozenset("abc")),
        (dict[int, Decimal], {1: Decimal("1E+3")}),
        (Account, Account(Holder="a", photo=b"\x89PNG\xff")),
        (Tree, Tree(Colour.RED, [Tree(Colour.RED)])),
        (PurePosixPath, PurePosixPath("a/b")),
        (Literal["a"] | None, None),
        (int, 2**200),
        (float, -math.inf),
        (str, "nul \x00 and 🙂"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_comes_back_by_its_annotation(annotation, value):
    _, restored = Codec(annotation).round_trip(value, Limits())
    assert (type(restored), restored) == (type(value), value)


json_data = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(json_data)
def test_plain_data_needs_no_annotation(value):
    assert repr(Codec(Any).round_trip(value, Limits())[1]) == repr(value)


def test_a_set_is_stored_in_one_order():
    assert Codec(dict[str, set[str]]).encode({"k": set("zyxwv")}, Limits()) == b'{"k":["v","w","x","y","z"]}'


def test_what_would_be_stored_wrongly_is_refused():
    for value in (object(), iter([1]), [pydantic.SecretStr("x")], "\udc80"):
        with pytest.raises(Unstorable):
            Codec(Any).round_trip(value, Limits())


@dataclass
class Approved:
    id: str


@dataclass
class Declined:
    id: str


@dataclass
class Partly(Approved):
    cents: int


class Business(Account):
    limit: int


class Price(pydantic.BaseModel):
    cents: Annotated[int, pydantic.AfterValidator(lambda dollars: 100 * dollars)]


class Hiding(pydantic.BaseModel):
    cents: int = pydantic.Field(0, exclude=True)


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        (Approved | Declined, Declined("x"), "a Declined in it would come back as a Approved"),
        (str | date, date(2027, 1, 1), "come back as a str"),
        (list[Price], [Price(cents=5)], "Validators run again"),
        (dict, {1: "a", "1": "b"}, "another value"),
    ],
)
def test_a_value_that_would_come_back_as_another_is_refused(annotation, value, cause):
    with pytest.raises(Unstorable, match=cause):
        Codec(annotation).round_trip(value, Limits())


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(Approved, Partly("x", 5)), (list[Account], [Business(Holder="a", limit=5)]), (Hiding, Hiding(cents=5))],
)
def test_no_field_is_left_out_of_a_record(annotation, value):
    with pytest.raises(Unstorable, match="would be left out"):
        Codec(annotation).to_plain(value, Limits())


def test_a_part_with_no_annotation_comes_back_as_json_data():
    value = {"day": date(2027, 1, 1), "by": Approved("x"), "at": (1, 2), 7: {Decimal(1)}, "hidden": Hiding()}
    plain = {"day": "2027-01-01", "by": {"id": "x"}, "at": [1, 2], "7": ["1"], "hidden": {}}
    assert Codec(dict).round_trip(value, Limits())[1] == plain


def test_a_value_past_a_limit_is_refused_before_it_is_expanded():
    loop = []
    loop.append(loop)
    bomb = ["x" * 1000]
    for _ in range(40):
        bomb = [bomb, bomb]
    for value, limit in ((loop, "max_value_depth"), (bomb, "max_value_bytes"), ("x" * 10**6, "max_value_bytes")):
        with pytest.raises(LimitExceeded, match=limit):
            Codec(Any).round_trip(value, Limits(max_value_bytes=100_000))


class Picky(Exception):
    def __init__(self, *, code, connection):
        self.code, self.connection = code, connection

    def __str__(self):
        return f"{self.code} on {type(self.connection).__name__}"


@pytest.mark.parametrize(
    "error",
    [
        KeyError("id"),
        FileNotFoundError(2, "No such file", "orders.csv"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        subprocess.CalledProcessError(3, ["deploy"], output=b"\xff"),
        urllib.error.URLError(ConnectionRefusedError()),
        Picky(code=402, connection=object()),
        ExceptionGroup("two", [ValueError("a"), KeyError("b")]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_comes_back_with_its_class_and_message(error):
    restored = rebuild(decode_failure(dump(describe(error))))
    assert isinstance(restored, type(error))
    assert str(restored) == str(error)


def test_an_exception_group_keeps_its_members():
    restored = rebuild(decode_failure(dump(describe(ExceptionGroup("two", [ValueError("a"), KeyError("b")])))))
    assert repr(restored.exceptions) == "(ValueError('a'), KeyError('b'))"


def test_hidden_characters_are_spelt_out_and_other_text_is_left_alone():
    assert visible("pay\u202e01\x1b[2J\u200b\u3164\n") == r"pay\u202e01\x1b[2J\u200b\u3164\n"
    assert visible("Zoë 支付 🙂") == "Zoë 支付 🙂"


def test_reading_a_dropped_attribute_names_the_cause():
    error = ValueError("404")
    error.response = object()
    restored = rebuild(decode_failure(dump(describe(error))))
    for name, explained in (("response", True), ("misspelt", False)):
        with pytest.raises(AttributeError) as caught:
            getattr(restored, name)
        assert ("inside the step" in describe(caught.value).message) == explained
