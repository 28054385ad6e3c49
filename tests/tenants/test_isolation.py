"""Tenants share a store and its workers, and nothing else."""

import json
from pathlib import Path

import pytest
from support.executions import PATIENCE, failure_of, only_wait, reaches, refusal
from support.hands import ALLOW_ALL, call, start
from support.models import Strict, prompts
from support.receivers import WEBHOOK_SECRET, Receiver
from support.waiting import until

from interlock import (
    Agent,
    BadToken,
    Denied,
    ExecutionFailed,
    Forbidden,
    NotFound,
    PolicyError,
    Runtime,
    UsageError,
    ask,
    capability,
    receive,
    workflow,
)
from interlock.testing import FakeClock
from interlock.triggers import Schedule

pytestmark = pytest.mark.store("sqlite", "postgres")


@capability
def refund(cents: int) -> int:
    return cents


@workflow
def refunding(cents: int) -> int:
    return refund(cents)


@workflow
def twice(cents: int) -> int:
    return refund(cents) + receive("more", int) + refund(cents)


@workflow
def asking() -> str:
    return ask("Which?")


counter = Agent("counter", model=Strict(lambda messages: " ".join(prompts(messages))))


def rule(name, decision, when):
    return f'[[rule]]\nname = "{name}"\ndecision = "{decision}"\nwhen = \'{when}\'\n'


@pytest.fixture
def governed(tmp_path):
    rules = rule("small", "allow", "args.cents <= 100") + rule("globex pays none", "deny", 'tenant == "globex"')
    (tmp_path / "policy.toml").write_text(rules + rule("huge", "deny", "args.cents > 10000"))
    with Runtime(policy="policy.toml") as runtime:
        yield runtime


def test_each_has_its_own_conversation_ids_keys_and_command_ids(runtime, admin_of):
    callers = [runtime, admin_of(runtime, "acme"), admin_of(runtime, "globex")]
    for number, caller in enumerate(callers):
        assert caller.conversation("chat-1").send(counter, str(number), key="k").result(PATIENCE) == str(number)
        handle = caller.options(conversation="chat-1").start(asking)
        assert caller.answer(only_wait(handle, "question").id, "a", command_id="c").execution_id == handle.id
        assert (caller.receipt("c").execution_id, len(caller.executions(conversation="chat-1"))) == (handle.id, 2)
    _, acme, globex = callers
    assert acme.lookups.latest_chat("counter") == acme.conversation("acme::chat-1").id == "acme::chat-1"
    assert globex.conversation("acme::chat-1").send(counter, "anew").result(PATIENCE) == "anew"
    with pytest.raises(UsageError, match="is a tenant's"):
        runtime.conversation("nonesuch::chat-1").send(counter, "squatting")


def test_pruning_in_one_tenant_leaves_no_trace_in_another(runtime, admin_of):
    acme, globex = admin_of(runtime, "acme"), admin_of(runtime, "globex")
    for caller in (acme, globex):
        handle = caller.options(key="k").start(asking)
        caller.answer(only_wait(handle, "question").id, "a", command_id="c")
        handle.result(PATIENCE)
        with pytest.raises(NotFound) as caught:
            (globex if caller is acme else acme).handle(handle.id)
        assert caller.retention.prune(0).executions == 1
        with pytest.raises(NotFound) as again:
            (globex if caller is acme else acme).handle(handle.id)
        assert str(again.value) == str(caught.value)


def test_the_owner_sees_and_commands_all_or_chooses_one(runtime, admin_of):
    theirs = admin_of(runtime, "acme").start(asking)
    runtime.start(asking).wait(PATIENCE)
    receipt = runtime.answer(only_wait(theirs, "question").id, "a")
    assert (theirs.result(PATIENCE), runtime.receipt(receipt.command_id).state) == ("a", "applied")
    with Runtime(worker=False, tenant="acme") as inside:
        assert ([each.id for each in inside.executions()], len(runtime.executions())) == ([theirs.id], 2)
        token = inside.principals.create_token("admin").token
    with pytest.raises(Forbidden, match="another tenant"):
        runtime.acting_as(token, tenant="default")
    with pytest.raises(Forbidden):
        runtime.acting_as(token).tenants.all()
    with pytest.raises(NotFound, match="no tenant 'acne'"):
        Runtime(tenant="acne")


