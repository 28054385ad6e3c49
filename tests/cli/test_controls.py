"""Commands that take hold of an execution."""

import shlex
from pathlib import Path

import pytest

from interlock import Runtime, workflow


@pytest.fixture
def work(cli, app):
    return lambda: cli.run("worker", "app.py", "--until-idle")


def test_pause_step_and_continue(cli, shop, work):
    queued = cli.json("run", "app.py:payroll", "a", "b", "c", "--detach")["id"]
    receipt = cli.json("pause", queued[:6])
    assert (receipt["kind"], receipt["state"], receipt["execution_id"]) == ("pause", "applied", queued)
    assert cli.json("step", queued)["state"] == "accepted"
    work()
    assert shop.names == ["a"]
    assert "interlock worker app.py" in cli.run("continue", queued).stdout
    work()
    assert shop.names == ["a", "b", "c"]


def test_steer_and_signal(cli, app, work):
    app("""
        @workflow
        def listening() -> list:
            return [receive("go on"), receive("count", int), steers()]
    """)
    queued = cli.json("run", "app.py:listening", "--detach")["id"]
    cli.run("signal", queued, "count", "-3")
    cli.run("steer", queued, "-be brief")
    work()
    assert f"interlock signal {queued} 'go on' VALUE" in cli.run("show", queued).stdout
    cli.run("signal", queued, "go on", '{"a": [1]}')
    work()
    assert cli.json("show", queued)["result"] == [{"a": [1]}, -3, ["-be brief"]]


def test_cancel_closes_the_approval(cli, app, shop):
    waiting = cli.json("run", "app.py:refunding", "--key", "k", code=3)
    cli.run("cancel", waiting["id"])
    assert cli.json("approve", waiting["waits"][0]["id"], code=1)["code"] == "closed"
    assert cli.json("run", "app.py:refunding", "--key", "k", code=1)["status"] == "cancelled"
    assert shop.names == []


def test_reject_passes_its_comment_on(cli, app, shop):
    (wait,) = cli.json("run", "app.py:refunding", "--key", "k", code=3)["waits"]
    cli.run("reject", wait["id"], "--comment", "Too much.")
    assert "Too much." in cli.json("run", "app.py:refunding", "--key", "k", code=1)["error"]
    assert shop.names == []


def test_retry_keeps_what_was_done(cli, shop, work):
    failed = cli.json("run", "app.py:fragile", code=1)
    Path("mended").touch()
    new = cli.json("retry", failed["id"])["execution_id"]
    work()
    assert (cli.json("show", new)["result"], shop.names) == ("receipt-1", ["a"])
    assert "Inherited" in cli.run("show", new).stdout


def test_fork_lists_the_writes_at_risk_until_they_are_accepted(cli, shop, work):
    done = cli.json("run", "app.py:payroll", "a", "b")
    fork = ("fork", done["id"], "--before", done["effects"][1]["id"][:8])
    refusal = cli.json(*fork, code=1)
    assert (refusal["code"], [write["arguments"] for write in refusal["writes"]]) == ("writes_at_risk", [{"name": "b"}])
    assert 'pay(name="b")' in cli.run(*fork, code=1).stderr
    assert cli.json("fork", done["id"], code=1)["code"] == "not_confirmed"
    assert len(cli.json("ls")) == 1

    new = cli.json(*shlex.split(refusal["error"].split("`")[1])[1:])["execution_id"]
    work()
    assert cli.json("show", new)["result"] == ["receipt-1", "receipt-3"]
    assert shop.names == ["a", "b", "b"]


def test_fork_is_refused_while_a_write_is_unknown(cli, app, shop):
    shop.drop_next_reply()
    stuck = cli.json("run", "app.py:payroll", "a", code=3)
    for confirmed in ([], ["--yes"]):
        refusal = cli.json("fork", stuck["id"], "--before", stuck["effects"][0]["id"], *confirmed, code=1)
        assert refusal["code"] == "unsettled_write"
    assert len(cli.json("ls")) == 1


def test_a_budget_is_shown_and_raised(cli, shop, work):
    stopped = cli.json("run", "app.py:payroll", "a", "b", "c", "--budget", "effects=1", code=3)
    view = cli.json("budget", stopped["id"])
    assert (view["used"]["effects"], view["limits"], view["spent"]) == (1, {"effects": 1}, ["effects"])
    assert "effects 1 1 spent" in " ".join(cli.run("budget", stopped["id"]).stdout.split())
    assert cli.json("budget", stopped["id"], "--effects", "lots", code=2)["code"] == "usage"
    cli.run("budget", stopped["id"], "--effects", "2")
    work()
    assert shop.names == ["a", "b"]
    cli.run("budget", stopped["id"], "--effects", "none")
    work()
    assert shop.names == ["a", "b", "c"]


