"""The library's way in."""

from .handle import Handle
from .runtime import Runtime, Starter

__all__ = ["Handle", "Runtime", "Starter"]
