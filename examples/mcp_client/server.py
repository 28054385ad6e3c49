"""An MCP server for the shop. It knows nothing of Interlock."""

import os

import httpx2
from mcp.server import MCPServer

server = MCPServer("shop", log_level="CRITICAL")
shop = httpx2.Client(base_url=os.environ["SHOP_URL"], trust_env=False)


@server.tool()
def order_cents(order_id: str) -> int:
    """What an order cost."""
    return shop.get(f"/orders/{order_id}").raise_for_status().json()["cents"]


@server.tool()
def refund(order_id: str, cents: int) -> str:
    """Refund part or all of an order. Returns the receipt."""
    return shop.post("/", json={"name": order_id, "cents": cents}).raise_for_status().json()


server.run()
