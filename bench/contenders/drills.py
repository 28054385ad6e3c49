"""The measured work, written once so that every runtime gets the same warm-up, clock and checks."""

import base64
import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

WARM_UP_STEPS = 50
WARM_UP_WORKFLOWS = 20
WARM_UP_TURNS = 10
STEPS_EACH = 10
TURN_BYTES = 2048


class Outside:
    """What the steps act on. Step n of every workflow calls `act(n)` and returns its result, which is n."""

    def __init__(self) -> None:
        self.calls: list[int] = []
        self.on_call: Callable[[int], object] = self.calls.append
        self.ledger_port = 0

    def act(self, number: int) -> int:
        self.on_call(number)
        return number

    def ask_ledger(self, verb: str, number: int) -> bool:
        with socket.create_connection(("127.0.0.1", self.ledger_port)) as ledger:
            ledger.sendall(f"{verb} {number}".encode())
            return {b"y": True, b"n": False}[ledger.recv(1)]


outside = Outside()


class Driver:
    """A runtime, open on a store. Its workflow takes a count of steps and returns the sum of their results."""

    threads = 8

    def run(self, count: int, key: str) -> int:
        raise NotImplementedError

    def run_many(self, workflows: int, count: int) -> list[int]:
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda _: self.run(count, new_key()), range(workflows)))

    def resume(self, count: int, key: str) -> int | str:
        """After a kill: the workflow's result, or the status in which it stopped."""
        raise NotImplementedError

    def settle(self, count: int) -> None:
        """Returns once the results of so many steps are stored, and a kill would free the workflow at once."""


def new_key() -> str:
    return uuid.uuid4().hex


def check(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise AssertionError(f"{what}: {found!r:.200}, not {expected!r:.200}")


def _timed(work: Callable[[], list[int]], workflows: int, count: int) -> float:
    outside.calls.clear()
    started = time.perf_counter()
    results = work()
    seconds = time.perf_counter() - started
    check("The results", results, [sum(range(count))] * workflows)
    check("The steps that ran", sorted(outside.calls), sorted([*range(count)] * workflows))
    return seconds


def sequence(driver: Callable[..., Driver], size: int, **options) -> dict:
    runtime = driver(**options)
    runtime.run(WARM_UP_STEPS, new_key())
    return rate(size, lambda: _timed(lambda: [runtime.run(size, new_key())], 1, size))


def concurrent(driver: Callable[..., Driver], size: int, **options) -> dict:
    runtime = driver(**options)
    runtime.run_many(WARM_UP_WORKFLOWS, 2)
    return rate(size * STEPS_EACH, lambda: _timed(lambda: runtime.run_many(size, STEPS_EACH), size, STEPS_EACH))


def rate(steps: int, seconds: Callable[[], float]) -> dict:
    """With no steps, it gives the flushes of setting up and warming up, for the harness to subtract."""
    sample = {"per_second": steps / seconds() if steps else 0, "steps": steps}
    if "FLUSH_COUNTER" in os.environ:
        sample["flushes"] = ctypes.CDLL(os.environ["FLUSH_COUNTER"]).flushes()
    return sample


def latency(driver: Callable[..., Driver], size: int, **options) -> dict:
    runtime = driver(**options)
    seconds = [_timed(lambda: [runtime.run(1, new_key())], 1, 1) for _ in range(WARM_UP_WORKFLOWS + size)]
    return {"ms": 1000 * median(seconds[WARM_UP_WORKFLOWS:])}


def interrupt(driver: Callable[..., Driver], size: int, **options) -> dict:
    """Dies in the step that follows `size` finished ones."""

    def die_at_last(number: int) -> None:
        if number == size:
            runtime.settle(size)
            os.kill(os.getpid(), signal.SIGKILL)

    outside.on_call = die_at_last
    runtime = driver(**options)
    runtime.run(size + 1, "interrupted")
    raise AssertionError("The last step never ran.")


def recover(driver: Callable[..., Driver], size: int, **options) -> dict:
    calls = []
    outside.on_call = lambda number: calls.append((number, time.perf_counter()))
    started = time.perf_counter()
    check("The result", driver(**options).resume(size + 1, "interrupted"), sum(range(size + 1)))
    check("The steps that ran again", [number for number, _ in calls], [size])
    return {"ms": 1000 * (calls[0][1] - started)}


def pay(driver: Callable[..., Driver], size: int, key: str, ledger_port: int, resume: bool, **options) -> dict:
    outside.ledger_port, outside.on_call = ledger_port, partial(outside.ask_ledger, "pay")
    runtime = driver(**options)
    outcome = (runtime.resume if resume else runtime.run)(size, key)
    if isinstance(outcome, str):
        return {"status": outcome}
    check("The result", outcome, sum(range(size)))
    return {"status": "finished"}


def of(driver: Callable[..., Driver]) -> dict[str, Callable[..., dict]]:
    return {each.__name__: partial(each, driver) for each in (sequence, concurrent, latency, interrupt, recover, pay)}


class Script:
    """A model's part: random text in each turn, with a call of the tool in all but the last."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self.begin(0)

    def begin(self, turns: int) -> None:
        self.turns, self.turn, self.text, self.history = turns, 0, "", 0

    def reply(self, messages: int) -> tuple[str, int | None]:
        """The text, and the tool's argument if it is called."""
        self.turn, self.history = self.turn + 1, messages
        self.text = base64.b64encode(self._random.randbytes(TURN_BYTES * 3 // 4)).decode()
        return self.text, self.turn if self.turn < self.turns else None


script = Script()


def agent(run: Callable[[], str], db: str, size: int) -> dict:
    """`run` takes a new agent run to its answer."""
    script.begin(WARM_UP_TURNS)
    run()
    script.begin(size)
    outside.calls.clear()
    before, started = _store_bytes(db), time.perf_counter()
    answer = run()
    seconds = time.perf_counter() - started
    check("The answer", answer, script.text)
    check("The tool's calls", outside.calls, [*range(1, size)])
    check("The messages that the model saw last", script.history, 2 * size - 1)
    return {"ms": 1000 * seconds / size, "times_payload": (_store_bytes(db) - before) / (size * TURN_BYTES)}


def is_postgres(db: str) -> bool:
    return "://" in db


def _store_bytes(db: str) -> int:
    """Tables and indexes, without the write-ahead log."""
    if is_postgres(db):
        import psycopg

        with psycopg.connect(db) as connection:
            sizes = "select sum(pg_total_relation_size(relid)) from pg_stat_user_tables"
            return int(connection.execute(sizes).fetchone()[0])
    # In another process, because closing a file here would drop the runtime's locks on it.
    pages = "select page_count * page_size from pragma_page_count, pragma_page_size"
    program = f"import sqlite3; print(*sqlite3.connect({db!r}).execute({pages!r}).fetchone())"
    return int(subprocess.check_output([sys.executable, "-c", program]))
