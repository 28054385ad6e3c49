import compileall
import contextlib
import gc
import os
import secrets
from pathlib import Path

import psycopg
import pytest
from support.cli import Cli
from support.database import Database
from support.postgres import Postgres
from support.processes import Processes
from support.server import Server
from support.shop import Shop

import interlock
from interlock import Runtime
from interlock.engine.programs import registry
from interlock.engine.supply import vault
from interlock.settings import load_settings
from interlock.triggers.trigger import declared

ON_BOTH_STORES = ("agents", "crash", "engine", "journal", "revisions")


def pytest_configure(config):
    """The tests' processes write no bytecode, so each of them would compile all that it imports."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(interlock.__file__).parent, quiet=1)
        compileall.compile_dir(Path(__file__).with_name("support"), maxlevels=0, quiet=1)


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a lease or a server."""
    return os.cpu_count() + 1


def pytest_collection_finish():
    """Else each full collection of garbage walks through all the libraries that the tests import."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    """The engine's tests run on each store. Those of one store's own machinery say so with a mark."""
    marked = metafunc.definition.get_closest_marker("store")
    if marked or metafunc.definition.path.parent.name in ON_BOTH_STORES:
        metafunc.parametrize("store_kind", marked.args if marked else ("sqlite", "postgres"), indirect=True)


def pytest_collection_modifyitems(items):
    """A test that tells a whole story with servers and a browser takes long on a busy machine."""
    for item in items:
        if item.path.parent.name in ("console", "remote", "server"):
            item.add_marker(pytest.mark.timeout(600))


@pytest.fixture
def store_kind(request):
    return getattr(request, "param", "sqlite")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch, store_kind):
    """Each test has a working directory and a default store of its own, and leaves no program behind."""
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("INTERLOCK_")]:
        monkeypatch.delenv(variable)
    if store_kind == "postgres":
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
        monkeypatch.setenv("INTERLOCK_DB", request.getfixturevalue("postgres").url)
        monkeypatch.setenv("INTERLOCK_DB_SCHEMA", f"test_{secrets.token_hex(6)}")
    vault.__init__()  # The secrets of earlier tests would hide a leak, and hold back text that is streamed.
    settings = load_settings()
    before = dict(registry)
    families = [(program._family, dict(program._family)) for program in before.values()]
    yield
    declared.clear()
    registry.clear()
    registry.update(before)
    for family, members in families:
        family.clear()
        family.update(members)
    if store_kind == "postgres":
        with Database(settings) as database, contextlib.suppress(psycopg.errors.UndefinedTable):
            assert database.orphans() == []


@pytest.fixture
def runtime():
    with Runtime(grace_seconds=0.5) as runtime:
        yield runtime


@pytest.fixture
def shop():
    with Shop() as shop:
        yield shop


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture
def cli(processes):
    with Cli(processes) as cli:
        yield cli


@pytest.fixture
def server(cli):
    with Server(cli) as server:
        yield server
