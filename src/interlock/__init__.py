"""A runtime for agents and workflows in which a write with an unknown outcome is never blindly repeated."""

from .core.contracts import Applied, NotApplied
from .core.errors import (
    CommandRejected,
    Denied,
    ExecutionFailed,
    Expired,
    InterlockError,
    NotPerformed,
    Reported,
    StoreError,
    Transient,
    UnknownOutcome,
    UsageError,
)
from .core.questions import Question
from .engine.children import Child, Job
from .engine.context import current
from .engine.decorators import capability, step, workflow
from .engine.orders import Receipt
from .engine.toolkit import ask, now, parallel, random, receive, sleep, spawn, steers, uuid4
from .evidence.snapshots import Snapshot
from .runtime import Handle, Runtime

__all__ = [
    "Applied",
    "Child",
    "CommandRejected",
    "Denied",
    "ExecutionFailed",
    "Expired",
    "Handle",
    "InterlockError",
    "Job",
    "NotApplied",
    "NotPerformed",
    "Question",
    "Receipt",
    "Reported",
    "Runtime",
    "Snapshot",
    "StoreError",
    "Transient",
    "UnknownOutcome",
    "UsageError",
    "ask",
    "capability",
    "current",
    "now",
    "parallel",
    "random",
    "receive",
    "sleep",
    "spawn",
    "steers",
    "step",
    "uuid4",
    "workflow",
]
