import pytest

from modelbay import DriftError, EmptyResponseError, FinishReason, ProtocolError, Usage
from modelbay.testing import Canned
from support.anthropic_replies import USAGE, answering, message, text, thinking, tool_use


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("end_turn", "stop"),
        ("stop_sequence", "stop"),
        ("max_tokens", "max_tokens"),
        ("model_context_window_exceeded", "max_tokens"),
        ("refusal", "safety"),
        ("pause_turn", "other"),
    ],
)
def test_finish_reasons(claude, vendor, ask, raw, reason):
    vendor.play(answering(message(text(), stop=raw)))
    response = ask(claude())
    assert (response.finish_reason, response.raw_finish_reason) == (reason, raw)
    assert (response.text, response.model) == ("Hello", "claude-served")


def test_an_unknown_finish_reason_is_drift(claude, vendor, ask):
    vendor.play(answering(message(text("hi"), stop="melted")))
    with pytest.raises(DriftError) as raised:
        ask(claude())
    assert (raised.value.partial.text, raised.value.partial.raw_finish_reason) == ("hi", "melted")


@pytest.mark.parametrize("blocks", [[], [thinking("Paris")]])
def test_a_normal_stop_without_an_answer_is_an_error_unless_allowed(claude, vendor, ask, blocks):
    vendor.play(answering(message(*blocks)))
    with pytest.raises(EmptyResponseError) as raised:
        ask(claude())
    assert raised.value.partial.reasoning == ("Paris" if blocks else "")
    assert ask(claude(allow_empty=True)).text == ""


def test_a_limit_spent_on_reasoning_keeps_its_usage(claude, vendor, ask):
    usage = {"input_tokens": 9, "output_tokens": 500, "output_tokens_details": {"thinking_tokens": 500}}
    vendor.play(answering(message(thinking(), stop="max_tokens", usage=usage)))
    response = ask(claude())
    assert (response.finish_reason, response.usage) == (FinishReason.MAX_TOKENS, Usage(9, 500, reasoning_tokens=500))


def test_input_includes_the_cache_once(claude, vendor, ask):
    usage = {"input_tokens": 4, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 7}
    vendor.play(answering(message(text(), usage=usage)))
    assert ask(claude()).usage == Usage(124, 7, cached_tokens=100, cache_write_tokens=20)


def test_missing_usage_is_drift_or_unknown_and_never_zero(claude, vendor, ask):
    vendor.play(answering(message(text(), usage={})))
    with pytest.raises(DriftError, match="usage"):
        ask(claude())
    assert ask(claude(require_usage=False)).usage is None


def test_a_safety_stop_needs_no_counts_unless_they_moved(claude, vendor, ask):
    llm, blocked = claude(), message(stop="refusal", usage={})
    vendor.play(answering(blocked))
    assert ask(llm).finish_reason == "safety"
    vendor.play(Canned.json(blocked | {"usage": None, "tokens": USAGE}))
    with pytest.raises(DriftError, match="'tokens' may replace it"):
        llm.generate("Hi")


def test_new_metadata_beside_the_answer_is_ignored(claude, vendor, ask):
    new = {"tier": "bronze", "hops": 2, "route": {"a": 1}}
    blocks = [thinking() | new, {"type": "receipt", **new}, text() | new, tool_use() | new]
    vendor.play(answering(message(*blocks, stop="tool_use", usage=USAGE | new) | new))
    response = ask(claude())
    assert (response.text, response.usage, len(response.tool_calls)) == ("Hello", Usage(10, 5), 1)


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (message({"type": "text", "output": "classified"}), r"content\[\].text is missing \(keys seen: type, output\)"),
        (message(text(), {"type": "output_text", "text": "classified"}), "unknown type"),
        (message(text(), {"type": "function_call", "name": "a", "input": {}}), "unknown type"),
        (message({"type": "answer", "value": "classified"}), "unknown type"),
        (message({"type": "thinking", "thinking": "", "seal": "classified"}, text()), "signature is missing"),
        (message({"type": "tool_use", "id": "a", "name": "b", "args": {}}, stop="tool_use"), "input is missing"),
        (message(text(), stop="tool_use"), "promises tool calls"),
        (message(text(), usage={**USAGE, "cache_hit_tokens": 90}), "cache_hit_tokens"),
        (message(text(), usage={**USAGE, "output_tokens": "5"}), "usage.output_tokens"),
        (message(text()) | {"content": None}, "content is missing"),
        (message("classified"), r"content\[\].type"),
    ],
)
def test_drift_names_the_place_and_no_value(claude, vendor, document, named):
    vendor.play(Canned.json(document))
    with pytest.raises(DriftError, match=named) as raised:
        claude().generate("Hi")
    assert "classified" not in str(raised.value)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b""])
def test_a_page_or_nothing_is_a_protocol_error(claude, vendor, ask, body):
    vendor.play(Canned([body]))
    with pytest.raises(ProtocolError):
        ask(claude())


def test_a_refusal_needs_no_output_count(claude, vendor, ask):
    vendor.play(answering(message(stop="refusal", usage={"input_tokens": 10})))
    response = ask(claude())
    assert (response.finish_reason, response.usage) == (FinishReason.SAFETY, Usage(10))


def test_new_metadata_does_not_turn_a_refusal_without_counts_into_drift(claude, vendor):
    vendor.play(Canned.json(message(stop="refusal") | {"usage": None, "policy": {"name": "new"}}))
    assert claude().generate("Hi").finish_reason is FinishReason.SAFETY


def test_long_cache_writes_and_compaction_are_counted(claude, vendor, ask):
    writes = {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 20}}
    iterations = [{"type": "compaction", "input_tokens": 1000, "output_tokens": 100}, {"type": "message", **USAGE}]
    vendor.play(answering(message(text(), usage=USAGE | writes | {"iterations": iterations})))
    assert ask(claude()).usage == Usage(1040, 105, cache_write_tokens=30, long_cache_write_tokens=20)


def test_a_profile_accepts_a_new_finish_word(claude, vendor, ask):
    vendor.play(answering(message(text(), stop="melted")))
    assert ask(claude(profile={"finish_reasons": {"melted": "stop"}})).finish_reason == "stop"
