"""What programs may rely on, one line a name. Run this file to write today's into `promised/`."""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

import msgspec
import typer

from interlock import runtime
from interlock.cli import app
from interlock.engine.decorators import CapabilityOptions
from interlock.settings import Settings

PROMISED = Path(__file__).with_name("promised")
CHECKOUT = Path(__file__).parents[2]
MODULES = [
    "interlock",
    *(f"interlock.{each}" for each in ("aio", "client", "testing", "tools", "triggers")),
    *(f"interlock.integrations.{each}" for each in ("langchain", "openai_agents", "pydantic_ai")),
]
_MACHINERY = re.compile(
    r"interlock\.(engine|journal|governance|integrations|agents|triggers\.timing"
    r"|core\.(records|values|signatures|triggers|fidelity))"
)
"""Public calls mention types from here. Unless one is exported or named below, its members are not promised."""
_GIVEN = ("Current", "Options")
_NOT_FOR_USERS = re.compile(
    r"Client\.connection|Settings\.limits|FakeClock\.(close|signal|spawn)"
    r"|(Schedule|Webhook|LarkChat)\.(start|check|receive)"
)
"""The manual has these words, but for other things."""
_NOT_CONSTRUCTED = (
    "Child",
    "Conversation",
    "CrashingRuntime",
    "Handle",
    "Message",
    "Receipt",
    "RemoteHandle",
    "Snapshot",
)
_PROSE = ("description", "title", "summary", "examples", "example", "tags")


def _signature(function):
    """Without annotations, whose spelling differs between versions of Python."""

    class Shown(str):
        __repr__ = str.__str__

    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, str | int | float | tuple | None):
            default = Shown("...")
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(each) for each in parameters if each.name not in ("self", "cls")]))


def _ours(cls):
    return cls.__module__.startswith("interlock")


def _members(cls):
    """Its methods, properties and fields, each with its line and its annotations."""
    for base in filter(_ours, cls.__mro__):
        for name, annotation in inspect.get_annotations(base).items():
            yield name, "", str(annotation)
        for name, member in vars(base).items():
            function = getattr(member, "fget", None) or getattr(member, "func", None) or member
            if inspect.isfunction(function) and inspect.getattr_static(cls, name) is member:
                yield name, _signature(function) if function is member else "", str(function.__annotations__)


def python(is_wanted=lambda name: True):
    """Each export, and the members of each class that an export is or gives."""
    lines, classes = set(), set()
    modules = {name: importlib.import_module(name) for name in MODULES}
    # Annotations name types that their own module imports only for type checkers.
    parts = [
        importlib.import_module(each.name) for each in pkgutil.iter_modules(runtime.__path__, "interlock.runtime.")
    ]

    def reach(annotations, near):
        for word in set(re.findall(r"\b[A-Z]\w+", annotations)):
            homes = [*(sys.modules[base.__module__] for base in near), *parts]
            found = next((vars(home)[word] for home in homes if word in vars(home)), None)
            if inspect.isclass(found) and _ours(found) and (word in _GIVEN or not _MACHINERY.match(found.__module__)):
                describe(found)

    def describe(cls):
        if cls in classes:
            return
        classes.add(cls)
        is_record = issubclass(cls, msgspec.Struct | tuple | dict) or dataclasses.is_dataclass(cls)
        for name, signature, annotations in _members(cls):
            is_field = is_record and not signature
            is_private = name.startswith("_") or _NOT_FOR_USERS.fullmatch(f"{cls.__name__}.{name}")
            if not is_private and (is_field or is_wanted(name)):
                lines.add(f"{cls.__name__}.{name}{signature}")
                reach(annotations, cls.__mro__)

    for module_name, module in modules.items():
        for name in module.__all__:
            it, full = getattr(module, name), f"{module_name}.{name}"
            if inspect.isclass(it) and issubclass(it, BaseException):
                lines.add(f"{full} < {', '.join(each.__name__ for each in it.__bases__)}; {getattr(it, 'code', '')}")
                continue
            function = getattr(it, "fn", it)
            lines.add(full + (_signature(function) if callable(function) and name not in _NOT_CONSTRUCTED else ""))
            if inspect.isclass(it):
                describe(it)
            elif inspect.isfunction(function):
                reach(str(function.__annotations__), [function])
            else:
                for member, each in inspect.getmembers(it, lambda each: hasattr(each, "fn")):
                    lines.add(f"{full}.{member}{_signature(each.fn)}")
    describe(CapabilityOptions)
    return lines


def command_line():
    def below(path, command):
        words = [
            "|".join(each.opts + each.secondary_opts) + "..." * (each.multiple or each.nargs < 0) + "!" * each.required
            for each in command.params
        ]
        yield " ".join([path, *words])
        for name, each in getattr(command, "commands", {}).items():
            yield from below(f"{path} {name}", each)

    return set(below("interlock", typer.main.get_command(app.build())))


def settings():
    return {f"{name} = {value!r}" for name, value in msgspec.structs.asdict(Settings()).items()}


def http():
    from interlock.server.schema import document

    def bare(node, are_names=False):
        if isinstance(node, dict):
            kept = {key: value for key, value in node.items() if are_names or key not in _PROSE}
            return {key: bare(value, key == "properties" and not are_names) for key, value in kept.items()}
        return [bare(each) for each in node] if isinstance(node, list) else node

    def line(name, node):
        text = json.dumps(bare(node), sort_keys=True, separators=(",", ":"))
        return f"{name} {text.replace('#/components/schemas/', '').replace(chr(34), '')}"

    schema = document()
    return {
        *(
            line(f"{path} {method.upper()}", it)
            for path, each in schema["paths"].items()
            for method, it in each.items()
        ),
        *(line(name, each) for name, each in schema["components"]["schemas"].items()),
    }


def promised(name):
    return set((PROMISED / f"{name}.txt").read_text(encoding="utf-8").splitlines())


def _named_in_the_manual():
    text = "".join(page.read_text(encoding="utf-8") for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")])
    code = " ".join(re.findall(r"(?s)```python.*?```|(?<!`)`[^`\n]+`(?!`)", text))
    return set(re.findall(r"(?:(?<=[.`])\w+|\w+(?=\())", code))


if __name__ == "__main__":
    for name, lines in {
        "python": python(_named_in_the_manual().__contains__),
        "command_line": command_line(),
        "settings": settings(),
        "http": http(),
    }.items():
        (PROMISED / f"{name}.txt").write_text("".join(f"{each}\n" for each in sorted(lines)), encoding="utf-8")
