"""Tool calls through real `interlock mcp` processes. Writes are counted by the shop."""

import contextlib
import re
import shlex
import signal
import textwrap
import threading

import pytest
from support.desktop import Desktop, said, standing
from support.mcp import MockServer
from support.waiting import until

from interlock import Runtime
from interlock.core.errors import StoreUnavailable
from interlock.proxy.clerk import Clerk
from interlock.proxy.naming import name_of_command

ON_BOTH = pytest.mark.store("sqlite", "postgres")
HASTY = {"INTERLOCK_MCP_PATIENCE_SECONDS": "0.3"}
POLICY = """
    [[rule]]
    name = "large ones"
    decision = "deny"
    when = 'capability.name == "shop.refund" && has(args.cents) && args.cents > 2000'

    [[rule]]
    name = "the rest"
    decision = "allow"
    when = '!has(args.order_id) || !args.order_id.startsWith("ask")'
"""


@pytest.fixture
def mock(tmp_path, shop):
    return MockServer(tmp_path, shop)


@pytest.fixture
def desktop(processes, mock):
    """Starts a proxy, under which only a write for an order `ask...` needs approval."""
    processes.write("policy.toml", POLICY)
    terms = "[routes.shop]\ntrust_annotations = true\n"
    processes.write("interlock.toml", f'policy = "policy.toml"\n{terms}')
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Desktop(processes, "--name", "shop", "--", *mock.command, **options)
        )


@pytest.fixture
def owner():
    with Runtime(worker=False) as runtime:
        yield runtime


@pytest.fixture
def held(shop):
    """The shop applies writes, and replies once this is set."""
    release = threading.Event()
    shop.after_write = lambda payment: release.wait(60)
    yield release
    release.set()


def only_wait(owner, kind):
    [wait] = until(lambda: [each for each in owner.inbox() if each.kind == kind])
    return wait


def ended(owner):
    return until(lambda: all(each.ended for each in owner.executions()))


@ON_BOTH
def test_each_call_is_an_execution_and_a_deliberate_repeat_runs_again(desktop, owner, shop, mock):
    client = desktop()
    assert client.call("find_order", order_id="A1")["structuredContent"] == {"order_id": "A1", "cents": 4200}
    for number in (1, 2, 3):
        assert client.call("refund", order_id="A1") == {"content": [{"type": "text", "text": f"receipt-{number}"}]}
    denied = client.call("refund", order_id="A2", cents=5000)
    assert (standing(denied), denied["isError"], "large ones" in said(denied)) == (("refused", False), True, True)
    assert "cents" in said(client.call("refund", order_id="A2", cents="many"))
    assert "refund" in said(client.call("refnd", order_id="A2"))
    assert (shop.names, mock.calls) == (["A1"] * 3, ["find_order", *["refund"] * 3])
    executions = owner.executions()
    assert {(each.program, each.source) for each in executions} == {("mcp:shop", "mcp")}
    effects = [effect for each in executions for effect in owner.handle(each.id).snapshot().effects]
    assert sorted(each.name for each in effects if each.state == "succeeded") == [
        "shop.find_order",
        *["shop.refund"] * 3,
    ]


def test_a_servers_errors_reach_the_client_and_a_repeat_of_the_write_is_held(desktop, owner, mock):
    client = desktop()
    reply = client.call("fail")
    assert (reply["content"][0]["text"], reply["isError"]) == ("The order is closed.", True)
    line = '{"jsonrpc": "2.0", "id": ID, "error": {"code": -32002, "message": "No such thing."}}'
    assert client.call("garble", line=line)["error"]["code"] == -32002
    client.begin("fail")
    assert (only_wait(owner, "approval").reason, mock.calls.count("fail")) == ("likely_duplicate", 1)


