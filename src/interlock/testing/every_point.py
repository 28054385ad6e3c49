"""Running a scenario once for each place at which a worker can die."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core.errors import UsageError
from .crashing import Crash, CrashingRuntime, Point

Scenario = Callable[[CrashingRuntime], object]

_SHOWN_COMMITS = 40


class CrashTestFailed(AssertionError):
    """A scenario failed. Its own exception is the `__cause__`."""

    def __init__(self, message: str, crashes: Sequence[Crash]) -> None:
        super().__init__(message)
        self.crashes = list(crashes)
        self.at = _spell(crashes)
        """As `at=`, it runs that trial alone."""


def crash_at_every_point(
    scenario: Scenario, *, recovery: bool = True, at: str | None = None, **options: Any
) -> list[list[Crash]]:
    """Runs `scenario(runtime)` on a new store, once with no crash and once for each side of each commit.

    With `recovery`, each of those crashes is also followed by a second, on each side of each commit that
    recovers from it. `at` runs one trial instead, such as "after 4, before 2". Other keywords are
    `TemporaryRuntime`'s. Returns the crashes of each trial; the first failure raises `CrashTestFailed`.
    """
    if inspect.iscoroutinefunction(scenario):
        raise UsageError("A scenario is a plain `def`, also when its workflow is async.")
    if at is not None:
        points = _parse(at)
        if len(crashes := _trial(scenario, points, options).crashes) < len(points):
            raise UsageError(f"The scenario ended before it reached {at!r}. Leave out at= to try every point.")
        return [crashes]
    if not _trial(scenario, [], options).commits:
        raise UsageError(
            "The scenario committed nothing. Start a workflow or an agent on the runtime that it is given."
        )
    trials: list[list[Crash]] = [[]]
    for first in _points():
        outcome = _trial(scenario, [first], options)
        if not outcome.crashes:
            break
        trials.append(outcome.crashes)
        for second in itertools.islice(_points(), 2 * outcome.recovery_commits * recovery):
            if len(crashes := _trial(scenario, [first, second], options).crashes) == 2:
                trials.append(crashes)
    return trials


def _points() -> Iterator[Point]:
    for commit in itertools.count(1):
        yield Point("before", commit)
        yield Point("after", commit)


def _trial(scenario: Scenario, points: Sequence[Point], options: dict[str, Any]) -> CrashingRuntime:
    with CrashingRuntime(points, **options) as runtime:
        try:
            scenario(runtime)
            runtime.settle()
        except Exception as error:
            raise CrashTestFailed(_report(runtime, error), runtime.crashes) from error
        except BaseException as error:  # pytest's own failures are not Exceptions.
            error.add_note(_report(runtime, error))
            raise
    return runtime


def _report(runtime: CrashingRuntime, error: BaseException) -> str:
    crashes, commits = runtime.crashes, runtime.commits
    where = "\nand then ".join(f"a crash {crash}" for crash in crashes) or "no crash at all"
    lines = [f"The scenario failed with {where}", f"{type(error).__name__}: {error}", "", "Commits:"]
    if len(commits) > _SHOWN_COMMITS:
        lines.append(f"     ({len(commits) - _SHOWN_COMMITS} earlier ones)")
    lines += commits[-_SHOWN_COMMITS:]
    if crashes:
        lines += ["", f'To run this trial alone, pass at="{_spell(crashes)}".']
    return "\n".join(lines)


def _spell(crashes: Sequence[Crash]) -> str:
    return ", ".join(str(crash.point) for crash in crashes)


def _parse(text: str) -> list[Point]:
    matches = [re.fullmatch(r"\s*(before|after) +([1-9]\d*)\s*", part) for part in text.split(",")]
    if not all(matches):
        raise UsageError(f'at={text!r} names no point. Write it as a failure does, such as "after 4, before 2".')
    return [Point("before" if match[1] == "before" else "after", int(match[2])) for match in matches if match]
