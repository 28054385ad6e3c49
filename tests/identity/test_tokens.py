"""Tokens, and the changes that a holder of `governance` may make."""

import asyncio

import pytest
from support.executions import PATIENCE

from interlock import BadToken, Forbidden, NotFound, Runtime, UsageError, ask, step, workflow
from interlock.core.identity import PERMISSIONS
from interlock.governance import log
from interlock.testing import TemporaryRuntime

pytestmark = pytest.mark.store("sqlite", "postgres")


@workflow
def asking() -> str:
    return ask("Well?")


def test_a_token_signs_in_by_keyword_or_variable_and_no_name_widens_it(runtime, monkeypatch):
    runtime.principals.create("intern", allow=["read"])
    token = runtime.principals.create_token("intern").token
    with Runtime(worker=False, token=token, principal="intern") as given:
        assert given.principals.me().name == "intern"
    monkeypatch.setenv("INTERLOCK_TOKEN", f"{token}\r\n")
    with Runtime(worker=False) as intern:
        assert (intern.caller.principal, intern.principals.me().owner) == ("intern", False)
        with pytest.raises(Forbidden):
            intern.start(asking)
        assert not intern.acting_as(token).principals.me().owner
    with Runtime(worker=False, token=False) as owner, TemporaryRuntime() as temporary:
        assert owner.principals.me().owner and temporary.principals.me().owner
        assert not owner.acting_as(token).principals.me().owner
    with pytest.raises(UsageError, match="cannot act as 'admin'"):
        Runtime(principal="admin")
    for mangled in (token[:-1], f"Bearer {token}", f'"{token}"'):
        monkeypatch.setenv("INTERLOCK_TOKEN", mangled)
        with pytest.raises(BadToken, match="no such token") as caught:
            Runtime()
        assert token[:-1] not in str(caught.value)


@pytest.mark.parametrize("given", ["", " ", "guess", "ilk_\0\ud800"])
def test_what_is_no_token_never_stands_for_the_owner(runtime, given):
    for sign_in in (runtime.acting_as, lambda token: Runtime(token=token)):
        with pytest.raises(BadToken):
            sign_in(given)


def test_the_owners_own_secret_stands_for_the_owner_only_where_it_is_set(runtime, monkeypatch):
    monkeypatch.setenv("INTERLOCK_TOKEN", "the secret")
    with Runtime(worker=False) as server:
        request = server.acting_as("the secret", source="http")
        assert (request.principals.me().owner, request.caller.source) == (True, "http")
        for opened, given in ((server, "the secre"), (server, None), (runtime, "the secret")):
            with pytest.raises(BadToken):
                opened.acting_as(given)


def test_a_view_shares_the_worker_and_closes_nothing(runtime, holder):
    with holder("control", "content", name="intern") as intern:
        handle = intern.start(asking)
        intern.answer(handle.wait(PATIENCE).waits[0].id, "yes")
        assert (intern.work(), intern.telemetry) == (runtime._parts.worker, runtime.telemetry)
    assert (handle.result(PATIENCE), runtime.handle(handle.id).snapshot().principal) == ("yes", "intern")


def test_a_view_leaves_async_steps_on_their_loop(runtime, holder):
    @step
    async def fetch() -> int:
        return 1

    @workflow
    async def job() -> int:
        return await fetch()

    async def request():
        async with holder("read"):
            pass

    asyncio.run(request())
    assert runtime.start(job).result(PATIENCE) == 1


def test_a_change_counts_at_once_for_a_runtime_that_is_open(runtime, holder):
    intern = holder("control", name="intern")
    handle = intern.start(asking)
    runtime.principals.change("intern", disallow=["control"])
    with pytest.raises(Forbidden):
        handle.cancel()
    runtime.principals.disable("intern")
    with pytest.raises(BadToken, match="disabled"):
        handle.snapshot()
    runtime.principals.enable("intern")
    assert handle.snapshot().id == handle.id


@pytest.mark.store("sqlite")
def test_a_token_expires_and_the_store_keeps_no_copy_of_it():
    with TemporaryRuntime() as runtime:
        runtime.principals.create("intern", allow=["read"])
        short, usual = (runtime.principals.create_token("intern", **how) for how in ({"expires_in": 60}, {}))
        lasting = runtime.principals.create_token("intern", expires_in=None)
        intern = runtime.acting_as(short.token)
        runtime.advance(59)
        assert intern.inbox() == []
        runtime.advance(1)
        with pytest.raises(BadToken, match="expired"):
            intern.inbox()
        runtime.advance(days=90)
        states = {each.id: each.state for each in runtime.principals.tokens()}
        assert states == {short.id: "expired", usual.id: "expired", lasting.id: "active"}
        stored = b"".join(path.read_bytes() for path in runtime.path.parent.iterdir() if path.is_file())
        assert short.id.encode() in stored and short.token[4:].encode() not in stored
        assert short.token not in repr(short)


