"""Code revisions: an execution finishes on the code that it started with, unless it is told to take the latest.

`survey` describes live code as a graph, `recording` stores it, `choice` decides what an attempt runs, and
`rebuilding` makes a stored graph runnable.
"""

from .choice import Code
from .recording import announce, loaded_modules, prepare, record

__all__ = ["Code", "announce", "loaded_modules", "prepare", "record"]
