"""A shop's refunds, as a workflow and as an agent. Replace the three functions that touch the shop with your own."""

from pathlib import Path

from interlock import Agent, Applied, NotApplied, NotPerformed, capability, current, workflow

ORDERS = {"A17": 1250, "B42": 8900}
REFUNDS = Path(__file__).with_name("refunds.txt")  # Stands for your payment service, with a line for each refund.


@capability(operation="query")  # A read: it runs freely, and is retried.
def find_order(order_id: str) -> int | None:
    """What an order cost, in cents. None if there is no such order."""
    return ORDERS.get(order_id)


@capability(risk="high")  # A write: it asks a person unless policy.toml allows it, and is never blindly repeated.
def refund(order_id: str, cents: int) -> str:
    """Refund part of an order."""
    if not 0 < cents <= ORDERS.get(order_id, 0):
        raise NotPerformed(f"{cents} cents cannot be refunded on {order_id}.")  # Any other error leaves it unknown.
    receipt = f"Refunded {cents} cents of {order_id}."
    with REFUNDS.open("a", encoding="utf-8") as ledger:
        print(current().idempotency_key, receipt, file=ledger)  # The key lets the reconciler find it.
    return receipt


@refund.reconciler  # Asked when the outcome is unknown, as when the worker dies before it is saved.
def find_refund(order_id: str, cents: int) -> Applied[str] | NotApplied:
    lines = REFUNDS.read_text(encoding="utf-8").splitlines() if REFUNDS.exists() else []
    receipt = dict(line.split(" ", 1) for line in lines).get(current().idempotency_key)
    return Applied(receipt) if receipt else NotApplied()


@workflow
def complaint(order_id: str) -> str:
    cents = find_order(order_id)
    return refund(order_id, cents) if cents else f"There is no order {order_id}."


support = Agent(
    "support",
    model="openai:gpt-6.1-sol",
    instructions="Help customers with their orders. Look an order up before you refund it.",
    capabilities=[find_order, refund],
)
