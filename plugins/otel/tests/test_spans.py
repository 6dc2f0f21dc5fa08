import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.trace import SpanKind, StatusCode

from modelbay import InvalidRequestError
from modelbay.testing import Canned
from modelbay_otel import OtelObserver
from support.chat_vendor import entry, says

STALL = Canned.events([{"choices": [{"index": 0, "delta": {"content": "Hel"}}]}], end="stall")


async def call(llm, method):
    result = getattr(llm, method)("Hi")
    if method == "astream":
        return [event async for event in result]
    return await result if method == "agenerate" else list(result) if method == "stream" else result


@pytest.mark.parametrize("method", ["generate", "agenerate", "stream", "astream"])
async def test_a_call_is_a_child_of_the_callers_span(registry, vendor, telemetry, method):
    vendor.play(says("Hel", "lo"))
    with telemetry.traces.get_tracer("app").start_as_current_span("handler"):
        await call(registry.get("fast"), method)
    attempt, span, handler = telemetry.spans
    assert (span.name, span.kind, attempt.name) == ("chat real-fast", SpanKind.CLIENT, "attempt fast")
    assert (span.parent, attempt.parent) == (handler.context, span.context)
    assert span.start_time <= attempt.start_time < attempt.end_time <= span.end_time
    assert span.status.status_code is StatusCode.UNSET
    attributes = dict(span.attributes)
    if streamed := "stream" in method:
        assert attributes.pop("gen_ai.request.stream") is True
        assert attributes.pop("gen_ai.response.time_to_first_chunk") > 0
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai-compatible",
        "gen_ai.request.model": "real-fast",
        "gen_ai.response.model": "real-fast-001",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "gen_ai.usage.reasoning.output_tokens": 2,
        "modelbay.name": "fast",
        "modelbay.owner": "support",
        "modelbay.mode": "stream" if streamed else "generate",
        "modelbay.outcome": "ok",
        "modelbay.attempts": 1,
    }
    assert attempt.attributes["modelbay.usage.input_tokens"] == 11
    assert not [key for key in attempt.attributes if key.startswith(("gen_ai.usage", "gen_ai.operation"))]


async def test_concurrent_calls_keep_their_own_parents(registry, vendor, telemetry):
    vendor.play(says("Hi"))

    async def handle(name):
        with telemetry.traces.get_tracer("app").start_as_current_span(name):
            await asyncio.to_thread(registry.get(name).generate, "Hi")

    await asyncio.gather(*map(handle, ["fast", "backup"] * 4))
    names = {span.context.span_id: span.name for span in telemetry.spans}
    calls = [span for span in telemetry.spans if span.kind is SpanKind.CLIENT]
    assert len(calls) == 8
    assert all(names[span.parent.span_id] == span.attributes["modelbay.name"] for span in calls)


def test_a_fallback_has_a_child_for_each_attempt(registry, vendor, telemetry):
    vendor.play(Canned.json({"error": {"message": "down"}}, 503), says("Hi", finish="length"))
    registry.get("safe").generate("Hi")
    failed, answered, span = telemetry.spans
    assert (failed.status.status_code, failed.attributes["error.type"]) == (StatusCode.ERROR, "ServerError")
    assert [child.attributes["gen_ai.request.model"] for child in (failed, answered)] == ["real-fast", "real-backup"]
    assert failed.end_time <= answered.start_time
    assert (span.name, span.status.status_code) == ("chat real-backup", StatusCode.UNSET)
    assert span.attributes["modelbay.name"] == "safe"
    assert span.attributes["gen_ai.provider.name"] == "azure.ai.openai"
    assert span.attributes["gen_ai.response.finish_reasons"] == ("length",)


def test_the_loser_of_a_hedge_is_no_error(registry, vendor, telemetry):
    vendor.play(lambda request: Canned(end="stall") if request.json["model"] == "real-fast" else says("Hi")(request))
    registry.get("snappy").generate("Hi")
    assert [span.attributes["modelbay.outcome"] for span in telemetry.spans] == ["cancelled", "ok", "ok"]
    assert all(span.status.is_ok for span in telemetry.spans)


async def test_a_stream_that_is_left_still_ends_its_span(registry, vendor, telemetry):
    vendor.play(STALL)
    events = registry.get("fast").astream("Hi")
    await anext(events)
    await events.aclose()
    assert [span.attributes["modelbay.outcome"] for span in telemetry.spans] == ["cancelled", "cancelled"]


def test_no_prompt_or_answer_is_exported_even_when_an_error_quotes_it(registry, vendor, telemetry):
    vendor.play(says("canary answer"), Canned.json({"error": {"message": "cannot take 'canary prompt'"}}, 400))
    registry.get("fast").generate("canary prompt")
    with pytest.raises(InvalidRequestError, match="canary"):
        registry.get("fast").generate("canary prompt")
    failed = telemetry.spans[-1]
    assert (failed.status.status_code, failed.attributes["error.type"]) == (StatusCode.ERROR, "InvalidRequestError")
    exported = [span.to_json() for span in telemetry.spans] + [telemetry.reader.get_metrics_data().to_json()]
    assert "canary" not in "".join(exported)


def test_tags_cost_and_request_ids_are_on_spans_and_on_no_metric(boot, vendor, telemetry):
    reply = {"data": [{"index": 0, "embedding": [1.0]}], "usage": {"prompt_tokens": 3, "total_tokens": 3}}
    vendor.play(Canned.json(reply, headers={"x-request-id": "req-7"}))
    observer = OtelObserver(tracer_provider=telemetry.traces, meter_provider=telemetry.meters)
    registry = boot([entry("vectors", vendor, price={"input": 1_000_000})], observers=[observer])
    registry.get("vectors").embed("Hi", tags={"customer": "c-17"})
    attempt, span = telemetry.spans
    assert span.name == "embeddings real-vectors" and "gen_ai.request.stream" not in span.attributes
    assert [span.attributes[f"modelbay.{key}"] for key in ("tag.customer", "cost", "request_id")] == [
        "c-17",
        3,
        "req-7",
    ]
    assert [attempt.attributes[f"modelbay.{key}"] for key in ("usage.cost", "request_id")] == [3, "req-7"]
    metrics = telemetry.reader.get_metrics_data().to_json()
    assert "c-17" not in metrics and "req-7" not in metrics


PROGRAM = """
import modelbay
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

with modelbay.load("catalog.yaml") as registry:
    registry.get("fast").generate("With no SDK")
    traces, reader = TracerProvider(), InMemoryMetricReader()
    traces.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + "\\n")))
    trace.set_tracer_provider(traces)
    metrics.set_meter_provider(MeterProvider([reader]))
    registry.get("fast").generate("Hi")
    print("gen_ai.client.inference.duration" in reader.get_metrics_data().to_json())
"""


def test_the_catalogs_plugin_uses_global_providers_even_if_they_are_set_after_boot(vendor, tmp_path):
    vendor.play(says("Hi"))
    catalog = {"providers": ["openai-compatible"], "plugins": ["otel"], "models": [entry("fast", vendor)]}
    (tmp_path / "catalog.yaml").write_text(json.dumps(catalog))
    result = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stderr, result.stdout.splitlines()) == ("", ["attempt fast", "chat real-fast", "True"])
