"""Kills a runtime during its payments, lets it recover, and reads the outside ledger."""

import math
import os
import random
import select
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import Failed, Harness, Job, Store
from lineup import Contender

PAYMENTS = 20
LEG_SECONDS = 0.002
"""A payment takes this long before it is booked, and as long again before it is answered."""
LATEST_KILL_SECONDS = 0.012
LANES = 6
PATIENCE_SECONDS = 120


class Ledger:
    """Books every payment that reaches it, even if the caller has died since. It knows no idempotency keys."""

    def __init__(self, listener: socket.socket, seed: int) -> None:
        self.booked: Counter[int] = Counter()
        self._listener = listener
        seeded = random.Random(seed)
        # Three more payments outlast the delay, so the kill always finds the workflow unfinished.
        self._trigger, self._delay = seeded.randrange(PAYMENTS - 3), seeded.uniform(0, LATEST_KILL_SECONDS)
        self._kill_at = math.inf
        self._victim: int | None = None

    def serve(self, job: Job, kill: bool) -> dict | None:
        """Until the job has ended and nobody is waiting in line."""
        self._victim = job.pid if kill else None
        while True:
            ready, _, _ = select.select([self._listener, job.connection], [], [], self._until_kill(PATIENCE_SECONDS))
            if self._listener in ready:
                self._answer()
            elif ready:
                return job.result()
            elif self._kill_at == math.inf:
                job.connection.close()
                raise Failed(f"Nothing happened for {PATIENCE_SECONDS} seconds.")
            self._kill_if_due()

    def _answer(self) -> None:
        with self._listener.accept()[0] as caller:
            while not select.select([caller], [], [], self._until_kill(1))[0]:
                self._kill_if_due()
            if not (request := caller.recv(64).split()):
                return
            number = int(request[1])
            if request[0] == b"pay":
                if self._victim and number == self._trigger:
                    self._kill_at = time.monotonic() + self._delay
                self._pause()
                self.booked[number] += 1
                self._pause()
            caller.send(b"y" if self.booked[number] else b"n")

    def _pause(self) -> None:
        end = time.monotonic() + LEG_SECONDS
        while (left := end - time.monotonic()) > 0:
            time.sleep(self._until_kill(left))
            self._kill_if_due()

    def _until_kill(self, at_most: float) -> float:
        return max(0, min(at_most, self._kill_at - time.monotonic()))

    def _kill_if_due(self) -> None:
        if self._victim and time.monotonic() >= self._kill_at:
            os.kill(self._victim, signal.SIGKILL)
            self._victim, self._kill_at = None, math.inf


def _trial(harness: Harness, contender: Contender, store: Store, seed: int) -> dict:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ledger = Ledger(listener, seed)
        work = {"size": PAYMENTS, "key": f"payments-{seed}", "ledger_port": listener.getsockname()[1]}
        if ledger.serve(harness.start(contender, "pay", store, resume=False, **work), kill=True) is not None:
            raise Failed(f"Seed {seed} ended before its kill.")
        outcome = ledger.serve(harness.start(contender, "pay", store, resume=True, **work), kill=False)
    if outcome is None:
        raise Failed(f"The process that was to recover seed {seed} died.")
    paid = len(ledger.booked)
    return {"seed": seed, "duplicated": ledger.booked.total() - paid, "unpaid": PAYMENTS - paid, **outcome}


def kill_many(harness: Harness, contender: Contender, kind: str, kills: int) -> list[dict]:
    """Trials mostly wait, so several lanes run at once, each on its own store."""

    def lane(first: int) -> list[dict]:
        with harness.store(kind) as store:
            return [_trial(harness, contender, store, seed) for seed in range(first, kills, LANES)]

    harness.server(contender)
    with ThreadPoolExecutor(LANES) as pool:
        return [trial for trials in pool.map(lane, range(min(LANES, kills))) for trial in trials]
