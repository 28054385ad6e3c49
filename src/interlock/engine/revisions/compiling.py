"""Compiling a retained function's text."""

import ast
import copy
import linecache
import zlib
from types import CodeType
from typing import Any

from ...core.revisions import Node
from . import sources
from .parsing import parse

IMPORT = "_retained_import_"


class _RetainedImports(ast.NodeTransformer):
    """Turns an import inside a function into an assignment from a captured variable."""

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        lines: list[ast.stmt] = []
        for alias in node.names:
            name, _ = sources.read_import(node, alias)
            if f"import {name}" in self._names:
                lines += parse(f"{name} = {IMPORT}{name}").body
            else:
                lines.append(alone := copy.copy(node))
                alone.names = [alias]
        return lines

    visit_ImportFrom = visit_Import


def compile_function(node: Node, names: list[str], what: str) -> tuple[sources.FunctionNode, CodeType]:
    """The function's code, with `names` as captured variables. Nothing runs: not its decorators, nor its defaults."""
    text = node.source
    filename = f"retained {what} ({zlib.crc32(text.encode()):08x})"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)  # For tracebacks.
    [statement] = _RetainedImports(names).visit(parse(text)).body
    definition: Any = statement.value if isinstance(statement, ast.Expr) else statement
    bare = copy.copy(definition)
    bare.args = copy.copy(bare.args)
    bare.args.defaults, bare.args.kw_defaults = [], [None] * len(bare.args.kwonlyargs)
    variables = ", ".join(sorted({name.replace("import ", IMPORT) for name in names}))
    outer: Any = parse(f"def outer({variables}): pass")
    name = getattr(bare, "name", "<lambda>")
    own_name = [] if name in names or not name.isidentifier() else [ast.Global([name])]
    outer.body[0].body = [*own_name, ast.Expr(bare) if isinstance(bare, ast.Lambda) else bare]
    module = compile(ast.fix_missing_locations(outer), filename, "exec", node.facts["_flags"], dont_inherit=True)
    return definition, next(each for each in list(sources.nested_codes(module))[2:] if each.co_name == name)
