"""Apps, workflows and agents call a plugin by name, through the one gate, for as long as it is on offer."""

import asyncio

import pytest
from support.database import Database
from support.executions import PATIENCE, Latch, failure_of, only_wait, states
from support.models import Scripted, call, results
from support.plugins import Vendor, entries, imports, till, zipped
from support.waiting import until

from interlock import Agent, Denied, Runtime, UsageError, aio, ask, call_plugin, capability, parallel, step, workflow
from interlock.core.errors import InvalidArguments

on_both_stores = pytest.mark.store("sqlite", "postgres")

WITHDRAWALS = {
    "is disabled": lambda plugins: plugins.disable("till"),
    "no longer trusted": lambda plugins: plugins.distrust("acme"),
    "No plugin named": lambda plugins: plugins.remove("till"),
}


def offered(model, request=0):
    return [tool.name for tool in model.offered[request].function_tools]


@on_both_stores
def test_a_button_asks_as_a_models_call_would_and_pays_once(runtime, installed, shop):
    [form] = installed.workbench
    assert [(each.name, each.schema, each.required) for each in form.fields] == [("name", {"type": "string"}, True)]
    handle = runtime.plugins.press("till", "pay", {"name": "a"}, key="click", conversation="desk")
    wait = only_wait(handle, "approval")
    assert (wait.arguments, shop.names) == ({"name": "a", "cents": 250}, [])
    shop.drop_next_reply()  # The plugin's reconciler finds the payment.
    runtime.approve(wait.id)
    until(lambda: handle.snapshot().ended)
    assert handle.result() == "receipt-1"
    assert runtime.plugins.press("till", "pay", {"name": "a"}, key="click").id == handle.id
    assert (states(handle), shop.names) == ([("till.pay", "succeeded")], ["a"])


def test_an_app_can_name_only_what_is_listed_and_claims_nothing(runtime, installed, shop):
    names = ["pay", "till.unlisted", "till.find_payment", "till.pay.fn", "till__pay", "tools:pay", "../till.pay"]
    for name in [*names, "bank.pay", shop.url, "till.pay\n", "", None]:
        with pytest.raises(UsageError):
            runtime.plugins.call(name, {"name": "a"})
    for claim in ("confirmed", "approved", "caller", "url"):
        with pytest.raises(InvalidArguments, match=claim):
            runtime.plugins.call("till.pay", {"name": "a", claim: True})
    with pytest.raises(InvalidArguments, match="no field 'cents'"):
        runtime.plugins.press("till", "pay", {"name": "a", "cents": 10**6})
    assert runtime.executions() == []

    error = failure_of(runtime.plugins.call("till.pay_for_agents", {"name": "a"}))
    assert (type(error), "audience" in str(error), shop.names) == (Denied, True, [])


def test_a_workflow_gets_plain_data_sync_or_async(runtime, installed):
    @workflow
    def one() -> list:
        with pytest.raises(InvalidArguments, match="count"):
            call_plugin("till.quote", count="many")
        with pytest.raises(InvalidArguments, match="Did you mean 'quote'"):
            call_plugin("till.qoute", count=1)
        return [call_plugin("till.quote", count=2)]

    @workflow
    async def two() -> list:
        return await asyncio.gather(*(aio.call_plugin("till.quote", count=count) for count in (1, 3)))

    assert [runtime.start(each).result(PATIENCE) for each in (one, two)] == [["5.00"], ["2.50", "7.50"]]


def test_an_agent_is_offered_its_plugins_and_no_others(runtime, vendor, installed, shop, caplog):
    for name in ("other", "narrow", "off"):
        runtime.plugins.install(vendor.sign(till(shop, name)))
    runtime.plugins.disable("off")
    guesses = ["other__pay", "narrow__pay", "till__unlisted", "till__pay_for_apps", "off__pay", "till.pay"]
    model = Scripted([call("till__pay", name="a"), *(call(each, name="guess") for each in guesses)], "Done.")
    handle = runtime.start(Agent("clerk", model=model, plugins=["off", "absent", "till", "narrow.quote"]), "Pay.")
    runtime.approve(only_wait(handle, "approval").id)
    assert (handle.result(PATIENCE), shop.names) == ("Done.", ["a"])
    assert offered(model) == ["till__pay", "till__quote", "till__pay_for_agents", "narrow__quote"]
    expected = ["receipt-1", "no tool", "no tool", "no capability", "audience", "is disabled", "no tool"]
    assert [word for word, text in zip(expected, results(model.requests[-1]), strict=True) if word not in text] == []
    assert "unlisted" not in repr([event.data for event in handle.events()])
    assert "goes without the plugin off. The plugin off is disabled" in caplog.text


