"""A worker cannot tell a gateway in its own process from one in another."""

import asyncio
import contextlib
import os
import signal

import pytest
from support.gateway import Dispatches, gateway_thread
from support.mcp import Hearer, MockServer
from support.waiting import until

from interlock.gateway.definitions import digest_of
from interlock.gateway.link import BadReply, Bearer, Lost, ProtocolError, Refused, Unreachable
from interlock.gateway.linking import open_link
from interlock.settings import load_settings

ANYONE = Bearer("default", "anyone", "route:shop")


class Caller:
    def __init__(self, link, dispatch):
        self.link, self._dispatch = link, dispatch

    async def __call__(self, tool, peer=None, meta=None, pin=None, **arguments):
        tools = (await self.link.describe("shop", ANYONE)).tools
        pin = pin or digest_of(next(each for each in tools if each["name"] == tool))
        bearer = self._dispatch(f"shop.{tool}", arguments, digest=pin)
        return await self.link.call("shop", tool, arguments, bearer, peer or Hearer(), pin=pin, meta=meta or {})


@pytest.fixture
def mock(tmp_path, shop):
    return MockServer(tmp_path, shop)


@pytest.fixture(params=["in_process", "over_http"])
def call(request, mock, runtime):
    terms = {"max_reply_bytes": 1_000_000, "recheck": 0, "contracts": {"freeze": {"timeout": 0.2}}}
    routes = {"shop": mock.route(**terms), "broken": {"command": ["no-such-program"]}}
    with contextlib.ExitStack() as stack:
        if request.param == "over_http":
            settings = load_settings(gateway=stack.enter_context(gateway_thread(routes)).url)
        else:
            settings = load_settings(routes=routes)
        link = stack.enter_context(contextlib.closing(open_link(settings, journal=runtime._parts.journal)))
        yield Caller(link, stack.enter_context(Dispatches(runtime)))


def soon(condition):
    return asyncio.to_thread(until, condition)


def test_descriptions_results_and_other_requests_arrive_whole(call, mock):
    async def story():
        described = await call.link.describe("shop", ANYONE)
        assert (described.server["name"], described.instructions) == ("mock", "Be kind.")
        assert described.terms.timeout_of("freeze") == 0.2
        assert await call.link.describe("shop", ANYONE) is described
        mock.change("refund", description="Changed.")
        assert (await call.link.describe("shop", ANYONE)).tools != described.tools
        assert await call.link.routes(ANYONE) == ["shop", "broken"]
        odd = 'line\u2028break\x85\n"é'
        assert (await call("find_order", order_id=odd))["structuredContent"] == {"order_id": odd, "cents": 4200}
        assert (await call("huge", size=900_000))["content"][0]["text"] == "x" * 900_000
        assert (await call("fail"))["isError"]
        assert (await call("whoami", meta={"key": "k-1"}))["structuredContent"]["meta"]["key"] == "k-1"
        read = await call.link.request("shop", "resources/read", {"uri": "mock://terms"}, ANYONE, Hearer())
        assert read["contents"][0]["text"] == "No refunds after 30 days."

    asyncio.run(story())


def test_each_kind_of_error_keeps_its_kind_code_and_words(call, mock):
    async def error_of(work):
        with pytest.raises(Exception) as caught:
            await work
        return caught.value

    async def story():
        for work, kind, code, words in [
            (call("refund", pin="0", order_id="A1"), Refused, "definition_changed", "refund"),
            (call("refund", order_id=1), Refused, "invalid_arguments", "order_id"),
            (call.link.describe("a/../b", Bearer("default", "a", "route:a/../b")), Refused, "unknown_route", "a/../b"),
            (call.link.describe("broken", ANYONE), Refused, "wrong_scope", "route:shop"),
            (call.link.request("shop", "tools/call", {}, ANYONE, Hearer()), Refused, "method_not_allowed", "tools/"),
            (call.link.describe("broken", Bearer("default", "a", "route:broken")), Unreachable, "not_sent", "broken"),
            (call("huge", size=2_000_000), BadReply, "bad_reply", "shop"),
            (call("die"), Lost, "lost", "shop"),
        ]:
            error = await error_of(work)
            assert (type(error), error.code, words in str(error)) == (kind, code, True), error
        error = await error_of(call("crash"))
        assert (type(error), error.error["code"]) == (ProtocolError, -32603)
        assert type(await error_of(call("freeze"))) is Lost
        os.kill(mock.pids[-1], signal.SIGKILL)

    asyncio.run(story())
    assert mock.calls == ["huge", "die", "crash", "freeze"]


def test_progress_and_questions_reach_the_peer_and_answers_the_server(call, shop):
    async def declines(method, params):
        raise ProtocolError("No.", {"code": -1, "message": "The user is away."})

    async def story():
        await call("progress", peer := Hearer(), {"progressToken": "mine"}, steps=50)
        told = [params for method, params in peer.heard if method == "notifications/progress"]
        assert [(each["progressToken"], each["progress"]) for each in told] == [("mine", n + 1) for n in range(50)]
        assert (await call("ask", peer, order_id="A1"))["structuredContent"]["content"] == {"colour": "red"}
        assert [(method, params["message"]) for method, params in peer.asked] == [
            ("elicitation/create", "Which colour?")
        ]
        with pytest.raises(ProtocolError, match="The user is away"):
            await call("ask", Hearer(declines), order_id="B2")

    asyncio.run(story())
    assert shop.names == ["A1"]


def test_a_question_is_withdrawn_with_the_reason_when_its_server_is_lost(call, mock):
    reasons = []

    async def never(method, params):
        os.kill(mock.pids[-1], signal.SIGKILL)
        try:
            await asyncio.Future()
        except asyncio.CancelledError as cancelled:
            reasons.extend(cancelled.args)
            raise

    async def story():
        with pytest.raises(Lost) as lost:
            await call("ask", Hearer(never))
        assert await soon(lambda: reasons) == [str(lost.value)]

    asyncio.run(story())


def test_cancelling_a_write_cancels_it_upstream(call, mock):
    async def story():
        hanging = asyncio.create_task(call("hang"))
        await soon(lambda: mock.calls)
        hanging.cancel()
        with pytest.raises(asyncio.CancelledError):
            await hanging

    asyncio.run(story())
    until(lambda: mock.received("cancelled"))


def test_a_listener_hears_what_belongs_to_no_request(call, mock):
    async def story():
        listening = asyncio.create_task(call.link.listen("shop", ANYONE, peer := Hearer()))
        await soon(lambda: mock.received("tools/list"))
        mock.announce("notifications/resources/list_changed")
        await soon(lambda: ("notifications/resources/list_changed", {}) in peer.heard)
        listening.cancel()

    asyncio.run(story())
