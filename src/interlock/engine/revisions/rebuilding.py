"""Making a stored revision runnable. What has not changed is today's live object; the rest is built from its text.

A rebuilt function has today's module as its globals, so it shares the module's state. The names that must mean
something else to it are compiled as captured variables.
"""

import ast
import builtins
import copy
import functools
import importlib
import sys
from collections import deque
from collections.abc import Callable, Mapping
from types import CellType, FunctionType, ModuleType
from typing import Any, get_args

import msgspec

from ...core.contracts import Contract
from ...core.revisions import Node, Rebuilt, Revision, title
from ...core.signatures import Signature
from .. import project
from ..operations import Operation
from ..programs import Program, Workflow, unregistered
from ..project import Namespace
from . import sources
from .changes import Changes
from .compiling import IMPORT, compile_function
from .constants import ABSENT
from .objects import WRAPPED, attributes, cells_of, escape, is_a, is_own_function, layers, parts_of
from .privileges import hold_to_todays_terms, take_reconciler
from .survey import Capture, Survey


class Missing(Exception):
    """Today's process lacks something that the revision needs."""


class Rebuilder:
    def __init__(
        self, revision: Revision, todays: Program[..., Any] | None, programs: Mapping[str, Program[..., Any]]
    ) -> None:
        self._revision, self._nodes = revision, revision.nodes
        self._home: str = self._nodes[revision.root].facts["_module"]
        self._roots = {f"@{escape(name)}": program for name, program in tuple(programs.items())}
        self._built: dict[str, Any] = {}
        self._later: deque[Callable[[], None]] = deque()
        self._todays = todays
        self.today = Survey(self._home)
        if todays:
            self.today.add_program(todays, revision.root)
        self._survey_the_rest()
        self.changes = Changes(self._nodes, self.today.nodes)

    def _survey_the_rest(self) -> None:
        """Today's program may no longer reach what the old one did."""
        for key, node in sorted(self._nodes.items()):
            module, _, name = key.partition(":")
            if "/" in key or key in self.today.nodes or node.kind in ("library", "module"):
                continue
            if key in self._roots:
                self.today.add_program(self._roots[key], key)
            elif key[0] != "@" and name in (
                found := self._namespace(module, node.kind in ("value", "class", "opaque", "computed"))
            ):
                self.today.add_name(found, name)

    def program(self) -> Program[..., Any]:
        with unregistered():
            program: Program[..., Any] = self._build(self._revision.root)
            while self._later:
                self._later.popleft()()
        for each in self._built.values():
            if is_a(each, Operation) or (is_a(each, Workflow) and each.from_journal):
                _ = each.signature.codecs, each.signature.result  # An annotation may name what is gone.
        return program

    # Today's process.

    def _namespace(self, module: str, needed: bool = False) -> Namespace:
        """Imports a module only if something must come from it."""
        if module not in self.today.namespaces:
            loaded = [each for each in project.own_modules() if project.module_name(each["__file__"]) == module]
            if found := next(iter(loaded), None) or attributes(sys.modules.get(module)):
                self.today.namespaces[module] = found
            elif needed:
                try:
                    self.today.namespaces[module] = vars(importlib.import_module(module))
                except ImportError:
                    return {}
        return self.today.namespaces.get(module, {})

    def _counterpart(self, key: str) -> Any:
        root = self._revision.root
        if key == root or key.startswith(f"{root}/"):
            found, labels = self._todays or ABSENT, key.removeprefix(root).split("/")[1:]
        else:
            first, *labels = key.split("/")
            module, _, name = first.partition(":")
            program = self.today.objects.get(first, self._roots.get(first, ABSENT))
            found = program if first[0] == "@" else self._namespace(module).get(name, ABSENT)
        for label in labels:
            parts = {escape(each): part for each, part in parts_of(found).items()}
            found = parts.get(label, type(found) if label == "class" and found is not ABSENT else ABSENT)
        return found

    def _needed(self, key: str) -> Any:
        if (found := self._counterpart(key)) is ABSENT:
            raise Missing(f"{title(key)} is not retained, and today's code no longer has it")
        return found

    # Building.

    def _build(self, key: str) -> Any:
        if key not in self._built:
            node = self._nodes[key]
            live = self.today.objects.get(key, ABSENT) if key not in self.changes.stale else ABSENT
            self._built[key] = getattr(self, f"_{node.kind}")(key, node) if live is ABSENT else live
        return self._built[key]

    def _parts(self, node: Node) -> dict[str, Any]:
        return {label: self._build(key) for label, key in node.parts.items()}

    def _name(self, node: Node, name: str) -> Any:
        """What a name in the node's source stands for."""
        key = node.names.get(name) or node.parts[name]
        members = {each for each in node.names if each.rpartition(".")[0] == name}
        try:
            value = self._build(key)
        except Missing:
            value = self._moved(node, name)
            if value is ABSENT and not (members and self._nodes[key].kind == "module"):
                raise
        if not members:
            return value
        retained = {each.rpartition(".")[2]: self._name(node, each) for each in members}
        retained = {each: it for each, it in retained.items() if attributes(value).get(each, ABSENT) is not it}
        return _OldModule(value, retained) if retained else value

    def _moved(self, node: Node, name: str) -> Any:
        """What is today's in any case may now be imported from elsewhere. Retained code has no such stand-in."""
        key, namespace = node.names.get(name), self._namespace(node.module)
        if key is None or name not in namespace or self._nodes[key].kind in get_args(Rebuilt):
            return ABSENT
        self.changes.compare_moved(key, self.today.add_name(namespace, name))
        return namespace[name]

    def _scope(self, node: Node) -> dict[str, Any]:
        return {name: self._name(node, name) for name in node.names if "." not in name}

    def _evaluate(self, key: str, node: Node) -> Any:
        return eval(compile(node.source, f"<revision of {title(key)}>", "eval", dont_inherit=True), self._scope(node))

    def _value(self, key: str, node: Node) -> Any:
        found = self._needed(key)
        self.changes.compare_classes(key)
        return found

    def _class(self, key: str, node: Node) -> Any:
        found = self._needed(key)
        self.changes.note(key)
        return found

    _opaque = _class

    def _computed(self, key: str, node: Node) -> Any:
        found = self._needed(key)
        self.changes.compare_computed(key)
        return found

    def _module(self, key: str, node: Node) -> Any:
        namespace = self._namespace(key.removesuffix(":"), needed=True)
        module = sys.modules.get(namespace.get("__name__", ""))
        if module is None:
            raise Missing(f"the module {title(key)} is gone")
        return module

    def _library(self, key: str, node: Node) -> Any:
        module, _, name = key.partition(":")
        try:
            found = importlib.import_module(module)
            return getattr(found, name) if name else found
        except (ImportError, AttributeError) as error:
            raise Missing(f"{title(key)} cannot be imported ({error})") from None

    def _constant(self, key: str, node: Node) -> Any:
        if key not in self.today.overridden:
            return self._evaluate(key, node)
        if key in self.changes.stale:
            self.changes.note(key)
        return self.today.objects[key]

    def _tuple(self, key: str, node: Node) -> Any:
        return tuple(self._build(node.parts[str(index)]) for index in range(len(node.parts)))

    def _partial(self, key: str, node: Node) -> Any:
        parts = self._parts(node)
        func, args = parts.pop("func"), parts.pop("args")
        return functools.partial(func, *args, **{label.removeprefix("keyword "): it for label, it in parts.items()})

    def _method(self, key: str, node: Node) -> Any:
        return getattr(self._build(node.parts["self"]), node.facts["method"])

    def _decorated(self, key: str, node: Node) -> Any:
        return self._evaluate(key, node)(self._build(node.parts[WRAPPED]))

    def _wrapper(self, key: str, node: Node) -> Any:
        wrapper = copy.copy(self._value(key, node))
        vars(wrapper).update({label: self._build(part) for label, part in node.parts.items() if label != "class"})
        return wrapper

    def _function(self, key: str, node: Node) -> Any:
        namespace = self._namespace(node.module) or {"__name__": node.module}
        captured = [label for label in node.parts if label.isidentifier() and label != WRAPPED]
        names = [
            name
            for name, used in node.names.items()
            if "." not in name and not (name in namespace and self._is_state(used, f"{node.module}:{name}"))
        ]
        built_in = (sources.names_in(node.source)[0] & vars(builtins).keys()) - {*node.names, *captured}
        built_in = {name for name in built_in if not name.startswith("__")}  # Today's module may define a `round`.
        definition, code = compile_function(node, [*names, *captured, *built_in], title(key))
        todays = self._counterpart(key)
        their_cells = cells_of(todays) if is_own_function(todays) else {}
        cells = {}
        for variable in code.co_freevars:
            label = variable.replace(IMPORT, "import ")
            if label in built_in:
                cells[variable] = CellType(vars(builtins)[label])
            elif label in captured and label in their_cells and self._is_state(node.parts[label], f"{key}/{label}"):
                cells[variable] = their_cells[label]
            else:
                cells[variable] = CellType()
                self._later.append(functools.partial(self._fill, cells[variable], node, label))
        fn = self._built[key] = FunctionType(code, namespace, None, None, tuple(cells.values()))
        defaults = {
            label.removeprefix("default "): self._build(part)
            for label, part in node.parts.items()
            if label.startswith("default ")
        }
        positional = code.co_varnames[: code.co_argcount]
        fn.__defaults__ = tuple(defaults.pop(name) for name in positional if name in defaults) or None
        fn.__kwdefaults__ = defaults or None
        fn.__annotations__ = {name: ast.unparse(each) for name, each in sources.annotations_of(definition).items()}
        if is_own_function(todays):
            vars(fn).update({name: each for name, each in vars(todays).items() if name != WRAPPED})
        if WRAPPED in node.parts:
            functools.update_wrapper(fn, self._build(node.parts[WRAPPED]))
        fn.__qualname__ = node.facts["_qualname"]
        return fn

    def _is_state(self, key: str, place: str) -> bool:
        """A variable that is not retained is shared with today's code, which may bind it anew."""
        node = self._nodes[key]
        if key != place or node.kind != "value":
            return False
        self.changes.compare_classes(key)
        return True

    def _fill(self, cell: CellType, node: Node, name: str) -> None:
        cell.cell_contents = self._name(node, name)

    def _signature(self, key: str, node: Node, name: str) -> Signature:
        parts = self._parts(node)
        local = {label.removeprefix("local "): part for label, part in parts.items() if label.startswith("local ")}
        if not node.module and is_a(todays := self._counterpart(key), Operation, Workflow):
            local = todays.signature._local_names
        return Signature(parts["fn"], name, self._scope(node) | local)

    def _operation(self, key: str, node: Node) -> Any:
        from ..children import Delegation  # Starting a child records a revision, so that module imports this one.

        parts, contract = self._parts(node), msgspec.convert(node.facts, Contract)
        namesakes = [self._counterpart(key), *self.today.objects.values()]
        todays = next((each for each in namesakes if is_a(each, Operation) and each.name == contract.name), None)
        todays = todays or (namesakes[0] if is_a(namesakes[0], Operation) else None)
        operation: Operation[..., Any]
        if "program" in parts:
            operation = Delegation(parts["program"], contract, parts.get("classify"))
        else:
            signature = self._signature(key, node, contract.name)
            errors = parts.get("not_performed", ()), parts.get("transient", ())
            operation = Operation(parts["fn"], contract, signature, parts.get("classify"), *errors)
            operation.reconcile = parts.get("reconcile")
        if todays:
            hold_to_todays_terms(operation, todays)
            take_reconciler(operation, todays)
        return operation

    def _program(self, key: str, node: Node) -> Any:
        module, _, name = node.facts["_type"].partition(":")
        cls = getattr(importlib.import_module(module), name)
        if not cls.retained:
            return self._class(key, node)
        parts = self._parts(node)
        if issubclass(cls, Workflow):
            parts["signature"] = self._signature(key, node, layers(parts["fn"])[0].__name__)
        program = cls.assemble(node.facts["_name"], node.facts, parts)
        program.module, program.from_journal = node.facts["_module"], True
        program.capture = Capture(self._revision.below(key))
        return program


class _OldModule(ModuleType):
    """Today's module, except for the members that are retained."""

    def __init__(self, todays: Any, retained: dict[str, Any]) -> None:
        super().__init__(getattr(todays, "__name__", "gone"))
        vars(self).update(retained, __todays__=todays)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["__todays__"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(vars(self)["__todays__"], name, value)
