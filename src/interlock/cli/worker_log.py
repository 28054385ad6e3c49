"""What a worker in the foreground says of its work. The lines of its log hold no content."""

import time
from collections import deque

from rich.text import Text

from ..core.records import Effect, Execution, Wait
from ..core.values import load
from ..journal.change import Transaction
from ..journal.reader import Reader
from ..runtime import Runtime
from . import views
from .invocation import Invocation
from .screen import Part, text


class WorkerLog:
    """Make it before the worker starts. It hears on the worker's threads, and prints on its caller's."""

    def __init__(self, cli: Invocation, runtime: Runtime) -> None:
        self._cli, self._runtime, self._parts = cli, runtime, runtime._parts
        self._lines = deque[Text]()
        self._announced: set[str] = set()
        self._parts.journal.spectators.append(self._hear_commit)

    def attempt_ended(self, it: Execution) -> None:
        outcome = "dropped, to be recovered" if it.status == "running" else views.status(it.status, it.reason)
        more = f"  `{self._cli.advice.command('show', it.id)}` says more." if it.status in ("paused", "failed") else ""
        self._add(it, outcome, (more, "dim"))

    def flush(self) -> None:
        self._cli.err.lines([self._lines.popleft() for _ in range(len(self._lines))])

    def announce_live_questions(self) -> None:
        """Those that the worker holds a call open for. Nothing else would say why such an attempt does not end."""
        worker_id, access = self._runtime.work().id, self._parts.access

        def seen(reader: Reader) -> list[Wait]:
            return [
                wait
                for wait in reader.all(Wait, "activity_live_questions", worker=worker_id)
                if access.may(reader, "read", reader.get(Execution, wait.execution_id).conversation_id)
            ]

        for wait in self._parts.journal.read(seen):
            if wait.id not in self._announced:
                self._cli.err.lines(views.wait_card(self._runtime.wait_view(wait.id), self._cli.advice))
                self._announced.add(wait.id)

    def _hear_commit(self, tx: Transaction) -> None:
        for change in tx.changes.values():
            for _, _, _, kind, _, _, effect_id, data in change.emitted:
                if kind == "effect_resolved" and (said := load(data))["command"] is None:  # A person sends a command.
                    name = next(it.name for it in change.written if isinstance(it, Effect) and it.id == effect_id)
                    self._parts.heeding("read", self._reconciled)(change.execution, effect_id, name, said["verdict"])

    def _reconciled(self, it: Execution, effect_id: str, name: str, verdict: str) -> None:
        found = f" was unknown, and its reconciler found it {verdict.replace('_', ' ')}"
        self._add(it, views.short_id(effect_id), (name, "bold"), found)

    def _add(self, it: Execution, *parts: Part) -> None:
        self._lines.append(text((time.strftime("%H:%M:%S"), "dim"), f"  {it.id}  {it.program}  ", *parts))
