"""A support agent that refunds orders at a shop. policy.toml says which refunds run, ask or are refused."""

import os
from typing import Annotated, Any

import httpx2
from pydantic import Field
from script import scripted

from interlock import Agent, Applied, NotApplied, capability, current

shop = httpx2.Client(base_url=os.environ["SHOP_URL"], trust_env=False)


@capability(operation="query")
def find_order(order_id: str) -> dict[str, Any] | None:
    """Look an order up. Returns null if there is none."""
    return shop.get(f"/orders/{order_id}").raise_for_status().json()


# With no connection, nothing was sent. Any other error leaves the refund unknown.
@capability(risk="high", not_performed=httpx2.ConnectError)
def refund(order_id: str, cents: Annotated[int, Field(gt=0)]) -> str:
    """Refund part or all of an order. Returns the receipt."""
    payment = {"name": order_id, "cents": cents, "key": current().idempotency_key}
    return shop.post("/", json=payment).raise_for_status().json()


@refund.reconciler
def find_refund(order_id: str, cents: int) -> Applied[str] | NotApplied:
    receipt = shop.get(f"/{current().idempotency_key}").raise_for_status().json()
    return Applied(receipt) if receipt else NotApplied()


support = Agent(
    "support",
    model=os.getenv("MODEL") or scripted,
    instructions="Help customers with their orders. Look an order up before you refund it.",
    capabilities=[find_order, refund],
)
