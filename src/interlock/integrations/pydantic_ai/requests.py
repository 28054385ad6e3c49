"""A model request as an effect, and the conversation in Pydantic AI's form."""

from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from pydantic_ai import ModelAPIError, ModelMessage, ModelRequest, ModelResponse, RunContext, UserError, UserPromptPart
from pydantic_ai.durable_exec import DurableOperation, ModelRequestParams, durable_unit_scope, record_durable_unit
from pydantic_ai.native_tools import AbstractNativeTool

from ...agents import models
from ...agents.errors import ModelError
from ...agents.messages import calls_of, text_of
from ...agents.wire_history import WireHistory
from ...engine.context import current
from ..bridge import Bridge
from ..exchanges import Reply, Steer, with_steers
from ..surveys import HOSTED, refusal_of_hosted
from . import internals
from .passes import Pass, this_pass

Handler = Callable[[RunContext[Any], AsyncIterable[Any]], Awaitable[Any]]

INSTEAD_OF_HOSTED = "Connect the agent to it with an MCPToolset"
_NOT_HOSTED = frozenset({"memory", "computer", "tool_search"})
"""The provider only defines these. A function tool of the agent does the work."""
_READING = frozenset({"web_search", "web_fetch", "url_context", "x_search", "file_search", "advisor"})
_SELF_CONTAINED = frozenset({"code_execution", "image_generation"})


def hosted_among(tools: Sequence[Any], settings: Any) -> dict[str, bool]:
    """The tools that the provider runs, each with whether it may write to the author's systems."""
    kinds = {each.unique_id: each.kind for each in tools if isinstance(each, AbstractNativeTool)}
    for raw in settings.get("openai_native_tools", ()) if isinstance(settings, dict) else ():
        kinds[raw["type"]] = raw["type"]
    return {name: kind not in _READING | _SELF_CONTAINED for name, kind in kinds.items() if kind not in _NOT_HOSTED}


async def request(operation: DurableOperation[Any, Any, Any], params: ModelRequestParams, model_name: str) -> Any:
    here, executed = this_pass.get(), False
    _mind_hosted(here, params)

    async def ask(steers: list[Steer]) -> Reply:
        nonlocal executed
        executed = True
        internals.leave_program()
        try:
            with durable_unit_scope():
                result = await operation.handler(replace(params, messages=_steered(params.messages, steers)))
        except models.ERRORS as error:
            problem = models.translated(model_name, error)
            vars(problem)["original"] = (
                internals.encode_model_error(error) if isinstance(error, ModelAPIError) else None
            )
            raise problem from error
        return _reply(result, model_name)

    aside = params.run_context.agent is not here.agent
    try:
        reply = await here.bridge.model(ask, at=len(params.messages), aside=aside, label=_label(params) * aside)
    except ModelError as problem:
        # Fallbacks and hooks go by Pydantic AI's own classes.
        if original := internals.decode_model_error(vars(problem).get("original") or {}):
            raise original from problem
        raise
    finally:
        record_durable_unit(executed=executed)
    mode = reply.native.get("output_mode")
    return operation.result_codec.load({"response": reply.native, "output_mode": mode} if mode else reply.native)


def _label(params: ModelRequestParams) -> str:
    return getattr(params.run_context.agent, "name", None) or "delegate"


def _mind_hosted(here: Pass, params: ModelRequestParams) -> None:
    for name, writes in hosted_among(params.model_request_parameters.native_tools, params.model_settings).items():
        if writes and name not in here.hosted:
            raise UserError(refusal_of_hosted(name, INSTEAD_OF_HOSTED))
        here.bridge.unprotected(name, HOSTED)


def _reply(result: Any, model_name: str) -> Reply:
    response: ModelResponse = getattr(result, "response", result)
    usage = response.usage
    spent: dict[str, Any] = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    spent |= {"cost": models.cost_of(response), "model": response.model_name}
    try:
        models.check_not_broken_off(model_name, response)
    except ModelError:
        current().record_usage(**spent)
        raise
    native = models.as_plain(response) | ({"output_mode": result.output_mode} if result is not response else {})
    return Reply(native, text_of(native), calls_of(native), **spent, truncated=response.finish_reason == "length")


def _steered(messages: list[ModelMessage], steers: list[Steer]) -> list[ModelMessage]:
    """Each steer joins the request before it, since some providers want the two sides to take turns."""
    told: list[Any] = [*messages]
    found: list[ModelMessage] = []
    for each in with_steers(told, steers, UserPromptPart):
        if not isinstance(each, UserPromptPart):
            found.append(each)
        elif found and isinstance(found[-1], ModelRequest):
            found[-1] = replace(found[-1], parts=[*found[-1].parts, each])
        else:
            found.append(ModelRequest([each]))
    return found


def showing_text(handler: Handler | None) -> Handler:
    """Also hands a streamed reply's text to whoever watches the execution."""

    async def handle(ctx: RunContext[Any], events: AsyncIterable[Any]) -> None:
        async def shown() -> AsyncIterable[Any]:
            async for event in events:
                if text := models.new_text(event):
                    current().emit(text)
                yield event

        stream = shown()
        if handler:
            await handler(ctx, stream)
        async for _ in stream:
            pass

    return handle


def earlier_messages(bridge: Bridge) -> list[ModelMessage]:
    """With the reasoning and signatures of those replies that Pydantic AI recorded."""
    messages = [msgspec.structs.replace(it, response=bridge.native(it) or it.response) for it in bridge.earlier]
    return WireHistory("", {}).of(messages)
