"""Hands committed changes to a thread of their own, so that no exporter can hold up or fail any work."""

import logging
import os
import queue
import sys
import threading
from typing import TYPE_CHECKING, Any

from ...journal.change import Change, Transaction
from ...journal.journal import Journal

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

_log = logging.getLogger("interlock")
_MAX_BACKLOG = 50_000
_CLOSE_SECONDS = 2.0
_CLOSE_ROUNDS = 5
_BRISK = 1000
"""Changes taken in one round, which an exporter that waits for a dead collector never reaches."""
_VARIABLES = (
    *(f"OTEL_EXPORTER_OTLP_{signal}ENDPOINT" for signal in ("", "TRACES_", "METRICS_")),
    *("OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER"),
)


def installed() -> tuple[Any, Any]:
    """The application's global providers of tracers and of meters, each None if it has set none. Imports nothing."""

    def provider(api: str, getter: str) -> Any:
        found = getattr(sys.modules.get(api), getter, lambda: None)()
        return None if type(found).__module__.startswith(api) else found  # The API's own are stand-ins.

    return provider("opentelemetry.trace", "get_tracer_provider"), provider(
        "opentelemetry.metrics", "get_meter_provider"
    )


class Telemetry:
    """Until it is in use it has no thread, imports nothing of OpenTelemetry, and is not called by the journal."""

    def __init__(self, journal: Journal, automatic: bool) -> None:
        self._journal = journal
        self._automatic = automatic
        self._given: tuple[TracerProvider | None, MeterProvider | None] = (None, None)
        self._backlog: queue.SimpleQueue[Change | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._ready = threading.Event()
        self._starting, self._switching = threading.Lock(), threading.Lock()
        self._complained = False
        self.detect()

    def detect(self) -> None:
        """Turns itself on if the application has set a provider, or the environment names an exporter."""
        if self._automatic and (any(installed()) or any(map(os.environ.get, _VARIABLES))):
            self._listen(True)

    def use(self, tracers: "TracerProvider | None" = None, meters: "MeterProvider | None" = None) -> None:
        """Reports to these providers in place of the global ones. Call it before any work is started."""
        self._given = (tracers, meters)
        self._listen(True)

    def close(self) -> None:
        """Gives what is left a moment to be sent, and a few more while a backlog is being worked off."""
        self._listen(False)
        if self._thread:
            self._backlog.put(None)
            self._ready.wait()  # Imports take as long as they take.
            for _ in range(_CLOSE_ROUNDS):
                left = self._backlog.qsize()
                self._thread.join(_CLOSE_SECONDS)
                if not self._thread.is_alive() or left - self._backlog.qsize() < _BRISK:
                    break

    def _listen(self, wanted: bool) -> None:
        with self._switching:
            if wanted != (self._take in (spectators := self._journal.spectators)):
                (spectators.append if wanted else spectators.remove)(self._take)

    def _take(self, tx: Transaction) -> None:
        if self._backlog.qsize() >= _MAX_BACKLOG:
            self._complain("Some telemetry is dropped, because it is not taken as fast as it comes.")
            return
        for change in tx.changes.values():
            self._backlog.put(change)
        if self._thread is None and tx.changes:
            with self._starting:
                if self._thread is None:
                    self._start()

    def _start(self) -> None:
        thread = threading.Thread(target=self._run, name="interlock-telemetry", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            self._turn_off(error)
        else:
            self._thread = thread

    def _run(self) -> None:
        try:
            from .providers import Providers
            from .spans import Reporter

            tracers, meters = installed()
            providers = Providers(self._given[0] or tracers, self._given[1] or meters)
            reporter = Reporter(providers.tracers, providers.meters)
        except Exception as error:
            self._turn_off(error)
            return
        finally:
            self._ready.set()
        if not providers.any:
            self._listen(False)
        while change := self._backlog.get():
            try:
                reporter.report(change)
            except Exception as error:  # The providers may be the application's.
                self._complain(f"Some telemetry is lost: {error!r}")
        providers.close()

    def _turn_off(self, error: Exception) -> None:
        self._listen(False)
        self._automatic = False
        self._complain(f"Telemetry is off, and the work goes on without it. {error}")

    def _complain(self, message: str) -> None:
        if not self._complained:
            self._complained = True
            _log.warning(message)