def test_a_plugin_cannot_take_the_name_of_an_agents_own_tool(runtime, installed, shop):
    own = capability(lambda name: "own", name="till__pay", operation="query")
    model = Scripted(call("till__pay", name="a"), "Done.")
    runtime.start(Agent("clerk", model=model, capabilities=[own], plugins=["till"]), "Pay.").result(PATIENCE)
    assert (results(model.requests[-1]), offered(model).count("till__pay"), shop.names) == (["own"], 1, [])


@on_both_stores
@pytest.mark.parametrize("why", [*WITHDRAWALS, "not the version"])
def test_the_gate_stops_an_approved_call_of_an_attempt_that_is_running(runtime, vendor, installed, shop, why):
    latch = Latch()
    hold = step(lambda: latch(), name="hold", operation="query")
    job = workflow(lambda: parallel({"hold": hold, "pay": lambda: call_plugin("till.pay", name="a")}), name="job")
    handle = runtime.start(job)
    latch.reached()
    [wait] = until(runtime.inbox)
    WITHDRAWALS.get(why, lambda plugins: plugins.install(vendor.sign(till(shop, version="2"))))(runtime.plugins)
    runtime.approve(wait.id)
    [effect] = until(lambda: [each for each in handle.snapshot().effects if each.state in ("not_started", "succeeded")])
    latch.open()
    assert (effect.name, effect.state, shop.names) == ("till.pay", "not_started", [])
    assert why in str(failure_of(handle))


@pytest.mark.parametrize("why", WITHDRAWALS)
def test_an_approval_does_not_outlive_the_plugin(runtime, installed, shop, why):
    model = Scripted(call("till__quote", count=1), call("till__pay", name="a"), "Sorry.")
    handles = [
        runtime.start(Agent("clerk", model=model, plugins=["till"]), "Pay."),
        runtime.plugins.call("till.pay", {"name": "b"}),
    ]
    waits = [only_wait(each, "approval") for each in handles]
    until(lambda: not runtime._parts.worker.attempts)
    WITHDRAWALS[why](runtime.plugins)
    for wait in waits:
        runtime.approve(wait.id)
    assert handles[0].result(PATIENCE) == "Sorry."
    quoted, refused = results(model.requests[-1])
    assert ("2.50" in quoted, why in refused, offered(model, -1)) == (True, True, [])
    assert why in str(failure_of(handles[1]))
    assert shop.names == []


def test_an_edited_call_replays_without_its_plugin(runtime, installed, shop):
    @workflow
    def job() -> list:
        return [call_plugin("till.pay", name="a"), ask("Go on?")]

    handle = runtime.start(job)
    runtime.approve(only_wait(handle, "approval").id, arguments={"name": "edited"})
    question = only_wait(handle, "question")
    until(lambda: not runtime._parts.worker.attempts)
    runtime.plugins.remove("till")
    runtime.answer(question.id, "yes")
    assert (handle.result(PATIENCE), shop.names) == (["receipt-1", "yes"], ["edited"])


def test_a_withdrawal_is_named_as_the_rule_and_no_edit_gets_past_it(runtime, installed, shop):
    handle = runtime.plugins.call("till.pay", {"name": "a"})
    wait = only_wait(handle, "approval")
    until(lambda: not runtime._parts.worker.attempts)
    runtime.plugins.disable("till")
    runtime.approve(wait.id, arguments={"name": "edited"})
    snapshot = handle.wait(PATIENCE)
    assert (snapshot.status, [each.rule for each in snapshot.effects], shop.names) == ("failed", ["plugin"], [])

    runtime.plugins.enable("till")
    again = runtime.handle(handle.retry().execution_id)
    runtime.approve(only_wait(again, "approval").id)
    assert (again.result(PATIENCE), len(shop.ledger)) == ("receipt-1", 1)


def test_another_version_needs_another_approval(runtime, vendor, installed, shop):
    handle = runtime.plugins.call("till.pay", {"name": "a"})
    first = only_wait(handle, "approval")
    until(lambda: not runtime._parts.worker.attempts)
    runtime.plugins.install(vendor.sign(till(shop, version="2.0")))
    runtime.approve(first.id)
    second = only_wait(handle, "approval")
    assert (second.id != first.id, shop.names) == (True, [])
    runtime.approve(second.id)
    assert (handle.result(PATIENCE), shop.names) == ("receipt-1", ["a"])


