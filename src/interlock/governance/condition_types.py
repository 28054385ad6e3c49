"""Checks the names and types in a CEL condition.

The CEL library finds such mistakes only when evaluation gets to them, and some never: `tainted == "true"` is just
false. This walks a condition that the library has parsed, so it takes the syntax to be valid.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from ..core.errors import PolicyError
from ..core.text import shorten, suggestion


class Type(NamedTuple):
    name: str
    choices: tuple[str, ...] = ()
    """All that such a string can be."""
    fields: Mapping[str, "Type"] | None = None
    """All that such a map has."""
    members: tuple["Type", ...] = ()
    literal: str | None = None
    path: str = ""
    """Such as `args.cents`, or `args.lines.*.cents` for that field of each member of a list."""


ANY, BOOL, NUMBER, STRING, LIST, MAP = map(Type, ("any", "bool", "number", "string", "list", "map"))

_QUOTES = ('"""', "'''", '"', "'")
_TOKEN = re.compile(
    r"\s+|//[^\n]*|("
    + "".join(rf"[bB]?[rR]{quote}.*?{quote}|" for quote in _QUOTES)
    + "".join(rf"[bB]?{quote}(?:\\.|[^\\])*?{quote}|" for quote in _QUOTES)
    + r"0[xX]\w+|\d*\.?\d+(?:[eE][+-]?\d+)?[uU]?|\w+|&&|\|\||[<>=!]=|.)",
    re.DOTALL,
)
_LEVELS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "/", "%"))
_CONSTANTS = {
    **dict.fromkeys(("true", "false"), BOOL),
    "null": Type("null"),
    **dict.fromkeys(("bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"), Type("type")),
}
_MACROS = {"all": BOOL, "exists": BOOL, "exists_one": BOOL, "filter": LIST, "map": LIST}
# The types of a function's operands, its receiver first, and of its result.
_FUNCTIONS: dict[str, tuple[tuple[str, ...], Type]] = {
    **dict.fromkeys(("startsWith", "endsWith", "contains", "matches"), (("string", "string"), BOOL)),
    **dict.fromkeys(("lowerAscii", "upperAscii", "trim"), (("string",), STRING)),
    **dict.fromkeys(("int", "uint", "double"), (("any",), NUMBER)),
    **dict.fromkeys(("sum", "min", "max"), (("list",), ANY)),
    **dict.fromkeys(("timestamp", "duration"), (("string",), ANY)),
    "size": (("string list map bytes",), NUMBER),
    "split": (("string", "string"), Type("list", members=(STRING,))),
    "string": (("any",), STRING),
    "type": (("any",), Type("type")),
    "has": (("any",), BOOL),
}
# The library copies a loop's result for each member, and compiles a pattern at each call.
_COSTLY = ("map", "filter", "matches")
_ONLY_METHODS = ("startsWith", "endsWith", "contains", "matches")
_NO_METHODS = ("int", "uint", "double", "string", "type", "timestamp", "duration", "has")


def tokens_of(source: str) -> list[str]:
    return [token for token in _TOKEN.findall(source) if token]


def _member_of(collection: Type) -> Type:
    return Type("any", path=f"{collection.path}.*") if collection.path.startswith("args.") else ANY


