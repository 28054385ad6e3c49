"""Asking a person in place. Nothing but a typed answer settles a wait."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.errors import CommandRejected, StoreUnavailable, UsageError
from ..core.validating import schema_problem
from ..engine.orders import Receipt
from ..evidence.waits import WaitView
from . import views
from .arguments import by_schema, lifetime
from .invocation import Backend, Invocation
from .keyboard import Keyboard
from .screen import literal, text
from .shapes import resolved
from .stopping import Stop

_POLL_SECONDS = 0.1
_LATER, _SKIP = "/later", "/skip"

OnCommand = Callable[[str], bool]
"""Acts on a line if it is a command, and says whether it was."""


class _Left(Exception):
    """The wait stays as it is."""


class _Skipped(Exception):
    """The person refuses to answer."""


class Dialog:
    def __init__(
        self,
        cli: Invocation,
        runtime: Backend,
        keyboard: Keyboard,
        stop: Stop,
        wait: WaitView,
        on_command: OnCommand | None,
    ) -> None:
        self._on_command = on_command
        self._cli = cli
        self._screen = cli.err
        self._runtime = runtime
        self._keyboard = keyboard
        self._stop = stop
        self._wait = wait

    def hold(self) -> bool:
        """False if the person left the wait for later."""
        with self._keyboard.afresh():
            self._screen.lines(views.wait_card(self._wait, self._cli.advice, in_place=True))
            while True:
                try:
                    receipt = self._settle()
                except _Left:
                    return not self._still_open()
                except (CommandRejected, StoreUnavailable, UsageError) as error:
                    self._screen.error(self._cli.advice.within(str(error)), error.code)
                    if not self._still_open():
                        return True
                else:
                    if receipt.warning:
                        self._screen.line((receipt.warning, "yellow"))
                    return True

    def _still_open(self) -> bool:
        with contextlib.suppress(StoreUnavailable):  # The question outlasts an outage.
            return self._runtime.wait_view(self._wait.id).state == "open"
        return True

    def _settle(self) -> Receipt:
        runtime, wait = self._runtime, self._wait
        try:
            if runtime.caller.principal in wait.barred:
                self._choose("It waits for someone else.", ["refuse"], refusal="refuse")
            match wait.kind:
                case "approval":
                    return self._approval()
                case "reconciliation":
                    return self._unknown_write()
                case "budget":
                    return self._budget()
                case "takeover":
                    self._choose("Have you done it?", ["yes", "no"], refusal="no")
                    return runtime.answer(wait.id, self._result())
            self._screen.line((f"{_SKIP} refuses to answer, and {_LATER} leaves it in the inbox.", "dim"))
            return runtime.answer(wait.id, self._answer())
        except _Skipped:
            return runtime.reject(wait.id)

    def _approval(self) -> Receipt:
        runtime, wait = self._runtime, self._wait
        meanings = {"comment": "refuse, and say why"}
        if wait.editable:
            meanings["edit"] = "change its arguments, and approve that"
        if len(wait.scopes) > 1:
            meanings["always"] = f"approve, and allow later calls of {wait.name} too"
        match self._choose("Approve?", ["yes", "no", *meanings], meanings):
            case "yes":
                return runtime.approve(wait.id)
            case "edit":
                edits = self._edits()
                return runtime.approve(wait.id, arguments=edits, comment=self._read("A comment (optional):").strip())
            case "always":
                return self._grant()
            case "comment":
                return runtime.reject(wait.id, self._read("Why not?"))
        return runtime.reject(wait.id)

    def _edits(self) -> dict[str, Any]:
        wait, edits = self._wait, dict[str, Any]()
        for name in wait.editable["properties"]:
            kept = f"keeps {literal(wait.arguments[name], 60)}" if name in wait.arguments else "leaves it out"
            if typed := self._read(f"{name} (Enter {kept}):"):
                edits[name] = edited_value(wait, name, typed)
        self._screen.lines(text(f"  {name} becomes {literal(value)}") for name, value in edits.items())
        if self._choose("Send it like this?", ["yes", "no"]) == "no":
            raise UsageError("The edit is dropped, and the approval is still open.")
        return edits

    def _grant(self) -> Receipt:
        scope: Any = self._choose("In this", ["execution", "conversation"])
        when = self._read("Only when (such as args.cents <= 2000; Enter for any arguments):").strip()
        expires = self._read("For how long (such as 30m or 7d; Enter for no end)?").strip()
        expires_in = lifetime("A grant's time", expires or "never")
        return self._runtime.approve(self._wait.id, scope=scope, when=when or None, expires_in=expires_in)

    def _unknown_write(self) -> Receipt:
        meanings = {
            "yes": "it was applied; go on from its result",
            "no": "it was not applied; send it again",
            "check": "ask its reconciler again",
            "abandon": "nobody can tell; the caller gets UnknownOutcome",
        }
        if not any(line.endswith("--check") for line in self._wait.commands):
            del meanings["check"]
        resolve = functools.partial(self._runtime.resolve, self._wait.effect_id or "", wait_id=self._wait.id)
        match self._choose("Did it happen?", list(meanings), meanings):
            case "yes" if self._wait.late_result is not None:
                return resolve("applied")
            case "yes":
                return resolve("applied", result=self._result())
            case "no":
                return resolve("not_applied")
            case "check":
                return resolve("check")
        return resolve("abandon")

    def _budget(self) -> Receipt:
        handle, measure = self._runtime.handle(self._wait.root_id), self._wait.reason or ""
        if self._choose("Go on?", ["raise", "cancel"], {"raise": "set a new limit", "cancel": "end it"}) == "cancel":
            return handle.cancel()
        return handle.set_budget({measure: self._value(f"New limit for {measure}", {"type": "number", "minimum": 0})})

    def _result(self) -> Any:
        schema = self._wait.schema or {}
        if schema.get("type") == "null":
            return None
        return self._value("Its result", schema, optional=not schema_problem(schema, None))

    def _answer(self) -> Any:
        wait, schema = self._wait, self._wait.schema or {}
        if not wait.questions:
            return self._value("Answer", schema)
        return {
            name: self._value(f"{number}/{len(wait.questions)} {question.prompt}", schema["properties"][name])
            for number, (name, question) in enumerate(wait.questions.items(), 1)
        }

    def _value(self, label: str, schema: dict[str, Any], *, optional: bool = False) -> Any:
        """Asks until the value fits. An object is asked for field by field."""
        schema = self._resolved(schema)
        if schema.get("properties") and not optional and label.count(".") < 4:  # A form may contain itself.
            prefix = "" if label == "Answer" else f"{label}."
            fields = {
                name: self._value(prefix + name, field, optional=name not in schema.get("required", ()))
                for name, field in schema["properties"].items()
            }
            return {
                name: value for name, value in fields.items() if value is not None or name in schema.get("required", ())
            }
        many = schema.get("type") == "array"
        options = (self._resolved(schema.get("items") or {}) if many else schema).get("enum") or []
        if schema.get("description"):
            self._screen.line((schema["description"], "dim"))
        self._screen.lines(text((f"  {number}) ", "cyan"), str(each)) for number, each in enumerate(options, 1))
        while True:
            typed = self._read(f"{label}{_hint(schema, optional)}:")
            if not typed.strip():
                if optional:
                    return None
                continue
            value = _picked(options, typed.strip(), many) if options else _read_as(schema, typed)
            if not (problem := schema_problem(schema, value)):
                return value
            self._screen.line((f"That does not fit: {problem}.", "red"))

    def _resolved(self, schema: dict[str, Any]) -> dict[str, Any]:
        return resolved(schema, self._wait.schema or {})

    def _choose(
        self, question: str, choices: Sequence[str], meanings: Mapping[str, str] = {}, refusal: str | None = None
    ) -> str:
        choices = [*choices, "later"]
        self._screen.lines(text((f"  {choice:<9}", "cyan"), (meaning, "dim")) for choice, meaning in meanings.items())
        while True:
            typed = self._read(f"{question} [{'/'.join(choices)}]", skippable=False).strip().lower()
            match [choice for choice in choices if typed and choice.startswith(typed)]:
                case ["later"]:
                    raise _Left
                case [choice] if choice == refusal:
                    raise _Skipped
                case [choice]:
                    return choice
            self._screen.line((f"Type one of {', '.join(choices)}, or its first letter.", "red"))

    def _read(self, prompt: str, *, skippable: bool = True) -> str:
        self._screen.console.print(text((prompt, "bold"), " "), end="")
        try:
            while (typed := self._keyboard.poll(_POLL_SECONDS)) is None:
                if self._stop.requested:
                    raise EOFError
                if self._stop.has_news() and not self._still_open():
                    self._screen.line()
                    self._screen.line(("It no longer waits: it was settled elsewhere, or has expired.", "dim"))
                    raise _Left
        except EOFError:
            self._screen.line()
            raise _Left from None
        if self._on_command and self._on_command(typed):
            if (
                self._runtime.handle(self._wait.root_id).snapshot(brief=True).status == "paused"
                or not self._still_open()
            ):
                raise _Left
            return self._read(prompt, skippable=skippable)
        if typed.strip() == _LATER:
            raise _Left
        if typed.strip() == _SKIP and skippable and self._wait.kind == "question":
            raise _Skipped
        return typed


def edited_value(wait: WaitView, name: str, typed: str) -> Any:
    """What was typed for an argument, read by the type of its parameter."""
    schema = wait.editable.get("properties", {}).get(name)
    if schema and "$defs" in wait.editable:
        schema = schema | {"$defs": wait.editable["$defs"]}
    if not schema and isinstance(wait.arguments.get(name), str):
        return typed
    return _read_as(schema or {}, typed)


def _hint(schema: dict[str, Any], optional: bool) -> str:
    kinds = [each.get("format") or each.get("type") or "JSON" for each in schema.get("anyOf", [schema])]
    names = {"boolean": "yes or no", "array": "several with commas, or []", "object": "JSON"}
    hints = [names.get(str(kind), str(kind)) for kind in kinds if kind not in ("string", "null")]
    if optional:
        hints.append(f"Enter for {literal(schema['default'], 40)}" if "default" in schema else "optional")
    return f" ({'; '.join(hints)})" if hints else ""


def _read_as(schema: dict[str, Any], typed: str) -> Any:
    if any(each.get("type") == "boolean" for each in schema.get("anyOf", [schema])):
        typed = {"y": "true", "yes": "true", "n": "false", "no": "false"}.get(typed.strip().lower(), typed)
    return by_schema(schema, typed)


def _picked(options: list[Any], typed: str, many: bool) -> Any:
    """Options by their words or their numbers. Where an option is itself a number, its words win."""
    known = {str(number): each for number, each in enumerate(options, 1)}
    known |= {str(each).lower(): each for each in options} | {str(each): each for each in options}
    if not many:
        return known.get(typed, known.get(typed.lower(), typed))
    if typed in known:
        return [known[typed]]
    return [] if typed == "[]" else [_picked(options, word.strip(), False) for word in typed.split(",") if word.strip()]
