"""CPython 3.11 and early 3.12 raise SystemError when two threads build a syntax tree at once."""

import ast
import threading

_parsing = threading.RLock()


def parse(text: str) -> ast.Module:
    with _parsing:
        return ast.parse(text)


def parse_expression(text: str) -> ast.expr:
    with _parsing:
        return ast.parse(text, mode="eval").body
