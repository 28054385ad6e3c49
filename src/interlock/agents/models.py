"""The boundary to Pydantic AI. Importing this takes seconds, so nothing imports it at its top."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_ai import exceptions as provider_errors
from pydantic_ai import messages as wire
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.tools import ToolDefinition

from ..core.errors import Incompatible
from ..core.text import storable
from ..engine.context import current
from ..extras import missing
from .errors import MAX_RETRY_AFTER_SECONDS, ContextOverflow, ModelError, ModelUnavailable
from .tools import Definition

_ALWAYS_COUNTED = ("input_tokens", "output_tokens")
ERRORS = (provider_errors.AgentRunError, provider_errors.UserError, provider_errors.FallbackExceptionGroup)
_PASSING = (
    provider_errors.ModelConnectionError,
    provider_errors.ModelInvalidResponseError,
    provider_errors.ModelEmptyResponseError,
    provider_errors.ModelRateLimitError,
    provider_errors.ModelRequestTimeout,
    provider_errors.ModelServerError,
    provider_errors.ModelUnavailableError,
)


class Connection:
    """A model that is ready to be called. Raises `Incompatible` if a person has to provide something first."""

    def __init__(self, agent: str, given: Any, settings: Mapping[str, Any]) -> None:
        self._model = resolve(agent, given)
        leaves = list(_leaves(self._model))
        self._streams = all(map(_can_stream, leaves))
        self._settings: Any = {**settings, **without_retries(self._model)}
        notice_cut_streams(self._model)
        self.context_window = self._model.context_window
        self._profiles: list[Any] = [leaf.profile for leaf in leaves]

    def takes(self, media_type: str) -> bool:
        """Whether it can be sent such a file, as far as Pydantic AI knows."""
        kind = "image" if media_type.startswith("image/") else "document"
        return all(
            profile.get(f"supports_{kind}_input", True)
            and media_type in profile.get(f"supported_{kind}_media_types", [media_type])
            for profile in self._profiles
        )

    async def ask(
        self,
        history: list[wire.ModelMessage],
        tools: Sequence[Definition] = (),
        output: Definition | None = None,
        emit: Callable[[str], None] | None = None,
    ) -> dict[str, Any]:
        """One request, from inside an effect. Returns a whole reply as JSON data, or raises `ModelError`."""
        parameters = ModelRequestParameters(
            function_tools=[_definition(tool, "function") for tool in tools],
            output_tools=[_definition(output, "output")] if output else [],
            output_mode="tool" if output else "text",
            allow_text_output=output is None,
        )
        name = self._model.model_name
        current().name_model(self._model.system, name)
        try:
            response = await (self._stream if self._streams else self._fetch)(history, parameters, emit or _ignore)
        except ERRORS as error:
            raise translated(name, error) from error
        if response.state == "suspended":
            raise ModelUnavailable(f"The reply of {name} was cut off before its end.")
        check_not_broken_off(name, response)
        if response.finish_reason == "content_filter":
            raise ModelError(f"The provider of {name} refused to reply, for the content of the conversation.")
        return as_plain(response)

    async def _fetch(
        self, history: list[wire.ModelMessage], parameters: ModelRequestParameters, emit: Callable[[str], None]
    ) -> wire.ModelResponse:
        response = await model_request(
            self._model, history, model_settings=self._settings, model_request_parameters=parameters
        )
        _count(response)
        if response.text:
            emit(response.text)
        return response

    async def _stream(
        self, history: list[wire.ModelMessage], parameters: ModelRequestParameters, emit: Callable[[str], None]
    ) -> wire.ModelResponse:
        async with model_request_stream(
            self._model, history, model_settings=self._settings, model_request_parameters=parameters
        ) as stream:
            try:
                async for event in stream:
                    if text := new_text(event):
                        emit(text)
            finally:
                _count(stream.get())  # A reply that broke off is paid for too.
            return stream.get()


def _ignore(text: str) -> None:
    pass


def resolve(agent: str, given: Any) -> Model:
    cannot = f"The agent {agent} cannot use the model {given!r}"
    if not isinstance(given, str | Model):
        raise Incompatible("bad_model", f"{cannot}. Give a Pydantic AI model, or a name such as 'openai:gpt-6.1-sol'.")
    try:
        return infer_model(given)
    except ImportError as error:
        # Pydantic AI's own advice would install the SDK, but not by a command that fits this environment.
        cause = error.__cause__ if isinstance(error.__cause__, ImportError) else error
        if cause.name in ("openai", "anthropic"):
            raise Incompatible("missing_package", f"{cannot}. It {missing(cause.name, cause)}") from None
        raise Incompatible("missing_package", f"{cannot}: {error}. Install that where the worker runs.") from None
    except Exception as error:  # Each provider's SDK has its own error for a missing credential.
        if str(error).startswith("Unknown model"):
            raise Incompatible("bad_model", f"{cannot}. {error}\nName it as provider:model.") from None
        if variable := re.search(r"`([A-Z][A-Z0-9]*_[A-Z0-9_]+)`(?=.* environment variable)", str(error)):
            # The rest of its advice is for Pydantic AI's own Agent.
            raise Incompatible("missing_key", f"{cannot}. Set {variable[1]} where the worker runs.") from None
        raise Incompatible("missing_key", f"{cannot}: {error}\nSet that where the worker runs.") from None


def without_retries(model: Model) -> dict[str, Any]:
    """Settings by which each request is one dispatch in the journal, and a wait between two survives a restart."""
    return {} if any("max_retries" in leaf.unsupported_settings for leaf in _leaves(model)) else {"max_retries": 0}


def notice_cut_streams(model: Model) -> None:
    """Without this, a stream that was cut off passes for a whole reply."""
    for leaf in _leaves(model):
        profile: Any = leaf.profile
        profile.setdefault("openai_chat_streaming_requires_finish_reason", True)


def check_not_broken_off(name: str, response: wire.ModelResponse) -> None:
    if response.state not in ("complete", "suspended"):
        raise ModelUnavailable(f"The reply of {name} was cut off before its end.")
    if response.finish_reason == "error":
        raise ModelUnavailable(f"The provider of {name} gave up in the middle of its reply.")


def _leaves(model: Model) -> Iterator[Model]:
    if isinstance(model, WrapperModel):
        yield from _leaves(model.wrapped)
    elif isinstance(model, FallbackModel):
        for each in model.models:
            yield from _leaves(each)
    else:
        yield model


def _can_stream(model: Model) -> bool:
    if isinstance(model, FunctionModel):
        return model.stream_function is not None
    return type(model).request_stream is not Model.request_stream


def _definition(tool: Definition, kind: Any) -> ToolDefinition:
    return ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.schema, kind=kind)


def new_text(event: wire.ModelResponseStreamEvent) -> str:
    if isinstance(event, wire.PartStartEvent) and isinstance(event.part, wire.TextPart):
        return event.part.content
    if isinstance(event, wire.PartDeltaEvent) and isinstance(event.delta, wire.TextPartDelta):
        return event.delta.content_delta
    return ""


def cost_of(response: wire.ModelResponse) -> float:
    try:
        return float(response.cost().total_price if response.usage.cost is None else response.usage.cost)
    except (LookupError, ValueError):  # The model has no known price, or sent no usage.
        return 0.0


def _count(response: wire.ModelResponse) -> None:
    current().record_usage(
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        cost=cost_of(response),
        model=response.model_name,
    )


def translated(name: str, error: BaseException) -> ModelError:
    if isinstance(error, BaseExceptionGroup):
        each = [translated(name, member) for member in error.exceptions]
        return next((one for one in each if isinstance(one, ModelUnavailable)), each[0])
    message = f"The model {name} gave no reply: {error}"
    if isinstance(error, provider_errors.ModelContextWindowExceededError):
        return ContextOverflow(message)
    if isinstance(error, provider_errors.ModelAuthenticationError):
        return ModelError(f"{message}\nCheck the API key where the worker runs.")
    status = getattr(error, "status_code", 0)
    passing = isinstance(error, _PASSING) or status in (408, 429) or status >= 500
    if not passing or isinstance(error, provider_errors.ModelQuotaExceededError):
        return ModelError(message)
    after = getattr(error, "retry_after", None)
    usable = after is not None and math.isfinite(after) and after >= 0
    return ModelUnavailable(message, retry_after=min(after or 0, MAX_RETRY_AFTER_SECONDS) if usable else None)


def as_plain(response: wire.ModelResponse) -> dict[str, Any]:
    parts = [_storable_part(part) for part in response.parts]
    dumped = wire.ModelMessagesTypeAdapter.dump_python([dataclasses.replace(response, parts=parts)], mode="json")
    plain = {field: value for field, value in dumped[0].items() if value is not None}
    # What goes without saying would be 400 bytes of every reply.
    plain["usage"] = {field: count for field, count in plain["usage"].items() if count or field in _ALWAYS_COUNTED}
    for part, data in zip(parts, plain["parts"], strict=True):
        for field in dataclasses.fields(part):
            if field.default is None and field.name != "args" and getattr(part, field.name) is None:
                data.pop(field.name, None)
    return plain


def _storable_part(part: Any) -> Any:
    field = "args" if isinstance(part, wire.ToolCallPart) else "content"
    value = getattr(part, field, None)
    return dataclasses.replace(part, **{field: storable(value)}) if isinstance(value, str) else part


def imported_items(given: Any) -> list[dict[str, Any]]:
    """A Pydantic AI message as imported history. Times are left out, so that equal histories are equal input."""
    message = wire.ModelMessagesTypeAdapter.validate_python([given])[0]
    if isinstance(message, wire.ModelResponse):
        response = {field: value for field, value in as_plain(message).items() if "timestamp" not in field}
        return [{"role": "assistant", "response": response}]
    items = []
    for part in message.parts:
        if isinstance(part, wire.ToolReturnPart):
            items.append({"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()})
        elif isinstance(part, wire.RetryPromptPart) and part.tool_name:
            items.append({"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response()})
        elif isinstance(part, wire.UserPromptPart):
            if not isinstance(part.content, str):
                raise ValueError("it holds more than text")
            items.append({"role": "user", "content": part.content})
    return sorted(items, key=lambda item: item["role"] == "user")
