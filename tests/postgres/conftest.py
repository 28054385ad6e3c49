import pytest
from support.postgres import Postgres


@pytest.fixture
def own_server(monkeypatch, tmp_path):
    """A server that the test may crash."""
    with Postgres() as server:
        monkeypatch.setenv("INTERLOCK_DB", server.url)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        yield server
