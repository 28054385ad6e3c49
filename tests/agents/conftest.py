import pytest
from support import shop as shop_client

from interlock import capability, current


@pytest.fixture
def find_order():
    @capability(operation="query")
    def find_order(order_id: str) -> dict:
        """Look an order up."""
        return {"id": order_id, "cents": 500}

    return find_order


@pytest.fixture
def refund(shop):
    @capability
    def refund(order_id: str) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, order_id, current().idempotency_key)

    return refund
