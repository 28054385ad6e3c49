"""What a program calls besides its steps. `interlock.aio` has the awaitable forms."""

import functools
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, ParamSpec, TypeVar, overload

from ..core.contracts import Contract
from ..core.questions import Question
from ..core.signatures import Signature
from ..core.values import dump
from ..journal.change import Transaction
from .asking import Asking, reading_steers, receiving
from .branches import run_branches
from .children import Child, Job, spawning
from .context import program_scope
from .operations import Operation
from .programs import Program
from .wait_path import Duration, timer

P = ParamSpec("P")
T = TypeVar("T")


def sleep(duration: Duration) -> None:
    """Waits for seconds or a timedelta. The deadline survives a restart, and a long wait holds no worker."""
    scope, strand = program_scope("sleep")
    scope.attempt.scheduler.call(strand, timer(scope, duration))


@overload
def ask(prompt: str, *, options: Sequence[str] | None = None, timeout: Duration | None = None) -> str: ...
@overload
def ask(
    prompt: str, *, options: Sequence[str], multiple: Literal[True], timeout: Duration | None = None
) -> list[str]: ...
@overload
def ask(prompt: str, *, questions: Mapping[str, Question | str], timeout: Duration | None = None) -> dict[str, Any]: ...
@overload
def ask(prompt: str, *, form: type[T], timeout: Duration | None = None) -> T: ...
def ask(
    prompt: str,
    options: Sequence[str] | None = None,
    *,
    multiple: bool = False,
    questions: Mapping[str, Question | str] | None = None,
    form: Any = None,
    timeout: Duration | None = None,
) -> Any:
    """Asks a person. Raises `Denied` if they skip the question, and `Expired` after `timeout`."""
    return Asking(prompt, options, multiple, questions, form, timeout).block()


def parallel(branches: Mapping[str, Callable[[], T]], *, limit: int | None = None) -> dict[str, T]:
    """Runs named branches side by side, `limit` at a time. If one fails, it raises once all have ended."""
    return run_branches(branches, limit)


@overload
def spawn(
    program: Program[P, Awaitable[T]] | Job[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
) -> Child[T]: ...
@overload
def spawn(program: Program[P, T] | Job[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Child[T]: ...
def spawn(program: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Starts a workflow or an agent as a child execution."""
    scope, strand = program_scope("spawn")
    return scope.attempt.scheduler.call(strand, spawning(scope, program, args, kwargs))


@overload
def receive(name: str, *, timeout: Duration | None = None) -> Any: ...
@overload
def receive(name: str, annotation: type[T], *, timeout: Duration | None = None) -> T: ...
def receive(name: str, annotation: Any = Any, *, timeout: Duration | None = None) -> Any:
    """The value of the next signal of this name, also of one sent earlier. Raises `Expired` after `timeout`."""
    scope, strand = program_scope("receive")
    return scope.attempt.scheduler.call(strand, receiving(scope, name, annotation, timeout))


def steers() -> list[str]:
    """The instructions that people have sent since the last call. It does not wait for any."""
    scope, strand = program_scope("steers")
    logic = reading_steers(scope)
    return list(scope.attempt.scheduler.call(strand, logic)) if logic else []


def now() -> datetime:
    """The time in UTC, the same on every replay."""
    return datetime.fromtimestamp(_recorded("now", lambda tx: tx.now), UTC)


def random() -> float:
    """A random number from 0 up to 1, the same on every replay."""
    return _recorded("random", lambda tx: int(tx.new_id()[:13], 16) / 16**13)


def uuid4() -> uuid.UUID:
    """A random UUID, the same on every replay."""
    return uuid.UUID(_recorded("uuid4", lambda tx: (tx.new_id() + tx.new_id())[:32]), version=4)


def _recorded(name: str, make: Callable[[Transaction], T]) -> T:
    scope, strand = program_scope(name)
    logic = _helper(name).logic(scope, {}, in_journal=lambda change, _: dump(make(change.tx)))
    value: T = scope.attempt.scheduler.call(strand, logic)
    return value


@functools.cache
def _helper(name: str) -> Operation[[], Any]:
    return Operation(object, Contract(name, "helper", "query"), Signature(lambda: None, name))
