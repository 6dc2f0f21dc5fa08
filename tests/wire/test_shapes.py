import pytest

import modelbay
from modelbay import DriftError, FinishReason, Usage
from modelbay.testing import Canned
from modelbay.wire import optional
from support import acme

V2_END = {"finish": "done", "tokens": {"in": 3, "out": 2}}


class AcmeV2(acme.AcmeV1):
    version = "v2"

    def read(self, document):
        super().read({"text": document.get("output", document.get("text")), "finish": document.get("finish")})
        if tokens := optional(document, "tokens", dict):
            self.reply.usage = Usage(tokens["in"], tokens["out"])


class Shouting(AcmeV2):
    def read(self, document):
        super().read({**document, "text": document.get("text", "").upper()})


@pytest.fixture
def with_shape(boot_acme, vendor):
    def with_shape(shape):
        class Plugin:
            @modelbay.hookimpl
            def modelbay_response_shapes(self, provider):
                return [shape] if provider == "acme" else None

        catalog = {"providers": ["acme"], "plugins": ["v2"], "models": [acme.entry(vendor)]}
        return boot_acme(catalog, plugins={"v2": Plugin()}).get("fast")

    return with_shape


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (
            {"output": "private", "finish": "done"},
            r"text is missing, and 'output' may replace it \(keys seen: output, finish\)",
        ),
        ({"text": ["private"]}, "text is not text"),
        ({"text": "private", "finish": "done", "usage": {"input": 1}}, r"usage\.in is missing"),
        ({"text": "private", "finish": "done"}, "require_usage: false"),
        ({"text": "private"}, "no finish reason"),
        ({"call": {"private": 1}}, "lacks 'id'"),
        ({"call": "private"}, "unexpected form"),
    ],
)
def test_drift_names_the_path_and_the_keys_and_no_value(acme_llm, vendor, document, words):
    vendor.play(Canned.json(document))
    with pytest.raises(DriftError, match=words) as caught:
        acme_llm(retries=2).generate("Hi")
    assert "private" not in str(caught.value) and len(vendor.requests) == 1


def test_an_unknown_finish_reason_is_drift_with_the_text_in_partial(acme_llm, vendor):
    vendor.play(acme.answer("hi", finish="melted"))
    with pytest.raises(DriftError) as caught:
        acme_llm().generate("Hi")
    partial = caught.value.partial
    assert (partial.text, partial.raw_finish_reason, caught.value.attempts[0].usage) == ("hi", "melted", Usage(3, 2))


def test_new_metadata_and_optional_usage_are_no_drift(acme_llm, vendor):
    vendor.play(acme.answer(tier="bronze", usage=None))
    response = acme_llm(require_usage=False).generate("Hi")
    assert (response.text, response.usage) == ("Paris", None)


def test_an_empty_answer_is_an_error_unless_allowed(acme_llm, vendor):
    vendor.play(acme.answer(" "))
    with pytest.raises(modelbay.EmptyResponseError):
        acme_llm().generate("Hi")
    assert acme_llm(allow_empty=True).generate("Hi").finish_reason is FinishReason.STOP


def test_tool_calls_are_never_repaired_or_run_from_a_cut_turn(acme_llm, vendor):
    cut = {"id": "a", "name": "rm", "arguments": '{"path":"/tm'}
    vendor.play(acme.answer(call={**cut, "arguments": ""}), acme.answer(call=cut, finish="long"), acme.answer(call=cut))
    llm = acme_llm()
    assert llm.generate("Hi").tool_calls == (modelbay.ToolCall("a", "rm", {}),)
    response = llm.generate("Hi")
    assert (response.finish_reason, response.tool_calls) == (FinishReason.MAX_TOKENS, ())
    with pytest.raises(modelbay.InvalidToolCallError):
        llm.generate("Hi")


@pytest.mark.parametrize(
    "events",
    [
        [{"output": "a"}, {"output": "b"}, V2_END],
        [{"text": "a"}, {"output": "b"}, V2_END],
        [{"text": "a"}, {"text": "b"}, V2_END],
    ],
)
def test_a_plugin_adds_a_version_and_nothing_is_shown_twice(with_shape, vendor, events):
    vendor.play(Canned.events([*events, "[DONE]"], gap=0.01), Canned.json({"output": "ab", **V2_END}), acme.answer())
    llm = with_shape(AcmeV2)
    assert [event.text for event in llm.stream("Hi")] == ["a", "b", "ab"]
    assert [llm.generate("Hi").text for _ in "12"] == ["ab", "Paris"]


def test_a_shape_cannot_take_over_a_stream_that_it_reads_differently(with_shape, vendor):
    vendor.play(Canned.events([{"text": "a"}, V2_END, "[DONE]"], gap=0.01))
    with pytest.raises(DriftError, match="mid-stream") as caught:
        list(with_shape(Shouting).stream("Hi"))
    assert caught.value.partial.text == "a"


def test_drift_lists_every_shape_that_was_tried(with_shape, vendor):
    vendor.play(Canned.json({"answer": "x"}))
    with pytest.raises(DriftError, match=r"acme v1: .*; acme v2: "):
        with_shape(AcmeV2).generate("Hi")
