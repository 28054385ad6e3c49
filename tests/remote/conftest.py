import pytest
from support.proxy import Proxy
from support.server import OWNER

from interlock import Client

APP = """
import asyncio
import enum
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from support import shop
from support.models import Strict, call, prompts, results

from interlock import *
from interlock.tools import run_command

SHOP = {url!r}


class OutOfStock(Exception):
    pass


@dataclass
class Point:
    x: int


class Size(enum.Enum):
    SMALL = 1


@step
def pay(name: str) -> str:
    return shop.pay(SHOP, name)


@capability(risk="high")
def refund(name: str, cents: int = 1) -> str:
    return shop.pay(SHOP, name)


@step(operation="query")
def fail_until_mended() -> None:
    if not Path("mended").exists():
        raise OutOfStock("none left")


@workflow
def serving(command: str) -> str:
    return run_command(command, background=True).id


@workflow
def payroll(*names: str) -> list[str]:
    return [pay(name) for name in names]


@workflow
def refunding(name: str = "a") -> str:
    return refund(name)


@workflow
def choosing() -> str:
    return ask("Which?", options=["red", "green"])


@workflow
def fragile() -> str:
    receipt = pay("fragile")
    fail_until_mended()
    return receipt


@workflow
def patient() -> str:
    return pay(receive("name", str))


@workflow
def parent() -> list[str]:
    return spawn(payroll, "child").result()


@workflow
def dated(day: date) -> date:
    return day


@workflow
def typed(
    text: str,
    count: int = 0,
    *amounts: Decimal,
    day: date | None = None,
    point: Point | None = None,
    size: Size | None = None,
    raw: bytes = b"",
    loud: bool = False,
    note: str | None = None,
    anything=None,
    **weights: float,
) -> str:
    return repr((text, count, amounts, day, point, size, raw, loud, note, anything, weights))


async def until_released():
    while not Path("released").exists():
        await asyncio.sleep(0.01)


def respond(messages):
    said = prompts(messages)
    if (heard := results(messages[-1:])) and not prompts(messages[-1:]):
        return f"The tool said: {{heard[-1]}}"
    if said[-1] == "refund":
        return call("refund", name="by the agent")
    if said[-1] == "think":
        return ["Let me think", until_released, " it over."]
    return f"Heard {{said[-1]}}."


support = Agent("helper", model=Strict(respond), capabilities=[refund])
"""


@pytest.fixture
def app(cli, shop):
    return cli.write("app.py", APP.format(url=shop.url))


@pytest.fixture
def served(server, app):
    return server.start("app.py")


@pytest.fixture
def client(served):
    with Client(served.url, token=OWNER) as client:
        yield client


@pytest.fixture
def proxy(served):
    with Proxy(served.port) as proxy:
        yield proxy
