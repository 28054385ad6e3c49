"""Exceptions as JSON. The first pass and every replay raise what is rebuilt from the same record."""

import contextlib
import importlib
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from .errors import InterlockError
from .scrubbing import NOTHING, Scrubber
from .text import shorten, storable
from .values import dump, load

_DROPPED, _CHECKPOINT = "_interlock_dropped", "_interlock_checkpoint"
_MAX_TEXT = 20_000
_MAX_MEMBERS = 100
_BUILT_IN_ATTRIBUTES = ("errno", "strerror", "filename", "name")
_MACHINERY = tuple(str(Path(__file__).parents[1] / each) for each in ("aio.py", "agents", "core", "engine"))
_OWN_CLASS = re.compile(r"(?m)^([ |]*)interlock\.(?:\w+\.)+(?=\w+(?::|$))")


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    type: str
    message: str
    lineage: list[tuple[str, str]] = []
    """The module and name of the class and of each of its bases."""
    args: list[Any] = []
    attributes: dict[str, Any] = {}
    dropped: list[str] = []
    """The attributes that could not be stored."""
    members: "list[Failure]" = []
    """Of an exception group."""
    traceback: str = ""
    partial: str = ""
    """What the call had streamed before it stopped."""
    checkpoint: int | None = None
    """Where a retry of the execution starts, if a recorded failure caused this one."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


decode_failure = msgspec.json.Decoder(Failure).decode


def describe(
    error: BaseException, *, partial: str = "", checkpoint: int | None = None, scrubber: Scrubber = NOTHING
) -> Failure:
    """Errors quote what they were given. Text is scrubbed before it is shortened, which could cut a secret in two."""
    message, args = _message(error, scrubber), list(error.args[:1] if _members(error) else error.args)
    attributes = {name: getattr(error, name, None) for name in _BUILT_IN_ATTRIBUTES}
    attributes = {name: value for name, value in attributes.items() if value is not None} | vars(error)
    kept = {key: value for key, value in attributes.items() if key[0] != "_" and _is_plain(value)}
    dropped = [key for key in vars(error) if key not in kept and not key.startswith(("__", "_interlock"))]
    if (
        isinstance(error, AttributeError)
        and isinstance(error.obj, Exception)
        and error.name in vars(error.obj).get(_DROPPED, ())
    ):
        message += (
            ". The exception was rebuilt from the journal, which keeps only public attributes that are JSON. Catch it "
            "inside the step, and return or raise what the workflow needs."
        )
        args = [message]
    return Failure(
        type=type(error).__name__,
        message=message,
        lineage=[(base.__module__, base.__qualname__) for base in type(error).__mro__[:-1]],
        args=scrubber.data(args) if _is_plain(args) else [message],
        attributes=scrubber.data(kept),
        dropped=[*vars(error).get(_DROPPED, ()), *dropped],
        members=[describe(member, scrubber=scrubber) for member in _members(error)],
        traceback=storable(scrubber.text(_traceback(error)))[-_MAX_TEXT:],
        partial=storable(partial),
        checkpoint=checkpoint,
    )


def _traceback(error: BaseException) -> str:
    """The program's own frames, without those of the runtime between them. Nothing, if it has none."""
    whole = traceback.TracebackException.from_exception(error, lookup_lines=False)
    # Any other error that the runtime raises itself is a fault of its own, and then the place matters.
    foreseen = isinstance(error, InterlockError) or is_recorded(error)
    parts = [whole]
    for part in parts:
        last = None if foreseen or not part.stack else part.stack[-1]
        part.stack[:] = [each for each in part.stack if each is last or not each.filename.startswith(_MACHINERY)]
        parts += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return _OWN_CLASS.sub(r"\1", "".join(whole.format())) if any(part.stack for part in parts) else ""


def mark_recorded(error: BaseException, checkpoint: int) -> None:
    """It is an outcome from the journal. If it ends the execution, a retry starts at this checkpoint."""
    vars(error).setdefault(_CHECKPOINT, checkpoint)


def is_recorded(error: BaseException) -> bool:
    return _CHECKPOINT in vars(error)


def checkpoint_of(error: BaseException) -> int | None:
    """The earliest checkpoint among the recorded failures that led to this error."""
    found: list[int] = []
    todo: list[Any] = [error]
    seen = set()
    while todo:
        if (each := todo.pop()) is None or id(each) in seen:
            continue
        seen.add(id(each))
        if is_recorded(each):
            found.append(vars(each)[_CHECKPOINT])
        else:
            todo += [each.__cause__, each.__context__, *getattr(each, "exceptions", ())]
    return min(found, default=None)


def for_log(error: BaseException) -> str:
    """Its class and where it was raised. Its message may quote content, which no log may hold."""
    return f"{''.join(traceback.format_tb(error.__traceback__))}{type(error).__name__}"


def _members(error: BaseException) -> Sequence[BaseException]:
    return error.exceptions[:_MAX_MEMBERS] if isinstance(error, BaseExceptionGroup) else ()


def _message(error: BaseException, scrubber: Scrubber = NOTHING) -> str:
    try:
        return shorten(storable(scrubber.text(str(error))), _MAX_TEXT)
    except Exception:
        return "<the exception's __str__ failed>"


def _is_plain(value: Any) -> bool:
    try:
        body = dump(value)
        return len(body) <= _MAX_TEXT and bool(load(body) == value)
    except Exception:  # The value is the user's, and so is its __eq__.
        return False


def rebuild(failure: Failure, known: tuple[type[BaseException], ...] = ()) -> Exception:
    """An exception of the recorded class, or of its nearest base that can be made without its __init__."""
    for module, name in failure.lineage:
        if (cls := _find(module, name, known)) is None:
            continue
        with contextlib.suppress(Exception):
            error = _instantiate(cls, failure)
            if cls.__name__ == failure.type and _message(error) == failure.message:
                return error
            return _instantiate(_stand_in(cls, failure), failure)
    return _instantiate(_stand_in(Exception, failure), failure)


def _stand_in(base: type[Exception], failure: Failure) -> type[Exception]:
    return type(failure.type, (base,), {"__str__": lambda _: failure.message, "__module__": base.__module__})


def _instantiate(cls: type[Exception], failure: Failure) -> Exception:
    error: Exception
    if issubclass(cls, ExceptionGroup):
        error = ExceptionGroup.__new__(cls, str(failure.args[0]), [rebuild(member) for member in failure.members])
    else:
        error = cls.__new__(cls)
        error.args = tuple(failure.args)
    if failure.dropped:
        vars(error)[_DROPPED] = failure.dropped
    for name, value in failure.attributes.items():
        with contextlib.suppress(AttributeError):
            setattr(error, name, value)
    return error


def _find(module: str, name: str, known: tuple[type[BaseException], ...]) -> type[Exception] | None:
    found: Any = next((cls for cls in known if cls.__qualname__ == name), None)
    if found is None:
        try:
            found = importlib.import_module(module)
            for part in name.split("."):
                found = getattr(found, part)
        except (ImportError, AttributeError):
            # Defined in a function, or in a script that is now imported under its own name.
            namesakes = [cls for cls in _subclasses(Exception) if cls.__qualname__ == name]
            namesakes.sort(key=lambda cls: cls.__module__ == module)
            found = namesakes[-1] if namesakes else None
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _subclasses(cls: type) -> Iterator[type]:
    subclass: type
    for subclass in cls.__subclasses__():
        if subclass.__base__ is None or subclass.__name__ != subclass.__base__.__name__:  # Not a stand-in.
            yield subclass
            yield from _subclasses(subclass)