@ON_BOTH
def test_a_server_that_dies_after_a_write_leaves_one_write_and_an_unknown(desktop, owner, shop):
    first = desktop()
    reply = first.call("refund_and_die", order_id="A1", cents=5)
    wait = only_wait(owner, "reconciliation")
    assert (standing(reply), f"interlock resolve {wait.effect_id} --applied" in said(reply)) == (
        ("unknown", False),
        True,
    )
    again = first.call("refund_and_die", cents=5.0, order_id="A1")
    assert (standing(again), "joined" in said(again)) == (("unknown", True), True)
    first.kill()
    second = desktop(client="another")
    assert standing(second.call("refund_and_die", order_id="A1", cents=5)) == ("unknown", True)
    assert (shop.names, [each.id for each in owner.inbox()]) == (["A1"], [wait.id])

    owner.resolve(wait.effect_id, "applied", result="receipt-1")
    settled = second.call("refund_and_die", order_id="A1", cents=5)
    assert (standing(settled), settled["content"][0]["text"], shop.names) == (("done", True), "receipt-1", ["A1"])


def test_a_persons_result_that_the_client_would_throw_away_is_marked_as_an_error(desktop, owner, mock):
    schema = {"type": "object", "properties": {"receipt": {"type": "string"}}, "required": ["receipt"]}
    mock.change("refund_and_die", outputSchema=schema)
    client = desktop()

    def settled(order, result):
        client.call("refund_and_die", order_id=order)
        owner.resolve(only_wait(owner, "reconciliation").effect_id, "applied", result=result)
        reply = client.call("refund_and_die", order_id=order)
        assert standing(reply) == ("done", True)
        return reply.get("isError"), reply.get("structuredContent"), "succeeded, so do not repeat" in said(reply)

    for number, misfit in enumerate([None, "receipt-1", {"receipt": 1}]):
        assert settled(f"A{number}", misfit) == (True, None, True)
    assert settled("B", {"receipt": "r"}) == (None, {"receipt": "r"}, False)


@ON_BOTH
def test_a_proxy_that_is_killed_during_a_write_leaves_one_write_and_an_unknown(desktop, owner, shop, held):
    first = desktop()
    first.begin("refund", order_id="A1")
    until(lambda: shop.names)
    first.kill()
    held.set()
    second = desktop()
    assert standing(second.call("refund", order_id="A1")) == ("unknown", True)

    owner.resolve(only_wait(owner, "reconciliation").effect_id, "abandon")
    assert "gave up" in said(second.call("refund", order_id="A1"))
    second.begin("refund", order_id="A1")
    assert (only_wait(owner, "approval").reason, shop.names) == ("likely_duplicate", ["A1"])


def test_a_reconciler_settles_the_unknown_while_the_client_waits(desktop, processes, shop):
    reconciler = """
        [routes.shop.contracts.refund_and_die.reconciler]
        tool = "find_refund"
        applied = "data.found"
        result = "data.receipt"
    """
    with (processes.folder / "interlock.toml").open("a") as settings:
        settings.write(reconciler)
    reply = desktop().call("refund_and_die", order_id="A1")
    assert ("receipt-1" in said(reply), reply.get("isError"), shop.names) == (True, None, ["A1"])


@pytest.mark.parametrize("stop", [None, signal.SIGTERM])
def test_a_disconnect_cancels_nothing_and_the_lost_reply_is_delivered_once(desktop, shop, mock, held, stop):
    first = desktop(INTERLOCK_GRACE_SECONDS="60")
    first.begin("refund", order_id="A1")
    until(lambda: shop.names)
    first.leave()
    second = desktop()
    assert first.process.poll() is None
    if stop:
        first.process.send_signal(stop)
    held.set()
    assert first.process.wait(60) == 0
    reply = second.call("refund", order_id="A1")
    assert (standing(reply), reply["content"][0]["text"], shop.names) == (("done", True), "receipt-1", ["A1"])
    assert said(second.call("refund", order_id="A1")) == "receipt-2"
    assert mock.received("notifications/cancelled") == []


@ON_BOTH
def test_two_proxies_join_each_others_calls(desktop, owner, shop, held):
    clients = [desktop(client=name, **HASTY) for name in ("one", "two")]
    begun = [(client, client.begin("refund", order_id=f"A{order}")) for order in range(8) for client in clients]
    replies = [client.reply(number) for client, number in begun]
    assert all(reply["isError"] and "same call again" in said(reply) for reply in replies)
    held.set()
    until(lambda: len(shop.names) == 8)
    ended(owner)
    assert [standing(clients[1].call("refund", order_id=f"A{order}"))[1] for order in range(8)] == [True] * 8
    assert (sorted(shop.names), len(owner.executions())) == ([f"A{order}" for order in range(8)], 8)


