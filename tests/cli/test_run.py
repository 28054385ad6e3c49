"""`run` and `worker`, with no terminal."""

import json
import shlex
import signal
import threading

import pytest
from support.postgres import Postgres
from support.waiting import until

from interlock import Runtime


def inbox():
    with Runtime(worker=False) as runtime:
        return runtime.inbox()


def executions():
    with Runtime(worker=False) as runtime:
        return runtime.executions()


def hold_replies(shop):
    """The shop takes each write, and replies once the returned event is set."""
    release = threading.Event()
    shop.after_write = lambda payment: release.wait(60)
    return release


def test_the_result_alone_is_on_stdout(cli, app, shop):
    done = cli.run("run", "app.py:payroll", "a", "b")
    assert json.loads(done.stdout) == ["receipt-1", "receipt-2"]
    assert 'pay(name="b")' in done.stderr
    assert shop.names == ["a", "b"]


def test_a_piped_result_keeps_its_tabs_and_emoji(cli, app):
    app("""
        @workflow
        def echo(words: str) -> str:
            return words
    """)
    words = "a\tb \U0001f469\u200d\U0001f52c\n" + "long " * 100
    assert cli.run("run", "app.py:echo", words).stdout == words + "\n"


def test_json_is_one_value_whatever_the_application_prints(cli, app):
    app("""
        import os
        print("at import")

        @step
        def noisy() -> int:
            print("in a step")
            return os.system("echo from a subprocess")

        @workflow
        def noise() -> int:
            return noisy()
    """)
    done = cli.run("run", "app.py:noise", "--json")
    snapshot = json.loads(done.stdout)
    assert (snapshot["status"], snapshot["result"]) == ("completed", 0)
    assert [(effect["name"], effect["state"]) for effect in snapshot["effects"]] == [("noisy", "succeeded")]
    assert {"at import", "in a step", "from a subprocess"} <= set(done.stderr.splitlines())


def test_a_failure_exits_1_and_says_what_to_type(cli, app):
    done = cli.run("run", "app.py:fragile", code=1)
    (snapshot,) = executions()
    assert "ValueError: it is broken" in done.stdout
    assert f"interlock retry {snapshot.id}" in done.stdout
    assert 'raise ValueError("it is broken")' in cli.run("show", snapshot.id).stdout


def test_the_printed_commands_finish_the_work_as_typed(cli, app, shop):
    app().rename("my app.py")
    done = cli.run("run", "my app.py:refunding", "--db", "it's here/x.db", code=3)
    approve, _, work = [line[line.index("interlock ") :] for line in done.stdout.splitlines() if "interlock " in line]
    assert shop.names == []
    for line in (approve, work):
        cli.run(*shlex.split(line)[1:])
    assert shop.names == ["a"]
    assert cli.json("ls") == []


def test_a_store_from_the_environment_is_named_in_the_commands(cli, app):
    done = cli.run("run", "app.py:refunding", code=3, INTERLOCK_DB="other.db")
    assert all(line.endswith("--db other.db") for line in done.stdout.splitlines() if "interlock " in line)
    assert len(cli.json("inbox", "--db", "other.db")) == 1


def test_a_key_attaches_again(cli, app, shop):
    first = cli.json("run", "app.py:refunding", "--key", "k", code=3)
    (wait,) = cli.json("inbox")
    assert (wait["kind"], wait["execution_id"], wait["arguments"]) == ("approval", first["id"], {"name": "a"})
    cli.run("approve", wait["id"][:8])
    for _ in range(2):
        again = cli.json("run", "app.py:refunding", "--key", "k")
        assert (again["id"], again["result"]) == (first["id"], "receipt-1")
    assert cli.json("run", "app.py:refunding", "b", "--key", "k", code=2)["code"] == "key_reused"
    assert shop.names == ["a"]


def test_run_works_on_no_other_conversation(cli, app, shop):
    queued = cli.json("run", "app.py:payroll", "other", "--detach")
    cli.run("run", "app.py:payroll", "mine")
    assert shop.names == ["mine"]
    assert cli.json("show", queued["id"])["status"] == "queued"
    assert queued["id"] in cli.run("worker", "app.py", "--until-idle").stderr
    assert shop.names == ["mine", "other"]


@pytest.mark.parametrize(
    "again", [("run", "app.py:checked", "a", "b", "--key", "k"), ("worker", "app.py", "--until-idle")]
)
def test_a_killed_run_is_recovered_and_pays_once(cli, app, shop, again):
    release = hold_replies(shop)
    process = cli.start("run", "app.py:checked", "a", "b", "--key", "k")
    until(lambda: shop.ledger)
    process.kill()
    process.wait()
    release.set()
    log = cli.run(*again).stderr
    (snapshot,) = executions()
    if "worker" in again:
        [settled] = [line for line in log.splitlines() if "reconciler" in line]
        assert snapshot.id in settled
        assert settled.endswith("checked_pay was unknown, and its reconciler found it applied")
    assert (snapshot.status, shop.names) == ("completed", ["a", "b"])
    shown = cli.run("show", snapshot.id).stdout
    story = ["Attempt 1 (initial)", "its worker died", "unknown", "Attempt 2 (recovery)", "applied by reconciler"]
    assert sorted(story, key=shown.index) == story


