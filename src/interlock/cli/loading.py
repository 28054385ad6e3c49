"""Importing the application that a command names."""

import contextlib
import importlib
import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core.errors import InterlockError, UsageError
from ..core.text import suggestion
from ..engine.programs import Program, as_program, module_name

_NOT_USERS = [str(Path(__file__).parent.parent), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]


class BadApp(UsageError):
    """The application cannot be found or imported."""

    code = "bad_app"


def split_target(target: str) -> tuple[str, str]:
    """The application and the name in `app.py:NAME`. A drive's colon is not the separator."""
    app, colon, name = target.rpartition(":")
    return (app, name) if colon and not name.endswith(".py") else (target, "")


def load_program(target: str) -> Program[..., Any]:
    app, name = split_target(target)
    names = vars(load_app(app))
    if name in names:
        return as_program(names[name])
    programs = {key: value for key, value in names.items() if isinstance(value, Program)}
    if durable := [program for program in programs.values() if program.name == name]:
        return durable[0]
    if not programs:
        raise BadApp(f"{app} has no workflow or agent. Decorate a function with @workflow, or make an Agent.")
    problem = f"{app} has nothing named {name!r}." if name else f"Name what to run, as in {app}:{next(iter(programs))}."
    raise BadApp(f"{problem}{suggestion(name, programs)} Its workflows and agents: {', '.join(programs)}.")


def load_app(app: str) -> ModuleType:
    """Imports a file or a dotted module under the name that an `import` would give it."""
    path = Path(app).expanduser()
    if path.suffix == ".py" or not all(part.isidentifier() for part in app.split(".")):
        return _load_file(app, path.absolute())
    sys.path.insert(0, str(Path.cwd()))
    with _explained(app):
        try:
            return importlib.import_module(app)
        except ModuleNotFoundError as error:
            if not f"{app}.".startswith(f"{error.name}."):
                raise
    raise BadApp(f"There is no module {app}. Name a Python file, such as app.py, or a module that can be imported.")


def _load_file(app: str, path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        hint = suggestion(path.name, [each.name for each in path.parent.glob("*.py")])
        raise BadApp(f"{app} cannot be read: {error.strerror}.{hint} Name a Python file, such as app.py.") from None
    name = module_name(str(path))
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or path.suffix != ".py":
        raise BadApp(f"{app} is not a Python file. Give it a name that ends in .py.")
    packages = name.count(".") - path.stem.count(".") + (path.stem == "__init__")
    sys.path.insert(0, str(path.parents[packages]))
    if packages:
        sys.path.append(str(path.parent))  # A script's siblings have bare names, in a package too.
    top = name.partition(".")[0] if packages else name
    if top in sys.modules and not _lies_in(sys.modules[top], path.parents[packages]):
        raise BadApp(f"{app} would be imported as {top!r}, which is the name of another module. Rename it.")
    package, _, leaf = name.rpartition(".") if packages else ("", "", name)
    with _explained(app):
        parent = importlib.import_module(package) if package else None
        if name not in sys.modules:
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            # Like a script, it is never read from a cache, which misses an edit made within a second.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            if parent:
                setattr(parent, leaf, module)
    return sys.modules[name]


def _lies_in(module: ModuleType, folder: Path) -> bool:
    file = Path(getattr(module, "__file__", None) or "/")
    return (file.parent.parent if file.stem == "__init__" else file.parent).resolve() == folder.resolve()


@contextlib.contextmanager
def _explained(app: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        where = _place(error.filename or app, error.lineno, error.text)
        raise BadApp(f"{app} has a syntax error: {error.msg}.{where}\nCorrect it, then try again.") from None
    except SystemExit:
        raise BadApp(
            f'{app} exits while it is imported. Put its script code under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_users(each.filename)]
        where = _place(frames[-1].filename, frames[-1].lineno, frames[-1].line) if frames else ""
        cause = error if isinstance(error, InterlockError) else f"{type(error).__name__}: {error}"
        raise BadApp(f"{app} cannot be imported. {cause}{where}\nCorrect it, then try again.") from None


def _is_users(file: str) -> bool:
    return not any(Path(file).is_relative_to(each) for each in _NOT_USERS) and file[0] != "<"


def _place(file: str, number: int | None, line: str | None) -> str:
    return f"\n  {file}, line {number}" + (f": {line.strip()}" if line else "") if number else ""
