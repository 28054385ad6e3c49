"""What a module's source says: how each name is bound, and which text a live function was compiled from."""

import ast
import copy
import dis
import functools
import hashlib
import inspect
import linecache
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from .. import project
from ..project import Namespace
from .parsing import parse, parse_expression

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_IMPORTED_AT = time.time()
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_MUTATORS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "remove"),
    *("reverse", "setdefault", "sort", "update"),
}
_CALL_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_GENERATOR


class Import(NamedTuple):
    module: str
    """With leading dots, if it is relative."""
    member: str | None


class Binding(NamedTuple):
    """One way in which a scope binds a name. A loop variable or a parameter has none of these fields."""

    value: ast.expr | None = None
    definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | None = None
    imported: Import | None = None

    @property
    def expressions(self) -> list[ast.expr]:
        return [self.value] if self.value else self.definition.decorator_list if self.definition else []


def bindings_of(body: Iterable[ast.AST]) -> dict[str, list[Binding]]:
    found: dict[str, list[Binding]] = {}
    values: dict[ast.AST, ast.expr] = {}
    todo = list(body)[::-1]
    while todo:
        node = todo.pop()
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                found.setdefault(node.name, []).append(Binding(definition=node))
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    name, imported = read_import(node, alias)
                    if Binding(imported=imported) not in found.setdefault(name, []):
                        found[name].append(Binding(imported=imported))
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    values[target] = value
                    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                        values.update(zip(target.elts, value.elts, strict=False))
            case ast.AnnAssign(value=None):
                continue
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                values[target] = value
            case ast.Name(ctx=ast.Store() | ast.Del()):
                found.setdefault(node.id, []).append(Binding(values.get(node)))
        if not isinstance(node, _SCOPES + _COMPREHENSIONS):
            todo += list(ast.iter_child_nodes(node))[::-1]
    return found


