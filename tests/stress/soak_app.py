"""The application of the soak. `url` is a shop's, and each payment's name starts with its story's `tag`."""

import asyncio
import gc
import json
import os
from functools import partial

from pydantic_ai.messages import ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from support import shop

from interlock import (
    Agent,
    Applied,
    NotApplied,
    ask,
    capability,
    current,
    parallel,
    receive,
    sleep,
    spawn,
    step,
    workflow,
)
from interlock.runtime.following import recent

# A server remembers when its latest 20,000 conversations changed. Filling that takes hours, and would hide a leak.
assert hasattr(recent, "_MAX_CONVERSATIONS")
recent._MAX_CONVERSATIONS = 500
gc.set_threshold(700)  # Python 3.11's own. The tests' other processes collect more rarely.


def _pay(url: str, name: str) -> str:
    """Pay someone."""
    return shop.pay(url, {"to": name, "pid": os.getpid()}, current().idempotency_key)


async def _pay_async(url: str, name: str) -> str:
    return await asyncio.to_thread(_pay, url, name)


def _find(url: str, name: str) -> Applied[str] | NotApplied:
    receipt = shop.find(url, current().idempotency_key)
    return Applied(receipt) if receipt else NotApplied()


SETTLE = 1  # Longer than the shop takes over the request of a worker that has been killed.
pay = step(_pay, name="pay", settle=SETTLE)
pay_async = step(_pay_async, name="pay_async", settle=SETTLE)
refund = capability(_pay, name="refund", settle=SETTLE)
for write in (pay, pay_async, refund):
    write.reconciler(_find)


@step(operation="query")
def statement(name: str) -> str:
    """Large, so that a result which stays in memory shows."""
    return name.ljust(20_000)


@workflow
def steps(url: str, tag: str) -> None:
    for number in range(3):
        statement(tag)
        pay(url, f"{tag}/{number}")


@workflow
async def gathered(url: str, tag: str) -> None:
    await asyncio.gather(*(pay_async(url, f"{tag}/{number}") for number in range(3)))


@workflow
def branches(url: str, tag: str) -> None:
    parallel({str(number): partial(pay, url, f"{tag}/{number}") for number in range(3)})


@workflow
def single(url: str, tag: str) -> None:
    pay(url, tag)


@workflow
def children(url: str, tag: str) -> None:
    for child in [spawn(single, url, f"{tag}/{number}") for number in range(3)]:
        child.result()


@workflow
def timed(url: str, tag: str) -> None:
    sleep(1.1)  # Long enough to leave its worker.
    pay(url, tag)


@workflow
def asked(url: str, tag: str) -> None:
    pay(url, ask("Whom?"))


@workflow
def signalled(url: str, tag: str) -> None:
    pay(url, receive("whom", str))


@workflow
def failing(url: str, tag: str) -> None:
    pay(url, tag)
    raise ValueError(statement(tag))


async def _reply(messages, info):
    """Keeps nothing, unlike the models of `support`, whose lists of requests would be a leak."""
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        for word in ("It ", "is ", "refunded."):
            yield word
    else:
        url, name = last.content.split()
        yield {0: DeltaToolCall("refund", json.dumps({"url": url, "name": name}), tool_call_id="call-1")}


clerk = Agent("clerk", model=FunctionModel(stream_function=_reply, model_name="scripted"), capabilities=[refund])
