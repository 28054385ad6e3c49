"""Reading a policy, and reading it again when its file changes."""

import hashlib
import os
import re
import time
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from ..core.errors import PolicyError
from ..core.saved import line_of, parse_toml
from ..core.text import shorten, suggestion
from .conditions import Condition
from .gate import BUILT_IN_RULES
from .policy import Policy, Rule, Ruling, variables

_MAX_BYTES = 1_000_000
_MAX_MISTAKES = 20
_SAVE_SECONDS = 0.05
_RULE_HEADER = re.compile(r"\s*\[\[\s*rule\s*]]")
# tomllib takes time and memory by the square of a key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+){16}""")
_Kind = Literal["capability", "step", "model", "child"]


class _Written(msgspec.Struct):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    decision: Ruling
    when: str
    kinds: Annotated[list[_Kind], Meta(min_length=1)] = msgspec.field(default_factory=lambda: ["capability", "step"])
    self_approval: bool = True
    message: str | None = None


class Mistake(msgspec.Struct, frozen=True):
    message: str
    line: int | None = None
    """Where the TOML goes wrong, or where the rule begins."""
    rule: int | None = None
    """Counted from 1. None for a mistake of the whole text."""
    name: str | None = None


class Mistaken(PolicyError):
    """A policy's mistakes, each with its place."""

    def __init__(self, message: str, mistakes: Sequence[Mistake] = ()) -> None:
        super().__init__(message)
        self.mistakes = list(mistakes)


_in_force: dict[str, tuple[object, Policy]] = {}


def in_force(path: str | None) -> Policy | None:
    """The policy as its file is now. Raises `PolicyError` if that is missing or has a mistake."""
    if path is None:
        return None
    stamp, known = _stamp(path), _in_force.get(path)
    if known and known[0] == stamp:
        return known[1]
    seen = known[0] if known else stamp
    for _ in range(20):  # A file that is half saved may be valid, and lack rules.
        if stamp == seen:
            break
        time.sleep(_SAVE_SECONDS)
        seen, stamp = stamp, _stamp(path)
    _in_force[path] = (stamp, policy := read_policy(path))
    return policy


def _stamp(path: str) -> object:
    try:
        found = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


def read_policy(path: str | os.PathLike[str]) -> Policy:
    return parse_policy(policy_text(path), f"The policy {path}")


def policy_text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.read(_MAX_BYTES + 1)
    except UnicodeError:
        raise PolicyError(f"The policy {path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise PolicyError(f"The policy {path} cannot be read: {why}. Correct the path, or restore the file.") from None


def parse_policy(text: str, title: str = "The policy", vetted: Container[str] | None = None) -> Policy:
    """With `vetted`, the text is a client's, and its other conditions are held to little work."""
    if len(text) > _MAX_BYTES:
        raise PolicyError(f"{title} is longer than {_MAX_BYTES} characters. Shorten it.")
    if vetted is not None and (deep := _DEEP_KEY.search(text)):
        raise PolicyError(f"{title} has a name with 16 dots or more, at {shorten(deep[0], 60)!r}. Shorten it.")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")  # As a file is read, so that the digests agree.
    try:
        document = parse_toml(text)
    except ValueError as error:
        message = f"{title} is not valid TOML: {error}."
        raise Mistaken(message, [Mistake(message, line_of(error))]) from None
    for key in document.keys() - {"rule"}:
        raise PolicyError(f"{title} has the key {key!r}.{suggestion(key, ['rule'])} Each rule starts with [[rule]].")
    if "rule" not in document:
        raise PolicyError(f"{title} is empty. Start a rule with [[rule]], or write `rule = []` to have none.")
    if not isinstance(tables := document["rule"], list) or not all(isinstance(each, dict) for each in tables):
        raise PolicyError(f"{title} must start each rule with [[rule]], in double brackets.")
    rules: dict[str, Rule] = {}
    mistakes, said = [], []
    headers = [number for number, line in enumerate(text.split("\n"), 1) if _RULE_HEADER.match(line)]
    for number, table in enumerate(tables, 1):
        try:
            if (rule := _rule(table, vetted)).name in rules or rule.name in BUILT_IN_RULES:
                raise PolicyError("That name is taken. Give each rule its own.")
            rules[rule.name] = rule
        except PolicyError as error:
            name = f" ({shorten(repr(table['name']), 80)})" if "name" in table else ""
            said.append(f"\n  Rule {number}{name}: {error}")
            line = headers[number - 1] if len(headers) == len(tables) else None
            mistakes.append(Mistake(str(error), line, number, shorten(str(table.get("name", "")), 80) or None))
    if mistakes:
        heading = f"{title} has {'a mistake' if len(mistakes) == 1 else 'mistakes'}:"
        raise Mistaken(heading + "".join(said[:_MAX_MISTAKES]), mistakes[:_MAX_MISTAKES])
    return Policy(list(rules.values()), hashlib.blake2b(text.encode(), digest_size=8).hexdigest())


def _rule(table: dict[str, Any], vetted: Container[str] | None) -> Rule:
    keys = _Written.__struct_fields__
    for key in table.keys() - keys:
        raise PolicyError(
            f"There is no key {key!r}.{suggestion(key, keys) or ' The keys are ' + ', '.join(keys) + '.'}"
        )
    for key in sorted({"name", "decision", "when"} - table.keys()):
        raise PolicyError(f"It lacks `{key}`. Each rule has a name, a decision and a condition, `when`.")
    if (decision := table["decision"]) not in get_args(Ruling):
        hint = suggestion(str(decision).lower(), get_args(Ruling))
        raise PolicyError(f"The decision is allow, ask or deny, not {decision!r}.{hint}")
    try:
        written = msgspec.convert(table, _Written)
    except msgspec.ValidationError as error:
        hint = f" The kinds are {', '.join(get_args(_Kind))}." * ("$.kinds" in str(error))
        raise PolicyError(f"{str(error).replace('- at `$.', 'for `')}.{hint}") from None
    if not written.name.isprintable():
        raise PolicyError("A name is one line of printable text.")
    if not written.self_approval and decision != "ask":
        raise PolicyError('`self_approval` goes only with decision = "ask".')
    condition = Condition(
        written.when, variables(written.kinds), sent=vetted is not None and written.when not in vetted
    )
    return Rule(written.name, written.decision, condition, written.kinds, written.self_approval, written.message)
