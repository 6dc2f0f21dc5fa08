"""URLs, credentials, capabilities and probes."""

import pytest

from modelbay import CapabilityError, CatalogError, Media, Message
from modelbay.testing import Canned
from support.openai_replies import KEY, entry


@pytest.mark.parametrize(
    ("suffix", "opts", "path"),
    [
        ("", {}, "/openai/v1/responses"),
        ("/openai", {"api": "chat"}, "/openai/v1/chat/completions"),
        ("/openai/v1/", {"api_version": "preview"}, "/openai/v1/responses?api-version=preview"),
        ("", {"api_version": "2025-04-01-preview"}, "/openai/responses?api-version=2025-04-01-preview"),
        (
            "/openai/v1",
            {"api": "chat", "api_version": "2024-10-21"},
            "/openai/deployments/a%2F..%3Fb/chat/completions?api-version=2024-10-21",
        ),
    ],
)
def test_azure_urls(vendor, model, sent, suffix, opts, path):
    assert sent(model("azure", "a/..?b", base_url=vendor.url + suffix, **opts))["model"] == "a/..?b"
    assert vendor.requests[0].path == path


@pytest.mark.parametrize(
    ("provider", "opts", "headers"),
    [
        ("openai", {}, {"authorization": f"Bearer {KEY}"}),
        (
            "openai",
            {"organization": "org-1", "project": "proj_1"},
            {"authorization": f"Bearer {KEY}", "openai-organization": "org-1", "openai-project": "proj_1"},
        ),
        ("azure", {}, {"api-key": KEY}),
        ("azure", {"auth": "bearer"}, {"authorization": f"Bearer {KEY}"}),
        ("openai-compatible", {"api_key": None}, {}),
    ],
)
def test_only_the_catalogs_credentials_are_sent(vendor, model, sent, monkeypatch, provider, opts, headers):
    monkeypatch.setenv("OPENAI_API_KEY", "ambient")
    sent(model(provider, **opts))
    received = vendor.requests[0].headers
    assert {name: value for name, value in received.items() if name.startswith(("auth", "api", "openai"))} == headers


@pytest.mark.parametrize(
    ("provider", "opts", "problem"),
    [
        ("openai", {}, "api_key"),
        ("openai", {"api_key": "literal:k", "api": "assistants"}, "responses"),
        ("azure", {"api_key": "literal:k"}, "base_url"),
        ("azure", {"api_key": "literal:k", "base_url": "http://127.0.0.1", "api_version": "1&a=b"}, "api_version"),
        ("openai-compatible", {}, "base_url"),
    ],
)
def test_wrong_options_fail_the_boot(boot, provider, opts, problem):
    with pytest.raises(CatalogError, match=problem):
        boot([{"name": "m", "provider": provider, "target": "t", "opts": opts}])


@pytest.mark.parametrize(
    ("target", "options", "lacking"),
    [
        ("gpt-3.5-turbo-0125", {"prompt": Message.user(Media("image/png", data=b"x"))}, "image"),
        ("ft:gpt-4o-mini-2024-07-18:acme::1", {"prompt": "Hello", "reasoning_effort": "low"}, "reasoning"),
        ("o3-2025-04-16", {"prompt": "Hello", "temperature": 0.5}, "sampling"),
    ],
)
def test_what_a_model_lacks_fails_locally_unless_the_catalog_knows_better(
    vendor, model, sent, target, options, lacking
):
    with pytest.raises(CapabilityError, match=lacking):
        model("openai", target).generate(**options)
    with pytest.raises(CapabilityError, match=lacking):
        model("azure", "prod", base_model=target).generate(**options)
    assert not vendor.requests
    stated = model("openai", target, keys={"capabilities": {lacking: True}})
    assert sent(stated, **options).items() >= (sent(model(), **options) | {"model": target}).items()


def test_an_unknown_model_has_unknown_capabilities(model):
    for known in (model("openai", "gpt-4o-from-the-future"), model("openai-compatible", "gpt-3.5-turbo")):
        assert (known.capabilities.image, known.capabilities.reasoning, known.capabilities.tools) == (None, None, None)


def listing(*names):
    return Canned.json({"data": [{"id": name} for name in names]})


@pytest.mark.parametrize(
    ("provider", "reply", "path", "ready", "detail"),
    [
        ("openai", Canned.json({"id": "org/m"}), "/v1/models/org%2Fm", True, "may use"),
        ("openai", Canned.json({"error": {"message": "No such"}}, 404), "/v1/models/org%2Fm", False, "ModelNotFound"),
        ("azure", listing("gpt-4o"), "/v1/models", True, "does not list deployments"),
        ("azure", Canned.json({"error": {"message": "Denied"}}, 401), "/v1/models", False, "Authentication"),
        ("openai-compatible", listing("a", "org/m:latest"), "/v1/models", True, "lists the model"),
        ("openai-compatible", Canned.json([{"id": "org/m"}]), "/v1/models", True, "lists the model"),
        ("openai-compatible", listing(*"ab", *map(str, range(28))), "/v1/models", False, "17 and 10 more"),
        ("openai-compatible", Canned.json({"models": []}), "/v1/models", False, "data is missing"),
        ("openai-compatible", Canned([b"Not Found"], 404), "/v1/models", False, "`base_url` includes /v1"),
    ],
)
def test_probes_generate_nothing(vendor, boot, provider, reply, path, ready, detail):
    vendor.play(reply)
    (result,) = boot([entry(vendor.url, provider, "org/m")]).probe()
    assert result.ready is ready and detail in result.detail
    assert [(request.method, request.path) for request in vendor.requests] == [("GET", path)]
