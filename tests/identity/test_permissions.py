"""Every public read and command against every permission, and against a caller with no access to the conversation."""

import asyncio
import functools
import inspect
import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
import pytest
from support.database import Database
from support.executions import PATIENCE, reaches
from support.models import Strict, call

from interlock import (
    Agent,
    BadToken,
    CommandRejected,
    Conversation,
    File,
    Forbidden,
    Handle,
    NotFound,
    Runtime,
    UsageError,
    aio,
    ask,
    capability,
    receive,
    step,
    workflow,
)
from interlock.core.attachments import checked
from interlock.core.identity import PERMISSIONS
from interlock.runtime.browser import Browser
from interlock.runtime.principals import Principals
from interlock.runtime.processes import Processes
from interlock.tools import run_command

pytestmark = pytest.mark.store("sqlite", "postgres")

MARK = "MARKED"
FILE = File(MARK, MARK.encode())
[FILE_ID] = [each.id for each in checked([FILE], 100)]
NAMES = map("name-{}".format, itertools.count())


@capability(risk="high")
def refund(order: str) -> str:
    return order


@capability(operation="query")
def look_up(order: str) -> str:
    return order


@step
def pay(order: str) -> str:
    if order.endswith("lost"):
        raise ConnectionError(order)
    return order


@workflow
def job(stop: str, text: str) -> str:
    pay(text)
    match stop:
        case "approval":
            refund(text)
        case "question":
            ask(text, options=[text, "yes"])
        case "unknown":
            pay(f"{text} lost")
        case "process":
            run_command(f"echo {text}")
        case "failed":
            raise ValueError(text)
        case "signal" | "paused":
            receive(text)
    return text


helper = Agent(
    "helper",
    model=Strict(lambda messages: MARK if len(messages) % 4 == 3 else [MARK, call("look_up", order=MARK)]),
    capabilities=[look_up],
)


class Case(NamedTuple):
    name: str
    needs: str
    """Any one of the alternatives, which `|` separates."""
    at: str
    """Where the execution stands."""
    act: Callable
    outsider: object = NotFound
    """What a caller with every permission and no access gets: an error, an empty list, or None where all is open."""


def handle(runtime, it):
    """As if it had been made while the caller had access."""
    return Handle(runtime._parts, it.id, None)


def talk(runtime, it):
    return runtime.conversation(it.conversation_id)


def watching(runtime, it):
    with talk(runtime, it).watch(print):
        return True


def browsing(method, *arguments):
    """No browser is open here. Whoever hears that has passed every check."""

    def act(runtime, it):
        try:
            return [getattr(runtime.browser, method)(it.conversation_id, *arguments)]
        except CommandRejected as refused:
            if refused.code != "no_browser":
                raise
            return refused

    return act


async def awaiting(awaitable):
    return await awaitable


