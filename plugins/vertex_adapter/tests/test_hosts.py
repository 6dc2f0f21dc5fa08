import subprocess
import sys

import pytest

from modelbay import AuthenticationError, CatalogError, ModelbayError, ModelNotFoundError, RateLimitError
from modelbay.testing import Canned
from support.google_wire import answer, failure, saying

MODEL = "publishers/google/models/gemini-3-flash-preview"
KEY = {"access_token": None, "api_key": "literal:canary-key-123"}


@pytest.mark.parametrize(
    ("opts", "url"),
    [
        ({}, f"aiplatform.googleapis.com/v1beta1/projects/acme/locations/global/{MODEL}"),
        ({"location": "eu"}, f"aiplatform.eu.rep.googleapis.com/v1beta1/projects/acme/locations/eu/{MODEL}"),
        (
            {"location": "us-east5", "api_version": "v1", "project": "acme.example:lab"},
            f"us-east5-aiplatform.googleapis.com/v1/projects/acme.example:lab/locations/us-east5/{MODEL}",
        ),
        ({**KEY, "project": None}, f"aiplatform.googleapis.com/v1beta1/{MODEL}"),
        ({"endpoint": "4711"}, "aiplatform.googleapis.com/v1beta1/projects/acme/locations/global/endpoints/4711"),
    ],
)
def test_vertex_urls(model, opts, url):
    llm = model(provider="vertex", opts={"base_url": None, **opts}).primary
    assert llm.url(False) == f"https://{url}:generateContent"
    assert llm.url(True) == f"https://{url}:streamGenerateContent?alt=sse"


def test_the_gemini_api_url(model):
    url = model(opts={"base_url": None, "api_version": "v1"}).primary.url(False)
    assert url == "https://generativelanguage.googleapis.com/v1/models/gemini-3-flash-preview:generateContent"


@pytest.mark.parametrize(
    ("opts", "hint"),
    [
        ({"location": "evil.example/x?"}, "us-central1"),
        ({"location": "us-central1\n"}, "us-central1"),
        ({"location": "europe"}, "us-central1"),
        ({"project": "acme/../other"}, "project's id"),
        ({"project": ".."}, "project's id"),
        ({"api_version": "v1/../v2"}, "such as v1"),
        ({"endpoint": "1/2"}, "endpoint's id"),
        ({"project": None}, "set `project`"),
        ({**KEY, "project": None, "location": "eu"}, "set `project`"),
        ({"access_token": None}, "set `credentials`"),
        ({"api_key": "literal:k"}, "keep one"),
    ],
)
def test_bad_options_fail_at_boot(model, opts, hint):
    with pytest.raises(CatalogError, match=hint):
        model(provider="vertex", opts=opts)


def test_an_ambient_key_is_not_used(model, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "ambient")
    with pytest.raises(CatalogError, match="set `api_key`"):
        model(opts={"api_key": None})


@pytest.mark.parametrize(
    ("provider", "opts", "header", "value"),
    [
        ("gemini", {}, "x-goog-api-key", "canary-key-123"),
        ("vertex", KEY, "x-goog-api-key", "canary-key-123"),
        ("vertex", {}, "authorization", "Bearer canary-token-123"),
    ],
)
def test_the_credential_goes_in_one_header(model, vendor, provider, opts, header, value):
    model(provider=provider, opts=opts).generate("Hello")
    (request,) = vendor.requests
    assert {name: text for name, text in request.headers.items() if "canary" in text} == {header: value}
    assert "canary" not in request.path


def test_a_model_name_cannot_alter_the_url(model, vendor):
    model("a:countTokens?x=1#y").generate("Hello")
    assert vendor.requests[0].path == "/v1beta/models/a%3AcountTokens%3Fx%3D1%23y:generateContent"
    with pytest.raises(CatalogError, match="bare name"):
        model("models/gemini-3-flash-preview")


@pytest.fixture
def apigee(boot, vendor, monkeypatch):
    monkeypatch.setenv("APIGEE_KEY", "canary-apigee-123")
    return boot(f"""
        - name: "apigee/*"
          provider: vertex
          retries: 0
          opts:
            base_url: {vendor.url}/llm/vertex
            project: acme
            location: europe-west4
            headers: {{x-apikey: "env:APIGEE_KEY", x-team: support}}
    """)


def test_an_apigee_proxy(apigee, vendor, ask):
    vendor.play(saying(answer("hi")))
    assert ask(apigee.get("apigee/gemini-3-flash-preview")).text == "hi"
    (request,) = vendor.requests
    assert request.path.startswith(f"/llm/vertex/v1beta1/projects/acme/locations/europe-west4/{MODEL}:")
    assert (request.headers["x-apikey"], request.headers["x-team"]) == ("canary-apigee-123", "support")
    assert "authorization" not in request.headers
    with pytest.raises(ModelbayError):
        apigee.get("apigee/../../admin")


@pytest.mark.parametrize(("status", "kind"), [(401, AuthenticationError), (429, RateLimitError)])
def test_an_apigee_fault(apigee, vendor, status, kind):
    fault = {"faultstring": "Refused canary-apigee-123", "detail": {"errorcode": "policies.Refused"}}
    vendor.play(Canned.json({"fault": fault}, status))
    with pytest.raises(kind, match=r"\(policies.Refused\): Refused \*\*\*"):
        apigee.get("apigee/gemini-3-flash-preview").generate("Hello")


async def test_the_gemini_probe_reads_the_model(model, vendor):
    llm = model().primary
    vendor.play(Canned.json({"name": "models/x", "supportedGenerationMethods": ["generateContent"]}))
    assert await llm.probe()
    assert (vendor.requests[0].method, vendor.requests[0].path) == ("GET", "/v1beta/models/gemini-3-flash-preview")
    vendor.play(Canned.json({"name": "models/x", "supportedGenerationMethods": ["predict"]}))
    with pytest.raises(ModelNotFoundError, match="serves no"):
        await llm.probe()


async def test_the_vertex_probe_counts_tokens(model, vendor, sent):
    llm = model(provider="vertex").primary
    vendor.play(Canned.json({"totalTokens": 1}), Canned.json(failure(404, "NOT_FOUND", "No such model"), 404))
    assert await llm.probe()
    assert vendor.requests[0].path.endswith(f"{MODEL}:countTokens") and sent()["contents"]
    with pytest.raises(ModelNotFoundError, match="No such model"):
        await llm.probe()


def test_google_auth_and_live_code_are_imported_only_when_used(model, tmp_path):
    model(provider="vertex")
    program = (
        "import modelbay, sys; modelbay.load('catalog.yaml').get('m').generate('Hello');"
        "print([m for m in sys.modules if m.startswith(('google.', 'requests', 'modelbay_vertex._live'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "[]\n"
