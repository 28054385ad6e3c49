import importlib
import sys

import pytest


@pytest.fixture
def deploy(processes, monkeypatch):
    """Imports an application anew from its source, and gives its `support`."""

    def deploy(source):
        processes.write("protected_app.py", source)
        monkeypatch.delitem(sys.modules, "protected_app", raising=False)
        importlib.invalidate_caches()
        return importlib.import_module("protected_app").support

    monkeypatch.syspath_prepend(processes.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return deploy