def test_refusals_have_a_code_and_change_nothing(cli, app):
    other = cli.json("run", "app.py:payroll", "a")
    waiting = cli.json("run", "app.py:refunding", code=3)
    target, stale = waiting["id"], str(waiting["version"])
    pause = ("pause", target, "--command-id", "c1", "--expected-version", stale)
    assert cli.json(*pause) == cli.json(*pause)
    before = cli.json("show", target)
    for code, words in [
        ("stale_version", ["continue", target, "--expected-version", stale]),
        ("stale_version", ["approve", waiting["waits"][0]["id"], "--expected-version", stale]),
        ("command_id_reused", ["cancel", target, "--command-id", "c1"]),
        ("not_possible", ["retry", target]),
        ("bad_checkpoint", ["fork", target, "--checkpoint", "999", "--yes"]),
        ("bad_checkpoint", ["fork", target, "--before", other["effects"][0]["id"]]),
    ]:
        refusal = cli.json(*words, code=1)
        assert (refusal["state"], refusal["code"]) == ("rejected", code)
        assert refusal["error"].endswith(".")
    after = cli.json("show", target)
    assert {**after, "budget": None} == {**before, "budget": None}
    assert len(cli.json("ls")) == 2


def test_activity_puts_what_needs_a_person_first(cli, app):
    waiting = cli.json("run", "app.py:refunding", code=3)["id"]
    queued = cli.json("run", "app.py:payroll", "--detach")["id"]
    done = cli.json("run", "app.py:payroll")["id"]
    rows = [(each["id"], each["group"]) for each in cli.json("activity")]
    assert rows == [(waiting, "needs_attention"), (queued, "in_progress"), (done, "history")]
    order = ["Needs attention", waiting, "Waiting for approval", "In progress", queued, "History", done]
    assert sorted(order, key=cli.run("activity").stdout.index) == order
    assert [each["id"] for each in cli.json("ls", "--status", "queued")] == [queued]
    assert "more than these 2" in cli.run("ls", "--limit", "2").stderr


def test_the_limit_of_activity_cuts_off_history_only(cli):
    @workflow
    def quick() -> None: ...

    with Runtime(worker=False) as runtime:
        queued = {runtime.start(quick).id for _ in range(130)}
        ended = [runtime.start(quick).cancel().execution_id for _ in range(3)]
    listed = [each["id"] for each in cli.json("activity", "--limit", "2")]
    assert (set(listed[:130]), listed[130:]) == (queued, ended[:0:-1])
    assert "more than these 2" in cli.run("activity", "--limit", "2").stderr


def test_show_gives_the_code_difference_and_code_chooses(cli, app, shop, work):
    source = """
        @workflow
        def greeting() -> str:
            ask("Ready?")
            return {!r}
    """
    app(source.format("[old]"))
    waiting = [cli.json("run", "app.py:greeting", code=3) for _ in range(2)]
    app(source.format("[new]"))
    work()
    changed = [line for line in cli.run("show", waiting[0]["id"]).stdout.splitlines() if "return" in line]
    assert [(line[0], line[-6:-1]) for line in changed] == [("-", "[old]"), ("+", "[new]")]
    for snapshot, choice in zip(waiting, ["keep", "latest"], strict=True):
        cli.run("code", snapshot["id"], choice)
        cli.run("answer", snapshot["waits"][0]["id"], "yes")
    work()
    assert [each["result"] for each in cli.json("ls")] == ["[new]", "[old]"]
    kept, latest = (cli.run("show", each["id"]).stdout for each in waiting)
    assert "The code has changed since it ran" in kept and waiting[0]["revision"] in kept
    assert "The code has changed" not in latest


def test_an_id_of_another_kind_leads_to_the_right_one(cli, app):
    (wait,) = cli.json("run", "app.py:refunding", code=3)["waits"]
    assert f"Its execution is {wait['execution_id']}" in cli.run("show", wait["id"], code=1).stderr


def test_the_version(cli):
    assert cli.run("--version").stdout.startswith("interlock 0.")


def test_all_that_a_restore_paused_is_continued_at_once_and_nothing_else(cli):
    @workflow
    def quick() -> None: ...

    with Runtime(worker=False) as runtime:
        by_hand, stepping, resumed, *others = [runtime.start(quick) for _ in range(105)]
        for handle in (by_hand, stepping, resumed):
            handle.pause()
        stepping.step()
        resumed.resume()
        runtime.retention.pause_restored()
        (later := runtime.start(quick)).pause()

        assert cli.json("continue", "--restored", code=1)["code"] == "not_confirmed"
        for words in ([], [resumed.id, "--restored", "--yes"]):
            assert cli.json("continue", *words, code=2)["code"] == "usage"
        assert runtime.executions(status="queued") == []
        receipts = cli.json("continue", "--restored", "--yes")
        assert [each["execution_id"] for each in receipts] == [each.id for each in (resumed, *others)]
        assert {each.id for each in runtime.executions(status="paused")} == {by_hand.id, stepping.id, later.id}
        assert by_hand.id in cli.run("continue", "--restored").stdout
