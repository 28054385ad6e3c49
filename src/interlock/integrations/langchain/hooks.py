"""Where LangChain's calls are caught: in the base classes that all chat models and tools go through.

Middleware would see only the calls of `create_agent`'s own two nodes, and only if it were listed last. A summary, a
subgraph or a node of the author's would escape it. Outside a protected graph, each hook calls the original and no more.
"""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from langchain_core.tools import base as tools_module

from ...core.errors import OutsideExecution
from ..bridge import blocking
from .calls import Calls, note_handled, running_calls, watch_nested

Method = Callable[..., Any]


@functools.cache
def install() -> None:
    for cls, name, replacement in (
        (BaseChatModel, "generate", _generate),
        (BaseChatModel, "agenerate", _agenerate),
        (BaseChatModel, "stream", _stream),
        (BaseChatModel, "astream", _astream),
        (BaseDecisionModel, "invoke", _decide),
        (BaseDecisionModel, "ainvoke", _adecide),
        (BaseTool, "run", _run),
        (BaseTool, "arun", _arun),
        (StructuredTool, "ainvoke", _ainvoke),
        (Tool, "ainvoke", _ainvoke),
        (ContextThreadPoolExecutor, "submit", _submit),
    ):
        setattr(cls, name, _hook(getattr(cls, name), replacement))
    tools_module._handle_tool_error = _noting(tools_module._handle_tool_error)


def _noting(original: Method) -> Method:
    @functools.wraps(original)
    def hook(error: ToolException, **options: Any) -> Any:
        note_handled(error)
        return original(error, **options)

    return hook


def _hook(original: Method, replacement: Method) -> Method:
    def hook(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (calls := running_calls()) is not None:
            return replacement(calls, functools.partial(original, self), self, *args, **kwargs)
        if isinstance(self, BaseTool):
            watch_nested(self)
        return original(self, *args, **kwargs)

    async def async_hook(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await hook(self, *args, **kwargs)

    return functools.wraps(original)(async_hook if inspect.iscoroutinefunction(original) else hook)


def _in_thread(original: Method) -> Method:
    return functools.partial(asyncio.to_thread, original)


def _generate(calls: Calls, original: Method, model: BaseChatModel, /, *args: Any, **kwargs: Any) -> Any:
    return blocking(calls.generate(_in_thread(original), model, *args, **kwargs))


def _agenerate(calls: Calls, original: Method, model: BaseChatModel, /, *args: Any, **kwargs: Any) -> Any:
    return calls.generate(original, model, *args, **kwargs)


def _stream(_: Calls, __: Method, model: BaseChatModel, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
    """Only a whole reply can be recorded. LangChain does the same for a model that cannot stream."""
    yield model.invoke(*args, **kwargs)


async def _astream(_: Calls, __: Method, model: BaseChatModel, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    yield await model.ainvoke(*args, **kwargs)


def _decide(calls: Calls, original: Method, model: BaseDecisionModel, /, *args: Any, **kwargs: Any) -> Any:
    return blocking(calls.decide(_in_thread(original), *args, **kwargs))


def _adecide(calls: Calls, original: Method, model: BaseDecisionModel, /, *args: Any, **kwargs: Any) -> Any:
    return calls.decide(original, *args, **kwargs)


def _run(calls: Calls, original: Method, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    return blocking(calls.run(_in_thread(original), tool, *args, **kwargs))


def _arun(calls: Calls, original: Method, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    return calls.run(original, tool, *args, **kwargs)


def _ainvoke(_: Calls, __: Method, tool: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
    """The original would hold a thread for a `def` tool, also while its approval is open."""
    return BaseTool.ainvoke(tool, *args, **kwargs)


def _submit(_: Calls, __: Method, ___: object, work: Method, /, *args: Any, **kwargs: Any) -> "Future[Any]":
    """A pool's threads would take turns differently on a replay, so its work is done here, in the order given."""
    future: Future[Any] = Future()
    try:
        future.set_result(contextvars.copy_context().run(work, *args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future


class Backstop(BaseCallbackHandler):
    """A call that was caught starts inside its effect. One that starts in the graph's own code has got round."""

    raise_error = run_inline = True

    def on_chat_model_start(self, serialized: Any, *args: Any, **kwargs: Any) -> None:
        self._refuse("model", serialized, "Call a chat model's invoke, batch or stream.")

    def on_llm_start(self, serialized: Any, *args: Any, **kwargs: Any) -> None:
        self._refuse("model", serialized, "Use a chat model, or make the call in a @step.")

    def on_tool_start(self, serialized: Any, *args: Any, **kwargs: Any) -> None:
        self._refuse("tool", serialized, "Its class must leave BaseTool's run and arun alone.")

    def on_retriever_start(self, serialized: Any, *args: Any, name: str = "", **kwargs: Any) -> None:
        if calls := running_calls():
            why = "a node asks this retriever itself, and so does each replay. Make it a tool, or ask it in a @step"
            calls.bridge.unprotected(name or "retriever", why)

    def _refuse(self, what: str, serialized: Any, advice: str) -> None:
        if running_calls():
            name = (serialized or {}).get("name", "")
            raise OutsideExecution(f"The {what} {name} was not called, since that could not be journaled. {advice}")
