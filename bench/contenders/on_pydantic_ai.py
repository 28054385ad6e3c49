"""Pydantic AI's own agent, made durable by DBOS."""

import asyncio

import drills
import pydantic_ai
from dbos import DBOS
from drills import outside
from on_dbos import launch
from protocol import serve
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.usage import UsageLimits
from scripted_model import model

pydantic_ai.BANNER_ENABLED = False


@DBOS.step()
async def look(number: int) -> int:
    """Look something up."""
    return outside.act(number)


looker = pydantic_ai.Agent(model, name="looker", tools=[look], capabilities=[DBOSDurability()])


@DBOS.workflow()
async def answer() -> str:
    return (await looker.run("Go.", usage_limits=UsageLimits(request_limit=None))).output


def agent(db: str, size: int, **settings) -> dict:
    launch(db, **settings)
    loop = asyncio.Runner()
    return drills.agent(lambda: loop.run(answer()), db, size)


if __name__ == "__main__":
    serve(agent=agent)