def test_what_the_owner_grants_and_shares_in_a_tenant_is_in_that_tenants_log(runtime, admin_of):
    acme = admin_of(runtime, "acme")
    acme.principals.create("colleague")
    handle = acme.options(conversation="c").start(refunding, 1)
    runtime.approve(only_wait(handle, "approval").id, scope="conversation")
    handle.result(PATIENCE)
    runtime.grants.revoke(runtime.grants.all()[0].id)
    runtime.conversation("acme::c").share("colleague")

    runtime.evidence.export("all.jsonl")
    lines = map(json.loads, Path("all.jsonl").read_text().splitlines())
    assert [(line["tenant"], line["type"]) for line in lines if line["record"] == "governance"][-3:] == [
        ("acme", "grant_given"),
        ("acme", "grant_revoked"),
        ("acme", "conversation_shared"),
    ]


def test_a_grant_covers_nothing_in_another_tenants_conversation_of_the_same_name(runtime, admin_of):
    acme, globex = admin_of(runtime, "acme"), admin_of(runtime, "globex")
    first = acme.options(conversation="c").start(refunding, 1)
    acme.approve(only_wait(first, "approval").id, scope="conversation")
    assert acme.options(conversation="c").start(refunding, 2).result(PATIENCE) == 2
    only_wait(globex.options(conversation="c").start(refunding, 2), "approval")
    assert globex.grants.all() == []
    with pytest.raises(NotFound, match="No grant has an id"):
        globex.grants.revoke(acme.grants.all()[0].id)


def test_a_tenant_tightens_the_organizations_policy_and_cannot_loosen_or_read_it(governed, admin_of):
    acme, globex = admin_of(governed, "acme"), admin_of(governed, "globex")
    assert acme.start(refunding, 50).result(PATIENCE) == 50
    assert "globex pays none" in str(failure_of(globex.start(refunding, 50)))
    with pytest.raises(PolicyError, match="only ask and deny"):
        acme.policy.replace(rule("all", "allow", "true"))

    own = rule("small", "ask", "args.cents > 10")
    assert [(each.was, each.verdict) for each in acme.policy.test(text=own).differences] == [("allow", "ask")]
    assert acme.policy.replace(own).text == own
    assert only_wait(acme.start(refunding, 50), "approval").rules == ["tenant: small"]
    assert isinstance(failure_of(acme.start(refunding, 20_000)), Denied)
    assert (acme.start(refunding, 5).result(PATIENCE), governed.start(refunding, 50).result(PATIENCE)) == (5, 50)
    assert "globex" not in repr([acme.policy.review(), acme.policy.check(), acme.policy.test()])
    assert (globex.policy.review().state, governed.policy.test().differences) == ("none", [])
    with pytest.raises(UsageError, match="Only a tenant"):
        governed.policy.replace(own)


def test_a_new_rule_or_a_disabled_tenant_binds_the_next_call(governed, admin_of):
    acme = admin_of(governed, "acme")
    denied, paused = (acme.start(twice, cents) for cents in (50, 5))
    for each in (denied, paused):
        reaches(each, "waiting", "signal")
    acme.policy.replace(rule("no more", "deny", "args.cents > 10"))
    denied.signal("more", 1)
    assert "tenant: no more" in str(failure_of(denied))

    governed.tenants.disable("acme")
    with pytest.raises(BadToken, match="tenant acme is disabled"):
        acme.executions()
    (seen := governed.handle(paused.id)).signal("more", 1)
    assert "tenants enable acme" in reaches(seen, "paused").explanation
    governed.tenants.enable("acme")
    paused.resume()
    assert paused.result(PATIENCE) == 11


def test_past_its_quota_a_tenant_starts_nothing_and_others_go_on(runtime, admin_of):
    acme = admin_of(runtime, "acme", max_unfinished=2)
    first, _ = (acme.options(key=key).start(asking) for key in "ab")
    wait = only_wait(first, "question")
    assert refusal(acme.start, asking).code == refusal(first.fork).code == "quota"
    assert acme.options(key="a").start(asking).id == first.id
    admin_of(runtime, "acme-2").start(asking)
    assert [each.unfinished for each in runtime.tenants.all()] == [2, 1]
    acme.answer(wait.id, "a")
    first.result(PATIENCE)
    acme.start(asking)


