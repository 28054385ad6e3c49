"""Describing live code: the graph of all that a program reaches."""

import __future__

import ast
import functools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import msgspec

from ...core.contracts import Contract
from ...core.revisions import Node, Revision
from ...core.signatures import annotated
from ...core.values import dump, load
from .. import project
from ..operations import Operation
from ..programs import Program, Workflow
from ..project import Namespace
from . import constants, origins, recipes, sources
from .constants import ABSENT, NOWHERE, Origin
from .objects import (
    WRAPPED,
    attributes,
    cells_of,
    contents_of,
    escape,
    has_methods,
    is_a,
    is_code,
    is_own_class,
    is_own_function,
    layers,
    parts_of,
)
from .packages import packages_of, version_of
from .sources import Binding, Import, Source

Watch = Callable[[], bool]

_NO_SOURCE = "has no source that matches the running code (it was typed in, or its file was edited after the import)"


@dataclass
class Capture:
    """A program's revision. It holds for as long as nothing that it reaches is bound anew."""

    revision: Revision
    watches: list[Watch] = field(default_factory=list)
    reported: bool = False

    def __post_init__(self) -> None:
        self.id, self.body = self.revision.encode()


def capture(program: Program[..., Any]) -> Capture:
    known = program.capture
    if known is None or not all(map(operator.call, known.watches)):
        survey = Survey(program.module)
        root = survey.add_program(program, f"@{escape(program.name)}")
        used = {name for node in survey.nodes.values() for name in node.uses}
        packages = {name: version_of(name) or "" for name in used}
        known = program.capture = Capture(Revision(root, survey.nodes, packages), survey.watches)
    return known


