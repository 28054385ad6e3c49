"""Where telemetry goes: to the application's providers or else, as `OTEL_*` variables say, to private ones."""

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from opentelemetry import metrics, trace

from ...core.errors import SettingsError
from ...extras import missing

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource


class Providers:
    def __init__(self, tracers: trace.TracerProvider | None, meters: metrics.MeterProvider | None) -> None:
        self._shutdowns: list[Callable[[], object]] = []
        try:
            tracers, meters = tracers or self._tracers(), meters or self._meters()
        except ImportError as error:
            raise SettingsError(f"Exporting as the OTEL_* variables say {missing('otel', error)}") from None
        self.any = bool(tracers or meters)
        self.tracers = tracers or trace.NoOpTracerProvider()
        self.meters = meters or metrics.NoOpMeterProvider()

    def close(self) -> None:
        """Only the private ones. Side by side, so that one collector that is down does not cost the other its data."""
        threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in self._shutdowns]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _tracers(self) -> trace.TracerProvider | None:
        if not _exported("TRACES"):
            return None
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._shutdowns.append(provider.shutdown)
        return provider

    def _meters(self) -> metrics.MeterProvider | None:
        if not _exported("METRICS"):
            return None
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

        reader = PeriodicExportingMetricReader(OTLPMetricExporter())
        provider = MeterProvider([reader], resource=_resource(), shutdown_on_exit=False)
        self._shutdowns.append(provider.shutdown)
        return provider


def _exported(signal: str) -> bool:
    exporter = _variable(f"OTEL_{signal}_EXPORTER")
    endpoint = _variable(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    if _variable("OTEL_SDK_DISABLED") == "true" or exporter == "none" or not (exporter or endpoint):
        return False
    protocol = _variable(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    for given, supported in ((exporter, "otlp"), (protocol, "http/protobuf")):
        if given not in ("", supported):
            raise SettingsError(
                f"The OTEL_* variables ask for {given!r}, and Interlock sets up only {supported!r}. Change that, or "
                "set up the providers in the application."
            )
    return True


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _resource() -> "Resource":
    from opentelemetry.sdk.resources import Resource

    resource = Resource.create()
    is_named = not str(resource.attributes["service.name"]).startswith("unknown_service")
    return resource if is_named else resource.merge(Resource({"service.name": "interlock"}))
