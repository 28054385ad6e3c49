"""Stands in for a model, so that the example needs no API key."""

import json

from pydantic_ai import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel


def clerk(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Looks up the order that the prompt ends with, refunds all of it, and repeats what it was told."""
    last = messages[-1].parts[-1]
    if not isinstance(last, ToolReturnPart):
        return ModelResponse([ToolCallPart("find_order", {"order_id": last.content.split()[-1].rstrip(".")})])
    if last.tool_name == "find_order" and last.outcome == "success" and (order := json.loads(last.content)):
        return ModelResponse([ToolCallPart("refund", {"order_id": order["id"], "cents": order["cents"]})])
    return ModelResponse([TextPart(f"About your order: {last.content}")])


scripted = FunctionModel(clerk)
