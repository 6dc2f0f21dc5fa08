import pytest

from modelbay import CallError
from modelbay.testing import Canned
from support.chat_vendor import says

INFERENCE = "gen_ai.client.inference"


async def test_tokens_and_latency_carry_both_names(registry, vendor, telemetry):
    vendor.play(says("Hi"))
    llm = registry.get("safe")
    llm.generate("Hi")
    await llm.agenerate("Hi")
    list(llm.stream("Hi"))

    for name in (f"{INFERENCE}.duration", "gen_ai.client.operation.duration"):
        [point] = telemetry.points(name)
        assert (point.count, point.explicit_bounds[0], point.explicit_bounds[-1]) == (3, 0.01, 81.92)
        assert (point.attributes["modelbay.name"], point.attributes["gen_ai.request.model"]) == ("safe", "real-fast")
    assert [point.count for point in telemetry.points(f"{INFERENCE}.time_to_first_chunk")] == [1]
    spent = {"input": [33], "output": [21], "cache_read.input": [12], "reasoning.output": [6], "cache_write.input": []}
    assert {kind: [p.value for p in telemetry.points(f"{INFERENCE}.usage.{kind}_tokens")] for kind in spent} == spent
    [size] = telemetry.points(f"{INFERENCE}.operation.input_tokens")
    assert (size.count, size.max, size.explicit_bounds[-1]) == (3, 11, 67108864)
    by_type = {p.attributes["gen_ai.token.type"]: p.sum for p in telemetry.points("gen_ai.client.token.usage")}
    assert by_type == {"input": 33, "output": 21}


def test_drift_and_its_tokens_are_counted_though_a_fallback_hides_them(registry, vendor, telemetry):
    vendor.play(says("Hi", finish="melted"), says("Hi"))
    registry.get("safe").generate("Hi")
    [drift] = telemetry.points("modelbay.drift.errors")
    assert drift.value == 1
    assert (drift.attributes["modelbay.entry"], drift.attributes["error.type"]) == ("fast", "DriftError")
    spent = telemetry.points(f"{INFERENCE}.usage.input_tokens")
    assert {point.attributes["modelbay.entry"]: point.value for point in spent} == {"fast": 11, "backup": 11}


@pytest.mark.parametrize(
    ("reply", "error", "drifts"),
    [(Canned([b"<html>"]), "ProtocolError", 1), (Canned.json({"error": {"message": "down"}}, 503), "ServerError", 0)],
)
def test_a_failure_has_its_type_and_no_tokens(registry, vendor, telemetry, reply, error, drifts):
    vendor.play(reply)
    with pytest.raises(CallError):
        registry.get("fast").generate("Hi")
    assert [point.attributes["error.type"] for point in telemetry.points(f"{INFERENCE}.duration")] == [error]
    assert len(telemetry.points("modelbay.drift.errors")) == drifts
    assert not telemetry.points("gen_ai.client.token.usage")


def test_exemplars_lead_to_the_calls_span(registry, vendor, telemetry):
    vendor.play(says("Hi"))
    registry.get("fast").generate("Hi")
    [exemplar] = telemetry.points(f"{INFERENCE}.duration")[0].exemplars
    assert exemplar.span_id == telemetry.spans[-1].context.span_id
