"""Two workflows that carry out a plan, one a `def` and one an `async def`.

A workflow returns what each node of its plan came to, by tag.
"""

import asyncio
import functools

import interlock
from interlock import Denied, ExecutionFailed, Expired, NotPerformed, Reported, UnknownOutcome, aio, current
from interlock.agents.errors import ModelUnavailable

from . import agent, plans
from .steps import OPERATIONS, simulation

_LABELS = {
    Denied: "denied",
    Expired: "expired",
    UnknownOutcome: "unknown",
    NotPerformed: "refused",
    Reported: "reported",
    ConnectionError: "unreachable",
    TimeoutError: "unreachable",
    ModelUnavailable: "unreachable",
    ExecutionFailed: "cancelled",
}
_SETBACKS = tuple(_LABELS)


class Broken(Exception):
    """The one way in which a plan may fail."""


def _saw(node, value):
    simulation().outcomes.program_saw(current().execution_id, current().attempt_id, node, value)
    return {node.tag: value}


def _setback(node, error):
    label = (
        "broken" if isinstance(error, Broken) else next(_LABELS[each] for each in _LABELS if isinstance(error, each))
    )
    seen = _saw(node, label)
    if node.vital:
        raise Broken(node.tag) from error
    return seen


def _merged(results):
    return {tag: value for result in results for tag, value in result.items()}


def _leaf(node):
    match node.kind:
        case "write" | "query":
            return OPERATIONS[node.service, False](node.tag)
        case "insist":
            try:
                return OPERATIONS[node.service, False](node.tag)
            except (UnknownOutcome, Reported):
                return OPERATIONS[node.service, False](node.tag)
        case "sleep":
            return interlock.sleep(node.seconds)
        case "ask":
            return interlock.ask(node.tag, timeout=node.seconds)
        case "signal":
            return interlock.receive(node.tag, timeout=node.seconds)
        case "steers":
            return interlock.steers()
        case "random":
            return interlock.random()
        case "child":
            return _as_child(plans.encode(node.parts[0]))
        case "spawn":
            return interlock.spawn(*start_of(node.parts[0])).result()
        case "detach":
            return interlock.spawn(*start_of(node.parts[0])).id


def _run(node):
    match node.kind:
        case "sequence":
            return _merged([_run(part) for part in node.parts])
        case "parallel":
            return _parallel(node)
        case "finally":
            try:
                result = _run(node.parts[0])
            finally:
                last = _run(node.parts[1])
            return result | last
        case "nested":
            return blocking_workflow(plans.encode(node.parts[0]))
    try:
        return _saw(node, _leaf(node))
    except (*_SETBACKS, Broken) as error:
        return _setback(node, error)


def _parallel(node):
    order = []

    def branch(part):
        result = _run(part)
        order.append(part.tag)
        return result

    branches = {part.tag: functools.partial(branch, part) for part in node.parts}
    return _merged(interlock.parallel(branches, limit=node.limit).values()) | _saw(node, order)


async def _async_leaf(node):
    match node.kind:
        case "write" | "query" if node.is_async:
            return await OPERATIONS[node.service, True](node.tag)
        case "insist" if node.is_async:
            try:
                return await OPERATIONS[node.service, True](node.tag)
            except (UnknownOutcome, Reported):
                return await OPERATIONS[node.service, True](node.tag)
        case "sleep":
            return await asyncio.sleep(node.seconds)
        case "ask":
            return await aio.ask(node.tag, timeout=node.seconds)
        case "signal":
            return await aio.receive(node.tag, timeout=node.seconds)
        case "steers":
            return await aio.steers()
        case "child":
            return await _as_async_child(plans.encode(node.parts[0]))
        case "spawn":
            return await (await aio.spawn(*start_of(node.parts[0])))
        case "detach":
            return (await aio.spawn(*start_of(node.parts[0]))).id
    return _leaf(node)


async def _async_run(node):
    match node.kind:
        case "sequence":
            return _merged([await _async_run(part) for part in node.parts])
        case "parallel":
            branches = {part.tag: functools.partial(_async_run, part) for part in node.parts}
            return _merged((await aio.parallel(branches, limit=node.limit)).values()) | _saw(node, None)
        case "finally":
            try:
                result = await _async_run(node.parts[0])
            finally:
                last = await _async_run(node.parts[1])
            return result | last
        case "pool":
            return await _pool(node)
        case "task group":
            try:
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(_async_run(part)) for part in node.parts]
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from failures
            return _merged(task.result() for task in tasks)
        case "nested":
            return await async_workflow(plans.encode(node.parts[0]))
        case "gather":
            return _merged(await asyncio.gather(*map(_async_run, node.parts)))
        case "thread":
            return await asyncio.to_thread(_run, node.parts[0])
        case "race":
            return await _race(node)
        case "timeout":
            try:
                async with asyncio.timeout(node.seconds):
                    result = await _async_run(node.parts[0])
            except TimeoutError:
                return _saw(node, None)
            return result | _saw(node, 0)
    try:
        return _saw(node, await _async_leaf(node))
    except (*_SETBACKS, Broken) as error:
        return _setback(node, error)


async def _pool(node):
    room = asyncio.Semaphore(node.limit or len(node.parts))

    async def job(part):
        async with room:
            return part.tag, await _async_run(part)

    finished = dict([await each for each in asyncio.as_completed([job(part) for part in node.parts])])
    return _merged(finished.values()) | _saw(node, list(finished))


async def _race(node):
    tasks = [asyncio.ensure_future(_async_run(part)) for part in node.parts]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winner = next(index for index, task in enumerate(tasks) if task.done())
        return tasks[winner].result() | _saw(node, winner)
    finally:
        for task in tasks:
            task.cancel()


@interlock.workflow(name="blocking")
def blocking_workflow(plan: str) -> dict:
    return _run(plans.decode(plan))


@interlock.workflow(name="awaiting")
async def async_workflow(plan: str) -> dict:
    return await _async_run(plans.decode(plan))


_as_child = interlock.capability(blocking_workflow, operation="query")
_as_async_child = interlock.capability(async_workflow, operation="query")
_agent = agent.build([_as_child, _as_async_child])


def start_of(plan):
    """The program and the argument that carry out a plan."""
    if plan.kind == "agent":
        return _agent, plans.encode(plan)
    return async_workflow if plan.is_async else blocking_workflow, plans.encode(plan)
