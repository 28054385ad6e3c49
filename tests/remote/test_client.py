"""`Client` does what `Runtime` does."""

import asyncio
import inspect
import re
import sys
from datetime import date
from pathlib import Path

import msgspec
import pytest
from support.plugins import Vendor, till
from support.server import OWNER
from support.waiting import until

from interlock import Client, ExecutionFailed, File, Forbidden, InterlockError, Runtime, UsageError, aio
from interlock.cli.loading import load_app
from interlock.evidence.audit import verify_export

PATIENCE = 60
RULES = '[[rule]]\nname = "small"\ndecision = "allow"\nwhen = \'capability.name == "refund"\'\n'
PARTS = (
    "browser",
    "evidence",
    "failures",
    "grants",
    "lookups",
    "plugins",
    "policy",
    "principals",
    "processes",
    "retention",
)


@pytest.fixture
def programs(app, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield load_app("app.py")
    del sys.modules["app"]


def outcome(act):
    """What a call gives or raises."""
    try:
        return act()
    except InterlockError as error:
        cause = error.__cause__ and (type(error.__cause__).__name__, str(error.__cause__))
        return type(error).__name__, error.code, str(error), [each.name for each in getattr(error, "writes", ())], cause


def story(it, program, shop):
    """Yields what a user of either sees. `program` gives what `start` takes for a name."""
    shop.ledger.clear()
    Path("mended").unlink(missing_ok=True)
    paid = it.options(key="december").start(program("payroll"), "a", "b")
    yield paid.result(PATIENCE), it.options(key="december").start(program("payroll"), "a", "b").id == paid.id
    yield outcome(lambda: it.options(key="december").start(program("payroll"), "c"))
    yield [(each.name, each.state, each.result) for each in it.handle(paid.id[:10]).snapshot().effects]
    yield outcome(paid.pause), outcome(lambda: it.handle("nothing/like.it")), outcome(lambda: paid.fork(checkpoint=1))
    yield outcome(lambda: it.start(program("refunding"), ["a"]))

    refunding = it.options(conversation="a/b ?#..").start(program("refunding"), name="z")
    (wait,) = refunding.wait(PATIENCE).waits
    yield wait.arguments, [each.id for each in it.inbox()] == [wait.id]
    yield outcome(lambda: it.approve(wait.id, expected_version=99))[:2]
    yield it.approve(wait.id, arguments={"cents": 3}, scope="conversation", command_id="yes").state
    yield refunding.result(PATIENCE), it.receipt("yes").state, outcome(lambda: it.reject(wait.id))[:2]
    yield [it.grants.revoke(each.id).state for each in it.grants.all(conversation="a/b ?#..")]

    question = it.start(program("choosing"))
    (wait,) = question.wait(PATIENCE).waits
    yield outcome(lambda: it.answer(wait.id, "blue")), it.answer(wait.id, "red").kind, question.result(PATIENCE)

    fragile = it.start(program("fragile"))
    yield outcome(lambda: fragile.result(PATIENCE))
    Path("mended").touch()
    yield it.handle(fragile.retry().execution_id).result(PATIENCE)
    failure = it.failures.list()[0]
    ruling = it.failures.accept(failure.id, "known", expires_in=60)
    yield failure.reason, it.failures.withdraw(ruling.id).state, it.failures.classify(failure.id, "provider").origin

    patient = it.start(program("patient"))
    until(lambda: patient.snapshot().status == "waiting")
    yield patient.pause().state, patient.set_budget({"cost": 2.5}).kind, patient.snapshot().budget.limits
    yield patient.signal("name", "late").kind, patient.resume().kind, patient.result(PATIENCE)
    cancelled = it.start(program("patient"))
    yield cancelled.cancel().kind, outcome(lambda: cancelled.result(PATIENCE))

    shop.drop_next_reply()
    unknown = it.start(program("payroll"), "lost")
    yield it.resolve(unknown.wait(PATIENCE).waits[0].effect_id, "applied", result="found").kind
    yield unknown.result(PATIENCE)

    talk, agent = it.conversation("talk"), program("support")
    yield talk.members(), talk.unfinished(), talk.send(agent, "hello").result(PATIENCE)
    called = talk.call(agent, "refund", {"name": "forced"})
    wait = called.wait(PATIENCE).waits[0]
    yield [each.id for each in talk.unfinished()] == [called.id], it.approve(wait.id).kind, called.result(PATIENCE)
    yield talk.compact(agent).result(PATIENCE), [(each.role, each.text) for each in talk.messages()]

    yield it.principals.create("approver", allow=["approve"]), it.principals.change("approver", allow=["content"])
    yield outcome(lambda: it.principals.create("other", allow=["aprove"])), it.principals.disable("approver")
    yield it.principals.enable("approver"), talk.share("approver"), talk.members()[1:], talk.unshare("approver")
    yield it.principals.revoke_token(it.principals.create_token("approver", label="x").token).state
    yield it.policy.check(text=RULES), outcome(lambda: it.policy.check(text="[[rule]]"))
    yield it.retention.erase("a/b ?#..").conversations[0].executions, outcome(refunding.result)[:2]
    yield it.retention.prune(0).executions, outcome(paid.snapshot)[:2], shop.names


def test_the_same_story_goes_the_same_way_through_a_runtime_and_a_client(client, programs, shop):
    def told(it, program):
        return [re.sub("[0-9a-f]{20}", "ID", repr(each)) for each in story(it, program, shop)]

    with Runtime("own.db") as runtime:
        expected = told(runtime, lambda name: getattr(programs, name))
    assert told(client, lambda name: name) == expected


@pytest.mark.store("sqlite", "postgres")
def test_both_read_the_same_views_of_one_store_however_many_pages_that_takes(client, shop, monkeypatch):
    for module in ("connection", "conversations", "reading"):
        monkeypatch.setattr(f"interlock.client.{module}.PAGE", 2)
    parent, failed = client.start("parent"), client.start("fragile")
    waiting = [client.start("refunding", name) for name in "abc"]
    turns = [client.conversation("talk").send("support", word) for word in ("one", "two", "three")]
    for handle in (parent, failed, *waiting, *turns):
        handle.wait(PATIENCE)
    wait = waiting[0].snapshot().waits[0]
    reads = [
        lambda it: it.executions(),
        lambda it: it.executions(status="waiting", limit=2),
        lambda it: (it.activity(), it.activity(group="history", limit=3), it.activity_counts(search="refunding")),
        lambda it: (it.inbox(), it.inbox_counts()),
        lambda it: (it.wait_view(wait.id), it.effect_view(wait.effect_id)),
        lambda it: it.handle(failed.id).snapshot().effects,
        lambda it: (it.handle(failed.id).events(), it.handle(failed.id).events(2, limit=3)),
        lambda it: (it.handle(failed.id).effects(), it.handle(failed.id).writes_at_risk(checkpoint=1)),
        lambda it: (it.handle(parent.id).relatives(), it.lookups.family(parent.id)),
        lambda it: (it.conversation("talk").messages(), it.conversation("talk").messages(limit=2)),
        lambda it: (it.conversation("talk").branches(), it.conversation("talk").thread()),
        lambda it: (it.evidence.explain(failed.id), it.evidence.usage("program"), it.evidence.public_key),
        lambda it: it.evidence.verify(),
        lambda it: (it.failures.list(), it.failures.summary(since=-5), it.failures.trend("hour")),
        lambda it: it.policy.test(text=RULES),
    ]
    with Runtime(worker=False) as runtime:
        for read in reads:
            assert msgspec.to_builtins(read(client)) == msgspec.to_builtins(read(runtime)), inspect.getsource(read)


def test_its_methods_take_what_the_librarys_take():
    with Runtime(worker=False) as runtime, Client("http://127.0.0.1:1", token="unused") as client:
        from interlock.client import RemoteHandle
        from interlock.runtime import Handle

        pairs = [(getattr(client, part), getattr(runtime, part)) for part in PARTS]
        pairs += [(client, runtime), (client.conversation(), runtime.conversation())]
        pairs += [(RemoteHandle(client, "a"), Handle(runtime._parts, "a", None))]
        for ours, theirs in pairs:
            for name, _ in inspect.getmembers(type(ours), inspect.isfunction):
                if not name.startswith("_") and name not in ("close", "program", "programs"):
                    assert _parameters(getattr(ours, name)) == _parameters(getattr(theirs, name)), (ours, name)


def _parameters(method):
    return [
        (each.name, each.kind, "function" if callable(each.default) else each.default)
        for each in inspect.signature(method).parameters.values()
    ]


def test_a_program_is_named_or_given_and_its_result_can_be_awaited(client, programs, served):
    day = date(2026, 12, 31)
    assert client.start("dated", day).result(PATIENCE) == "2026-12-31"
    assert client.start(programs.dated, day).result(PATIENCE) == day
    assert "(Decimal('1.10'),)" in client.start("typed", "t", 1, "1.10", text_weight=2).result(PATIENCE)
    for bad in (lambda: client.start("dated", day, day), lambda: client.start("dated", day, day=day)):
        with pytest.raises(UsageError, match="dated"):
            bad()
    with pytest.raises(UsageError, match="Did you mean 'payroll'"):
        client.start("payrol")
    with pytest.raises(UsageError, match="cannot be stored"):
        client.start("typed", "\ud800")
    with pytest.raises(ExecutionFailed) as failed:
        client.start("fragile").result(PATIENCE)
    assert isinstance(failed.value.__cause__, programs.OutOfStock)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.start("patient"), 0.3)
        question = client.start("choosing")
        client.answer((await aio.wait(question, PATIENCE)).waits[0].id, "green")
        return await question

    assert asyncio.run(main()) == "green"
    with Client(served.url, token=served.token("control")) as blind, pytest.raises(Forbidden, match="content"):
        blind.start("dated", day).result(PATIENCE)