def read_import(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> tuple[str, Import]:
    """The name that an import binds, and what it binds it to."""
    if isinstance(statement, ast.ImportFrom):
        return alias.asname or alias.name, Import("." * statement.level + (statement.module or ""), alias.name)
    top = alias.name.partition(".")[0]
    return alias.asname or top, Import(alias.name if alias.asname else top, None)


class Definition:
    """A function's place in its source."""

    def __init__(self, node: FunctionNode, code: CodeType, enclosing: list[FunctionNode]) -> None:
        self.node = node
        self.enclosing = enclosing
        """The functions around it, the innermost first."""
        self.globals = global_names(code)
        self.chains = attribute_chains(node)
        bare = copy.copy(node)
        if not isinstance(bare, ast.Lambda):
            bare.decorator_list = []
            if (docstring := ast.get_docstring(bare)) is not None:
                bare.body = [ast.Expr(ast.Constant(docstring)), *bare.body[1:]]
        self.text = ast.unparse(bare)
        self.defaults = defaults_of(node)
        self.captured = {name: self._captured(name) for name in code.co_freevars}
        """How an enclosing function binds each captured variable. None if it may bind it again."""

    def _captured(self, name: str) -> Binding | None:
        for outer in self.enclosing:
            found = bindings_of(outer.body if isinstance(outer.body, list) else [outer.body]).get(name, [])
            is_parameter = any(each.arg == name for each in parameters_of(outer))
            if len(found) + is_parameter > 1 or any(
                isinstance(each, ast.Nonlocal) and name in each.names for each in ast.walk(outer)
            ):
                return None
            if found or is_parameter:
                return found[0] if found else Binding()
        return Binding()


class Source:
    """One text, parsed. Raises SyntaxError if it is not Python."""

    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # The import has given them already.
            self.tree = parse(text)
            code = compile(self.tree, "<source>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        self.bindings = bindings_of(self.tree.body)
        self.rebound: set[str] = set()
        """Names that a function declares `global`."""
        self.nonlocals: set[str] = set()
        self.mutated: set[str] = set()
        self.state: set[str] = set()
        """Those of the mutated names that a function mutates, and not only the top level."""
        self._functions: dict[int, list[tuple[FunctionNode, list[FunctionNode]]]] = {}
        self._classes: dict[str, list[ast.ClassDef]] = {}
        self._codes: dict[str, list[CodeType]] = {}
        self._definitions: dict[tuple[CodeType, bool], Definition | None] = {}
        self._index()
        for each in nested_codes(code):
            self._codes.setdefault(each.co_qualname, []).append(each)
        loops = [each for each in _top_level(self.tree) if isinstance(each, ast.For | ast.While)]
        unsettled = self.rebound.union(bindings_of(loops))
        self.settled = {
            name
            for name, (first, *others) in self.bindings.items()
            if (first.value or first.definition) and not others and name not in unsettled
        }
        """The names that the module gives their one value, and does not merely import."""

    def _index(self) -> None:
        todo: list[tuple[ast.AST, str, list[FunctionNode]]] = [(self.tree, "", [])]
        while todo:
            node, prefix, enclosing = todo.pop()
            inside = (prefix, enclosing)
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
                    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                    self._functions.setdefault(first, []).append((node, enclosing))
                    inside = (f"{prefix}{getattr(node, 'name', '<lambda>')}.<locals>.", [node, *enclosing])
                case ast.ClassDef():
                    self._classes.setdefault(prefix + node.name, []).append(node)
                    inside = (f"{prefix}{node.name}.", enclosing)
                case ast.Global():
                    self.rebound.update(node.names)
                case ast.Nonlocal():
                    self.nonlocals.update(node.names)
                case ast.Attribute() | ast.Subscript() if name := changed_name(node):
                    self.mutated.add(name)
                    self.state.update([name] if enclosing else [])
            body = getattr(node, "body", []) if isinstance(node, _SCOPES) else []
            within = set(body) if isinstance(body, list) else {body}
            todo += [
                (each, *(inside if each in within else (prefix, enclosing))) for each in ast.iter_child_nodes(node)
            ]

    def definition(self, live: CodeType, *, trusted: bool = False) -> Definition | None:
        """The function in this text that compiles to `live`. If `trusted`, the one on its line."""
        if (live, trusted) not in self._definitions:
            candidates = self._codes.get(live.co_qualname, [])
            if trusted:
                candidates = [each for each in candidates if each.co_firstlineno == live.co_firstlineno]
                candidates = candidates if len(candidates) == 1 else []
            else:
                candidates = [each for each in candidates if _shape(each) == _shape(live)]
            code = min(candidates, key=lambda each: abs(each.co_firstlineno - live.co_firstlineno), default=None)
            self._definitions[live, trusted] = self._define(code) if code else None
        return self._definitions[live, trusted]

    def _define(self, code: CodeType) -> Definition | None:
        found = [
            each
            for each in self._functions.get(code.co_firstlineno, ())
            if getattr(each[0], "name", "<lambda>") == code.co_name
        ]
        if len(found) > 1:  # Lambdas on one line: the innermost whose body holds the instructions.
            spots = [(line, start) for line, _, start, end in code.co_positions() if line and end and start is not None]
            if spots:
                found = [each for each in found if all(_holds(each[0].body, *spot) for spot in spots)]
            else:  # Python 3.12 gives no position to a lambda that only returns a constant.
                found = [each for each in found if _compiles_to(each[0], code)]
        node, enclosing = max(found, key=lambda each: len(each[1]), default=(None, []))
        return Definition(node, code, enclosing) if node else None

    def class_text(self, qualname: str) -> str | None:
        """Without docstrings, so that rewording one pauses nothing."""
        texts = []
        for node in sorted(self._classes.get(qualname, ()), key=lambda each: each.lineno):
            bare = parse(ast.unparse(node))
            for each in ast.walk(bare):
                if isinstance(each, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                    each.body = [line for line in each.body if not _is_remark(line)] or [ast.Pass()]
            texts.append(ast.unparse(bare))
        return "\n".join(texts) or None


@functools.lru_cache(maxsize=1024)
def parsed(text: str | None) -> Source | None:
    try:
        return None if text is None else Source(text)
    except (SyntaxError, ValueError):
        return None


def source_of(namespace: Namespace) -> Source | None:
    return parsed(project.text_of(namespace))


def definition_of(fn: FunctionType) -> Definition | None:
    """The function's source, if some text is proved to compile to the code that is running."""
    code, namespace = fn.__code__, fn.__globals__
    source = source_of(namespace) if project.file_of(namespace) == code.co_filename else None
    if source and (found := source.definition(code) or _rewritten(source, code, namespace)):
        return found
    # A notebook keeps its cells in the line cache.
    source = parsed(project.read(code.co_filename) or "".join(linecache.getlines(code.co_filename)))
    return source.definition(code) if source else None


def _rewritten(source: Source, code: CodeType, namespace: Namespace) -> Definition | None:
    """An import hook, such as pytest's, compiles other code. Its file counts if it is older than this process."""
    loader = namespace.get("__loader__")
    if loader is None or type(loader) is SourceFileLoader:
        return None
    try:
        untouched = os.stat(code.co_filename).st_mtime < _IMPORTED_AT  # noqa: PTH116
    except OSError:
        return None
    return source.definition(code, trusted=True) if untouched else None


def code_digest(code: CodeType) -> str:
    return hashlib.blake2b(repr(_shape(code)).encode(), digest_size=12).hexdigest()


def _shape(value: Any) -> Any:
    """What compiled code does, without where it stands in its file."""
    if isinstance(value, CodeType):
        return (
            *(value.co_code, _shape(value.co_consts), value.co_names, value.co_varnames, value.co_freevars),
            *(value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & _CALL_FLAGS),
        )
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return tuple(map(_shape, value)) if isinstance(value, tuple) else repr(value)


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def global_names(code: CodeType) -> set[str]:
    return {
        instruction.argval
        for each in nested_codes(code)
        for instruction in dis.get_instructions(each)
        if instruction.opname in _GLOBAL_READS
    }


@functools.lru_cache(maxsize=4096)
def names_in(text: str) -> tuple[set[str], set[tuple[str, ...]]]:
    """The module-level names and the attribute chains that a class or an expression uses."""
    tree = parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign):
            tree.body += [ast.Expr(each) for each in quoted(node.annotation)]
        for _, lines in ast.iter_fields(node):
            if isinstance(lines, list):  # The text may be cut out of a function, whose variables are not here.
                lines[:] = [ast.Pass() if isinstance(line, ast.Nonlocal) else line for line in lines]
    code = compile(ast.fix_missing_locations(tree), "<source>", "exec", dont_inherit=True)
    return global_names(code), attribute_chains(tree)


@functools.lru_cache(maxsize=4096)
def imports_in(text: str) -> list[tuple[str, Import, str]]:
    """Each name that an import in this text binds, what it binds it to, and the module that it loads."""
    return [
        (name, imported, imported.module if imported.member else alias.name)
        for statement in ast.walk(parse(text))
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names
        for name, imported in [read_import(statement, alias)]
    ]


def quoted(annotation: ast.expr) -> Iterator[ast.expr]:
    """The forward references in an annotation."""
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        try:
            yield parse_expression(annotation.value)
        except SyntaxError:
            return
    elif not (isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value).endswith("Literal")):
        for child in ast.iter_child_nodes(annotation):
            if isinstance(child, ast.expr) and not isinstance(child, ast.Call):
                yield from quoted(child)


def attribute_chains(tree: ast.AST) -> set[tuple[str, ...]]:
    """Each `a.b.c` that is read and never assigned."""
    read: set[tuple[str, ...]] = set()
    assigned: set[tuple[str, ...]] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (chain := chain_of(node)):
            (read if isinstance(node.ctx, ast.Load) else assigned).add(chain)
    return read - assigned


def chain_of(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute):
        base = chain_of(node.value)
        return (*base, node.attr) if base else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def parameters_of(node: FunctionNode) -> list[ast.arg]:
    given = node.args
    return [each for each in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if each]


def defaults_of(node: FunctionNode) -> dict[str, ast.expr]:
    given = node.args
    positional = zip([*given.posonlyargs, *given.args][::-1], given.defaults[::-1], strict=False)
    return {
        each.arg: value
        for each, value in (*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True))
        if value
    }


def annotations_of(node: FunctionNode) -> dict[str, ast.expr]:
    found = {each.arg: each.annotation for each in parameters_of(node)} | {"return": getattr(node, "returns", None)}
    return {name: annotation for name, annotation in found.items() if annotation}


def _top_level(tree: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(tree):
        if not isinstance(node, (*_SCOPES, ast.expr)):
            yield node
            yield from _top_level(node)


def changed_name(node: ast.AST) -> str:
    """The `a` of `a.b = 1`, `a[0] = 1` or `a.append`."""
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return ""
    if isinstance(node.ctx, ast.Load) and getattr(node, "attr", "") not in _MUTATORS:
        return ""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _compiles_to(node: FunctionNode, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return False
    _, *inner = nested_codes(compile(ast.Expression(node), "<source>", "eval", dont_inherit=True))
    return any(_shape(each) == _shape(code) for each in inner[:1])


def _holds(body: Any, line: int, column: int) -> bool:
    return bool((body.lineno, body.col_offset) <= (line, column) < (body.end_lineno, body.end_col_offset))


def _is_remark(line: ast.stmt) -> bool:
    return isinstance(line, ast.Pass) or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
