"""A Pydantic AI agent as it was before Interlock. Its model is a script, so that it needs no API key."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel


@dataclass
class Shop:
    refunds: Path  # Stands for your payment service.


def clerk(messages, info):
    """Looks up the order that the prompt ends with, refunds it and reports."""
    last = messages[-1].parts[-1]
    if not isinstance(last, ToolReturnPart):
        part = ToolCallPart("find_order", {"order_id": last.content.split()[-1].rstrip(".")})
    elif last.tool_name == "find_order" and last.outcome == "success":
        part = ToolCallPart("refund", {"order_id": last.content["order_id"], "cents": last.content["cents"]})
    else:
        part = TextPart(f"The shop says: {last.content}")
    return ModelResponse([part])


model = os.getenv("MODEL") or FunctionModel(clerk)
agent = Agent(model, deps_type=Shop, instructions="Refund damaged orders.", name="support")


@agent.tool_plain
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"order_id": order_id, "cents": 1250, "state": "damaged"}


@agent.tool
def refund(ctx: RunContext[Shop], order_id: str, cents: int) -> str:
    """Refund part of an order."""
    with ctx.deps.refunds.open("a", encoding="utf-8") as refunds:
        print(json.dumps({"order_id": order_id, "cents": cents}), file=refunds)
    return f"refunded {cents} cents of {order_id}"
