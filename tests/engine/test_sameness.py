"""Which calls are the same call, and which starts the same start."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, RootModel
from support import shop as client
from support.executions import only_wait, refusal

from interlock import UnknownOutcome, step, workflow
from interlock.core.signatures import Signature
from interlock.core.values import Limits

NOON = datetime(2026, 12, 1, 12, tzinfo=UTC)
NOON_ELSEWHERE = NOON.astimezone(timezone(timedelta(hours=2)))


@dataclass(frozen=True)
class Line:
    amount: Decimal


@dataclass
class Basket:
    rush: bool = False
    items: list[str] = field(default_factory=list)


class Order(BaseModel):
    price: Decimal
    ref: UUID = Field(default_factory=uuid4)
    notes: list[str] = Field(default_factory=list)


def identity(annotation, value):
    def call(value: annotation): ...

    signature = Signature(call, "call")
    arguments = signature.bind((value,), {})
    return signature.identity(arguments, signature.to_plain(arguments, Limits()))


@pytest.mark.store("sqlite")
@pytest.mark.parametrize(
    ("annotation", "equal", "other"),
    [
        (Any, [5, 5.0, Decimal("5.00"), Decimal("0.5E1")], "5"),
        (Any, [0, -0.0, Decimal("-0.00")], False),
        (Any, [2.5, Decimal("2.50")], 2),
        (Any, [[{"a": 5.0}], [{"a": 5}]], [{"a": 5.1}]),
        (Decimal, [Decimal("0." + "1" * 40), Decimal("0." + "1" * 40 + "0")], Decimal("0." + "1" * 41)),
        (Decimal, [Decimal("1E+999999"), Decimal("10E+999998")], Decimal("1E+999998")),
        (datetime, [NOON, NOON_ELSEWHERE], NOON.replace(tzinfo=None)),
        (dict[Decimal, datetime], [{Decimal("5.0"): NOON}, {Decimal(5): NOON_ELSEWHERE}], {Decimal(6): NOON}),
        (set[Line], [{Line(Decimal(10)), Line(Decimal(2))}, {Line(Decimal("1E1")), Line(Decimal("2.0"))}], set()),
        (RootModel[list[Decimal]], [["5"], ["5.0"]], ["50"]),
    ],
)
def test_equal_arguments_have_one_identity(annotation, equal, other):
    [shared] = {identity(annotation, value) for value in equal}
    assert identity(annotation, other) != shared


def test_a_respelt_amount_is_held_as_a_duplicate_and_sent_as_it_was_written(runtime, shop):
    @step
    def pay(amount: Decimal) -> str:
        return client.pay(shop.url, str(amount))

    @workflow
    def stubborn():
        try:
            return pay(Decimal("5.00"))
        except UnknownOutcome:
            return pay(Decimal("5.0"))

    shop.drop_next_reply()
    handle = runtime.start(stubborn)
    runtime.resolve(only_wait(handle, "reconciliation").effect_id, "abandon")
    held = only_wait(handle, "approval")
    assert (held.reason, held.arguments, shop.names) == ("likely_duplicate", {"amount": "5.0"}, ["5.00"])
    runtime.approve(held.id)
    handle.result(60)
    assert shop.names == ["5.00", "5.0"]


def test_a_key_is_bound_to_what_the_caller_gave(runtime):
    @workflow
    def buy(order: Order, basket: Basket, dry: bool = False) -> None: ...

    start = runtime.options(key="k").start
    first = start(buy, order := Order(price=5), Basket())
    assert start(buy, Order(price="5.00"), basket=Basket()).id == first.id
    assert start(buy, order, Basket(), dry=False).id == first.id

    changed_in_place = Order(price=5)
    changed_in_place.notes.append("gift")
    for arguments, difference in [
        ((Order(price=6), Basket()), 'order.price was "5" and is now "6"'),
        ((Order(price=5, ref=uuid4()), Basket()), "order.ref was"),
        ((changed_in_place, Basket()), 'order.notes was [] and is now ["gift"]'),
        ((order, Basket(items=["x"])), "basket.items was"),
        ((order, Basket(rush=True)), "basket.rush was false and is now true"),
        ((order, Basket(), True), "dry was false and is now true"),
    ]:
        refused = refusal(start, buy, *arguments)
        assert (refused.code, difference in str(refused)) == ("key_reused", True), refused

    runtime.options(key="dry").start(buy, order, Basket(), dry=True)
    assert refusal(runtime.options(key="dry").start, buy, order, Basket()).code == "key_reused"
