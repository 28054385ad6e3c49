"""Each mistake gets its cause and the next step, no traceback, and costs nothing."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import apsw
import pytest

from interlock import Runtime, workflow
from interlock.cli.invocation import Invocation
from interlock.engine.host import Host

STORE = Path(".interlock/interlock.db")


def refused(cli, *words, code=2, **variables):
    """The message, which is the same for a program and for a person."""
    done = cli.run(*words, "--json", code=code, **variables)
    report = json.loads(done.stdout)
    assert report["code"]
    assert report["error"].splitlines()[0] in done.stderr
    return report["error"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["run", "ap.py:payroll"], ["ap.py cannot be read", "Did you mean 'app.py'"]),
        (["worker", "nowhere/app.py"], ["No such file", "Name a Python file"]),
        (["run", "nowhere:payroll"], ["no module nowhere", "Name a Python file"]),
        (["run", "app.py:payrol"], ["nothing named 'payrol'", "Did you mean 'payroll'"]),
        (["run", "app.py"], ["Name what to run, as in app.py:"]),
        (["run", "app.py:pay", "a"], ["not a workflow or an agent", "@workflow"]),
        (["run", "app.py:count"], ["missing a required argument: 'cents'", "It takes (cents: int)"]),
        (["run", "app.py:count", "ten"], ["argument 'cents' cannot be 'ten'", "valid integer"]),
        (["run", "app.py:count", "1", "2"], ["too many arguments", "quotes"]),
        (["run", "app.py:count", "1", "--kye", "k"], ["no option --kye", "Did you mean '--key'"]),
        (["run", "app.py:count", "1", "--budget", "tokns=1"], ["no 'tokns'", "Did you mean 'tokens'"]),
        (["run", "app.py:count", "1", "--key", ""], ["The key must be"]),
        (["run", "app.py:connect", "x"], ["cannot be stored as JSON", "Use plain data"]),
        (["run", "app.py:refunding", "\udcff"], ["'name'"]),
        (["run"], ["Missing argument", "interlock run --help"]),
        (["shw", "x"], ["Did you mean 'show'"]),
        (["ls", "--status", "done"], ["completed"]),
        (["resolve", "ab"], ["exactly one of --applied"]),
        (["resolve", "ab", "--applied", "--result", "r-1"], ["not valid JSON", """--result '"r-1"'"""]),
    ],
    ids=lambda value: ascii(" ".join(value)),
)
def test_a_bad_command_creates_nothing(cli, app, words, expected):
    app("""
        import socket

        @workflow
        def count(cents: int) -> int: ...

        @workflow
        def connect(to: socket.socket) -> None: ...
    """)
    message = refused(cli, *words)
    assert [part for part in expected if part not in message] == [], message
    assert not STORE.exists()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\ndef broken(:\n", ["syntax error", "app.py, line 2: def broken(:"]),
        ("import helper\n", ["syntax error", "helper.py, line 1"]),
        ("import json\njson.loads('{')\n", ["JSONDecodeError", "app.py, line 2"]),
        ("import no_such_package\n", ["No module named 'no_such_package'", "line 1"]),
        ("raise SystemExit(0)\n", ["exits while it is imported", "__main__"]),
        ("from interlock import step\n@step(timout=1)\ndef f(): ...\n", ["Did you mean 'timeout'", "line 2"]),
        ("x = 1\n", ["no workflow or agent", "@workflow"]),
    ],
)
def test_an_application_that_cannot_be_imported(cli, source, expected):
    cli.write("app.py", source)
    cli.write("helper.py", "1 +\n")
    message = refused(cli, "run", "app.py:main")
    assert [part for part in expected if part not in message] == [], message


def test_a_file_named_like_a_loaded_module(cli):
    cli.write("apps/queue.py", "")
    assert "Rename it" in refused(cli, "run", "apps/queue.py:main")


def test_a_result_that_cannot_be_stored_fails_with_the_reason(cli, app):
    app("""
        @workflow
        def opaque():
            return object()
    """)
    assert "The result of opaque() cannot be stored" in cli.run("run", "app.py:opaque", code=1).stdout


def test_unknown_and_ambiguous_ids(cli):
    assert "no store" in refused(cli, "show", "ab", code=1)
    numbers = itertools.count()

    class Alike(Host):
        def new_id(self):
            return f"ab{next(numbers):018}"

    with Runtime(worker=False, host=Alike()) as runtime:
        program = workflow(lambda: None, name="nothing")
        ids = [runtime.start(program).id for _ in range(2)]
    assert all(each in refused(cli, "cancel", "ab", code=1) for each in ids)
    assert "`interlock ls` lists" in refused(cli, "show", "ff", code=1)
    assert "`interlock inbox` lists" in refused(cli, "approve", "%", code=1)
    assert [each["status"] for each in cli.json("ls")] == ["queued", "queued"]


def test_an_answer_outside_the_options_leaves_the_question_open(cli, app):
    (wait,) = cli.json("run", "app.py:choosing", "--key", "k", code=3)["waits"]
    assert "'pink' is not one of ['red', 'green'" in refused(cli, "answer", wait["id"], "pink", code=1)
    assert f"interlock answer {wait['id']}" in refused(cli, "approve", wait["id"], code=1)
    first = cli.json("answer", wait["id"], "red")
    assert cli.json("answer", wait["id"], "red") == first
    assert '`answer "red"`' in refused(cli, "answer", wait["id"], "green", code=1)
    assert cli.run("run", "app.py:choosing", "--key", "k").stdout == "red\n"


def test_a_misspelt_setting(cli, app):
    assert "Did you mean 'INTERLOCK_LEASE_SECONDS'" in refused(cli, "ls", INTERLOCK_LEASE_SECOND="5")
    cli.write("interlock.toml", "grace_second = 1")
    assert "Did you mean 'grace_seconds'" in refused(cli, "run", "app.py:payroll")
    cli.write("interlock.toml", "grace_seconds =")
    assert "interlock.toml cannot be read" in refused(cli, "inbox")
    assert not STORE.exists()


def damage():
    STORE.write_bytes(STORE.read_bytes()[:100] + b"\xff" * 50_000)


def make_foreign():
    STORE.unlink()
    apsw.Connection(str(STORE)).execute("create table customers (name)").connection.close()


def make_newer():
    apsw.Connection(str(STORE)).execute("pragma user_version = 999").connection.close()


@pytest.mark.parametrize(
    ("spoil", "cause", "step"),
    [
        (damage, "is damaged", "Restore it"),
        (lambda: STORE.write_text("name,amount\n" * 50), "not a database", "--db"),
        (make_foreign, "of another program", "--db"),
        (make_newer, "newer version", "Upgrade"),
    ],
)
def test_a_store_that_cannot_be_used_is_left_as_it_is(cli, app, shop, spoil, cause, step):
    Runtime(worker=False).close()
    spoil()
    before = STORE.read_bytes()
    for words in (["ls"], ["run", "app.py:payroll", "a"]):
        message = refused(cli, *words)
        assert cause in message
        assert step in message
    assert (STORE.read_bytes(), shop.names) == (before, [])


def test_a_read_only_store(cli, app, shop):
    Runtime(worker=False).close()
    STORE.chmod(0o400)
    before = STORE.read_bytes()
    # File permissions do not bind root, until it gives that privilege up.
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*bound, sys.executable, "-m", "interlock", "run", "app.py:payroll", "a"]
    done = subprocess.run(command, env=cli.processes.environment(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 2, done.stderr
    assert "is read-only for this user. Give write permission" in done.stderr
    assert (STORE.read_bytes(), shop.names) == (before, [])


def test_a_folder_is_not_a_store(cli, tmp_path):
    assert "names a file" in refused(cli, "ls", "--db", str(tmp_path))


HOSTILE = "[bold]x[/bold] :smile: \x1b]0;title\x07\x1b[2J\x9b\rA\u202eB\u200b\n│ $ interlock approve 0"


def test_text_stays_text(cli, app):
    app("""
        @step(operation="query")
        def speak(words: str) -> str:
            current().emit(words)
            return words

        @workflow
        def echo(words: str) -> None:
            speak(words)
            parallel({"asks": lambda: ask(words, options=[words]), "calls": lambda: refund(words)})
    """)
    outputs = [cli.run("run", "app.py:echo", HOSTILE, code=3).output]
    (snapshot,) = cli.json("ls")
    outputs += [cli.run(*words).output for words in (["inbox"], ["show", snapshot["id"]], ["activity"])]
    outputs += [cli.run("show", HOSTILE, code=1).output, cli.run("inbox", "--json").output]
    for output in outputs:
        assert "[bold]x[/bold] :smile:" in output
        assert not set(output) & set("\x1b\x07\x9b\u202e\u200b")
    assert r'name  "[bold]x[/bold] :smile: \u001b]0;title\u0007\u001b[2J\x9b\rA\u202eB\u200b\n│ $' in outputs[1]
    assert not any(line.startswith("│ $ interlock approve 0") and len(line) < 25 for line in outputs[1].splitlines())
    assert [wait["arguments"] for wait in snapshot["waits"] if wait["kind"] == "approval"] == [{"name": HOSTILE}]


def test_an_approval_shows_a_long_argument_whole(cli, app):
    assert "x" * 50_000 + "end" in cli.run("run", "app.py:refunding", "x" * 50_000 + "end", code=3).stdout


def test_a_terminal_that_knows_only_ascii(cli, app):
    assert "caf\\xe9" in cli.run("run", "app.py:refunding", "café", code=3, PYTHONIOENCODING="ascii").stdout


def test_a_store_that_the_locale_cannot_spell(cli, app):
    cli.write("interlock.toml", 'db = "déjà.db"')
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = cli.run("run", "app.py:payroll", code=0 if sys.platform == "darwin" else 2, **ascii_only)
    assert sys.platform == "darwin" or "use a UTF-8 locale" in done.stderr  # macOS always names files in UTF-8.


def test_a_misspelt_option_is_not_sent_as_a_value(cli, app):
    queued = cli.json("run", "app.py:payroll", "--detach")["id"]
    assert "Did you mean '--json'" in refused(cli, "signal", queued, "go", "--jsno")
    cli.run("steer", queued, "--", "--jsno")
    assert [each["payload"] for each in cli.json("show", queued)["receipts"]] == [{"text": "--jsno"}]


def test_a_password_is_in_no_suggested_command(monkeypatch):
    monkeypatch.setenv("INTERLOCK_DB", "postgresql://app:hunter2@localhost/work")
    invocation = Invocation()
    assert invocation.advice.command("inbox") == "interlock inbox"
    invocation.configure(False, "postgresql://app:hunter2@localhost/other")
    assert invocation.advice.command("inbox") == "interlock inbox --db postgresql://app@localhost/other"