def test_a_replay_is_the_same_whatever_has_become_of_the_plugin(runtime, installed):
    def quote(count):
        try:
            return call_plugin("till.quote", count=count)
        except (Denied, InvalidArguments) as error:
            return type(error).__name__

    @workflow
    def job() -> list:
        return [(quote(count), ask("Go on?"))[0] for count in (1, "many", 3, 4)]

    handle = runtime.start(job)
    for switch in (runtime.plugins.enable, runtime.plugins.disable, runtime.plugins.enable, runtime.plugins.remove):
        wait = only_wait(handle, "question")
        until(lambda: not runtime._parts.worker.attempts)
        switch("till")
        runtime.answer(wait.id, "yes")
    assert handle.result(PATIENCE) == ["2.50", "InvalidArguments", "Denied", "10.00"]


def test_a_doubtful_write_stays_doubtful_when_its_plugin_is_disabled(runtime, installed, shop):
    def lose(payment):
        raise ConnectionError

    shop.before_write = lose
    handle = runtime.plugins.call("till.pay", {"name": "a"})
    runtime.approve(only_wait(handle, "approval").id)
    wait = only_wait(handle, "reconciliation")
    until(lambda: not runtime._parts.worker.attempts)
    runtime.plugins.disable("till")
    runtime.resolve(wait.effect_id, "check")
    runtime.until_idle(PATIENCE)
    assert states(handle) == [("till.pay", "unknown")]
    runtime.resolve(wait.effect_id, "applied", result="by hand")
    assert handle.result(PATIENCE) == "by hand"


APP = """
from interlock import ask, call_plugin, workflow

@workflow
def job():
    ask("Go on?")
    return call_plugin("{plugin}.quote", count={count})
"""


@on_both_stores
def test_another_process_verifies_for_itself_and_old_code_gets_no_old_plugin(cli, tmp_path, shop):
    with Runtime(worker=False) as runtime, Database() as database:
        vendor = Vendor(tmp_path).trusted_by(runtime)
        for name in ("till", "edited", "good"):
            runtime.plugins.install(vendor.sign(till(shop, name)))
        cli.write("app.py", APP.format(plugin="till", count=1))
        old = cli.json("run", "app.py:job", code=3)
        cli.write("app.py", APP.format(plugin="good", count=2))
        edited, good = (runtime.plugins.call(f"{name}.quote", {"count": 4}) for name in ("edited", "good"))
        runtime.answer(old["waits"][0]["id"], "yes")
        runtime.plugins.disable("till")
        body = zipped((entries(vendor.sign(till(shop, "edited"))) | {"tools.py": till(shop)["tools.py"]}).items())
        mark = "%s" if database.is_postgres else "?"
        database.execute(f"update plugin_archives set body = {mark} where name = 'edited'", (body,))
        before = imports()

        cli.run("worker", "app.py", "--until-idle")
        assert (good.result(0), imports()) == ("10.00", [*before, "good 1.0"])
        assert "'tools.py' was changed" in str(failure_of(edited))
        assert "till is disabled" in str(failure_of(runtime.handle(old["id"])))


NEEDY = """
from interlock import Agent, ask, call_plugin, workflow

clerk = Agent("clerk", model="test", plugins=["till.quote"])

@workflow
def job():
    first = call_plugin("till.quote", count=1)
    ask("Go on?")
    try:
        return [first, call_plugin("till.pay", name="a")]
    except Exception:
        return "gave up"
"""


def test_a_worker_that_lacks_a_plugins_library_pauses_and_loses_nothing(cli, tmp_path, shop, monkeypatch):
    library = cli.write("till_client.py", "")
    monkeypatch.syspath_prepend(library.parent)
    cli.write("app.py", NEEDY)
    files = till(shop)
    with Runtime(worker=False) as runtime:
        vendor = Vendor(tmp_path).trusted_by(runtime)
        runtime.plugins.install(vendor.sign(files | {"tools.py": "import till_client" + files["tools.py"]}))
        job = runtime.handle(cli.json("run", "app.py:job", code=3)["id"])
        runtime.answer(only_wait(job, "question").id, "yes")
        button = runtime.plugins.call("till.pay", {"name": "b"})
        library.unlink()
        turn = cli.json("run", "app.py:clerk", "Quote.", code=3)
        assert (turn["reason"], turn["effects"]) == ("plugin_broken", [])
        cli.run("worker", "app.py", "--until-idle")
        for handle in (job, button):
            assert (handle.snapshot().status, handle.snapshot().reason) == ("paused", "plugin_broken")
        assert (states(job), states(button)) == ([("till.quote", "succeeded")], [])
        library.touch()
    with Runtime() as runtime:
        (button := runtime.handle(button.id)).resume()
        runtime.approve(only_wait(button, "approval").id)
        assert (button.result(PATIENCE), shop.names) == ("receipt-1", ["b"])
