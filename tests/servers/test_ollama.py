"""The `ollama` provider against real Ollama."""

import pytest

import modelbay
from support.servers import MODEL, ollama_server

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def registry():
    with ollama_server() as server:
        common = {"provider": "ollama", "opts": {"base_url": server.url}}
        with modelbay.load(
            [{"name": name, "target": name, **common} for name in (MODEL, "minilm", "absent")]
        ) as loaded:
            yield loaded


def test_it_answers_and_streams(registry):
    llm = registry.get(MODEL)
    options = {"max_tokens": 3, "temperature": 0, "logprobs": 2}
    *deltas, streamed = llm.stream("Hi", **options)
    for response in (llm.generate("Hi", **options), streamed):
        assert response.usage.output_tokens == 3
        assert "".join(token.token for token in response.logprobs) == response.text
    assert "".join(delta.text for delta in deltas) == streamed.text != ""


def test_an_unknown_model_is_reported(registry):
    with pytest.raises(modelbay.ModelNotFoundError, match="absent"):
        registry.get("absent").generate("Hi")
    assert [probe.ready for probe in registry.probe()].count(False) == 1


def test_a_long_text_is_cut_only_when_asked(registry):
    llm = registry.get("minilm")
    with pytest.raises(modelbay.ContextLengthError) as caught:
        llm.embed(["Hi", "word " * 900])
    assert caught.value.failed_inputs == (1,)
    result = llm.embed(["Hi", "word " * 900], truncate=True, dimensions=64)
    assert (len(result), result.dimensions) == (2, 64)
