"""Steps and capabilities that call the world: one for each contract, as a `def` and as an `async def`."""

import asyncio

import interlock
from interlock import aio, current

from . import plans
from .world import SETTLE, SHORT_KEY_LIFETIME, TIMEOUT, Call


def simulation():
    return current()._attempt.host.simulation


def request(kind, service, tag):
    here = current()
    dispatch = here._effect.dispatches
    call = Call(service, tag, here.execution_id, here.attempt_id, here.effect_id, dispatch, here.idempotency_key)
    return getattr(simulation().world, kind)(call)


def _body(kind, service, is_async):
    asks = service == "asking" and kind == "write"

    def blocking(tag: str) -> str:
        if asks:
            interlock.ask(tag)
        delays = request(kind, service, tag)
        try:
            while True:
                simulation().kernel.block(next(delays))
        except StopIteration as reply:
            return reply.value

    async def awaiting(tag: str) -> str:
        if asks:
            await aio.ask(tag)
        delays = request(kind, service, tag)
        try:
            while True:
                await asyncio.sleep(next(delays))
        except StopIteration as reply:
            return reply.value
        finally:
            delays.close()

    return awaiting if is_async else blocking


def _operation(service, is_async):
    words = service.split("_")
    options = {"name": service + "_async" * is_async, "timeout": TIMEOUT, "settle": SETTLE, "retries": 2}
    for word, terms in {
        "query": {"operation": "query"},
        "keyed": {"idempotency": "key"},
        "natural": {"idempotency": "natural"},
        "brief": {"key_lifetime": SHORT_KEY_LIFETIME},
        "hasty": {"approval_timeout": 1.5},
        "manual": {"requires_human": True},
    }.items():
        if word in words:
            options |= terms
    decorator = interlock.capability if service in ("query", *plans.CAPABILITIES) else interlock.step
    operation = decorator(_body("read" if service == "query" else "write", service, is_async), **options)
    if "checked" in words:
        operation.reconciler(_body("look_up", service, is_async))
    return operation


OPERATIONS = {
    (service, is_async): _operation(service, is_async)
    for service in ("query", *plans.WRITES)
    for is_async in (False, True)
}