class Survey:
    """Gives each object a key when it is met, and describes it later, so that cycles and long chains need no care."""

    def __init__(self, home: str) -> None:
        self.nodes: dict[str, Node] = {}
        self.objects: dict[str, Any] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.watches: list[Watch] = []
        self.overridden: set[str] = set()
        """Constants that the running process has given another value than their source states."""
        self._home = home
        self._keys: dict[int, str] = {}
        self._labels: dict[int, str] = {}
        self._watched: set[tuple[int, str]] = set()
        self._todo: deque[tuple[str, Callable[[], Node]]] = deque()

    def add_program(self, program: Program[..., Any], key: str) -> str:
        self._claim(key, program, lambda: self._program(program, key))
        return self._finish(key)

    def add_name(self, namespace: Namespace, name: str) -> str:
        return self._finish(self._named(namespace, name))

    def _finish(self, key: str) -> str:
        while self._todo:
            each, describe = self._todo.popleft()
            self.nodes[each] = describe()
        return key

    def _claim(self, key: str, value: Any, describe: Callable[[], Node]) -> str:
        if key not in self.objects:
            self.objects[key] = value
            if is_code(value):
                self._keys.setdefault(id(value), key)
            self._todo.append((key, describe))
        return key

    def _label(self, namespace: Namespace) -> str:
        """The same for a module whether it is imported or run as a script."""
        if id(namespace) not in self._labels:
            label = str(namespace.get("__name__"))
            if (file := project.file_of(namespace)) and (
                (name := project.module_name(file)) == self._home or label in ("__main__", "__mp_main__")
            ):
                label = name
            self._labels[id(namespace)] = label
            self.namespaces.setdefault(label, namespace)
        return self._labels[id(namespace)]

    # Finding an object's key.

    def _named(self, namespace: Namespace, name: str) -> str:
        value, source = namespace[name], sources.source_of(namespace)
        key = f"{self._label(namespace)}:{name}"
        if source and name in source.rebound:
            return self._claim(key, value, lambda: Node("value"))
        if (id(namespace), name) not in self._watched and (is_code(value) or constants.is_fixed(value)):
            self._watched.add((id(namespace), name))
            self._watch_name(namespace, name, key)
        bindings = source.bindings.get(name, []) if source else []
        stars = source.bindings.get("*", []) if source and not bindings else []
        for binding in stars or (bindings if len(bindings) == 1 else ()):
            if binding.imported and (found := self._imported(namespace, binding.imported, name, value)):
                return found
        if known := self._own_key(value):
            return known
        origin = Origin(namespace, [each for binding in bindings for each in binding.expressions])
        if source and bindings and not is_code(value):
            if constants.is_data(value):
                return self._claim(key, value, lambda: self._assigned(key, name, origin, source))
            if is_own_class(type(value)):
                return self._claim(key, value, lambda: self._guarded(key, name, origin, source, bindings[-1]))
        return self._claim(key, value, lambda: self._describe(value, key, origin, bindings[-1] if bindings else None))

    def _watch_name(self, namespace: Namespace, name: str, key: str) -> None:
        value = namespace[name]
        self.watches.append(
            lambda: namespace.get(name, ABSENT) is value or (key in self.nodes and self.nodes[key].kind == "value")
        )

    def _imported(self, namespace: Namespace, imported: Import, name: str, value: Any) -> str | None:
        """The key at the place that a value was imported from, if it is still there."""
        if is_a(value, ModuleType):
            return self._own_key(value)
        module = origins.absolute(imported.module, namespace)
        member, home = name if imported.member == "*" else imported.member, attributes(sys.modules.get(module))
        if not home or member is None or home is namespace:
            return None
        if not project.is_own(home):
            there = imported.member != "*" or member in home
            return self._library(module, member, value) if there else None
        return self._named(home, member) if home.get(member, ABSENT) is value else None

    def _library(self, module: str, name: str, value: Any) -> str:
        return self._claim(f"{module}:{name}", value, lambda: Node("library", uses=packages_of(module)))

    def _own_key(self, value: Any) -> str | None:
        """The key of what has a name of its own, wherever it is met."""
        if is_a(value, ModuleType):
            if not project.is_own(attributes(value)):
                return self._library(attributes(value)["__name__"], "", value)
            return self._claim(f"{self._label(vars(value))}:", value, lambda: Node("module"))
        if is_a(value, type, BuiltinFunctionType) or (is_a(value, FunctionType) and not is_own_function(value)):
            home, name = attributes(sys.modules.get(value.__module__ or "")), value.__qualname__
            if home and not project.is_own(home) and home.get(name) is value:
                return self._library(value.__module__, name, value)
            if is_a(value, type) and home.get(name) is value:
                return self._claim(f"{self._label(home)}:{name}", value, lambda: self._class(value))
        if id(value) in self._keys and is_code(value):
            return self._keys[id(value)]
        if is_a(value, Program) and value.unique and (key := f"@{escape(value.name)}") not in self.objects:
            return self._claim(key, value, lambda: self._program(value, key))
        return None

    def _held(self, value: Any, key: str, origin: Origin, statement: Origin | None = None) -> str:
        """The key of a part: a name that leads to it, or else its place in its holder."""
        if known := self._own_key(value):
            return known
        core = layers(value)[-1]
        if is_own_function(core) and core.__globals__.get(core.__name__) is value:
            return self._named(core.__globals__, core.__name__)
        namespace, given = origin.namespace, list(constants.candidates(origin))
        if constants.is_plain(value):
            for each in given:
                if (
                    not sources.chain_of(each)
                    and not constants.is_empty(each)
                    and constants.is_constant(each, namespace)
                    and constants.gives(each, namespace, value)
                ):
                    return self._claim(key, value, functools.partial(self._constant, each, namespace))
        names = {ast.unparse(each): each for each in given if constants.look_up(each, namespace) is value}
        if len(names) == 1:  # Two names for a small number do not tell which one was passed.
            [stated] = names.values()
            if isinstance(stated, ast.Name) and stated.id in namespace:
                return self._named(namespace, stated.id)
            if namespace:
                return self._claim(key, value, lambda: self._constant(stated, namespace))
        return self._claim(key, value, lambda: self._unstated(value, key, origin, statement))

    def _parts(self, value: Any, key: str, origin: Origin, labels: Iterable[str] | None = None) -> dict[str, str]:
        parts = parts_of(value)
        return {
            label: self._held(parts[label], f"{key}/{escape(label)}", origin)
            for label in sorted(parts if labels is None else labels)
        }

    def _names(self, namespace: Namespace, used: tuple[set[str], set[tuple[str, ...]]]) -> dict[str, str]:
        names, source = {}, sources.source_of(namespace)
        for name in sorted(used[0]):
            if source and name in source.rebound and name not in source.bindings:
                continue  # It comes into being while the process runs.
            if name not in namespace:
                self.watches.append(lambda name=name: name not in namespace)  # type: ignore[misc]
            elif not name.startswith("__") or not name.endswith("__"):
                names[name] = self._named(namespace, name)
                names |= self._members(name, namespace[name], used[1])
        return names

    def _members(self, name: str, module: Any, chains: set[tuple[str, ...]], prefix: str = "") -> dict[str, str]:
        """What is reached through a module of the application, as in `helpers.fee`."""
        names = {}
        for chain in sorted(each for each in chains if each[0] == name):
            holder = module
            for length, attribute in enumerate(chain[1:], 2):
                if not is_a(holder, ModuleType) or not project.is_own(vars(holder)) or attribute not in vars(holder):
                    break
                names[prefix + ".".join(chain[:length])] = self._named(vars(holder), attribute)
                holder = vars(holder)[attribute]
        return names

    # Describing an object.

    def _assigned(self, key: str, name: str, origin: Origin, source: Source) -> Node:
        """Data under a module-level name: retained if the source states it, and else guarded."""
        value, namespace, bindings = self.objects[key], origin.namespace, source.bindings[name]
        fixed, plain = constants.is_fixed(value), constants.is_plain(value)
        stated = [each.value for each in bindings if each.value and constants.is_constant(each.value, namespace)]
        filled = not fixed and name in source.mutated
        starts_empty = sum(map(constants.is_empty, stated)) == len(bindings)
        if not fixed and (name in source.state or (starts_empty and not filled)):
            return self._describe(value, key, origin, None)
        if len(stated) == len(bindings) and not filled:
            if giving := [each for each in stated if plain and constants.gives(each, namespace, value)]:
                return self._constant(giving[-1], namespace)
            if len(stated) == 1:
                self.overridden.update([key] if plain else [])
                if fixed:
                    return Node("value", note="has another value than its source states")
                return self._constant(stated[0], namespace)
        return self._guarded(key, name, origin, source, None)

    def _guarded(self, key: str, name: str, origin: Origin, source: Source, binding: Binding | None) -> Node:
        node, namespace = self._describe(self.objects[key], key, origin, binding), origin.namespace
        statements = list(recipes.statements_of(name, source.tree.body))
        if node.kind != "value" or (len(statements) == 1 and recipes.is_setting(statements[0], namespace)):
            return node
        imported = self._imports("\n".join(map(ast.unparse, statements)), namespace, set(), only=name)[0]
        return self._computed(node, [(namespace, statements)], imported)

    def _unstated(self, value: Any, key: str, origin: Origin, statement: Origin | None) -> Node:
        node = self._describe(value, key, origin, None)
        if node.kind == "value" and constants.is_fixed(value) and (recipe := recipes.of_part(value, origin, statement)):
            return self._computed(node, recipe, {})
        return node

    def _computed(
        self, node: Node, recipe: Sequence[tuple[Namespace, Sequence[ast.AST]]], names: dict[str, str]
    ) -> Node:
        for namespace, lines in recipe:
            for line in lines:
                names |= self._names(namespace, sources.names_in(ast.unparse(line)))
        facts = {"statements": recipes.digest([line for _, lines in recipe for line in lines])}
        return msgspec.structs.replace(node, kind="computed", names=names, facts=facts)

    def _constant(self, stated: ast.expr, namespace: Namespace) -> Node:
        text = ast.unparse(stated)
        names = self._names(namespace, sources.names_in(text))
        return Node("constant", self._label(namespace) if names or "lambda" in text else "", text, names)

    def _describe(self, value: Any, key: str, origin: Origin, binding: Binding | None) -> Node:
        if is_a(value, Program):
            return self._program(value, key)
        if is_a(value, Operation) and type(value).__module__.startswith("interlock.engine"):
            return self._operation(value, key, origin)
        if is_own_function(value):
            return self._function(value, key, origin)
        if is_a(value, type):
            return self._class(value)
        if type(value) is functools.partial:
            return Node("partial", parts=self._parts(value, key, origin))
        if type(value) is tuple and (key.endswith("/args") or (value and all(map(is_code, value)))):
            return Node("tuple", parts=self._parts(value, key, origin))
        if is_a(value, MethodType):
            return Node("method", parts=self._parts(value, key, origin), facts={"method": value.__name__})
        return self._instance(value, key, origin, binding)

    def _instance(self, value: Any, key: str, origin: Origin, binding: Binding | None) -> Node:
        cls, parts = type(value), parts_of(value) if callable(value) else {}
        own = is_own_class(cls)
        kind = {"class": self._held(cls, f"{key}/class", NOWHERE)} if own else {}
        if own and parts:
            return Node("wrapper", parts=self._parts(value, key, origin) | kind)
        if WRAPPED in parts and (decorator := origins.library_decorator(value)):
            text, namespace = ast.unparse(decorator), layers(value)[-1].__globals__
            names = self._names(namespace, sources.names_in(text))
            return Node("decorated", self._label(namespace), text, names, self._parts(value, key, origin, [WRAPPED]))
        note = "is wrapped by a library in a way that cannot be repeated"
        if binding and binding.definition:
            text = ast.unparse(binding.definition)
            return Node("opaque", "", text, self._reached(text, origin.namespace)[0], note=note)
        if WRAPPED in parts:
            return Node("opaque", parts=self._parts(value, key, origin, [WRAPPED]), note=note)
        held, note = contents_of(value), ""
        if binding or origin.expressions:
            inside = [*held, *(attributes(value).values() if own else ())]
            if any(is_own_function(layers(each)[-1]) for each in inside):
                note = "holds functions that were put there at run time"
        classes = {each if is_a(each, type) else type(each) for each in held} - {cls}
        for each in sorted(filter(is_own_class, classes), key=lambda each: (each.__qualname__, each.__module__)):
            if has_methods(each):
                label = f"class {each.__qualname__}"
                label += "'" * sum(other.startswith(label) for other in kind)
                kind[label] = self._held(each, f"{key}/{escape(label)}", NOWHERE)
        return Node("value", parts=kind, uses=() if own else packages_of(cls.__module__), note=note)

    def _program(self, program: Program[..., Any], key: str) -> Node:
        facts = program.facts()
        self._watch_parts(program)
        self.watches.append(lambda: program.facts() == facts)
        module, names, local = self._annotated(program) if is_a(program, Workflow) else ("", {}, [])
        parts = self._parts(program, key, origins.origin_of(program), [*program.parts(), *local])
        cls = type(program)
        identity = {"_name": program.name, "_type": f"{cls.__module__}:{cls.__qualname__}", "_module": program.module}
        note = "" if program.retained else "is run by another framework, so only its latest form can be used"
        return Node("program", module, "", names, parts, load(dump(facts)) | identity, note=note)

    def _operation(self, operation: Operation[..., Any], key: str, origin: Origin) -> Node:
        self._watch_parts(operation)
        labels = [label for label in parts_of(operation) if not label.startswith("local ")]
        module, names, local = self._annotated(operation) if "fn" in labels else ("", {}, [])
        usual = msgspec.to_builtins(Contract("", "helper"))
        terms = {name: term for name, term in msgspec.to_builtins(operation.contract).items() if term != usual[name]}
        parts = self._parts(operation, key, origin, [*labels, *local])
        return Node("operation", module, "", names, parts, load(dump(terms)))

    def _watch_parts(self, value: Any) -> None:
        parts = parts_of(value)

        def unchanged() -> bool:
            now = parts_of(value)
            return len(now) == len(parts) and all(now.get(label, ABSENT) is part for label, part in parts.items())

        self.watches.append(unchanged)

    def _annotated(self, holder: Any) -> tuple[str, dict[str, str], list[str]]:
        """What the annotations of a workflow or a step name. Those of a helper are never evaluated."""
        core = layers(annotated(holder.fn))[-1]
        if not is_own_function(core) or not (definition := sources.definition_of(core)):
            return "", {}, []
        stated = list(sources.annotations_of(definition.node).values())
        stated += [inner for each in stated for inner in sources.quoted(each)]
        used, chains = sources.names_in(ast.unparse(ast.Tuple(stated)))
        local = used & holder.signature._local_names.keys()
        names = self._names(core.__globals__, (used - local, chains))
        return self._label(core.__globals__), names, [f"local {name}" for name in local]

    def _function(self, fn: FunctionType, key: str, origin: Origin) -> Node:
        namespace, definition = fn.__globals__, sources.definition_of(fn)
        if definition is None:
            names = self._names(namespace, (sources.global_names(fn.__code__), set()))
            parts = self._parts(fn, key, origin, [label for label, part in parts_of(fn).items() if is_code(part)])
            facts: dict[str, Any] = {"compiled": sources.code_digest(fn.__code__)}
            return Node("opaque", "", "", names, parts, facts, note=_NO_SOURCE)
        held, parts = parts_of(fn), {}
        names = self._names(namespace, (definition.globals, definition.chains))
        for label in sorted(held.keys() | cells_of(fn).keys()):
            place = f"{key}/{escape(label)}"
            if label not in held or (label in cells_of(fn) and definition.captured.get(label) is None):
                parts[label] = self._claim(place, ABSENT, lambda: Node("value"))
            else:
                source, statement = origins.origins_of_part(label, definition, namespace, origin)
                parts[label] = self._held(held[label], place, source, statement)
                names |= self._members(label, held[label], definition.chains)
        imported, uses, note = self._imports(definition.text, namespace, definition.chains)
        facts = {"_qualname": fn.__qualname__, "_flags": fn.__code__.co_flags & __future__.annotations.compiler_flag}
        return Node("function", self._label(namespace), definition.text, names | imported, parts, facts, uses, note)

    def _reached(self, text: str, namespace: Namespace) -> tuple[dict[str, str], tuple[str, ...], str]:
        used = sources.names_in(text)
        imported, uses, note = self._imports(text, namespace, used[1])
        return self._names(namespace, used) | imported, uses, note

    def _imports(
        self, text: str, namespace: Namespace, chains: set[tuple[str, ...]], only: str | None = None
    ) -> tuple[dict[str, str], tuple[str, ...], str]:
        """The application's own modules are imported now, so that the revision is the same before the first call."""
        names: dict[str, str] = {}
        uses: set[str] = set()
        note = ""
        imports = [each for each in sources.imports_in(text) if only in (None, each[0])]
        for name, imported, loads in imports:
            module = origins.absolute(imported.module, namespace)
            if not origins.is_own_package(module.partition(".")[0]):
                uses.update(packages_of(module))
                continue
            try:
                __import__(module if imported.member else loads, fromlist=[imported.member or ""])
                home = sys.modules[module]
                value = getattr(home, imported.member) if imported.member else home
            except Exception:  # It will fail in the same way when the function runs, if that line is reached.
                note = f"imports {module}, which failed to load"
                continue
            key = self._imported(namespace, imported, name, value)
            if any(each == name and other != imported for each, other, _ in imports):
                note = f"imports {name} from more than one place"
            elif key:
                names[f"import {name}"] = key
                names |= self._members(name, value, chains, "import ")
        return names, tuple(sorted(uses)), note

    def _class(self, cls: Any) -> Node:
        home = attributes(sys.modules.get(cls.__module__))
        if home and not project.is_own(home):
            return Node("value", uses=packages_of(cls.__module__))
        source = sources.source_of(home)
        if source and (text := source.class_text(cls.__qualname__)):
            names, uses, note = self._reached(text, home)
            return Node("class", "", text, names, uses=uses, note=note)
        own = vars(cls)
        members = [*own.get("__annotations__", ()), *own.get("_fields", ()), *own.get("_member_names_", ())]
        methods = {name: each for name, each in own.items() if is_own_function(each)}
        compiled = {name: sources.code_digest(each.__code__) for name, each in methods.items()}
        names = {}
        for each in methods.values():
            names |= self._names(each.__globals__, (sources.global_names(each.__code__), set()))
        return Node("class", names=names, facts={"members": members, "compiled": compiled})