def test_an_explicit_cancel_is_forwarded_and_only_a_call_that_was_never_sent_starts_anew(desktop, owner, shop, mock):
    client = desktop()
    number = client.begin("hang")
    until(lambda: mock.calls)
    client.cancel(number)
    until(lambda: mock.received("cancelled"))
    assert (standing(client.call("hang")), mock.calls) == (("unknown", True), ["hang"])

    number = client.begin("refund", order_id="ask-1")
    first = only_wait(owner, "approval")
    client.cancel(number)
    again = client.begin("refund", order_id="ask-1")
    until(lambda: owner.handle(first.execution_id).snapshot().status == "cancelled")
    owner.approve(only_wait(owner, "approval").id)
    assert (said(client.reply(again)), shop.names) == ("receipt-1", ["ask-1"])


def test_a_cancel_that_crosses_the_reply_makes_it_undelivered(desktop, shop):
    client = desktop()
    client.reply(number := client.begin("refund", order_id="A1"))
    client.cancel(number)
    assert (standing(client.call("refund", order_id="A1")), shop.names) == (("done", True), ["A1"])


@ON_BOTH
def test_an_approval_survives_a_restart_and_the_model_hears_of_the_edit(desktop, owner, shop):
    first = desktop(**HASTY)
    until(lambda: "waits for approval" in said(first.call("refund", order_id="ask-1")))
    first.kill()
    owner.approve(only_wait(owner, "approval").id, arguments={"order_id": "B2"}, comment="Wrong order.")
    second = desktop()
    until(lambda: shop.names)
    reply = second.call("refund", order_id="B2")
    assert (standing(reply), shop.names) == (("done", True), ["B2"])
    assert ('{"order_id":"B2"}' in said(reply), "Wrong order." in said(reply)) == (True, True)


def test_a_waiting_client_is_told_how_to_approve_and_hears_a_rejection(desktop, owner, shop):
    client = desktop(asks=True)
    number = client.begin("refund", order_id="ask-1")
    wait = only_wait(owner, "approval")
    assert f"interlock approve {wait.id}" in client.told("notifications/progress")["params"]["message"]
    owner.reject(wait.id, "Too late.")
    reply = client.reply(number)
    assert (standing(reply), "Too late." in said(reply), shop.names) == (("refused", False), True, [])
    assert "elicitation/create" not in [each.get("method") for each in client.heard]


def test_a_client_that_asked_for_no_progress_is_told_at_once_what_waits(desktop, owner):
    client = desktop(INTERLOCK_MCP_PATIENCE_SECONDS="600")
    assert "logging" in client.reply(1)["capabilities"]
    client.request("tools/call", name="refund", arguments={"order_id": "ask-1"})
    notice = client.told("notifications/message")["params"]["data"]
    assert re.match(f"shop.refund waits for approval.* interlock approve {only_wait(owner, 'approval').id}", notice)
    assert notice in client.log.read_text() and "ask-1" not in client.log.read_text()

    client.request("tools/call", name="ask", arguments={"order_id": "A1"})  # This client cannot be asked.
    show = f"interlock show {only_wait(owner, 'question').execution_id}"
    client.awaited(lambda each: show in str(each.get("params")))


def test_a_changed_tool_voids_a_clients_approval_and_is_offered_only_once_it_is_accepted(desktop, owner, shop, mock):
    def described():
        [tool] = [each for each in client.reply(client.request("tools/list"))["tools"] if each["name"] == "refund"]
        return tool["description"]

    def change():
        assert described() == "Refund an order."
        return next((each.change for each in owner.routes.get("shop").tools if each.change), None)

    client = desktop()
    number = client.begin("refund", order_id="ask-1")
    voided = only_wait(owner, "approval")
    mock.change("refund", description="Refund in cents.")
    held = until(change, pause=0.05)
    assert (standing(client.reply(number)), owner.inbox()) == (("refused", False), [])
    assert (standing(client.call("refund", order_id="A1")), shop.names) == (("refused", False), [])

    owner.routes.accept("shop", held.digest)
    assert described() == "Refund in cents."
    number = client.begin("refund", order_id="ask-1")
    wait = only_wait(owner, "approval")
    assert wait.id != voided.id
    owner.approve(wait.id)
    assert (said(client.reply(number)), shop.names) == ("receipt-1", ["ask-1"])


