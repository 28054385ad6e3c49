"""Pays each seller its sales less a fee, every night, once a person agrees."""

import os
from datetime import datetime

import httpx2

from interlock import Applied, NotApplied, ask, current, step, workflow
from interlock.triggers import Schedule

FEE_PERCENT = 2

shop = httpx2.Client(base_url=os.environ["SHOP_URL"], timeout=120, trust_env=False)


@step(operation="query")
def sales(until: datetime) -> dict[str, int]:
    return shop.get("/sales", params={"until": until.isoformat()}).raise_for_status().json()


@step
def pay(seller: str, cents: int) -> str:
    payment = {"name": seller, "cents": cents, "key": current().idempotency_key}
    return shop.post("/", json=payment).raise_for_status().json()


@pay.reconciler  # Asked when the outcome is unknown, as after a kill.
def find_payment(seller: str, cents: int) -> Applied[str] | NotApplied:
    receipt = shop.get(f"/{current().idempotency_key}").raise_for_status().json()
    return Applied(receipt) if receipt else NotApplied()


@workflow
def payout(until: datetime) -> dict[str, str]:
    owed = {seller: cents - cents * FEE_PERCENT // 100 for seller, cents in sales(until).items()}
    question = f"Pay {sum(owed.values())} cents for the sales until {until:%F %T}, after a fee of {FEE_PERCENT}%?"
    if ask(question, options=["yes", "no"]) == "no":
        return {}
    return {seller: pay(seller, cents) for seller, cents in owed.items()}


Schedule(
    "nightly",
    payout,
    cron=os.getenv("PAYOUT_CRON", "30 2 * * *"),
    zone="Europe/Berlin",
    arguments=lambda at: {"until": at},
    # By default a night is skipped while the last one waits for a person. Every night must be paid.
    overlap="wait",
    missed="all",
)
