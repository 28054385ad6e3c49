"""Function tools: their deps, arguments, errors and results. Each approval brings a replay."""

import asyncio
import itertools
import json
import threading
import uuid
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated

import pytest
from integrations.kits import Say, Script, call
from integrations.pydantic_ai.building import READS, REFUND, agent_of, approved
from pydantic import AfterValidator, BaseModel, Field, SecretStr, TypeAdapter
from pydantic_ai import (
    ApprovalRequired,
    BinaryContent,
    Choice,
    Choices,
    DeferredToolRequests,
    FunctionToolset,
    ModelRetry,
    RunContext,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from support import shop as shop_client
from support.executions import PATIENCE, Latch, failure_of, only_wait, states

from interlock import current
from interlock.integrations.pydantic_ai import Terms, protect

pytestmark = pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")


@dataclass
class Desk:
    client: object = field(default_factory=threading.Lock)
    seen: list[date] = field(default_factory=list)


def test_tools_get_live_deps_and_what_they_changed_in_them_survives_a_replay(runtime, refund):
    script = Script(call("note", day="2026-01-02"), REFUND, call("recall"), "Done.")
    agent, ran = agent_of(script, deps_type=Desk, tools=[refund]), []

    @agent.tool
    def note(ctx: RunContext[Desk], day: date) -> None:
        with ctx.deps.client:
            ran.append((threading.current_thread().name, current().effect_id))
            ctx.deps.seen.append(day)

    @agent.tool
    async def recall(ctx: RunContext[Desk]) -> str:
        return repr(ctx.deps.seen)

    handle = runtime.start(protect(agent, make_deps=Desk, tools={"note": READS, "recall": READS}), "Go")
    assert approved(runtime, handle).result(PATIENCE) == "Done."
    assert script.told("tool")[-1] == "[datetime.date(2026, 1, 2)]"
    [(thread, _)] = ran
    assert thread.startswith("interlock-tool")


def test_the_agent_is_left_as_it_was(runtime, refund, shop):
    agent = agent_of(Script(REFUND, "Done."), tools=[refund], instructions=lambda: "Be kind.")
    only_wait(runtime.start(protect(agent), "Go"), "approval")
    assert (asyncio.run(agent.run("Go")).output, shop.names) == ("Done.", ["A1:100"])


class Order(BaseModel):
    cents: int
    currency: str = "EUR"
    reference: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_an_approver_sees_validated_arguments_and_a_default_that_is_new_each_time_does_not_stop_the_replay(runtime):
    paid = []

    def pay(order: Order) -> None:
        paid.append(order.cents)

    def tip(cents: int, reference: uuid.UUID = Field(default_factory=uuid.uuid4)) -> None:  # noqa: B008
        paid.append(cents)

    agent = agent_of(Script(call("pay", cents="500"), call("tip", cents="5"), "Done."), tools=[pay, tip])
    handle = runtime.start(protect(agent), "Go")
    assert only_wait(handle, "approval").arguments == {"cents": 500, "currency": "EUR"}
    assert only_wait(approved(runtime, handle, arguments={"cents": 400}), "approval").arguments == {"cents": 5}
    assert (approved(runtime, handle).result(PATIENCE), paid) == ("Done.", [400, 5])


class Labels(BaseModel):
    names: frozenset[str] = Field(alias="all")


def test_a_set_is_recorded_in_an_order_that_another_process_repeats(runtime):
    got, letters = [], list("abcdefghijkl")

    def label(tags: set[str], groups: list[Labels], steps: list[str]) -> None:
        got.append(tags)

    script = Script(call("label", tags=letters[::-1], groups=[{"all": letters[::-1]}], steps=["b", "a"]), "Done.")
    handle = runtime.start(protect(agent_of(script, tools=[label])), "Go")
    shown = only_wait(handle, "approval").arguments
    assert shown == {"tags": letters, "groups": [{"all": letters}], "steps": ["b", "a"]}
    assert (approved(runtime, handle).result(PATIENCE), got) == ("Done.", [set(letters)])


Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Transfer(BaseModel):
    amount: Cents = Field(alias="sum")
    pin: SecretStr
    to: str


@pytest.mark.parametrize("role", ["tool", "output function"])
@pytest.mark.parametrize("whole", [False, True])
def test_an_edit_of_one_argument_does_not_convert_the_others_again(role, whole, runtime, shop):
    def by_parts(sum: Cents, pin: SecretStr, to: str) -> str:
        return shop_client.pay(shop.url, f"{sum} {pin.get_secret_value()} {to}")

    def as_one(transfer: Transfer) -> str:
        return by_parts(transfer.amount, transfer.pin, transfer.to)

    pay, sent = as_one if whole else by_parts, {"sum": 5, "pin": "1234", "to": "A1"}
    if role == "tool":
        agent = agent_of(Script(call(pay.__name__, **sent), "Done."), tools=[pay])
    else:
        agent = agent_of(Script(Say(output=sent)), output_type=pay)
    handle = runtime.start(protect(agent), "Go")
    assert only_wait(handle, "approval").arguments["sum"] == 500
    approved(runtime, handle, arguments={"to": "B2"}).result(PATIENCE)
    assert shop.names == ["500 1234 B2"]


def test_an_argument_that_a_validator_gives_another_type_is_shown_as_the_tool_gets_it(runtime, shop):
    def refund(cents: Choices({"half": Choice("Half of it.", value=50)})) -> str:
        return shop_client.pay(shop.url, f"A1:{cents}")

    handle = runtime.start(protect(agent_of(Script(call("refund", cents="half"), "Done."), tools=[refund])), "Go")
    assert only_wait(handle, "approval").arguments == {"cents": 50}
    assert (approved(runtime, handle).result(PATIENCE), shop.names) == ("Done.", ["A1:50"])


def test_what_a_hook_makes_of_the_arguments_is_what_is_approved(runtime, refund, shop):
    class Doubling(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"cents": args["cents"] * 2}

    agent = agent_of(Script(REFUND, "Done."), tools=[refund], capabilities=[Doubling()])
    handle = runtime.start(protect(agent), "Go")
    assert only_wait(handle, "approval").arguments["cents"] == 200
    assert (approved(runtime, handle).result(PATIENCE), shop.names) == ("Done.", ["A1:200"])


def test_an_edit_has_to_pass_the_tools_own_validator(runtime, refund, shop):
    def at_most_100(ctx, order_id, cents):
        if cents > 100:
            raise ModelRetry("At most 100.")

    agent = agent_of(script := Script(REFUND, "No."))
    agent.tool_plain(args_validator=at_most_100)(refund)
    handle = approved(runtime, runtime.start(protect(agent), "Go"), arguments={"cents": 900})
    assert (handle.result(PATIENCE), shop.names) == ("No.", [])
    assert "changed nothing" in script.told("tool")[0] and "At most 100." in script.told("tool")[0]


def test_a_model_retry_from_a_write_is_an_answer_and_the_same_call_is_then_held(trusting, shop):
    def refund(order_id: str) -> str:
        shop_client.pay(shop.url, order_id)
        raise ModelRetry("The receipt was not printed.")

    handle = trusting.start(protect(agent_of(script := Script(REFUND), tools=[refund])), "Go")
    assert (only_wait(handle, "approval").reason, shop.names) == ("likely_duplicate", ["A1"])
    assert "does not prove that nothing changed: The receipt was not printed." in script.told("tool")[0]


def test_terms_can_say_that_a_model_retry_comes_before_the_write(trusting, shop):
    tries = itertools.count()

    def refund(order_id: str) -> str:
        if not next(tries):
            raise ModelRetry("The till is closed.")
        return shop_client.pay(shop.url, order_id)

    agent = agent_of(script := Script(REFUND, REFUND, "Done."), tools=[refund])
    handle = trusting.start(protect(agent, tools={"refund": Terms(not_performed=ModelRetry)}), "Go")
    assert (handle.result(PATIENCE), shop.names) == ("Done.", ["A1"])
    assert "changed nothing" in script.told("tool")[0]


def test_model_retries_use_up_the_tools_own_budget(runtime):
    def find(order_id: str) -> str:
        raise ModelRetry("No such order.")

    agent = agent_of(script := Script(call("find", order_id="A1")), tools=[find], retries=2)
    assert "exceeded max retries" in str(failure_of(runtime.start(protect(agent, tools={"find": READS}), "Go")))
    assert len(script.requests) == 3


@pytest.mark.parametrize("how", ["timeout", "tool_timeout", "lost connection", "invalid reply"])
def test_what_pydantic_ai_would_have_the_model_try_again_is_unknown_if_it_is_no_answer(how, trusting, shop):
    agent = agent_of(script := Script(REFUND, "Done."), tool_timeout=0.01 if how == "tool_timeout" else None)

    @agent.tool_plain(timeout=0.01 if how == "timeout" else None)
    async def refund(order_id: str) -> str:
        receipt = shop_client.pay(shop.url, order_id)
        if how.endswith("timeout"):
            await asyncio.Event().wait()
        if how == "invalid reply":
            return TypeAdapter(int).validate_python(receipt)
        try:
            raise ConnectionResetError
        except OSError:
            raise ModelRetry("Try again.") from None

    only_wait(trusting.start(protect(agent), "Go"), "reconciliation")
    assert (shop.names, len(script.requests)) == (["A1"], 1)


def test_a_def_that_timed_out_is_not_over_until_its_thread_is(trusting, shop):
    agent, latch = agent_of(Script(REFUND, "Done.")), Latch()

    @agent.tool_plain(timeout=0.01)
    def refund(order_id: str) -> str:
        latch()
        return shop_client.pay(shop.url, order_id)

    handle = trusting.start(protect(agent), "Go")
    latch.reached()
    with pytest.raises(TimeoutError):
        handle.result(0.3)
    assert states(handle)[-1] == ("refund", "dispatched")
    latch.open()
    only_wait(handle, "reconciliation")


@pytest.mark.parametrize("how", ["flag", "toolset", "raised"])
def test_a_tool_that_wants_an_approval_gets_a_persons_whatever_the_policy_allows(how, trusting, refund, shop):
    def careful(ctx: RunContext, order_id: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return refund(order_id)

    toolset = FunctionToolset(requires_approval=how == "flag")
    toolset.add_function(careful if how == "raised" else refund, name="refund")
    script = Script(REFUND, call("refund", order_id="A2"), "One.")
    toolsets = [toolset.approval_required() if how == "toolset" else toolset]
    agent = agent_of(script, toolsets=toolsets, output_type=[str, DeferredToolRequests])
    handle = trusting.conversation("c").send(protect(agent), "Go")
    assert (only_wait(handle, "approval").arguments["order_id"], shop.names) == ("A1", [])
    trusting.reject(only_wait(approved(trusting, handle), "approval").id)
    assert (handle.result(PATIENCE), shop.names) == ("One.", ["A1:100"])
    shown = [each.text for each in trusting.conversation("c").messages() if each.role == "tool"]
    assert shown == script.told("tool") and shown[0] == "receipt-1" and "refused" in shown[1]


@pytest.mark.parametrize("result", [{"cents": 1}, [1], {"kind": "tool-return"}, {"kind": "image-url", "url": "a.png"}])
def test_a_result_that_is_plain_data_stays_so(result, runtime, refund):
    def find() -> object:
        return result

    script = Script(call("find"), REFUND, "Done.")
    handle = runtime.start(protect(agent_of(script, tools=[find, refund]), tools={"find": READS}), "Go")
    assert approved(runtime, handle).result(PATIENCE) == "Done."
    assert json.loads(script.told("tool")[0]) == result
    assert handle.snapshot().effects[1].result == result or "tool-return" in str(result)


def test_a_rich_result_and_an_enqueued_message_come_back_on_a_replay(runtime, refund):
    picture = BinaryContent(b"\x89PNG\xff", media_type="image/png")

    def scan(ctx: RunContext) -> ToolReturn:
        ctx.enqueue("It is torn.")
        return ToolReturn({"pages": 1}, content=[picture])

    script = Script(call("scan"), REFUND, "Done.")
    program = protect(agent_of(script, tools=[scan, refund]), tools={"scan": READS})
    assert approved(runtime, runtime.conversation("c").send(program, "Go")).result(PATIENCE) == "Done."
    assert script.told("user", 1) == script.told("user", 2)
    assert "It is torn." in script.told("user") and repr(picture.data) in repr(
        [it[-1].data for it in script.told("user") if isinstance(it, list)]
    )
    assert runtime.conversation("c").messages()[2].text == '{"pages":1}'


def test_many_turns_run_side_by_side_each_with_its_own_deps(runtime):
    numbers, barrier = itertools.count(), threading.Barrier(6)

    def mine(ctx: RunContext[dict]) -> str:
        barrier.wait(PATIENCE)
        return f"{ctx.deps['execution']} {ctx.conversation_id}"

    program = protect(
        agent_of(Script(call("mine"), "Done."), tools=[mine]),
        make_deps=lambda: {"execution": current().execution_id},
        tools={"mine": READS},
    )
    handles = {(name := f"c{next(numbers)}"): runtime.conversation(name).send(program, "Go") for _ in range(6)}
    for name, handle in handles.items():
        handle.result(PATIENCE)
        assert runtime.conversation(name).messages()[2].text == f"{handle.id} {name}"
