"""LangChain's own suites for providers, over a socket to a scripted vendor."""

import sys
from types import SimpleNamespace

import pytest
from langchain_tests import integration_tests, unit_tests

from modelbay.langchain import CatalogChatModel, CatalogEmbeddings
from support import chat_vendor, pages

pytestmark = pytest.mark.filterwarnings(
    "ignore::langchain_core._api.LangChainBetaWarning",
    "ignore:The method `BaseChatModel.dict` was deprecated",
)


def script(request):
    """What a capable model would say to the suite's prompts."""
    body = request.json
    if "messages" not in body:
        return pages.plausible(request)
    last = body["messages"][-1]
    if "response_format" in body:
        return chat_vendor.says('{"setup": "Why?", "punch', 'line": "Purr."}')(request)
    if "tools" not in body or last["role"] == "tool":
        return chat_vendor.says("Hello", " there")(request)
    tool = body["tools"][0]["function"]
    fields = tool["parameters"].get("properties", {})
    arguments = {name: 3 if field["type"] == "integer" else last["content"] for name, field in fields.items()}
    return chat_vendor.calls(tool["name"], **arguments)(request)


class Served:
    chat_model_class = CatalogChatModel
    embeddings_class = CatalogEmbeddings

    @pytest.fixture(autouse=True)
    def _serve(self, boot, vendor, tmp_path):
        vendor.play(script)
        self.registry = boot([chat_vendor.entry(name, vendor) for name in ("fast", "smart")])
        self.environment = {"MODELBAY_CATALOG": str(tmp_path / "catalog.yaml"), "LC_OUTPUT_VERSION": "v1"}

    @property
    def chat_model_params(self):
        return {"llm": self.registry.get("fast"), "registry": self.registry}

    @property
    def embedding_model_params(self):
        return {"llm": self.registry.get("fast")}

    @pytest.fixture
    def benchmark(self):
        """Runs the timed cases once, untimed."""
        return lambda function: function()


class TestChatUnit(Served, unit_tests.ChatModelUnitTests):
    # The suite adds `api_key` and `max_retries`, which are the catalog's to set.
    standard_chat_model_params = {"temperature": 0, "max_tokens": 100, "timeout": 60, "stop": []}

    @property
    def init_from_env_params(self):
        return self.environment, self.chat_model_params, {"output_version": "v1"}

    @pytest.fixture
    def snapshot(self, monkeypatch):
        """What the model is saved as. The case loads it with the list of LangChain's partners, so this joins that."""
        path = ("modelbay", "langchain", "CatalogChatModel")
        allowed = {"all": {path}}
        monkeypatch.setattr(sys.modules["langchain_core.load.load"], "_default_class_paths_cache", allowed)
        kwargs = {
            "llm": "fast",
            "registry": {"lc": 1, "type": "secret", "id": ["MODELBAY_CATALOG"]},
            **self.standard_chat_model_params,
        }
        head = {"lc": 1, "type": "constructor", "id": list(path)}
        return lambda name: {**head, "name": "CatalogChatModel", "kwargs": kwargs}


class TestChatIntegration(Served, integration_tests.ChatModelIntegrationTests):
    enable_vcr_tests = supports_anthropic_inputs = supports_json_mode = True
    model_override_value = "smart"
    supported_usage_metadata_details = dict.fromkeys(("invoke", "stream"), ("reasoning_output", "cache_read_input"))

    def invoke_with_reasoning_output(self, *, stream=False):
        return CatalogChatModel(**self.chat_model_params).invoke("Hello", stream=stream)

    invoke_with_cache_read_input = invoke_with_reasoning_output

    @pytest.fixture
    def vcr(self):
        """The scripted vendor stands in for a cassette."""
        return SimpleNamespace(responses=[])


class TestEmbeddingsUnit(Served, unit_tests.EmbeddingsUnitTests):
    pass


class TestEmbeddingsIntegration(Served, integration_tests.EmbeddingsIntegrationTests):
    pass
