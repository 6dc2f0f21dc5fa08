"""Turns the record of a finished call into spans, dated back to when things happened."""

from opentelemetry import metrics, trace
from opentelemetry.context import Context

from modelbay import Attempt, CallRecord, Observer, Usage

from ._attributes import Attributes, known, of_attempt, of_call
from ._metrics import Metrics

_SCOPE = "modelbay"
_NANOSECONDS = 1_000_000_000


class OtelObserver(Observer):
    """Reports each call as OpenTelemetry spans and metrics.

    Args:
        tracer_provider: Gets the spans. By default the global one, which may be set later.
        meter_provider: Gets the metrics, with the same default.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
    ) -> None:
        self._tracer = trace.get_tracer(_SCOPE, tracer_provider=tracer_provider)
        self._metrics = Metrics(metrics.get_meter(_SCOPE, meter_provider=meter_provider))
        # The first `cost` loads the list prices. That is too slow for an event loop, so it is done here.
        _ = Attempt("", "", "", "ok", 0, 0, Usage(0, 0)).cost

    def on_call(self, record: CallRecord) -> None:
        attributes = of_call(record)
        name = f"{attributes['gen_ai.operation.name']} {record.model}"
        span = self._start(name, record, attributes, trace.SpanKind.CLIENT)
        context = trace.set_span_in_context(span)
        if span.is_recording():
            span.set_attributes(known({"modelbay.cost": record.cost}))
            # A hedge's attempts are recorded as they end.
            for number, attempt in enumerate(sorted(record.attempts, key=lambda attempt: attempt.started), 1):
                attributes = of_attempt(record, attempt, number)
                child = self._start(f"attempt {attempt.name}", attempt, attributes, trace.SpanKind.INTERNAL, context)
                _end(child, attempt)
        _end(span, record)
        self._metrics.record(record, context)

    def _start(
        self,
        name: str,
        subject: CallRecord | Attempt,
        attributes: Attributes,
        kind: trace.SpanKind,
        parent: Context | None = None,
    ) -> trace.Span:
        return self._tracer.start_span(name, parent, kind, attributes, start_time=int(subject.started * _NANOSECONDS))


def _end(span: trace.Span, subject: CallRecord | Attempt) -> None:
    if subject.outcome == "failed":
        span.set_status(trace.StatusCode.ERROR, subject.error_type)
    span.end(int((subject.started + subject.seconds) * _NANOSECONDS))
