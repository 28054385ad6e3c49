"""Streamed replies, whole and cut off."""

import pytest
from integrations.kits.langchain import Model
from integrations.langchain.building import approving
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from support.executions import PATIENCE

from interlock.integrations.langchain import protect

pytestmark = pytest.mark.filterwarnings("error::interlock.integrations.program.UnprotectedWarning")


class Streaming(Model):
    """`reply` is an iterator, with the chunks of each request."""

    streaming: bool

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        for chunk in next(self.reply):
            yield ChatGenerationChunk(message=chunk)


def piece(arguments, **opening):
    return AIMessageChunk("", tool_call_chunks=[{"index": 0, "args": arguments, **opening}])


def ending(reason):
    return AIMessageChunk("", response_metadata={"finish_reason": reason})


HALF_A_CALL = piece('{"order_id": "A1', name="refund", id="1")


DONE = [AIMessageChunk("Do"), AIMessageChunk("ne."), ending("stop")]


@pytest.mark.parametrize(
    ("cut", "options"),
    [([HALF_A_CALL], {}), ([piece("", name="refund", id="1")], {}), (DONE[:1], {"require_finish_signal": True})],
)
def test_a_stream_that_breaks_off_is_asked_for_again_and_text_shows_as_it_comes(runtime, refund, shop, cut, options):
    replies = iter([cut, [HALF_A_CALL, piece('7"}'), ending("tool_calls")], DONE])
    agent = protect(create_agent(Streaming(reply=replies, streaming=True, **options), [refund], name="support"))
    conversation, chunks = runtime.conversation(), []
    with conversation.watch(chunks.append):
        handle = conversation.send(agent, "Go")
        assert (approving(runtime, handle), shop.names) == ("Done.", ["A17"])
    assert [each.dispatches for each in handle.snapshot().effects] == [2, 1, 1]
    assert [each.text for each in chunks][-2:] == ["Do", "ne."]


def test_a_call_that_the_length_limit_cuts_is_not_made(runtime, refund, shop):
    model = Streaming(reply=iter([[HALF_A_CALL, ending("length")], DONE]), streaming=True)
    handle = runtime.conversation("c").send(protect(create_agent(model, [refund], name="support")), "Go")
    assert (handle.result(PATIENCE), shop.names) == ("Done.", [])
    assert "length limit" in runtime.conversation("c").messages()[2].text
