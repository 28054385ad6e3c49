"""One client over standard input and output.

The SDK's transport takes three thread hops for a request, reads lines of any length, and does not tell when a reply
has left.
"""

import asyncio
import codecs
import contextlib
import json
import os
from typing import Self

import anyio
from mcp.server.runner import serve_dual_era_loop
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from mcp_types import INVALID_REQUEST, PARSE_ERROR, JSONRPCError, JSONRPCResponse, jsonrpc_message_adapter
from pydantic import ValidationError

from .calls import Calls
from .exchanges import Exchange
from .front import Client, Front
from .pipes import LineWriter, Wire, lines


async def serve(calls: Calls, wire: Wire) -> None:
    """Until the input ends."""
    front = Front(calls)
    client = front.client(calls.runtime, calls.routes)
    with contextlib.ExitStack() as stack:
        for descriptor in wire:
            stack.callback(os.set_blocking, descriptor, os.get_blocking(descriptor))  # A terminal is shared.
            os.set_blocking(descriptor, False)
        writer = stack.enter_context(contextlib.closing(LineWriter(wire.outgoing)))
        stack.callback(client.close)
        streams = _Streams(client, wire.incoming, writer, calls.runtime.settings.max_request_bytes)
        await serve_dual_era_loop(front.server, streams, streams, lifespan_state={})
    await front.closed()


class _Streams:
    """Both of the SDK's streams."""

    def __init__(self, client: Client, incoming: int, writer: LineWriter, limit: int) -> None:
        self._client, self._writer, self._limit = client, writer, limit
        self._lines = lines(incoming, limit)

    async def __anext__(self) -> SessionMessage:
        async for line in self._lines:
            if line is None:
                too_large = f"The message is larger than {self._limit:,} bytes. Send less, or raise max_request_bytes."
                await self._refuse(None, INVALID_REQUEST, too_large)
            elif line := line.removeprefix(codecs.BOM_UTF8).strip():
                try:
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValidationError as error:
                    code = PARSE_ERROR if error.errors()[0]["type"] == "json_invalid" else INVALID_REQUEST
                    await self._refuse(_id_in(line), code, "Each line must be one JSON-RPC message, in UTF-8.")
                else:
                    exchange = Exchange(self._client, self._client.caller)
                    return SessionMessage(message, ServerMessageMetadata(request_context=exchange))
            await asyncio.sleep(0)
        for exchange in self._client.unanswered.values():
            exchange.hang_up()
        raise StopAsyncIteration

    async def send(self, item: SessionMessage, /) -> None:
        message, exchange = item.message, None
        if isinstance(message, JSONRPCResponse | JSONRPCError):
            exchange = self._client.unanswered.get(str(message.id))
        line = message.model_dump_json(by_alias=True, exclude_unset=True).encode()
        await self._writer.write(line, exchange.written if exchange else None)

    async def _refuse(self, request_id: int | str | None, code: int, message: str) -> None:
        error = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
        await self._writer.write(json.dumps(error).encode())

    async def receive(self) -> SessionMessage:
        try:
            return await anext(self)
        except StopAsyncIteration:
            raise anyio.EndOfStream from None

    async def aclose(self) -> None:
        pass

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass


def _id_in(line: bytes) -> int | str | None:
    """Of a malformed request, so that its sender does not wait for ever."""
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"method": _, "id": int() | str() as request_id} if not isinstance(request_id, bool):
                return request_id
    return None
