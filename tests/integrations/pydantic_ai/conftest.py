import pytest
from integrations.kits import Script, call
from integrations.pydantic_ai.building import REFUND, agent_of
from pydantic_ai import RunContext
from support import shop as shop_client

from interlock import Runtime


@pytest.fixture
def refund(shop):
    def refund(order_id: str, cents: int = 100) -> str:
        """Refund an order."""
        return shop_client.pay(shop.url, f"{order_id}:{cents}")

    return refund


@pytest.fixture
def trusting(tmp_path):
    """A runtime whose policy allows everything."""
    (policy := tmp_path / "policy.toml").write_text("[[rule]]\nname = 'all'\ndecision = 'allow'\nwhen = 'true'")
    with Runtime(policy=policy, grace_seconds=0.5) as runtime:
        yield runtime


@pytest.fixture
def team(refund):
    """A lead whose tool runs a clerk, who refunds."""
    scripts = Script(call("ask_clerk", task="Refund A1"), call("count"), "Settled."), Script(REFUND, "Refunded.")
    lead, clerk = agent_of(scripts[0]), agent_of(scripts[1], name="clerk", tools=[refund])

    @lead.tool
    async def ask_clerk(ctx: RunContext, task: str) -> str:
        return (await clerk.run(task, usage=ctx.usage)).output

    @lead.tool
    def count(ctx: RunContext) -> int:
        return ctx.usage.requests

    return lead, clerk, scripts
