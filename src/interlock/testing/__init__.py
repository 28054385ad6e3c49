"""For your own tests: a runtime on a temporary store, a clock that can be moved, and crashes at every point."""

from .clock import FakeClock
from .temporary import Stuck, TemporaryRuntime

__all__ = ["FakeClock", "Stuck", "TemporaryRuntime"]
