"""The commands that executions have started."""

from typing import Annotated

from fastapi import Query
from msgspec.structs import asdict

from ...core.paging import Listing
from ...core.processes import ProcessState
from ...engine.orders import Receipt
from ...evidence.processes import OutputView, ProcessView
from ...runtime import Runtime
from ...runtime.processes import MAX_READ_BYTES, MIN_READ_BYTES
from ..routing import Cursor, Limit, Routes
from .commands import Command

routes = Routes("Processes")


class Stopping(Command, frozen=True, kw_only=True):
    lost: bool = False
    """For a machine that is gone for good. It records the process as exited, and stops nothing."""


@routes.get("/processes")
def list_processes(
    runtime: Runtime,
    execution: str | None = None,
    conversation: str | None = None,
    state: ProcessState | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Listing[ProcessView]:
    """The newest first. Those of an `execution` include its descendants'."""
    return runtime.processes.all(
        execution=execution, conversation=conversation, state=state, limit=limit, cursor=cursor
    )


@routes.get("/processes/{process_id}")
def get_process(runtime: Runtime, process_id: str) -> ProcessView:
    """Where one process stands."""
    return runtime.processes.get(process_id)


@routes.get("/processes/{process_id}/output")
def read_output(
    runtime: Runtime,
    process_id: str,
    start: Annotated[int | None, Query(ge=0, le=2**62, description="By default, the newest bytes.")] = None,
    limit: Annotated[int, Query(ge=MIN_READ_BYTES, le=MAX_READ_BYTES, description="In bytes.")] = 65_536,
) -> OutputView:
    """What it has printed. To follow it, ask again from `end`. Only a server on its machine has it."""
    return runtime.processes.output(process_id, start=start, limit=limit)


@routes.post("/processes/{process_id}/stop")
def stop_process(runtime: Runtime, process_id: str, body: Stopping) -> Receipt:
    """Ends the process with all that it has started. The receipt is applied once it has exited."""
    return runtime.processes.stop(process_id, **asdict(body))
