import os

import pytest
from support.cli import Cli
from support.processes import Processes
from support.shop import Shop

from interlock import Runtime
from interlock.engine.programs import registry


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a working directory of its own, no settings, and leaves no program behind."""
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith("INTERLOCK_")]:
        monkeypatch.delenv(variable)
    before = dict(registry)
    yield
    registry.clear()
    registry.update(before)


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
