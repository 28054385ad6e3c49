"""Each fault is named with its fix, and hides no other."""

import re
import shlex
import socket
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import psutil
import pytest
from support.postgres import Postgres

from interlock import Runtime
from interlock.cli.checkup import Checkup
from interlock.cli.invocation import Invocation


def troubles(report):
    return {each["check"]: (each["state"], each["message"]) for each in report["checks"] if each["state"] != "ok"}


def looked_at(check):
    """In this process, and only as far as that check."""
    return next(each for each in Checkup(Invocation(), [], None).findings() if each.check == check)


@pytest.fixture
def on_disk(monkeypatch):
    """Some systems keep /tmp in memory."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        monkeypatch.setenv("INTERLOCK_DB", f"{folder}/store/interlock.db")
        yield folder


def test_a_sound_machine_passes_and_gets_no_store(cli, on_disk, tmp_path):
    cli.run("init")
    report = cli.json("doctor", "app.py", OPENAI_API_KEY="made-up")
    assert (report["ok"], troubles(report)) == (True, {})
    assert {"store", "flush", "keys", "policy", "models", "browser", "sandbox", "routes"} < {
        each["check"] for each in report["checks"]
    }
    assert not list(tmp_path.joinpath(on_disk).iterdir())


def test_many_faults_at_once(cli, on_disk, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    cli.run("init")
    cli.write("policy.toml", '[[rule]]\nname = "x"\ndecision = "alow"\nwhen = "true"\n')
    cli.write("broken.py", "import missing_package\n")
    cli.write("paying.py", "from interlock import step\n@step(secrets=['BANK_KEY'])\ndef pay() -> None: ...\n")
    cli.write("interlock.toml", 'policy = "policy.toml"\n[routes.shop]\ncommand = ["no-such-server"]\n')
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        provider = f"temporal://127.0.0.1:{unanswering.getsockname()[1]}"
        report = cli.json("doctor", "broken.py", "app.py", "paying.py", code=1, PATH="", INTERLOCK_PROVIDER=provider)
    expected = {
        "policy": ("problem", "alow"),
        "application": ("problem", "missing_package"),
        "models": ("problem", "Set OPENAI_API_KEY"),
        "secrets": ("problem", "set the variable BANK_KEY"),
        "browser": ("warning", "apt install chromium"),
        "sandbox": ("warning", "apt install bubblewrap"),
        "routes": ("problem", "no-such-server"),
        "provider": ("problem", "correct the `provider` setting"),
    }
    found = troubles(report)
    assert found.keys() == expected.keys()
    for check, (state, words) in expected.items():
        assert found[check][0] == state and words in found[check][1], found[check]


def test_a_browser_that_the_settings_name_must_start_and_a_required_sandbox_exist(cli, on_disk):
    shown = cli.run("doctor", code=1, PATH="", INTERLOCK_BROWSER=sys.executable, INTERLOCK_SANDBOX="required").stdout
    assert re.search("✗ +browser .*does not start", shown) and re.search("✗ +sandbox .*No command will run", shown)
    assert "2 problems to fix." in shown


def test_the_command_for_an_exposed_key_closes_it_and_a_lost_key_is_missed(tmp_path):
    Runtime(worker=False).close()
    (key := tmp_path / ".interlock/interlock.db.key").chmod(0o644)
    subprocess.run(shlex.split(looked_at("keys").message.partition("Run: ")[2]), check=True)
    assert looked_at("keys").state == "ok"
    key.unlink()
    assert (looked_at("store").state, looked_at("keys").state) == ("problem", "problem")


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [("nfs4", "rw", "locks"), ("tmpfs", "rw", "in memory"), ("ext4", "rw,nobarrier", "skips"), ("ext4", "rw", "takes")],
)
def test_the_file_system_on_top_decides_whether_a_flush_counts(kind, options, words, tmp_path, monkeypatch):
    mounts = [("/", "tmpfs", "rw"), (tmp_path, "cifs", "rw"), (tmp_path, kind, options), (f"{tmp_path}2", "nfs", "rw")]
    listed = [SimpleNamespace(mountpoint=str(point), fstype=type_, opts=given) for point, type_, given in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    found = looked_at("flush")
    assert words in found.message and (found.state == "ok") == (words == "takes")


@pytest.mark.store("postgres")
def test_a_database_server_that_does_not_flush(monkeypatch):
    assert looked_at("flush").state == "ok"
    with Postgres("fsync=off") as careless, monkeypatch.context() as patch:
        patch.setenv("INTERLOCK_DB", careless.url)
        found = looked_at("flush")
    assert found.state == "problem" and "Set fsync to on" in found.message
