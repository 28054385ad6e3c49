"""Small reads for watching work, where a whole snapshot on every tick would cost too much."""

from pathlib import Path

from ..core.records import Execution, Wait
from ..evidence.effects import EffectView, effect_view
from ..evidence.snapshots import Snapshot, snapshot
from ..runtime import Runtime


def brief(runtime: Runtime, execution_id: str) -> Snapshot:
    return runtime.journal.show(lambda reader: snapshot(reader, reader.get(Execution, execution_id), brief=True))


def effect(runtime: Runtime, effect_id: str) -> EffectView:
    return runtime.journal.read(lambda reader: effect_view(reader, reader.effect(effect_id)))


def family(runtime: Runtime, execution_id: str) -> list[Execution]:
    """The execution and its descendants."""
    return runtime.journal.read(
        lambda reader: [
            reader.get(Execution, execution_id),
            *reader.all(Execution, "executions_below", id=execution_id),
        ]
    )


def open_waits(runtime: Runtime) -> list[Wait]:
    return runtime.journal.read(lambda reader: reader.all(Wait, "waits_for_people", now=reader.now, limit=1000))


def app_file(runtime: Runtime, execution_id: str) -> str | None:
    """The file of an execution's program, if it lies where its module's name says."""
    module = runtime.journal.read(lambda reader: reader.get(Execution, execution_id)).module
    path = Path(module.replace(".", "/") + ".py")
    return str(path) if path.is_file() else None
