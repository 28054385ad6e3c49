"""Approvals and questions: what an answer settles, and what silence does not."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pydantic
import pytest
from support import shop as client
from support.executions import Latch, events, failure_of, only_wait, reaches, receipt_of, refusal, states
from support.waiting import until

from interlock import (
    CommandRejected,
    Denied,
    Expired,
    Question,
    Runtime,
    UsageError,
    aio,
    ask,
    capability,
    parallel,
    receive,
    step,
    workflow,
)


def refunding(shop, **contract):
    @capability(**contract)
    def refund(order: str, cents: int = 500) -> str:
        return client.pay(shop.url, f"{order}:{cents}")

    return workflow(lambda: refund("A17"), name="support")


@pytest.mark.parametrize(
    ("contract", "reason"),
    [
        ({}, "mutation"),
        ({"idempotency": "natural"}, "mutation"),
        ({"operation": "query", "risk": "high"}, "high_risk"),
        ({"operation": "query", "requires_confirmation": True}, "requires_confirmation"),
    ],
)
def test_with_no_rule_writes_and_high_risks_ask(runtime, shop, contract, reason):
    handle = runtime.start(refunding(shop, **contract))
    wait = only_wait(handle, "approval")
    assert (wait.reason, wait.arguments, shop.names) == (reason, {"order": "A17", "cents": 500}, [])
    runtime.approve(wait.id)
    assert handle.result(60) == "receipt-1"
    attempt = events(handle, "attempt_started")[-1].data
    assert (attempt["cause"], attempt["cause_id"]) == ("answer", wait.id)


def test_with_no_rule_a_query_runs(runtime, shop):
    assert runtime.start(refunding(shop, operation="query", risk="medium")).result(60) == "receipt-1"


def test_a_rejected_call_is_not_started_and_its_caller_gets_the_comment(runtime, shop):
    handle = runtime.start(refunding(shop))
    runtime.reject(only_wait(handle, "approval").id, "Too much.")
    error = failure_of(handle)
    assert isinstance(error, Denied)
    assert "Too much." in str(error)
    assert (states(handle), shop.names) == ([("refund", "not_started")], [])


def test_a_call_that_needs_a_human_is_done_by_one(runtime, shop):
    handle = runtime.start(refunding(shop, requires_human=True))
    wait = only_wait(handle, "takeover")
    assert refusal(runtime.approve, wait.id).code == "invalid_result"
    runtime.answer(wait.id, "by hand")
    assert (handle.result(60), shop.names) == ("by hand", [])


def test_an_approval_covers_one_call(runtime, shop):
    @capability
    def refund(order: str):
        client.pay(shop.url, order)

    handle = runtime.start(workflow(lambda: [refund("A17"), refund("A17")], name="twice"))
    first = only_wait(handle, "approval")
    runtime.approve(first.id)
    second = only_wait(handle, "approval")
    runtime.approve(first.id)
    assert refusal(runtime.reject, first.id).code == "already_settled"
    assert only_wait(handle, "approval").id == second.id != first.id
    assert shop.names == ["A17"]


def test_an_approval_does_not_cover_other_arguments(runtime, shop):
    amounts = [5]

    @capability
    def refund(cents: int):
        client.pay(shop.url, cents)

    handle = runtime.start(workflow(lambda: refund(amounts[0]), name="shifting"))
    wait = only_wait(handle, "approval")
    amounts[0] = 5000
    runtime.approve(wait.id)
    reaches(handle, "paused", "mismatch")
    assert shop.names == []


def test_an_approval_does_not_cover_another_contract(runtime, shop):
    def refund():
        client.pay(shop.url, "a")

    tools = [capability(refund, target="sandbox")]
    handle = runtime.start(workflow(lambda: tools[0](), name="shifting"))
    wait = only_wait(handle, "approval")
    tools[0] = capability(refund, target="production")
    runtime.approve(wait.id)
    assert only_wait(handle, "approval").id != wait.id
    assert shop.names == []


def test_of_racing_answers_one_wins_and_the_losers_are_told_which(runtime):
    handle = runtime.start(workflow(lambda: ask("Which?"), name="asks"))
    wait = only_wait(handle, "question")

    def answer(value):
        with Runtime(worker=False, principal=f"user-{value}") as other:
            try:
                return other.answer(wait.id, value).state
            except CommandRejected as error:
                return str(error)

    with ThreadPoolExecutor(4) as pool:
        replies = dict(zip("abcd", pool.map(answer, "abcd"), strict=True))
    winner = handle.result(60)
    assert replies.pop(winner) == "applied"
    assert all(f'user-{winner} with `answer "{winner}"`' in reply for reply in replies.values())


def test_an_answer_that_comes_before_the_attempt_has_parked_is_not_lost(runtime):
    latch = Latch()
    hold = step(lambda: latch(), name="hold")
    handle = runtime.start(workflow(lambda: parallel({"a": hold, "b": lambda: ask("B?")})["b"], name="both"))
    [wait] = until(runtime.inbox)
    runtime.answer(wait.id, "early")
    latch.open()
    assert handle.result(60) == "early"
    assert len(events(handle, "attempt_started")) == 1


def test_an_expired_approval_is_neither_approved_nor_rejected(runtime, shop):
    handle = runtime.start(refunding(shop, approval_timeout=0.05))
    assert isinstance(failure_of(handle), Expired)
    [opened] = events(handle, "wait_opened")
    assert runtime.wait_view(opened.subject_id).state == "expired"
    assert refusal(runtime.approve, opened.subject_id).code == "expired"
    assert (states(handle), shop.names) == ([("refund", "not_started")], [])


def test_an_expired_question_can_be_asked_again(runtime):
    @workflow
    def insists():
        try:
            return ask("Well?", timeout=0.05)
        except Expired:
            return ask("Well?")

    handle = runtime.start(insists)
    first, second = until(lambda: len(opened := events(handle, "wait_opened")) == 2 and opened)
    assert refusal(runtime.answer, first.subject_id, "late").code == "expired"
    runtime.answer(second.subject_id, "in time")
    assert handle.result(60) == "in time"


@pytest.mark.parametrize(
    ("asked", "bad", "good"),
    [
        ({}, 7, "anything"),
        ({"options": ["yes", "no"]}, "maybe", "no"),
        ({"options": ["a", "b", "c"], "multiple": True}, ["a", "z"], ["a", "c"]),
        ({"questions": {"who": "Who?", "how": Question("How?", ["post"])}}, {"who": "x"}, {"who": "x", "how": "post"}),
    ],
)
def test_an_answer_must_fit_its_question(runtime, asked, bad, good):
    handle = runtime.start(workflow(lambda: ask("Well?", **asked), name="asks"))
    wait = only_wait(handle, "question")
    assert refusal(runtime.answer, wait.id, bad).code == "invalid_answer"
    assert refusal(runtime.approve, wait.id).code == "wrong_kind"
    runtime.answer(wait.id, good)
    assert handle.result(60) == good


@dataclass
class Trip:
    day: date
    seats: int


def test_a_form_is_decoded_by_its_type(runtime):
    @workflow
    def book() -> Trip:
        return ask("Trip?", form=Trip)

    handle = runtime.start(book)
    wait = only_wait(handle, "question")
    assert "day" in str(refusal(runtime.answer, wait.id, {"day": "soon", "seats": 2}))
    assert runtime.answer(wait.id, Trip(date(2027, 1, 2), 2)).state == "applied"
    assert handle.result(60) == Trip(date(2027, 1, 2), 2)


class Even(pydantic.BaseModel):
    number: int

    @pydantic.field_validator("number")
    @classmethod
    def check(cls, number):
        if number % 2:
            raise ValueError("it is odd")
        return number


def test_an_answer_that_a_forms_validator_refuses_is_asked_for_again(runtime):
    handle = runtime.start(workflow(lambda: ask("Number?", form=Even).number, name="asks"))
    first = only_wait(handle, "question")
    odd = runtime.answer(first.id, {"number": 3})
    again = only_wait(handle, "question")
    assert "it is odd" in again.notes[0]
    assert (odd.state, receipt_of(handle, odd).code) == ("accepted", "invalid_answer")
    assert runtime.wait_view(first.id).settlement.outcome == "closed"
    assert runtime.answer(first.id, {"number": 3}).state == "rejected"
    assert refusal(runtime.answer, first.id, {"number": 4}).code == "closed"
    even = runtime.answer(again.id, {"number": 4})
    assert (handle.result(60), even.state, receipt_of(handle, even).state) == (4, "accepted", "applied")


@dataclass
class Seat:
    row: str

    def __post_init__(self):
        self.price = {"front": 2, "back": 1}[self.row]


@pytest.mark.parametrize("live", [False, True], ids=["durable", "live"])
def test_a_validator_that_raises_any_error_refuses_the_answer(runtime, live):
    def choose() -> str:
        return ask("Seat?", form=Seat).row

    choosing = step(choose) if live else choose
    handle = runtime.start(workflow(lambda: choosing(), name="asks"))
    first = only_wait(handle, "question")
    bad = runtime.answer(first.id, {"row": "roof"})
    [again] = until(lambda: [wait for wait in runtime.inbox() if wait.id != first.id])
    assert "KeyError: 'roof'" in again.notes[0]
    good = runtime.answer(again.id, {"row": "back"})
    assert handle.result(60) == "back"
    assert [receipt_of(handle, each).state for each in (bad, good)] == ["rejected", "applied"]


def test_a_signal_that_a_validator_refuses_is_rejected_and_each_other_is_delivered_once(runtime):
    @workflow
    def counts():
        ask("Ready?")
        return [receive("count", Even).number for _ in range(2)]

    handle = runtime.start(counts)
    wait = only_wait(handle, "question")
    sent = [handle.signal("count", {"number": number}) for number in (1, 2)]
    runtime.answer(wait.id, "")
    reaches(handle, "waiting", "signal")
    sent += [handle.signal("count", {"number": number}) for number in (3, 4)]
    assert handle.result(60) == [2, 4]
    assert [receipt_of(handle, each).state for each in sent] == ["rejected", "applied"] * 2


def test_skipping_refuses_the_whole_group(runtime):
    handle = runtime.start(workflow(lambda: ask("Both?", questions={"a": "A?", "b": "B?"}), name="asks"))
    runtime.reject(only_wait(handle, "question").id)
    assert isinstance(failure_of(handle), Denied)


@pytest.mark.parametrize("asked", [{"options": []}, {"options": "yes"}, {"questions": {}}, {"timeout": "soon"}])
def test_an_error_while_asking_propagates(runtime, asked):
    assert isinstance(failure_of(runtime.start(workflow(lambda: ask("Well?", **asked), name="asks"))), UsageError)


def asking_step(asynchronous, **contract):
    @step(**contract)
    def sign_in() -> str:
        return ask("Code?")

    @step(**contract)
    async def sign_in_async() -> str:
        return await aio.ask("Code?")

    @workflow
    async def session():
        return await (sign_in_async() if asynchronous else asyncio.to_thread(sign_in))

    return session


both_kinds = pytest.mark.parametrize("asynchronous", [False, True], ids=["def", "async def"])


@both_kinds
def test_a_live_question_is_answered_in_its_step_and_stops_the_deadline(runtime, asynchronous):
    handle = runtime.start(asking_step(asynchronous, timeout=1))
    wait = only_wait(handle, "question")
    assert wait.live
    until(lambda: runtime._parts.host.now() > wait.opened_at + 1.1)
    runtime.answer(wait.id, "1234")
    assert handle.result(60) == "1234"
    assert len(events(handle, "attempt_started")) == 1


@both_kinds
def test_a_cancel_closes_a_live_question_and_leaves_the_write_unknown(runtime, asynchronous):
    handle = runtime.start(asking_step(asynchronous))
    wait = only_wait(handle, "question")
    handle.cancel()
    assert reaches(handle, "cancelled").effects[0].state == "unknown"
    assert refusal(runtime.answer, wait.id, "1234").code == "closed"


@both_kinds
def test_a_live_question_ends_with_its_worker_and_a_query_asks_anew(asynchronous):
    session = asking_step(asynchronous, operation="query")
    with Runtime(grace_seconds=0) as first:
        handle = first.start(session)
        old = only_wait(handle, "question")
    with Runtime() as second:
        handle = second.handle(handle.id)
        new = only_wait(handle, "question")
        assert refusal(second.answer, old.id, "old").code == "closed"
        second.answer(new.id, "new")
        assert handle.result(60) == "new"


def test_a_step_that_was_given_up_can_ask_nothing(runtime):
    latch, errors = Latch(), []

    @step(timeout=0.05)
    def sign_in() -> None:
        latch()
        try:
            ask("Code?")
        except UsageError as error:
            errors.append(str(error))

    only_wait(runtime.start(workflow(lambda: sign_in(), name="session")), "reconciliation")
    latch.open()
    assert "no longer awaited" in until(lambda: errors)[0]
    assert [wait.kind for wait in runtime.inbox()] == ["reconciliation"]
