"""Words from the command line as values: by annotation for a program, by JSON Schema for an answer."""

import contextlib
import functools
import inspect
import itertools
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from typing import Any

import msgspec
from typer.core import TyperCommand

from ..core.errors import InvalidArguments, Unstorable, UsageError
from ..core.signatures import Signature
from ..core.text import shorten, storable, suggestion
from ..core.validating import schema_problem
from ..core.values import Codec, dump, load
from ..engine.secrets import takes_handles
from .times import parse_length

_Parameter = inspect.Parameter
_NAMED = re.compile(r"--([^\W\d][\w-]*)(?:=(.*))?", re.DOTALL)
_OWN_OPTIONS = ("key", "conversation", "detach", "after", "queue", "priority", "budget", "when_busy")
_COMMON_OPTIONS = ("json", "db", "server")
NOT_JSON: Any = object()
NO_JSON = "it is not valid JSON. Put it in single quotes, and its strings in double quotes"
NO_DATE = "write a date as 2026-12-31, and a time as 2026-12-31T09:30"


class ProgramCommand(TyperCommand):
    """Passes `--` on, so that the words after it are not taken for the names of parameters either.

    No server runs a file, so a `--server` after one is the program's, and the token is not sent to its value.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        before = list(itertools.takewhile(lambda word: word.partition("=")[0] != "--server", args))
        if before != args and ".py:" in str(self.make_parser(ctx).parse_args(before)[0].get("target")):
            self.params = [each for each in self.params if each.name != "server"]
        if "--" in args and (at := args.index("--")):
            args = [*args[:at], "--", *args[at:]]
        return super().parse_args(ctx, args)


class TextCommand(TyperCommand):
    """Takes -5 for a value, but not a misspelt option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = [option for parameter in self.get_params(ctx) for option in parameter.opts]
        for word in itertools.takewhile("--".__ne__, args):
            if (match := _NAMED.fullmatch(word)) and (option := f"--{match[1]}") not in known:
                ctx.fail(f"There is no option {option}.{suggestion(option, known)} If it is text, put -- before it.")
        return super().parse_args(ctx, args)


