"""Which modules are the application's own, and what their files said when they were imported."""

import functools
import sys
import sysconfig
import tokenize
from pathlib import Path
from types import ModuleType
from typing import Any

Namespace = dict[str, Any]

_INTERLOCK = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))

_own_packages: set[str] = set()
"""A package that defines a program is the application's, also if it is installed like a library."""
_texts: dict[str, tuple[Namespace, Any, str | None]] = {}
_loaded: tuple[object, list[Namespace]] = (None, [])


def module_name(file: str) -> str:
    """A file's dotted name, from the packages that it lies in. How it was imported makes no difference."""
    path = Path(file).absolute()
    parts = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def file_of(namespace: Namespace) -> str | None:
    file = namespace.get("__file__")
    return file if isinstance(file, str) and not file.startswith("<") else None


def is_own(namespace: Namespace) -> bool:
    name = str(namespace.get("__name__"))
    if place := file_of(namespace) or next(iter(namespace.get("__path__") or ()), None):
        return is_own_file(name, place)
    return name == "__main__" or name not in sys.modules  # Typed in, or made by `exec`.


def is_own_file(module: str, file: str) -> bool:
    package = module.partition(".")[0]
    return package != "interlock" and (package in _own_packages or not _is_installed(file))


@functools.cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    return (
        not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or path.is_relative_to(_STANDARD_LIBRARY)
        or path.is_relative_to(_INTERLOCK)
    )


def claim(module: str) -> None:
    """Called when a program is defined. That is at import, so the files still say what was imported."""
    if (file := getattr(sys.modules.get(module), "__file__", None)) and _is_installed(file):
        _own_packages.add(module.partition(".")[0])
    own_modules()


def own_modules() -> list[Namespace]:
    global _loaded
    modules = sys.modules.copy()
    state = (len(modules), id(next(reversed(modules.values()))), len(_own_packages))
    if state != _loaded[0]:
        # Looking at a lazy module's attributes would import it.
        namespaces = [vars(module) for module in modules.values() if type(module) is ModuleType]
        _loaded = (state, [each for each in namespaces if file_of(each) and is_own(each)])
        for namespace in _loaded[1]:
            text_of(namespace)
    return _loaded[1]


def text_of(namespace: Namespace) -> str | None:
    """The module's file as it was when first seen. Importing or reloading the module again reads it again."""
    if (file := file_of(namespace)) is None:
        return None
    key, spec = f"{id(namespace)}:{file}", namespace.get("__spec__")
    if key not in _texts or _texts[key][1] is not spec:
        _texts[key] = (namespace, spec, read(file))
    return _texts[key][2]


def read(file: str) -> str | None:
    try:
        with tokenize.open(file) as stream:  # Honours a BOM, a coding line and any line ending.
            return stream.read()
    except (OSError, SyntaxError, ValueError):
        return None
