import importlib.util
import sys


def imported(path, monkeypatch):
    """An application that other processes load as a file, as a module of this process until the test ends."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, path.stem, module)
    spec.loader.exec_module(module)
    return module
