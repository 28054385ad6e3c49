"""The application whose executions are in the stored stores. Add to it, and change nothing: they must still fit."""

import os
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from pydantic_ai import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from interlock import Agent, ask, capability, parallel, receive, spawn, step, workflow


@dataclass
class Payment:
    to: str
    amount: Decimal
    day: date


def book(entry: str) -> str:
    with open("ledger.txt", "a", encoding="utf-8") as ledger:  # noqa: PTH123
        print(entry, file=ledger)
    return f"booked {entry}"


@step
def pay(payment: Payment) -> str:
    receipt = book(f"{payment.to} {payment.amount} {payment.day}")
    if os.environ.get("DIE_AFTER") == payment.to:
        os._exit(9)
    return receipt


@capability(risk="high")
def refund(order: str) -> str:
    """Refund an order."""
    return book(f"refund {order}")


def pay_to(name: str) -> str:
    return pay(Payment(name, Decimal("1.10"), date(2026, 12, 1)))


@workflow
def two_payments(name: str) -> list[str]:
    return [pay_to(f"{name}-1"), pay_to(f"{name}-2")]


@workflow
def approval(name: str) -> list[str]:
    return [pay_to(name), refund(name)]


@workflow
def question(name: str) -> list[str]:
    return [pay_to(name), ask("Which?", options=["this", "that"])]


@workflow
def family(name: str) -> dict:
    child = spawn(question, f"{name}-child")
    return parallel({"child": child.result, "signal": lambda: receive("go"), "own": lambda: pay_to(name)})


def clerk(messages, info):
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(f"After {len(messages)} messages: {last.content}")])
    return ModelResponse([ToolCallPart("refund", {"order": last.content})])


support = Agent("support", model=FunctionModel(clerk), capabilities=[refund])