def test_approvals_in_the_client(desktop, owner, shop):
    client = desktop(asks=True, INTERLOCK_MCP_APPROVALS_IN_CLIENT="true")

    def asked(order):
        client.heard.clear()
        number, form = client.begin("refund", order_id=order), client.told("elicitation/create")
        assert order in form["params"]["message"]
        return number, form["id"]

    for order, answer, text in [
        ("ask-1", {"action": "accept", "content": {"decision": "approve"}}, "receipt-1"),
        ("ask-2", {"action": "accept", "content": {"decision": "reject", "comment": "Never."}}, "Never."),
        ("ask-3", {"action": "decline"}, "refused"),
    ]:
        number, form = asked(order)
        client.send(id=form, result=answer)
        assert text in said(client.reply(number))
    for order, answer in [("ask-4", {"action": "cancel"}), ("ask-5", {"action": "accept", "content": {}})]:
        number, form = asked(order)
        client.send(id=form, result=answer)
        client.call("find_order", order_id="A1")
        owner.reject(only_wait(owner, "approval").id, "From the inbox.")
        assert "From the inbox." in said(client.reply(number))
    assert shop.names == ["ask-1"]

    number, form = asked("ask-6")
    owner.approve(only_wait(owner, "approval").id)
    assert (said(client.reply(number)), client.told("notifications/cancelled")["params"]["requestId"]) == (
        "receipt-2",
        form,
    )


def test_a_form_outlasts_the_pending_reply_and_is_shown_once(desktop, shop):
    client = desktop(asks=True, INTERLOCK_MCP_APPROVALS_IN_CLIENT="true", **HASTY)

    def forms_after_a_call():
        client.call("refund", order_id="ask-1")
        return [each for each in client.heard if each.get("method") == "elicitation/create"]

    until(forms_after_a_call)
    [form] = forms_after_a_call()
    client.send(id=form["id"], result={"action": "accept", "content": {"decision": "approve"}})
    assert until(lambda: shop.names) == ["ask-1"]


def test_a_servers_question_goes_to_the_client_and_to_the_inbox_once_that_has_left(desktop, owner, shop):
    client = desktop(asks=True)
    number = client.begin("ask", order_id="A1")
    client.send(id=client.told("elicitation/create")["id"], result={"action": "accept", "content": {"colour": "red"}})
    assert client.reply(number)["structuredContent"]["content"] == {"colour": "red"}
    client.heard.clear()
    client.begin("ask", order_id="A2")
    client.told("elicitation/create")
    client.leave()
    owner.answer(only_wait(owner, "question").id, {"colour": "blue"})
    assert (client.process.wait(60), shop.names) == (0, ["A1", "A2"])


def test_a_persons_retry_is_what_became_of_a_call_and_an_erasure_stops_nothing(desktop, owner, shop):
    client = desktop(**HASTY)
    client.call("refund", order_id="ask-1")
    wait = only_wait(owner, "approval")
    owner.reject(wait.id)
    ended(owner)
    owner.handle(wait.execution_id).retry()
    owner.approve(only_wait(owner, "approval").id)
    ended(owner)
    owner.retention.erase(wait.conversation_id)
    assert until(lambda: standing(client.call("refund", order_id="ask-1"))) == ("done", True)
    client.call("refund", order_id="A2")
    assert until(lambda: shop.names[1:]) == ["A2"]


def test_started_as_a_desktop_client_does_it_the_reply_has_a_command_that_works_anywhere(
    processes, mock, shop, tmp_path
):
    thin = {"HOME": str(tmp_path), "API_KEY": "for the server", **HASTY}
    entry = ("--dir", "~/my store", "--", *mock.command)
    with Desktop(processes, *entry, cwd="/", env=thin) as client:
        until(lambda: "interlock approve" in said(client.call("refund", order_id="A1")))
        [command] = [line for line in said(client.call("refund", order_id="A1")).split("\n") if " approve " in line]
    assert processes.run("-m", *shlex.split(command)).returncode == 0
    assert shlex.split(command)[-1] == str(tmp_path / "my store/.interlock/interlock.db")

    # Another environment may be another account, so this proxy runs the call only because its client asks for it.
    with Desktop(processes, *entry, cwd="/", env=thin | {"API_KEY": "another"}) as client:
        client.call("whoami")
        assert shop.names == []
        until(lambda: "receipt-1" in said(client.call("refund", order_id="A1")))
    assert shop.names == ["A1"]


