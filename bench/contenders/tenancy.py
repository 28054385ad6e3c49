"""One tenant's time to start, alone and beside another tenant's backlog."""

import contextlib
import multiprocessing
import random
import time
from collections.abc import Iterator
from statistics import median

import drills
from protocol import serve

from interlock import Runtime, step, workflow

STARTS = 25
_processes = multiprocessing.get_context("fork")
_shared: dict = {}
"""Made for each sample, before its worker is forked."""


@step
def call_a_service() -> None:
    with _shared["begun"].get_lock():
        _shared["begun"].value += 1
    time.sleep(_shared["service_seconds"].value)


@workflow
def job() -> None:
    call_a_service()


@step(operation="query")
def moment() -> float:
    return time.time()


@workflow
def prompt() -> float:
    return moment()


def _work(db: str, stop) -> None:
    with Runtime(db):
        stop.wait()


@contextlib.contextmanager
def _worker(db: str) -> Iterator[None]:
    worker = _processes.Process(target=_work, args=(db, stop := _processes.Event()))
    worker.start()
    try:
        yield
    finally:
        stop.set()
        worker.join()


def _starts_ms(db: str) -> tuple[float, float]:
    """The first start, and the median of the rest."""
    seeded, seconds = random.Random(0), []
    with Runtime(db, worker=False, tenant="quiet") as client:
        for _ in range(1 + STARTS):
            time.sleep(seeded.uniform(0.05, 0.1))  # The worker is met anywhere in its cycle.
            sent = time.time()
            seconds.append(client.start(prompt).result(60) - sent)
    return 1000 * seconds[0], 1000 * median(seconds[1:])


@contextlib.contextmanager
def _rate(sample: dict, name: str) -> Iterator[None]:
    before, began = _shared["begun"].value, time.monotonic()
    yield
    sample[name] = (_shared["begun"].value - before) / (time.monotonic() - began)


def tenants(db: str, size: int) -> dict:
    _shared.update(begun=_processes.Value("i", 0), service_seconds=_processes.Value("d", 0.0))
    with Runtime(db, worker=False) as owner:
        for name in ("busy", "quiet"):
            owner.tenants.create(name)
    with _worker(db):
        sample = {"alone": _starts_ms(db)[1]}
    with Runtime(db, worker=False, tenant="busy") as client:
        for _ in range(size):
            client.start(job)
    with _worker(db):
        with _rate(sample, "free_rate"):
            time.sleep(2)
        with _rate(sample, "paced_rate"):
            sample["first"], sample["quick_jobs"] = _starts_ms(db)
        _shared["service_seconds"].value = 1
        time.sleep(1)  # The worker fills with slow ones.
        sample["slow_jobs"] = _starts_ms(db)[1]
        begun = _shared["begun"].value
    drills.check("The busy tenant's jobs ran too", begun > 0, True)
    return sample | {"left": size - begun}


if __name__ == "__main__":
    serve(tenants=tenants)
