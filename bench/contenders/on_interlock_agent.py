"""Interlock's agent. It has its own script, so that the other workloads do not carry Pydantic AI."""

import drills
from drills import outside
from protocol import serve
from scripted_model import model

from interlock import Agent, Runtime, capability


@capability(operation="query")
def look(number: int) -> int:
    """Look something up."""
    return outside.act(number)


looker = Agent("looker", model=model, capabilities=[look], max_iterations=1_000_000, compact_at=None)


def agent(db: str, size: int) -> dict:
    with Runtime(db) as runtime:
        return drills.agent(lambda: runtime.start(looker, "Go.").result(), db, size)


if __name__ == "__main__":
    serve(agent=agent)