def test_a_chosen_workspace_is_the_organizations_alone(tmp_path, admin_of):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "ours").touch()
    (tmp_path / "policy.toml").write_text(ALLOW_ALL)
    with Runtime(workspace="project", policy="policy.toml") as runtime:
        assert len(call(runtime, "list_files")["entries"]) == 1
        assert call(admin_of(runtime, "acme"), "list_files")["entries"] == []


def test_a_tenant_runs_no_command_without_a_sandbox(tmp_path, admin_of):
    (tmp_path / "policy.toml").write_text(ALLOW_ALL)
    with Runtime(sandbox="off", policy="policy.toml") as runtime:
        with pytest.raises(Denied, match="only in a sandbox"):
            call(admin_of(runtime, "acme"), "run_command", command=f"touch {tmp_path}/ran")
        assert runtime.processes.all() == [] and not (tmp_path / "ran").exists()


def test_a_tenant_cannot_update_the_worker(tmp_path, admin_of):
    with Runtime(update_command="touch ran") as runtime:
        acme = admin_of(runtime, "acme")
        acme.approve(only_wait(handle := start(acme, "update_worker", reason="Now."), "approval").id)
        with pytest.raises(ExecutionFailed, match="no tenant may update it"):
            handle.result(PATIENCE)
    assert not (tmp_path / "ran").exists()


def test_a_schedule_says_what_holds_its_tenant_back_and_its_time_stays_owed(admin_of):
    with Runtime(worker=False) as setting_up:
        admin_of(setting_up, "acme", max_unfinished=1)
    Schedule("hourly", asking, cron="@hourly", tenant="acme")
    with Runtime(host=(clock := FakeClock()), lease_seconds=1e6), Runtime(worker=False, tenant="acme") as acme:
        wait = only_wait(handle := acme.start(asking), "question")
        clock.jump(hours=1)
        assert until(lambda: acme.triggers.all()[0].problem) == "quota"
        acme.answer(wait.id, "This.")
        handle.result(PATIENCE)
        clock.jump(minutes=1)
        until(lambda: acme.triggers.all()[0].fired == 1)


def test_triggers_and_channels_belong_to_one_tenant(admin_of, monkeypatch):
    monkeypatch.setenv("HOOK", WEBHOOK_SECRET)
    with Runtime(worker=False) as setting_up:
        admin_of(setting_up, "acme")
    Schedule("hourly", asking, cron="@hourly", tenant="acme")
    with Receiver() as ours, Receiver() as theirs:
        hook = {"service": "webhook", "secret": "HOOK"}
        notify = {"ours": hook | {"url": ours.url}, "theirs": hook | {"url": theirs.url, "tenant": "acme"}}
        with Runtime(notify=notify, host=(clock := FakeClock()), lease_seconds=1e6) as runtime:
            own = runtime.start(asking)
            clock.jump(hours=1)
            until(lambda: ours.received and theirs.received)
            assert (runtime.triggers.all(), admin_of(runtime, "globex").channels.all()) == ([], [])
    assert [each["data"]["execution_id"] for each in ours.received] == [own.id]
    assert all(each["data"]["conversation_id"].startswith("acme::") for each in theirs.received)


@pytest.mark.store("sqlite")
def test_the_command_line_sets_a_tenant_up(cli):
    cli.write("own.toml", rule("careful", "ask", "true"))
    assert cli.json("tenants", "create", "acme", "--max-running", "3")["max_running"] == 3
    assert "1, or none" in cli.run("tenants", "change", "acme", "--max-running", "0", code=2).stderr
    cli.run("tenants", "change", "acme", "--max-running", "none")
    cli.run("policy", "set", "own.toml", INTERLOCK_TENANT="acme")
    assert "tenant: careful" in cli.run("policy", "check", INTERLOCK_TENANT="acme").stdout
    assert [(each["max_running"], each["has_policy"]) for each in cli.json("tenants")] == [(None, True)]
    assert "small letters" in cli.run("tenants", "create", "Acme Inc", code=2).stderr
    assert "for all tenants" in cli.run("serve", INTERLOCK_TENANT="acme", code=2).stderr
