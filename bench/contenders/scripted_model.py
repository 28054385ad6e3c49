"""The script as a Pydantic AI model, for Interlock and for Pydantic AI's own agent."""

from drills import script
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage


async def _reply(messages, info) -> ModelResponse:
    text, number = script.reply(len(messages))
    calls = [] if number is None else [ToolCallPart("look", {"number": number}, f"call-{number}")]
    # Without a usage, the model would estimate one from the whole history at every turn.
    return ModelResponse([TextPart(text), *calls], usage=RequestUsage(input_tokens=1, output_tokens=1))


model = FunctionModel(_reply)
