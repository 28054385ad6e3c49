"""A revision: a program and all that it reaches, as a graph that is stored under its digest.

A node's key says where today's process keeps its counterpart: `app:fee` is a name in a module, `app:` is the
module, `@app:payroll` is a program, and `app:pay/fn` is a part of one of these.
"""

import difflib
import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec

from .records import Record
from .values import canonical

Rebuilt = Literal["program", "operation", "function", "constant", "tuple", "partial", "method", "decorated", "wrapper"]
"""Made again from the journal."""
Guarded = Literal["class", "opaque", "computed"]
"""Today's, once a person has accepted any change."""
ByName = Literal["value", "module", "library"]
"""Today's."""


class Node(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Rebuilt | Guarded | ByName
    module: str = ""
    source: str = ""
    names: dict[str, str] = {}
    """The keys of the module-level names that the source uses."""
    parts: dict[str, str] = {}
    """The keys of what the object holds: captured variables, default arguments, a step's function."""
    facts: dict[str, Any] = {}
    uses: tuple[str, ...] = ()
    """Installed packages."""
    note: str = ""
    """Why it could not be retained."""

    @property
    def reaches(self) -> list[str]:
        return [*self.names.values(), *self.parts.values()]


class Revision(msgspec.Struct, frozen=True):
    root: str
    nodes: dict[str, Node]
    packages: dict[str, str]

    def encode(self) -> tuple[str, bytes]:
        body = canonical(self)
        return hashlib.blake2b(body, digest_size=12).hexdigest(), body

    def below(self, root: str) -> "Revision":
        """The revision of a program that this one reaches."""
        nodes = {key: self.nodes[key] for key in reachable(self.nodes, root)}
        return Revision(root, nodes, {name: self.packages[name] for node in nodes.values() for name in node.uses})

    @property
    def not_retained(self) -> list[str]:
        return [f"{title(key)} {node.note}." for key, node in sorted(self.nodes.items()) if node.note]


decode_revision = msgspec.json.Decoder(Revision).decode


class Latest(Record, frozen=True):
    """The revision of a program that was last seen in a process."""

    table = "revisions"
    key = ("program",)

    program: str
    module: str
    revision: str | None
    """None once its module no longer defines it."""


def title(key: str) -> str:
    return key.removeprefix("@").removesuffix(":").replace("/fn", "")


def reachable(nodes: dict[str, Node], root: str) -> set[str]:
    found, todo = {root}, [root]
    while todo:
        fresh = set(nodes[todo.pop()].reaches) - found
        found |= fresh
        todo += fresh
    return found


def with_dependents(nodes: dict[str, Node], keys: Iterable[str]) -> set[str]:
    """These keys, and those of all that reaches one of them."""
    users: dict[str, list[str]] = {}
    for key, node in nodes.items():
        for used in node.reaches:
            users.setdefault(used, []).append(key)
    found = set(keys)
    todo = list(found)
    while todo:
        fresh = set(users.get(todo.pop(), ())) - found
        found |= fresh
        todo += fresh
    return found


def difference(old: Revision, new: Revision) -> str:
    """What a person would see in a diff of the code that the two reach."""
    lines: list[str] = []
    for key in sorted(old.nodes.keys() | new.nodes.keys()):
        lines += node_difference(key, old.nodes.get(key), new.nodes.get(key))
    for name in sorted(old.packages.keys() | new.packages.keys()):
        before, after = old.packages.get(name, "not used"), new.packages.get(name, "not used")
        if before != after:
            lines.append(f"@@ package {name}: {before} -> {after}")
    return "\n".join(lines) or "The code reads the same, but its names refer to other things."


def node_difference(key: str, old: Node | None, new: Node | None) -> Iterator[str]:
    changes = list(difflib.unified_diff(_text(old), _text(new), lineterm="", n=2))[3:]
    if changes:
        yield f"@@ {title(key)}"
        yield from (" ..." if line.startswith("@@") else line for line in changes)


def _text(node: Node | None) -> list[str]:
    if node is None:
        return []
    lines = node.source.splitlines()
    for name, fact in sorted(node.facts.items()):
        if not name.startswith("_"):
            text = fact if isinstance(fact, str) else canonical(fact).decode()
            lines += [f"{name}: {line}" for line in text.splitlines()]
    return lines