def test_a_servers_log_tells_a_reconcilers_verdict_from_a_persons(server, app, shop):
    api = server.start("app.py").api
    shop.drop_next_reply()
    by_person = api.start("payroll", {"names": ["a"]})
    api.do(f"/effects/{api.waits()[0]['effect_id']}/resolve", verdict="applied", result="mine")
    api.reaches(by_person, "completed")
    shop.drop_next_reply()
    checked = api.start("checked", {"names": ["b"]})
    until(lambda: f"{checked['id']}  app:checked  completed" in server.log)
    [settled] = [line for line in server.log.splitlines() if "reconciler" in line]
    assert checked["id"] in settled
    assert shop.names == ["a", "b"]


@pytest.mark.parametrize("verdict", ["--applied", "--not-applied", "--abandon"])
def test_an_unknown_write_is_settled_by_a_person(cli, app, shop, verdict):
    shop.drop_next_reply()
    (wait,) = cli.json("run", "app.py:payroll", "a", "--key", "k", code=3)["waits"]
    cli.run("resolve", wait["effect_id"][:8], verdict, *(["--result", '"mine"'] * (verdict == "--applied")))
    ended = cli.json("run", "app.py:payroll", "a", "--key", "k", code=int(verdict == "--abandon"))
    assert (ended["result"], shop.names) == {
        "--applied": (["mine"], ["a"]),
        "--not-applied": (["receipt-2"], ["a", "a"]),
        "--abandon": (None, ["a"]),
    }[verdict]


@pytest.mark.parametrize("command", ["run", "worker"])
def test_it_stays_alive_for_a_live_question(cli, app, command):
    if command == "worker":
        cli.run("run", "app.py:live", "--detach")
    process = cli.start(
        *(["run", "app.py:live", "--json"] if command == "run" else ["worker", "app.py", "--until-idle"])
    )
    until(lambda: "interlock answer" in process.log.read_text())
    cli.run("answer", inbox()[0].id, "0042")
    assert process.wait(60) == 0
    assert executions()[0].result == "0042"


@pytest.mark.parametrize(
    ("command", "number", "code"),
    [
        ("run", signal.SIGINT, 130),
        ("run", signal.SIGTERM, 143),
        ("worker", signal.SIGINT, 0),
        ("worker", signal.SIGTERM, 0),
    ],
)
def test_a_signal_lets_the_running_call_finish(cli, app, shop, command, number, code):
    release = hold_replies(shop)
    run = ["run", "app.py:payroll", "a", "b", "--key", "k"]
    if command == "worker":
        cli.run(*run, "--detach")
    process = cli.start(*(run if command == "run" else ["worker", "app.py"]), INTERLOCK_GRACE_SECONDS="60")
    until(lambda: shop.ledger)
    process.send_signal(number)
    until(lambda: "Stopping" in process.log.read_text())
    release.set()
    assert process.wait(60) == code
    assert shop.names == ["a"]
    assert json.loads(cli.run(*run).stdout) == ["receipt-1", "receipt-2"]


