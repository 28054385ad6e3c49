"""What is wrong with an address or a server is said plainly, and never with the password."""

import os
import secrets
import socket
from pathlib import Path

import pytest
from support.postgres import Postgres

from interlock import Runtime, StoreError
from interlock.extras import install_command
from interlock.settings import load_settings

pytestmark = pytest.mark.store("postgres")

PASSWORD = "s3cr3tpw"


def refusal(cli, url, **variables):
    output = cli.run("ls", "--db", url, code=2, **variables).output
    assert "s3cr" not in output
    assert "3tpw" not in output
    return " ".join(output.split())


@pytest.fixture
def guest(postgres):
    name = f"guest_{secrets.token_hex(4)}"
    postgres.execute(f"create role {name} login password '{PASSWORD}'")
    return name


def test_a_wrong_password_database_or_port(cli, postgres, guest):
    assert "password authentication failed" in refusal(cli, postgres.url_of("owner", PASSWORD))
    assert '"shop" does not exist' in refusal(cli, postgres.url_of(guest, PASSWORD, "shop"))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{unused.getsockname()[1]}/shop?password={PASSWORD}&user=owner"
        assert "server is running" in refusal(cli, url)


@pytest.mark.parametrize("password", ["s3cr@3tpw", "s3cr/3tpw", "s3cr%zz3tpw", "s3cr?3tpw", "s3cr#3tpw"])
def test_a_password_that_is_not_percent_encoded(postgres, password):
    with pytest.raises(StoreError, match="percent-encoded") as caught:
        Runtime(postgres.url_of("owner", password))
    assert "3tpw" not in str(caught.value)


def test_an_address_of_another_kind(cli, postgres):
    url = postgres.url_of("owner", PASSWORD)
    assert "postgresql:// address" in refusal(cli, url.replace("postgresql", "postgresql+psycopg"))
    assert "libpq's own" in refusal(cli, f"{url}?schema=public")


@pytest.mark.parametrize("start", ["postgresql:/", "postgresql:", "postgres//", "", " postgresql://", "'postgresql://"])
def test_a_mistyped_address_does_not_become_a_file(cli, postgres, start, tmp_path):
    assert "mistyped" in refusal(cli, postgres.url_of("owner", PASSWORD).replace("postgresql://", start))
    assert not [*tmp_path.rglob("*s3cr*")]


@pytest.mark.parametrize("path", ["postgres.db", "postgresql/store.db", "me@home/a:b.db", "C:\\me@home\\store.db"])
def test_a_path_that_only_resembles_an_address_is_a_path(path):
    assert load_settings(db=path).db == path


def test_an_address_in_the_wrong_place_is_not_echoed_with_its_password(cli, postgres):
    output = cli.run("ls", postgres.url_of("owner", PASSWORD), code=2).output
    assert "127.0.0.1" in output and PASSWORD not in output


def test_a_user_without_permission(cli, postgres, guest):
    assert "Let the user create schemas" in refusal(cli, postgres.url_of(guest, PASSWORD))
    Runtime().close()
    assert "permission denied" in refusal(cli, postgres.url_of(guest, PASSWORD))


def test_owning_an_empty_schema_is_enough_and_advice_hides_the_password(cli, postgres, guest):
    postgres.execute(f"create schema {load_settings().db_schema} authorization {guest}")
    cli.write("app.py", "from interlock import ask, workflow\n@workflow\ndef asks():\n    return ask('Well?')\n")
    url = postgres.url_of(guest, PASSWORD)
    output = cli.run("run", "app.py:asks", "--db", url, code=3).output
    output += (
        cli.run("worker", "app.py", "--until-idle", INTERLOCK_DB=url).output + cli.run("inbox", INTERLOCK_DB=url).output
    )
    assert f"--db postgresql://{guest}@127.0.0.1" in output
    assert PASSWORD not in output


def test_a_missing_extra(cli, postgres):
    cli.write("psycopg.py", "raise ModuleNotFoundError(\"No module named 'psycopg'\")")
    assert install_command("postgres") in refusal(cli, postgres.url_of("owner", PASSWORD))


def test_a_schema_of_another_program_or_a_newer_version_is_left_alone(postgres):
    schema = load_settings().db_schema
    postgres.execute(f"create schema {schema}_theirs create table store (id integer)")
    with pytest.raises(StoreError, match="another program"):
        Runtime(db_schema=f"{schema}_theirs")
    Runtime().close()
    postgres.execute(f"update {schema}.store set version = 999")
    with pytest.raises(StoreError, match="Upgrade Interlock"):
        Runtime()


def test_a_read_only_server(postgres):
    with pytest.raises(StoreError, match="read-only"):
        Runtime(f"{postgres.url}?options=-cdefault_transaction_read_only%3Don")


def test_a_machine_without_the_key_is_told_to_fetch_it(tmp_path):
    Runtime().close()
    key = Path(os.environ["XDG_STATE_HOME"], "interlock", "postgres.key")
    copy = key.rename(tmp_path / "copied.key")
    with pytest.raises(StoreError, match="Every machine that uses the store needs it"):
        Runtime()
    copy.write_text(copy.read_text() + "\r\n")
    Runtime(key_file=str(copy)).close()


def test_a_server_that_does_not_flush_is_warned_of(caplog):
    with Postgres("fsync=off") as server:
        Runtime(server.url).close()
    assert "fsync off" in caplog.text
