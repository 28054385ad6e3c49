"""A stand-in for a model, so that the demo needs no key. It decides from the tool results that it is shown."""

import json

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from .shop import ORDERS


def _reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    results = {part.tool_name: part for each in messages for part in each.parts if isinstance(part, ToolReturnPart)}
    (order_id,) = ORDERS
    if "find_order" not in results:
        lookup = ToolCallPart("find_order", {"order_id": order_id})
        return ModelResponse([TextPart("I'm sorry to hear that. Let me look it up."), lookup])
    cents = json.loads(results["find_order"].model_response_str())["cents"]
    if "refund" not in results:
        return ModelResponse([ToolCallPart("refund", {"order_id": order_id, "cents": cents})])
    if results["refund"].outcome != "success":
        return ModelResponse([TextPart("I'm sorry, the refund was not made.")])
    receipt = results["refund"].model_response_str()
    return ModelResponse([TextPart(f"I have refunded ${cents / 100:.2f}. Your receipt is {receipt}.")])


scripted = FunctionModel(_reply, model_name="scripted")
