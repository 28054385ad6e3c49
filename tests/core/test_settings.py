from pathlib import Path

import pytest

from interlock.core.errors import SettingsError
from interlock.settings import load_settings

FILE = Path("interlock.toml")


def test_arguments_outrank_variables_which_outrank_the_file(monkeypatch):
    FILE.write_text("lease_seconds = 1\ngrace_seconds = 1\nconcurrency = 1\n[queues]\nmail = 2\n")
    monkeypatch.setenv("INTERLOCK_GRACE_SECONDS", "2.5")
    monkeypatch.setenv("INTERLOCK_CONCURRENCY", "2")
    settings = load_settings(concurrency=3)
    assert (settings.lease_seconds, settings.grace_seconds, settings.concurrency) == (1, 2.5, 3)
    assert settings.queues == {"mail": 2}


def test_a_file_saved_on_windows_reads_the_same():
    FILE.write_bytes('db = "störe.db"\r\nlease_seconds = 5\r\n'.encode("utf-8-sig"))
    assert (load_settings().db, load_settings().lease_seconds) == ("störe.db", 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lease_second = 5", "Did you mean 'lease_seconds'"),
        (b"lease_seconds = 0", "lease_seconds in interlock.toml cannot be 0"),
        (b"lease_seconds = nan", "cannot be nan"),
        (b'db = "host=db password=hunter2"', "^db in interlock.toml looks like libpq's keywords. Write it as [^ ]*$"),
        (b'code = "newest"', "cannot be 'newest'"),
        (b"lease_seconds = ", "line 1|end of document"),
        ("lease_seconds = 5".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(content, message):
    FILE.write_bytes(content)
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_a_misspelt_variable_is_refused_with_a_suggestion(monkeypatch):
    monkeypatch.setenv("INTERLOCK_LEASE_SECOND", "5")
    with pytest.raises(SettingsError, match="Did you mean 'INTERLOCK_LEASE_SECONDS'"):
        load_settings()
