"""For your own tests: a runtime on a temporary store, a clock that can be moved, and crashes at every point."""

from .clock import FakeClock
from .crashing import Crash, CrashingRuntime
from .every_point import CrashTestFailed, crash_at_every_point
from .temporary import Stuck, TemporaryRuntime

__all__ = [
    "Crash",
    "CrashTestFailed",
    "CrashingRuntime",
    "FakeClock",
    "Stuck",
    "TemporaryRuntime",
    "crash_at_every_point",
]
