"""A support agent for real workers. Its model notes each request in `requests.jsonl`; the shop is at `$SHOP`."""

import json
import os
import resource
import signal
from pathlib import Path

from interlock import Agent, Applied, NotApplied, capability, current
from support import shop
from support.models import Strict, call, prompts, results, thinking

REQUESTS = Path("requests.jsonl")


@capability(risk="high", settle=0.05)
def refund(order_id: str) -> str:
    receipt = shop.pay(os.environ["SHOP"], order_id, current().idempotency_key)
    if os.environ.get("FILL_THE_DISK"):
        Path("full").touch()
        _limit_files(16_384)  # The store's log is past that, and the files of the test are not.
    return receipt


@refund.reconciler
def find_refund(order_id: str) -> Applied[str] | NotApplied:
    receipt = shop.find(os.environ["SHOP"], current().idempotency_key)
    return Applied(receipt) if receipt else NotApplied()


def _limit_files(size: int | None) -> None:
    """Past the limit a write fails, as on a full disk. None lifts it."""
    highest = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (highest if size is None else size, highest))


def _respond(messages):
    with REQUESTS.open("a") as file:
        print(json.dumps({"prompts": prompts(messages), "results": results(messages)}), file=file)
    return "Refunded." if results(messages) else [thinking("It is due."), call("refund", order_id="A17")]


def requests():
    return [json.loads(line) for line in REQUESTS.read_text().splitlines()]


support = Agent("support", model=Strict(_respond), capabilities=[refund])

if os.environ.get("FILL_THE_DISK"):
    signal.signal(signal.SIGUSR1, lambda *_: _limit_files(None))
