"""Where the running code is: in a program, inside one of its effects, or outside."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ..core.attachments import Attachable, Attachment, StoredFile, checked
from ..core.errors import OutsideExecution, UsageError
from ..core.records import Effect

if TYPE_CHECKING:
    from .attempt import Attempt
    from .flights import Flight
    from .scheduler import Strand

_MAX_PREFIX = 300
_MAX_AMOUNT = 10**12


class Scope:
    """Hands out positions: `0`, `1`, and so on in a program, `1/name/0` inside its second call."""

    __slots__ = ("_count", "_prefix", "attempt")

    def __init__(self, attempt: "Attempt", prefix: str = "") -> None:
        self.attempt = attempt
        self._prefix = prefix
        self._count = 0

    def next_position(self) -> str:
        self._count += 1
        return f"{self._prefix}{self._count - 1}"

    def branch(self, position: str, name: str) -> "Scope":
        """A branch is often named after its data, such as an address. Positions are not content, and outlive it."""
        return self.nested(position, self.attempt.signer.digest("branch", name)[:16])

    def nested(self, position: str, name: str) -> "Scope":
        prefix = f"{position}/{name.replace('%', '%25').replace('/', '%2F')}/"
        if len(prefix) > _MAX_PREFIX:  # Positions are keys of an index, which has room for only so much.
            prefix = f"{prefix[:60]}%{self.attempt.signer.digest(prefix)}/"
        return Scope(self.attempt, prefix)


class _ThisThread(threading.local):
    strand: "Strand | None" = None


place: "ContextVar[Scope | Flight | None]" = ContextVar("interlock", default=None)
this_thread = _ThisThread()


def program_scope(name: str) -> tuple[Scope, "Strand"]:
    """The scope and the strand in which a durable call is being made."""
    here, strand = place.get(), this_thread.strand
    if isinstance(here, Scope) and strand is not None:
        return strand.scopes.get(here, here), strand
    if here is not None and not isinstance(here, Scope):
        raise OutsideExecution(
            f"{name}() was called inside {here.effect.name}(), which is itself an effect, so it could not be "
            f"journaled. Call both from the workflow, or use {name}.fn(...) to make it part of the outer one."
        )
    raise OutsideExecution(
        f"{name}() was called outside an execution, so it could not be journaled. Call it from a @workflow "
        "that runtime.start() runs, and use parallel() there instead of your own threads. In a unit test, "
        "`.fn` is the bare function."
    )


@contextlib.contextmanager
def off_the_loop() -> Iterator[None]:
    """Hides an async workflow's loop from the `def` that it calls, which may start a loop of its own."""
    loop = asyncio._get_running_loop()
    # From Python 3.14 on, the current task is the thread's and not the loop's, so it is hidden too.
    task = asyncio.current_task(loop) if loop and sys.version_info >= (3, 14) else None
    if task:
        asyncio._leave_task(task.get_loop(), task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(task.get_loop(), task)


class Current:
    """What running code may know about its execution and, inside an effect, about that."""

    def __init__(self, attempt: "Attempt", flight: "Flight | None") -> None:
        self._attempt = attempt
        self._flight = flight
        execution = attempt.execution
        self.execution_id: str = execution.id
        self.run_id: str = execution.run_id
        self.conversation_id: str = execution.conversation_id
        self.principal: str = execution.principal
        self.tenant: str = execution.tenant
        self.attempt_id: str = attempt.id

    @property
    def effect_id(self) -> str:
        return self._effect.id

    @property
    def idempotency_key(self) -> str:
        """The same for every dispatch of this effect, and in a retry of the execution. New in a fork."""
        effect, attempt = self._effect, self._attempt
        return attempt.signer.digest("key", attempt.execution.key_seed, effect.position, effect.fingerprint)

    @property
    def dispatched_at(self) -> datetime:
        """When the earliest dispatch that may have happened was made."""
        return datetime.fromtimestamp(self._effect.first_dispatched_at or 0, UTC)

    @property
    def cancelled(self) -> bool:
        """Nobody waits for this call any more. A long `def` can look at this and stop early."""
        return self._inside.forsaken

    def emit(self, text: str) -> None:
        """Shows text to whoever is watching. It is kept if the call then fails or is cancelled."""
        self._inside.emit(text)

    def conceal(self, value: str) -> None:
        """Scrubs a value like a secret's from here on, as for a token that this call has been issued."""
        self._inside.conceal(value)

    def attach(self, file: Attachable) -> Attachment:
        """Stores an image, a PDF or a text with the conversation. Return it, and an agent's model is shown the file."""
        attempt, _ = self._attempt, self._inside
        [(attachment, body)] = checked([file], attempt.worker.settings.max_attachment_bytes).items()
        stored = StoredFile(self.conversation_id, attachment.id, attachment.name, body)
        attempt.commit_from_call(lambda change: change.tx.insert(stored, if_absent=True))
        return attachment

    def record_usage(
        self, *, input_tokens: int = 0, output_tokens: int = 0, cost: float = 0.0, model: str | None = None
    ) -> None:
        """Adds to what this call has consumed, in its record and against the budget."""
        amounts = {"input_tokens": int(input_tokens), "output_tokens": int(output_tokens), "cost": float(cost)}
        for name, amount in amounts.items():
            if not 0 <= amount < _MAX_AMOUNT:
                raise UsageError(f"{name} cannot be {amount}. Give a number from 0, and below {_MAX_AMOUNT:,}.")
        usage = self._inside.usage
        models = [*(usage.get("model") or "").split(" + "), model and self._inside.scrubber.text(model)]
        usage |= {name: usage.get(name, 0) + amount for name, amount in amounts.items()}
        usage["model"] = " + ".join(dict.fromkeys(filter(None, models))) or None

    def name_model(self, provider: str, requested: str) -> None:
        """Says which model this call asks for, so that a call that gets no reply can be told by it too."""
        self.record_usage()
        self._inside.usage |= {"provider": provider, "requested": requested}

    @property
    def _effect(self) -> Effect:
        return self._inside.effect

    @property
    def _inside(self) -> "Flight":
        if self._flight is None:
            raise OutsideExecution("Only a step, a capability or a reconciler has an effect. Ask for it there.")
        return self._flight


def current() -> Current:
    """The running execution and effect."""
    here = place.get()
    if here is None:
        raise OutsideExecution("current() works only inside a running workflow, step or capability.")
    return Current(here.attempt, None if isinstance(here, Scope) else here)
