import pytest
from support.hands import ALLOW_ALL, stop_all_under


@pytest.fixture(autouse=True)
def allowed(isolated, tmp_path, monkeypatch):
    """Every call is allowed, and no process outlives its test."""
    (tmp_path / "policy.toml").write_text(ALLOW_ALL)
    monkeypatch.setenv("INTERLOCK_POLICY", str(tmp_path / "policy.toml"))
    yield
    stop_all_under(tmp_path)
