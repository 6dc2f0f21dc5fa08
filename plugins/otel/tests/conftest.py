import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from modelbay_otel import OtelObserver
from support.chat_vendor import entry


class Telemetry:
    """The real SDK, exporting to memory."""

    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.traces = TracerProvider(shutdown_on_exit=False)
        self.traces.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def points(self, name):
        scope = self.reader.get_metrics_data().resource_metrics[0].scope_metrics[0]
        return [point for metric in scope.metrics if metric.name == name for point in metric.data.data_points]


@pytest.fixture
def telemetry():
    return Telemetry()


@pytest.fixture
def registry(boot, vendor, telemetry):
    azure = {"base_url": f"{vendor.url}/v1", "api_key": "literal:test-key", "api": "chat"}
    models = [
        entry("fast", vendor, owner="support"),
        entry("backup", vendor, provider="azure", opts=azure),
        {"name": "safe", "fallback": ["fast", "backup"]},
        {"name": "snappy", "hedge": ["fast", "backup"], "hedge_after": 0.01},
    ]
    return boot(models, observers=[OtelObserver(tracer_provider=telemetry.traces, meter_provider=telemetry.meters)])
