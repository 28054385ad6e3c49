"""A protected agent's model calls, through real provider clients where that matters."""

import pytest
from integrations.kits import Script, call
from integrations.kits.pydantic_ai import model
from pydantic_ai import Agent, FunctionToolCallEvent, ModelHTTPError, PartDeltaEvent, PartStartEvent, UsageLimits
from pydantic_ai.capabilities import ModelFallback, SelectModel
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from support import providers
from support import shop as shop_client
from support.executions import PATIENCE, failure_of, only_wait, reaches
from support.providers import OpenAIChat, OpenAIResponses, Refusal, Reply

from interlock.integrations.pydantic_ai import protect
from interlock.testing import TemporaryRuntime

REFUND = (("refund", {"order_id": "A1"}),)


@pytest.fixture
def refund(shop):
    def refund(order_id: str) -> str:
        return shop_client.pay(shop.url, order_id)

    return refund


@pytest.fixture
def serve(monkeypatch, request):
    def serve(kind, *script):
        provider = kind(*script).__enter__()
        request.addfinalizer(provider.__exit__)
        for variable, value in provider.environment().items():
            monkeypatch.setenv(variable, value)
        return provider

    return serve


async def drain(ctx, events):
    """With a handler the agent streams, which is all that the stand-ins do."""


def dispatches(handle):
    return [each.dispatches for each in handle.snapshot().effects if each.name == "model"]


def test_a_provider_gets_one_request_for_each_dispatch_and_its_signatures_back(serve, refund, shop):
    script = Refusal(500), Reply("One moment.", REFUND, signature="sealed"), Reply("Refunded."), Reply("Bye.")
    provider, heard, chunks = serve(OpenAIResponses, *script), [], []

    async def handler(ctx, events):
        heard.extend([type(event) async for event in events])

    program = protect(Agent(provider.name, tools=[refund]), name="support", event_stream_handler=handler)
    with TemporaryRuntime() as runtime, runtime.conversation("c").watch(chunks.append):
        handle = runtime.conversation("c").send(program, "Refund A1")
        assert runtime.finish(handle, lambda wait: runtime.approve(wait.id)) == "Refunded."
        assert (dispatches(handle), len(provider.requests), shop.names) == ([2, 1], 3, ["A1"])
        spent = handle.snapshot().budget.used
        assert runtime.finish(runtime.conversation("c").send(program, "Thanks")) == "Bye."
    assert spent["tokens"] == 2 * (providers.INPUT_TOKENS + providers.OUTPUT_TOKENS) and spent["cost"] > 0
    assert all("sealed" in str(request) for request in provider.requests[2:])
    assert heard.count(FunctionToolCallEvent) == 1 and {PartStartEvent, PartDeltaEvent} <= set(heard)
    assert len(chunks) > 3 and "".join(each.text for each in chunks) == "One moment.Refunded.Bye."


def test_a_rate_limit_is_waited_out_in_the_journal_and_a_bad_key_is_not_tried_again(serve):
    provider = serve(OpenAIChat, Refusal(429, retry_after=600), Refusal(401))
    with TemporaryRuntime() as runtime:
        handle = runtime.start(protect(Agent(provider.name), name="support"), "Go")
        reaches(handle, "waiting")
        runtime.advance(300)
        assert len(provider.requests) == 1
        runtime.advance(300)
        assert "Check the API key" in str(failure_of(handle))
        assert (handle.snapshot().reason, dispatches(handle), len(provider.requests)) == ("model_error", [2], 2)


def test_a_stream_that_ends_inside_a_call_runs_no_tool(runtime, serve, refund):
    provider = serve(OpenAIChat, Reply(calls=REFUND, cut="cleanly"), Reply("Nothing to do."))
    program = protect(Agent(provider.name, tools=[refund]), name="support", event_stream_handler=drain)
    handle = runtime.start(program, "Go")
    assert (handle.result(PATIENCE), dispatches(handle)) == ("Nothing to do.", [2])


def test_a_missing_key_pauses_the_turn_until_it_is_there(runtime, serve, monkeypatch):
    provider = serve(OpenAIChat, Reply("Hello."))
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    agent = Agent(provider.name, name="support", defer_model_check=True)
    handle = runtime.start(protect(agent, event_stream_handler=drain), "Go")
    reaches(handle, "paused", "missing_key")
    for variable, value in provider.environment().items():
        monkeypatch.setenv(variable, value)
    handle.resume()
    assert handle.result(PATIENCE) == "Hello."


def test_a_model_that_a_capability_selects_keeps_its_connection(runtime, serve):
    provider = serve(OpenAIChat, Reply("Hello."))
    chosen = infer_model(provider.name)
    agent = Agent(name="support", capabilities=[SelectModel(lambda ctx: chosen)])
    assert runtime.start(protect(agent, event_stream_handler=drain), "Go").result(PATIENCE) == "Hello."
    assert not chosen.client.is_closed()


@pytest.mark.parametrize("how", ["model", "capability"])
def test_a_fallback_answers_and_neither_model_is_asked_again_on_a_replay(how, runtime, refund, shop):
    first, second = Script(ModelHTTPError(400, "first")), Script(call("refund", order_id="A1"), "Refunded.")
    if how == "model":
        agent = Agent(FallbackModel(model(first), model(second)), tools=[refund])
    else:
        agent = Agent(model(first), tools=[refund], capabilities=[ModelFallback(model(second))])
    handle = runtime.conversation("c").send(protect(agent, name="support"), "Go")
    runtime.approve(only_wait(handle, "approval").id)
    assert (handle.result(PATIENCE), len(first.requests), len(second.requests)) == ("Refunded.", 2, 2)
    assert [each.text for each in runtime.conversation("c").messages() if each.text] == ["Go", "receipt-1", "Refunded."]


def test_the_model_and_usage_limits_of_a_run_can_be_given(runtime):
    script = Script("Hello.")
    program = protect(Agent(name="support"), model=model(script), usage_limits=UsageLimits(total_tokens_limit=3))
    assert type(failure_of(runtime.start(program, "Go"))).__name__ == "UsageLimitExceeded"
