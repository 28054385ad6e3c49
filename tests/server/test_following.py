"""The reader behind the streams, with the server in this process, where its insides and its store can be reached."""

import contextlib
import itertools
import socket
import threading
import time
from types import SimpleNamespace

import httpx2
import pytest
from support.executions import Latch, only_wait, reaches
from support.models import Scripted, until_set
from support.postgres import Postgres
from support.server import OWNER
from support.streams import Stream
from support.waiting import until

from interlock import Agent, Runtime, ask, parallel, step, workflow
from interlock.core.records import Execution
from interlock.engine import lifecycle
from interlock.runtime import resting
from interlock.runtime.following import heads, of_execution, recent
from interlock.server import streaming
from interlock.server.routes.streams import _streams_of
from interlock.server.service import Service
from interlock.server.serving import listen, serving

on_both_stores = pytest.mark.store("sqlite", "postgres")


@workflow
def quick() -> int:
    return 1


@workflow
def asking() -> str:
    return ask("Go on?")


@pytest.fixture
def serve():
    """Gives a client, and the server's runtime as `.runtime`. The server's worker takes nothing unless it `works`."""
    with contextlib.ExitStack() as stack:

        def start(works=True, **settings):
            runtime = stack.enter_context(Runtime(worker=False, token=False, grace_seconds=0.5, **settings))
            runtime.work(conversation=None if works else "none")
            address, service = listen("127.0.0.1", 0), Service(runtime, {})
            stack.enter_context(address.listener)
            stack.enter_context(serving(service, address))
            bearer = {"Authorization": f"Bearer {OWNER}"}
            api = httpx2.Client(base_url=f"{address.url}/api/v1", headers=bearer, timeout=60, trust_env=False)
            api.runtime, api.service = runtime, service
            return stack.enter_context(api)

        yield start


@pytest.fixture(autouse=True)
def secret(isolated, monkeypatch):
    monkeypatch.setenv("INTERLOCK_TOKEN", OWNER)


def settle(stream, runtime):
    """Reads past all that has happened so far."""
    mark = runtime.start(quick).snapshot().conversation_id
    stream.news_of(mark)
    stream.seen.clear()


@pytest.mark.store("postgres")
def test_a_commit_that_began_long_before_others_and_lands_after_them_is_not_missed(serve, monkeypatch):
    monkeypatch.setattr(heads, "_CLOCK_SLACK_SECONDS", 0)
    api, latch = serve(works=False), Latch()
    with Runtime(worker=False) as other, Stream(api) as stream:
        handle = other.options(conversation="slow").start(asking)
        stream.next()
        settle(stream, other)

        def slowly(tx):
            lifecycle.cancel(tx.change(handle.id, tx.get(Execution, handle.id)))
            latch()

        late = threading.Thread(target=other._parts.journal.write, args=(slowly, "library"))
        late.start()
        latch.reached()
        for _ in range(3):
            settle(stream, other)
        latch.open()
        late.join()
        stream.news_of("slow")
        assert handle.snapshot().status == "cancelled"


@on_both_stores
def test_another_workers_changes_are_told_also_where_no_status_changes(serve):
    api, running, asks = serve(works=False), Latch(), Latch()

    @step
    def pay() -> None:
        raise ConnectionError

    @workflow
    def paying() -> None:
        pay()

    @step(operation="query")
    def hold(which: str) -> None:
        (asks if which == "asks" else running)()

    @workflow
    def busy() -> None:
        parallel({"runs": lambda: hold("runs"), "asks": lambda: hold("asks") or ask("Go on?")})

    with Runtime() as other:
        unknown = other.options(conversation="ended").start(paying)
        effect_id = only_wait(unknown, "reconciliation").effect_id
        unknown.cancel()
        reaches(unknown, "cancelled")
        handle = other.options(conversation="busy").start(busy)
        running.reached()
        asks.reached()
        with Stream(api) as stream:
            stream.next()
            settle(stream, other)
            asks.open()
            stream.news_of("busy")
            assert (len(handle.snapshot().waits), handle.snapshot().status) == (1, "running")
            other.resolve(effect_id, "not_applied")
            stream.news_of("ended")
        running.open()


def test_what_began_and_ended_while_nobody_followed_is_told_unless_it_is_too_much(serve, monkeypatch):
    api = serve()
    journal, worker = api.runtime._parts.journal, api.runtime._parts.worker

    def nobody_follows():
        return not any(thread.name == "interlock-feed" for thread in threading.enumerate())

    with Stream(api) as first:
        first.next()
        assert journal.spectators and worker.watchers
    until(nobody_follows)
    assert (journal.spectators, worker.watchers) == ([], [])
    api.runtime.options(conversation="unheard").start(quick).result()
    with Stream(api, cursor=first.cursor) as second:
        assert second.next().data["conversations"] == ["unheard"]
    for module, limit in ((recent, "_MAX_CONVERSATIONS"), (heads, "_MAX_ENDED")):
        with Stream(api) as before:
            before.next()
        until(nobody_follows)
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, 2)
            for _ in range(3):
                api.runtime.start(quick).result()
            with Stream(api, cursor=before.cursor) as after:
                assert after.next().kind == "resync"


