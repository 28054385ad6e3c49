"""Where an object came from: the module that an import means, and the statement or decorator that made it."""

import ast
import importlib.util
import sys
from typing import Any

from .. import project
from ..operations import Operation
from ..programs import Program
from ..project import Namespace
from . import constants, sources
from .constants import ABSENT, NOWHERE, Origin
from .objects import attributes, is_a, is_own_function, layers
from .sources import Binding, Definition


def absolute(module: str, namespace: Namespace) -> str:
    try:
        return importlib.util.resolve_name(module, namespace.get("__package__"))
    except ImportError:
        return ""


def is_own_package(name: str) -> bool:
    if name in sys.modules:
        return project.is_own(attributes(sys.modules[name]))
    spec = importlib.util.find_spec(name) if name else None
    place = spec and (spec.origin if spec.has_location else next(iter(spec.submodule_search_locations or ()), None))
    return bool(place and project.is_own_file(name, place))


def origin_of(program: Program[..., Any]) -> Origin:
    """The module-level statement that made the program, if one did."""
    for namespace in (getattr(layers(program)[-1], "__globals__", {}), *project.own_modules()):
        for name in [name for name, value in tuple(namespace.items()) if value is program]:
            source = sources.source_of(namespace)
            if source and (made := [each for binding in source.bindings.get(name, ()) for each in binding.expressions]):
                return Origin(namespace, made)
    return NOWHERE


def origins_of_part(
    label: str, definition: Definition, namespace: Namespace, origin: Origin
) -> tuple[Origin, Origin | None]:
    """Where a function's default or captured variable may be stated, and the expression that gives it.

    Names in a function may be local ones. A factory's parameter has no expression.
    """
    default = definition.defaults.get(label.removeprefix("default ")) if label.startswith("default ") else None
    stated = default or (definition.captured.get(label) or Binding()).value
    statement = Origin(namespace, [stated]) if stated else None
    if default and not definition.enclosing:
        return Origin(namespace, [default]), statement
    if stated and _is_literal(stated):
        return Origin({}, [stated]), statement
    defaults = [sources.defaults_of(outer).get(label) for outer in definition.enclosing if origin.expressions]
    literals = [each for each in defaults if each and _is_literal(each)]
    return Origin(origin.namespace, [*origin.expressions, *literals]), statement


def _is_literal(expression: ast.expr) -> bool:
    return not any(isinstance(each, ast.Name | ast.List | ast.Dict | ast.Set) for each in ast.walk(expression))


def library_decorator(wrapper: Any) -> ast.expr | None:
    """The line above a function that made this wrapper of it, if applying that line again makes the same."""
    *wrappers, core = layers(wrapper)
    definition = sources.definition_of(core) if is_own_function(core) else None
    if definition is None or definition.enclosing or "registry" in attributes(wrapper):
        return None
    lines = []
    for line in getattr(definition.node, "decorator_list", [])[::-1]:
        callee = constants.look_up(line.func if isinstance(line, ast.Call) else line, core.__globals__)
        module = str(getattr(callee, "__module__", "")) if callee is not ABSENT else ""
        home = attributes(sys.modules.get(module))
        if not module.startswith("interlock.") and not (home and project.is_own(home)):
            lines.append(line)
    depth = sum(not is_own_function(each) and not is_a(each, Operation, Program) for each in wrappers)
    return lines[depth - 1] if 0 < depth <= len(lines) else None