CASES = [
    Case("Runtime.start", "control", "done", lambda r, it: r.start(job, "done", ""), None),
    Case(
        "Runtime.options",
        "control",
        "done",
        lambda r, it: r.options(conversation=it.conversation_id).start(job, "done", ""),
        CommandRejected,
    ),
    Case("Runtime.options", "control", "chat", lambda r, it: r.options(after=it.id).start(helper, "Hello.")),
    Case("Runtime.handle", "read", "done", lambda r, it: r.handle(it.id[:12]).id),
    Case("Runtime.executions", "read", "failed", lambda r, it: r.executions(), []),
    Case("Runtime.executions", "read", "done", lambda r, it: r.executions(conversation=it.conversation_id), []),
    Case("Runtime.activity", "read", "chat", lambda r, it: r.activity(), []),
    Case("Runtime.activity_counts", "read", "chat", lambda r, it: r.activity_counts().history.count, 0),
    Case("Runtime.activity", "read", "approval", lambda r, it: r.activity(conversation=it.conversation_id), []),
    Case("Runtime.inbox", "read", "unknown", lambda r, it: r.inbox(), []),
    Case("Runtime.inbox_counts", "read", "question", lambda r, it: [*(n := r.inbox_counts()).mine, *n.others], []),
    Case("Runtime.wait_view", "read", "question", lambda r, it: r.wait_view(it.wait.id)),
    Case("Runtime.effect_view", "read", "unknown", lambda r, it: r.effect_view(it.wait.effect_id)),
    Case("Runtime.approve", "approve", "approval", lambda r, it: r.approve(it.wait.id)),
    Case("Runtime.reject", "approve", "approval", lambda r, it: r.reject(it.wait.id)),
    Case("Runtime.reject", "approve | control content", "question", lambda r, it: r.reject(it.wait.id)),
    Case("Runtime.answer", "approve | control content", "question", lambda r, it: r.answer(it.wait.id, "yes")),
    Case("Runtime.resolve", "approve", "unknown", lambda r, it: r.resolve(it.wait.effect_id, "abandon")),
    *(
        Case("Handle.snapshot", "read", at, lambda r, it: handle(r, it).snapshot())
        for at in ("done", "failed", "approval", "question", "unknown", "signal", "paused", "chat")
    ),
    Case("Handle.events", "read", "failed", lambda r, it: handle(r, it).events()),
    Case("Handle.effects", "read", "failed", lambda r, it: handle(r, it).effects()),
    *(
        Case("Handle.timeline", "read", at, lambda r, it: handle(r, it).timeline())
        for at in ("unknown", "paused", "chat")
    ),
    Case("Handle.relatives", "read", "forked", lambda r, it: handle(r, it).relatives()),
    Case("Runtime.receipt", "read", "paused", lambda r, it: r.receipt(it.receipts[0].command_id)),
    Case("Handle.wait", "read", "done", lambda r, it: handle(r, it).wait(PATIENCE)),
    Case("aio.wait", "read", "done", lambda r, it: asyncio.run(aio.wait(handle(r, it)))),
    Case("Handle.result", "content", "done", lambda r, it: handle(r, it).result(PATIENCE)),
    Case("Handle.__await__", "content", "done", lambda r, it: asyncio.run(awaiting(handle(r, it)))),
    Case("Handle.writes_at_risk", "read", "done", lambda r, it: handle(r, it).writes_at_risk(checkpoint=1)),
    Case("Handle.pause", "control", "signal", lambda r, it: handle(r, it).pause()),
    Case("Handle.resume", "control", "paused", lambda r, it: handle(r, it).resume()),
    Case("Handle.step", "control", "paused", lambda r, it: handle(r, it).step()),
    Case("Handle.cancel", "control", "signal", lambda r, it: handle(r, it).cancel()),
    Case("Handle.steer", "control", "paused", lambda r, it: handle(r, it).steer("Hurry.")),
    Case("Handle.signal", "control", "signal", lambda r, it: handle(r, it).signal("other")),
    Case("Handle.use_code", "control", "paused", lambda r, it: handle(r, it).use_code("latest")),
    Case("Handle.set_budget", "control", "paused", lambda r, it: handle(r, it).set_budget({"effects": 9})),
    Case("Handle.fork", "control", "done", lambda r, it: handle(r, it).fork(before=it.effects[0].id, acknowledge=True)),
    Case("Handle.retry", "control", "failed", lambda r, it: handle(r, it).retry(acknowledge=True)),
    Case("Conversation.send", "control", "chat", lambda r, it: talk(r, it).send(helper, "More."), CommandRejected),
    Case(
        "Conversation.call",
        "control",
        "chat",
        lambda r, it: talk(r, it).call(helper, "look_up", {"order": "A"}),
        CommandRejected,
    ),
    Case("Conversation.compact", "control", "chat", lambda r, it: talk(r, it).compact(helper, after=it.id)),
    Case("Conversation.messages", "read", "chat", lambda r, it: talk(r, it).messages(), []),
    Case("Conversation.messages", "read", "chat", lambda r, it: talk(r, it).messages(it.id)),
    Case("Conversation.thread", "read", "chat", lambda r, it: talk(r, it).thread()),
    *(
        Case("Conversation.thread", "read", at, lambda r, it: talk(r, it).thread())
        for at in ("done", "failed", "approval", "question", "unknown")
    ),
    Case("Conversation.attachment", "content", "chat", lambda r, it: talk(r, it).attachment(FILE_ID)),
    Case("Conversation.unfinished", "read", "forked", lambda r, it: [h.id for h in talk(r, it).unfinished()], []),
    Case("Conversation.branches", "read", "chat", lambda r, it: talk(r, it).branches(), []),
    Case("Conversation.members", "read", "done", lambda r, it: talk(r, it).members(), []),
    Case("Conversation.watch", "content", "chat", watching, None),
    Case("Conversation.share", "read governance", "done", lambda r, it: [talk(r, it).share(it.other)]),
    Case("Conversation.unshare", "read governance", "done", lambda r, it: [talk(r, it).unshare(it.other)]),
    Case("Processes.all", "read", "process", lambda r, it: r.processes.all(), []),
    Case("Processes.all", "read", "process", lambda r, it: r.processes.all(execution=it.id)),
    Case("Processes.get", "read", "process", lambda r, it: r.processes.get(it.process)),
    Case("Processes.output", "content", "process", lambda r, it: r.processes.output(it.process)),
    Case("Processes.stop", "control", "process", lambda r, it: r.processes.stop(it.process)),
    Case("Browser.all", "content", "done", lambda r, it: [r.browser.all()], None),
    Case("Browser.get", "content", "done", browsing("get")),
    Case("Browser.watch", "content", "done", browsing("watch")),
    Case("Browser.recordings", "content", "done", browsing("recordings")),
    Case("Browser.hand_back", "content", "done", browsing("hand_back")),
    Case("Browser.take_control", "content control", "done", browsing("take_control")),
    Case("Browser.send", "content control", "done", browsing("send", [])),
    Case("Browser.go_to", "content control", "done", browsing("go_to", "about:blank")),
    Case("Browser.choose_tab", "content control", "done", browsing("choose_tab", "t1")),
    Case("Browser.answer_dialog", "content control", "done", browsing("answer_dialog", True)),
    Case("Browser.close", "content control", "done", browsing("close")),
    Case("Browser.start_recording", "content control", "done", browsing("start_recording")),
    Case("Browser.stop_recording", "content control", "done", browsing("stop_recording")),
    Case("Principals.me", "", "done", lambda r, it: r.principals.me(), None),
    Case("Principals.list", "governance", "done", lambda r, it: r.principals.list(), None),
    Case("Principals.create", "governance", "done", lambda r, it: r.principals.create(next(NAMES)), None),
    Case("Principals.change", "governance", "done", lambda r, it: r.principals.change(it.other), None),
    Case("Principals.disable", "governance", "done", lambda r, it: r.principals.disable(it.other), None),
    Case("Principals.enable", "governance", "done", lambda r, it: r.principals.enable(it.other), None),
    Case("Principals.tokens", "governance", "done", lambda r, it: [r.principals.tokens(it.other)], None),
    Case("Principals.tokens", "", "done", lambda r, it: r.principals.tokens(), None),
    Case("Principals.create_token", "governance", "done", lambda r, it: r.principals.create_token(it.other), Forbidden),
    Case("Principals.create_link", "governance", "done", lambda r, it: r.principals.create_link(it.other), Forbidden),
]

