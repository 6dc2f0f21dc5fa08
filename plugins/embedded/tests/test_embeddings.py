"""The real MiniLM on ONNX Runtime, and beside it on real llama-server."""

import asyncio
import sys

import numpy as np
import pytest

import modelbay
from support import servers

TEXTS = ["A cat sat on the mat.", "Köln liegt am Rhein. 東京 🙂", "stock prices fell " * 100, "A kitten is on a rug."]


def entry(target="Xenova/all-MiniLM-L6-v2", **opts):
    return {"name": "vectors", "provider": "embedded", "target": target, "opts": opts}


@pytest.fixture(scope="module")
def folder():
    if not (servers.INSTALLED / "minilm").exists():
        pytest.skip("MiniLM is not installed; run `nox -s servers`")
    return str(servers.INSTALLED / "minilm")


@pytest.fixture
def llm(boot, folder):
    return boot([entry(folder, pooling="mean")]).get("vectors")


def test_without_the_extra_the_boot_says_what_to_install(boot, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(modelbay.CatalogError, match=r"needs onnxruntime.*embedded\[onnx\]"):
        boot([entry()])


@pytest.mark.server
def test_another_revision_is_another_space(boot, folder):
    assert boot([entry(folder, pooling="mean", revision="v2")]).get("vectors").embed("a").space == f"{folder}@v2"


@pytest.mark.server
def test_the_pooling_of_an_unknown_model_is_not_guessed(boot, folder):
    with pytest.raises(modelbay.CatalogError, match="needs the `pooling` option"):
        boot([entry(folder)])


@pytest.mark.server
@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_llama_server_gives_the_same_vectors(boot, folder, pooling):
    command = [servers.program("llama-server"), "--model", servers.INSTALLED / "minilm.gguf", "--embeddings"]
    command += ["--pooling", pooling, "--host", servers.HOST, "--port", "{port}", "--offline", "--threads", 1]
    with servers.Server(command, url=f"http://{servers.HOST}:{{port}}/v1", health="/health") as server:
        served = {"name": "served", "provider": "local", "target": "minilm", "opts": {"base_url": server.url}}
        registry = boot([entry(folder, pooling=pooling), served])
        ours, theirs = registry.get("vectors").embed(TEXTS), registry.get("served").embed(TEXTS)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert ours.usage.input_tokens == theirs.usage.input_tokens


@pytest.mark.server
async def test_a_vector_depends_on_neither_its_batch_nor_other_calls(llm):
    together, *alone = await asyncio.gather(llm.aembed(TEXTS * 3), *map(llm.aembed, TEXTS))
    np.testing.assert_allclose(together, np.concatenate(alone * 3), atol=1e-5)
    assert np.argsort(-np.asarray(together)[:4] @ together[0]).tolist()[:2] == [0, 3]


@pytest.mark.server
def test_a_long_text_is_cut_only_if_asked(llm):
    fits, too_long = "word " * 510, "word " * 510 + "cat"
    with pytest.raises(modelbay.ContextLengthError, match="513 tokens, and the model takes 512") as caught:
        llm.embed([fits, too_long])
    assert caught.value.failed_inputs == (1,)
    np.testing.assert_allclose(llm.embed(too_long, truncate=True), caught.value.partial, atol=1e-5)


@pytest.mark.server
def test_what_cannot_be_served_is_an_error(llm):
    with pytest.raises(modelbay.CapabilityError, match="384 dimensions"):
        llm.embed("a", dimensions=64)
    with pytest.raises(modelbay.InvalidRequestError, match="Unicode"):
        llm.embed("a\ud800")
    with pytest.raises(modelbay.CapabilityError, match="cannot generate"):
        llm.generate("Hi")
