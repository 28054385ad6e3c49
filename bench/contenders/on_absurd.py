"""Absurd. The caller spawns a task and works on it at once, so no polling interval is counted."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import drills
import psycopg
from absurd_sdk import Absurd, AsyncAbsurd
from absurdctl import BUNDLED_SCHEMA_SQL
from drills import outside
from protocol import serve


def steps(count: int, context) -> int:
    return sum(context.step("act", lambda number=number: outside.act(number)) for number in range(count))


async def steps_async(count: int, context) -> int:
    async def act(number: int) -> int:
        return outside.act(number)

    return sum([await context.step("act", lambda number=number: act(number)) for number in range(count)])


class OnAbsurd(drills.Driver):
    def __init__(
        self,
        db: str,
        flush: bool = True,
        threads: int = 1,
        use_async: bool = False,
        reruns: bool = True,
        claim_seconds: int = 120,
    ) -> None:
        self.claim_seconds, self.attempts = claim_seconds, None if reruns else 1
        # A client has one connection, so each worker gets a client of its own.
        options = f"-c synchronous_commit={'on' if flush else 'off'}"
        connections = [psycopg.connect(db, autocommit=True, options=options) for _ in range(threads)]
        self.clients = [Absurd(connection) for connection in connections]
        self.client = self.clients[0]
        if connections[0].execute("select to_regnamespace('absurd')").fetchone() == (None,):
            connections[0].execute(BUNDLED_SCHEMA_SQL)
            self.client.create_queue()
        self.loop = asyncio.Runner() if use_async else None
        self.async_clients = [AsyncAbsurd(db) for _ in range(threads * use_async)]
        for client in self.clients:
            client.register_task("steps")(steps)
        for client in self.async_clients:
            client.register_task("steps")(steps_async)

    def _spawn(self, count: int, key: str) -> str:
        return self.client.spawn("steps", count, max_attempts=self.attempts, idempotency_key=key)["task_id"]

    def run(self, count: int, key: str) -> int:
        task = self._spawn(count, key)
        self.client.work_batch(claim_timeout=self.claim_seconds)
        return self.client.fetch_task_result(task).result

    def run_many(self, workflows: int, count: int) -> list[int]:
        shares = [len(range(first, workflows, len(self.clients))) for first in range(len(self.clients))]

        def work(client: Absurd, share: int) -> list[str]:
            tasks = [client.spawn("steps", count)["task_id"] for _ in range(share)]
            client.work_batch(batch_size=max(1, share))
            return tasks

        async def work_async(client: AsyncAbsurd, share: int) -> list[str]:
            tasks = [(await client.spawn("steps", count))["task_id"] for _ in range(share)]
            await client.work_batch(batch_size=max(1, share))
            return tasks

        async def together() -> list[list[str]]:
            return await asyncio.gather(*map(work_async, self.async_clients, shares))

        if self.loop:
            spawned = self.loop.run(together())
        else:
            with ThreadPoolExecutor(len(self.clients)) as pool:
                spawned = list(pool.map(work, self.clients, shares))
        return [self._outcome(task) for tasks in spawned for task in tasks]

    def resume(self, count: int, key: str) -> int | str:
        return self._outcome(self._spawn(count, key))

    def _outcome(self, task: str) -> int | str:
        while (found := self.client.fetch_task_result(task)).state not in ("completed", "failed", "cancelled"):
            self.client.work_batch(claim_timeout=self.claim_seconds)
            time.sleep(0.005)
        return found.result if found.state == "completed" else found.state

    def settle(self, count: int) -> None:
        """Lets the claim run out, so that recovery is timed without that wait."""
        time.sleep(self.claim_seconds)


if __name__ == "__main__":
    serve(**drills.of(OnAbsurd))
