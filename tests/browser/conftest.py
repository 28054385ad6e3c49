import contextlib

import pytest
from support.browsing import ALLOW_ALL, Puppet, folders_of
from support.site import Site

from interlock import Runtime
from interlock.broker.viewing import Viewer
from interlock.settings import load_settings


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def elsewhere():
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """Most tests use one store, and so one Chromium."""
    folder = tmp_path_factory.mktemp("browsing")
    (folder / "policy.toml").write_text(ALLOW_ALL)
    yield folder
    with Runtime(folder / "interlock.db", worker=False) as runtime:
        Viewer(folders_of(runtime)).shut_down()


@pytest.fixture
def own_store(tmp_path, monkeypatch):
    """For a test that ends or counts the broker's processes. It is the default store."""
    (tmp_path / "policy.toml").write_text(ALLOW_ALL)
    monkeypatch.setenv("INTERLOCK_POLICY", str(tmp_path / "policy.toml"))
    yield
    with Runtime(load_settings().db, worker=False) as runtime:
        Viewer(folders_of(runtime)).shut_down()


@pytest.fixture
def start(request, monkeypatch, isolated):
    """Starts a puppet. The first call's keywords are the settings of the test's one runtime."""
    if "own_store" in request.fixturenames:
        request.getfixturevalue("own_store")
    else:
        folder = request.getfixturevalue("shared_store")
        monkeypatch.setenv("INTERLOCK_DB", str(folder / "interlock.db"))
        monkeypatch.setenv("INTERLOCK_POLICY", str(folder / "policy.toml"))
    runtimes = []
    with contextlib.ExitStack() as cleanup:

        def finish(puppet):
            if puppet.end().status not in ("completed", "failed", "cancelled"):
                puppet.handle.cancel()
            puppet.people.close()

        def start(conversation=None, **settings):
            if not runtimes:
                runtimes.append(cleanup.enter_context(Runtime(grace_seconds=0.5, **settings)))
            cleanup.callback(finish, puppet := Puppet(runtimes[0], conversation))
            return puppet

        yield start


@pytest.fixture
def agent(start):
    return start()
