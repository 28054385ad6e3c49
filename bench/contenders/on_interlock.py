"""Interlock on SQLite, with its default settings."""

import base64
import multiprocessing
import random
import time
from pathlib import Path

from protocol import serve, steps_per_second

from interlock import Runtime, ask, step, workflow

TEXT_BYTES = 1024
"""Of each message and of each reply."""


@step(operation="query")
def read(number: int) -> int:
    return number


@step
def write(number: int) -> int:
    return number


@workflow
def reading(count: int) -> int:
    return sum(read(number) for number in range(count))


@workflow
def writing(count: int) -> int:
    return sum(write(number) for number in range(count))


def queries(size: int) -> dict:
    with Runtime() as runtime:
        return steps_per_second(lambda count: runtime.start(reading, count).result(), size)


def mutations(size: int) -> dict:
    with Runtime() as runtime:
        return steps_per_second(lambda count: runtime.start(writing, count).result(), size)


def conversation(size: int) -> dict:
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.function import FunctionModel

    from interlock import Agent

    seeded = random.Random(0)

    def text() -> str:
        return base64.b64encode(seeded.randbytes(TEXT_BYTES * 3 // 4)).decode()

    agent = Agent("talker", model=FunctionModel(lambda messages, info: ModelResponse([TextPart(text())])))
    store = Path("store.db")
    Runtime(store).close()
    empty, sizes, turns = store.stat().st_size, [], 0
    for length in sorted({max(1, size // part) for part in (8, 4, 2, 1)}):
        with Runtime(store) as runtime:
            for _ in range(turns, length):
                runtime.options(conversation="talk").start(agent, text()).result()
        turns = length
        stored = sum(file.stat().st_size for file in Path().glob("store.db*") if file.suffix in (".db", ".db-wal"))
        sizes.append([turns, stored - empty, turns * 2 * TEXT_BYTES])
    return {"sizes": sizes}


@step(operation="query")
def moment() -> float:
    return time.time()


@workflow
def waiting() -> float:
    ask("Go on?")
    return moment()


def _work(stop) -> None:
    with Runtime():
        stop.wait()


def commands(size: int) -> dict:
    processes = multiprocessing.get_context("spawn")
    worker = processes.Process(target=_work, args=(stop := processes.Event(),), daemon=True)
    worker.start()
    seeded, seconds = random.Random(0), []
    with Runtime(worker=False) as client:
        for _ in range(1 + size):
            handle = client.start(waiting)
            [question] = handle.wait(60).waits
            time.sleep(seeded.uniform(0.05, 0.1))  # The worker falls idle, and is met anywhere in its cycle.
            sent = time.time()
            client.answer(question.id, "yes")
            seconds.append(handle.result(60) - sent)
    stop.set()
    worker.join()
    return {"seconds": seconds[1:]}  # The first warms both processes up.


if __name__ == "__main__":
    serve(queries, mutations, conversation, commands)
