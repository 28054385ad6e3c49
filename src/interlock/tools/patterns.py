"""The globs and regular expressions with which a model looks for files."""

import contextlib
import fnmatch
import subprocess
import sys
from collections.abc import Sequence

import regex

from ..machine.workspace import WorkspaceError

_HARMLESS_REPEATS = 8
_TRIAL_SECONDS = 10.0
_TRIAL = """
import contextlib, resource, sys, regex
with contextlib.suppress(ValueError, OSError):
    resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))
with contextlib.suppress(regex.error, RecursionError, OverflowError):
    regex.compile(sys.stdin.buffer.read().decode())
"""


def path_matches(names: Sequence[str], glob: str) -> bool:
    """`*` stays within a name, and `**` stands for any folders. A glob with no slash is about the last name alone."""
    if "/" not in glob:
        return fnmatch.fnmatchcase(names[-1], glob)
    reached = {0}
    for part in (each for each in glob.split("/") if each not in ("", ".")):
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatch.fnmatchcase(names[at], part)}
        if not reached:
            return False
    return len(names) in reached


def compiled_expression(expression: str) -> "regex.Pattern[str]":
    if ("{" in expression or expression.count("+") > _HARMLESS_REPEATS) and not _fits_in_memory(expression):
        raise WorkspaceError("That regular expression repeats too much. Use smaller counts, and nest them less.")
    try:
        return regex.compile(expression, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError) as error:
        raise WorkspaceError(f"That is no regular expression: {error}.") from None


def _fits_in_memory(expression: str) -> bool:
    """`regex` spells out repeats, so twenty characters can take gigabytes. Another process finds that out."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        trial = [sys.executable, "-P", "-c", _TRIAL]
        return not subprocess.run(
            trial, input=expression.encode(), capture_output=True, timeout=_TRIAL_SECONDS
        ).returncode
    return False
