"""The faults and the rare branches that a sweep must reach. A branch is named by the event that it leaves."""

from .faults import FAULTS

ENOUGH_SEEDS = 300
"""A sweep this long reaches every one of them."""

BRANCHES = (
    # Ownership.
    "fenced",
    "unflushed commits lost",
    "system_interrupted worker_died",
    "system_interrupted lease_expired",
    "system_interrupted attempt_lost",
    "system_interrupted shutdown",
    "status_changed paused auto_resume_off",
    "status_changed paused resume_window",
    "status_changed paused recovery_limit",
    "inspection_ended",
    # Writes in doubt.
    "effect_unknown interrupted",
    "effect_unknown exception",
    "effect_unknown timeout",
    "effect_unknown cancelled",
    "effect_failed withheld",
    "effect_failed reported",
    "effect_unheard",
    "late_outcome succeeded",
    "late_outcome failed",
    "effect_checked too_early",
    "effect_checked may_be_running",
    "effect_checked cannot_tell",
    "effect_checked error",
    "effect_resolved applied",
    "effect_resolved not_applied",
    "effect_resolved abandon",
    "repeat absorbed by its key",
    "repeat that a person allowed",
    "wait_opened approval likely_duplicate",
    # Waits.
    "wait_settled approval expired",
    "wait_settled approval rejected",
    "wait_settled question closed",
    "wait_settled signal answered",
    "wait_settled steer answered",
    "wait_settled takeover answered",
    "wait_settled budget answered",
    "wait_settled timer closed",
    "status_changed waiting retry",
    # Agents.
    "model call",
    "status_changed paused forked",
    "turn queued behind another",
    # Commands.
    "status_changed cancelling",
    "status_changed paused step",
    "effect_not_started paused",
    "effect_not_started cancelled",
    "execution_branched fork",
    "execution_branched retry",
    "command_rejected pause ended_first",
    "command_rejected step paused_first",
    "command sent again",
    "refused: already_settled",
    "refused: closed",
    "refused: expired",
    "refused: stale_version",
    "refused: unsettled_write",
    "refused: writes_at_risk",
    *(f"listed: {kind}" for kind in ("pause", "continue", "step", "cancel", "steer", "signal", "fork", "retry")),
)


def missed(reached, seeds):
    return [name for name in (*FAULTS, *BRANCHES) if not reached[name]] if seeds >= ENOUGH_SEEDS else []


def table(reached):
    others = sorted(reached.keys() - {*FAULTS, *BRANCHES})
    sections = {"Other events": others, "Rare branches": BRANCHES, "Faults": FAULTS}
    return "".join(
        f"{title}\n" + "".join(f"{reached[name]:10,}  {name}\n" for name in names) for title, names in sections.items()
    )