def test_a_second_signal_cuts_the_call_off_and_leaves_it_unknown(cli, app, shop):
    release = hold_replies(shop)
    process = cli.start("run", "app.py:payroll", "a", INTERLOCK_GRACE_SECONDS="600")
    until(lambda: shop.ledger)
    process.send_signal(signal.SIGINT)
    until(lambda: "Stopping" in process.log.read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(50) == 130
    release.set()
    assert [wait.kind for wait in inbox()] == ["reconciliation"]
    assert "interlock resolve" in process.log.read_text()


@pytest.mark.parametrize("command", ["run", "worker"])
def test_it_outlasts_a_store_that_is_down(cli, app, shop, command):
    release = hold_replies(shop)
    with Postgres() as server:
        store = {"INTERLOCK_DB": server.url, "INTERLOCK_STORE_TIMEOUT_SECONDS": "1"}
        run = ["run", "app.py:payroll", "a", "b", "--key", "k"]
        cli.run(*run, "--detach", **store)
        process = cli.start(*(run if command == "run" else ["worker", "app.py", "--until-idle"]), **store)
        until(lambda: shop.ledger)
        server.crash()
        until(lambda: "Waiting for the store" in process.log.read_text())
        server.start()
        release.set()
        assert process.wait(60) == 0
        assert (cli.json("ls", **store)[0]["status"], shop.names) == ("completed", ["a", "b"])
    assert server.password not in process.log.read_text()


def test_attaching_again_goes_on_after_a_mismatch_but_not_after_a_persons_pause(cli, app, shop):
    app("""
        import os

        @workflow
        def drifting() -> str:
            pay(os.environ["WHO"])
            return refund("b")
    """)
    run = ("run", "app.py:drifting", "--key", "k")
    first = cli.json(*run, code=3, WHO="a")
    cli.run("approve", first["waits"][0]["id"])
    assert "but the code now calls" in cli.run(*run, code=3, WHO="z").stdout
    assert cli.json(*run, WHO="a")["result"] == "receipt-2"

    held = cli.json("run", "app.py:payroll", "c", "--key", "held", "--detach")
    cli.run("pause", held["id"])
    assert f"interlock continue {held['id']}" in cli.run("run", "app.py:payroll", "c", "--key", "held", code=3).stdout
    assert shop.names == ["a", "b"]


def test_a_program_has_one_identity_and_finds_its_siblings(cli):
    cli.write("src/shop/__init__.py", "")
    cli.write("src/shop/prices.py", "BASE = 40")
    cli.write("src/shop/bare.py", "EXTRA = 2")
    cli.write(
        "src/shop/flows.py",
        """
        import bare
        from interlock import workflow
        from . import prices

        @workflow
        def total() -> int:
            return prices.BASE + bare.EXTRA
        """,
    )
    started = cli.processes.run(
        "-c",
        "import sys; sys.path += ['src', 'src/shop']\n"
        "from shop.flows import total; from interlock import Runtime\n"
        "print(Runtime().options(key='k').start(total).id)",
    )
    snapshot = cli.json("run", "src/shop/flows.py:total", "--key", "k")
    assert (snapshot["id"], snapshot["program"], snapshot["result"]) == (started.stdout.strip(), "shop.flows:total", 42)


def test_a_module_can_be_named_instead_of_a_file(cli, app):
    assert cli.json("run", "app:payroll", "a")["program"] == "app:payroll"


def test_files_saved_on_windows_read_the_same(cli, app, tmp_path):
    source = app().read_text()
    (tmp_path / "app.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "interlock.toml").write_text('db = "déjà.db"\n', encoding="utf-8-sig", newline="\r\n")
    assert cli.json("run", "app.py:payroll", "a")["result"] == ["receipt-1"]
    assert (tmp_path / "déjà.db").exists()


def test_children_that_outlive_their_parent_are_mentioned(cli, app):
    app("""
        @workflow
        def parent() -> None:
            spawn(refunding)
    """)
    assert "interlock worker app.py" in cli.run("run", "app.py:parent").stderr


@pytest.mark.parametrize("command", ["ls", "inbox", "activity"])
def test_a_read_creates_no_store(cli, tmp_path, command):
    assert cli.json(command) == []
    assert "no store" in cli.run(command, "--db", "sub/x.db").stdout
    assert list(tmp_path.iterdir()) == []


def test_a_read_loads_no_model_library(cli, app):
    cli.run("run", "app.py:payroll", "a")
    done = cli.processes.run("-X", "importtime", "-m", "interlock", "ls")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "app:payroll" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"pydantic_ai", "openai", "anthropic"}


ORDERING = """
    import dataclasses, uuid

    @dataclasses.dataclass
    class Order:
        sku: str
        ref: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

    @capability
    def place(order: Order) -> None: ...

    clerk = Agent("clerk", model="test", capabilities=[place])

    @workflow
    def ordering(order: Order{more}) -> str:
        return pay(order.sku) + ask("Well?")
"""


def test_the_same_line_attaches_whatever_defaults_fill_in(cli, app, shop):
    app(ORDERING.format(more=""))
    run = ("run", "app.py:ordering", '{"sku": "x"}', "--key", "k")
    call = ("call", "app.py:clerk", "place", '{"sku": "x"}', "--key", "c", "--detach")
    first, forced = cli.json(*run, code=3), cli.json(*call)
    app(ORDERING.format(more=", dry: bool = False"))
    assert (cli.json(*run, code=3)["id"], cli.json(*call)["id"]) == (first["id"], forced["id"])
    other = cli.run("run", "app.py:ordering", '{"sku": "y"}', "--key", "k", code=2).stderr
    assert 'order.sku was "x" and is now "y"' in other
    app()
    deleted = cli.run(*run, code=2).stderr
    assert first["id"] in deleted
    assert "`interlock worker app.py --until-idle` goes on with it" in deleted
    assert shop.names == ["x"]


def test_a_key_follows_its_execution_to_the_latest_retry(cli, app, shop, tmp_path):
    run = ("run", "app.py:fragile", "--key", "k")
    first = cli.json(*run, code=1)["id"]
    second = cli.json("retry", first)["execution_id"]
    assert cli.json(*run, code=1)["id"] == second
    third = cli.json("retry", second)["execution_id"]
    (tmp_path / "mended").touch()
    done = cli.run(*run)
    assert (done.stdout, shop.names) == ("receipt-1\n", ["a"])
    assert f"follows the retry, {third}" in done.stderr
