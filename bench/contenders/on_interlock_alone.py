"""What is measured on Interlock alone: large stores, idle workers and commands."""

import multiprocessing
import os
import random
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import drills
import psycopg
from protocol import serve

from interlock import Runtime, ask, sleep, step, workflow

PAGE = 50
REPEATS = 9
IDS = {
    "conversations": {"id"},
    "executions": {"id", "conversation_id", "run_id", "root_id", "key_seed"},
    "events": {"execution_id", "subject_id"},
    "contents": {"execution_id"},
    "effects": {"execution_id", "id"},
    "waits": {"id", "execution_id"},
}


@step
def write(number: int) -> int:
    return number


@step(operation="query")
def moment() -> float:
    return time.time()


@workflow
def writing(count: int) -> int:
    return sum(write(number) for number in range(count))


@workflow
def asking() -> float:
    ask("Go on?")
    return moment()


@workflow
def sleeping() -> None:
    sleep(7 * 86_400)


def _clone(db: str, copies: int) -> None:
    """Adds so many older copies of everything in the store, under new ids."""
    postgres = drills.is_postgres(db)
    if postgres:  # A replica checks no foreign keys.
        options = "-c search_path=interlock -c session_replication_role=replica"
        connection = psycopg.connect(db, options=options)
    else:
        connection = sqlite3.connect(db)
        connection.executescript("pragma journal_mode = off; pragma cache_size = -500000")
    connection.execute("create temporary table copies (copy integer, prefix text)")
    connection.execute(
        f"with recursive up (n) as (select 1 union all select n + 1 from up where n < {copies}) "
        f"insert into copies select n, cast(10000000 + n as text) from up where n <= {copies}"
    )
    for table, ids in IDS.items():
        described = connection.execute(f"select * from {table} limit 0").description
        columns = [column[0] for column in described if column[0] != "rowid"]
        changed = {name: f"prefix || substr({name}, 9)" for name in ids}
        changed |= {name: f"{name} - {copies + 1} + copy" for name in ("created_at", "status_at", "opened_at")}
        connection.execute(f"create temporary table real_{table} as select * from {table}")
        connection.execute(
            f"insert into {table} ({', '.join(columns)}) "
            f"select {', '.join(changed.get(name, name) for name in columns)} from copies cross join real_{table}"
        )
    connection.commit()
    if postgres:  # What autovacuum would have done while a real store grew.
        connection.autocommit = True
        connection.execute("vacuum analyze")
        connection.execute("checkpoint")
    else:
        connection.execute("pragma journal_mode = wal")
    connection.close()


def _count(db: str, rows: str) -> int:
    postgres = drills.is_postgres(db)
    connection = psycopg.connect(db, options="-c search_path=interlock") if postgres else sqlite3.connect(db)
    [(count,)] = connection.execute(f"select count(*) from {rows}")
    connection.close()
    return count


def fill_with_effects(db: str, size: int, effects: int | None = None) -> dict:
    """Finished workflows, and a page of open questions."""
    workflows = max(PAGE, (effects or size) // drills.STEPS_EACH)
    with Runtime(db) as runtime:
        runtime.start(writing, drills.STEPS_EACH).result()
    _clone(db, workflows - 1)
    with Runtime(db) as runtime:
        for handle in [runtime.start(asking) for _ in range(PAGE)]:
            handle.wait()
    drills.check("Effects", _count(db, "effects"), workflows * drills.STEPS_EACH)
    return {}


def pages(db: str, size: int, effects: int | None = None) -> dict:
    with Runtime(db, worker=False) as runtime:
        sample = {
            "ls": _page_ms(lambda: runtime.executions(limit=PAGE)),
            "inbox": _page_ms(lambda: runtime.inbox(PAGE)),
            "activity": _page_ms(lambda: runtime.activity(limit=PAGE)),
        }
        claims, seconds = runtime.work().claims, []
        take = claims.take

        def timed_take() -> list:
            started = time.perf_counter()
            if taken := take():
                seconds.append(time.perf_counter() - started)
            return taken

        claims.take = timed_take
        with Runtime(db, worker=False) as client:  # Its starts reach the worker only through the store.
            for _ in range(1 + REPEATS):
                client.start(writing, 0).result()
        drills.check("Claims", len(seconds), 1 + REPEATS)
    return sample | {"claim": 1000 * median(seconds[1:])}


def _page_ms(read: Callable[[], list]) -> float:
    drills.check("A page is full", len(read()) >= PAGE, True)
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - started)
    return 1000 * median(seconds)


def fill_with_waits(db: str, size: int, waiting: int | None = None) -> dict:
    """Half wait for a person, and half for a timer."""
    pairs = max(1, (waiting or size) // 2)
    with Runtime(db) as runtime:
        handles = [runtime.start(asking), runtime.start(sleeping)]
        runtime._parts.block_until(lambda: all(each.snapshot().status == "waiting" for each in handles), 60, str)
    _clone(db, pairs - 1)
    drills.check("Waiting executions", _count(db, "executions where status = 'waiting'"), 2 * pairs)
    return {}


def idle(db: str, size: int, seconds: float, waiting: int | None = None) -> dict:
    with Runtime(db) as runtime:
        runtime.start(writing, 1).result()
        time.sleep(seconds / 5)
        used, started = time.process_time(), time.perf_counter()
        time.sleep(seconds)
        share = (time.process_time() - used) / (time.perf_counter() - started)
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        return {
            "megabytes": resident_pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
            "threads": len([*Path("/proc/self/task").iterdir()]),
            "percent": 100 * share,
        }


def _work(db: str, stop) -> None:
    with Runtime(db):
        stop.wait()


def commands(db: str, size: int) -> dict:
    processes = multiprocessing.get_context("fork")
    worker = processes.Process(target=_work, args=(db, stop := processes.Event()))
    worker.start()
    seeded, seconds = random.Random(0), []
    try:
        with Runtime(db, worker=False) as client:
            for _ in range(1 + size):
                handle = client.start(asking)
                [question] = handle.wait(60).waits
                time.sleep(seeded.uniform(0.05, 0.1))  # The worker falls idle, and is met anywhere in its cycle.
                sent = time.time()
                client.answer(question.id, "yes")
                seconds.append(handle.result(60) - sent)
    finally:
        stop.set()
        worker.join()
    return {"ms": 1000 * median(seconds[1:]), "slowest": 1000 * max(seconds[1:])}  # The first warms both up.


if __name__ == "__main__":
    serve(**{each.__name__: each for each in (fill_with_effects, pages, fill_with_waits, idle, commands)})