class Checker:
    """Raises `PolicyError` for the first mistake. Otherwise it tells what the condition reads."""

    def __init__(self, source: str, variables: Mapping[str, Type], any_type: bool = False) -> None:
        self.paths: set[str] = set()
        """Variables, and their fields. A map that is read only by the names of its fields is not itself listed."""
        self.guarded: set[str] = set()
        """The paths that it tests with `has` or `in`."""
        self.compared: dict[str, set[str]] = {}
        """The types that paths of unknown type are tested to equal."""
        self.constants: list[str] = []
        """Calls that only the library can check, such as those with a regular expression."""
        self.functions: set[str] = set()
        self.costly: str | None = None
        """Something in it whose work can grow faster than the arguments do."""
        self._member: str | None = None
        """The variable of the loop that is being read."""
        self._variables = {name: each._replace(path=name) for name, each in variables.items()}
        self._tokens, self._at = [*tokens_of(source), ""], 0
        result = self._expression()
        if not any_type:
            self._need(result, "bool", 0, "a condition")

    def _expression(self) -> Type:
        start, first = self._at, self._binary(0)
        if self._tokens[self._at] != "?":
            return first
        self._need(first, "bool", start, "the test before `?`")
        self._take("?")
        one = self._binary(0)
        self._take(":")
        return Type(one.name) if one.name == self._expression().name else ANY

    def _binary(self, level: int) -> Type:
        if level == len(_LEVELS):
            return self._unary()
        start, left = self._at, self._binary(level + 1)
        while (operator := self._tokens[self._at]) in _LEVELS[level]:
            self._at += 1
            left = self._operation(operator, left, self._binary(level + 1), start)
        return left

    def _operation(self, operator: str, left: Type, right: Type, start: int) -> Type:
        if operator == "in":
            self._need(right, "list map", start, "the right side of `in`")
            for member in right.members:
                self._equate(left, member, start)
            self._equate(_member_of(right), left, start)
            self.guarded.add(f"{right.path}.{left.literal}")
            return BOOL
        if operator in ("==", "!="):
            self._equate(left, right, start)
            self._equate(right, left, start)
            return BOOL
        wanted = {"&&": "bool", "||": "bool", "+": "number string list bytes"}.get(operator, "number")
        if compares := operator in _LEVELS[2]:
            wanted = "number string bool bytes"
            if left.choices or right.choices:
                self._fail(start, f"`{operator}` would compare by the alphabet. List the values with `in`")
        for side in (left, right):
            self._need(side, wanted, start, f"each side of `{operator}`")
        self._same(left, right, start)
        return BOOL if compares or wanted == "bool" else Type(left.name if left.name == right.name else "any")

    def _equate(self, one: Type, other: Type, start: int) -> None:
        self._same(one, other, start)
        if one.choices and other.literal is not None and other.literal not in one.choices:
            self._fail(start, f"{one.path} is one of {', '.join(one.choices)}", suggestion(other.literal, one.choices))
        if one.name == "any" and one.path and other.name in ("bool", "number", "string"):
            self.compared.setdefault(one.path, set()).add(other.name)

    def _same(self, one: Type, other: Type, start: int) -> None:
        if one.name != other.name and "any" not in (one.name, other.name):
            self._fail(
                start, f"{one.path or 'one side'} is a {one.name}, and {other.path or 'the other'} a {other.name}"
            )

    def _unary(self) -> Type:
        start = self._at
        if self._take("!"):
            self._need(self._unary(), "bool", start, "what follows `!`")
            return BOOL
        if self._take("-"):
            self._need(self._unary(), "number", start, "what follows `-`")
            return NUMBER
        value = self._primary()
        while True:
            if self._take("["):
                key = self._expression()
                self._take("]")
                value = self._field(value, key.literal, start)
            elif self._take("."):
                name = self._next()
                value = self._call(name, [value], start) if self._take("(") else self._field(value, name, start)
            else:
                self.paths.add(value.path)
                return value

    def _primary(self) -> Type:
        start, token = self._at, self._next()
        if token == "(":
            return self._until(")")[0]
        if token == "[":
            return Type("list", members=tuple(self._until("]")))
        if token == "{":
            self._until("}")
            return MAP
        if token.endswith(_QUOTES):
            if token[0] in "bB":
                return Type("bytes")
            plain = re.fullmatch(r"""(["'])([^"'\\]*)\1""", token)
            return Type("string", literal=plain[2] if plain else None)
        if re.match(r"\.?\d", token):
            return Type("number", literal=token if token.isdecimal() else None)
        if self._take("("):
            return self._call(token, [], start)
        if (known := self._variables.get(token) or _CONSTANTS.get(token)) is None:
            hint = suggestion(token, [*self._variables, "true", "false", "null"])
            listing = f" The variables are {', '.join(self._variables)}, and text goes in quotes."
            self._fail(start, f"there is no variable {token!r}", hint or listing)
        if self._member and token == "args":
            self.costly = "`args` inside a loop"
        return known

    def _field(self, value: Type, name: str | None, start: int) -> Type:
        self._need(value, "map list", start, value.path or "what is indexed")
        if name is None:
            self.paths.add(value.path)
            return ANY
        if value.fields is not None and name not in value.fields:
            hint = suggestion(name, value.fields) or f" It has {', '.join(value.fields) or 'nothing'}."
            self._fail(start, f"{value.path} has no {name!r}", hint)
        return (value.fields or {}).get(name, ANY)._replace(path=value.path and f"{value.path}.{name}")

    def _call(self, name: str, operands: list[Type], start: int) -> Type:
        self.paths.update(each.path for each in operands)
        if name in _COSTLY:
            self.costly = f"`{name}`"
        if name in _MACROS and operands:
            self._need(operands[0], "list map", start, f"what `{name}` goes through")
            if self._member:
                self.costly = "a loop inside a loop"
            elif not operands[0].path.startswith("args"):
                self.costly = self.costly or "a loop through anything but an argument"
            outer, self._member = (self._variables, self._member), self._next()
            if self._member == ")" or not self._take(","):  # The library takes that for an ordinary call.
                self._fail(start, f"it is written `a.{name}(each, ...)`")
            self._variables = {**self._variables, self._member: _member_of(operands[0])}
            body = self._until(")")
            self._variables, self._member = outer
            if name != "map" and body:
                self._need(body[0], "bool", start, f"the test of `{name}`")
            return _MACROS[name]
        first, is_method = self._at, bool(operands)
        operands = [*operands, *self._until(")")]
        if name not in _FUNCTIONS:
            known = [*_FUNCTIONS, *_MACROS]
            self._fail(start, f"there is no function {name!r}", suggestion(name, known) or f" Use {', '.join(known)}.")
        wanted, result = _FUNCTIONS[name]
        if len(operands) != len(wanted):
            self._fail(start, f"`{name}` has the wrong number of arguments")
        if name in (_NO_METHODS if is_method else _ONLY_METHODS):
            self._fail(start, f"it is written `{f'{name}(a)' if is_method else f'a.{name}(b)'}`")
        for operand, types in zip(operands, wanted, strict=True):
            self._need(operand, types, start, f"what `{name}` works on")
        self.functions.add(name)
        if name == "has":
            if operands[0].path.startswith("capability."):
                self._fail(start, "`has` is always true", ' Text that is not set is "".')
            self.guarded.add(operands[0].path)
        if name in ("matches", "timestamp", "duration") and self._at == first + 2 and not operands[-1].path:
            self.constants.append(f"{'string(0).' * (name == 'matches')}{name}({self._tokens[first]})")
        return result

    def _until(self, closing: str) -> list[Type]:
        found = []
        while not self._take(closing):
            found.append(self._expression())
            _ = self._take(",") or self._take(":")
        return found

    def _next(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def _take(self, token: str) -> bool:
        self._at += (there := self._tokens[self._at] == token)
        return there

    def _need(self, value: Type, wanted: str, start: int, what: str) -> None:
        if value.name != "any" and wanted != "any" and value.name not in wanted.split():
            self._fail(start, f"{what} must be a {wanted.replace(' ', ' or ')}, not a {value.name}")

    def _fail(self, start: int, problem: str, hint: str = "") -> NoReturn:
        part = re.sub(r"(?<=[.(\[!]) | (?=[.,()\]])", "", " ".join(self._tokens[start : self._at]))
        raise PolicyError(f"In `{shorten(part, 200)}`, {problem}.{hint}")
