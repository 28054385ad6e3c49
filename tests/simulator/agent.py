"""An agent whose model carries out the plan in its prompt. Like a real one, it knows only what it is shown."""

import asyncio
import json
from datetime import UTC, datetime
from decimal import Decimal

from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from interlock import Agent, current

from . import plans, steps

_LABELS = {
    "This call was refused.": "denied",
    "This call was not started. Nobody answered": "expired",
    "The outcome of this call is unknown": "unknown",
    "The tool reported an error": "reported",
    "This call failed and changed nothing.": "refused",
}


def _label(node, text):
    label = next((label for start, label in _LABELS.items() if text.startswith(start)), text)
    return "unreachable" if (node.kind, label) == ("query", "refused") else label


def _call(node, number):
    if node.kind == "child":
        return ToolCallPart(_child_name(node), {"plan": plans.encode(node.parts[0])}, f"{node.tag}-{number}")
    return ToolCallPart(steps.OPERATIONS[node.service, node.is_async].name, {"tag": node.tag}, f"{node.tag}-{number}")


def _child_name(node):
    return "awaiting" if node.parts[0].is_async else "blocking"


def _decide(messages):
    outcomes, execution_id = steps.simulation().outcomes, current().execution_id
    parts = [part for message in messages for part in message.parts]
    outcomes.model_was_shown(
        [part.tool_call_id for part in parts if isinstance(part, ToolCallPart)],
        [part.tool_call_id for part in parts if isinstance(part, ToolReturnPart)],
    )
    prompts = [index for index, part in enumerate(parts) if isinstance(part, UserPromptPart) and part.content[0] == "{"]
    prompt, *turn = parts[prompts[-1] :]
    plan = plans.decode(prompt.content)
    told = {part.tool_call_id: part.content for part in turn if isinstance(part, ToolReturnPart)}
    result = {plan.tag: [part.content for part in turn if isinstance(part, UserPromptPart)]}
    for round in plan.parts:
        calls = []
        for node in round.parts:
            heard = [_label(node, told[each]) for each in (f"{node.tag}-0", f"{node.tag}-1") if each in told]
            if not heard or (node.kind == "insist" and heard in (["unknown"], ["reported"])):
                calls.append(_call(node, len(heard)))
            else:
                outcomes.model_heard(execution_id, current().attempt_id, node, heard[-1])
                result[node.tag] = heard[-1]
        if calls:
            return calls
    return [TextPart(json.dumps(result))]


async def _model(messages, info):
    try:
        for delay in steps.request("read", "model", "model"):
            await asyncio.sleep(delay)
    except ConnectionError:
        raise ModelHTTPError(503, "scripted") from None
    usage = RequestUsage(input_tokens=1, output_tokens=1, cost=Decimal(0))
    return ModelResponse(_decide(messages), usage=usage, timestamp=datetime.fromtimestamp(0, UTC))


def build(workflows):
    return Agent(
        "scripted",
        model=FunctionModel(_model),
        capabilities=[*(each for each in steps.OPERATIONS.values() if each.contract.kind == "capability"), *workflows],
        compact_at=None,
        timeout=steps.TIMEOUT,
        retries=2,
    )