def test_a_tree_that_is_costly_to_read_is_read_seldom_and_its_last_state_still_comes(serve, monkeypatch):
    api, stepped, reads = serve(), threading.Event(), []
    cost, needs_person = 0.05, of_execution.needs_person
    costly = SimpleNamespace(monotonic=time.monotonic, thread_time=itertools.count(step=cost).__next__)
    monkeypatch.setattr(resting, "time", costly)
    monkeypatch.setattr(of_execution, "needs_person", lambda *it: reads.append(time.monotonic()) or needs_person(*it))

    @step(operation="query")
    def goes_on() -> bool:
        return not stepped.wait(0.01)

    @workflow
    def busy() -> str:
        while goes_on():
            pass
        return ask("Go on?")

    with Stream(api, f"/executions/{api.runtime.start(busy).id}/events/stream") as stream:
        stream.next("event", lambda _: len(reads) >= 2)
        stepped.set()
        stream.next("state", lambda state: state["needs_person"])
    assert min(later - earlier for earlier, later in itertools.pairwise(reads)) > 8 * cost


def test_a_silent_stream_has_a_heartbeat_and_ends_when_its_token_expires(serve, monkeypatch):
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.05)
    api = serve()
    api.runtime.principals.create("reader", allow=["read"])
    token = api.runtime.principals.create_token("reader", expires_in=60).token
    with api.stream("GET", "/changes", headers={"Authorization": f"Bearer {token}"}) as response:
        lines = response.iter_lines()
        assert "event: resync" in lines and ":" in lines
        journal, now = api.runtime._parts.journal, api.runtime._parts.host.now
        monkeypatch.setattr(api.runtime._parts.host, "now", later := lambda: now() + 61)
        monkeypatch.setattr(journal, "_now", later)
        assert "event: problem" in lines and "expired" in next(lines)


def test_a_store_that_crashes_is_waited_out_and_takes_back_no_event_that_was_sent(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    latch = Latch()

    @step(operation="query")
    def hold() -> None:
        latch()

    @workflow
    def holding() -> None:
        hold()

    with Postgres() as postgres:
        api = serve(db=postgres.url, store_timeout_seconds=1)
        postgres.hold_back_log()
        handle = api.runtime.start(holding)
        with Stream(api, f"/executions/{handle.id}/events/stream") as events, Stream(api) as changes:
            changes.next()
            events.next("event", lambda event: event["type"] == "effect_dispatched")
            postgres.crash()
            until(lambda: api.get("/ready").status_code == 503, pause=0.05)
            postgres.start()
            latch.open()
            assert events.rest()[-1].data["status"] == "completed"
            settle(changes, api.runtime)
        sent = [(event["seq"], event["at"]) for event in events.of_kind("event")]
        assert sent == [(event.seq, event.at) for event in handle.events()]
        api.runtime.close()


def test_a_client_that_stops_reading_holds_one_batch_and_misses_nothing(serve):
    api, megabyte = serve(), ["~" * 10_000] * 100
    *turns, end = (threading.Event() for _ in range(5))
    reply = [part for turn in turns for part in (until_set(turn), *megabyte)]
    writer = Agent("writer", model=Scripted([*reply, until_set(end)]))
    with socket.socket() as deaf, Stream(api, conversation="chat") as reading:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.settimeout(60)
        deaf.connect(("127.0.0.1", api.base_url.port))
        headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {OWNER}"
        deaf.sendall(f"GET /api/v1/changes?conversation=chat HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        streams = _streams_of(api.service)
        until(lambda: len(streams._wakers) == 2)
        transports = streams._loop._transports.values()
        [line] = [each for each in transports if each.get_extra_info("peername") == deaf.getsockname()]
        line.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)

        def buffered():
            waiting = sum(len(notice.json) for follower in list(streams._wakers) for notice in follower.waiting)
            return line.get_write_buffer_size() + waiting

        api.runtime.conversation("chat").send(writer, "Write.")
        held = []
        for turn in turns:
            turn.set()
            length = 0
            while length < 1_000_000:
                length += len(reading.next("text").data["text"])
            held.append(buffered())
        assert 64_000 < min(held) <= max(held) < 300_000
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        received = 0
        while received < 4_000_000:
            received += deaf.recv(1 << 20).count(b"~")
        assert received == 4_000_000
        end.set()
