"""A revision: a program and all that it reaches, as a graph that is stored under its digest.

A node's key says where today's process keeps its counterpart: `app:fee` is a name in a module, `app:` is the
module, `@app:payroll` is a program, and `app:pay/fn` is a part of one of these.
"""

import difflib
import hashlib
import re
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

_EQUIPMENT = re.compile(r"^(model|tools?|plugins|routes|terms|handoff)\b|\bmodel$")
"""The facts that say what an agent works with. An adapter adds whose they are, as in "model of triage"."""
_POLICY = {
    *("kind", "operation", "idempotency", "risk", "audience", "requires_confirmation", "requires_human"),
    *("untrusted", "provider", "target", "scope", "secret", "secrets"),
}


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
        then, now = old.nodes.get(key), new.nodes.get(key)
        changes, rebound = list(node_difference(key, then, now)), _rebound(key, then, now) if then and now else []
        lines += [*(changes or [f"@@ {title(key)}"] * bool(rebound)), *rebound]
    for name in sorted(old.packages.keys() | new.packages.keys()):
        before, after = old.packages.get(name, "not used"), new.packages.get(name, "not used")
        if before != after:
            lines.append(f"@@ package {name}: {before} -> {after}")
    return "\n".join(lines) or "The code reads the same, but its names refer to other things."


def _rebound(key: str, old: Node, new: Node) -> list[str]:
    """The names and parts that stand for something else, such as an agent's `output`. No source need show that."""
    shared = old.names.keys() & new.names.keys()

    def referents(node: Node) -> set[str]:
        named = {label: part for label, part in node.parts.items() if not part.startswith(f"{key}/")}
        return {f"{label}: {title(to)}" for label, to in (named | {each: node.names[each] for each in shared}).items()}

    return _signed(referents(old), referents(new))


def equipment_difference(old: Revision, new: Revision) -> list[str]:
    """How the models, the tools and the tools' terms differ, for an agent and for those that it reaches."""
    return _signed(set(_equipment(old)), set(_equipment(new)))


def _equipment(revision: Revision) -> Iterator[str]:
    for node in revision.nodes.values():
        if node.kind != "program":
            continue
        stated = {name: fact for name, fact in node.facts.items() if _EQUIPMENT.search(name)}
        for label, part in node.parts.items():
            if label.startswith("tool ") and (tool := revision.nodes[part]).kind == "operation":
                stated[f"terms {label[5:]}"] = tool.facts
        for name, fact in stated.items():
            if name.startswith("terms ") and not (fact := {key: fact[key] for key in fact.keys() & _POLICY}):
                continue
            # An adapter's agent has a fact for each tool. Its description is no term.
            shown = "" if name.startswith("tool ") else canonical(sorted(fact) if name == "tools" else fact).decode()
            yield f"{node.facts['_name']}: {name} {shown}".rstrip()


def _signed(old: set[str], new: set[str]) -> list[str]:
    return [f"{'-' if line in old else '+'}{line}" for line in (*sorted(old - new), *sorted(new - old))]


def beyond_keeping(old: Revision, latest: Revision) -> list[str]:
    """What the old revision could not retain, and the latest has in another form."""
    changed = with_dependents(
        old.nodes, [key for key, node in old.nodes.items() if latest.nodes.get(key, node) != node]
    )
    lost = (key for key in changed if old.nodes[key].note and old.nodes[key].kind in ("opaque", "program"))
    return sorted(map(title, lost))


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
