"""The real client libraries, against servers that speak their wire formats."""

import base64
import contextlib
import json
from dataclasses import dataclass

import pytest
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.wrapper import WrapperModel
from support.providers import INPUT_TOKENS, OUTPUT_TOKENS, Anthropic, OpenAIChat, OpenAIResponses, Refusal, Reply

from interlock import Agent, File, Runtime
from interlock.testing import FakeClock, TemporaryRuntime

pytestmark = pytest.mark.store("sqlite")  # The wire is the same whatever the store.


@pytest.fixture(params=[OpenAIResponses, OpenAIChat, Anthropic])
def serve(request, monkeypatch):
    with contextlib.ExitStack() as stack:

        def serve(*script):
            provider = stack.enter_context(request.param(*script))
            for name, value in provider.environment().items():
                monkeypatch.setenv(name, value)
            return provider

        yield serve


def test_text_streams_and_parallel_calls_get_their_results(serve, runtime, find_order):
    calls = [("find_order", {"order_id": name}) for name in ("A1", "B2")]
    provider = serve(Reply("Let me look.", calls), Reply("Both exist."))
    agent = Agent("support", model=provider.name, instructions="Be brief.", capabilities=[find_order])
    conversation, chunks = runtime.conversation(), []
    with conversation.watch(chunks.append):
        handle = conversation.send(agent, "Find A1 and B2")
        assert handle.result(60) == "Both exist."
    assert [chunk.text for chunk in chunks] == ["Let me", " look.", "Both ", "exist."]
    first, second = provider.requests
    assert all(text in json.dumps(first) for text in ("Be brief.", "Look an order up.", "Find A1 and B2"))
    assert provider.calls_and_results(second) == (
        ["call_1_0", "call_1_1"],
        {"call_1_0": '{"id":"A1","cents":500}', "call_1_1": '{"id":"B2","cents":500}'},
    )
    used = handle.snapshot().budget.used
    assert used["tokens"] == 2 * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert used["cost"] > 0


def test_typed_output(serve, runtime):
    @dataclass
    class Verdict:
        cents: int

    provider = serve(Reply(calls=[("final_result", {"cents": 5})]), Reply(calls=[("final_result", {"cents": 6})]))
    agent, conversation = Agent("judge", model=provider.name, output=Verdict), runtime.conversation()
    assert conversation.send(agent, "Judge").result(60) == Verdict(5)
    assert conversation.send(agent, "Again").result(60) == Verdict(6)
    assert provider.calls_and_results(provider.requests[1]) == (["call_1_0"], {"call_1_0": "Accepted."})


def test_retry_after_is_honoured_across_a_restart(serve):
    provider = serve(Refusal(429, retry_after=120), Reply("At last."))
    agent, clock = Agent("support", model=provider.name), FakeClock(frozen=True)
    with TemporaryRuntime(clock=clock, worker=False) as later:
        with Runtime(later.path, host=clock) as first:
            handle = later.handle(first.start(agent, "Hello").id)
            first._parts.block_until(lambda: handle.snapshot().reason == "retry", 60, str)
        later.advance(119)
        assert (handle.snapshot().status, len(provider.requests)) == ("waiting", 1)
        later.advance(1)
        assert (handle.result(0), len(provider.requests)) == ("At last.", 2)


def test_a_server_error_is_recorded_and_each_request_is_one_dispatch(serve):
    provider = serve(Refusal(500), Refusal(500), Reply("Back."))
    with TemporaryRuntime() as runtime:
        conversation = runtime.conversation()
        handle = conversation.send(Agent("support", model=provider.name), "Hello")
        assert runtime.finish(handle) == "Back."
        assert len(provider.requests) == handle.snapshot().effects[0].dispatches == 3
        assert [event.type for event in handle.events()].count("effect_failed") == 2
        assert [message.text for message in conversation.messages()] == ["Hello", "Back."]


@pytest.mark.parametrize(("status", "requests"), [(500, 2), (400, 1), (401, 1)])
def test_an_error_that_stays_is_the_recorded_reply_and_a_retry_goes_on(serve, runtime, status, requests):
    provider = serve(*[Refusal(status, message="Out of order.")] * requests, Reply("Back."))
    conversation = runtime.conversation()
    failed = conversation.send(Agent("support", model=provider.name, retries=1), "Hello")
    assert (failed.wait(60).reason, len(provider.requests)) == ("model_error", requests)
    reply = conversation.messages()[-1]
    assert (reply.role, reply.state) == ("assistant", "failed")
    assert "Out of order." in reply.error
    again = runtime.handle(failed.retry().execution_id)
    again.resume()
    assert again.result(60) == "Back."