ARGUMENTS = {"older_than": 0, "origin": "tool", "capability": "a.b", "public_key": f"ed25519:{'0' * 64}"}
"""By the name of a parameter or a method, where "name" would be refused as malformed."""

TESTED_APART = {
    "Runtime.acting_as": "takes a token of its own",
    "Runtime.conversation": "reads nothing",
    "Runtime.close": "reads nothing",
    "Runtime.work": "test_a_worker_tells_its_listeners_only_what_they_may_know",
    "Runtime.until_idle": "reads nothing",
    "Handle.move": "test_a_move_needs_control",
    "Browser.open_recording": "test_with_too_few_rights_each_route_refuses_and_changes_nothing",
    "Browser.save_recording": "is open_recording, copied to a file",
    "Principals.revoke_token": "test_a_holder_sees_and_revokes_only_its_own_tokens",
    "Principals.sign_in": "test_a_link_gives_its_holder_a_token_once",
    "Principals.sign_out": "test_signing_out_ends_only_a_token_that_came_from_a_link",
}


def test_a_move_needs_control(runtime, holder):
    it = staged(runtime, "paused")
    with pytest.raises(Forbidden, match="permission"):
        handle(holder(*set(PERMISSIONS) - {"control"}, all_conversations=True), it).move()
    with pytest.raises(CommandRejected):  # It is local already.
        handle(holder("control", all_conversations=True), it).move()


