"""A program's own waits: timers, questions, signals, steers and children."""

import functools
import math
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from ..core.errors import Denied, Expired, Unstorable, UsageError
from ..core.failures import describe
from ..core.questions import Request
from ..core.records import Wait, WaitKind
from ..core.values import Codec, dump, load
from ..journal.change import Change
from . import effect_changes
from .context import Scope
from .scheduler import Logic, Outcome, Pending, Steps
from .wait_changes import conclude_answer, open_wait, settle_wait

if TYPE_CHECKING:
    from .attempt import Attempt

Duration = float | timedelta
_MAX_SECONDS = 1e10


class Waiting(NamedTuple):
    """What to wait for, and how to read the answer."""

    position: str
    kind: WaitKind
    digest: str
    result: Callable[[Wait], Any]
    request: Request | None = None
    timeout: float | None = None
    target: str | None = None
    live: bool = False
    opened: Callable[[Change, Wait], None] | None = None
    """Settles the wait in the transaction that opens it, if the answer is there already."""
    always_recorded: bool = False
    """A replay that finds no record does not wait, so it is opened also if it is given up, or a pause is pending."""
    why_given_up: Callable[[], str | None] = lambda: None


def seconds(duration: Duration | None) -> float | None:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if value is not None and (not isinstance(value, int | float) or math.isnan(value)):
        raise UsageError(f"{duration!r} is not a duration. Give seconds or a timedelta.")
    return None if value is None else min(max(value, 0.0), _MAX_SECONDS)


def wait_logic(attempt: "Attempt", waiting: Waiting) -> Logic:
    return functools.partial(_wait_steps, attempt, waiting)


def timer(scope: Scope, duration: Duration) -> Logic:
    # The duration is not compared on replay, because programs often work it out from the real clock.
    waiting = Waiting(scope.next_position(), "timer", "", lambda _: None, timeout=seconds(duration) or 0.0)
    return wait_logic(scope.attempt, waiting)


def read_answer(attempt: "Attempt", codec: Codec | None, what: str, wait: Wait) -> Any:
    if wait.state == "expired":
        raise Expired(f"{what} got no answer before its deadline.")
    body = attempt.read(lambda reader: reader.content(wait.execution_id, wait.settled_seq))
    if wait.state == "rejected":
        raise Denied(f"{what} was skipped by {wait.settled_by}. {load(body) or ''}".strip())
    try:
        return codec.decode(body) if codec else load(body)
    except Unstorable:
        raise
    except Exception as error:  # A validator may raise anything, and would do so again on every replay.
        raise Unstorable(str(describe(error))) from None


def _wait_steps(attempt: "Attempt", waiting: Waiting, pending: Pending) -> Steps:
    position, history = waiting.position, attempt.history
    if not attempt.reach(position, waiting.kind, waiting.digest, dump(waiting.request)):
        return None
    while True:
        wait = history.waits.get(position)
        if wait and wait.state not in ("open", "closed"):
            turn, at = history.turn_of(wait), wait.settled_at or 0.0
            try:
                value = waiting.result(wait)
            except (Denied, Expired) as refusal:
                return attempt.failed(turn, at, refusal)
            except Unstorable as problem:  # A validator that the JSON Schema could not express.
                note = f"The last answer was refused: {problem}."
                waiting = waiting._replace(request=msgspec.structs.replace(waiting.request or Request(), note=note))
            else:
                if wait.command_id in history.accepted and not attempt.inspecting:
                    attempt.commit(functools.partial(conclude_answer, wait=wait))
                return Outcome(turn, at, value)
        if not attempt.live:
            yield None
        elif pending.abandoned and wait is None and waiting.always_recorded:
            attempt.commit(functools.partial(_open, attempt, waiting._replace(opened=None)))
        elif pending.abandoned:
            if wait and wait.state == "open":
                attempt.commit(functools.partial(_close, wait.id, waiting.why_given_up()))
            return None
        elif wait and wait.state == "open":
            yield from sit_out(attempt, wait)
        elif not (waiting.live or waiting.always_recorded) and attempt.holds_back():
            yield None
        else:
            attempt.commit(functools.partial(_open, attempt, waiting))


def _open(attempt: "Attempt", waiting: Waiting, change: Change) -> None:
    attempt.code.adopt(change)
    if (earlier := attempt.history.waits.get(waiting.position)) and earlier.state == "answered":
        conclude_answer(change, earlier, "invalid_answer")
    wait = open_wait(
        change,
        waiting.position,
        waiting.kind,
        waiting.digest,
        waiting.request,
        target=waiting.target,
        attempt_id=change.attempt_id if waiting.live else None,
        due_at=None if waiting.timeout is None else change.tx.now + waiting.timeout,
    )
    if waiting.opened:
        waiting.opened(change, wait)


def _close(wait_id: str, why: str | None, change: Change) -> None:
    if (wait := change.tx.get(Wait, wait_id)).state == "open":
        settle_wait(change, wait, "closed", dump(why) if why else None)


def sit_out(attempt: "Attempt", wait: Wait) -> Steps:
    """Holds for an open wait, or ends it if its deadline has come."""
    if wait.kind == "reconciliation" or wait.due_at is None:
        yield None
    elif wait.due_at > attempt.host.now():
        yield wait.due_at
    else:
        attempt.commit(functools.partial(_expire, wait.id))
    return None


def _expire(wait_id: str, change: Change) -> None:
    if (wait := change.tx.get(Wait, wait_id)).state != "open":
        return
    wait = settle_wait(change, wait, "answered" if wait.kind in ("timer", "process") else "expired")
    if wait.effect_id and wait.state == "expired":
        effect = change.tx.effect(wait.effect_id)
        silence = Expired(f"Nobody answered in time, so {effect.name} was not started. It may be asked for again.")
        effect_changes.refuse(change, effect, "expired", silence)
