"""Which of several programs of one name an execution has, as when one factory makes a workflow for each account.

They may share a revision, since that holds no computed value. So the execution keeps two keyed digests: of the values
that its program held, and of the place where a module kept it.
"""

import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.errors import Incompatible
from ...core.revisions import Revision
from ...journal.chain import Signer
from .. import project
from ..programs import Program, Workflow
from . import constants, sources
from .constants import ABSENT
from .objects import attributes, escape, is_a, is_own_function, layers, parts_of
from .survey import Capture, capture

_MAX_TABLE = 10_000
_MAX_DEPTH = 16


class _Held(NamedTuple):
    """What a program holds and a revision of it does not retain."""

    labels: list[str]
    text: str
    """May hold secrets."""
    objects: list[int]
    """The identities of those that only their class describes, such as clients."""


# Values are read once, so that a program stays itself when what it holds is changed.
_held: weakref.WeakKeyDictionary[Program[..., Any], dict[str, _Held]] = weakref.WeakKeyDictionary()
_place: weakref.WeakKeyDictionary[Program[..., Any], str] = weakref.WeakKeyDictionary()


def variant_of(program: Program[..., Any], captured: Capture, signer: Signer) -> str | None:
    """None for a program that its name alone identifies."""
    held = _held_by(program, captured.id, captured.revision)
    alone = program.unique and len(namesakes_of(program)) == 1
    if alone and not held.labels:
        return None
    if program not in _place:
        _place[program] = min((place for place, each in _places() if each is program), key=len, default="")
    if alone and (_place[program] or program.from_journal):
        return None
    return f"{signer.digest(held.text)}:{_place[program] and signer.digest(_place[program])}"


def namesakes_of(program: Program[..., Any]) -> list[Program[..., Any]]:
    """This one, and the earlier ones of its name that are alive and that it does not redefine."""
    earlier = [each for each in program.namesakes() if each is not program and _one_factory(each, program)]
    return [*earlier, program]


def choose(
    variant: str, revision_id: str, revision: Revision, programs: list[Program[..., Any]], signer: Signer
) -> tuple[Program[..., Any], str | None]:
    """The execution's program, and what a person must accept if it may be another."""
    values, _, place = variant.partition(":")
    held = {each: _held_by(each, revision_id, revision) for each in programs}
    fitting = [each for each in programs if signer.digest(held[each].text) == values]
    kept = [(where, each) for where, each in _places() if each in held] if place else []
    in_place = [each for where, each in kept if signer.digest(where) == place]
    found = [each for each in fitting if each in in_place] or fitting or in_place or programs
    ids = {each: capture(each).id for each in found}
    if fitting:
        found = [each for each in found if ids[each] == revision_id] or found
    program = found[-1]
    if any(held[each] != held[program] or ids[each] != ids[program] for each in found):
        which = "none holds the values that it started with" if not fitting else "nothing tells which it started with"
        raise Incompatible(
            "missing_code",
            f"This worker has {len(programs)} programs named {program.name}, and {which}. Run a worker that makes and "
            "keeps the right one, or only that one. Give each its own name= so that this does not recur.",
        )
    if not fitting:
        doubt = f"holds other values than the one that it started with (among: {', '.join(held[program].labels)})"
    elif place and program not in in_place and (held[program].objects or ids[program] != revision_id):
        doubt = "is kept under another name than the one that it started with, so it may be another"
    else:
        return program, None
    identity = signer.digest(held[program].text, *sorted(where for where, each in kept if each is program))
    return program, f"The {program.name} that this worker has ({identity[:8]}) {doubt}."


def fits(variant: str, revision_id: str, revision: Revision, program: Program[..., Any], signer: Signer) -> bool:
    return variant.startswith(signer.digest(_held_by(program, revision_id, revision).text))


def _one_factory(one: Program[..., Any], other: Program[..., Any]) -> bool:
    return _code_of(one) is _code_of(other) and one.made_at == other.made_at


def _code_of(program: Program[..., Any]) -> object:
    return getattr(layers(program.fn)[-1], "__code__", None) if is_a(program, Workflow) else None


def _held_by(program: Program[..., Any], revision_id: str, revision: Revision) -> _Held:
    known = _held.setdefault(program, {})
    if revision_id not in known:
        labels, texts, objects = set(), [], list[int]()
        for key, node in sorted(revision.nodes.items()):
            if node.kind in ("value", "computed") and key.startswith(f"{revision.root}/"):
                path = key.removeprefix(revision.root).split("/")[1:]
                holder = value = program
                for label in path:
                    holder, value = value, {escape(k): v for k, v in parts_of(value).items()}.get(label, ABSENT)
                labels.add(path[-1])
                texts.append((path, "state" if _is_state(holder, path[-1], value) else _text(value, objects)))
        known[revision_id] = _Held(sorted(labels), repr(texts), objects)
    return known[revision_id]


def _is_state(holder: Any, label: str, value: Any) -> bool:
    source = sources.source_of(holder.__globals__) if is_own_function(holder) else None
    changeable = constants.is_data(value) and not constants.is_fixed(value)
    return source is not None and (label in source.nonlocals or (changeable and label in source.mutated))


def _text(value: Any, objects: list[int], depth: int = 0) -> str:
    """The same in every process for equal data."""
    if value is ABSENT:
        return ""
    if not constants.is_data(value) or depth > _MAX_DEPTH:
        objects.append(id(value))
        return type(value).__qualname__
    if is_a(value, list, tuple, set, frozenset):
        items = [_text(each, objects, depth + 1) for each in tuple(value)]
        return repr(items if is_a(value, list, tuple) else sorted(items))
    if constants.is_fixed(value):
        return repr(value)
    return repr(sorted(_text(pair, objects, depth + 1) for pair in constants.entries_of(value)))


def _places() -> Iterator[tuple[str, Program[..., Any]]]:
    """The programs that a module-level name leads to: itself, by a key of a dict, or by an attribute."""
    script = attributes(sys.modules.get("__main__"))
    for namespace in (*project.own_modules(), *([] if project.file_of(script) else [script])):
        source, file = sources.source_of(namespace), project.file_of(namespace)
        for name, value in tuple(namespace.items()):
            if source and name not in source.settled:
                continue
            inside = value if type(value) is dict else attributes(value)
            entries = tuple(inside.items()) if len(inside) <= _MAX_TABLE and name[0] != "_" else ()
            for key, each in ((None, value), *entries):
                if is_a(each, Program) and constants.is_fixed(key):
                    yield f"{project.module_name(file) if file else ''}:{name}:{'' if key is None else repr(key)}", each