def test_a_reply_is_watched_as_it_is_written_and_files_go_both_ways(client):
    talk, chunks = client.conversation(), []
    with talk.watch(chunks.append):
        turn = talk.send("support", "think")
        until(lambda: chunks)
        Path("released").touch()
        until(lambda: "".join(each.text for each in chunks) == "Let me think it over.")
    assert {each.execution_id for each in chunks} == {turn.id}
    (talk := client.conversation()).send("support", "read", attachments=[File("名 a.txt", b"hi")]).wait(PATIENCE)
    assert talk.attachment(talk.messages()[0].attachments[0].id) == File("名 a.txt", b"hi")


def test_plugins_are_installed_and_called(client, shop, tmp_path):
    plugins = client.plugins
    assert plugins.install(Vendor(tmp_path).trusted_by(client).sign(till(shop))).state == "ready"
    assert plugins.call("till.quote", {"count": 2}).result(PATIENCE) == "5.00"
    assert plugins.press("till", "pay", {"name": "a"}).wait(PATIENCE).waits[0].arguments == {"name": "a", "cents": 250}
    assert plugins.disable("till").state == "disabled"
    assert outcome(lambda: plugins.call("till.quote", {"count": 2}))[:2] == ("BadPlugin", "plugin_disabled")
    assert plugins.enable("till") == plugins.get("till") == plugins.all()[0]
    assert plugins.publishers() == [plugins.distrust("acme")]
    assert (plugins.remove("till"), plugins.all()) == (None, [])


