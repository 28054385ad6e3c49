import pytest
from langchain_core.tools import tool
from support import shop as shop_client


@pytest.fixture
def refund(shop):
    @tool
    def refund(order_id: str) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, order_id)

    return refund