def test_a_holder_sees_and_revokes_only_its_own_tokens(runtime, holder):
    intern, other, admin = holder(name="intern"), holder(name="other"), holder("governance")
    [own], [others] = intern.principals.tokens(), other.principals.tokens()
    with pytest.raises(NotFound):
        intern.principals.revoke_token(others.id)
    assert intern.principals.revoke_token(own.id[:8]).state == "revoked"
    assert admin.principals.revoke_token(others.id).state == "revoked"
    leaked = runtime.principals.create_token("other")
    assert holder().principals.revoke_token(leaked.token).id == leaked.id
    assert runtime.principals.revoke_token(leaked.id).state == "revoked"


def test_governance_hands_out_nothing_that_it_lacks(runtime, holder):
    admin = holder("governance", "read", name="admin", entitle=["billing:*"]).principals
    runtime.principals.create("auditor", allow=PERMISSIONS)
    runtime.principals.disable(runtime.principals.create("former", allow=["content"]).name)
    runtime.start(asking)
    admin.create("intern", allow=["read"], entitle=["billing:refund"])
    for overreach in (
        lambda: admin.change("admin", allow=["content"]),
        lambda: admin.change("admin", all_conversations=True),
        lambda: admin.create("twin", allow=["approve"]),
        lambda: admin.create("twin", entitle=["*"]),
        lambda: admin.create(runtime.caller.principal),
        lambda: admin.create_token("auditor"),
        lambda: admin.create_token("intern"),
        lambda: admin.enable("former"),
    ):
        with pytest.raises(Forbidden):
            overreach()
    assert "content" not in admin.change("auditor", disallow=["content"]).permissions
    runtime.principals.change("admin", all_conversations=True)
    assert admin.create_token("intern").created_by == "admin"


@pytest.mark.store("sqlite")
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda it: it.create("intern"), "exists"),
        (lambda it: it.create("two words"), "cannot be named"),
        (lambda it: it.create("reconciler"), "cannot be named"),
        (lambda it: it.create("new", allow=["aprove"]), "Did you mean 'approve'"),
        (lambda it: it.create("new", entitle=["a*b"]), "only at the end"),
        (lambda it: it.create("new", entitle=["a b"]), "without spaces"),
        (lambda it: it.change("nobody", allow=["read"]), "no principal 'nobody'"),
        (lambda it: it.change("intern", disallow=["read"]), "would keep `read`"),
        (lambda it: it.change("intern", withdraw=["billing:refund"]), "would still be covered"),
        (lambda it: it.change("intern", withdraw=["biling:*"]), "not among them"),
        (lambda it: it.create_token("intern", expires_in=-1), "in the future"),
        (lambda it: it.create_token("intern", label="a\nb"), "printable"),
        (lambda it: it.revoke_token("nothing"), "interlock tokens"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(runtime, mistake, message):
    before = runtime.principals.create("intern", allow=["control"], entitle=["billing:*"])
    with pytest.raises(UsageError, match=message):
        mistake(runtime.principals)
    assert (runtime.principals.list(), runtime.principals.tokens()) == ([before], [])


def test_each_change_is_on_record_once_with_who_made_it(runtime, holder):
    admin = holder(*PERMISSIONS, name="admin", all_conversations=True)
    talk = admin.conversation(admin.start(asking).snapshot().conversation_id)
    admin.principals.create("intern")
    token = admin.principals.create_token("intern", label="MARKED")
    for change in (
        lambda: admin.principals.change("intern", allow=["read"]),
        lambda: talk.share("intern"),
        lambda: talk.unshare("intern"),
        lambda: admin.principals.revoke_token(token.id),
        lambda: admin.principals.disable("intern"),
        lambda: admin.principals.enable("intern"),
    ):
        change()
        change()
    entries = runtime._parts.journal.read(lambda reader: log.page(reader, "default"))
    assert [entry.type for entry in entries if entry.principal == "admin"] == [
        *("principal_created", "token_created", "principal_changed", "conversation_shared", "share_removed"),
        *("token_revoked", "principal_disabled", "principal_enabled"),
    ]
    assert "MARKED" not in repr(entries) and token.token not in repr(entries)
