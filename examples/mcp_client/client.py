"""An MCP client that refunds an order: `python client.py CONFIG ORDER`. It knows nothing of Interlock."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def refund(entry: StdioServerParameters, order_id: str) -> None:
    async with Client(entry) as shop:
        cost = await shop.call_tool("order_cents", {"order_id": order_id})
        if cost.is_error:
            sys.exit(cost.content[0].text)
        for _ in range(2):  # After an error it tries again, as a model would.
            reply = await shop.call_tool("refund", {"order_id": order_id, "cents": cost.structured_content["result"]})
            print(*(block.text for block in reply.content), sep="\n")
            if not reply.is_error:
                break


config, order_id = sys.argv[1:]
entry = json.loads(Path(config).read_text(encoding="utf-8"))["mcpServers"]["shop"]
asyncio.run(refund(StdioServerParameters(**entry, env=dict(os.environ)), order_id))
