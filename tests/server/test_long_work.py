"""One caller's reports, dry runs and audits leave the server to the others."""

import asyncio
import threading

import pytest

from interlock.server.long_work import REQUESTS_A_CALLER, THREADS, THREADS_A_CALLER, LongWork
from interlock.server.problems import Refusal


def test_long_work_takes_turns_by_caller_and_too_much_of_it_is_refused():
    running, released = [], threading.Event()

    def work():
        running.append(1)
        assert released.wait(60)

    async def reach(count):
        async with asyncio.timeout(60):
            while len(running) < count:
                await asyncio.sleep(0.01)

    async def story():
        turns = LongWork()
        tasks = [asyncio.create_task(turns.run("greedy", work)) for _ in range(REQUESTS_A_CALLER)]
        await reach(THREADS_A_CALLER)
        with pytest.raises(Refusal) as refused:
            await turns.run("greedy", work)
        assert refused.value.problem.status == 429
        assert await turns.run("another", lambda: len(running)) == THREADS_A_CALLER
        tasks += [asyncio.create_task(turns.run(number, work)) for number in range(50)]
        await reach(THREADS)
        assert await asyncio.to_thread(len, running) == THREADS
        released.set()
        await asyncio.gather(*tasks)
        assert await turns.run("greedy", lambda: len(running)) == len(tasks)

    try:
        asyncio.run(story())
    finally:
        released.set()
