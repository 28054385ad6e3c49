"""Which status may follow which, which state may follow which, and which command fits which status.

Three rules decide every race:

- A terminal status is final.
- Cancel outranks every other command.
- An effect that was dispatched once can never again be `planned` or `not_started`.
"""

from .records import EffectState, Execution, Status

TERMINAL: frozenset[Status] = frozenset({"completed", "failed", "cancelled"})

EXECUTION: dict[Status, tuple[Status, ...]] = {
    "queued": ("running", "paused", "cancelled"),
    "running": ("waiting", "paused", "queued", "cancelling", "completed", "failed"),
    "recovering": ("running", "paused", "cancelled"),
    "waiting": ("queued", "running", "paused", "cancelled"),
    "paused": ("queued", "recovering", "cancelled"),
    "cancelling": ("cancelled",),
    "completed": (),
    "failed": (),
    "cancelled": (),
}

EFFECT: dict[EffectState, tuple[EffectState, ...]] = {
    # `succeeded` without a dispatch: a person did it, or it took place inside the journal.
    # `failed` without a dispatch: the arguments were invalid.
    "planned": ("dispatched", "not_started", "succeeded", "failed"),
    "not_started": ("planned", "dispatched", "succeeded", "failed"),
    "dispatched": ("succeeded", "failed", "unknown"),
    "failed": ("dispatched",),
    "unknown": ("dispatched", "succeeded", "failed"),
    "succeeded": (),
}

_ALIVE = ("cancel", "steer", "signal", "code", "budget", "fork")
COMMANDS: dict[Status, tuple[str, ...]] = {
    "queued": ("pause", *_ALIVE),
    "running": ("pause", *_ALIVE),
    "recovering": ("pause", *_ALIVE),
    "waiting": ("pause", *_ALIVE),
    "paused": ("continue", "step", *_ALIVE),
    "cancelling": (),
    "completed": ("fork",),
    "failed": ("fork", "retry"),
    "cancelled": ("fork", "retry"),
}


def check_execution(old: Status, new: Status) -> None:
    if new != old and new not in EXECUTION[old]:
        raise AssertionError(f"an execution cannot go from {old} to {new}")


def check_effect(old: EffectState, new: EffectState) -> None:
    if new != old and new not in EFFECT[old]:
        raise AssertionError(f"an effect cannot go from {old} to {new}")


def is_deaf_to(execution: Execution, command: str) -> bool:
    """Whether its kind of program never reads this."""
    return (command == "signal" and execution.kind != "workflow") or (command == "steer" and execution.kind == "call")


def possible_commands(execution: Execution, *, live_descendants: bool, unsettled_writes: bool = False) -> list[str]:
    """The commands that would be accepted now."""
    commands = [command for command in COMMANDS[execution.status] if not is_deaf_to(execution, command)]
    if execution.pending == "pause":
        commands.remove("pause")
    if execution.resume_seq is not None:
        commands.insert(0, "pause")  # Withdraws the intent to resume.
    if execution.status in TERMINAL and live_descendants:
        commands.append("cancel")
    if execution.provider == "temporal" and not execution.attempt_id and execution.wake_at is not None:
        commands.append("move")
    if unsettled_writes:
        commands = [command for command in commands if command not in ("fork", "retry")]
    return commands