def test_a_download_appears_whole_or_not_at_all(proxy, cli):
    with Client(proxy.url, token=OWNER, store_timeout_seconds=0.2) as client:
        client.start("payroll", "a").result(PATIENCE)
        before = set(Path().iterdir())
        proxy.cut_reply("backup|export", times=1000)
        for download in (client.retention.backup, client.evidence.export):
            assert outcome(lambda download=download: download("copy"))[1] == "server_unavailable"
        proxy.mend()
        proxy.answer("backup", 200, b"PK and no more", content_type="application/zip")
        assert outcome(lambda: client.retention.backup("copy"))[1] == "not_interlock"
        assert set(Path().iterdir()) == before

    with Client(proxy.url, token=OWNER) as client:
        proxy.cut_reply("backup")
        proxy.cut_reply("export")
        assert client.retention.backup("backup").executions == client.evidence.export("first").executions == 1
        assert verify_export("first", key=client.evidence.public_key).ok
        assert Path("backup").stat().st_mode & 0o077 == 0
        cli.run("restore", "backup", "--db", "restored.db", "--key", ".interlock/interlock.db.key")
        assert "never overwrites" in outcome(lambda: client.retention.backup("backup"))[2]
        assert "never sends its key" in outcome(lambda: client.retention.backup("other", with_key=True))[2]
        assert "not an earlier export" in outcome(lambda: client.evidence.export("app.py"))[2]
        assert client.evidence.export("first").ok
        client.retention.prune(0)
        assert "pruned since" in outcome(lambda: client.evidence.export("first"))[2]
        assert client.evidence.verify(against="first").pruned_since == 1
        Path("first").write_text(Path("first").read_text().replace("completed", "cancelled"))
        assert not client.evidence.verify(against="first").ok
        assert outcome(lambda: client.evidence.export("second", against="first"))[1] == "tampered"
