import json
import random

import pytest

from modelbay import DriftError, Usage
from modelbay.testing import Canned
from support.google_wire import USAGE, answer, call, chunk, saying

NEW = {"newText": "x", "newNumber": 3, "newList": [1], "newObject": {"a": 1}, "newFlag": True}
WHOLE = answer("private", call("weather", {"city": "Oslo"}))


def extended(node):
    if isinstance(node, list):
        return [extended(item) for item in node]
    if isinstance(node, dict):
        return {key: value if key == "args" else extended(value) for key, value in node.items()} | NEW
    return node


def test_new_metadata_at_every_depth_is_ignored(model, vendor, ask):
    llm = model()
    vendor.play(saying(extended(WHOLE)))
    response = ask(llm)
    assert (response.text, response.usage) == ("private", Usage(10, 5))
    assert response.tool_calls[0].arguments == {"city": "Oslo"}


@pytest.mark.parametrize(
    "key",
    [
        *("candidates", "content", "parts", "text", "functionCall", "name", "args", "finishReason"),
        *("promptTokenCount", "candidatesTokenCount"),
    ],
)
def test_a_renamed_answer_field_is_drift_that_shows_keys_and_no_values(model, vendor, ask, key):
    llm = model()
    vendor.play(saying(json.loads(json.dumps(WHOLE).replace(f'"{key}"', '"moved"'))))
    with pytest.raises(DriftError, match=r"keys seen: .*moved") as caught:
        ask(llm)
    assert "private" not in str(caught.value) and "Oslo" not in str(caught.value)


@pytest.mark.parametrize(
    "document",
    [
        chunk({"text": 5}),
        chunk({"text": ["a"]}),
        chunk({"text": "a", "thought": "yes"}),
        chunk(["text"]),
        chunk(call("f", "{}")),
        chunk({"inlineData": {"mimeType": "image/png", "data": "!!"}}),
        chunk("a", index=1),
        chunk("a", usage=[1]),
        {"candidates": chunk("a")["candidates"] * 2},
        {"candidates": {"content": 1}},
        {"candidates": ["a"]},
    ],
)
def test_a_chunk_of_the_wrong_form_is_drift_in_mid_stream_too(model, vendor, document):
    llm = model()
    vendor.play(Canned.events([chunk("a"), document, answer("b")]))
    with pytest.raises(DriftError):
        list(llm.stream("Hello"))


@pytest.mark.parametrize("document", [{}, {"candidates": None}, {"candidates": []}, chunk("hi")])
def test_a_whole_reply_without_an_ending_is_drift(model, vendor, document):
    llm = model()
    vendor.play(Canned.json(document))
    with pytest.raises(DriftError, match="is missing"):
        llm.generate("Hello")


def test_a_renamed_thought_flag_never_shows_reasoning_as_the_answer(model, vendor, ask):
    llm = model()
    vendor.play(saying(answer({"text": "private", "isThought": True}, "Paris")))
    with pytest.raises(DriftError, match="thought is missing, and 'isThought'") as caught:
        ask(llm)
    assert caught.value.partial is None or not caught.value.partial.text
    vendor.play(saying(answer({"text": "Hmm", "thought": True, "new": True}, {"text": "Paris", "new": False})))
    assert ask(llm).text == "Paris"


def test_a_flag_on_the_first_text_is_drift_only_if_the_thoughts_that_were_asked_for_are_missing(model, vendor, ask):
    llm, counts = model(), USAGE | {"thoughtsTokenCount": 30, "totalTokenCount": 45}
    vendor.play(saying(answer({"text": "Pa", "moved": True}, "ris", usage=counts)))
    assert ask(llm).text == "Paris"
    with pytest.raises(DriftError, match="'moved' may replace"):
        ask(llm, reasoning_effort="low")
    vendor.play(saying(answer("Pa", {"text": "ris", "isFinal": True}, usage=counts)))
    assert ask(llm, reasoning_effort="low").text == "Paris"


def test_plain_chunks_read_the_same_as_those_with_new_metadata(model, vendor):
    """The first take a short cut, which the metadata closes."""
    llm, rng = model(allow_empty=True), random.Random(1)
    code = {"executableCode": {"code": "1"}}
    kinds = ["a", "é", "", {"text": "t", "thought": True}, {"text": "", "thoughtSignature": "c2ln"}, code]
    for _ in range(30):
        events = [*map(chunk, rng.choices(kinds, k=8)), answer("z")]
        marked = [{"candidates": [event["candidates"][0] | {"new": 1}], "usageMetadata": USAGE} for event in events]
        vendor.play(Canned.events(events), Canned.events(marked))
        (*deltas, response), (*same_deltas, same) = llm.stream("Hello"), llm.stream("Hello")
        assert (deltas, response.message) == (same_deltas, same.message)


def test_a_new_object_beside_a_safety_stop_does_not_stand_for_its_content(model, vendor, ask):
    llm = model()
    vendor.play(saying({"candidates": [{"finishReason": "SAFETY", "verdict": {"rule": 7}}]}))
    assert ask(llm).finish_reason.value == "safety"
    vendor.play(saying({"candidates": [{"finishReason": "SAFETY", "moved": {"parts": [{"text": "a"}]}}]}))
    with pytest.raises(DriftError):
        ask(llm)