def parse_arguments(signature: Signature, words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """Words fill the parameters in order. `--name VALUE` fills one by name."""
    positional, named = _sort(signature, list(words))
    parameters = list(signature.parameters.values())
    slots = [each.name for each in parameters if each.kind <= _Parameter.POSITIONAL_OR_KEYWORD]
    if len(positional) > len(slots):
        rest = _variadic(signature, _Parameter.VAR_POSITIONAL)
        if rest is None:
            raise _misfit(signature, "too many arguments. Put quotes around text that has spaces")
        slots += [rest] * (len(positional) - len(slots))
    extra = _variadic(signature, _Parameter.VAR_KEYWORD)
    for name in named.keys() - signature.parameters.keys() if extra is None else ():
        raise no_option(name, signature.parameters, _takes(signature))
    return (
        [_argument(signature, name, word) for name, word in zip(slots, positional, strict=False)],
        {
            key: _argument(signature, key if key in signature.parameters else extra or key, word)
            for key, word in named.items()
        },
    )


def as_spelt(signature: Signature, words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments as they were typed, before any default has filled in a field."""
    positional, named = _sort(signature, list(words))
    return [untyped(word) for word in positional], {name: untyped(word) for name, word in named.items()}


def no_option(name: str, parameters: Iterable[str], takes: str) -> InvalidArguments:
    if name == "server":
        return InvalidArguments("A server runs its own code, and no file here. With --server, name its program alone.")
    options = [f"--{each.replace('_', '-')}" for each in (*parameters, *_OWN_OPTIONS, *_COMMON_OPTIONS)]
    return InvalidArguments(f"There is no option --{name}.{suggestion(f'--{name}', options)} {takes}")


def _sort(signature: Signature, words: list[str]) -> tuple[list[str], dict[str, str]]:
    needing_values = [name for name in signature.parameters if signature.annotations.get(name) is not bool]
    return sort_words(words, needing_values, functools.partial(_misfit, signature))


def sort_words(
    words: list[str], needing_values: Collection[str], misfit: Callable[[str], InvalidArguments]
) -> tuple[list[str], dict[str, str]]:
    """Those given in order, and those given by name."""
    positional, named = list[str](), dict[str, str]()
    while words:
        word = words.pop(0)
        if word == "--":
            return [*positional, *words], named
        if not (match := _NAMED.fullmatch(word)):
            positional.append(word)
            continue
        name, value = match[1].replace("-", "_"), match[2]
        if name in named:
            raise misfit(f"--{match[1]} is given twice")
        if value is None and words and words[0] != "--" and not _NAMED.fullmatch(words[0]):
            value = words.pop(0)
        if value is None and name in needing_values:
            raise misfit(f"--{match[1]} needs a value")
        named[name] = "true" if value is None else value
    return positional, named


def _variadic(signature: Signature, kind: Any) -> str | None:
    return next((each.name for each in signature.parameters.values() if each.kind is kind), None)


def _argument(signature: Signature, name: str, word: str) -> Any:
    parameter = signature.parameters[name]
    annotation = signature.annotations.get(name, Any)
    if annotation is Any:
        return word if isinstance(parameter.default, str) else untyped(word)
    variadic = parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
    try:
        return _typed(Codec(annotation) if variadic else signature.codecs[name], word)
    except Unstorable as problem:
        shown = "that" if takes_handles(signature.codecs[name].schema) else repr(shorten(word, 80))
        raise _misfit(signature, f"argument {name!r} cannot be {shown}: {problem}") from None


def _typed(codec: Codec, word: str) -> Any:
    try:
        value = codec.validate(os.fsencode(word) if codec.annotation in (bytes, bytes | None) else word)
    except Unstorable:
        if storable(word) != word:
            raise Unstorable("it is not UTF-8 text") from None
        if (plain := json_of(word)) is not NOT_JSON and not isinstance(plain, bool):  # `true` would pass for 1.
            return codec.decode(word.encode())
        if word.lstrip().startswith(("{", "[")):
            raise Unstorable(NO_JSON) from None
        return codec.decode(dump(word))
    if isinstance(value, date) and re.fullmatch(r"-?[\d.]+", word):  # It was read as seconds since 1970.
        raise Unstorable(NO_DATE)
    return os.fsencode(word) if isinstance(value, bytes) else value  # Only the journal spells bytes in base64.


def _misfit(signature: Signature, problem: str) -> InvalidArguments:
    return InvalidArguments(f"{signature.name}(): {problem}. {_takes(signature)}")


def _takes(signature: Signature) -> str:
    return f"{signature.name} takes ({', '.join(map(str, signature.parameters.values()))})."


def json_of(word: str) -> Any:
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return load(word)
    return NOT_JSON


def untyped(word: str) -> Any:
    """JSON if it is JSON, else text. A number that would not read the same, such as 1.10, stays text."""
    value = json_of(word)
    return word if value is NOT_JSON or (isinstance(value, int | float) and dump(value) != word.encode()) else value


def limit_of(word: str) -> Any:
    """A number, None for `none`, or the word itself for the budget to refuse."""
    with contextlib.suppress(ValueError):
        return int(word) if word.isdecimal() else float(word)
    return None if word == "none" else word


def json_option(option: str, word: str) -> Any:
    if (value := json_of(word)) is NOT_JSON:
        as_text = shlex.quote(msgspec.json.encode(shorten(word, 80).encode(errors="replace").decode()).decode())
        raise UsageError(f"{option} takes JSON, and this is not valid JSON. If it is text, write {option} {as_text}.")
    return value


def by_schema(schema: dict[str, Any] | bool | None, word: str) -> Any:
    """The first reading that fits: the text, its JSON, or a list with commas. Else the likeliest one."""
    if not isinstance(schema, dict) or not schema.keys() - {"title", "description", "default"}:
        return untyped(word)
    readings: list[Any] = [word]
    if (value := json_of(word)) is not NOT_JSON:
        readings.append(value)
    if schema.get("type") == "array" and not word.lstrip().startswith("["):
        each = schema["items"] if isinstance(schema.get("items"), dict) else {}
        items = [by_schema(each, item.strip()) for item in word.split(",") if item.strip()]
        readings += [[word]] * (word in each.get("enum", ())) + [items]
    likeliest = word if schema.get("type") == "string" else readings[-1]
    return next((each for each in readings if not schema_problem(schema, each)), likeliest)


def lifetime(option: str, word: str) -> float | None:
    """None for no end."""
    return None if word == "never" else parse_length(word, option)
