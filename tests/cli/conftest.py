import textwrap

import pytest

APP = """
from pathlib import Path

from support import shop

from interlock import *

SHOP = {url!r}


@step
def pay(name: str) -> str:
    return shop.pay(SHOP, name, current().idempotency_key)


@step(settle=0)
def checked_pay(name: str) -> str:
    return shop.pay(SHOP, name, current().idempotency_key)


@checked_pay.reconciler
def find(name: str):
    receipt = shop.find(SHOP, current().idempotency_key)
    return Applied(receipt) if receipt else NotApplied()


@capability(risk="high")
def refund(name: str) -> str:
    return shop.pay(SHOP, name)


@step(operation="query")
def fail_until_mended() -> None:
    if not Path("mended").exists():
        raise ValueError("it is broken")


@step
def confirm() -> str:
    return ask("The code?")


@workflow
def payroll(*names: str) -> list[str]:
    return [pay(name) for name in names]


@workflow
def checked(*names: str) -> list[str]:
    return [checked_pay(name) for name in names]


@workflow
def refunding(name: str = "a") -> str:
    return refund(name)


@workflow
def choosing() -> str:
    return ask("Which?", options=["red", "green", "dark, blue"])


@workflow
def fragile() -> str:
    receipt = pay("a")
    fail_until_mended()
    return receipt


@workflow
def live() -> str:
    return confirm()
"""


@pytest.fixture
def app(cli, shop):
    """Writes app.py, with any further source after the common programs."""

    def write(more=""):
        return cli.write("app.py", APP.format(url=shop.url) + textwrap.dedent(more))

    write()
    return write
