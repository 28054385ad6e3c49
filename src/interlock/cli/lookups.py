"""Small reads that only the command line needs."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.errors import CommandRejected, NotFound
from ..core.records import Execution
from ..governance.lineage import APP_CALL
from ..runtime import Runtime
from .invocation import Backend


def other_kind(runtime: Backend, wanted: str, typed: str) -> str | None:
    """What to type instead, if the id is not of the wanted kind but of another."""
    found: dict[str, Any] = {}
    finders: dict[str, Callable[[str], Any]] = {
        "execution": runtime.handle,
        "wait": runtime.wait_view,
        "effect": runtime.effect_view,
    }
    for kind, find in finders.items():
        with contextlib.suppress(NotFound, CommandRejected):
            found[kind] = find(typed)
    if wanted in found or len(found) != 1:
        return None
    [(kind, it)] = found.items()
    right = getattr(it, f"{wanted}_id", None)
    advice = (
        f"Its {wanted} is {right}." if right else f"`interlock show {getattr(it, 'execution_id', it.id)}` has the ids."
    )
    return f"{it.id} is the id of {'a' if kind == 'wait' else 'an'} {kind}, and this takes the {wanted}'s. {advice}"


def app_file(runtime: Backend, execution_id: str) -> str | None:
    """The file of an execution's program, if it lies where its module's name says. A plugin's call needs none."""
    if not isinstance(runtime, Runtime):
        return None
    execution = runtime._parts.journal.read(lambda reader: reader.get(Execution, execution_id))
    if execution.program == APP_CALL:
        return ""
    path = Path(execution.module.partition(":")[0].replace(".", "/") + ".py")
    return str(path) if path.is_file() else None
