"""Rounds of mixed work on one long-lived server, beside workers that are killed. docs/stress.md has the method."""

import itertools
import os
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
import pytest
from support.server import OWNER
from support.waiting import until

APP = "stress.soak_app"
MEBIBYTE = 2**20


class Sample(NamedTuple):
    memory: float
    threads: float
    descriptors: float


class Stories:
    """Each takes one execution to its end through the API, and returns the payments that it must have made."""

    def __init__(self, api, shop):
        self.api, self.shop = api, shop

    def start(self, program, tag):
        return self.api.start(program, {"url": self.shop.url, "tag": tag}, key=tag, conversation=tag)["id"]

    def once(self, execution, holds):
        path = f"/executions/{execution}"
        return until(lambda: holds(found := self.api.read(path, brief=True)) and found, timeout=120, pause=0.25)

    def ends(self, execution, status="completed"):
        state = self.once(execution, lambda state: state["status"] in ("completed", "failed", "cancelled"))
        assert state["status"] == status, state

    def wait_of(self, execution):
        return self.once(execution, lambda state: state["waits"])["waits"][0]["id"]

    def stream(self, path, **query):
        return self.api.stream("GET", path, params=query)

    def three(self, program, tag):
        execution = self.start(program, tag)
        with self.stream(f"/executions/{execution}/events/stream") as events:
            assert "event: end" in list(events.iter_lines())
        self.ends(execution)
        return [f"{tag}/{number}" for number in range(3)]

    def story_steps(self, tag):
        return self.three("steps", tag)

    def story_gathered(self, tag):
        return self.three("gathered", tag)

    def story_branches(self, tag):
        return self.three("branches", tag)

    def story_children(self, tag):
        return self.three("children", tag)

    def story_timed(self, tag):
        execution = self.start("timed", tag)
        with self.stream(f"/executions/{execution}/events/stream") as dropped:
            next(dropped.iter_lines())
        self.ends(execution)
        return [tag]

    def story_lost_reply(self, tag):
        self.ends(self.start("single", tag))
        return [tag]

    story_lost_request = story_lost_reply

    def story_failing(self, tag):
        execution = self.start("failing", tag)
        self.ends(execution, "failed")
        self.api.read(f"/executions/{execution}/timeline")
        self.api.read("/activity", limit=20)
        return [tag]

    def story_cancelled(self, tag):
        execution = self.start("asked", tag)
        self.wait_of(execution)
        self.api.do(f"/executions/{execution}/cancel")
        self.ends(execution, "cancelled")
        return []

    def story_answered(self, tag):
        execution = self.start("asked", tag)
        self.api.do(f"/waits/{self.wait_of(execution)}/answer", value=tag)
        self.ends(execution)
        return [tag]

    def story_commanded(self, tag):
        execution = self.start("signalled", tag)
        path = f"/executions/{execution}"
        self.api.do(f"{path}/pause")
        self.once(execution, lambda state: state["status"] == "paused")
        self.api.do(f"{path}/signal", name="whom", value=tag)
        self.api.do(f"{path}/continue")
        self.ends(execution)
        return [tag]

    def story_agent(self, tag):
        execution = self.api.do(f"/conversations/{tag}/messages", agent="clerk", prompt=f"{self.shop.url} {tag}")["id"]
        with self.stream("/changes", conversation=tag):  # Never read, and then dropped.
            self.api.do(f"/waits/{self.wait_of(execution)}/approve")
            self.ends(execution)
        return [tag]


