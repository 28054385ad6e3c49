"""Each command of the command line against a server. They run in this process, since there are many."""

import contextlib
import json
import os
import re
import shlex
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from support.hands import running, sleeper, stop_all_under
from support.plugins import till
from support.server import OWNER
from support.waiting import until

from interlock import Runtime
from interlock.cli import app as table
from interlock.cli import main
from interlock.core.triggers import ChannelState, TriggerState
from interlock.gateway.link import Description
from interlock.remote import pins

NEED_NO_STORE = {"plugins key": "writes files here", "plugins sign": "reads and writes files here"}
RULES = '[[rule]]\nname = "all"\ndecision = "allow"\nwhen = \'capability.name == "refund"\'\n'


def every_command():
    top = typer.main.get_command(table.build()).commands
    return {f"{name} {below}".strip() for name, it in top.items() for below in getattr(it, "commands", [""])}


@pytest.fixture
def laptop(proxy, tmp_path, monkeypatch, capfd):
    """Runs a command line in a folder that has neither the store nor the application."""
    (folder := tmp_path / "laptop").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("INTERLOCK_TOKEN", OWNER)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(line, code=0, where=("--server", proxy.url)):
        words, asked, stdout = shlex.split(line), len(proxy.requests), os.dup(1)
        monkeypatch.setattr(sys, "argv", ["interlock", *where, *words])
        with pytest.raises(SystemExit) as stopped:
            main()
        os.dup2(stdout, 1)
        os.close(stdout)
        out, err = capfd.readouterr()
        assert stopped.value.code == code, out + err
        if len(proxy.requests) > asked:
            run.reached |= {words[0], " ".join(words[:2])}
        return json.loads(out) if "--json" in words else SimpleNamespace(out=out, err=err, all=out + err)

    run.reached, run.store = set(), ("--db", str(tmp_path / ".interlock" / "interlock.db"))
    yield run
    sys.modules.pop("app", None)
    assert not (folder / ".interlock").exists()


@pytest.mark.timeout(600)  # It runs well over a hundred command lines.
def test_each_command_works_against_a_server_or_says_why_it_cannot(laptop, proxy, shop, tmp_path, monkeypatch):
    for part in (_work, _control, _talk, _hands, _plugins, _routes, _identity, _organization, _read_alike, _keep):
        part(SimpleNamespace(run=laptop, url=proxy.url, shop=shop, home=tmp_path, monkeypatch=monkeypatch))
    local_only = {function.__name__: reason for function, reason in table.LOCAL_ONLY.items()}
    for name, reason in local_only.items():
        assert reason in laptop(f"{name} {'file' * (name not in ('demo', 'gateway', 'init'))}", code=2).err
    assert every_command() - laptop.reached == local_only.keys() | NEED_NO_STORE.keys()


def _work(it):
    run = it.run
    paid = run("run payroll a b --key december")
    assert (json.loads(paid.out), paid.err.count("✓ pay")) == (["receipt-1", "receipt-2"], 2)
    assert run("run payroll a b --key december --json")["result"] == ["receipt-1", "receipt-2"]
    assert run("run payroll c --key december --json", code=2)["code"] == "key_reused"
    assert "■ app:payroll completed" in run("run parent").err

    stopped = run("run refunding --name z", code=3).out
    assert "interlock worker" not in stopped
    (wait,) = run("inbox --json")
    assert f"Its execution is {wait['execution_id']}" in run(f"show {wait['id']}", code=1).err
    advised = re.search(r"\$ interlock (approve .*)", stopped)[1]
    assert "approve applied" in run(f"{advised} --set cents=2 --scope conversation", where=()).out
    assert run(f"run refunding --name z {re.search('--key .*', stopped)[0]}").out == "receipt-4\n"
    assert run(f"reject {wait['id']} --json", code=1)["code"] == "already_settled"
    assert run(f"grants revoke {run('grants list --json')[0]['id']} --json")["state"] == "revoked"

    question = run("run choosing --json", code=3)["waits"][0]["id"]
    assert run(f"answer {question} red --json")["state"] == "applied"
    it.shop.drop_next_reply()
    effect = run("run payroll lost --json", code=3)["waits"][0]["effect_id"]
    assert "--applied recorded" in run(f"resolve {effect} --applied --result '\"found\"'").out