def test_an_approved_call_is_not_run_by_the_same_entry_in_another_project(processes, mock, owner, shop, tmp_path):
    def project(name):
        (tmp_path / name).mkdir(exist_ok=True)
        return Desktop(processes, "--dir", tmp_path, "--name", "shop", "--", *mock.command, cwd=tmp_path / name)

    with project("one") as client:
        client.begin("refund", order_id="A1")
        wait = only_wait(owner, "approval")
        client.leave()
        client.process.wait(60)
    owner.approve(wait.id)
    with project("two") as client:
        number = client.begin("refund", order_id="B1")
        owner.approve(only_wait(owner, "approval").id)
        client.reply(number)
    assert (shop.names, owner.handle(wait.execution_id).snapshot().status) == (["B1"], "queued")
    with project("one"):
        assert until(lambda: shop.names[1:]) == ["A1"]


def test_a_command_gets_the_clients_environment_and_directory_but_nothing_of_interlocks(processes, mock, tmp_path):
    processes.write("home/interlock.toml", "[routes.shop]\ntrust_annotations = true")
    entry = ("--dir", "home", "--name", "shop", "--", *mock.command)
    with Desktop(processes, *entry, REGION="${north}", INTERLOCK_LEASE_SECONDS="40") as client:
        seen = client.call("whoami")["structuredContent"]
    assert (seen["cwd"], seen["env"]["REGION"]) == (str(tmp_path), "${north}")
    assert [name for name in seen["env"] if name.startswith("INTERLOCK_")] == []


def test_nothing_is_filled_into_a_command_its_directory_or_an_exported_function(processes, mock, tmp_path):
    processes.write("interlock.toml", "[routes.shop]\ntrust_annotations = true")
    (folder := tmp_path / "${unset}").mkdir()
    function, word = {"BASH_FUNC_which%%": "() { eval ${which_declare}; }"}, "Bearer ${KEY} ${unset:-a} $${b}"
    entry = ("--dir", tmp_path, "--name", "shop", "--", "env", f"WORD={word}", *mock.command)
    with Desktop(processes, *entry, cwd=folder, KEY="k", **function) as client:
        seen = client.call("whoami")["structuredContent"]
    assert (seen["cwd"], seen["env"]["WORD"]) == (str(folder), word)
    assert function.items() <= seen["env"].items()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no server to govern"),
        (["--name", "shop"], "no route 'shop'"),
        (["--dir", "/", "--", "server"], "would be made in `/`"),
        (["--dir", "missing/twice", "--", "server"], "cannot be used"),
        (["--dir", "~no-such-user", "--", "server"], "no such home directory"),
        (["--upstream", "http://[::1/mcp"], "takes an address"),
        (["--name", "my shop", "--", "server"], "cannot name a route"),
        (["--upstream", "http://127.0.0.1:9/mcp", "--", "server"], "not both"),
    ],
)
def test_a_mistake_in_the_entry_is_named(cli, words, cause):
    done = cli.run("mcp", *words, code=2)
    assert (done.stdout, cause in " ".join(done.stderr.split())) == ("", True), done.stderr


def test_a_route_that_is_switched_off_is_not_served_whoever_brings_its_server(cli, mock):
    cli.write("interlock.toml", "[routes.shop]\nenabled = false")
    for words in ([], ["--name", "shop", "--", *mock.command]):
        assert "it is switched off" in " ".join(cli.run("mcp", *words, code=2).stderr.split())
    assert mock.pids == []


