"""Latency for each call, and tokens and drift for each attempt, since failed attempts are billed too."""

from opentelemetry.context import Context
from opentelemetry.metrics import Histogram, Meter

from modelbay import CallRecord, DriftError, ProtocolError, Usage

from ._attributes import TOKENS, Attributes, ending, labels

_SECONDS = tuple(0.01 * 2**step for step in range(14))
_TOKEN_COUNTS = tuple(4**step for step in range(14))
_DRIFT = (DriftError.__name__, ProtocolError.__name__)


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def seconds(name: str, description: str) -> Histogram:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=_SECONDS)

        def tokens(name: str, description: str) -> Histogram:
            return meter.create_histogram(
                name, "{token}", description, explicit_bucket_boundaries_advisory=_TOKEN_COUNTS
            )

        self._duration = seconds("gen_ai.client.inference.duration", "A whole call, with its retries and fallbacks.")
        self._first_chunk = seconds("gen_ai.client.inference.time_to_first_chunk", "The wait for a stream's start.")
        self._spent = {
            field: meter.create_counter(f"gen_ai.client.inference.usage.{name}", "{token}", "Tokens spent.")
            for field, name in TOKENS.items()
        }
        self._sizes = {
            side: tokens(f"gen_ai.client.inference.operation.{side}_tokens", f"The {side} tokens of one attempt.")
            for side in ("input", "output")
        }
        self._drift = meter.create_counter("modelbay.drift.errors", "{error}", "Replies that fit no accepted shape.")
        # The names in the conventions' 1.41 release, which ready-made dashboards read.
        self._operation_duration = seconds("gen_ai.client.operation.duration", "A whole call.")
        self._token_usage = tokens("gen_ai.client.token.usage", "The input or output tokens of one attempt.")

    def record(self, call: CallRecord, context: Context) -> None:
        """`context` holds the call's span, for exemplars."""
        attributes = labels(call, call)
        if call.first_output is not None:
            self._first_chunk.record(call.first_output, attributes, context)
        attributes = attributes | ending(call)
        self._duration.record(call.seconds, attributes, context)
        self._operation_duration.record(call.seconds, attributes, context)
        for attempt in call.attempts:
            attributes = labels(call, attempt) | {"modelbay.entry": attempt.name}
            if attempt.usage is not None:
                self._record_usage(attempt.usage, attributes, context)
            if attempt.outcome == "failed" and attempt.error_type in _DRIFT:
                self._drift.add(1, attributes | {"error.type": attempt.error_type}, context)

    def _record_usage(self, usage: Usage, attributes: Attributes, context: Context) -> None:
        of_any_modality = attributes | {"gen_ai.token.modality": "unknown"}
        for field, counter in self._spent.items():
            count = getattr(usage, field)
            if count:
                counter.add(count, of_any_modality, context)
        for side, count in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            if count is not None:
                self._sizes[side].record(count, attributes, context)
                self._token_usage.record(count, attributes | {"gen_ai.token.type": side}, context)
