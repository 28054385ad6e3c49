"""Which proxy runs a call.

Each proxy has server processes of its own, with their own state and environment. So a call is run by the proxy that
took it for as long as that lives, and afterwards by one that was set up alike. The execution's `module` says both.
"""

from typing import Any

from ..core.records import PROXIED, Execution
from ..engine.claims import Claims
from ..engine.worker import Worker
from ..journal.reader import Reader, listed

_LOOK_AGAIN_SECONDS = 1.0


def module_for(route: str, setup: str, worker: Worker) -> str:
    return f"{PROXIED}{route}:{setup}.{worker.id}"


class OwnClaims(Claims):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker, None)
        self._homes = [program.home for program in worker.programs.values()]
        self._alike = tuple(home.removesuffix(worker.id) for home in self._homes)
        self._asked_for: set[str] = set()
        self._inherited: list[str] = []

    def runnable(self) -> dict[str, Any]:
        return super().runnable() | {"programs": "[]", "modules": listed(self._homes + self._inherited)}

    def ask_for(self, execution: Execution) -> None:
        """This proxy's client repeats the call, so it is the same entry, even if its environment has changed since."""
        if execution.module not in self._homes and execution.module not in self._asked_for:
            self._asked_for.add(execution.module)
            self._worker.wake()

    def take(self) -> list[Execution]:
        kindred = self._worker.journal.read(self._kindred)
        self._inherited = [module for module, alive in kindred.items() if not alive]
        taken = super().take()
        if any(kindred.values()):  # A lease runs out with no commit to tell of it.
            self.next_due = min(self.next_due, self._worker.host.now() + _LOOK_AGAIN_SECONDS)
        return taken

    def _kindred(self, reader: Reader) -> dict[str, bool]:
        """The other proxies whose work this one would take over, and whether each is alive."""
        programs = listed(self._worker.programs)
        return {
            module: bool(reader.rows("lease_is_held", worker=module.rpartition(".")[2], now=reader.now))
            for (module,) in reader.rows("modules_with_work", programs=programs)
            if module not in self._homes and (module.startswith(self._alike) or module in self._asked_for)
        }
