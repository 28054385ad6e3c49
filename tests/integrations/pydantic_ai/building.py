"""What the tests of Pydantic AI agents share."""

import asyncio

from integrations.kits import call
from integrations.kits.pydantic_ai import model
from pydantic_ai import Agent
from support.executions import only_wait

from interlock.integrations.pydantic_ai import Terms

READS = Terms(operation="query")

REFUND = call("refund", order_id="A1")


def agent_of(script, **options):
    return Agent(model(script), **{"name": "support"} | options)


def approved(runtime, handle, **answer):
    runtime.approve(only_wait(handle, "approval").id, **answer)
    return handle


async def over_the_network(shop):
    """What program code may not do."""
    _, writer = await asyncio.open_connection(*shop.url.removeprefix("http://").split(":"))
    writer.close()
