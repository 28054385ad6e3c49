"""`client.processes`."""

from typing import TYPE_CHECKING, Unpack

from ..core.paging import Listing
from ..core.processes import ProcessState
from ..engine.orders import Receipt
from ..evidence.processes import OutputView, ProcessView
from ..runtime.controlling import Guards
from .connection import segment

if TYPE_CHECKING:
    from .client import Client


class RemoteProcesses:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self._server = client.connection

    def all(
        self,
        *,
        execution: str | None = None,
        conversation: str | None = None,
        state: ProcessState | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Listing[ProcessView]:
        return self._server.listing(
            ProcessView, "/processes", limit, cursor, execution=execution, conversation=conversation, state=state
        )

    def get(self, process_id: str) -> ProcessView:
        return self._server.read(ProcessView, f"/processes/{segment(process_id)}")

    def output(self, process_id: str, *, start: int | None = None, limit: int = 65_536) -> OutputView:
        return self._server.read(OutputView, f"/processes/{segment(process_id)}/output", start=start, limit=limit)

    def stop(self, process_id: str, *, lost: bool = False, **guards: Unpack[Guards]) -> Receipt:
        return self._client._command("stop", process_id, {"lost": True} if lost else {}, **guards)