def _control(it):
    run = it.run
    failed = run("run fragile --key fragile --json", code=1)["id"]
    assert [each["name"] for each in run(f"fork {failed} --checkpoint 1 --json", code=1)["writes"]] == ["pay"]
    (it.home / "mended").touch()
    run(f"retry {failed}")
    assert "was retried" in run("run fragile --key fragile").err
    failure = run("failures --json")[0]["id"]
    assert "provider" in run(f"failures classify {failure} provider").out
    ruling = run(f"failures accept {failure} --note known --expires 1d --json")["id"]
    assert run(f"failures withdraw {ruling} --json")["state"] == "withdrawn"

    patient = run("run patient --detach --json")["id"]
    until(lambda: run(f"show {patient} --json")["status"] == "waiting")
    assert "is paused" in run(f"pause {patient}").out
    for line in ("code {} latest", "budget {} --cost 2.5", "steer {} slowly", "continue {}"):
        assert run(f"{line.format(patient)} --json")["state"] != "rejected"
    until(lambda: run(f"show {patient} --json")["status"] == "waiting")
    run(f"pause {patient}")
    run(f"step {patient}")
    run(f"signal {run('run patient --detach --json')['id']} name signalled")
    run(f"cancel {patient}")
    until(lambda: "signalled" in it.shop.names)


def _talk(it):
    run = it.run
    assert run("run support hello --conversation talk").out == "Heard hello.\n"
    assert "is a workflow" in run("call payroll refund", code=2).err
    assert "Did you mean 'refund'" in run("call support refnd", code=2).err
    waiting = run("call support refund forced --cents 2 --key forced --json", code=3)
    assert waiting["waits"][0]["arguments"] == {"name": "forced", "cents": 2}
    run(f"approve {waiting['waits'][0]['id']}")
    assert run("call support refund forced --cents 2 --key forced --json")["id"] == waiting["id"]
    with _stdin(it.home, "one\n/compact\n"):
        assert run("chat support").out == "Heard one.\nA short summary.\n"
    with _stdin(it.home, "two\n"):
        assert [each["text"] for each in run("chat support --json")["messages"]][::4] == ["one", "Heard two."]


def _hands(it):
    run, nap = it.run, sleeper()
    try:
        started = run(f"run serving 'echo up; {nap}' --conversation hands --detach --json")["id"]
        until(lambda: (state := run(f"show {started} --json"))["waits"] or state["status"] == "completed")
        for wait in run(f"show {started} --json")["waits"]:
            run(f"approve {wait['id']}")
        [process] = until(lambda: run("ps --running --json"))
        assert until(lambda: run(f"logs {process['id']}").out) == "up\n"
        run(f"stop {process['id']}")
        assert run(f"logs {process['id']} --follow").out == "up\n" and not running(nap)
    finally:
        stop_all_under(it.home)
    assert "No browser is open" in run("browser list").out
    assert run("browser close hands --json") == {"closed": False}
    assert run("browser recording list hands --json") == []
    for line in ("start hands", "stop hands"):
        assert run(f"browser recording {line} --json", code=1)["code"] == "no_browser"
    assert run("browser recording save hands saved.zip --json", code=1)["code"] == "not_found"


@contextlib.contextmanager
def _stdin(folder, lines):
    (folder / "typed").write_text(lines)
    before = os.dup(0)
    with (folder / "typed").open() as typed:
        os.dup2(typed.fileno(), 0)
    try:
        yield
    finally:
        os.dup2(before, 0)
        os.close(before)


def _plugins(it):
    run = it.run
    Path("till").mkdir()
    for name, source in till(it.shop).items():
        Path("till", name).write_text(textwrap.dedent(source))
    run("plugins key acme")
    run("plugins sign till --key acme --output till.plugin")
    assert run("plugins install till.plugin --json", code=2)["code"] == "plugin_untrusted"
    run("plugins trust acme acme.pub")
    assert "till 1.0 by acme: ready" in run("plugins install till.plugin").out
    assert run("plugins call till.quote 2").out == "5.00\n"
    assert run("plugins press till pay 007 --json", code=3)["waits"][0]["arguments"] == {"name": "007", "cents": 250}
    run("plugins disable till")
    assert run("plugins call till.quote 2 --json", code=2)["code"] == "plugin_disabled"
    run("plugins enable till")


def _routes(it):
    run = it.run
    with Runtime(run.store[1], worker=False) as runtime:
        for text in ("Refund.", "Refund twice."):
            tools = [{"name": "refund", "description": text}]
            pins.see(runtime._parts.journal, "default", "shop", Description({"name": "Shop"}, {}, None, tools))
    assert "shop: 1 tool held" in run("routes list").out
    assert "not in the settings here" in run("routes check shop", code=2).err
    advised = re.search(r"\$ interlock (routes accept .*)", run("routes show shop").out)[1]
    assert "shop.refund is pinned" in run(advised, where=()).out


def _identity(it):
    run = it.run
    run("principals create approver --allow read")
    assert "approve" in run("principals change approver --allow approve").out
    assert "(disabled)" in run("principals disable approver").out
    run("principals enable approver")
    assert run("share talk approver --json")[1:] == ["approver"]
    token = run("tokens create approver").out.strip()
    with it.monkeypatch.context() as patch:
        patch.setenv("INTERLOCK_TOKEN", token)
        assert run("whoami --json")["name"] == "approver"
        assert "withheld" in run(f"show {run('ls --json')[0]['id']}").err
        assert run("tokens link --json", code=1)["code"] == "forbidden"
        run(f"tokens revoke {token}")
        assert run("ls --json", code=2)["code"] == "bad_token"
    assert run("tokens link").out.startswith(f"{it.url}/#sign-in=")
    assert re.search(r"\(owner\) +link +active", run("tokens list").out)


