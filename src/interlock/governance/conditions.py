"""Conditions in CEL. Only this module knows the library, which is slow to import."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import PolicyError
from ..core.saved import stray_in
from ..core.text import shorten
from ..core.values import dump, load
from .condition_types import Checker, Type, tokens_of

# The library and the checker both recurse.
_MAX_OPERATORS, _MAX_NESTING = 400, 24
# The library cannot be interrupted, and holds the interpreter while it works.
_SENT_LENGTH, _SENT_OPERATORS, _SENT_LENGTH_BY_BYTES = 1000, 50, 1_000_000
_SENT = "A grant's condition, or a new one in a token's draft,"
_NESTING = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}
_OPERATOR = re.compile(r"in|[-+*/%!<>=&|?.\[]{1,2}")
_END = "\n"  # A condition may end in a comment.
_TYPE_NAMES = {bool: "bool", int: "number", float: "number", str: "string", list: "list", dict: "map"}
# The functions are known to exist, so one that is "undefined" has none of its forms for these operands.
_WRONG_TYPE = re.compile("Undefined variable or function|Python function call failed")


class ConditionFailed(Exception):
    """A condition is neither true nor false of a call."""


class _WrongType(ConditionFailed):
    pass


class Condition:
    """Raises `PolicyError` if the source has a mistake. One that a client has `sent` is held to little work."""

    def __init__(self, source: str, variables: Mapping[str, Type], *, sent: bool, any_type: bool = False) -> None:
        import cel

        if sent and len(source) > _SENT_LENGTH:
            raise PolicyError(f"{_SENT} may have {_SENT_LENGTH:,} characters. Shorten it.")
        tokens = tokens_of(source)
        operators = sum(bool(_OPERATOR.fullmatch(token)) for token in tokens)
        if sent and operators > _SENT_OPERATORS:
            raise PolicyError(f"{_SENT} may have {_SENT_OPERATORS} operators. Shorten it.")
        depth = max(itertools.accumulate(_NESTING.get(token, 0) for token in tokens), default=0)
        if depth > _MAX_NESTING or operators > _MAX_OPERATORS:
            raise PolicyError(
                f"A condition may have {_MAX_OPERATORS} operators and {_MAX_NESTING} levels of brackets. Split it."
            )
        try:
            self._program = cel.compile(source)
        except ValueError as error:
            raise PolicyError(_syntax_error(source, str(error))) from None
        try:
            checked = Checker(source, variables, any_type)
        except RecursionError:
            raise PolicyError("The condition is nested too deeply. Split it.") from None
        if sent and checked.costly:
            raise PolicyError(
                f"{_SENT} may not have {checked.costly}, which could hold up the worker. Only the policy's file may."
            )
        for constant in checked.constants:
            try:
                cel.evaluate(constant)
            except Exception as error:
                raise PolicyError(f"`{constant.removeprefix('string(0).')}` is not valid: {_brief(error)}") from None
        self.source, self.sent = source, sent
        self.reads = checked.paths
        self.functions = checked.functions
        self.arguments = _arguments(checked.paths)
        self.required = frozenset(name for name in self.arguments if f"args.{name}" not in checked.guarded)
        """The arguments that it reads without testing that they are there."""
        self.compared = {
            (tuple(path.split(".")[1:]), frozenset(types))
            for path, types in checked.compared.items()
            if path.startswith("args.") and "type" not in checked.functions
        }

    def holds(self, facts: "Facts", arguments: dict[str, Any]) -> bool:
        """`arguments` are those among the facts."""
        if self.sent and self._bytes_read(arguments) > (most := _SENT_LENGTH_BY_BYTES // len(self.source)):
            raise ConditionFailed(f"one of its length may read {most:,} bytes of arguments, and these are larger")
        if mismatches := _mismatches(self.compared, arguments):
            return self._holds_without(mismatches, facts, arguments)
        try:
            result = _evaluate(self._program, facts)
        except _WrongType as failure:
            read = sorted(self.arguments & arguments.keys())
            types = ", ".join(f"args.{name} is {_type_of(arguments[name])}" for name in read)
            raise ConditionFailed(f"{failure} ({types})" if types else str(failure)) from None
        if type(result) is not bool:
            raise ConditionFailed("it is neither true nor false")
        return result

    def value(self, facts: "Facts") -> Any:
        """As JSON data, for an expression that may be of `any_type`."""
        try:
            return load(dump(_evaluate(self._program, facts)))
        except TypeError:
            raise ConditionFailed("its value is not JSON data") from None

    def _bytes_read(self, arguments: dict[str, Any]) -> int:
        read = arguments if "args" in self.reads else [arguments.get(name) for name in self.arguments]
        return len(dump(read))

    def _holds_without(self, mismatches: dict[str, str], facts: "Facts", arguments: dict[str, Any]) -> bool:
        """A comparison fails only if it matters. It may be in a part of the condition that is for other calls."""
        if "args" not in self.reads and mismatches.keys() <= self.required:  # Otherwise absence would have a meaning.
            facts.set("args", rest := {name: value for name, value in arguments.items() if name not in mismatches})
            try:
                with contextlib.suppress(ConditionFailed):
                    return self.holds(facts, rest)
            finally:
                facts.set("args", arguments)
        raise ConditionFailed(min(mismatches.values()))


class Batch:
    """Conditions that are evaluated in one call of the library, which is several times as fast."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        import cel

        self._program = cel.compile(f"[{', '.join(f'({each.source}{_END}) ? true : false' for each in conditions)}]")
        self._compared = {pair for each in conditions for pair in each.compared}

    def hold(self, facts: "Facts", arguments: dict[str, Any]) -> list[bool]:
        """Fails if any of them does."""
        if _mismatches(self._compared, arguments):
            raise ConditionFailed("an argument is compared with another type")
        results: list[bool] = _evaluate(self._program, facts)
        return results