class Soak:
    def __init__(self, server, shop, workers):
        self.cli, self.shop = server.cli, shop
        # A server takes its own starts while it has room, so only with little room do the others get any.
        self.server = server.start(APP, INTERLOCK_CONCURRENCY="4")
        self.workers = {}
        for _ in range(workers):
            self.start_worker()
        self.samples, self.due, self.faults = [], Counter(), Counter()
        self._lost, self._kill, self._lock = set(), None, threading.Lock()
        shop.before_write = lambda payment: self.disturb(payment, "request")
        shop.after_write = lambda payment: self.disturb(payment, "reply")

    def start_worker(self):
        process = self.cli.start("worker", APP)
        self.workers[process.pid] = process

    def disturb(self, payment, part):
        """A worker dies while it waits for the shop, so each kill leaves a write in doubt."""
        name, pid = payment["name"]["to"], payment["name"]["pid"]
        with self._lock:
            if self._kill == part and pid in self.workers:
                self._kill = None
                self.workers[pid].kill()
                self.workers.pop(pid).wait()
                self.faults[f"kills, with the {part} lost"] += 1
                self.start_worker()
                raise ConnectionError
            if name.endswith(f"lost_{part}") and name not in self._lost:
                self._lost.add(name)
                self.faults[f"connections dropped, with the {part} lost"] += 1
                raise ConnectionError

    @property
    def kills(self):
        return sum(count for fault, count in self.faults.items() if fault.startswith("kills"))

    def order_a_kill(self):
        with self._lock:
            self._kill = ("reply", "request")[self.kills % 2]

    def round(self):
        number, stories = len(self.samples), Stories(self.server.api, self.shop)
        names = [name for name in dir(stories) if name.startswith("story_")]
        with ThreadPoolExecutor(len(names)) as pool:
            for payments in pool.map(lambda name: getattr(stories, name)(f"{number}-{name}"), names):
                self.due.update(payments)
        self.samples.append(self.sample())

    def sample(self):
        server = psutil.Process(self.server.process.pid)
        return Sample(server.memory_info().rss / MEBIBYTE, server.num_threads(), server.num_fds())

    def check_the_work(self):
        paid = Counter(name["to"] for name in self.shop.names)
        assert (paid - self.due, self.due - paid) == (Counter(), Counter()), "paid too often, and not paid"
        assert self.server.api.read("/inbox")["items"] == []
        assert self.server.api.do("/audit/verify")["ok"]
        assert all(worker.poll() is None for worker in self.workers.values())
        assert "Traceback" not in self.server.log, self.server.log


def medians(samples):
    return Sample(*map(statistics.median, zip(*samples, strict=True)))


def descriptors_at_rest(server):
    """Once the server has closed its side of every connection."""
    server.api.close()
    process = psutil.Process(server.process.pid)
    until(lambda: len(process.net_connections()) == 1, timeout=30, pause=0.05)
    server.api = server.client(OWNER)
    return process.num_fds()


def test_a_few_rounds_with_a_kill_pay_once_and_leave_nothing_open(server, shop):
    soak = Soak(server, shop, workers=1)
    soak.round()
    before = descriptors_at_rest(server)
    soak.order_a_kill()
    while not soak.kills:
        assert len(soak.samples) < 30, "the worker never made a payment"
        soak.round()
    soak.check_the_work()
    descriptors_at_rest(server)
    until(lambda: soak.sample().descriptors <= before, timeout=30, pause=0.05)


@pytest.mark.opt_in
@pytest.mark.timeout(2400)
def test_half_an_hour_keeps_memory_threads_and_descriptors_flat(server, shop):
    seconds, pace = float(os.environ.get("SOAK_MINUTES", "30")) * 60, 4
    soak, began = Soak(server, shop, workers=2), time.monotonic()
    for number in itertools.count(1):
        if number % 5 == 0:
            soak.order_a_kill()
        soak.round()
        if number % 15 == 0:
            print(f"{time.monotonic() - began:5.0f} s  round {number}  {medians(soak.samples[-15:])}", flush=True)
        if time.monotonic() - began >= seconds:
            break
        time.sleep(max(0, began + number * pace - time.monotonic()))
    processes = [psutil.Process(), *psutil.Process().children()]
    busy = sum(sum(each.cpu_times()[:4]) for each in processes) / (time.monotonic() - began)
    on_server = sum(name["pid"] == server.process.pid for name in shop.names)
    print(f"{number} rounds, {len(shop.ledger)} payments ({on_server} by the server), {busy:.2f} cores, {soak.faults}")
    sixths = [medians(soak.samples[number * each // 6 : number * (each + 1) // 6]) for each in range(6)]
    print(*sixths, f"Highest: {Sample(*map(max, zip(*soak.samples, strict=True)))}", sep="\n")

    soak.check_the_work()
    assert soak.kills >= number // 10
    warm, last = sixths[1], sixths[-1]  # Caches fill during the first.
    assert last.memory <= warm.memory + 4
    assert last.threads <= warm.threads + 3
    assert last.descriptors <= warm.descriptors + 3