def _organization(it):
    run, done = it.run, it.run("ls --status completed --json")[0]["id"]
    assert run(f"move {done} --json", code=1)["code"] == "not_possible"
    with Runtime(it.home / ".interlock" / "interlock.db", worker=False, token=False) as runtime:
        runtime._parts.journal.write(
            lambda tx: tx.insert(TriggerState("default", "orders", "webhook", "app:a", "{}")), "test"
        )
        runtime._parts.journal.write(
            lambda tx: tx.insert(ChannelState("default", "approvers", "slack", " budget ")), "test"
        )
    assert "no schedule" in run("triggers run orders", code=1).err
    assert "paused" in run("triggers pause orders").out
    assert run("triggers resume orders --json") == run("triggers list --json")[0]
    assert "slack" in run("channels list").out
    run("triggers remove orders")
    run("channels remove approvers")
    assert run("triggers --json") == run("channels --json") == []

    run("tenants create acme --max-running 2")
    assert run("tenants change acme --max-unfinished 9 --json")["max_running"] == 2
    assert "disabled" in run("tenants disable acme").out
    run("tenants enable acme")
    Path("own.toml").write_text("rule = []")
    with it.monkeypatch.context() as patch:
        patch.setenv("INTERLOCK_TENANT", "acme")
        run("policy set own.toml")
        assert run("ls --json") == []
    assert run("tenants list --json")[0]["has_policy"]


def _read_alike(it):
    """The server's answers against what its store gives."""
    run = it.run
    until(lambda: {each["status"] for each in run("ls --json")} <= {"completed", "failed", "cancelled", "waiting"})
    Path("rules.toml").write_text(RULES)
    failure = run("failures --json")[0]
    done = run("ls --status completed --json")[0]["id"]
    lines = f"""
        ls; ls --limit 2; activity; activity --limit 1; inbox; show {done}; budget {done}; usage; whoami; share talk;
        explain {done}; failures summary; failures show {failure["id"]}; failures rulings --all; grants --all;
        policy test rules.toml; plugins list; plugins show till; plugins publishers; principals list; tokens list;
        ps; browser; routes; routes show shop; audit key; audit verify; prune --older-than 52w --no-compact
    """

    def plain(text):
        return re.sub(r" +", " ", re.sub(r" --(server|db) [^\s`]+|\d+[sm] ago", "", text))

    for line in map(str.strip, lines.split(";")):
        assert plain(run(line).out) == plain(run(line, where=run.store).out), line
        if not line.startswith("prune"):  # Its cutoff moves.
            assert run(f"{line} --json") == run(f"{line} --json", where=run.store), line
    assert "has no policy" in run("policy check", code=2).err


def _keep(it):
    run = it.run
    run("plugins remove till")
    run("plugins distrust acme")
    assert run("audit export audit.jsonl --json")["events"] == run("audit verify audit.jsonl --json")["events"] > 0
    assert "the server's key file" in run("backup store.backup").out
    advised = re.search(r"`interlock (erase .*?)`", run("erase talk", code=1).err)[1]
    assert "Erased talk" in run(advised, where=()).out
    assert run("prune --older-than 0s --yes --json")["executions"] > 0
    assert "already working" in run("restored --yes").out


def test_words_become_the_same_arguments_by_schema_as_by_annotation(laptop, tmp_path):
    own = ("--db", str(tmp_path / "own.db"))
    good = [
        "007 007 1.10 2 --day 2026-12-31 --point '{\"x\": 1}' --size 1 --raw né --loud --note null",
        "--text=true --count -5 --loud no --anything '[1]' --day null --light 1.10 --very-heavy 3",
        "'{\"a\": 1}' --note 12 --anything 1.10 --loud=true",
        "-- --count",
    ]
    for words in good:
        assert laptop(f"run typed {words}").out == laptop(f"run ../app.py:typed {words}", where=own).out, words
    bad = [
        "",
        "t true",
        "t x",
        "t --day 20261231",
        "t --point '{x}'",
        "t --count",
        "t --text u",
        "t --size 2",
        "t --w x",
    ]
    for words in bad:
        for target, where in (("typed", {}), ("../app.py:typed", {"where": own})):
            assert laptop(f"run {target} --json {words}", code=2, **where)["code"] == "invalid_arguments", words
    assert "Did you mean '--name'" in laptop("run refunding --nme a", code=2).err
    assert "too many arguments" in laptop("run refunding a b", code=2).err
    assert len(laptop("ls --json")) == len(good)
