import pytest
from support.temporal import TemporalServer


@pytest.fixture(scope="module")
def temporal_server(tmp_path_factory):
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def temporal(temporal_server, isolated, monkeypatch):
    """The test's default provider."""
    monkeypatch.setenv("INTERLOCK_PROVIDER", temporal_server.start().url)
    return temporal_server
