"""Output types, validators and output functions."""

import json
import uuid
from decimal import Decimal
from typing import Annotated

import pytest
from integrations.kits import Say, Script, call
from integrations.pydantic_ai.building import READS, REFUND, agent_of, approved, over_the_network
from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    Choice,
    Choices,
    ModelRetry,
    NativeOutput,
    RunContext,
    StructuredDict,
    TextOutput,
    ToolOutput,
)
from pydantic_ai.models.test import TestModel
from support import shop as shop_client
from support.executions import PATIENCE, only_wait

from interlock.integrations.pydantic_ai import protect

pytestmark = pytest.mark.filterwarnings("ignore::interlock.integrations.program.UnprotectedWarning")


class Verdict(BaseModel):
    amount: Decimal


def test_an_output_validator_sends_the_model_back_and_runs_once_for_each_output(runtime, refund, shop):
    script, checked = Script(Say(output={"amount": "0"}), REFUND, Say(output={"amount": "1.50"})), []
    agent = agent_of(script, tools=[refund], output_type=Verdict)

    @agent.output_validator
    async def positive(verdict: Verdict) -> Verdict:
        await over_the_network(shop)
        checked.append(verdict.amount)
        if not verdict.amount:
            raise ModelRetry("Refund something.")
        return Verdict(amount=verdict.amount * 2)

    handle = approved(runtime, runtime.conversation("c").send(protect(agent), "Go"))
    assert (handle.result(PATIENCE), checked) == (Verdict(amount=Decimal(3)), [0, Decimal("1.5")])
    results = [each for each in runtime.conversation("c").messages() if each.role == "tool"]
    assert "Refund something." in results[0].text and results[-1].state == "done"


@pytest.mark.parametrize("marker", [lambda fn: fn, ToolOutput, NativeOutput])
def test_an_output_function_is_a_tool_like_any_other(marker, runtime, shop):
    def settle(order_id: str, cents: int) -> Verdict:
        shop_client.pay(shop.url, f"{order_id}:{cents}")
        return Verdict(amount=Decimal(cents) / 100)

    native = marker is NativeOutput
    line = '{"order_id": "A1", "cents": 900}' if native else Say(output={"order_id": "A1", "cents": 900})
    handle = runtime.start(protect(agent_of(script := Script(line), output_type=marker(settle))), "Go")
    runtime.reject(only_wait(handle, "approval").id, "Ask again.")
    assert approved(runtime, handle, arguments={"cents": 250}).result(PATIENCE) == Verdict(amount=Decimal("2.5"))
    assert shop.names == ["A1:250"] and "Ask again." in str(script.requests[-1][-1])


@pytest.mark.parametrize("mode", ["tool", "text", "one of several"])
def test_an_approver_sees_each_optional_argument_that_an_output_function_was_sent(mode, runtime):
    def settle(
        orders: Annotated[list[str], Field(default_factory=list)],
        reference: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
    ) -> int:
        return len(orders)

    sent = {"orders": ["A1"]}
    line, output = {
        "tool": (Say(output=sent), settle),
        "text": (f"```json\n{json.dumps(sent)}\n```", NativeOutput(settle)),
        "one of several": (json.dumps({"result": {"kind": "settle", "data": sent}}), NativeOutput([settle, Verdict])),
    }[mode]
    handle = runtime.start(protect(agent_of(Script(line), output_type=output)), "Go")
    assert only_wait(handle, "approval").arguments == sent
    assert approved(runtime, handle).result(PATIENCE) == 1


def test_an_approver_sees_a_field_that_its_model_class_keeps_out_of_dumps(runtime):
    class Payee(BaseModel):
        name: str
        account: str = Field(exclude=True)

    def pay(payees: list[Payee], cents: int) -> str:
        return payees[0].account

    sent = {"payees": [{"name": "Shop", "account": "X-9"}], "cents": 5}
    handle = runtime.start(protect(agent_of(Script(call("pay", **sent), "Done."), tools=[pay])), "Go")
    assert only_wait(handle, "approval").arguments == sent
    assert approved(runtime, handle).result(PATIENCE) == "Done."


def test_an_output_function_that_is_declared_a_query_asks_nobody(runtime):
    def words(ctx: RunContext, text: str):
        return text.split()

    agent = agent_of(Script("a b"), output_type=TextOutput(words))
    assert runtime.start(protect(agent, tools={"words": READS}), "Go").result(PATIENCE) == ["a", "b"]


@pytest.mark.parametrize(("choices", "result"), [(["a", "b"], "a"), ({"a": Choice("The first.", value=4)}, 4)])
def test_a_choice_is_a_result_too(choices, result, runtime):
    agent = Agent(TestModel(), name="support", output_type=Choices(choices))
    assert runtime.start(protect(agent), "Go").result(PATIENCE) == result


def test_a_structured_dict_is_a_result_too(runtime):
    schema = StructuredDict({"type": "object", "properties": {"cents": {"type": "integer"}}})
    program = protect(agent_of(Script(Say(output={"cents": 1})), output_type=schema))
    assert runtime.start(program, "Go").result(PATIENCE) == {"cents": 1}