@pytest.mark.parametrize("cut", ["cleanly", "abruptly"])
def test_a_stream_cut_in_a_tool_call_runs_none_of_its_calls(serve, runtime, find_order, cut):
    calls = [("find_order", {"order_id": "whole"}), ("find_order", {"order_id": "broken off"})]
    provider = serve(Reply("Looking.", calls, cut=cut), Reply("No need."))
    handle = runtime.start(Agent("support", model=provider.name, capabilities=[find_order]), "Find them")
    assert handle.result(60) == "No need."
    assert [(effect.name, effect.dispatches) for effect in handle.snapshot().effects] == [("model", 2)]
    assert provider.requests[0] == provider.requests[1]


@pytest.mark.parametrize("serve", [OpenAIResponses, Anthropic], indirect=True)
def test_signed_reasoning_returns_unchanged_and_in_place_after_a_restart(serve, shop, refund):
    provider = serve(Reply("Refunding.", [("refund", {"order_id": "A1"})], "opaque+/=="), Reply("Done."))
    agent = Agent("support", model=provider.name, capabilities=[refund])
    with Runtime() as runtime:
        [wait] = runtime.start(agent, "Refund A1").wait(60).waits
    with Runtime() as runtime:
        runtime.approve(wait.id)
        assert runtime.handle(wait.execution_id).result(60) == "Done."
    request = provider.requests[1]
    parts = request["input"][1:4] if "input" in request else request["messages"][1]["content"]
    assert [part["type"] for part in parts] in (
        ["reasoning", "message", "function_call"],
        ["thinking", "text", "tool_use"],
    )
    assert "opaque+/==" in (parts[0].get("signature"), parts[0].get("encrypted_content"))
    assert shop.names == ["A1"]


def test_a_missing_key_pauses_with_its_name_and_loses_nothing(serve, runtime, monkeypatch):
    provider = serve(Reply("Hello."))
    monkeypatch.delenv(variable := f"{provider.prefix}_API_KEY")
    monkeypatch.delenv(f"{provider.prefix}_BASE_URL")  # A server of one's own needs no key.
    monkeypatch.setenv("HTTPS_PROXY", provider.url)  # Should a request be made after all, it stays on this machine.
    handle = runtime.start(Agent("support", model=provider.name), "Hello")
    state = handle.wait(60)
    assert (state.status, state.reason, state.effects, provider.requests) == ("paused", "missing_key", [], [])
    assert variable in state.explanation and "interlock continue" in state.explanation
    for name, value in provider.environment().items():
        monkeypatch.setenv(name, value)
    handle.resume()
    assert handle.result(60) == "Hello."


def test_a_forced_call_and_a_compaction_leave_a_history_that_can_be_sent(serve, runtime, find_order):
    provider = serve(Reply("Seen."), Reply("They looked A1 up."), Reply("Still here."))
    agent, conversation = Agent("support", model=provider.name, capabilities=[find_order]), runtime.conversation()
    conversation.call(agent, "find_order", {"order_id": "A1"})
    assert conversation.send(agent, "And?").result(60) == "Seen."
    [call], results = provider.calls_and_results(provider.requests[0])
    assert results == {call: '{"id":"A1","cents":500}'}
    assert conversation.compact(agent).result(60) == "They looked A1 up."
    assert conversation.send(agent, "Go on").result(60) == "Still here."
    assert provider.calls_and_results(provider.requests[2]) == ([], {})
    assert "They looked A1 up." in json.dumps(provider.requests[2])


@pytest.mark.parametrize(
    ("model", "reason", "hint"),
    [("gpt-five", "bad_model", "provider:model"), ("groq:llama", "missing_package", "groq"), (42, "bad_model", "42")],
)
def test_a_model_that_cannot_be_used_pauses_with_the_fix(runtime, model, reason, hint):
    state = runtime.start(Agent("support", model=model), "Hello").wait(60)
    assert (state.status, state.reason) == ("paused", reason)
    assert hint in state.explanation


@pytest.mark.parametrize("serve", [OpenAIChat], indirect=True)
def test_a_model_object_is_checked_for_a_cut_stream_unless_its_profile_says_otherwise(serve, runtime, find_order):
    serve(Reply(calls=[("find_order", {"order_id": "broken off"})], cut="cleanly"))

    def ending(**profile):
        model = WrapperModel(OpenAIChatModel("gpt-4o", profile=profile))
        agent = Agent("support", model=model, capabilities=[find_order], retries=0, max_iterations=1)
        return runtime.start(agent, "Find it").wait(60).reason

    assert ending() == "model_error"
    assert ending(openai_chat_streaming_requires_finish_reason=False) == "iteration_limit"


def test_an_image_a_pdf_and_a_text_file_reach_the_provider(serve, runtime):
    provider = serve(Reply("Seen."))
    binary = [File("a.png", b"\x89PNG\r\n\x1a\npixels"), File("b.pdf", b"%PDF-1.7 pages")]
    files = [*binary, File("c.csv", b"order,cents")]
    assert runtime.conversation().send(Agent("support", model=provider.name), attachments=files).result(60) == "Seen."
    expected = ["image/png", "application/pdf", "order,cents", *(base64.b64encode(it.data).decode() for it in binary)]
    assert [each for each in expected if each not in json.dumps(provider.requests[0])] == []