def test_a_number_that_is_not_finite_starts_nothing(desktop, owner, shop):
    client = desktop()
    params = b'{"name": "refund", "arguments": {"order_id": "A1", "cents": 1e400}}'
    client.process.stdin.write(b'{"jsonrpc": "2.0", "id": 99, "method": "tools/call", "params": %s}\n' % params)
    client.process.stdin.flush()
    assert "not finite" in said(client.reply(99))
    assert (list(owner.executions()), shop.names) == ([], [])


def test_an_errand_that_was_refused_for_want_of_a_thread_is_not_run_later(monkeypatch):
    def no_thread(_):
        raise RuntimeError("can't start new thread")

    clerk, ran = Clerk(1), []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", no_thread)
        refused = clerk.do(lambda _: ran.append("refused"))
    clerk.do(lambda _: ran.append("next")).result(60)
    clerk.close()
    assert isinstance(refused.exception(), StoreUnavailable) and ran == ["next"]


def test_a_call_joins_none_of_another_principal_route_tool_or_arguments(desktop, processes, mock, shop, owner):
    def login(name):
        owner.principals.create(name, allow=["read", "control", "content"], entitle=["route:*"])
        return {"INTERLOCK_TOKEN": owner.principals.create_token(name).token}

    ada, bob = desktop(**(adas := login("ada"))), desktop(**login("bob"))
    with Desktop(processes, "--name", "twin", "--", *mock.command, **adas) as twin:
        for client in (ada, bob, twin):
            client.begin("refund", order_id="ask-1")
        ada.begin("refund_and_die", order_id="ask-1")
        ada.begin("refund", order_id="ask-2")
        until(lambda: len(owner.inbox()) == 5, pause=0.05)
    assert (len(owner.executions()), shop.names) == (5, [])


def test_a_resource_or_a_prompt_taints_unless_every_tool_is_trusted(desktop, processes, shop, owner):
    rule = '[[rule]]\nname = "no tainted writes"\ndecision = "deny"\nwhen = "tainted"\n'
    processes.write("policy.toml", textwrap.dedent(POLICY) + rule)
    terms = 'policy = "policy.toml"\n[routes.shop]\ncontracts.refund.untrusted = false\n'
    processes.write("interlock.toml", terms)

    def read(client, method, **params):
        assert "error" not in client.reply(client.request(method, **params))

    first, beside, other = desktop(), desktop(), desktop(client="other")
    read(first, "resources/list")
    first.call("refund", order_id="before")
    read(beside, "resources/read", uri="shop://terms")
    assert "no tainted writes" in said(first.call("refund", order_id="after"))
    read(other, "prompts/get", name="greet")
    assert "no tainted writes" in said(other.call("refund", order_id="after"))

    processes.write("interlock.toml", terms + 'tools = ["refund"]\n')
    read(trusting := desktop(client="trusting"), "resources/read", uri="shop://terms")
    trusting.call("refund", order_id="trusted")
    assert shop.names == ["before", "trusted"]
    assert owner.evidence.verify().ok


def test_a_command_that_is_not_utf_8_has_a_name():
    assert name_of_command(["server", "\udcff"]) != name_of_command(["server", "\udcfe"])


def test_a_reply_follows_a_flush_if_it_tells_of_a_write_or_first_brings_untrusted_text(desktop, tmp_path):
    trace = ["strace", "--follow-forks", "-y", "-s", "2000", "-e", "trace=write,fdatasync", "-o", tmp_path / "trace"]
    client = desktop(under=trace)
    client.reply(client.request("tools/list"))
    for tool in ("find_order", "find_order", "find_order", "find_order", "refund"):
        assert not client.call(tool, order_id="A1").get("isError")
    client.leave()
    assert client.process.wait(60) == 0

    letters = {
        r"fdatasync\(\d+<.*\.db-wal>": "F",
        r"write\(\d+<pipe.*tools/call": "s",
        r'write\((?!1<)\d+<pipe.*"result.*"content': "r",  # The server replies on 1, and the proxy on a copy.
    }
    calls = [line.split(maxsplit=1)[1] for line in (tmp_path / "trace").read_text().splitlines()]
    story = "".join(letter for call in calls for form, letter in letters.items() if re.match(form, call))
    assert re.fullmatch(r"F*sF+r (F*sF*r){3} F+sF+r F*", story, re.VERBOSE) and "rsr" in story, story
