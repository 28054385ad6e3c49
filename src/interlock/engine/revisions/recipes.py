"""How the source computes a value that cannot be computed again. Only a digest is kept, which tells of a change."""

import ast
import hashlib
import os
from collections.abc import Iterator

from ..project import Namespace
from . import constants, sources
from .constants import Origin


def statements_of(name: str, body: list[ast.stmt], around: tuple[ast.AST, ...] = ()) -> Iterator[ast.AST]:
    """The top-level statements that bind or fill a name, each after the conditions and loops that it is in."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            continue
        children = list(ast.iter_child_nodes(statement))
        clauses = [each for each in children if isinstance(each, ast.ExceptHandler | ast.match_case)]
        inner = [each for each in children if isinstance(each, ast.stmt)]
        inner += [line for clause in clauses for line in clause.body]
        head: list[ast.AST] = [each for each in children if isinstance(each, ast.expr | ast.withitem)]
        head = head if inner else [statement]
        changed = (sources.changed_name(node) for each in head for node in ast.walk(each))
        head_sets_it = name in sources.bindings_of(head) or name in changed
        head = [each.context_expr if isinstance(each, ast.withitem) else each for each in head]
        if head_sets_it:
            yield from (*around, *head)
        yield from statements_of(name, inner, (*around, *head))


def of_part(value: object, origin: Origin, stated: Origin | None) -> list[Origin]:
    """For a default or a captured variable: the expression that gives it, and its factory's arguments."""
    if stated and is_setting(stated.expressions[0], stated.namespace):
        return []
    namespace = origin.namespace
    calls = [each for each in origin.expressions if isinstance(each, ast.Call)]
    given = [each for call in calls for each in constants.arguments_of(call) if not is_setting(each, namespace)]
    if stated:
        data = [each for each in given if not isinstance(each, ast.Lambda)]
        return [stated, Origin(namespace, data)]
    given = [
        each
        for each in given
        if constants.look_up(each, namespace) is value
        or not (sources.chain_of(each) or constants.is_constant(each, namespace))
    ]
    return [Origin(namespace, given)] if given else []


def is_setting(node: ast.AST, namespace: Namespace) -> bool:
    """It reads an environment variable, and the source adds nothing to that."""
    match node:
        case ast.Assign(value=inner) | ast.AnnAssign(value=ast.expr() as inner):
            return is_setting(inner, namespace)
        case ast.Call(func=ast.Name(id="int" | "float"), args=[inner], keywords=[]):
            return is_setting(inner, namespace)
        case ast.Subscript(value=base) | ast.Call(func=ast.Attribute(value=base, attr="get"), args=[_], keywords=[]):
            return constants.look_up(base, namespace) is os.environ
        case ast.Call(func=callee, args=[_], keywords=[]):
            return constants.look_up(callee, namespace) is os.getenv
    return False


def digest(nodes: list[ast.AST]) -> str:
    """The same under every Python, which neither `ast.dump` nor `ast.unparse` is."""
    shape = [
        (type(each).__name__, len(list(ast.iter_child_nodes(each))), _leaves(each))
        for node in nodes
        for each in ast.walk(node)
    ]
    return hashlib.blake2b(repr(shape).encode(), digest_size=8).hexdigest()


def _leaves(node: ast.AST) -> list[object]:
    return [each for _, each in ast.iter_fields(node) if each is not None and not isinstance(each, ast.AST | list)]
