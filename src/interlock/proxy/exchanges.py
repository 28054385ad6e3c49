"""One request of a client, as its transport knows it, and the way back to that client."""

import asyncio
import logging
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST
from pydantic import BaseModel, RootModel, ValidationError

from ..core.errors import BadToken, Forbidden, InterlockError, NotFound
from ..core.failures import for_log
from ..gateway.link import ASKS, Json, ProtocolError, Refused
from ..runtime import Runtime

if TYPE_CHECKING:
    from .front import Client

Context = ServerRequestContext[Any, Any]

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")


class Exchange:
    def __init__(self, client: "Client", caller: Runtime) -> None:
        self.client, self.caller = client, caller
        self.request_id = ""
        self.hung_up: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.on_written: Callable[[], None] | None = None
        self.on_cancelled: Callable[[], None] | None = None

    def written(self) -> None:
        """The transport has handed over the whole reply, and the client was still there."""
        self.client.retire(self)
        tell, self.on_written = self.on_written, None
        if tell and not self.hung_up.done():
            tell()

    def cancelled(self) -> None:
        """The client said so. A connection that merely drops is `hang_up`."""
        tell, self.on_cancelled = self.on_cancelled, None
        self.hang_up()
        if tell:
            tell()

    def hang_up(self) -> None:
        if not self.hung_up.done():
            self.hung_up.set_result(None)


class _Message(BaseModel):
    """The SDK's own models would drop the fields that they do not know."""

    method: str
    params: Json


_Answer = RootModel[Json]


async def tell(context: Context, method: str, params: Json, *, related: bool = True) -> None:
    """What is `related` goes on the stream of the context's request."""
    message = cast(Any, _Message(method=method, params=params))
    await context.session.send_notification(message, context.request_id if related else None)


async def ask(context: Context, method: str, params: Json, *, related: bool = True) -> Json:
    """For clients of the handshake era."""
    if params.get("mode") == "url":  # The stateless era has dropped this field.
        params = {"elicitationId": uuid.uuid4().hex} | params
    about = ServerMessageMetadata(related_request_id=context.request_id if related else None)
    try:
        message = cast(Any, _Message(method=method, params=params))
        return (await context.session.send_request(message, _Answer, metadata=about)).root
    except MCPError as error:
        raise ProtocolError("The client answered with an error.", error.error.model_dump(exclude_none=True)) from None
    except ValidationError:
        raise declined(f"The client's answer to {method} is malformed.") from None


def declined(why: str) -> ProtocolError:
    return ProtocolError(why, {"code": INVALID_REQUEST, "message": why})


def answerable(context: Context) -> Json:
    """Those of the client's capabilities by which it can be asked something."""
    declared = context.session.client_capabilities
    return declared.model_dump(include=set(ASKS.values()), by_alias=True, exclude_none=True) if declared else {}


def is_loud_enough(params: Json, least: Any) -> bool:
    return least in LEVELS and params.get("level") in LEVELS[LEVELS.index(least) :]


def wire_error(error: Exception) -> MCPError:
    if isinstance(error, MCPError):
        return error
    if isinstance(error, ProtocolError) and type(code := error.error.get("code")) is int:
        return MCPError(code, str(error.error.get("message", "")), error.error.get("data"))
    if isinstance(error, InterlockError):
        refused = isinstance(error, Refused | Forbidden | BadToken)
        code = INVALID_PARAMS if isinstance(error, NotFound) else INVALID_REQUEST if refused else INTERNAL_ERROR
        return MCPError(code, str(error), {"code": error.code})
    # Its message may quote content, so it reaches neither the client nor the log.
    logging.getLogger("interlock").error("An MCP request broke down.\n%s", for_log(error))
    return MCPError(INTERNAL_ERROR, "Interlock broke down on this request, and logged why.")