class Facts:
    """The variables for some conditions. Making them costs far more than evaluating, so they are kept and changed."""

    def __init__(self, conditions: Iterable[Condition], variables: dict[str, Any]) -> None:
        import cel
        from cel.stdlib import STDLIB_FUNCTIONS

        # The library has `contains` itself.
        used = {name for each in conditions for name in each.functions} & STDLIB_FUNCTIONS.keys() - {"contains"}
        self.context = cel.Context(variables, {name: STDLIB_FUNCTIONS[name] for name in used})
        self.set = self.context.add_variable


def _evaluate(program: Any, facts: Facts) -> Any:
    try:
        return program.execute(facts.context)
    except KeyError as error:
        raise ConditionFailed(f"the call has no {error}") from None
    except Exception as error:
        if isinstance(error, TypeError) or _WRONG_TYPE.search(str(error)):
            raise _WrongType("a value has the wrong type for what is done with it") from None
        raise ConditionFailed(_brief(error)) from None


def _mismatches(compared: set[tuple[tuple[str, ...], frozenset[str]]], arguments: dict[str, Any]) -> dict[str, str]:
    """To CEL, `17 == "17"` is false and no error, which would let a call slip past a rule that denies."""
    found = {}
    for path, types in compared:
        for value in _at(arguments, path):
            if value is not None and _TYPE_NAMES[type(value)] not in types:
                where = f"args.{'.'.join(path)}".replace(".*", "[]")
                found[path[0]] = f"{where} is {_type_of(value)}, and is compared with a {min(types)}"
    return found


def _at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    if not path:
        yield value
    elif type(value) is dict and path[0] in value:
        yield from _at(value[path[0]], path[1:])
    elif type(value) is list:
        for index, member in enumerate(value):
            if path[0] in ("*", str(index)):
                yield from _at(member, path[1:])


def _type_of(value: Any) -> str:
    return "null" if value is None else f"a {_TYPE_NAMES[type(value)]}"


def _arguments(paths: set[str]) -> frozenset[str]:
    return frozenset(path.split(".")[1] for path in paths if path.startswith("args."))


def _brief(error: Exception) -> str:
    return shorten(" ".join(str(error).split()), 200).removesuffix(".")


def _syntax_error(source: str, report: str) -> str:
    found = re.search(r"<input>:(\d+):(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", report, re.MULTILINE)
    where = f" at line {found[1]}, column {found[2]}: {found[3]}{stray_in(source, int(found[1]))}" if found else ""
    return f"`{shorten(source, 200)}` is not valid CEL{where}. It is written as `a == 1 && (b || !c)`."