def test_no_public_method_is_left_out():
    public = {
        f"{owner.__name__}.{name}"
        for owner in (Runtime, Handle, Conversation, Principals, Processes, Browser)
        for name, _ in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    }
    assert public - {case.name for case in CASES} == TESTED_APART.keys()


@pytest.mark.store("sqlite")
def test_each_part_of_a_runtime_refuses_a_caller_without_permissions(runtime, holder):
    nobody, answered = holder(all_conversations=True), set()
    for part, _ in inspect.getmembers(Runtime, lambda it: isinstance(it, functools.cached_property)):
        getattr(runtime, part)  # The owner's own must not be passed on.
        for name, method in inspect.getmembers(getattr(nobody, part), inspect.ismethod):
            if name.startswith("_"):
                continue
            plausible = [
                ARGUMENTS.get(each.name, ARGUMENTS.get(name, "name"))
                for each in inspect.signature(method).parameters.values()
                if each.default is each.empty and each.kind != each.VAR_KEYWORD
            ]
            try:
                method(*plausible)
            except Forbidden:
                continue
            except UsageError as error:
                print(part, name, error)
            answered.add(f"{part}.{name}")
    assert answered == {f"principals.{name}" for name in ("me", "tokens", "revoke_token", "sign_in", "sign_out")}


def staged(owner, at):
    """The owner's execution, at rest, with marked content everywhere."""
    chats = at in ("chat", "forked")
    started = owner.conversation().send(helper, MARK, attachments=[FILE]) if chats else owner.start(job, at, MARK)
    reaches(started, "waiting") if at in ("signal", "paused") else started.wait(PATIENCE)
    if at == "paused":
        started.pause()
        started.steer(MARK)
    if at == "process":
        for wait in started.snapshot().waits:
            owner.approve(wait.id)
        started.result(PATIENCE)
    if at == "forked":
        started = owner.handle(started.fork(checkpoint=1).execution_id)
    state = started.snapshot()
    owner.principals.create(other := next(NAMES))
    process = next((each.id for each in owner.processes.all(execution=state.id)), None)
    wait = next(iter(state.waits), None)
    return SimpleNamespace(**msgspec.structs.asdict(state), wait=wait, other=other, process=process)


def fingerprint(database):
    return database.execute(
        "select (select count(*) from commands), (select count(*) from executions), count(*) from governance_log"
    )


def test_each_call_needs_its_permissions_and_access_to_the_conversation(runtime, holder):
    everyone = {}

    def holding(permissions):
        if (key := frozenset(permissions)) not in everyone:
            everyone[key] = holder(*key, all_conversations=True)
        return everyone[key]

    outsider, revoked = holder(*PERMISSIONS), holder(*PERMISSIONS, all_conversations=True)
    runtime.principals.revoke_token(revoked._parts.access.token_id)
    sets = [(), *([each] for each in PERMISSIONS), *(set(PERMISSIONS) - {each} for each in PERMISSIONS)]
    held = [(caller, set(caller.principals.me().permissions)) for caller in map(holding, sets)]
    with Database() as database:
        for case in CASES:
            print(case.name, case.at)  # Names the case that fails.
            ways = [set(way.split()) for way in case.needs.split("|")]
            allowed = [holding(way) for way in ways]
            it = staged(runtime, case.at)
            before = fingerprint(database)
            for caller, permissions in held:
                if not any(way <= permissions for way in ways):
                    with pytest.raises(Forbidden, match="permission"):
                        case.act(caller, it)
            with pytest.raises(BadToken, match="revoked"):
                case.act(revoked, it)
            if case.outsider == []:
                assert case.act(outsider, it) == []
            elif case.outsider:
                with pytest.raises(case.outsider) as caught:
                    case.act(outsider, it)
                assert MARK not in str(caught.value)
            assert fingerprint(database) == before
            for way, caller in zip(ways, allowed, strict=True):
                found = case.act(caller, it if way is ways[0] else staged(runtime, case.at))
                assert found
                assert "content" in way or MARK not in repr(found)
