"""Ten times the work takes about ten times the function calls, SQLite instructions and memory, and no more."""

import asyncio
import itertools
import json
import sys
import threading
import time
import tracemalloc
from decimal import Decimal
from functools import partial
from pathlib import Path

import apsw
import pytest
from stress.files import KINDS

from interlock import Runtime, ask, parallel, spawn, step, workflow
from interlock.core.values import Codec, Limits
from interlock.evidence.audit import verify_export
from interlock.plugins import archive

ALLOWED = 13
"""A sort, or a table that has just doubled, adds a little to ten. Quadratic work nears a hundred."""
_stores = itertools.count()


def in_a_new_store(program, then=lambda runtime, handle: None, asks=False):
    with Runtime(f"store-{next(_stores)}.db") as runtime:
        handle = runtime.start(workflow(program, name="program"))
        if asks:
            runtime.answer(handle.wait(600).waits[0].id, "yes")
        handle.result(600)
        then(runtime, handle)


def double(number: int) -> int:
    return 2 * number


def steps_replayed_and_read(size):
    def read(runtime, handle):
        handle.snapshot(), handle.timeline()
        runtime.evidence.export(file := Path(f"audit-{next(_stores)}.jsonl"))
        assert verify_export(file).ok

    write = step(double)
    in_a_new_store(lambda: [*map(write, range(size)), ask("Done?")], read, asks=True)


def branches(size):
    write = step(double)
    in_a_new_store(lambda: parallel({str(each): partial(write, each) for each in range(size)}))


def tasks(size):
    @step
    async def write(number: int) -> int:
        return number

    async def program():
        return await asyncio.gather(*map(write, range(size)))

    in_a_new_store(program)


def children(size):
    child = workflow(double)
    in_a_new_store(lambda: [each.result() for each in [spawn(child, number) for number in range(size)]])


def values(size):
    Codec(list[dict[str, set[Decimal]]]).round_trip([{"a": {Decimal(each)}} for each in range(size)], Limits())


def rules(size):
    rule = '[[rule]]\nname = "{0}"\ndecision = "ask"\nwhen = "args.cents > {0}"\n'
    KINDS["policy"].read("".join(map(rule.format, range(size))))


def servers(size):
    KINDS["servers"].read(json.dumps({"mcpServers": {f"s{each}": {"command": "shop"} for each in range(size)}}))


def plugin_files(size):
    archive.unpack(archive.pack({f"a/{each}/b.py": b"pass" for each in range(size)}))


SIZES = {
    steps_replayed_and_read: 300,
    branches: 100,
    tasks: 100,
    children: 100,
    values: 1000,
    rules: 100,
    servers: 20,
    plugin_files: 200,
}
"""A usual size of each."""
each_work = pytest.mark.parametrize("work", SIZES, ids=lambda work: work.__name__)


def counted(work, size):
    calls, instructions = itertools.count(), itertools.count()

    def on_call(frame, event, argument):
        next(calls)

    def on_connection(connection):
        connection.set_progress_handler(lambda: next(instructions) < 0, 100, id="growth")

    apsw.connection_hooks.append(on_connection)
    threading.settrace(on_call)
    sys.settrace(on_call)
    try:
        work(size)
    finally:
        sys.settrace(None)
        threading.settrace(None)
        apsw.connection_hooks.remove(on_connection)
    return next(calls), next(instructions)


def peak(work, size):
    tracemalloc.start()
    try:
        work(size)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@each_work
def test_work_and_memory_grow_linearly(work):
    size = min(SIZES[work] // 5, 30)
    work(size)  # Imports and caches.
    small, large = ((*counted(work, each), peak(work, each)) for each in (size, 10 * size))
    assert all(more <= ALLOWED * less for less, more in zip(small, large, strict=True)), (small, large)


def test_whoever_waits_for_a_large_tree_reads_it_less_often(runtime):
    """`Handle.wait` reads all descendants. A slow machine can only lower this count."""
    looks = []

    def costly_look():
        looks.append(time.thread_time())
        while time.thread_time() < looks[-1] + 0.02:
            pass

    with pytest.raises(TimeoutError):
        runtime._parts.block_until(costly_look, 0.35, str)
    assert len(looks) <= 3


@pytest.mark.opt_in
@each_work
def test_report_time_and_memory_at_ten_times_the_usual_size(work):
    """Time is printed, and only memory is judged."""

    def seconds(size):
        began = time.process_time()
        work(size)
        return time.process_time() - began

    work(size := SIZES[work])
    times = [min(seconds(each) for _ in range(3)) for each in (size, 10 * size)]
    peaks = [peak(work, each) / 2**20 for each in (size, 10 * size)]
    print(f"\n{work.__name__}, {size}: {times[0]:.3f} and {times[1]:.3f} s, {peaks[0]:.2f} and {peaks[1]:.2f} MiB")
    assert peaks[1] <= ALLOWED * peaks[0]
