"""Looking into live objects without running their code: a proxy or a lazy client may do anything when touched."""

import contextlib
import functools
import itertools
import sys
from types import BuiltinFunctionType, CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from .. import project
from ..operations import Operation
from ..programs import Program, Workflow

WRAPPED = "__wrapped__"
_MAX_CONTENTS = 10_000


def is_a(value: Any, *classes: type) -> bool:
    return issubclass(type(value), classes)


def attributes(value: Any) -> dict[str, Any]:
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def is_code(value: Any) -> bool:
    kinds = (FunctionType, BuiltinFunctionType, MethodType, functools.partial, type, ModuleType, Operation, Program)
    return is_a(value, *kinds) or WRAPPED in attributes(value)


def is_own_function(value: Any) -> bool:
    return is_a(value, FunctionType) and project.is_own(value.__globals__)


def is_own_class(value: Any) -> bool:
    return is_a(value, type) and project.is_own(attributes(sys.modules.get(value.__module__)))


def has_methods(cls: type) -> bool:
    return any(
        (name[:2] != "__" or name == "__call__") and is_a(each, FunctionType, property, classmethod, staticmethod)
        for base in cls.__mro__
        if is_own_class(base)
        for name, each in vars(base).items()
    )


def contents_of(value: Any) -> list[Any]:
    """What is in a container, and in the containers in it. Of a very large one, the beginning."""
    found = [value]
    for each in found:
        if is_a(each, dict, list, tuple, set, frozenset, MappingProxyType):
            base: Any = next(cls for cls in type(each).__mro__ if cls.__module__ == "builtins")
            items = base.values(each) if hasattr(base, "values") else base.__iter__(each)
            found += itertools.islice(items, _MAX_CONTENTS - len(found))
    return found[1:]


def layers(value: Any) -> list[Any]:
    """A decorated object, and each thing that it wraps."""
    found = [value]
    while (inner := attributes(found[-1]).get(WRAPPED)) is not None and all(inner is not each for each in found):
        found.append(inner)
    return found


def cells_of(fn: FunctionType) -> dict[str, CellType]:
    return dict(zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True))


def parts_of(value: Any) -> dict[str, Any]:
    """What an object holds, by label. The same labels lead to an old object's counterparts in today's process."""
    parts: dict[str, Any] = {}
    if is_a(value, Program):
        parts = value.parts()
    elif is_a(value, Operation):
        parts = {"program": value.program} if "program" in vars(value) else {"fn": value.fn}
        for label in ("classify", "reconcile", "not_performed", "transient"):
            parts |= {label: getattr(value, label)} if getattr(value, label) else {}
    elif is_own_function(value):
        parts = _function_parts(value)
    elif is_a(value, functools.partial):
        parts = {"func": value.func, "args": value.args, **{f"keyword {k}": v for k, v in value.keywords.items()}}
    elif is_a(value, MethodType):
        parts = {"self": value.__self__}
    elif type(value) is tuple:
        parts = {str(index): item for index, item in enumerate(value)}
    elif callable(value) and not is_a(value, type):
        parts = {name: each for name, each in attributes(value).items() if any(map(is_own_function, layers(each)))}
    if is_a(value, Workflow, Operation):
        parts |= {f"local {name}": each for name, each in value.signature._local_names.items()}
    return parts


def _function_parts(fn: FunctionType) -> dict[str, Any]:
    parts = {}
    for name, cell in cells_of(fn).items():
        with contextlib.suppress(ValueError):  # Not assigned yet.
            parts[name] = cell.cell_contents
    positional = fn.__code__.co_varnames[: fn.__code__.co_argcount]
    defaults = dict(zip(positional[::-1], (fn.__defaults__ or ())[::-1], strict=False)) | (fn.__kwdefaults__ or {})
    parts |= {f"default {name}": each for name, each in defaults.items()}
    return parts | ({WRAPPED: vars(fn)[WRAPPED]} if WRAPPED in vars(fn) else {})


def escape(label: str) -> str:
    return label.replace("%", "%25").replace("/", "%2F")
