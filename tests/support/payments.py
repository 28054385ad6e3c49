"""The application that real workers run in the tests with kills and signals. `url` is a shop's."""

import os
import signal
import time

from interlock import Applied, NotApplied, ask, capability, current, steers, step, workflow
from support import shop


def _pay(url: str, name: str) -> str:
    time.sleep(float(os.environ.get("SECONDS_BEFORE_SENDING", "0")))
    return shop.pay(url, name, current().idempotency_key)


def _find(url: str, name: str) -> Applied[str] | NotApplied:
    receipt = shop.find(url, current().idempotency_key)
    return Applied(receipt) if receipt else NotApplied()


# The tests see to it that a killed worker's requests have been served before the next worker starts.
pay = step(_pay, name="pay", settle=0.05)
pay.reconciler(_find)
pay_unreconciled = step(_pay, name="pay_unreconciled")
pay_if_approved = capability(_pay, name="pay_if_approved")


@workflow
def payroll(url: str, names: list[str], reconciled: bool = True) -> list[str]:
    return [(pay if reconciled else pay_unreconciled)(url, name) for name in names]


@workflow
def approved_payment(url: str) -> str:
    return pay_if_approved(url, "approved")


@workflow
def asked_payment(url: str) -> str:
    return pay(url, ask("Whom?"))


@step(operation="query")
def choose() -> str:
    return ask("Whom, while I hold the line?")


@workflow
def live_payment(url: str) -> str:
    return pay(url, choose())


@workflow
def steered(url: str) -> list[list[str]]:
    heard = []
    for name in ("a", "b"):
        pay(url, name)
        heard.append(steers())
    return heard


@step(operation="query")
def poison(url: str) -> None:
    shop.pay(url, "poison")
    if not os.environ.get("CURED"):
        os.kill(os.getpid(), signal.SIGKILL)


@workflow
def poisoned(url: str) -> None:
    poison(url)
