"""Policies, edits and grants from the command line."""

import pytest
from support.executions import only_wait
from support.plugins import Vendor

APP = """
from support import shop

from interlock import capability, workflow


@capability(risk="high")
def refund(cents: int, order_id: str = "A1") -> str:
    return shop.pay({url!r}, [cents, order_id])


@workflow
def refunds(*amounts: int) -> None:
    for cents in amounts:
        refund(cents)
"""
POLICY = """
[[rule]]
name = "small refunds"
decision = "allow"
when = 'capability.name == "refund" && args.cents <= 2000'
"""


@pytest.fixture(autouse=True)
def app(cli, shop):
    cli.write("app.py", APP.format(url=shop.url))
    cli.write("policy.toml", POLICY)


def test_a_policy_is_checked_enforced_shown_and_tried(cli, shop):
    cli.write("typo.toml", POLICY.replace("capability.name", "capability.nmae"))
    refused = cli.run("run", "app.py:refunds", "1", code=2, INTERLOCK_POLICY="typo.toml")
    assert "Did you mean 'name'?" in refused.stderr
    assert cli.json("--json", "policy", "check", "typo.toml", code=2)["code"] == "bad_policy"

    state = cli.json("run", "app.py:refunds", "1", "5000", code=3, INTERLOCK_POLICY="policy.toml")
    edit = ("--set", "cents=50", "--set", "order_id=17", "--scope", "conversation", "--expires", "1w")
    [grant_id, *_] = cli.run("approve", state["waits"][0]["id"], *edit).stdout.splitlines()[-1].split()
    cli.run("worker", "app.py", "--until-idle")
    assert shop.names == [[1, "A1"], [50, "17"]]
    shown = cli.run("show", state["id"]).stdout
    assert "[allowed by rule: small refunds]" in shown
    assert 'refund(cents=5000, order_id="A1") planned' in shown
    assert 'refund(cents=50, order_id="17") is how' in shown
    [row] = cli.run("policy", "test", "policy.toml").stdout.splitlines()[1:-1]
    assert "ask (high_risk)  allow (small refunds)" in row
    assert cli.json("--json", "grants", "revoke", grant_id[:6])["state"] == "revoked"


def test_the_terminal_offers_an_edit_and_a_grant(cli, shop):
    terminal = cli.terminal("run", "app.py:refunds", "500", "1", "2", "99")
    for prompt, line in [
        *[("Approve?", "edit"), ("cents (Enter keeps 500)", "50"), ("order_id", ""), ("like this?", "yes")],
        *[("A comment", ""), ("Approve?", "always"), ("In this", "conversation"), ("Only when", "args.cents < 10")],
        *[("For how long", "1h")],
    ]:
        terminal.reply(prompt, line)
    terminal.expect_exact("holds only when")
    terminal.reply("Approve?", "later")
    assert terminal.finish() == 3
    assert [cents for cents, _ in shop.names] == [50, 1, 2]
    assert "args.cents < 10" in cli.run("grants").stdout


def test_the_terminal_offers_no_approval_to_whoever_is_barred(cli, shop):
    cli.write("policy.toml", POLICY.replace("allow", "ask") + "self_approval = false")
    cli.write("interlock.toml", 'policy = "policy.toml"')
    terminal = cli.terminal("run", "app.py:refunds", "1")
    terminal.reply("[refuse/later]", "later")
    assert (terminal.finish(), shop.names) == (3, [])
    card = cli.run("inbox").stdout
    assert "$ interlock approve" not in card and "with their INTERLOCK_TOKEN set: interlock approve" in card


def test_a_plugins_call_is_said_to_need_no_app(cli, runtime, tmp_path):
    tools = "from interlock import capability\n\n@capability\ndef ring() -> None: ..."
    files = {"plugin.toml": 'name = "till"\nversion = "1"\ncapabilities = ["tools:ring"]', "tools.py": tools}
    runtime.plugins.install(Vendor(tmp_path).trusted_by(runtime).sign(files))
    wait = only_wait(runtime.plugins.call("till.ring", {}), "approval")
    runtime.close()
    assert "`interlock worker`" in cli.run("approve", wait.id).stdout
