import subprocess
import sys

import pytest

from modelbay import CatalogError, ContextLengthError, ModelNotFoundError
from modelbay.testing import Canned
from modelbay.wire import HttpLlm, HttpOptions
from modelbay_anthropic import MessagesShape
from support.anthropic_replies import error, message, text


def test_a_key_in_the_environment_is_not_picked_up(boot, claude, vendor, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient-123456")
    with pytest.raises(CatalogError, match="set `api_key`"):
        boot([{"name": "claude", "provider": "anthropic", "target": "claude-haiku-4-5"}])
    claude(opts={"api_key": None, "headers": {"authorization": "literal:Bearer gate"}}).generate("Hi")
    assert "x-api-key" not in vendor.requests[0].headers


def test_the_default_host(claude):
    assert claude(opts={"base_url": None}).primary.url(False) == "https://api.anthropic.com/v1/messages"


@pytest.mark.parametrize(("lifecycle", "detail"), [("active", "lists the model"), ("deprecated", "as deprecated")])
async def test_the_probe_looks_the_model_up(claude, vendor, lifecycle, detail):
    llm = claude("../a?b")
    vendor.play(Canned.json({"id": "a", "lifecycle": lifecycle}))
    assert (await llm.primary.probe()).endswith(detail)
    assert [(request.method, request.path) for request in vendor.requests] == [("GET", "/v1/models/..%2Fa%3Fb")]


async def test_the_probe_fails_for_a_retired_model(claude, vendor):
    vendor.play(Canned.json({"id": "a", "lifecycle": "retired"}))
    with pytest.raises(ModelNotFoundError, match="retired"):
        await claude().primary.probe()


def test_no_sdk_and_nothing_of_googles_is_imported():
    code = "import sys, modelbay_anthropic as m; m.AnthropicOptions(api_key='literal:k'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"anthropic", "modelbay_vertex", "google.auth"}.isdisjoint(modules)


class OtherHost(HttpLlm):
    shapes = (MessagesShape,)

    def url(self, streaming):
        return self.options.base_url

    def body(self, request, streaming):
        return {}


def test_the_shape_serves_an_adapter_that_has_no_table(vendor):
    vendor.play(Canned.json(message(text())), Canned.json(error("invalid_request_error", "prompt is too long"), 400))
    llm = OtherHost("claude", HttpOptions(base_url=vendor.url))
    try:
        assert llm.generate("Hi").finish_reason == "stop"
        with pytest.raises(ContextLengthError):
            llm.generate("Hi")
    finally:
        llm.runtime.close()
