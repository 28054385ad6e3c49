"""Servers that die, hang, babble or will not start. Only `Unreachable` promises that nothing was sent."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.linked import Linked, bearer, is_running
from support.mcp import KINDS, Hearer, MockServer
from support.waiting import until

from interlock.gateway import upstream
from interlock.gateway.definitions import digest_of
from interlock.gateway.link import BadReply, Lost, Unreachable

ORDER = {"order_id": "A1"}


@pytest.fixture(params=KINDS, ids="-".join)
def mock(request, tmp_path, shop):
    with MockServer(tmp_path, shop, *request.param) as mock:
        yield mock


@pytest.fixture
def piped(tmp_path, shop):
    return MockServer(tmp_path, shop)


def python(source, **terms):
    return {"command": [sys.executable, "-IS", "-c", source]} | terms


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())


def leaving(begin):
    """On a busy machine a call with a short timeout may not leave in time. It is safe to make again."""
    while isinstance((call := begin()).exception(), Unreachable):
        pass
    return call.result()


def test_a_server_that_dies_after_a_write_is_named_and_comes_back_and_the_write_is_not_repeated(mock, piped, shop):
    with Linked(shop=mock.route(), other=piped.route()) as link:
        pin, bystander = digest_of(link.tools()["refund"]), link.begin("other.hang")
        with pytest.raises(Lost, match="The MCP server 'shop'"):
            link.call("refund_and_die", ORDER)
        assert link.data("other.find_order", ORDER)["cents"] == 4200
        if mock.transport == "http":
            mock.stop()
            with pytest.raises(Unreachable, match="'shop'"):
                link.call("refund", {"order_id": "never"}, pin=pin)
            mock.start()
        assert link.text("refund", {"order_id": "B2"}) == "receipt-2"
        assert not bystander.done()
    assert (shop.names, mock.calls, len(piped.pids)) == (["A1", "B2"], ["refund_and_die", "refund"], 1)


def test_a_restart_right_after_a_lost_call_does_not_put_the_next_in_doubt(mock):
    with Linked(shop=mock.route(recheck=1000)) as link:
        with pytest.raises(Lost):
            link.call("die")
        mock.start()
        until(lambda: not link.submit(link.gateway.describe("shop", bearer())).exception())
        assert link.text("refund", ORDER) == "receipt-1"


def test_a_server_that_died_between_calls_is_started_again(piped):
    with Linked(shop=piped.route(recheck=1000)) as link:
        pin = digest_of(link.tools()["refund"])
        os.kill(piped.pids[0], signal.SIGKILL)
        until(lambda: not Path(f"/proc/{piped.pids[0]}").exists())
        assert leaving(lambda: link.begin("refund", ORDER, pin=pin))["content"][0]["text"] == "receipt-1"


def test_a_death_is_reported_with_its_last_words_though_a_child_keeps_the_pipe_open(piped):
    wrapped = ["sh", "-c", 'sleep 600 & echo $! > child; exec "$@"', "-", *piped.command]
    with Linked(shop={"command": wrapped}) as link:
        with pytest.raises(Lost, match=r"'shop' exited with code 3\. Its stderr ends: 'mock: giving up'"):
            link.call("die")
        until(lambda: not is_running(int(Path("child").read_text())))


def test_a_call_that_hangs_is_cancelled_at_its_deadline_and_the_server_is_kept(mock):
    with Linked(shop=mock.route(contracts={"hang": {"timeout": 2}})) as link:
        with pytest.raises(Lost, match="'shop' did not reply within 2 seconds"):
            leaving(lambda: link.begin("hang"))
        until(lambda: mock.received("cancelled"))
        assert link.data("find_order", ORDER)["cents"] == 4200
    assert (mock.calls, len(mock.pids)) == (["hang", "find_order"], 1)


def test_a_frozen_server_gets_no_further_call_and_is_replaced(piped, shop, monkeypatch):
    monkeypatch.setattr(upstream, "_LEAST_PATIENCE", 5.0)
    short = {"timeout": 0.5}
    with Linked(shop=piped.route(timeout=5, recheck=1000, contracts={"hang": short, "refund": short})) as link:
        pin = digest_of(link.tools()["refund"])
        freeze(piped.pids[0])
        with pytest.raises(Lost):
            link.call("hang")
        with pytest.raises(Unreachable, match="'shop' was not ready"):
            link.call("refund", ORDER, pin=pin)
        assert link.data("find_order", ORDER)["cents"] == 4200
        until(lambda: not is_running(piped.pids[0]))
    assert (shop.names, len(piped.pids)) == ([], 2)


@pytest.mark.parametrize("ending", ["deadline", "cancel", "death"])
def test_a_call_that_waited_behind_a_full_pipe_is_never_sent(piped, shop, ending):
    contracts = {"refund": {"timeout": 1}} if ending == "deadline" else {}
    with Linked(shop=piped.route(recheck=1000, contracts=contracts)) as link:
        link.call("whoami")
        freeze(piped.pids[0])
        begun, behind = link.begin("find_order", {"order_id": "x" * 2_000_000}), link.begin("refund", ORDER)
        if ending == "deadline":
            assert type(behind.exception()) is Unreachable
        else:
            link.settle()
        if ending == "cancel":
            behind.cancel()
            link.settle()
        os.kill(piped.pids[0], signal.SIGKILL if ending == "death" else signal.SIGCONT)
        if ending == "death":
            assert (type(begun.exception()), type(behind.exception())) == (Lost, Unreachable)
        else:
            begun.result()
        link.call("whoami")
    assert "refund" not in piped.calls


def test_the_time_of_a_question_does_not_count_against_the_deadline(tmp_path):
    async def slowly(method, params):
        await asyncio.sleep(3)
        return {"action": "accept", "content": {"colour": "red"}}

    def ask(kind):
        with MockServer(tmp_path, None, *kind) as mock, Linked(shop=mock.route(timeout=2)) as link:
            return leaving(lambda: link.begin("ask", peer=Hearer(slowly)))

    with ThreadPoolExecutor() as pool:
        assert [reply["structuredContent"]["action"] for reply in pool.map(ask, KINDS)] == ["accept"] * 4


def test_a_question_is_closed_with_the_reason_when_its_server_is_lost(mock):
    reasons = []

    async def never(method, params):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError as cancelled:
            reasons.append(str(cancelled))
            raise

    with Linked(shop=mock.route()) as link:
        call = link.begin("ask", peer=(peer := Hearer(never)))
        until(lambda: peer.asked)
        os.kill(mock.pids[0], signal.SIGKILL)
        assert type(call.exception()) is Lost
        assert until(lambda: reasons) == [str(call.exception())]
        assert "'shop'" in reasons[0]


@pytest.mark.parametrize(
    ("route", "why"),
    [
        ({"command": ["no-such-program"]}, "could not be started: 'no-such-program': No such file"),
        ({"command": ["sh -c true"]}, "the program and each argument are items of their own"),
        ({"command": ["true"], "cwd": "missing"}, "could not be started: its cwd"),
        (python("raise SystemExit('No database.')"), "exited with code 1. Its stderr ends: 'No database.'"),
        (python("print('Usage: serve [OPTIONS]')"), "text that is not MCP on stdout: 'Usage: serve [OPTIONS]'"),
        ({"command": ["sleep", "600"], "start_timeout": 0.5}, "did not start within 0.5 seconds"),
        ({"command": ["cat"], "start_timeout": 0.5}, "did not start within 0.5 seconds"),
        ({"command": ["yes"], "start_timeout": 0.5}, "did not start within 0.5 seconds"),
    ],
)
def test_a_server_that_will_not_start_is_named_with_the_cause(piped, route, why):
    with Linked(shop=piped.route(), broken=route) as link:
        with pytest.raises(Unreachable, match="The MCP server 'broken'") as caught:
            link.call("broken.refund", pin="any")
        assert why in str(caught.value)
        assert link.data("find_order", ORDER)["cents"] == 4200


def test_a_frozen_server_with_a_full_pipe_holds_up_no_other(piped, tmp_path):
    with Linked(shop=piped.route(recheck=1000), other=MockServer(tmp_path).route()) as link:
        link.call("whoami")
        freeze(piped.pids[0])
        waiting = link.begin("find_order", {"order_id": "x" * 2_000_000})
        assert link.data("other.find_order", ORDER)["cents"] == 4200
        assert not waiting.done()
        os.kill(piped.pids[0], signal.SIGKILL)


def test_a_server_that_is_still_starting_holds_up_no_other(piped):
    with Linked(shop=piped.route(), slow={"command": ["sleep", "600"], "start_timeout": 600}) as link:
        waiting = link.begin("slow.refund", pin="any")
        assert link.data("find_order", ORDER)["cents"] == 4200
        assert not waiting.done()


@pytest.mark.parametrize("era", ["strict", "chatty"])
def test_a_server_that_cannot_bear_the_probe_or_logs_what_it_reads_is_usable(tmp_path, era):
    with Linked(shop=MockServer(tmp_path, era=era).route()) as link:
        assert link.data("ask") == {"action": "accept", "content": {"colour": "red"}}


def test_noise_spoils_no_reply_and_is_shown_with_a_later_fault(piped):
    with Linked(shop=piped.route()) as link:
        for line in ("\n\r\n", '{"level":"info","id":5}\n', "[1, 2]\n", "[]\n", "null\n", "\x1b[32m", "Working... "):
            assert link.text("noise", {"line": line}) == "done"
        with pytest.raises(Lost, match=r"not MCP on stdout: 'Working\.\.\.'\. Its logs belong on stderr"):
            link.call("die")


def test_an_oversized_reply_fails_its_own_call_alone(mock):
    with Linked(shop=mock.route(max_reply_bytes=100_000)) as link:
        bystander = link.begin("hang")
        assert len(link.text("huge", {"size": 99_000})) == 99_000
        for size in (100_000, 5_000_000):
            with pytest.raises(BadReply, match=r"'shop' sent a message of more than 100,000 bytes.*max_reply_bytes"):
                link.call("huge", {"size": size})
        assert link.data("find_order", ORDER)["cents"] == 4200
        assert not bystander.done()
    assert (mock.calls.count("huge"), len(mock.pids)) == (3, 1)


def test_a_malformed_reply_is_an_error_and_an_untidy_one_is_read(mock):
    def reply(rest):
        return {"line": '{"jsonrpc":"2.0","id":ID' + rest + "}"}

    credential = {"env" if mock.transport == "stdio" else "headers": {"TOKEN": "made-up-0123456789"}}
    with Linked(shop=mock.route(**credential)) as link:
        for rest in (
            "",
            ',"result":7',
            ',"result":{"content":"text"}',
            ',"result":{"content":[',
            ',"result":{"isError":true,"deep":' + "[" * 5000 + "]" * 5000 + "}",
        ):
            with pytest.raises(BadReply, match="'shop'"):
                link.call("garble", reply(rest))
        untidy = link.call("garble", reply(r',"result":{"ratio":NaN,"cut":"\ud83d"}'))
        assert untidy == {"ratio": None, "cut": "\ufffd", "content": []}
    assert len(mock.pids) == 1


def test_an_idle_server_is_ended_and_started_when_it_is_needed(piped):
    with Linked(shop=piped.route(idle_timeout=1)) as link:
        first = leaving(lambda: link.begin("whoami"))["structuredContent"]["pid"]
        until(lambda: not is_running(first))
        assert leaving(lambda: link.begin("whoami"))["structuredContent"]["pid"] != first


def test_closing_ends_servers_and_settles_their_calls(piped):
    with Linked(shop=piped.route()) as link:
        call = link.begin("hang")
        until(lambda: piped.calls)
        link.gateway.close()
        assert not is_running(piped.pids[0])
        assert type(call.exception()) is Lost
        with pytest.raises(Unreachable, match="closed"):
            link.call("refund", ORDER, pin="any")


def test_a_stubborn_server_and_its_child_do_not_outlive_a_killed_gateway():
    stubborn = ["sh", "-c", "trap '' TERM; sleep 600 & echo $$ $! > new; mv new pids; wait"]
    source = f"from support.linked import Linked\nwith Linked(shop={{'command': {stubborn}}}) as link: link.describe()"
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen([sys.executable, "-c", source], env=env) as gateway:
        try:
            until(Path("pids").exists)
            pids = Path("pids").read_text().split()
            assert all(map(is_running, pids))
        finally:
            gateway.kill()
    until(lambda: not any(map(is_running, pids)))
